"""Columns that come with their types: those of an Arrow table, a DataFrame or a sheet."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bpnn.tables.cells import HEAD_ROWS, STAMP, TEXT, CellGrid, Cells, cast_or_none, empty_as_null, without
from bpnn.tables.formats.isolation import parse_isolated
from bpnn.tables.patterns import as_text
from bpnn.tables.wording import columns_in_words

_FIRST_SECOND, _LAST_SECOND = -62_135_596_800, 253_402_300_799
_DAMAGED = "is damaged, or is not a workbook ({cause}). Save it again as xlsx or CSV; unpack a zip archive."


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


def frame_grid(frame: pd.DataFrame) -> CellGrid:
    """Rows are numbered by their index labels if those are integers, and otherwise from 0."""
    columns: list[Cells] = []
    stored: dict[int, list[object]] = {}
    is_numbered = frame.index.dtype.kind in "iu" and not frame.index.hasnans
    numbers = frame.index.to_numpy(np.int64) if is_numbered else np.arange(len(frame))
    grid = CellGrid(lambda *_: columns, names=list(frame.columns), row_numbers=numbers, stored=stored)
    for j, (name, series) in enumerate(frame.items()):
        series = series.infer_objects() if series.dtype == object else series
        if isinstance(series.dtype, pd.CategoricalDtype):
            codes, grid.kinds[j] = series.array.codes, "text"
            columns.append(_spelled(_objects(series.dtype.categories)).take(pa.array(codes, mask=codes < 0)))
        elif isinstance(series.dtype, pd.StringDtype):
            columns.append(empty_as_null(pa.table({"": series})[0].cast(TEXT)))
        elif series.dtype.kind in "iufmM" and not isinstance(series.dtype, pd.SparseDtype):
            columns.append(from_arrow(str(name), pa.table({"": series})[0], grid.notes))
        else:
            stored[j] = _objects(series)
            columns.append(_spelled(stored[j]))
    return grid


def _objects(values: "pd.Series[Any] | pd.Index[Any]") -> list[object]:
    """Return Python's own types, with a gap as an empty string, as in a workbook."""
    pairs = zip(values.tolist(), values.isna().tolist(), strict=True)
    return ["" if is_gap else cell.item() if isinstance(cell, np.number) else cell for cell, is_gap in pairs]


def _spelled(cells: Sequence[object]) -> Cells:
    return pa.chunked_array([[as_text(cell) or None for cell in cells]], TEXT)


def read_sheet(path: Path, data: bytes, sheet: str | None) -> CellGrid:
    from bpnn.tables.formats.workbook_loader import load_sheet

    rows, name, notes, merged = parse_isolated(load_sheet, path, data, sheet, damaged=_DAMAGED)
    if merged:
        notes.append(f"A merged cell in {columns_in_words(merged)} counts for each of its rows.")
    stored = dict(enumerate(zip(*rows, strict=True)))

    def column(cells: Sequence[object], is_plain: bool) -> Cells:
        if is_plain and all(type(cell) in (float, int) or cell == "" for cell in cells):
            return pa.chunked_array([[None if cell == "" else cell for cell in cells]], pa.float64())
        return _spelled(cells)

    def columns(start: int, plain: Collection[int]) -> list[Cells]:
        return [column(cells[start:], j in plain) for j, cells in stored.items()]

    head = [[as_text(cell) for cell in row] for row in rows[:HEAD_ROWS]]
    return CellGrid(columns, head, stored=stored, notes=notes, sheet=name)
