"""The `grokking` recipe, from Nanda et al., "Progress measures for grokking via mechanistic interpretability"."""

from mechdihedral.models import Architecture
from mechdihedral.tasks import Task
from mechdihedral.training.recipe import Recipe


def grokking(task: Task, architecture: Architecture) -> Recipe:
    """Full-batch AdamW on 30% of the table, until a little after the test rows are solved.

    Args:
        task: Gives the size of a full batch.
        architecture: Changes nothing here. `plan` gives a transformer its "=" token.

    Returns:
        The settings, before the user's options.
    """
    return Recipe(
        name="grokking",
        # Theirs.
        optimizer="adamw",
        learning_rate=1e-3,
        weight_decay=1.0,
        beta2=0.98,
        penalty=0.0,
        train_fraction=0.3,
        batch_size=task.size,  # `plan` cuts it to the training rows
        steps=40_000,
        precise_loss=True,
        # Ours: they always ran to the end.
        goal="test",
        settle=2000,  # the decay takes 1000 steps to shrink what is left of the memorised table by a factor of e
        record_every=100,
    )
