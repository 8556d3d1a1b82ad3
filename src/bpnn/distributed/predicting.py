"""Predictions for a Dask array or DataFrame, made where its rows are."""

from collections.abc import Callable
from typing import Any

import cloudpickle
import dask
import dask.array as da
import numpy as np

from bpnn.distributed.partitions import check_matrix
from bpnn.errors import DataError
from bpnn.support.arrays import Array


def lazily(predict: Callable[[Any], Array], X: Any) -> Any:
    """Return a Dask array with a chunk for each of X's, from the model as it is now.

    The rows are counted at once, and one is predicted: that finds most mistakes, and the result's type.
    """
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
    return cloudpickle.loads(model)(partition)
