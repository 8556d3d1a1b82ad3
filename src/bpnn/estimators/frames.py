"""Users' X and y, from pandas, Polars, Arrow, NumPy or lists, as pandas frames with named columns."""

from collections.abc import Hashable, Sequence
from contextlib import suppress
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from bpnn.dropin.inputs import read_weights
from bpnn.errors import DataError
from bpnn.support.arrays import Array, check_same_rows, is_dask, is_sparse
from bpnn.tabular.preprocessing.columns import as_dates, as_floats, with_columns
from bpnn.tabular.preprocessing.learning import ALWAYS_LISTED


class CellError(DataError, TypeError):
    """A cell holds a list, a dict or the like."""


def as_frame(values: Any, name: str) -> pd.DataFrame:
    """A vector becomes one column. Columns keep the labels that they have."""
    if is_sparse(values):
        raise DataError(f"{name} is sparse. Pass {name}.toarray(), or use MLPClassifier or MLPRegressor.")
    if is_dask(values):
        values = values.compute()
    if hasattr(values, "to_pandas"):
        values = values.to_pandas()
    if not isinstance(values, pd.DataFrame | pd.Series):
        values = _as_array(values, name)
    frame = pd.DataFrame(values, copy=False).infer_objects()
    if any(dtype.kind == "c" for dtype in frame.dtypes):
        raise DataError(f"Complex data not supported: {name} must hold real numbers.")
    for index in (index for index, dtype in enumerate(frame.dtypes) if dtype.kind == "m"):
        frame.isetitem(index, frame.iloc[:, index].dt.total_seconds().to_numpy())
    return frame


def _with_plain_times(frame: pd.DataFrame) -> pd.DataFrame:
    """Times of day become seconds, and periods their first moments."""
    for index in (index for index, dtype in enumerate(frame.dtypes) if dtype.kind == "O"):
        cells = frame.iloc[:, index]
        if isinstance(cells.dtype, pd.PeriodDtype):
            frame.isetitem(index, cells.dt.to_timestamp().to_numpy())
        elif pd.api.types.infer_dtype(cells) == "time":
            frame.isetitem(index, pd.to_timedelta(cells.astype("str")).dt.total_seconds().to_numpy())
    return frame


def _as_array(values: Any, name: str) -> Any:
    try:
        array = np.asanyarray(values)
    except ValueError:
        raise DataError(f"The rows of {name} differ in length. Give each the same columns.") from None
    if array.dtype.kind == "U" and isinstance(values, list | tuple):
        array = np.array(values, object)  # so that numbers beside text stay numbers
    if array.ndim not in (1, 2):
        got = f"shape {array.shape}" if array.ndim else f"a {type(values).__name__}"
        raise DataError(f"{name} must have rows and columns, as a DataFrame or an array does; got {got}.")
    return array.astype(array.dtype.newbyteorder("="), copy=False)  # pandas needs this machine's byte order


def read_inputs(X: Any, name: str) -> tuple[pd.DataFrame, bool]:
    """Return the frame, and whether the names are the user's. Otherwise they are x0, x1 and so on."""
    frame = _with_plain_times(as_frame(X, name))
    if frame.shape[1] == 1 and np.asarray(X).ndim == 1:
        raise DataError(
            f"{name} has shape ({len(frame)},), but needs rows and columns. Reshape your data: "
            "to (-1, 1) if it is one input, or to (1, -1) if it is one row."
        )
    named = all(isinstance(label, str) for label in frame.columns)
    return with_columns(frame if named else frame.set_axis(_numbered("x", frame), axis="columns")), named


def read_training_inputs(X: Any) -> tuple[pd.DataFrame, bool]:
    frame, named = read_inputs(X, "X")
    if not frame.shape[1]:
        raise DataError(f"X has 0 feature(s) (shape={frame.shape}) while a minimum of 1 is required.")
    if isinstance(X, np.ndarray) and X.dtype.kind == "U":  # one column of text has made text of them all
        frame = frame.apply(_numbers_if_all_are)
    for name in frame.columns[frame.dtypes == np.dtype(object)]:
        frame[name] = _unmixed(frame[name])
    for name in frame.columns[[pd.api.types.is_string_dtype(dtype) for dtype in frame.dtypes]]:
        frame[name] = _unspelled(frame[name])
    return frame, named


