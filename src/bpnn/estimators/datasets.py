"""From a user's X, y and weights to a Dataset: in memory, memory-mapped or on Dask."""

import itertools
import mmap
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from sklearn.model_selection import GroupKFold, check_cv

from bpnn.dropin.inputs import read_weights
from bpnn.errors import DataError, SettingError
from bpnn.streaming.sample import draw_sample
from bpnn.streaming.table import GROUP, WEIGHT, with_hidden
from bpnn.support.arrays import Array, is_dask
from bpnn.tabular.dataset import Dataset, with_every_label
from bpnn.tabular.fitting import in_blocks_if_large
from bpnn.tabular.frames import (
    as_frame,
    in_order_of,
    read_answers,
    read_targets,
    read_training_inputs,
    with_plain_times,
)
from bpnn.tabular.matching import Matcher
from bpnn.tabular.model import Source
from bpnn.tabular.preprocessing.columns import Column, as_floats, kind_of
from bpnn.tabular.splitter import N_FOLDS, Fold, group_keys
from bpnn.tabular.targets import ClassificationTarget

MOST_SPLITS = 2000
TaskOf: TypeAlias = Callable[[pd.Series], str]
# A block's X, y, weights.
BlockSplitter: TypeAlias = Callable[[pd.DataFrame], tuple[pd.DataFrame, pd.DataFrame, Any]]


def read_dataset(
    X: Any, y: Any, sample_weight: Any, groups: Any, task_of: TaskOf
) -> tuple[Dataset, list[str]]:
    """Return it, and notes on how its text was read."""
    if is_dask(X):
        return _read_dask(X, y, sample_weight, groups, task_of)
    inputs, source, notes = read_training_inputs(X)
    targets = read_targets(in_order_of(X, y, ("X", "y")), inputs, ("X", "y"))
    if len(inputs) < 2:
        raise DataError(f"X has {len(inputs)} sample{'s' * (not len(inputs))}. Give at least two rows.")
    tasks = {str(name): task_of(cells) for name, cells in targets.items()}
    frame = _joined(inputs, targets, tasks, read_row_weights("sample_weight", sample_weight, X, len(inputs)))
    if groups is not None:
        if len(labels := as_frame(in_order_of(X, groups, ("X", "groups")), "groups")) != len(frame):
            raise DataError(
                f"groups has {len(labels):,} rows and X has {len(frame):,}. Give each row its group."
            )
        frame = with_hidden(frame, GROUP, _keys_of(labels))
    dataset = Dataset(frame, tasks, replace(source, columns=[*source.columns, *tasks]))
    return in_blocks_if_large(dataset, asked=True) if _is_mapped(X) else dataset, notes


def _keys_of(groups: pd.DataFrame) -> Array:
    names = [str(position) for position in range(groups.shape[1])]
    return group_keys(groups.set_axis(names, axis="columns"), names)


def with_validation(dataset: Dataset, X: Any, y: Any, weight: Any, owner: str) -> tuple[Dataset, list[str]]:
    if X is None or y is None:
        raise DataError("X_val and y_val go together. Give both, or neither.")
    names = ("X_val", "y_val")
    matcher = Matcher(_inputs_of(dataset), dataset.varying_columns(), [], name="X_val", owner=owner)
    if not len(inputs := matcher.read(X)):
        raise DataError("X_val has no rows. Give some, or leave out X_val and y_val.")
    answers = read_answers(in_order_of(X, y, names), inputs, list(dataset.tasks), names)
    for name in dataset.class_targets:
        levels = ClassificationTarget.learn(
            pd.concat(dataset.map(partial(with_every_label, [name])))[name]
        ).levels
        answers[name] = Matcher(Source([name]), [levels], []).read(answers[[name]])[name]
    frame = _joined(
        inputs, answers, dataset.tasks, read_row_weights("sample_weight_val", weight, X, len(inputs))
    )
    return replace(dataset, validation=frame), matcher.notes


