"""Figures and pages. Each function takes a probe's result; what it returns shows in a notebook and has `.save`."""

from mechdihedral.viz.ablation import ablation
from mechdihedral.viz.abstract_cayley import abstract_cayley
from mechdihedral.viz.algorithm import algorithm
from mechdihedral.viz.attention import attention
from mechdihedral.viz.canvas import Figure, canvas
from mechdihedral.viz.cayley import View, cayley, joint_pca
from mechdihedral.viz.decomposition import LogitsPage, decomposition
from mechdihedral.viz.heads import heads
from mechdihedral.viz.hinges import hinges
from mechdihedral.viz.interchange import interchange
from mechdihedral.viz.neuron import neuron
from mechdihedral.viz.page import Page
from mechdihedral.viz.phases import phases
from mechdihedral.viz.report import report
from mechdihedral.viz.sharing import sharing
from mechdihedral.viz.spectrum import spectrum
from mechdihedral.viz.sweeps.sweep import sweep
from mechdihedral.viz.training import training
from mechdihedral.viz.trajectory import trajectory

__all__ = [
    "Figure",
    "LogitsPage",
    "Page",
    "View",
    "ablation",
    "abstract_cayley",
    "algorithm",
    "attention",
    "canvas",
    "cayley",
    "decomposition",
    "heads",
    "hinges",
    "interchange",
    "joint_pca",
    "neuron",
    "phases",
    "report",
    "sharing",
    "spectrum",
    "sweep",
    "training",
    "trajectory",
]
