"""The one way every kind of model trains: a solver minimises an objective under a monitor."""

import time
from typing import NamedTuple

import numpy as np

from bpnn.errors import DivergenceError
from bpnn.solvers import Solver
from bpnn.solvers.monitor import History, Monitor
from bpnn.solvers.objective import Objective
from bpnn.support.arrays import Array, all_finite


def train(objective: Objective, solver: Solver, monitor: Monitor) -> History:
    """Train `monitor.parameters` in place, and leave them usable however the fit ends.

    They end as the best under validation; else as the last; or, if training diverged, as they began.
    A goal that is reached keeps the weights that reached it.
    """
    parameters, history = monitor.parameters, monitor.history
    start = parameters.copy()
    try:
        with np.errstate(all="ignore"):  # overflow is reported once, as divergence
            solver.minimise(objective, parameters, monitor)
    except KeyboardInterrupt:
        history.stop_reason = "interrupted"
        raise
    finally:
        if not all_finite(parameters):
            history.stop_reason = "diverged"
        if monitor.best.parameters is not None and history.stop_reason != "goal":
            parameters[:] = monitor.best.parameters
            history.details.update(monitor.best.details)
        elif history.stop_reason == "diverged":
            parameters[:] = start
        history.seconds = time.perf_counter() - monitor.started
    return history


class Snapshot(NamedTuple):
    parameters: Array
    history: History


def snapshot(monitor: Monitor) -> Snapshot | None:
    """Copy the best of a fit that may still be running on another thread. None if it has learned nothing."""
    history, best = monitor.history, monitor.best
    loss = history.loss[:] or ([] if monitor.running_loss is None else [monitor.running_loss])
    parameters = (monitor.parameters if best.parameters is None else best.parameters).copy()
    if not loss or history.stop_reason == "diverged" or not all_finite(parameters):
        return None
    validation, details = history.validation[: len(loss)], history.details | best.details
    reason = history.stop_reason or "interrupted"
    return Snapshot(parameters, History(loss, validation, reason, history.seconds, details))


def check_not_diverged(history: History, learning_rate: float | None) -> None:
    if history.stop_reason != "diverged":
        return
    at_rate = "" if learning_rate is None else f" with learning rate {learning_rate:g}"
    remedy = "Scale" if learning_rate is None else "Lower the learning rate, and scale"
    raise DivergenceError(
        f"Training diverged in epoch {max(history.epochs, 1)}{at_rate}: the cost or the weights became "
        f"infinite or NaN. {remedy} inputs and targets to about 1 in size."
    )
