"""The sentences that travel with a model or a result."""

from collections.abc import Iterable
from typing import Literal, Self

NoteKind = Literal["remark", "provenance", "caution", "unsolved"]


class Note(str):
    """A sentence, and what kind of thing it says. Code acts on the kind, and never on the words.

    Attributes:
        kind: "remark" helps to read one result. "provenance" says where a model came from, or how it was read.
            "caution" must go with a result wherever it is shown. "unsolved" is the caution that a model scores
            under 100%, which holds only for the weights that were scored.
    """

    kind: NoteKind

    def __new__(cls, text: str, kind: NoteKind = "remark") -> Self:
        """Make a note that prints as `text`."""
        note = super().__new__(cls, text)
        note.kind = kind
        return note

    @property
    def is_caution(self) -> bool:
        """Whether a figure or page that leaves this note out would mislead."""
        return self.kind in ("caution", "unsolved")


class Claim(str):
    """A headline that tests the account, and whether the account passed. A plain string only describes.

    Attributes:
        holds: True if the sentence is support for the account, and False if it says that the test failed, or that it
            shows nothing.
    """

    holds: bool

    def __new__(cls, text: str, holds: bool = False) -> Self:
        """Make a claim that prints as `text`."""
        claim = super().__new__(cls, text)
        claim.holds = bool(holds)
        return claim


def supports(headline: str) -> bool:
    """Whether a headline is a `Claim` that holds."""
    return isinstance(headline, Claim) and headline.holds


def cautions(notes: Iterable[str]) -> list[Note]:
    """The notes that must be shown, each once and in order. A plain string is a remark."""
    chosen = [note for note in notes if isinstance(note, Note) and note.is_caution]
    return list(dict.fromkeys(chosen))


def percent(accuracy: float) -> str:
    """An accuracy to two decimals, which reads 100% only when every answer is right."""
    if accuracy == 1:
        return "100%"
    return f"{min(accuracy, 0.9999):.2%}"


def spread(values: Iterable[float], style: str = ".2f") -> str:
    """Some numbers as "0.96 to 1.00", or as one number if both ends print alike. `style` is a format, as ".1%"."""
    ordered = sorted(values)
    ends = dict.fromkeys(format(value, f"z{style}") for value in (ordered[0], ordered[-1]))
    return " to ".join(ends)


def counted(number: int, noun: str) -> str:
    """A number with its noun, as "1 cluster" or "3 clusters"."""
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"


def listed(words: Iterable[str], last: str = "and") -> str:
    """Some words as "a, b and c"."""
    *others, final = words
    return f"{', '.join(others)} {last} {final}" if others else final


def unsolved(accuracy: float, word_length: int | None = None) -> Note:
    """The caution for a model that gets only `accuracy` of its table right, or of random words of some length."""
    scored = "of the table" if word_length is None else f"over all positions of random words of length {word_length}"
    return Note(f"Warning: this model has not reached 100% ({percent(accuracy)} {scored}).", "unsolved")
