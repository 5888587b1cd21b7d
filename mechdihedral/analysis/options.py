"""The keywords that every probe takes."""

from typing import TypedDict

DEAD_BELOW = 0.01  # of the largest downstream effect; in the paper's MLPs this falls in a near-empty gap
MIN_SHARE = 0.005  # of the clusters' logit variance, for an irrep to count as a representation


class Options(TypedDict, total=False):
    """How a model is analysed.

    Attributes:
        position: The token position that is read. The default is the last.
        force: Find clusters even in a layer that is at chance.
        dead_below: A neuron whose effect is under this fraction of the largest is dead. The default is 0.01.
        min_share: The least share of the output variance that counts as a cluster. The default is 0.005.
        order: The highest order of the fits. By default 1 in a first layer that is close to additive, and otherwise
            the number of factors.
    """

    position: int
    force: bool
    dead_below: float
    min_share: float
    order: int | None


DEFAULTS = Options(position=-1, force=False, dead_below=DEAD_BELOW, min_share=MIN_SHARE, order=None)
