"""Text columns: one spelling for each label."""

import re
import unicodedata
from collections.abc import Collection

import pyarrow.compute as pc

from bpnn.tables.cells import TEXT, Cells, beyond_ascii, respelled, sample, trimmed
from bpnn.tables.patterns import LABEL_GAPS, narrow

_TRUTH = {"true": "True", "false": "False"}  # Excel, R, JSON and Python each have their own case
_MOST_REMEMBERED = 50_000  # later labels are merged within their block, so that memory stays bounded


def label_key(label: str) -> str:
    """Return what the spellings of one label share: Paris, PARIS and "paris." are one; a and A are not."""
    text = " ".join(narrow(label).split())
    if re.fullmatch(r"-?\d+\.0+", text):
        return text.partition(".")[0]
    word = text.removesuffix(".")
    long_enough = sum(map(str.isalpha, word)) > 2 or word.lower() in ("no", "ok")
    regular = word in (word.lower(), word.upper(), word.title(), word.capitalize())
    return word.casefold() if long_enough and regular else text


class LabelNormalizer:
    """The one spelling of each of a column's labels, which holds for all its blocks. `known` ones win."""

    def __init__(self, known: Collection[str]) -> None:
        self._known = set(known)
        self._chosen = _TRUTH | {label_key(label): label for label in known}
        self._merges = True if known else None  # None until the first cells are seen
        self.met: dict[str, str | None] = {}  # each label so far, and what it became; None is a gap

    def clean(self, cells: Cells, is_sample: bool) -> tuple[Cells, dict[str, str | None]]:
        """Return the labels, and what was changed beyond padding."""
        cells = cells.cast(TEXT)
        if self._merges is None:  # free text or ids have nothing to merge
            some = sample(cells, 4000)
            size = min(len(some), 4000) if is_sample and len(some) > 500 else 4000
            self._merges = len(pc.unique(some)) <= 0.75 * size
        if not self._merges:
            return _composed(trimmed(cells)), {}
        tallies = pc.value_counts(cells)
        raw = tallies.field("values")
        labels = _composed(trimmed(raw)).to_pylist()
        times: dict[str, int] = {}
        for label, n in zip(labels, tallies.field("counts").to_pylist(), strict=True):
            if label is not None:
                times[label] = times.get(label, 0) + n
        remembers = len(self.met) < _MOST_REMEMBERED
        chosen, seen = (self._chosen, self.met) if remembers else (dict(self._chosen), dict(self.met))
        changes: dict[str, str | None] = {}
        for label in sorted(times, key=lambda label: (-times[label], _irregularity(label))):
            if label not in seen:
                new = None if label in LABEL_GAPS else chosen.setdefault(label_key(label), label)
                seen[label] = label if label in self._known else new
            if seen[label] != label:
                changes[label] = seen[label]
        final = {old: changes.get(label, label) for old, label in zip(raw.to_pylist(), labels, strict=True)}
        cells = respelled(cells, {old: new for old, new in final.items() if old != new})
        return cells, {old: new for old, new in changes.items() if new not in _TRUTH.values()}


def _irregularity(label: str) -> int:
    return label.isupper() + label.endswith(".") + (narrow(label) != label)


def _composed(cells: Cells) -> Cells:
    return beyond_ascii(cells, lambda text: unicodedata.normalize("NFC", text).replace("\xa0", " "))
