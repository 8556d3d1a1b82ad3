"""From the parts of a table to Tables, all typed alike."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa

from bpnn.support.wording import listed
from bpnn.tables.cells import Cells, is_text
from bpnn.tables.columns import Column, spelling_shown
from bpnn.tables.layout import Layout, Origin
from bpnn.tables.parts import Options, Part
from bpnn.tables.table import ColumnFinder, Table, match_names
from bpnn.tables.totals import Sums, unlabelled_summary

T = TypeVar("T")


def new_columns(layout: Layout, cells: Sequence[Cells], options: Options) -> list[Column]:
    """Return columns that know what the user and these cells say of their kinds and spellings."""
    names, grid = layout.names, layout.grid
    kind_of = {k: grid.kinds[j] for k, j in enumerate(layout.positions) if j in grid.kinds}
    kind_of |= _by_index(options.kinds, names)
    format_of, known, zone_of = (
        _by_name(own, names) for own in (options.formats, options.labels, options.zones)
    )
    columns = [
        Column(name, k, grid.separator, kind_of.get(k), known.get(name, ()), zone_of.get(name, ""))
        for k, name in enumerate(names)
    ]
    # What one column proves holds for those that prove nothing. Stored numbers say nothing about text.
    shown = {
        spelling_shown(own if is_text(own) else layout.first_cells(column.index))
        for column, own in zip(columns, cells, strict=True)
        if column.kind != "text" and (grid.separator or is_text(own))
    }
    for column in columns:
        column.expect(
            options.decimal or _agreed(shown & {".", ","}),
            options.date_order or _agreed(shown & {"dmy", "mdy"}),
            format_of.get(column.name, ""),
        )
    return columns


class Converter:
    """Unless `columns` are given, the first part settles them."""

    def __init__(self, path: Path, options: Options, columns: Sequence[Column] = ()) -> None:
        self.path, self.options, self.columns = path, options, columns
        self._n_rows = 0
        self._first: Origin | None = None

    def convert(self, part: Part) -> Table:
        """Return the part as a Table without notes."""
        layout, cells, outline = part
        self.columns = columns = self.columns or new_columns(layout, cells, self.options)
        self._first = self._first or layout.origins[0]
        if hasty := [k for k, column in enumerate(columns) if column.needs_text(cells[k])]:
            cells, originals = list(cells), layout.original()
            for k in hasty:
                cells[k] = originals[k]
                outline.plain.discard(layout.positions[k])
        with ThreadPoolExecutor(pa.cpu_count()) as pool:
            each = pool.map if len(layout.kept) > 20_000 else map
            values = list(each(lambda column, own: column.read(own, layout), columns, cells))
            if layout.grid.names is None and layout.grid.is_last and _ends_in_summary(part, values):
                layout = replace(layout, kept=layout.kept[:-1])
            arrays = list(each(lambda own: _to_pandas(own[: len(layout.kept)]), values))
        if layout.grid.names is None and not layout.grid.is_last:
            self._remember(part, arrays)
        rows = pd.RangeIndex(self._n_rows, self._n_rows + len(layout.kept))
        self._n_rows = rows.stop
        return Table(
            self.path,
            pd.DataFrame(dict(zip(layout.names, arrays, strict=True)), rows, copy=False),
            layout.has_header and layout.grid.has_header,
            {column.name: column.kind or "text" for column in columns},
            [],
            self._problems(),
            {column.name: column.format for column in columns if column.format},
            {column.name: zone for column in columns if (zone := _agreed(column.remarks.zones))},
            layout,
        )

    def finish(self, last: Table, notes: Sequence[str]) -> Table:
        """Return the last Table with what is to be said of all. Each thing is said once, for all columns."""
        assert self._first is not None
        subjects = defaultdict(list)
        for column in self.columns:
            column.finish()
            for note in column.remarks:
                subjects[note].append(self._first.column(column.index, column.name))
        own = [f"Column{'s' * (len(named) > 1)} {listed(named)}: {note}." for note, named in subjects.items()]
        return replace(last, notes=[*notes, *own], problems=self._problems())

    def _problems(self) -> dict[str, str]:
        return {column.name: column.problem for column in self.columns if column.problem}

    def _remember(self, part: Part, arrays: Sequence[Any]) -> None:
        """Keep what it takes to know a row of totals at the end of the file."""
        layout, above = part.layout, part.outline.above
        above.first_row = above.first_row or int(layout.row_numbers[0])
        above.n_rows += len(layout.kept)
        for column, j, values in zip(self.columns, layout.positions, arrays, strict=True):
            if column.kind == "number":
                above.sums[j] = above.sums[j].plus(Sums.of(pa.array(values, from_pandas=True)))
            elif column.kind == "text":
                above.labels[j] = column.spellings.met


def _ends_in_summary(part: Part, values: Sequence[Cells]) -> bool:
    layout, above = part.layout, part.outline.above
    rows = layout.row_numbers
    if len(rows) < 2:
        return False
    n_rows, first = above.n_rows + len(rows), above.first_row or rows[0]
    is_set_apart = n_rows > 2 and rows[-1] - rows[-2] > 1 and rows[-2] - first == n_rows - 2
    own = [(cells, j) for cells, j in zip(values, layout.positions, strict=True) if j not in layout.constants]
    if what := unlabelled_summary([cells for cells, _ in own], [above.sums[j] for _, j in own], is_set_apart):
        part.outline.summary = f"Skipped row {rows[-1]}: it holds the {what} of the rows above."
    return bool(what)


def _by_index(by_name: Mapping[str, T] | None, names: list[str]) -> dict[int, T]:
    finder, by_name = ColumnFinder(names), by_name or {}
    # Positions come first, so that a name wins.
    ordered = sorted(by_name, key=lambda name: (name in names, not str(name).isdecimal()))
    return {k: by_name[name] for name in ordered if (k := finder.find(name)) is not None}


def _by_name(given: Mapping[str, Any] | None, names: list[str]) -> dict[str, Any]:
    return {own: given[name] for name, own in match_names(list(given), names).items()} if given else {}


def _agreed(choices: set[str]) -> str:
    return min(choices) if len(choices) == 1 else ""


def _to_pandas(values: Cells) -> Any:
    if is_text(values):
        return pd.array(values, dtype="str")
    return np.concatenate([chunk.to_numpy(zero_copy_only=False) for chunk in values.chunks or [values]])
