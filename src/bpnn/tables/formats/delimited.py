"""Text files: finding the separator and splitting lines into cells."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterator
from itertools import islice
from pathlib import Path
from statistics import mode

import numpy as np
import pyarrow as pa
import pyarrow.csv
from numpy.typing import NDArray

from bpnn.errors import DataError
from bpnn.tables import limits
from bpnn.tables.cells import HEAD_ROWS, STAMP, TEXT, CellGrid, Cells, from_rows
from bpnn.tables.formats import aligned
from bpnn.tables.formats.chunking import TextChunker
from bpnn.tables.formats.decoding import Chunk
from bpnn.tables.patterns import is_value

SEPARATORS = "\t,;|"
_CASTS = {pa.null(): TEXT, pa.string(): TEXT, pa.date32(): STAMP, pa.timestamp("s"): STAMP}
_EXPECTED = {TEXT, pa.int64(), pa.float64(), *_CASTS}
_HEAD_BYTES = 2**20
_SPARE_CELLS = 100


def read_delimited(path: Path, text: TextChunker, notes: list[str]) -> Iterator[CellGrid]:
    repairs = []
    if b"\r\r\n" in bytes(text.start[:_HEAD_BYTES]):  # Windows line ends that were translated twice
        repairs.append((b"\r\r\n", b"\n"))
    lines = _head_lines(_repaired(text.start, repairs))
    filled = [line for line in lines if line.strip()]
    if is_wide := all("，" in line and not re.search(f"[{SEPARATORS}]", line) for line in filled):
        repairs.append(("，".encode(), b","))  # typed with a Chinese keyboard
        lines = _head_lines(_repaired(text.start, repairs))
    if declared := re.match(r'"?sep=([ -!#-~\t])', lines[0], re.IGNORECASE):
        separator: str | None = declared[1]
    else:
        separator = _find_separator([line for line in lines if line.strip() and line[0] != "#"][:60])
    if separator is None:
        pieces = (Chunk(_repaired(data, repairs), is_last) for data, is_last in text.cut(None, False))
        yield from aligned.read_aligned(path, pieces, notes)
        return
    limits.check_shape(path, 1, max(line.count(separator) for line in lines))
    before_quote = re.compile(rf'(^|{re.escape(separator)}) +"[^"\r\n{re.escape(separator)}]')
    padded = any(map(before_quote.search, lines))  # Arrow would keep such a quote as part of the cell
    splitter = _Tokenizer(path, separator, padded)
    for data, is_last in text.cut("，" if is_wide else separator, padded):
        yield splitter.grid(_repaired(data, repairs), notes, is_last)
        del data


def _repaired(data: memoryview, repairs: list[tuple[bytes, bytes]]) -> memoryview:
    for old, new in repairs:
        data = memoryview(bytes(data).replace(old, new))
    return data


class _Tokenizer:
    """Makes grids of a file's pieces, in order. Each must be split before the next is asked for."""

    def __init__(self, path: Path, separator: str, padded: bool) -> None:
        self.path, self.separator, self.padded = path, separator, padded
        self.head: list[list[str]] = []
        self.width = self.most_cells = self.rows_so_far = 0

    def grid(self, data: memoryview, notes: list[str], is_last: bool) -> CellGrid:
        offset, line_of, short_rows = self.rows_so_far, [0], dict[int, int]()
        if not self.head:
            for row, line in islice(self._records(data, offset), HEAD_ROWS):
                self.head.append(row)
                line_of.append(line)
            if _has_row_labels(self.head):
                self.head[0].insert(0, "")
        widest = max(map(len, self.head))

        def columns(start: int, plain: Collection[int]) -> list[Cells]:
            if not self.most_cells:
                lengths = list(map(len, self.head))
                self.width = lengths[start]
                self.most_cells = max(*lengths[: start + 1], mode(lengths)) + _SPARE_CELLS
            found = None
            if not self.padded:
                skip = sum(len(line.encode()) for line in islice(_lines(data), line_of[start]))
                found = _split_fast(data[skip:], self.separator, self.width, plain)
            found = found or from_rows(self.path, rows_from(start))
            self.rows_so_far = max(self.rows_so_far, offset + start + (len(found[0]) if found else 0))
            return found

        def rows_from(start: int) -> Iterator[list[str]]:
            records = islice(self._records(data, offset), start, None)
            for number, (row, _) in enumerate(records, offset + start + 1):
                if 0 < len(row) < widest:
                    short_rows[number] = len(row)
                if len(row) > self.most_cells:  # or every row would become this long
                    row[self.most_cells :] = ["".join(row[self.most_cells :])]
                yield row

        return CellGrid(
            columns, self.head, separator=self.separator, short_rows=short_rows, notes=notes, is_last=is_last
        )

    def _records(self, data: memoryview, offset: int) -> Iterator[tuple[list[str], int]]:
        """Yield each row with the number of its last line."""
        taken: list[str] = []

        def lines() -> Iterator[str]:
            for line in _lines(data):
                taken.append(line)
                yield line

        reader = csv.reader(lines(), delimiter=self.separator, skipinitialspace=self.padded)
        number = offset + 1
        try:
            for row in reader:
                # An unclosed quote swallows the rows below it, and then fails a strict reading.
                if len(taken) > 1:
                    list(csv.reader(taken, reader.dialect, strict=True))
                if len(row) > limits.MAX_COLUMNS:
                    limits.check_shape(self.path, 1, len(row))
                taken.clear()
                number += 1
                yield row, reader.line_num
        except csv.Error:
            raise DataError(
                f'{self.path}, row {number}: a quote (") opens here and is not closed, or a cell is longer '
                f"than {csv.field_size_limit():,} characters. Close or remove the quote, or shorten the cell."
            ) from None


