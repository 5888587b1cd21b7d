"""How the graph probes print a score."""

from collections.abc import Iterable

from mechdihedral.notes import listed

BY_CHANCE = "(in brackets: by chance)"


def reflection_names(candidates: Iterable[int], last: str = "or") -> str | None:
    """Some k of D_n as the names of s·r^k, such as "sr^7 or sr^14"; None if there are none."""
    names = [{0: "s", 1: "sr"}.get(k, f"sr^{k}") for k in candidates]
    return listed(names, last) if names else None


def beside_null(score: float | None, null: float | None, decimals: int = 3) -> str:
    """A score with its null in brackets, or "n/a" where it does not apply."""
    if score is None or null is None:
        return "n/a"
    return f"{score:z.{decimals}f} ({null:z.2f})"
