"""A table that has been read, with the way back from its values to the user's cells."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bpnn.errors import DataError, suggestion
from bpnn.support.wording import listed
from bpnn.tables.cell_types.dates import local_times
from bpnn.tables.cells import Cells, Indices, Kind
from bpnn.tables.layout import TableLayout
from bpnn.tables.names import find_column, match_names


@dataclass(frozen=True)
class Table:
    path: Path
    frame: pd.DataFrame  # int64, float64, str or datetime64; indexed from 0, across the blocks of a table
    has_header: bool  # if not, the columns are named "1", "2", ..., or after a MAT-file's variables
    kinds: dict[str, Kind]
    notes: list[str]  # everything skipped or retyped, in words
    problems: dict[str, str]  # columns left as text, and why: see check
    formats: dict[str, str]  # how numbers and dates were spelled, for a later `read`
    zones: dict[str, str]  # the clock of each column whose times all had one zone or offset; likewise
    variables: dict[str, list[str]]  # a MAT-file's, with their columns
    outputs: list[str]  # the columns of the variable that is named like a target
    layout: TableLayout = field(repr=False)

    def check(self, columns: Iterable[str] | None = None) -> None:
        """Raise if one of these columns (default: all) was too mixed or ambiguous to read."""
        for name in self.problems if columns is None else columns:
            if name in self.problems:
                raise DataError(self.problems[name])

    def column(self, name_or_position: str) -> str:
        """Return the column with this name (exact, else ignoring case, padding and _) or position from 1."""
        wanted, names = str(name_or_position), self.layout.names
        if (found := wanted if wanted in self.kinds else find_column(wanted, names)) is None:
            quoted = listed(list(map(repr, names)), most=30)
            hint = suggestion(wanted, names) or f" Its columns are {quoted}."
            raise DataError(f"{self.path} has no column {name_or_position!r}.{hint}")
        return found

    def columns_named(self, names: Sequence[str]) -> dict[str, str]:
        """Match as `column` does, but never a name such as "3" to a position, nor one column to two names."""
        return match_names(names, self.layout.names)

    def where(self, row: int, column: str) -> str:
        """Name the cell in the row with this index in `frame`, as the user's spreadsheet numbers it."""
        return self.layout.where(row - self.frame.index[0], self.layout.names.index(column))

    def numbered(self, mask: NDArray[np.bool_]) -> tuple[Indices, str]:
        """Return these rows' numbers as in `where` and, for a block of a folder, their file's name."""
        return self.layout.numbered(mask)

    def originals(self) -> list[Cells]:
        """Return each column's cells as the source has them, in Arrow arrays."""
        return [local_times(cells) for cells in self.layout.original()]
