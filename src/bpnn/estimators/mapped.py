"""Users' X and y as a table in blocks: a memory-mapped array, or a frame too large to copy."""

import mmap
from typing import Any

import numpy as np

from bpnn.streaming.local import LocalTable
from bpnn.streaming.sample import sample_size
from bpnn.streaming.table import LargeTable, is_too_large_to_hold
from bpnn.tabular.training_data import Weighted


def in_blocks(X: Any, rows: Weighted) -> LargeTable | None:
    """Return the rows as a large table, if X is mapped from a file or copies of it would not fit."""
    frame, weight = rows
    if len(frame) <= sample_size(frame.shape[1]) or not (
        _is_mapped(X) or is_too_large_to_hold(8 * frame.size)
    ):
        return None
    return LocalTable.over(frame, weight)


def _is_mapped(values: Any) -> bool:
    """A copy of a `numpy.memmap` has that class too, and a plain view of one does not."""
    while isinstance(values, np.ndarray):
        values = values.base
    return isinstance(values, mmap.mmap)
