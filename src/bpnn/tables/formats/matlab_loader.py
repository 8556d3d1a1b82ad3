"""Loading the matrices of a MAT-file. This runs in a process of its own."""

import io
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bpnn.tables import limits
from bpnn.tables.patterns import as_text

Matrices = dict[str, NDArray[Any]]


def load_matrices(path: Path, data: bytes) -> tuple[Matrices, list[str]]:
    """Return the matrices, and the names of all the variables."""
    import scipy.io

    stream: Any = io.BytesIO(data)
    cells = sum(np.prod(shape, dtype=float) for _, shape, _ in scipy.io.whosmat(stream))
    limits.check_shape(path, int(cells), 1)
    stored = {name: value for name, value in scipy.io.loadmat(stream).items() if not name.startswith("__")}
    return dict(pair for name in stored for pair in _matrices(name, stored[name])), list(stored)


def _matrices(name: str, value: Any) -> Iterator[tuple[str, NDArray[Any]]]:
    """Yield the variable, or a struct's fields, as 2-D arrays of floats or text."""
    import scipy.io

    if hasattr(value, "check_format"):
        value.check_format()  # or a sparse matrix's damaged indices would be followed
    array = value.toarray() if hasattr(value, "toarray") else np.asarray(value)
    if array.size == 0 or array.ndim > 2:
        return
    if array.dtype.names and array.size == 1 and not isinstance(value, scipy.io.matlab.MatlabOpaque):
        for part in array.dtype.names:
            yield from _matrices(f"{name}.{part}", array.flat[0][part])
    elif array.dtype.kind in "biuf":
        yield name, array.astype(np.float64, copy=False)
    elif array.dtype.kind == "U":
        yield name, array.reshape(-1, 1)
    elif array.dtype.kind == "O" and all(getattr(cell, "size", 2) <= 1 for cell in array.flat):
        yield name, np.reshape([as_text(own.item()) if own.size else "" for own in array.flat], array.shape)
