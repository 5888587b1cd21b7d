"""Where a transformer's last position looks."""

from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np
from jaxtyping import Float

from mechdihedral.hooks import names
from mechdihedral.probes import needs
from mechdihedral.probes.core.analysis import Analysis, Options, Source
from mechdihedral.probes.registry import Plot, register
from mechdihedral.probes.spectral.sinusoids import FACTORS
from mechdihedral.results import Result
from mechdihedral.tasks import Task


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Attention(Result):
    task: Task
    pattern: Float[np.ndarray, "row head key"]

    def records(self) -> list[dict[str, Any]]:
        keys = [*FACTORS[: self.task.length], "="]
        return [
            {"head": head}
            | {f"mean to {key}": weights.mean() for key, weights in zip(keys, by_key, strict=False)}
            | {"std to a": by_key[0].std()}
            for head, by_key in enumerate(self.pattern.transpose(1, 2, 0))
        ]


@register(needs=[needs.attention], plots=[Plot(draw="mechdihedral.viz:attention")])
def attention(source: Source, *, layer: int = 0, **options: Unpack[Options]) -> Attention:
    """Each head's attention from the last position, for every input. `layer` is the block."""
    analysis = Analysis.of(source, **options)
    layer %= needs.blocks(analysis)
    hook = names.pattern(layer)
    chunks = analysis.reader.chunks([hook], analysis.options["position"])
    pattern = np.concatenate([values.cpu().numpy() for _, (values,) in chunks])
    title = f"Attention: {analysis.task}, block {layer}"
    return Attention(title=title, notes=analysis.reader.notes, task=analysis.task, pattern=pattern)
