"""A step one unit at a time, as equations and sheets show it."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from bpnn.exporting.expressions import Expression, Function, operations, substitute
from bpnn.exporting.steps import Affine, ConstantVector, Map, Take, Total, Vector
from bpnn.tabular.preprocessing.features import FARTHEST


class Units(NamedTuple):
    symbol: Callable[[Vector, int], str | None]  # None has the unit written out in place
    call: Callable[[Function, Sequence[Expression]], Expression]
    reduction: Callable[[Affine | Total, int], Expression]  # of a source whose units all have symbols

    def value(self, vector: Vector, index: int) -> Expression:
        index = index if vector.size > 1 else 0
        if isinstance(vector, ConstantVector):
            return float(vector.values[index])
        return self.symbol(vector, index) or self.definition(vector, index)

    def definition(self, step: Vector, index: int) -> Expression:
        match step:
            case Affine() | Total():
                return self.reduction(step, index)
            case Map():
                return self.call(step.function, [self.value(source, index) for source in step.sources])
            case Take():
                return self.value(step.sources[0], int(step.indices[index]))
        for source in step.sources:
            if index < source.size:
                break
            index -= source.size
        return self.value(source, index)


def without_cut_offs(function: Function) -> Function:
    """Leave out the limits of ±1e300, which are only clutter to a reader."""
    for op in operations(function.body):
        if op.name in ("maximum", "minimum") and op.operands[1] in (-FARTHEST, FARTHEST):
            return without_cut_offs(function._replace(body=substitute(function.body, {op: op.operands[0]})))
    return function


def label(name: str, index: int) -> str:
    """x1, x2, ... or a1_1, a1_2, ..."""
    return f"{name}{'_' if name[-1].isdigit() else ''}{index + 1}"
