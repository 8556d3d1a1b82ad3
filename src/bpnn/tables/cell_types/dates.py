"""Text to dates. The order of day, month and year is settled once for a whole column."""

from collections.abc import Set
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from bpnn.errors import DataError
from bpnn.tables.cells import STAMP, TEXT, Cells, cast_or_none, mask, without
from bpnn.tables.patterns import DATE, MONTHS

Whole = NDArray[np.int64]


@dataclass(frozen=True)
class ParsedDates:
    values: Cells  # null where the cell is not a date
    order: str = ""  # "dmy" or "mdy", if any cell depends on it
    ambiguous: Cells = None  # true for the cells that could be read two ways
    zones: Set[str] = frozenset({""})  # the offsets that the times have, as "+08:00" or "UTC"; "" for none


def parse_dates(cells: Cells, usual: str, zone: str = "") -> ParsedDates:
    """`usual` is the order that the rest of the file shows. Times with an offset go to any `zone`."""
    if (stamps := cast_or_none(cells, STAMP)) is not None:
        return ParsedDates(stamps)
    distinct = pc.unique(cells)  # a long table repeats its days
    dates, places = _parse(pa.chunked_array([distinct]), usual, zone), pc.index_in(cells, distinct)
    ambiguous = None if dates.ambiguous is None else dates.ambiguous.take(places)
    return ParsedDates(dates.values.take(places), dates.order, ambiguous, dates.zones)


def _parse(cells: Cells, usual: str, zone: str) -> ParsedDates:
    found = pc.extract_regex(pc.utf8_lower(cells), DATE)
    text = {part.name: pc.struct_field(found, part.name).fill_null("") for part in found.type}
    a, b, c, hour, minute = (_whole(text[name]) for name in ("a", "b", "c", "hour", "minute"))
    digits = {k: np.asarray(pc.utf8_length(text[k])) * mask(pc.utf8_is_digit(text[k])) for k in "abc"}
    named_a, named_b = (mask(pc.utf8_is_alpha(text[name])) for name in "ab")
    dotted, spaced = (mask(pc.equal(text["mark"], mark)) for mark in ". ")
    numeric = ~named_a & ~named_b & ~spaced
    no_day = digits["c"] == 0
    year_first = (digits["a"] == 4) & (named_b | numeric) & ~(no_day & dotted)
    # 1.2.10 is a version, where 01.02.10 is a date.
    short_year = (digits["c"] == 2) & (~dotted | (digits["a"] + digits["b"] == 4))
    year = np.where(digits["c"] == 4, c, np.where(short_year, _century(c), 0))

    fixed = _first(
        _days(a * year_first, b, np.where(no_day, 1, c)),
        _days(year * named_b, b, a),
        _days(year * named_a, a, b),
        _days(b * (no_day & (digits["b"] == 4) & (named_a | (numeric & ~dotted))), a, np.ones_like(a)),
    )
    readings = {
        "dmy": _days(year * numeric, b, a),
        "mdy": _days(year * numeric, a, b),
        "ymd": _days(_century(a) * (numeric & short_year & (digits["a"] == 2)), b, c),
    }
    fits = {order: int((~np.isnat(days)).sum()) for order, days in readings.items()}
    best = [order for order in fits if fits[order] == max(fits.values())]
    order, ambiguous = usual if usual in best else best[0], None
    differ = (readings["dmy"] != readings["mdy"]) & ~np.isnat(readings["dmy"])
    if best[:2] == ["dmy", "mdy"] and usual not in best and (differ & ~dotted).any():
        ambiguous = pa.array(differ)
    if order != usual and "ymd" in best[1:] and 3 * _span(readings["ymd"]) < _span(readings[order]):
        ambiguous = pa.array(~np.isnat(readings["ymd"]))  # 24/01/05, 24/01/06, ... are days, not years
    proven = fits[order] > 0 and ambiguous is None and (differ.any() or "mdy" not in best[1:])

    half = text["half"]
    hour = np.where(mask(pc.equal(half, "")), hour, hour % 12 + 12 * mask(pc.equal(half, "pm")))
    second = np.asarray(without(text["second"], pc.equal(text["second"], "")).cast(pa.float64()).fill_null(0))
    micros = np.round((hour * 3600 + minute * 60 + second) * 1e6).astype("timedelta64[us]")
    stamps = np.where(hour <= 24, _first(fixed, readings[order]) + micros, np.datetime64("NaT", "us"))
    values = pa.chunked_array([pa.array(stamps, STAMP, mask=np.isnat(stamps))])

    ahead = 60 * _whole(text["hours"]) + _whole(text["minutes"])  # of UTC, in minutes
    has_offset = mask(pc.or_(pc.not_equal(text["utc"], ""), pc.not_equal(text["sign"], ""))) & (ahead < 1440)
    ahead = np.where(mask(pc.equal(text["sign"], "-")), -ahead, ahead)
    offsets = pc.unique(pa.array(ahead, mask=~has_offset).filter(~np.isnat(stamps))).to_pylist()
    if zone and has_offset.any():
        instants = pa.array(stamps - ahead.astype("timedelta64[m]"), pa.timestamp("us", "UTC"))
        values = pc.if_else(has_offset, local_times(instants, zone), values)
    return ParsedDates(values, order if proven else "", ambiguous, set(map(_zone_name, offsets)))


