"""Other people's modules as hooked models.

Nothing here knows a class of model. `feeding` finds how the module is called, `tracing` records one forward pass
as a graph of tensors, `neurons` and `norms` read that graph, and `readouts` measures and checks the way to the
logits. `Attached` then listens, through `taps`, at the places that were found.
"""

from mechdihedral.hooks.attaching.attached import Attached
from mechdihedral.hooks.attaching.attachment import attach

__all__ = ["Attached", "attach"]
