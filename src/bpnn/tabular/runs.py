"""From a `Plan` to a fit that is ready to run, and from a finished fit to its record."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeAlias

import numpy as np
from numpy.random import RandomState

from bpnn.engines import make_engine
from bpnn.engines.interface import AnyRows, Engine, Rows
from bpnn.nn import optimizers
from bpnn.nn.layers import Architecture
from bpnn.nn.losses import Loss
from bpnn.solvers import Fit, Solver, full_batch_solver
from bpnn.solvers.descent import GradientDescent
from bpnn.solvers.monitor import History, Limits, Monitor
from bpnn.solvers.objective import Cost, Objective
from bpnn.solvers.rprop import Rprop
from bpnn.storage.model_file import Description
from bpnn.support.arrays import Array
from bpnn.tabular.hyperparameters import Plan
from bpnn.training.checkpoints import Journals

Progress: TypeAlias = Callable[[Plan, History], None]

WARM_UP, FADE_FROM, FADE_UNTIL = 0.05, 0.45, 0.85  # shares of the training
FREQUENCY_RATE, GAIN_RATE = 2.0, 12.0  # multiples of the learning rate
HEAD_START = 0.1  # of a time limit, before its clock counts: so a generous limit changes nothing
LEAST_WORK, LEAST_EPOCHS = 10**9, 40  # any time limit allows the smaller: operations, or epochs
CURVE_POINTS = 200


@dataclass(frozen=True)
class Budget:
    """The cores, the time, the watcher and the arithmetic that a model's fits share."""

    n_jobs: int | None = None
    deadline: float = math.inf  # by `now`
    progress: Progress | None = None
    bf16: bool = False
    device: str = "cpu"
    journals: Journals | None = None

    @property
    def engine(self) -> Engine:
        return make_engine(self.device, self.n_jobs)

    def now(self) -> float:
        """A job that resumes moves this clock on as it takes up the earlier work."""
        return self.journals.clock() if self.journals else time.perf_counter()

    def seconds(self, share: float = 1.0) -> float | None:
        """Return that share of the time that is left, or None if there is no limit."""
        return None if self.deadline == math.inf else max(share * (self.deadline - self.now()), 1e-6)

    def part(self, share: float) -> "Budget":
        seconds = self.seconds(share)
        return self if seconds is None else replace(self, deadline=self.now() + seconds)


def prepare(
    plan: Plan,
    parameters: Array,
    training: AnyRows,
    validation: Rows | None,
    rng: RandomState,
    budget: Budget,
) -> Fit:
    engine, architecture = budget.engine, plan.architecture
    loss = Loss("squared" if architecture.activations[-1] == "identity" else "cross_entropy")
    # Classes are judged by squared error too (the Brier score): cross-entropy turns up on a few
    # confident misses while accuracy is still rising.
    judge = Objective(engine, architecture, Cost(Loss("squared")), validation).value if validation else None
    least = _least_epochs(plan, training.n_rows)
    limits = Limits(plan.epochs, max_time=budget.seconds(), patience=plan.patience, least_epochs=least)
    report = partial(budget.progress, plan) if budget.progress else None
    journal = budget.journals.next() if budget.journals else None
    monitor = Monitor(parameters, limits, validate=judge, progress=report, journal=journal)
    solver = _solver(plan, RandomState(rng.randint(2**31)), monitor, budget.bf16)
    return Fit(Objective(engine, architecture, Cost(loss, plan.l2), training), solver, monitor)


def _least_epochs(plan: Plan, n_rows: int) -> int:
    """A tight limit may be used up by start-up alone, and the network would then be left as it was drawn."""
    n_weights = plan.architecture.n_parameters
    epoch = n_rows * n_weights * (min(n_weights, n_rows) if plan.solver in ("lm", "br") else 6)
    return 0 if plan.resumes else min(LEAST_WORK // epoch, LEAST_EPOCHS)


def _solver(plan: Plan, rng: RandomState, monitor: Monitor, bf16: bool) -> Solver:
    if plan.solver == "rprop" and plan.resumes:
        return Rprop(first_step=0.001)  # the usual one, taken by every weight at once, would undo the fit
    if plan.learning_rate is None:
        return full_batch_solver(plan.solver)

    def done(epochs: Array) -> Array:
        """Under a time limit the schedule keeps pace with the clock, so that it still runs to its end."""
        limit, least = monitor.limits.max_time, monitor.limits.least_epochs
        if not limit:
            return epochs / plan.epochs
        clock = min(((time.perf_counter() - monitor.started) / limit - HEAD_START) / (1 - HEAD_START), 0.98)
        return np.maximum(epochs / plan.epochs, np.minimum(clock, epochs / least) if least else clock)

    return GradientDescent(
        optimizers.adam(0.9, 0.95) if plan.solver == "adam" else optimizers.sgd(0.9, nesterov=True),
        plan.learning_rate,
        plan.batch_size,
        shuffler=rng,
        dropout=plan.dropout,
        dropout_seed=int(rng.randint(2**31)),
        schedule=lambda epochs: rising_then_falling(done(epochs)),
        dropout_schedule=lambda epochs: fading(done(epochs)),
        weight_decay=plan.weight_decay,
        rate_factors=_rate_factors(plan.architecture, plan.dtype),
        bf16=bf16,
    )


def rising_then_falling(done: Array) -> Array:
    """Rise in a line to 1, then fall in a line to 0."""
    return np.minimum(0.02 + done / WARM_UP, 1.0) * (1 - done)


def fading(done: Array) -> Array:
    """End without dropout, whose noise would otherwise limit the fit to a smooth target."""
    return ((FADE_UNTIL - done) / (FADE_UNTIL - FADE_FROM)).clip(0, 1)


def _rate_factors(architecture: Architecture, dtype: str) -> Array | None:
    if not architecture.embedding:
        return None
    factors = np.ones(architecture.n_parameters, dtype)
    parts = architecture.embedding_views(factors)
    parts.frequencies[:], parts.gains[:] = FREQUENCY_RATE, GAIN_RATE
    return factors


def best_epoch(history: History) -> int:
    errors = np.nan_to_num(history.validation, nan=np.inf)
    return int(errors.argmin()) + 1 if history.validation else history.epochs


def record_of(plan: Plan, history: History, validation_rows: int, restarts: int = 1) -> Description:
    kept = np.unique(np.linspace(0, history.epochs - 1, CURVE_POINTS).round().astype(int)).tolist()

    def thinned(values: list[float]) -> list[float]:
        return [float(f"{values[index]:.5g}") for index in kept] if values else []

    return {
        **{key: getattr(plan, key) for key in ("solver", "learning_rate", "batch_size", "dropout", "l2")},
        "restarts": restarts,
        "epochs": history.epochs,
        "best_epoch": best_epoch(history),
        "stop_reason": history.stop_reason,
        "validation_rows": validation_rows,
        "curve": {
            "epoch": [index + 1 for index in kept],
            "loss": thinned(history.loss),
            "validation": thinned(history.validation),
        },
        "details": {key: float(value) for key, value in history.details.items() if math.isfinite(value)},
    }
