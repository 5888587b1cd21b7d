"""The figure of a sweep: which irreps are learned, and scores against each axis that varied."""
