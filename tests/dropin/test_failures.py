"""Bad settings, bad input, divergence and Ctrl-C."""

import _thread
import re
import threading

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import load_iris
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.model_selection import cross_val_score

from bpnn import DataError, DivergenceError, MLPClassifier, MLPRegressor, SettingError
from tests.dropin.support import flat


@pytest.mark.parametrize("kind", [MLPClassifier, MLPRegressor])
@pytest.mark.parametrize("value", ["nonsense", float("nan"), [0], np.array([-1.5, 2])])
def test_every_setting_is_checked_and_named(iris, kind, value):
    for name in kind().get_params():
        with pytest.raises(SettingError, match=name):
            kind(**{name: value}).fit(*iris)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"activation": "Relu"}, "Did you mean 'relu'"),
        ({"beta_1": 1.0}, "beta_1"),
        ({"learning_rate_init": 0}, "learning_rate_init"),
        ({"max_iter": 2.0}, "max_iter"),
        ({"dropout": 0.1, "solver": "lbfgs"}, "lbfgs solver does not use dropout"),
        ({"callback": print, "restarts": 2}, "one or the other"),
        ({"class_weight": {"0": 2}}, "class_weight names '0'"),
        ({"early_stopping": True, "validation_fraction": 0.0}, "validation set is too small"),
        ({"early_stopping": True, "validation_fraction": 0.999}, "none of n_samples=150"),
    ],
)
def test_bad_settings(iris, options, message):
    with pytest.raises(ValueError, match=message):
        MLPClassifier(**options).fit(*iris)


def test_matlab_shaped_data_is_told_to_transpose():
    X, y = np.ones((1, 250)), np.ones((2, 250))
    with pytest.raises(ValueError, match=r"\(1, 250\).*\(2, 250\).*rows are samples.*transpose"):
        MLPRegressor().fit(X, y)
    assert MLPRegressor(max_iter=1).fit(X.T, y.T).predict(X.T).shape == (250, 2)


@pytest.mark.parametrize(
    "layout", [np.asarray, np.ndarray.tolist, pd.DataFrame, sparse.csr_array, sparse.coo_matrix]
)
@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (-np.inf, "infinity")])
def test_a_value_that_is_not_finite_is_located(line, layout, value, word):
    X, y = line
    model = MLPRegressor(max_iter=1).fit(X, y)
    X[7, 2] = value
    for call in (model.predict, lambda rows: model.fit(rows, y)):
        with pytest.raises(DataError, match=rf"Input X contains {word}, first at X\[7, 2\]"):
            call(layout(X))


def test_refused_input_leaves_the_earlier_model(iris):
    X, y = iris
    model = MLPClassifier(max_iter=3).fit(X, y)
    expected = model.predict_proba(X)
    for bad, message in [
        ({"y": y + 0.5}, "continuous"),
        ({"y": np.c_[y, y]}, "multiclass-multioutput"),
        ({"y": pd.Series(["a", None] * 75)}, r"y\[1\] is nan"),
        ({"y": y + 5, "sample_weight": 0}, "all zero"),
        ({"y": y, "X_val": X[:, :2]}, "both X_val and y_val"),
        ({"y": y, "X_val": X, "y_val": y}, "4 features"),
        ({"y": y, "X_val": X[:, :2], "y_val": y + 1}, r"y_val\[100\] is 3"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.fit(X[:, :2], **bad)
        assert_array_equal(model.predict_proba(X), expected)
        assert (model.classes_.tolist(), len(model.loss_curve_)) == ([0, 1, 2], 3)


def test_feature_names_are_forgotten_by_a_fit_without_them(line):
    X, y = line
    model = MLPRegressor(max_iter=1).fit(pd.DataFrame(X, columns=list("abc")), y)
    with pytest.warns(UserWarning, match="does not have valid feature names"):
        model.predict(X)
    assert not hasattr(model.fit(X, y), "feature_names_in_")


def test_negative_poisson_targets_are_refused():
    with pytest.raises(DataError, match=r"y\[1\] is -2"):
        MLPRegressor("poisson").fit([[0], [1]], [1, -2])


def test_a_batch_of_zero_weight_is_skipped(line):
    X, y = line
    options = {"batch_size": 50, "shuffle": False, "max_iter": 2, "solver": "sgd", "random_state": 0}
    weighted = MLPRegressor(**options).fit(X, y, np.arange(200) < 150)
    np.testing.assert_allclose(flat(weighted), flat(MLPRegressor(**options).fit(X[:150], y[:150])))


def test_one_class_has_one_column():
    model = MLPClassifier(max_iter=1).fit([[0], [1]], ["only", "only"])
    assert model.predict_proba([[-1e6], [1e6]]).tolist() == [[1], [1]]
    assert model.predict([[-1e6], [1e6]]).tolist() == ["only", "only"]


def test_warnings_point_at_the_caller(line):
    X, y = line
    with pytest.warns(Warning) as caught:
        MLPRegressor(batch_size=500, max_iter=1).fit(X, y[:, None])
    assert [w.category.__name__ for w in caught] == [
        "DataConversionWarning",
        "UserWarning",
        "ConvergenceWarning",
    ]
    assert {w.filename for w in caught} == {__file__}


def test_divergence_stops_at_once_and_names_the_rate():
    X, y = load_iris(return_X_y=True)
    model = MLPRegressor(activation="identity", solver="sgd", learning_rate_init=1, random_state=0)
    with pytest.raises(DivergenceError, match=r"diverged in epoch \d .*Lower.*learning_rate_init"):
        model.fit(X, y)
    with pytest.raises(NotFittedError):
        model.predict(X)
    with pytest.warns(ConvergenceWarning, match=r"diverged in epoch \d .*Lower.*learning_rate_init"):
        model.set_params(early_stopping=True).fit(X, y)
    assert np.isfinite(flat(model)).all()


def test_a_model_survives_a_partial_fit_that_diverges(line):
    X, y = line
    model = MLPRegressor(random_state=0).partial_fit(X, y)
    before = flat(model)
    with pytest.raises(DivergenceError, match=re.escape("non-finite parameter weights.")):
        model.partial_fit(X * 1e300, y)
    assert_array_equal(flat(model), before)
    assert model.partial_fit(X, y).loss_ < model.loss_curve_[0]


def test_ctrl_c_reaches_the_caller_and_leaves_a_usable_model(line):
    X, y = line
    starts = []

    def press_soon(model):
        if model.n_iter_ == 1:
            starts.append(model)
            threading.Timer(0.01, _thread.interrupt_main).start()

    model = MLPRegressor(max_iter=10**9, n_iter_no_change=np.inf, max_time=20, callback=press_soon)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, y)
    assert np.isfinite(model.predict(X)).all()
    with pytest.raises(KeyboardInterrupt):
        cross_val_score(clone(model), X, y)
    assert len(starts) == 2


def test_one_validation_row_is_too_few_for_a_score(line):
    X, y = line
    with pytest.raises(ValueError, match="validation set is too small"):
        MLPRegressor().fit(X, y, X_val=X[:1], y_val=y[:1])


def test_the_stop_reason_tells_of_ctrl_c(line):
    def press(_):
        raise KeyboardInterrupt

    model = MLPRegressor(callback=press)
    with pytest.raises(KeyboardInterrupt):
        model.fit(*line)
    assert (model.stop_reason_, model.n_iter_) == ("interrupted", 1)
