"""The array namespace that formulas are traced with. Its functions are good to a few ulp and keep NaN."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import llvmlite.ir as ir

from bpnn.engines.cpu.codegen.values import I32, I64, IrValue, Operand, call


class _FloatFormat(NamedTuple):
    integer: ir.IntType
    mantissa: int  # bits
    bias: int  # of the exponent
    exp_terms: int
    odd_terms: int


_FORMATS = {
    ir.FloatType(): _FloatFormat(I32, 23, 127, 7, 5),
    ir.DoubleType(): _FloatFormat(I64, 52, 1023, 13, 10),
}
# ln 2 in two parts; the first is short enough that its multiples are exact.
_LN2_HIGH, _LN2_LOW = 0.693359375, -2.121944400546905827679e-4


def where(condition: IrValue, if_true: Operand, if_false: Operand) -> IrValue:
    return condition.select(if_true, if_false)


def ones_like(x: IrValue) -> IrValue:
    return x.like(1.0)


def astype(integers: IrValue, dtype: ir.Type) -> IrValue:
    """For integers below 2**31."""
    return integers.convert("sitofp", dtype)


def maximum(x: IrValue, floor: Operand) -> IrValue:
    return where(x < floor, floor, x)


def minimum(x: IrValue, ceiling: Operand) -> IrValue:
    return where(x > ceiling, ceiling, x)


def abs(x: IrValue) -> IrValue:
    return x.intrinsic("fabs")


def sqrt(x: IrValue) -> IrValue:
    """For x of 0 or more."""
    single = x.dtype == ir.FloatType()
    if x.lanes < (16 if single else 8) or not x.builder.module.target.has_slow_roots:
        return x.intrinsic("sqrt")
    # The exact root would tie up the divider, which Adam needs too. Refine a 14-bit estimate instead.
    name, every_lane = f"llvm.x86.avx512.rsqrt14.p{'s' if single else 'd'}.512", ir.IntType(x.lanes)(-1)
    estimate = x.wrap(call(x.builder, name, x.ir.type, x.ir, x.ir, every_lane))
    root, half_inverse = x * estimate, 0.5 * estimate
    for _ in range(1 if single else 2):
        error = 0.5 - root * half_inverse
        root, half_inverse = root + root * error, half_inverse + half_inverse * error
    return where(root.equals(root), root, x)  # 0 and infinity give NaN above, and are their own roots


def _polynomial(x: IrValue, coefficients: Sequence[float]) -> IrValue:
    """Lowest power first. Even and odd powers form two chains, which the CPU runs side by side."""
    square = x * x

    def chain(terms: Sequence[float]) -> IrValue:
        return chain(terms[1:]) * square + terms[0] if len(terms) > 1 else x.like(terms[0])

    return chain(coefficients[1::2]) * x + chain(coefficients[::2])


def _split_exp(x: IrValue, halved: bool) -> tuple[IrValue, IrValue]:
    """With x = n ln 2 + r, return 2**n (or half of it) and exp(r) - 1."""
    form = _FORMATS[x.dtype]
    # Adding this rounds to a whole number, and leaves the biased exponent in the lowest bits.
    rounder = 1.5 * 2.0**form.mantissa + form.bias - halved
    shifted = x * (1 / math.log(2)) + rounder
    n = shifted - rounder
    r = x - n * _LN2_HIGH - n * _LN2_LOW
    power = (shifted.convert("bitcast", form.integer) << form.mantissa).convert("bitcast", x.dtype)
    return power, r * r * _polynomial(r, [1 / math.factorial(k) for k in range(2, form.exp_terms + 1)]) + r


def exp(x: IrValue) -> IrValue:
    bias = _FORMATS[x.dtype].bias
    # At the lower bound the halved power is 0; at the upper one, the product overflows.
    bounded = minimum(maximum(x, (1 - bias) * math.log(2)), (bias + 1.4) * math.log(2))
    power, fraction = _split_exp(bounded, True)
    return (fraction * 2.0 + 2.0) * power


def tanh(x: IrValue) -> IrValue:
    power, fraction = _split_exp(minimum(maximum(x + x, -40.0), 40.0), False)
    less_one = power * fraction + (power - 1.0)  # exp(2x) - 1, with no cancellation near 0
    return less_one / (less_one + 2.0)


def cos(x: IrValue) -> IrValue:
    """The error is absolute, and grows with x as the rounding of x itself does."""
    return _cos_of_turns(x * (0.5 / math.pi))


def sin(x: IrValue) -> IrValue:
    return _cos_of_turns(x * (0.5 / math.pi) - 0.25)


def _cos_of_turns(turns: IrValue) -> IrValue:
    form = _FORMATS[turns.dtype]
    rounder = 1.5 * 2.0**form.mantissa
    r = 0.25 - minimum(abs(turns - (turns + rounder - rounder)), 0.5)  # cos 2πt = sin 2πr
    powers = range(1, 2 * form.odd_terms + 2, 2)
    return r * _polynomial(r * r, [(-1) ** (k // 2) * (2 * math.pi) ** k / math.factorial(k) for k in powers])


def log(x: IrValue) -> IrValue:
    """For x above 0."""
    return _log(x, x - 1.0)


def log1p(x: IrValue) -> IrValue:
    """For x above -1."""
    return _log(x + 1.0, x)


def _log(x: IrValue, x_less_one: IrValue) -> IrValue:
    """With x = m 2**n and m near 1: log x = n ln 2 + 2 atanh((m - 1) / (m + 1))."""
    form = _FORMATS[x.dtype]
    bits = x.convert("bitcast", form.integer)
    biased = (bits + int((2 - math.sqrt(2)) * 2**form.mantissa)) >> form.mantissa
    m = (bits - ((biased - form.bias) << form.mantissa)).convert("bitcast", x.dtype)
    n = astype(biased.convert("trunc", I32) - form.bias, x.dtype)
    m_less_one = where(n.equals(0.0), x_less_one, m - 1.0)
    s = m_less_one / (m_less_one + 2.0)
    result = n * math.log(2) + s * _polynomial(s * s, [2 / (2 * k + 1) for k in range(form.odd_terms)])
    return where(x < math.inf, result, x)
