"""From `Hyperparameters` to what builds a fit, and from a finished fit to its record."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module
from typing import Any, TypeAlias

import numpy as np
from numpy.random import RandomState

from bpnn.engines import make_engine
from bpnn.engines.interface import AnyRows, Engine, Rows
from bpnn.nn import optimizers
from bpnn.solvers import FULL_BATCH_SOLVERS, Solver, full_batch_solver
from bpnn.solvers.descent import GradientDescent
from bpnn.solvers.monitor import History, Limits, Monitor
from bpnn.solvers.objective import Cost
from bpnn.solvers.rprop import Rprop
from bpnn.storage.model_file import Description
from bpnn.support.arrays import Array
from bpnn.tabular.hyperparameters import Hyperparameters
from bpnn.tabular.model import TrainedNetwork
from bpnn.tabular.settings import Settings
from bpnn.tabular.targets import Target
from bpnn.tabular.training_data import TrainingData
from bpnn.training.builder import FitBuilder
from bpnn.training.checkpoints import CheckpointManager

Progress: TypeAlias = Callable[[Hyperparameters, History], None]
Trained: TypeAlias = tuple[list[TrainedNetwork], Sequence[Target]]  # networks, and their calibrated targets

WARM_UP, FADE_FROM, FADE_UNTIL = 0.05, 0.45, 0.85  # shares of the training
HEAD_START = 0.1  # of a time limit, before its clock counts: so a generous limit changes nothing
LEAST_WORK, LEAST_EPOCHS = 10**9, 40  # any time limit allows the smaller: operations, or epochs
CURVE_POINTS = 200


class Interrupted(KeyboardInterrupt):
    """Ctrl-C on its way up, with the best that the work which it ended had to show."""

    def __init__(self, result: Any) -> None:
        super().__init__()
        self.result = result

    @staticmethod
    def result_of(interrupt: KeyboardInterrupt) -> Any:
        return interrupt.result if isinstance(interrupt, Interrupted) else None


@dataclass(frozen=True)
class FitContext:
    """What a model's fits share: the user's settings, the time and the checkpoint."""

    settings: Settings
    progress: Progress | None
    checkpoints: CheckpointManager | None
    deadline: float = math.inf  # by `now`

    @classmethod
    def of(cls, settings: Settings, progress: Progress | None) -> "FitContext":
        if settings.max_time and (not settings.is_plain or settings.solver in FULL_BATCH_SOLVERS):
            import_module("scipy.optimize")  # or this would use up the time of a process's first model
        checkpoints = settings.checkpoint.manager() if settings.checkpoint else None
        context = cls(settings, progress, checkpoints)
        return replace(context, deadline=context.now() + (settings.max_time or math.inf))

    @property
    def engine(self) -> Engine:
        return make_engine(self.settings.device, self.settings.n_jobs)

    def now(self) -> float:
        """A job that resumes moves this clock on as it takes up the earlier work."""
        return self.checkpoints.clock() if self.checkpoints else time.perf_counter()

    def seconds(self, share: float = 1.0) -> float | None:
        """Return that share of the time that is left, or None if there is no limit."""
        return None if self.deadline == math.inf else max(share * (self.deadline - self.now()), 1e-6)

    def part(self, share: float) -> "FitContext":
        seconds = self.seconds(share)
        return self if seconds is None else replace(self, deadline=self.now() + seconds)


def fit_builder(
    params: Hyperparameters,
    data: TrainingData,
    training: AnyRows,
    validation: Rows | None,
    context: FitContext,
) -> FitBuilder:
    least = _least_epochs(params, training.n_rows)
    return FitBuilder(
        Cost(data.targets[0].loss, params.l2),
        training,
        Limits(params.epochs, max_time=context.seconds(), patience=params.patience, least_epochs=least),
        validation,
        data.targets[0].loss if data.n_rarest else data.targets[0].validation_loss,
        context.settings.device,
        context.checkpoints,
        progress=context.progress and partial(context.progress, params),
    )


def _least_epochs(params: Hyperparameters, n_rows: int) -> int:
    """A tight limit may be used up by start-up alone, and the network would then be left as it was drawn."""
    n_weights = params.architecture.n_parameters
    epoch = n_rows * n_weights * (min(n_weights, n_rows) if params.solver in ("lm", "br") else 6)
    return 0 if params.warm_start else min(LEAST_WORK // epoch, LEAST_EPOCHS)


def make_solver(params: Hyperparameters, rng: RandomState, settings: Settings, monitor: Monitor) -> Solver:
    rng = RandomState(rng.randint(2**31))
    if params.solver == "rprop" and params.warm_start:
        return Rprop(first_step=0.001)  # the usual one, taken by every weight at once, would undo the fit
    if params.learning_rate is None:
        return full_batch_solver(params.solver)

    def done(epochs: Array) -> Array:
        """Under a time limit the schedule keeps pace with the clock, so that it still runs to its end."""
        limit, least = monitor.limits.max_time, monitor.limits.least_epochs
        if not limit:
            return epochs / params.epochs
        clock = min(((time.perf_counter() - monitor.started) / limit - HEAD_START) / (1 - HEAD_START), 0.98)
        return np.maximum(epochs / params.epochs, np.minimum(clock, epochs / least) if least else clock)

    return GradientDescent(
        optimizers.adam(0.9, 0.95) if params.solver == "adam" else optimizers.sgd(0.9, nesterov=True),
        params.learning_rate,
        params.batch_size,
        shuffler=rng,
        dropout=params.dropout,
        dropout_seed=int(rng.randint(2**31)),
        schedule=lambda epochs: rising_then_falling(done(epochs)),
        dropout_schedule=lambda epochs: fading(done(epochs)),
        weight_decay=params.weight_decay,
        rate_factors=params.architecture.rate_factors(params.dtype),
        bf16=settings.precision == "bf16",
    )


def rising_then_falling(done: Array) -> Array:
    """Rise in a line to 1, then fall in a line to 0."""
    return np.minimum(0.02 + done / WARM_UP, 1.0) * (1 - done)


def fading(done: Array) -> Array:
    """End without dropout, whose noise would otherwise limit the fit to a smooth target."""
    return ((FADE_UNTIL - done) / (FADE_UNTIL - FADE_FROM)).clip(0, 1)


def best_epoch(history: History) -> int:
    errors = np.nan_to_num(history.validation, nan=np.inf)
    return int(errors.argmin()) + 1 if history.validation else history.epochs


def record_of(
    params: Hyperparameters, history: History, validation_rows: int, restarts: int = 1
) -> Description:
    shown = np.unique(np.linspace(0, history.epochs - 1, CURVE_POINTS).round().astype(int)).tolist()

    def thinned(values: list[float]) -> list[float]:
        return [float(f"{values[index]:.5g}") for index in shown] if values else []

    return {
        **{key: getattr(params, key) for key in ("solver", "learning_rate", "batch_size", "dropout", "l2")},
        "restarts": restarts,
        "epochs": history.epochs,
        "best_epoch": best_epoch(history),
        "stop_reason": history.stop_reason,
        "validation_rows": validation_rows,
        "curve": {
            "epoch": [index + 1 for index in shown],
            "loss": thinned(history.loss),
            "validation": thinned(history.validation),
        },
        "details": {key: float(value) for key, value in history.details.items() if math.isfinite(value)},
    }
