"""The top of a table: where the titles end, whether there are names, and where the data starts."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise
from statistics import median_high

from bpnn.tables.names import tidy, unique_names
from bpnn.tables.patterns import A_DATE, PLAIN, is_gap, is_value, unit_of

Row = list[str]


@dataclass(frozen=True)
class TableHeader:
    start: int  # the first row of data, from 0
    headers: list[Row]  # the row of names first, then any rows of units or groups
    header_rows: list[int]
    units: dict[int, str]  # the columns that hold numbers or dates, with the unit typed in their cells
    usual: int = 0  # the cells that most rows of data fill


def filled(row: Row) -> int:
    return sum(map(bool, row))


def tally(row: Row, units: dict[int, str]) -> tuple[int, int]:
    """Count the values and the words that a row has in the columns of numbers and dates."""
    fits = [unit_of(row[j]) in ("", unit) for j, unit in units.items() if j < len(row) and not is_gap(row[j])]
    return sum(fits), len(fits) - sum(fits)


def find_header(head: list[Row], header: bool | None) -> TableHeader:
    width = max(map(len, head), default=0)
    padded = ([cell.strip() for cell in row] + [""] * (width - len(row)) for row in head)
    rows = {i: row for i, row in enumerate(padded) if any(row)}
    if not rows:
        return TableHeader(len(head), [], [], {})
    lengths = sorted(map(filled, rows.values()))
    full = lengths[-1 - len(lengths) // 20]
    wide = [i for i, row in rows.items() if 2 * filled(row) > full and not _is_comment(row)] or list(rows)
    # Rows that await a prediction may fill fewer than half of the columns.
    body = [row for i, row in rows.items() if i > wide[0] and (i in wide or any(map(is_value, row)))]
    units = _value_columns(body or [rows[wide[0]]])
    first = _first_row(rows, wide, units)
    if width == 2 and first - 1 in rows and not rows[first - 1][0] and _is_data(rows[first], units):
        first -= 1  # one name, beside the unnamed row numbers that pandas writes
    below = [row for i, row in rows.items() if i > first]
    usual = median_high(map(filled, body or below or [rows[first]]))
    if not (_holds_names(rows[first], below, units) if header is None else header):
        return TableHeader(
            next(i for i in rows if i == first or _is_data(rows[i], units)), [], [], units, usual
        )

    found = [first]
    for i in [i for i in rows if i > first][:-1][:3]:
        if not _is_more_header(rows[i], below, units):
            break
        found.append(i)
    start = next((i for i in rows if i > found[-1]), len(head))
    # Groups above and units below repeat themselves and have blanks; the names do so least.
    found.sort(key=lambda i: (-len({cell for cell in rows[i] if cell}), _has_details(rows[i])))
    if len(found) > 1 and found[0] < found[1]:
        _ungroup(rows[found[0]], rows[found[1]])
    names = rows[found[0]]
    names[0] = re.sub(r"^# (?!of )", "", names[0])  # numpy.savetxt writes the names as a comment
    return TableHeader(start, [rows[i] for i in found], found, units, usual)


def _has_details(row: Row) -> bool:
    """Tell a title as wide as the table by its "Operator: Li" or its date."""
    return any(re.search("[:：]", cell) or unit_of(cell) == A_DATE for cell in row)


def _ungroup(upper: Row, lower: Row) -> None:
    """A merged cell above several names is stored in its first column, which it does not name alone."""
    for j in range(len(upper) - 1):
        if upper[j] and lower[j] and lower[j + 1] and not upper[j + 1] and lower[j][0] not in "([（":
            upper[j] = f"{upper[j]} {lower[j]}" if lower.count(lower[j]) > 1 else lower[j]


def _is_comment(row: Row) -> bool:
    return row[0].startswith("#") and not is_gap(row[0]) and filled(row) <= 2 and not row[-1]


def _value_columns(rows: list[Row]) -> dict[int, str]:
    units = {}
    for j, column in enumerate(zip(*rows[:: 1 + len(rows) // 40], strict=True)):
        found = Counter(unit_of(cell) for cell in column if not is_gap(cell))
        words = found.pop(None, 0)
        for unit, times in found.most_common(1):
            if times >= words:
                units[j] = unit or ""
    return units


def _is_data(row: Row, units: dict[int, str]) -> bool:
    values, words = tally(row, units)
    return values > 0 and words == 0 and not row[0].endswith(":")


def _first_row(rows: dict[int, Row], wide: list[int], units: dict[int, str]) -> int:
    """Return the table's first wide row. In a narrow table, a detail such as "Site, Oslo" is wide too."""
    first = wide[0]
    for previous, i in pairwise(wide[:30]):
        if filled(rows[previous]) > 2 or is_value(next(filter(None, rows[previous]))):
            break
        values, words = tally(rows[i], units)
        longer = filled(rows[i]) - filled(rows[first])
        stands_out = longer > 0 or (longer == 0 and (i - 1 not in rows or rows[first][0].endswith(":")))
        followed = any(_is_data(rows[k], units) for k in (i + 1, i + 2) if k in rows)
        names = words > values and followed if units else longer > 0 and i - 1 not in rows
        if names and stands_out and rows[i] != rows[first]:
            first = i
    return first


