"""Whether two models learned the same thing: their irreps, hinges and activations, up to symmetry."""
