"""Lists of rows and names, short enough for a message."""

from collections.abc import Iterable
from itertools import groupby
from pathlib import Path

import numpy as np

from bpnn.support.wording import listed
from bpnn.tables.cells import Indices


class RowRanges:
    """Row numbers that come in order, of which only as many are kept as a message names."""

    _MOST_RUNS = 10

    def __init__(self) -> None:
        self._runs: list[tuple[int, int, str]] = []  # the first row, the last, and their file in a folder
        self._count = 0

    def add(self, rows: Indices, file: str = "") -> "RowRanges":
        if len(rows):
            breaks = np.flatnonzero(np.diff(rows) != 1)[: self._MOST_RUNS + 1]
            firsts, lasts = rows[np.r_[0, breaks + 1]].tolist(), rows[np.r_[breaks, -1]].tolist()
            self._append([(*run, file) for run in zip(firsts, lasts, strict=True)], len(rows))
        return self

    def extend(self, later: "RowRanges") -> None:
        self._append(later._runs, len(later))

    def _append(self, runs: list[tuple[int, int, str]], count: int) -> None:
        if self._runs and runs and (runs[0][0] - 1, runs[0][2]) == self._runs[-1][1:]:
            runs = [(self._runs.pop()[0], *runs[0][1:]), *runs[1:]]
        self._runs = (self._runs + runs)[: self._MOST_RUNS]
        self._count += count

    def __len__(self) -> int:
        return self._count

    def __str__(self) -> str:
        """Return "row 3", "rows 3-5, 9" or, in a folder, "rows 3-5 of a.csv, 9 of b.csv"."""
        more = self._count - sum(last - first + 1 for first, last, _ in self._runs)
        words = ", ".join(
            ", ".join(str(first) if first == last else f"{first}-{last}" for first, last, _ in runs)
            + (file and f" of {file}")
            for file, runs in groupby(self._runs, key=lambda run: run[2])
        )
        return f"{'rows' if self._count > 1 else 'row'} {words}" + (f" and {more:,} more" if more else "")


def rows_in_words(rows: Indices) -> str:
    return str(RowRanges().add(rows))


def columns_in_words(positions: Iterable[int]) -> str:
    """Return "column 3", or "columns 3, 5", for positions from 0."""
    numbers = [str(j + 1) for j in sorted(positions)]
    return f"column{'s' * (len(numbers) > 1)} {listed(numbers)}"


def file_in_words(path: Path, sheet: str | None) -> str:
    return f"{path}, sheet {sheet!r}" if sheet else str(path)
