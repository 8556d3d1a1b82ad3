"""Counts, numbers and users' text, as the terminal and the report both show them."""

import math
from collections.abc import Mapping, Sequence


def harmless(text: str) -> str:
    """Spell out control characters, such as those that start a terminal's escape sequences."""
    return "".join(repr(c)[1:-1] if c < " " or "\x7f" <= c < "\xa0" else c for c in text)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 'es' if noun.endswith('s') else 's'}"


def shown(cell: object) -> str:
    if isinstance(cell, float) and math.isfinite(cell):
        return f"{cell:,.0f}" if 1e4 <= abs(cell) < 1e12 else f"{cell:#.4g}".rstrip(".")
    return "-" if cell is None else f"{cell:,}" if isinstance(cell, int) else str(cell)


def listed(items: Sequence[str], *, total: int | None = None, most: int = 10) -> str:
    more = (total or len(items)) - min(len(items), most)
    return ", ".join(items[:most]) + (f" and {more:,} more" if more else "")


def left_out_in_words(left_out: Mapping[str, str]) -> list[str]:
    """Give each reason once, with its columns."""
    by_reason: dict[str, list[str]] = {}
    for name, why in left_out.items():
        by_reason.setdefault(why, []).append(repr(name))
    return [f"{listed(names, most=30)}: {why}" for why, names in by_reason.items()]
