"""Which rows a model trains on and which it is scored on."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.random import RandomState

from bpnn.errors import DataError, SettingError
from bpnn.streaming.local import LocalTable
from bpnn.support.arrays import Array
from bpnn.tabular.preprocessing.columns import kind_of
from bpnn.tabular.splitting import folds, forward_folds, hold_out

TEST_FRACTION, FOLDS = 0.2, 5
ROWS_FOR_ONE_SPLIT = 500  # with fewer, one split's figures are noisy and its test rows are missed in training
ROWS_FOR_TESTING = 10  # with fewer, no fold has two rows
FEW_VALUES = 20


class Part(NamedTuple):
    training: Array  # positions in the split's frame
    scored: pd.DataFrame


class Split(NamedTuple):
    method: str  # random, ordered, file, folds, ordered_folds or none
    frame: pd.DataFrame  # the rows that the saved model trains on
    parts: list[Part]

    @property
    def cross_validates(self) -> bool:
        """If not, there is one part, and its model is the saved one."""
        return self.method.endswith("folds")


def against(training: pd.DataFrame, test: pd.DataFrame, method: str = "file") -> Split:
    return Split(method, training, [Part(np.arange(len(training)), test)])


def split_rows(
    frame: pd.DataFrame,
    tasks: Mapping[str, str],
    seed: int,
    *,
    ordered: bool = False,
    fraction: float | None = None,
    n_folds: int | None = None,
) -> Split:
    """Without `fraction` or `n_folds`, the size of the table decides."""
    n_rows, rng = len(frame), RandomState(seed)
    if fraction is None and n_folds is None:
        if n_rows < ROWS_FOR_TESTING and not ordered:
            fraction = 0.0
        elif n_rows < ROWS_FOR_ONE_SPLIT and not ordered:
            n_folds = FOLDS
    labelled = [name for name in tasks if tasks[name] == "classification"]
    classes = (
        np.column_stack([frame[name].factorize(sort=True)[0] for name in labelled]) if labelled else None
    )

    if n_folds is not None:
        if n_folds < 2:
            raise SettingError(f"The number of folds must be at least 2, such as 5; got {n_folds}.")
        most = n_rows // 2 - 1 if ordered else n_rows if n_rows > 2 else 1
        if n_folds > most:
            raise SettingError(f"{n_rows:,} rows are too few for {n_folds:,} folds. Choose fewer folds.")
        pairs = forward_folds(n_rows, n_folds) if ordered else folds(n_rows, n_folds, rng, classes)
    else:
        fraction = TEST_FRACTION if fraction is None else fraction
        kept, held = hold_out(n_rows, fraction, rng, None if ordered else classes)
        if len(kept) < 2:
            raise SettingError(
                f"A test fraction of {fraction} leaves one row to train on. Choose a smaller one."
            )
        pairs = [(np.arange(len(kept)), np.arange(len(kept), n_rows)) if ordered else (kept, held)]

    if not pairs or not len(pairs[0][1]):
        return against(frame, frame, "none")
    if ordered:
        check_has_classes(frame[labelled].iloc[pairs[0][0]], labelled, len(pairs[0][0]))
    if n_folds is None:
        return against(frame.iloc[pairs[0][0]], frame.iloc[pairs[0][1]], "ordered" if ordered else "random")
    parts = [Part(kept, frame.iloc[held]) for kept, held in pairs]
    return Split("ordered_folds" if ordered else "folds", frame, parts)


def check_has_classes(first: pd.DataFrame, labelled: Sequence[str], n_rows: int) -> None:
    """`first` shows the labels of the `n_rows` that an ordered split trains on."""
    for name in labelled:
        if first[name].nunique() == 1:
            raise DataError(
                f"The target {name!r} is {str(first[name].iloc[0])!r} in all of the first {n_rows:,} rows, "
                "which an ordered split trains on. If the table is sorted by class, split it at random."
            )


def copied_share(split: Split, whole: LocalTable | None = None) -> float:
    """Return the share of the scored rows that equal, cell for cell, a row that their model trained on.

    A table with only a few values in each column repeats itself by nature, and gives 0. If the split is
    of samples, `whole` has all the training rows.
    """
    head = split.frame[:1000]
    if split.method == "none" or all(head[name].nunique() <= FEW_VALUES for name in head.columns):
        return 0.0
    names = [name for name in split.frame.columns if name in split.parts[0].scored.columns]

    def hashes(frame: pd.DataFrame) -> pd.Series:
        numbers = {name: float for name in names if kind_of(frame[name]) == "number"}  # 2 in one file is 2.0
        return pd.util.hash_pandas_object(frame[names].astype(numbers), index=False)

    if whole:
        scored = hashes(split.parts[0].scored)
        wanted, found = pd.Index(scored.unique()), np.zeros(len(scored) + 1, bool)
        for places in whole.map(lambda frame: wanted.get_indexer(pd.Index(hashes(frame)))):
            found[places] = True  # the last place takes the -1 of rows that match none
        return float(found[wanted.get_indexer(pd.Index(scored))].mean())
    known = hashes(split.frame)
    copied = [hashes(part.scored).isin(known.iloc[part.training]) for part in split.parts]
    return float(np.concatenate(copied).mean())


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
