"""A network's parameters as users read and write them: lists of W, of b, or of Θ = [b | Wᵀ]."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import pairwise
from typing import Any, NoReturn

import numpy as np
from numpy.typing import DTypeLike

from bpnn.engines.perceptron import Perceptron, copy_into
from bpnn.errors import DataError, SettingError
from bpnn.nn.layers import Architecture
from bpnn.support.arrays import Array, as_numbers


class LayerList(list[Array]):
    """One array a layer. Assigning to an item stores its values in the network; the length is fixed."""

    def __init__(self, arrays: Iterable[Array], store: Callable[[list[Any]], None]) -> None:
        super().__init__(arrays)
        self._store = store

    def __setitem__(self, index: Any, value: Any) -> None:
        arrays = list(self)
        arrays[index] = value
        self._store(arrays)

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return list, (list(self),)  # a copy is a plain list, with no tie to the network

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise SettingError("A network's layers cannot be added, removed or reordered. Make a new Network.")

    append = extend = insert = pop = remove = clear = reverse = sort = _refuse
    __delitem__ = __iadd__ = __imul__ = _refuse


def as_list(name: str, arrays: Any) -> list[Any]:
    if not np.iterable(arrays) or isinstance(arrays, str):
        raise DataError(f"{name} must be a list of arrays, one a layer after the input; got {arrays!r}.")
    return list(arrays)


def own_arrays(init: Any, architecture: Architecture, dtype: DTypeLike) -> Array:
    """Return flat parameters from a pair (weights, biases), or from weights alone with biases of 0."""
    parameters = np.zeros(architecture.n_parameters, dtype)
    weights, biases = architecture.split(parameters)
    if not np.iterable(init):
        raise SettingError(f"init must be a name or a pair of lists, (weights, biases); got {init!r}.")
    given = list(init)
    if len(given) == 2 and _depth(given[0]) > 2:
        copy_into(biases, as_list("biases", given[1]), "biases")
        given = given[0]
    copy_into(weights, given, "weights")
    return parameters


def _depth(nested: Any) -> int:
    return 1 + _depth(nested[0]) if isinstance(nested, list | tuple) and nested else np.ndim(nested)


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
    thetas = list(map(Theta, perceptron.weights, perceptron.biases))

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

    def __new__(cls, W: Array, b: Array) -> "Theta":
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
        plain = [x.view(np.ndarray) if isinstance(x, Theta) else x for x in inputs]
        if not isinstance(out := options.get("out", [None])[0], Theta):
            return getattr(ufunc, method)(*plain, **options)
        with out.editing() as writable:
            getattr(ufunc, method)(*plain, **options | {"out": writable})
        return out

    def __repr__(self) -> str:
        return repr(self.view(np.ndarray))
