"""A search for a short word that a model of running products gets wrong."""

import itertools
from dataclasses import dataclass

import torch
from jaxtyping import Int
from torch import Tensor

from mechdihedral._util.checks import whole_number
from mechdihedral.analysis.analysis import Analysis, Source
from mechdihedral.core.task_model import TaskModel
from mechdihedral.core.words import States, answers_to, task_of
from mechdihedral.notes import Claim, Note
from mechdihedral.probes import needs
from mechdihedral.probes.registry import Columns, Plot, Section, register
from mechdihedral.results.result import Result, Row
from mechdihedral.tasks import Running, seeded
from mechdihedral.tasks.scoring import margins

LENGTH = 64
BEAM = 256
MOST_CANDIDATES = 6144  # that the beam tries at one position: 256 prefixes by the 24 elements of S4
PERIODS = (1, 2, 3)
MOST_PATTERNS = 2048  # of each period
RANDOM_WORDS = 64
RANDOM_LENGTH = 1024
SHOWN_POSITIONS = 12  # the last ones of the word

MEANINGS = {
    "position": "in the word, counted from 0",
    "token": "what the model reads there",
    "product": "the right answer",
    "answer": "the model's",
    "margin": "the right answer's logit less the best other's; the answer is wrong unless it is above 0",
}

Word = Int[Tensor, " token"]


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Counterexample(Result):
    """A word whose last answer is the model's first wrong one, if any was found. Its rows are the word's positions.

    Attributes:
        tokens: The word, or None. `model(tokens[None])` runs it.
        found_by: "beam", "repeating" or "random"; None where there is no word.
        tried: The searches, in words.
        positions: For each token: "position", "token", "product", "answer" and "margin", from a pass on the word alone.
    """

    tokens: Int[Tensor, " position"] | None
    found_by: str | None
    tried: str
    positions: tuple[Row, ...]

    @property
    def word(self) -> tuple[str, ...]:
        """The names of the word's elements. It is empty where there is none."""
        return tuple(row["token"] for row in self.positions)

    def records(self) -> list[Row]:
        """`positions`."""
        return list(self.positions)

    def shown(self) -> list[Row]:
        """The end of the word."""
        return list(self.positions[-SHOWN_POSITIONS:])

    def headline(self) -> str:
        """The word's length and the mistake, or what was tried. Neither is support for the account."""
        if not self.positions:
            return Claim(f"No wrong answer was found, which is no proof that there is none. It tried {self.tried}.")
        last = self.positions[-1]
        mistake = f"it answers {last['answer']}" if last["answer"] != last["product"] else "no answer leads"
        return Claim(
            f"The model gets a word of length {len(self.positions)} wrong: {mistake}, and the product is "
            f"{last['product']}."
        )

    def meanings(self) -> dict[str, str]:
        """The columns."""
        return MEANINGS

    def details(self) -> Row:
        """The word, and how it was sought."""
        tokens = None if self.tokens is None else self.tokens.tolist()
        return {"tokens": tokens, "word": self.word, "found_by": self.found_by, "tried": self.tried}


def _positions(model: TaskModel, word: Word) -> tuple[Row, ...]:
    """The rows of a word, from the model's own pass on it alone, whose rounding may differ from a batch's."""
    task = task_of(model)
    with torch.no_grad():
        logits = model.answer(word[None])[0].float().cpu()
    products = task.products(word[None])[0]
    columns = {
        "position": range(len(word)),
        "token": [task.names[each] for each in word.tolist()],
        "product": [task.names[each] for each in products.tolist()],
        "answer": [task.names[each] for each in logits.argmax(dim=-1).tolist()],
        "margin": margins(logits, products).tolist(),
    }
    return tuple(dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True))


def _shortest_failure(model: TaskModel, tokens: Int[Tensor, "row position"]) -> Word | None:
    """The shortest wrong prefix of some words that is also wrong alone."""
    _, margin = answers_to(model, tokens)
    for position, row in (margin.T <= 0).nonzero()[:BEAM].tolist():
        word = tokens[row, : position + 1].clone()
        if not _positions(model, word)[-1]["margin"] > 0:
            return word
    return None


def _repeating(task: Running, length: int, seed: int) -> Int[Tensor, "row position"]:
    """The words that repeat a few tokens: all of them, or a sample where they are many."""
    words = []
    for period in PERIODS:
        if len(task.alphabet) ** period <= MOST_PATTERNS:
            patterns = torch.tensor(list(itertools.product(task.alphabet.tolist(), repeat=period)))
        else:
            patterns = torch.from_numpy(seeded(seed, "patterns").choice(task.alphabet, (MOST_PATTERNS, period)))
        words.append(patterns[:, torch.arange(length) % period])
    return torch.cat(words)


