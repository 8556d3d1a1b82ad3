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
from bpnn.distributed.worker_pool import Future, Kept, Team, current_team
from bpnn.errors import DataError
from bpnn.streaming.local import LocalTable
from bpnn.streaming.scratch import ScratchFile, pickled_pieces
from bpnn.streaming.table import LargeTable
from bpnn.support.arrays import Array, is_dask, is_sparse

NAMES = ("X", "y", "The weight")
PARTITION_CELLS = 200_000  # of what was in memory; Dask warns of much larger messages


class Cut(NamedTuple):
    """X, y or the weight, in partitions."""

    partitions: list[Any]  # wherever they are kept
    starts: list[int]  # each one's first row, and then the number of rows

    @classmethod
    def of(cls, partitions: Sequence[Any], lengths: Sequence[int]) -> "Cut":
        kept = [number for number, length in enumerate(lengths) if length]
        return cls([partitions[n] for n in kept], [*accumulate((lengths[n] for n in kept), initial=0)])

    def between(self, first: int, end: int) -> list[tuple[Any, slice]]:
        """Return the partitions that hold these rows, and where."""
        numbers = range(bisect_right(self.starts, first) - 1, bisect_left(self.starts, end))
        return [
            (self.partitions[n], slice(max(first - self.starts[n], 0), end - self.starts[n])) for n in numbers
        ]


class Layout(NamedTuple):
    """A block has X's columns, then y's, then the weights if each row has its own."""

    n_inputs: int
    has_weights: bool
    weight: Any  # otherwise: one number for all rows, or None

    def split(self, block: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame, Any]:
        X, y = block.iloc[:, : self.n_inputs], block.iloc[:, self.n_inputs : -self.has_weights or None]
        return X, y, np.asarray(block.iloc[:, -1]) if self.has_weights else self.weight


def check_matrix(X: Any) -> None:
    if X.ndim != 2:
        raise DataError("X needs rows and columns. Reshape it to (-1, 1) if it is one input.")


def table_of(X: Any, y: Any, weight: Any = None) -> tuple[LargeTable, Layout]:
    """Each partition is computed once: on the current client's workers or, without one, into a file."""
    if y is None:
        raise DataError("Fitting requires y to be passed, but the target y is None.")
    if np.ndim(weight) > 1:
        raise DataError("sample_weight must be a number, or a vector with one for each row.")
    has_weights = np.ndim(weight) == 1
    layout = Layout(X.shape[1] if X.ndim > 1 else 1, has_weights, None if has_weights else weight)
    frames = [_frames(*pair) for pair in zip(NAMES, [X, y, weight][: 2 + has_weights], strict=False)]
    return _on_workers(team, frames) if (team := current_team()) else _on_disk(frames), layout


def _frames(name: str, values: Any) -> list[Any]:
    """Return a DataFrame for each partition: a delayed one, if the values are Dask's."""
    if not is_dask(values):
        frame = _as_frame(name, values)
        size = max(PARTITION_CELLS // max(frame.shape[1], 1), 1)
        return [frame.iloc[first : first + size] for first in range(0, len(frame), size)]
    # Optimised apart, X and y would each repeat a shuffle that they share, perhaps in another order.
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


def _on_workers(team: Team, frames: list[list[Any]]) -> LargeTable:
    # One graph, so that what X and y share is computed once.
    delayed = [frame for each in frames for frame in each if not isinstance(frame, pd.DataFrame)]
    computed = iter(team.client.compute(delayed, optimize_graph=False))
    held = [
        [
            team.submit(pd.DataFrame, frame) if isinstance(frame, pd.DataFrame) else next(computed)
            for frame in each
        ]
        for each in frames
    ]
    cuts = [Cut.of(each, team.persevere(partial(_lengths, team, each))) for each in held]
    _check_same_rows(cuts)
    blocks = [
        team.submit(_block, range(first, end), [cut.between(first, end) for cut in cuts])
        for first, end in pairwise(cuts[0].starts)
    ]
    return ClusterTable(team, Kept(len(blocks), lambda numbers: [blocks[number] for number in numbers]))


def _lengths(team: Team, frames: list[Future]) -> list[int]:
    return team.gather(team.submit_each(len, frames))


def _on_disk(frames: list[list[Any]]) -> LargeTable:
    folder = Path(tempfile.gettempdir())
    file = ScratchFile(folder)

    def read(numbers: Array) -> pd.DataFrame:
        spans = [cuts[0].starts[number : number + 2] for number in numbers]
        index = np.concatenate([np.arange(*span) for span in spans])
        found = [[pair for span in spans for pair in cut.between(*span)] for cut in cuts]
        return _block(index, [[(load(), rows) for load, rows in each] for each in found])

    delayed = [
        [dask.delayed(partial(pickled_pieces, file), pure=False)(frame) for frame in each] for each in frames
    ]
    cuts = []
    for stored in dask.compute(*delayed, scheduler="threads", optimize_graph=False):
        pieces = [piece for partition in stored for piece in partition]
        cuts.append(Cut.of([load for load, _ in pieces], [length for _, length in pieces]))
    _check_same_rows(cuts)
    n_pieces = len(cuts[0].partitions)
    return LocalTable(
        read, n_pieces, int(np.diff(cuts[0].starts).max()), math.ceil(file.size / n_pieces), folder
    )


def _check_same_rows(cuts: list[Cut]) -> None:
    if not (n_rows := cuts[0].starts[-1]):
        raise DataError("X has no rows.")
    for name, cut in zip(NAMES, cuts, strict=False):
        if cut.starts[-1] != n_rows:
            raise DataError(
                f"{name} has {cut.starts[-1]:,} rows and X has {n_rows:,}. They need the same number."
            )


def _block(index: range | Array, columns: list[list[tuple[pd.DataFrame, slice]]]) -> pd.DataFrame:
    joined = [pd.concat([frame.iloc[rows] for frame, rows in each], ignore_index=True) for each in columns]
    return pd.concat(joined, axis=1).set_axis(pd.Index(index))
