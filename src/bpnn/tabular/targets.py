"""What a model predicts: a quantity or a class. Each owns its encoding, link, loss and calibration."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from itertools import pairwise
from numbers import Real
from typing import Any, ClassVar, TypeAlias

import numpy as np
import pandas as pd

from bpnn.errors import DataError, SettingError
from bpnn.nn.losses import Loss
from bpnn.support.arrays import Array
from bpnn.support.caching import cached_property
from bpnn.tabular.calibration import best_factors, best_sharpness, error_sizes, has_rare_class
from bpnn.tabular.intervals import Intervals, fit_intervals
from bpnn.tabular.preprocessing.columns import Column, as_floats, as_labels, as_text, kind_of
from bpnn.tabular.preprocessing.features import Feature, with_restored_features, with_stored_features

MOST_CLASSES = 2000
LOG_LINKED = ("poisson", "tweedie", "log")
LOSSES, TWEEDIE_POWER = ("squared_error", "absolute_error", "quantile", *LOG_LINKED), 1.5
FARTHEST = 1e12  # standard deviations; the square of a larger error could overflow float32

HeldOutInputs: TypeAlias = tuple[Sequence[Feature], Array, Array]  # features, the matrix, and the rows' units


@dataclass(frozen=True)
class RegressionTarget:
    """The link is y or, under `LOG_LINKED` losses, log y. The network gives (link - centre) / scale."""

    task: ClassVar[str] = "regression"
    width: ClassVar[int] = 1
    activation: ClassVar[str] = (
        "identity"  # so that members are averaged in the link, and `decode` inverts it
    )
    name: str
    centre: float
    scale: float  # 0 for a constant
    # The sizes of errors on held-out rows, in order. A new row's error is as likely to fall into any one
    # of the stretches that they leave, from below the first to above the last.
    errors: Sequence[float] = ()
    criterion: str = "squared_error"  # one of LOSSES
    quantile: float = 0.5
    has_floor: bool = False  # at zero
    top: float = 0.0  # a log link goes on as a straight line above this, so that no prediction explodes
    intervals: Intervals | None = None  # without them, every row's interval is as wide, from the `errors`

    def __post_init__(self) -> None:
        if not (isinstance(self.name, str) and math.isfinite(self.centre) and 0 <= self.scale < math.inf):
            raise ValueError(f"the target {self.name!r} has an impossible scaling")
        if not all(0 <= a <= b < math.inf for a, b in pairwise([0, *self.errors])):
            raise ValueError(f"the target {self.name!r} has impossible held-out errors")
        if self.intervals and len(self.intervals.scores) != len(self.errors):
            raise ValueError(f"the target {self.name!r} has impossible intervals")
        if self.criterion not in LOSSES or not abs(self.top) < 709:
            raise ValueError(f"the target {self.name!r} has an impossible loss")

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

    def with_loss(self, criterion: str, y: Array, low: float, quantile: float = 0.5) -> "RegressionTarget":
        """`y` are training values, and `low` is the least of them all."""
        if criterion not in LOG_LINKED:
            # A quantity that stays far from zero shows no sign of stopping there. Leaning on it is a sign.
            is_skewed = low >= 0 and (((y - self.centre) / (self.scale or 1.0)) ** 3).mean() > 0.5
            has_floor = bool(0 <= low < self.scale * (1.5 if is_skewed else 0.5))
            return replace(self, criterion=criterion, quantile=quantile, has_floor=has_floor)
        if low < 0 or not y.any() or (low == 0 and criterion == "log"):
            rule = (
                "above 0. Choose tweedie if it has zeros"
                if criterion == "log"
                else "of 0 or more, and some above"
            )
            raise DataError(
                f"The target {self.name!r} has the value {low:g}, but the loss {criterion} needs "
                f"values {rule}."
            )
        logs = np.log(y if criterion == "log" else [self.centre])
        scale = float(logs.std()) if criterion == "log" else 1.0
        top = min(math.ceil(math.log(y.max()) + 0.5), 700)
        return replace(self, centre=float(logs.mean()), scale=scale, criterion=criterion, top=float(top))

    @property
    def loss(self) -> Loss:
        losses = {"absolute_error": Loss("absolute"), "quantile": Loss("quantile", self.quantile)}
        losses |= {"poisson": Loss("poisson"), "tweedie": Loss("tweedie", TWEEDIE_POWER)}
        return losses.get(self.criterion, Loss("squared"))

    validation_loss = loss

    @property
    def loss_in_words(self) -> str:
        return f"quantile {self.quantile:g}" if self.criterion == "quantile" else self.criterion

    @property
    def variance_power(self) -> float:
        """The loss takes the variance to grow as this power of the mean."""
        return {"poisson": 1.0, "tweedie": TWEEDIE_POWER}.get(self.criterion, 0.0)

    def encode(self, cells: pd.Series) -> Array:
        return self.scaled(_without_gaps(cells))

    def scaled(self, y: Array) -> Array:
        """Return the values as the loss takes them."""
        return y * math.exp(-self.centre) if self.variance_power else self.output_for(y)

    def output_for(self, y: Array) -> Array:
        link = np.log(np.maximum(y, 1e-300)) if self.criterion in LOG_LINKED else y
        return (link - self.centre) / (self.scale or 1.0)

    def known_truths(self, cells: pd.Series) -> Array:
        """As `truths`, for rows to train or validate on."""
        with np.errstate(over="ignore"):
            distances = abs(self.scaled(y := _without_gaps(cells)))
        if distances.max() > FARTHEST:
            raise DataError(
                f"The validation rows have the value {cells.iloc[distances.argmax()]} for {self.name!r}, "
                f"whose training values are around {self.centre:.3g}. That is too far off to measure an "
                "error against: correct it, or leave out its row."
            )
        return y

    def truths(self, cells: pd.Series) -> Array:
        """Return the cells in the form that estimates are scored against."""
        return as_floats(cells)

    def as_outputs(self, Y: Array) -> Array:
        return Y.astype(float)

    def decode(self, outputs: Array) -> Array:
        link = self.centre + self.scale * outputs[:, 0]
        if self.criterion in LOG_LINKED:
            return np.exp(np.minimum(link, self.top)) * (1 + np.maximum(link - self.top, 0.0))
        return np.maximum(link, 0.0) if self.has_floor else link

    def with_mean(self, outputs: Array, y: Array, weight: Array | None) -> "RegressionTarget":
        """Under a log link, scale the predictions to the total of y. Means of logarithms fall short."""
        if self.criterion not in LOG_LINKED or not y.any():
            return self
        true, ours = (np.average(each / y.max(), weights=weight) for each in (y, self.decode(outputs)))
        return replace(self, centre=self.centre + math.log(true / ours)) if ours > 0 else self

    def calibrated(
        self, outputs: Array, y: Array, weight: Array, inputs: HeldOutInputs
    ) -> "RegressionTarget":
        (features, matrix, units), own = inputs, self.with_mean(outputs, y, weight)
        errors = y - (predicted := own.decode(outputs))
        intervals = fit_intervals(
            features, matrix, own.output_for(predicted), errors / own._unit(predicted), weight, units
        )
        return replace(own, errors=error_sizes(errors, weight), intervals=intervals)

    def _unit(self, predicted: Array) -> Array | float:
        """Under a log link, errors are measured against the prediction."""
        return np.maximum(predicted, 1e-300) if self.criterion in LOG_LINKED else self.scale or 1.0

    def bounds(
        self, predicted: Array, matrix: Array, remoteness: Array | float, coverage: float
    ) -> tuple[Array, Array]:
        """Return conformal bounds. They widen with the `remoteness` of each row from the training rows."""
        reaches: Any = [margin := self.margin(coverage)] * 2
        if self.intervals:
            score = self.intervals.scores[self._rank(coverage) - 1] * self._unit(predicted)
            reaches = [score * reach for reach in self.intervals.reaches(matrix, self.output_for(predicted))]
        is_log = self.criterion in LOG_LINKED  # whose margin is mostly that of its large values
        least = np.minimum(margin, predicted) if is_log else margin
        below, above = (reach + remoteness * np.maximum(reach, least) for reach in reaches)
        return np.maximum(predicted - below, 0.0 if self.has_floor or is_log else -np.inf), predicted + above

    @property
    def column(self) -> Column:
        """How a table's cells are read for it."""
        return Column(self.name, "number")

    def margin(self, coverage: float) -> float:
        """Return the half-width of a conformal interval that holds this share of new values."""
        rank = self._rank(coverage)
        return self.errors[rank - 1]

    def _rank(self, coverage: float) -> int:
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
        return rank


