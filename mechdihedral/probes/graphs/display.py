"""How the graph probes print a score."""


def beside_null(score: float | None, null: float | None, decimals: int = 3) -> str:
    """A score with its null in brackets, or "n/a" where it does not apply."""
    if score is None or null is None:
        return "n/a"
    return f"{score:z.{decimals}f} ({null:z.2f})"
