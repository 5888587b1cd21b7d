"""The reflection generator three ways (D.6, Table 7), and whether they agree."""

from dataclasses import dataclass
from typing import Unpack

from mechdihedral.analysis.analysis import Analysis, Options, Source
from mechdihedral.notes import Claim, Note, counted
from mechdihedral.probes import needs
from mechdihedral.probes.graphs.clustering import cluster_graphs
from mechdihedral.probes.graphs.display import OfClusters, reflection_names
from mechdihedral.probes.graphs.voting import Reflections, reflections
from mechdihedral.probes.registry import Columns, Section, register
from mechdihedral.results.result import Row


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Generators(OfClusters[Reflections]):
    """Each two-dimensional cluster's reflection by each method, by irrep name."""

    def records(self) -> list[Row]:
        """The candidates, and each pair of methods' agreement."""
        return [{"irrep": name, **vars(found), **found.agreement()} for name, found in self.items()]

    def shown(self) -> list[Row]:
        """The candidates, and one word for their agreement."""
        rows = []
        for name, found in self.items():
            compared = [agree for agree in found.agreement().values() if agree is not None]
            candidates = {method: reflection_names(each) for method, each in found.by_method.items()}
            rows.append(
                {"irrep": name, "status": found.status, **candidates, "agree": all(compared) if compared else None}
            )
        return rows

    def finding(self) -> str:
        """In how many clusters the methods agree."""
        compared = [row["agree"] for row in self.shown() if row["agree"] is not None]
        if not compared:
            return Claim("No cluster has a reflection from two methods, so there is nothing to compare.")
        if not any(compared):
            return Claim("The methods do not agree on the reflection in any cluster.")
        where = f"{sum(compared)} of {counted(len(compared), 'cluster')}"
        return Claim(f"The methods agree on the reflection in {where} compared.", holds=True)

    def meanings(self) -> dict[str, str]:
        """The three methods."""
        return {
            "status": "what the phases say; only a full cluster has one reflection, and a tie two",
            "phases": "the reflection from the neurons' phases; two if it cannot choose",
            "pairing": "the same from opposite points in the preactivations",
            "matching": "the same from matching points in the logits",
            "agree": "whether the methods that name a reflection have one in common",
        }


def _columns(analysis: Analysis, layer: int) -> Columns:
    return Columns(
        clusters={
            name: {"pairing": found.pairing, "matching": found.matching, **found.agreement("_vs_")}
            for name, found in generators(analysis, layer=layer).items()
        }
    )


@register(
    needs=[needs.neurons, needs.dihedral, needs.pairs],
    columns=_columns,
    section=Section(
        heading="Reflections, three ways", method="Three methods each look for the reflection in every graph."
    ),
)
def generators(source: Source, *, layer: int = 0, **options: Unpack[Options]) -> Generators:
    """Each two-dimensional cluster's reflection from its phases, its preactivation PCA and its logit PCA.

    A method that cannot resolve the reflection gives no candidate, and is compared with nothing.

    Args:
        source: A cache of the whole table, a model, or an `Analysis`.
        layer: The layer of neurons.
        **options: See `Options`.

    Returns:
        A mapping from irrep name to `Reflections`.

    Raises:
        InputError: If the task is not a product of two elements of a dihedral group.
    """
    measured = Analysis.of(source, **options).layer(layer)
    planes = [graph for graph in cluster_graphs(measured).values() if graph.step is not None]
    by_name = {graph.irrep: reflections(measured, graph.embedding, graph._diagnosis) for graph in planes}
    notes = [each.caution(name) for name, each in by_name.items() if each.disputed]
    notes += measured.notes
    if not measured.writes_logits:
        notes.append(Note("This layer writes no logits to match."))
    title = measured.title("Reflection generators")
    return Generators(title=title, notes=tuple(notes), by_name=by_name, structured=measured.structured)
