"""The one splitter: it picks the test rows, and the folds within training that choose epochs and weights.

scikit-learn's splitters cannot promise every class a row to train on, take only one target of classes, and
cost a second to import.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.random import RandomState

from bpnn.streaming.sample import row_hashes
from bpnn.support.arrays import Array
from bpnn.tabular.preprocessing.columns import as_labels, kind_of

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


class SplitRule(NamedTuple):
    """How a table's rows depend on each other. By default they do not."""

    keys: tuple[str, ...] = ()  # rows that agree in these columns stay on one side
    ordered: bool = False  # no model trains on rows later than those that it is scored on
    time: str | None = None  # the dates that tell which are later; otherwise the rows' order does
    folds: Sequence[Fold] = ()  # the user's own, of the labels in the frame's index
    repeats_recur: bool = False  # most rows are unique, but enough are copies that new rows will be too


@dataclass(frozen=True)
class Splitter:
    n_rows: int
    classes: Array | None = None  # (rows, targets) of indices: each combination is split in proportion
    groups: Array | None = None  # each row's, numbered from 0
    order: Array | None = None  # the rows' positions, oldest first
    given: Sequence[Fold] = ()

    @classmethod
    def of(cls, frame: pd.DataFrame, rule: SplitRule, classes: Array | None = None) -> "Splitter":
        groups = pd.factorize(group_keys(frame, rule.keys))[0] if rule.keys else None
        order = time_order(frame[rule.time]) if rule.time else np.arange(len(frame)) if rule.ordered else None
        given = [
            Fold(*(np.flatnonzero(frame.index.isin(own)) for own in (f.train_idx, f.val_idx)))
            for f in rule.folds
        ]
        # One group cannot be split, and without repeats there is nothing to keep together.
        groups = groups if groups is not None and 0 < groups.max() < len(frame) - 1 else None
        return cls(
            len(frame), classes, groups, order, [f for f in given if len(f.train_idx) and len(f.val_idx)]
        )

    @property
    def units(self) -> Array:
        """A number for each row, which only rows that belong together share."""
        return np.arange(self.n_rows) if self.groups is None else self.groups

    def take(self, rows: Array) -> "Splitter":
        """Return the splitter of the rows at these rising positions."""
        return Splitter(
            len(rows),
            None if self.classes is None else self.classes[rows],
            None if self.groups is None else pd.factorize(self.groups[rows])[0],
            None if self.order is None else self.order.argsort()[rows].argsort(),
            [
                Fold(*(np.flatnonzero(np.isin(rows, own)) for own in (f.train_idx, f.val_idx)))
                for f in self.given
            ],
        )

    def holdout(self, fraction: float, rng: RandomState) -> Fold:
        """Every class keeps a row to train on, so fewer rows than asked may be held out, or none."""
        count = max(1, round(fraction * self.n_rows)) if fraction else 0
        if self.given and count:
            return self.given[-1]
        if self.groups is not None:
            return self._of_rows(self._of_groups().holdout(fraction, rng))
        if self.order is not None:
            return Fold(*map(np.sort, np.split(self.order, [max(self.n_rows - count, 1)])))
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
        if self.given:
            return list(self.given)
        if self.groups is not None:
            return [
                fold for fold in map(self._of_rows, self._of_groups().folds(count, rng)) if len(fold.val_idx)
            ]
        if self.order is not None:
            blocks = np.array_split(self.order, count + 1)
            return [
                Fold(np.sort(np.concatenate(blocks[:j])), np.sort(blocks[j]))
                for j in range(1, count + 1)
                if len(blocks[j])
            ]
        fold_of = np.empty(self.n_rows, int)
        fold_of[self._shuffled_by_class(rng)] = np.arange(self.n_rows) % count
        for column in () if self.classes is None else self.classes.T:
            _, first, index = np.unique(column, return_index=True, return_inverse=True)
            is_spread = np.bincount(index, (fold_of != fold_of[first][index]) | (fold_of < 0)) > 0
            fold_of[first[~is_spread]] = -1
        used = np.unique(fold_of[fold_of >= 0])
        return [Fold(np.flatnonzero(fold_of != fold), np.flatnonzero(fold_of == fold)) for fold in used]

    def unseen_share(self, fold: Fold) -> float:
        """Return the share of the held-out rows whose class no training row has."""
        lacking = [~np.isin(column[fold.val_idx], column[fold.train_idx]) for column in self._strata.T]
        return float(np.any(lacking, axis=0).sum() / max(len(fold.val_idx), 1))

    def _of_groups(self) -> "Splitter":
        """A group takes the classes of its rarest row, and the time of its first."""
        rarity = np.min([np.bincount(column)[column] for column in self._strata.T], axis=0)
        by_rarity = np.lexsort([rarity, self.units])
        rarest = by_rarity[np.unique(self.units[by_rarity], return_index=True)[1]]
        order = None if self.order is None else pd.unique(self.units[self.order])
        return Splitter(len(rarest), None if self.classes is None else self.classes[rarest], None, order)

    def _of_rows(self, fold: Fold) -> Fold:
        is_train, is_val = (np.isin(self.units, own) for own in (fold.train_idx, fold.val_idx))
        for column in self._strata.T if self.order is None else ():
            for lacking in np.setdiff1d(column, column[is_train]):
                is_train |= self.units == self.units[np.argmax(column == lacking)]
        return Fold(np.flatnonzero(is_train), np.flatnonzero(is_val & ~is_train))

    @property
    def _strata(self) -> Array:
        return np.zeros((self.n_rows, 1), int) if self.classes is None else self.classes

    def _shuffled_by_class(self, rng: RandomState) -> Array:
        order = rng.permutation(self.n_rows)
        return order[np.lexsort(self._strata[order].T)]


