"""What a model computes for one row, as a graph of vectors. Six kinds of step are enough for any model."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from itertools import accumulate
from typing import Literal

import numpy as np

from bpnn.exporting.expressions import Expression, Function, Op
from bpnn.support.arrays import Array


@dataclass(eq=False, repr=False)
class Vector:
    size: int
    sources: Sequence["Vector"] = ()
    _: KW_ONLY
    name: str = ""  # equations and sheets show only the named ones, and fold the others into them
    title: str = ""
    precise: bool = False  # float32 would not do, as raw values may have large offsets


class Input(Vector):
    pass


@dataclass(eq=False, repr=False, kw_only=True)
class ConstantVector(Vector):
    values: Array


@dataclass(eq=False, repr=False, kw_only=True)
class Affine(Vector):
    """source · weights + biases"""

    weights: Array  # (units in, units out)
    biases: Array


@dataclass(eq=False, repr=False, kw_only=True)
class Map(Vector):
    """A function of its sources, unit by unit. A source of size 1 serves every unit."""

    function: Function


@dataclass(eq=False, repr=False, kw_only=True)
class Take(Vector):
    indices: Array

    @property
    def span(self) -> range | None:
        """The indices, if they follow one another."""
        first = int(self.indices[0])
        return range(first, first + self.size) if (np.diff(self.indices) == 1).all() else None


class Join(Vector):
    """Its sources, end to end."""


@dataclass(eq=False, repr=False, kw_only=True)
class Total(Vector):
    """Cut the source into pieces of `size`, and combine those unit by unit."""

    operation: Literal["add", "maximum"]


@dataclass(frozen=True, slots=True)
class Unit:
    vector: Vector
    index: int


def constant(values: Array) -> ConstantVector:
    return ConstantVector(values.size, values=values.ravel())


def apply(function: Function, *sources: Vector, precise: bool = False) -> Map:
    return Map(max(source.size for source in sources), sources, function=function, precise=precise)


def take(source: Vector, indices: Sequence[int] | Array) -> Vector:
    if np.array_equal(indices, np.arange(source.size)):
        return source
    return Take(len(indices), [source], indices=np.asarray(indices), precise=source.precise)


def join(sources: Sequence[Vector]) -> Vector:
    if len(sources) == 1:
        return sources[0]
    return Join(sum(each.size for each in sources), sources, precise=any(each.precise for each in sources))


def pick(units: Sequence[Unit]) -> Vector:
    sources = list(dict.fromkeys(unit.vector for unit in units))
    starts = dict(zip(sources, accumulate((source.size for source in sources), initial=0), strict=False))
    return take(join(sources), [starts[unit.vector] + unit.index for unit in units])


def titled(vector: Vector, name: str, title: str = "") -> Vector:
    """Name a vector, or a copy of it if it has a name already."""
    if vector.name:
        vector = Take(vector.size, [vector], indices=np.arange(vector.size), precise=vector.precise)
    vector.name, vector.title = name, title
    return vector


class SortedGraph:
    """The steps that lead to a result, in order, with a distinct name for everything in them."""

    def __init__(self, result: Vector) -> None:
        self.steps: list[Vector] = []  # no Input and no ConstantVector
        self.names: dict[Vector, str] = {}
        self.helpers: dict[Function, str] = {}
        self.tables: dict[object, tuple[str, Array]] = {}  # the arrays that source code must hold, named
        self._taken = Counter[str]()
        self._visit(result)

    def table(self, values: Array, name: str) -> str:
        """Return the name under which `tables` holds these values."""
        key = (values.dtype.str, values.shape, values.tobytes())
        if key not in self.tables:
            self.tables[key] = self._distinct(name), values
        return self.tables[key][0]

    def layer_tables(self, step: Affine) -> tuple[str, str]:
        name = self.names[step]
        return self.table(step.weights, f"W_{name}"), self.table(step.biases, f"b_{name}")

    def arguments(self, step: Map) -> Iterator[tuple[Vector, Expression]]:
        """Yield each source with its name or, for a single constant, its value."""
        for parameter, source in zip(step.function.parameters, step.sources, strict=True):
            if not isinstance(source, ConstantVector):
                yield source, self.names[source]
            elif source.size == 1:
                yield source, float(source.values[0])
            else:
                yield source, self.table(source.values, f"{parameter}_{self.names[step]}")

    def call(self, function: Function, arguments: Sequence[Expression]) -> Expression:
        return Op(self.helpers[function], tuple(arguments)) if function.name else function(*arguments)

    def _visit(self, vector: Vector) -> None:
        if vector in self.names or isinstance(vector, ConstantVector):
            return
        for source in vector.sources:
            self._visit(source)
        self.names[vector] = self._distinct(vector.name or f"v{len(self.steps) + 1}")
        if isinstance(vector, Map) and vector.function.name and vector.function not in self.helpers:
            self.helpers[vector.function] = self._distinct(vector.function.name)
        if not isinstance(vector, Input):
            self.steps.append(vector)

    def _distinct(self, name: str) -> str:
        self._taken[name] += 1
        return name if self._taken[name] == 1 else f"{name}_{self._taken[name]}"
