"""SGD and Adam on shards: in each round the workers take steps of their own, and their ends are averaged.

The workers divide each batch among them, not the steps. With 1/K of the steps each, K workers would get
only 1/K of the way, and a rate K times as high may diverge.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from bpnn.distributed.worker import Round, take_steps
from bpnn.engines.interface import Descent, StepLog, Steps
from bpnn.engines.textbook import update
from bpnn.nn import optimizers
from bpnn.nn.layers import Architecture
from bpnn.streaming.sums import measure_epoch
from bpnn.support.arrays import Array

# A worker's steps on fewer rows, or on a smaller share of the batch, would be too noisy for the rate.
SMALLEST_BATCH, MOST_AT_ONCE = 32, 8
# A worker's round must outweigh both the messages' delay and their size, which grows with the weights.
ROUND_WORK, ROUND_ROWS = 4e9, 32_000  # rows times weights; rows
ROW_WORK = 200  # what a row costs beside its weights
# Networks that have drifted far apart average to a useless one. These limit a round: the steps of all the
# workers together, and under Adam the sum of a worker's squared step sizes, which is a weight's variance.
MOST_STEPS, MOST_DRIFT = 1000, 0.01
LARGE_BATCH, FEW_BATCHES = 500, 32  # an epoch of a few large batches can afford a round for each
# At a rate of -1 its state is the gradient.
GRADIENT = optimizers.Optimizer(optimizers.momentum_step, 1, (0.0,))

_numbers = itertools.count()


class ShardedTask(Protocol):
    def loss(self, parameters: Array) -> float: ...

    def summed(
        self, work: Callable[..., Any], argument: object, size: int, shards: Sequence[int] | None = None
    ) -> tuple[Any, ...]: ...


class RoundSchedule(NamedTuple):
    """How the steps of an epoch on one machine become the workers' steps."""

    n_rows: int
    n_batches: int
    round_length: int
    # The shards that work at once: where a batch is too small to divide among all, they take turns.
    # With no groups there are no local steps: the client takes each one, from the workers' gradients.
    groups: list[range]
    local_batch: int
    local_batches: int  # in the largest shard

    @classmethod
    def of(cls, n_rows: int, n_shards: int, architecture: Architecture, batch_size: int) -> "RoundSchedule":
        n_batches, largest = -(-n_rows // batch_size), -(-n_rows // n_shards)
        if n_batches == 1 or (n_batches <= FEW_BATCHES and batch_size > LARGE_BATCH):
            local_batch = -(-batch_size // n_shards)
            return cls(n_rows, n_batches, 1, [], local_batch, -(-largest // local_batch))
        n_groups = -(-n_shards // min(max(batch_size // SMALLEST_BATCH, 1), MOST_AT_ONCE))
        groups = [range(first, n_shards, n_groups) for first in range(n_groups)]
        local_batch = min(batch_size // len(groups[0]), largest)
        local_batches = -(-largest // local_batch)
        steps = max(ROUND_WORK / (architecture.n_parameters + ROW_WORK), ROUND_ROWS) / local_batch
        if len(groups[0]) > 1:
            steps = min(steps, MOST_STEPS / len(groups[0]))
        n_rounds = math.ceil(local_batches / max(steps, 1))
        return cls(n_rows, n_batches, -(-n_batches // n_rounds), groups, local_batch, local_batches)


class AveragingStepper:
    """The workers get the parameters and the optimizer's state anew in each round, so any can be replaced."""

    def __init__(
        self, task: ShardedTask, architecture: Architecture, descent: Descent, schedule: RoundSchedule
    ) -> None:
        self.task, self.architecture, self.descent, self.schedule = task, architecture, descent, schedule
        self.penalised, self.number = architecture.penalised(), next(_numbers)
        self.seed: int | None = None
        self.local = descent._replace(
            parameters=np.empty(0),
            state=(),
            order=np.empty(0),
            shuffler=None,
            batch_size=schedule.local_batch,
            batch_decay=descent.batch_decay * schedule.local_batch / descent.batch_size,
            measure_epochs=False,
        )

    def __call__(self, first_batch: int, steps: Steps) -> StepLog:
        """The steps of a round share its loss, by their rows."""
        descent, schedule, count = self.descent, self.schedule, len(steps.size)
        if first_batch == 0 and descent.shuffler is not None:
            self.seed = int(descent.shuffler.randint(2**31))
        log = StepLog(*np.zeros((len(StepLog._fields), count)))
        rows = np.minimum(
            schedule.n_rows - (first_batch + np.arange(count)) * descent.batch_size, descent.batch_size
        )
        for start in range(0, count, schedule.round_length):
            span = slice(start, start + schedule.round_length)
            take = self._round if schedule.groups else self._exact_step
            loss, weight, squares = take(first_batch + start, steps.take(span))
            log.loss[span], log.weight[span] = np.outer([loss, weight], rows[span] / rows[span].sum())
            log.squares[span] = squares / (weight or 1.0)
        if descent.measure_epochs and first_batch + count == schedule.n_batches:
            measure_epoch(log, self.task.loss, self.architecture, descent.parameters)
        return log

    def _round(self, first_batch: int, steps: Steps) -> Array:
        descent, schedule, count = self.descent, self.schedule, len(steps.size)
        first, end = (
            n * schedule.local_batches // schedule.n_batches for n in (first_batch, first_batch + count)
        )
        nearest = np.linspace(0, count, len(schedule.groups) * (end - first), endpoint=False).astype(int)
        if count > 1 and end - first > 1 and self._drift(steps) > MOST_DRIFT:
            halves = (0, slice(count // 2)), (count // 2, slice(count // 2, None))
            return sum((self._round(first_batch + n, steps.take(half)) for n, half in halves), np.zeros(3))
        totals, arrays = np.zeros(3), (descent.parameters, *descent.state)
        for shards, numbers in zip(schedule.groups, np.split(nearest, len(schedule.groups)), strict=True):
            local, start = self._scaled(steps.take(numbers), len(shards)), np.stack(arrays)
            work = Round(self.number, self.local, start, self.seed, first, local)
            loss, weight, squares, moves = self.task.summed(take_steps, work, start.nbytes, shards)
            totals += loss, weight, squares
            for values, move in zip(arrays, moves, strict=True):
                values += move / (weight or 1.0)  # these shards may all lack the epoch's last batch
        return totals

    def _drift(self, steps: Steps) -> float:
        groups = self.schedule.groups
        if self.descent.optimizer.formula is not optimizers.adam_step or len(groups[0]) == 1:
            return 0.0
        return float(np.square(self._scaled(steps, len(groups[0])).size).sum()) / len(groups)

    def _scaled(self, steps: Steps, n_workers: int) -> Steps:
        """Make the workers' steps go as far, on average, as those that they stand for."""
        batch, local_batch = self.descent.batch_size, self.schedule.local_batch
        size = share = n_workers * local_batch / batch  # short of 1 where the batch does not divide evenly
        if self.descent.optimizer.formula is optimizers.adam_step:
            # Adam divides by the gradient's root mean square. That is mostly noise, so it goes as 1/√rows.
            size *= math.sqrt(batch / local_batch)
        return steps._replace(
            size=size * steps.size, shrink=None if steps.shrink is None else share * steps.shrink
        )

    def _exact_step(self, batch: int, step: Steps) -> Array:
        """Take the step of one machine, to rounding. Only a stepper gives the gradient under dropout."""
        descent, w = self.descent, self.descent.parameters
        batch = min(batch, self.schedule.local_batches - 1)  # shares are rounded up, so they may end early
        local = self.local._replace(optimizer=GRADIENT, shrinks=False, rate_factors=None, batch_decay=0.0)
        start = np.stack([w, np.zeros_like(w)])
        backwards = step._replace(size=np.full(1, -1.0), shrink=None)
        work = Round(self.number, local, start, self.seed, batch, backwards)
        loss, weight, _, (_, total) = self.task.summed(take_steps, work, start.nbytes)
        decaying = self.penalised * w
        update(descent, (total + descent.batch_decay * decaying) / weight, self.penalised, step, 0)
        return np.array([loss, weight, weight * np.square(decaying, dtype=float).sum()])
