"""The engine interface over plans. Kernels trust their addresses, so every array is checked here first."""

import contextlib
import ctypes
import math
import operator
from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import Any

import numpy as np

from bpnn.engines.cancellation import check_cancelled
from bpnn.engines.cpu import plans
from bpnn.engines.cpu.algebra import spans
from bpnn.engines.cpu.codegen.target import CpuTarget, host
from bpnn.engines.cpu.curvature import gauss_newton_plan
from bpnn.engines.cpu.descent import GENERATOR, JOB, Schedule, descent_plan, optimizer_constants
from bpnn.engines.cpu.kernels import steps as loop
from bpnn.engines.cpu.layout import rows_in_one_call, threads_worth_starting, useful_threads
from bpnn.engines.cpu.predictor import Predictor
from bpnn.engines.cpu.program import Bound, Program, address_of, input_arrays
from bpnn.engines.cpu.signals import TaskSpec
from bpnn.engines.cpu.thread_pool import ThreadPool
from bpnn.engines.fused import Update
from bpnn.engines.interface import Descent, Rows, StepLog, Stepper, Steps, require
from bpnn.engines.textbook import TextbookTask
from bpnn.engines.threads import held_across_fork, thread_limit
from bpnn.nn.layers import Architecture, aligned_zeros
from bpnn.nn.losses import Loss
from bpnn.support.arrays import Array, Inputs, is_sparse
from bpnn.support.caching import cached_property

UPDATE_ROWS = 8  # an update costs about as much as this many rows
PASS_MARGIN = 8  # a lone pass has no later ones to learn from whether helpers pay, so it must be larger
LEAST_CALL_ROWS = 4096
LONG_SHUFFLE = 2**23  # rows

# A fit without a seed holds this lock as it shuffles.
held_across_fork(np.random.mtrand._rand._bit_generator.lock)


class CpuEngine:
    def __init__(self, n_jobs: int | None = None, target: CpuTarget | None = None) -> None:
        self.n_jobs, self.target = n_jobs, target or host()

    @property
    def fits_at_once(self) -> int:
        return thread_limit(self.n_jobs)

    def task(self, architecture: Architecture, loss: Loss, rows: Rows) -> "CpuTask":
        return CpuTask(self, architecture, loss, rows)

    def predictor(self, architecture: Architecture, parameters: Array) -> Callable[[Inputs], Array]:
        return Predictor(self.target, self.n_jobs, architecture, parameters).predict


