"""Online, minibatch and full-batch gradient descent, with SGD's or Adam's update rule."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from numpy.random import RandomState

from bpnn.engines.interface import Descent, Rows, StepLog, Steps
from bpnn.nn import dropout
from bpnn.nn.layers import aligned_copy, aligned_zeros
from bpnn.nn.optimizers import Optimizer
from bpnn.solvers.monitor import Monitor, State
from bpnn.solvers.objective import Objective
from bpnn.support.arrays import Array

PRECISIONS = ("bf16",)
LONGEST_CALL = 0.05  # seconds in the engine, between chances for Ctrl-C and progress
CALL_TO_COPYING, LONGEST_COPYING_CALL = 30, 2.0  # for an engine that copies the weights in every call
SHORTEST_CALL = 0.0005  # below this, Python's share of a call shows
MOST_STEPS = 32_768  # a call; keeps its log in the cache


@dataclass
class GradientDescent:
    """Keeps its moments, row order and step count, so a second `minimise` carries on from the first."""

    optimizer: Optimizer
    learning_rate: float
    batch_size: int | None = None  # None is all rows
    shuffler: RandomState | None = None
    dropout: float = 0.0
    dropout_seed: int = 0  # below 2**32
    # These map the epochs that this fit has done, with their fraction, to factors of the rate and of dropout.
    schedule: Callable[[Array], Array] | None = None
    dropout_schedule: Callable[[Array], Array] | None = None
    weight_decay: float = 0.0  # decoupled from the gradient, as in AdamW
    rate_factors: Array | None = field(default=None, repr=False)  # one a parameter
    bf16: bool = False
    # When progress stalls, divide the rate by 5 instead of stopping, until it is down to this.
    lowest_rate: float | None = None
    state: tuple[Array, ...] = field(default=(), repr=False)
    order: Array | None = field(default=None, repr=False)
    steps_taken: int = 0

    def minimise(self, objective: Objective, parameters: Array, monitor: Monitor) -> None:
        if saved := monitor.checkpointer.resume(monitor):
            self._restore(saved)
        if not monitor.running:
            return
        loop = _DescentLoop(self, objective, parameters, monitor)
        with objective.in_use(monitor.callback):
            while monitor.running:
                loop.advance()
                stalled = monitor.history.stop_reason in ("stalled", "validation")
                if stalled and self.lowest_rate is not None and self.learning_rate > self.lowest_rate:
                    self.learning_rate /= 5
                    monitor.reset_stalls()
                monitor.checkpointer.save(monitor, self._state)

    def _state(self) -> State:
        return {
            "moments": self.state,
            "order": self.order,
            "steps_taken": self.steps_taken,
            "learning_rate": self.learning_rate,
            "shuffler": self.shuffler and self.shuffler.get_state(legacy=False),
        }

    def _restore(self, saved: State) -> None:
        self.state, self.order = tuple(map(aligned_copy, saved["moments"])), saved["order"].copy()
        self.steps_taken, self.learning_rate = saved["steps_taken"], saved["learning_rate"]
        if self.shuffler:
            self.shuffler.set_state(saved["shuffler"])


class _DescentLoop:
    """Cuts a fit into engine calls of a good length. Where the cuts fall never changes the result."""

    def __init__(
        self, solver: GradientDescent, objective: Objective, parameters: Array, monitor: Monitor
    ) -> None:
        self.solver, self.objective, self.monitor = solver, objective, monitor
        rows, n_rows, cost = objective.rows, objective.rows.n_rows, objective.cost
        batch_size = min(solver.batch_size or n_rows, n_rows)
        self.in_memory = isinstance(rows, Rows)
        self.weighted = isinstance(rows, Rows) and rows.weight is not None
        self.round = 1 if isinstance(rows, Rows) else rows.round_length(objective.architecture, batch_size)
        self.n_batches = -(-n_rows // batch_size)
        if len(solver.state) != (n_state := solver.optimizer.n_state):
            solver.state = tuple(aligned_zeros(len(parameters), parameters.dtype) for _ in range(n_state))
        if solver.order is None or len(solver.order) != n_rows * self.in_memory:
            solver.order = np.arange(n_rows * self.in_memory, dtype=np.uint32)
        self.descent = Descent(
            parameters,
            solver.optimizer,
            solver.state,
            batch_size,
            solver.order,
            solver.shuffler if self.n_batches > 1 else None,  # one batch is the same in any order
            decay=0.0 if cost.l2_per_batch else cost.l2 / objective.total_weight,
            batch_decay=cost.l2 if cost.l2_per_batch else 0.0,
            drops=bool(solver.dropout),
            shrinks=bool(solver.weight_decay),
            rate_factors=solver.rate_factors,
            bf16=solver.bf16,
            measure_epochs=monitor.limits.goal is not None,
        )
        self.stepper = objective.task.stepper(self.descent)
        # An epoch's loss is the mean of its batches' costs, each counted by its rows.
        self.shares = np.full(self.n_batches, batch_size / n_rows)
        self.shares[-1] = (n_rows - batch_size * (self.n_batches - 1)) / n_rows
        self.most_steps = min(1024, MOST_STEPS)  # until the guess below has been put right
        self.step_seconds = 3e-7 + 1e-10 * len(parameters) * (batch_size + 20)

    def advance(self) -> None:
        monitor = self.monitor
        epochs = 1 if monitor.watches_every_epoch else self._steps_in(self._longest_call) // self.n_batches
        if epochs <= 1 or not self.in_memory:
            self._one_epoch()
            return
        # Tiny epochs run past the point where a rule might stop the fit; if one does, they are replayed.
        speculative_seconds = max(SHORTEST_CALL, monitor.history.seconds / 16)
        speculative = max(monitor.certain_epochs, self._steps_in(speculative_seconds) // self.n_batches)
        epochs, first = int(min(epochs, speculative, monitor.epochs_left)), monitor.history.epochs
        rewind = self._save_point() if epochs > monitor.certain_epochs else None
        log = self._steps(first, 0, epochs * self.n_batches)
        losses = (self._costs(log).reshape(epochs, -1) * self.shares).sum(axis=1).tolist()
        counted = monitor.record_many(losses, self._costs_after(log))
        if counted < epochs and rewind:
            rewind()
            self._steps(first, 0, counted * self.n_batches)

    def _one_epoch(self) -> None:
        """Take as many calls as it needs. The time limit may cut it short."""
        costs, done = np.empty(self.n_batches), 0
        while True:
            count = min(self._steps_in(self._longest_call), self.n_batches - done)
            log = self._steps(self.monitor.history.epochs, done, count)
            costs[done : done + count] = self._costs(log)
            done += count
            if done == self.n_batches:
                self.monitor.record_many([float((costs * self.shares).sum())], self._costs_after(log))
                return
            self.monitor.running_loss = float(costs[done - count : done].mean())
            if self.monitor.seconds_left <= 0:
                self.monitor.record(float(costs[:done].mean()), np.inf)
                return

    @property
    def _longest_call(self) -> float:
        copying: float = getattr(self.stepper, "seconds_copying", 0.0)
        return max(LONGEST_CALL, min(CALL_TO_COPYING * copying, LONGEST_COPYING_CALL))

    def _steps_in(self, seconds: float) -> int:
        steps = min(int(min(seconds, self.monitor.seconds_left) / self.step_seconds), self.most_steps)
        return max(1, steps // self.round) * self.round

    def _steps(self, epoch: int, first_batch: int, count: int) -> StepLog:
        solver, started = self.solver, time.perf_counter()
        rates, first = np.full(count, solver.learning_rate, float), epoch * self.n_batches + first_batch
        if solver.schedule or solver.dropout_schedule:
            epochs = np.arange(first, first + count) / self.n_batches
        if solver.schedule:
            rates *= solver.schedule(epochs)
        shrink = solver.weight_decay * rates if solver.weight_decay else None
        shares = keys = None
        if solver.dropout:
            factors = solver.dropout_schedule(epochs) if solver.dropout_schedule else np.ones(count)
            shares = solver.dropout * factors
            keys = dropout.step_keys(solver.dropout_seed, solver.steps_taken, count)
        steps = Steps(solver.optimizer.step_sizes(rates, solver.steps_taken), shrink, shares, keys)
        solver.steps_taken += count
        log = self.stepper(first_batch, steps)
        self.step_seconds = max(time.perf_counter() - started, 1e-6) / count
        self.most_steps = MOST_STEPS
        return log

    def _costs(self, log: StepLog) -> Array:
        costs = self.objective.from_sums(log.loss, log.weight, log.squares)
        return np.where(log.weight == 0, 0.0, costs) if self.weighted else costs

    def _costs_after(self, log: StepLog) -> list[float] | None:
        if not self.descent.measure_epochs:
            return None
        ends = slice((len(log.loss) - 1) % self.n_batches, None, self.n_batches)
        total = self.objective.total_weight
        return self.objective.from_sums(log.loss_after[ends], total, log.squares_after[ends]).tolist()

    def _save_point(self) -> Callable[[], None]:
        """Return a function that puts everything back as it is now."""
        descent, steps_taken = self.descent, self.solver.steps_taken
        saved = [(array, array.copy()) for array in (descent.parameters, descent.order, *descent.state)]
        random_state = descent.shuffler.get_state(legacy=False) if descent.shuffler else {}

        def rewind() -> None:
            self.solver.steps_taken = steps_taken
            for array, copy in saved:
                array[:] = copy
            if descent.shuffler:
                descent.shuffler.set_state(random_state)

        return rewind
