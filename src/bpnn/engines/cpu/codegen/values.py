"""Traced values: Python's operators on them emit LLVM instructions."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import TypeAlias

import llvmlite.ir as ir

BIT, BYTE, I32, I64 = (ir.IntType(bits) for bits in (1, 8, 32, 64))
POINTER = ir.PointerType()
# Elements go by NumPy's one-letter codes.
ELEMENTS = {"f": ir.FloatType(), "d": ir.DoubleType(), "I": I32, "q": I64}
SIZES = {"f": 4, "d": 8, "I": 4, "q": 8}

Operand: TypeAlias = "IrValue | float"


@cache
def vector(element: ir.Type, lanes: int) -> ir.VectorType:
    return ir.VectorType(element, lanes)


@cache
def _constant(kind: ir.Type, number: float, spelling: str) -> ir.Constant:
    if isinstance(kind, ir.VectorType):
        splat = ir.FormattedConstant(kind.element, f"splat ({ir.Constant(kind.element, number)})")
        splat.type = kind  # set afterwards, or llvmlite would spell out every lane
        return splat
    return ir.Constant(kind, number)


def constant(kind: ir.Type, number: float) -> ir.Constant:
    return _constant(kind, number, repr(number))  # the spelling tells -0.0 from 0.0


def _arithmetic(
    for_floats: str, for_integers: str, swap: bool = False
) -> Callable[["IrValue", Operand], "IrValue"]:
    def operator(self: "IrValue", other: Operand) -> "IrValue":
        pair = (self.like(other).ir, self.ir) if swap else (self.ir, self.like(other).ir)
        if self.is_float:  # fusing a multiply with an add is the only liberty taken with floats
            return self.wrap(getattr(self.builder, for_floats)(*pair, flags=["contract"]))
        return self.wrap(getattr(self.builder, for_integers)(*pair))

    return operator


def _comparison(relation: str) -> Callable[["IrValue", Operand], "IrValue"]:
    def operator(self: "IrValue", other: Operand) -> "IrValue":
        compare = self.builder.fcmp_ordered if self.is_float else self.builder.icmp_signed
        return self.wrap(compare(relation, self.ir, self.like(other).ir))

    return operator


class IrValue:
    """A scalar, a vector, or a pointer that counts in bytes. `>>` shifts in zeros."""

    __slots__ = ("builder", "ir")

    def __init__(self, builder: ir.IRBuilder, value: ir.Value) -> None:
        self.builder, self.ir = builder, value

    def wrap(self, value: ir.Value) -> "IrValue":
        return IrValue(self.builder, value)

    def like(self, other: Operand) -> "IrValue":
        return other if isinstance(other, IrValue) else self.wrap(constant(self.ir.type, other))

    @property
    def dtype(self) -> ir.Type:
        return getattr(self.ir.type, "element", self.ir.type)

    @property
    def lanes(self) -> int:
        return self.ir.type.count

    @property
    def is_float(self) -> bool:
        return isinstance(self.dtype, ir.FloatType | ir.DoubleType)

    def __bool__(self) -> bool:
        raise TypeError("a traced value has no truth value: use xp.where, or Emitter.when")

    def __add__(self, other: Operand) -> "IrValue":
        if not isinstance(self.ir.type, ir.PointerType):
            return self.__radd__(other)
        if isinstance(other, IrValue):
            return self.wrap(self.builder.gep(self.ir, [other.ir], source_etype=BYTE))
        return self + self.wrap(constant(I64, other)) if other else self

    def __neg__(self) -> "IrValue":
        return self.wrap(self.builder.fneg(self.ir))

    __radd__ = _arithmetic("fadd", "add")
    __sub__, __rsub__ = _arithmetic("fsub", "sub"), _arithmetic("fsub", "sub", swap=True)
    __mul__ = __rmul__ = _arithmetic("fmul", "mul")
    __truediv__, __rtruediv__ = _arithmetic("fdiv", ""), _arithmetic("fdiv", "", swap=True)
    __and__, __or__, __xor__ = _arithmetic("", "and_"), _arithmetic("", "or_"), _arithmetic("", "xor")
    __lshift__, __rshift__ = _arithmetic("", "shl"), _arithmetic("", "lshr")
    __lt__, __le__, __gt__, __ge__ = map(_comparison, ("<", "<=", ">", ">="))
    equals, differs = _comparison("=="), _comparison("!=")

    def select(self, if_true: Operand, if_false: Operand) -> "IrValue":
        model = if_true if isinstance(if_true, IrValue) else if_false
        assert isinstance(model, IrValue), "one branch must be traced, to give the type"
        return self.wrap(self.builder.select(self.ir, model.like(if_true).ir, model.like(if_false).ir))

    def convert(self, instruction: str, element: ir.Type) -> "IrValue":
        """Apply one of LLVM's casts, such as zext or bitcast, to each lane."""
        kind = vector(element, self.lanes) if isinstance(self.ir.type, ir.VectorType) else element
        return self if kind == self.ir.type else self.wrap(getattr(self.builder, instruction)(self.ir, kind))

    def splat(self, lanes: int) -> "IrValue":
        empty = ir.Constant(vector(self.ir.type, lanes), ir.Undefined)
        first = self.builder.insert_element(empty, self.ir, constant(I32, 0))
        return self.wrap(self.builder.shuffle_vector(first, empty, ir.Constant(vector(I32, lanes), None)))

    def shuffle(self, picks: Sequence[int], other: "IrValue | None" = None) -> "IrValue":
        """Pick lanes from this vector followed by `other`."""
        indices = ir.Constant(vector(I32, len(picks)), list(picks))
        return self.wrap(self.builder.shuffle_vector(self.ir, (self if other is None else other).ir, indices))

    def lane(self, index: int) -> "IrValue":
        return self.wrap(self.builder.extract_element(self.ir, constant(I32, index)))

    def fold(self, combine: Callable[["IrValue", "IrValue"], "IrValue"], lanes: int = 1) -> "IrValue":
        """Combine the two halves of the vector until `lanes` are left."""
        if self.lanes <= lanes:
            return self
        half = self.lanes // 2
        return combine(self.shuffle(range(half)), self.shuffle(range(half, 2 * half))).fold(combine, lanes)

    def intrinsic(self, name: str, *others: ir.Value) -> "IrValue":
        """Call an LLVM intrinsic that returns this value's type."""
        full_name = f"llvm.{name}.{type_suffix(self.ir.type)}"
        return self.wrap(call(self.builder, full_name, self.ir.type, self.ir, *others))


def type_suffix(kind: ir.Type) -> str:
    if isinstance(kind, ir.VectorType):
        return f"v{kind.count}{kind.element.intrinsic_name}"
    return kind.intrinsic_name


def call(builder: ir.IRBuilder, name: str, returns: ir.Type, *arguments: ir.Value) -> ir.Value:
    function = builder.module.globals.get(name)
    if function is None:
        function = ir.Function(builder.module, ir.FunctionType(returns, [a.type for a in arguments]), name)
    return builder.call(function, arguments)
