"""Probes of the Cayley graphs that clusters form."""
