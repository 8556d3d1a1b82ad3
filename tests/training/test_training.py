"""The rules that end a fit, and how gradient descent obeys them however it is cut into engine calls."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from bpnn import DivergenceError
from bpnn.engines.interface import Rows
from bpnn.nn import optimizers
from bpnn.solvers import descent
from bpnn.solvers.descent import GradientDescent
from bpnn.solvers.monitor import Best, Limits, Monitor
from bpnn.training.loop import check_not_diverged, train
from tests.solvers.problems import problem, solve, wave


@pytest.mark.parametrize(
    ("limits", "losses", "reason", "epochs"),
    [
        (Limits(3), [3, 2, 1], "epoch_limit", 3),
        (Limits(9), [3, 2, 1], "", 3),
        (Limits(9, goal=2), [3, 2, 1], "goal", 2),
        (Limits(2, goal=2), [3, 2], "goal", 2),
        (Limits(9, max_time=0), [3], "time_limit", 1),
        (Limits(9, patience=2), [3, 4, 2, 5, 5, 1], "stalled", 5),
        (Limits(9, patience=2, tolerance=0.5), [3, 2.6, 2.2, 0], "stalled", 3),
        (Limits(9), [3, math.nan, 1], "diverged", 2),
        (Limits(9, goal=1), [3, -math.inf], "diverged", 2),
    ],
)
def test_the_monitors_rules(limits, losses, reason, epochs):
    monitor = Monitor(np.zeros(1), limits)
    assert monitor.record_many(losses) == epochs
    assert (monitor.history.stop_reason, monitor.history.epochs) == (reason, epochs)


def test_the_goal_is_for_the_cost_after_the_epoch():
    monitor = Monitor(np.zeros(1), Limits(9, goal=1))
    assert monitor.record_many([0.5, 5, 5], [2, 1, 0]) == 2


def test_stalls_carry_over_to_the_next_fit():
    best = Best()
    Monitor(np.zeros(1), Limits(2, patience=2), best=best).record_many([1, 2])
    monitor = Monitor(np.zeros(1), Limits(9, patience=2), best=best)
    monitor.record(2)
    assert monitor.history.stop_reason == "stalled"


class Scripted:
    """Sets the one parameter to each value in turn, and reports its size as the cost."""

    def __init__(self, values):
        self.values = values

    def minimise(self, objective, parameters, monitor):
        for value in self.values:
            parameters[:] = value
            monitor.record(abs(value))
            if not monitor.running:
                return
        raise KeyboardInterrupt


def distance_from_three(parameters):
    return abs(parameters[0] - 3)


@pytest.mark.parametrize(
    ("values", "goal", "validate", "kept"),
    [
        ([4, 3, 2], None, None, 2),
        ([4, 3, 2], None, distance_from_three, 3),
        ([4, 3, 2], 2, distance_from_three, 2),
        ([4, 3, math.inf], None, None, 9),
        ([4, 3, math.inf], None, distance_from_three, 3),
    ],
)
def test_which_weights_are_kept(values, goal, validate, kept):
    monitor = Monitor(np.array([9.0]), Limits(3, goal=goal), validate=validate)
    train(None, Scripted(values), monitor)
    assert monitor.parameters == [kept]


def test_ctrl_c_keeps_the_best_weights():
    monitor = Monitor(np.array([9.0]), Limits(9), validate=distance_from_three)
    with pytest.raises(KeyboardInterrupt):
        train(None, Scripted([4, 3, 2]), monitor)
    assert monitor.parameters == [3]


def descend(limits, batch_size, dropout=0.0, pieces=1, **watchers):
    """Return the curve, the stop reason and everything that a later fit would start from."""
    objective, w = problem(*wave(23), l2=0.01)
    rng = np.random.RandomState(5)
    solver = GradientDescent(optimizers.adam(), 0.05, batch_size, rng, dropout, dropout_seed=7)
    histories = [train(objective, solver, Monitor(w, limits, **watchers)) for _ in range(pieces)]
    state = np.concatenate([w, *solver.state, solver.order, [solver.steps_taken, rng.rand()]])
    return [loss for history in histories for loss in history.loss], histories[-1].stop_reason, state.tolist()


@settings(max_examples=25)
@given(
    most_steps=st.integers(1, 40),
    batch_size=st.sampled_from([1, 5, 22, None]),
    dropout=st.sampled_from([0.0, 0.2]),
    limits=st.sampled_from([Limits(8), Limits(20, goal=0.06), Limits(20, patience=2, tolerance=0.01)]),
)
def test_the_length_of_engine_calls_changes_nothing(most_steps, batch_size, dropout, limits):
    epoch_by_epoch = descend(limits, batch_size, dropout, callback=lambda _: False)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(descent, "MOST_STEPS", most_steps)
        assert descend(limits, batch_size, dropout) == epoch_by_epoch


@pytest.mark.parametrize(
    ("limits", "reason"),
    [(Limits(60, goal=0.06), "goal"), (Limits(60, patience=2, tolerance=0.01), "stalled")],
)
def test_epochs_run_past_a_stop_are_undone(limits, reason):
    """They are so short that the first call takes all 60."""
    losses, stop_reason, state = descend(limits, 5, 0.1)
    assert stop_reason == reason
    assert 1 < len(losses) < 60
    assert descend(Limits(len(losses)), 5, 0.1) == (losses, "epoch_limit", state)


def test_a_second_fit_carries_on_from_the_first():
    assert descend(Limits(3), 5, 0.2, pieces=4) == descend(Limits(12), 5, 0.2)


def test_the_time_limit_cuts_an_epoch_short():
    objective, w = problem(*wave(1000))
    solver = GradientDescent(optimizers.sgd(), 0.01, 1)
    history = train(objective, solver, Monitor(w, Limits(10**9, max_time=1e-9)))
    assert (history.stop_reason, history.epochs, solver.steps_taken) == ("time_limit", 1, 1)
    assert math.isfinite(history.loss[0])


def test_a_stall_divides_the_rate_until_it_is_at_its_lowest():
    objective, w = problem(*wave())
    solver = GradientDescent(optimizers.sgd(), 0.1, lowest_rate=0.005)
    history = train(objective, solver, Monitor(w, Limits(99, patience=2, tolerance=100)))
    assert (history.stop_reason, history.epochs) == ("stalled", 7)
    assert solver.learning_rate == pytest.approx(0.1 / 25)


def test_divergence_stops_at_once_and_loses_nothing():
    objective, w = problem(*wave(), units="identity")
    start = w.copy()
    history = train(objective, GradientDescent(optimizers.sgd(), 1e3), Monitor(w, Limits(10_000)))
    assert np.isfinite(history.loss).tolist() == [True] * (history.epochs - 1) + [False]
    np.testing.assert_array_equal(w, start)
    with pytest.raises(DivergenceError, match=f"epoch {history.epochs} with learning rate 1000"):
        check_not_diverged(history, 1e3)


@pytest.mark.parametrize(
    ("answer", "epochs"), [(True, 1), (np.True_, 1), (False, 3), (None, 3), (12, 3), (np.ones(2), 3)]
)
def test_a_callback_stops_a_fit_only_by_returning_true(answer, epochs):
    monitor = Monitor(np.zeros(1), Limits(3), callback=lambda _: answer)
    while monitor.running:
        monitor.record(1.0)
    assert monitor.history.epochs == epochs


@pytest.mark.parametrize("name", ["lm", "br", "scg"])
def test_the_details_describe_the_weights_that_validation_keeps(name):
    errors = iter([3.0, 2.0, 1.0, *range(2, 20)])
    history = solve(name, *problem(*wave()), 12, validate=lambda _: next(errors))
    assert history.epochs == 12
    assert history.details == solve(name, *problem(*wave()), 3).details


@pytest.mark.parametrize("layout", [np.ascontiguousarray, np.asfortranarray, sparse.csr_array])
@pytest.mark.parametrize("index", [np.array([4, 0, 4]), np.array([], int), slice(1, 4)])
def test_rows_are_taken_alike_from_every_layout(layout, index):
    X, Y = wave(5)
    taken = Rows(layout(X), Y, Y[:, 0]).take(index)
    np.testing.assert_array_equal(sparse.csr_array(taken.X).toarray(), X[index])
    np.testing.assert_array_equal(taken.Y, Y[index])
    np.testing.assert_array_equal(taken.weight, Y[index, 0])
