"""AVX-512's bf16 instructions. Pairs of bf16 values travel in the lanes of a float32 vector."""

import llvmlite.ir as ir

from bpnn.engines.cpu.codegen.values import IrValue, call

LANES = 16


class _BFloat(ir.Type):  # type: ignore[misc]
    def _to_string(self) -> str:
        return "bfloat"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _BFloat)

    def __hash__(self) -> int:
        return hash(_BFloat)


_HALVES = ir.VectorType(_BFloat(), 2 * LANES)


def rounded(low: IrValue, high: IrValue, *, interleaved: bool) -> IrValue:
    """Round two vectors into one: all of `low` and then all of `high`, or their lanes in turn."""
    both = low.wrap(call(low.builder, "llvm.x86.avx512bf16.cvtne2ps2bf16.512", _HALVES, high.ir, low.ir))
    if interleaved:
        words = both.convert("bitcast", ir.IntType(16))
        both = words.shuffle([lane + side for lane in range(LANES) for side in (0, LANES)])
    return low.wrap(low.builder.bitcast(both.ir, low.ir.type))


def add_pair_products(total: IrValue, x: IrValue, y: IrValue) -> IrValue:
    halves = (total.builder.bitcast(pairs.ir, _HALVES) for pairs in (x, y))
    return total.wrap(
        call(total.builder, "llvm.x86.avx512bf16.dpbf16ps.512", total.ir.type, total.ir, *halves)
    )
