"""One file for each fit of a job: the state of its solver and monitor at the end of an epoch."""

import itertools
import time
import warnings
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from bpnn.errors import SettingError
from bpnn.solvers.monitor import Evaluate, Journal, Monitor, State
from bpnn.support.arrays import digest
from bpnn.training.checkpoints.evaluations import EvaluationLog
from bpnn.training.checkpoints.storage import SUFFIX, read_state, write_state

INTERVAL = 2.0  # the fewest seconds between two saves of a fit
SAVING_SHARE = 0.01  # of the time, at most: a large state is saved less often


class Journals:
    """Those of one model. Ask for them in the same order in every run."""

    def __init__(self, folder: Path, name: str) -> None:
        self.folder, self.name, self.numbers = folder, name, itertools.count()
        self.started, self.has_warned = time.perf_counter(), False

    def next(self) -> Journal:
        return _FileJournal(self, next(self.numbers))

    def clock(self) -> float:
        """Return the seconds spent on the model, counting the earlier runs' work that has been taken up."""
        return time.perf_counter() - self.started

    def catch_up(self, clock: float) -> None:
        self.started = min(self.started, time.perf_counter() - clock)

    def write(self, path: Path, state: State, durable: bool) -> bool:
        """A full disk must not end the training that the checkpoint is there to protect."""
        try:
            write_state(path, state, durable=durable)
        except SettingError as error:
            if not self.has_warned:
                self.has_warned = True
                warnings.warn(
                    f"The checkpoint is falling behind, but training goes on. {error}", stacklevel=1
                )
            return False
        return True


class _FileJournal(Journal):
    path: Path
    due: float

    def __init__(self, journals: Journals, number: int) -> None:
        self.journals, self.number = journals, number
        self.log: EvaluationLog | None = None

    def resume(self, monitor: Monitor) -> State:
        # Under a time limit a later run may plan other fits, so a fit is known by its start too.
        start = digest(monitor.parameters, np.array([float(monitor.limits.epochs)]))[:16]
        self.path = self.journals.folder / f"{self.journals.name}-{self.number}-{start}{SUFFIX}"
        self.due = time.perf_counter() + INTERVAL
        if (state := read_state(self.path)) is None:
            if self.path.exists():
                warnings.warn(f"{self.path} is damaged, so its network is trained again.", stacklevel=1)
            return {}
        _restore(monitor, state)
        self.journals.catch_up(state["clock"])
        return state["solver"]

    def keep(self, monitor: Monitor, solver_state: Callable[[], State]) -> None:
        now = time.perf_counter()
        # An interrupted fit may stand in the middle of an epoch.
        if (monitor.running and now < self.due) or monitor.interrupted:
            return
        if monitor.history.stop_reason == "diverged":
            return
        if self.log and monitor.running:
            self.log.flush()
        state = {**_state_of(monitor), "clock": self.journals.clock(), "solver": solver_state()}
        # Waiting for the disk would slow a job of many brief fits, and a power cut costs those little.
        written = self.journals.write(self.path, state, durable=state["seconds"] >= INTERVAL)
        if self.log and written and not monitor.running:
            self.log.delete()
        self.due = now + max(INTERVAL, (time.perf_counter() - now) / SAVING_SHARE)

    def remembering(self, evaluate: Evaluate) -> Evaluate:
        self.log = EvaluationLog(self.path, evaluate, self.journals.write)
        return self.log


def _state_of(monitor: Monitor) -> State:
    history = monitor.history
    return {
        "parameters": monitor.parameters,
        "loss": np.array(history.loss, float),
        "validation": np.array(history.validation, float),
        "stop_reason": history.stop_reason,
        "details": history.details,
        "best": vars(monitor.best),
        "seconds": time.perf_counter() - monitor.started,
        "max_time": monitor.limits.max_time,  # its share of the job's
    }


def _restore(monitor: Monitor, state: State) -> None:
    history = monitor.history
    monitor.parameters[:] = state["parameters"]
    history.loss, history.validation = state["loss"].tolist(), state["validation"].tolist()
    history.stop_reason, history.seconds = state["stop_reason"], state["seconds"]
    history.details.update(state["details"])
    vars(monitor.best).update(state["best"])
    monitor.limits = replace(monitor.limits, max_time=state["max_time"])
    monitor.restart_clock()
