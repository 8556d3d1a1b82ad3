"""From the raw blocks of a table to Tables, all typed alike."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from bpnn.support.wording import listed
from bpnn.tables.cell_types.columns import ColumnParser, spelling_shown
from bpnn.tables.cells import Cells, is_text
from bpnn.tables.layout import Origin, TableLayout
from bpnn.tables.names import find_column, match_names
from bpnn.tables.structure.raw_blocks import RawBlock, ReadOptions
from bpnn.tables.structure.totals import ColumnStats, unlabelled_summary
from bpnn.tables.table import Table


def column_parsers(layout: TableLayout, cells: Sequence[Cells], options: ReadOptions) -> list[ColumnParser]:
    """Return columns that know what the user and these cells say of their kinds and spellings."""
    names, grid = layout.names, layout.grid
    kind_of = {names[k]: grid.kinds[j] for k, j in enumerate(layout.positions) if j in grid.kinds}
    if kinds := options.kinds:  # which may also give positions; a name wins
        positions = [key for key in kinds.keys() - names if str(key).isdecimal()]
        kind_of |= {find_column(key, names) or "": kinds[key] for key in positions}
        kind_of |= _by_name(kinds, names)
    known, zone_of = _by_name(options.labels, names), _by_name(options.zones, names)
    columns = [
        ColumnParser(name, k, grid.separator, kind_of.get(name), known.get(name, ()), zone_of.get(name, ""))
        for k, name in enumerate(names)
    ]
    # What one column proves holds for those that prove nothing. Stored numbers say nothing about text.
    shown = {
        spelling_shown(own if is_text(own) else layout.first_cells(column.index))
        for column, own in zip(columns, cells, strict=True)
        if column.kind != "text" and (grid.separator or is_text(own))
    }
    decimal = options.decimal or _agreed(shown & {".", ","})
    order, format_of = options.date_order or _agreed(shown & {"dmy", "mdy"}), _by_name(options.formats, names)
    for column in columns:
        column.expect(decimal, order, format_of.get(column.name, ""))
    return columns


class BlockParser:
    """Unless `columns` are set beforehand, the first block settles them."""

    def __init__(self, path: Path, options: ReadOptions) -> None:
        self.path, self.options, self._n_rows = path, options, 0
        self.columns: Sequence[ColumnParser] = ()
        self._first: Origin | None = None

    def parse(self, block: RawBlock) -> Table:
        """Return the block as a Table without notes."""
        layout, cells, finder = block
        self.columns = columns = self.columns or column_parsers(layout, cells, self.options)
        self._first = self._first or layout.origins[0]
        if reread := [k for k, column in enumerate(columns) if column.needs_text(cells[k])]:
            cells, originals = list(cells), layout.original()
            for k in reread:
                cells[k] = originals[k]
                finder.plain.discard(layout.positions[k])
        with ThreadPoolExecutor(pa.cpu_count()) as pool:
            each = pool.map if len(layout.data_rows) > 20_000 else map
            values = list(each(lambda column, own: column.read(own, layout), columns, cells))
            if layout.grid.names is None and layout.grid.is_last and _ends_in_summary(block, values):
                layout = replace(layout, data_rows=layout.data_rows[:-1])
            arrays = list(each(lambda own: _to_pandas(own[: len(layout.data_rows)]), values))
        if layout.grid.names is None and not layout.grid.is_last:
            self._remember(block, arrays)
        rows = pd.RangeIndex(self._n_rows, self._n_rows + len(layout.data_rows))
        self._n_rows = rows.stop
        return Table(
            self.path,
            pd.DataFrame(dict(zip(layout.names, arrays, strict=True)), rows, copy=False),
            layout.has_header and layout.grid.has_header,
            {column.name: column.kind or "text" for column in columns},
            [],
            self._problems(),
            {column.name: column.format for column in columns if column.format},
            {column.name: zone for column in columns if (zone := _agreed(column.diagnostics.zones))},
            layout.grid.variables,
            layout.grid.outputs,
            layout,
        )

    def finish(self, last: Table, notes: Sequence[str]) -> Table:
        """Return the last Table with what is to be said of all. Each thing is said once, for all columns."""
        assert self._first is not None
        subjects = defaultdict(list)
        for column in self.columns:
            column.finish()
            for note in column.diagnostics:
                subjects[note].append(self._first.column(column.index, column.name))
        own = [f"Column{'s' * (len(named) > 1)} {listed(named)}: {note}." for note, named in subjects.items()]
        return replace(last, notes=[*notes, *own], problems=self._problems())

    def _problems(self) -> dict[str, str]:
        return {column.name: column.problem for column in self.columns if column.problem}

    def _remember(self, block: RawBlock, arrays: Sequence[Any]) -> None:
        """Keep what it takes to know a row of totals at the end of the file."""
        layout, above = block.layout, block.finder.above
        above.first_row = above.first_row or int(layout.row_numbers[0])
        above.n_rows += len(layout.data_rows)
        for column, j, values in zip(self.columns, layout.positions, arrays, strict=True):
            if column.kind == "number":
                above.sums[j] = above.sums[j].plus(ColumnStats.of(pa.array(values, from_pandas=True)))
            elif column.kind == "text":
                above.labels[j] = column.spellings.met


def _ends_in_summary(block: RawBlock, values: Sequence[Cells]) -> bool:
    layout, above = block.layout, block.finder.above
    rows = layout.row_numbers
    if len(rows) < 2:
        return False
    n_rows, first = above.n_rows + len(rows), above.first_row or rows[0]
    follows_gap = n_rows > 2 and rows[-1] - rows[-2] > 1 and rows[-2] - first == n_rows - 2
    own = [(cells, j) for cells, j in zip(values, layout.positions, strict=True) if j not in layout.constants]
    if what := unlabelled_summary([cells for cells, _ in own], [above.sums[j] for _, j in own], follows_gap):
        block.finder.summary = f"Skipped row {rows[-1]}: it holds the {what} of the rows above."
    return bool(what)


def _by_name(given: Mapping[str, Any] | None, names: list[str]) -> dict[str, Any]:
    return {own: given[name] for name, own in match_names(list(given), names).items()} if given else {}


def _agreed(choices: set[str]) -> str:
    return min(choices) if len(choices) == 1 else ""


def _to_pandas(values: Cells) -> Any:
    if is_text(values):
        return pd.array(values, dtype="str")
    return np.concatenate([chunk.to_numpy(zero_copy_only=False) for chunk in values.chunks or [values]])
