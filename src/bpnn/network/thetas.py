"""The Θ form of a layer, [b | Wᵀ]: to it, from it, and editing a network through it."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from bpnn.engines.perceptron import Perceptron
from bpnn.errors import DataError
from bpnn.network.layer_lists import LayerList, as_list
from bpnn.support.arrays import Array, as_numbers


def to_theta(W: Array, b: Array) -> Array:
    return np.column_stack([b, W.T])


def from_thetas(thetas: Any, dtype: DTypeLike = np.float64) -> tuple[list[Array], list[Array]]:
    """Return the weights and biases that Θ matrices hold."""
    arrays = [as_numbers(f"thetas[{n}]", theta, dtype) for n, theta in enumerate(as_list("thetas", thetas))]
    rule = "Each Θ is (units out, 1 + units in), with the biases in column 0."
    if not arrays or any(theta.ndim != 2 or theta.shape[0] < 1 or theta.shape[1] < 2 for theta in arrays):
        raise DataError(f"thetas must be a list of matrices, one a layer after the input. {rule}")
    for layer, (before, theta) in enumerate(pairwise(arrays), 1):
        if theta.shape[1] != 1 + len(before):
            raise DataError(
                f"thetas[{layer}] has shape {theta.shape}, but it follows a layer of {len(before)} units, "
                f"so it needs {1 + len(before)} columns. {rule}"
            )
    return [theta[:, 1:].T for theta in arrays], [theta[:, 0] for theta in arrays]


def store_thetas(perceptron: Perceptron, thetas: Any) -> None:
    weights, biases = from_thetas(thetas, perceptron.parameters.dtype)
    given, needed = ([(W.shape[1], 1 + len(W)) for W in Ws] for Ws in (weights, perceptron.weights))
    if given != needed:
        raise DataError(f"thetas must have shapes {needed}, each (units out, 1 + units in); got {given}.")
    perceptron.parameters[:] = perceptron.architecture.join(weights, biases, perceptron.parameters.dtype)


def theta_list(perceptron: Perceptron) -> LayerList:
    thetas = [Theta.of(W, b) for W, b in zip(perceptron.weights, perceptron.biases, strict=True)]

    def store(arrays: list[Any]) -> None:
        # The network may have been trained since the list was made: keep what the other layers learnt.
        present = list(map(to_theta, perceptron.weights, perceptron.biases))
        for layer, array in enumerate(arrays[: len(thetas)]):
            if array is thetas[layer]:
                arrays[layer] = present[layer]
        store_thetas(perceptron, arrays)
        for theta, W, b in zip(thetas, perceptron.weights, perceptron.biases, strict=True):
            theta[...] = to_theta(W, b)  # so that the list shows what was stored

    return LayerList(thetas, store)


class Theta(np.ndarray[Any, Any]):
    """One layer's Θ, or a view of it, which passes assignments and operators such as += on to W and b.

    No strides lead from W and b to Θ, so it is a copy. It is marked read-only, so that any other way of
    writing to it fails instead of being lost. Its own copies are free of the network.
    """

    _layer: tuple[Array, Array, Array] | None = None  # all of Θ, W, b

    @classmethod
    def of(cls, W: Array, b: Array) -> "Theta":
        whole = to_theta(W, b)
        theta = whole.view(cls)
        theta.flags.writeable, theta._layer = False, (whole, W, b)
        return theta

    def __array_finalize__(self, source: Any) -> None:
        if isinstance(source, Theta) and np.may_share_memory(self, source):
            self._layer = source._layer

    @contextmanager
    def editing(self) -> Iterator[Array]:
        """Yield this array, writable and up to date with the network, and then store it."""
        plain = self.view(np.ndarray)
        if self._layer is None:
            yield plain
            return
        whole, W, b = self._layer
        whole[...] = to_theta(W, b)
        plain.flags.writeable = True
        yield plain
        W[...], b[...] = whole[:, 1:].T, whole[:, 0]

    def __setitem__(self, index: Any, value: Any) -> None:
        value = np.array(value)  # it may be a view of this array, which is about to be brought up to date
        with self.editing() as plain:
            plain[index] = value

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        outputs = options.get("out", ())
        with ExitStack() as edits:
            if outputs:
                options["out"] = tuple(
                    edits.enter_context(out.editing()) if isinstance(out, Theta) else out for out in outputs
                )
            plain = [x.view(np.ndarray) if isinstance(x, Theta) else x for x in inputs]
            result = getattr(ufunc, method)(*plain, **options)
        return outputs[0] if len(outputs) == 1 else result

    def __repr__(self) -> str:
        return repr(self.view(np.ndarray))