def _zone_name(minutes: int | None) -> str:
    if not minutes:
        return "" if minutes is None else "UTC"
    return "{}{:02}:{:02}".format("-" if minutes < 0 else "+", *divmod(abs(minutes), 60))


def local_times(cells: Cells, zone: str = "") -> Cells:
    """Drop the zone of timestamps that have one, after converting them to `zone` if that is given."""
    if not getattr(cells.type, "tz", None):
        return cells
    zone = zone or cells.type.tz
    try:  # Arrow knows no summer time after 2037
        clock = pd.DatetimeIndex(cells.cast(STAMP).to_numpy(False), tz="UTC").tz_convert(zone)
    except (KeyError, ValueError, OSError):
        raise DataError(f"{zone!r} is not a time zone. Use one like 'Europe/Paris' or '+08:00'.") from None
    return pa.chunked_array([pa.array(clock.tz_localize(None), STAMP)])


def dates_from_numbers(values: Cells) -> Cells | None:
    """Read 20240131, or a spreadsheet's day count such as 45322. Return None if some number is neither."""
    gaps = mask(pc.is_null(values))
    numbers = np.asarray(values.fill_null(0), np.float64)
    given = numbers[~gaps]
    if ((given >= 10_000) & (given < 80_000)).all():
        stamps = np.datetime64("1899-12-30", "us") + np.round(numbers * 86_400).astype("timedelta64[s]")
    elif ((given > 1.8e7) & (given < 2.2e7) & (given % 1 == 0)).all():
        whole = numbers.astype(np.int64)
        stamps = _days(whole // 10_000, whole // 100 % 100, whole % 100).astype("datetime64[us]")
    else:
        return None
    return None if np.isnat(stamps[~gaps]).any() else pa.chunked_array([pa.array(stamps, STAMP, mask=gaps)])


def _whole(text: Cells) -> Whole:
    """Return digits as their number, a month's name as its number, and anything else as 0."""
    month = pc.add(pc.index_in(pc.utf8_slice_codeunits(text, 0, 3), pa.array(MONTHS, TEXT)), 1)
    number = without(text, pc.invert(pc.utf8_is_digit(text))).cast(pa.int64())
    return np.asarray(pc.coalesce(number, month, 0))


def _century(year: Whole) -> Whole:
    return year + np.where(year < 50, 2000, 1900)


def _days(year: Whole, month: Whole, day: Whole) -> NDArray[np.datetime64]:
    months = ((year - 1970) * 12 + month - 1).astype("datetime64[M]")
    days = months.astype("datetime64[D]") + (day - 1).astype("timedelta64[D]")
    valid = (year >= 1500) & (year < 2500) & (month >= 1) & (month <= 12)
    return np.where(valid & (days.astype(months.dtype) == months), days, np.datetime64("NaT", "D"))


def _span(days: NDArray[np.datetime64]) -> int:
    valid = days[~np.isnat(days)].astype(np.int64)
    return int(np.ptp(valid)) if len(valid) else 0


def _first(*choices: NDArray[np.datetime64]) -> NDArray[np.datetime64]:
    return np.select([~np.isnat(choice) for choice in choices], choices, np.datetime64("NaT", "D"))
