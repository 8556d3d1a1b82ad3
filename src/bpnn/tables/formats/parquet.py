"""Parquet files."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet

from bpnn.errors import BpnnError, DataError
from bpnn.tables import limits
from bpnn.tables.cells import CellGrid, Kind
from bpnn.tables.formats.typed import from_arrow

_BUFFER_BYTES = 2**16  # for each column, in place of its whole row group


def read_parquet(path: Path, data: memoryview) -> CellGrid:
    with _reporting_damage(path):
        file = pyarrow.parquet.ParquetFile(pa.BufferReader(data))
        limits.check_shape(path, file.metadata.num_rows, file.metadata.num_columns)
        return _grid(file.read(), True)


def read_batches(path: Path, size: int) -> Iterator[CellGrid]:
    """Yield about `size` bytes of cells at a time, however large the row groups are."""
    with _reporting_damage(path), pa.OSFile(os.fsencode(path)) as source:
        file = pyarrow.parquet.ParquetFile(source, buffer_size=_BUFFER_BYTES, pre_buffer=False)
        limits.check_shape(path, 1, file.metadata.num_columns)
        names: set[str] | None = None
        left, schema = file.metadata.num_rows, file.schema_arrow
        for batch in file.iter_batches(max(size // _row_bytes(file), 1)) if left else ():
            if (left := left - len(batch)) < 0:
                raise OSError("it holds more rows than it says")
            grid = _grid(pa.Table.from_batches([batch]).replace_schema_metadata(schema.metadata), not left)
            names = set(grid.names or ()) if names is None else names
            if odd := names.symmetric_difference(grid.names or ()):
                raise DataError(
                    f"{path}: only some of the bytes in column {min(odd)!r} are text. Leave it out."
                )
            yield grid
            del batch, grid
        if left:
            raise OSError("it holds fewer rows than it says")
        if not file.metadata.num_rows:
            yield _grid(schema.empty_table(), True)


def count_rows(path: Path) -> int:
    with _reporting_damage(path), pa.OSFile(os.fsencode(path)) as source:
        return pyarrow.parquet.read_metadata(source).num_rows


def _row_bytes(file: pyarrow.parquet.ParquetFile) -> int:
    """The stored sizes leave out what a dictionary saves, so some rows are measured too."""
    about = file.metadata
    stored = sum(about.row_group(i).total_byte_size for i in range(about.num_row_groups))
    measured = next((batch.nbytes // max(len(batch), 1) for batch in file.iter_batches(100)), 0)
    return max(stored // about.num_rows, measured, 8 * about.num_columns, 1)


@contextmanager
def _reporting_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except BpnnError:
        raise
    except (pa.ArrowException, OSError, ValueError) as error:
        raise DataError(f"{path} is a damaged Parquet file ({error}). Export it again.") from None


def _grid(table: pa.Table, is_last: bool) -> CellGrid:
    table.validate(full=True)  # text that is not UTF-8 would be read past its end
    names: list[str] = []
    columns, notes = [], []
    kinds: dict[int, Kind] = {}
    # pandas stores its index last, where it would pass for the target.
    index = (table.schema.pandas_metadata or {}).get("index_columns", [])
    stored = zip(table.column_names, table.columns, strict=True)
    for name, cells in sorted(stored, key=lambda column: column[0] not in index):
        if name.startswith("__index_level_"):
            if not pa.types.is_timestamp(cells.type):
                notes.append("Skipped the row index that pandas stored.")
                continue
            name = "index"
        try:
            columns.append(from_arrow(name, cells, notes))
        except pa.ArrowException:
            notes.append(f"Skipped column {name!r}: {cells.type} is not a number, text or a date.")
            continue
        if pa.types.is_dictionary(cells.type):
            kinds[len(names)] = "text"
        names.append(name)
    return CellGrid(lambda *_: columns, names=names, kinds=kinds, notes=notes, is_last=is_last)
