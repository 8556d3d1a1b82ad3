import itertools
import math
import multiprocessing
import os
import signal

import numpy as np
import pandas as pd
import pytest

from bpnn.solvers.monitor import Monitor
from bpnn.training.checkpoints import checkpointer


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "checkpoint"


@pytest.fixture
def eager(monkeypatch):
    """Save at every chance, and do not wait for the disk."""
    monkeypatch.setattr(checkpointer, "INTERVAL", 0.0)
    monkeypatch.setattr(checkpointer, "SAVING_SHARE", math.inf)
    monkeypatch.setattr(os, "fsync", lambda _: None)


@pytest.fixture
def killed(monkeypatch):
    """Return a function that runs a job in another process, and ends that with SIGKILL after some saves.

    By default lbfgs is saved only when it ends, as a brief fit is, since it would resume with other steps.
    """
    if not hasattr(os, "fork"):
        pytest.skip("needs fork and SIGKILL")

    def doomed(job, saves, within_lbfgs):
        checkpointer.INTERVAL, checkpointer.SAVING_SHARE, os.fsync = 0.0, math.inf, lambda _: None
        write, count = checkpointer.write_state, itertools.count(1)

        def write_then_die(path, state, durable):
            if "evaluations" in state["solver"] and not within_lbfgs:
                return
            write(path, state, durable=durable)
            if next(count) == saves:
                os.kill(os.getpid(), signal.SIGKILL)

        checkpointer.write_state = write_then_die
        job()

    def run(job, saves, within_lbfgs=False):
        process = multiprocessing.get_context("fork").Process(target=doomed, args=(job, saves, within_lbfgs))
        process.start()
        process.join()
        assert process.exitcode == -signal.SIGKILL

    return run


@pytest.fixture
def epochs_run(monkeypatch):
    """Return a function that tells how many epochs this process has trained since it was last called."""
    counts, record_many = [], Monitor.record_many

    def counting(*arguments):
        counts.append(count := record_many(*arguments))
        return count

    def since():
        total, counts[:] = sum(counts), []
        return total

    monkeypatch.setattr(Monitor, "record_many", counting)
    return since


@pytest.fixture
def table():
    """A quantity, y, and classes, side. A line predicts most of the first and none of the second."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(200, 3)).round(3), columns=["a", "b", "c"])
    frame["city"] = rng.choice(["Lyon", "Nice"], len(frame))
    frame["side"] = np.where(frame.a * frame.b > 0.05, "same", "other")
    frame["y"] = 3 * frame.c + frame.a * frame.b + (frame.city == "Nice")
    return frame
