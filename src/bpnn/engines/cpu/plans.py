"""Whole programs: one pass over all rows, for predictions, the loss or its gradient."""

from collections.abc import Iterator
from functools import lru_cache

from bpnn.engines import fused
from bpnn.engines.cpu.algebra import Algebra, even_spans
from bpnn.engines.cpu.codegen.values import SIZES
from bpnn.engines.cpu.layout import PassLayout, choose_layout
from bpnn.engines.cpu.matrix import LINE, Matrix, effect
from bpnn.engines.cpu.passes import BlockPass
from bpnn.engines.cpu.program import Program
from bpnn.engines.cpu.signals import TaskSpec

CACHED_PLANS = 128


def row_shares(spec: TaskSpec, layout: PassLayout, rows: int) -> list[tuple[int, int]]:
    unit = LINE // SIZES[spec.code] if any(layout.along_samples) else 1
    return even_spans(rows, layout.threads if layout.splits_rows else 1, unit)


def each_block(
    program: Program, spec: TaskSpec, layout: PassLayout, rows: int, order: Matrix | None = None
) -> Iterator[tuple[BlockPass, bool]]:
    """Cover `rows` rows. Yields each distinct block and whether it is its thread's first; the calls that
    the caller adds for it are repeated, moved and given to a thread as needed."""
    shares = row_shares(spec, layout, rows)
    for thread in program.fork(len(shares)):
        algebra = Algebra(program, thread, 1 if layout.splits_rows else layout.threads)
        first, own_rows = shares[thread]
        size = min(layout.block_rows, own_rows)
        whole, rest = divmod(own_rows, size)
        ahead = size if own_rows > size else rows  # from this block to the thread's next
        for start, count, block_rows in ((0, 1, size), (size, whole - 1, size), (whole * size, 1, rest)):
            if count and block_rows:
                with program.repeat(count, first + start, size):
                    shape = (layout.along_samples, layout.block_rows, block_rows)
                    yield BlockPass(algebra, spec, *shape, order, ahead), start == 0


@lru_cache(CACHED_PLANS)
def prediction_plan(spec: TaskSpec, threads: int) -> Program:
    """Routine "predict" fills the array "outputs" from "X"."""
    program = Program(spec.target, spec.code, threads)
    layout = choose_layout(spec, spec.n_rows, threads, learns=False)
    with program.routine("predict"):
        for block, _ in each_block(program, spec, layout, spec.n_rows):
            block.predict("outputs")
    return program


def add_pass(program: Program, spec: TaskSpec, learns: bool) -> None:
    """Sum the loss over all rows and, if it learns, leave the gradient in the first thread's buffer."""
    layout = choose_layout(spec, spec.n_rows, program.threads, learns)
    for block, is_first in each_block(program, spec, layout, spec.n_rows):
        block.fetch()
        block.forward_with_loss(learns)
        if learns:
            block.backward(is_first)
    if learns:
        sum_gradients(program, spec, len(row_shares(spec, layout, spec.n_rows)))


@lru_cache(2 * CACHED_PLANS)
def loss_plan(spec: TaskSpec, threads: int, learns: bool) -> Program:
    program = Program(spec.target, spec.code, threads)
    with program.routine("run"):
        add_pass(program, spec, learns)
    return program


def sum_gradients(program: Program, spec: TaskSpec, n_parts: int) -> None:
    parts = [program.buffer(spec.flat(("gradient", thread))) for thread in range(n_parts)]
    if len(parts) > 1:
        Algebra(program, threads=program.threads).map(effect((fused.total,), parts, parts[:1]))
