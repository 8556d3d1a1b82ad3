"""Whether a date, or a column with a handful of values, has a trend that carries on beyond its range.

A few values fix a slope poorly, and new rows lie far beyond the training dates. So such a column is
clipped to its range, unless a line through its inner rows also predicts the rows at its end.
"""

from collections.abc import Sequence

import numpy as np

from bpnn.support.arrays import Array
from bpnn.tabular.additive import additive_features, fit_additive
from bpnn.tabular.preprocessing.columns import Column
from bpnn.tabular.preprocessing.features import Clipped, Feature, Ramps, Scaled, encode
from bpnn.tabular.preprocessing.privacy import FEWEST_SHARING

HANDFUL = 6
LATEST = 0.25  # the share of the dates that is held out
EVIDENCE = 10.0  # the fall in the sum of squared errors that counts, in variances of the noise


def with_earned_trends(
    columns: Sequence[Column],
    features: Sequence[Feature],
    ranges: Sequence[Sequence[float]],
    matrix: Array,
    Y: Array,
    time: str | None,
) -> list[Feature]:
    """The date of an ordered split, `time`, is left out unless the latest level is worth carrying forward.

    So are the values of a column that only a few rows have.
    """
    numbers = [f for f in features if isinstance(f, Scaled)]
    values = {f.column: np.unique(matrix[~np.isnan(matrix[:, f.column]), f.column]) for f in numbers}
    doubtful = [f for f in numbers if columns[f.column].kind == "date" or len(values[f.column]) <= HANDFUL]
    if any(len(values[feature.column]) > 2 for feature in doubtful):
        basis = additive_features(features, matrix)
        coefficients, intercepts = fit_additive(B := encode(basis, matrix, float), Y)
        residuals = Y - B @ coefficients - intercepts
        owners = np.repeat(
            [f.column if isinstance(f, Scaled | Ramps) else -1 for f in basis], [f.width for f in basis]
        )
    changed: dict[int, list[Feature]] = {}
    for feature in doubtful:
        x, own, name = matrix[:, feature.column], values[feature.column], columns[feature.column].name
        has_trend = has_level = False
        if len(own) > 2:
            partial = residuals + B[:, owners == feature.column] @ coefficients[owners == feature.column]
            order = x.argsort(kind="stable")[: np.count_nonzero(~np.isnan(x))]
            is_date = columns[feature.column].kind == "date"
            has_trend, has_level = _holds_beyond(
                feature.encode(x[order])[:, 0], partial[order], residuals[order], is_date
            )
        is_nearly_empty = np.count_nonzero(~np.isnan(x)) < min(2 * FEWEST_SHARING, len(x) / 20)
        if ((name == time and not has_level) or is_nearly_empty) and not has_trend and features[1:]:
            changed[id(feature)] = []
        elif not has_trend and len(own):
            ends = zip(own[[0, -1]].tolist(), ranges[feature.column], strict=True)
            # An end is kept as it is if it is nobody's own, and if the rows here show the whole range.
            reach = (own[-1] - own[0]) / 5
            least, most = (
                a if (x == a).sum() >= FEWEST_SHARING and abs(a - b) < reach else b for a, b in ends
            )
            changed[id(feature)] = [Clipped(**vars(feature), least=least, most=most)]
    return [new for feature in features for new in changed.get(id(feature), [feature])]


def _holds_beyond(x: Array, Y: Array, noise: Array, is_date: bool) -> tuple[bool, bool]:
    """Return whether a line predicts the rows at the end, and whether the level before them does.

    The rows are in the order of x. A column of numbers is tried at both its ends.
    """
    variance = (noise**2).mean(axis=0).sum()
    if is_date:  # neighbours that share their errors count for fewer rows
        shared = np.clip((noise[1:] * noise[:-1]).mean(axis=0).sum() / (variance or 1.0), 0, 0.98)
        variance *= (1 + shared) / (1 - shared)
    gains = np.zeros(2)
    for z, partial in [(x, Y)] if is_date else [(x, Y), (-x[::-1], Y[::-1])]:
        first = np.searchsorted(z, z[int((1 - LATEST) * len(z))] if is_date else z[-1])
        if first < 2 or z[0] == z[first - 1]:
            return False, False
        inner, mean = z[:first] - z[:first].mean(), partial[:first].mean(axis=0)
        slope = inner @ partial[:first] / (inner @ inner)
        recent = (
            partial[int((1 - LATEST) * first) : first].mean(axis=0) if is_date else mean + slope * inner[-1]
        )
        guesses = (mean + np.outer(z[first:] - z[:first].mean(), slope), recent, mean)
        line, level, flat = (((partial[first:] - guess) ** 2).sum() for guess in guesses)
        gains += min(level, flat) - line, flat - level
    return bool(gains[0] > EVIDENCE * variance), bool(gains[1] > EVIDENCE * variance)
