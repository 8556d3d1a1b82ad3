"""What all the full-batch solvers promise."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.linear_model import Ridge

from bpnn import SettingError
from bpnn.solvers import FULL_BATCH_SOLVERS, full_batch_solver
from bpnn.solvers.monitor import STOP_REASONS
from tests.solvers.problems import LOSSES, problem, solve, targets_for, wave

every_solver = pytest.mark.parametrize("name", FULL_BATCH_SOLVERS)


@every_solver
@pytest.mark.parametrize("n_rows", [12, 80])  # fewer and more residuals than weights
@pytest.mark.parametrize(("loss", "output"), LOSSES)
def test_every_loss_falls_and_the_last_record_is_the_cost(name, n_rows, loss, output):
    X, _ = wave(n_rows)
    weight = np.random.default_rng(0).integers(0, 4, n_rows).astype(float)
    objective, w = problem(X, targets_for(output, X), (8,), loss=loss, output=output, weight=weight)
    start = objective.value(w)
    history = solve(name, objective, w, 50)
    assert history.loss[-1] == pytest.approx(objective.value(w), rel=1e-9)
    assert history.loss[-1] < 0.5 * start
    assert history.stop_reason in STOP_REASONS
    if name in ("lbfgs", "lm", "scg"):
        assert np.all(np.diff(history.loss) <= 0)


@pytest.mark.parametrize("name", ["lbfgs", "lm", "scg", "rprop"])
@pytest.mark.parametrize("shape", [(40, 3), (5, 9)])
def test_a_linear_network_reaches_the_ridge_solution(name, shape):
    rng = np.random.default_rng(1)
    X, Y, weight = rng.normal(size=shape), rng.normal(size=(shape[0], 2)) + 3, rng.uniform(1, 2, shape[0])
    objective, w = problem(X, Y, (), weight=weight, l2=2.0)
    history = solve(name, objective, w, 2000)
    ridge = Ridge(alpha=2.0).fit(X, Y, weight)
    np.testing.assert_allclose(w.reshape(-1, 2), np.vstack([ridge.coef_.T, ridge.intercept_]), atol=3e-4)
    assert history.stop_reason in ("min_gradient", "stalled")


@pytest.mark.parametrize("name", ["lm", "scg", "rprop"])
def test_a_scaled_report_does_not_move_the_minimum(name):
    X, Y = wave()
    plain, w = problem(X, np.hstack([Y, -Y]), l2=1.0)
    scaled, v = problem(X, np.hstack([Y, -Y]), l2=1.0, loss_scale=0.5)
    solve(name, plain, w, 20)
    history = solve(name, scaled, v, 20)
    np.testing.assert_array_equal(v, w)
    assert history.loss[-1] == pytest.approx(scaled.value(v))


@every_solver
@pytest.mark.parametrize("hidden", [3, 30])
def test_weights_count_as_repeated_rows_and_sparse_as_dense(name, hidden):
    X, Y = wave(20)
    X[::3, 0] = 0
    counts = np.arange(20) % 3
    repeated, w = problem(X.repeat(counts, axis=0), Y.repeat(counts, axis=0), (hidden,), l2=0.1)
    weighted, v = problem(sparse.csr_matrix(X), Y, (hidden,), weight=counts.astype(float), l2=0.1)
    solve(name, repeated, w, 5)
    solve(name, weighted, v, 5)
    np.testing.assert_allclose(v, w, atol=1e-6)


@every_solver
@pytest.mark.parametrize(("loss", "output"), [LOSSES[0], LOSSES[4]])
def test_float32_is_solved_in_float64(name, loss, output):
    X = wave()[0].astype(np.float32)
    Y = targets_for(output, X).astype(np.float32)
    single, w = problem(X, Y, loss=loss, output=output)
    double, _ = problem(X.astype(float), Y.astype(float), loss=loss, output=output)
    v = w.astype(float)
    assert solve(name, single, w, 30).loss == solve(name, double, v, 30).loss
    np.testing.assert_array_equal(w, v.astype(np.float32))


@every_solver
def test_limits(name):
    def run(**options):
        objective, w = problem(*wave())
        history = solve(name, objective, w, 12, **options)
        return history.stop_reason, history.epochs

    curve = solve(name, *problem(*wave()), 12).loss
    goal = min(curve[:6])
    assert run() == ("epoch_limit", 12)
    assert run(limits={"goal": goal}) == ("goal", curve.index(goal) + 1)
    assert run(limits={"max_time": 1e-9}) == ("time_limit", 1)
    assert run(callback=lambda history: history.epochs == 3) == ("callback", 3)


@every_solver
def test_validation_restores_the_best_iterate(name):
    objective, w = problem(*wave())
    errors, seen = iter([3.0, 1.0, 2.0, 2.0, 0.0]), []

    def validate(parameters):
        seen.append(parameters.copy())
        return next(errors)

    history = solve(name, objective, w, limits={"patience": 2}, validate=validate)
    assert (history.stop_reason, history.validation) == ("validation", [3.0, 1.0, 2.0, 2.0])
    assert [objective.value(point) for point in seen] == pytest.approx(history.loss)
    np.testing.assert_array_equal(w, seen[1])


@every_solver
@pytest.mark.parametrize("calls", [6, 7, 8])
def test_an_interruption_leaves_the_last_reported_point(name, calls, monkeypatch):
    objective, w = problem(*wave())
    seen, left = [w.copy()], iter(range(calls))

    def interrupting(evaluate):
        def wrapped(parameters):
            if next(left, None) is None:
                raise KeyboardInterrupt
            return evaluate(parameters)

        return wrapped

    for method in ("value", "value_and_gradient"):
        monkeypatch.setattr(objective, method, interrupting(getattr(objective, method)))
    with pytest.raises(KeyboardInterrupt):
        solve(name, objective, w, callback=lambda _: seen.append(w.copy()))
    assert len(seen) > 1
    np.testing.assert_array_equal(w, seen[-1])


@every_solver
def test_a_perfect_start_is_recorded_once(name):
    X, _ = wave()
    objective, w = problem(X, np.zeros((len(X), 1)))
    w[:] = 0
    history = solve(name, objective, w, 1 if name != "br" else 1000)
    assert (history.loss[0], history.stop_reason, abs(w).max()) == (0, "min_gradient", 0)


@every_solver
@pytest.mark.parametrize("n_rows", [3, 30])
def test_an_infinite_start_is_divergence(name, n_rows):
    X, Y = wave(n_rows)
    objective, w = problem(X, 1e200 * Y)
    start = w.copy()
    assert solve(name, objective, w).stop_reason == "diverged"
    np.testing.assert_array_equal(w, start)


@every_solver
@settings(max_examples=30)
@given(
    n_rows=st.integers(1, 30),
    hidden=st.lists(st.integers(1, 6), max_size=2),
    units=st.sampled_from(["tanh", "sigmoid", "relu", "identity"]),
    head=st.sampled_from(LOSSES),
    scale=st.sampled_from([0.0, 1e-8, 1.0, 30.0]),
    l2=st.sampled_from([0.0, 1e-3, 1e3]),
)
def test_awkward_problems_end_with_finite_weights(name, n_rows, hidden, units, head, scale, l2):
    X, _ = wave(n_rows)
    loss, output = head
    objective, w = problem(
        scale * X, targets_for(output, X), hidden, units=units, output=output, loss=loss, l2=l2
    )
    history = solve(name, objective, w, 70, min_gradient=0.0)
    assert history.stop_reason in STOP_REASONS.keys() - {"diverged"}
    assert np.isfinite([*w, *history.loss, *history.details.values()]).all()


def test_an_unknown_name_is_refused():
    with pytest.raises(SettingError, match="Did you mean 'rprop'"):
        full_batch_solver("rporp")
