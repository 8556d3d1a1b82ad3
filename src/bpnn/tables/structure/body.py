"""The rows below the header that are not data: blank rows, repeated headers, titles, totals, footnotes."""

import re
from collections import defaultdict
from collections.abc import Container, Iterable
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bpnn.tables.cell_types.numbers import parse_numbers
from bpnn.tables.cells import (
    TAIL_ROWS,
    TEXT,
    Cells,
    Indices,
    count,
    is_filled,
    is_number,
    is_text,
    mask,
    trimmed,
)
from bpnn.tables.names import tidy
from bpnn.tables.patterns import PLAIN, is_value
from bpnn.tables.structure.header import Row, TableHeader, filled, tally
from bpnn.tables.structure.totals import SUBTOTALS, TOTALS, ColumnStats, summary_word, sums_up

_FOOTNOTE = re.compile(r"(?i)^[#*†`(（]|[:：]|(\S+\s+){3}|^(note|source|end|注|备注|说明|数据来源)")
EMPTY = "empty"
SKIPPED = (EMPTY, "a repeated header", "a title or remark", "a total")


@dataclass
class EarlierRows:
    """What the tail needs to know of a file's earlier blocks, by column."""

    sums: defaultdict[int, ColumnStats] = field(default_factory=lambda: defaultdict(ColumnStats))
    labels: dict[int, Container[str]] = field(default_factory=dict)
    first_row: int = 0
    n_rows: int = 0


def rows_to_skip(columns: list[Cells], top: TableHeader, above: EarlierRows | None) -> dict[str, Indices]:
    """Return the rows that are not data, counted from the top of `columns`, by what they are.

    `above` is None if the file goes on below.
    """
    size = len(columns[0])
    odd = _odd_rows(columns, top)
    blank = {i for i, row in odd.items() if not any(row)}
    headers = [_folded(row) for row in top.headers]
    repeated = {i for i, row in odd.items() if any(row) and _folded(row) in headers}
    titles = set()
    for i, row in sorted(odd.items(), reverse=True):
        if i in repeated:
            continue
        if row[0].startswith("# ") and 0 in top.units:
            titles.add(i)
        elif filled(row) == 1 and len(columns) > 1:
            values, words = tally(row, top.units)
            above_header = i + 1 in repeated or (i + 1 in blank and i + 2 in repeated) or i + 1 in titles
            if not values and (
                row[0].startswith("# ")
                or (words and len(top.units) > 1 and top.usual > 1)
                or (above_header and i + 1 not in titles)
            ):
                titles.add(i)
    totals = {i for i, row in odd.items() if _labels_total(row, top)}
    if above is not None:
        while size - 1 in blank:
            size -= 1
        tail = _rows(columns, np.arange(max(size - TAIL_ROWS, 0 if above.n_rows else 1), size))
        footnotes, last_totals = _below_the_data(tail, columns, top, above, titles, totals)
        titles, totals = titles | (footnotes - repeated), totals | last_totals
    found = dict(zip(SKIPPED, (blank, repeated, titles, totals), strict=True))
    return {what: np.array(sorted(rows), np.int64) for what, rows in found.items() if rows}


def _below_the_data(
    tail: dict[int, Row],
    columns: list[Cells],
    top: TableHeader,
    above: EarlierRows,
    titles: set[int],
    subtotals: set[int],
) -> tuple[set[int], set[int]]:
    """Return the footnotes and the totals. One that might be data needs a blank row or a clear one above."""
    remarks: set[int] = set()
    summaries: dict[int, Row] = {}
    clear = len(columns[0])  # the rows from here on are not data
    for i, row in reversed(tail.items()):
        j, label = _first_cell(row)
        if not label or i in titles:
            clear = i
        elif (
            summary_word(label)
            and len(columns) > 1
            and (j in top.units or _is_unique(columns, above, j, label))
        ):
            summaries[i] = row
            # "Average" is also a grade, "Max" a name and "Total" a brand: those have their other labels.
            others = [k for k, cells in enumerate(columns) if k != j and k not in top.units and count(cells)]
            if (
                j in top.units
                or label[-1] in ":："
                or (others and not any(row[k] for k in others))
                or (summary_word(label) in TOTALS and filled(row) < top.usual)
            ):
                clear = i
        elif _is_remark(row, columns, top, above):
            remarks.add(i)
            if filled(row) == 1 and _FOOTNOTE.search(row[0]):
                clear = i
        else:
            break
    if uncertain := {i: row for i, row in summaries.items() if i < clear}:
        data = np.setdiff1d(np.arange(min(uncertain)), list(subtotals))
        numbers = {j: _numbers(cells.take(data)) for j, cells in enumerate(columns) if j in top.units}
        sums = {j: above.sums[j].plus(ColumnStats.of(own)) for j, own in numbers.items()}
        if any(_follows_from(row, sums) for row in uncertain.values()):
            clear = min(uncertain)
    return {i for i in remarks if i >= clear}, {i for i in summaries if i >= clear}


