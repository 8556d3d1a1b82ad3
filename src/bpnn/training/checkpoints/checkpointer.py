"""One file for each fit of a job: the state of its solver and monitor at the end of an epoch.

A file holds JSON values with arrays among them, in safetensors. Reading one runs no code.
"""

import itertools
import json
import time
import warnings
import zlib
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from bpnn.errors import SettingError
from bpnn.solvers.monitor import Checkpointer, Monitor, State
from bpnn.support.arrays import Array, digest
from bpnn.support.files import replacing

INTERVAL = 2.0  # the fewest seconds between two saves of a fit
SAVING_SHARE = 0.01  # of the time, at most: a large state is saved less often
SUFFIX = ".safetensors"
ARRAY = "__array__"


class CheckpointManager:
    """Hands out the checkpointers of one model's fits. Ask for them in the same order in every run."""

    def __init__(self, folder: Path, name: str) -> None:
        self.folder, self.name, self.numbers = folder, name, itertools.count()
        self.started, self.has_warned = time.perf_counter(), False

    def next(self) -> Checkpointer:
        return _FileCheckpointer(self, next(self.numbers))

    def clock(self) -> float:
        """Return the seconds spent on the model, counting the earlier runs' work that has been taken up."""
        return time.perf_counter() - self.started

    def catch_up(self, clock: float) -> None:
        self.started = min(self.started, time.perf_counter() - clock)


class _FileCheckpointer(Checkpointer):
    path: Path
    due: float

    def __init__(self, manager: CheckpointManager, number: int) -> None:
        self.manager, self.number = manager, number

    def resume(self, monitor: Monitor) -> State:
        # Under a time limit a later run may plan other fits, so a fit is known by its start too.
        start = digest(monitor.parameters, np.array([float(monitor.limits.epochs)]))[:16]
        self.path = self.manager.folder / f"{self.manager.name}-{self.number}-{start}{SUFFIX}"
        self.due = time.perf_counter() + INTERVAL
        if (state := read_state(self.path)) is None:
            if self.path.exists():
                warnings.warn(f"{self.path} is damaged, so its network is trained again.", stacklevel=1)
            return {}
        _restore(monitor, state)
        self.manager.catch_up(state["clock"])
        return state["solver"]

    def save(self, monitor: Monitor, solver_state: Callable[[], State]) -> None:
        now = time.perf_counter()
        # An interrupted fit may stand in the middle of an epoch.
        unusable = monitor.interrupted or monitor.history.stop_reason == "diverged"
        if unusable or (monitor.running and now < self.due):
            return
        state = {**_state_of(monitor), "clock": self.manager.clock(), "solver": solver_state()}
        try:
            # Waiting for the disk would slow a job of many brief fits, and a power cut costs those little.
            write_state(self.path, state, durable=state["seconds"] >= INTERVAL)
        except SettingError as error:  # a full disk must not end the training that this is there to protect
            if not self.manager.has_warned:
                self.manager.has_warned = True
                warnings.warn(
                    f"The checkpoint is falling behind, but training goes on. {error}", stacklevel=1
                )
        self.due = now + max(INTERVAL, (time.perf_counter() - now) / SAVING_SHARE)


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


def write_state(path: Path, state: State, *, durable: bool = True) -> None:
    arrays: dict[str, Array] = {}

    def extract_array(value: Any) -> object:
        if isinstance(value, np.generic):
            return value.item()
        arrays[name := str(len(arrays))] = np.ascontiguousarray(value)
        return {ARRAY: name}

    text = json.dumps(state, default=extract_array)
    content = save(arrays, {"state": text, "crc32": _checksum(text, arrays)})
    with replacing(path, durable=durable) as temporary:
        temporary.write_bytes(content)


def read_state(path: Path) -> State | None:
    """Return None if the file is missing or damaged."""
    try:
        with safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (not a dict)
    except (FileNotFoundError, SafetensorError, TypeError):  # the last for a type that NumPy lacks
        return None
    text = metadata.get("state", "")
    if metadata.get("crc32") != _checksum(text, arrays):
        return None
    return json.loads(text, object_hook=lambda value: arrays[value[ARRAY]] if ARRAY in value else value)


def _checksum(text: str, arrays: Mapping[str, Array]) -> str:
    checksum = zlib.crc32(text.encode())
    for name, array in sorted(arrays.items()):
        checksum = zlib.crc32(array.data, zlib.crc32(f"{name}{array.dtype}{array.shape}".encode(), checksum))
    return str(checksum)
