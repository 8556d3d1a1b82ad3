"""What a network has to beat: a constant guess, and a linear model of the same inputs."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bpnn.inspection.evaluation_set import Estimator, EvaluationSet, some_rows
from bpnn.network import Network
from bpnn.support.arrays import Array
from bpnn.tabular.metrics import Metrics
from bpnn.tabular.preprocessing.columns import Column, as_matrix
from bpnn.tabular.preprocessing.features import row_blocks
from bpnn.tabular.preprocessing.learning import MOST_LEVELS, learn_inputs
from bpnn.tabular.targets import ClassificationTarget, RegressionTarget, Target

MOST_ROWS, MOST_CELLS = 50_000, 10_000_000  # a linear model has settled by then; more would only cost time
FARTHEST = 1e6  # standard deviations, so that an absurd input gives a finite prediction
PENALTIES = np.logspace(-9, 3, 49)  # a row


class Constant:
    """The training rows' mean, or their share of each class."""

    def __init__(self, frame: pd.DataFrame, targets: Sequence[Target]) -> None:
        self.targets = targets
        self.guesses = [
            np.bincount(target.encode(frame[target.name]), minlength=len(target.labels)) / len(frame)
            if isinstance(target, ClassificationTarget)
            else np.array(RegressionTarget.learn(frame[target.name]).centre)
            for target in targets
        ]

    def estimates(self, frame: pd.DataFrame) -> list[Array]:
        return [np.broadcast_to(guess, (len(frame), *guess.shape)) for guess in self.guesses]


class Linear:
    """Ridge or logistic regression on standardised numbers and one-hot text. A gap is the mean."""

    def __init__(self, frame: pd.DataFrame, columns: Sequence[Column], targets: Sequence[Target]) -> None:
        self.columns, self.targets = columns, targets
        self.is_text = np.array([column.kind == "text" for column in columns])
        self.widths = [min(len(column.levels), MOST_LEVELS) or 1 for column in columns]
        self.width = sum(self.widths)
        frame = frame.iloc[some_rows(len(frame), max(1000, MOST_CELLS // self.width))]
        raw = self._expanded(as_matrix(columns, frame))
        self.size = np.maximum(np.fmax.reduce(np.abs(raw), axis=0, initial=0), 1e-300)  # no square overflows
        known = np.maximum((~np.isnan(raw)).sum(axis=0), 1)
        self.mean = np.nansum(raw / self.size, axis=0) / known
        spread = np.sqrt(np.nansum((raw / self.size - self.mean) ** 2, axis=0) / known)
        spread[(~self.is_text).sum() :] = 1.0  # a rare level is not to be blown up
        self.spread = np.where(spread > 1e-13, spread, np.inf)
        X = self._standardised(raw)
        self.fits = [
            (_logistic if isinstance(target, ClassificationTarget) else _ridge)(X, frame[target.name], target)
            for target in targets
        ]

    def estimates(self, frame: pd.DataFrame) -> list[Array]:
        matrix = as_matrix(self.columns, frame)
        blocks = (self._standardised(self._expanded(matrix[r])) for r in row_blocks(len(frame), self.width))
        by_block = [[fit(X) for fit in self.fits] for X in blocks]
        return [np.concatenate(parts) for parts in zip(*by_block, strict=True)]

    def _expanded(self, matrix: Array) -> Array:
        levels = [
            np.where(matrix[:, [j]] >= 0, matrix[:, [j]] == np.arange(self.widths[j]), np.nan)
            for j in np.flatnonzero(self.is_text).tolist()
        ]
        return np.hstack([matrix[:, ~self.is_text], *levels])

    def _standardised(self, raw: Array) -> Array:
        with np.errstate(over="ignore", invalid="ignore"):
            z = (raw / self.size - self.mean) / self.spread
        return np.where(np.isnan(z), 0.0, z).clip(-FARTHEST, FARTHEST)


def _ridge(X: Array, cells: pd.Series, _: Target) -> Callable[[Array], Array]:
    """The penalty is the one with the least generalised cross-validation error."""
    target, (n_rows, width) = RegressionTarget.learn(cells), X.shape
    y, tall = target.encode(cells), n_rows > width
    powers, vectors = np.linalg.eigh(X.T @ X if tall else X @ X.T)
    real = powers > max(1e-12 * powers.max(), 0.0)
    powers, vectors = powers[real], vectors[:, real]
    axes = vectors if tall else X.T @ vectors / np.sqrt(powers)  # X's right singular vectors
    along = axes.T @ (X.T @ y) / np.sqrt(powers)  # y in the left ones
    lost = n_rows * PENALTIES[:, None] / (powers + n_rows * PENALTIES[:, None])
    outside = max(y @ y - along @ along, 0.0) if len(powers) < n_rows - 1 else 0.0
    freedom = np.maximum(n_rows - 1 - len(powers) + lost.sum(axis=1), 1e-100)
    best = np.argmin((outside + lost**2 @ along**2) / freedom**2)
    weights = axes @ ((1 - lost[best]) * along / np.sqrt(powers))
    return lambda X: target.decode((X @ weights)[:, None])


def _logistic(X: Array, cells: pd.Series, target: Any) -> Callable[[Array], Array]:
    target = ClassificationTarget(
        target.name, target.labels, target.spellings
    )  # without the network's calibration
    output = "sigmoid" if target.width == 1 else "softmax"
    network = Network([X.shape[1], target.width], output=output, l2=1.0, init="small_normal")
    network.train(X, target.encode(cells), solver="lbfgs", epochs=100)
    return lambda X: target.decode(network.forward(X))


def baseline_figures(trial: EvaluationSet, training: Callable[[int], pd.DataFrame]) -> dict[str, Metrics]:
    """Score both on the trial's rows. In place of its model `i`, each is fitted to `training(i)`."""
    linear: list[Estimator] = []
    constant: list[Estimator] = []
    for index in range(len(trial.models)):
        frame = training(index)
        for target in trial.targets:
            if (
                isinstance(target, ClassificationTarget)
                and (known := target.encode(frame[target.name]) >= 0).any()
            ):
                frame = frame[known]
            elif isinstance(target, ClassificationTarget):
                return {}  # no row has a class that the model knows
        constant.append(Constant(frame, trial.targets))
        some = frame.iloc[some_rows(len(frame), MOST_ROWS)]
        columns = learn_inputs(some[list(trial.inputs)]).columns
        linear.append(Linear(some, columns, trial.targets) if columns else constant[-1])
    figures = {
        name: replace(trial, models=models).figures
        for name, models in (("linear", linear), ("constant", constant))
    }
    # The folds' constants differ a little, which would pass for a ranking of the rows.
    for own in (figures["constant"], *figures["constant"]["targets"].values()):
        own |= {key: value for key, value in (("r", None), ("auc", 0.5)) if own.get(key) is not None}
    return figures
