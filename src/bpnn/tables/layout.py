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
from bpnn.tables.cells import TEXT, Cells, Grid, Indices, as_type, common_type, count, padded


class Origin(NamedTuple):
    """The file that a table's rows come from, up to those of the next origin."""

    row: int
    place: str  # the file, and its sheet, in words
    positions: Sequence[int]  # of the table's columns there; none in a DataFrame
    name: str = ""  # within its folder, if the table is one

    def column(self, k: int, name: str) -> str:
        return f"{self.positions[k] + 1} ({name!r})" if self.positions else repr(name)


@dataclass(frozen=True)
class Layout:
    grid: Grid
    start: int  # the grid's row that `kept` counts from
    kept: Indices  # the rows of data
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
        return self.kept + (self.offset + self.start + 1) if numbers is None else numbers[self.kept]

    def numbered(self, chosen: NDArray[np.bool_]) -> tuple[Indices, str]:
        """Return the chosen rows' numbers and, for a block of a folder, their file's name."""
        return self.row_numbers[chosen], self.origins[0].name if len(self.origins) == 1 else ""

    def origin(self, row: int) -> Origin:
        return self.origins[bisect_right(self.origins, row, key=lambda origin: origin.row) - 1]

    def where(self, row: int, k: int) -> str:
        """Name the cell in the table's `row` and column `k`, both from 0."""
        origin = self.origin(row)
        return f"{origin.place}, row {self.row_numbers[row]}, column {origin.column(k, self.names[k])}"

    def cut(self, columns: list[Cells]) -> list[Cells]:
        """Return the table's part of the grid's columns."""
        columns = padded(columns, max(self.positions, default=0) + 1)
        unbroken = not len(self.kept) or self.kept[-1] == len(self.kept) - 1

        def own(cells: Cells) -> Cells:
            return cells[: len(self.kept)] if unbroken else cells.take(self.kept)

        return [self.constant(j) if j in self.constants else own(columns[j]) for j in self.positions]

    def constant(self, j: int) -> Cells:
        return pa.chunked_array([pa.repeat(pa.scalar(self.constants[j], TEXT), len(self.kept))])

    def first_cells(self, k: int) -> Cells:
        """Return the top of the table's column `k` as text, without reading the file again."""
        j = self.positions[k]
        return pa.chunked_array(
            [[row[j] for row in self.grid.head[self.start :] if j < len(row) and row[j]]], TEXT
        )

    def stored(self, k: int) -> list[object]:
        """Return a workbook's cells in the table's column `k`, with numbers and dates as such."""
        stored, j = self.grid.stored, self.positions[k]
        if stored and j in self.constants:
            return [self.constants[j]] * len(self.kept)
        return [stored[j][i] for i in (self.kept + self.start).tolist()] if j in stored else []

    def original(self) -> list[Cells]:
        """Return the cells as the file has them."""
        return self.cut(self.grid.columns(self.start, ()))

    def excerpt(self, rows: Indices) -> "Layout":
        """Return the layout of some rows of one file, which keeps only their cells in memory."""
        cells = [column.take(rows) for column in self.original()]
        return _plain_layout(self, lambda: cells, self.row_numbers[rows], self.origins)


def joined(layouts: Sequence[Layout]) -> Layout:
    """Return the layout of these rows one after another. They have the same names."""
    starts = np.cumsum([0, *(len(layout.kept) for layout in layouts)]).tolist()
    origins = [
        origin._replace(row=start + origin.row)
        for layout, start in zip(layouts, starts, strict=False)
        for origin in layout.origins
    ]

    def cells() -> list[Cells]:
        return [_stacked(own) for own in zip(*(layout.original() for layout in layouts), strict=True)]

    numbers = np.concatenate([layout.row_numbers for layout in layouts])
    return _plain_layout(layouts[0], cache(cells), numbers, origins)


def _plain_layout(
    like: Layout, cells: Callable[[], list[Cells]], numbers: Indices, origins: Sequence[Origin]
) -> Layout:
    kinds = {k: like.grid.kinds[j] for k, j in enumerate(like.positions) if j in like.grid.kinds}
    grid = replace(
        like.grid, columns=lambda *_: cells(), head=[], kinds=kinds, row_numbers=numbers, stored={}
    )
    kept, positions = np.arange(len(numbers)), list(range(len(like.names)))
    return Layout(grid, 0, kept, positions, like.names, like.titles, like.has_header, origins)


def _stacked(parts: Sequence[Cells]) -> Cells:
    common = common_type([cells.type for cells in parts if count(cells)] or [parts[0].type])
    return pa.chunked_array([chunk for cells in parts for chunk in as_type(cells, common).chunks], common)
