"""How a result is laid out: as text that fits a terminal, and as HTML."""

import re
import shutil
import sys
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from html import escape
from itertools import zip_longest
from typing import Literal

from rich.cells import cell_len

from mechdihedral._util.console import printable
from mechdihedral.notes import Note

WIDTH = 80  # characters, for sentences; a table may also use the rest of a wider terminal
NARROWEST_TEXT = 20  # a column of words is not wrapped to less
NAMED_TOGETHER = 4  # of the headings that share a meaning; more are given as a range
NUMBER = re.compile(r"[-+]?\d[\d.e+%-]*( \(.*\)| to .*)?|-|n/a")  # also with its null, or as an interval

Side = Literal["left", "right"]


@dataclass(frozen=True, kw_only=True)
class Block:
    """One printed table, with all of it already in words.

    Attributes:
        title: What was measured, and on what.
        headline: What was found.
        columns: The cells under each heading.
        notes: The lines under the table.
        key: What the headings mean, and any words in the cells that need it.
    """

    title: str
    headline: str = ""
    columns: Mapping[str, Sequence[str]] = field(default_factory=dict)
    notes: Sequence[str] = ()
    key: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class _Column:
    """A column, and the width that its heading and cells are wrapped to."""

    heading: str
    cells: Sequence[str]
    width: int
    side: Side

    @classmethod
    def of(cls, heading: str, cells: Sequence[str]) -> "_Column":
        printed = [printable(text) for text in (heading, *cells)]
        return cls(printed[0], printed[1:], _widest(printed), _side(cells))

    def stacked(self) -> "_Column":
        """With its heading's words on several lines, where the cells are narrower than it."""
        return replace(self, width=_widest([*self.heading.split(), *self.cells]))

    def possible_widths(self, most: int) -> list[int]:
        """Those that it may be wrapped to, widest first. Words and numbers stay whole."""
        longest_word = _widest(" ".join([self.heading, *self.cells]).split())
        least = min(self.width, max(NARROWEST_TEXT, longest_word)) if self.side == "left" else self.width
        return [*range(min(self.width, most), least, -1), least]

    def lines(self, text: str) -> list[str]:
        """Its heading or one of its cells, wrapped."""
        if cell_len(text) <= self.width:
            return [text]
        return textwrap.wrap(text, self.width, break_long_words=False, break_on_hyphens=False)

    def padded(self, line: str) -> str:
        """One such line, filled out to the column's width on a terminal."""
        spaces = " " * (self.width - cell_len(line))
        return spaces + line if self.side == "right" else line + spaces


def _widest(texts: Iterable[str]) -> int:
    return max(map(cell_len, texts), default=0)


def _side(cells: Iterable[str]) -> Side:
    """Numbers are set to the right, and words to the left."""
    return "right" if all(NUMBER.fullmatch(cell) for cell in cells) else "left"


def _wrap(text: str, *, first: str = "", indent: str = "") -> list[str]:
    """Whole words only, so that a path or an element's name stays in one piece."""
    lines = textwrap.wrap(
        printable(text),
        WIDTH,
        initial_indent=first,
        subsequent_indent=indent,
        break_long_words=False,
        break_on_hyphens=False,
    )
    return lines or [""]


def _span(columns: Sequence[_Column], gap: int = 1) -> int:
    return sum(column.width + gap for column in columns) - gap


def _folded(columns: list[_Column], width: int) -> list[list[_Column]]:
    """A table that is still too wide as several, which each begin with the columns that name the rows."""
    if _span(columns) <= width:
        return [columns]
    labels = columns[:1]
    if len(set(columns[0].cells)) < len(columns[0].cells):  # it takes two to tell the rows apart
        labels = columns[:2]
    tables = [list(labels)]
    for column in columns[len(labels) :]:
        if len(tables[-1]) > len(labels) and _span([*tables[-1], column], gap=2) > width:
            tables.append(list(labels))
        tables[-1].append(column)
    return tables


def _fitted(columns: list[_Column], width: int) -> list[list[_Column]]:
    """Stack the headings, and then wrap the widest column of words as little as gives the fewest tables."""
    if _span(columns, gap=2) <= width:
        return [columns]
    columns = [column.stacked() for column in columns]
    widest = max(columns, key=lambda column: (column.side == "left", column.width))
    choices = []
    for room in widest.possible_widths(width):
        wrapped = [replace(column, width=room) if column is widest else column for column in columns]
        choices.append(_folded(wrapped, width))
    return min(choices, key=lambda tables: (max(width, *map(_span, tables)), len(tables)))


