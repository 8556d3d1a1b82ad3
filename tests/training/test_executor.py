import multiprocessing
import os
import subprocess
import sys
import time
from functools import partial

import numpy as np
import pandas as pd
import pytest

from bpnn import DataError
from bpnn.engines.threads import thread_limit
from bpnn.tabular.fitting import fit_fold
from bpnn.tabular.settings import Settings
from bpnn.training import executor
from tests.support import dataset_of

pytestmark = pytest.mark.skipif(thread_limit(None) < 2, reason="needs two cores")


def wait_until(condition):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def jobs_for_both(folder, second):
    """The first job ends only when a helper has started the second."""

    def first():
        wait_until((folder / "started").exists)
        return os.getpid()

    return [first, lambda: (folder / "started").touch() or second()]


def test_quick_work_stays_in_this_process_and_comes_back_in_order(monkeypatch):
    monkeypatch.setattr(executor, "PROCESS_DELAY", 1000)
    seen = []
    jobs = [partial(lambda n: (n, os.getpid()), n) for n in range(3)]
    assert executor.run_jobs(jobs, lambda *done: seen.append(done)) == [(n, os.getpid()) for n in range(3)]
    assert seen == [(0, 3), (1, 3), (2, 3), (3, 3)]


def test_a_helper_takes_a_share_and_then_ends(tmp_path):
    here, there = executor.run_jobs(jobs_for_both(tmp_path, os.getpid))
    assert here == os.getpid() != there
    wait_until(lambda: there not in [child.pid for child in multiprocessing.active_children()])


def test_a_model_fitted_by_a_helper_is_the_one_fitted_here(tmp_path):
    frame = pd.DataFrame({"x": np.linspace(0, 1, 30), "y": np.linspace(0, 1, 30) ** 2})
    job = partial(fit_fold, dataset_of(frame), np.arange(20), Settings([3], epochs=9))
    _, theirs = executor.run_jobs(jobs_for_both(tmp_path, job))
    np.testing.assert_array_equal(theirs.estimates(frame), job().estimates(frame))


def test_a_helpers_error_reaches_the_caller(tmp_path):
    def fail():
        raise DataError("a bad fold")

    with pytest.raises(DataError, match="a bad fold"):
        executor.run_jobs(jobs_for_both(tmp_path, fail))


def test_ctrl_c_does_not_wait_for_a_busy_helper(tmp_path):
    first, endless = jobs_for_both(tmp_path, lambda: time.sleep(1e6))

    def interrupted():
        first()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        executor.run_jobs([interrupted, endless])


def test_a_script_without_a_main_guard_runs_once(tmp_path):
    (script := tmp_path / "script.py").write_text("""
import os, pathlib, time
from bpnn.training.executor import run_jobs

print("started", flush=True)
mark = pathlib.Path(__file__).with_name("mark")

def first():
    while not mark.exists():
        time.sleep(0.01)
    return os.getpid()

print(len(set(run_jobs([first, lambda: mark.touch() or os.getpid()]))))
""")
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=300)
    assert (done.stdout.split(), done.stderr) == (["started", "2"], "")