class CpuTask:
    def __init__(self, engine: CpuEngine, architecture: Architecture, loss: Loss, rows: Rows) -> None:
        rows.check(architecture)
        self.n_jobs, self.rows, self.dtype = engine.n_jobs, rows, rows.Y.dtype
        n_rows, labelled = len(rows.Y), rows.Y.ndim == 1
        self.arrays, sparse_index = input_arrays(rows.X, (n_rows, architecture.sizes[0]), self.dtype)
        self.arrays["Y"] = np.ascontiguousarray(rows.Y)
        if rows.weight is not None:
            self.arrays["weight"] = np.ascontiguousarray(rows.weight, self.dtype)
        shape = (engine.target, self.dtype.char, architecture, n_rows, sparse_index)
        self.spec = TaskSpec(*shape, loss, labelled, rows.weight is not None)
        self._bound: dict[Hashable, Bound] = {}
        self._pool: ThreadPool | None = None
        self._exit_stack: contextlib.ExitStack | None = None
        self._spent = 0

    def threads(self, rows: int) -> int:
        useful = useful_threads(self.spec, rows)
        return min(useful, self._thread_limit) if useful > 1 else 1

    @cached_property
    def _thread_limit(self) -> int:
        return thread_limit(self.n_jobs)

    def bind(self, program: Program, arrays: Mapping[Any, Array]) -> Bound:
        if program.threads > 1 and not self._pool:
            self._pool = ThreadPool(program.target, self._thread_limit)
        return Bound(program, {**self.arrays, **arrays}, self._pool)

    @contextlib.contextmanager
    def in_use(self) -> Iterator[None]:
        with contextlib.ExitStack() as self._exit_stack:
            try:
                yield
            finally:
                self._exit_stack = None

    def run(self, bound: Bound, routine: str, rows: int, position: int = 0, is_long: bool = False) -> None:
        """`rows` is the work of the call, in rows of a forward and a backward pass."""
        if self._exit_stack and bound.pool and not bound.pool.is_running:
            self._spent += rows
            if threads_worth_starting(self.spec, self._spent) > 1:  # a brief fit never starts them
                self._exit_stack.enter_context(bound.pool.running())
        threads = threads_worth_starting(self.spec, rows) if bound.pool else 1
        bound.run(routine, threads, position, is_long or rows > self.call_rows)

    @cached_property
    def _parameters(self) -> Array:
        """Solvers pass new vectors all the time; copying one here costs less than binding it."""
        return aligned_zeros(self.spec.architecture.n_parameters, self.dtype)

    @cached_property
    def call_rows(self) -> float:
        return rows_in_one_call(self.spec)

    def _pass(self, order: int, parameters: Array, row_work: float) -> tuple[Any, ...]:
        """Sum the loss and its derivatives up to that order over all rows, in calls short enough for Ctrl-C.

        `row_work` is 1 for forward and back.
        """
        self._parameters[:] = parameters
        n_rows = self.spec.n_rows
        totals: tuple[Any, ...] = ()
        most = max(LEAST_CALL_ROWS, int(self.call_rows / row_work))
        for first, count in spans(n_rows, most):
            if first:
                check_cancelled()
            work = math.ceil(count * row_work)
            if (bound := self._bound.get((order, count))) is None:
                shape = self.spec._replace(n_rows=count), self.threads(work // PASS_MARGIN)
                program = gauss_newton_plan(*shape) if order == 2 else plans.loss_plan(*shape, order == 1)
                arrays = {"parameters": self._parameters}
                if order == 2:
                    arrays["matrix"] = np.empty((len(parameters), len(parameters)), self.dtype)
                bound = self._bound[order, count] = self.bind(program, arrays)
            sums = bound.view(bound.program.sums)
            sums[...] = 0
            self.run(bound, "run", work, first)
            results: list[Any] = [sum(sums[:, loop.LOSS].tolist())]
            if order >= 1:
                results.append(bound.view(self.spec.flat(("gradient", 0)))[0].copy())
            if order == 2:
                matrix = bound.arrays["matrix"]  # the first of several must outlast the next call
                results.append(matrix.copy() if not totals and count < n_rows else matrix)
            totals = tuple(map(operator.iadd, totals, results) if totals else results)
        return totals

    def loss(self, parameters: Array) -> float:
        return self._pass(0, parameters, 1 / 3)[0]

    def loss_and_gradient(self, parameters: Array) -> tuple[float, Array]:
        return self._pass(1, parameters, 1)

    def gauss_newton(self, parameters: Array) -> tuple[float, Array, Array]:
        spec = self.spec
        require(spec.architecture.is_plain, "the Gauss-Newton matrix covers only dense layers")
        if is_sparse(self.rows.X):  # JᵀJ is all that costs here, and that is dense
            return TextbookTask(spec.architecture, spec.loss, self.rows).gauss_newton(parameters)
        return self._pass(2, parameters, spec.architecture.sizes[-1] * (1 + len(parameters) / 6))

    def stepper(self, descent: Descent) -> Stepper:
        return CpuStepper(self, descent)


class CpuStepper:
    def __init__(self, task: CpuTask, descent: Descent) -> None:
        self.task, self.spec = task, (spec := task.spec)
        descent.check(spec.architecture, task.rows)
        formula, n_state, constants = descent.optimizer
        decays, factors = bool(descent.decay or descent.batch_decay), descent.rate_factors
        form = Update(formula, n_state, len(constants), decays, descent.shrinks, factors is not None)
        arrays = dict(zip(("parameters", *form.state), (descent.parameters, *descent.state), strict=True))
        if factors is not None:
            arrays["rate_factors"] = np.array(factors, task.dtype)
        self.generator = None if descent.shuffler is None else descent.shuffler._bit_generator
        options = (descent.drops, descent.measure_epochs, descent.bf16)
        shuffler = type(self.generator).__name__ if self.generator else ""
        self.schedule = Schedule(int(descent.batch_size), form, *options, shuffler)
        plan = descent_plan(spec, self.schedule, task.threads(descent.batch_size))
        self.bound = task.bind(plan, {**arrays, "order": descent.order})
        self.bound.view(optimizer_constants(spec, self.schedule))[0] = constants
        self.job = self.bound.view(JOB)[0]
        self.job[loop.JOB.index("decay") :].view(np.float64)[:] = descent.decay, descent.batch_decay
        if self.generator:
            access = self.generator.ctypes
            next_uint32 = ctypes.cast(access.next_uint32, ctypes.c_void_p).value
            self.bound.view(GENERATOR)[0] = access.state_address, next_uint32
        self.bound.run("prepare", threads=1)
        # What an epoch adds to its steps covers all the rows, however small the batch.
        long_shuffle = self.generator is not None and spec.n_rows > LONG_SHUFFLE
        self.has_long_ends = long_shuffle or (descent.measure_epochs and spec.n_rows > task.call_rows)

    def __call__(self, first_batch: int, steps: Steps) -> StepLog:
        count, batch_size = len(steps.size), self.schedule.batch_size
        require(0 <= first_batch * batch_size < self.spec.n_rows, "the first batch is out of range")
        table = np.zeros((len(loop.ROWS), count))
        for name in self.schedule.given:
            table[loop.ROWS.index(name)] = getattr(steps, name)
        self.job[: loop.JOB.index("decay")] = first_batch, count, address_of(table)
        with contextlib.nullcontext() if self.generator is None else self.generator.lock:
            self.task.run(self.bound, "steps", count * (batch_size + UPDATE_ROWS), 0, self.has_long_ends)
        return StepLog(*table[: len(StepLog._fields)])
