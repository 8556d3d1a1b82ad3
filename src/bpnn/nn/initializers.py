"""Ways to draw a dense layer's initial weights. Each returns W and the biases."""

import numpy as np
from numpy.random import RandomState
from numpy.typing import DTypeLike

from bpnn.nn.layers import Architecture, Initializer, aligned_zeros
from bpnn.support.arrays import Array


def uniform01(rng: RandomState, n_in: int, n_out: int, activation: str) -> tuple[Array, Array]:
    return rng.uniform(size=(n_in, n_out)), rng.uniform(size=n_out)


def small_normal(rng: RandomState, n_in: int, n_out: int, activation: str) -> tuple[Array, Array]:
    # Drawn transposed, as the tutorials do, so that the same seed gives their figures.
    return 0.01 * rng.standard_normal((n_out, n_in)).T, np.zeros(n_out)


def glorot(rng: RandomState, n_in: int, n_out: int, activation: str) -> tuple[Array, Array]:
    bound = np.sqrt(6 / (n_in + n_out))
    return rng.uniform(-bound, bound, (n_in, n_out)), np.zeros(n_out)


def he(rng: RandomState, n_in: int, n_out: int, activation: str) -> tuple[Array, Array]:
    return np.sqrt(2 / n_in) * rng.standard_normal((n_in, n_out)), np.zeros(n_out)


def nguyen_widrow(rng: RandomState, n_in: int, n_out: int, activation: str) -> tuple[Array, Array]:
    """Spread the steep parts of the units over inputs in [-1, 1] (Nguyen and Widrow, 1990)."""
    weights, biases = rng.uniform(-1, 1, (n_in, n_out)), rng.uniform(-1, 1, n_out)
    if activation not in ("tanh", "sigmoid"):  # no steep part to place
        return weights / np.sqrt(n_in), biases / np.sqrt(n_in)
    # The sigmoid is tanh stretched to twice the width.
    length = 0.7 * n_out ** (1 / n_in) * (2 if activation == "sigmoid" else 1)
    return length * weights / np.linalg.norm(weights, axis=0), length * biases


INITIALIZERS: dict[str, Initializer] = {
    each.__name__: each for each in (uniform01, small_normal, glorot, he, nguyen_widrow)
}


def initialize(name: str, architecture: Architecture, rng: RandomState, dtype: DTypeLike) -> Array:
    """Return a flat vector with every layer's parameters. `name` is the dense layers' initializer."""
    architecture.check_room_to_train(dtype)
    parameters = aligned_zeros(architecture.n_parameters, dtype)
    for layer in architecture.stored_layers:
        layer.initialize(parameters, INITIALIZERS[name], rng)
    return parameters
