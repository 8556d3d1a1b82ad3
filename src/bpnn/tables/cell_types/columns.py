"""One column: which kind it is, its values, and what must be said about it."""

import re
import shlex
from collections.abc import Collection, Sequence, Set
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bpnn.tables.cell_types.dates import dates_from_numbers, local_times, parse_dates
from bpnn.tables.cell_types.diagnostics import Diagnostics
from bpnn.tables.cell_types.labels import LabelNormalizer
from bpnn.tables.cell_types.numbers import (
    ParsedNumbers,
    decimal_shown,
    needs_unit,
    parse_numbers,
    plain_numbers,
    trusts_points,
)
from bpnn.tables.cells import (
    STAMP,
    TEXT,
    Cells,
    Kind,
    beyond_ascii,
    cast_or_none,
    count,
    is_number,
    is_text,
    mask,
    sample,
    trimmed,
    without,
)
from bpnn.tables.layout import TableLayout
from bpnn.tables.patterns import DATE, GAPS, NUMBER, narrow

STRAY_SHARE = 0.05  # so many words among numbers or dates become gaps
LABEL_SHARE = 0.2  # with fewer numbers than this, a column holds labels
_MARK_REMEDY = "pass --decimal ',' or --decimal '.' (decimal= in Python)"
_DATE_REMEDY = (
    "Write dates like 2024-01-31, or give their order with --date-order dmy, mdy or ymd "
    "(date_order= in Python)"
)
_DATE_NAME = re.compile(r"(^|[\W_])(date|datum|fecha|when|datetime)($|[\W_])|^day$|日期", re.IGNORECASE)


