"""The plan for the Gauss-Newton matrix: a block of the Jacobian at a time, and half of JᵀJ."""

from functools import lru_cache

import numpy as np

from bpnn.engines import fused
from bpnn.engines.cpu.algebra import Algebra, add_to, spans, store
from bpnn.engines.cpu.codegen.values import SIZES
from bpnn.engines.cpu.layers import weight_block
from bpnn.engines.cpu.layout import PassLayout
from bpnn.engines.cpu.matrix import LINE, Matrix, dense, effect, padded
from bpnn.engines.cpu.multiply import product
from bpnn.engines.cpu.plans import CACHED_PLANS, BlockPass, each_block, row_shares, sum_gradients
from bpnn.engines.cpu.program import Program
from bpnn.engines.cpu.signals import TaskSpec

PRIVATE_BYTES = 2**23  # up to this size, each thread sums a matrix of its own


@lru_cache(CACHED_PLANS)
def gauss_newton_plan(spec: TaskSpec, threads: int) -> Program:
    """Fills the array "matrix", and leaves the gradient as `loss_plan` does."""
    program, n = Program(spec.target, spec.code, threads), spec.architecture.n_parameters
    size, depth = SIZES[spec.code], len(spec.architecture.sizes)
    block_rows = min(spec.n_rows, 64 if n <= 64 else 128 if n <= 400 else 256)
    layout = PassLayout(threads, n * n * size <= PRIVATE_BYTES, block_rows, (False,) * depth)
    n_parts = len(row_shares(spec, layout, spec.n_rows))
    # Padding with zeros to whole vectors spares the product its masks.
    side = -(-n * size // LINE) * LINE // size
    sums = [program.buffer(padded(("JᵀJ", part), spec.code, side, side)) for part in range(n_parts)]
    with program.routine("run"):
        for block, is_first in each_block(program, spec, layout, spec.n_rows):
            block.fetch()
            block.forward_with_loss(learns=True, also=("curvature", "a"))
            whole = padded(("J", block.algebra.thread), spec.code, block_rows, side)
            if side > n:
                program.constant(whole.columns(n, side - n), 0)
            J = program.buffer(whole).rows(0, block.rows)
            units = range(spec.architecture.sizes[-1])
            for some, keep in ((units[:is_first], store), (units[is_first:], add_to)):
                if some:
                    with program.for_each(some):
                        _jacobian(block, J)
                        for top, height, left, width in _upper_triangle(side, size):
                            work = keep(sums[block.algebra.thread].part(top, height, left, width))
                            product(block.algebra, J.columns(top, height).T, J.columns(left, width), work)
            block.backward(is_first)
        sum_gradients(program, spec, n_parts)
        _mirror(program, sums, dense("matrix", spec.code, n, n))
    return program


def _jacobian(block: BlockPass, J: Matrix) -> None:
    """Fill J with each row's gradient of one output, scaled so that JᵀJ carries the loss's curvature.

    The position is that output's number.
    """
    algebra, last, outputs = block.algebra, block.last, block.sizes[-1]
    # A window on (0, ..., 0, 1, 0, ..., 0) is any unit's one-hot row.
    spike = dense("spike", J.code, 1, 2 * outputs - 1)
    block.program.constant(spike, np.arange(spike.width) == outputs - 1)
    curvature = block.signal("output curvature", last).sliding(0, 1, by=1)
    inputs = [curvature, spike.sliding(outputs - 1, outputs, by=-1)]
    if block.spec.architecture.activations[-1] == "softmax":
        inputs.append(block.signal("output a", last))
    delta = block.signal("direction", last)
    algebra.map(effect((fused.output_direction,), inputs, [delta]))
    for level, layer in reversed(list(enumerate(block.spec.architecture.layers))):
        a, start, units = block.a(level), layer.start, delta.width
        if units == 1:
            algebra.map(effect((fused.times,), [a, delta], [J.columns(start, a.width)]))
        else:
            with block.program.for_each(range(a.width)):
                out = J.sliding(start, units, by=units)
                algebra.map(effect((fused.times,), [a.sliding(0, 1, by=1), delta], [out]))
        if level:
            later, delta = delta, block.signal("direction", level)
            W = weight_block(block.spec, layer).rows(0, layer.n_in)
            product(algebra, later, W.T, block.layers[level - 1].take_delta(delta))


def _upper_triangle(side: int, size: int) -> list[tuple[int, int, int, int]]:
    """Cover it with (top, height, left, width): rectangles whose columns of J fit the cache, then strips."""
    strip = LINE // size * (1 if side <= 128 else 3)
    pieces = []
    for left, width in spans(side, 24 * LINE // size):
        pieces += [(0, left, left, width)] * (left > 0)
        pieces += [(left + top, height, left + top, width - top) for top, height in spans(width, strip)]
    return pieces


def _mirror(program: Program, sums: list[Matrix], out: Matrix) -> None:
    """Add up the threads' triangles, and write each band of rows on both sides of the diagonal."""
    n, band = out.width, LINE // out.size
    threads = program.threads if n > 128 else 1
    for thread in program.fork(threads):
        algebra = Algebra(program, thread)
        for top, height in spans(n, band)[thread::threads]:
            place = (top, height, top, n - top)
            algebra.map(effect((fused.total,), [part.part(*place) for part in sums], [out.part(*place)]))
            if top + height < n:
                beside = (top, height, top + height, n - top - height)
                algebra.copy(out.part(*beside), out.T.part(*beside))
