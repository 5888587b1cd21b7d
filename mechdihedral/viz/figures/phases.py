"""Figure 45: a cluster's phases against one another."""

import numpy as np

from mechdihedral.probes.graphs.phases import ClusterPhases
from mechdihedral.viz.canvas import BLUE, GREY, Figure, canvas

HALVES = ("rotations", "reflections")
RELATIONS = {"a": "A_sum", "b": "B_dif"}  # the one that ties each factor's two halves together
PRINTED = {"A_sum": r"$A_\mathrm{sum}$", "B_dif": r"$B_\mathrm{dif}$"}
TICKS = {-np.pi: "−π", 0.0: "0", np.pi: "π"}
LIMITS = (-3.4, 3.4)  # a little past ±π, so that no point is cut


def phases(cluster: ClusterPhases) -> Figure:
    """Draw each neuron's phases as points.

    Args:
        cluster: One entry of `probes.phases`.

    Returns:
        Four panels of b's phase against a's, one for each pair of halves, and two of a factor's phase on the
        reflections against that on the rotations. In a Cayley graph the points of the last two lie on lines.
    """
    drawn, axes = canvas(cluster.title, cluster.notes, (8.4, 5.8), 2, 3, sharex=True, sharey=True)
    angles = np.angle(cluster.waves)  # [neuron, factor, half]
    for a_half, b_half in np.ndindex(2, 2):
        panel = axes[1 - b_half, a_half]  # b runs upward
        panel.scatter(angles[:, 0, a_half], angles[:, 1, b_half], s=14, color=GREY)
        panel.set(xlabel=f"phase on {HALVES[a_half]} of a", ylabel=f"phase on {HALVES[b_half]} of b")
    for factor, (name, relation) in enumerate(RELATIONS.items()):
        panel = axes[factor, 2]
        panel.scatter(angles[:, factor, 0], angles[:, factor, 1], s=14, color=BLUE)
        panel.set(xlabel=f"phase on rotations of {name}", ylabel=f"phase on reflections of {name}")
        panel.set_title(f"{PRINTED[relation]}: concentration {cluster.concentrations[relation]:.4f}")
    for panel in axes.flat:
        panel.set(aspect="equal", xlim=LIMITS, ylim=LIMITS)
        panel.set_xticks(list(TICKS), list(TICKS.values()))
        panel.set_yticks(list(TICKS), list(TICKS.values()))
    return drawn
