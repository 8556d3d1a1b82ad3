"""A network's parameters as users read and write them: lists with one array a layer."""

from collections.abc import Callable, Iterable
from typing import Any, NoReturn

import numpy as np
from numpy.typing import DTypeLike

from bpnn.engines.perceptron import copy_into
from bpnn.errors import DataError, SettingError
from bpnn.nn.layers import Architecture
from bpnn.support.arrays import Array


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
