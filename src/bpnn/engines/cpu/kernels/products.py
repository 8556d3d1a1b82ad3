"""Matrix products, a tile of registers at a time."""

import operator
from typing import NamedTuple

from bpnn.engines.cpu.codegen import bf16, vector_math
from bpnn.engines.cpu.codegen.emitter import Emitter, Variable
from bpnn.engines.cpu.codegen.values import SIZES, IrValue
from bpnn.engines.cpu.kernels.elementwise import Epilogue, Wiring

CHAINS = 8  # independent sums that keep two multiply-add units of latency 4 busy


class Tile(NamedTuple):
    code: str
    lanes: int
    height: int
    width: int  # in vectors for outer and sparse products; in elements for dot products
    ragged: bool  # the last vector is masked
    paired: bool = False  # each 32-bit element of A and B holds two bf16 values, neighbours in depth

    def last_mask(self, k: Emitter, columns: IrValue) -> list[IrValue | None]:
        """One mask or None for each vector of the width."""
        last = k.first_lanes(columns & (self.lanes - 1), self.lanes) if self.ragged else None
        return [*[None] * (self.width - 1), last]

    def multiply_add(self, total: IrValue, x: IrValue, y: IrValue) -> IrValue:
        return bf16.add_pair_products(total, x, y) if self.paired else total + x * y

    def sums(self, k: Emitter) -> list[list[Variable]]:
        zero = k.full(self.code, self.lanes, 0.0)
        return [[k.variable(zero) for _ in range(self.width)] for _ in range(self.height)]


def outer_products(k: Emitter, tile: Tile, adjacent_rows: bool, deep: bool, wiring: Wiring) -> None:
    """formula(A B): each element of A, which may have any strides, multiplies vectors from a row of B."""
    code, lanes, size = tile.code, tile.lanes, SIZES[tile.code]
    rows, columns, depth, a_row, a_step, b_column, b_step = k.integers(7)
    a, b = k.pointers(2)
    epilogue, masks = Epilogue(k, code, lanes, wiring), tile.last_mask(k, columns)
    if adjacent_rows:  # then offsets are constants, which frees the registers for a taller tile
        a_row = k.integer(size)
    row_offsets = [a_row * r for r in range(tile.height)]
    # A small tile splits its sums by depth, or each multiply-add would wait for the one before.
    ways = next(n for n in (4, 2, 1) if n == 1 or (deep and n * tile.height * tile.width <= CHAINS))

    with k.tiles(rows, tile.height, columns, tile.width * lanes) as (row, column):
        a_at, b_at = k.variable(a + row * a_row), k.variable(b + column * b_column)
        partial = [tile.sums(k) for _ in range(ways)]

        def step(sums: list[list[Variable]]) -> None:
            a_here, b_here = a_at.value, b_at.value
            vectors = [k.load(b_here + c * lanes * size, code, lanes, mask) for c, mask in enumerate(masks)]
            for offset, line in zip(row_offsets, sums, strict=True):
                factor = k.load(a_here + offset, code).splat(lanes)
                for vector, total in zip(vectors, line, strict=True):
                    total.value = tile.multiply_add(total.value, factor, vector)
            a_at.value, b_at.value = a_here + a_step, b_here + b_step

        with k.loop(depth & -ways, ways, never_empty=True):
            for sums in partial:
                step(sums)
        if ways > 1:
            with k.loop(depth & (ways - 1)):
                step(partial[0])
        products = [
            [_pairwise([sums[r][c].value for sums in partial]) for c in range(tile.width)]
            for r in range(tile.height)
        ]

        if tile.height == 1 or _is_short(k, tile, wiring):
            for r, line in enumerate(products):
                epilogue.apply(row + r, column, masks, line)
        else:  # a long formula is emitted for one row and looped, which compiles several times faster
            vector_size, line_size = lanes * size, tile.width * lanes * size
            spill = k.stack(tile.height * line_size)
            for r, line in enumerate(products):
                for c, z in enumerate(line):
                    k.store(z, spill + (r * line_size + c * vector_size))
            with k.loop(tile.height, never_empty=True) as index:
                start = spill + index * line_size
                line = [k.load(start + c * vector_size, code, lanes) for c in range(tile.width)]
                epilogue.apply(row + index, column, masks, line)
    epilogue.finish()


