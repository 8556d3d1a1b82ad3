"""Columns that come with their types: those of a pandas DataFrame or an Arrow table."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bpnn.tables.cells import STAMP, TEXT, Cells, Grid, Kind, cast_or_none, empty_as_null, without
from bpnn.tables.spelling import as_text

_FIRST_SECOND, _LAST_SECOND = -62_135_596_800, 253_402_300_799


def from_arrow(name: str, cells: Cells, notes: list[str]) -> Cells:
    """Return the column as int64, float64, timestamps with any zone that they have, or text."""
    if pa.types.is_floating(cells.type):
        return cells.cast(pa.float64())
    if pa.types.is_integer(cells.type):
        return cast_or_none(cells, pa.int64(), TEXT)
    if pa.types.is_duration(cells.type):
        notes.append(f"Column {name!r} holds lengths of time, which were read as seconds.")
        return pc.divide(cells, pa.scalar(1, pa.duration("s")))
    if not (pa.types.is_timestamp(cells.type) or pa.types.is_date(cells.type)):
        return cells.cast(TEXT)
    cells = cells.cast(pa.timestamp(STAMP.unit, getattr(cells.type, "tz", None)), safe=False)
    seconds = pc.divide(cells.cast(pa.int64()), 10**6)
    # Python cannot hold some dates, such as a database's "infinity".
    if pc.any(far := pc.or_(pc.less(seconds, _FIRST_SECOND), pc.greater(seconds, _LAST_SECOND))).as_py():
        notes.append(f"Column {name!r}: dates outside the years 1 to 9999 were read as gaps.")
    return without(cells, far)


def frame_grid(frame: pd.DataFrame) -> Grid:
    """Rows are numbered by their index labels if those are integers, and otherwise from 0."""
    columns, notes, stored = [], list[str](), {}
    kinds: dict[int, Kind] = {}
    for j, (name, series) in enumerate(frame.items()):
        series = series.infer_objects() if series.dtype == object else series
        if isinstance(series.dtype, pd.CategoricalDtype):
            codes, kinds[j] = series.array.codes, "text"  # type: ignore[attr-defined]
            cells = _spelled(_objects(series.dtype.categories)).take(pa.array(codes, mask=codes < 0))
        elif isinstance(series.dtype, pd.StringDtype):
            cells = empty_as_null(_to_arrow(series).cast(TEXT))
        elif series.dtype.kind in "iufmM" and not isinstance(series.dtype, pd.SparseDtype):
            cells = from_arrow(str(name), _to_arrow(series), notes)
        else:
            stored[j] = _objects(series)
            cells = _spelled(stored[j])
        columns.append(cells)
    index = frame.index
    numbers = index.to_numpy(np.int64) if index.dtype.kind in "iu" and not index.hasnans else None
    return Grid(
        lambda *_: columns,
        names=list(frame.columns),
        kinds=kinds,
        row_numbers=np.arange(len(frame)) if numbers is None else numbers,
        stored=stored,
        notes=notes,
    )


def _to_arrow(series: "pd.Series[Any]") -> Cells:
    cells = pa.array(series)
    return cells if isinstance(cells, pa.ChunkedArray) else pa.chunked_array([cells])


def _objects(values: "pd.Series[Any] | pd.Index[Any]") -> list[object]:
    """Return Python's own types, with a gap as an empty string, as in a workbook."""
    pairs = zip(values.tolist(), values.isna().tolist(), strict=True)
    return ["" if is_gap else cell.item() if isinstance(cell, np.number) else cell for cell, is_gap in pairs]


def _spelled(cells: list[object]) -> Cells:
    return pa.chunked_array([[as_text(cell) or None for cell in cells]], TEXT)
