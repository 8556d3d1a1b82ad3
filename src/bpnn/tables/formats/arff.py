"""Weka's ARFF files. SciPy's reader refuses string attributes and text beyond ASCII."""

import re
from pathlib import Path

import numpy as np

from bpnn.errors import DataError
from bpnn.tables.cells import CellGrid, Kind, from_rows

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(.+)", re.IGNORECASE)
_CELL = re.compile(rf"(?:^|[,\t])\s*({_QUOTED}|[^,\t]*)")
_TOKEN = re.compile(rf"{_QUOTED}|[^\s,]+")
_TRAILER = re.compile(rf"({_QUOTED})|\s+%.*|,\s*\{{[0-9.]+\}}")  # a comment or a weight, outside quotes
_SPARSE_CELL = re.compile(rf"(\d+)\s+({_QUOTED}|[^,}}]*)")


def read_arff(path: Path, text: str, notes: list[str]) -> CellGrid:
    lines = ((i, line.strip()) for i, line in enumerate(re.split(r"\r\n|\r|\n", text), 1))
    content = ((i, line) for i, line in lines if line and line[0] != "%")
    names: list[str] = []
    defaults = []  # what a sparse row leaves out: 0, or the first label
    kinds: dict[int, Kind] = {}
    for _, line in content:
        if line.lower().startswith("@data"):
            break
        if attribute := _ATTRIBUTE.match(line):
            nominal = attribute[2].startswith("{")
            if nominal or attribute[2].lower().startswith("string"):
                kinds[len(names)] = "text"
            names.append(_unquoted(attribute[1]))
            defaults.append(_cells(attribute[2].strip("{} "))[0] if nominal else "0")
    rows, numbers = [], []
    for number, line in content:
        line = _TRAILER.sub(lambda found: found[1] or "", line) if "%" in line or "}" in line else line
        if line.startswith("{"):
            given = {int(j): _unquoted(cell) for j, cell in _SPARSE_CELL.findall(line)}
            row = list((dict(enumerate(defaults)) | given).values())
        else:
            row = _cells(line.removesuffix(",") if line.count(",") == len(names) else line)
            if len(row) == 1 < len(names):  # to Weka, spaces also part cells
                row = [_unquoted(cell) for cell in _TOKEN.findall(line)]
        if len(row) != len(names):
            raise DataError(
                f"{path}, row {number} has {len(row)} cells for {len(names)} attributes. Correct the row."
            )
        rows.append(row)
        numbers.append(number)
    columns, row_numbers = from_rows(path, rows), np.array(numbers, np.int64)
    return CellGrid(lambda *_: columns, names=names, kinds=kinds, row_numbers=row_numbers, notes=notes)


def _cells(line: str) -> list[str]:
    return [_unquoted(cell) for cell in _CELL.findall(line)]


def _unquoted(text: str) -> str:
    text = text.strip()
    is_quoted = len(text) > 1 and text[0] == text[-1] in "'\""
    return re.sub(r"\\(['\"\\%])", r"\1", text[1:-1]) if is_quoted else text
