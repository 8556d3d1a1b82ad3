"""The cost J that solvers minimise: the engine's sums over rows, averaged and penalised."""

import copy
from contextlib import AbstractContextManager, nullcontext
from typing import NamedTuple

import numpy as np

from bpnn.engines.interface import AnyRows, Engine
from bpnn.nn import Value
from bpnn.nn.layers import Architecture
from bpnn.nn.losses import Loss
from bpnn.support.arrays import Array
from bpnn.support.caching import cached_property


class Cost(NamedTuple):
    """J = (loss_scale · Σ weight · loss + l2/2 · Σ w²) / N, where N is the rows' total weight."""

    loss: Loss
    l2: float = 0.0
    # scikit-learn's two conventions: a minibatch divides the penalty by its own weight, not by N; and a
    # loss of several outputs is reported as their mean, while its gradient stays that of their sum.
    l2_per_batch: bool = False
    loss_scale: float = 1.0


class Objective:
    """A cost on given rows, as a function of the flat parameters."""

    def __init__(self, engine: Engine, architecture: Architecture, cost: Cost, rows: AnyRows) -> None:
        self.engine, self.architecture, self.cost, self.rows = engine, architecture, cost, rows
        self.task = rows.task(engine, architecture, cost.loss)
        self.total_weight = rows.total_weight

    def in_float64(self, cost: Cost | None = None) -> "Objective":
        """Return the same rows in float64, under this cost or another. Copies only what it must."""
        cost, rows = cost or self.cost, self.rows.in_float64()
        if rows is self.rows and cost == self.cost:
            return self
        return Objective(self.engine, self.architecture, cost, rows)

    def without_penalty(self) -> "Objective":
        bare = copy.copy(self)  # shares the task
        bare.cost, bare.decay = self.cost._replace(l2=0.0), np.zeros_like(self.decay)
        return bare

    @cached_property
    def decay(self) -> Array:
        """The penalty's second derivative for each parameter: l2 / N, and 0 for a bias."""
        return (self.architecture.penalised() * (self.cost.l2 / self.total_weight)).astype(self.rows.dtype)

    def in_use(self, pauses: object) -> AbstractContextManager[None]:
        """Let the engine keep its threads, unless the solver `pauses`: for long algebra or a callback."""
        return nullcontext() if pauses else self.task.in_use()

    def from_sums(self, loss: Value, weight: Value, squares: Value) -> Value:
        """Return the cost of a batch from Σ weight · loss, Σ weight and Σ w²."""
        penalty_rows = weight if self.cost.l2_per_batch else self.total_weight
        return self.cost.loss_scale * loss / weight + 0.5 * self.cost.l2 * squares / penalty_rows

    def value(self, parameters: Array) -> float:
        return self._value(self.task.loss(parameters), parameters)

    def value_and_gradient(self, parameters: Array) -> tuple[float, Array]:
        loss, gradient = self.task.loss_and_gradient(parameters)
        return self._value(loss, parameters), self._gradient(gradient, parameters)

    def gauss_newton(self, parameters: Array) -> tuple[float, Array, Array]:
        """Return J, its gradient and the Gauss-Newton approximation of its Hessian."""
        loss, gradient, matrix = self.task.gauss_newton(parameters)
        matrix *= 1 / self.total_weight
        if self.cost.l2:
            np.einsum("ii->i", matrix)[:] += self.decay
        return self._value(loss, parameters), self._gradient(gradient, parameters), matrix

    def penalty(self, parameters: Array) -> float:
        if not self.cost.l2:
            return 0.0
        # einsum, since a BLAS call would leave its threads spinning on the engine's cores.
        return 0.5 * float(np.einsum("i,i,i->", self.decay, parameters, parameters, dtype=float))

    def _value(self, loss: float, parameters: Array) -> float:
        return self.cost.loss_scale * loss / self.total_weight + self.penalty(parameters)

    def _gradient(self, total: Array, parameters: Array) -> Array:
        total /= self.total_weight
        if self.cost.l2:
            total += self.decay * parameters
        return total
