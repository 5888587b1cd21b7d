"""Probes: each takes a cache of the whole table, or the model itself, and returns a result."""

from mechdihedral.probes.behaviour.ablation import AblationTable, ablation
from mechdihedral.probes.behaviour.algorithm import Algorithm, algorithm
from mechdihedral.probes.behaviour.decompose import Decomposition, decompose
from mechdihedral.probes.behaviour.depth import depth
from mechdihedral.probes.behaviour.performance import Performance, performance
from mechdihedral.probes.behaviour.trajectory import Trajectory, trajectory
from mechdihedral.probes.core.analysis import Analysis
from mechdihedral.probes.graphs.cayley import CayleyGraph, CayleyGraphs, cayley
from mechdihedral.probes.graphs.diagnosis import STATUSES
from mechdihedral.probes.graphs.generators import Generators, generators
from mechdihedral.probes.graphs.pca import Embedding, Embeddings, logit_pca, pca
from mechdihedral.probes.graphs.phases import ClusterPhases, Phases, phases
from mechdihedral.probes.overview.survey import LayerSurvey, Summary, Survey, summary, survey
from mechdihedral.probes.spectral.active_sets import active_sets
from mechdihedral.probes.spectral.attention import Attention, attention
from mechdihedral.probes.spectral.clusters import Cluster, Clusters, Spectra, clusters, gft
from mechdihedral.probes.spectral.neuron import Neuron, neuron, neurons
from mechdihedral.probes.spectral.sinusoids import Sinusoids, sinusoids
from mechdihedral.probes.spectral.subgroups import Subgroups, subgroups

__all__ = [
    "AblationTable", "Algorithm", "Analysis", "Attention", "CayleyGraph", "CayleyGraphs", "Cluster", "ClusterPhases",
    "Clusters", "Decomposition", "Embedding", "Embeddings", "Generators", "LayerSurvey", "Neuron", "Performance",
    "Phases", "STATUSES", "Sinusoids", "Spectra", "Subgroups", "Summary", "Survey", "Trajectory", "ablation",
    "active_sets", "algorithm", "attention", "cayley", "clusters", "decompose", "depth", "generators", "gft",
    "logit_pca", "neuron", "neurons", "pca", "performance", "phases", "sinusoids", "subgroups", "summary", "survey",
    "trajectory",
]  # fmt: skip
