"""How a model was trained."""

from mechdihedral.analysis.analysis import Analysis, Source
from mechdihedral.core.runs import Run
from mechdihedral.probes import needs
from mechdihedral.probes.registry import Plot, Section, register


@register(
    needs=[needs.run],
    per_layer=False,
    mixtures=True,
    running=True,
    plots=[Plot(draw="mechdihedral.viz:training")],
    section=Section(
        heading="Training",
        method="The loss and the accuracy over the steps of training, and on any rows held out.",
        part="training",
    ),
)
def training(source: Source) -> Run:
    """The record of the model's training, whose rows are its history.

    Args:
        source: A cache of the whole table, a model, or an `Analysis`.

    Returns:
        `model.run`.

    Raises:
        InputError: If the model did not come from `train`.
    """
    run = Analysis.of(source).reader.run
    assert run is not None
    return run
