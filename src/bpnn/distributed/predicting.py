"""Predictions for a Dask array or DataFrame, made where its rows are."""

import pickle
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar

import numpy as np

from bpnn.errors import DataError
from bpnn.support.arrays import Array, is_dask

Method = TypeVar("Method", bound=Callable[[Any, Any], Any])


def lazy_on_dask(predict: Method) -> Method:
    """Let a method from X to an array answer a Dask array or DataFrame with a Dask array."""

    @wraps(predict)
    def method(self: Any, X: Any) -> Any:
        return _lazily(getattr(self, predict.__name__), X) if is_dask(X) else predict(self, X)

    return method  # type: ignore[return-value]


def check_matrix(X: Any) -> None:
    if X.ndim != 2:
        raise DataError("X needs rows and columns. Reshape it to (-1, 1) if it is one input.")


def _lazily(predict: Callable[[Any], Array], X: Any) -> Any:
    """Return a Dask array with a chunk for each of X's, from the model as it is now.

    The rows are counted at once, and one is predicted: that finds most mistakes, and the result's type.
    """
    import cloudpickle
    import dask
    import dask.array as da

    check_matrix(X)
    is_array = hasattr(X, "chunks")
    partitions = X.rechunk({1: -1}).to_delayed()[:, 0].tolist() if is_array else X.to_delayed()
    known = is_array and not np.isnan(X.shape[0])
    lengths = X.chunks[0] if known else dask.compute(*map(dask.delayed(len), partitions))
    filled = [(partition, length) for partition, length in zip(partitions, lengths, strict=True) if length]
    if not filled:
        raise DataError("X has no rows.")
    example = predict(dask.delayed(_first_row)(filled[0][0]).compute())
    if not isinstance(example, np.ndarray):
        raise DataError("This result is not one dense array, so it cannot be a Dask array. Pass X in parts.")
    predicted = dask.delayed(_predict)
    model, row = dask.delayed(cloudpickle.dumps(predict)), example.shape[1:]
    return da.concatenate(
        [da.from_delayed(predicted(model, each), (n, *row), meta=example[:0]) for each, n in filled]
    )


def _first_row(partition: Any) -> Any:
    return getattr(partition, "iloc", partition)[:1]


def _predict(model: bytes, partition: Any) -> Array:
    return pickle.loads(model)(partition)
