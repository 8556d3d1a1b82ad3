"""Dask's X and y for the models that take numbers as they are: `Network` and the drop-ins."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd

from bpnn.distributed.partitions import Layout, table_of
from bpnn.engines.interface import AnyRows, Rows
from bpnn.errors import DataError
from bpnn.streaming.buffers import joined
from bpnn.streaming.local import PASSES_WORTH_STORING, LocalTable
from bpnn.streaming.sample import lots, sample_size
from bpnn.streaming.table import Encoded, is_too_large_to_hold
from bpnn.support.arrays import Array, digest

T = TypeVar("T")


class Part(NamedTuple):
    """Some rows, as a user would have passed them."""

    X: pd.DataFrame | Array
    y: Array
    weight: Any


class Spread(NamedTuple):
    rows: AnyRows
    held: Rows | None
    digest: str


class _Form(NamedTuple):
    layout: Layout
    is_frame: bool
    y_is_vector: bool

    def call(self, function: Callable[[Part], T], block: pd.DataFrame) -> T:
        X, y, weight = self.layout.split(block)
        y_values = np.asarray(y.iloc[:, 0] if self.y_is_vector else y)
        try:
            return function(Part(X if self.is_frame else X.to_numpy(), y_values, weight))
        except DataError as error:
            raise DataError(
                f"In the {len(block):,} rows from row {block.index[0]:,} on, counting from there: {error}"
            ) from None


class NumericTable:
    def __init__(self, X: Any, y: Any, weight: Any = None) -> None:
        self.table, layout = table_of(X, y, weight)
        self.form = _Form(layout, hasattr(X, "columns"), np.ndim(y) == 1)
        lengths, firsts = zip(*self.table.map(partial(_length_and_first, self.form)), strict=True)
        self.n_rows: int = sum(lengths)
        self.first: Part = firsts[0]

    def map(self, function: Callable[[Part], T]) -> Iterator[T]:
        return self.table.map(partial(self.form.call, function))

    def rows(self, encode: Callable[[Part], Rows], held_share: float | None = None) -> Spread:
        """Check every row, and bring a share of them here to validate on, up to the size of a sample."""
        most = sample_size(self.form.layout.n_inputs) / self.n_rows
        divide = partial(_divided, partial(self.form.call, encode), min(held_share or 0.0, most))
        counts, weights, samples, held, digests = zip(
            *self.table.map(partial(_summary, divide, most)), strict=True
        )
        if not sum(counts):
            raise DataError("The sample weights of the training rows are all zero. Give some weight.")
        sample, training = joined(list(samples)), partial(_training, divide)
        rows: AnyRows
        row_bytes = sum(values[:1].nbytes for values in sample if values is not None)
        if isinstance(self.table, LocalTable) and not is_too_large_to_hold(row_bytes * sum(counts)):
            rows = joined(list(self.table.map(training)))
        else:
            rows = self.table.rows(
                Encoded(training, np.array(counts), sum(weights), sample, PASSES_WORTH_STORING)
            )
        return Spread(rows, None if held_share is None else joined(list(held)), digest(np.array(digests)))


def _length_and_first(form: _Form, block: pd.DataFrame) -> tuple[int, Part]:
    return len(block), form.call(Part._make, block.iloc[:1].copy())


def _divided(
    encode: Callable[[pd.DataFrame], Rows], held_share: float, block: pd.DataFrame
) -> tuple[Rows, Rows]:
    rows, is_held = encode(block), lots(block.index, 0) < held_share
    if rows.weight is not None and rows.weight.min() < 0:
        raise DataError("Training on Dask cannot use negative weights. Remove them.")
    counts = np.full(rows.n_rows, True) if rows.weight is None else rows.weight > 0
    return rows.take(np.flatnonzero(counts & ~is_held)), rows.take(np.flatnonzero(counts & is_held))


def _training(divide: Callable[[pd.DataFrame], tuple[Rows, Rows]], block: pd.DataFrame) -> Rows:
    return divide(block)[0]


def _summary(
    divide: Callable[[pd.DataFrame], tuple[Rows, Rows]], share: float, block: pd.DataFrame
) -> tuple[int, float, Rows, Rows, str]:
    rows, held = divide(block)
    sample = rows.take(
        np.linspace(0, rows.n_rows, math.ceil(min(share, 1) * rows.n_rows), endpoint=False).astype(int)
    )
    return rows.n_rows, rows.total_weight, sample, held, digest(*rows, *held)
