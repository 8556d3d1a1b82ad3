"""Which rows a model trains on and which it is tested on, as the options and the table's size decide."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.random import RandomState

from bpnn.errors import DataError, SettingError, check_choice
from bpnn.streaming.sample import draw_sample
from bpnn.support.arrays import Array
from bpnn.support.wording import counted
from bpnn.tabular.dataset import Dataset, with_every_label
from bpnn.tabular.preprocessing.columns import as_labels, kind_of
from bpnn.tabular.splitter import FEWEST_ROWS_FOR_FOLDS, N_FOLDS, Fold, Splitter, oldest_first, time_column
from bpnn.training.validation import is_number, is_whole
from bpnn.workflow.options import Request
from bpnn.workflow.reading import TrainingTable

TEST_FRACTION = 0.2
ROWS_FOR_ONE_SPLIT = 500  # with fewer, one split's figures are noisy and its test rows are missed in training
FEW_VALUES, NOTED_COPIES = 20, 0.05


class Split(NamedTuple):
    """The saved model trains on `train`. It is scored on `test`, or stood in for by the models of `folds`."""

    method: str  # random, ordered, file, folds, ordered_folds or none
    train: Dataset
    test: Dataset | None = None
    folds: Sequence[Fold] = ()

    def scored(self) -> list[pd.DataFrame]:
        """Return the rows that each model is scored on; of streamed rows, a sample."""
        return [self.test.frame] if self.test else [self.train.frame.iloc[f.val_idx] for f in self.folds]

    def train_idx(self, model: int) -> Array | slice:
        return self.folds[model].train_idx if self.folds else slice(None)


def with_checked_testing(request: Request) -> Request:
    """--test-sheet alone is a sheet of the training file, and --sheet serves a test file of the same kind."""
    file, test_file, fraction = request.data, request.test_file, request.test_fraction
    if request.test_sheet is not None and test_file is None:
        request = request._replace(test_file=(test_file := file))
    check_choice("--split", request.split or "random", ("random", "ordered"))
    if fraction is not None and not (is_number(fraction) and 0 <= fraction < 1):
        raise SettingError(f"--test-fraction must be at least 0 and below 1, such as 0.2; got {fraction!r}.")
    ways = {"--test-fraction": fraction, "--test-file": test_file, "--folds": request.folds}
    if len(given := [option for option, value in ways.items() if value is not None]) > 1:
        raise SettingError(f"{given[0]} and {given[1]} are two ways to test a model. Choose one.")
    is_same = file is test_file
    if isinstance(file, Path) and isinstance(test_file, Path):
        if request.test_sheet is None and test_file.suffix.lower() == file.suffix.lower():
            request = request._replace(test_sheet=request.sheet)
        is_same = file.exists() and test_file.exists() and file.samefile(test_file)
    if is_same and request.test_sheet == request.sheet:
        raise SettingError(
            "The test table is the training file, so it would test nothing. Leave out --test-file, "
            "or name another sheet with --test-sheet."
        )
    return request


def choose_split(table: TrainingTable, seed: int) -> Split:
    request, notes, dataset = table.request, table.notes, table.dataset
    test = None if request.test_file is None else table.read_test_table()
    if (ordered := request.split == "ordered") and not dataset.blocks:
        frame, dates = oldest_first(dataset.frame)
        dataset = replace(dataset, frame=frame)
        if dates:
            notes.add(f"Sorted the rows by {dates!r}, oldest first. --ignore it to keep the order.")
    if test:
        split = Split("file", dataset, test)
    elif dataset.blocks:
        split = _split_blocks(table, seed, ordered, request.test_fraction)
    else:
        split = split_rows(dataset, seed, ordered, request.test_fraction, request.folds)
    if split.method in ("random", "folds") and (dates := time_column(dataset.frame)):
        notes.add(f"The rows are in the order of {dates!r}. To test forecasts, pass --split ordered.")
    if split.method == "folds" and (lone := table.n_rows - sum(len(fold.val_idx) for fold in split.folds)):
        notes.add(f"Did not score {counted(lone, 'row')} that a class could not spare in training.")
    if (copies := _copied_share(split)) >= NOTED_COPIES:
        notes.add(
            f"{copies:.0%} of the scored rows are exact copies of rows that were trained on. Unless such "
            "repeats are to be expected in use, the figures flatter the model: remove the copies."
        )
    return split


def split_rows(
    dataset: Dataset, seed: int, ordered: bool, fraction: float | None = None, n_folds: int | None = None
) -> Split:
    """Without `fraction` or `n_folds`, the size of the table decides."""
    frame, names, rng = dataset.frame, dataset.class_targets, RandomState(seed)
    if fraction is None and n_folds is None and not ordered and len(frame) < ROWS_FOR_ONE_SPLIT:
        fraction, n_folds = (0.0, None) if len(frame) < FEWEST_ROWS_FOR_FOLDS else (None, N_FOLDS)
    codes = [_class_codes(frame[name]) for name in names]
    splitter = Splitter(len(frame), np.column_stack(codes) if codes else None, ordered)
    if n_folds is not None:
        if not is_whole(n_folds) or n_folds < 2:
            raise SettingError(f"The number of folds must be at least 2, such as 5; got {n_folds!r}.")
        if n_folds > (len(frame) // 2 - 1 if ordered else len(frame) if len(frame) > 2 else 1):
            raise SettingError(f"{len(frame):,} rows are too few for {n_folds:,} folds. Choose fewer folds.")
        folds = splitter.folds(int(n_folds), rng)
    else:
        folds = [splitter.holdout(fraction := TEST_FRACTION if fraction is None else fraction, rng)]
        if len(folds[0].train_idx) < 2:
            raise SettingError(f"A test fraction of {fraction} leaves one row to train on. Choose less.")
    if not folds or not len(folds[0].val_idx):
        return Split("none", dataset, dataset)
    if ordered:
        _check_has_classes(frame[names].iloc[folds[0].train_idx], len(folds[0].train_idx))
    if n_folds is not None:
        return Split("ordered_folds" if ordered else "folds", dataset, folds=folds)
    train, test = dataset.take(folds[0].train_idx), dataset.take(folds[0].val_idx)
    return Split("ordered" if ordered else "random", train, test)


def _class_codes(cells: pd.Series) -> Array:
    return (cells if kind_of(cells) == "number" else as_labels(cells)).factorize(sort=True)[0]


def _split_blocks(table: TrainingTable, seed: int, ordered: bool, fraction: float | None) -> Split:
    dataset, names = table.dataset, table.dataset.class_targets
    if not (fraction := TEST_FRACTION if fraction is None else fraction):
        return Split("none", dataset, replace(dataset, blocks=None))

    def labels_in(rows: Dataset) -> pd.DataFrame:
        return with_every_label(names, pd.concat(rows.map(partial(with_every_label, names))))

    firsts = labels_in(dataset).index if names else ()
    is_test = Splitter(table.n_rows, ordered=ordered).streamed_holdout(fraction, seed, dataset.frame, firsts)
    if ordered and (dates := oldest_first(dataset.frame)[1]):
        table.notes.add(f"Tested on the latest rows by {dates!r}. --ignore it to test on the last.")
    train, test = dataset.then(lambda rows: rows[~is_test(rows)]), dataset.then(lambda r: r[is_test(r)])
    assert test.blocks
    test = replace(test, frame=draw_sample(test.blocks).frame)
    if len(train.frame) < 2 or not len(test.frame):
        raise DataError(f"A test fraction of {fraction} leaves no rows to train or to test on. Change it.")
    if ordered and names:
        _check_has_classes(labels_in(train), round((1 - fraction) * table.n_rows))
    return Split("ordered" if ordered else "random", train, test)


def _check_has_classes(labels: pd.DataFrame, n_rows: int) -> None:
    """`labels` show the classes of the `n_rows` that an ordered split trains on."""
    for name, cells in labels.items():
        if cells.nunique() == 1:
            raise DataError(
                f"The target {name!r} is {str(cells.iloc[0])!r} in all of the first {n_rows:,} rows, "
                "which an ordered split trains on. If the table is sorted by class, split it at random."
            )


def _copied_share(split: Split) -> float:
    """Return the share of the scored rows that equal, cell for cell, a row that their model trained on.

    A table with only a few values in each column repeats itself by nature, and gives 0.
    """
    head, scored = split.train.frame[:1000], split.scored()
    if split.method == "none" or all(cells.nunique() <= FEW_VALUES for _, cells in head.items()):
        return 0.0
    names = [name for name in head.columns if name in scored[0].columns]

    def hashes(frame: pd.DataFrame) -> pd.Series:
        numbers = {name: float for name in names if kind_of(frame[name]) == "number"}  # 2 in one file is 2.0
        return pd.util.hash_pandas_object(frame[names].astype(numbers), index=False)

    wanted = [hashes(frame) for frame in scored]
    found = [np.zeros(len(own), bool) for own in wanted]
    for known in split.train.map(hashes):
        for model, own in enumerate(wanted):
            found[model] |= own.isin(known.iloc[split.train_idx(model)]).to_numpy()
    return float(np.concatenate(found).mean())
