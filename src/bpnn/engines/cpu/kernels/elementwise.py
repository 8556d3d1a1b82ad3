"""Applies a formula to matrices element by element: on its own, after a product, or into a reduction."""

import operator
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

from bpnn.engines.cpu.codegen import vector_math
from bpnn.engines.cpu.codegen.emitter import Emitter
from bpnn.engines.cpu.codegen.values import ELEMENTS, SIZES, IrValue

# (function, *choices). The function takes (xp, *choices, *inputs) and returns a tuple of outputs.
Formula = tuple[Callable[..., tuple[IrValue, ...]], *tuple[Hashable, ...]]


class Access(NamedTuple):
    code: str
    varies_by: str  # "element", "row" (one value fills a vector) or "nothing"
    moves: bool  # with the position


class Wiring(NamedTuple):
    """How a formula is joined to memory."""

    formula: Formula
    operands: tuple[Access, ...]
    inputs: tuple[int, ...]  # indices of operands
    outputs: tuple[int, ...]
    sums: bool  # one more output is added up into a float64


class Epilogue:
    """Reads a wiring's arguments, and then emits its formula wherever a kernel asks."""

    def __init__(self, k: Emitter, code: str, lanes: int, wiring: Wiring) -> None:
        self.k, self.lanes, self.wiring = k, lanes, wiring
        self.places: list[tuple[IrValue, IrValue | None]] = []
        for access in wiring.operands:
            (address,) = k.pointers(1)
            if access.moves:
                address += k.position * k.integers(1)[0]
            self.places.append((address, None if access.varies_by == "nothing" else k.integers(1)[0]))
        self.scalars = {
            index: k.load(self.places[index][0], access.code).splat(lanes)
            for index, access in enumerate(wiring.operands)
            if access.varies_by == "nothing"
        }
        if wiring.sums:
            self.total_address, self.total = k.pointers(1)[0], k.variable(k.full(code, lanes, 0.0))

    def addresses(self, row: IrValue, column: IrValue) -> list[IrValue]:
        """Where each operand's element is."""
        return [
            (address if stride is None else address + row * stride)
            + (column * SIZES[access.code] if access.varies_by == "element" else 0)
            for (address, stride), access in zip(self.places, self.wiring.operands, strict=True)
        ]

    def evaluate(
        self, addresses: list[IrValue], offset: int, mask: IrValue | None, *first: IrValue
    ) -> tuple[IrValue, ...]:
        """Return the outputs for the vector `offset` elements on. `first` precede the stored inputs."""
        function, *choices = self.wiring.formula
        inputs = [self._read(index, addresses[index], offset, mask) for index in self.wiring.inputs]
        return function(vector_math, *choices, *first, *inputs)

    def apply(
        self, row: IrValue, column: IrValue, masks: list[IrValue | None], first: Sequence[IrValue] = ()
    ) -> None:
        """Evaluate and store one vector for each mask, from that column on, and on each of `first`."""
        addresses, offsets = self.addresses(row, column), [c * self.lanes for c in range(len(masks))]
        # All loads precede all stores: a load just after a masked store would stall on it.
        evaluated = [
            self.evaluate(addresses, offsets[c], mask, *first[c : c + 1]) for c, mask in enumerate(masks)
        ]
        for offset, mask, results in zip(offsets, masks, evaluated, strict=True):
            for index, result in zip(self.wiring.outputs, results, strict=False):
                size = SIZES[self.wiring.operands[index].code]
                self.k.store(result, addresses[index] + offset * size, mask)
            if self.wiring.sums:
                self.total.value += results[-1] if mask is None else mask.select(results[-1], 0.0)

    def finish(self) -> None:
        if self.wiring.sums:
            total = self.total.value.fold(operator.add).lane(0).convert("fpext", ELEMENTS["d"])
            self.k.store(self.k.load(self.total_address, "d") + total, self.total_address)

    def _read(self, index: int, address: IrValue, offset: int, mask: IrValue | None) -> IrValue:
        code, varies_by, _ = self.wiring.operands[index]
        if varies_by == "element":
            return self.k.load(address + offset * SIZES[code], code, self.lanes, mask)
        return self.scalars[index] if varies_by == "nothing" else self.k.load(address, code).splat(self.lanes)


def elementwise(k: Emitter, code: str, lanes: int, ragged: bool, wiring: Wiring, unroll: int) -> None:
    """Long rows take `unroll` vectors at a time, so that their formulas run side by side."""
    rows, columns = k.integers(2)
    epilogue = Epilogue(k, code, lanes, wiring)
    with k.loop(rows, never_empty=True) as row:

        def visit(column: IrValue, mask: IrValue | None, vectors: int = 1) -> None:
            epilogue.apply(row, column, [mask] * vectors)

        unrolled = columns & -(unroll * lanes) if unroll > 1 else k.integer(0)
        if unroll > 1:
            with k.loop(unrolled, unroll * lanes) as column:
                visit(column, None, unroll)
        k.sweep(columns, lanes, ragged, visit, unrolled)
    epilogue.finish()


def reduction(
    k: Emitter, code: str, lanes: int, ragged: bool, wiring: Wiring, largest: bool, down: bool
) -> None:
    """Store the sum or the largest of the formula's values along each row, or `down` each column."""
    rows, columns, out_stride = k.integers(3)
    (out,) = k.pointers(1)
    epilogue = Epilogue(k, code, lanes, wiring)
    combine = vector_math.maximum if largest else operator.add
    neutral = k.full(code, lanes, -float("inf") if largest else 0.0)
    result = k.variable(neutral)

    def include(row: IrValue, column: IrValue, mask: IrValue | None) -> None:
        (value,) = epilogue.evaluate(epilogue.addresses(row, column), 0, mask)
        result.value = combine(result.value, value if mask is None else mask.select(value, neutral))

    def reduce_columns(column: IrValue, mask: IrValue | None) -> None:
        result.value = neutral
        with k.loop(rows, never_empty=True) as row:
            include(row, column, mask)
        k.store(result.value, out + column * SIZES[code], mask)

    if down:
        k.sweep(columns, lanes, ragged, reduce_columns)
        return
    with k.loop(rows, never_empty=True) as row:
        result.value = neutral
        k.sweep(columns, lanes, ragged, lambda column, mask: include(row, column, mask))
        k.store(result.value.fold(combine), out + row * out_stride)
