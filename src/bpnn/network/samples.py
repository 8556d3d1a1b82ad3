"""A `Network`'s inputs and targets: put into the engines' form, or refused with the likely cause."""

from typing import Any

import numpy as np

from bpnn.engines.interface import NotFiniteInput, Rows
from bpnn.engines.perceptron import Perceptron
from bpnn.errors import DataError
from bpnn.nn.layers import Architecture
from bpnn.support.arrays import Array, Inputs, as_numbers, check_finite, check_same_rows, is_sparse

SUM_TOLERANCE = 1e-5  # for a row of softmax targets; lets float32 rounding through


def outputs_for(perceptron: Perceptron, X: Any) -> Array:
    """A 1-D X is one sample or, if there is one input, a value a sample."""
    n_inputs, dtype = perceptron.architecture.sizes[0], perceptron.parameters.dtype
    if type(X) is np.ndarray and X.dtype is dtype:
        try:
            return perceptron.forward(_with_samples_in_rows("X", X, n_inputs))
        except NotFiniteInput:
            pass  # the full check says where
    return perceptron.forward(_with_samples_in_rows("X", _as_matrix("X", X, dtype), n_inputs))


def _with_samples_in_rows(name: str, inputs: Inputs, n_inputs: int) -> Inputs:
    shape = inputs.shape
    if len(shape) == 2 and shape[1] == n_inputs:
        return inputs
    if len(shape) < 2 and (n_inputs == 1 or shape == (n_inputs,)):
        return inputs.reshape(-1, n_inputs)
    if len(shape) == 2 and shape[0] == n_inputs:
        hint = " It seems to hold a sample a column: transpose it with .T."
    elif len(shape) > 2 and np.prod(shape[1:]) == n_inputs:
        hint = f" Flatten each sample with {name}.reshape(len({name}), -1)."
    else:
        hint = " The first of the network's sizes is its number of inputs."
    raise DataError(
        f"{name} has shape {shape}, but rows are samples and this network needs (rows, {n_inputs}).{hint}"
    )


def _as_matrix(name: str, X: Any, dtype: np.dtype[Any]) -> Inputs:
    if not is_sparse(X):
        return as_numbers(name, X, dtype)
    if X.ndim == 1:
        return as_numbers(name, X.toarray(), dtype)
    X = X.tocsr()
    if X.dtype.kind == "c":
        raise DataError(f"{name} must hold real numbers; it holds {X.dtype}.")
    with np.errstate(over="ignore"):
        X = X.astype(dtype, copy=False)
    check_finite(name, X)
    return X


def as_rows(
    X: Any, Y: Any, architecture: Architecture, loss: str, dtype: np.dtype[Any], names: tuple[str, str]
) -> Rows:
    """Y becomes (rows, outputs), or stays 1-D where it holds class indices for several units."""
    (n_inputs, *_, n_outputs), (X_name, Y_name) = architecture.sizes, names
    X = _as_matrix(X_name, X, dtype)
    Y = as_numbers(Y_name, Y.toarray() if is_sparse(Y) else Y, dtype)
    if X.shape[:1] == (0,):
        raise DataError(f"{X_name} has no rows. At least one sample is needed.")
    if X.ndim == 2 and X.shape[0] == n_inputs != X.shape[1] and X.shape[1:] == Y.shape[-1:]:
        check_same_rows(X.shape, Y.shape, names)  # both are transposed: say so at once
    X = _with_samples_in_rows(X_name, X, n_inputs)
    if X.shape[0] == 1 and Y.ndim < 2:  # one sample's target vector, or its class
        Y = Y.reshape(1, -1) if Y.size == n_outputs else Y.reshape(-1)
    if Y.ndim == 2 and Y.shape == (n_outputs, X.shape[0]) != Y.shape[::-1]:
        raise DataError(
            f"{Y_name} has shape {Y.shape}, but rows are samples, so it needs {Y.shape[::-1]}. "
            "Transpose it with .T."
        )
    check_same_rows(X.shape, Y.shape, names)
    if Y.ndim == 1 and n_outputs > 1:
        _check_class_indices(Y_name, Y, n_outputs)
    else:
        Y = _as_targets(Y_name, Y, n_outputs)
        if loss == "cross_entropy":
            _check_probabilities(Y_name, Y, architecture.activations[-1])
    return Rows(X if is_sparse(X) else np.ascontiguousarray(X), np.ascontiguousarray(Y))


def _as_targets(name: str, Y: Array, n_outputs: int) -> Array:
    targets = Y[:, None] if Y.ndim == 1 else Y
    if targets.shape[1:] == (n_outputs,):
        return targets
    hint = " The last of the network's sizes is its number of outputs."
    if Y.shape[1:] == (1,):
        hint = f" If it holds class indices, pass {name}.ravel()."
    raise DataError(f"{name} has shape {Y.shape}, but this network needs ({len(Y)}, {n_outputs}).{hint}")


def _check_class_indices(name: str, Y: Array, n_classes: int) -> None:
    wrong = (Y < 0) | (n_classes <= Y) | (np.floor(Y) != Y)
    if not wrong.any():
        return
    if (np.floor(Y) != Y).any():
        hint = f"For real targets give {name} the shape ({len(Y)}, {n_classes})."
    elif Y.min() >= 1 and Y.max() == n_classes:
        hint = f"These seem to count from 1: pass {name} - 1."
    else:
        hint = f"Give each class a unit, and number them with np.unique({name}, return_inverse=True)[1]."
    row = wrong.argmax()
    raise DataError(
        f"{name}[{row}] is {_written(Y[row])}, but with {n_classes} output units a 1-D {name} holds "
        f"class indices, whole numbers from 0 to {n_classes - 1}. {hint}"
    )


def _written(value: np.floating[Any]) -> str:
    return str(value).removesuffix(".0")


def _check_probabilities(name: str, Y: Array, output: str) -> None:
    if Y.min() < 0 or Y.max() > 1:
        row, unit = np.argwhere((Y < 0) | (Y > 1))[0]
        raise DataError(
            f"Row {row} of {name} holds {_written(Y[row, unit])}, but cross-entropy needs targets from 0 "
            "to 1. Label two classes 0 and 1, and give more classes an output unit each. To predict "
            'real numbers, make the network with output="identity", loss="squared".'
        )
    if output == "softmax":
        sums = Y.sum(axis=1, dtype=float)
        row = np.abs(sums - 1).argmax()
        if abs(sums[row] - 1) > SUM_TOLERANCE:
            raise DataError(
                f"Row {row} of {name} sums to {sums[row]:g}, but softmax targets must sum to 1. "
                'If a sample can have several classes or none, use output="sigmoid".'
            )
