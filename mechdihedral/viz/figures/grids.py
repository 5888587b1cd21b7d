"""A value for every pair (a, b), as an image."""

import numpy as np
from jaxtyping import Float
from matplotlib.image import AxesImage

from mechdihedral.groups import Dihedral, Group
from mechdihedral.viz.canvas import Panel


def draw_grid(
    panel: Panel, values: Float[np.ndarray, "a b"], group: Group, *, colours: str, limits: tuple[float, float]
) -> AxesImage:
    """Draw a across and b upward, in the colour map `colours`. Lines part a dihedral group's two halves."""
    low, high = limits
    image = panel.imshow(values.T, origin="lower", interpolation="nearest", cmap=colours, vmin=low, vmax=high)
    if isinstance(group, Dihedral):
        panel.axvline(group.n - 0.5, color="black", linewidth=0.6)
        panel.axhline(group.n - 0.5, color="black", linewidth=0.6)
    panel.set(xlabel="index of a", ylabel="index of b")
    panel.locator_params(nbins=4, integer=True)
    return image
