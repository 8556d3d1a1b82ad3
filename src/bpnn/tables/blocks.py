"""A table of any length, a block at a time."""

from collections.abc import Collection, Generator, Mapping
from contextlib import closing
from pathlib import Path

from bpnn.support.files import PathLike
from bpnn.tables.cells import Kind
from bpnn.tables.converting import Converter
from bpnn.tables.parts import Options, read_parts
from bpnn.tables.sizes import memory_needed, size_of
from bpnn.tables.survey import leaves_doubt, survey
from bpnn.tables.table import Table

__all__ = ["memory_needed", "read_blocks"]

BLOCK_BYTES = 2**23  # larger ones read no faster, and several are in memory at once


def read_blocks(
    path: PathLike,
    *,
    sheet: str | None = None,
    encoding: str | None = None,
    kinds: Mapping[str, Kind] | None = None,
    formats: Mapping[str, str] | None = None,
    labels: Mapping[str, Collection[str]] | None = None,
    zones: Mapping[str, str] | None = None,
    header: bool | None = None,
    decimal: str | None = None,
    date_order: str | None = None,
) -> Generator[Table, None, None]:
    """Read a file or a folder as `read` does, in blocks of one row or more, and in bounded memory.

    Every block has the same names and kinds, and its frame is indexed by the rows' numbers in the whole
    table, from 0. Only the last has `notes`, which like its `formats` and `zones` stand for all. A column may
    turn out to be too mixed in any block, so call `Table.check` on each.
    """
    path = Path(path)
    options = Options(sheet, encoding, kinds, formats, labels, header, decimal, date_order, zones)
    notes: list[str] = []
    converter, held = Converter(path, options), None
    with closing(read_parts(path, options, notes, BLOCK_BYTES)) as parts:
        for part in parts:
            goes_on = path.is_dir() or not part.layout.grid.is_last
            if held is None and goes_on and leaves_doubt(part, options):
                converter.columns = survey(path, options, BLOCK_BYTES, size_of(path))
            table = converter.convert(part)
            del part
            if held is not None:
                yield held  # now that it is known not to be the last
            held = table
    assert held is not None
    yield converter.finish(held, notes)
