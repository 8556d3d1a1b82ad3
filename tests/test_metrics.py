import numpy as np
import pytest
from sklearn import metrics

from bpnn.tabular.metrics import ClassSums, ValueSums


def regression_figures(truth, predicted):
    return ValueSums.of(truth, predicted).figures()


def classification_figures(truth, probabilities, labels):
    return ClassSums.of(truth, probabilities).figures(labels)


def test_regression_figures_match_scikit_learn():
    truth, noise = np.random.default_rng(0).normal(5, 3, (2, 50))
    predicted = truth + noise
    assert regression_figures(truth, predicted) == pytest.approx(
        {
            "r2": metrics.r2_score(truth, predicted),
            "r": np.corrcoef(truth, predicted)[0, 1],
            "rmse": metrics.root_mean_squared_error(truth, predicted),
            "mae": metrics.mean_absolute_error(truth, predicted),
            "mape": metrics.mean_absolute_percentage_error(truth, predicted),
        }
    )


def test_undefined_figures_are_none():
    figures = regression_figures(np.zeros(2), np.array([2.0, -2.0]))
    assert figures == {"r2": None, "r": None, "rmse": 2.0, "mae": 2.0, "mape": None}
    figures = classification_figures(np.zeros(1, int), np.array([[0.9, 0.1]]), "ab")
    assert figures["auc"] is None and figures["classes"]["b"]["recall"] is None


@pytest.mark.parametrize("labels", ["ab", "abcd"])
def test_classification_figures_match_scikit_learn(labels):
    rng = np.random.default_rng(0)
    truth, scores = rng.integers(len(labels), size=80), rng.integers(1, 5, (80, len(labels)))  # with ties
    p = scores / scores.sum(axis=1, keepdims=True)
    figures = classification_figures(truth, p, labels)
    assert figures["accuracy"] == metrics.accuracy_score(truth, p.argmax(axis=1))
    assert figures["log_loss"] == pytest.approx(metrics.log_loss(truth, p))
    assert figures["auc"] == pytest.approx(metrics.roc_auc_score(np.eye(len(labels))[truth], p))
    ours = [
        [own[key] for own in figures["classes"].values()] for key in ("precision", "recall", "f1", "rows")
    ]
    np.testing.assert_allclose(ours, metrics.precision_recall_fscore_support(truth, p.argmax(axis=1)))
