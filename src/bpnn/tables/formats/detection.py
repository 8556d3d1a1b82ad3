"""Telling a file's format by its content, and opening it as grids of cells."""

import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path

from bpnn.errors import DataError, SettingError
from bpnn.tables.cells import CellGrid, NoRowsError
from bpnn.tables.formats.arff import read_arff
from bpnn.tables.formats.chunking import TextChunker
from bpnn.tables.formats.decoding import Chunk, as_utf8, read_chunks, read_whole, reporting_faults
from bpnn.tables.formats.delimited import read_delimited
from bpnn.tables.formats.matlab import read_matlab
from bpnn.tables.formats.typed import read_sheet

_PARQUET = b"PAR1\x15"
_ARFF = re.compile(rb"(?i)(?:\s|%[^\n]*+)*+@relation")


def open_grids(
    path: Path,
    sheet: str | None,
    encoding: str | None,
    likely_encoding: str | None,
    expected: Collection[str],
    size: int | None = None,
    share: float = 1.0,
) -> Iterator[CellGrid]:
    """Yield the file's cells: all at once or, for text and Parquet, in blocks of about `size` bytes.

    With a `share` under 1, text is skimmed for about that much of its rows, which lose their numbers.
    """
    with reporting_faults(path):
        if not path.is_file():
            size = None  # a pipe cannot be looked into twice
        elif size and sheet is None and is_parquet(path):
            from bpnn.tables.formats.parquet import read_batches

            yield from read_batches(path, size)
            return
    chunks = read_chunks(path, size) if size else iter([Chunk(read_whole(path))])
    first = next(chunks)
    if grid := _stored_grid(path, first, sheet, expected):
        yield grid
        return
    notes: list[str] = []
    text = TextChunker(
        path, as_utf8(path, chain(iter([first]), chunks), encoding, likely_encoding, notes), share
    )
    del first
    if not re.search(rb"\S", text.start):
        raise NoRowsError(f"{path} is empty. Save or export it again.")
    if _ARFF.match(text.start):
        yield read_arff(path, text.whole(), notes)
    elif re.match(rb'(?i)\s*(<!doctype|<\?xml|<html|<table|%PDF|(\[\s*)?\{\s*")', text.start):
        raise DataError(f"{path} is a web page, XML, PDF or JSON, not a table. Save it as xlsx or CSV.")
    else:
        for grid in read_delimited(path, text, notes):
            yield replace(grid, share=text.sampled_share)
            del grid  # before the next is read


def is_parquet(path: Path) -> bool:
    with reporting_faults(path), path.open("rb") as file:
        return file.read(len(_PARQUET)) == _PARQUET


def format_of(path: Path, data: bytes | memoryview) -> str:
    start = bytes(data[:32])
    if start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return "workbook"
    if re.match(rb"MATLAB \d\.\d MAT-file", start) or (path.suffix.lower() == ".mat" and b"\0" in start[:4]):
        return "matlab"
    return "parquet" if start.startswith(_PARQUET) else "arff" if _ARFF.match(data) else "text"


def _stored_grid(path: Path, first: Chunk, sheet: str | None, expected: Collection[str]) -> CellGrid | None:
    """Return the cells of a format that is not text."""
    stored_as = format_of(path, first.data)
    if sheet is not None and stored_as not in ("workbook", "matlab"):
        raise SettingError(f"{path} is not a workbook, so it has no sheet {sheet!r}. Leave the sheet out.")
    if stored_as in ("arff", "text"):
        return None
    whole = first.data if first.is_last else read_whole(path)
    if stored_as == "workbook":
        return read_sheet(path, bytes(whole), sheet)
    if stored_as == "matlab":
        return read_matlab(path, bytes(whole), sheet, expected)
    from bpnn.tables.formats.parquet import read_parquet

    return read_parquet(path, whole)
