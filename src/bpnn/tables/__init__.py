"""Tables as people save them: read into typed columns, and written back with more columns."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from bpnn.tables.blocks import read_blocks
    from bpnn.tables.cells import Kind
    from bpnn.tables.labels import label_key
    from bpnn.tables.reading import parse_frame, read, read_table
    from bpnn.tables.sampling import RowSample
    from bpnn.tables.sizes import memory_needed, size_of
    from bpnn.tables.spelling import LABEL_GAPS
    from bpnn.tables.table import Table, file_in_words, match_names
    from bpnn.tables.wording import RowRanges, rows_in_words
    from bpnn.tables.writing import (
        XLSX_CHARACTERS,
        XLSX_COLUMNS,
        check_length,
        check_output,
        write_text,
        write_with,
    )

__all__ = [
    "LABEL_GAPS",
    "XLSX_CHARACTERS",
    "XLSX_COLUMNS",
    "Kind",
    "RowRanges",
    "RowSample",
    "Table",
    "check_length",
    "check_output",
    "file_in_words",
    "label_key",
    "match_names",
    "memory_needed",
    "parse_frame",
    "read",
    "read_blocks",
    "read_table",
    "rows_in_words",
    "size_of",
    "write_text",
    "write_with",
]
_HOMES = {
    "blocks": ["read_blocks"],
    "cells": ["Kind"],
    "labels": ["label_key"],
    "reading": ["parse_frame", "read", "read_table"],
    "sampling": ["RowSample"],
    "sizes": ["memory_needed", "size_of"],
    "spelling": ["LABEL_GAPS"],
    "table": ["Table", "file_in_words", "match_names"],
    "wording": ["RowRanges", "rows_in_words"],
    "writing": [
        "XLSX_CHARACTERS",
        "XLSX_COLUMNS",
        "check_length",
        "check_output",
        "write_text",
        "write_with",
    ],
}


def __getattr__(name: str) -> object:
    """Import on first use, so that an isolated parser's process starts without pandas."""
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{home}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
