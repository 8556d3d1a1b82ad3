"""A frame's columns as numbers: text as level codes, dates as days since 1970, and gaps as NaN."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Literal, get_args

import numpy as np
import pandas as pd

from bpnn.errors import DataError, suggestion
from bpnn.support.arrays import Array
from bpnn.support.caching import cached_property
from bpnn.tables import LABEL_GAPS, label_key

Kind = Literal["number", "text", "date"]
UNLISTED = -1  # the code of a level that training did not see, or saw too rarely

_KINDS: dict[str, Kind] = {
    **dict.fromkeys(("integer", "floating", "mixed-integer-float", "decimal", "complex"), "number"),
    **dict.fromkeys(("datetime64", "datetime", "date"), "date"),
}
_TRUTHS = {"False": "0", "True": "1"}  # an array turns booleans that stand beside numbers into numbers


@dataclass(frozen=True)
class Column:
    name: str
    kind: Kind
    levels: Sequence[str] = ()  # of text; a level's code is its index

    def __post_init__(self) -> None:
        if self.kind not in get_args(Kind):
            raise ValueError(f"a column cannot have the kind {self.kind!r}")
        texts = [self.name, *self.levels]
        if not all(isinstance(text, str) for text in texts) or len(set(self.levels)) < len(self.levels):
            raise ValueError(f"the name or levels of column {self.name!r} are not distinct texts")

    def codes(self, cells: pd.Series) -> Array:
        if self.kind != "text":
            return as_days(cells) if self.kind == "date" else as_floats(cells)
        labels = as_labels(cells)
        if self._truths:
            labels = labels.replace(self._truths)
        return np.where(labels.isna(), np.nan, self._index.get_indexer(pd.Index(labels)))

    def respellings(self, labels: Iterable[str]) -> dict[str, str | None]:
        """Return the level that each of these new labels stands for, if any does; None is a gap."""
        changes: dict[str, str | None] = {}
        for label in labels:
            if len(levels := self._by_key.get(_level_key(label), [])) == 1:
                changes[label] = levels[0]
            elif not label.strip() or label.strip() in LABEL_GAPS:
                changes[label] = None
        return changes

    def levels_alike(self, numbers: pd.Series) -> list[str]:
        """Return levels such as 1 and 01, if one of these numbers may stand for either."""
        alike = (self._by_key.get(_level_key(as_text(number)), []) for number in numbers.unique())
        return next(([repr(level) for level in levels] for levels in alike if levels[1:]), [])

    @cached_property
    def _index(self) -> pd.Index:
        return pd.Index(list(self.levels), dtype="str")

    @cached_property
    def _truths(self) -> dict[str, str]:
        ways = (_TRUTHS, {number: word for word, number in _TRUTHS.items()})
        return next((way for way in ways if self.levels and set(self.levels) <= set(way.values())), {})

    @cached_property
    def _by_key(self) -> dict[object, list[str]]:
        by_key: dict[object, list[str]] = {}
        for level in self.levels:
            by_key.setdefault(_level_key(level), []).append(level)
        return by_key


def _level_key(label: str) -> object:
    """Spreadsheets and pandas make 1 of the code 01, and a time of a date."""
    key = label_key(label.removesuffix(" 00:00:00"))
    return Decimal(key) if re.fullmatch(r"-?[0-9]+(\.[0-9]+)?", key) else key


def as_matrix(columns: Sequence[Column], frame: pd.DataFrame) -> Array:
    """Return float64 (rows, columns). Columns are found by name, and others are ignored."""
    frame = with_columns(frame, (column.name for column in columns))
    matrix = np.empty((len(frame), len(columns)), order="F")
    for index, column in enumerate(columns):
        matrix[:, index] = column.codes(frame[column.name])
    return matrix


def with_columns(frame: pd.DataFrame, needed: Iterable[str] = ()) -> pd.DataFrame:
    """Return the frame with its column names as text, having checked that it has the needed ones."""
    if not isinstance(frame, pd.DataFrame):
        raise DataError(f"Columns are found by name, so give a pandas DataFrame; got {type(frame).__name__}.")
    frame = frame.set_axis([as_text(name) for name in frame.columns], axis="columns")
    if frame.columns.has_duplicates:
        raise DataError(
            f"Two columns are named {frame.columns[frame.columns.duplicated()][0]!r}. Rename one."
        )
    for name in needed:
        if name not in frame.columns:
            raise DataError(f"The table has no column {name!r}.{suggestion(name, frame.columns)}")
    return frame


def kind_of(cells: pd.Series) -> Kind:
    """Booleans and categories count as text."""
    return _KINDS.get(pd.api.types.infer_dtype(cells), "text")


def as_floats(cells: pd.Series) -> Array:
    is_numeric = isinstance(cells.dtype, np.dtype) and cells.dtype.kind in "biuf"
    if is_numeric and not np.isinf(values := cells.to_numpy(float)).any():
        return values
    if cells.dtype.kind in "cmM":
        raise DataError(f"Column {cells.name!r} holds {cells.dtype}, but must hold real numbers.")
    values = pd.to_numeric(cells, errors="coerce").to_numpy(float, na_value=np.nan)
    _check_converted(cells, np.isfinite(values), "a finite number")
    return values


def as_dates(cells: pd.Series) -> Array:
    """By the clock on the wall: a time zone is dropped, as a table reader drops it."""
    if cells.dtype.kind in "biuf":
        _check_converted(cells, np.zeros(len(cells), bool), "a date")
        return np.full(len(cells), "NaT", "datetime64[us]")
    clocks = cells
    if cells.dtype.kind != "M":  # each cell may have an offset of its own, as across a change to summer time
        clocks = cells.astype("str").str.replace(r"(:\d\d(\.\d+)?) ?(Z|[+-]\d\d:?\d\d)$", r"\1", regex=True)
    dates = pd.to_datetime(clocks, errors="coerce", format="ISO8601").dt.tz_localize(None)
    _check_converted(cells, dates.notna().to_numpy(), "a date like 2024-01-31")
    return dates.to_numpy("datetime64[us]")


def as_days(cells: pd.Series) -> Array:
    """Days since 1970."""
    return (as_dates(cells) - np.datetime64(0, "us")) / np.timedelta64(1, "D")


def as_labels(cells: pd.Series) -> pd.Series:
    """Return text, with gaps kept."""
    if isinstance(cells.dtype, pd.StringDtype):
        return cells.astype("str")
    try:
        codes, values = pd.factorize(cells)
    except TypeError:
        _check_converted(cells, cells.map(pd.api.types.is_hashable).to_numpy(bool), "a single label")
        raise
    return pd.Series(np.array([*map(as_text, values), None], object)[codes], cells.index, "str", cells.name)


def as_text(label: object) -> str:
    """3.0 is "3", since one gap turns a column of whole numbers into floats."""
    return str(int(label)) if isinstance(label, float | np.floating) and label.is_integer() else str(label)


def _check_converted(cells: pd.Series, converted: Array, wanted: str) -> None:
    failed = cells.notna().to_numpy() & ~converted
    if failed.any():
        failed[failed] = cells[failed].astype("str").str.strip() != ""  # blank text is a gap
    if failed.any():
        row = int(failed.argmax())
        raise DataError(
            f"Column {cells.name!r}, index {cells.index[row]}: {str(cells.iloc[row])!r} is not {wanted}. "
            "Correct the cell, or leave it empty."
        )


def name_words(name: str) -> list[str]:
    """Split "PassengerId", "passenger_id" or "样本ID" into lower-case words."""
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[^\W\dA-Za-z_]+|#", name)]
