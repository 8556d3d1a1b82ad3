"""From a file or a folder to one Table."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bpnn.errors import DataWarning
from bpnn.support.files import PathLike
from bpnn.tables import limits
from bpnn.tables.blocks import read_blocks
from bpnn.tables.cells import Kind
from bpnn.tables.formats.typed import frame_grid
from bpnn.tables.layout import Origin, TableLayout, joined
from bpnn.tables.parsing import BlockParser
from bpnn.tables.sizes import size_of
from bpnn.tables.structure.finder import StructureFinder
from bpnn.tables.structure.raw_blocks import RawBlock, ReadOptions, read_raw_blocks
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
    table = read(path, **vars(ReadOptions(sheet, encoding, kinds, header, decimal, date_order)))
    for name in kinds or ():
        table.column(name)
    table.check()
    if table.notes:
        warnings.warn("\n".join([f"Reading {path}:", *table.notes]), DataWarning, stacklevel=2)
    return table.frame


def read(path: PathLike, **keywords: Any) -> Table:
    """Read a file or a folder of them, guessing its layout and each column's kind. See ReadOptions.

    A column that cannot be typed stays text: call `Table.check` with the columns that you use.
    """
    path, options = Path(path), ReadOptions(**keywords)
    if path.is_dir():
        return _read_folder(path, options)
    notes: list[str] = []
    parser = BlockParser(path, options)
    (table,) = map(parser.parse, read_raw_blocks(path, options, notes, None))
    return parser.finish(table, notes)


def parse_frame(frame: pd.DataFrame, *, name: str = "X", **options: Any) -> Table:
    """Type the columns of a DataFrame, whose labels are distinct strings, as `read` types a file's.

    Every row is kept, and indexed from 0. Messages call the frame `name`, and a row by its index label if
    that is an integer. `header` only sets `Table.has_header`.
    """
    # A frame has no separator, so a decimal mark holds whichever kind of file showed it.
    formats = {key: own if own.isalpha() else own[:1] for key, own in (options.get("formats") or {}).items()}
    parser = BlockParser(Path(name), replace(ReadOptions(**options), formats=formats))
    grid, names, has_header = frame_grid(frame), list(frame.columns), options.get("header") is not False
    rows, positions = np.arange(len(frame)), list(range(len(names)))
    layout = TableLayout(grid, 0, rows, positions, names, names, has_header, [Origin(0, name, ())])
    table = parser.parse(RawBlock(layout, grid.columns(0, ()), StructureFinder(parser.path, None)))
    return parser.finish(table, grid.notes)


def _read_folder(folder: Path, options: ReadOptions) -> Table:
    limits.check_bytes(folder, size_of(folder))
    blocks = []
    for block in read_blocks(folder, **vars(options)):
        limits.check_shape(folder, block.frame.index[-1] + 1, block.frame.shape[1])
        blocks.append(block)
    frame = pd.concat([block.frame for block in blocks], ignore_index=True)
    return replace(blocks[-1], frame=frame, layout=joined([block.layout for block in blocks]))
