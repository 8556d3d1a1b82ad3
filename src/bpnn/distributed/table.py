"""A table whose blocks lie on Dask's workers."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple, TypeAlias, TypeVar

import pandas as pd

from bpnn.distributed.rows import ClusterRows
from bpnn.distributed.sharding import make_shards
from bpnn.distributed.worker_pool import Future, Persisted, WorkerPool, connect
from bpnn.engines.interface import LargeRows
from bpnn.streaming.buffers import in_order
from bpnn.streaming.local import LocalTable
from bpnn.streaming.table import Encoded

T = TypeVar("T")
Change: TypeAlias = Callable[[pd.DataFrame], pd.DataFrame]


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
