"""Rows in shards on the workers, and the client's side of the engine's task on them."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from bpnn.distributed.averaging import AveragingStepper, RoundSchedule
from bpnn.distributed.worker import ShardRunner, engine_like, sum_over_rows
from bpnn.distributed.worker_pool import Future, Persisted, WorkerPool
from bpnn.engines.interface import Descent, Engine, Rows, Stepper
from bpnn.errors import ClusterError
from bpnn.nn.layers import Architecture
from bpnn.nn.losses import Loss
from bpnn.streaming.sums import added
from bpnn.support.arrays import Array
from bpnn.support.caching import cached_property

FAN_IN = 8  # results added in one task
MOST_REPEATED = 1_000_000  # bytes. Past this the client sends one copy, and the workers pass it on.
MEMORY_SHARE = 0.45  # of a worker's, since a shard is held twice while it is put together


@dataclass(frozen=True)
class ClusterRows:
    pool: WorkerPool
    shards: Persisted
    n_rows: int
    total_weight: float
    sample: Rows

    def __post_init__(self) -> None:
        if (needed := self.memory_needed) > self.pool.memory:
            raise ClusterError(
                f"To hold its share of {self.n_rows:,} rows, each of the {self.pool.size} Dask workers needs "
                f"{needed / 1e9:.2g} GB of memory, but one has {self.pool.memory / 1e9:.2g} GB. "
                "Add workers or memory."
            )

    @property
    def memory_needed(self) -> float:
        """In bytes, on each worker."""
        row = sum(values.nbytes for values in self.sample if values is not None) / max(self.sample.n_rows, 1)
        return row * self.n_rows / len(self.shards) / MEMORY_SHARE

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.sample.dtype

    def in_float64(self) -> "ClusterRows":
        return self if self.dtype == np.float64 else self._in_float64

    @cached_property
    def _in_float64(self) -> "ClusterRows":
        pool, narrow = self.pool, self.shards

        def widen(numbers: list[int]) -> list[Future]:
            shards = narrow.futures()
            return [pool.submit(Rows.in_float64, shards[number], slot=number) for number in numbers]

        return replace(self, shards=Persisted(len(narrow), widen), sample=self.sample.in_float64())

    def task(self, engine: Engine, architecture: Architecture, loss: Loss) -> "ClusterTask":
        return ClusterTask(self, engine, architecture, loss)

    def round_length(self, architecture: Architecture, batch_size: int) -> int:
        return RoundSchedule.of(self.n_rows, len(self.shards), architecture, batch_size).round_length


class ClusterTask:
    def __init__(self, rows: ClusterRows, engine: Engine, architecture: Architecture, loss: Loss) -> None:
        self.rows, self.architecture, pool = rows, architecture, rows.pool
        threads = min(engine.n_jobs, pool.threads) if engine.n_jobs and engine.n_jobs > 0 else pool.threads
        runner = partial(ShardRunner, engine_like(engine, threads), architecture, loss)
        self.runners = Persisted(
            len(rows.shards), lambda numbers: [pool.submit(runner, n, slot=n) for n in numbers]
        )

    def loss(self, parameters: Array) -> float:
        return self.summed(partial(sum_over_rows, "loss"), parameters, parameters.nbytes)[0]

    def loss_and_gradient(self, parameters: Array) -> tuple[float, Array]:
        return self.summed(partial(sum_over_rows, "loss_and_gradient"), parameters, parameters.nbytes)

    def gauss_newton(self, parameters: Array) -> tuple[float, Array, Array]:
        return self.summed(partial(sum_over_rows, "gauss_newton"), parameters, parameters.nbytes)

    def stepper(self, descent: Descent) -> Stepper:
        n_rows, n_shards = self.rows.n_rows, len(self.runners)
        schedule = RoundSchedule.of(n_rows, n_shards, self.architecture, descent.batch_size)
        return AveragingStepper(self, self.architecture, descent, schedule)

    def in_use(self) -> AbstractContextManager[None]:
        return self.rows.pool.reserve_memory(self.rows.shards, self.rows.memory_needed)

    def summed(
        self,
        work: Callable[..., tuple[Any, ...]],
        argument: object,
        size: int,
        shards: Sequence[int] | None = None,
    ) -> tuple[Any, ...]:
        """Add up work(argument, runner, shard) over these shards or all, always in the same order.

        `size` is the argument's, in bytes.
        """
        pool, slots = self.rows.pool, shards or range(len(self.runners))

        def attempt() -> tuple[Any, ...]:
            runners, rows = self.runners.futures(), self.rows.shards.futures()
            if size * len(slots) > MOST_REPEATED:
                shared = pool.scatter(argument, slots[0])
                terms = [pool.submit(work, shared, runners[n], rows[n], slot=n) for n in slots]
            else:
                # Dask would take a tuple apart and look through it, but leaves a function's insides alone.
                whole = partial(work, argument)
                terms = [pool.submit(whole, runners[n], rows[n], slot=n) for n in slots]
            while len(terms) > FAN_IN:
                terms = [pool.submit(added, *terms[n : n + FAN_IN]) for n in range(0, len(terms), FAN_IN)]
            return added(*pool.gather(terms))

        return pool.with_retries(attempt)