def with_folds(dataset: Dataset, cv: Any, X: Any, groups: Any) -> Dataset:
    """Let a scikit-learn splitter, or anything else that its `cv` may be, choose the inner folds."""
    if is_dask(X):
        raise SettingError('A splitter needs the rows in memory. On Dask, pass groups= or cv="ordered".')
    name, is_classes = next(iter(dataset.tasks)), bool(dataset.class_targets)
    y = pd.concat(dataset.map(lambda rows: rows[name]))
    y = pd.factorize(y)[0] if name in dataset.class_targets else y.to_numpy()
    if groups is not None:  # numbered in their order, since scikit-learn takes no gaps and only one column
        labels = as_frame(in_order_of(X, groups, ("X", "groups")), "groups").reset_index(drop=True)
        groups = labels.groupby(list(labels.columns), dropna=False).ngroup().to_numpy()
    cv = (
        GroupKFold(cv)
        if isinstance(cv, Integral) and groups is not None
        else check_cv(cv, y, classifier=is_classes)
    )
    with warnings.catch_warnings():  # a splitter that ignores groups says so, but they have other uses here
        warnings.filterwarnings("ignore", "The groups parameter")
        given, rows = list(itertools.islice(cv.split(X, y, groups), MOST_SPLITS)), np.arange(len(y))
    try:
        pairs = [(np.unique(rows[train]), np.unique(rows[test])) for train, test in given]
    except IndexError as error:
        raise SettingError(f"cv must give positions or masks of the rows of X: {error}.") from None
    if not pairs or not all(len(train) and len(test) for train, test in pairs):
        raise SettingError("cv must give at least one split, each with rows on both sides.")
    if len(pairs) > 2 * N_FOLDS and all(len(train) + len(test) == len(y) for train, test in pairs):
        # Each fold trains every kind of network, so many small ones are joined.
        tests = [
            np.unique(np.concatenate([test for _, test in pairs[first::N_FOLDS]])) for first in range(N_FOLDS)
        ]
        if sum(map(len, tests)) <= len(y):
            pairs = [(np.setdiff1d(np.arange(len(y)), test), test) for test in tests]
    folds = [Fold(*pair) for pair in pairs[-2 * N_FOLDS :]]
    frame = dataset.frame if dataset.blocks else dataset.frame.reset_index(drop=True)
    return replace(dataset, frame=frame, rule=dataset.rule._replace(folds=folds))


def read_row_weights(name: str, given: Any, X: Any, n_rows: int) -> Array | None:
    weight = read_weights(name, in_order_of(X, given, ("X", name)), n_rows, float)
    if weight is not None and not (weight.any() and weight.min() >= 0):
        raise DataError(f"The weights in {name} must be zero or more, and not all zero.")
    return weight


def _joined(
    inputs: pd.DataFrame, targets: pd.DataFrame, tasks: Mapping[str, str], weight: Array | None
) -> pd.DataFrame:
    for name in (name for name in tasks if tasks[name] == "regression"):
        targets[name] = with_plain_times(targets[[name]])[name]
    frame = pd.concat([inputs, targets], axis="columns", sort=False)
    return frame if weight is None else with_hidden(frame, WEIGHT, weight)


def _inputs_of(dataset: Dataset) -> Source:
    return replace(dataset.source, columns=dataset.inputs)


def _is_mapped(values: Any) -> bool:
    """A copy of a `numpy.memmap` has that class too, and a plain view of one does not."""
    while isinstance(values, np.ndarray):
        values = values.base
    return isinstance(values, mmap.mmap)


def _read_dask(X: Any, y: Any, weight: Any, groups: Any, task_of: TaskOf) -> tuple[Dataset, list[str]]:
    """Read each block as a sample shows that the whole would be read."""
    from bpnn.distributed import check_matrix
    from bpnn.distributed.partitions import table_of

    check_matrix(X)
    table, layout = table_of(X, y, weight, groups)
    some_X, some_y, _ = layout.split(sample := draw_sample(table).frame)
    inputs, source, notes = read_training_inputs(some_X)
    n_targets = some_y.shape[1] - (0 if groups is None else groups.shape[1] if np.ndim(groups) > 1 else 1)
    targets = read_targets(some_y.iloc[:, :n_targets], inputs, ("X", "y"))
    tasks = {str(name): task_of(cells) for name, cells in targets.items()}
    known = {column.name: column for column in Dataset(inputs, {}, source).varying_columns()}
    columns = [known.get(str(name)) or Column(str(name), kind_of(cells)) for name, cells in inputs.items()]
    read = partial(_read_block, layout.split, source, columns, tasks)
    return Dataset(
        read(sample), tasks, replace(source, columns=[*source.columns, *tasks]), table.then(read)
    ), notes


def _read_block(
    split: BlockSplitter,
    source: Source,
    columns: Sequence[Column],
    tasks: Mapping[str, str],
    block: pd.DataFrame,
) -> pd.DataFrame:
    X, y, weight = split(block)
    inputs = Matcher(source, columns, []).read(X)
    if weight is not None:
        weight = as_floats(pd.Series(weight, block.index, name="sample_weight"))
        if not (weight >= 0).all():
            raise DataError("The weights in sample_weight must be zero or more, and not all zero.")
    targets, groups = y.iloc[:, : len(tasks)], y.iloc[:, len(tasks) :]
    frame = _joined(inputs, read_targets(targets, inputs, ("X", "y"), block.index), tasks, weight)
    return with_hidden(frame, GROUP, _keys_of(groups)) if groups.shape[1] else frame
