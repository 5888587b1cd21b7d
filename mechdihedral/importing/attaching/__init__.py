"""Other people's modules as hooked models. Nothing here knows a class of model.

1. How it is called, an `interface`: `calling` finds the ways that work, and `tables`, `words` and `generators` choose
   one by the answers. `positions` lines the logits up with the tokens.
2. Where to listen, a `wiring`: `tracing` records one pass as a graph of tensors, in which `neurons`, `loops` and
   `streams` find things, and `trials` confirms each by an edit. `naming` reads the names that the user gives.
3. Listening: `Attached` shows `sites` through `taps`, `repeats` (in a loop) and `kernels` (inside torch's own).
   `readouts` measures and checks the way to the logits.
"""

from mechdihedral.importing.attaching.attached import Attached
from mechdihedral.importing.attaching.attachment import attach

__all__ = ["Attached", "attach"]
