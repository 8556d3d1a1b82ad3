"""From a file's grids to the table inside them: its names, its rows, and what was skipped."""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from statistics import mode

import numpy as np
from numpy.typing import NDArray

from bpnn.errors import DataError
from bpnn.support.wording import listed
from bpnn.tables import limits
from bpnn.tables.cells import CellGrid, Cells, Indices, NoRowsError, is_filled, padded
from bpnn.tables.layout import Origin, TableLayout
from bpnn.tables.names import tidy
from bpnn.tables.patterns import PLAIN
from bpnn.tables.structure.body import EMPTY, SKIPPED, EarlierRows, rows_to_skip, second_table
from bpnn.tables.structure.header import TableHeader, column_names, find_header, tally
from bpnn.tables.wording import RowRanges, columns_in_words, file_in_words, rows_in_words

_PLAIN = re.compile(rf"{PLAIN.pattern}|\d{{4}}-\d\d-\d\d([ T]\d\d:\d\d:\d\d)?")


class StructureFinder:
    """The first grid settles the names and the columns; the last may end in totals and footnotes."""

    def __init__(self, path: Path, header: bool | None) -> None:
        self.path, self._header = path, header
        self.above = EarlierRows()  # whoever types the cells keeps this up to date
        self.plain: set[int] = set()  # the columns that the format may parse itself
        self.summary = ""  # a note on a last row that only its values showed to be no data
        self._top: TableHeader | None = None
        self._head: list[list[str]] = []
        self._format_notes: dict[str, None] = {}
        self._in_sheet = True
        self._offset = self._n_rows = 0
        self._positions: list[int] = []
        self._names: list[str] = []
        self._titles: list[str] = []
        self._filled = Counter[int]()  # of the columns that have no name
        self._first_filled: dict[int, int] = {}
        self._skipped = {what: RowRanges() for what in SKIPPED}
        self._blank_end, self._short = RowRanges(), RowRanges()

    def cut(self, grid: CellGrid) -> tuple[TableLayout, list[Cells]] | None:
        """Return the layout and the table's cells in the file's next grid, if it has any."""
        start = 0
        self._format_notes |= dict.fromkeys(grid.notes)
        if (top := self._top) is None:
            self._in_sheet, self._head = grid.names is None, grid.head
            if grid.names is None:
                top = find_header(grid.head, self._header)
            else:
                top = TableHeader(0, [grid.names], [], {})
            self._top, start, self.plain = top, top.start, _plain_columns(grid, top)
        is_bare = self._in_sheet and start == len(grid.head)
        columns = [] if is_bare else grid.columns(start, self.plain)
        keep = np.ones(len(columns[0]) if columns else 0, bool)
        limits.check_shape(self.path, len(keep), len(columns))
        columns = padded(columns, max(map(len, top.headers), default=0))
        offset, first_row = self._offset, self._offset + start + 1
        self._offset += start + len(keep)

        skipped = {}
        if self._in_sheet and len(keep):
            skipped = rows_to_skip(columns, top, self.above if grid.is_last else None)
        if skipped and (row := second_table(columns, top, skipped)) is not None:
            raise DataError(
                f"{self.path}, row {first_row + row}: a second table with other names starts here. "
                "Delete it, or move it to a file of its own."
            )
        for rows in skipped.values():
            keep[rows] = False
        if keep.any():
            self._settle_columns(grid, top, columns, keep, first_row)
        elif (grid.is_last or is_bare) and not self._n_rows:
            what = "column names but no" if top.headers else "no"
            raise NoRowsError(f"{self.path} has {what} rows of data. Save or export it again.")
        data_rows = np.flatnonzero(keep)
        self._count_skipped(grid, skipped, data_rows, first_row)
        if not len(data_rows):
            return None
        origins = [Origin(0, file_in_words(self.path, grid.sheet), self._positions)]
        named = self._positions, self._names, self._titles, bool(top.headers)
        layout = TableLayout(grid, start, data_rows, *named, origins, offset)
        return layout, layout.cut(columns)

    def _settle_columns(
        self, grid: CellGrid, top: TableHeader, columns: list[Cells], keep: NDArray[np.bool_], first_row: int
    ) -> None:
        """Choose the table's columns, and take out of `keep` the rows that are filled only beside them."""
        named = _named(top)
        for j in set(range(len(columns))) - named:
            if (filled := is_filled(columns[j]) & keep).any():
                self._filled[j] += int(filled.sum())
                self._first_filled.setdefault(j, first_row + int(filled.argmax()))
        if grid.separator:
            self._check_row_lengths(grid.separator, top)
        self._n_rows += int(keep.sum())
        if not self._positions:
            self._positions = self._chosen(top)
            self._names = column_names(top.headers, self._positions)
            written = grid.head[top.header_rows[0]] if len(top.header_rows) == 1 else []
            pairs = zip(self._positions, self._names, strict=True)
            self._titles = [written[j] if j < len(written) else name for j, name in pairs]
        if self._filled.keys() - set(self._positions):
            own = [is_filled(columns[j]) for j in self._positions if j < len(columns)]
            keep &= np.any(own, axis=0)

    def _chosen(self, top: TableHeader) -> list[int]:
        """Comments or sums to the right of the names are left out: they would pass for the target."""
        if not (named := _named(top)):
            used = sorted(self._filled) or [0]
            return used if top.headers else list(range(used[0], used[-1] + 1))
        last = max(named)
        return sorted(named | {j for j, n in self._filled.items() if j < last or n > self._n_rows / 4})

    def _check_row_lengths(self, separator: str, top: TableHeader) -> None:
        """A separator inside an unquoted cell moves the rest of its row under the wrong names."""
        lengths = [len(self._head[i]) for i in top.header_rows] or [
            mode(len(row) for row in self._head[top.start :] if row)
        ]
        width = max(lengths)
        if extra := [j for j in self._filled if j >= width]:
            usual = f"most rows have {width}"
            others = f"row {top.header_rows[0] + 1} has {width} names" if top.headers else usual
            raise DataError(
                f"{self.path}, row {self._first_filled[min(extra)]} has too many cells: {others}. "
                f"Put quotes round any cell that holds a {separator!r}, or name the extra column."
            )

    def _count_skipped(
        self, grid: CellGrid, skipped: dict[str, Indices], data_rows: Indices, first_row: int
    ) -> None:
        """Blank rows are worth a note only if data follows them."""
        if len(data_rows):
            self._skipped[EMPTY].extend(self._blank_end)
            self._blank_end = RowRanges()
        for what, rows in skipped.items():
            if what == EMPTY:
                rows, at_end = np.split(rows, [np.searchsorted(rows, data_rows[-1] if len(data_rows) else 0)])
                self._blank_end.add(at_end + first_row)
            self._skipped[what].add(rows + first_row)
        if len(data_rows) and grid.short_rows:
            short = [row for row, length in grid.short_rows.items() if length <= self._positions[-1]]
            self._short.add(np.intersect1d(short, data_rows + first_row).astype(np.int64))

    def notes(self) -> Iterator[str]:
        """Say what was skipped, after the last grid."""
        top = self._top
        assert top is not None
        if odd := set(self._chosen(top)) ^ set(self._positions):
            raise DataError(
                f"{self.path}, row {self._first_filled[min(odd)]}, column {min(odd) + 1}: this column has no "
                "name, and only part of the file fills it. Name it in a header, or delete it."
            )
        yield from self._format_notes
        if side := self._filled.keys() - set(self._positions):
            yield f"Skipped {columns_in_words(side)}: a few cells beside the table, with no name."
        yield from self._row_notes(top)
        yield from self._column_notes(top)
        if self.summary:
            yield self.summary

    def _row_notes(self, top: TableHeader) -> Iterator[str]:
        head = self._head
        if above := [i for i in range(top.start) if i not in top.header_rows and "".join(head[i]).strip()]:
            title = tidy(" ".join(head[above[0]]))[:40]
            yield f"Skipped {rows_in_words(np.add(above, 1))} above the table ({title!r})."
        if top.headers and self._in_sheet and _could_be_data(top):
            yield f"Row {top.header_rows[0] + 1} was read as names. If it is data, pass --no-header."
        if len(top.header_rows) > 1:
            more = rows_in_words(np.sort(top.header_rows[1:]) + 1)
            yield f"The names are in row {top.header_rows[0] + 1}. Skipped {more}: units or more names."
        yield from (f"Skipped {rows}: {what}." for what, rows in self._skipped.items() if rows)
        if self._short:
            yield f"Too few cells in {self._short}: the last columns were read as gaps."

    def _column_notes(self, top: TableHeader) -> Iterator[str]:
        if not top.headers:
            yield "There is no row of names, so the columns are named by position."
            return
        if empty := set(range(self._positions[-1])) - set(self._positions):
            yield f"Skipped the empty {columns_in_words(empty)}."
        given = dict(enumerate(top.headers[0]))
        columns = zip(self._positions, self._names, strict=True)
        if renamed := [f"column {j + 1} is {own!r}" for j, own in columns if own != tidy(given.get(j, ""))]:
            yield f"Blank or repeated names were completed: {listed(renamed)}."


def _named(top: TableHeader) -> set[int]:
    return {j for row in top.headers for j, cell in enumerate(row) if cell}


def _could_be_data(top: TableHeader) -> bool:
    values, words = tally(top.headers[0], top.units)
    return values > 0 and words <= 1 and len(top.headers) == 1


def _plain_columns(grid: CellGrid, top: TableHeader) -> set[int]:
    rows = [dict(enumerate(row)) for row in grid.head[top.start :][:20]]
    return {j for j in top.units if all(_PLAIN.fullmatch(row[j].strip()) for row in rows if row.get(j))}
