"""Writing a table to Parquet, whose columns must each have one type from the first row to the last."""

import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from bpnn.tables.cells import TEXT, Cells, as_type, common_type, count, is_text
from bpnn.tables.table import Table

_CODE = r"^\s*[-+]?(0[0-9]|[0-9]{16,}\s*$)"  # as a number, it would lose a zero or a digit


def write_parquet(path: Path, names: Sequence[str], blocks: Iterable[tuple[Table, list[Cells]]]) -> None:
    """The blocks wait in a temporary file, since the last may be the first with a fraction."""
    types: list[set[Cells]] = [set() for _ in names]
    with tempfile.TemporaryFile(dir=path.parent) as waiting:
        starts = []
        for table, new in blocks:
            block = pa.table([*_values(table), *new], names=names)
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


def _values(table: Table) -> list[Cells]:
    """Return stored cells and labels as they were, and other text as the numbers and dates that it spells."""
    columns = []
    for name, cells in zip(table.layout.names, table.originals(), strict=True):
        kind = table.kinds[name]
        is_read = is_text(cells) and kind != "text" and name not in table.problems
        if is_read and not (kind == "number" and pc.any(pc.match_substring_regex(cells, _CODE)).as_py()):
            cells = pa.chunked_array([pa.array(table.frame[name])])
        columns.append(cells)
    return columns
