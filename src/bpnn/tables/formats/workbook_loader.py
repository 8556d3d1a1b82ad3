"""Choosing a workbook's sheet and loading its rows. This runs in a process of its own."""

import copyreg
import io
import re
import zipfile
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import python_calamine as calamine
from python_calamine import CalamineSheet, CalamineWorkbook, MergedCellsNotSupported

from bpnn.errors import DataError, suggestion
from bpnn.tables import limits


class Sheet(NamedTuple):
    rows: list[list[Any]]
    name: str | None  # if the workbook has others
    notes: list[str]
    merged: set[int]  # the columns in which a merged cell was copied down


def load_sheet(path: Path, data: bytes, sheet: str | None) -> Sheet:
    copyreg.pickle(calamine.CellError, lambda cell: (str, (cell.value,)))  # type: ignore[arg-type,return-value]
    notes = []
    try:
        if data.startswith(b"PK"):
            _check_size(path, data)
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        load = partial(_load, book)
        names = [own.name for own in book.sheets_metadata if own.typ == calamine.SheetTypeEnum.WorkSheet]
        if sheet is None:
            filled = {name: found for name in names if (found := load(name)).height}
            tables = {name: found for name, found in filled.items() if not _is_prose(found)}
            if len(tables) == 1 < len(filled):
                prose = ", ".join(repr(name) for name in filled if name not in tables)
                notes.append(f"Read sheet {next(iter(tables))!r}, and skipped {prose}: only lines of text.")
                filled = tables
            if len(filled) > 1:
                sizes = ", ".join(f"{n!r} ({s.height} rows, {s.width} columns)" for n, s in filled.items())
                raise DataError(
                    f"{path} has {len(filled)} filled sheets: {sizes}. "
                    "Choose one with --sheet (sheet= in Python)."
                )
            if not filled:
                raise DataError(f"{path} is empty: no sheet has any cells.")
            (chosen,) = filled.values()
        else:
            chosen = load(_find(path, sheet, names))
        last_row, last_column = chosen.end or (0, 0)
        limits.check_shape(path, last_row + 1, last_column + 1, limits.MAX_SHEET_CELLS)
        rows = chosen.to_python(skip_empty_area=False, preserve_errors=True)
    except calamine.PasswordError:
        raise DataError(f"{path} is locked with a password. Save a copy without one.") from None
    return Sheet(rows, chosen.name if len(names) > 1 else None, notes, _fill_merged(chosen, rows))


def _load(book: CalamineWorkbook, name: str) -> CalamineSheet:
    try:
        return book.get_sheet_by_name(name, load_merged_cells=True)
    except MergedCellsNotSupported:  # ods
        return book.get_sheet_by_name(name, load_merged_cells=False)


def _fill_merged(sheet: CalamineSheet, rows: list[list[Any]]) -> set[int]:
    """A cell merged down a column is stored in its first row, but holds for all of them."""
    columns = set()
    with suppress(MergedCellsNotSupported):
        for (top, left), (bottom, right) in sheet.merged_cell_ranges:
            if left == right and top + 1 < len(rows) and left < len(rows[top]) and rows[top][left] != "":
                columns.add(left)
                for row in rows[top + 1 : bottom + 1]:
                    row[left] = rows[top][left]
    return columns


def _is_prose(sheet: CalamineSheet) -> bool:
    is_small = sheet.width <= 1 and sheet.height <= 30
    return is_small and all(isinstance(row[0], str) for row in sheet.to_python())


def _find(path: Path, sheet: str, names: list[str]) -> str:
    for name in sorted(names, key=lambda name: name != sheet):
        if name.strip().casefold() == sheet.strip().casefold():
            return name
    if sheet.isdecimal() and 1 <= int(sheet) <= len(names):
        return names[int(sheet) - 1]
    hint = suggestion(sheet, names)
    raise DataError(f"{path} has no sheet {sheet!r}; it has {', '.join(map(repr, names))}.{hint}")


def _check_size(path: Path, data: bytes) -> None:
    """Calamine allocates the whole rectangle round a sheet's cells, so look at its stated corner first."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        limits.check_bytes(path, sum(part.file_size for part in archive.infolist()), limits.MAX_SHEET_BYTES)
        for name in archive.namelist():
            if name.startswith("xl/worksheets/"):
                with archive.open(name) as part:
                    corner = re.search(rb'dimension ref="\w+:([A-Z]+)(\d+)"', part.read(4096))
                if corner:
                    columns = sum((letter - 64) * 26**i for i, letter in enumerate(reversed(corner[1])))
                    limits.check_shape(path, int(corner[2]), columns, limits.MAX_SHEET_CELLS)
