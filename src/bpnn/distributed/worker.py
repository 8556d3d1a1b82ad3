"""What runs on a worker: the engine, on that worker's shard of the rows."""

import threading
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from bpnn.engines.interface import Descent, Engine, Rows, Stepper, Steps, Task
from bpnn.engines.textbook import TextbookEngine
from bpnn.nn.layers import Architecture, aligned_zeros
from bpnn.nn.losses import Loss
from bpnn.support.arrays import Array


class Round(NamedTuple):
    """Steps for every worker to take from the same start."""

    stepper: int  # tells one `descent` from another
    descent: Descent  # without its parameters, state, order and shuffler
    start: Array  # (1 + optimizer.n_state, parameters): the parameters, then the state
    seed: int | None  # of this epoch's order; None keeps the rows as they are
    first_batch: int
    steps: Steps


class ShardRunner:
    """Keeps the engine's task and stepper from round to round. They never change a result, only its speed.

    Dask holds it as a task's result, so it goes when the client lets go of it.
    """

    def __init__(self, engine: Callable[[], Engine], architecture: Architecture, loss: Loss, shard: int):
        self.engine, self.architecture, self.loss, self.shard = engine, architecture, loss, shard
        self.lock = threading.Lock()  # a call that the client gave up may still be running
        self._rows: Rows | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return ShardRunner, (self.engine, self.architecture, self.loss, self.shard)

    def task(self, rows: Rows) -> Task:
        if rows is not self._rows:
            self._task = self.engine().task(self.architecture, self.loss, rows)
            self._rows, self._stepper_number = rows, -1
        return self._task

    def ready_for(self, rows: Rows, work: Round) -> tuple[Descent, Stepper]:
        task = self.task(rows)
        if work.stepper != self._stepper_number:
            parameters, *state = (aligned_zeros(len(values), values.dtype) for values in work.start)
            order = np.arange(rows.n_rows, dtype=np.uint32)
            size = min(work.descent.batch_size, rows.n_rows)
            self._descent = work.descent._replace(
                parameters=parameters, state=tuple(state), order=order, batch_size=size
            )
            self._stepper, self._stepper_number = task.stepper(self._descent), work.stepper
            self._seed: int | None = None
        descent = self._descent
        if work.seed != self._seed:
            descent.order[:] = np.random.default_rng([work.seed or 0, self.shard]).permutation(rows.n_rows)
            self._seed = work.seed
        for own, given in zip((descent.parameters, *descent.state), work.start, strict=True):
            own[:] = given
        return descent, self._stepper


def sum_over_rows(method: str, parameters: Array, runner: ShardRunner, rows: Rows) -> tuple[Any, ...]:
    """Call the task's method of that name."""
    with runner.lock:
        sums = getattr(runner.task(rows), method)(parameters)
        return (sums,) if method == "loss" else (sums[0], *(array.copy() for array in sums[1:]))


def take_steps(work: Round, runner: ShardRunner, rows: Rows) -> tuple[float, float, float, Array]:
    """Return the loss and the weight of the rows that were seen; and that weight times Σ w² and the move."""
    with runner.lock:
        descent, stepper = runner.ready_for(rows, work)
        # A shard with a row fewer may lack the epoch's last batch.
        count = -(-rows.n_rows // descent.batch_size) - work.first_batch
        steps = work.steps.take(slice(count))
        if not len(steps.size):
            return 0.0, 0.0, 0.0, np.zeros_like(work.start)
        if steps.dropout_key is not None:  # the engine adds a row's number, which other shards have too
            offset = np.uint32(runner.shard * 0x9E3779B9 % 2**32)
            steps = steps._replace(dropout_key=steps.dropout_key + offset)
        with runner.task(rows).in_use(), np.errstate(all="ignore"):
            log = stepper(work.first_batch, steps)
            weight = float(log.weight.sum())
            moved = np.stack([descent.parameters, *descent.state]) - work.start
            return float(log.loss.sum()), weight, float((log.weight * log.squares).sum()), weight * moved


def engine_like(engine: Engine, n_jobs: int | None) -> Callable[[], Engine]:
    """A worker makes its own engine, since it may have another kind of processor."""
    kind: Callable[..., Engine] = type(engine)
    return kind if isinstance(engine, TextbookEngine) else partial(kind, n_jobs)
