"""A plan: routines of kernel calls, and the memory that they need. It is built once and bound often."""

import ctypes
from collections.abc import Hashable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext

import numpy as np

from bpnn.engines.cpu.codegen.compiler import Kernel, kernel_address
from bpnn.engines.cpu.codegen.target import CpuTarget
from bpnn.engines.cpu.kernels import control
from bpnn.engines.cpu.matrix import LINE, Matrix, dense
from bpnn.engines.cpu.thread_pool import ThreadPool, call_interruptibly, entry, give_way
from bpnn.engines.interface import require
from bpnn.support.arrays import Array, Inputs, is_sparse
from bpnn.support.caching import cached_property
from bpnn.support.ram import check_room

GAP = 2 * LINE  # between buffers, so that two threads never write to one pair of cache lines


class Program:
    """Spaces that `buffer` names are the program's own; every other space is an array given to `Bound`."""

    def __init__(self, target: CpuTarget, code: str, threads: int) -> None:
        self.target, self.code, self.threads = target, code, threads
        self.bf16 = False  # whether large products round their factors to bf16
        self.buffers: dict[Hashable, int] = {}  # their sizes in bytes
        self.fills: dict[Matrix, Array | float] = {}
        self.words: list[int | Matrix] = []
        self._routines: list[list[int | Matrix]] = []
        self._routine_starts: dict[Hashable, int] = {}
        per_thread = control.MAILBOX_BYTES // 8
        self.sums = self.constant(dense("sums", "d", threads, per_thread), 0)
        self.mailboxes = dense("mailboxes", "q", threads, per_thread)
        self.stop = self.constant(dense("stop", "q", 1, 1), 0)  # set, it cuts a long call short

    def buffer(self, matrix: Matrix) -> Matrix:
        """Make room for a view. Views that name the same space share it."""
        self.buffers[matrix.space] = max(self.buffers.get(matrix.space, 0), matrix.end)
        return matrix

    def constant(self, matrix: Matrix, value: Array | float) -> Matrix:
        """Make room for a view that binding fills: once, however often it is asked for."""
        self.fills[self.buffer(matrix)] = value
        return matrix

    def number(self, value: int) -> Matrix:
        return self.constant(dense(("number", value), self.code, 1, 1), value)

    def call(self, variant: tuple[Kernel, *tuple[Hashable, ...]], *arguments: int | Matrix) -> None:
        """Add a call to the open routine. A matrix is passed as its address."""
        self._routines[-1] += control.call_words(kernel_address(self.target, *variant), arguments)

    @contextmanager
    def routine(self, name: Hashable = None) -> Iterator[Matrix]:
        """Collect the calls of the block. The routine's address may be used once the block has ended."""
        space = ("routine", object() if name is None else name)
        self._routines.append([])
        yield dense(space, "q", 1, 1)
        self._routine_starts[space] = 8 * len(self.words)
        self.words += (*self._routines.pop(), 0)

    @contextmanager
    def _controlled(self, variant: tuple[Kernel, *tuple[Hashable, ...]], *arguments: int) -> Iterator[None]:
        with self.routine() as body:
            yield
        self.call(variant, *arguments, body, self.stop)

    def repeat(self, count: int, first: int, stride: int) -> AbstractContextManager[None]:
        """Run the block's calls `count` times, with the position moved on by first + i · stride."""
        once = (count, first) == (1, 0)
        return nullcontext() if once else self._controlled((control.repeat, True), count, first, stride)

    def for_each(self, indices: range) -> AbstractContextManager[None]:
        """Run the block's calls with each of these as the position, in place of a row's number."""
        return self._controlled((control.repeat, False), len(indices), indices.start, indices.step)

    def unless_stopped(self) -> AbstractContextManager[None]:
        """Run all the block's calls, or none if the loops before them may have been cut short."""
        return self._controlled((control.unless_stopped,))

    def fork(self, count: int) -> Iterator[int]:
        """Count from 0; the calls added in each turn run on that thread, side by side with the others."""
        assert count <= self.threads
        if count == 1:
            yield 0
            return
        shares = []
        for thread in range(count):
            with self.routine() as share:
                yield thread
            shares.append(share)
        self.call((control.fork,), count, give_way(), self.mailboxes, *shares)

    @cached_property
    def starts(self) -> dict[Hashable, int]:
        """Where each routine and buffer lies in the workspace, and under "end" its size."""
        starts, end = dict(self._routine_starts), 8 * len(self.words)
        for space, size in (*self.buffers.items(), ("end", 0)):
            starts[space] = -(-end // GAP) * GAP + GAP
            end = starts[space] + size
        return starts

    @cached_property
    def table(self) -> tuple[Array, Array, dict[Hashable, int]]:
        """The words, the index of the base address that each needs added, and the outside spaces' sizes."""
        sizes: dict[Hashable, int] = {}
        values, bases = [], []
        for word in self.words:
            if isinstance(word, int):
                values.append(word)
                bases.append(0)
            elif word.space in self.starts:
                values.append(self.starts[word.space] + word.offset)
                bases.append(1)
            else:
                sizes[word.space] = max(sizes.get(word.space, 0), word.end)
                values.append(word.offset)
                bases.append(2 + list(sizes).index(word.space))
        return np.array(values, np.int64), np.array(bases, np.intp), sizes


class Bound:
    """A program with its memory. One thread at a time may run it."""

    def __init__(
        self, program: Program, arrays: Mapping[Hashable, Array], pool: ThreadPool | None = None
    ) -> None:
        self.pool = None
        if program.threads > 1:
            self.pool = pool or ThreadPool(program.target, program.threads)
            arrays = {**arrays, "mailboxes": self.pool.mailboxes}
        self.program, self.arrays = program, arrays  # the table holds their addresses, so they must live
        values, bases, sizes = program.table
        check_room(program.starts["end"], "A pass through this network", "Use fewer units.")
        raw = allocate(program.starts["end"] + GAP)
        start = address_of(raw)
        self.address, self.workspace = start + -start % GAP, raw[-start % GAP :]
        addresses = [0, self.address]
        for space, size in sizes.items():
            array = arrays[space]
            assert array.flags.c_contiguous and array.nbytes >= size, space
            addresses.append(address_of(array))
        np.add(values, np.array(addresses)[bases], out=self.workspace[: values.nbytes].view(np.int64))
        for matrix, value in program.fills.items():
            self.view(matrix)[...] = value
        self.enter = entry(program.target)

    def view(self, matrix: Matrix) -> Array:
        """Return one of the program's own buffers as an array."""
        start = self.program.starts[matrix.space] + matrix.offset
        shape, strides = (matrix.height, matrix.width), (matrix.row_stride, matrix.column_stride)
        return np.ndarray(shape, matrix.code, self.workspace, start, strides)

    def routine(self, name: Hashable) -> int:
        return self.address + self.program.starts["routine", name]

    def run(self, name: Hashable, threads: int = 0, position: int = 0, is_long: bool = False) -> None:
        """Start at most that many threads. A pool that is already running works in full."""
        wanted, enter = self.program.threads, self._enter_interruptibly if is_long else self.enter
        if self.pool and threads and not self.pool.is_running:
            wanted = min(wanted, threads)
        if self.pool and wanted > 1:
            with self.pool.running(wanted):
                enter(self.routine(name), position)
        else:
            enter(self.routine(name), position)

    def _enter_interruptibly(self, routine: int, position: int) -> None:
        call_interruptibly(lambda: self.enter(routine, position), self.view(self.program.stop))


def address_of(array: Array) -> int:
    if not (array.flags.writeable and array.size):
        return array.ctypes.data
    return ctypes.addressof(ctypes.c_char.from_buffer(array.data))  # three times as fast


def allocate(size: int) -> Array:
    return np.empty(size, np.uint8)


def input_arrays(X: Inputs, shape: tuple[int, int], dtype: np.dtype) -> tuple[dict[Hashable, Array], str]:
    """Return X's arrays by space, copied only if they must be, and the code of its indices if it is CSR."""
    require(X.shape == shape and 0 < shape[0] < 2**32, f"X has shape {X.shape}, not {shape}")
    if not is_sparse(X):
        return {"X": np.ascontiguousarray(X, dtype)}, ""
    X = X.tocsr()
    index = np.int32 if X.indices.dtype == X.indptr.dtype == np.int32 else np.int64
    indices, starts = (np.ascontiguousarray(array, index) for array in (X.indices, X.indptr))
    ascending = len(starts) == shape[0] + 1 and starts[0] >= 0 and np.diff(starts).min() >= 0
    require(ascending and starts[-1] <= min(len(indices), len(X.data)), "X's row pointers are damaged")
    used = indices[starts[0] : starts[-1]]
    require(0 <= used.min(initial=0) <= used.max(initial=0) < shape[1], "X has column indices out of range")
    data = np.ascontiguousarray(X.data, dtype)
    return {"X": data, "indices": indices, "indptr": starts}, "I" if index is np.int32 else "q"
