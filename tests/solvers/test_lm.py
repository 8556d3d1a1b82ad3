import tracemalloc

import numpy as np
import pytest
from scipy import optimize, sparse

from bpnn import Network, SettingError
from bpnn.solvers.gauss_newton import Dual, Primal
from tests.solvers.problems import LOSSES, predict, problem, solve, targets_for, wave


def central_differences(function, w):
    return np.stack(
        [(function(w + h) - function(w - h)).ravel() / 2e-6 for h in 1e-6 * np.eye(len(w))], axis=1
    )


def test_the_matrix_is_that_of_a_finite_difference_jacobian():
    X, _ = wave(15)
    weight = np.linspace(0, 2, 15)
    objective, w = problem(X, np.sin(X), (4, 3), output="sigmoid", weight=weight, l2=0.7)
    J = central_differences(lambda w: np.sqrt(weight)[:, None] * predict(objective, w, X), w)
    expected = (J.T @ J + 0.7 * np.diag(objective.architecture.penalised())) / weight.sum()
    np.testing.assert_allclose(objective.gauss_newton(w)[2], expected, atol=1e-9)


@pytest.mark.parametrize(("loss", "output"), LOSSES[3:6])
def test_the_matrix_of_a_linear_network_is_its_hessian(loss, output):
    X, _ = wave(15)
    objective, w = problem(X, targets_for(output, X), (), loss=loss, output=output)
    hessian = central_differences(lambda w: objective.value_and_gradient(w)[1], w)
    np.testing.assert_allclose(objective.gauss_newton(w)[2], hessian, atol=1e-8)


@pytest.mark.parametrize("form", [Primal, Dual])
@pytest.mark.parametrize("free", ["biases", "output biases"])
@pytest.mark.parametrize(("loss", "output"), LOSSES)
def test_both_systems_agree_with_dense_algebra(form, free, loss, output):
    X, _ = wave(7)
    Y, weight = targets_for(output, X), np.arange(7.0)
    objective, w = problem(sparse.csr_array(X), Y, (5, 4), loss=loss, output=output, weight=weight)
    w += np.random.default_rng(0).normal(0, 0.3, len(w))
    n_outputs = objective.architecture.sizes[-1]
    mask = objective.architecture.penalised() if free == "biases" else np.arange(len(w)) < len(w) - n_outputs
    system = form(objective, mask * 1.0, len(w) if form is Primal else 7 * n_outputs)
    system.move_to(w)
    _, gradient, G = objective.gauss_newton(w)
    for decay in (0.0, 0.2):
        D = np.diag(decay * mask + 0.01)
        step = np.linalg.solve(G + D, gradient + decay * mask * w)
        np.testing.assert_allclose(system.step(decay, 0.01), step, atol=1e-9)
        complexity = np.trace(np.linalg.solve(G + D, G)), np.linalg.slogdet(np.linalg.solve(D, G + D))[1]
        assert system.complexity(decay + 0.01, 0.01) == pytest.approx(complexity)
    assert system.traces() == pytest.approx((G.diagonal()[mask].sum(), G.diagonal()[~mask].sum()))


@pytest.mark.parametrize(("n_rows", "hidden"), [(60, 2), (12, 6)])
def test_it_finds_the_minimum_that_minpack_finds(n_rows, hidden):
    X, Y = wave(n_rows)
    objective, w = problem(X, Y, (hidden,), l2=0.05)
    solve("lbfgs", objective, w, 40)  # into one basin, so that the paths cannot part
    mask = objective.architecture.penalised()

    def residuals(w):
        W1, W2 = w[: 3 * hidden].reshape(3, hidden), w[3 * hidden :]
        return np.r_[np.tanh(X @ W1[:2] + W1[2]) @ W2[:-1] + W2[-1] - Y[:, 0], np.sqrt(0.05) * w[mask]]

    expected = optimize.least_squares(residuals, w.copy(), method="lm", ftol=1e-15, xtol=1e-15, gtol=1e-15)
    assert objective.value(w) > expected.cost / n_rows * (1 + 1e-6)
    history = solve("lm", objective, w, 1000, min_gradient=1e-9)
    assert history.loss[-1] == pytest.approx(expected.cost / n_rows, rel=1e-7)
    np.testing.assert_allclose(predict(objective, w, X), predict(objective, expected.x, X), atol=1e-4)


def test_a_failed_factorisation_is_a_rejected_step():
    x = np.linspace(-1, 1, 20)[:, None]
    objective, w = problem(
        1e9 * np.hstack([x, x]), x, ()
    )  # singular, and the first damping is lost in rounding
    system = Primal(objective, np.ones(3), 3)
    system.move_to(w)
    assert system.step(0.0, 1e-3) is None
    assert solve("lm", objective, w).loss[-1] < 1e-10


@pytest.mark.parametrize("n_rows", [310, 400])  # a dual and a primal system, each worth a second core
def test_solving_ahead_on_a_second_core_changes_nothing(n_rows):
    def curve(n_jobs):
        network = Network([2, 100, 1], loss="squared", l2=0.1, n_jobs=n_jobs)
        return network.train(*wave(n_rows), "lm", epochs=8).loss

    assert curve(2) == pytest.approx(curve(1), rel=1e-8)  # the engine's threads round otherwise


def test_it_ends_when_no_damping_gives_a_step():
    objective, w = problem(np.zeros((2, 1)), np.array([[2.0**40], [-(2.0**40)]]), hidden=())
    w[:] = 2.0**-10  # off the minimum, by less than the loss can show
    assert solve("lm", objective, w).stop_reason == "no_step"


def peak_bytes(function):
    tracemalloc.start()
    try:
        function()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("name", ["lm", "br"])
@pytest.mark.parametrize(("n_rows", "n_inputs", "hidden"), [(40_000, 10, 8), (200, 500, 40)])
def test_the_jacobian_is_never_held(name, n_rows, n_inputs, hidden):
    solve(name, *problem(*wave()), 1)  # imports
    objective, w = problem(*wave(n_rows, n_inputs), (hidden,))
    assert peak_bytes(lambda: solve(name, objective, w, 2)) < 8 * n_rows * len(w) / 4


@pytest.mark.parametrize("name", ["lm", "br"])
@pytest.mark.parametrize("hidden", [150, 300])  # fewer and more weights than rows
def test_too_large_a_system_is_refused_before_it_is_allocated(name, hidden):
    objective, w = problem(*wave(30_000), (hidden, hidden))

    def attempt():
        with pytest.raises(SettingError, match=r"would need \d+\.\d GB of memory .* lbfgs"):
            solve(name, objective, w)

    assert peak_bytes(attempt) < 2e7
