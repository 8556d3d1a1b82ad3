"""Prediction intervals that fit the row: conformal, as wide as the noise there, and as lopsided.

A row's error is divided by the size that an additive model expects of it, and by how far such errors reach on
its side of the prediction. Each held-out row is scored by models that did not see it.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bpnn.support.arrays import Array
from bpnn.tabular.additive import Ridge, additive_features
from bpnn.tabular.calibration import error_sizes
from bpnn.tabular.preprocessing.encodings import ramps
from bpnn.tabular.preprocessing.features import (
    Feature,
    Scaled,
    encode,
)

PENALTIES = np.array([3.0, 10, 30, 100, 300, 1000, 1e4])
OUTPUT_WEIGHT = 3.0  # the prediction tells most about its error, so its features are penalised least
FEWEST_FOR_COLUMNS, FEWEST_FOR_SIZES = 100, 30  # independent rows
ROWS_A_BIN, MOST_BINS, SYMMETRY = 150, 8, 60  # the last is the pull towards equal sides, in rows
TAIL = 0.05


@dataclass(frozen=True)
class Intervals:
    """The features read the model's columns, and then its output as one more."""

    features: Sequence[Feature]
    weights: Sequence[float]
    intercept: float
    limits: Sequence[float]  # of the logarithm of the expected size
    knots: Sequence[float]  # outputs, between which the reach on each side is interpolated
    below: Sequence[float]
    above: Sequence[float]
    scores: Sequence[float]  # of the held-out rows, in order

    def __post_init__(self) -> None:
        numbers = [
            *self.weights,
            self.intercept,
            *self.limits,
            *self.knots,
            *self.below,
            *self.above,
            *self.scores,
        ]
        widths = len(self.weights) - sum(feature.width for feature in self.features), len(self.limits)
        is_shaped = widths == (0, 2) and len(self.knots) == len(self.below) == len(self.above) > 0
        if not (
            is_shaped
            and all(map(math.isfinite, numbers))
            and min(*self.below, *self.above, *self.scores) >= 0
        ):
            raise ValueError("its intervals are impossible")

    def reaches(self, matrix: Array, output: Array) -> tuple[Array, Array]:
        """Return how far a score of 1 lies below each prediction, and how far above."""
        B = encode(self.features, np.column_stack([matrix, output]), float)
        size = np.exp((B @ self.weights + self.intercept).clip(self.limits[0], self.limits[1]))
        return size * np.interp(output, self.knots, self.below), size * np.interp(
            output, self.knots, self.above
        )


def fit_intervals(
    features: Sequence[Feature], matrix: Array, output: Array, errors: Array, weight: Array, units: Array
) -> Intervals | None:
    """`errors` are true minus predicted. Rows of one of the `units` are not independent of each other."""
    n_units, typical = len(np.unique(units)), np.average(np.abs(errors), weights=weight)
    if n_units < FEWEST_FOR_SIZES or not 0 < typical < math.inf:
        return None
    matrix, sizes = np.column_stack([matrix, output]), np.abs(errors) / typical
    line = Scaled(matrix.shape[1] - 1, float(output.mean()), float(output.std()) or 1.0, -3.0, 3.0)
    own = [line, *ramps([line], matrix, min(n_units // 50, 8))]
    features = [*own, *(additive_features(features, matrix) if n_units >= FEWEST_FOR_COLUMNS else ())]
    emphasis = np.concatenate([np.full(f.width, OUTPUT_WEIGHT if f in own else 1.0) for f in features])
    B, fold_of = encode(features, matrix, float) * emphasis, np.unique(units, return_inverse=True)[1] % 5
    weight = weight * (n_units / weight.sum())
    logs = np.empty((len(B), len(PENALTIES)))
    for fold in (fold_of == number for number in range(5)):
        coefficients, intercepts, low, high = _fit_sizes(B[~fold], sizes[~fold], weight[~fold], PENALTIES)
        logs[fold] = (B[fold] @ coefficients + intercepts).clip(low, high)
    best = int((weight @ (sizes[:, None] * np.exp(-logs) + logs)).argmin())
    standard, scores = errors / typical * np.exp(-logs[:, best]), np.empty(len(B))
    n_bins = min(max(n_units // ROWS_A_BIN, 1), MOST_BINS)
    for fold in (fold_of == number for number in range(5)):
        knots, *sides = _fit_sides(output[~fold], standard[~fold], weight[~fold], n_bins)
        below, above = (np.interp(output[fold], knots, side) for side in sides)
        scores[fold] = np.maximum(standard[fold] / above, -standard[fold] / below)
    coefficients, intercept, *limits = _fit_sizes(B, sizes, weight, PENALTIES[[best]])
    knots, below, above = _fit_sides(output, standard, weight, n_bins)
    return Intervals(
        features,
        (coefficients[:, 0] * emphasis).tolist(),
        float(intercept[0] + math.log(typical)),
        [float(limit[0] + math.log(typical)) for limit in limits],
        knots.tolist(),
        below.tolist(),
        above.tolist(),
        error_sizes(scores, weight),
    )


def _fit_sizes(B: Array, sizes: Array, weight: Array, penalties: Array) -> tuple[Array, ...]:
    """Gamma regression with a log link, by Fisher scoring, for each penalty. Also return its range."""
    ridge, logs = Ridge(B, weight), np.zeros((len(B), len(penalties)))
    sizes = np.maximum(sizes, 1e-4)[:, None]
    for _ in range(12):
        coefficients, intercepts = ridge.solve(logs + np.minimum(sizes * np.exp(-logs) - 1, 10), penalties)
        logs += 0.7 * (B @ coefficients + intercepts - logs)
    return coefficients, intercepts, *np.quantile(logs, [0.002, 0.998], axis=0)


def _fit_sides(output: Array, errors: Array, weight: Array, n_bins: int) -> Array:
    """Return each bin's mean output, and how far its errors reach below 0 and above."""

    def quantile(values: Array, share: float, rows: Array) -> float:
        return float(np.quantile(values[rows], share, weights=weight[rows], method="inverted_cdf"))

    order, found = output.argsort(kind="stable"), []
    even = max(quantile(np.abs(errors), 1 - 2 * TAIL, order), 1e-3)
    for rows in np.array_split(order, n_bins):
        trust = weight[rows].sum() / (weight[rows].sum() + SYMMETRY / n_bins)
        sides = (-quantile(errors, TAIL, rows), quantile(errors, 1 - TAIL, rows))
        found.append([output[rows].mean(), *(trust * max(side, 0) + (1 - trust) * even for side in sides)])
    return np.array(found).T
