"""Writing a table back, with columns added."""

import codecs
import datetime
import gzip
import io
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bpnn.errors import SettingError
from bpnn.support.files import check_not_input, check_writable, replacing
from bpnn.tables.cells import TEXT, Cells, as_type, common_type, count, is_number, is_text, without
from bpnn.tables.formats.folders import table_files, would_belong
from bpnn.tables.names import unique_names
from bpnn.tables.patterns import as_text
from bpnn.tables.sizes import size_of
from bpnn.tables.table import Table

XLSX_ROWS, XLSX_COLUMNS, XLSX_CHARACTERS = 1_048_576, 16_384, 32_767
_CELLS_AT_ONCE = 500_000
_GZIP_LEVEL = 4  # 9 is several times as slow, for a few percent
_SEPARATORS = {".tsv": "\t", ".tab": "\t"}
_READ_ONLY = (".xls", ".xlsb", ".xlsm", ".ods", ".mat", ".arff", ".json", ".zip")
# A cell that a spreadsheet keeps exactly as a number: no leading zero, and no more than 15 whole digits.
_NUMBER = re.compile(r"\s*[-+]?(0|[1-9][0-9.,' ]{0,14}?)([.,][0-9]*)?([eE][-+]?[0-9]+)?\s*")
_CODE = r"^\s*[-+]?(0[0-9]|[0-9]{16,}\s*$)"  # as a number, it would lose a zero or a digit


def check_output(path: Path, source: Path) -> None:
    """Refuse a path that `write_with` would, so that a command can fail before it works."""
    check_not_input(path, source)
    check_writable(path)
    if _inner_suffix(path) in _READ_ONLY or path.name.lower().endswith((".xlsx.gz", ".parquet.gz")):
        raise SettingError(f"Cannot write {path}: end the name with .csv, .tsv, .csv.gz, .xlsx or .parquet.")
    if source.is_dir():
        check_not_input(path, *table_files(source, []))
        if would_belong(path, source):
            raise SettingError(
                f"{path} would become part of the table {source}. Write it outside that folder."
            )


def check_length(path: Path, source: Path, tables: Callable[[], Iterable[Table]]) -> None:
    """Count the rows for a sheet first: writing a million takes minutes, and reading them seconds."""
    if path.suffix.lower() == ".xlsx" and size_of(source) > XLSX_ROWS:
        for table in tables():
            _check_sheet(table.frame.index[-1] + 1, 1)


def _check_sheet(rows: int, columns: int) -> None:
    if rows >= XLSX_ROWS or columns > XLSX_COLUMNS:
        raise SettingError(
            f"A sheet holds {XLSX_ROWS:,} rows and {XLSX_COLUMNS:,} columns at most. Write a .csv file."
        )


def _inner_suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def write_with(blocks: Iterable[tuple[Table, pd.DataFrame]], path: Path | None) -> None:
    """Write each block's own cells, unchanged, and then its added columns; to stdout if `path` is None."""
    blocks = iter(blocks)
    table, added = next(blocks)
    names = unique_names([*table.layout.names, *map(str, added.columns)])[len(table.layout.names) :]
    source, own_names, titles = table.path, table.layout.names, table.layout.titles
    from_text, has_commas = table.layout.grid.separator, any(f[0] == "," for f in table.formats.values())
    pairs = map(_with_cells, chain(iter([(table, added)]), blocks))
    del table, added

    def text(separator: str, line_end: str) -> Iterator[memoryview]:
        own = pa.array(titles, TEXT)
        header = pa.concat_arrays([own if from_text else _defused(own), _defused(pa.array(names, TEXT))])
        yield memoryview((separator.join(_quoted(header, separator).to_pylist()) + line_end).encode())
        for table, new in pairs:
            yield from _lines(table, new, separator, line_end, has_commas and separator != ",")

    if path is None:
        sys.stdout.flush()
        for lines in text(",", "\n"):
            if hasattr(sys.stdout, "buffer"):  # UTF-8 whatever the locale, which may lack the user's letters
                sys.stdout.buffer.write(lines)
            else:
                sys.stdout.write(str(lines, "utf-8"))
        sys.stdout.flush()
        return
    check_output(path, source)
    with replacing(path) as temporary:
        if path.suffix.lower() == ".xlsx":
            _write_xlsx(temporary, titles + names, pairs)
            return
        if path.suffix.lower() == ".parquet":
            _write_parquet(temporary, own_names + names, pairs)
            return
        # Excel splits at semicolons where it wrote them, and needs the mark to know that text is UTF-8.
        separator = _SEPARATORS.get(_inner_suffix(path), ";" if from_text == ";" and titles[1:] else ",")
        is_packed = path.suffix.lower() == ".gz"
        with gzip.open(temporary, "wb", _GZIP_LEVEL) if is_packed else temporary.open("wb") as file:
            file.write(codecs.BOM_UTF8)
            file.writelines(text(separator, "\r\n"))


