"""Beyond the paper: how a mixture's sharing changes with width, and whether a common quotient's graph is reused."""

from collections.abc import Iterator

import pandas as pd

from mechdihedral.paper.experiment import Experiment, Findings, Need, Scope
from mechdihedral.paper.figures import sharing_study
from mechdihedral.paper.sample import SHARE, Comparison, Sample, column
from mechdihedral.paper.statistics import mean_over_runs

MIXTURE = "D6+S4"  # D6's 2D_2 and S4's two-dimensional irrep both see D3
CONTROL = "D7+S4"  # about as large, and with no common quotient but C2
WIDTHS = (32, 64, 128, 256, 1024)
USUAL_WIDTH = 512
WIDTH_SEEDS = 8
QUOTIENT_SEEDS = 30
D3_ORDER = 6

# For S4's two-dimensional cluster: which mixture, and which of the dihedral group's clusters it is set against.
PARTNERS = {
    "D6's 2D_2, which also sees D3": (MIXTURE, "twin"),
    "control: D6's 2D_1": (MIXTURE, "stranger"),
    "control: D7's 2D clusters, on average": (CONTROL, "stranger"),
}


def _needs(scope: Scope) -> list[Need]:
    usual = [scope.need(name, QUOTIENT_SEEDS, name, width=USUAL_WIDTH) for name in (MIXTURE, CONTROL)]
    return [*usual, *(scope.need(MIXTURE, WIDTH_SEEDS, MIXTURE, width=width) for width in WIDTHS)]


def _against_chance(sample: Sample, quantity: str, table: pd.DataFrame) -> Iterator[Comparison]:
    yield sample.compare(quantity, mean_over_runs(table["value"], SHARE))
    yield sample.compare("by chance", mean_over_runs(table["null"], SHARE))


def _by_width(samples: list[Sample]) -> tuple[list[Comparison], pd.DataFrame]:
    comparisons = []
    tables = []
    for sample in sorted(samples, key=lambda sample: sample.setting.architecture.width):
        width = sample.setting.architecture.width
        table = pd.DataFrame({"value": column(sample.runs, "shared"), "null": column(sample.runs, "shared_null")})
        at_width = sample.called(f"width {width}")
        comparisons += [at_width.solving("reach 100%"), *_against_chance(at_width, "neurons shared", table)]
        tables.append(table.assign(measure="shared", width=width, live=column(sample.runs, "live_neurons")))
    return comparisons, pd.concat(tables)


def _alignments(sample: Sample, kind: str) -> pd.DataFrame:
    """For each run in which S4 has a two-dimensional cluster with such a partner, their alignment and its null."""
    clusters = sample.layer()
    of_s4 = clusters[clusters["view"] == "S4"] if "view" in clusters else clusters
    planar = of_s4[column(of_s4, "cosets") == D3_ORDER]
    columns = {"value": column(planar, f"{kind}_alignment"), "null": column(planar, f"{kind}_alignment_null")}
    return pd.DataFrame(columns).dropna()


def _by_quotient(samples: dict[str, Sample]) -> tuple[list[Comparison], pd.DataFrame]:
    comparisons: list[Comparison] = []
    tables = []
    for label, (name, kind) in PARTNERS.items():
        sample = samples[name].called(label)
        table = _alignments(sample, kind).assign(measure="alignment", partner=label)
        tables.append(table)
        comparisons += _against_chance(sample, "alignment with S4's D3 cluster", table)
    return comparisons, pd.concat(tables)


def _analyse(samples: list[Sample], title: str) -> Findings:
    usual = {sample.label: sample for sample in samples if sample.setting.architecture.width == USUAL_WIDTH}
    of_widths, widths = _by_width([sample for sample in samples if sample.label == MIXTURE])
    of_quotients, alignments = _by_quotient(usual)
    data = pd.concat([widths, alignments]).rename_axis("key").reset_index()
    return Findings(of_widths + of_quotients, data, sharing_study(title, widths, alignments))


sharing = Experiment("Beyond the paper: what D6 and S4 share in one MLP", _needs, _analyse)
