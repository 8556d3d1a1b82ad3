"""One multilayer perceptron: a shape, its parameters and an engine. Every kind of model is made of these."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from bpnn.engines import make_engine
from bpnn.engines.interface import Engine
from bpnn.errors import DataError
from bpnn.nn.layers import Architecture, aligned_zeros
from bpnn.support.arrays import Array, Inputs, as_numbers
from bpnn.support.caching import cached_property


class Perceptron:
    """`weights` and `biases` are views of the flat `parameters`, so an edit in place needs no notice."""

    def __init__(
        self, architecture: Architecture, parameters: Array, engine: str = "cpu", n_jobs: int | None = None
    ) -> None:
        self.architecture, self.engine_name, self.n_jobs = architecture, engine, n_jobs
        self.engine = make_engine(engine, n_jobs)
        self.parameters = aligned_zeros(architecture.n_parameters, parameters.dtype)
        self.parameters[:] = parameters
        weights, biases = architecture.split(self.parameters)
        self.weights, self.biases = tuple(weights), tuple(biases)

    def __reduce__(self) -> tuple[Any, ...]:
        # Views and native code do not survive pickling, so a copy makes its own.
        return Perceptron, (self.architecture, self.parameters, self.engine_name, self.n_jobs)

    def engine_on(self, device: str) -> Engine:
        """Return the engine to train with. Predictions keep to `engine`, so they need no GPU."""
        return self.engine if device == "cpu" else make_engine(device, self.n_jobs)

    @cached_property
    def forward(self) -> Callable[[Inputs], Array]:
        """Map rows of real numbers, dense or CSR and checked by the caller, to output activations."""
        return self.engine.predictor(self.architecture, self.parameters)


def copy_into(views: Sequence[Array], arrays: Sequence[Any], name: str) -> None:
    """Store a user's arrays in a perceptron's `weights` or `biases`: all of them or, on an error, none."""
    if len(arrays) != len(views):
        raise DataError(f"{name} needs {len(views)} arrays, one a layer after the input; got {len(arrays)}.")
    changes = []
    for layer, (view, given) in enumerate(zip(views, arrays, strict=True)):
        if given is view:
            continue
        array = as_numbers(f"{name}[{layer}]", given, view.dtype)
        if array.shape != view.shape:
            hint = " Transpose it with .T." if array.shape[::-1] == view.shape else ""
            if view.ndim == 1 and array.size == view.size:
                hint = " Flatten it with .ravel()."
            layout = "(units in, units out)" if view.ndim == 2 else "(units out,)"
            raise DataError(
                f"{name}[{layer}] must have shape {view.shape}, which is {layout}; got {array.shape}.{hint}"
            )
        changes.append((view, np.array(array)))  # a copy, in case it is a view of another layer
    for view, array in changes:
        view[...] = array