def _holds_names(row: Row, below: list[Row], units: dict[int, str]) -> bool:
    if not below:
        return not any(map(is_value, row))
    values, words = tally(row, units)
    recurring = _recurring(row, below)
    if not values and not words:
        return 2 * len(recurring) < filled(row)
    if words and words <= len(recurring & units.keys()):
        return False  # such as "5more" among 2, 3 and 4
    if words > 1 or (words and values < 2):
        return True
    return not recurring and _numbers_are_names(row, below, units, words)


def _recurring(row: Row, below: list[Row]) -> set[int]:
    """Return the columns where this row's word comes again, as a label does and a name does not."""
    others = [other for other in below if other != row]
    words = [j for j, cell in enumerate(row) if not is_gap(cell) and not is_value(cell)]
    return {j for j in words if any(other[j] == row[j] for other in others)}


def _numbers_are_names(row: Row, below: list[Row], units: dict[int, str], words: int) -> bool:
    """Tell years, wavelengths and pandas' 0, 1, 2 from a first row of data."""
    named = {j: float(row[j]) for j in units if PLAIN.fullmatch(row[j])}
    steps = [b - a for a, b in pairwise(named.values())]
    if not (all(step > 0 for step in steps) or all(step < 0 for step in steps)):
        return False
    columns = {j: [float(other[j]) for other in below if PLAIN.fullmatch(other[j])] for j in named}
    if words:
        whole = all(value.is_integer() for value in named.values())
        return whole or not any(c and min(c) <= named[j] <= max(c) for j, c in columns.items())
    if steps and all(re.fullmatch(r"(19|20)\d\d", row[j]) for j in named) and max(map(abs, steps)) <= 10:
        return not any(1800 < value < 2200 for column in columns.values() for value in column[:3])
    if len(named) < 3 or len(below) < 5 or not all(columns.values()):
        return False
    if [cell for cell in row if cell] in ([str(first + j) for j in range(filled(row))] for first in (0, 1)):
        return len(named) > 5 or any(not value.is_integer() for c in columns.values() for value in c)
    return all(abs(named[j] - (max(c) + min(c)) / 2) > 3 * (max(c) - min(c)) for j, c in columns.items())


def _is_more_header(row: Row, below: list[Row], units: dict[int, str]) -> bool:
    values, words = tally(row, units)
    if all(re.fullmatch(r"[-=:+]{3,}|", cell) for cell in row):
        return True  # a ruled line
    is_dashes = filled(row) > 1 and set(row) <= {"", "-", "–", "/"}
    if is_dashes and not any(set(other) & set(row) - {""} for other in below[1:]):
        return True  # quantities without units
    if not words or _recurring(row, below):
        return False
    if words == 1 and not values:  # or a first row of data with a stray word, if it has labels too
        return all(is_gap(cell) or cell[0] in "([" for j, cell in enumerate(row) if j not in units)
    return words > 2 * values


def column_names(headers: list[Row], positions: Iterable[int]) -> list[str]:
    """Name each column once. Blank and repeated names are completed from the other header rows."""
    parts = [[tidy(row[j]) for row in headers if j < len(row)] or [""] for j in positions]
    times = Counter(part[0] for part in parts)
    names = [part[0] if part[0] and times[part[0]] == 1 else " ".join(filter(None, part)) for part in parts]
    return unique_names([name or str(position) for position, name in enumerate(names, 1)])
