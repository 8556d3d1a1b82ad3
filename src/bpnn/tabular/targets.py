"""What a model predicts: a quantity or a class. Each owns its encoding, link, loss and calibration."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from itertools import pairwise
from numbers import Real
from typing import Any, ClassVar, TypeAlias

import numpy as np
import pandas as pd

from bpnn.errors import DataError, SettingError
from bpnn.nn.losses import Loss
from bpnn.support.arrays import Array
from bpnn.support.caching import cached_property
from bpnn.tabular.calibration import best_sharpness, error_sizes
from bpnn.tabular.preprocessing.columns import Column, as_floats, as_labels, as_text, kind_of

MOST_CLASSES = 2000
FARTHEST = 1e12  # standard deviations; the square of a larger error could overflow float32


@dataclass(frozen=True)
class RegressionTarget:
    """The network learns (y - centre) / scale."""

    task: ClassVar[str] = "regression"
    width: ClassVar[int] = 1
    activation: ClassVar[str] = "identity"  # of the output layer: the inverse of the link
    loss: ClassVar[Loss] = Loss("squared")
    validation_loss: ClassVar[Loss] = loss
    name: str
    centre: float
    scale: float  # 0 for a constant
    # The sizes of errors on held-out rows, in order. A new row's error is as likely to fall into any one
    # of the stretches that they leave, from below the first to above the last.
    errors: Sequence[float] = ()

    def __post_init__(self) -> None:
        if not (isinstance(self.name, str) and math.isfinite(self.centre) and 0 <= self.scale < math.inf):
            raise ValueError(f"the target {self.name!r} has an impossible scaling")
        if not all(0 <= a <= b < math.inf for a, b in pairwise([0, *self.errors])):
            raise ValueError(f"the target {self.name!r} has impossible held-out errors")

    @classmethod
    def learn(cls, cells: pd.Series) -> "RegressionTarget":
        y = _without_gaps(cells)
        if y.min() == y.max():
            return cls(str(cells.name), float(y[0]), 0.0)
        size = np.abs(y).max()  # divided out, so that no square overflows or vanishes
        return cls(str(cells.name), float(size * (y / size).mean()), float(size * (y / size).std()))

    @classmethod
    def pooled(cls, parts: Sequence[tuple[int, "RegressionTarget"]]) -> "RegressionTarget":
        """Return what `learn` would give for the rows of all the parts, from each one's count and result."""
        counts, centres, scales = np.array([(count, part.centre, part.scale) for count, part in parts]).T
        if not scales.any() and centres.min() == centres.max():
            return parts[0][1]
        size = max(np.abs(centres).max(), scales.max())
        centre = np.average(centres / size, weights=counts)
        variance = np.average((scales / size) ** 2 + (centres / size - centre) ** 2, weights=counts)
        return cls(parts[0][1].name, float(size * centre), float(size * np.sqrt(variance)))

    def encode(self, cells: pd.Series) -> Array:
        return (_without_gaps(cells) - self.centre) / (self.scale or 1.0)

    def encode_known(self, cells: pd.Series) -> Array:
        """As `encode`, for rows to train or validate on."""
        with np.errstate(over="ignore"):
            y = self.encode(cells)
        if abs(y).max() > FARTHEST:
            raise DataError(
                f"The validation rows have the value {cells.iloc[abs(y).argmax()]} for {self.name!r}, whose "
                f"training values are around {self.centre:.3g}. That is too far off to measure an error "
                "against: correct it, or leave out its row."
            )
        return y

    def truths(self, cells: pd.Series) -> Array:
        """Return the cells in the form that estimates are scored against."""
        return as_floats(cells)

    def as_outputs(self, Y: Array) -> Array:
        return Y.astype(float)

    def decode(self, outputs: Array) -> Array:
        return self.centre + self.scale * outputs[:, 0]

    def calibrated(self, outputs: Array, y: Array, weight: Array) -> "RegressionTarget":
        return replace(self, errors=error_sizes(self.scale * (outputs[:, 0] - y), weight))

    @property
    def column(self) -> Column:
        """How a table's cells are read for it."""
        return Column(self.name, "number")

    def margin(self, coverage: float) -> float:
        """Return the half-width of a conformal interval that holds this share of new values."""
        if not (isinstance(coverage, Real) and 0 < coverage < 1):
            raise SettingError(f"The coverage must be above 0 and below 1, such as 0.9; got {coverage!r}.")
        if not (count := len(self.errors)):
            raise SettingError(
                f"No rows were held out in training {self.name!r}, so the size of its errors is unknown. "
                "Train the default model on 10 rows or more."
            )
        rank = max(1, math.ceil(coverage * (count + 1) - 1e-9))
        if rank > count:
            most = math.floor(1e4 * count / (count + 1)) / 1e4
            raise SettingError(
                f"The {count:,} held-out errors of {self.name!r} support a coverage of at most {most:g}; "
                f"got {coverage:g}. Ask for less."
            )
        return self.errors[rank - 1]


