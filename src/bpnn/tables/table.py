"""A table that has been read, with the way back from its values to the user's cells."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bpnn.errors import DataError, suggestion
from bpnn.support.caching import cached_property
from bpnn.support.wording import listed
from bpnn.tables.cells import Cells, Indices, Kind
from bpnn.tables.dates import local_times
from bpnn.tables.header import tidy
from bpnn.tables.layout import Layout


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
    layout: Layout = field(repr=False)

    def check(self, columns: Iterable[str] | None = None) -> None:
        """Raise if one of these columns (default: all) was too mixed or ambiguous to read."""
        for name in self.problems if columns is None else columns:
            if name in self.problems:
                raise DataError(self.problems[name])

    def column(self, name_or_position: str) -> str:
        """Return the column with this name (exact, else ignoring case, padding and _) or position from 1."""
        names = self.layout.names
        if (found := self._finder.find(name_or_position)) is None:
            hint = (
                suggestion(str(name_or_position), names)
                or f" Its columns are {listed([repr(n) for n in names], most=30)}."
            )
            raise DataError(f"{self.path} has no column {name_or_position!r}.{hint}")
        return names[found]

    def columns_named(self, names: Sequence[str]) -> dict[str, str]:
        """Match as `column` does, but never a name such as "3" to a position, nor one column to two names."""
        return match_names(names, self.layout.names)

    @cached_property
    def _finder(self) -> "ColumnFinder":
        return ColumnFinder(self.layout.names)

    def where(self, row: int, column: str) -> str:
        """Name the cell in the row with this index in `frame`, as the user's spreadsheet numbers it."""
        return self.layout.where(row - self.frame.index[0], self.layout.names.index(column))

    def numbered(self, mask: NDArray[np.bool_]) -> tuple[Indices, str]:
        """Return these rows' numbers as in `where` and, for a block of a folder, their file's name."""
        return self.layout.numbered(mask)

    def originals(self) -> list[Cells]:
        """Return each column's cells as the source has them, in Arrow arrays."""
        return [local_times(cells) for cells in self.layout.original()]

    @property
    def variables(self) -> dict[str, list[str]]:
        """A MAT-file's variables, with their columns."""
        return self.layout.grid.variables

    @property
    def outputs(self) -> list[str]:
        """The columns of the MAT-file's variable that is named like a target."""
        return self.layout.grid.outputs


class ColumnFinder:
    def __init__(self, names: Sequence[str]) -> None:
        backwards = list(enumerate(names))[::-1]  # so that the first of two alike names wins
        self._by_name = {name: j for j, name in backwards}
        self._by_folded = {_folded(name): j for j, name in backwards}

    def find(self, name_or_position: str) -> int | None:
        wanted = str(name_or_position)
        found = self._by_name.get(wanted, self._by_folded.get(_folded(wanted)))
        if (
            found is None
            and wanted.isdecimal()
            and len(wanted) < 10
            and 1 <= int(wanted) <= len(self._by_name)
        ):
            return int(wanted) - 1
        return found


def match_names(wanted: Sequence[str], own: Sequence[str]) -> dict[str, str]:
    exact = set(wanted).intersection(own)
    spare = {_folded(name): name for name in reversed(own) if name not in exact}
    found = {name: name if name in exact else spare.pop(_folded(name), None) for name in wanted}
    return {name: match for name, match in found.items() if match is not None}


def _folded(name: str) -> str:
    return tidy(name.replace("_", " ")).casefold()


def file_in_words(path: Path, sheet: str | None) -> str:
    return f"{path}, sheet {sheet!r}" if sheet else str(path)