def group_keys(frame: pd.DataFrame, names: Sequence[str]) -> Array:
    """Return a number for each row that only rows with equal cells share, in any block of the table."""
    keys: Array = np.zeros(len(frame), np.uint64)
    for cells in (frame[name] for name in names):
        if str(cells.dtype).lower().endswith("int64"):  # the digits of a long id that a float loses
            keys += (cells % 2048 * (cells.abs() > 2**53)).fillna(0).to_numpy(np.uint64)
        if cells.dtype.kind in "iuf":  # 2 in one block is 2.0 in another
            cells = cells.astype(float) + 0.0
        own = pd.util.hash_pandas_object(as_labels(cells) if cells.dtype.kind in "Ob" else cells, index=False)
        keys = pd.util.hash_array(keys) + own.to_numpy()
    return keys


def held_out_like(sample: pd.DataFrame, rule: SplitRule, fold: Fold) -> Callable[[pd.DataFrame], Array]:
    """Extend a fold of a sample to the whole stream: return a mask of any block's rows that are held out."""
    names, time = rule.keys, rule.time
    if rule.folds:
        trained = rule.folds[-1].train_idx
        return lambda frame: ~frame.index.isin(trained)
    keys = np.unique(group_keys(sample.iloc[fold.val_idx], names))
    if names and not (rule.ordered and time in names):
        return lambda frame: pd.Index(group_keys(frame, names)).isin(keys)
    if not time:
        first = sample.index[fold.val_idx[0]]
        return lambda frame: np.asarray(frame.index >= first)
    order, step = time_order(sample[time]), -1 if sample[time].dropna().is_monotonic_decreasing else 1
    place = order[max(len(fold.train_idx), sample[time].isna().sum())]
    date, number = sample[time].iloc[place], sample.index[place]
    share = (sample[time].iloc[fold.val_idx] == date).sum() / (sample[time] == date).sum()

    def is_held_out(frame: pd.DataFrame) -> Array:
        # Among the rows of the first held-out date, replicates stay together. Otherwise the file's order
        # decides, read backwards if the newest come first.
        is_late = step * (frame.index - number) >= 0
        if names:
            own = pd.Index(group_keys(frame, names))
            is_late = own.isin(keys) | (row_hashes(own, 0) < share)
        return np.asarray((frame[time] > date) | ((frame[time] == date) & is_late))

    return is_held_out


def streamed_holdout(
    sample: pd.DataFrame, rule: SplitRule, fraction: float, seed: int, always_train: Iterable[int]
) -> Callable[[pd.DataFrame], Array]:
    """Return a mask of any block's test rows. It needs only the row, so every pass agrees.

    `always_train` are the numbers of rows that a random split must leave, so that every class has one.
    """
    splitter = Splitter.of(sample, rule)
    # With groups this large, the sample shows them all.
    if rule.ordered or (rule.keys and splitter.units.max() < len(sample) / 20):
        return held_out_like(sample, rule, splitter.holdout(fraction, RandomState(seed)))

    def is_test(frame: pd.DataFrame) -> Array:
        keys = pd.Index(group_keys(frame, rule.keys)) if rule.keys else frame.index
        return (row_hashes(keys, seed) < fraction) & ~frame.index.isin(always_train)

    return is_test


def date_columns(frame: pd.DataFrame) -> list[str]:
    """Those that the rows are sorted by, either way, come first."""
    names = [str(n) for n, cells in frame.items() if kind_of(cells) == "date" and cells.nunique() > 1]
    in_order = [name for name in names if is_sorted(frame[name])]
    return [*in_order, *(name for name in names if name not in in_order)]


def is_sorted(dates: pd.Series) -> bool:
    return dates.dropna().is_monotonic_increasing or dates.dropna().is_monotonic_decreasing


def time_order(dates: pd.Series) -> Array:
    """Return the rows' positions, oldest first. Undated rows come first, unless all are in order."""
    dates = dates.reset_index(drop=True)
    if is_sorted(dates):
        return np.arange(len(dates))[:: 1 if dates.dropna().is_monotonic_increasing else -1]
    return dates.sort_values(kind="stable", na_position="first").index.to_numpy()
