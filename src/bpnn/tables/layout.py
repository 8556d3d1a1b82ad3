"""Where a table's cells lie: in a grid, and in the user's files."""

from bisect import bisect_right
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from bpnn.support.caching import cached_property
from bpnn.tables.cells import TEXT, CellGrid, Cells, Indices, as_type, common_type, count, padded


class Origin(NamedTuple):
    """The file that a table's rows come from, up to those of the next origin."""

    row: int
    place: str  # the file, and its sheet, in words
    positions: Sequence[int]  # of the table's columns there; none in a DataFrame
    name: str = ""  # within its folder, if the table is one

    def column(self, k: int, name: str) -> str:
        return f"{self.positions[k] + 1} ({name!r})" if self.positions else repr(name)


@dataclass(frozen=True)
class TableLayout:
    grid: CellGrid
    start: int  # the grid's row that `data_rows` counts from
    data_rows: Indices
    positions: list[int]  # the grid's columns that belong to the table
    names: list[str]
    titles: list[str]  # the names as the user wrote them
    has_header: bool
    origins: Sequence[Origin]
    offset: int = 0  # the file's rows above the grid
    constants: Mapping[int, str | None] = field(default_factory=dict)  # position: a folder's key

    @cached_property
    def row_numbers(self) -> Indices:
        """Each row's number in its own file, as a spreadsheet would show it."""
        numbers = self.grid.row_numbers
        return self.data_rows + (self.offset + self.start + 1) if numbers is None else numbers[self.data_rows]

    def numbered(self, chosen: NDArray[np.bool_]) -> tuple[Indices, str]:
        """Return the chosen rows' numbers and, for a block of a folder, their file's name."""
        return self.row_numbers[chosen], self.origins[0].name if len(self.origins) == 1 else ""

    def where(self, row: int, k: int) -> str:
        """Name the cell in the table's `row` and column `k`, both from 0."""
        origin = self.origins[bisect_right(self.origins, row, key=lambda origin: origin.row) - 1]
        return f"{origin.place}, row {self.row_numbers[row]}, column {origin.column(k, self.names[k])}"

    def cut(self, columns: list[Cells]) -> list[Cells]:
        """Return the table's part of the grid's columns."""
        columns = padded(columns, max(self.positions, default=0) + 1)
        unbroken = not len(self.data_rows) or self.data_rows[-1] == len(self.data_rows) - 1

        def own(cells: Cells) -> Cells:
            return cells[: len(self.data_rows)] if unbroken else cells.take(self.data_rows)

        return [self.constant(j) if j in self.constants else own(columns[j]) for j in self.positions]

    def constant(self, j: int) -> Cells:
        return pa.chunked_array([pa.repeat(pa.scalar(self.constants[j], TEXT), len(self.data_rows))])

    def first_cells(self, k: int) -> Cells:
        """Return the top of the table's column `k` as text, without reading the file again."""
        j, rows = self.positions[k], self.grid.head[self.start :]
        return pa.chunked_array([[row[j] for row in rows if j < len(row) and row[j]]], TEXT)

    def stored(self, k: int) -> list[object]:
        """Return a workbook's cells in the table's column `k`, with numbers and dates as such."""
        stored, j = self.grid.stored, self.positions[k]
        if stored and j in self.constants:
            return [self.constants[j]] * len(self.data_rows)
        return [stored[j][i] for i in (self.data_rows + self.start).tolist()] if j in stored else []

    def original(self) -> list[Cells]:
        """Return the cells as the file has them."""
        return self.cut(self.grid.columns(self.start, ()))

    def excerpt(self, rows: Indices) -> "TableLayout":
        """Return the layout of some rows of one file, which keeps only their cells in memory."""
        cells = [column.take(rows) for column in self.original()]
        return _plain_layout(self, lambda *_: cells, self.row_numbers[rows], self.origins)


def joined(layouts: Sequence[TableLayout]) -> TableLayout:
    """Return the layout of these rows one after another. They have the same names."""
    starts = np.cumsum([0, *(len(layout.data_rows) for layout in layouts)]).tolist()
    origins = [
        origin._replace(row=start + origin.row)
        for layout, start in zip(layouts, starts, strict=False)
        for origin in layout.origins
    ]
    cells = cache(lambda *_: [_stacked(own) for own in zip(*map(TableLayout.original, layouts), strict=True)])
    numbers = np.concatenate([layout.row_numbers for layout in layouts])
    return _plain_layout(layouts[0], cells, numbers, origins)


def _plain_layout(
    like: TableLayout, cells: Callable[..., list[Cells]], numbers: Indices, origins: Sequence[Origin]
) -> TableLayout:
    kinds = {k: like.grid.kinds[j] for k, j in enumerate(like.positions) if j in like.grid.kinds}
    grid = replace(like.grid, columns=cells, head=[], kinds=kinds, row_numbers=numbers, stored={})
    data_rows, positions = np.arange(len(numbers)), list(range(len(like.names)))
    return TableLayout(grid, 0, data_rows, positions, like.names, like.titles, like.has_header, origins)


def _stacked(parts: Sequence[Cells]) -> Cells:
    common = common_type([cells.type for cells in parts if count(cells)] or [parts[0].type])
    return pa.chunked_array([chunk for cells in parts for chunk in as_type(cells, common).chunks], common)
