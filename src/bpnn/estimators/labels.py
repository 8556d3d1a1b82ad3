"""Class labels as the user gave them, in value and in type, and how a model file holds them."""

import datetime as dt
from collections.abc import Callable, Sequence
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from bpnn.errors import DataError
from bpnn.storage.model_file import Description
from bpnn.support.arrays import Array
from bpnn.tabular.targets import ClassificationTarget

PLAIN = (str, int, float, bool)  # JSON keeps these apart
# The others: a label's type, how it becomes a list of plain values, and how it is made again from those.
CODECS: dict[type, tuple[Callable[[Any], list[Any]], Callable[..., Any]]] = {
    bytes: (lambda label: [label.hex()], bytes.fromhex),
    Decimal: (lambda label: [str(label)], Decimal),
    dt.date: (lambda label: [label.isoformat()], dt.date.fromisoformat),
    dt.time: (lambda label: [label.isoformat()], dt.time.fromisoformat),
    pd.Timedelta: (lambda label: [label.isoformat()], pd.Timedelta),
    pd.Timestamp: (lambda t: [t.isoformat(), t.tz and str(t.tz)], lambda t, tz: pd.Timestamp(t, tz=tz)),
    pd.Period: (lambda label: [str(label), label.freqstr], pd.Period),
    pd.Interval: (lambda label: [label.left, label.right, label.closed], pd.Interval),
}


def classes_of(target: ClassificationTarget, cells: pd.Series, originals: pd.Series | None = None) -> Array:
    """Return the user's own value for each class: that in the first of its rows."""
    indices, first_rows = np.unique(target.encode(cells), return_index=True)
    return np.asarray((cells if originals is None else originals).iloc[first_rows[indices >= 0]])


def store_classes(targets: Sequence[ClassificationTarget], classes: Sequence[Array]) -> Description:
    """The values are stored only where a target's own labels do not give them back."""
    dtypes = [own.dtype.name if own.dtype.kind in "biufmM" else "object" for own in classes]
    values = [
        None
        if own.dtype.kind == "M" or _is_same(own.tolist(), target.labels)
        else [*map(store_label, pd.Series(own))]
        for target, own in zip(targets, classes, strict=True)
    ]
    return {"label_types": dtypes, **({"label_values": values} if any(values) else {})}


def restore_classes(targets: Sequence[ClassificationTarget], stored: Description) -> list[Array]:
    """Labels of which nothing more is stored come back as NumPy sees them."""
    nothing, classes = [None] * len(targets), []
    for target, dtype, values in zip(
        targets, stored.get("label_types", nothing), stored.get("label_values", nothing), strict=True
    ):
        labels = np.array([*map(restore_label, values)] if values else target.labels, dtype)
        if labels.dtype.kind not in "biufmMOU" or labels.shape != (len(target.labels),):
            raise ValueError(f"its labels cannot be {labels.shape} of {dtype}")
        classes.append(labels.astype(object) if labels.dtype.kind == "U" else labels)
    return classes


def _is_same(ours: Sequence[Any], theirs: Sequence[Any]) -> bool:
    return all(type(a) is type(b) and a == b for a, b in zip(ours, theirs, strict=True))


def store_label(label: Any) -> Any:
    label = label.item() if isinstance(label, np.generic) else label
    if type(label) in PLAIN or label is None:
        return label
    if type(label) not in CODECS:
        raise DataError(
            f"The class {label!r} is a {type(label).__name__}, which a model file cannot hold. Fit with text "
            "or numbers as labels, or pickle the model."
        )
    return [type(label).__name__, *map(store_label, CODECS[type(label)][0](label))]


def restore_label(stored: Any) -> Any:
    if not isinstance(stored, list):
        return stored
    makers = {kind.__name__: make for kind, (_, make) in CODECS.items()}
    return makers[stored[0]](*map(restore_label, stored[1:]))
