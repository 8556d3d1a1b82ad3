"""Train from several starts side by side, and keep the best."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import TypeAlias

from bpnn.engines.threads import thread_limit
from bpnn.solvers import Fit
from bpnn.solvers.gauss_newton import memory_for
from bpnn.solvers.lm import LevenbergMarquardt
from bpnn.solvers.monitor import History
from bpnn.support.arrays import Array
from bpnn.training.executor import run_fits
from bpnn.training.loop import train

Rank: TypeAlias = tuple[bool, float]  # whether a fit diverged, and its error


def restarts(
    prepare: Callable[[int], Fit], count: int, n_jobs: int | None = None, *, into: Array | None = None
) -> Fit:
    """Train `prepare(0)` to `prepare(count - 1)`, and return the fit with the lowest validation error.

    Without validation rows the training cost decides, or br's evidence. A diverged fit wins only if all did.
    `prepare` is called in order, in this thread, so it may draw from one generator, and the result
    does not depend on `n_jobs`. The fits share the time limit. The winner's parameters are copied to
    `into`; on Ctrl-C, those of the best so far. Its history's details give its number as "start".
    """
    waiting = [prepare(0)]
    workers = min(count, thread_limit(n_jobs))
    if isinstance(waiting[0].solver, LevenbergMarquardt):
        needed, limit = memory_for(waiting[0].objective)
        workers = max(1, min(workers, int(limit // needed)))
    best: list[tuple[Rank, int, Fit]] = []  # at most one, so that memory does not grow with the count

    def start(number: int) -> Fit:
        fit = prepare(number) if number else waiting.pop()
        fit.monitor.history.details["start"] = number
        if (seconds := fit.monitor.limits.max_time) is not None:
            fit.monitor.limits = replace(fit.monitor.limits, max_time=seconds / math.ceil(count / workers))
        return fit

    def finish(number: int, fit: Fit, rank: Rank) -> None:
        best[:] = [min([*best, (rank, number, fit)])]

    try:
        run_fits(count, workers, start, _train_and_rank, finish)
    finally:
        if best and into is not None:
            into[:] = best[0][2].monitor.parameters
    return best[0][2]


def _train_and_rank(fit: Fit) -> Rank:
    monitor, history = fit.monitor, fit.monitor.history
    try:
        train(*fit)
        by_evidence = not monitor.validate and "log_evidence" in history.details
        if not (by_evidence or monitor.interrupted):  # Ctrl-C leaves no time for another pass over the rows
            return _rank(history, (monitor.validate or fit.objective.value)(monitor.parameters))
    except KeyboardInterrupt:
        if not monitor.interrupted:
            raise
    return rank_by(history)


def rank_by(history: History) -> Rank:
    """Rank a fit by its record alone."""
    if history.validation:
        return _rank(history, min(history.validation))
    if "log_evidence" in history.details:  # the lowest cost would be the start with the least penalty
        return _rank(history, -history.details["log_evidence"])
    return _rank(history, history.loss[-1] if history.loss else math.inf)


def _rank(history: History, error: float) -> Rank:
    return history.stop_reason == "diverged", math.inf if math.isnan(error) else error
