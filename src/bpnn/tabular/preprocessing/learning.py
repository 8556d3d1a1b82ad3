"""Choosing each column's levels and features, from the training rows alone."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from bpnn.support.arrays import Array
from bpnn.tabular.preprocessing.columns import Column, kind_of, with_columns
from bpnn.tabular.preprocessing.features import Cycle, Feature, MissingIndicator, OneHot, Scaled, Signature
from bpnn.tabular.preprocessing.privacy import pooled_median, rounded_range
from bpnn.tabular.preprocessing.summaries import ColumnSummary

# In units of the scale. A side with outliers bends early, so that they cannot swamp training; a side
# without stays straight well past the training range, so that a trend carries on.
OUTLIER, EARLY_BEND, LATE_BEND = 6.0, 2.5, 10.0
MOST_LEVELS, FEWEST_LEVELS, CELLS_PER_COLUMN = 1000, 50, 50_000_000  # one-hot inputs are dense
# The less common levels get no input of their own, but a pattern over a few inputs that they share.
MOST_SIGNED, SIGNATURE_WIDTH, SIGNATURE_SCALE = 20_000, 32, 0.5
ALWAYS_LISTED = 20  # with no more levels than this, even one seen once gets an input
PERIODS = (1.0, 7.0, 365.2425)  # days
ROWS_FOR_CYCLES = 50
EPSILON = np.finfo(float).eps


class LearnedInputs(NamedTuple):
    columns: list[Column]
    features: list[Feature]
    left_out: dict[str, str]  # column: why
    ranges: list[tuple[float, ...]]  # by column: a little wider than its values, or nothing for text


def learn_inputs(frame: pd.DataFrame, summaries: Mapping[str, ColumnSummary] | None = None) -> LearnedInputs:
    """If the frame is only a sample of the training rows, `summaries` tell what it may have missed."""
    learned = LearnedInputs([], [], {}, [])
    for name, cells in with_columns(frame).items():
        kind, summary = kind_of(cells), summaries[str(name)] if summaries else None
        n_rows = summary.n_rows if summary else len(cells)
        levels = _levels((summary or ColumnSummary.of(cells, kind)).counts, n_rows) if kind == "text" else ()
        column = Column(str(name), kind, levels)
        x = np.append(column.codes(cells), summary.extremes(column)) if summary else column.codes(cells)
        if features := _features(column, len(learned.columns), x, n_rows):
            learned.columns.append(column)
            learned.features.extend(features)
            learned.ranges.append(
                () if kind == "text" else rounded_range(np.nanmin(x).item(), np.nanmax(x).item())
            )
        elif np.isnan(x).all():
            learned.left_out[column.name] = "empty in the training rows"
        elif kind == "text" and not column.levels:
            learned.left_out[column.name] = "no value repeats in the training rows"
        else:
            learned.left_out[column.name] = "constant in the training rows"
    return learned


def _levels(counts: pd.Series | None, n_rows: int) -> list[str]:
    assert counts is not None
    if len(counts) > ALWAYS_LISTED:
        counts = counts[counts > 1]
    common = list(counts.sort_index().sort_values(ascending=False, kind="stable").index[:MOST_SIGNED])
    most = _most_one_hot(n_rows)
    return sorted(common[:most]) + common[most:]


def _most_one_hot(n_rows: int) -> int:
    return min(MOST_LEVELS, max(FEWEST_LEVELS, CELLS_PER_COLUMN // max(n_rows, 1)))


def _features(column: Column, index: int, x: Array, n_rows: int) -> list[Feature]:
    values = x[~np.isnan(x)]
    if not len(values):
        return []
    features: list[Feature] = []
    # A difference in the last few bits is rounding, which scaling would blow up into a signal.
    if values.max() / 2 - values.min() / 2 > max(2 * EPSILON * np.abs(values).max(), 1e-300):
        if column.kind == "text":
            counts = np.bincount(values[values >= 0].astype(int), minlength=len(column.levels))
            most = _most_one_hot(n_rows)
            features.append(OneHot(index, (counts[:most] / len(values)).tolist()))
            if len(counts) > most:
                frequencies = np.random.default_rng(0).uniform(0, np.pi, SIGNATURE_WIDTH)
                features.append(Signature(index, most, frequencies.tolist(), SIGNATURE_SCALE))
        else:
            features.append(_scaled(index, values))
        if column.kind == "date":
            features += [Cycle(index, period) for period in PERIODS if _shows_cycle(values, period)]
    if len(values) < len(x):
        features.append(MissingIndicator(index))
    return features


def _scaled(index: int, values: Array) -> Scaled:
    """Centre on the median, and scale by quantiles so that a normal column gets a deviation of 1."""
    ordered = np.sort(values) / 4  # so that no difference overflows
    tail = -(-len(ordered) // 20)  # a twentieth of the rows, and at least one, may be outliers on each side
    (first, third), centre = np.quantile(ordered, [0.25, 0.75]), pooled_median(ordered)
    scale = max((third - first) / 1.349, (ordered[-1 - tail] - ordered[tail]) / 3.29)
    if scale <= 4 * EPSILON * abs(centre):  # nearly all rows hold one value: measure by the others
        distances = np.abs(ordered - centre)
        scale = 2.0 ** np.round(np.log2(np.median(distances[distances > EPSILON * abs(centre)])))
    low, high = (
        EARLY_BEND if reach / OUTLIER > scale else LATE_BEND
        for reach in (centre - ordered[0], ordered[-1] - centre)
    )
    return Scaled(index, 4 * float(centre), min(4 * float(scale), 1e308), -low, high)


def _shows_cycle(days: Array, period: float) -> bool:
    """Whether the dates cover the period more than once, and fall at different points of it."""
    if len(days) < ROWS_FOR_CYCLES or np.ptp(days) < 1.5 * period:
        return False
    return bool(abs(np.exp(2j * np.pi * days / period).mean()) < 0.95)


def estimated_width(frame: pd.DataFrame) -> int:
    """Return about how many inputs a network gets from these columns."""
    levels = [cells.nunique() if kind_of(cells) == "text" else 1 for _, cells in frame.items()]
    return sum(min(count, _most_one_hot(len(frame)) + SIGNATURE_WIDTH) for count in levels)
