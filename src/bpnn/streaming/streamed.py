"""Rows that pass through the engine a buffer at a time, while another thread reads the next."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np

from bpnn.engines.interface import Descent, Engine, Rows, StepLog, Stepper, Steps, Task
from bpnn.nn.layers import Architecture
from bpnn.nn.losses import Loss
from bpnn.streaming.buffers import Pieces, in_order, in_whole_batches, mixed
from bpnn.streaming.sums import added, measure_epoch
from bpnn.support.arrays import Array
from bpnn.support.prefetch import prefetch


@dataclass(frozen=True)
class StreamedRows:
    pieces: Pieces
    n_rows: int
    total_weight: float
    sample: Rows

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.sample.dtype

    def in_float64(self) -> "StreamedRows":
        if self.dtype == np.float64:
            return self
        read, n_pieces, piece_bytes = self.pieces
        pieces = Pieces(lambda numbers: read(numbers).in_float64(), n_pieces, 2 * piece_bytes)
        return replace(self, pieces=pieces, sample=self.sample.in_float64())

    def task(self, engine: Engine, architecture: Architecture, loss: Loss) -> Task:
        return _StreamedTask(self, architecture, lambda rows: engine.task(architecture, loss, rows))

    def round_length(self, architecture: Architecture, batch_size: int) -> int:
        return 1


class _StreamedTask:
    def __init__(
        self, rows: StreamedRows, architecture: Architecture, task_on: Callable[[Rows], Task]
    ) -> None:
        self.rows, self.architecture, self.task_on = rows, architecture, task_on
        self.reader = ExitStack()  # ends the thread that reads ahead in an epoch

    def loss(self, parameters: Array) -> float:
        return self._sum(lambda task: (task.loss(parameters),))[0]

    def loss_and_gradient(self, parameters: Array) -> tuple[float, Array]:
        return self._sum(lambda task: task.loss_and_gradient(parameters))

    def gauss_newton(self, parameters: Array) -> tuple[float, Array, Array]:
        return self._sum(lambda task: task.gauss_newton(parameters))

    def _sum(self, sums_of: Callable[[Task], tuple[Any, ...]]) -> Any:
        read, n_pieces, piece_bytes = self.rows.pieces
        with closing(prefetch(map(read, in_order(n_pieces, piece_bytes)))) as buffers:
            return reduce(added, (sums_of(self.task_on(rows)) for rows in buffers if rows.n_rows))

    @contextmanager
    def in_use(self) -> Iterator[None]:
        with self.reader:
            yield

    def stepper(self, descent: Descent) -> Stepper:
        return _StreamedStepper(self, descent)


class _StreamedStepper:
    batch = n_batches = 0  # of the buffer in hand

    def __init__(self, task: _StreamedTask, descent: Descent) -> None:
        self.task, self.descent = task, descent

    def __call__(self, first_batch: int, steps: Steps) -> StepLog:
        if first_batch == 0:
            self._begin_epoch()
        logs, done = [], 0
        while done < len(steps.size):
            if self.batch == self.n_batches:
                self._take_next_buffer()
            count = min(len(steps.size) - done, self.n_batches - self.batch)
            logs.append(np.array(self.stepper(self.batch, steps.take(slice(done, done + count)))))
            self.batch, done = self.batch + count, done + count
        log, task, descent = StepLog(*np.hstack(logs)), self.task, self.descent
        if descent.measure_epochs and (first_batch + done) * descent.batch_size >= task.rows.n_rows:
            measure_epoch(log, task.loss, task.architecture, descent.parameters)
        return log

    def _begin_epoch(self) -> None:
        rows, shuffler = self.task.rows, self.descent.shuffler
        read, n_pieces, piece_bytes = rows.pieces
        rng = np.random.default_rng(shuffler.randint(2**31)) if shuffler else None
        plan = mixed(n_pieces, piece_bytes, rng) if rng else in_order(n_pieces, piece_bytes)
        self.task.reader.close()
        buffers = in_whole_batches(map(read, plan), self.descent.batch_size, rows.n_rows, rng)
        self.buffers = self.task.reader.enter_context(closing(prefetch(buffers)))
        self.batch = self.n_batches = 0

    def _take_next_buffer(self) -> None:
        self.__dict__.pop("stepper", None)  # lets go of the old rows before more are read
        rows, order, self.n_batches = next(self.buffers)
        size = min(self.descent.batch_size, rows.n_rows)
        descent = self.descent._replace(batch_size=size, order=order, shuffler=None, measure_epochs=False)
        self.stepper, self.batch = self.task.task_on(rows).stepper(descent), 0