def _follows_from(row: Row, sums: dict[int, ColumnStats]) -> bool:
    """Tell whether this labelled row holds the sums or the means of the columns above."""
    own = {j: _numbers(pa.chunked_array([[row[j]]], TEXT))[0].as_py() for j in sums}
    pairs = [(value, sums[j]) for j, value in own.items() if value is not None]
    return sums_up(summary_word(_first_cell(row)[1]), pairs)


def _numbers(cells: Cells) -> Cells:
    return cells if is_number(cells) else parse_numbers(trimmed(cells), "", None).values


def second_table(columns: list[Cells], top: TableHeader, skipped: dict[str, Indices]) -> int | None:
    """Return the row where other names, with numbers under them, follow a break in the table."""
    breaks = np.concatenate(list(skipped.values()))
    after = np.setdiff1d(breaks + 1, breaks)
    after = after[after < len(columns[0]) - 1]
    below = _rows(columns, after + 1)
    for i, row in _rows(columns, after).items():
        values, words = tally(row, top.units)
        if words > 1 and not values and tally(below[i + 1], top.units)[0] > 1:
            return i
    return None


def _odd_rows(columns: list[Cells], top: TableHeader) -> dict[int, Row]:
    """Return the few rows that may not be data, so that Python need not look at the rest."""
    size = len(columns[0])
    texts = {j: cells for j, cells in enumerate(columns) if is_text(cells)}
    numbers = [cells for cells in columns if not is_text(cells)]
    odd = np.zeros(size, bool)
    if all(cells.null_count for cells in numbers):
        counts = sum(is_filled(cells).astype(np.int32) for cells in columns)
        odd |= counts <= (len(columns) > 1)
    for row in top.headers:
        named = [j for j, cell in enumerate(row) if cell]
        if (j := next((j for j in named if j in texts), -1)) >= 0:
            if all(cells.null_count for cells in numbers) or any(map(is_value, row)):
                odd |= mask(pc.equal(pc.utf8_lower(trimmed(texts[j])), row[j].lower()))
        elif len(named) > 2 and PLAIN.fullmatch(first := row[named[0]]) and float(first) > 1:
            # Years as names, but not pandas' 0, 1, 2.
            odd |= mask(pc.equal(columns[named[0]].cast(TEXT), first))
    if 0 in texts:
        if 0 in top.units:
            odd |= mask(pc.starts_with(texts[0], "# "))
        words = TOTALS if 0 in top.units else SUBTOTALS
        spellings = [own for word in words for own in (word, word.capitalize(), word.title(), word.upper())]
        odd |= mask(pc.is_in(texts[0], pa.array(spellings, TEXT)))
    return _rows(columns, np.flatnonzero(odd))


def _rows(columns: list[Cells], indices: Indices) -> dict[int, Row]:
    if not len(indices):
        return {}
    first = indices[0]  # taking from a column joins its chunks, so leave out those above
    picked = [trimmed(cells[first:].take(indices - first)).fill_null("").to_pylist() for cells in columns]
    return dict(zip(indices.tolist(), map(list, zip(*picked, strict=True)), strict=True))


def _folded(row: Iterable[str]) -> list[str]:
    return [str(float(cell)) if PLAIN.fullmatch(cell) else tidy(cell).casefold() for cell in row if cell]


def _first_cell(row: Row) -> tuple[int, str]:
    return next(((j, cell) for j, cell in enumerate(row) if cell), (0, ""))


def _is_unique(columns: list[Cells], above: EarlierRows, j: int, text: str) -> bool:
    return text not in above.labels.get(j, ()) and int(mask(pc.equal(trimmed(columns[j]), text)).sum()) == 1


def _is_remark(row: Row, columns: list[Cells], top: TableHeader, above: EarlierRows) -> bool:
    values, words = tally(row, top.units)
    if values and not row[0].endswith(":"):
        return False
    short = filled(row) < top.usual and filled(row) <= (2 if top.units else 1)
    if not (short or words > 1 or (_FOOTNOTE.search(row[0]) and (words or row[0].endswith(":")))):
        return False
    return all(
        _is_unique(columns, above, j, cell) for j, cell in enumerate(row) if cell and j not in top.units
    )


def _labels_total(row: Row, top: TableHeader) -> bool:
    """Within the data, only a word that cannot be a label will do."""
    j, label = _first_cell(row)
    return len(row) > 1 and summary_word(label) in (TOTALS if j in top.units else SUBTOTALS)
