"""Text whose columns are lined up with spaces or runs of tabs."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np

from bpnn.errors import DataError
from bpnn.tables import limits
from bpnn.tables.cells import HEAD_ROWS, CellGrid, Cells, from_rows
from bpnn.tables.formats.decoding import Chunk
from bpnn.tables.patterns import is_value

Row = list[str]
Split = Callable[[str], Row]

_TOKEN = re.compile(r'"((?:[^"]|"")*)"(?!\S)|([^ \t\r\n]+)')
_WITH_UNIT = re.compile(r"\S+(?: [(\[][^)\]]*[)\]])?")  # Load (kN)
_WIDE_GAP = re.compile(r"[ \t]{2,}|\t")


def _split_tokens(line: str) -> list[str]:
    if '"' not in line and line.isascii():
        return line.split()
    return [bare or quoted.replace('""', '"') for quoted, bare in _TOKEN.findall(line)]


def _split_wide(line: str) -> list[str]:
    """Split where one space would not do, so that cells may hold single spaces."""
    cells = _WIDE_GAP.split(line.strip()) if line.strip() else []
    return [_split_tokens(c)[0] if c[0] == '"' and _TOKEN.fullmatch(c) else c for c in cells if c]


SPLITS = (_split_tokens, _split_wide)


def _split_at_gutters(lines: list[str]) -> Split:
    """Return a split at the places that are blank in every line, which also finds empty cells."""
    occupied = np.zeros(max(map(len, lines)) + 1, bool)
    for line in lines:
        occupied[: len(line)] |= np.frombuffer(line.encode("utf-32-le"), np.uint32) != ord(" ")
    starts = [0, *(np.flatnonzero(occupied[1:] & ~occupied[:-1]) + 1).tolist()][not occupied[0] :]

    def split(line: str) -> list[str]:
        if any(line[start - 1 : start].strip() and line[start : start + 1].strip() for start in starts[1:]):
            return line.split()  # a later line, wider than those that showed the gutters
        return [line[a:b].strip() for a, b in pairwise([0, *starts[1:], None])] if line.strip() else []

    return split


def read_aligned(path: Path, pieces: Iterable[Chunk], notes: list[str]) -> Iterator[CellGrid]:
    """The first piece settles how lines are split."""
    head: list[list[str]] = []
    offset = 0
    for data, is_last in pieces:
        lines = re.split(r"\r\n|\r|\n", str(data, "utf-8"))[: None if is_last else -1]
        first = -1  # the first line that has all its cells, if it is in this piece
        if not head:
            filled = [i for i, line in enumerate(lines) if line.strip()[:1] not in ("", "#", "%")]
            split, width = _choose_split([lines[i] for i in filled])
            first = next((i for i in filled if len(split(lines[i])) == width), 0)
        limits.check_shape(path, len(lines), width)
        row = partial(_row, path, lines, split, width, first, offset)
        head = head or list(map(row, range(min(len(lines), HEAD_ROWS))))
        columns = partial(_columns, path, row, len(lines))
        yield CellGrid(columns, head, separator=" ", notes=notes, is_last=is_last)
        offset += len(lines)


def _columns(path: Path, row: Callable[[int], list[str]], end: int, start: int, _: object) -> list[Cells]:
    return from_rows(path, map(row, range(start, end)))


def _row(path: Path, lines: list[str], split: Split, width: int, first: int, offset: int, i: int) -> Row:
    line = lines[i].strip()
    if line.startswith(("#", "%")) and len(cells := _split_tokens(line[1:])) == width and i == first - 1:
        return [line] if any(map(is_value, cells)) else cells  # names, as numpy.savetxt writes them
    cells = split(lines[i])
    if len(cells) == width and not line.startswith(("# ", "% ")):
        return cells
    if i < first and len(wide := _split_wide(line)) == width:
        return wide
    if i == first - 1 and len(named := _WITH_UNIT.findall(line)) == width:
        return named
    if i == first - 1 and 0 < len(cells) == width - 1 and (line[:1] == '"' or lines[i][:1] == " "):
        return ["", *cells]  # R and pandas leave out the name of the row labels
    if line and line[0] not in "#%" and 2 * sum(map(is_value, cells)) > len(cells) - (i > first):
        raise DataError(
            f"{path}, row {offset + i + 1} has {len(cells)} cells where the others have {width}. "
            "With spaces between columns, write a gap as NA, and put quotes round a cell that holds "
            "a space."
        )
    return [line]


def _choose_split(lines: list[str]) -> tuple[Split, int]:
    def usual(split: Split) -> tuple[int, int]:
        """Return how many lines have the usual number of cells, and that number."""
        lengths = Counter(n for line in lines[:HEAD_ROWS] if (n := len(split(line))) > 1)
        return max(((times, n) for n, times in lengths.items()), default=(0, 1))

    split = max(SPLITS, key=usual)
    times, width = usual(split)
    if times == min(len(lines), HEAD_ROWS) and all(len(split(line)) == width for line in lines[HEAD_ROWS:]):
        return split, width
    longest = max(map(len, lines))

    def in_table(line: str) -> bool:
        return len(_split_wide(line)) > 1 or 2 * len(line) > longest

    def split_table(line: str) -> list[str]:
        return at_gutters(line) if line.strip()[:1] not in "#%" and in_table(line) else [line.strip()]

    table = list(filter(in_table, lines))
    if 2 * len(table) > len(lines) and not any("\t" in line for line in table):
        at_gutters = _split_at_gutters(table)
        rows = [at_gutters(line) for line in table[:HEAD_ROWS]]
        # A place that happens to be blank inside a text column cuts off a column that has no name.
        is_whole = all(rows[0][1:]) and not any(_WIDE_GAP.search(cell) for row in rows for cell in row)
        if is_whole and len(rows[0]) >= width:
            return split_table, len(rows[0])
    return split, width
