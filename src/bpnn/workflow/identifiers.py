"""Finding columns that only name the rows. A network would learn them by heart, or learn a file's order."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from bpnn.tabular.preprocessing.columns import as_floats, as_labels, kind_of, name_words, with_columns

RUNNING = "a running row number"
_ID_WORDS = {"id", "uid", "uuid", "idx", "serial", "unnamed", "rowid", "rownames"}
_ID_NAMES = {"index", "no", "nr", "row", "row number", "sample no", "#", ""}
_AXIS_WORDS = {
    "x",
    "t",
    "time",
    "step",
    "second",
    "minute",
    "hour",
    "day",
    "week",
    "month",
    "year",
    "age",
    "cycle",
}


def identifiers(frame: pd.DataFrame, keep: Collection[str] = (), n_rows: int = 0) -> dict[str, str]:
    """Return the columns of ids or free text, each with its reason. Give the rows in the file's order.

    If they are a sample, `n_rows` are the whole table's.
    """
    found, running = {}, []
    frame = with_columns(frame)
    for name in frame.columns:
        cells = frame[name].dropna()
        if name in keep or len(cells) < 5:
            continue
        kind = kind_of(cells)
        if kind == "text":
            distinct = len(counts := as_labels(cells).value_counts())
            varied = distinct > max(20, 0.7 * len(cells))
            if varied and n_rows > len(frame):  # Chao's (1984) estimate of how many values the table has
                unseen = (counts == 1).sum() ** 2 / max(2 * (counts == 2).sum(), 1e-9)
                varied = distinct + unseen > 0.7 * n_rows * len(cells) / len(frame)
            if distinct == len(cells) or varied:
                found[name] = f"ids or free text ({distinct:,} different values in {len(cells):,} rows)"
        elif kind == "number" and not ((values := as_floats(cells)) % 1).any():
            if _named_as_id(name) and cells.nunique() > 0.9 * len(cells):
                found[name] = "a row id"
            elif values[0] in (0, 1) and (np.diff(values) == 1).all() and not _named_as_axis(name):
                running.append(name)
    # 1, 2, 3, ... with no other input beside it is the x of a curve.
    if running and any(frame[name].nunique() > 1 for name in frame.columns.difference([*found, *running])):
        found |= dict.fromkeys(running, RUNNING)
    return found


def _named_as_id(name: str) -> bool:
    words = name_words(name)
    plain = not name.isdecimal() and " ".join(words) in _ID_NAMES  # a file with no header has such names
    return plain or not _ID_WORDS.isdisjoint(words) or name.endswith(("编号", "序号"))


def _named_as_axis(name: str) -> bool:
    words = {word.removesuffix("s") for word in name_words(name)}
    return not _AXIS_WORDS.isdisjoint(words) or any(word in name for word in ("时间", "年", "月", "天"))
