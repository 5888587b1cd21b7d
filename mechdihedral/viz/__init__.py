"""Figures and pages. Each function takes a probe's result; what it returns shows in a notebook and has `.save`."""

from mechdihedral.viz.canvas import Figure, canvas
from mechdihedral.viz.figures.ablation import ablation
from mechdihedral.viz.figures.abstract_cayley import abstract_cayley
from mechdihedral.viz.figures.algorithm import algorithm
from mechdihedral.viz.figures.attention import attention
from mechdihedral.viz.figures.cayley import cayley, joint_pca
from mechdihedral.viz.figures.decomposition import LogitsPage, decomposition
from mechdihedral.viz.figures.feeding import feeding
from mechdihedral.viz.figures.hinges import hinges
from mechdihedral.viz.figures.interchange import interchange
from mechdihedral.viz.figures.intervals import intervals
from mechdihedral.viz.figures.neuron import neuron
from mechdihedral.viz.figures.phases import phases
from mechdihedral.viz.figures.sharing import sharing
from mechdihedral.viz.figures.spectrum import heads, spectrum
from mechdihedral.viz.figures.tracking import counterexample, tracking
from mechdihedral.viz.figures.training import training
from mechdihedral.viz.figures.trajectory import trajectory
from mechdihedral.viz.page import Page
from mechdihedral.viz.reporting.report import report
from mechdihedral.viz.sweeps.sweep import sweep

__all__ = [
    "Figure",
    "LogitsPage",
    "Page",
    "ablation",
    "abstract_cayley",
    "algorithm",
    "attention",
    "canvas",
    "cayley",
    "counterexample",
    "decomposition",
    "feeding",
    "heads",
    "hinges",
    "interchange",
    "intervals",
    "joint_pca",
    "neuron",
    "phases",
    "report",
    "sharing",
    "spectrum",
    "sweep",
    "tracking",
    "training",
    "trajectory",
]
