"""What the default model learns, with no tuning."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import bpnn
from bpnn import Classifier, MLPClassifier, Regressor, SettingError
from bpnn.tabular.ensemble import weights
from bpnn.tabular.preprocessing import learning


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_a_curved_boundary(rng):
    X = rng.random((1500, 2))
    y = X[:, 0] + 4 * (X[:, 1] - 0.5) ** 2 >= 0.75
    model = Classifier(random_state=0).fit(X[:500], y[:500])
    assert model.score(X[500:], y[500:]) >= 0.97 and model.predict_proba(X[500:])[:, 1].std() > 0.4


@pytest.mark.parametrize("kind", [Classifier, Regressor])
def test_four_rows_of_xor(kind):
    X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
    np.testing.assert_allclose(kind(random_state=0).fit(X, y).predict(X), y, atol=0.05)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_weights_raise_the_recall_of_a_rare_class(rng, brief):
    y = np.repeat([0, 1], [950, 50])
    X, fresh = rng.normal(size=(1000, 2)) + 1.5 * y[:, None], rng.normal(size=(1000, 2)) + 1.5
    for kind in (Classifier, MLPClassifier):
        plain, weighted = (
            kind(random_state=0).fit(X, y, w).predict(fresh).mean() for w in (None, 1 + 18 * y)
        )
        assert weighted >= 0.7 > plain
    for setting in ("balanced", {1: 19}):
        assert Classifier(class_weight=setting, random_state=0).fit(X, y).predict(fresh).mean() >= 0.7


@pytest.mark.parametrize("solver", [None, "lbfgs"])
def test_a_weight_counts_as_repeats_and_zero_as_absence(rng, brief, solver):
    X, y = rng.random((1000, 1)), np.tile([0.0, 1.0], 500)
    assert Regressor(solver=solver, random_state=0).fit(X, y, 1 + 3 * y).predict(X).mean() == pytest.approx(
        0.8, abs=0.03
    )
    weighted = Regressor(solver=solver, random_state=0).fit(X[:150], y[:150], np.arange(150) < 100)
    without = Regressor(solver=solver, random_state=0).fit(X[:100], y[:100])
    np.testing.assert_array_equal(weighted.predict(X), without.predict(X))


def test_two_columns_that_matter_are_found_among_many(rng):
    X = rng.normal(size=(700, 150))
    y = X[:, 0] + X[:, 1] ** 2  # a line explains a third
    assert Regressor(random_state=0).fit(X[:200], y[:200]).score(X[200:], y[200:]) > 0.7


def test_seven_rows_forecast_past_their_range():
    windows = np.lib.stride_tricks.sliding_window_view(100 * 1.15 ** np.arange(10), 4)
    model = Regressor(random_state=0).fit(windows[:, :3], windows[:, 3])
    assert model.predict(windows[-1:, 1:])[0] == pytest.approx(405, rel=0.03)
    with pytest.raises(SettingError, match="No rows were held out"):
        model.predict_interval(windows[:, :3])


def test_a_trend_continues_alone_or_beside_a_curve(rng):
    X = rng.uniform(0, 10, (300, 2))
    line = Regressor(random_state=0).fit(X, 3 * X[:, 0] - 1 + rng.normal(0, 0.01, 300))
    np.testing.assert_allclose(line.predict([[20, 5], [-100, 5]]), [60, -300], rtol=0.1)
    mixed = Regressor(random_state=0).fit(X, 3 * X[:, 0] + 5 * np.sin(X[:, 1]))
    np.testing.assert_allclose(mixed.predict([[20, np.pi], [-20, np.pi]]), [60, -60], rtol=0.15)
    assert np.isfinite(mixed.predict([[1e308, -1e308]])).all()


def test_intervals_hold_their_share_of_new_values_in_each_targets_units(rng, brief):
    X = rng.normal(size=(6000, 2))
    y = (X + rng.normal(size=X.shape)) * [1, 1000]
    model = Regressor(random_state=0).fit(X[:2000], y[:2000])
    for coverage, deviations in ((0.5, 0.674), (0.9, 1.645)):
        lower, upper = model.predict_interval(X[2000:], coverage)
        np.testing.assert_allclose(
            ((lower <= y[2000:]) & (y[2000:] <= upper)).mean(axis=0), coverage, atol=0.03
        )
        np.testing.assert_allclose((upper - lower)[0] / 2, [deviations, 1000 * deviations], rtol=0.08)
    for coverage, words in ((90, "such as 0.9"), (0.9999, "at most 0.999;")):
        with pytest.raises(SettingError, match=words):
            model.predict_interval(X, coverage)


def test_probabilities_are_near_the_true_ones(rng, brief):
    X = rng.normal(size=(3000, 2))
    truth = 1 / (1 + np.exp(-2 * X[:, 0] * X[:, 1]))
    model = Classifier(random_state=0).fit(X, rng.random(3000) < truth)
    assert np.abs(model.predict_proba(X)[:, 1] - truth).mean() < 0.04


@pytest.mark.parametrize("solver", [None, "lbfgs"])
def test_given_validation_rows_size_the_intervals_and_teach_nothing(rng, brief, solver):
    X = rng.normal(size=(300, 1))
    model = Regressor(solver=solver, random_state=0).fit(
        X[:200], X[:200, 0], X_val=X[200:], y_val=X[200:, 0] + 0.1
    )
    errors = np.sort(np.abs(model.predict(X[200:]) - X[200:, 0] - 0.1))
    _, upper = model.predict_interval(X[200:])
    assert np.mean(upper - model.predict(X[200:])) == pytest.approx(errors[90], rel=0.1) and errors[90] > 0.05


@pytest.mark.parametrize("solver", ["adam", "lm"])
def test_a_plain_network_can_be_recomputed_by_hand(rng, solver):
    X = rng.uniform(0, 100, (100, 5))
    model = Regressor(4, activation="tanh", solver=solver, epochs=30, random_state=0).fit(X, X.sum(axis=1))
    (W1, W2), (b1, b2), scaling = model.network_.weights, model.network_.biases, model.scaling_
    inputs = (X - scaling.input_centre) / scaling.input_scale
    by_hand = scaling.output_centre + scaling.output_scale * (np.tanh(inputs @ W1 + b1) @ W2 + b2)
    np.testing.assert_allclose(by_hand[:, 0], model.predict(X), rtol=1e-5)
    np.testing.assert_allclose(model.network_inputs(X), inputs)
    assert isinstance(model.network_, bpnn.Network)


def test_spectra_are_fitted_as_well_as_by_ridge_regression(shared, brief):
    table = bpnn.read_table(shared / "as-saved" / "octane-two-sheets.xlsx", sheet="数据").dropna()
    X, y = table.drop(columns=["样本ID", "辛烷值"]), pd.Series(table["辛烷值"])
    ridge = make_pipeline(StandardScaler(), RidgeCV(np.logspace(-4, 4, 33)))
    folds = KFold(4, shuffle=True, random_state=0)
    ours, theirs = (
        np.std(cross_val_predict(m, X, y, cv=folds) - y) for m in (Regressor(random_state=0), ridge)
    )
    assert ours < 1.1 * theirs


def test_a_small_table_of_noise_gives_no_confidence(rng):
    X, fresh = rng.normal(size=(16, 6)), rng.normal(size=(500, 6))
    probabilities = Classifier(random_state=0).fit(X, np.arange(16) % 2).predict_proba(fresh)
    assert -np.log(probabilities).mean() < 0.9  # a constant guess gives 0.69


@pytest.mark.parametrize("bits", [4, 5])
def test_a_whole_truth_table_is_learned(bits):
    X = np.arange(2**bits)[:, None] >> np.arange(bits) & 1
    assert Classifier(random_state=0).fit(X, X.sum(axis=1) % 2).score(X, X.sum(axis=1) % 2) == 1


def test_one_mistyped_cell_does_limited_harm_where_a_line_does_not_fit(rng, brief, monkeypatch):
    monkeypatch.setattr(weights, "blend_weights", lambda errors, *_: np.ones(len(errors)) / len(errors))
    X = rng.normal(size=(100, 8))
    model = Regressor(random_state=0).fit(X, X.sum(axis=1) + 2 * X[:, 0] ** 2)
    assert abs(model.predict([[0, 1e6, 0, 0, 0, 0, 0, 0]])[0]) < 100


def test_intervals_follow_the_weights(rng, brief):
    X, noisy = rng.normal(size=(1000, 1)), np.arange(1000) % 2
    y = X[:, 0] + rng.normal(size=1000) * (1 + 9 * noisy)
    lower, upper = Regressor(random_state=0).fit(X, y, np.where(noisy, 1e-4, 1)).predict_interval(X)
    assert np.mean(upper - lower) / 2 == pytest.approx(1.645, rel=0.1)


def test_levels_past_the_one_hot_inputs_are_still_told_apart(rng, monkeypatch, tmp_path):
    monkeypatch.setattr(learning, "MOST_LEVELS", 10)
    effects, levels = rng.normal(size=100), np.arange(900) % 100
    X = pd.DataFrame({"shop": [f"shop {level}" for level in levels]})
    Regressor(solver="adam", epochs=40, random_state=0).fit(X, effects[levels]).save(tmp_path / "m.bpnn")
    model = bpnn.load(tmp_path / "m.bpnn")
    assert model.score(X[:100], effects) > 0.95  # ten levels would explain a tenth
    assert not model.network_inputs(pd.DataFrame({"shop": ["new", None]}))[:, 10:].any()
