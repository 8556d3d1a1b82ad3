"""A quick additive model: ridge regression on a few ramps a column.

It looks a table over before any network is trained, and afterwards learns how the size of the errors varies.
"""

from collections.abc import Sequence

import numpy as np

from bpnn.support.arrays import Array
from bpnn.tabular.preprocessing.encodings import ramps, squeezed
from bpnn.tabular.preprocessing.features import Feature, width_of

MOST_ROWS, MOST_INPUTS, MOST_LEVELS, STRETCHES = 5000, 300, 60, 4
PENALTIES = np.logspace(-4, 4, 9)


def additive_features(features: Sequence[Feature], matrix: Array) -> list[Feature]:
    """Of a wide table, leave out the ramps and then the later columns."""
    plain = [feature for feature in squeezed(features) if feature.width <= MOST_LEVELS]
    if STRETCHES * width_of(plain) > 2 * MOST_INPUTS or STRETCHES * len(plain) > len(matrix) / 2:
        widths = np.cumsum([feature.width for feature in plain])
        return plain[: np.searchsorted(widths, MOST_INPUTS)]
    return [*plain, *ramps(features, matrix, STRETCHES)]


class Ridge:
    """Weighted least squares on B, with a free intercept, factorised once for any targets and penalties."""

    def __init__(self, B: Array, weight: Array | None = None) -> None:
        self.weight = np.ones(len(B)) if weight is None else weight
        self.mean = np.average(B, axis=0, weights=self.weight) if B.size else np.zeros(0)
        self.weighted = (B - self.mean) * self.weight[:, None]
        powers, self.axes = np.linalg.eigh(self.weighted.T @ (B - self.mean))
        self.powers = np.maximum(powers, 0)[:, None]

    def solve(self, Y: Array, penalty: Array | float) -> tuple[Array, Array]:
        """Return the coefficients and the intercepts. Each column of Y may have a penalty of its own."""
        coefficients = self.axes @ (self.axes.T @ (self.weighted.T @ Y) / (self.powers + penalty))
        return coefficients, np.average(Y, axis=0, weights=self.weight) - self.mean @ coefficients


def fit_additive(B: Array, Y: Array) -> tuple[Array, Array]:
    """Return coefficients and intercepts under the penalty of least generalised cross-validation error."""
    ridge = Ridge(B)

    def error(penalty: float) -> float:
        coefficients, intercepts = ridge.solve(Y, penalty)
        freedom = len(B) - 1 - 1.2 * (ridge.powers / (ridge.powers + penalty)).sum()
        return float(((Y - B @ coefficients - intercepts) ** 2).sum() / max(freedom, 1e-9) ** 2)

    return ridge.solve(Y, min(PENALTIES, key=error))


def some_rows(n_rows: int, most: int = MOST_ROWS) -> Array:
    """Return the positions of all the rows or, always the same, of a random `most` of them."""
    if n_rows <= most:
        return np.arange(n_rows)
    return np.sort(np.random.default_rng(0).choice(n_rows, most, replace=False))
