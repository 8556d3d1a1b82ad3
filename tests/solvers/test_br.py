import numpy as np
import pytest
from scipy.linalg import null_space
from sklearn.linear_model import BayesianRidge

from bpnn.nn.losses import Loss
from tests.solvers.problems import predict, problem, solve, wave


def rmse(a, b):
    return np.sqrt(np.mean((a - b) ** 2))


@pytest.mark.parametrize(("n_rows", "n_inputs", "rank"), [(80, 6, 6), (8, 2, 2), (25, 60, 12)])
def test_a_linear_network_is_bayesian_ridge(n_rows, n_inputs, rank):
    rng = np.random.default_rng(2)
    X = rng.normal(size=(n_rows, rank)) @ rng.normal(size=(rank, n_inputs))
    y = X @ np.linspace(0.5, 1, n_inputs) + 5 + 0.5 * rng.normal(size=n_rows)
    objective, w = problem(X, y[:, None], ())
    history = solve("br", objective, w, 500, min_gradient=1e-9)
    # An intercept with a flat prior is integrated out by leaving the constant direction out of the data.
    basis = null_space(np.ones((1, n_rows))).T
    flat = dict.fromkeys(["alpha_1", "alpha_2", "lambda_1", "lambda_2"], 0.0)
    ridge = BayesianRidge(fit_intercept=False, tol=1e-12, **flat).fit(basis @ X, basis @ y)
    expected = {
        "alpha": ridge.lambda_,
        "beta": ridge.alpha_,
        "noise": ridge.alpha_**-0.5,
        "effective_parameters": ridge.lambda_ * (ridge.coef_ @ ridge.coef_) + 1,
    }
    assert history.stop_reason in ("min_gradient", "no_step")
    assert {name: history.details[name] for name in expected} == pytest.approx(expected, rel=1e-4)
    np.testing.assert_allclose(w[:-1], ridge.coef_, atol=1e-5)


@pytest.mark.parametrize("scale", [1e-2, 1.0, 10.0])
def test_the_noise_level_is_recovered(scale):
    X, Y = wave(300, noise=0.2)
    history = solve("br", *problem(X, scale * (Y + 3), (10,)), 150)
    assert history.details["noise"] == pytest.approx(0.2 * scale, rel=0.1)


def test_weights_that_sum_to_one_are_not_one_row():
    X, Y = wave()
    plain = solve("br", *problem(X, Y), 60)
    weighted = solve("br", *problem(X, Y, weight=np.full(60, 1 / 60)), 60)
    assert weighted.details == pytest.approx(plain.details, rel=1e-3)


@pytest.mark.parametrize("seed", range(3))
def test_noise_free_data_are_fitted_closely(seed):
    x, between = np.linspace(-1, 1, 30)[:, None], np.linspace(-1, 1, 77)[:, None]
    objective, w = problem(x, np.sin(np.pi * x), (10,), seed=seed)
    solve("br", objective, w, 200)
    assert rmse(predict(objective, w, between), np.sin(np.pi * between)) < 3e-3


@pytest.mark.parametrize("seed", range(3))
def test_a_shape_that_takes_long_to_find_is_not_called_noise(seed):
    x = np.linspace(-1, 1, 60)[:, None]
    clean = np.sin(4 * np.pi * x)
    objective, w = problem(x, clean + np.random.default_rng(seed).normal(0, 0.2, x.shape), (15,), seed=seed)
    solve("br", objective, w, 200)
    assert rmse(predict(objective, w, x), clean) < 0.2


@pytest.mark.parametrize("seed", range(3))
def test_noise_is_not_fitted_by_a_network_that_could(seed):
    rng = np.random.default_rng(seed)
    objective, w = problem(rng.normal(size=(50, 10)), rng.normal(size=(50, 1)), (10,), seed=seed)
    history = solve("br", objective, w, 120)
    assert history.details["effective_parameters"] < 15
    assert 0.7 < history.details["noise"] < 1.3


@pytest.mark.parametrize("seed", range(3))
def test_wide_collinear_data_get_nearly_the_best_decay_in_hindsight(seed):
    rng = np.random.default_rng(seed)
    amounts, wavelengths = rng.normal(size=(240, 4)), np.linspace(0, 1, 80)
    peaks = np.exp(-(((wavelengths - np.linspace(0.1, 0.9, 4)[:, None]) / 0.2) ** 2))
    X, Y = amounts @ peaks + rng.normal(0, 0.02, (240, 80)), amounts[:, 1:2] + rng.normal(0, 0.1, (240, 1))

    def error(name, l2=0.0):
        objective, w = problem(X[:40], Y[:40], (3,), seed=seed, l2=l2)
        solve(name, objective, w, 120)
        return rmse(predict(objective, w, X[40:]), Y[40:])

    assert error("br") < 1.25 * min(error("lm", l2) for l2 in np.logspace(-3, 1, 5))


@pytest.mark.parametrize("output", ["sigmoid", "softmax"])
def test_classification_is_calibrated_where_lm_is_overconfident(output):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(700, 2))
    radius = np.hypot(*X.T) + rng.normal(0, 0.25, 700)
    Y = np.digitize(radius, [0.9, 1.5]) * 1.0 if output == "softmax" else (radius[:, None] > 1.2) * 1.0
    head = {"output": output, "loss": Loss("cross_entropy")}
    unseen, _ = problem(X[100:], Y[100:], (10,), **head)
    costs = {}
    for name in ("lm", "br"):
        objective, w = problem(X[:100], Y[:100], (10,), **head)
        history = solve(name, objective, w, 120)
        costs[name] = unseen.value(w)
    assert costs["br"] < 0.7 * np.log(3 if output == "softmax" else 2) < costs["lm"]
    assert history.details["beta"] == 1


@pytest.mark.parametrize("head", [{}, {"output": "sigmoid", "loss": Loss("cross_entropy")}])
def test_four_rows_of_xor_are_learnt(head):
    X, Y = np.array([[0.0, 0], [0, 1], [1, 0], [1, 1]]), np.array([[0.0], [1], [1], [0]])
    objective, w = problem(X, Y, **head)
    solve("br", objective, w)
    np.testing.assert_allclose(predict(objective, w, X), Y, atol=0.01)


def test_every_record_is_the_loss_of_the_reported_weights():
    objective, w = problem(*wave(25, 5), (10,))
    costs = []
    history = solve("br", objective, w, 120, callback=lambda _: costs.append(objective.value(w)))
    assert history.loss == pytest.approx(costs)
    assert 0 in np.diff(history.loss)  # a sweep went past its best


def test_a_noisy_table_of_middle_size_is_not_overfitted():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 10))
    history = solve("br", *problem(X, X[:, :1] + X[:, 1:2] + rng.normal(size=(300, 1)), (7,)), 200)
    assert history.details["effective_parameters"] < 40


@pytest.mark.parametrize("seed", range(4))
def test_a_clear_bump_on_few_rows_is_not_shrunk_to_a_line(seed):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (440, 2))
    bump = np.exp(-3 * (X**2).sum(axis=1, keepdims=True))  # its deviation is 0.26
    objective, w = problem(X[:40], bump[:40] + rng.normal(0, 0.1, (40, 1)), (30,), seed=seed)
    history = solve("br", objective, w, 140)
    assert rmse(predict(objective, w, X[40:]), bump[40:]) < 0.15
    assert history.details["noise"] < 0.15