def _numbers_if_all_are(cells: pd.Series) -> pd.Series:
    try:
        return pd.to_numeric(cells)
    except ValueError:
        return cells


def _unspelled(cells: pd.Series) -> pd.Series | Array:
    """Read measurements and dates that were left as text. As labels, they would teach next to nothing."""
    distinct = cells.dropna().drop_duplicates().head(1000)
    if len(distinct) <= ALWAYS_LISTED or pd.api.types.infer_dtype(distinct) != "string":
        return cells
    with suppress(DataError):
        if (as_floats(distinct) % 1 > 0).any():  # whole numbers may be codes, such as postcodes
            return as_floats(cells)
    with suppress(DataError):
        if distinct.str.match(r"\d{4}-\d\d-\d\d").mean() > 0.5:
            return as_dates(cells)
    return cells


def _unmixed(cells: pd.Series) -> pd.Series | Array:
    for index, cell in cells.items():
        if not isinstance(cell, Hashable):
            raise CellError(
                f"Column {cells.name!r}, index {index} holds a {type(cell).__name__}. Each cell of the X "
                "argument must be a string, a number, a date or empty."
            )
    # Measurements with a stray "?" among them are refused: read as labels, they would be lost.
    numbers = [cell for cell in cells.dropna() if isinstance(cell, Real)]
    if len(set(numbers)) > ALWAYS_LISTED and len(numbers) > cells.count() / 2:
        return as_floats(cells)
    return cells


def read_targets(y: Any, inputs: pd.DataFrame, names: tuple[str, str], numbers: Any = None) -> pd.DataFrame:
    """Return a column a target, under names that the inputs do not have. Rows pair up by position.

    `numbers` are the rows' places in the whole of y, if this is a part of it.
    """
    if y is None:
        raise DataError(f"Fitting requires {names[1]} to be passed, but the target {names[1]} is None.")
    frame = as_frame(y, names[1])
    check_same_rows(inputs.shape, frame.shape[:1] if frame.shape[1] == 1 else frame.shape, names)
    if not frame.shape[1]:
        raise DataError(f"{names[1]} has no columns. Give one a target.")
    if (gaps := frame.isna().any(axis="columns").to_numpy()).any():
        row = gaps.argmax() if numbers is None else numbers[gaps.argmax()]
        raise DataError(f"{names[1]}[{row}] is empty or NaN. Leave out the rows without a target.")
    labels: Sequence[Any] = list(frame.columns)
    if frame.columns.has_duplicates or not all(label and isinstance(label, str) for label in labels):
        labels = _numbered("y", frame) if len(labels) > 1 else ["y"]
    while not inputs.columns.intersection(list(labels)).empty:
        labels = [label + "_" for label in labels]
    return frame.set_axis(list(labels), axis="columns").set_axis(inputs.index)


def read_answers(y: Any, inputs: pd.DataFrame, targets: list[str], names: tuple[str, str]) -> pd.DataFrame:
    """Return later rows' values of the `targets`, found by name if y has just those, else by position."""
    answers = read_targets(y, inputs.drop(columns=targets, errors="ignore"), names)
    if answers.shape[1] != len(targets):
        raise DataError(f"{names[1]} has {answers.shape[1]} columns, but the model has {len(targets)}.")
    return answers if set(answers.columns) == set(targets) else answers.set_axis(targets, axis="columns")


def read_row_weights(name: str, given: Any, n_rows: int) -> Array | None:
    weight = read_weights(name, given, n_rows, float)
    if weight is not None and not (weight.any() and weight.min() >= 0):
        raise DataError(f"The weights in {name} must be zero or more, and not all zero.")
    return weight


def _numbered(letter: str, frame: pd.DataFrame) -> list[str]:
    return [f"{letter}{index}" for index in range(frame.shape[1])]
