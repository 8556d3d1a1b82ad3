"""`coefs_` and `intercepts_`: how they start, and how a perceptron follows a user's edits of them."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.random import RandomState
from numpy.typing import DTypeLike

from bpnn.engines.perceptron import Perceptron, copy_into
from bpnn.errors import DataError, check_choice
from bpnn.nn.layers import Architecture
from bpnn.support.arrays import Array, Inputs
from bpnn.support.caching import cached_property
from bpnn.training.validation import check_n_jobs

# From scikit-learn's names to the engine's.
ACTIVATION_NAMES = {"identity": "identity", "logistic": "sigmoid", "tanh": "tanh", "relu": "relu"}
OUTPUT_NAMES = {**ACTIVATION_NAMES, "exp": "exp", "softmax": "softmax"}
FLOAT32 = np.dtype(np.float32)


def describe(model: Any, sizes: Sequence[int]) -> Architecture:
    check_choice("activation", model.activation, ACTIVATION_NAMES)
    check_choice("out_activation_", model.out_activation_, OUTPUT_NAMES)
    hidden = (ACTIVATION_NAMES[model.activation],) * (len(sizes) - 2)
    return Architecture.mlp(tuple(sizes), (*hidden, OUTPUT_NAMES[model.out_activation_]))


def draw_parameters(sizes: Sequence[int], activation: str, rng: RandomState, dtype: DTypeLike) -> Array:
    """Glorot's uniform start, biases included. A layer's block lies in the order it is drawn in."""
    gain, blocks = 2.0 if activation == "logistic" else 6.0, []
    for n_in, n_out in pairwise(sizes):
        bound = math.sqrt(gain / (n_in + n_out))
        blocks.append(rng.uniform(-bound, bound, (n_in + 1) * n_out))
    return np.concatenate(blocks, dtype=dtype)


def signature(model: Any) -> tuple[object, ...]:
    """Changes whenever an array is replaced, or anything else that a perceptron is built from."""
    arrays = map(id, [*model.coefs_, *model.intercepts_])
    return model.activation, model.out_activation_, model.n_jobs, *arrays


class WeightBinding:
    """Ties an estimator's two lists to a perceptron, for as long as `signature` stays the same.

    After a fit the lists hold the perceptron's own views, so edits in place need no notice. Arrays that
    the user puts there stay the model, as in scikit-learn, and are copied in and out around each call.
    """

    def __init__(self, model: Any, perceptron: Perceptron, given: Sequence[Any] = ()) -> None:
        self.perceptron, self.given, self.signature = perceptron, given, signature(model)
        self.views = perceptron.weights + perceptron.biases
        self.is_float32 = perceptron.parameters.dtype == FLOAT32

    @classmethod
    def following(cls, model: Any) -> "WeightBinding":
        """Build a new perceptron: the user may hold views of the old one, to put back later."""
        if not (isinstance(model.coefs_, list) and isinstance(model.intercepts_, list)):
            model.coefs_, model.intercepts_ = list(model.coefs_), list(model.intercepts_)
        given = model.coefs_ + model.intercepts_
        if not model.coefs_ or not all(np.ndim(W) == 2 and np.size(W) for W in model.coefs_):
            raise DataError("coefs_ must hold one matrix a layer, shaped (units in, units out).")
        n_inputs = getattr(model, "n_features_in_", len(model.coefs_[0]))
        sizes = [n_inputs, *(len(W) for W in model.coefs_[1:]), model.n_outputs_]
        architecture = describe(model, sizes)
        dtype = np.float32 if all(np.asarray(array).dtype == np.float32 for array in given) else np.float64
        perceptron = Perceptron(
            architecture, np.zeros(architecture.n_parameters, dtype), n_jobs=check_n_jobs(model.n_jobs)
        )
        copy_into(perceptron.weights, model.coefs_, "coefs_")
        copy_into(perceptron.biases, model.intercepts_, "intercepts_")
        return cls(model, perceptron, given)

    @property
    def takes_updates(self) -> bool:
        """Whether the user's arrays can hold trained weights, each its own."""
        return len(set(map(id, self.given))) == len(self.given) and all(
            isinstance(array, np.ndarray) and array.dtype == view.dtype and array.flags.writeable
            for array, view in zip(self.given, self.views, strict=False)
        )

    def copy_in(self) -> None:
        for array, view in zip(self.given, self.views, strict=False):
            view[...] = array

    def copy_out(self) -> None:
        for array, view in zip(self.given, self.views, strict=False):
            array[...] = view

    def forward(self, X: Inputs) -> Array:
        """Return the output activations: in the dtype that NumPy gives a product of X and weights."""
        if self.is_float32 and np.promote_types(X.dtype, FLOAT32) != FLOAT32:
            self._in_float64.parameters[:] = self.perceptron.parameters
            return self._in_float64.forward(X)
        return self.perceptron.forward(X)

    @cached_property
    def _in_float64(self) -> Perceptron:
        return converted(self.perceptron, np.float64)


def converted(perceptron: Perceptron, dtype: DTypeLike) -> Perceptron:
    return Perceptron(perceptron.architecture, perceptron.parameters.astype(dtype), n_jobs=perceptron.n_jobs)
