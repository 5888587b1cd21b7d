"""What the model does when its clusters have another input's activations."""

from typing import Unpack

from mechdihedral.analysis.analysis import Analysis, Options, Source
from mechdihedral.errors import InputError
from mechdihedral.hooks import Neurons
from mechdihedral.hooks.interventions import resampled_rows
from mechdihedral.hooks.patching import Tokens, as_inputs
from mechdihedral.probes.causal.choice import editable, layer_to_edit
from mechdihedral.probes.causal.redirection import Redirection, redirect
from mechdihedral.probes.registry import Section, register


@register(
    needs=[editable],
    section=Section(
        heading="Patching",
        method="Some neurons are given their activations from another input. The algorithm predicts how the logits "
        "should change, and the table also says which answer wins.",
        part="tests",
    ),
)
def patching(
    source: Source,
    neurons: Neurons | None = None,
    source_tokens: Tokens | None = None,
    *,
    layer: int | None = None,
    seed: int = 0,
    **options: Unpack[Options],
) -> Redirection:
    """How the logits and the answer change when a cluster sees another input, as under `hooks.patch`.

    The test is that of `interchange`: Algorithm 1 must predict most of the change in the logits. That the answer
    follows every cluster together is no test, since a model that memorised its table does the same.

    Args:
        source: A cache of the whole table, a model, or an `Analysis`.
        neurons: Patched together. By default each cluster in turn, and then "every cluster".
        source_tokens: One input, or one for each row of `task.tokens`. By default those of resample ablation.
        layer: By default that of the cluster given, or else 0.
        seed: Decides the default sources.
        **options: See `Options`.

    Returns:
        For each set of neurons, the `r2` of the prediction, and how often the answer `follows` them or `stays`.

    Raises:
        Stale: If a cache or a cluster is not of the model as it is now.
        InputError: If `neurons` does not fit the layer, or the sources do not fit the table.

    Example:
        >>> import mechdihedral as md
        >>> md.probes.patching(md.train("D18", progress=False))["every cluster"].r2 > 0.8
        True
    """
    analysis = Analysis.of(source, **options)
    task = analysis.task
    if source_tokens is None:
        sources = resampled_rows(task, seed)
        seen = f"a random other input (seed {seed})"
    else:
        given = as_inputs(task, source_tokens)
        if len(given) not in (1, task.size):
            raise InputError(f"patching takes one source, or {task.size}, one for each input; not {len(given)}.")
        seen = task.as_given.spell(given[0]) if len(given) == 1 else "the input that was given for each row"
        sources = task.rows(task.from_given(given)).expand(task.size)[task.given_rows()]
    measured = layer_to_edit(analysis, "patching", layer, neurons)
    return redirect(analysis, measured, neurons, sources, seed=seed, title="Patching", verb="patched", seen=seen)
