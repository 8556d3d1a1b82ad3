import _thread
import threading
import time

import numpy as np
import pytest

from bpnn import SettingError
from bpnn.solvers import Fit, full_batch_solver, gauss_newton
from bpnn.solvers.monitor import Limits, Monitor
from bpnn.training.loop import train
from bpnn.training.restarts import restarts
from tests.solvers.problems import problem, wave


def prepare(number, name="lm", limits=None, **watchers):
    objective, w = problem(*wave(), seed=number)
    return Fit(objective, full_batch_solver(name), Monitor(w, limits or Limits(8), **watchers))


@pytest.mark.parametrize("n_jobs", [1, 2, 7])
@pytest.mark.parametrize("name", ["lm", "lbfgs"])
def test_the_lowest_cost_wins_on_any_number_of_threads(name, n_jobs):
    alone = [prepare(number, name) for number in range(5)]
    winner = np.argmin([train(*fit).loss[-1] for fit in alone])
    kept = np.zeros(17)
    fit = restarts(lambda number: prepare(number, name), 5, n_jobs, into=kept)
    assert fit.monitor.history.details["start"] == winner
    np.testing.assert_array_equal(kept, alone[winner].monitor.parameters)


def test_validation_decides_and_the_first_wins_a_tie():
    errors = [2.0, np.nan, 1.0, 3.0, 1.0]
    fit = restarts(lambda number: prepare(number, validate=lambda _: errors[number]), 5, 2)
    assert fit.monitor.history.details["start"] == 2


@pytest.mark.parametrize(("broken", "reason"), [({0, 2}, "epoch_limit"), ({0, 1, 2}, "diverged")])
def test_a_diverged_start_wins_only_if_all_diverge(broken, reason):
    def some_broken(number):
        fit = prepare(number)
        fit.monitor.parameters[:] *= 1e200 if number in broken else 1
        return fit

    assert restarts(some_broken, 3, 2).monitor.history.stop_reason == reason


def test_the_starts_run_at_the_same_time():
    meeting = threading.Barrier(3, timeout=20)
    fit = restarts(lambda number: prepare(number, callback=lambda _: meeting.wait() >= 0), 3, 3)
    assert fit.monitor.history.stop_reason == "callback"


def test_the_time_limit_is_shared():
    fit = restarts(lambda number: prepare(number, limits=Limits(2, max_time=60)), 5, 2)
    assert fit.monitor.limits.max_time == 20


class Endless:
    def __init__(self, action):
        self.action = action

    def minimise(self, objective, parameters, monitor):
        self.action()
        while monitor.running:
            time.sleep(0.001)
            monitor.record(1.0)


def fail():
    raise MemoryError


@pytest.mark.parametrize(
    ("action", "error"), [(_thread.interrupt_main, KeyboardInterrupt), (fail, MemoryError)]
)
def test_ctrl_c_or_an_error_stops_every_fit_and_starts_no_more(action, error):
    fits, kept = [], np.zeros(17)

    def endless(number):
        fits.append(
            prepare(number, limits=Limits(10_000))._replace(
                solver=Endless(action if number == 1 else lambda: None)
            )
        )
        return fits[-1]

    with pytest.raises(error):
        restarts(endless, 10, 2, into=kept)
    assert len(fits) == 2
    assert fits[0].monitor.history.stop_reason == "interrupted"
    assert any((kept == fit.monitor.parameters).all() for fit in fits)


def test_bayesian_starts_are_ranked_by_evidence_not_by_how_closely_they_fit():
    def bayesian(number):
        objective, w = problem(*wave(30, 3, noise=0.3), (6,), seed=number)
        return Fit(objective, full_batch_solver("br"), Monitor(w, Limits(100)))

    alone = [train(*bayesian(number)) for number in range(6)]
    likeliest = np.argmax([history.details["log_evidence"] for history in alone])
    assert likeliest != np.argmin([history.loss[-1] for history in alone])
    assert restarts(bayesian, 6).monitor.history.details["start"] == likeliest


@pytest.mark.parametrize(("name", "rounds"), [("lm", 3), ("br", 3), ("scg", 1)])
def test_only_as_many_starts_run_at_once_as_the_memory_holds(monkeypatch, name, rounds):
    one_system = 8 * 5 * 17**2
    monkeypatch.setattr(gauss_newton, "available_bytes", lambda: 2 * 2.5 * one_system)
    fit = restarts(lambda number: prepare(number, name, Limits(2, max_time=60)), 6, 6)
    assert fit.monitor.limits.max_time == 60 / rounds


def test_a_start_too_large_for_the_memory_is_refused():
    def large(number):
        objective, w = problem(*wave(20_000), (150, 150), seed=number)
        return Fit(objective, full_batch_solver("lm"), Monitor(w, Limits(8)))

    with pytest.raises(SettingError, match="would need"):
        restarts(large, 3)
