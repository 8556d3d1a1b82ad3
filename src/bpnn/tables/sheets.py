"""Workbooks: xlsx, xls, xlsb and ods."""

from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa

from bpnn.tables.apart import parse_apart
from bpnn.tables.cells import HEAD_ROWS, TEXT, Cells, Grid
from bpnn.tables.spelling import as_text
from bpnn.tables.wording import columns_in_words
from bpnn.tables.workbooks import load_sheet

_DAMAGED = "is damaged, or is not a workbook ({cause}). Save it again as xlsx or CSV; unpack a zip archive."


def read_sheet(path: Path, data: bytes, sheet: str | None) -> Grid:
    rows, name, notes, merged = parse_apart(load_sheet, path, data, sheet, damaged=_DAMAGED)
    if merged:
        notes.append(f"A merged cell in {columns_in_words(merged)} counts for each of its rows.")
    stored = dict(enumerate(zip(*rows, strict=True)))
    return Grid(
        lambda start, plain: [_column(cells[start:], j in plain) for j, cells in stored.items()],
        [[as_text(cell) for cell in row] for row in rows[:HEAD_ROWS]],
        stored=stored,
        notes=notes,
        sheet=name,
    )


def _column(cells: Sequence[object], plain: bool) -> Cells:
    if plain and all(type(cell) in (float, int) or cell == "" for cell in cells):
        return pa.chunked_array([[None if cell == "" else cell for cell in cells]], pa.float64())
    return pa.chunked_array([[as_text(cell) or None for cell in cells]], TEXT)