def _pairwise(terms: list[IrValue]) -> IrValue:
    half = len(terms) // 2
    return _pairwise(terms[:half]) + _pairwise(terms[half:]) if half else terms[0]


def _is_short(k: Emitter, tile: Tile, wiring: Wiring) -> bool:
    trial = Emitter(k.target, "trial")
    function, *choices = wiring.formula
    codes = [tile.code, *(wiring.operands[index].code for index in wiring.inputs)]
    function(vector_math, *choices, *(trial.full(code, tile.lanes, 0) for code in codes))
    return len(trial.builder.block.instructions) <= 6


def dot_products(k: Emitter, tile: Tile) -> None:
    """C = A Bᵀ, with vectors along the depth: for results too narrow to fill a vector."""
    code, lanes, size = tile.code, tile.lanes, SIZES[tile.code]
    rows, columns, depth, a_row, b_row, out_row = k.integers(6)
    a, b, out = k.pointers(3)
    with k.tiles(rows, tile.height, columns, tile.width) as (row, column):
        a_lines = [a + (row + r) * a_row for r in range(tile.height)]
        b_lines = [b + (column + c) * b_row for c in range(tile.width)]
        sums = tile.sums(k)

        def visit(index: IrValue, mask: IrValue | None) -> None:
            offset = index * size
            lefts = [k.load(line + offset, code, lanes, mask) for line in a_lines]
            for c, line in enumerate(b_lines):
                right = k.load(line + offset, code, lanes, mask)
                for r, left in enumerate(lefts):
                    sums[r][c].value += left * right

        k.sweep(depth, lanes, tile.ragged, visit)
        group = min(16 // size, lanes)
        for r in range(tile.height):
            start = out + (row + r) * out_row + column * size
            for c in range(0, tile.width, group):
                totals = [total.value for total in sums[r][c : c + group]]
                k.store(_lane_sums(totals, group), start + c * size)


def _lane_sums(vectors: list[IrValue], group: int) -> IrValue:
    """Return each vector's sum as a lane. Shuffles stay within 128 bits, where they are cheapest."""
    lanes, count = vectors[0].lanes, len(vectors)
    if count == 1:
        return vectors[0].fold(operator.add)
    starts = [side + start for start in range(0, lanes, group) for side in (0, lanes)]
    evens = [start + index for start in starts for index in range(0, group, 2)]
    vectors = vectors + [vectors[0].like(0.0)] * (group - count)
    while len(vectors) > 1:
        pairs = zip(vectors[::2], vectors[1::2], strict=True)
        vectors = [x.shuffle(evens, y) + x.shuffle([index + 1 for index in evens], y) for x, y in pairs]
    return vectors[0].fold(operator.add, group).shuffle(range(count))


def sparse_products(k: Emitter, tile: Tile, index_code: str, ordered: bool, transposed: bool) -> None:
    """For a block S of CSR rows: dense = S weights or, `transposed`, weights += Sᵀ dense."""
    code, lanes, size = tile.code, tile.lanes, SIZES[tile.code]
    rows, columns, weights_row, dense_row = k.integers(4)
    weights, dense, values, indices, starts = k.pointers(5)
    order = k.pointers(1)[0] if ordered else None
    masks = list(enumerate(tile.last_mask(k, columns)))
    with k.tiles(rows, 1, columns, tile.width * lanes) as (row, column):
        source = k.position + row if order is None else k.load_index(order, k.position + row)
        first, end = (k.load_index(starts, source + side, index_code) for side in (0, 1))
        line, (registers,) = dense + row * dense_row + column * size, tile.sums(k)
        for c, mask in masks if transposed else ():
            registers[c].value = k.load(line + c * lanes * size, code, lanes, mask)
        with k.loop(end, start=first) as entry:
            factor = k.load(values + entry * size, code).splat(lanes)
            unit = weights + k.load_index(indices, entry, index_code) * weights_row + column * size
            loaded = [k.load(unit + c * lanes * size, code, lanes, mask) for c, mask in masks]
            for c, mask in masks:
                if transposed:
                    k.store(loaded[c] + factor * registers[c].value, unit + c * lanes * size, mask)
                else:
                    registers[c].value += factor * loaded[c]
        for c, mask in () if transposed else masks:
            k.store(registers[c].value, line + c * lanes * size, mask)