@dataclass
class ColumnParser:
    """Turns a column's cells into values. The first cells that it reads settle how it reads later ones."""

    name: str
    index: int  # in the table
    separator: str | None
    kind: Kind | None = None  # None: guess
    known: Collection[str] = ()  # spellings of labels that win over the file's
    zone: str = ""  # the clock for times that have a zone or an offset; by default, their own
    decimal: str = ""  # for cells that could be read two ways
    order: str = ""  # likewise
    unit: str | None = None
    format: str = ""  # the order of dates, or the decimal mark followed by the file's separator
    problem: str | None = None
    is_settled: bool = False
    is_sample: bool = False  # whether the cells are only some of the column's
    diagnostics: Diagnostics = field(default_factory=Diagnostics)
    # The block in hand, which `read` sets:
    layout: TableLayout = field(init=False, repr=False)
    cells: Cells = None
    stored: Sequence[object] = ()  # a workbook's own cells, where some are text
    values: Cells = None

    def __post_init__(self) -> None:
        self.is_guessed, self.spellings = self.kind is None, LabelNormalizer(self.known)

    def expect(self, decimal: str, order: str, earlier_format: str) -> None:
        """Take what this file shows, or else what an earlier one with the same separator did."""
        is_alike = earlier_format[1:] == (self.separator or "")
        self.decimal = decimal or (earlier_format[:1] if is_alike else "")
        self.order = order or (earlier_format if earlier_format.isalpha() else "")

    def needs_text(self, cells: Cells) -> bool:
        """Tell whether cells lost their meaning as plain numbers: 007 as a label, 1.200 as 1200."""
        if is_text(cells):
            return False
        in_doubt = cells.type == pa.float64() and not trusts_points(self.decimal, self.separator)
        return self.kind == "text" or needs_unit(self.unit) or bool(self.separator and in_doubt)

    def read(self, cells: Cells, layout: TableLayout) -> Cells:
        """Return the values. After a `problem` they are the text or, if the kind was settled, gaps."""
        own_zone, cells = getattr(cells.type, "tz", None) or "", local_times(cells, self.zone)
        self.cells, self.layout, self.values = cells, layout, None
        self.stored = layout.stored(self.index) if is_text(cells) else ()
        if self.problem is None:
            self.diagnostics.n_cells += len(cells)
            self._convert(own_zone)
        if self.problem is not None:
            self.kind, self.format = self.kind if self.is_settled else "text", ""
            gaps = pa.chunked_array([pa.nulls(len(cells), STAMP if self.kind == "date" else pa.float64())])
            self.values = trimmed(cells) if self.kind == "text" else gaps
        values, self.is_settled = self.values, True
        self.cells, self.stored, self.values = None, (), None
        del self.layout  # which holds the block's text
        return values

    def finish(self) -> None:
        """Judge the stray words of all blocks together: one block may hold nothing else."""
        found = self.diagnostics
        if self.problem is None and self._are_too_many(found.n_strays, found.n_good, found.n_cells):
            why = self._too_many(self.kind, found.n_strays, found.n_good)
            self._set_problem(found.first_stray, why)

    def _convert(self, own_zone: str) -> None:
        cells, is_bare = self.cells, not needs_unit(self.unit)
        if self.kind == "text":
            self._as_labels()
        elif is_number(cells) and is_bare:
            self._try_numbers(cells, ParsedNumbers(cells, "." if cells.type == pa.float64() else ""))
        elif is_text(cells) and is_bare and (plain := plain_numbers(cells, self.decimal, self.separator)):
            self._try_numbers(cells, plain)
        elif self.kind != "number" and (stamps := cast_or_none(cells, STAMP)) is not None:
            self._as_dates(stamps, {own_zone})
            self.diagnostics.n_good += count(stamps)
        elif self.kind is None and _looks_like_labels(cells):
            self._as_labels()
        else:
            texts = meaningful(cells)
            if self.kind is None and not count(texts) and count(trimmed(cells)):
                self._as_labels()  # only marks, such as "None"
            elif self.kind != "number" and self._holds_dates(sample(texts)):
                self._try_dates(texts)
            else:
                self._try_numbers(texts, self._numbers(texts))

    def _numbers(self, texts: Cells) -> ParsedNumbers:
        """A number that a workbook stores as such has no spelling to guess: its 1.234 is never 1234."""
        if not any(type(cell) is float for cell in self.stored):
            return parse_numbers(texts, self.decimal, self.separator, self.unit)
        stored = pa.array([own if type(own) in (int, float) else None for own in self.stored], pa.float64())
        typed = parse_numbers(without(texts, pc.is_valid(stored)), self.decimal, None)
        if typed.unit not in ("", "%"):  # "500 g" among bare numbers may be in another unit
            return parse_numbers(texts, ".", None)
        return replace(typed, values=pc.coalesce(typed.values.cast(pa.float64(), safe=False), stored))

    def _holds_dates(self, some: Cells) -> bool:
        if not _matches(some, DATE) or not (dated := count(parse_dates(some, self.order).values)):
            return False
        return self.kind == "date" or dated >= count(parse_numbers(some, self.decimal, self.separator).values)

    def _try_dates(self, texts: Cells) -> None:
        dates = parse_dates(texts, self.order, self.zone)
        if dates.ambiguous is not None:
            self._refuse(dates.ambiguous, f"can be read as more than one date. {_DATE_REMEDY}")
        elif self.format and dates.order not in ("", self.format):
            why = f"starts rows whose dates have another order than the rest. {_DATE_REMEDY}"
            self._refuse(pc.is_valid(dates.values), why)
        elif self._accept(texts, dates.values, "date"):
            self._as_dates(dates.values, dates.zones)
            if dates.order:
                self.order = self.format = dates.order
                first = {"d": "day", "m": "month", "y": "year"}[dates.order[0]]
                self.diagnostics.add_note(f"dates were read with the {first} first")

    def _as_dates(self, values: Cells, zones: Set[str]) -> None:
        self.kind, self.values = "date", values
        if self.zone and zones - {"", self.zone}:
            self.diagnostics.add_note(f"times with a zone or an offset were converted to {self.zone}")
        elif not self.zone and any(zones) and (is_text(self.cells) or self.layout.origins[0].positions):
            # A DataFrame's own zones are in plain sight, and would make every fit on one warn.
            self.diagnostics.add_note("times were read as local times, without their offsets from UTC")
        self.diagnostics.zones |= {zone and (self.zone or zone) for zone in zones if zone or count(values)}

    def _try_numbers(self, texts: Cells, numbers: ParsedNumbers) -> None:
        has_letters = any(map(str.isalpha, numbers.unit))
        if self.kind is None and has_letters and _are_codes(numbers.values):
            return self._as_labels()  # 2WD and 4WD
        if numbers.ambiguous is not None:
            why = "could have a decimal mark or a thousands mark. Save the file with decimal points"
            return self._refuse(numbers.ambiguous, f"{why} and no thousands marks, or {_MARK_REMEDY}")
        if self.format and numbers.decimal not in ("", self.format[0]) and is_text(texts):
            marked = pc.and_(pc.is_valid(numbers.values), pc.match_substring(texts, numbers.decimal))
            if pc.any(marked).as_py():
                why = "has another decimal mark than the rest. Use one throughout or, if 1,234 was in doubt,"
                return self._refuse(marked, f"{why} {_MARK_REMEDY}")
        if not self._accept(texts, numbers.values, "number"):
            return None
        if count(numbers.values) and self.unit is None:
            self.unit = numbers.unit
        if numbers.decimal and not self.format:
            self.decimal, self.format = numbers.decimal, numbers.decimal + (self.separator or "")
        self.diagnostics.add_spelling(numbers)
        return self._as_numbers(numbers.values)

    def _accept(self, texts: Cells, values: Cells, kind: Kind) -> bool:
        """Tell whether the cells that gave no value are few enough to become gaps; if not, keep the text."""
        good, bad = count(values), count(texts) - count(values)
        stray = pc.and_(pc.is_valid(texts), pc.is_null(values)) if bad else None
        if not self.is_settled and self._are_too_many(bad, good, len(texts)):
            are_few = good < LABEL_SHARE * (good + bad) or good == 1
            if self.kind is None and (are_few or (kind == "number" and _are_codes(values))):
                self._as_labels()
                if good:
                    share = self._share(bad, good, "its")
                    self.diagnostics.add_note(f"read as labels, since {share} are not {kind}s")
            else:
                self._refuse(stray, self._too_many(kind, bad, good))
            return False
        self.diagnostics.n_good += good
        if count(texts) < count(self.cells):
            self.diagnostics.add_marks(without(trimmed(self.cells), pc.is_valid(texts)), self.layout)
        if bad:
            self.diagnostics.first_stray = self.diagnostics.first_stray or self._first_cell(stray)
            self.diagnostics.add_strays(self.cells, stray, kind, self.layout)
        return True

    def _are_too_many(self, bad: int, good: int, n_cells: int) -> bool:
        return bad > max(1, STRAY_SHARE * n_cells) or (bad >= max(good, 1) and self.is_guessed)

    def _too_many(self, kind: Kind | None, bad: int, good: int) -> str:
        share = self._share(bad, good, "the column's")
        return f"is not a {kind}, and {share} are not. Correct them"

    def _share(self, bad: int, good: int, whose: str) -> str:
        if self.is_sample and not self.is_settled:
            return f"about {bad / (good + bad):.0%} of {whose} cells"
        return f"{bad} of {whose} {good + bad} cells"

    def _as_numbers(self, values: Cells) -> None:
        if values.type == pa.float64() and not np.isfinite(pc.sum(values, min_count=0).as_py()):
            infinite = pc.invert(pc.is_finite(values))
            if self.separator or pc.any(pc.is_inf(values)).as_py():
                self.diagnostics.infinite.add(*self.layout.numbered(mask(infinite)))
            values = without(values, infinite)
        if self.kind == "date" or (self.kind is None and count(values) and _DATE_NAME.search(self.name)):
            if (dates := dates_from_numbers(values)) is not None:
                if count(dates):
                    number, day = values.drop_null()[0], dates.drop_null()[0].as_py()
                    self.diagnostics.as_dates = self.diagnostics.as_dates or f"{number} is {day:%Y-%m-%d}"
                self.kind, self.values, self.format = "date", dates, ""
                return None
            if self.kind == "date":
                return self._refuse(pc.is_valid(values), "is not a date. Write dates like 2024-01-31")
        # 12.0 and 12 are one number, and a workbook cannot tell them apart.
        whole = None if values.null_count else cast_or_none(values, pa.int64())
        self.kind, self.values = "number", values.cast(pa.float64(), safe=False) if whole is None else whole
        return None

    def _as_labels(self) -> None:
        self.values, changes = self.spellings.clean(self.cells, self.is_sample)
        self.kind, self.format = "text", ""
        self.diagnostics.add_changes(changes)

    def _refuse(self, offending: Cells, why: str) -> None:
        self._set_problem(self._first_cell(offending), why)

    def _first_cell(self, offending: Cells) -> str:
        i = int(mask(offending).argmax())
        text = trimmed(self.cells[i : i + 1])[0].as_py() or ""
        return f"{self.layout.where(i, self.index)}: {text[:60]!r}"

    def _set_problem(self, cell: str, why: str) -> None:
        option = f"--categorical {shlex.quote(self.name)} (kinds={{{self.name!r}: 'text'}} in Python)"
        hint = f" If the column holds labels, pass {option}." if self.is_guessed else ""
        self.problem = f"{cell} {why}.{hint}"


