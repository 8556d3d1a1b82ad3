"""Text to numbers: decimal and thousands marks, signs, percentages, currencies and units."""

import re
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from bpnn.tables.cells import TEXT, Cells, cast_or_none, count, mask, without
from bpnn.tables.patterns import CURRENCY, DIGITS, NUMBER

_EITHER_WAY = "^[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}$"  # 1.234 and 1,234


@dataclass(frozen=True)
class ParsedNumbers:
    values: Cells  # null where the cell is not a number
    decimal: str = ""  # the decimal mark, if any cell depends on it
    unit: str = ""
    thousands: bool = False
    ambiguous: Cells = None  # true for the cells that could be read two ways


def decimal_shown(cells: Cells) -> str:
    """Return the decimal mark that these cells prove, or "" if they prove none."""
    digits = _parts(cells)["digits"]
    point, comma = (mask(pc.match_substring_regex(digits, DIGITS[mark])).sum() for mark in ".,")
    return "." if point > comma else "," if comma > point else ""


def trusts_points(usual: str, separator: str | None) -> bool:
    """Semicolons hint at decimal commas, where 1.234 is a whole number."""
    return usual == "." or (not usual and separator != ";")


def plain_numbers(cells: Cells, usual: str, separator: str | None) -> ParsedNumbers | None:
    """Return the numbers if every cell is bare digits with the expected mark, which Arrow reads quickly."""
    if (whole := cast_or_none(cells, pa.int64())) is not None:
        return ParsedNumbers(whole)
    if usual == ",":
        cells = pc.replace_substring(pc.replace_substring(cells, ".", "?"), ",", ".")
    elif not trusts_points(usual, separator):
        return None
    values = cast_or_none(cells, pa.float64())
    return None if values is None else ParsedNumbers(values, usual or ".")


def needs_unit(unit: str | None) -> bool:
    """An amount needs no currency; but 5 among 5% or 5k may mean either."""
    return bool(unit) and not re.fullmatch(CURRENCY, unit or "")


def parse_numbers(cells: Cells, usual: str, separator: str | None, unit: str | None = None) -> ParsedNumbers:
    """`usual` is the decimal mark of the rest of the file, or "". The `unit` is by default the commonest."""
    if not needs_unit(unit) and (plain := plain_numbers(cells, usual, separator)):
        return plain
    parts = _parts(cells)
    units = pc.binary_join_element_wise(parts["currency"], parts["unit"], _text(""))
    tallies = pc.value_counts(units.drop_null()).to_pylist()
    if not tallies:
        return ParsedNumbers(pa.chunked_array([pa.nulls(len(cells), pa.float64())]))
    if unit is None:
        unit = max(tallies, key=lambda tally: tally["counts"])["values"]
    fits = pc.equal(units, unit)
    if unit:
        bare = pc.equal(units, "")
        fits = pc.or_(fits, pc.and_(bare, pc.equal(parts["digits"], "0")) if needs_unit(unit) else bare)
    opened = pc.or_(pc.equal(parts["open"], "("), pc.equal(parts["inner"], "("))
    fits = pc.and_(fits, pc.equal(opened, pc.equal(parts["close"], ")")))
    digits = without(parts["digits"], pc.invert(fits))

    decimal, ambiguous = decimal_shown(digits), None
    if not decimal and pc.any(unclear := pc.match_substring_regex(digits, _EITHER_WAY)).as_py():
        decimal = usual or _likely_decimal(digits, unclear, separator)
        ambiguous = None if decimal else unclear
    digits = without(digits, pc.invert(pc.match_substring_regex(digits, DIGITS[decimal or "."])))
    marks = "[. ']" if decimal == "," else "[, ']"
    thousands = bool(pc.any(pc.match_substring_regex(digits, marks)).as_py())
    if thousands:
        digits = pc.replace_substring_regex(digits, marks, "")
    digits = pc.replace_substring(digits, ",", ".")

    # A percentage is scaled in its exponent, which rounds once: 7.1% is exactly the float 0.071.
    exponent = pc.utf8_ltrim(parts["exponent"], "eED+")
    power = pc.if_else(pc.equal(exponent, ""), _text("0"), exponent).cast(pa.int64())
    power = pc.subtract(power, 2 if unit == "%" else 0)
    values = pc.binary_join_element_wise(digits, power.cast(TEXT), _text("e")).cast(pa.float64())
    signs = pc.binary_join_element_wise(parts["sign"], parts["inner"], parts["close"], _text(""))
    values = pc.if_else(pc.match_substring_regex(signs, "[-)]"), pc.negate(values), values)
    return ParsedNumbers(values, decimal, unit, thousands, ambiguous)


def _likely_decimal(digits: Cells, unclear: Cells, separator: str | None) -> str:
    """Read 1.234 or 1,234 from what the column and the separator say; return "" if they do not settle it."""
    marked = digits.filter(unclear)
    mark = "," if "," in marked[0].as_py() else "."
    other = "." if mark == "," else ","
    if separator == ",":
        return "."
    if mark == "." and separator != ";":
        return "."
    if count(digits) == len(marked):
        return "." if mark == "." else ""
    # Whoever writes 35 for 35.000 does not write 1.200 for 1.2.
    return other if pc.any(pc.ends_with(marked, "0")).as_py() else ""


def _parts(cells: Cells) -> dict[str, Cells]:
    found = pc.extract_regex(cells, NUMBER)
    return {part.name: pc.struct_field(found, part.name) for part in found.type}


def _text(text: str) -> object:
    return pa.scalar(text, TEXT)
