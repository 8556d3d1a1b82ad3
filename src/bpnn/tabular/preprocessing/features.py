"""A network's inputs, each computed from one column of `columns.as_matrix`. A feature is plain data."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from itertools import pairwise
from typing import Any, ClassVar, TypeAlias, get_args

import numpy as np
from numpy.typing import DTypeLike

from bpnn.support.arrays import Array

FARTHEST = 1e300  # z is cut off here, so that even a division that overflows gives a finite input


@dataclass(frozen=True)
class Scaled:
    """z = (x - centre) / scale, or 0 for a gap. Past `low` and `high` it grows as a logarithm."""

    type: ClassVar[str] = "scaled"
    width: ClassVar[int] = 1
    column: int
    centre: float
    scale: float
    low: float
    high: float

    def __post_init__(self) -> None:
        _require(self, self.scale > 0 and self.low < self.high, self.centre, self.scale, self.low, self.high)

    def encode(self, x: Array) -> Array:
        with np.errstate(over="ignore"):
            z = np.where(np.isnan(x), 0.0, (x - self.centre) / self.scale).clip(-FARTHEST, FARTHEST)
        inner = z.clip(self.low, self.high)
        return (inner + np.copysign(np.log1p(np.abs(z - inner)), z - inner))[:, None]


@dataclass(frozen=True)
class Clipped(Scaled):
    """As a scaled input, of x clipped to the range from `least` to `most`."""

    type: ClassVar[str] = "clipped"
    least: float
    most: float

    def __post_init__(self) -> None:
        super().__post_init__()
        _require(self, self.least <= self.most, self.least, self.most)

    def encode(self, x: Array) -> Array:
        return super().encode(np.where(np.isnan(x), self.centre, x.clip(self.least, self.most)))


@dataclass(frozen=True)
class MissingIndicator:
    """1 for a gap, else 0."""

    type: ClassVar[str] = "gap"
    width: ClassVar[int] = 1
    column: int

    def encode(self, x: Array) -> Array:
        return np.isnan(x)[:, None]


@dataclass(frozen=True)
class OneHot:
    """One input a level. A gap or an unlisted level gets `shares`, which makes it the average level."""

    type: ClassVar[str] = "one_hot"
    column: int
    shares: Sequence[float]

    def __post_init__(self) -> None:
        _require(self, len(self.shares) > 0, *self.shares)

    @property
    def width(self) -> int:
        return len(self.shares)

    def encode(self, x: Array) -> Array:
        return np.where(x[:, None] >= 0, x[:, None] == np.arange(self.width), self.shares)


@dataclass(frozen=True)
class Signature:
    """scale · cos(frequency · x) for the levels from `first` on, else zeros. Few inputs tell many apart."""

    type: ClassVar[str] = "signature"
    column: int
    first: int
    frequencies: Sequence[float]
    scale: float

    def __post_init__(self) -> None:
        _require(self, self.width > 0, self.first, *self.frequencies, self.scale)

    @property
    def width(self) -> int:
        return len(self.frequencies)

    def encode(self, x: Array) -> Array:
        return np.where(x[:, None] >= self.first, self.scale * np.cos(x[:, None] * self.frequencies), 0.0)


@dataclass(frozen=True)
class Cycle:
    """The sine and cosine of 2π x / period, or two zeros for a gap."""

    type: ClassVar[str] = "cycle"
    width: ClassVar[int] = 2
    column: int
    period: float

    def __post_init__(self) -> None:
        _require(self, self.period > 0, self.period)

    def encode(self, x: Array) -> Array:
        angle = 2 * np.pi * x / self.period
        return np.nan_to_num(np.column_stack([np.sin(angle), np.cos(angle)]))


@dataclass(frozen=True)
class Rank:
    """scale · (x's position among the knots - centre), or 0 for a gap. Evens out a skewed column."""

    type: ClassVar[str] = "rank"
    width: ClassVar[int] = 1
    column: int
    knots: Sequence[float]
    centre: float
    scale: float

    def __post_init__(self) -> None:
        _require(self, _are_knots(self.knots), self.centre, self.scale)

    def encode(self, x: Array) -> Array:
        return np.nan_to_num(self.scale * (position(x, self.knots) - self.centre))[:, None]


@dataclass(frozen=True)
class Ramps:
    """One input for each stretch between knots, which rises by `scale` across it; zeros for a gap.

    The piecewise-linear encoding of Gorishniy, Rubachev and Babenko (2022), less its `centres`.
    """

    type: ClassVar[str] = "ramps"
    column: int
    knots: Sequence[float]
    centres: Sequence[float]
    scale: float

    def __post_init__(self) -> None:
        _require(
            self, _are_knots(self.knots) and len(self.knots) == self.width + 1, *self.centres, self.scale
        )

    @property
    def width(self) -> int:
        return len(self.centres)

    def encode(self, x: Array) -> Array:
        ramps = (position(x, self.knots)[:, None] - np.arange(self.width)).clip(0, 1)
        ramps = self.scale * (ramps - self.centres)
        ramps[np.isnan(x)] = 0.0
        return ramps


Feature: TypeAlias = Scaled | Clipped | MissingIndicator | OneHot | Signature | Cycle | Rank | Ramps
_TYPES: dict[str, type[Feature]] = {kind.type: kind for kind in get_args(Feature)}


def position(x: Array, knots: Sequence[float]) -> Array:
    """Return j at knot j, a straight line between knots, and the end's value beyond them. NaN stays."""
    # Exports trace this code, and can follow np.interp. Its slope overflows between denormal knots.
    return np.minimum(np.interp(x, knots, np.arange(len(knots))), len(knots) - 1)


def width_of(features: Sequence[Feature]) -> int:
    return sum(feature.width for feature in features)


def row_blocks(n_rows: int, width: int) -> list[slice]:
    """Cut rows into blocks of a few million values, so that temporaries stay small."""
    step = max(256, 4_000_000 // max(width, 1))
    return [slice(start, start + step) for start in range(0, n_rows, step)]


def encode(features: Sequence[Feature], matrix: Array, dtype: DTypeLike) -> Array:
    """Return the network's inputs, (rows, width). The arithmetic is float64 whatever the dtype."""
    X = np.empty((len(matrix), width_of(features)), dtype)
    for rows in row_blocks(*X.shape):
        start = 0
        for feature in features:
            X[rows, start : start + feature.width] = feature.encode(matrix[rows, feature.column])
            start += feature.width
    return X


def store_feature(feature: Feature) -> dict[str, Any]:
    return {"type": feature.type, **asdict(feature)}


def restore_feature(stored: dict[str, Any]) -> Feature:
    if stored["type"] not in _TYPES:
        raise ValueError(f"{stored['type']!r} is not a type of feature")
    return _TYPES[stored["type"]](**{key: value for key, value in stored.items() if key != "type"})


def with_stored_features(owner: Any) -> dict[str, Any]:
    """Return the fields of a dataclass that has `features`, as a model file holds them."""
    return vars(owner) | {"features": [store_feature(feature) for feature in owner.features]}


def with_restored_features(stored: dict[str, Any]) -> dict[str, Any]:
    return stored | {"features": [restore_feature(feature) for feature in stored["features"]]}


def _are_knots(knots: Sequence[float]) -> bool:
    return len(knots) > 1 and all(-FARTHEST <= a < b <= FARTHEST for a, b in pairwise(knots))


def _require(feature: Feature, condition: bool, *numbers: float) -> None:
    if not condition or not all(map(math.isfinite, numbers)):
        raise ValueError(f"the {feature.type} feature of column {feature.column} has impossible values")
