"""What every engine offers. Engines return plain sums over rows; `objective.py` makes costs of them.

All arrays of a call have one dtype, float32 or float64, and `parameters` is the flat vector that
`Architecture` describes. The caller owns all state, random state included.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np
from numpy.random import RandomState

from bpnn.errors import DataError
from bpnn.nn.layers import Architecture
from bpnn.nn.losses import Loss
from bpnn.nn.optimizers import Optimizer
from bpnn.support.arrays import Array, Inputs


class NotFiniteInput(DataError):
    """A predictor met NaN or infinity. It can look as it reads X; the caller then finds where."""


def require(condition: object, message: str) -> None:
    """Native code trusts its addresses, so a compiled engine checks every array first."""
    if not condition:
        raise DataError(f"The engine cannot use these arrays: {message}.")


class Rows(NamedTuple):
    X: Inputs  # (rows, inputs)
    Y: Array  # (rows, outputs), or (rows,) class indices that stand for one-hot rows
    weight: Array | None = None  # (rows,)

    def take(self, index: Array | slice) -> "Rows":
        """`index` holds row numbers, not a mask."""

        def of(array: Inputs) -> Inputs:
            # `take` is several times as fast as indexing, but would first copy an array in another order.
            quick = type(array) is np.ndarray and array.flags.c_contiguous and not isinstance(index, slice)
            return array.take(index, axis=0) if quick else array[index]

        return Rows(of(self.X), of(self.Y), None if self.weight is None else of(self.weight))

    @property
    def n_rows(self) -> int:
        return len(self.Y)

    @property
    def total_weight(self) -> float:
        return len(self.Y) if self.weight is None else float(self.weight.sum(dtype=float))

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.Y.dtype

    @property
    def sample(self) -> "Rows":
        return self

    def in_float64(self) -> "Rows":
        if self.X.dtype == self.Y.dtype == np.float64:
            return self
        X, Y = (part.astype(float, copy=False) for part in (self.X, self.Y))
        return Rows(X, Y, None if self.weight is None else self.weight.astype(float, copy=False))

    def task(self, engine: "Engine", architecture: Architecture, loss: Loss) -> "Task":
        return engine.task(architecture, loss, self)

    def check(self, architecture: Architecture) -> None:
        X, Y, weight = self
        require(Y.dtype in (np.float32, np.float64), "they must be float32 or float64")
        require(len(Y) and X.shape == (len(Y), architecture.sizes[0]), "X does not match Y or the inputs")
        require(Y.shape[1:] in ((), architecture.sizes[-1:]), "Y does not match the output layer")
        require(weight is None or weight.shape == (len(Y),), "there must be one weight a row")


class LargeRows(Protocol):
    """Rows that this process does not hold: on disk, or on a cluster. None has a weight of 0.

    Their task runs the engine on a part at a time. Its stepper ignores `Descent.order`, is never asked to
    cross the end of an epoch, and keeps nothing from one epoch to the next that would change a result.
    """

    @property
    def n_rows(self) -> int: ...

    @property
    def total_weight(self) -> float: ...

    @property
    def dtype(self) -> np.dtype[Any]: ...

    @property
    def sample(self) -> Rows:
        """As many of the rows as a statistic needs, drawn evenly."""

    def in_float64(self) -> "LargeRows": ...

    def task(self, engine: "Engine", architecture: Architecture, loss: Loss) -> "Task": ...

    def round_length(self, architecture: Architecture, batch_size: int) -> int:
        """Return the steps that belong together. A stepper's calls begin at multiples of it in the epoch."""


AnyRows: TypeAlias = Rows | LargeRows


class Descent(NamedTuple):
    """A run of minibatch updates. Steps change `parameters`, `state`, `order` and `shuffler` in place.

    With S the total weight of a batch's rows, its gradient is
    (Σ weight · ∂loss/∂w + batch_decay · w) / S + decay · w, with no decay for biases.
    """

    parameters: Array
    optimizer: Optimizer
    state: tuple[Array, ...]  # optimizer.n_state arrays shaped like the parameters
    batch_size: int  # at most the number of rows; an epoch's last batch may be short
    order: Array  # row numbers, uint32; batches are consecutive slices of it
    shuffler: RandomState | None = None  # at each epoch's start: order = order[shuffler.permutation(rows)]
    decay: float = 0.0
    batch_decay: float = 0.0
    drops: bool = False  # whether `Steps` gives dropout
    shrinks: bool = False  # whether it gives decoupled weight decay
    measure_epochs: bool = False  # fill in StepLog's last two fields
    rate_factors: Array | None = None  # each parameter's own multiple of the step size
    bf16: bool = False  # float32 products may round their factors to bf16, where that is faster

    def check(self, architecture: Architecture, rows: Rows) -> None:
        expected, order = ((architecture.n_parameters,), rows.dtype, True), self.order
        arrays = (self.parameters, *self.state)
        require(all((a.shape, a.dtype, a.flags.writeable) == expected for a in arrays), "bad parameters")
        require(self.rate_factors is None or self.rate_factors.shape == expected[0], "bad rate factors")
        require(1 <= self.batch_size <= rows.n_rows, "the batch size is out of range")
        require(order.shape == (rows.n_rows,) and order.dtype == np.uint32, "bad order of rows")
        require(order.max() < len(order), "the order is out of range")


class Steps(NamedTuple):
    """What changes from step to step: one value each."""

    size: Array  # the optimizer's `rate`
    shrink: Array | None = None  # the share that the weights, but not the biases, lose before the update
    dropout: Array | None = None  # the share of hidden units silenced
    dropout_key: Array | None = None  # uint32

    def take(self, index: Array | slice) -> "Steps":
        return Steps._make(None if values is None else values[index] for values in self)


class StepLog(NamedTuple):
    """One float64 a step, taken before its update. A batch of total weight 0 makes no update."""

    loss: Array  # Σ weight · loss over the batch
    weight: Array  # Σ weight
    squares: Array  # Σ w² without the biases; 0 if nothing decays
    loss_after: Array  # at an epoch's last step: Σ weight · loss over all rows, after the update
    squares_after: Array


class Stepper(Protocol):
    def __call__(self, first_batch: int, steps: Steps) -> StepLog:
        """Take the steps, from that batch of the epoch on, into further epochs."""


class Task(Protocol):
    """A network's shape, a loss and rows, made ready for many calls from one thread."""

    def loss(self, parameters: Array) -> float:
        """Return Σ weight · loss."""

    def loss_and_gradient(self, parameters: Array) -> tuple[float, Array]:
        """Return Σ weight · loss and its gradient."""

    def gauss_newton(self, parameters: Array) -> tuple[float, Array, Array]:
        """Return those two and Σ weight · Jᵀ C J: J is ∂z[L]/∂parameters, C the loss's curvature.

        The next call may reuse the matrix. Only for a network of dense layers.
        """

    def stepper(self, descent: Descent) -> Stepper: ...

    def in_use(self) -> AbstractContextManager[None]:
        """Mark a run of calls in quick succession, between which the engine may keep its threads."""


class Engine(Protocol):
    n_jobs: int | None

    @property
    def fits_at_once(self) -> int:
        """How many independent fits are worth running side by side, each on an engine of this kind."""

    def task(self, architecture: Architecture, loss: Loss, rows: Rows) -> Task: ...

    def predictor(self, architecture: Architecture, parameters: Array) -> Callable[[Inputs], Array]:
        """Return a thread-safe function from X to output activations that reads `parameters` afresh.

        It raises NotFiniteInput for a dense X that holds NaN or infinity.
        """
