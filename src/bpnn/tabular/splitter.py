"""The one splitter: it picks the test rows, and the folds within training that choose epochs and weights.

scikit-learn's splitters cannot promise every class a row to train on, take only one target of classes, and
cost a second to import.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.random import RandomState

from bpnn.streaming.sample import row_hashes
from bpnn.support.arrays import Array
from bpnn.tabular.preprocessing.columns import kind_of

N_FOLDS = 5
FEWEST_ROWS_FOR_FOLDS = 10  # with fewer, no fold has two rows


@dataclass(frozen=True, eq=False)
class Fold:
    """Positions of rows, in rising order."""

    train_idx: Array
    val_idx: Array

    @property
    def score_idx(self) -> Array:
        """Where no row can be spared, a network is scored on the rows that it trained on."""
        return self.val_idx if len(self.val_idx) else self.train_idx


@dataclass(frozen=True)
class Splitter:
    n_rows: int
    classes: Array | None = None  # (rows, targets) of indices: each combination is split in proportion
    ordered: bool = False  # if so the rows are oldest first, and no model trains on rows after its own

    def holdout(self, fraction: float, rng: RandomState) -> Fold:
        """Every class keeps a row to train on, so fewer rows than asked may be held out, or none."""
        count = max(1, round(fraction * self.n_rows)) if fraction else 0
        if self.ordered:
            return Fold(*np.split(np.arange(self.n_rows), [max(self.n_rows - count, 1)]))
        order, is_free = self._shuffled_by_class(rng), np.ones(self.n_rows, bool)
        for column in self._strata[order].T:
            is_free[np.unique(column, return_index=True)[1]] = False
        # Evenly spaced picks from rows sorted by class give each class its share, to within a row or two.
        candidates = order[is_free]
        count = min(count, len(candidates))
        picks = (np.arange(count) * len(candidates) + rng.randint(max(len(candidates), 1))) // max(count, 1)
        is_val = np.zeros(self.n_rows, bool)
        is_val[candidates[picks]] = True
        return Fold(np.flatnonzero(~is_val), np.flatnonzero(is_val))

    def folds(self, count: int, rng: RandomState) -> list[Fold]:
        """Return up to `count` folds. Each row is held out once, unless its class cannot spare it.

        Ordered rows are cut into `count` + 1 blocks, and each after the first follows all those before it.
        """
        if self.ordered:
            blocks = np.array_split(np.arange(self.n_rows), count + 1)
            return [Fold(np.arange(block[0]), block) for block in blocks[1:] if len(block)]
        fold_of = np.empty(self.n_rows, int)
        fold_of[self._shuffled_by_class(rng)] = np.arange(self.n_rows) % count
        for column in () if self.classes is None else self.classes.T:
            _, first, index = np.unique(column, return_index=True, return_inverse=True)
            is_spread = np.bincount(index, (fold_of != fold_of[first][index]) | (fold_of < 0)) > 0
            fold_of[first[~is_spread]] = -1
        used = np.unique(fold_of[fold_of >= 0])
        return [Fold(np.flatnonzero(fold_of != fold), np.flatnonzero(fold_of == fold)) for fold in used]

    def streamed_holdout(
        self, fraction: float, seed: int, sample: pd.DataFrame, always_train: Iterable[int]
    ) -> Callable[[pd.DataFrame], Array]:
        """Return a mask of any block's held-out rows. It needs only the row, so every pass agrees.

        `always_train` are the numbers of rows that a random split must leave, so that every class has one.
        """
        if not self.ordered:
            return lambda frame: (row_hashes(frame.index, seed) < fraction) & ~frame.index.isin(always_train)
        if not (name := oldest_first(sample)[1]):
            return lambda frame: np.asarray(frame.index >= self.n_rows - round(fraction * self.n_rows))
        # Among rows of one date the file's order decides, read backwards if the newest come first.
        step = -1 if sample[name].dropna().is_monotonic_decreasing else 1
        dates = sample[name].iloc[::step].sort_values(kind="stable", na_position="first")
        place = max(len(dates) - round(fraction * len(dates)) - 1, dates.isna().sum())
        last, number = dates.iloc[place], dates.index[place]
        return lambda frame: np.asarray(
            (frame[name] > last) | ((frame[name] == last) & (step * (frame.index - number) > 0))
        )

    @property
    def _strata(self) -> Array:
        return np.zeros((self.n_rows, 1), int) if self.classes is None else self.classes

    def _shuffled_by_class(self, rng: RandomState) -> Array:
        order = rng.permutation(self.n_rows)
        return order[np.lexsort(self._strata[order].T)]


def time_column(frame: pd.DataFrame) -> str | None:
    """Return the first column of dates that the rows are sorted by, either way."""
    for name in _date_columns(frame):
        if (dates := frame[name].dropna()).is_monotonic_increasing or dates.is_monotonic_decreasing:
            return name
    return None


def _date_columns(frame: pd.DataFrame) -> list[str]:
    return [name for name in frame.columns if kind_of(frame[name]) == "date" and frame[name].nunique() > 1]


def oldest_first(frame: pd.DataFrame) -> tuple[pd.DataFrame, str | None]:
    """Return the rows in the order of time, and the column of dates that had to put them so, if any."""
    if (name := time_column(frame) or next(iter(_date_columns(frame)), None)) is None:
        return frame, None
    if frame[name].dropna().is_monotonic_increasing:
        return frame, None
    if frame[name].dropna().is_monotonic_decreasing:
        return frame.iloc[::-1], name
    return frame.sort_values(name, kind="stable", na_position="first"), name
