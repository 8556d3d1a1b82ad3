from functools import reduce
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import softmax
from sklearn import metrics as oracle

from bpnn.tabular import metrics
from bpnn.tabular.metrics import ClassSums, ValueSums


def in_blocks(kind, cuts, truth, estimate):
    ends = sorted({0, *cuts, len(truth)})
    return reduce(kind.joined, (kind.of(truth[a:b], estimate[a:b]) for a, b in pairwise(ends)))


@settings(max_examples=30, derandomize=True, deadline=None)
@given(
    st.sets(st.integers(0, 200), max_size=9), st.sampled_from([1e-200, 1, 1e200]), st.sampled_from([0, 1e6])
)
def test_values_match_scikit_learn_however_they_are_cut(cuts, unit, offset):
    rng = np.random.default_rng(0)
    truth = offset + np.sort(rng.lognormal(0, 2, 200))
    predicted = truth + rng.normal(size=200)
    assert in_blocks(ValueSums, cuts, unit * truth, unit * predicted).figures() == pytest.approx(
        {
            "r2": oracle.r2_score(truth, predicted),
            "r": np.corrcoef(truth, predicted)[0, 1],
            "rmse": unit * oracle.root_mean_squared_error(truth, predicted),
            "mae": unit * oracle.mean_absolute_error(truth, predicted),
            "mape": oracle.mean_absolute_percentage_error(truth, predicted),
        },
        rel=1e-9,
        abs=0,
    )


def test_a_figure_is_undefined_only_if_it_is_so_on_all_rows():
    figures = in_blocks(ValueSums, [2], np.array([0.0, 0, 2, 2]), np.array([0.0, 0, 1, 1])).figures()
    assert figures == pytest.approx({"r2": 0.5, "r": 1, "rmse": 0.5**0.5, "mae": 0.5, "mape": None})
    assert in_blocks(ValueSums, [1], np.full(3, 0.1), np.array([0.0, 5, 7])).figures()["r2"] is None


@pytest.mark.parametrize(("most_ranked", "tolerance"), [(10**6, 1e-12), (50_000, 2e-5)])
def test_classes_match_scikit_learn_in_blocks_sorted_by_class(monkeypatch, most_ranked, tolerance):
    monkeypatch.setattr(metrics, "MOST_RANKED", most_ranked)
    rng = np.random.default_rng(0)
    truth = np.sort(rng.integers(0, 3, 40_000))
    p = softmax(3 * (np.eye(3)[truth] + rng.normal(size=(40_000, 3))), axis=1)
    halves = [in_blocks(ClassSums, range(0, 20_000, 3000), truth[i::2], p[i::2]) for i in (0, 1)]
    sums = halves[0].joined(halves[1])
    assert sum(held.size for _, held in sums.rows) <= most_ranked
    figures = sums.figures("abc")
    assert figures["auc"] == pytest.approx(oracle.roc_auc_score(truth, p, multi_class="ovr"), abs=tolerance)
    assert figures["accuracy"] == oracle.accuracy_score(truth, p.argmax(axis=1))
    assert figures["log_loss"] == pytest.approx(oracle.log_loss(truth, p), rel=1e-12)
    f1 = oracle.f1_score(truth, p.argmax(axis=1), average=None)
    assert [own["f1"] for own in figures["classes"].values()] == pytest.approx(f1, rel=1e-12)
