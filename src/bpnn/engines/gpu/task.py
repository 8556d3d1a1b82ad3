"""The engine interface over runners."""

import time
from collections.abc import Iterator
from contextlib import nullcontext

import numpy as np
import torch

from bpnn.engines import fused, textbook
from bpnn.engines.gpu.device import Device, Tensor, cublas_is_exact
from bpnn.engines.gpu.plan import Header, StepPlan
from bpnn.engines.gpu.runner import Runner
from bpnn.engines.interface import Descent, Rows, StepLog, Stepper, Steps, require
from bpnn.nn.layers import Architecture
from bpnn.nn.losses import Loss
from bpnn.nn.optimizers import sgd
from bpnn.support.arrays import Array
from bpnn.support.caching import cached_property

BLOCK_NUMBERS = 2**24  # in a block's activations, or in its Jacobian
RUN_NUMBERS = 2**20  # in a run's list of rows, or in its log
RUN_STEPS = 4096


class GpuTask:
    def __init__(self, device: Device, architecture: Architecture, loss: Loss, rows: Rows) -> None:
        self.device, self.architecture, self.loss_function = device, architecture, loss
        self.rows, self.n_rows, self.dtype = rows, rows.n_rows, rows.dtype
        rows.check(architecture)
        X, Y, weight = rows
        self.header = Header(labelled=Y.ndim == 1, weighted=weight is not None)
        named = {"X": X, "Y": Y, "The rows' weights": np.ones(1) if weight is None else weight}
        self.data = [device.copy_of(array, self.dtype, name) for name, array in named.items()]

    def in_use(self) -> nullcontext[None]:
        return nullcontext()

    def stepper(self, descent: Descent) -> Stepper:
        return GpuStepper(self, descent)

    def loss(self, parameters: Array) -> float:
        return self._sum(self._forward, parameters)

    def loss_and_gradient(self, parameters: Array) -> tuple[float, Array]:
        loss = self._sum(self._backward, parameters)
        return loss, self.device.read(self._backward.vectors[1])

    def gauss_newton(self, parameters: Array) -> tuple[float, Array, Array]:
        """The products are cuBLAS's, in float64: PyTorch's global settings may turn float32 into TF32."""
        architecture, count = self.architecture, len(parameters)
        require(architecture.is_plain, "the Gauss-Newton matrix covers only dense layers")
        what = f"The Gauss-Newton matrix of {count:,} parameters", 8 * (count**2 + 2 * BLOCK_NUMBERS)
        loss, gradient = self.loss_and_gradient(parameters)
        with self.device.allocating(*what, "Use another solver"):
            matrix = torch.zeros((count, count), dtype=torch.float64, device=self.device.name)
        self._write(self._forward, parameters)
        for start, n_rows in zip(*self._blocks, strict=True):
            self._forward.run(start[None], n_rows=n_rows)
            with self.device.using_cublas(*what, "Use another solver"):
                for J in _jacobians(self._forward, int(n_rows)):
                    matrix.addmm_(J.T, J)
        return loss, gradient, self.device.read(matrix).astype(self.dtype, copy=False)

    @cached_property
    def _blocks(self) -> tuple[Array, Array]:
        """Their starts and their lengths, which are even, as a short block costs as much as a full one."""
        count = -(-self.n_rows // max(1, BLOCK_NUMBERS // sum(self.architecture.widths)))
        bounds = np.arange(count + 1) * self.n_rows // count
        return bounds[:-1], np.diff(bounds)

    @cached_property
    def _forward(self) -> Runner:
        return self._pass(learns=False)

    @cached_property
    def _backward(self) -> Runner:
        return self._pass(learns=True)

    def _pass(self, learns: bool) -> Runner:
        """A gradient is summed by plain steps of size -1, a block each, that move a second vector from 0."""
        count, (starts, lengths) = self.architecture.n_parameters, self._blocks
        header = self.header._replace(moved=count) if learns else self.header
        plan = StepPlan(self.architecture, int(lengths.max()), header, cublas_is_exact(self.dtype))
        runner = Runner(self.device, plan, self.data, len(starts), self.loss_function, sgd())
        self.device.write(runner.numbers, np.arange(self.n_rows, dtype=np.int64))
        return runner

    def _write(self, runner: Runner, parameters: Array) -> None:
        require(parameters.shape == (self.architecture.n_parameters,), "bad parameters")
        self.device.write(runner.vectors[0], parameters)
        if runner.plan.learns:
            with self.device.on_stream():
                runner.vectors[1].zero_()

    def _sum(self, runner: Runner, parameters: Array) -> float:
        self._write(runner, parameters)
        starts, lengths = self._blocks
        return float(runner.run(starts, n_rows=lengths, inverse_weight=1.0, size=-1.0)[0].sum())


def _jacobians(runner: Runner, n_rows: int) -> Iterator[Tensor]:
    """Yield pieces of J for the block just run, scaled so that Σ JᵀJ carries the loss's curvature."""
    plan, architecture = runner.plan, runner.plan.architecture
    widths, parameters = architecture.widths, runner.vectors[0].double()
    most = max(1, BLOCK_NUMBERS // len(parameters))
    for rows in (slice(first, first + most) for first in range(0, n_rows, most)):

        def signal(place: int, width: int, rows: slice = rows) -> Tensor:
            return runner.signal(place, n_rows, width)[rows].double()

        inputs = list(map(signal, plan.a[:-1], widths))
        slopes = [each[:, :-1] for each in map(signal, plan.slopes[1:], widths[1:])]
        curvature = slopes[-1]  # kept in the outputs' slope's place, which `backward` does not read
        signals = textbook.Signals([], [], slopes)
        softmax = [signal(plan.outputs, widths[-1])[:, :-1]] * (architecture.activations[-1] == "softmax")
        for unit, one_hot in enumerate(torch.eye(widths[-1], device=parameters.device)):
            (direction,) = fused.output_direction(torch, curvature[:, unit, None], one_hot, *softmax)
            deltas = textbook.backward(architecture, parameters, signals, direction)
            pairs = zip(inputs, deltas, strict=True)
            yield torch.hstack([(a[:, :, None] * delta[:, None, :]).flatten(1) for a, delta in pairs])


class GpuStepper:
    """The caller may rewrite the parameters and state between calls, so each call copies them both ways."""

    seconds_copying = 0.0  # in the last call; the solver makes its calls long beside that

    def __init__(self, task: GpuTask, descent: Descent) -> None:
        self.task, self.descent, self.arrays = task, descent, (descent.parameters, *descent.state)
        descent.check(task.architecture, task.rows)
        device, count, size = task.device, task.architecture.n_parameters, descent.batch_size
        self.n_batches = -(-task.n_rows // size)

        names = ["moved", "state_0", "state_1"][: len(self.arrays)]
        names += ["factors"] * (descent.rate_factors is not None)
        header = task.header._replace(**{name: row * count for row, name in enumerate(names)})
        bf16 = descent.bf16 and task.dtype == np.float32
        plan = StepPlan(task.architecture, size, header, cublas_is_exact(task.dtype) and not bf16)
        self.most_steps = min(max(1, RUN_NUMBERS // max(size, plan.n_slots)), RUN_STEPS)
        self.runner = Runner(
            device, plan, task.data, self.most_steps, task.loss_function, descent.optimizer, bf16
        )
        if descent.rate_factors is not None:
            device.write(self.runner.vectors[-1], descent.rate_factors)

    def __call__(self, first_batch: int, steps: Steps) -> StepLog:
        require(0 <= first_batch < self.n_batches, "the first batch is out of range")
        descent, device, vectors = self.descent, self.task.device, self.runner.vectors
        log, done = StepLog(*np.zeros((len(StepLog._fields), len(steps.size)))), 0
        decays = bool(descent.decay or descent.batch_decay)
        for row, array in enumerate(self.arrays):
            device.write(vectors[row], array)
        while left := len(steps.size) - done:
            batch = (first_batch + done) % self.n_batches
            count = min(left, self.most_steps, self.n_batches - batch if descent.measure_epochs else left)
            span, done = slice(done, done + count), done + count
            log.loss[span], log.weight[span], squares = self._run(batch, steps.take(span))
            log.squares[span] = squares if decays else 0.0
            if descent.measure_epochs and batch + count == self.n_batches:
                w = device.read(vectors[0])
                penalised = w[self.task.architecture.penalised() & decays].astype(float)
                log.loss_after[done - 1] = self.task.loss(w)
                log.squares_after[done - 1] = penalised @ penalised
        started = time.perf_counter()
        for row, array in enumerate(self.arrays):
            device.read(vectors[row], into=array)
        self.seconds_copying = 2 * (time.perf_counter() - started)
        return log

    def _run(self, first_batch: int, steps: Steps) -> tuple[Array, Array, Array]:
        descent, weight, size = self.descent, self.task.rows.weight, self.descent.batch_size
        numbers = np.concatenate(list(self._rows(first_batch, len(steps.size))))
        require(numbers.max() < self.task.n_rows, "the order is out of range")
        self.task.device.write(self.runner.numbers, numbers)
        batches = (first_batch + np.arange(len(steps.size))) % self.n_batches
        lengths = np.minimum(size, self.task.n_rows - batches * size)
        starts = lengths.cumsum() - lengths
        totals = lengths if weight is None else np.add.reduceat(weight[numbers], starts, dtype=float)
        inverse = np.divide(1.0, totals, out=np.zeros(len(totals)), where=totals != 0)
        losses, squares = self.runner.run(
            starts,
            n_rows=lengths,
            inverse_weight=inverse,
            decay=descent.decay + descent.batch_decay * inverse,
            **{name: column for name, column in steps._asdict().items() if column is not None},
            **{f"constant_{number}": value for number, value in enumerate(descent.optimizer.constants)},
        )
        return losses, totals, squares

    def _rows(self, batch: int, count: int) -> Iterator[Array]:
        """Yield the row numbers of so many batches, an epoch at a time, shuffled by the caller's draws."""
        order, size, shuffler = self.descent.order, self.descent.batch_size, self.descent.shuffler
        while count > 0:
            if batch == 0 and shuffler is not None:
                order[:] = order[shuffler.permutation(len(order))]
            yield order[batch * size : (batch + count) * size].astype(np.int64)
            batch, count = 0, count - (self.n_batches - batch)
