"""What a network has to beat: a constant guess, and scikit-learn's linear model of the same inputs."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.random import RandomState
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from bpnn.inspection.evaluation_set import Estimator, EvaluationSet
from bpnn.solvers.blas import one_blas_thread
from bpnn.support.arrays import Array
from bpnn.tabular.additive import some_rows
from bpnn.tabular.metrics import Metrics
from bpnn.tabular.preprocessing.columns import Column, as_matrix
from bpnn.tabular.preprocessing.features import row_blocks
from bpnn.tabular.preprocessing.learning import MOST_LEVELS, learn_inputs
from bpnn.tabular.splitter import FEWEST_ROWS_FOR_FOLDS, N_FOLDS, Splitter
from bpnn.tabular.targets import ClassificationTarget, RegressionTarget, Target

MOST_ROWS, MOST_CELLS = 50_000, 10_000_000  # a linear model has settled by then; more would only cost time
FARTHEST = 1e6  # times a column's largest value, so that an absurd input gives a finite prediction
PENALTIES = np.logspace(-8, 3, 12)  # a row


class Assessment(NamedTuple):
    scored: EvaluationSet
    baselines: Mapping[str, Metrics]  # "linear" and "constant", on the same rows
    baselines_cross_validated: bool = False  # on those rows, for want of the training rows


class ConstantBaseline:
    """The training rows' mean, or their share of each class."""

    width = 1

    def __init__(self, frame: pd.DataFrame, targets: Sequence[Target]) -> None:
        self.targets, X = targets, self._inputs(frame)
        # A quantity is scaled as for a network, so that no square of it overflows.
        self._own = [RegressionTarget.learn(frame[t.name]) if t.task == "regression" else t for t in targets]
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            self._fits = [self._fit(X, t.encode(frame[t.name]), t.task) for t in self._own]

    def _inputs(self, frame: pd.DataFrame) -> Array:
        return np.zeros((len(frame), 1))

    def _fit(self, X: Array, y: Array, task: str) -> Any:
        return (DummyRegressor if task == "regression" else DummyClassifier)().fit(X, y)

    def estimates(self, frame: pd.DataFrame) -> list[Array]:
        blocks = (self._inputs(frame.iloc[rows]) for rows in row_blocks(len(frame), self.width))
        by_block = [[_estimate(*pair, X) for pair in zip(self._own, self._fits, strict=True)] for X in blocks]
        return [np.concatenate(parts) for parts in zip(*by_block, strict=True)]


class LinearBaseline(ConstantBaseline):
    """Ridge or logistic regression on standardised numbers and one-hot text. A missing number is the mean."""

    def __init__(self, frame: pd.DataFrame, columns: Sequence[Column], targets: Sequence[Target]) -> None:
        self.columns, is_text = columns, np.array([column.kind == "text" for column in columns])
        counts = [min(len(column.levels), MOST_LEVELS) or 1 for column in columns]
        self.width = sum(counts)
        frame = frame.iloc[some_rows(len(frame), max(1000, MOST_CELLS // self.width))]
        matrix = as_matrix(columns, frame)
        self.size = np.where(is_text, 1.0, np.fmax.reduce(np.abs(matrix), axis=0, initial=1e-300))
        levels = [np.arange(count, dtype=float) for count in np.array(counts)[is_text]]
        one_hot = OneHotEncoder(categories=levels, handle_unknown="ignore", sparse_output=False)
        self.encoder = make_column_transformer((StandardScaler(), ~is_text), (one_hot, is_text))
        with np.errstate(invalid="ignore"):  # of a column that is empty in these rows
            self.encoder.fit(matrix / self.size)
        super().__init__(frame, targets)

    def _inputs(self, frame: pd.DataFrame) -> Array:
        with np.errstate(over="ignore"):
            matrix = (as_matrix(self.columns, frame) / self.size).clip(-FARTHEST, FARTHEST)
        return np.nan_to_num(self.encoder.transform(matrix), copy=False)

    def _fit(self, X: Array, y: Array, task: str) -> Any:
        if y.min() == y.max():
            return super()._fit(X, y, task)
        return (RidgeCV(len(X) * PENALTIES) if task == "regression" else LogisticRegression()).fit(X, y)


def _estimate(target: Target, fit: Any, X: Array) -> Array:
    if isinstance(target, RegressionTarget):
        return target.decode(fit.predict(X)[:, None])
    probabilities = np.zeros((len(X), len(target.labels)))
    probabilities[:, fit.classes_] = fit.predict_proba(X)
    return probabilities


@one_blas_thread()  # NumPy's and SciPy's pools would otherwise spin against each other
def baseline_metrics(scored: EvaluationSet, training: Callable[[int], pd.DataFrame]) -> dict[str, Metrics]:
    """Score both on the set's rows. In place of its model `i`, each is fitted to `training(i)`."""
    linear: list[Estimator] = []
    constant: list[Estimator] = []
    for index in range(len(scored.models)):
        frame = training(index)
        for target in scored.targets:
            if isinstance(target, ClassificationTarget):
                frame = frame[target.encode(frame[target.name]) >= 0]
        if not len(frame):
            return {}  # no row has a class that the model knows
        constant.append(ConstantBaseline(frame, scored.targets))
        some = frame.iloc[some_rows(len(frame), MOST_ROWS)]
        columns = learn_inputs(some[list(scored.inputs)]).columns
        linear.append(LinearBaseline(some, columns, scored.targets) if columns else constant[-1])
    found = {
        name: replace(scored, models=own).metrics
        for name, own in [("linear", linear), ("constant", constant)]
    }
    # The folds' constants differ a little, which would pass for a ranking of the rows.
    for own in (found["constant"], *found["constant"]["targets"].values()):
        own |= {key: value for key, value in (("r", None), ("auc", 0.5)) if own.get(key) is not None}
    return found


def assess(
    model: Estimator, inputs: Sequence[str], frame: pd.DataFrame, training: pd.DataFrame | None = None
) -> Assessment:
    """Score a finished model. Without its `training` rows, the baselines learn from folds of `frame`."""
    scored = EvaluationSet.of(model.targets, inputs, [model], [frame])
    if training is not None:
        return Assessment(scored, baseline_metrics(scored, lambda _: training))
    if len(frame) < FEWEST_ROWS_FOR_FOLDS:
        return Assessment(scored, {})
    folds = Splitter(len(frame)).folds(N_FOLDS, RandomState(0))
    by_fold = EvaluationSet.of(
        model.targets, inputs, [model] * N_FOLDS, [frame.iloc[f.val_idx] for f in folds]
    )
    return Assessment(
        scored, baseline_metrics(by_fold, lambda index: frame.iloc[folds[index].train_idx]), True
    )
