"""The cells of a table that is written as text."""

import csv
import re
from collections.abc import Callable
from functools import partial
from itertools import islice

from mechdihedral.errors import InputError
from mechdihedral.groups.table_files import lists
from mechdihedral.groups.table_files.cells import Rows, check_count, modal_width, without_trailing_blanks

DELIMITERS = ";\t,"  # the comma comes last, since it also occurs inside numbers and names
SAMPLE_LINES = 24  # enough to get past a title, so that the delimiter can be chosen on them alone
# SymPy's brackets and the lines of a drawn box, as the plain characters that stand for them
FRAMES = dict.fromkeys(range(0x2500, 0x2580), "-") | dict.fromkeys(map(ord, "│┃║"), "|")
FRAMES |= dict.fromkeys(map(ord, "⎡⎢⎣⎤⎥⎦"), " ")
NO_CELLS = re.compile(r"[-+=|:;,\[\]\s]*+")  # an empty row, or a rule
LATEX_MARKUP = re.compile(r"\\(?:hline|toprule|midrule|bottomrule|begin\{.*|end\{.*|\\)|\$")
EMPHASIS = re.compile(r"(\*\*|__|`|\$)(.+)\1")
CONTINUATION = re.compile(r"\\(?<!\\\\)\n")  # GAP breaks a long line with one backslash; LaTeX ends a row with two
HELD_SPACE = "\0"

Lines = dict[int, str]  # by line number
Splitter = Callable[[str], list[str]]


def read_rows(text: str) -> Rows:
    """The cells of each line that has any."""
    text = CONTINUATION.sub("", text)
    if not text.isascii():
        text = text.translate(FRAMES)
    numbered = enumerate(text.split("\n"), start=1)
    lines = {number: line for number, line in numbered if not NO_CELLS.fullmatch(line)}
    spaced_names = _spaced_names(lines)
    if not spaced_names:  # GAP's names for matrices look like lists of lists
        rows = lists.printed_rows(text)
        if rows is not None:
            return rows
    check_count(len(lines))
    split = _choose_splitter(lines, spaced_names)
    return _split_lines(lines, split)


def _spaced_names(lines: Lines) -> list[str]:
    """The row headers that hold spaces, where one bar sets the headers apart: GAP's `<identity> of ...`."""
    headers = [line.partition("|")[0].strip() for line in lines.values() if line.count("|") == 1]
    return sorted((header for header in headers if " " in header), key=len, reverse=True)


def _choose_splitter(lines: Lines, spaced_names: list[str]) -> Splitter:
    """The way to split lines that comes nearest to a square."""
    splitters: list[Splitter] = [partial(_delimited, delimiter=delimiter) for delimiter in DELIMITERS]
    splitters += [_markdown, _latex, partial(_spaced, spaced_names=spaced_names)]
    sample = dict(islice(lines.items(), SAMPLE_LINES))
    widths = {}
    misfits = {}
    for split in splitters:
        try:
            rows = _split_lines(sample, split)
        except csv.Error:  # with the wrong delimiter, a whole line is one overlong cell
            continue
        width = modal_width(rows)
        if width > 1:
            titles = len(sample) - sum(len(row) > max(width / 2, 1) for row in rows.values())
            widths[split] = width
            misfits[split] = abs(len(lines) - titles - width)
    if not widths:
        raise InputError("It holds no table; separate the cells with commas, semicolons, tabs or spaces.")
    best = min(misfits, key=misfits.__getitem__)
    check_count(widths[best])
    return best


def _split_lines(lines: Lines, split: Splitter) -> Rows:
    rows = {number: without_trailing_blanks(split(line)) for number, line in lines.items()}
    return {number: row for number, row in rows.items() if row}


def _delimited(line: str, delimiter: str) -> list[str]:
    return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))


def _markdown(line: str) -> list[str]:
    if line.count("|") < 2:
        return [line]
    row = line.strip().removeprefix("|").split("|")
    return [EMPHASIS.sub(r"\2", cell.strip()) for cell in row]


def _latex(line: str) -> list[str]:
    if "&" not in line:
        return []
    return LATEX_MARKUP.sub("", line).split("&")


def _spaced(line: str, spaced_names: list[str]) -> list[str]:
    for name in spaced_names:
        line = line.replace(name, name.replace(" ", HELD_SPACE))
    bracketed = lists.ROW.fullmatch(line.strip())  # a row as SymPy prints it without Unicode
    if bracketed:
        line = bracketed[1]
    words = line.replace("|", " ").split()
    return [word.replace(HELD_SPACE, " ") for word in words] if spaced_names else words
