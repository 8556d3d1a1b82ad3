"""A table of any length, a block at a time."""

from collections.abc import Generator, Iterable, Mapping
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bpnn.errors import DataError
from bpnn.support.files import PathLike
from bpnn.tables.cell_types.columns import STRAY_SHARE, ColumnParser, meaningful
from bpnn.tables.cell_types.diagnostics import Diagnostics
from bpnn.tables.cells import Cells, Indices, count, is_text, mask
from bpnn.tables.layout import TableLayout, joined
from bpnn.tables.parsing import BlockParser, column_parsers
from bpnn.tables.sizes import size_of
from bpnn.tables.structure.raw_blocks import RawBlock, ReadOptions, read_raw_blocks
from bpnn.tables.table import Table

BLOCK_BYTES = 2**23  # larger ones read no faster, and several are in memory at once
SAMPLE_BYTES = 2**22
_MOST_EXAMPLES = 200  # filled cells to look at, in a column that is nearly empty


def read_blocks(path: PathLike, **keywords: Any) -> Generator[Table, None, None]:
    """Read a file or a folder as `read` does, in blocks of one row or more, and in bounded memory.

    Every block has the same names and kinds, and its frame is indexed by the rows' numbers in the whole
    table, from 0. Only the last has `notes`, which like its `formats` and `zones` stand for all. A column may
    turn out to be too mixed in any block, so call `Table.check` on each.
    """
    path, options = Path(path), ReadOptions(**keywords)
    notes: list[str] = []
    parser, pending = BlockParser(path, options), None
    with closing(read_raw_blocks(path, options, notes, BLOCK_BYTES)) as blocks:
        for block in blocks:
            goes_on = path.is_dir() or not block.layout.grid.is_last
            if pending is None and goes_on and _needs_sample(block, options):
                parser.columns = _parsers_from_sample(path, options)
            table = parser.parse(block)
            del block
            if pending is not None:
                yield pending  # now that it is known not to be the last
            pending = table
    assert pending is not None
    yield parser.finish(pending, notes)


def _needs_sample(first: RawBlock, options: ReadOptions) -> bool:
    """Tell whether later rows could well change how the first block is read.

    They cannot for stored numbers, nor for plain fractions, ISO dates, or what the caller has settled.
    """
    layout = first.layout
    for column, cells in zip(column_parsers(layout, first.cells, options), first.cells, strict=True):
        may_be_codes = cells.type == pa.int64() and column.kind is None and layout.grid.separator
        is_open = is_text(cells) or column.needs_text(cells) or not count(cells) or may_be_codes
        if column.kind == "text":
            is_open = not column.known
        if is_open:
            return True
    return False


def _parsers_from_sample(path: Path, options: ReadOptions) -> list[ColumnParser]:
    """Return columns that are ready for the first block.

    Skimming text is several times as fast as reading it. Only if that leaves a column open, being empty,
    ambiguous or mixed, are all rows looked at.
    """
    share = min(SAMPLE_BYTES / size_of(path), 1.0)
    uncertain: dict[int, int] = {}
    with suppress(DataError):  # reading all rows will tell it with the right row
        sample = _sample(read_raw_blocks(path, options, [], BLOCK_BYTES, share), share, _ExampleSearch({}))
        columns, uncertain = _settle(sample, options, share < 1, {})
        if share == 1 or not uncertain:
            return columns
    search = _ExampleSearch(uncertain)
    sample = _sample(read_raw_blocks(path, options, [], BLOCK_BYTES), share, search)
    return _settle(sample, options, share < 1, search.formats)[0]


class _ExampleSearch:
    """Looks through every block for the few cells that settle some columns."""

    def __init__(self, uncertain: Mapping[int, int]) -> None:
        self._wanted = {k: _MOST_EXAMPLES if n < _MOST_EXAMPLES else 0 for k, n in uncertain.items()}
        self.formats: dict[int, str] = {}  # the first decimal mark or order of dates that a block proves

    def examples(self, block: RawBlock) -> Indices:
        layout, found = block.layout, [np.zeros(0, np.int64)]
        for k, wanted in self._wanted.items():
            cells = block.cells[k]
            if wanted:
                found.append(np.flatnonzero(mask(pc.is_valid(_filled(cells))))[:wanted])
                self._wanted[k] -= len(found[-1])
            if k not in self.formats and is_text(cells) and count(cells):
                alone = ColumnParser(layout.names[k], k, layout.grid.separator)
                alone.read(cells, layout)
                if alone.format:
                    self.formats[k] = alone.format
        return np.concatenate(found)


def _sample(blocks: Iterable[RawBlock], share: float, search: _ExampleSearch) -> TableLayout:
    rng, layouts = np.random.default_rng(0), list[TableLayout]()
    for block in blocks:
        is_drawn = rng.random(len(block.layout.data_rows)) < share / block.layout.grid.share
        is_drawn[search.examples(block)] = True
        is_drawn[0] |= not layouts
        if is_drawn.any():
            layouts.append(block.layout.excerpt(np.flatnonzero(is_drawn)))
    return joined(layouts)


def _settle(
    layout: TableLayout, options: ReadOptions, is_sample: bool, formats: dict[int, str]
) -> tuple[list[ColumnParser], dict[int, int]]:
    """Return the columns after reading these rows, and the filled cells in those that are left open."""
    cells = layout.original()
    columns, uncertain = column_parsers(layout, cells, options), {}
    for k, column in enumerate(columns):
        declared = column.kind
        if proven := formats.get(k):
            column.expect(column.decimal, column.order, proven)
        column.is_sample = is_sample
        column.read(cells[k], layout)
        found = column.diagnostics
        is_mixed = found.n_strays > STRAY_SHARE / 4 * found.n_cells or 4 * found.n_strays > found.n_good
        is_mixed |= column.kind == "text" and bool(found.notes)  # labels, but some look like numbers
        n_filled = found.n_good or count(_filled(cells[k]))
        if column.problem or (declared is None and (is_mixed or not n_filled)):
            uncertain[k] = n_filled
        column.spellings.met.clear()
        column.diagnostics = Diagnostics(found.notes if column.kind == "text" else ())
    return columns, uncertain


def _filled(cells: Cells) -> Cells:
    return meaningful(cells) if is_text(cells) else cells
