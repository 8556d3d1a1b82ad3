"""Users' X and y, from pandas, Polars, Arrow, NumPy, dicts or lists, as pandas frames."""

from collections.abc import Hashable, Iterator, Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api.types import infer_dtype, is_list_like, is_string_dtype

from bpnn.errors import DataError
from bpnn.support.arrays import Array, check_same_rows, is_dask, is_sparse
from bpnn.support.wording import listed
from bpnn.tables import Table, match_names, parse_frame
from bpnn.tabular.model import Source
from bpnn.tabular.preprocessing.columns import as_floats, as_text, kind_of, with_columns
from bpnn.tabular.preprocessing.learning import ALWAYS_LISTED


class CellError(DataError, TypeError):
    """A cell holds a list, a dict or the like."""


def as_frame(values: Any, name: str) -> pd.DataFrame:
    """A vector becomes one column, and a dict of single values one row. Labels stay as they are."""
    if is_sparse(values):
        raise DataError(f"{name} is sparse. Pass {name}.toarray(), or use MLPClassifier or MLPRegressor.")
    if is_dask(values):
        values = values.compute()
    if hasattr(values, "to_pandas"):
        values = values.to_pandas()
    if isinstance(values, Mapping) and not any(map(is_list_like, values.values())):
        values = [values]
    if isinstance(values, list | tuple) and values and hasattr(values[0], "_asdict"):
        values = [getattr(row, "_asdict", lambda row=row: row)() for row in values]
    if isinstance(values, list | tuple) and values and isinstance(values[0], Mapping | pd.Series):
        if not all(isinstance(row, Mapping | pd.Series) for row in values):
            raise DataError(f"Only some rows of {name} have column names. Give all as dicts, or none.")
        values = pd.DataFrame([dict(row) for row in values])
    if not isinstance(values, pd.DataFrame | pd.Series | Mapping):
        values = _as_array(values, name)
    try:
        frame = pd.DataFrame(values, copy=False).infer_objects()
    except ValueError:
        raise DataError(f"The columns of {name} differ in length. Give each a value for every row.") from None
    if any(dtype.kind == "c" for dtype in frame.dtypes):
        raise DataError(f"Complex data not supported: {name} must hold real numbers.")
    for index in (index for index, dtype in enumerate(frame.dtypes) if isinstance(dtype, pd.ArrowDtype)):
        # Pandas' own types have fewer forms.
        frame.isetitem(index, pa.array(frame.iloc[:, index]).to_pandas().array)
    return frame


def _as_array(values: Any, name: str) -> Any:
    try:
        array = values if isinstance(values, pd.api.extensions.ExtensionArray) else np.asanyarray(values)
    except ValueError:
        raise DataError(f"The rows of {name} differ in length. Give each the same columns.") from None
    if not isinstance(array, np.ndarray):
        return pd.Series(array)
    if array.dtype.kind in "US" and isinstance(values, list | tuple):
        array = np.array(values, object)  # so that numbers beside text stay numbers
    if array.ndim not in (1, 2):
        got = f"shape {array.shape}" if array.ndim else f"a {type(values).__name__}"
        raise DataError(f"{name} must have rows and columns, as a DataFrame or an array does; got {got}.")
    return array.astype(array.dtype.newbyteorder("="), copy=False)  # pandas needs this machine's byte order


def with_plain_times(frame: pd.DataFrame) -> pd.DataFrame:
    """Durations and times of day become seconds, and periods their first moments."""
    for index, dtype in enumerate(frame.dtypes):
        if dtype.kind == "m":
            frame.isetitem(index, frame.iloc[:, index].dt.total_seconds().to_numpy())
        elif isinstance(dtype, pd.PeriodDtype):
            frame.isetitem(index, frame.iloc[:, index].dt.to_timestamp().to_numpy())
        elif dtype == np.dtype(object) and infer_dtype(cells := frame.iloc[:, index]) == "time":
            frame.isetitem(index, pd.to_timedelta(cells.astype("str")).dt.total_seconds().to_numpy())
    return frame


