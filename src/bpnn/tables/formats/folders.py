"""A folder as one table: which files belong to it, and the columns that its subfolders' names give."""

import os
import re
from pathlib import Path
from urllib.parse import unquote

from bpnn.errors import DataError
from bpnn.support.wording import listed
from bpnn.tables.formats.decoding import reporting_faults

_SUFFIXES = {"", *[".csv", ".tsv", ".tab", ".psv", ".txt", ".dat", ".data", ".parquet", ".parq", ".pq"]}
_SUFFIXES |= {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods", ".mat", ".arff", ".part"}
_PROSE = re.compile(r"readme|licen[cs]e|changelog|manifest", re.IGNORECASE)
_NO_KEY = "__HIVE_DEFAULT_PARTITION__"


def table_files(folder: Path, notes: list[str]) -> list[Path]:
    """Return the tables in the folder and below, by name, with part-2 before part-10."""
    tables: list[Path] = []
    others: list[str] = []
    with reporting_faults(folder):
        for file in _visible_files(folder, {folder.resolve()}):
            if not _is_named_like_table(file):
                others.append(repr(str(file.relative_to(folder))))
            elif file.stat().st_size:  # a job with no rows to write leaves an empty part
                tables.append(file)
    if not tables:
        raise DataError(f"The folder {folder} holds no tables. Name a file, or a folder of CSV or Parquet.")
    if others:
        notes.append(f"Skipped {listed(others)}: not named like a table.")
    return tables


def would_belong(file: Path, folder: Path) -> bool:
    """Tell whether a new file would be read as one of the folder's tables."""
    if not file.resolve().is_relative_to(folder.resolve()):
        return False
    names = file.resolve().relative_to(folder.resolve()).parts
    return _is_named_like_table(file) and not any(map(_is_hidden, names))


def _is_hidden(name: str) -> bool:
    return name.startswith((".", "~$")) or (name.startswith("_") and "=" not in name)


def _is_named_like_table(file: Path) -> bool:
    name = Path(file.name.lower().removesuffix(".gz"))
    is_numbered = name.suffix[1:].isdecimal()  # log.csv.1
    return (name.suffix in _SUFFIXES or is_numbered) and not _PROSE.fullmatch(name.stem)


def keys_of(file: Path, folder: Path) -> dict[str, str | None]:
    """Return the cells that subfolders such as year=2024 stand for, as Hive, Spark and Arrow write them."""
    pairs = (part.split("=", 1) for part in file.relative_to(folder).parent.parts if "=" in part[1:])
    return {_text(key): None if value in ("", _NO_KEY) else _text(value) for key, value in pairs}


def _text(name: str) -> str:
    return unquote(os.fsencode(name).decode(errors="replace"))


def _visible_files(folder: Path, seen: set[Path]) -> list[Path]:
    files = []
    for entry in sorted(folder.iterdir(), key=_natural):
        if _is_hidden(entry.name):
            continue
        if not entry.is_dir():
            files.append(entry)
        elif entry.resolve() not in seen:  # a link may lead back
            seen.add(entry.resolve())
            files += _visible_files(entry, seen)
    return files


def _natural(path: Path) -> tuple[list[str], str]:
    parts = re.split("([0-9]+)", path.name)
    return [part.zfill(30) if i % 2 else part for i, part in enumerate(parts)], path.name
