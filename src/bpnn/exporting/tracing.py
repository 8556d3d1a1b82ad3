"""Running the model's own NumPy code on symbols, so that no formula is typed again for an export.

A `Traced` array holds an expression in each cell, and NumPy hands it every operation on it. `gather` then
finds the cells that differ only in their numbers, and makes one step of each such group.
"""

import copy
import dataclasses
import inspect
import math
from collections.abc import Callable, Iterable, Sequence
from functools import partial, partialmethod
from typing import Any, Literal, TypeVar

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from bpnn.exporting.expressions import (
    CONDITIONS,
    PRIMITIVES,
    Expression,
    Function,
    Op,
    operations,
    substitute,
)
from bpnn.exporting.steps import Map, Total, Unit, Vector, apply, constant, pick, take, titled
from bpnn.support.arrays import Array

Part = TypeVar("Part")
MOST_STRETCHES = 2048  # in one step, which C keeps on the stack


class Field(float):
    """A number that remembers which field of a feature or target it came from."""

    name: str


@dataclasses.dataclass(eq=False)
class _Position:
    """np.interp(x, knots, [0, 1, ...]). `gather` works all of these out first, side by side."""

    x: Unit
    knots: Array


class Traced(NDArrayOperatorsMixin):
    """Stands for an array whose first axis, the rows, has length 1."""

    def __init__(self, cells: Any) -> None:
        self.cells: Array = np.asarray(cells, object)
        self.shape, self.ndim = self.cells.shape, self.cells.ndim

    @classmethod
    def of(cls, vector: Vector) -> "Traced":
        return cls([[Unit(vector, index) for index in range(vector.size)]])

    @property
    def expressions(self) -> list[Expression]:
        return [_as_number(cell) for cell in self.cells.flat]

    def __getitem__(self, key: Any) -> "Traced":
        return Traced(self.cells[key])

    def __setitem__(self, rows: "Traced", value: float) -> None:
        self.cells = _operate("where", rows[:, None], value, self).cells.reshape(self.shape)

    def __bool__(self) -> bool:
        raise TypeError("code that branches on a value cannot be exported")

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        if method != "__call__" or options:
            return NotImplemented
        if ufunc.__name__ in PRIMITIVES:
            return _operate(ufunc.__name__, *operands)
        return _FUNCTIONS[ufunc](*operands) if ufunc in _FUNCTIONS else NotImplemented

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        if function in (np.column_stack, np.hstack):
            return Traced(function([_cells(part) for part in arguments[0]]))
        return _FUNCTIONS[function](*arguments, **options) if function in _FUNCTIONS else NotImplemented

    def clip(self: Any, min: Any = None, max: Any = None) -> Any:
        raised = self if min is None else np.maximum(self, min)
        return raised if max is None else np.minimum(raised, max)

    def _total(self, operation: Literal["add", "maximum"], axis: int, keepdims: bool = False) -> "Traced":
        assert self.ndim == 2 and axis in (1, -1)
        source = gather(self.expressions)
        if not source.name:
            titled(source, "q")
        total = Total(1, [source], operation=operation, name="s" if operation == "add" else "m", precise=True)
        self.cells[...] = Traced.of(source).cells  # so that later uses do not work them out again
        return Traced.of(total) if keepdims else Traced.of(total)[:, 0]

    sum, max = partialmethod(_total, "add"), partialmethod(_total, "maximum")


def _cells(array: Any) -> Array:
    return array.cells if isinstance(array, Traced) else np.asarray(array, object)


def _as_number(cell: Any) -> Expression:
    if isinstance(cell, Op) and cell.name in CONDITIONS:
        return Op("where", (cell, 1.0, 0.0))
    if isinstance(cell, Op | Unit | _Position | str | Field):
        return cell
    assert math.isfinite(cell)
    return float(cell)


def _operate(name: str, *operands: Any) -> Traced:
    def one(*cells: Any) -> Op:
        condition = cells[:1] if name == "where" else ()
        return Op(name, (*condition, *map(_as_number, cells[len(condition) :])))

    return Traced(np.frompyfunc(one, len(operands), 1)(*map(_cells, operands)))


def _interpolate(x: Traced, knots: Sequence[float], values: Array) -> Traced:
    (unit,) = x.expressions
    assert isinstance(unit, Unit) and np.array_equal(values, np.arange(len(knots)))
    return Traced([_Position(unit, np.array(knots, float))])


_FUNCTIONS: dict[Any, Callable[..., Any]] = {
    np.where: partial(_operate, "where"),
    np.interp: _interpolate,
    np.ones_like: lambda x: np.ones(x.shape),
    np.copysign: lambda size, sign: np.where(sign < 0, -np.abs(size), np.abs(size)),
    np.nan_to_num: lambda x: np.where(np.isnan(x), 0.0, x),
}


