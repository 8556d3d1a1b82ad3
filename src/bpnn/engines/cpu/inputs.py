"""What comes before a native call: checks on the arrays that it will read, and the size of its work."""

from collections.abc import Hashable

import numpy as np

from bpnn.engines.cpu.layout import useful_threads
from bpnn.engines.cpu.signals import TaskSpec
from bpnn.engines.interface import require
from bpnn.nn.layers import Architecture
from bpnn.support.arrays import Array, Inputs, is_sparse

HELPER_SHARES = 350  # starting and joining a thread costs as much as about half this many shares of work
CALL_PRODUCTS = 2**32  # rows times weights in one call: about a tenth of a second, so Ctrl-C gets through
SPARSE_INPUTS = 500  # a sparse row costs about as much as a dense one of this many


def as_costly(spec: TaskSpec) -> TaskSpec:
    """Return a dense task of about the same cost."""
    n_inputs, *others = spec.architecture.sizes
    if not spec.sparse_index or n_inputs <= SPARSE_INPUTS:
        return spec
    narrow = Architecture.mlp((SPARSE_INPUTS, *others), spec.architecture.activations)
    return spec._replace(architecture=narrow)


def rows_in_one_call(spec: TaskSpec) -> float:
    return CALL_PRODUCTS / (as_costly(spec).architecture.n_parameters + 200)  # 200 for a row's other costs


def threads_worth_starting(spec: TaskSpec, rows: int, learns: bool = True) -> int:
    """For a call that takes so many rows forward, and back if it learns."""
    return 1 + useful_threads(spec, rows, learns) // HELPER_SHARES


def input_arrays(X: Inputs, shape: tuple[int, int], dtype: np.dtype) -> tuple[dict[Hashable, Array], str]:
    """Return X's arrays by space, copied only if they must be, and the code of its indices if it is CSR."""
    require(X.shape == shape and 0 < shape[0] < 2**32, f"X has shape {X.shape}, not {shape}")
    if not is_sparse(X):
        return {"X": np.ascontiguousarray(X, dtype)}, ""
    X = X.tocsr()
    index = np.int32 if X.indices.dtype == X.indptr.dtype == np.int32 else np.int64
    indices, starts = (np.ascontiguousarray(array, index) for array in (X.indices, X.indptr))
    ascending = len(starts) == shape[0] + 1 and starts[0] >= 0 and np.diff(starts).min() >= 0
    require(ascending and starts[-1] <= min(len(indices), len(X.data)), "X's row pointers are damaged")
    used = indices[starts[0] : starts[-1]]
    require(0 <= used.min(initial=0) <= used.max(initial=0) < shape[1], "X has column indices out of range")
    data = np.ascontiguousarray(X.data, dtype)
    return {"X": data, "indices": indices, "indptr": starts}, "I" if index is np.int32 else "q"
