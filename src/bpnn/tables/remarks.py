"""What must be said about a column, gathered over its blocks in bounded memory."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import pyarrow.compute as pc

from bpnn.support.wording import listed
from bpnn.tables.cells import Cells, count, mask, trimmed
from bpnn.tables.layout import Layout
from bpnn.tables.numbers import Numbers
from bpnn.tables.wording import RowRanges

_MOST_STRAYS, _MOST_WORDS = 100, 10_000


@dataclass
class Remarks:
    n_cells: int = 0
    n_good: int = 0  # the cells that gave a number or a date
    n_strays: int = 0  # the words among them
    first_stray: str = ""  # with its place
    as_dates: str = ""  # an example, if numbers were read as dates
    zones: set[str] = field(default_factory=set)  # the clocks that the times are on; "" is an unknown one
    _strays: list[str] = field(default_factory=list)
    _stray_kind: str = ""
    _marks: dict[str, None] = field(default_factory=dict)
    _marked: RowRanges = field(default_factory=RowRanges)
    _infinite: RowRanges = field(default_factory=RowRanges)
    _spelling: dict[str, bool] = field(default_factory=dict)
    _changes: dict[str, str | None] = field(default_factory=dict)
    _others: dict[str, None] = field(default_factory=dict)

    def lasting(self) -> "Remarks":
        """Return what stays true when the rows that it was said of are read again."""
        return Remarks(_others=self._others)

    def say(self, words: str) -> None:
        self._others[words] = None

    def add_marks(self, marks: Cells, layout: Layout) -> None:
        """`marks` holds the cells that stand for a gap, such as NA, and is null elsewhere."""
        if count(marks):
            self._marks |= dict.fromkeys(pc.unique(marks.drop_null()).to_pylist())
            self._marked.add(*layout.numbered(mask(pc.is_valid(marks))))

    def add_strays(self, cells: Cells, strays: Cells, kind: str, layout: Layout) -> None:
        rows, file = layout.numbered(mask(strays))
        texts = trimmed(cells.filter(strays)[: _MOST_STRAYS - len(self._strays)]).to_pylist()
        self._strays += [
            f"{text[:40]!r} in row {row}{file and f' of {file}'}"
            for row, text in zip(rows, texts, strict=False)
        ]
        self.n_strays, self._stray_kind = self.n_strays + len(rows), kind

    def add_infinite(self, infinite: Cells, layout: Layout) -> None:
        self._infinite.add(*layout.numbered(mask(infinite)))

    def add_spelling(self, numbers: Numbers) -> None:
        said = {
            "a comma is the decimal mark": numbers.decimal == ",",
            "thousands marks were removed": numbers.thousands,
            "percentages became fractions (50% is 0.5)": numbers.unit == "%",
            f"the unit {numbers.unit!r} was removed": numbers.unit not in ("", "%"),
        }
        self._spelling |= {words: True for words, true in said.items() if true} if self._spelling else said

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
        if self._infinite:
            yield f"NaN or infinity is a gap in {self._infinite}"
        if self.as_dates:
            yield f"numbers were read as dates ({self.as_dates})"
        if self._changes:
            pairs = self._changes.items()
            yield listed(
                [f"{old!r} was read as {'a gap' if new is None else repr(new)}" for old, new in pairs]
            )
        yield from self._others
