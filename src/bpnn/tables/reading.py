"""From a file or a folder to one Table."""

import warnings
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from bpnn.errors import DataWarning
from bpnn.support.files import PathLike
from bpnn.tables import limits
from bpnn.tables.blocks import read_blocks
from bpnn.tables.cells import Kind
from bpnn.tables.converting import Converter
from bpnn.tables.frames import frame_grid
from bpnn.tables.layout import Layout, Origin, joined
from bpnn.tables.outline import Outline
from bpnn.tables.parts import Options, Part, read_parts
from bpnn.tables.sizes import size_of
from bpnn.tables.table import Table


def read_table(
    path: PathLike,
    *,
    sheet: str | None = None,
    encoding: str | None = None,
    kinds: Mapping[str, Kind] | None = None,
    header: bool | None = None,
    decimal: str | None = None,
    date_order: str | None = None,
) -> pd.DataFrame:
    """Read a table as it was saved: text, a workbook, Parquet, a MAT-file, ARFF, or a folder of them.

    Each column comes back as numbers, text or dates. `kinds` overrules the guess, as in
    `kinds={"zip": "text"}`, and `header` says whether there is a row of names. Where the file leaves
    it open, `decimal` ("." or ",") settles 1,234, and `date_order` ("dmy", "mdy" or "ymd") 01/02/03.

    One warning lists whatever was skipped or retyped. A column that is too mixed or ambiguous raises a
    DataError.
    """
    table = read(
        path,
        sheet=sheet,
        encoding=encoding,
        kinds=kinds,
        header=header,
        decimal=decimal,
        date_order=date_order,
    )
    for name in kinds or ():
        table.column(name)
    table.check()
    if table.notes:
        warnings.warn("\n".join([f"Reading {path}:", *table.notes]), DataWarning, stacklevel=2)
    return table.frame


def read(
    path: PathLike,
    *,
    sheet: str | None = None,
    encoding: str | None = None,
    kinds: Mapping[str, Kind] | None = None,
    formats: Mapping[str, str] | None = None,
    labels: Mapping[str, Collection[str]] | None = None,
    zones: Mapping[str, str] | None = None,
    header: bool | None = None,
    decimal: str | None = None,
    date_order: str | None = None,
) -> Table:
    """Read a file or a folder of them, guessing its layout and each column's kind.

    `kinds` overrules the guess for some columns, named as for `Table.column`; absent ones are ignored.
    The other options are `read_table`'s. To read a file as an earlier one was read, also pass
    its `Table.formats`, which settle what this file leaves open, such as 01/02/2024, its text columns'
    `labels`, so that PARIS comes back as the Paris of that file, and its `zones`, so that times with a
    zone or an offset are converted to its clock.

    A column that cannot be typed stays text and does not stop the reading: call `Table.check` with the
    columns that you use.
    """
    path = Path(path)
    options = Options(sheet, encoding, kinds, formats, labels, header, decimal, date_order, zones)
    if path.is_dir():
        return _read_folder(path, options)
    notes: list[str] = []
    converter = Converter(path, options)
    (table,) = map(converter.convert, read_parts(path, options, notes, None))
    return converter.finish(table, notes)


def parse_frame(
    frame: pd.DataFrame,
    *,
    name: str = "X",
    kinds: Mapping[str, Kind] | None = None,
    formats: Mapping[str, str] | None = None,
    labels: Mapping[str, Collection[str]] | None = None,
    zones: Mapping[str, str] | None = None,
    header: bool | None = None,
    decimal: str | None = None,
    date_order: str | None = None,
) -> Table:
    """Type the columns of a DataFrame, whose labels are distinct strings, as `read` types a file's.

    Every row is kept, and indexed from 0. Messages call the frame `name`, and a row by its index label if
    that is an integer. `header` only sets `Table.has_header`.
    """
    # A frame has no separator, so a decimal mark holds whichever kind of file showed it.
    formats = {column: own if own.isalpha() else own[:1] for column, own in (formats or {}).items()}
    options = Options(None, None, kinds, formats, labels, header, decimal, date_order, zones)
    path, grid, names = Path(name), frame_grid(frame), list(frame.columns)
    rows, positions = np.arange(len(frame)), list(range(len(names)))
    layout = Layout(grid, 0, rows, positions, names, names, header is not False, [Origin(0, name, ())])
    converter = Converter(path, options)
    table = converter.convert(Part(layout, grid.columns(0, ()), Outline(path, header)))
    return converter.finish(table, grid.notes)


def _read_folder(folder: Path, options: Options) -> Table:
    limits.check_bytes(folder, size_of(folder))
    blocks = []
    for block in read_blocks(folder, **vars(options)):
        limits.check_shape(folder, block.frame.index[-1] + 1, block.frame.shape[1])
        blocks.append(block)
    frame = pd.concat([block.frame for block in blocks], ignore_index=True)
    return replace(blocks[-1], frame=frame, layout=joined([block.layout for block in blocks]))
