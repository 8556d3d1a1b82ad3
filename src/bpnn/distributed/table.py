"""A table whose blocks lie on Dask's workers, and the shards that its encoded rows are divided into.

Each worker's shard is a fair sample of the table however that is sorted or partitioned, so that the workers'
local steps all head the same way and take equally long.
"""

import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import accumulate
from typing import NamedTuple, TypeAlias, TypeVar

import numpy as np
import pandas as pd

from bpnn.distributed.rows import ClusterRows
from bpnn.distributed.worker_pool import Future, Persisted, WorkerPool, connect
from bpnn.engines.interface import LargeRows, Rows
from bpnn.errors import DataError
from bpnn.nn.dropout import scramble
from bpnn.streaming.buffers import in_order, joined
from bpnn.streaming.local import LocalTable
from bpnn.streaming.table import Encoded
from bpnn.support.arrays import Array

T = TypeVar("T")
Change: TypeAlias = Callable[[pd.DataFrame], pd.DataFrame]
FEWEST_ROWS = 100  # in a shard


class ClusterTable(NamedTuple):
    pool: WorkerPool
    blocks: Persisted
    changes: tuple[Change, ...] = ()

    def map(self, function: Callable[[pd.DataFrame], T]) -> Iterator[T]:
        pool, work = self.pool, partial(_changed, function, self.changes)
        started: dict[int, Future] = {}

        def result_of(number: int) -> T:
            for each in range(number, min(number + 4 * pool.size * pool.threads, len(self.blocks))):
                if each not in started or started[each].cancelled():
                    started[each] = pool.submit(work, *self.blocks.futures([each]))
            return pool.gather([started.pop(number)])[0]

        for number in range(len(self.blocks)):
            yield pool.with_retries(partial(result_of, number))

    def then(self, change: Change) -> "ClusterTable":
        return self._replace(changes=(*self.changes, change))

    def rows(self, encoded: Encoded) -> LargeRows:
        counts = encoded.counts.tolist()
        shards = make_shards(self.pool, self.blocks, partial(_changed, encoded.encode, self.changes), counts)
        return ClusterRows(self.pool, shards, sum(counts), encoded.total_weight, encoded.sample)


@contextmanager
def spread(address: str, table: LocalTable) -> Iterator[ClusterTable]:
    """Yield the same table on the cluster at that address, in blocks no larger than a buffer.

    A block is read when it is first needed, and again if the worker that held it dies.
    """
    with connect(address) as pool:
        blocks = in_order(table.n_pieces, table.piece_bytes, fewest=pool.size)

        def send(numbers: list[int]) -> list[Future]:
            return [pool.scatter(table.read(blocks[n]), slot=n) for n in numbers]

        yield ClusterTable(pool, Persisted(len(blocks), send))


def _changed(function: Callable[[pd.DataFrame], T], changes: tuple[Change, ...], block: pd.DataFrame) -> T:
    for change in changes:
        block = change(block)
    return function(block)


def shard_of(rows: Array, n_rows: int, n_shards: int) -> Array:
    """Assign round-robin, but start each lap at a random shard, in case the rows repeat a pattern.

    A last, short lap starts at the first shard.
    """
    lap = rows // n_shards
    return (rows + scramble(lap.astype(np.uint32)) * (lap < n_rows // n_shards)) % n_shards


def make_shards(
    pool: WorkerPool, blocks: Persisted, encode: Callable[[pd.DataFrame], Rows], counts: Sequence[int]
) -> Persisted:
    """`counts` has the rows that `encode` gives for each block."""
    *firsts, n_rows = accumulate(counts, initial=0)
    n_shards = max(1, min(pool.size, n_rows // FEWEST_ROWS))

    def split(block: pd.DataFrame, first: int, count: int) -> list[Rows]:
        if (rows := encode(block)).n_rows != count:
            raise DataError("The table changed during training: a partition now has another number of rows.")
        shards = shard_of(np.arange(first, first + count), n_rows, n_shards)
        ends = np.bincount(shards, minlength=n_shards).cumsum()
        return [rows.take(index) for index in np.split(shards.argsort(kind="stable"), ends[:-1])]

    def make(shards: list[int]) -> list[Future]:
        pieces = [
            pool.submit(split, block, first, count)
            for block, first, count in zip(blocks.futures(), firsts, counts, strict=True)
            if count
        ]
        return [
            pool.submit(joined, pool.submit_each(operator.itemgetter(shard), pieces), slot=shard)
            for shard in shards
        ]

    return Persisted(n_shards, make)
