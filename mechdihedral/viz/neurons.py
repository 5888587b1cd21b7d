"""Figures of neurons: one in full (Figure 2), a cluster's phases (Figure 45), and attention."""

from typing import Any

import numpy as np
from matplotlib.ticker import MaxNLocator

from mechdihedral.errors import InputError
from mechdihedral.groups import Dihedral, Group, PolygonGroup
from mechdihedral.probes import Attention, ClusterPhases, Neuron
from mechdihedral.viz.canvas import BLUE, GREY, VERMILLION, Figure, canvas, literal

HALVES = (("rotations", BLUE, "o", "-"), ("reflections", VERMILLION, "s", "--"))
MAX_BLOCKS = 12  # irreps on an axis of the spectrum


def _grid(axes: Any, values: np.ndarray, group: Group, **options: Any) -> Any:
    image = axes.imshow(values.T, origin="lower", interpolation="nearest", **options)
    if isinstance(group, Dihedral):
        for rule in (axes.axvline, axes.axhline):
            rule(group.n - 0.5, color="black", linewidth=0.6)
    axes.set(xlabel="a", ylabel="b")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(4, integer=True))
    return image


def _part(axes: Any, result: Neuron, factor: int, places: np.ndarray, period: float | None) -> None:
    """With a period, the fit is drawn as the curve that it samples."""
    group = result.group
    halves = group.half if isinstance(group, Dihedral) else np.zeros(group.order, dtype=int)
    for half, (name, colour, marker, dash) in enumerate(HALVES[: halves.max() + 1]):
        members = np.flatnonzero(halves == half)
        members = members[np.argsort(places[members], kind="stable")]
        label, size = name if halves.any() else "measured", 4 if group.order <= 64 else 1.5
        axes.plot(places[members], result.parts[factor, members], marker, color=colour, markersize=size, label=label)
        x, fit = places[members], result.fit[factor, members]
        if period:
            x = np.linspace(x[0], x[0] + np.ptp(x) + 0.6, max(600, 20 * len(x)))
            fit = (result.waves[factor, half] * np.exp(2j * np.pi * (x - x[0]) / period)).real
        axes.plot(x, fit, dash, color=colour, linewidth=0.8, label="fit")
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    axes.set_ylabel(f"{'ab'[factor]}-part")


def neuron(result: Neuron) -> Figure:
    """The preactivation grid, the a- and b-parts with the fit before and after remapping, and the spectrum."""
    group, frequency = result.group, result.group.irreps[result.irrep].frequency
    drawn, axes = canvas(result.title, result.notes, (11, 5.6), 2, 3, width_ratios=(1.1, 1.3, 1.3))
    reach = np.abs(result.grid).max() or 1
    image = _grid(axes[0, 0], result.grid, group, cmap="RdBu_r", vmin=-reach, vmax=reach)
    drawn.figure.colorbar(image, ax=axes[0, 0])
    axes[0, 0].set_title("preactivation", fontsize=9)

    strongest = np.argsort(-(result.spectrum.sum(0) + result.spectrum.sum(1)), kind="stable")[:MAX_BLOCKS]
    kept = np.union1d(strongest, [0])
    labels = np.array(list(group.irreps))[kept]
    image = axes[1, 0].imshow(result.spectrum[np.ix_(kept, kept)].T, origin="lower", cmap="viridis", vmin=0)
    axes[1, 0].set_xticks(range(len(kept)), labels, rotation=90, fontsize=7)
    axes[1, 0].set_yticks(range(len(kept)), labels, fontsize=7)
    axes[1, 0].set(xlabel="irrep of a" + " (strongest)" * (len(kept) < len(group.irreps)), ylabel="irrep of b")
    drawn.figure.colorbar(image, ax=axes[1, 0])
    axes[1, 0].set_title("share of variance", fontsize=9)

    periods: Any = (
        (group.n / frequency, group.modulus(frequency))
        if isinstance(group, PolygonGroup) and frequency
        else (None, None)
    )
    for factor, name in enumerate("ab"):
        _part(axes[0, factor + 1], result, factor, np.arange(group.order), periods[0])
        axes[0, factor + 1].set_xlabel(f"index of {name}")
        if isinstance(group, PolygonGroup) and frequency:
            places, label = (
                group.remap(frequency),
                f"{name} remapped, in steps of {literal(group.names[group.step(frequency)])}",
            )
        elif (classes := group.classes(result.irrep)).max() + 1 < group.order:
            places, label = classes, f"coset of {name}"
        else:
            places, label = np.argsort(np.argsort(result.fit[factor])), f"{name}, sorted by the fit"
        _part(axes[1, factor + 1], result, factor, places, periods[1])
        axes[1, factor + 1].set_xlabel(label)
    drawn.figure.legend(*axes[0, 1].get_legend_handles_labels(), loc="outside lower right", ncols=4, frameon=False)
    return drawn


def phases(cluster: ClusterPhases) -> Figure:
    """b's phase against a's in each quadrant, and each factor's reflection half against its rotation half."""
    drawn, axes = canvas(cluster.title, cluster.notes, (8.4, 5.8), 2, 3, sharex=True, sharey=True)
    angles, marks = np.angle(cluster.waves), ([-np.pi, 0, np.pi], ["−π", "0", "π"])
    for a, b in np.ndindex(2, 2):
        panel = axes[1 - b, a]
        panel.scatter(angles[:, 0, a], angles[:, 1, b], s=14, color=GREY)
        panel.set(xlabel=f"phase on {HALVES[a][0]} of a", ylabel=f"phase on {HALVES[b][0]} of b")
    for factor, name in enumerate(("A_sum", "B_dif")):
        panel = axes[factor, 2]
        panel.scatter(*angles[:, factor].T, s=14, color=BLUE)
        panel.set(xlabel=f"phase on rotations of {'ab'[factor]}", ylabel=f"phase on reflections of {'ab'[factor]}")
        panel.set_title(f"{name}: concentration {cluster.concentrations[name]:.4f}", fontsize=9)
    for panel in axes.flat:
        panel.set(aspect="equal", xlim=(-3.4, 3.4), ylim=(-3.4, 3.4))
        panel.set_xticks(*marks)
        panel.set_yticks(*marks)
    return drawn


def attention(result: Attention) -> Figure:
    """For each head, the attention that the last position pays to a."""
    group, heads = result.task.group, result.pattern.shape[1]
    if result.task.length > 2:
        raise InputError(f"The attention figure needs products of two, not {result.task}; print the result instead.")
    rows, columns = -(-heads // 4), min(heads, 4)
    drawn, axes = canvas(
        result.title, result.notes, (1.2 + 2.5 * columns, 0.5 + 2.6 * rows), rows, columns, squeeze=False
    )
    for panel in axes.flat[heads:]:
        panel.set_axis_off()
    for head, panel in enumerate(axes.flat[:heads]):
        image = _grid(panel, result.pattern[:, head, 0].reshape(group.order, -1), group, cmap="viridis", vmin=0, vmax=1)
        panel.set_title(f"head {head}", fontsize=9)
    drawn.figure.colorbar(image, ax=axes, label="attention to a", shrink=0.8)
    return drawn
