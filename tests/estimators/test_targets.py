"""Skewed targets, counts and rare classes; the losses; intervals; and what a model file gives away."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from sklearn.linear_model import LogisticRegression, PoissonRegressor, TweedieRegressor
from sklearn.metrics import log_loss, mean_tweedie_deviance

import bpnn
from bpnn import Classifier, Regressor

PLAIN = {"hidden_layer_sizes": 3, "solver": "lbfgs", "random_state": 0}


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_a_skewed_cost_gets_a_log_link_and_intervals_that_hold_in_every_fifth(rng):
    X = rng.normal(size=(7000, 3))
    y = np.exp(5 + X[:, 0] + 0.5 * X[:, 1] + rng.normal(0, 0.15, 7000))
    model = Regressor(random_state=0).fit(X[:1000], y[:1000])
    predicted, (lower, upper), y = model.predict(X[1000:]), model.predict_interval(X[1000:]), y[1000:]
    assert lower.min() >= 0 and np.abs(predicted / y - 1).mean() < 0.15
    holds = ((lower <= y) & (y <= upper))[predicted.argsort()].reshape(5, -1).mean(axis=1)
    assert holds.min() > 0.83 and holds.max() < 0.96


@pytest.mark.parametrize("kind", ["log-normal", "claims"])
def test_predictions_of_a_heavy_tail_sum_to_the_total(rng, kind):
    X = rng.normal(size=(2000, 2))
    noise = rng.lognormal(0, 1.5 if kind == "log-normal" else 0.7, 2000)
    y = np.exp(0.5 * X[:, 0]) * noise * (rng.random(2000) < (0.07 if kind == "claims" else 1))
    model = Regressor(random_state=0).fit(X, y)
    assert (
        model.predict(rng.normal(size=(2000, 2))).sum() == pytest.approx(y.sum(), rel=0.1)
        and model.predict_interval(X)[0].min() >= 0
    )


def test_a_few_claims_are_fitted_about_as_well_as_by_the_right_glm(rng):
    X = rng.normal(size=(20_500, 4))
    y = (rng.random(len(X)) < special.expit(1.2 * X[:, 0] - 2.5)) * rng.lognormal(6 + 0.3 * X[:, 1], 0.8)
    ours, theirs = (
        mean_tweedie_deviance(y[500:], model.fit(X[:500], y[:500]).predict(X[500:]), power=1.5)
        for model in (Regressor(random_state=0), TweedieRegressor(power=1.5, alpha=0.01))
    )
    assert ours < 1.1 * theirs


@pytest.mark.filterwarnings("ignore::bpnn.DataWarning")
def test_only_a_quantity_that_comes_near_zero_has_a_floor(rng):
    x = rng.uniform(0, 50, (300, 1))
    falling = Regressor(random_state=0).fit(x, 100 - x[:, 0] + rng.normal(size=300))
    assert falling.predict([[150]]) == pytest.approx([-50], abs=5)
    floored = Regressor(**PLAIN).fit(x, (30 - x[:, 0] + rng.normal(size=300)).clip(0))
    grid = np.linspace(0, 500, 200)[:, None]
    assert floored.predict(grid).min() >= 0 and floored.predict_interval(grid)[0].min() == 0


@pytest.mark.parametrize("settings", [PLAIN, {"random_state": 0}], ids=["plain", "blend"])
@pytest.mark.parametrize(
    ("loss", "expected"),
    [
        *((name, np.exp(0.32)) for name in ("squared_error", "poisson", "tweedie", "log")),
        ("absolute_error", 1.0),
        ("quantile", np.exp(0.8 * stats.norm.ppf(0.8))),
    ],
)
def test_each_loss_predicts_its_own_summary_of_log_normal_noise(
    rng, brief, tmp_path, settings, loss, expected
):
    X = rng.uniform(0, 1, (2000, 1))
    model = Regressor(loss=loss, quantile=0.8 if loss == "quantile" else 0.5, **settings).fit(
        X, (1 + X[:, 0]) * rng.lognormal(0, 0.8, 2000)
    )
    assert np.mean(model.predict(X) / (1 + X[:, 0])) == pytest.approx(expected, rel=0.08)
    model.save(tmp_path / "m.bpnn")
    np.testing.assert_array_equal(
        bpnn.load(tmp_path / "m.bpnn").predict_interval(X), model.predict_interval(X)
    )


def test_rates_with_an_exposure_agree_with_a_poisson_regression(rng):
    X, exposure = rng.normal(size=(3000, 2)), rng.uniform(0.05, 3, 3000)
    rate = rng.poisson(exposure * np.exp(0.5 * X[:, 0])) / exposure
    ours, theirs = (
        m.fit(X, rate, exposure) for m in (Regressor(loss="poisson", **PLAIN), PoissonRegressor(alpha=0))
    )
    assert np.abs(ours.predict(X) / theirs.predict(X) - 1).mean() < 0.1


@pytest.mark.parametrize(("loss", "low", "words"), [("log", 0, "tweedie"), ("poisson", -1, "0 or more")])
def test_a_loss_refuses_values_that_it_cannot_have(loss, low, words):
    with pytest.raises(bpnn.DataError, match=words):
        Regressor(loss=loss).fit(np.arange(30.0)[:, None], low + np.arange(30))


def test_intervals_follow_the_noise_are_lopsided_and_widen_with_distance(rng):
    X = pd.DataFrame(rng.uniform(0, 1, (2000, 2)), columns=["x", "dose"])
    model = Regressor(random_state=0).fit(X, X.x + (0.1 + X.dose) * (rng.exponential(size=2000) - 1))
    rows = pd.DataFrame({"x": [0.5, 0.5, 8.0], "dose": [0.1, 0.9, 0.1]})
    with pytest.warns(bpnn.DataWarning, match="'x': far outside the training range.* row 2"):
        predicted, (lower, upper) = model.predict(rows), model.predict_interval(rows)
    quiet, noisy, far = upper - lower
    assert 3 * quiet < noisy and 5 * quiet < far
    assert (upper - predicted)[1] > 1.5 * (predicted - lower)[1]


def test_the_probabilities_of_a_rare_event_are_as_good_as_a_logistic_regressions(rng):
    X = rng.normal(size=(25_000, 4))
    y = rng.random(25_000) < special.expit(-6.5 + 1.5 * X[:, 0])
    ours, theirs = (
        m.fit(X[:5000], y[:5000]).predict_proba(X[5000:])[:, 1]
        for m in (Classifier(random_state=0), LogisticRegression())
    )
    assert ours.sum() == pytest.approx(4 * y[:5000].sum(), rel=0.2)
    assert log_loss(y[5000:], ours) < 1.02 * log_loss(y[5000:], theirs)


def test_a_model_file_and_its_exports_hold_no_ones_value(rng, brief, tmp_path):
    X = pd.DataFrame(
        {"salary": rng.lognormal(11, 0.4, 100).round(), "debt": rng.uniform(1e4, 1e5, 100).round(2)}
    )
    y = (np.abs(X.salary - 6e4) + X.debt + rng.normal(0, 2000, 100)).round(2)
    model = Regressor(random_state=0).fit(X, y)
    model.save(tmp_path / "m.bpnn")
    bpnn.export(model, tmp_path / "m.py")
    for name in ("m.bpnn", "m.py"):
        numbers = {float(text) for text in re.findall(rb"\d+\.\d+|\d{4,}", (tmp_path / name).read_bytes())}
        assert len(numbers) > 100 and not numbers & {*X.salary, *X.debt, *y}