def _with_cells(block: tuple[Table, pd.DataFrame]) -> tuple[Table, list[Cells]]:
    table, added = block
    assert len(added) == len(table.frame)
    return table, [pa.chunked_array([pa.array(added.iloc[:, j])]) for j in range(added.shape[1])]


def _lines(
    table: Table, new: list[Cells], separator: str, line_end: str, decimal_comma: bool
) -> Iterator[memoryview]:
    # Cells that were text in a sheet, or a folder's name, must not become formulas on the way.
    layout, own = table.layout, table.originals()
    for k, j in enumerate(layout.positions):
        if is_text(own[k]) and (layout.grid.separator is None or j in layout.constants):
            own[k] = _defused(own[k])
    step = max(_CELLS_AT_ONCE // (len(own) + len(new)), 1000)
    for start in range(0, len(table.frame), step):
        columns = [_spelled(cells[start : start + step]) for cells in own]
        for cells in (cells[start : start + step] for cells in new):
            columns.append(_spelled(cells, decimal_comma) if is_number(cells) else _defused(_spelled(cells)))
        quoted = [_quoted(cells.combine_chunks(), separator) for cells in columns]
        quoted[-1] = pc.binary_join_element_wise(quoted[-1], pa.scalar("", TEXT), pa.scalar(line_end, TEXT))
        yield _bytes_of(pc.binary_join_element_wise(*quoted, pa.scalar(separator, TEXT)))


def _bytes_of(cells: Cells) -> memoryview:
    """Return the text of an array's cells, one after another, without a copy."""
    _, offsets, data = cells.buffers()
    start, end = np.frombuffer(offsets, np.int64)[[cells.offset, cells.offset + len(cells)]]
    return memoryview(data or b"").cast("B")[start:end]


def _spelled(cells: Cells, decimal_comma: bool = False) -> Cells:
    if pa.types.is_floating(cells.type):
        cells = without(cells, pc.is_nan(cells))
    text = cells.cast(TEXT)
    if pa.types.is_timestamp(cells.type):
        return pc.replace_substring_regex(text, r"( 00:00:00)?\.0+$", "")
    return pc.replace_substring(text, ".", ",") if decimal_comma else text


def _defused(cells: Cells) -> Cells:
    """Put an apostrophe before text that a spreadsheet would run as a formula. -5 and a lone - are safe."""
    risky = pc.and_not(
        pc.match_substring_regex(cells, r"(?s)^\s*[-=+@]."),
        pc.match_substring_regex(cells, r"^\s*[-+][0-9.,]+([eE][-+]?[0-9]+)?%?\s*$"),
    )
    return pc.if_else(risky, pc.utf8_replace_slice(cells, 0, 0, "'"), cells)


def _quoted(cells: Cells, separator: str) -> Cells:
    text = bytes(_bytes_of(cells))
    if any(sign.encode() in text for sign in f'"\r\n{separator}'):  # much faster than asking of each cell
        needs = pc.match_substring_regex(cells, f'["\r\n{separator}]')
        quote, nothing = pa.scalar('"', TEXT), pa.scalar("", TEXT)
        inner = pc.replace_substring(cells, '"', '""')
        cells = pc.if_else(needs, pc.binary_join_element_wise(quote, inner, quote, nothing), cells)
    return cells.fill_null("")


@contextmanager
def _workbook(path: Path) -> Iterator[Any]:
    """On a full disk XlsxWriter would wrap the error, and leave its scratch files and an open archive."""
    import xlsxwriter

    with TemporaryDirectory() as scratch:
        options = {"constant_memory": True, "nan_inf_to_errors": True, "tmpdir": scratch}
        try:
            with xlsxwriter.Workbook(archive := _Archive(), options) as book:
                yield book
        except xlsxwriter.exceptions.FileCreateError as error:
            raise error.args[0] from None
    path.write_bytes(archive.getbuffer())


class _Archive(io.BytesIO):
    def close(self) -> None:
        """Stay open: an abandoned ZipFile writes its last bytes when it is collected."""


def _write_xlsx(path: Path, header: list[str], blocks: Iterable[tuple[Table, list[Cells]]]) -> None:
    def rows() -> Iterator[Sequence[object]]:
        yield header
        for table, new in blocks:
            _check_sheet(table.frame.index[-1] + 1, len(header))
            yield from zip(*_sheet_cells(table), *(cells.to_pylist() for cells in new), strict=True)

    with _workbook(path) as book:
        sheet, plain = book.add_worksheet(), book.add_format()
        sheet.freeze_panes(1, 0)
        sheet.set_column(0, len(header) - 1, 18)
        spellings = {
            datetime.date: "yyyy-mm-dd",
            datetime.datetime: "yyyy-mm-dd hh:mm:ss",
            datetime.time: "hh:mm:ss",
            datetime.timedelta: "[h]:mm:ss",
        }
        formats = {kind: book.add_format({"num_format": spelling}) for kind, spelling in spellings.items()}
        for i, row in enumerate(rows()):
            for j, cell in enumerate(row):
                if cell is None or cell == "" or cell != cell:
                    continue
                if isinstance(cell, int | float) or type(cell) in formats:
                    sheet.write(i, j, cell, formats.get(type(cell)))
                elif len(text := as_text(cell)) <= XLSX_CHARACTERS:
                    write_text(sheet, i, j, text, plain)
                else:
                    raise SettingError(f"Row {i + 1} has a cell too long for a sheet. Write a .csv file.")


def write_text(sheet: Any, row: int, column: int, text: str, style: Any) -> None:
    """Put a user's text in a cell of an XlsxWriter sheet, as text."""
    if text.startswith("<r>") and text.endswith("</r>"):  # XlsxWriter would take it for its own markup
        sheet.write_rich_string(row, column, text[0], style, text[1:], style)
    elif text:
        sheet.write_string(row, column, text, style)


def _sheet_cells(table: Table) -> list[list[object]]:
    """Return a workbook's cells as they were stored. From text, a number becomes one if nothing is lost."""
    columns = []
    for k, (name, cells) in enumerate(zip(table.layout.names, table.originals(), strict=True)):
        column: list[Any] = (stored := table.layout.stored(k)) or cells.to_pylist()
        if not stored and is_text(cells) and table.kinds[name] == "number":
            pairs = zip(column, table.frame[name].tolist(), strict=True)
            column = [value if value == value and _NUMBER.fullmatch(text) else text for text, value in pairs]
        columns.append(column)
    return columns


def _write_parquet(path: Path, names: Sequence[str], blocks: Iterable[tuple[Table, list[Cells]]]) -> None:
    """The blocks wait in a temporary file, since the last may be the first with a fraction."""
    import pyarrow.parquet

    types: list[set[Cells]] = [set() for _ in names]
    with TemporaryFile(dir=path.parent) as waiting:
        starts = []
        for table, new in blocks:
            block = pa.table([*_parquet_cells(table), *new], names=names)
            for own, cells in zip(types, block.columns, strict=True):
                own.update([cells.type] if count(cells) else [])
            starts.append(waiting.tell())
            with pa.ipc.new_stream(waiting, block.schema) as stream:
                stream.write_table(block)
        final = [common_type(own or {cells.type}) for own, cells in zip(types, block.columns, strict=True)]
        schema = pa.schema(zip(names, [pa.string() if own == TEXT else own for own in final], strict=True))
        with path.open("wb") as file, pyarrow.parquet.ParquetWriter(file, schema) as writer:
            for start in starts:
                waiting.seek(start)
                columns = pa.ipc.open_stream(waiting).read_all().columns
                writer.write_table(pa.table(list(map(as_type, columns, final)), schema=schema))


def _parquet_cells(table: Table) -> list[Cells]:
    """Return stored cells and labels as they were, and other text as the numbers and dates that it spells."""
    columns = []
    for name, cells in zip(table.layout.names, table.originals(), strict=True):
        kind = table.kinds[name]
        is_read = is_text(cells) and kind != "text" and name not in table.problems
        if is_read and not (kind == "number" and pc.any(pc.match_substring_regex(cells, _CODE)).as_py()):
            cells = pa.chunked_array([pa.array(table.frame[name])])
        columns.append(cells)
    return columns
