import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bpnn import DataError
from bpnn.tabular.preprocessing.columns import Column, as_matrix
from bpnn.tabular.preprocessing.features import encode, restore_feature, store_feature
from bpnn.tabular.preprocessing.learning import learn_inputs
from bpnn.tabular.targets import ClassificationTarget, RegressionTarget
from bpnn.workflow.identifiers import identifiers
from bpnn.workflow.tasks import guess_task

pytestmark = pytest.mark.filterwarnings("error")
finite = st.floats(allow_nan=False, allow_infinity=False)


def inputs(training, new=None):
    columns, features, *_ = learn_inputs(pd.DataFrame({"x": training}))
    features = [restore_feature(json.loads(json.dumps(store_feature(feature)))) for feature in features]
    return encode(features, as_matrix(columns, pd.DataFrame({"x": training if new is None else new})), float)


@given(st.lists(finite, min_size=1, max_size=30), st.lists(finite, min_size=1, max_size=10))
def test_any_numbers_give_small_inputs_in_the_same_order(training, new):
    X = inputs(training, sorted(new))
    assert (np.abs(X) < 1000).all() and (np.diff(X, axis=0) >= 0).all()


@pytest.mark.parametrize(("shift", "factor"), [(0, 1e-200), (0, 1e200), (1.7e9, 1.0)])
def test_units_do_not_matter(shift, factor):
    x = np.random.default_rng(0).normal(size=2000)
    np.testing.assert_allclose(inputs(shift + factor * x)[:, 0], x, atol=0.15)
    target = RegressionTarget.learn(y := pd.Series(shift + factor * x))
    np.testing.assert_allclose(target.encode(y), (x - x.mean()) / x.std(), atol=1e-5)
    np.testing.assert_allclose(target.decode(target.encode(y)[:, None]), y)


@pytest.mark.parametrize("n", [8, 1000])
def test_an_outlier_does_not_flatten_the_other_rows(n):
    X = inputs([*np.linspace(0, 1, n), 1e9])[:, 0]
    assert 0.7 < X[:-1].std() < 1.5 and X[-1] < 30


def test_a_column_of_mostly_zeros_keeps_its_signal():
    np.testing.assert_allclose(inputs([0] * 99 + [500], [0, 500]), [[0], [1]], rtol=0.42)


def test_a_gap_gets_the_median_and_a_mark():
    np.testing.assert_array_equal(inputs([1, 2, 30, np.nan], [2, np.nan]), [[0, 0], [0, 1]])
    np.testing.assert_array_equal(inputs([7, 7, np.nan]), [[0], [0], [1]])


@pytest.mark.parametrize("dtype", ["str", "category", object])
def test_unseen_levels_and_gaps_are_the_average_level(dtype):
    X = inputs(pd.Series(list("baaa"), dtype=dtype), pd.Series(["a", "b", "z", None], dtype=dtype))
    np.testing.assert_array_equal(X, [[1, 0], [0, 1], [0.75, 0.25], [0.75, 0.25]])


def test_of_very_many_levels_the_commonest_come_first():
    cells = [f"level {i}" for i in range(3000)] * 2 + ["usual"] * 3
    (column,), *_ = learn_inputs(pd.DataFrame({"x": cells}))
    assert len(column.levels) == 3001 and "usual" in column.levels[:1000]


def test_columns_without_information_are_left_out():
    frame = pd.DataFrame({"a": 7, "b": [0.3, 0.1 + 0.2], "c": "x", "d": np.nan, "e": None, 5: [1, 2]})
    columns, _, left_out, _ = learn_inputs(frame)
    assert [column.name for column in columns] == ["5"] and list(left_out) == list("abcde")


def test_the_matrix_holds_level_codes_days_and_nan():
    frame = pd.DataFrame(
        {
            "when": pd.to_datetime(["1970-01-02 12:00", None, "2000-01-01 00:00"]).tz_localize("Asia/Tokyo"),
            "code": [2.0, np.nan, 3.0],
            "flag": pd.array([True, None, False]),
            "n": pd.array([1, None, 3]),
        }
    )
    columns = [Column("when", "date"), Column("code", "text", ["1", "2"])]
    columns += [Column("flag", "text", ["False", "True"]), Column("n", "number")]
    np.testing.assert_array_equal(
        as_matrix(columns, frame), [[1.5, 1, 1, 1], [np.nan] * 4, [10957, -1, 0, 3]]
    )


