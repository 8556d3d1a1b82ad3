"""Prediction: a few rows with little more than a native call, and many rows in bounded memory."""

from collections import defaultdict
from collections.abc import Hashable

import numpy as np

from bpnn.engines.cpu.codegen.target import CpuTarget
from bpnn.engines.cpu.kernels.steps import LOSS
from bpnn.engines.cpu.layout import as_costly, rows_in_one_call, threads_worth_starting
from bpnn.engines.cpu.plans import prediction_plan
from bpnn.engines.cpu.program import Bound, input_arrays
from bpnn.engines.cpu.signals import TaskSpec
from bpnn.engines.interface import NotFiniteInput, require
from bpnn.engines.threads import thread_limit
from bpnn.nn.layers import Architecture
from bpnn.support.arrays import Array, Inputs, is_sparse

FEW_ROWS = 256
CACHED_WORKSPACE_BYTES = 2**19  # a larger workspace is not kept: setting it up is little beside using it
CHUNK_BYTES = 2**22  # of input that has to be converted first


class _BoundPrediction:
    """A bound plan, good for as long as its inputs are finite."""

    def __init__(self, spec: TaskSpec, arrays: dict[Hashable, Array], n_jobs: int | None) -> None:
        self.arrays, self.bound = arrays, Bound(prediction_plan(spec, _threads(spec, n_jobs)), arrays)
        self.nan_sums = self.bound.view(self.bound.program.sums)[:, LOSS].tolist
        self.is_small = self.bound.workspace.nbytes <= CACHED_WORKSPACE_BYTES

    def __call__(self) -> None:
        self.bound.run("predict")
        if any(self.nan_sums()):
            raise NotFiniteInput("X holds NaN or infinity.")


def _threads(spec: TaskSpec, n_jobs: int | None) -> int:
    worth = threads_worth_starting(as_costly(spec), spec.n_rows, learns=False)
    return min(worth, thread_limit(n_jobs)) if worth > 1 else 1


def _rounded_up(rows: int) -> int:
    """To three significant bits, so that few plans serve every count."""
    step = 1 << max(0, rows.bit_length() - 3)
    return -(-rows // step) * step


class Predictor:
    def __init__(
        self, target: CpuTarget, n_jobs: int | None, architecture: Architecture, parameters: Array
    ) -> None:
        require(parameters.shape == (architecture.n_parameters,), "bad parameters")
        require(parameters.dtype in (np.float32, np.float64), "they must be float32 or float64")
        self.spec = TaskSpec(target, parameters.dtype.char, architecture, 1)
        self.n_jobs, self.parameters, self.n_inputs = n_jobs, parameters, architecture.sizes[0]
        # Runs with arrays of their own for X and the outputs, so that a call has nothing to set up.
        self._idle: defaultdict[int, list[_BoundPrediction]] = defaultdict(list)

    def predict(self, X: Inputs) -> Array:
        rows, columns = X.shape
        if not 0 < rows <= FEW_ROWS or columns != self.n_inputs or not isinstance(X, np.ndarray):
            return self._predict_many(X)
        size = rows if rows <= 8 else _rounded_up(rows)
        idle = self._idle[size]
        try:
            run = idle.pop()  # atomic, so no two threads get the same one
        except IndexError:
            run = self._bind(size)
        run.arrays["X"][:rows] = X
        run()
        outputs = run.arrays["outputs"][:rows].copy()
        if run.is_small:
            idle.append(run)
        return outputs

    def _bind(self, rows: int) -> _BoundPrediction:
        sizes = self.spec.architecture.sizes
        X, outputs = (np.zeros((rows, width), self.parameters.dtype) for width in (sizes[0], sizes[-1]))
        arrays: dict[Hashable, Array] = {"X": X, "outputs": outputs, "parameters": self.parameters}
        return _BoundPrediction(self.spec._replace(n_rows=rows), arrays, self.n_jobs)

    def _predict_many(self, X: Inputs) -> Array:
        architecture, dtype = self.spec.architecture, self.parameters.dtype
        outputs = np.empty((X.shape[0], architecture.sizes[-1]), dtype)
        most = int(rows_in_one_call(self.spec._replace(sparse_index="I" * is_sparse(X))))
        if isinstance(X, np.ndarray) and not (X.flags.c_contiguous and X.dtype == dtype):
            most = min(most, CHUNK_BYTES // (self.n_inputs * dtype.itemsize))
        most = 1 << max(most, FEW_ROWS).bit_length() - 1
        for start in range(0, len(outputs), most):
            chunk, out = X if len(outputs) <= most else X[start : start + most], outputs[start : start + most]
            arrays, sparse_index = input_arrays(chunk, (len(out), self.n_inputs), dtype)
            spec = self.spec._replace(n_rows=len(out), sparse_index=sparse_index)
            arrays.update({"outputs": out, "parameters": self.parameters})
            _BoundPrediction(spec, arrays, self.n_jobs)()
        return outputs
