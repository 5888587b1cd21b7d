"""The paper's results, by name, from one shared sweep folder."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Unpack

from distributed import Client

from mechdihedral._util.files import PathLike
from mechdihedral._util.outputs import Origin, Outputs
from mechdihedral.errors import require_choice
from mechdihedral.notes import Note
from mechdihedral.options import OPTIONS, TrainOptions
from mechdihedral.paper import experiments, figures
from mechdihedral.paper.experiment import MAX_N, TRANSFORMER_MAX_N, Experiment, Findings, Need, Scope
from mechdihedral.paper.names import chosen_names
from mechdihedral.paper.sample import Comparison, Sample
from mechdihedral.results.result import Row, Table, cell
from mechdihedral.sweeps.complete import complete
from mechdihedral.sweeps.result import at_most
from mechdihedral.sweeps.seeds import check_size
from mechdihedral.sweeps.store import Store
from mechdihedral.sweeps.tables import to_csv
from mechdihedral.training.recipes import RecipeName

TABLE_HEAD = b"quantity,paper,ours,low,high,seeds,left_out,"  # of NAME.csv, in every release


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Reproduced(Table[Comparison]):
    """One experiment's figures, each beside the paper's."""

    def shown(self) -> list[Row]:
        """The rows, with each interval in one column."""
        return [
            {
                "quantity": row.quantity,
                "paper": row.paper,
                "ours": row.ours,
                "95% interval": None if row.low is None else f"{cell(row.low)} to {cell(row.high)}",
                "seeds": row.seeds,
                "left out": row.left_out,
                "n/a": row.inapplicable,
                "recipe": row.recipe,
            }
            for row in self.rows
        ]

    def meanings(self) -> dict[str, str]:
        """The columns."""
        return {
            "quantity": "what is measured",
            "paper": "the paper's value or claim, where it has one",
            "ours": "the value here",
            "95% interval": "of ours, over the seeds",
            "seeds": "the runs that it rests on",
            "left out": "runs under 100%, or that ended in an error",
            "n/a": "runs with nothing to measure, such as those without the irrep",
            "recipe": "how they were trained",
        }


def reproduce(
    names: Iterable[str] | str | None,
    out: PathLike,
    *,
    recipe: RecipeName = "fast",
    seeds: int | None = None,
    transformer_seeds: int | None = None,
    max_n: int | None = None,
    transformer_max_n: int | None = None,
    device: str = "cpu",
    scheduler: str | Client | None = None,
    workers: int | None = None,
    patience: float | None = None,
    progress: bool = True,
    **options: Unpack[TrainOptions],
) -> dict[str, Reproduced]:
    """Redo figures and tables of the paper. Each writes NAME.png, NAME.csv and NAME-data.csv in `out`.

    Args:
        names: Such as "figure4" or ["table1", "section5"]. None means all.
        out: A sweep folder, so that experiments share their runs and can be resumed.
        recipe: "fast" or "paper".
        seeds: Seeds for each setting. By default each experiment has a reduced number of its own.
        transformer_seeds: The same, for transformers alone.
        max_n: The largest D_n for Figure 6's MLPs; by default 64.
        transformer_max_n: The same for its transformers; by default 32.
        device: As for `sweep`.
        scheduler: A dask client or a scheduler's address. By default, local processes.
        workers: As for `sweep`.
        patience: As for `sweep`.
        progress: As for `sweep`.
        **options: Options of `train` for every run, except where an experiment sets its own.

    Returns:
        Each experiment's table, by name.

    Raises:
        InputError: An argument is not valid, a file that would be replaced is the user's, or the cluster was lost.
    """
    for option in options:
        require_choice("option", option, OPTIONS)
    scope = Scope(
        recipe=recipe,
        seeds=seeds,
        transformer_seeds=transformer_seeds,
        max_n=MAX_N if max_n is None else max_n,
        transformer_max_n=TRANSFORMER_MAX_N if transformer_max_n is None else transformer_max_n,
        device=device,
        options={name: value for name, value in options.items() if value is not None},
    )
    chosen: dict[str, Experiment] = {name: getattr(experiments, name) for name in chosen_names(names)}
    store = Store(out)
    needs = {name: _as_stored(experiment.needs(scope), store) for name, experiment in chosen.items()}
    every_need = [need for own in needs.values() for need in own]
    distinct = {need.setting.key: need for need in sorted(every_need, key=lambda need: need.seeds)}  # the most seeds
    check_size(sum(need.seeds for need in distinct.values()))

    outputs = Outputs(out, _recognise)
    outputs.check(file for name in needs for file in _file_names(name))
    runs = [(need.setting, seed) for need in distinct.values() for seed in range(need.seeds)]
    complete(store, runs, scheduler=scheduler, workers=workers, patience=patience, progress=progress)

    results = {}
    for name, own in needs.items():
        results[name], findings = analyse(chosen[name], own, store, scope)
        table = results[name].to_frame()
        figure = findings.figure or figures.comparisons(results[name].title, table)
        contents = (to_csv(table), to_csv(findings.data), figure.render("png"))
        outputs.write(dict(zip(_file_names(name), contents, strict=True)))
    return results


def analyse(experiment: Experiment, needs: list[Need], store: Store, scope: Scope) -> tuple[Reproduced, Findings]:
    """An experiment's results, from the very settings that it needs and from no other runs in the store."""
    samples = []
    notes: list[Note] = []
    for need in needs:
        sweep = store.select(need.setting.run_key(seed) for seed in range(need.seeds))
        changes = [f"{name}={need.setting.asked[name]}" for name in scope.options]
        sample = Sample(
            label=need.label,
            setting=need.setting,
            recipe=" ".join([need.setting.recipe.name, *changes]),
            every_run=sweep.runs.set_index("key"),
            every_cluster=sweep.clusters.set_index("key"),
        )
        samples.append(sample)
        notes += sweep.notes
    notes = at_most(list(dict.fromkeys(notes)))
    findings = experiment.analyse(samples, experiment.title)
    return Reproduced(title=experiment.title, notes=tuple(notes), rows=tuple(findings.comparisons)), findings


def _as_stored(needs: list[Need], store: Store) -> list[Need]:
    adopted = store.adopt(need.setting for need in needs)
    return [replace(need, setting=adopted[need.setting]) for need in needs]


def _file_names(name: str) -> tuple[str, str, str]:
    return f"{name}.csv", f"{name}-data.csv", f"{name}.png"


def _recognise(path: Path) -> Origin:
    """Release 0.1.0 kept no ledger. It wrote an experiment's three files together, and its table has a known head."""
    table = path.with_name(f"{path.stem.removesuffix('-data')}.csv")
    if not table.is_file():
        return "theirs"
    with table.open("rb") as file:
        head = file.read(len(TABLE_HEAD))
    return "similar" if head == TABLE_HEAD else "theirs"