def trace(formula: Callable[..., Any], name: str = "", summary: str = "") -> Function:
    """Turn a Python function of numbers into a `Function` with the same parameters."""
    parameters = tuple(inspect.signature(formula).parameters)
    (body,) = formula(*(Traced([parameter]) for parameter in parameters)).expressions
    return Function(parameters, body, name, summary)


def with_fields(part: Part) -> Part:
    """Copy a dataclass, so that its numbers keep their names when they pass through a trace."""

    def named(value: Any, name: str) -> Any:
        if isinstance(value, list | tuple):
            return [named(each, name) for each in value]
        if isinstance(value, float):
            value = Field(value)
            value.name = name
        return value

    twin: Any = copy.copy(part)
    for field in dataclasses.fields(twin):
        object.__setattr__(twin, field.name, named(getattr(twin, field.name), field.name))
    return twin


def gather(expressions: Sequence[Expression], helpers: Sequence[tuple[str, str]] = ()) -> Vector:
    """Return the vector of these values. `helpers` gives each one's function a name and a summary."""
    units = list(expressions)
    groups: dict[tuple[Expression, tuple[str, str]], dict[int, list[Any]]] = {}
    for position, expression in enumerate(expressions):
        if not isinstance(expression, Unit):
            leaves: list[Any] = []
            key = _skeleton(expression, leaves), helpers[position] if helpers else ("", "")
            groups.setdefault(key, {})[position] = leaves
    found = (leaf for members in groups.values() for leaves in members.values() for leaf in leaves)
    positions = _positions(dict.fromkeys(leaf for leaf in found if isinstance(leaf, _Position)))
    for (skeleton, (name, summary)), members in groups.items():
        if name and (siblings := [other for other, own in groups if own[0] == name and other != skeleton]):
            name = "_".join([name, *sorted(_used([skeleton]) - _used(siblings))])  # such as cycle_sin
        rows = [[positions.get(leaf, leaf) for leaf in leaves] for leaves in members.values()]
        step = _map(skeleton, rows, name, summary)
        for index, position in enumerate(members):
            units[position] = Unit(step, index)
    return pick(units)


def _used(expressions: Iterable[Expression]) -> set[str]:
    return {op.name for expression in expressions for op in operations(expression)}


def _positions(wanted: Iterable[_Position]) -> dict[Any, Unit]:
    """A position is the sum of the shares of the stretches that x has passed: no search is needed."""
    alike: dict[int, list[_Position]] = {}
    for each in wanted:
        alike.setdefault(len(each.knots), []).append(each)
    passed = trace(lambda x, start, stop: ((x - start) / (stop - start)).clip(0, 1), "passed")
    units: dict[Any, Unit] = {}
    for count, group in alike.items():
        size = max(1, MOST_STRETCHES // count)
        for batch in (group[start : start + size] for start in range(0, len(group), size)):
            knots = np.column_stack([each.knots for each in batch])
            x = pick([each.x for each in batch] * (count - 1))
            shares = titled(apply(passed, x, constant(knots[:-1]), constant(knots[1:]), precise=True), "r")
            total = Total(len(batch), [shares], operation="add", name="p", precise=True)
            units |= {each: Unit(total, index) for index, each in enumerate(batch)}
    return units


def _skeleton(expression: Expression, leaves: list[Any]) -> Expression:
    """Move the leaves to the list, and put (position in it, what it was) in their places."""
    if isinstance(expression, Op):
        return Op(expression.name, tuple(_skeleton(operand, leaves) for operand in expression.operands))
    leaves.append(expression)
    return len(leaves) - 1, _role(expression)


def _role(leaf: Any) -> str:
    return "x" if isinstance(leaf, Unit | _Position) else leaf.name if isinstance(leaf, Field) else "k"


def _map(skeleton: Expression, rows: Sequence[Sequence[Any]], name: str, summary: str) -> Map:
    """Make a parameter of each leaf, except a plain number that all the rows share."""
    parameters: dict[tuple[str, tuple[Any, ...]], str] = {}
    fillings: dict[Expression, Expression] = {}
    for position, leaves in enumerate(zip(*rows, strict=True)):
        role = _role(leaves[0])
        if role == "k" and len(set(leaves)) == 1:
            fillings[position, role] = leaves[0]
            continue
        earlier = sum(known == role for known, _ in parameters)
        fillings[position, role] = parameters.setdefault((role, leaves), f"{role}{earlier or ''}")
    sources = [_source(leaves) for _, leaves in parameters]
    if max(source.size for source in sources) < len(rows):  # the rows are all alike
        sources[0] = take(sources[0], [0] * len(rows))
    function = Function(tuple(parameters.values()), substitute(skeleton, fillings), name, summary)
    return Map(len(rows), sources, function=function, precise=True)


def _source(leaves: Sequence[Any]) -> Vector:
    if not isinstance(leaves[0], Unit):
        return constant(np.array(leaves, float))
    single = leaves[0].vector.size == 1 and len(set(leaves)) == 1
    return leaves[0].vector if single else pick(leaves)
