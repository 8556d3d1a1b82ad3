"""Dask's X and y as a large table of raw columns."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import pandas as pd

from bpnn.distributed.partitions import Layout, check_matrix, table_of
from bpnn.errors import DataError
from bpnn.estimators.frames import read_inputs, read_targets, read_training_inputs
from bpnn.streaming.sample import draw_sample, label_totals
from bpnn.streaming.table import WEIGHT, LargeTable
from bpnn.tabular.preprocessing.columns import as_dates, as_floats, kind_of
from bpnn.tabular.training_data import Weighted, with_every_label


def read_dask(
    X: Any, y: Any, weight: Any, is_labelled: bool
) -> tuple[Weighted, LargeTable, list[str], bool, list[str]]:
    """Read each block as a sample shows that the whole would be read.

    Return a row for each label, the table, the inputs, whether the user named them, and the targets.
    """
    check_matrix(X)
    table, layout = table_of(X, y, weight)
    some_X, some_y, _ = layout.split(draw_sample(table).frame)
    inputs, named = read_training_inputs(some_X)
    targets = list(read_targets(some_y, inputs, ("X", "y")).columns)
    kinds = {str(name): kind_of(cells) for name, cells in inputs.items()}
    table, rows = table.then(partial(_read_block, kinds, layout)), Weighted(pd.DataFrame(columns=targets))
    if is_labelled:
        labels = pd.concat(table.map(partial(_labels, targets)))
        rows = Weighted(labels[targets], labels[WEIGHT].to_numpy(float))
    return rows, table, list(kinds), named, targets


def _read_block(kinds: Mapping[str, str], layout: Layout, block: pd.DataFrame) -> pd.DataFrame:
    X, y, weight = layout.split(block)
    inputs, _ = read_inputs(X, "X")
    for name, kind in kinds.items():
        if kind != "text" and kind_of(inputs[name]) != kind:
            inputs[name] = as_dates(inputs[name]) if kind == "date" else as_floats(inputs[name])
    frame = pd.concat([inputs, read_targets(y, inputs, ("X", "y"), block.index)], axis="columns")
    if weight is not None:
        frame[WEIGHT] = weight = as_floats(pd.Series(weight, block.index, name="sample_weight"))
        if not (weight >= 0).all():
            raise DataError("The weights in sample_weight must be zero or more, and not all zero.")
    return frame


def _labels(targets: Sequence[str], frame: pd.DataFrame) -> pd.DataFrame:
    firsts, totals = label_totals(frame[targets[0]], frame.get(WEIGHT))  # only one target has class weights
    rows = with_every_label(targets, frame)
    return rows.assign(**{WEIGHT: pd.Series(totals, frame.index[firsts]).reindex(rows.index, fill_value=0)})
