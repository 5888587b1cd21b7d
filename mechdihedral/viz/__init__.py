"""Figures and pages. Each function takes a probe's result; what it returns shows in a notebook and has `.save`."""

from mechdihedral.viz.abstract import abstract_cayley
from mechdihedral.viz.canvas import Figure
from mechdihedral.viz.charts import ablation, training, trajectory
from mechdihedral.viz.embedded import View, cayley
from mechdihedral.viz.logits import decomposition
from mechdihedral.viz.neurons import attention, neuron, phases
from mechdihedral.viz.page import Page
from mechdihedral.viz.reporting import report

__all__ = [
    "Figure", "Page", "View", "ablation", "abstract_cayley", "attention", "cayley", "decomposition", "neuron",
    "phases", "report", "training", "trajectory",
]  # fmt: skip
