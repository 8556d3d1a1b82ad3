"""What every file format is brought to: a grid of cells in Arrow columns."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any, Literal, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from bpnn.errors import DataError
from bpnn.tables import limits

Kind = Literal["number", "text", "date"]
Cells: TypeAlias = Any  # a pa.ChunkedArray: text, or numbers or dates where a file types them; empty is null
Indices = NDArray[np.int64]

STAMP = pa.timestamp("us")
TEXT = pa.large_string()  # what pandas keeps its strings in, so that a column passes over without a copy
HEAD_ROWS = 300  # the layout is judged from so many rows
TAIL_ROWS = 200  # totals and footnotes are looked for in so many


class NoRowsError(DataError):
    """A file has no rows of data, which in a folder is no fault."""


@dataclass(frozen=True)
class CellGrid:
    """A file's cells, before anything is known about titles, headers or kinds."""

    # columns(start, plain): the cells from that row on. The columns in `plain` begin with plain numbers or
    # ISO dates, so the format may parse them itself.
    columns: Callable[[int, Collection[int]], list[Cells]]
    head: list[list[str]] = field(default_factory=list)  # the first rows; none if `names` is given
    names: list[str] | None = None  # for formats that store names apart from the cells
    has_header: bool = True  # false if `names` are made up
    kinds: dict[int, Kind] = field(default_factory=dict)  # what such a format declares
    variables: dict[str, list[str]] = field(default_factory=dict)  # a MAT-file's, with their columns
    outputs: list[str] = field(default_factory=list)  # the columns of the one that is named as a target
    separator: str | None = None  # for delimited text
    row_numbers: Indices | None = None  # if they are not 1, 2, 3, ...
    # The columns of a sheet or of objects, with numbers and dates as such.
    stored: Mapping[int, Sequence[object]] = field(default_factory=dict)
    short_rows: dict[int, int] = field(default_factory=dict)  # number: length; filled in by `columns`
    sheet: str | None = None
    notes: list[str] = field(default_factory=list)
    is_last: bool = True  # a long file comes as several grids, which share the first one's `head`
    share: float = 1.0  # of the rows that it spans, if it was skimmed


def from_rows(path: Path, rows: Iterable[Sequence[str]]) -> list[Cells]:
    """Turn rows of any lengths into columns, a batch at a time to keep few Python strings alive."""
    rows = iter(rows)
    batches, height, width = [], 0, 0
    while batch := list(islice(rows, 5_000)):
        height, width = height + len(batch), max(width, *map(len, batch))
        limits.check_shape(path, height, width)  # one long row would make them all long
        columns = [pa.array(column, TEXT) for column in zip_longest(*batch)] or [pa.nulls(len(batch), TEXT)]
        batches.append(pa.table({str(j): empty_as_null(column) for j, column in enumerate(columns)}))
    return pa.concat_tables(batches, promote_options="default").columns if batches else []


def padded(columns: list[Cells], width: int) -> list[Cells]:
    if not columns or len(columns) >= width:
        return columns
    return columns + [pa.chunked_array([pa.nulls(len(columns[0]), TEXT)])] * (width - len(columns))


def is_text(cells: Cells) -> bool:
    return cells.type == TEXT


def is_number(cells: Cells) -> bool:
    return pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type)


def trimmed(cells: Cells) -> Cells:
    """Return the cells as text without padding; what is left empty becomes null."""
    return empty_as_null(pc.utf8_trim(cells.cast(TEXT), " \t\r\n\0\x1a\xa0\u200b\u202f\u3000\ufeff"))


def empty_as_null(cells: Cells) -> Cells:
    return without(cells, pc.equal(pc.binary_length(cells), 0))


def without(cells: Cells, unwanted: Cells) -> Cells:
    return pc.if_else(unwanted, None, cells) if pc.any(unwanted).as_py() else cells


def mask(flags: Cells) -> NDArray[np.bool_]:
    return np.asarray(pc.fill_null(flags, False))


def is_filled(cells: Cells) -> NDArray[np.bool_]:
    return mask(pc.is_valid(trimmed(cells) if is_text(cells) else cells))


def cast_or_none(cells: Cells, *types: Cells) -> Cells | None:
    """Return the cells as the first of these types that all of them fit."""
    for wanted in types:
        with suppress(pa.ArrowInvalid):
            cells[:20].cast(wanted)  # most that fail do so at once
            return cells.cast(wanted)
    return None


def common_type(types: Collection[Cells]) -> Cells:
    if set(types) == {pa.int64(), pa.float64()}:
        return pa.float64()
    return next(iter(types)) if len(set(types)) == 1 else TEXT


def as_type(cells: Cells, wanted: Cells) -> Cells:
    return (cells if count(cells) else pa.chunked_array([pa.nulls(len(cells))])).cast(wanted, safe=False)


def count(cells: Cells) -> int:
    return len(cells) - cells.null_count


def sample(cells: Cells, size: int = 1000) -> Cells:
    """Return up to about `size` filled cells, in runs spread over the whole column."""
    filled = cells.drop_null()
    if len(filled) <= size:
        return filled
    runs = (filled.slice(start, size // 20) for start in range(0, len(filled), len(filled) // 20))
    return pa.chunked_array([pa.concat_arrays([chunk for run in runs for chunk in run.chunks])])


def respelled(cells: Cells, spelling: dict[str, str | None]) -> Cells:
    if not spelling:
        return cells
    found = pc.index_in(cells, pa.array(spelling, TEXT))
    return pc.if_else(pc.is_null(found), cells, pa.array(spelling.values(), TEXT).take(found))


def beyond_ascii(cells: Cells, convert: Callable[[str], str]) -> Cells:
    """Apply a Python function to the cells that are not ASCII, once for each distinct one."""
    distinct = pc.unique(cells.filter(pc.invert(pc.string_is_ascii(cells)))).to_pylist()
    return respelled(cells, {text: new for text in distinct if (new := convert(text)) != text})
