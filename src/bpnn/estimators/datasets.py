"""From a user's X, y and weights to a Dataset: in memory, memory-mapped or on Dask."""

import mmap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from bpnn.dropin.inputs import read_weights
from bpnn.errors import DataError
from bpnn.streaming.sample import draw_sample
from bpnn.streaming.table import WEIGHT
from bpnn.support.arrays import Array, is_dask
from bpnn.tabular.dataset import Dataset
from bpnn.tabular.fitting import in_blocks_if_large
from bpnn.tabular.frames import (
    in_order_of,
    read_answers,
    read_targets,
    read_training_inputs,
    with_plain_times,
)
from bpnn.tabular.matching import Matcher
from bpnn.tabular.model import Source
from bpnn.tabular.preprocessing.columns import Column, as_floats, kind_of

TaskOf: TypeAlias = Callable[[pd.Series], str]
BlockSplitter: TypeAlias = Callable[
    [pd.DataFrame], tuple[pd.DataFrame, pd.DataFrame, Any]
]  # a block's X, y, weights


def read_dataset(X: Any, y: Any, sample_weight: Any, task_of: TaskOf) -> tuple[Dataset, list[str]]:
    """Return it, and notes on how its text was read."""
    if is_dask(X):
        return _read_dask(X, y, sample_weight, task_of)
    inputs, source, notes = read_training_inputs(X)
    targets = read_targets(in_order_of(X, y, ("X", "y")), inputs, ("X", "y"))
    if len(inputs) < 2:
        raise DataError(f"X has {len(inputs)} sample{'s' * (not len(inputs))}. Give at least two rows.")
    tasks = {str(name): task_of(cells) for name, cells in targets.items()}
    frame = _joined(inputs, targets, tasks, read_row_weights("sample_weight", sample_weight, X, len(inputs)))
    dataset = Dataset(frame, tasks, replace(source, columns=[*source.columns, *tasks]))
    return in_blocks_if_large(dataset, asked=True) if _is_mapped(X) else dataset, notes


def with_validation(dataset: Dataset, X: Any, y: Any, weight: Any, owner: str) -> tuple[Dataset, list[str]]:
    if X is None or y is None:
        raise DataError("X_val and y_val go together. Give both, or neither.")
    names = ("X_val", "y_val")
    matcher = Matcher(_inputs_of(dataset), dataset.varying_columns(), [], name="X_val", owner=owner)
    if not len(inputs := matcher.read(X)):
        raise DataError("X_val has no rows. Give some, or leave out X_val and y_val.")
    answers = read_answers(in_order_of(X, y, names), inputs, list(dataset.tasks), names)
    frame = _joined(
        inputs, answers, dataset.tasks, read_row_weights("sample_weight_val", weight, X, len(inputs))
    )
    return replace(dataset, validation=frame), matcher.notes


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
    frame = pd.concat([inputs, targets], axis="columns")
    return frame if weight is None else frame.assign(**{WEIGHT: weight})


def _inputs_of(dataset: Dataset) -> Source:
    return replace(dataset.source, columns=dataset.inputs)


def _is_mapped(values: Any) -> bool:
    """A copy of a `numpy.memmap` has that class too, and a plain view of one does not."""
    while isinstance(values, np.ndarray):
        values = values.base
    return isinstance(values, mmap.mmap)


def _read_dask(X: Any, y: Any, weight: Any, task_of: TaskOf) -> tuple[Dataset, list[str]]:
    """Read each block as a sample shows that the whole would be read."""
    from bpnn.distributed import check_matrix
    from bpnn.distributed.partitions import table_of

    check_matrix(X)
    table, layout = table_of(X, y, weight)
    some_X, some_y, _ = layout.split(sample := draw_sample(table).frame)
    inputs, source, notes = read_training_inputs(some_X)
    tasks = {str(name): task_of(cells) for name, cells in read_targets(some_y, inputs, ("X", "y")).items()}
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
    return _joined(inputs, read_targets(y, inputs, ("X", "y"), block.index), tasks, weight)
