"""Dask's X and y for the models that take numbers as they are: `Network` and the drop-ins."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd

from bpnn.distributed.partitions import BlockColumns, table_of
from bpnn.engines.interface import AnyRows, Rows
from bpnn.errors import DataError
from bpnn.streaming.buffers import joined
from bpnn.streaming.local import PASSES_WORTH_STORING, LocalTable
from bpnn.streaming.sample import row_hashes, sample_size
from bpnn.streaming.table import Encoded, should_stream
from bpnn.support.arrays import Array, digest

T = TypeVar("T")


class NumericBlock(NamedTuple):
    """Some rows, as a user would have passed them."""

    X: pd.DataFrame | Array
    y: Array
    weight: Any


class EncodedRows(NamedTuple):
    rows: AnyRows
    validation: Rows | None
    digest: str


class _BlockFormat(NamedTuple):
    layout: BlockColumns
    is_frame: bool
    y_is_vector: bool

    def call(self, function: Callable[[NumericBlock], T], block: pd.DataFrame) -> T:
        X, y, weight = self.layout.split(block)
        y_values = np.asarray(y.iloc[:, 0] if self.y_is_vector else y)
        try:
            return function(NumericBlock(X if self.is_frame else X.to_numpy(), y_values, weight))
        except DataError as error:
            raise DataError(
                f"In the {len(block):,} rows from row {block.index[0]:,} on, counting from there: {error}"
            ) from None


class NumericTable:
    def __init__(self, X: Any, y: Any, weight: Any = None) -> None:
        self.table, layout = table_of(X, y, weight)
        self.format = _BlockFormat(layout, hasattr(X, "columns"), np.ndim(y) == 1)
        lengths, firsts = zip(*self.table.map(partial(_length_and_first, self.format)), strict=True)
        self.n_rows: int = sum(lengths)
        self.first: NumericBlock = firsts[0]

    def map(self, function: Callable[[NumericBlock], T]) -> Iterator[T]:
        return self.table.map(partial(self.format.call, function))

    def rows(self, encode: Callable[[NumericBlock], Rows], val_fraction: float | None = None) -> EncodedRows:
        """Check every row, and bring a share of them here to validate on, up to the size of a sample."""
        most = sample_size(self.format.layout.n_inputs) / self.n_rows
        read, fraction = partial(self.format.call, encode), min(val_fraction or 0.0, most)

        def divide(block: pd.DataFrame) -> list[Rows]:
            rows, is_val = read(block), row_hashes(block.index, 0) < fraction
            if rows.weight is not None and rows.weight.min() < 0:
                raise DataError("Training on Dask cannot use negative weights. Remove them.")
            used = np.full(rows.n_rows, True) if rows.weight is None else rows.weight > 0
            return [rows.take(np.flatnonzero(used & side)) for side in (~is_val, is_val)]

        def summarise(block: pd.DataFrame) -> tuple[int, float, Rows, Rows, str]:
            rows, validation = divide(block)
            sampled = np.linspace(0, rows.n_rows, math.ceil(min(most, 1) * rows.n_rows), endpoint=False)
            sample = rows.take(sampled.astype(int))
            return rows.n_rows, rows.total_weight, sample, validation, digest(*rows, *validation)

        counts, weights, samples, val_parts, digests = zip(*self.table.map(summarise), strict=True)
        if not sum(counts):
            raise DataError("The sample weights of the training rows are all zero. Give some weight.")
        sample = joined(list(samples))
        encoded = Encoded(
            lambda block: divide(block)[0], np.array(counts), sum(weights), sample, PASSES_WORTH_STORING
        )
        rows: AnyRows
        row_bytes = sum(values[:1].nbytes for values in sample if values is not None)
        if isinstance(self.table, LocalTable) and not should_stream(row_bytes * sum(counts)):
            rows = joined(list(self.table.map(encoded.encode)))
        else:
            rows = self.table.rows(encoded)
        validation = None if val_fraction is None else joined(list(val_parts))
        return EncodedRows(rows, validation, digest(np.array(digests)))


def _length_and_first(block_format: _BlockFormat, block: pd.DataFrame) -> tuple[int, NumericBlock]:
    return len(block), block_format.call(NumericBlock._make, block.iloc[:1].copy())
