"""Array types, and the checks that users' arrays pass on their way in."""

import hashlib
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from bpnn.errors import DataError

Array: TypeAlias = NDArray[Any]
# An Array, or a SciPy CSR matrix. SciPy takes too long to import for the sake of a name.
Inputs: TypeAlias = Any
DIGESTED_AT_ONCE = 2**20  # values, so that no large copy is made and Ctrl-C gets through


def is_sparse(X: object) -> bool:
    return hasattr(X, "tocsr")


def all_finite(values: Array) -> bool:
    """Check without a temporary as large as the data: one NaN or infinity shows in the sum."""
    if values.size < 20_000:
        return bool(np.count_nonzero(np.isfinite(values)) == values.size)  # quicker than .all()
    if values.dtype.kind != "f" or np.isfinite(np.einsum(values, range(values.ndim), [])):
        return True
    # The sum may only have overflowed.
    return bool(np.isfinite(values.min()) and np.isfinite(values.max()))


def first_not_finite(values: Inputs) -> tuple[tuple[Any, ...], np.floating[Any]]:
    """Return the index and the value of the first NaN or infinity, in an array or a CSR matrix."""
    if not is_sparse(values):
        index = np.unravel_index(np.argmin(np.isfinite(values)), values.shape)
        return index, values[index]
    entry = np.argmin(np.isfinite(values.data))
    return (np.searchsorted(values.indptr, entry, "right") - 1, values.indices[entry]), values.data[entry]


def check_finite(name: str, values: Inputs) -> None:
    if all_finite(values if isinstance(values, np.ndarray) else values.data):
        return
    index, value = first_not_finite(values)
    place = f"{name}[{', '.join(map(str, index))}]" if index else name
    found = "NaN" if np.isnan(value) else f"infinite, or too large for {value.dtype}"
    raise DataError(
        f"{place} is {found}. Every value must be a finite number: "
        "correct it, fill it in, or leave out its row."
    )


def as_numbers(name: str, values: ArrayLike, dtype: DTypeLike) -> Array:
    """Return `values` as an array of finite numbers, copied only if it must be."""
    try:
        if values is None:  # NumPy would make NaN of it
            raise TypeError("it is None")
        array = np.asarray(values)
        if array is not values and isinstance(values, np.ndarray) and np.ma.is_masked(values):
            raise TypeError("it has masked values")
        if array.dtype.kind in "cmM":
            raise TypeError(f"it holds {array.dtype}")
        if array.dtype != dtype:
            with np.errstate(over="ignore"):
                array = array.astype(dtype, order="C")
    except (TypeError, ValueError, OverflowError) as error:
        raise DataError(f"{name} must be a rectangular array of real numbers: {_fault(error)}") from None
    check_finite(name, array)
    return array


def _fault(error: Exception) -> str:
    if "inhomogeneous" in str(error):
        return "its rows differ in length."
    if "NAType" in str(error):
        return "it has missing values. Fill them in, or leave out their rows."
    hint = " Give each label or category a number first." if "convert string" in str(error) else ""
    return f"{str(error).rstrip('.')}.{hint}"


def check_same_rows(X_shape: tuple[int, ...], Y_shape: tuple[int, ...], names: tuple[str, str]) -> None:
    if X_shape[:1] == Y_shape[:1]:
        return
    hint = ""
    if len(X_shape) == 2 and X_shape[1:] == Y_shape:
        hint = f" {names[0]} seems to hold a sample a column: transpose it with .T."
    elif len(X_shape) == 2 and X_shape[1:] == Y_shape[1:] and X_shape[1] > min(X_shape[0], Y_shape[0]):
        hint = " These seem to hold a sample a column: transpose them with .T."
    raise DataError(
        f"{names[0]} has shape {X_shape} and {names[1]} has shape {Y_shape}, but rows are samples, "
        f"so both need the same number of rows.{hint}"
    )


def is_dask(values: Any) -> bool:
    return hasattr(values, "__dask_graph__")


def digest(*arrays: Inputs | None) -> str:
    """Depends on the shapes, types and values of arrays or CSR matrices, but not on their layout."""
    total = hashlib.sha256()
    for array in arrays:
        if array is None:
            total.update(b"none")
        elif is_sparse(array):
            total.update(f"{array.shape}{digest(array.data, array.indices, array.indptr)}".encode())
        else:
            total.update(f"{array.shape}{array.dtype}".encode())
            size = DIGESTED_AT_ONCE // max(array[:1].size, 1) + 1
            for first in range(0, len(array), size):
                total.update(np.ascontiguousarray(array[first : first + size]).data)
    return total.hexdigest()
