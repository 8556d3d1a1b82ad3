import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.model_selection import TimeSeriesSplit

import bpnn
from bpnn.tabular.splitter import Splitter, date_columns, time_order


def folds(n_rows, count, rng, classes=None, ordered=False):
    splitter = Splitter(n_rows, classes, order=np.arange(n_rows) if ordered else None)
    return [(fold.train_idx, fold.val_idx) for fold in splitter.folds(count, rng)]


def hold_out(n_rows, fraction, rng, classes=None):
    return (fold := Splitter(n_rows, classes).holdout(fraction, rng)).train_idx, fold.val_idx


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
    for ours, theirs in zip(
        folds(60, 4, None, ordered=True), TimeSeriesSplit(4).split(range(60)), strict=True
    ):
        np.testing.assert_equal(ours, theirs)


@pytest.mark.parametrize(
    ("n_rows", "method", "training", "scored"),
    [(9, "none", 9, 0), (10, "folds", 10, 10), (499, "folds", 499, 499), (500, "random", 400, 100)],
)
def test_the_size_of_the_table_decides(n_rows, method, training, scored):
    result = bpnn.train(np.arange(2.0 * n_rows).reshape(-1, 2) / 3, hidden=1, epochs=1)
    assert (result.metrics["split"]["method"], result.metrics["train"]["rows"]) == (method, training)
    assert len(result.held_out) == scored


def test_an_ordered_split_of_rows_sorted_by_class_names_the_cause():
    with pytest.raises(bpnn.DataError, match="sorted by class"):
        bpnn.train({"x": np.arange(20) / 2, "y": [*"a" * 18, *"bb"]}, split="ordered")


@pytest.mark.parametrize("order", [[0, 1, 2], [2, 1, 0], [1, 2, 0]])
def test_dates_put_the_rows_in_order(order):
    frame = pd.DataFrame({"y": [0, 1, 2], "day": pd.date_range("2024-01-01", periods=3)}).iloc[order]
    assert frame.y.iloc[time_order(frame[date_columns(frame)[0]])].tolist() == [0, 1, 2]


@given(st.integers(5, 40), st.booleans(), st.integers(0, 999))
def test_a_group_is_never_on_both_sides(n_groups, ordered, seed):
    rng = np.random.RandomState(seed)
    groups = rng.permutation(np.repeat(np.arange(n_groups), rng.randint(1, 6, n_groups)))
    classes = rng.randint(3, size=(len(groups), 1))
    splitter = Splitter(len(groups), classes, groups, np.arange(len(groups)) if ordered else None)
    for fold in (splitter.holdout(0.3, rng), *splitter.folds(4, rng)):
        assert not set(groups[fold.train_idx]) & set(groups[fold.val_idx])
        assert ordered or set(classes[fold.train_idx, 0]) == set(classes[:, 0])


@given(st.lists(st.integers(1, 60), min_size=1, max_size=6), st.floats(0, 0.99), st.integers(0, 99))
def test_a_split_is_stratified_and_keeps_every_class_in_training(counts, fraction, seed):
    classes = np.random.default_rng(seed).permutation(np.repeat(np.arange(len(counts)), counts))
    kept, held = hold_out(len(classes), fraction, np.random.RandomState(seed), classes[:, None])
    assert sorted([*kept, *held]) == list(range(len(classes)))
    assert set(classes[kept]) == set(classes)
    spare = np.array(counts) - 1
    assert len(held) == min(max(round(fraction * len(classes)), fraction > 0), spare.sum())
    shares = spare * len(held) / max(spare.sum(), 1)
    assert np.abs(np.bincount(classes[held], minlength=len(counts)) - shares).max() <= 1


def test_every_row_is_held_out_equally_often():
    rng = np.random.RandomState(0)
    held = np.concatenate([hold_out(10, 0.2, rng)[1] for _ in range(1000)])
    np.testing.assert_allclose(np.bincount(held), 200, atol=45)
