"""The record of a fit, and the rules that end it. Solvers report each epoch here."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from bpnn.support.arrays import Array

State: TypeAlias = dict[str, Any]  # JSON's values, with arrays among them

STOP_REASONS = {
    "goal": "the cost reached the goal",
    "epoch_limit": "the epoch limit was reached",
    "time_limit": "the time limit was reached",
    "stalled": "the cost stopped improving",
    "validation": "the validation error stopped improving",
    "callback": "the callback asked to stop",
    "diverged": "the cost or the weights became infinite or NaN",
    "min_gradient": "the gradient vanished",
    "no_step": "no step lowers the cost any further",
    "line_search": "the line search found no lower cost",
    "evaluation_limit": "the limit on evaluations of the cost was reached",
    "interrupted": "training was interrupted",
}


@dataclass
class History:
    """What happened in training. An epoch is one pass over the rows, or one iteration of a solver."""

    loss: list[float] = field(default_factory=list)
    validation: list[float] = field(default_factory=list)  # after each epoch; lower is better
    stop_reason: str = ""  # a key of STOP_REASONS
    seconds: float = 0.0
    details: dict[str, float] = field(default_factory=dict)  # figures particular to the solver

    @property
    def epochs(self) -> int:
        return len(self.loss)

    def __repr__(self) -> str:
        cost = f", cost {self.loss[-1]:.6g}" if self.loss else ""
        return f"<History: {self.epochs} epochs{cost}; {STOP_REASONS.get(self.stop_reason, 'running')}>"


@dataclass(frozen=True)
class Limits:
    epochs: int
    goal: float | None = None  # for J over all rows at the end of an epoch
    max_time: float | None = None  # seconds
    # Stop after this many epochs in a row that do not beat the best by `tolerance`: on the validation
    # error if there is one, else on the cost.
    patience: float = math.inf
    tolerance: float = 0.0
    least_epochs: int = 0  # that `max_time` allows, however long they take


@dataclass
class Best:
    """The best epoch so far. Hand it to the next fit to carry on where this one stopped."""

    value: float = math.inf
    stalls: int = 0
    parameters: Array | None = None  # stored only under validation
    details: dict[str, float] = field(default_factory=dict)  # the history's, at those parameters


class Checkpointer:
    """Where a fit leaves its state, for a later process to take up. This one saves nothing."""

    def resume(self, monitor: "Monitor") -> State:
        """Put the monitor and its parameters back as they were last saved, and return the solver's state.

        That is empty for a new fit. A fit that had finished is no longer `running`.
        """
        return {}

    def save(self, monitor: "Monitor", solver_state: Callable[[], State]) -> None:
        """Save, if it is time to. A solver calls this between epochs, and after its last."""


@dataclass(eq=False, repr=False)
class Monitor:
    """Watches `parameters`, which the solver keeps current whenever it reports an epoch."""

    parameters: Array
    limits: Limits
    validate: Callable[[Array], float] | None = None
    callback: Callable[[History], object] | None = None  # after every epoch; True stops the fit
    # After every report, which may cover many epochs, so it costs no speed.
    progress: Callable[[History], None] | None = None
    checkpointer: Checkpointer = field(default_factory=Checkpointer)
    best: Best = field(default_factory=Best)

    def __post_init__(self) -> None:
        self.history = History()
        self.started = time.perf_counter()
        self.running_loss: float | None = None  # of a long epoch, before it has ended
        self.interrupted = False  # another thread may set it, to end the fit as if its time were up

    @property
    def running(self) -> bool:
        return not self.history.stop_reason

    @property
    def epochs_left(self) -> int:
        return self.limits.epochs - len(self.history.loss)

    @property
    def watches_every_epoch(self) -> bool:
        return self.validate is not None or self.callback is not None

    @property
    def certain_epochs(self) -> float:
        """How many more epochs will run whatever their costs, short of divergence."""
        return 1 if self.limits.goal is not None else max(1, self.limits.patience - self.best.stalls)

    @property
    def seconds_left(self) -> float:
        limit = self.limits.max_time
        if limit is None or len(self.history.loss) < self.limits.least_epochs:
            limit = math.inf
        return 0.0 if self.interrupted else limit - (time.perf_counter() - self.started)

    def restart_clock(self) -> None:
        """Count no time since the last epoch was recorded."""
        self.started = time.perf_counter() - self.history.seconds

    def stop(self, reason: str) -> None:
        """End the fit, unless a rule has ended it already."""
        self.history.stop_reason = self.history.stop_reason or reason

    def reset_stalls(self) -> None:
        self.best.stalls, self.history.stop_reason = 0, ""
        self._check_limits()

    def record(self, loss: float, cost_after: float | None = None) -> None:
        """Report one epoch. `cost_after` is J at the present parameters, if that is not `loss`."""
        self.record_many([loss], None if cost_after is None else [cost_after])

    def record_start(self, cost: float, reason: str) -> None:
        """Report that a solver can make no iteration, so that no history is left without a cost."""
        goal = self.limits.goal
        if math.isfinite(cost) and (goal is None or cost > goal):
            self.stop(reason)
        self.record(cost)

    def record_many(self, losses: Sequence[float], costs_after: Sequence[float] | None = None) -> int:
        """Report epochs up to the one that ends the fit, and return how many that was."""
        count = self._apply_rules(losses, costs_after or losses)
        self.history.loss += losses[:count]
        self.history.seconds = time.perf_counter() - self.started
        if self.progress:
            self.progress(self.history)
        if self.callback and self.history.stop_reason != "diverged":
            answer = self.callback(self.history)
            # A lambda that logs or plots returns whatever its last call does, which is no request to stop.
            if isinstance(answer, bool | np.bool_) and answer:
                self.stop("callback")
        self._check_limits()
        return count

    def _apply_rules(self, losses: Sequence[float], costs_after: Sequence[float]) -> int:
        best, patience, tolerance = self.best, self.limits.patience, self.limits.tolerance
        goal = -math.inf if self.limits.goal is None else self.limits.goal
        validate, infinity, count = self.validate, math.inf, 0
        for loss, cost_after in zip(losses, costs_after, strict=True):
            count += 1
            value = loss
            if validate:
                value = validate(self.parameters)
                self.history.validation.append(value)
            if not -infinity < loss < infinity:
                self.stop("diverged")
                break
            best.stalls = best.stalls + 1 if value > best.value - tolerance else 0
            if value < best.value:
                best.value = value
                if validate:
                    best.parameters, best.details = self.parameters.copy(), self.history.details.copy()
            if cost_after <= goal:
                self.stop("goal")
                break
            if best.stalls >= patience:
                self.stop("validation" if validate else "stalled")
                break
        return count

    def _check_limits(self) -> None:
        if self.epochs_left <= 0:
            self.stop("epoch_limit")
        elif self.seconds_left <= 0:
            self.stop("interrupted" if self.interrupted else "time_limit")
