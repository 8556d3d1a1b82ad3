"""How good predictions are, in the targets' own units. A figure that is undefined on the rows is None."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from bpnn.support.arrays import Array
from bpnn.tabular.model import TableModel
from bpnn.tabular.targets import ClassificationTarget, Target

Metrics: TypeAlias = dict[str, Any]

LEAST_PROBABILITY = 1e-15  # keeps the log loss finite
MOST_RANKED = 2_000_000  # probabilities that are held for an exact AUC; of more, a histogram is kept
_MOST_BINS, _WIDEST_ODDS = 2**16, 40.0  # of that histogram, in log odds
_AVERAGED = ("r2", "r", "rmse", "mae", "mape", "accuracy", "auc", "log_loss")


def measure(model: TableModel, frames: Iterable[pd.DataFrame]) -> Metrics:
    """Return each target's figures under "targets", and their means, in bounded memory. There must be a row.

    Every figure is exact but the AUC of more than MOST_RANKED probabilities. There, those that share one of
    up to 65,536 bins count as tied.
    """
    totals: list[Any] = []
    for frame in frames:
        if len(frame):
            sums = list(map(_sums_of, truths_of(model.targets, frame), model.estimates(frame)))
            totals = [a.joined(b) for a, b in zip(totals, sums, strict=True)] if totals else sums
    return _figures(model.targets, totals)


def truths_of(targets: Sequence[Target], frame: pd.DataFrame) -> list[Array]:
    """Return each target's values, or its class indices with -1 for a class that it does not know."""
    return [target.truths(frame[target.name]) for target in targets]


def metrics_of(targets: Sequence[Target], truths: Sequence[Array], estimates: Sequence[Array]) -> Metrics:
    return _figures(targets, list(map(_sums_of, truths, estimates)))


def _sums_of(truth: Array, estimate: Array) -> "ValueSums | ClassSums":
    return (ClassSums if estimate.ndim == 2 else ValueSums).of(truth, estimate)


def _figures(targets: Sequence[Target], totals: Sequence[Any]) -> Metrics:
    by_target = {
        target.name: sums.figures(target.spellings)
        if isinstance(target, ClassificationTarget)
        else sums.figures()
        for target, sums in zip(targets, totals, strict=True)
    }
    means = {}
    for key in _AVERAGED:
        if values := [figures[key] for figures in by_target.values() if key in figures]:
            means[key] = None if None in values else sum(values) / len(values)
    return {"rows": totals[0].n_rows, **means, "targets": by_target}


def error_of(truth: Array, estimate: Array) -> float:
    """Return the RMSE of values, (rows,), or the log loss of probabilities, (rows, classes)."""
    if estimate.ndim == 2:
        given = np.where(truth >= 0, estimate[np.arange(len(truth)), truth], 0.0)
        return float(-np.log(np.maximum(given, LEAST_PROBABILITY)).mean()) + 0.0  # not -0.0
    size = max(np.abs(truth).max(), np.abs(estimate).max()) or 1.0  # so that no square overflows
    return float(size * np.sqrt(((estimate / size - truth / size) ** 2).mean()))


@dataclass(frozen=True)
class ValueSums:
    """What a quantity's figures are made from. Pairs are of the true values and the predicted ones."""

    n_rows: int
    size: float  # the unit of the means and sums, so that no square overflows
    lows: Array
    highs: Array
    means: Array
    scatter: Array  # (2, 2): the sums of products about the means
    squared_error: float
    absolute_error: float
    relative_error: float | None  # undefined if a true value is 0

    @classmethod
    def of(cls, truth: Array, predicted: Array) -> "ValueSums":
        pair = np.array([truth, predicted], float)
        lows, highs, size = pair.min(axis=1), pair.max(axis=1), float(np.abs(pair).max())
        pair /= size or 1.0
        errors, means = np.abs(pair[1] - pair[0]), pair.mean(axis=1)
        relative = float((errors / np.abs(pair[0])).sum()) if pair[0].all() else None
        pair -= means[:, None]
        scatter = (pair[:, None] * pair).sum(axis=2)
        return cls(len(truth), size, lows, highs, means, scatter, (errors**2).sum(), errors.sum(), relative)

    def joined(self, other: "ValueSums") -> "ValueSums":
        a, b = (sums._in_units(max(self.size, other.size)) for sums in (self, other))
        n_rows, step = a.n_rows + b.n_rows, b.means - a.means
        return ValueSums(
            n_rows,
            a.size,
            np.minimum(a.lows, b.lows),
            np.maximum(a.highs, b.highs),
            a.means + step * (b.n_rows / n_rows),
            a.scatter + b.scatter + np.outer(step, step) * (a.n_rows * b.n_rows / n_rows),
            a.squared_error + b.squared_error,
            a.absolute_error + b.absolute_error,
            None
            if a.relative_error is None or b.relative_error is None
            else a.relative_error + b.relative_error,
        )

    def _in_units(self, size: float) -> "ValueSums":
        ratio = self.size / (size or 1.0)
        return replace(
            self,
            size=size,
            means=self.means * ratio,
            scatter=self.scatter * ratio**2,
            squared_error=self.squared_error * ratio**2,
            absolute_error=self.absolute_error * ratio,
        )

    def figures(self) -> Metrics:
        """MAPE is a fraction."""
        spreads = np.sqrt(self.scatter.diagonal())
        varies = (self.lows < self.highs) & (spreads > 0)
        return {
            "r2": float(1 - self.squared_error / self.scatter[0, 0]) if varies[0] else None,
            "r": float(np.clip(self.scatter[0, 1] / spreads[0] / spreads[1], -1, 1))
            if varies.all()
            else None,
            "rmse": float(self.size * np.sqrt(self.squared_error / self.n_rows)),
            "mae": float(self.size * (self.absolute_error / self.n_rows)),
            "mape": None if self.relative_error is None else self.relative_error / self.n_rows,
        }


