"""`Regressor`: quantities from a raw table. `MixedEstimator` predicts classes beside them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import RegressorMixin

from bpnn.errors import DataError
from bpnn.estimators.base import TableEstimator
from bpnn.support.arrays import Array
from bpnn.tabular.dataset import Dataset
from bpnn.tabular.model import KIND
from bpnn.tabular.preprocessing.columns import kind_of


class _IntervalEstimator(TableEstimator):
    def predict_interval(self, X: Any, coverage: float = 0.9) -> tuple[Array, Array]:
        """Return lower and upper bounds: (rows,) for one quantity, else (rows, quantities).

        Of new rows like those trained on, about this share have their value between the two.
        """
        frame = self._frame(X)
        lower, upper = self.model_.bounds(frame, self.model_.estimates(frame), coverage)
        return (lower, upper) if lower.shape[1] > 1 else (lower[:, 0], upper[:, 0])

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the mean over the targets of R², or for classes of the accuracy."""
        from sklearn.metrics import accuracy_score, r2_score

        truths, predicted, weight = self._scored(X, y, sample_weight)
        scorers = [r2_score if t.task == "regression" else accuracy_score for t in self.model_.targets]
        pairs = zip(scorers, truths, predicted, strict=True)
        return float(np.mean([scorer(true, own, sample_weight=weight) for scorer, true, own in pairs]))


class Regressor(RegressorMixin, _IntervalEstimator):  # type: ignore[misc]
    """Predicts one or more quantities from numbers, text, dates and gaps, with no scaling or tuning.

    By default it is a blend of networks, sized to the table. Any of the first eight parameters asks for one
    plain network instead, which `network_` and `scaling_` expose; those left out then suit the solver.

    hidden_layer_sizes: the units of each hidden layer, such as 10 or (32, 32).
    activation: sigmoid, tanh, relu, leaky_relu, silu or identity.
    solver: sgd, adam, lbfgs, lm, br, scg or rprop.
    learning_rate, batch_size: for sgd and adam.
    epochs: the most passes over the rows.
    l2: λ. The cost gains λ/(2N) times the sum of squared weights.
    restarts: train from this many starts, and keep the best.
    loss: squared_error, absolute_error, quantile, poisson, tweedie or log. Under auto, held-out errors
        choose, and `predict` gives the mean.
    quantile: the one that the quantile loss predicts, such as 0.9.
    cv: the inner folds: "random", "ordered" or any scikit-learn splitter. By default they suit the rows.
    keep_wild: learn from target values that the rest of the table cannot explain, too.
    max_time: seconds for the whole fit. If it binds, the result depends on the machine's speed.
    random_state: a seed, a RandomState or a Generator.
    n_jobs: the most threads to train on.
    precision: "bf16" speeds up wide layers under sgd or adam, on CPUs that have it.
    device: "cuda" trains on an NVIDIA GPU. Predictions are made on the CPU.
    verbose: show progress on stderr.
    """

    _kind, _task = "regressor", "regression"
    score = _IntervalEstimator.score  # not the mixin's, which pairs y's rows and columns by position


class MixedEstimator(_IntervalEstimator):
    """Predicts quantities and classes together: y's numbers are quantities, and its labels classes.

    It is what `bpnn.train` gives for targets of both kinds. The parameters are `Regressor`'s, and `classes_`
    has the labels of the targets that are classes.
    """

    _kind, _task = KIND, "mixed"

    def _task_of(self, cells: pd.Series) -> str:
        return "regression" if kind_of(cells) == "number" else "classification"

    def _prepared(self, dataset: Dataset, classes: Sequence[Array]) -> Dataset:
        if not 0 < len(classes) < len(dataset.tasks):
            raise DataError(
                "y needs a column of numbers and one of labels. Else use Regressor or Classifier."
            )
        return dataset
