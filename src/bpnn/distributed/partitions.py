"""Dask arrays and DataFrames as one table. Rows pair by position, however each is partitioned."""

import math
import tempfile
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from functools import partial
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any, NamedTuple

import dask
import numpy as np
import pandas as pd

from bpnn.distributed.table import ClusterTable
from bpnn.distributed.worker_pool import Future, Persisted, WorkerPool, current_pool
from bpnn.errors import DataError
from bpnn.streaming.local import LocalTable
from bpnn.streaming.scratch import ScratchFile, pickled_pieces
from bpnn.streaming.table import LargeTable
from bpnn.support.arrays import Array, is_dask, is_sparse

PARTITION_CELLS = 200_000  # of what was in memory; Dask warns of much larger messages


class Partitioned(NamedTuple):
    """X, y or the weight, in partitions."""

    partitions: list[Any]  # futures, or functions that load them
    starts: list[int]  # each one's first row, and then the number of rows

    @classmethod
    def of(cls, partitions: Sequence[Any], lengths: Sequence[int]) -> "Partitioned":
        filled = [number for number, length in enumerate(lengths) if length]
        return cls([partitions[n] for n in filled], [*accumulate((lengths[n] for n in filled), initial=0)])

    def between(self, first: int, end: int) -> list[tuple[Any, slice]]:
        """Return the partitions that hold these rows, and where."""
        numbers = range(bisect_right(self.starts, first) - 1, bisect_left(self.starts, end))
        return [
            (self.partitions[n], slice(max(first - self.starts[n], 0), end - self.starts[n])) for n in numbers
        ]


class BlockColumns(NamedTuple):
    """A block has X's columns, then y's, then the weights if each row has its own."""

    n_inputs: int
    has_weights: bool
    weight: Any  # otherwise: one number for all rows, or None

    def split(self, block: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame, Any]:
        X, y = block.iloc[:, : self.n_inputs], block.iloc[:, self.n_inputs : -self.has_weights or None]
        return X, y, np.asarray(block.iloc[:, -1]) if self.has_weights else self.weight


def table_of(X: Any, y: Any, weight: Any = None, groups: Any = None) -> tuple[LargeTable, BlockColumns]:
    """Each partition is computed once: on the current client's workers or, without one, into a file.

    Any `groups` become the last column of y.
    """
    if y is None:
        raise DataError("Fitting requires y to be passed, but the target y is None.")
    if np.ndim(weight) > 1:
        raise DataError("sample_weight must be a number, or a vector with one for each row.")
    has_weights = np.ndim(weight) == 1
    layout = BlockColumns(X.shape[1] if X.ndim > 1 else 1, has_weights, None if has_weights else weight)
    given = {"X": X, "y": y, "groups": groups, "The weight": weight if has_weights else None}
    frames = {name: _frames(name, values) for name, values in given.items() if values is not None}
    return _on_workers(pool, frames) if (pool := current_pool()) else _on_disk(frames), layout


def _frames(name: str, values: Any) -> list[Any]:
    """Return a DataFrame for each partition: a delayed one, if the values are Dask's."""
    if not is_dask(values):
        frame = _as_frame(name, values)
        size = max(PARTITION_CELLS // max(frame.shape[1], 1), 1)
        return [frame.iloc[first : first + size] for first in range(0, len(frame), size)]
    # Optimised separately, X and y would each repeat a shuffle that they share, perhaps in another order.
    if hasattr(values, "chunks"):
        _check_dimensions(name, values.shape)
        partitions = values.rechunk(dict.fromkeys(range(1, values.ndim), -1)).to_delayed(False).ravel()
    else:
        partitions = values.to_delayed(optimize_graph=False)
    return [dask.delayed(partial(_as_frame, name))(partition) for partition in partitions]


def _as_frame(name: str, values: Any) -> pd.DataFrame:
    if is_sparse(values):
        raise DataError(f"{name} is sparse, and training on Dask needs dense rows. Make it dense.")
    if isinstance(values, pd.Series | pd.DataFrame):
        return pd.DataFrame(values)
    _check_dimensions(name, np.shape(values))
    return pd.DataFrame(values, copy=False)


def _check_dimensions(name: str, shape: tuple[float, ...]) -> None:
    if len(shape) not in (1, 2):
        raise DataError(
            f"{name} must have a row for each sample, in 1 or 2 dimensions; its shape is {shape}."
        )


def _on_workers(pool: WorkerPool, frames: dict[str, list[Any]]) -> LargeTable:
    # One graph, so that what X and y share is computed once.
    delayed = [frame for each in frames.values() for frame in each if not isinstance(frame, pd.DataFrame)]
    computed = iter(pool.client.compute(delayed, optimize_graph=False))
    futures = [
        [
            pool.submit(pd.DataFrame, frame) if isinstance(frame, pd.DataFrame) else next(computed)
            for frame in each
        ]
        for each in frames.values()
    ]
    sources = [Partitioned.of(each, pool.with_retries(partial(_lengths, pool, each))) for each in futures]
    _check_same_rows(list(frames), sources)
    blocks = [
        pool.submit(_block, range(first, end), [source.between(first, end) for source in sources])
        for first, end in pairwise(sources[0].starts)
    ]
    return ClusterTable(pool, Persisted(len(blocks), lambda numbers: [blocks[number] for number in numbers]))


def _lengths(pool: WorkerPool, frames: list[Future]) -> list[int]:
    return pool.gather(pool.submit_each(len, frames))


def _on_disk(frames: dict[str, list[Any]]) -> LargeTable:
    folder = Path(tempfile.gettempdir())
    file = ScratchFile(folder)

    def read(numbers: Array) -> pd.DataFrame:
        spans = [sources[0].starts[number : number + 2] for number in numbers]
        index = np.concatenate([np.arange(*span) for span in spans])
        found = [[pair for span in spans for pair in source.between(*span)] for source in sources]
        return _block(index, [[(load(), rows) for load, rows in each] for each in found])

    delayed = [
        [dask.delayed(partial(pickled_pieces, file), pure=False)(frame) for frame in each]
        for each in frames.values()
    ]
    sources = []
    for stored in dask.compute(*delayed, scheduler="threads", optimize_graph=False):
        pieces = [piece for partition in stored for piece in partition]
        sources.append(Partitioned.of([load for load, _ in pieces], [length for _, length in pieces]))
    _check_same_rows(list(frames), sources)
    n_pieces = len(sources[0].partitions)
    return LocalTable(
        read, n_pieces, int(np.diff(sources[0].starts).max()), math.ceil(file.size / n_pieces), folder
    )


def _check_same_rows(names: list[str], sources: list[Partitioned]) -> None:
    if not (n_rows := sources[0].starts[-1]):
        raise DataError("X has no rows.")
    for name, source in zip(names, sources, strict=True):
        if source.starts[-1] != n_rows:
            raise DataError(
                f"{name} has {source.starts[-1]:,} rows and X has {n_rows:,}. They need the same number."
            )


def _block(index: range | Array, columns: list[list[tuple[pd.DataFrame, slice]]]) -> pd.DataFrame:
    joined = [pd.concat([frame.iloc[rows] for frame, rows in each], ignore_index=True) for each in columns]
    return pd.concat(joined, axis=1).set_axis(pd.Index(index))