def _has_row_labels(head: list[list[str]]) -> bool:
    """R's write.table starts each row with a label or its number, and gives that column no name."""
    rows = [row for row in head[1:] if row]
    if len(head[0]) < 2 or len(rows) < 3 or any(len(row) != len(head[0]) + 1 for row in rows):
        return False
    labels = [row[0] for row in rows]
    numbered = labels == [str(i + 1) for i in range(len(rows))]
    named = len(set(labels)) == len(labels) and not any(map(is_value, labels))
    return (numbered or named) and any(row[-1].strip() for row in rows) and not any(map(is_value, head[0]))


def _lines(data: memoryview) -> Iterator[str]:
    return io.TextIOWrapper(pa.BufferReader(data), "utf-8", newline="")


def _head_lines(data: memoryview) -> list[str]:
    lines, size = [], 0
    for line in islice(_lines(data), HEAD_ROWS):
        lines.append(line)
        size += len(line)
        if size > _HEAD_BYTES:
            break
    return lines


def _find_separator(lines: list[str]) -> str | None:
    """Return the separator that gives rows of one length and cuts cleanly, or None for spaces."""
    one_name = len(lines) > 1 and not re.search(r"[,\s]", lines[0].strip())
    if one_name and all(is_value(line.strip().strip('"')) for line in lines[1:]):
        return ";" if any("," in line for line in lines) else ","  # one column, perhaps with decimal commas
    scores = {}
    for separator in SEPARATORS:
        try:
            rows = list(csv.reader(lines, delimiter=separator, skipinitialspace=True))
        except csv.Error:
            continue
        if any(len(row) > 1 for row in rows):
            scores[separator] = _score(rows)
    best = max(scores, key=lambda s: scores[s][0] * (1 + scores[s][1]), default=",")
    even, _, values = scores.get(best, (0, 0, 0))
    splits = ([split(line) for line in lines] for split in aligned.SPLITS)
    tokens = max(splits, key=lambda rows: _score(rows)[0])
    spaced_even, _, spaced_values = _score(tokens)
    lower = [token for row in tokens[len(tokens) // 2 :] for token in row]
    cuts_cells = best != "\t" and any(best in token and not is_value(token) for token in lower)
    are_values = all(is_value(token) and token.strip(",") == token for token in lower)
    if "," in scores and best == "," and spaced_even >= even and are_values:
        return None  # 1,5 2,5
    is_spaced = spaced_even >= max(even, 0.34) and spaced_values > 1.5 * values
    if is_spaced and (even < 0.8 * spaced_even or not cuts_cells):
        return None
    if not scores and spaced_even == 1:
        return None
    if best == "\t":
        rows = [line.rstrip("\r\n").split("\t") for line in lines if "\t" in line.strip()]
        if len({len(row) for row in rows}) > 1 and len({sum(map(bool, row)) for row in rows}) == 1:
            return None  # as many tabs as make the columns line up
    return best


def _score(rows: list[list[str]]) -> tuple[float, float, int]:
    """Return the share of rows with the usual length, the share of clean cells, and the count of values."""
    lengths = Counter(len(row) for row in rows if len(row) > 1)
    cells = [cell.strip() for row in rows for cell in row[:40]]
    clean = sum(is_value(cell) or not re.search(r"[\t;|]|,\S", cell) for cell in cells)
    even = max(lengths.values(), default=0) / max(len(rows), 1)
    return even, clean / max(len(cells), 1), sum(map(is_value, cells))


def _split_fast(
    data: memoryview, separator: str, width: int, plain: Collection[int], has_breaks: bool = False
) -> list[Cells] | None:
    """Split with Arrow, on all cores. Return None unless each row has `width` cells and closes its quotes."""
    names = [str(j) for j in range(width)]
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(column_names=names, block_size=max(2**20, 2000 * width)),
            pyarrow.csv.ParseOptions(
                delimiter=separator, newlines_in_values=has_breaks, ignore_empty_lines=False
            ),
            pyarrow.csv.ConvertOptions(
                column_types={name: TEXT for j, name in enumerate(names) if j not in plain},
                null_values=[""],
                strings_can_be_null=True,
                check_utf8=False,
            ),
        )
    except pa.ArrowInvalid:
        table = None
    has_quotes = not has_breaks and _count(data, '"')
    if has_quotes and (table is None or len(table) != _count(data[:-1], "\n") + 1):
        is_safe = _quotes_enclose_cells(data, separator)
        return _split_fast(data, separator, width, plain, True) if is_safe else None
    if table is None:
        return None
    if others := {j for j in plain if j < width and table.column(j).type not in _EXPECTED}:
        return _split_fast(data, separator, width, set(plain) - others, has_breaks)  # 0, 1 and then true
    return [cells.cast(_CASTS.get(cells.type, cells.type)) for cells in table.columns]


def _quotes_enclose_cells(data: memoryview, separator: str) -> bool:
    """Tell whether every quote begins a cell, ends it, or is doubled inside it."""
    codes = np.frombuffer(data, np.uint8)
    quotes = np.concatenate([start + np.flatnonzero(found) for start, found in _places(data, '"')])
    if len(quotes) % 2:
        return False
    opening, closing = quotes[::2], quotes[1::2]
    beside = np.r_[codes[opening[opening > 0] - 1], codes[closing[closing < len(codes) - 1] + 1]]
    is_short = (closing - opening).max() <= csv.field_size_limit()
    return bool(is_short and np.isin(beside, list(f'{separator}"\r\n'.encode())).all())


def _count(data: memoryview, character: str) -> int:
    return sum(int(np.count_nonzero(found)) for _, found in _places(data, character))


def _places(data: memoryview, character: str) -> Iterator[tuple[int, NDArray[np.bool_]]]:
    codes, step = np.frombuffer(data, np.uint8), 2**18  # each step fits the cache
    return ((start, codes[start : start + step] == ord(character)) for start in range(0, len(codes), step))
