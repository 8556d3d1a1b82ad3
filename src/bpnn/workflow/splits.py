"""Which rows a model trains on and which it is tested on, as the options and the table's size decide."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial, reduce
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.random import RandomState

from bpnn.errors import DataError, SettingError, check_choice
from bpnn.streaming.sample import draw_sample
from bpnn.streaming.table import GROUP
from bpnn.support.arrays import Array
from bpnn.support.wording import counted
from bpnn.tabular.dataset import Dataset, with_every_label, without_wild_rows
from bpnn.tabular.preprocessing.columns import as_labels, kind_of
from bpnn.tabular.splitter import (
    FEWEST_ROWS_FOR_FOLDS,
    N_FOLDS,
    Fold,
    Splitter,
    group_keys,
    streamed_holdout,
    time_order,
)
from bpnn.training.validation import is_number, is_whole
from bpnn.workflow.options import Request
from bpnn.workflow.reading import TrainingTable

TEST_FRACTION = 0.2
ROWS_FOR_ONE_SPLIT = 500  # with fewer, one split's figures are noisy and its test rows are missed in training
GROUPS_FOR_ONE_SPLIT, MOST_ROWS_FOR_FOLDS = 100, 5000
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

    def training(self, model: int) -> pd.DataFrame:
        return without_wild_rows(
            self.train.frame.iloc[self.folds[model].train_idx if self.folds else slice(None)]
        )

    @property
    def question(self) -> str:
        """What the scored rows stand for, if not new rows like the others."""
        rule = self.train.rule
        if self.method in ("file", "none") or not (rule.keys or rule.ordered):
            return ""
        return "later rows" if rule.ordered else "new groups" if GROUP in rule.keys else "new conditions"


def with_checked_testing(request: Request) -> Request:
    """--test-sheet alone is a sheet of the training file, and --sheet serves a test file of the same kind."""
    file, test_file, fraction = request.data, request.test_file, request.test_fraction
    if request.test_sheet is not None and not isinstance(file if test_file is None else test_file, Path):
        raise SettingError("test_sheet names a sheet of a file, and the table is in memory. Pass test_file.")
    if request.test_sheet is not None and test_file is None:
        request = request._replace(test_file=(test_file := file))
    check_choice("--split", request.split or "random", ("random", "ordered"))
    if fraction is not None and not (is_number(fraction) and 0 <= fraction < 1):
        raise SettingError(f"--test-fraction must be at least 0 and below 1, such as 0.2; got {fraction!r}.")
    ways = {"--test-fraction": fraction, "--test-file": test_file, "--folds": request.folds}
    if len(given := [option for option, value in ways.items() if value is not None]) > 1:
        raise SettingError(f"{given[0]} and {given[1]} are two ways to test a model. Choose one.")
    is_same = test_file is not None and file is test_file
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
    rule = dataset.rule
    if rule.time and not dataset.blocks:
        dataset = dataset.take(order := time_order(dataset.frame[rule.time]))
        if (np.diff(order) != 1).any():
            notes.add(f"Sorted the rows by {rule.time!r}, oldest first. --ignore it to keep the order.")
    if test:
        split = Split("file", dataset, test)
    elif dataset.blocks:
        split = _split_blocks(table, seed, request.test_fraction)
    else:
        is_small = rule.ordered and not request.split and len(dataset.frame) < ROWS_FOR_ONE_SPLIT
        # With folds, the saved model learns from the latest rows too.
        n_folds = N_FOLDS if is_small and request.test_fraction is None else None
        split = split_rows(
            dataset, seed, request.test_fraction, request.folds if request.folds is not None else n_folds
        )
    if split.method == "folds" and (lone := table.n_rows - sum(len(fold.val_idx) for fold in split.folds)):
        notes.add(f"Did not score {counted(lone, 'row')} that a class could not spare in training.")
    if test and (copies := _copied_share(dataset, test.frame)) >= NOTED_COPIES:
        notes.add(
            f"{copies:.0%} of the scored rows are exact copies of rows that were trained on. Unless such "
            "repeats are to be expected in use, the figures flatter the model: remove the copies."
        )
    return split


def split_rows(
    dataset: Dataset, seed: int, fraction: float | None = None, n_folds: int | None = None
) -> Split:
    """Without `fraction` or `n_folds`, the size of the table decides."""
    frame, names, rng = dataset.frame, dataset.class_targets, RandomState(seed)
    codes, ordered = [_class_codes(frame[name]) for name in names], dataset.rule.ordered
    splitter = Splitter.of(frame, dataset.rule, np.column_stack(codes) if codes else None)
    has_few_groups = splitter.units.max() < GROUPS_FOR_ONE_SPLIT and len(frame) < MOST_ROWS_FOR_FOLDS
    if (
        fraction is None
        and n_folds is None
        and not ordered
        and (len(frame) < ROWS_FOR_ONE_SPLIT or has_few_groups)
    ):
        fraction, n_folds = (0.0, None) if len(frame) < FEWEST_ROWS_FOR_FOLDS else (None, N_FOLDS)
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


def _split_blocks(table: TrainingTable, seed: int, fraction: float | None) -> Split:
    dataset, names, ordered = table.dataset, table.dataset.class_targets, table.dataset.rule.ordered
    if not (fraction := TEST_FRACTION if fraction is None else fraction):
        return Split("none", dataset, replace(dataset, blocks=None))

    def labels_in(rows: Dataset) -> pd.DataFrame:
        return with_every_label(names, pd.concat(rows.map(partial(with_every_label, names))))

    firsts = labels_in(dataset).index if names else ()
    is_test = streamed_holdout(dataset.frame, dataset.rule, fraction, seed, firsts)
    if dates := dataset.rule.time:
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


def _copied_share(train: Dataset, test: pd.DataFrame) -> float:
    """Return the share of a test table's rows that equal, cell for cell, a training row.

    A table with only a few values in each column repeats itself by nature, and gives 0.
    """
    names = [name for name in (*train.inputs, *train.tasks) if name in test]
    if all(train.frame[name][:1000].nunique() <= FEW_VALUES for name in names):
        return 0.0
    keys = pd.Index(group_keys(test, names))
    return float(reduce(np.logical_or, train.map(lambda rows: keys.isin(group_keys(rows, names)))).mean())