@dataclass(frozen=True)
class ClassificationTarget:
    """Two classes take one sigmoid unit, the probability of the second; more take a softmax unit each."""

    task: ClassVar[str] = "classification"
    variance_power: ClassVar[float] = 0.0
    loss: ClassVar[Loss] = Loss("cross_entropy")
    # The Brier score: cross-entropy turns up on a few confident misses while accuracy is still rising.
    # But it is blind to a rare class, whose networks are validated by their loss.
    validation_loss: ClassVar[Loss] = Loss("squared")
    name: str
    labels: Sequence[Any]  # in order; all text, all numbers or all booleans
    spellings: Sequence[str]  # the same labels as a file wrote them, such as 01 or TRUE
    sharpness: float = 1.0  # calibration: probabilities are raised to this power, and scaled to sum to 1
    factors: Sequence[float] = ()  # if there are any, each class's power is first multiplied by its own

    def __post_init__(self) -> None:
        plain = all(isinstance(label, str | int | float) for label in self.labels)
        texts = all(isinstance(text, str) for text in (self.name, *self.spellings))
        if not (plain and texts and 2 <= len(set(self.labels)) == len(self.labels) == len(self.spellings)):
            raise ValueError(f"the target {self.name!r} has impossible classes")
        if not all(0 < x < math.inf for x in (self.sharpness, *self.factors)) or len(self.factors) not in (
            0,
            len(self.labels),
        ):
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

    def scaled(self, indices: Array) -> Array:
        return indices.astype(int)

    def known_truths(self, cells: pd.Series) -> Array:
        """As `truths`, for rows to train or validate on."""
        if (indices := self.encode(cells)).min() < 0:
            raise DataError(
                f"The validation rows have the class {str(cells.iloc[indices.argmin()])!r}, which no "
                "training row has. Leave out its rows, or train on some of them."
            )
        return indices

    def as_outputs(self, Y: Array) -> Array:
        return (Y if self.width == 1 else np.arange(self.width) == Y).astype(float)

    def calibrated(self, outputs: Array, y: Array, weight: Array, _: HeldOutInputs) -> "ClassificationTarget":
        probabilities, truth = self.decode(outputs), y.astype(int)
        is_rare = has_rare_class(np.bincount(truth, minlength=len(self.labels)))
        sharpness = best_sharpness(probabilities, truth, weight, with_factors=is_rare)
        factors = (
            best_factors(np.maximum(probabilities, 1e-15) ** sharpness, truth, weight).tolist()
            if is_rare
            else []
        )
        return replace(self, sharpness=sharpness, factors=factors)

    def decode(self, outputs: Array) -> Array:
        """Return the probabilities, (rows, classes)."""
        if self.width == 1:
            second = outputs.clip(0, 1)
            outputs = np.hstack([1 - second, second])
        if self.sharpness != 1:
            outputs = (outputs / outputs.max(axis=1, keepdims=True)) ** self.sharpness
        if self.factors:
            outputs = outputs * self.factors
        return outputs / outputs.sum(axis=1, keepdims=True)


Target: TypeAlias = RegressionTarget | ClassificationTarget
TASKS: dict[str, type[Target]] = {"regression": RegressionTarget, "classification": ClassificationTarget}


def _without_gaps(cells: pd.Series) -> Array:
    y = as_floats(cells)
    if (gaps := np.isnan(y)).any():
        raise DataError(f"The target {cells.name!r} is empty at index {cells.index[gaps][0]}. Drop that row.")
    return y


def store_target(target: Target) -> dict[str, Any]:
    stored = {"task": target.task, **{field.name: getattr(target, field.name) for field in fields(target)}}
    return stored | (
        {"intervals": with_stored_features(stored["intervals"])} if stored.get("intervals") else {}
    )


def restore_target(stored: dict[str, Any]) -> Target:
    if stored["task"] not in TASKS:
        raise ValueError(f"{stored['task']!r} is not a task")
    if stored.get("intervals"):
        stored = stored | {"intervals": Intervals(**with_restored_features(stored["intervals"]))}
    return TASKS[stored["task"]](**{key: value for key, value in stored.items() if key != "task"})