def spelling_shown(cells: Cells) -> str:
    """Return the decimal mark or date order that a sample of these text cells proves, or ""."""
    some = sample(cells, 200)
    if cast_or_none(some, pa.int64()) is not None:
        return ""
    for mark in ".,":
        if plain_numbers(some, mark, None) and any(
            len(text.partition(mark)[2]) not in (0, 3) for text in some[:20].to_pylist()
        ):
            return mark
    texts = meaningful(some)
    if 2 * _matches(texts, DATE) > count(texts) and count((dates := parse_dates(texts, "")).values):
        return dates.order
    return decimal_shown(texts) if 2 * _matches(texts, NUMBER) > count(texts) else ""


def _looks_like_labels(cells: Cells) -> bool:
    some = meaningful(sample(cells))
    return _matches(some, NUMBER) + _matches(some, DATE) < LABEL_SHARE / 2 * count(some)


def meaningful(cells: Cells) -> Cells:
    """Return the cells in the form that the patterns expect, with marks for gaps as nulls."""
    texts = trimmed(cells)
    return beyond_ascii(without(texts, pc.is_in(pc.utf8_lower(texts), pa.array(GAPS, TEXT))), narrow)


def _matches(texts: Cells, pattern: str) -> int:
    return int(mask(pc.match_substring_regex(texts, pattern, ignore_case=True)).sum())


def _are_codes(values: Cells) -> bool:
    """Tell a few whole numbers that repeat, like the doors 2, 3, 4 beside "5more", from measurements."""
    distinct = pc.unique(values.drop_null())
    return len(distinct) <= min(10, count(values) / 2) and all(own % 1 == 0 for own in distinct.to_pylist())
