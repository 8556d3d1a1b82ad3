"""Rows in shards on the workers, and the client's side of the engine's task on them."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from bpnn.distributed import averaging
from bpnn.distributed.engines import engine_like
from bpnn.distributed.worker import Bench, sum_over_rows
from bpnn.distributed.worker_pool import Future, Kept, Team
from bpnn.engines.interface import Descent, Engine, Rows, Stepper
from bpnn.errors import ClusterError
from bpnn.nn.layers import Architecture
from bpnn.nn.losses import Loss
from bpnn.streaming.sums import added
from bpnn.support.arrays import Array

FAN_IN = 8  # results added in one place
MOST_REPEATED = 1_000_000  # bytes. Past this the client sends one copy, and the workers pass it on.
MEMORY_SHARE = 0.45  # of a worker's, since a shard is held twice while it is put together


@dataclass(frozen=True)
class ClusterRows:
    team: Team
    shards: Kept
    n_rows: int
    total_weight: float
    sample: Rows

    def __post_init__(self) -> None:
        if (needed := self.memory_needed) > self.team.memory:
            raise ClusterError(
                f"To hold its share of {self.n_rows:,} rows, each of the {self.team.size} Dask workers needs "
                f"{needed / 1e9:.2g} GB of memory, but one has {self.team.memory / 1e9:.2g} GB. "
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
        team, narrow = self.team, self.shards

        def widen(numbers: list[int]) -> list[Future]:
            shards = narrow.futures()
            return [team.submit(Rows.in_float64, shards[number], place=number) for number in numbers]

        return replace(self, shards=Kept(len(narrow), widen), sample=self.sample.in_float64())

    def task(self, engine: Engine, architecture: Architecture, loss: Loss) -> "ClusterTask":
        return ClusterTask(self, engine, architecture, loss)

    def round_length(self, architecture: Architecture, batch_size: int) -> int:
        return averaging.Pace.of(self.n_rows, len(self.shards), architecture, batch_size).round_length


class ClusterTask:
    def __init__(self, rows: ClusterRows, engine: Engine, architecture: Architecture, loss: Loss) -> None:
        self.rows, self.architecture, team = rows, architecture, rows.team
        threads = min(engine.n_jobs, team.threads) if engine.n_jobs and engine.n_jobs > 0 else team.threads
        bench = partial(Bench, engine_like(engine, threads), architecture, loss)
        self.benches = Kept(
            len(rows.shards), lambda numbers: [team.submit(bench, n, place=n) for n in numbers]
        )

    def loss(self, parameters: Array) -> float:
        return self.summed(partial(sum_over_rows, "loss"), parameters, parameters.nbytes)[0]

    def loss_and_gradient(self, parameters: Array) -> tuple[float, Array]:
        return self.summed(partial(sum_over_rows, "loss_and_gradient"), parameters, parameters.nbytes)

    def gauss_newton(self, parameters: Array) -> tuple[float, Array, Array]:
        return self.summed(partial(sum_over_rows, "gauss_newton"), parameters, parameters.nbytes)

    def stepper(self, descent: Descent) -> Stepper:
        pace = averaging.Pace.of(self.rows.n_rows, len(self.benches), self.architecture, descent.batch_size)
        return averaging.AveragingStepper(self, self.architecture, descent, pace)

    def in_use(self) -> AbstractContextManager[None]:
        return self.rows.team.room_for(self.rows.shards, self.rows.memory_needed)

    def summed(
        self,
        work: Callable[..., tuple[Any, ...]],
        argument: object,
        size: int,
        shards: Sequence[int] | None = None,
    ) -> tuple[Any, ...]:
        """Add up work(bench, shard, argument) over these shards or all, always in the same order.

        `size` is the argument's, in bytes.
        """
        team, places = self.rows.team, shards or range(len(self.benches))

        def attempt() -> tuple[Any, ...]:
            benches, rows = self.benches.futures(), self.rows.shards.futures()
            if size * len(places) > MOST_REPEATED:
                shared = team.send(argument, places[0])
                terms = [team.submit(work, benches[n], rows[n], shared, place=n) for n in places]
            else:
                # Dask would take a tuple apart and look through it, but leaves a function's insides alone.
                whole = partial(_with_last, work, argument)
                terms = [team.submit(whole, benches[n], rows[n], place=n) for n in places]
            while len(terms) > FAN_IN:
                terms = [team.submit(added, *terms[n : n + FAN_IN]) for n in range(0, len(terms), FAN_IN)]
            return added(*team.gather(terms))

        return team.persevere(attempt)


def _with_last(work: Callable[..., tuple[Any, ...]], last: object, *first: object) -> tuple[Any, ...]:
    return work(*first, last)