class ClassSums(NamedTuple):
    """What the figures of a target's classes are made from."""

    n_rows: int
    counts: Array  # (3, classes): the rows that are of each, that were called so, and both
    loss: float
    rows: list[tuple[Array, Array]]  # truths and probabilities that are not in the histogram
    histogram: Array | None = None  # (classes, 2, bins): each class's probability, on other rows and its own

    @classmethod
    def of(cls, truth: Array, probabilities: Array) -> "ClassSums":
        """`truth` holds class indices; -1 is a class unknown to the model, which counts as a miss."""
        called = probabilities.argmax(axis=1)
        kinds = (truth[truth >= 0], called, called[called == truth])
        counts = np.array([np.bincount(rows, minlength=probabilities.shape[1]) for rows in kinds])
        return cls(len(truth), counts, len(truth) * error_of(truth, probabilities), [(truth, probabilities)])

    def joined(self, other: "ClassSums") -> "ClassSums":
        rows = self.rows + other.rows
        histograms = [sums.histogram for sums in (self, other) if sums.histogram is not None]
        if histograms or sum(probabilities.size for _, probabilities in rows) > MOST_RANKED:
            histogram = sum(histograms) + _histogram(rows) if rows else np.sum(histograms, axis=0)
            rows, histograms = [], [histogram]
        return ClassSums(
            self.n_rows + other.n_rows, self.counts + other.counts, self.loss + other.loss, rows, *histograms
        )

    def figures(self, labels: Sequence[str]) -> Metrics:
        """AUC is the mean over the classes present of each against the rest."""
        classes = {
            label: {
                "rows": n_actual,
                "precision": _ratio(hits, n_called),
                "recall": _ratio(hits, n_actual),
                "f1": _ratio(2 * hits, n_actual + n_called),
            }
            for label, (n_actual, n_called, hits) in zip(labels, self.counts.T.tolist(), strict=True)
        }
        present = np.flatnonzero((self.counts[0] > 0) & (self.counts[0] < self.n_rows)).tolist()
        return {
            "accuracy": float(self.counts[2].sum() / self.n_rows),
            "auc": float(np.mean([_area(*self._ranked(index)) for index in present])) if present else None,
            "log_loss": self.loss / self.n_rows,
            "classes": classes,
        }

    def _ranked(self, index: int) -> Array:
        """Count the other rows and the class's own at each of its probabilities, from the lowest."""
        if self.histogram is not None:
            return self.histogram[index]
        actual = np.concatenate([truth == index for truth, _ in self.rows])
        values, ranks = np.unique(np.concatenate([p[:, index] for _, p in self.rows]), return_inverse=True)
        return np.array([np.bincount(ranks[rows], minlength=len(values)) for rows in (~actual, actual)])


def _histogram(rows: Sequence[tuple[Array, Array]]) -> Array:
    n_classes = rows[0][1].shape[1]
    n_bins = min(_MOST_BINS, MOST_RANKED // n_classes)
    counts = np.zeros((n_classes, 2 * n_bins), np.int64)
    for truth, probabilities in rows:
        for index, p in enumerate(probabilities.T):
            with np.errstate(divide="ignore", invalid="ignore"):
                odds = np.nan_to_num(np.log(p) - np.log1p(-p)).clip(-_WIDEST_ODDS, _WIDEST_ODDS)
            bins = ((odds / _WIDEST_ODDS + 1) / 2 * (n_bins - 1)).astype(np.int64)
            counts[index] += np.bincount(bins + n_bins * (truth == index), minlength=2 * n_bins)
    return counts.reshape(n_classes, 2, n_bins)


def _area(others: Array, own: Array) -> float:
    """Return the share of pairs in which the class's own row is the more probable. A tie counts half."""
    return float((own * (np.cumsum(others) - others / 2)).sum() / own.sum() / others.sum())


def _ratio(part: int, whole: int) -> float | None:
    return part / whole if whole else None