def read_inputs(X: Any, name: str) -> pd.DataFrame:
    """Return rows and columns. A Series is one row."""
    frame = as_frame([X] if isinstance(X, pd.Series) else X, name)
    if frame.shape[1] == 1 and not is_keyed(X) and np.ndim(X) == 1:
        raise needs_reshaping(name, len(frame))
    return frame


def is_keyed(X: Any) -> bool:
    """Whether its columns have labels of any kind, as an array's have not."""
    row = X[0] if isinstance(X, list | tuple) and X else X
    return isinstance(row, Mapping | pd.Series | pd.DataFrame) or hasattr(row, "_asdict")


def needs_reshaping(name: str, length: int) -> DataError:
    return DataError(
        f"{name} has shape ({length},), but needs rows and columns. Reshape your data: "
        "to (-1, 1) if it is one input, or to (1, -1) if it is one row."
    )


def has_labels(frame: pd.DataFrame) -> bool:
    """Whether the columns have labels of their own, rather than pandas' 0, 1, 2 and so on."""
    return not frame.columns.equals(pd.RangeIndex(frame.shape[1]))


def in_numbered_order(frame: pd.DataFrame) -> pd.DataFrame:
    """Put columns that are labelled 0, 1, 2 and so on back in that order."""
    is_numbered = frame.columns.dtype.kind in "iu" and sorted(frame.columns) == [*range(frame.shape[1])]
    return frame.sort_index(axis="columns") if is_numbered else frame


def read_training_inputs(X: Any) -> tuple[pd.DataFrame, Source, list[str]]:
    """Return the inputs with their text read as a file's would be, how that was done, and notes on it."""
    if isinstance(X, pd.Series):
        raise needs_reshaping("X", len(X))
    frame = with_plain_times(read_inputs(X, "X"))
    if not frame.shape[1]:
        raise DataError(f"X has 0 feature(s) (shape={frame.shape}) while a minimum of 1 is required.")
    frame = with_columns(frame if (named := has_labels(frame)) else frame.add_prefix("x"))
    # In an array, one column of text has made text of them all.
    is_all_text = isinstance(X, np.ndarray) and X.dtype.kind == "U"
    unparsed = [n for n, dtype in frame.dtypes.items() if dtype.kind in "OM" and _needs_parsing(frame[n])]
    if not (unparsed and len(frame)):
        return frame, Source(list(frame.columns), named), []
    codes = [str(name) for name in unparsed if not is_all_text and _holds_codes(frame[name])]
    table = parse_frame(frame[unparsed], kinds=dict.fromkeys(codes, "text"))
    notes = [*retyped(frame, table), *table.notes]
    for name, cells in table.frame.items():
        if name not in table.problems:
            frame[name] = cells.array
        elif len({cell for cell in frame[name].dropna() if isinstance(cell, Real)}) > ALWAYS_LISTED:
            as_floats(frame[name])  # raises: read as labels, the measurements would be lost
        else:
            notes.append(f"Column {name!r} was taken as labels. {table.problems[str(name)]}")
    return frame, Source(list(frame.columns), named, table.formats, table.zones), notes


def retyped(frame: pd.DataFrame, table: Table) -> Iterator[str]:
    """Say which of a frame's columns of text became numbers or dates."""
    for kind in ("number", "date"):
        if names := [
            repr(n) for n, own in table.kinds.items() if own == kind and kind_of(frame[n]) == "text"
        ]:
            yield f"Read the text of {listed(names)} as {kind}s."


def _needs_parsing(cells: pd.Series) -> bool:
    if cells.dtype == np.dtype(object):
        for index, cell in cells.items():
            if not isinstance(cell, Hashable):
                raise CellError(
                    f"Column {cells.name!r}, index {index} holds a {type(cell).__name__}. Each cell of the X "
                    "argument must be a string, a number, a date or empty."
                )
        return infer_dtype(cells) in ("string", "mixed", "mixed-integer", "datetime")
    return is_string_dtype(cells.dtype) or isinstance(cells.dtype, pd.DatetimeTZDtype)


