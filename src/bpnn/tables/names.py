"""Column names: tidied, made distinct, and matched to those that a user gives."""

import unicodedata
from collections import Counter
from collections.abc import Sequence


def tidy(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name).replace("\ufeff", "").split())


def unique_names(names: list[str]) -> list[str]:
    """Add _2, _3, ... to the later ones of equal names."""
    taken, times, result = set(names), Counter[str](), []
    for name in names:
        times[name] += 1
        if times[name] > 1:
            while f"{name}_{times[name]}" in taken:
                times[name] += 1
            name = f"{name}_{times[name]}"
            taken.add(name)
        result.append(name)
    return result


def match_names(wanted: Sequence[str], own: Sequence[str]) -> dict[str, str]:
    """Match exactly, or else ignoring case, padding and _. No column is matched twice."""
    exact = set(wanted).intersection(own)
    spare = {_folded(name): name for name in reversed(own) if name not in exact}
    found = {name: name if name in exact else spare.pop(_folded(name), None) for name in wanted}
    return {name: match for name, match in found.items() if match is not None}


def _folded(name: str) -> str:
    return tidy(str(name).replace("_", " ")).casefold()


def find_column(name_or_position: str, names: Sequence[str]) -> str | None:
    """Match a name, or else a position from 1."""
    wanted = str(name_or_position)
    is_position = wanted.isdecimal() and len(wanted) < 10 and 1 <= int(wanted) <= len(names)
    return match_names([wanted], names).get(wanted, names[int(wanted) - 1] if is_position else None)
