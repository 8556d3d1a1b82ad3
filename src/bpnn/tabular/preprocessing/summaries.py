"""What a sample of a large table may miss of a column: its extremes, its gaps and its rarer levels."""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd

from bpnn.support.arrays import Array
from bpnn.tabular.preprocessing.columns import Column, Kind, as_labels

MOST_COUNTED = 200_000  # levels; past this the rarer half is forgotten, so that memory stays bounded


class ColumnSummary(NamedTuple):
    n_rows: int
    has_gaps: bool
    low: float = math.nan
    high: float = math.nan
    counts: pd.Series | None = None  # of text, by level

    @classmethod
    def of(cls, cells: pd.Series, kind: Kind) -> "ColumnSummary":
        if kind == "text":
            counts = as_labels(cells).value_counts(sort=False)
            return cls(len(cells), bool(counts.sum() < len(cells)), counts=counts)
        x = Column(str(cells.name), kind).codes(cells)
        low, high = (float(extreme.reduce(x, initial=np.nan)) for extreme in (np.fmin, np.fmax))
        return cls(len(x), bool(np.isnan(x).any()), low, high)

    def joined(self, other: "ColumnSummary") -> "ColumnSummary":
        counts = None
        if self.counts is not None:
            counts = pd.concat([self.counts, other.counts]).groupby(level=0, sort=False).sum()
            counts = counts.nlargest(MOST_COUNTED // 2) if len(counts) > MOST_COUNTED else counts
        low, high = float(np.fmin(self.low, other.low)), float(np.fmax(self.high, other.high))
        return ColumnSummary(self.n_rows + other.n_rows, self.has_gaps or other.has_gaps, low, high, counts)

    def extremes(self, column: Column) -> Array:
        """Return the few codes that, added to a sample's, make it span what the whole column does."""
        ends = (self.low, self.high) if self.counts is None else (0, len(column.levels) - 1)
        return np.array([*ends] * (ends[0] <= ends[1]) + [math.nan] * self.has_gaps, float)