@pytest.mark.parametrize(
    ("kind", "frame", "words"),
    [
        ("number", pd.DataFrame({"size": [1, np.inf]}), "index 1: 'inf'"),
        ("number", pd.DataFrame({"size": ["1", "big"]}), "index 1: 'big'"),
        ("date", pd.DataFrame({"size": ["01/02/2024"]}), "not a date"),
        ("date", pd.DataFrame({"size": [45000]}), "not a date"),
        ("number", pd.DataFrame({"sizes": [1]}), "Did you mean 'sizes'"),
        ("number", pd.DataFrame([[1, 2]], columns=["size", "size"]), "Two columns"),
        ("number", np.ones((2, 1)), "DataFrame"),
    ],
)
def test_unusable_frames(kind, frame, words):
    with pytest.raises(DataError, match=words):
        as_matrix([Column("size", kind)], frame)


@pytest.mark.parametrize("cells", [[10, 2, 10], [1.5, -1.0, 1.5], ["b", "a", "b"], [True, False, True]])
@pytest.mark.parametrize("dtype", [None, "category", object])
def test_classes_keep_their_type(cells, dtype):
    target = ClassificationTarget.learn(series := pd.Series(cells, dtype=dtype, name="y"))
    assert target.labels == sorted(set(cells)) and target.encode(series).tolist() == [1, 0, 1]
    assert type(target.labels[1]) is type(cells[0])


@pytest.mark.parametrize(
    ("name", "cells", "is_id"),
    [
        ("PassengerId", np.arange(50)[::-1] * 3, True),
        ("样本ID", np.arange(50) + 100, True),
        ("case", np.arange(50) + 1, True),
        ("name", [f"n{i}" for i in range(50)], True),
        ("store_id", np.arange(50) % 5, False),
        ("humid", np.arange(50) * 2, False),
        ("time (s)", np.arange(50), False),
        ("2", np.arange(50) * 7, False),
        ("price index", np.arange(50) * 7, False),
        ("town", [f"t{i // 2}" for i in range(50)], False),
    ],
)
def test_identifiers(name, cells, is_id):
    frame = pd.DataFrame({name: cells, "other": np.linspace(0, 1, 50)})
    assert list(identifiers(frame)) == [name] * is_id
    assert not identifiers(frame, keep=[name])


def test_a_running_number_that_is_the_only_input_stays():
    assert not identifiers(pd.DataFrame({"n": range(50), "constant": 1}))


@pytest.mark.parametrize(
    ("name", "values", "counts", "task"),
    [
        ("y", [0, 1], [2, 2], "classification"),
        ("y", [2, 4], [450, 240], "classification"),
        ("y", [10, 20, 30], [50, 50, 50], "classification"),
        ("y", range(10), [18] * 10, "classification"),
        ("y", range(1, 27), [30] * 26, "classification"),
        ("y", [1, 2, 3, 5, 6, 7], [70, 76, 17, 13, 9, 29], "classification"),
        ("Cover_Type", range(1, 8), [900, 400, 90, 40, 20, 9, 4], "classification"),
        ("y", range(7), [900, 400, 90, 40, 20, 22, 4], "regression"),
        ("y", range(3, 10), [30, 216, 2138, 2836, 1079, 193, 5], "regression"),
        ("y", range(1, 30), [1, *[50] * 27, 1], "regression"),
        ("y", range(1, 9), [1] * 8, "regression"),
        ("y", [0.5, 1.5, 2.5], [9, 9, 9], "regression"),
        ("rating", range(1, 6), [20] * 5, "regression"),
    ],
)
def test_task_guess(name, values, counts, task):
    assert guess_task(pd.Series(np.repeat(values, counts), name=name)).task == task
