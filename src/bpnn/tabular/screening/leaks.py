"""Inputs that give the target away. A model that leans on one looks better than it can be in use."""

import re
from collections.abc import Collection, Iterator

import numpy as np
import pandas as pd

from bpnn.tabular.additive import some_rows
from bpnn.tabular.dataset import Dataset
from bpnn.tabular.preprocessing.columns import as_floats, kind_of, name_words

_PREDICTION = re.compile("predict(ed|ions?)?|preds?|ypred|fitted|y?hat")
_BESIDE_ONE = ("probability", "proba", "prob", "residual", "resid", "lower", "upper")
FEWEST_ROWS = 20


def predictions_of(target: str, names: Collection[str]) -> list[str]:
    """Return the columns named as a model's outputs for the target are: y_predict, predicted_y, y预测值.

    Names such as lower_y count only beside one of those.
    """
    own, numbers = _words(target), set(re.findall(r"\d+", target))
    found = [
        name
        for name in names
        if own
        and own <= _words(name)
        and numbers <= set(re.findall(r"\d+", name))
        and any(map(_PREDICTION.fullmatch, _words(name) - own))
    ]
    beside = re.compile(f"({'|'.join(_BESIDE_ONE)})_{re.escape(target)}(_.*)?")
    return found and [*found, *filter(beside.fullmatch, names)]


def _words(name: str) -> set[str]:
    return set(name_words(re.sub("(预测|拟合)值?", " pred ", name)))


def earlier_predictions(dataset: Dataset) -> dict[str, str]:
    """Return the inputs that look like an earlier model's output, each with the reason to leave it out."""
    found, inputs = {}, dataset.inputs
    inputs = [n for n in inputs if n.startswith(_BESIDE_ONE) or any(map(_PREDICTION.fullmatch, _words(n)))]
    bare = [name for name in inputs if all(map(_PREDICTION.fullmatch, _words(name) - {"y", "value"}))]
    frame = dataset.frame.iloc[some_rows(len(dataset.frame) if inputs else 0)]
    for target in dataset.tasks:
        for name in (*predictions_of(target, inputs), *bare):
            if name.startswith(_BESIDE_ONE) or _agreement(frame[name], frame[target]) > 0.3:
                found[name] = f"it looks like an earlier prediction of {target!r}"
    return found


def twins(dataset: Dataset) -> Iterator[str]:
    """Name each input that is a target in other words."""
    frame = dataset.frame.iloc[some_rows(len(dataset.frame), 1000)]
    for target in dataset.tasks if len(frame) >= FEWEST_ROWS and dataset.inputs[1:] else ():
        follows = _determines if frame[target].nunique() <= len(frame) / 4 else _rise_together
        found = [name for name in dataset.inputs if follows(frame[name], frame[target])]
        # Where every row has many copies, most inputs pair off with the target.
        for name in found if len(found) < max(len(dataset.inputs) / 2, 2) else ():
            yield (
                f"The input {name!r} gives the target {target!r} away: it says the same in other words. "
                "Unless it is known before the target is, the figures flatter the model: leave it out."
            )


def _rise_together(cells: pd.Series, target: pd.Series) -> bool:
    """Or one falls as the other rises. Either may be rounded."""
    if not kind_of(cells) == kind_of(target) == "number":
        return False
    x, y = as_floats(cells), as_floats(target)
    x, y = x[~np.isnan(x)], y[~np.isnan(x)]
    for own in (x[np.lexsort([x, y])], -x[np.lexsort([-x, y])]):
        if (own[1:] >= own[:-1]).all() and np.count_nonzero(own[1:] > own[:-1]) >= FEWEST_ROWS - 1:
            return True
    return False


def _determines(cells: pd.Series, target: pd.Series) -> bool:
    """The input may have a few levels for each of the target's."""
    ours, theirs = cells.factorize(use_na_sentinel=False)[0], target.factorize()[0]
    is_coarse = ours.max() == theirs.max() or ours.max() < min(len(ours) / 10, 4 * (theirs.max() + 1))
    return bool(theirs.any() and is_coarse and len(np.unique(ours * len(ours) + theirs)) == ours.max() + 1)


def _agreement(cells: pd.Series, target: pd.Series) -> float:
    if kind_of(cells) == kind_of(target) == "number":
        with np.errstate(all="ignore"):
            return abs(pd.Series(as_floats(cells)).rank().corr(pd.Series(as_floats(target)).rank()))
    return 1.0 if kind_of(cells) == "number" else float((cells.astype("str") == target.astype("str")).mean())
