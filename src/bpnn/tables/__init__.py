"""Tables as people save them: read into typed columns, and written back with more columns."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from bpnn.tables.blocks import read_blocks
    from bpnn.tables.cell_types.labels import label_key
    from bpnn.tables.cells import Kind
    from bpnn.tables.names import match_names
    from bpnn.tables.patterns import LABEL_GAPS
    from bpnn.tables.reading import parse_frame, read, read_table
    from bpnn.tables.sampling import RowSample
    from bpnn.tables.sizes import memory_needed, size_of
    from bpnn.tables.table import Table
    from bpnn.tables.wording import RowRanges, file_in_words, rows_in_words
    from bpnn.tables.writing import (
        XLSX_CHARACTERS,
        XLSX_COLUMNS,
        check_length,
        check_output,
        write_text,
        write_with,
    )

__all__ = ["LABEL_GAPS", "Kind", "RowRanges", "RowSample", "Table", "label_key", "match_names"]
__all__ += ["memory_needed", "parse_frame", "read", "read_blocks", "read_table", "size_of"]
__all__ += ["check_length", "check_output", "file_in_words", "rows_in_words", "write_with"]
__all__ += ["XLSX_CHARACTERS", "XLSX_COLUMNS", "write_text"]
_MODULES = ("names", "cell_types.labels", "wording", "table", "sampling", "sizes", "reading", "writing")


def __getattr__(name: str) -> object:
    """Import on first use, lightest first, so that an isolated parser's process starts without pandas."""
    for module in _MODULES if name in __all__ else ():
        if name in (found := vars(import_module(f"{__name__}.{module}"))):
            return found[name]
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
