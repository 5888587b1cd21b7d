"""How the graphs form, from the snapshots of a run."""

from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np
import torch

from mechdihedral import models
from mechdihedral.groups import Dihedral
from mechdihedral.hooks import Reader, names
from mechdihedral.probes import needs
from mechdihedral.probes.behaviour.performance import tally_for
from mechdihedral.probes.core.analysis import Analysis, Options, Source
from mechdihedral.probes.core.moments import measure
from mechdihedral.probes.core.signal import Signal
from mechdihedral.probes.graphs.phases import phases
from mechdihedral.probes.registry import Plot, register
from mechdihedral.results import Result


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Trajectory(Result):
    """A row for each snapshot and irrep. It prints the losses, and the shares of the irreps that last."""

    learned: tuple[str, ...]  # the final model's clusters
    losses: tuple[dict[str, float], ...]  # a snapshot each
    clusters: tuple[dict[str, Any], ...]

    def records(self) -> list[dict[str, Any]]:
        by_step = {each["step"]: each for each in self.losses}
        return [row | by_step[row["step"]] for row in self.clusters]

    def shown(self) -> list[dict[str, Any]]:
        shares = {(row["step"], row["irrep"]): row["share"] for row in self.clusters}
        return [each | {name: shares.get((each["step"], name), 0.0) for name in self.learned} for each in self.losses]


def _losses(reader: Reader, learned: list[str]) -> dict[str, float]:
    """Restricted: the logits' Fourier components in the learned irreps alone. Excluded: all the others."""
    (moments,) = measure(reader, [names.LOGITS])
    signal = Signal(reader, names.LOGITS, -1, moments)
    chosen = np.isin([irrep.name for irrep in signal.irreps], learned)
    kept = signal.project(np.repeat(chosen[:, None], reader.task.order, axis=1), reader.task.length)
    whole, restricted, excluded = (tally_for(reader) for _ in range(3))
    for rows, (logits,) in reader.chunks([names.LOGITS]):
        part = kept.evaluate(reader.task.tokens[rows].to(logits.device))
        whole.add(rows, logits)
        restricted.add(rows, part)
        excluded.add(rows, logits - part + logits.new_tensor(moments.mean))
    scores = {name: whole.means()[name] for name in ("train_loss", "test_loss", "test_accuracy")}
    return scores | {"restricted_loss": restricted.means()["loss"], "excluded_loss": excluded.means()["train_loss"]}


@register(needs=[needs.neurons, needs.snapshots], per_layer=False, plots=[Plot(draw="mechdihedral.viz:trajectory")])
def trajectory(source: Source, *, layer: int = 0, **options: Unpack[Options]) -> Trajectory:
    """Each irrep's share, R² and phase concentration at each snapshot, with the analysis forced.

    The restricted loss is over the whole table, and the excluded loss over the training rows.
    """
    final = Analysis.of(source, **options)
    model, run = final.model, final.model.run
    assert run is not None
    view, losses, clusters = final.layer(layer), [], []
    for step, arrays in sorted(run.snapshots.items()):
        weights = {name: torch.tensor(array) for name, array in arrays.items()}
        earlier = models.build(final.task, model.architecture, weights, device=next(model.parameters()).device)
        earlier.train_mask = run.train_mask
        analysis = Analysis(earlier, **final.options | Options(force=True, min_share=0, order=view.order))
        then = analysis.layer(layer)
        relations: Any = phases(analysis, layer=layer) if isinstance(final.group, Dihedral) else {}
        losses.append({"step": step, **_losses(analysis.reader, list(view.members))})
        clusters += [
            {"step": step, "irrep": name, "neurons": len(neurons), "share": then.shares[name]}
            | {"r2": then.r2[neurons].mean(), "concentration": getattr(relations.get(name), "concentration", None)}
            for name, neurons in then.members.items()
        ]
    return Trajectory(
        title=view.title("Over training"),
        notes=view.notes,
        learned=tuple(view.members),
        losses=tuple(losses),
        clusters=tuple(clusters),
    )