@dataclass(frozen=True)
class ClassificationTarget:
    """Two classes take one sigmoid unit, the probability of the second; more take a softmax unit each."""

    task: ClassVar[str] = "classification"
    loss: ClassVar[Loss] = Loss("cross_entropy")
    # The Brier score: cross-entropy turns up on a few confident misses while accuracy is still rising.
    validation_loss: ClassVar[Loss] = Loss("squared")
    name: str
    labels: Sequence[Any]  # in order; all text, all numbers or all booleans
    spellings: Sequence[str]  # the same labels as a file wrote them, such as 01 or TRUE
    sharpness: float = 1.0  # calibration: probabilities are raised to this power, and scaled to sum to 1

    def __post_init__(self) -> None:
        plain = all(isinstance(label, str | int | float) for label in self.labels)
        texts = all(isinstance(text, str) for text in (self.name, *self.spellings))
        if not (plain and texts and 2 <= len(set(self.labels)) == len(self.labels) == len(self.spellings)):
            raise ValueError(f"the target {self.name!r} has impossible classes")
        if not 0 < self.sharpness < math.inf:
            raise ValueError(f"the target {self.name!r} has an impossible calibration")

    @classmethod
    def learn(
        cls, cells: pd.Series, spellings: Mapping[tuple[str, str], str] | None = None
    ) -> "ClassificationTarget":
        """`spellings` are a file's, by target and label."""
        values = pd.Series(cells.unique().tolist())  # a category's own type, and no unused category
        if kind_of(values) == "number":
            labels: list[Any] = [int(v) if v % 1 == 0 else float(v) for v in sorted(values.tolist())]
        else:
            values = values.sort_values(key=as_labels)
            with suppress(TypeError):  # scikit-learn's metrics expect the classes in their own order
                values = values.sort_values()
            labels = (values if values.dtype == bool else as_labels(values)).unique().tolist()
        if len(labels) < 2:
            raise DataError(f"The target {cells.name!r} has one class, {labels[0]!r}. It needs two or more.")
        if len(labels) > MOST_CLASSES:
            raise DataError(
                f"The target {cells.name!r} has {len(labels):,} classes; the limit is {MOST_CLASSES:,}. "
                "Choose another target, or regression if it is a quantity."
            )
        spelled = [(spellings or {}).get((str(cells.name), str(label)), str(label)) for label in labels]
        return cls(
            str(cells.name), labels, spelled if len(set(spelled)) == len(labels) else [*map(str, labels)]
        )

    @property
    def width(self) -> int:
        return 1 if len(self.labels) == 2 else len(self.labels)

    @property
    def activation(self) -> str:
        return "sigmoid" if self.width == 1 else "softmax"

    @property
    def column(self) -> Column:
        return self.levels if isinstance(self.labels[0], str | bool) else Column(self.name, "number")

    @cached_property
    def levels(self) -> Column:
        """The labels as the levels of a text column."""
        return Column(self.name, "text", [as_text(label) for label in self.labels])

    def encode(self, cells: pd.Series) -> Array:
        """Return each cell's index in `labels`, or -1."""
        return np.nan_to_num(self.levels.codes(cells), nan=-1).astype(int)

    truths = encode

    def encode_known(self, cells: pd.Series) -> Array:
        """As `encode`, for rows to train or validate on."""
        if (indices := self.encode(cells)).min() < 0:
            raise DataError(
                f"The validation rows have the class {str(cells.iloc[indices.argmin()])!r}, which no "
                "training row has. Leave out its rows, or train on some of them."
            )
        return indices

    def as_outputs(self, Y: Array) -> Array:
        return (Y if self.width == 1 else np.arange(self.width) == Y).astype(float)

    def calibrated(self, outputs: Array, y: Array, weight: Array) -> "ClassificationTarget":
        return replace(self, sharpness=best_sharpness(self.decode(outputs), y, weight))

    def decode(self, outputs: Array) -> Array:
        """Return the probabilities, (rows, classes)."""
        if self.width == 1:
            second = outputs.clip(0, 1)
            outputs = np.hstack([1 - second, second])
        if self.sharpness != 1:
            outputs = (outputs / outputs.max(axis=1, keepdims=True)) ** self.sharpness
        return outputs / outputs.sum(axis=1, keepdims=True)


Target: TypeAlias = RegressionTarget | ClassificationTarget
TASKS: dict[str, type[Target]] = {"regression": RegressionTarget, "classification": ClassificationTarget}


def _without_gaps(cells: pd.Series) -> Array:
    y = as_floats(cells)
    if (gaps := np.isnan(y)).any():
        raise DataError(f"The target {cells.name!r} is empty at index {cells.index[gaps][0]}. Drop that row.")
    return y


def store_target(target: Target) -> dict[str, Any]:
    return {"task": target.task, **asdict(target)}


def restore_target(stored: dict[str, Any]) -> Target:
    if stored["task"] not in TASKS:
        raise ValueError(f"{stored['task']!r} is not a task")
    return TASKS[stored["task"]](**{key: value for key, value in stored.items() if key != "task"})