def _beam(model: TaskModel, length: int, width: int) -> Word | None:
    """Extend the prefixes of least margin by every token, until one is wrong."""
    task = task_of(model)
    alphabet = torch.tensor(task.alphabet)
    # A recurrent model goes on from each prefix's state. Under hooks, which may count positions, it starts again.
    carried = States(model, model.carried) if model.carried and not model.active_hooks() else None
    table = torch.tensor(task.group.table, dtype=torch.long)
    words = alphabet[:, None]
    products = alphabet
    states = None if carried is None else carried.read(words)[1][:, 0]
    least = answers_to(model, words)[1][:, 0]
    kept = least.argsort(stable=True)[:width]
    words = words[kept]
    while True:
        if least.min() <= 0 and (word := _shortest_failure(model, words)) is not None:
            return word
        if words.shape[1] >= length:
            return None
        parents = torch.arange(len(kept)).repeat_interleave(len(alphabet))
        tokens = alphabet.repeat(len(kept))
        products = table[products[kept[parents]], tokens]
        if carried is None or states is None:
            least = answers_to(model, torch.column_stack([words[parents], tokens]))[1][:, -1]
        else:
            logits, states = carried.advance(states[kept[parents]], tokens)
            least = margins(logits, products).nan_to_num(nan=0.0)
        kept = least.argsort(stable=True)[:width]
        words = torch.column_stack([words[parents[kept]], tokens[kept]])


def _spelt(word: list[str]) -> Note:
    for period in PERIODS:
        if len(word) > 2 * period and word[period:] == word[:-period]:
            return Note(f"The word repeats {' · '.join(word[:period])}.")
    if len(word) > LENGTH:
        return Note("The whole word is in .tokens and --json.")
    return Note(f"The word is {' · '.join(word)}.")


def _search(analysis: Analysis, length: int, width: int, seed: int) -> Counterexample:
    model = analysis.model
    task = task_of(model)
    random_length = max(min(RANDOM_LENGTH, model.longest_input), length)
    best = _beam(model, length, width)
    found_by = None if best is None else "beam"
    repeating = _repeating(task, length, seed)
    random, _ = task.sample(RANDOM_WORDS, seed=seed, length=random_length)
    for name, words in (("repeating", repeating), ("random", random)):
        shorter = words if best is None else words[:, : len(best) - 1]
        if shorter.shape[1] and (word := _shortest_failure(model, shorter)) is not None:
            best, found_by = word, name
    searches = [
        f"a beam of the {width} prefixes of least margin, to length {length}",
        f"{len(repeating):,} words of that length that repeat up to {PERIODS[-1]} tokens",
        f"{RANDOM_WORDS} random words of length {random_length}",
    ]
    positions = () if best is None else _positions(model, best)
    spelt = [_spelt([row["token"] for row in positions])] if positions else []
    return Counterexample(
        title=f"Counterexample: {task}",
        notes=(*spelt, *analysis.reader.notes),
        tokens=best,
        found_by=found_by,
        tried="; ".join(searches),
        positions=positions,
    )


def _columns(analysis: Analysis, layer: int) -> Columns:
    found = counterexample(analysis)
    return Columns(run={"counterexample_length": len(found.word) or None, "counterexample": list(found.word)})


@register(
    needs=[needs.running],
    per_layer=False,
    running=True,
    plots=[Plot(draw="mechdihedral.viz:counterexample")],
    columns=_columns,
    section=Section(
        heading="A word that it gets wrong",
        method="Random words hide failures, so this searches: it extends the prefixes that the model is least sure "
        "of, and tries words that repeat. Finding none proves nothing.",
        part="model",
    ),
)
def counterexample(source: Source, *, length: int = LENGTH, beam: int | None = None, seed: int = 0) -> Counterexample:
    """Search for a short word that a model of running products gets wrong.

    It tries a beam of the prefixes of least margin, words that repeat one, two or three tokens, and long random words,
    all in the task's alphabet. The shortest failure is confirmed by the model's own forward pass on that word alone.
    A shorter one may exist, and finding none proves nothing.

    Args:
        source: A model of running products, or an `Analysis` of one.
        length: How far the beam and the repeating words go, if the model can read so far.
        beam: How many prefixes it keeps. By default 256, or fewer for an alphabet of over 24.
        seed: Decides the random words, and the sample of the repeating ones in a large alphabet.

    Returns:
        The word as `.tokens`, which is None if there was none. A tie counts as wrong.

    Raises:
        InputError: If the model is not of running products, or an option is out of range.

    Example:
        >>> import mechdihedral as md
        >>> untrained = md.models.build(md.tasks.running("S3"), "rnn")
        >>> len(md.probes.counterexample(untrained).tokens)
        1
    """
    analysis = Analysis.of(source)
    length = min(whole_number("length", length, 1), analysis.model.longest_input)
    affordable = max(MOST_CANDIDATES // len(task_of(analysis.model).alphabet), 1)
    width = min(BEAM, affordable) if beam is None else whole_number("beam", beam, 1)
    return analysis.shared(("counterexample", length, width, seed), lambda: _search(analysis, length, width, seed))
