"""How to cut a product into register tiles, and which way to compute it, by counting instructions.

The model is a core that does two vector multiply-adds and two loads a cycle. It only has to rank the choices.
"""

from functools import lru_cache
from itertools import product
from typing import NamedTuple

from bpnn.engines.cpu.codegen.target import CpuTarget
from bpnn.engines.cpu.codegen.values import SIZES
from bpnn.engines.cpu.kernels.products import CHAINS
from bpnn.engines.cpu.matrix import Matrix

CALL_CYCLES = 25
FORMULA_CYCLES = 3  # a vector, for a middling formula
DOT_WIDTH = 4
FAR_BYTES = 2**19  # a larger matrix does not stay in the second-level cache


class TileRun(NamedTuple):
    """A stretch of rows or columns that one kernel call covers with tiles of one size."""

    first: int
    length: int
    tile: int

    def tiles(self, lanes: int) -> int:
        return -(-self.length // (self.tile * lanes))


class Method(NamedTuple):
    cycles: float
    by_dots: bool
    transposed: bool  # compute Cᵀ = Bᵀ Aᵀ


def lanes_for(target: CpuTarget, code: str, count: int) -> int:
    """A short row gets a short vector, which often spares it a mask."""
    return min(target.vector_bytes // SIZES[code], 1 << (count - 1).bit_length())


def even_runs(count: int, largest: int) -> list[TileRun]:
    """Cover `count` with the fewest tiles, as equal as they can be."""
    tiles = -(-count // largest)
    small, larger_tiles = divmod(count, tiles)
    split = larger_tiles * (small + 1)
    return [run for run in (TileRun(0, split, small + 1), TileRun(split, count - split, small)) if run.length]


def vector_runs(count: int, lanes: int, width: int) -> list[TileRun]:
    """Cover `count` elements with tiles of `width` vectors, and a last tile for what is left."""
    whole = count - count % (width * lanes)
    runs = TileRun(0, whole, width), TileRun(whole, count - whole, -(-(count - whole) // lanes))
    return [run for run in runs if run.length]


@lru_cache(4096)
def outer_tile(
    registers: int, rows: int, columns: int, lanes: int, adjacent_rows: bool
) -> tuple[float, int, int]:
    """Return the cycles for each unit of depth, and the best tile's height and width."""
    options = []
    for width in range(1, min(-(-columns // lanes), 8) + 1):
        # Rows that are not adjacent each need an address register.
        tallest = min((registers - width - 2) // width, 12 if adjacent_rows else 8, rows) or 1
        for height in range(tallest, max(tallest - 3, 0), -1):
            calls = list(product(even_runs(rows, height), vector_runs(columns, lanes, width)))
            cycles = sum(
                down.tiles(1) * across.tiles(lanes) * _step_cycles(down.tile, across.tile)
                for down, across in calls
            )
            # Each call is a kernel to compile.
            options.append((cycles * (1 + 0.015 * (len(calls) - 1)), height, width))
    return min(options)


def _step_cycles(height: int, width: int) -> float:
    latency = (CHAINS + 2) / min(4, max(1, CHAINS // (height * width)))
    # The small term breaks ties in favour of fewer loads, above all of vectors, which come from further away.
    return max(height * width, height + width, latency) / 2 + 0.04 * (height + 3 * width)


def dot_height(target: CpuTarget) -> int:
    return 4 if target.registers > 16 else 3


def transpose_cycles(target: CpuTarget, source: Matrix) -> float:
    lanes, piece = lanes_for(target, source.code, source.height), 16 // source.size
    pieces = -(-source.height // lanes) * (-(-source.width // piece) + 1)
    return CALL_CYCLES + pieces * max(lanes, piece) * 0.9


def elementwise_cycles(target: CpuTarget, matrix: Matrix) -> float:
    vectors = -(-matrix.width // lanes_for(target, matrix.code, matrix.width))
    return CALL_CYCLES + matrix.height * vectors * FORMULA_CYCLES


def best_method(target: CpuTarget, a: Matrix, b: Matrix, c: Matrix, outer_only: bool = False) -> Method:
    """Choose how to compute C = A B from the shapes and from which way each lies in memory."""
    methods = _methods(target, a, b, c, False) + _methods(target, b.T, a.T, c.T, True)
    return min(method for method in methods if not (outer_only and method.by_dots))


def _methods(target: CpuTarget, a: Matrix, b: Matrix, c: Matrix, transposed: bool) -> list[Method]:
    rows, depth, columns = a.height, a.width, b.width
    lanes = lanes_for(target, c.code, columns)
    outer = depth * outer_tile(target.registers, rows, columns, lanes, a.T.has_vector_rows)[0]
    if not a.has_vector_rows and a.end - a.offset > FAR_BYTES:
        # Each step reads a new line of A from afar, and some strides send them all to the same cache sets.
        outer *= 1.05 if a.column_stride % 512 else 1.4
    outer += elementwise_cycles(target, c) + (0 if b.has_vector_rows else transpose_cycles(target, b.T))
    if not c.has_vector_rows:
        cycles = outer + transpose_cycles(target, c) + elementwise_cycles(target, c.T)
        return [Method(cycles, False, transposed)]
    if not (a.has_vector_rows and b.T.has_vector_rows):
        return [Method(outer, False, transposed)]
    height, width = min(rows, dot_height(target)), min(columns, DOT_WIDTH)
    vectors = -(-depth // lanes_for(target, c.code, depth))
    step = max(height * width, height + width, CHAINS * (vectors > 8)) / 2
    if vectors > 32:  # such rows overflow the nearest cache, and the next one cannot keep up
        step *= 1.25
    tile = vectors * step + height * (3 + width) + 4
    dots = CALL_CYCLES + rows / height * -(-columns // width) * tile + elementwise_cycles(target, c)
    return [Method(outer, False, transposed), Method(dots, True, transposed)]