def _holds_codes(cells: pd.Series) -> bool:
    """Text that pandas would itself have read as numbers is text on purpose, if those are few or whole."""
    if infer_dtype(cells) != "string":
        return False
    numbers = pd.to_numeric(cells.dropna().drop_duplicates().head(1000), errors="coerce")
    return bool(numbers.notna().all() and (len(numbers) <= ALWAYS_LISTED or not (numbers % 1).any()))


def in_order_of(X: Any, values: Any, names: tuple[str, str]) -> Any:
    """Return y or the weights with their rows in the order of X's, if both have the same index."""
    if not all(isinstance(each, pd.DataFrame | pd.Series) for each in (X, values)):
        return values
    ours, theirs = X.index, values.index
    if len(ours) != len(theirs) or ours.nlevels != theirs.nlevels or ours.equals(theirs):
        return values
    if not (ours.isin(theirs).all() and theirs.isin(ours).all()):
        return values
    # An index of 0, 1, 2 and so on may have been reset, and then it says nothing about the rows.
    if ours.is_unique and not any(index.equals(pd.RangeIndex(len(ours))) for index in (ours, theirs)):
        return values.reindex(ours)
    X_name, name = names
    raise DataError(
        f"{X_name} and {name} have the same index in different orders. To pair the rows by label, pass "
        f"{name}.loc[{X_name}.index]; to pair them by position, pass {name}.to_numpy()."
    )


def read_targets(y: Any, inputs: pd.DataFrame, names: tuple[str, str], numbers: Any = None) -> pd.DataFrame:
    """Return a column a target, with the index of the inputs and names that they do not have.

    `numbers` are the rows' places in the whole of y, if this is a part of it.
    """
    frame = _read_y(y, inputs, names, numbers)
    labels = [as_text(label) for label in frame.columns]
    is_unnamed = not has_labels(frame) or (len(labels) == 1 and not isinstance(frame.columns[0], str))
    if is_unnamed or not all(labels) or len(set(labels)) < len(labels):
        labels = _default_names(len(labels))
    while not inputs.columns.intersection(labels).empty:
        labels = [label + "_" for label in labels]
    return frame.set_axis(labels, axis="columns")


def read_answers(y: Any, inputs: pd.DataFrame, targets: list[str], names: tuple[str, str]) -> pd.DataFrame:
    """Return later rows' values of the `targets`: by label if both have labels, else by position."""
    frame = _read_y(y, inputs, names)
    labels = [as_text(label) for label in frame.columns]
    are_named = [name.rstrip("_") for name in targets] != _default_names(len(targets))
    if len(found := match_names(targets, labels)) == len(targets):
        frame = frame.iloc[:, [labels.index(found[name]) for name in targets]]
    elif len(labels) != len(targets):
        raise DataError(f"{names[1]} has {len(labels)} columns, but the model has {len(targets)}.")
    elif has_labels(frame := in_numbered_order(frame)) and targets[1:] and are_named:
        missing = listed([repr(name) for name in targets if name not in found])
        raise DataError(f"{names[1]} has no column {missing}. Name the targets as in training.")
    return frame.set_axis(targets, axis="columns")


def _read_y(y: Any, inputs: pd.DataFrame, names: tuple[str, str], numbers: Any = None) -> pd.DataFrame:
    if y is None:
        raise DataError(f"Fitting requires {names[1]} to be passed, but the target {names[1]} is None.")
    frame = as_frame(y, names[1])
    check_same_rows(inputs.shape, frame.shape[:1] if frame.shape[1] == 1 else frame.shape, names)
    if not frame.shape[1]:
        raise DataError(f"{names[1]} has no columns. Give one a target.")
    if (gaps := frame.isna().any(axis="columns").to_numpy()).any():
        row = gaps.argmax() if numbers is None else numbers[gaps.argmax()]
        raise DataError(f"{names[1]}[{row}] is empty or NaN. Leave out the rows without a target.")
    return frame.set_axis(inputs.index)


def _default_names(count: int) -> list[str]:
    return [f"y{index}" for index in range(count)] if count > 1 else ["y"]


def row_numbers(index: pd.Index) -> Array:
    """A note names a frame's row by its label if that is a whole number, and otherwise by its position."""
    return index.to_numpy() if index.dtype.kind in "iu" else np.arange(len(index))
