"""Probes of what neurons carry: their irreps, clusters and fits."""
