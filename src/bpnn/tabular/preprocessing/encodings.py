"""Further ways for a model to see a table's numbers. Each starts from the plain features."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from bpnn.support.arrays import Array
from bpnn.tabular.preprocessing.features import FARTHEST, Feature, Ramps, Rank, Scaled, position
from bpnn.tabular.preprocessing.learning import LATE_BEND
from bpnn.tabular.preprocessing.privacy import FEWEST_SHARING, pooled

STRAIGHT_UNTIL = 1e6  # scales
RANK_STRETCHES, RANK_SPAN = 32, 3.4  # the span gives an even spread a deviation of about 1
SQUEEZE = 1.349  # makes the scale the interquartile range
RAMP_HEIGHT = 0.5
ROWS_FOR_KNOTS = 100_000
ROUNDING = 1e-14  # of a value's size


def straightened(features: Sequence[Feature]) -> list[Feature]:
    """Let a number bend only on a side where training had outliers."""

    def bend(at: float) -> float:
        return STRAIGHT_UNTIL if at == LATE_BEND else at

    return [
        replace(f, low=-bend(-f.low), high=bend(f.high)) if isinstance(f, Scaled) else f for f in features
    ]


def squeezed(features: Sequence[Feature]) -> list[Feature]:
    """Let every number bend early, so that a long tail weighs little."""
    return [
        replace(f, scale=min(SQUEEZE * f.scale, FARTHEST), low=-1.0, high=1.0) if isinstance(f, Scaled) else f
        for f in features
    ]


def ranks(features: Sequence[Feature], matrix: Array, groups: Array | None = None) -> list[Feature]:
    found: list[Feature] = []
    for column, knots, positions in _numbers(features, matrix, RANK_STRETCHES, groups):
        found.append(Rank(column, knots, float(positions.mean()), RANK_SPAN / (len(knots) - 1)))
    return found


def ramps(
    features: Sequence[Feature], matrix: Array, stretches: int, groups: Array | None = None
) -> list[Feature]:
    found: list[Feature] = []
    for column, knots, positions in _numbers(features, matrix, stretches, groups) if stretches > 1 else ():
        if len(knots) > 2:
            centres = [float((positions - start).clip(0, 1).mean()) for start in range(len(knots) - 1)]
            found.append(Ramps(column, knots, centres, RAMP_HEIGHT))
    return found


def _numbers(
    features: Sequence[Feature], matrix: Array, stretches: int, groups: Array | None
) -> list[tuple[int, list[float], Array]]:
    """Return each number's column, its knots, and its values' positions among them."""
    found = []
    for column in (feature.column for feature in features if isinstance(feature, Scaled)):
        rows = np.flatnonzero(~np.isnan(matrix[:, column]))
        values = counted = matrix[rows := rows[:: -(-len(rows) // ROWS_FOR_KNOTS) or 1], column]
        if groups is not None:  # a value that recurs only within a group is still one person's
            counted = values[~pd.DataFrame({"value": values, "group": groups[rows]}).duplicated().to_numpy()]
        if len(values) and len(knots := knots_of(counted, stretches)) > 1:
            found.append((column, knots, position(values, knots)))
    return found


def knots_of(values: Array, stretches: int) -> list[float]:
    """Return quantiles in which a value counts by the root of its rows, so that none takes them all."""
    distinct, counts = np.unique(values.clip(-FARTHEST, FARTHEST), return_counts=True)
    # A ramp between 0.3 and 0.1 + 0.2, or between 0 and what they differ by, would make rounding a signal.
    typical = np.quantile(np.abs(distinct), 0.5, method="higher")
    least = np.maximum(ROUNDING * np.maximum(np.abs(distinct), typical), 1 / FARTHEST)  # a slope is finite
    firsts = np.flatnonzero(np.diff(distinct, prepend=-np.inf) > least)
    distinct, counts = distinct[firsts], np.add.reduceat(counts, firsts)
    is_common, mass = counts >= FEWEST_SHARING, np.sqrt(counts)
    means, pooled_mass = pooled(distinct[~is_common], mass[~is_common])
    knots, place = np.unique(np.r_[distinct[is_common], means], return_inverse=True)
    if len(knots) > stretches + 1:
        reach = np.bincount(place, np.r_[mass[is_common], pooled_mass]).cumsum()
        inner = np.searchsorted(reach, np.arange(1, stretches) / stretches * reach[-1])
        knots = knots[np.unique([0, *inner, len(knots) - 1])]
    return knots.tolist()
