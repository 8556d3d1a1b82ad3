"""The notes on a column, gathered over its blocks in bounded memory."""

from collections.abc import Iterable, Iterator, Mapping

import pyarrow.compute as pc

from bpnn.support.wording import listed
from bpnn.tables.cell_types.numbers import ParsedNumbers
from bpnn.tables.cells import Cells, count, mask, trimmed
from bpnn.tables.layout import TableLayout
from bpnn.tables.wording import RowRanges

_MOST_STRAYS, _MOST_WORDS = 100, 10_000


class Diagnostics:
    """`notes` stay true when the rows that they were said of are read again."""

    def __init__(self, notes: Iterable[str] = ()) -> None:
        self.n_cells = 0
        self.n_good = 0  # the cells that gave a number or a date
        self.n_strays = 0  # the words among them
        self.first_stray = self._stray_kind = ""  # with its place; what it failed to be
        self.as_dates = ""  # an example, if numbers were read as dates
        self.zones: set[str] = set()  # the clocks that the times are on; "" is an unknown one
        self.notes = dict.fromkeys(notes)
        self.infinite, self._marked = RowRanges(), RowRanges()
        self._strays: list[str] = []
        self._marks: dict[str, None] = {}
        self._spelling: dict[str, bool] = {}
        self._changes: dict[str, str | None] = {}

    def add_note(self, words: str) -> None:
        self.notes[words] = None

    def add_marks(self, marks: Cells, layout: TableLayout) -> None:
        """`marks` holds the cells that stand for a gap, such as NA, and is null elsewhere."""
        if count(marks):
            self._marks |= dict.fromkeys(pc.unique(marks.drop_null()).to_pylist())
            self._marked.add(*layout.numbered(mask(pc.is_valid(marks))))

    def add_strays(self, cells: Cells, strays: Cells, kind: str, layout: TableLayout) -> None:
        rows, file = layout.numbered(mask(strays))
        texts = trimmed(cells.filter(strays)[: _MOST_STRAYS - len(self._strays)]).to_pylist()
        place = file and f" of {file}"
        self._strays += [f"{text[:40]!r} in row {row}{place}" for row, text in zip(rows, texts, strict=False)]
        self.n_strays, self._stray_kind = self.n_strays + len(rows), kind

    def add_spelling(self, numbers: ParsedNumbers) -> None:
        facts = {
            "a comma is the decimal mark": numbers.decimal == ",",
            "thousands marks were removed": numbers.thousands,
            "percentages became fractions (50% is 0.5)": numbers.unit == "%",
            f"the unit {numbers.unit!r} was removed": numbers.unit not in ("", "%"),
        }
        self._spelling |= {words: True for words, true in facts.items() if true} if self._spelling else facts

    def add_changes(self, changes: Mapping[str, str | None]) -> None:
        if len(self._changes) < _MOST_WORDS:
            self._changes |= changes

    def __iter__(self) -> Iterator[str]:
        if self._marks:
            yield f"{listed([repr(mark) for mark in self._marks])} marks a gap in {self._marked}"
        if self._strays:
            named = listed(self._strays, total=self.n_strays, most=_MOST_STRAYS)
            yield f"read as a gap, not being a {self._stray_kind}: {named}"
        if any(self._spelling.values()):
            yield "; ".join(words for words, true in self._spelling.items() if true)
        if self.infinite:
            yield f"NaN or infinity is a gap in {self.infinite}"
        if self.as_dates:
            yield f"numbers were read as dates ({self.as_dates})"
        if self._changes:
            pairs = ((old, "a gap" if new is None else repr(new)) for old, new in self._changes.items())
            yield listed([f"{old!r} was read as {new}" for old, new in pairs])
        yield from self.notes
