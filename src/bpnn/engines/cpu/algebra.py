"""Formulas, reductions and copies of matrices, added to a program as kernel calls."""

from collections.abc import Hashable, Iterator

from bpnn.engines import fused
from bpnn.engines.cpu import tiling
from bpnn.engines.cpu.kernels import copies, elementwise
from bpnn.engines.cpu.kernels.elementwise import Access, Wiring
from bpnn.engines.cpu.matrix import LINE, Effect, Matrix, effect, padded
from bpnn.engines.cpu.program import Program

SHARE_CYCLES = 1500  # less work than this is not worth handing to another thread
CACHED_BYTES = 2**18  # a smaller table needs no prefetching
UNROLL = 2  # vectors at a time along a long row
ROWS_AHEAD = 8  # how far copies prefetch


def store(out: Matrix) -> Effect:
    return Effect((fused.same,), (), (out,))


def add_to(out: Matrix) -> Effect:
    return Effect((fused.total,), (out,), (out,))


def spans(count: int, step: int) -> list[tuple[int, int]]:
    """Cut `count` into pieces of `step`, as (first, length)."""
    return [(first, min(step, count - first)) for first in range(0, count, step)]


def even_spans(count: int, parts: int, unit: int) -> list[tuple[int, int]]:
    """Cut `count` into at most `parts` pieces that start on multiples of `unit`."""
    units = -(-count // unit)
    parts = max(1, min(parts, units))
    edges = [min(count, units * part // parts * unit) for part in range(parts + 1)]
    return [(edges[part], edges[part + 1] - edges[part]) for part in range(parts)]


class Algebra:
    """Adds work for one thread or, with `threads` above 1, shares each operation among that many."""

    def __init__(self, program: Program, thread: int = 0, threads: int = 1) -> None:
        self.program, self.target, self.thread, self.threads = program, program.target, thread, threads

    def shares(self, cycles: float, count: int, unit: int) -> Iterator[tuple["Algebra", int, int]]:
        """Split `count` rows or columns among the threads that so much work can use."""
        pieces = even_spans(count, min(self.threads, int(cycles / SHARE_CYCLES)), unit)
        for index in self.program.fork(len(pieces)):
            yield Algebra(self.program, self.thread + index), *pieces[index]

    def scratch(self, name: Hashable, height: int, width: int, *, transposed: bool = False) -> Matrix:
        """Memory of this thread's that is good until the name is used again."""
        space = ("scratch", name, self.thread)
        return self.program.buffer(padded(space, self.program.code, height, width, transposed=transposed))

    # Element by element

    def map(self, work: Effect) -> None:
        work = _flattened(_along_vectors(work))
        rows, columns = work.model.height, work.model.width
        head = -work.model.offset % LINE // work.model.size
        if rows == 1 and head and columns > 1000:  # a long line is worth starting on a cache line
            self.map(work.part(0, 1, 0, head))
            self.map(work.part(0, 1, head, columns - head))
            return
        cycles, by_rows = tiling.elementwise_cycles(self.target, work.model), rows >= 4 * self.threads
        for one, first, count in self.shares(cycles, *((rows, 1) if by_rows else (columns, LINE))):
            part = work.part(first, count, 0, columns) if by_rows else work.part(0, rows, first, count)
            (wiring, operands), shape = one.wired(part), (part.model.height, part.model.width)
            unroll = UNROLL if shape[1] >= 256 else 1
            variant = (elementwise.elementwise, *self.vectors(shape[1]), wiring, unroll)
            self.program.call(variant, *shape, *operands)

    def reduce(self, work: Effect, out: Matrix, *, largest: bool = False) -> None:
        """Store the sum, or the largest, of the formula's values in each row in the column `out`."""
        turned = _along_vectors(work) if out.T.has_vector_rows else work
        (wiring, operands), model = self.wired(turned), turned.model
        variant = (elementwise.reduction, *self.vectors(model.width), wiring, largest, turned is not work)
        self.program.call(variant, model.height, model.width, out.row_stride, out, *operands)

    def vectors(self, columns: int) -> tuple[str, int, bool]:
        """The element's code, the lanes that suit such rows, and whether the last vector is short."""
        lanes = tiling.lanes_for(self.target, self.program.code, columns)
        return self.program.code, lanes, columns % lanes != 0

    def wired(self, work: Effect) -> tuple[Wiring, list[int | Matrix]]:
        """Return what a kernel is specialised on, and the arguments that its `Epilogue` reads."""
        assert work.has_vector_rows
        operands = list(dict.fromkeys(work.inputs + work.outputs))
        accesses: list[Access] = []
        arguments: list[int | Matrix] = []
        for m in operands:
            varies_by = "element" if m.column_stride else "row" if m.row_stride or m.pace else "nothing"
            accesses.append(Access(m.code, varies_by, bool(m.pace)))
            arguments += [m, *[m.pace] * bool(m.pace), *[m.row_stride] * (varies_by != "nothing")]
        if work.total is not None:
            arguments.append(self.program.sums.part(self.thread, 1, work.total, 1))
        inputs, outputs = (tuple(map(operands.index, side)) for side in (work.inputs, work.outputs))
        return Wiring(work.formula, tuple(accesses), inputs, outputs, work.total is not None), arguments

    # Copies

    def copy(self, source: Matrix, out: Matrix) -> None:
        work = effect((fused.same,), [source], [out])
        if work.has_vector_rows or work.T.has_vector_rows:
            self.map(work)
        else:
            self.copy_rows(*((source, out) if source.has_vector_rows else (source.T, out.T)))

    def fetch(self, table: Matrix, out: Matrix, order: Matrix | None, ahead: int) -> None:
        """out[r] = table[position + r], or table[order[position + r]]. The next fetch will be `ahead`."""
        cycles = tiling.transpose_cycles(self.target, out)
        for one, first, count in self.shares(cycles, out.height, LINE // out.size):
            if order is None:
                one.copy(table.rows(first, count)._replace(pace=table.row_stride), out.rows(first, count))
            else:
                picks = order.rows(first, order.height - first)
                one.copy_rows(table, out.rows(first, count), picks, ahead * (table.end > CACHED_BYTES))

    def copy_rows(
        self, source: Matrix, out: Matrix, order: Matrix | None = None, ahead: int = ROWS_AHEAD
    ) -> None:
        rows, columns, ordered = out.height, out.width, order is not None
        if out.has_vector_rows and not (columns == 1 < rows and out.T.has_vector_rows):
            variant, stride = (copies.copy_rows, *self.vectors(columns), ordered), out.row_stride
            ahead = max(ROWS_AHEAD, ahead * LINE // max(LINE, columns * out.size))
        else:
            piece = 16 // out.size
            code, lanes, _ = self.vectors(max(rows, piece))
            choices = (code, lanes, rows % lanes != 0, ordered, columns >= piece, columns % piece)
            variant, stride = (copies.transpose_rows, *choices), out.column_stride  # type: ignore[assignment]
        strides = (source.row_stride, source.pace, stride, out.pace)
        picks = () if order is None else (order, order.height)
        self.program.call(variant, rows, columns, ahead, *strides, source, out, *picks)


def _along_vectors(work: Effect) -> Effect:
    """Turn the work, if need be, so that its longer vectors run along rows."""
    if work.has_vector_rows and work.model.width >= work.model.height:
        return work
    turned = work.T
    return turned if turned.has_vector_rows else work


def _flattened(work: Effect) -> Effect:
    """Join the rows into one where none is padded, so that only the last vector is short."""
    rows, columns = work.model.height, work.model.width
    if rows == 1 or any(m.row_stride != columns * m.column_stride for m in work.inputs + work.outputs):
        return work
    return work.viewed(lambda m: m._replace(height=1, width=rows * columns))
