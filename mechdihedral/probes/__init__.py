"""Probes: each takes a cache of the whole table, or the model itself, and returns a result."""

from mechdihedral.probes.ablation_table import AblationTable, ablation
from mechdihedral.probes.analysis import Analysis
from mechdihedral.probes.attention_pattern import Attention, attention
from mechdihedral.probes.clustering import Cluster, Clusters, Spectra, clusters, gft
from mechdihedral.probes.decomposition import Decomposition, decompose
from mechdihedral.probes.diagnosis import STATUSES
from mechdihedral.probes.divide_and_conquer import Algorithm, algorithm
from mechdihedral.probes.embedding import Embedding, Embeddings, logit_pca, pca
from mechdihedral.probes.firing import active_sets
from mechdihedral.probes.fitting import Sinusoids, sinusoids
from mechdihedral.probes.graphs import CayleyGraph, CayleyGraphs, cayley
from mechdihedral.probes.invariance import Subgroups, subgroups
from mechdihedral.probes.matching import Generators, generators
from mechdihedral.probes.organisation import depth
from mechdihedral.probes.over_training import Trajectory, trajectory
from mechdihedral.probes.overview import LayerSurvey, Summary, Survey, summary, survey
from mechdihedral.probes.phase_relations import ClusterPhases, Phases, phases
from mechdihedral.probes.scoring import Performance, performance
from mechdihedral.probes.single_neuron import Neuron, neuron, neurons

__all__ = [
    "AblationTable", "Algorithm", "Analysis", "Attention", "CayleyGraph", "CayleyGraphs", "Cluster", "ClusterPhases",
    "Clusters", "Decomposition", "Embedding", "Embeddings", "Generators", "LayerSurvey", "Neuron", "Performance",
    "Phases", "STATUSES", "Sinusoids", "Spectra", "Subgroups", "Summary", "Survey", "Trajectory", "ablation",
    "active_sets", "algorithm", "attention", "cayley", "clusters", "decompose", "depth", "generators", "gft",
    "logit_pca", "neuron", "neurons", "pca", "performance", "phases", "sinusoids", "subgroups", "summary", "survey",
    "trajectory",
]  # fmt: skip
