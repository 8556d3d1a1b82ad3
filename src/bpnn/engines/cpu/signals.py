"""What a plan knows of its task, and the buffers that a block of rows passes through."""

from collections.abc import Hashable, Mapping
from typing import NamedTuple

from bpnn.engines.cpu.algebra import Algebra
from bpnn.engines.cpu.codegen.target import CpuTarget
from bpnn.engines.cpu.matrix import Matrix, dense, padded
from bpnn.nn.layers import Architecture
from bpnn.nn.losses import Loss


class TaskSpec(NamedTuple):
    """All that a plan knows of a task."""

    target: CpuTarget
    code: str
    architecture: Architecture
    n_rows: int
    sparse_index: str = ""  # the code of a CSR matrix's indices
    loss: Loss = Loss("squared")
    labelled: bool = False  # Y holds class indices
    weighted: bool = False

    def flat(self, space: Hashable) -> Matrix:
        return dense(space, self.code, 1, self.architecture.n_parameters)


class BlockSignals:
    """One block's signals, (rows, units), by level. Layer l reads level l and writes level l + 1.

    Blocks of one thread share their buffers, so a short last block costs no more memory.
    """

    def __init__(
        self, algebra: Algebra, spec: TaskSpec, along_samples: tuple[bool, ...], capacity: int, rows: int,
        order: Matrix | None, ahead: int,
    ) -> None:  # fmt: skip
        self.algebra, self.program, self.spec, self.order = algebra, algebra.program, spec, order
        self.along_samples, self.capacity, self.rows, self.ahead = along_samples, capacity, rows, ahead
        self.sizes = (spec.architecture.sizes[0], *(layer.n_out for layer in spec.architecture.layers))
        self.last = len(spec.architecture.layers)
        self.dropout: Mapping[str, Matrix] | None = None  # the step's scalars, if it drops units

    def signal(self, name: str, level: int, width: int = 0) -> Matrix:
        width, turned = width or self.sizes[level], self.along_samples[level]
        space = (name, level, self.algebra.thread, self.capacity, turned)
        whole = padded(space, self.spec.code, self.capacity, width, transposed=turned)
        if name == "a":
            self.program.constant(whole.columns(width - 1, 1), 1)
        return self.program.buffer(whole).rows(0, self.rows)

    def a(self, level: int) -> Matrix:
        """The activations, and a last column of ones that meets the next layer's biases."""
        return self.signal("a", level, self.sizes[level] + 1)

    def delta(self, level: int) -> Matrix:
        return self.signal("delta", level)

    def per_row(self, name: str, code: str = "") -> Matrix:
        return self.program.buffer(dense((name, self.algebra.thread), code or self.spec.code, self.rows, 1))

    def copy_in(self, algebra: Algebra, space: str, out: Matrix, first: int = 0, count: int = 0) -> None:
        """Copy this block's rows of one of the caller's arrays, or `count` of their columns."""
        table, columns = dense(space, out.code, self.spec.n_rows, out.width), (first, count or out.width)
        algebra.fetch(table.columns(*columns), out.columns(*columns), self.order, self.ahead)
