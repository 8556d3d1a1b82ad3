from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeCV
from sklearn.preprocessing import StandardScaler

from bpnn.inspection import effects
from bpnn.inspection.baselines import LinearBaseline, baseline_metrics
from bpnn.inspection.evaluation_set import EvaluationSet
from bpnn.tabular.preprocessing.columns import Column
from bpnn.tabular.targets import ClassificationTarget, RegressionTarget

Y = RegressionTarget("y", 0.0, 1.0)


def normal(n_rows, width, seed=0):
    return pd.DataFrame(np.random.default_rng(seed).normal(size=(n_rows, width))).add_prefix("x")


def formula(function):
    return SimpleNamespace(targets=[Y], estimates=lambda frame: [np.asarray(function(frame), float)])


def linear(frame, target):
    return LinearBaseline(frame, [Column(name, "number") for name in frame if name != "y"], [target])


@pytest.mark.parametrize("size", [1.0, 1e-200, 1e200])
def test_with_many_rows_the_linear_model_is_least_squares_at_any_scale(size):
    X = normal(400, 3)
    y = X @ [3, -2, 0] + 5 + 0.1 * normal(400, 1, seed=1).x0
    (ours,) = linear((X * size).assign(y=y * size), Y).estimates(X * size)
    np.testing.assert_allclose(ours / size, LinearRegression().fit(X, y).predict(X), atol=2e-3)


def test_with_more_columns_than_rows_it_is_as_good_as_ridge():
    hidden = normal(1040, 4)
    X = hidden @ normal(4, 200, seed=1).set_axis(hidden.columns) + normal(1040, 200, seed=2)
    frame = X.assign(y=hidden.x0 + 0.3 * normal(1040, 1, seed=3).x0)
    (ours,) = linear(frame[:40], Y).estimates(frame[40:])
    theirs = RidgeCV(np.logspace(-3, 5, 30)).fit(X[:40], frame.y[:40]).score(X[40:], frame.y[40:])
    assert metrics.r2_score(frame.y[40:], ours) > theirs - 0.03 > 0.7


@pytest.mark.parametrize("n_classes", [2, 4])
def test_for_classes_it_is_logistic_regression(n_classes):
    X = normal(200, 4) * 50 + 7
    frame = X.assign(y=(X + 50 * normal(200, 4, seed=1)).to_numpy()[:, :n_classes].argmax(axis=1))
    (ours,) = linear(frame, replace(ClassificationTarget.learn(frame.y), sharpness=2.0)).estimates(frame)
    scaled = StandardScaler().fit_transform(X)
    np.testing.assert_allclose(
        ours, LogisticRegression(tol=1e-9).fit(scaled, frame.y).predict_proba(scaled), atol=2e-3
    )


def test_baselines_take_text_and_gaps_and_learn_from_their_training_rows_alone():
    frame = pd.DataFrame({"kind": list("abcd") * 10, "x": np.tile([1.0, 2, np.nan, 3, 4], 8)})
    frame["y"] = 10.0 * (frame.kind == "a") + frame.x.fillna(2.5)
    figures = baseline_metrics(
        EvaluationSet.of([Y], ["kind", "x"], [None], [frame.assign(y=frame.y + 1)]), lambda _: frame
    )
    assert figures["linear"]["rmse"] == pytest.approx(1, abs=1e-4) == figures["linear"]["mae"]
    assert figures["constant"]["rmse"] == pytest.approx(np.sqrt(frame.y.var(ddof=0) + 1))


def test_importance_is_the_rise_in_error_that_theory_gives():
    frame = normal(500, 3).assign(y=lambda f: 3 * f.x0 + f.x1)
    found = effects.importance(
        EvaluationSet.of([Y], ["x0", "x1", "x2"], [formula(lambda f: 3 * f.x0 + f.x1)], [frame])
    )
    np.testing.assert_allclose(
        found.rises[0].mean(axis=1), np.sqrt(2) * frame.std()[:3] * [3, 1, 0], rtol=0.05
    )


def test_screening_finds_the_few_inputs_that_matter_among_many():
    X, rule = normal(60, 500), lambda f: 2 * f.x17 - f.x444
    found = effects.importance(EvaluationSet.of([Y], list(X), [formula(rule)], [X.assign(y=rule)]))
    assert [found.inputs[index] for index in found.ranked(0)[:2]] == ["x17", "x444"]


def test_each_row_goes_to_its_own_folds_model_however_it_is_altered():
    frames = [pd.DataFrame({"fold": fold, "x": np.arange(5.0), "y": 0.0}) for fold in range(3)]
    seen = []
    models = [
        formula(lambda f, fold=fold: seen.append((fold, set(f.fold))) or f.x + fold) for fold in range(3)
    ]
    (found,) = effects.dependence(EvaluationSet.of([Y], ["fold", "x"], models, frames), ["x"])
    assert seen and all(folds == {fold} for fold, folds in seen)
    np.testing.assert_allclose(found.means[0], np.arange(5) + 1)


def test_partial_dependence_averages_over_the_other_inputs():
    frame = pd.DataFrame({"a": [1, 2, 3, 4], "b": ["u", "v", "u", "u"], "y": 0.0})
    model = formula(lambda f: f.a**2 * (f.b == "u"))
    a, b = effects.dependence(EvaluationSet.of([Y], ["a", "b"], [model], [frame]), ["a", "b"])
    assert (a.values.tolist(), a.means[0].tolist()) == ([1, 2, 3, 4], [0.75, 3, 6.75, 12])
    assert (b.values.tolist(), b.means[0].tolist()) == (["u", "v"], [7.5, 0])


def test_a_fold_that_lacks_a_class_gives_it_no_probability():
    early = SimpleNamespace(
        targets=[ClassificationTarget.learn(pd.Series([*"ac"], name="y"))], estimates=lambda _: [[[0.2, 0.8]]]
    )
    trial = EvaluationSet.of(
        [ClassificationTarget.learn(pd.Series([*"abc"], name="y"))], [], [early], [pd.DataFrame({"y": ["c"]})]
    )
    assert trial.estimates[0].tolist() == [[0.2, 0, 0.8]]