def _lines(columns: Sequence[_Column], width: int) -> list[str]:
    """The table, with its headings at the foot of their lines. A `rich.Table` takes longer than a small probe."""
    gap = " " * (2 if _span(columns, gap=2) <= width else 1)
    headings = [column.lines(column.heading)[::-1] for column in columns]
    lines = list(zip_longest(*headings, fillvalue=""))[::-1]
    for row in zip(*(column.cells for column in columns), strict=True):
        lines += zip_longest(*map(_Column.lines, columns, row), fillvalue="")
    return [gap.join(map(_Column.padded, columns, line)).rstrip() for line in lines]


def _text_tables(block: Block) -> list[list[str]]:
    if not block.columns:
        return []
    width = max(WIDTH, shutil.get_terminal_size().columns)
    columns = [_Column.of(heading, cells) for heading, cells in block.columns.items()]
    return [_lines(table, width) for table in _fitted(columns, width)]


class Key(dict[str, str]):
    """What some printed headings and words mean. It prints as a list."""

    @classmethod
    def of(cls, blocks: Iterable[Block]) -> "Key":
        """The keys of some blocks, as one."""
        return cls(entry for block in blocks for entry in block.key.items())

    def __repr__(self) -> str:
        entries = [_wrap(f"{label}: {meaning}", first="  ", indent="    ") for label, meaning in self._entries()]
        return "\n".join(["Key", *(line for lines in entries for line in lines)])

    def _repr_html_(self) -> str:
        entries = [f"<dt>{escape(label)}</dt><dd>{escape(meaning)}</dd>" for label, meaning in self._entries()]
        return f'<dl class="key">{"".join(entries)}</dl>'

    def _entries(self) -> list[tuple[str, str]]:
        """A single one for the headings that mean the same."""
        by_meaning: dict[str, list[str]] = {}
        for heading, meaning in self.items():
            by_meaning.setdefault(meaning, []).append(heading)
        return [(_label(headings), meaning) for meaning, headings in by_meaning.items()]


def _label(headings: Sequence[str]) -> str:
    if len(headings) > NAMED_TOGETHER:
        return f"{headings[0]} … {headings[-1]}"
    last_words = {heading.rpartition(" ")[2] for heading in headings}
    if len(headings) > 1 and len(last_words) == 1:  # "train loss" and "test loss"
        return last_words.pop()
    return ", ".join(headings)


def _note_lines(note: str) -> list[str]:
    """In a pipe or a log, a warning or a model's provenance stays on one line, so that it can be searched for."""
    if isinstance(note, Note) and note.kind != "remark" and not sys.stdout.isatty():
        return [printable(note)]
    return _wrap(note, indent="  ")


def _each_note_once(blocks: Sequence[Block]) -> list[Block]:
    """Warnings and provenance are of the model, so they stand only under the first table that has them."""
    said: set[str] = set()
    shortened = []
    for block in blocks:
        shortened.append(replace(block, notes=[note for note in block.notes if note not in said]))
        said |= {note for note in block.notes if isinstance(note, Note) and note.kind != "remark"}
    return shortened


def as_text(blocks: Sequence[Block]) -> str:
    """Each block's title, headline, table and notes."""
    paragraphs = []
    for block in _each_note_once(blocks):
        title = _wrap(block.title) if block.title else []
        opening = title + (_wrap(block.headline) if block.headline else [])
        notes = [line for note in block.notes for line in _note_lines(note)]
        tables = _text_tables(block)
        paragraphs += [opening, *tables, notes] if tables else [opening + notes]
    return "\n\n".join("\n".join(lines) for lines in paragraphs if lines)


def _html_table(columns: Mapping[str, Sequence[str]]) -> str:
    styles = [f'style="text-align:{_side(cells)}"' for cells in columns.values()]

    def row(tag: str, cells: Iterable[str]) -> str:
        tagged = [f"<{tag} {style}>{escape(cell)}</{tag}>" for style, cell in zip(styles, cells, strict=True)]
        return f"<tr>{''.join(tagged)}</tr>"

    body = "".join(row("td", cells) for cells in zip(*columns.values(), strict=True))
    return f'<table class="dataframe"><thead>{row("th", columns)}</thead><tbody>{body}</tbody></table>'


def as_html(blocks: Sequence[Block]) -> str:
    """The same as `as_text`, with the key folded away. The classes are result, headline, note and key."""
    pieces = []
    for block in _each_note_once(blocks):
        pieces.append(f"<p><b>{escape(block.title)}</b></p>")
        if block.headline:
            pieces.append(f'<p class="headline">{escape(block.headline)}</p>')
        if block.columns:
            pieces.append(_html_table(block.columns))
        pieces += [f'<p class="note">{escape(note)}</p>' for note in block.notes]
    if key := Key.of(blocks):
        pieces.append(f'<details class="key"><summary>Key</summary>{key._repr_html_()}</details>')
    return f'<div class="result">{"".join(pieces)}</div>'
