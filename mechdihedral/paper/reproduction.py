"""The paper's results, by name, from one shared sweep folder."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from mechdihedral.errors import InputError, require_choice
from mechdihedral.files import PathLike
from mechdihedral.paper import frequencies, hyperparameters, scaling, scores
from mechdihedral.paper.experiment import Scope
from mechdihedral.paper.statistics import Comparison, Sample
from mechdihedral.results import Table, cell
from mechdihedral.sweeps.grid import MAX_RUNS
from mechdihedral.sweeps.scheduling import complete
from mechdihedral.sweeps.store import Store, write_csv
from mechdihedral.viz import aggregates

_ALL = frequencies.EXPERIMENTS | scaling.EXPERIMENTS | hyperparameters.EXPERIMENTS | scores.EXPERIMENTS
EXPERIMENTS = dict(sorted(_ALL.items(), key=lambda item: re.sub(r"\d+", lambda digits: digits[0].zfill(2), item[0])))


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Reproduced(Table[Comparison]):
    def shown(self) -> list[dict[str, Any]]:
        return [
            {"quantity": row.quantity, "paper": row.paper, "ours": row.ours}
            | {"95% interval": None if row.low is None else f"{cell(row.low)} to {cell(row.high)}"}
            | {"seeds": row.seeds, "left out": row.left_out, "recipe": row.recipe}
            for row in self.rows
        ]


def reproduce(
    names: Iterable[str] | str | None,
    out: PathLike,
    *,
    scheduler: Any = None,
    workers: int | None = None,
    progress: bool = True,
    **scope: Any,
) -> dict[str, Reproduced]:
    """Run the named experiments, or all of them. Each writes NAME.png, NAME.csv and NAME-data.csv in `out`.

    `scope` takes the fields of `Scope`: recipe, seeds, transformer_seeds, max_n, transformer_max_n and device.
    """
    chosen = [
        re.sub(r"[\s_-]", "", name.lower()) for name in ([names] if isinstance(names, str) else names or EXPERIMENTS)
    ]
    for name in chosen:
        require_choice("experiment", name, EXPERIMENTS)
    for name, value in scope.items():
        require_choice("option", name, Scope.__annotations__)
        if name.endswith(("seeds", "max_n")) and value is not None and not 1 + ("max" in name) <= value <= MAX_RUNS:
            raise InputError(f"{name} must be from {1 + ('max' in name)} to {MAX_RUNS}, not {value}.")
    store = Store(out)
    needs = {
        name: EXPERIMENTS[name].needs(Scope(**{k: v for k, v in scope.items() if v is not None})) for name in chosen
    }
    runs = [(setting, seed) for each in needs.values() for setting, seeds in each.values() for seed in range(seeds)]
    complete(store, runs, scheduler=scheduler, workers=workers, progress=progress)
    results = {}
    for name in chosen:
        sweeps = {label: store.select(map(each.run_key, range(seeds))) for label, (each, seeds) in needs[name].items()}
        title = f"{name}: {EXPERIMENTS[name].title}"
        outcome = EXPERIMENTS[name].analyse({label: Sample(sweep) for label, sweep in sweeps.items()}, title)
        failures = tuple(dict.fromkeys(note for sweep in sweeps.values() for note in sweep.notes))
        result = results[name] = Reproduced(title=title, notes=failures, rows=tuple(outcome.comparisons))
        write_csv(result.to_frame(), store.folder / f"{name}.csv")
        write_csv(outcome.data, store.folder / f"{name}-data.csv")
        (outcome.figure or aggregates.comparisons(title, result.to_frame())).save(store.folder / f"{name}.png")
    return results
