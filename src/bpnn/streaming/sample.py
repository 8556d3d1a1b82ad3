"""A sample of a large table, to learn the preprocessing from and to validate on."""

from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from bpnn.streaming.table import LargeTable
from bpnn.support.arrays import Array

MOST_ROWS, FEWEST_ROWS, CELLS = 65_000, 8000, 3_000_000  # of a sample


class Sample(NamedTuple):
    frame: pd.DataFrame  # indexed by row number
    block_of: Array  # each of its rows' block
    counts: Array  # the rows of each of the table's blocks

    @property
    def is_whole(self) -> bool:
        return len(self.frame) == self.counts.sum()


def sample_size(n_columns: int) -> int:
    return min(max(CELLS // max(n_columns, 1), FEWEST_ROWS), MOST_ROWS)


def row_hashes(rows: pd.Index, seed: int) -> Array:
    """Return a number in [0, 1) for each row number. It is the same however the table is cut into blocks."""
    salt = pd.util.hash_array(np.array([seed], np.uint64))
    return (pd.util.hash_array(rows.to_numpy(np.uint64) + salt) >> np.uint64(11)) / 2.0**53


def draw_sample(table: LargeTable) -> Sample:
    """Draw about `sample_size` rows evenly, or all of a table that has no more."""
    counts, widths = np.array([*table.map(_shape)]).T
    share = sample_size(widths[0]) / max(counts.sum(), 1)
    frames = [*table.map(partial(_drawn, share))]
    block_of = np.repeat(np.arange(len(frames)), [len(frame) for frame in frames])
    return Sample(pd.concat([frame for frame in frames if len(frame)] or frames[:1]), block_of, counts)


def label_totals(labels: pd.Series | Array, weight: pd.Series | Array | None) -> tuple[Array, Array]:
    """Return the first row of each label, and the weight of all its rows: what class weights need."""
    codes = pd.factorize(labels, use_na_sentinel=False)[0]
    return np.unique(codes, return_index=True)[1], np.bincount(codes, weight)


def _shape(frame: pd.DataFrame) -> tuple[int, int]:
    return frame.shape


def _drawn(share: float, frame: pd.DataFrame) -> pd.DataFrame:
    # No seed of a user's is this large, so the sample has nothing in common with the test rows.
    return frame[row_hashes(frame.index, 2**32) < share]
