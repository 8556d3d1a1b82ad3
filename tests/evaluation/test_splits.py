import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.model_selection import TimeSeriesSplit

from bpnn.errors import DataError
from bpnn.tabular.splitting import folds, forward_folds
from bpnn.workflow.splits import oldest_first, split_rows


@given(st.lists(st.integers(1, 40), min_size=1, max_size=6), st.integers(2, 12), st.integers(0, 99))
def test_folds_hold_each_row_out_once_and_share_out_the_classes(counts, count, seed):
    classes = np.random.default_rng(seed).permutation(np.repeat(np.arange(len(counts)), counts))
    pairs = folds(len(classes), count, np.random.RandomState(seed), classes[:, None])
    assert sorted(row for _, held in pairs for row in held) == [
        i for i, c in enumerate(classes) if counts[c] > 1
    ]
    for kept, held in pairs:
        assert sorted([*kept, *held]) == list(range(len(classes)))
        assert np.abs(np.bincount(classes[held], minlength=len(counts)) - np.divide(counts, count)).max() < 1


@given(st.integers(4, 30), st.integers(2, 5), st.integers(0, 999))
def test_every_fold_trains_on_every_class_of_every_target(n_rows, count, seed):
    classes = np.random.default_rng(seed).integers(5, size=(n_rows, 3))
    for kept, _ in folds(n_rows, count, np.random.RandomState(seed), classes):
        assert all(set(column[kept]) == set(column) for column in classes.T)


def test_forward_folds_are_scikit_learns():
    for ours, theirs in zip(forward_folds(60, 4), TimeSeriesSplit(4).split(range(60)), strict=True):
        np.testing.assert_equal(ours, theirs)


@pytest.mark.parametrize(
    ("n_rows", "method", "training", "scored"),
    [(9, "none", 9, 9), (10, "folds", 10, 10), (499, "folds", 499, 499), (500, "random", 400, 100)],
)
def test_the_size_of_the_table_decides(n_rows, method, training, scored):
    split = split_rows(pd.DataFrame({"y": np.arange(n_rows) / 2}), {"y": "regression"}, 0)
    assert (split.method, len(split.frame)) == (method, training)
    assert sum(len(part.scored) for part in split.parts) == scored


def test_an_ordered_split_of_rows_sorted_by_class_names_the_cause():
    with pytest.raises(DataError, match="sorted by class"):
        split_rows(pd.DataFrame({"y": [*"a" * 18, *"bb"]}), {"y": "classification"}, 0, ordered=True)


@pytest.mark.parametrize(("order", "sorted_by"), [([0, 1, 2], None), ([2, 1, 0], "day"), ([1, 2, 0], "day")])
def test_dates_put_the_rows_in_order(order, sorted_by):
    frame = pd.DataFrame({"y": [0, 1, 2], "day": pd.date_range("2024-01-01", periods=3)}).iloc[order]
    ordered, name = oldest_first(frame)
    assert (ordered.y.tolist(), name) == ([0, 1, 2], sorted_by)
