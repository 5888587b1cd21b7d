"""A model as the rows of a sweep's tables."""

from typing import Unpack

from mechdihedral.probes.core.analysis import Analysis, Options, Source
from mechdihedral.probes.registry import registered
from mechdihedral.results import Row, plain


def columns(source: Source, **options: Unpack[Options]) -> tuple[Row, list[Row]]:
    """The columns that every probe declares, from those that apply to a model.

    Args:
        source: A cache of the whole table, a model, or an `Analysis`.
        **options: See `Options`.

    Returns:
        The model's row, and a row for each cluster of each layer, in JSON's types.

    Raises:
        InputError: If the source cannot be read.
    """
    analysis = Analysis.of(source, **options)
    run: Row = {}
    clusters: dict[tuple[int, str], Row] = {}
    with analysis.measuring():
        for layer in range(analysis.model.n_layers):
            for name in analysis.layer(layer).members:
                clusters[layer, name] = {"irrep": name, "layer": layer}
        for probe in registered().values():
            if probe.columns is None:
                continue
            for layer in probe.layers(analysis):
                found = probe.columns(analysis, layer)
                for column, value in found.run.items():
                    run.setdefault(column, value)
                for name, row in found.clusters.items():
                    clusters[analysis.model.resolve_layer(layer), name] |= row
    return plain(run), plain(list(clusters.values()))
