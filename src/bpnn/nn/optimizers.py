"""The optimizers of gradient descent.

A formula maps (weight, gradient, state, step size, *constants) to the next weight and state. State is
a tuple of values shaped like the weight, which start at 0.
"""

import math
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from bpnn.nn import Namespace, Value
from bpnn.support.arrays import Array

State: TypeAlias = tuple[Value, ...]


def plain_step(xp: Namespace, weight: Value, grad: Value, state: State, rate: Value) -> tuple[Value, State]:
    return weight - rate * grad, state


def momentum_step(
    xp: Namespace, weight: Value, grad: Value, state: State, rate: Value, momentum: Value
) -> tuple[Value, State]:
    velocity = momentum * state[0] - rate * grad
    return weight + velocity, (velocity,)


def nesterov_step(
    xp: Namespace, weight: Value, grad: Value, state: State, rate: Value, momentum: Value
) -> tuple[Value, State]:
    velocity = momentum * state[0] - rate * grad
    return weight + (momentum * velocity - rate * grad), (velocity,)


def adam_step(
    xp: Namespace, weight: Value, grad: Value, state: State, rate: Value, *constants: Value
) -> tuple[Value, State]:
    """Kingma and Ba's (2015) efficient form: `rate` holds the bias correction, so ε is uncorrected."""
    keep_mean, add_mean, keep_square, add_square, epsilon = constants
    mean = keep_mean * state[0] + add_mean * grad
    square = keep_square * state[1] + add_square * (grad * grad)
    return weight - rate * mean / (xp.sqrt(square) + epsilon), (mean, square)


def shrunk(weight: Value, penalised: Value, shrink: Value) -> Value:
    """Decoupled weight decay, as in AdamW (Loshchilov and Hutter, 2019). `penalised` is 1 or 0."""
    return weight - shrink * (penalised * weight)


class Optimizer(NamedTuple):
    formula: Callable[..., tuple[Value, State]]
    n_state: int
    constants: tuple[float, ...] = ()

    def step_sizes(self, rates: Array, steps_taken: int) -> Array:
        """Turn the learning rates of the next steps into the formula's `rate`."""
        if self.formula is not adam_step:
            return rates
        t = np.arange(steps_taken + 1.0, steps_taken + 1.0 + len(rates))
        beta_1, _, beta_2, _, _ = self.constants
        return rates * np.sqrt(_one_minus_power(beta_2, t)) / _one_minus_power(beta_1, t)


def _one_minus_power(beta: float, t: Array) -> Array | float:
    return 1.0 if beta ** t[0] < 1e-17 else -np.expm1(t * math.log(beta))


def sgd(momentum: float = 0.0, nesterov: bool = False) -> Optimizer:
    if not momentum:
        return Optimizer(plain_step, 0)
    return Optimizer(nesterov_step if nesterov else momentum_step, 1, (float(momentum),))


def adam(beta_1: float = 0.9, beta_2: float = 0.999, epsilon: float = 1e-8) -> Optimizer:
    # 1 - β is taken here, in float64: in float32 it would keep only four digits.
    return Optimizer(adam_step, 2, tuple(map(float, (beta_1, 1 - beta_1, beta_2, 1 - beta_2, epsilon))))
