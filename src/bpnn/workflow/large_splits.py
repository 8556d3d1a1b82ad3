"""Which rows of a large table are test rows: a rule that needs only the row, so every pass agrees."""

from collections.abc import Callable, Iterable
from typing import TypeAlias

import numpy as np
import pandas as pd

from bpnn.streaming.sample import lots
from bpnn.support.arrays import Array

IsTested: TypeAlias = Callable[[pd.DataFrame], Array]


def at_random(fraction: float, seed: int, kept: Iterable[int]) -> IsTested:
    """The `kept` rows are never tested, so that every class has one to train on."""
    return lambda frame: (lots(frame.index, seed) < fraction) & ~frame.index.isin(kept)


def last_rows(fraction: float, n_rows: int) -> IsTested:
    return lambda frame: np.asarray(frame.index >= n_rows - round(fraction * n_rows))


def latest(fraction: float, sample: pd.Series) -> IsTested:
    """Test on the latest dates of that column. Rows without a date count as the oldest.

    Among rows of one date the file's order decides, read backwards if the newest come first.
    """
    step = -1 if sample.dropna().is_monotonic_decreasing else 1
    ordered = sample.iloc[::step].sort_values(kind="stable", na_position="first")
    place = max(len(ordered) - round(fraction * len(ordered)) - 1, ordered.isna().sum())
    last, number = ordered.iloc[place], ordered.index[place]

    def is_tested(frame: pd.DataFrame) -> Array:
        dates = frame[sample.name]
        return np.asarray((dates > last) | ((dates == last) & (step * (frame.index - number) > 0)))

    return is_tested
