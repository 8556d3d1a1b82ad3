"""Encode a table's rows and divide them into equal shards, one a worker.

Each shard is a fair sample of the table however that is sorted or partitioned, so that the workers' local
steps all head the same way and take equally long.
"""

import operator
from collections.abc import Callable, Sequence
from itertools import accumulate

import numpy as np
import pandas as pd

from bpnn.distributed.worker_pool import Future, Persisted, WorkerPool
from bpnn.engines.interface import Rows
from bpnn.errors import DataError
from bpnn.nn.dropout import scramble
from bpnn.streaming.buffers import joined
from bpnn.support.arrays import Array

FEWEST_ROWS = 100  # in a shard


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
