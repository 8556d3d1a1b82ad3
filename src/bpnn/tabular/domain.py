"""Where the training rows lie, so that a model knows how far a new row is from them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bpnn.support.arrays import Array
from bpnn.tabular.additive import some_rows
from bpnn.tabular.preprocessing.columns import Column
from bpnn.tabular.preprocessing.features import Feature, Scaled, encode

ROWS_A_CLUSTER, MOST_CLUSTERS, MOST_NUMBERS = 10, 32, 200
RANGE_WEIGHT, DATE_WEIGHT = 2.0, 0.5  # new rows are expected to be later
FAR = 0.5  # of a column's range, beyond it


@dataclass(frozen=True)
class Domain:
    """Each column's range, and the centres of clusters of rows. None of it is one row's own."""

    ranges: Sequence[Sequence[float]]  # by column: low and high, or nothing for text
    features: Sequence[Feature]
    centres: Sequence[Sequence[float]]  # (clusters, features)
    radius: float  # nearly every training row is this near to a centre

    def __post_init__(self) -> None:
        numbers = np.concatenate(
            [*self.ranges, np.reshape(self.centres, (len(self.centres) * len(self.features)))]
        )
        is_ordered = all(len(ends) == 0 or (len(ends) == 2 and ends[0] <= ends[1]) for ends in self.ranges)
        if not (self.centres and is_ordered and np.isfinite(numbers).all() and 0 < self.radius < math.inf):
            raise ValueError("its domain is impossible")

    @classmethod
    def learn(
        cls,
        columns: Sequence[Column],
        features: Sequence[Feature],
        ranges: Sequence[Sequence[float]],
        matrix: Array,
    ) -> "Domain":
        numbers = [f for f in features if isinstance(f, Scaled) and columns[f.column].kind == "number"]
        clusters = [Z := encode(numbers := numbers[:MOST_NUMBERS], matrix[some_rows(len(matrix))], float)]
        while numbers and len(clusters) < MOST_CLUSTERS and len(clusters[0]) >= 2 * ROWS_A_CLUSTER:
            rows = clusters.pop(0)  # halve it across its widest input, as a k-d tree does
            clusters += np.array_split(rows[rows[:, rows.var(axis=0).argmax()].argsort(kind="stable")], 2)
        centres = np.array([rows.mean(axis=0) for rows in clusters]).round(2)
        return cls(
            ranges, numbers, centres.tolist(), max(float(np.quantile(_nearest(Z, centres), 0.99)), 1.0)
        )

    def beyond(self, column: int, x: Array) -> Array:
        """Return how far outside the column's range each value is, in lengths of that range."""
        low, high = self.ranges[column]
        with np.errstate(all="ignore"):
            return np.nan_to_num(np.maximum(low - x, x - high) / (high - low), posinf=1e300).clip(0)

    def remoteness(self, columns: Sequence[Column], matrix: Array) -> Array:
        """Return 0 for a row among the training rows, and more the farther it is from them."""
        found = np.maximum(
            _nearest(encode(self.features, matrix, float), np.array(self.centres)) / self.radius - 1, 0
        )
        for index in (index for index, ends in enumerate(self.ranges) if ends):
            weight = DATE_WEIGHT if columns[index].kind == "date" else RANGE_WEIGHT
            found += weight * np.log1p(self.beyond(index, matrix[:, index]))
        return found


def _nearest(Z: Array, centres: Array) -> Array:
    # einsum, since a BLAS call would leave its threads spinning on the engine's cores.
    squares = (centres**2).sum(axis=1) - 2 * np.einsum("rf,cf->rc", Z, centres)
    return np.sqrt(np.maximum(squares.min(axis=1) + (Z**2).sum(axis=1), 0))
