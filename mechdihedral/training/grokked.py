"""The goal "test": a run ends a little after it first answers every test row rightly."""

from collections.abc import Callable

from mechdihedral.tasks.scoring import Scores
from mechdihedral.training.cohort import Member


def has_settled(member: Member, settle: int, whole_table: Callable[[], Scores]) -> bool:
    """Look at the latest point of a member's history, and set its `solved_at` when the table is first solved.

    Args:
        member: The run.
        settle: The steps to go on for after that.
        whole_table: Scores the present weights. It is dear, so it is called only when the answer depends on it.

    Returns:
        Whether those steps have passed, and the table is solved now too.
    """
    point = member.history[-1]
    step = int(point["step"])
    is_waiting = member.solved_at is not None and step < member.solved_at + settle
    sample_is_solved = point["train_accuracy"] == 1 and point["test_accuracy"] == 1
    if is_waiting or not sample_is_solved or whole_table()["accuracy"] < 1:
        return False
    if member.solved_at is None:
        member.solved_at = step
    return step >= member.solved_at + settle
