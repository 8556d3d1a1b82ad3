"""What the estimators take, and what they refuse."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bpnn import Classifier, DataError, Regressor, SettingError

pytestmark = [
    pytest.mark.usefixtures("brief"),
    pytest.mark.filterwarnings("error", "ignore::bpnn.DataWarning"),
]


def test_frames_arrays_and_lists_give_the_same_model(shop):
    X, y = shop
    polars = pytest.importorskip("polars")
    model = Regressor(random_state=0).fit(X, y)
    expected = model.predict(X)
    assert model.score(X, y) > 0.99
    forms = [
        (polars.from_pandas(X), polars.from_pandas(y)),
        (X.to_numpy(), y.to_numpy()[:, None]),
        (X.to_numpy().tolist(), y.tolist()),
        (X.convert_dtypes().astype({"city": "category"}).set_axis(X.index + 1000), y),
    ]
    for inputs, target in forms:
        np.testing.assert_array_equal(Regressor(random_state=0).fit(inputs, target).predict(inputs), expected)
        np.testing.assert_array_equal(model.predict(inputs), expected)


def test_columns_are_found_by_name_and_rows_are_independent(shop):
    X, y = shop
    model = Regressor(random_state=0).fit(X, y)
    expected = model.predict(X)
    np.testing.assert_array_equal(model.predict(X.iloc[:, ::-1].assign(other=1)), expected)
    np.testing.assert_allclose([model.predict(X[i : i + 1])[0] for i in range(5)], expected[:5], rtol=1e-6)
    with pytest.raises(DataError, match="Did you mean 'cities'"):
        model.predict(X.rename(columns={"city": "cities"}))


def test_unseen_and_missing_levels(shop):
    X, y = shop
    model = Classifier(random_state=0).fit(X, y > 2)
    changed = model.predict_proba(X.assign(city=["Z", None, *X.city[2:]]))
    assert np.isfinite(changed).all()
    np.testing.assert_allclose(changed.sum(axis=1), 1)
    np.testing.assert_array_equal(changed[2:], model.predict_proba(X)[2:])


def test_a_constant_column_carries_nothing():
    X = np.column_stack([np.random.default_rng(0).normal(size=200), np.full(200, 7)])
    model = Regressor(random_state=0).fit(X, 2 * X[:, 0])
    assert all(model.score(X + np.array([0, shift]), 2 * X[:, 0]) > 0.99 for shift in (0, 1))


def test_samples_in_columns_are_recognised():
    X = np.linspace(0, 1, 250)[None]
    y = np.vstack([X, X**2])
    with pytest.raises(ValueError, match=r"\(1, 250\).*\(2, 250\).*rows are samples.*transpose"):
        Regressor().fit(X, y)
    model = Regressor(random_state=0).fit(X.T, y.T)
    assert model.predict(X.T).shape == (250, 2) and model.score(X.T, y.T) > 0.95


def test_several_targets_of_classes_and_a_target_named_as_an_input(shop):
    X, y = shop
    model = Classifier(random_state=0).fit(X, pd.DataFrame({"city": X.city, "high": y > 2}))
    assert [p.shape for p in model.predict_proba(X)] == [(200, 3), (200, 2)]
    assert (model.predict(X)[:, 0] == X.city).all() and model.classes_[1].tolist() == [False, True]


def test_numbers_in_an_array_of_text_and_durations_are_numbers():
    x = np.arange(60.0)
    for X in (np.column_stack([x, ["a", "b"] * 30]), pd.DataFrame({"wait": pd.to_timedelta(x, "min")})):
        assert Regressor(random_state=0).fit(X[::2], x[::2]).score(X[1::2], x[1::2]) > 0.99


@settings(max_examples=12, suppress_health_check=["function_scoped_fixture"])
@given(st.lists(st.floats(allow_infinity=False), min_size=2, max_size=12), st.floats(allow_infinity=False))
def test_any_finite_column_gives_finite_predictions(column, new):
    X = np.column_stack([column, np.arange(len(column))])
    model = Regressor(random_state=0).fit(X, np.arange(len(column)) % 3)
    assert np.isfinite(model.predict(np.vstack([X, [new, new]]))).all()


X, Y = np.arange(60.0).reshape(30, 2), np.arange(30) % 2


@pytest.mark.parametrize(
    ("model", "changes", "words"),
    [
        (Regressor(), {"y": np.where(Y, 1, np.nan)}, r"y\[0\] is empty"),
        (Regressor(), {"y": ["a"] * 30}, "not a finite number"),
        (Regressor(), {"X": [[1, 2]] * 29 + [[1]]}, "differ in length"),
        (Regressor(), {"X": pd.DataFrame({"a": [*range(25), *"vwxyz"]})}, "'a', index 25"),
        (Regressor(), {"sample_weight": Y - 0.5}, "zero or more"),
        (Regressor(), {"X_val": X}, "go together"),
        (Regressor(), {"X_val": X[:, :1], "y_val": Y}, "X_val has 1 features"),
        (Regressor(2.5), {}, "whole number"),
        (Regressor(learning_rate="adaptive"), {}, "number above 0"),
        (Regressor(max_time=0), {}, "above 0"),
        (Regressor(precision="fp8"), {}, "bf16"),
        (Regressor(), {"X_val": X[:0], "y_val": Y[:0]}, "X_val has no rows"),
        (Regressor(), {"X": {"a": Y, "b": Y[1:]}}, "columns of X differ in length"),
        (Regressor(), {"y": [" ", *map(str, range(29))]}, "empty at index 0"),
        (Classifier(), {"y": Y / 2}, "use Regressor"),
        (Classifier(), {"X_val": X, "y_val": Y + 1}, "class '2'"),
        (Classifier(class_weight={0: -1}), {}, "0 or more"),
        (Classifier(class_weight={5: 1}), {}, "names 5"),
    ],
)
def test_bad_input_is_named_and_fits_nothing(model, changes, words):
    with pytest.raises((DataError, SettingError), match=words):
        model.fit(**{"X": X, "y": Y} | changes)
    assert not [name for name in vars(model) if name.endswith("_")]


def test_a_list_in_a_cell_and_no_restarts_are_refused():
    frame = pd.DataFrame({"kind": list("ab") * 5})
    model = Regressor(2).fit(frame, np.arange(10.0))
    with pytest.raises(DataError, match="'kind', index 1"):
        model.predict(pd.DataFrame({"kind": ["a", ["b"]]}))
    with pytest.raises(SettingError, match="restarts"):
        Regressor(restarts=None).fit(frame, np.arange(10.0))


def test_booleans_and_their_numbers_are_the_same(shop):
    X, y = shop[0][["open", "area"]], shop[1]
    for trained, asked in ((X, X.to_numpy(float)), (X.astype({"open": int}).astype({"open": "category"}), X)):
        model = Regressor(random_state=0).fit(trained, y)
        np.testing.assert_array_equal(model.predict(asked), model.predict(trained))


DAYS = pd.Series(pd.date_range("2024-03-01", periods=80, tz="Europe/Paris"))  # into summer time


@pytest.mark.parametrize(
    "cells",
    [
        pd.Series(np.arange(80) / 4).astype(str).replace("9.5", " "),
        DAYS.astype(str),
        DAYS.dt.tz_localize(None).dt.to_period("D"),
        pd.Series(pd.date_range("2024-03-01", periods=80, freq="7min").time),
    ],
    ids=["numbers as text", "dates as text", "periods", "times of day"],
)
def test_measurements_in_other_types_are_not_lost_as_labels(cells):
    X, y = cells.to_frame("x"), np.arange(80.0)
    model = Regressor(random_state=0).fit(X[::2], y[::2])
    assert model.score(X[1::2], y[1::2]) > 0.99
    assert model.predict(X[41:42])[0] == pytest.approx(41, abs=1)


def test_whole_numbers_as_text_stay_labels():
    X = pd.DataFrame({"postcode": [str(1000 + row % 30) for row in range(90)]})
    assert Regressor(2, epochs=1).fit(X, np.arange(90)).model_.columns[0].kind == "text"


def test_a_score_counts_rows_that_are_right_in_every_target(shop):
    X, y = shop
    model = Classifier(random_state=0).fit(X, pd.DataFrame({"town": X.city, "high": y > 2}))
    answers = pd.DataFrame(model.predict(X), columns=["town", "high"]).astype({"high": bool})
    answers.loc[:19, "town"] = "Z"
    answers.loc[10:49, "high"] ^= True
    assert model.score(X, answers) == model.score(X, answers[["high", "town"]].astype({"high": int})) == 0.75
    assert model.score(X, answers.to_numpy(), np.arange(200) < 100) == 0.5


def test_validation_rows_may_still_hold_their_target(shop):
    X, y = shop
    one, other = (
        Regressor(random_state=0).fit(X[:150], y[:150], X_val=rows[150:], y_val=y[150:]).predict(X)
        for rows in (X, X.assign(sales=y))
    )
    np.testing.assert_array_equal(one, other)
