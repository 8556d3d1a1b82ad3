"""What the tasks share that run the engine on a part of the rows at a time: a buffer, or a worker's shard."""

import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from bpnn.engines.interface import StepLog
from bpnn.nn.layers import Architecture
from bpnn.support.arrays import Array


@np.errstate(all="ignore")  # overflow is reported once, as divergence
def added(*terms: tuple[Any, ...]) -> tuple[Any, ...]:
    """Add up the parts' sums, in order, into new arrays."""
    return tuple(reduce(operator.iadd, others, first + 0.0) for first, *others in zip(*terms, strict=True))


def measure_epoch(log: StepLog, loss: Callable[[Array], float], architecture: Architecture, w: Array) -> None:
    """Fill in what `Descent.measure_epochs` asks for, in a log that ends with the epoch."""
    log.loss_after[-1] = loss(w)
    log.squares_after[-1] = np.square(w[architecture.penalised()], dtype=float).sum()
