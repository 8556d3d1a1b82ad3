"""The linear systems of lm and br: the Gauss-Newton model of the loss at one point, in its smaller form.

J has a row for each residual (an output of a sample), scaled so that JᵀJ is the Gauss-Newton matrix of
the mean loss. D is diagonal, with one value for the penalised parameters and one for the free.
"""

import copy
import ctypes
import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cache

import numpy as np

from bpnn.engines import textbook
from bpnn.engines.interface import Rows
from bpnn.errors import SettingError
from bpnn.solvers.objective import Objective
from bpnn.support.arrays import Array, Inputs, is_sparse
from bpnn.support.ram import available_bytes

MEMORY_LIMIT = 4e9  # bytes. A system this large already takes many seconds an iteration.


class System(ABC):
    """`objective` has no penalty of its own; `penalised` is 1 for the parameters that decay, else 0."""

    w: Array
    loss: float
    gradient: Array

    def __init__(self, objective: Objective, penalised: Array, order: int) -> None:
        from scipy.linalg import lapack

        self.objective, self.penalised, self.lapack = objective, penalised, lapack
        self.scratch, self.spare = np.empty((2, order, order))

    def twin(self) -> "System":
        """Return this system as it is now, for another thread to take a `step` with."""
        twin = copy.copy(self)
        twin.scratch = self.spare
        return twin

    def cost_gradient(self, decay: float) -> Array:
        return self.gradient + decay * self.penalised * self.w if decay else self.gradient

    @abstractmethod
    def move_to(self, w: Array) -> None:
        """Set `w`, `loss`, `gradient` and the matrices. `w` must then stay as it is until the next move."""

    @abstractmethod
    def step(self, decay: float, damping: float) -> Array | None:
        """Solve (JᵀJ + D) step = the cost's gradient, where D is the damping plus any decay.

        Return None if the factorisation fails.
        """

    @abstractmethod
    def traces(self) -> tuple[float, float]:
        """Return the sums of JᵀJ's diagonal over the penalised parameters and over the free ones."""

    @abstractmethod
    def _fill(self, on_penalised: float, on_free: float) -> Array | float:
        """Put the matrix to factorise in `scratch`, and return what was added to its diagonal."""

    # LAPACK wants Fortran order. The matrix is symmetric, so its transpose serves without a copy.

    def complexity(self, on_penalised: float, on_free: float) -> tuple[float, float] | None:
        """Return the trace of JᵀJ (JᵀJ + D)⁻¹ and log det(I + JᵀJ D⁻¹). None if the factorisation fails."""
        added = self._fill(on_penalised, on_free)
        factor, failed = self.lapack.dpotrf(self.scratch.T, lower=True, overwrite_a=True)
        if failed:
            return None
        log_determinant = np.log(factor.diagonal() ** 2 / added).sum()
        inverse, _ = self.lapack.dtrtri(factor, lower=True, overwrite_c=True)
        return float((1 - added * np.einsum("ij,ij->j", inverse, inverse)).sum()), float(log_determinant)

    def _solve(self, right_side: Array) -> Array | None:
        factor = self.scratch.T
        return self.lapack.dpotrs(factor, right_side, lower=True)[0] if _cholesky(factor) else None


class Primal(System):
    """A row and a column for each parameter. The engine sums JᵀJ over blocks of rows."""

    matrix: Array

    def move_to(self, w: Array) -> None:
        self.w, self.matrix = w, self.scratch  # lets go of the old matrix before the engine makes the next
        self.loss, self.gradient, self.matrix = self.objective.gauss_newton(w)

    def step(self, decay: float, damping: float) -> Array | None:
        self._fill(decay + damping, damping)
        return self._solve(self.cost_gradient(decay))

    def traces(self) -> tuple[float, float]:
        diagonal = self.matrix.diagonal()
        return float(diagonal @ self.penalised), float(diagonal @ (1 - self.penalised))

    def _fill(self, on_penalised: float, on_free: float) -> Array | float:
        added = on_free if on_penalised == on_free else np.where(self.penalised, on_penalised, on_free)
        np.copyto(self.scratch, self.matrix)
        self.scratch.reshape(-1)[:: len(self.scratch) + 1] += added
        return added


class Dual(System):
    """A row and a column for each residual, by (JᵀJ + D)⁻¹ Jᵀ = D⁻¹ Jᵀ (I + J D⁻¹ Jᵀ)⁻¹.

    A layer's part of a row of J is the outer product of its a and δ, so J itself is never built.
    """

    def __init__(self, objective: Objective, penalised: Array, order: int) -> None:
        super().__init__(objective, penalised, order)
        assert isinstance(objective.rows, Rows)
        self.rows, self.input_products = objective.rows, _row_products(objective.rows.X)
        self.bias_decays = [bool(bias[0]) for bias in objective.architecture.split(penalised)[1]]
        self.penalised_part, self.free_part = np.empty((2, order, order))  # the two add up to J Jᵀ

    def move_to(self, w: Array) -> None:
        objective, architecture, rows = self.objective, self.objective.architecture, self.rows
        self.w, self.signals = w, textbook.forward(architecture, w, rows.X)
        terms = textbook.output_terms(architecture, objective.cost.loss, self.signals, rows)
        delta = terms.delta / objective.total_weight
        # The floor keeps the slope of an output whose curvature has underflowed.
        curvature = np.maximum(terms.curvature / objective.total_weight, 1e-200)
        self.loss = objective.value(w)  # as trial steps are measured, to the last bit
        self.residuals = (delta / np.sqrt(curvature)).T.ravel()  # the gradient is Jᵀ residuals
        directions = np.stack(list(textbook.output_directions(architecture, self.signals, curvature)))
        self.deltas = textbook.backward(architecture, w, self.signals, directions)  # (outputs, rows, units)
        self.gradient = self._transpose_times(self.residuals)

        self.penalised_part[:] = self.free_part[:] = 0.0
        self.pull = np.zeros(len(self.residuals))  # J times the penalised parameters
        by_output = self.scratch.reshape(directions.shape[:2] * 2)  # (outputs, rows, outputs, rows)
        for layer, (bias, decays) in enumerate(zip(architecture.split(w)[1], self.bias_decays, strict=True)):
            delta, z = self.deltas[layer], self.signals.z[layer]
            flat = delta.reshape(len(self.scratch), -1)
            np.matmul(flat, flat.T, out=self.scratch)
            (self.penalised_part if decays else self.free_part)[:] += self.scratch
            by_output *= (_row_products(self.signals.a[layer]) if layer else self.input_products)[:, None]
            self.penalised_part += self.scratch
            self.pull += np.einsum("kru,ru->kr", delta, z if decays else z - bias).ravel()

    def step(self, decay: float, damping: float) -> Array | None:
        self._fill(decay + damping, damping)
        share = decay / (decay + damping)
        multipliers = self._solve(self.residuals - share * self.pull)
        if multipliers is None:
            return None
        step = self._transpose_times(multipliers)
        if not decay:
            return np.divide(step, damping, out=step)
        return step / (decay * self.penalised + damping) + share * self.penalised * self.w

    def traces(self) -> tuple[float, float]:
        return float(self.penalised_part.trace()), float(self.free_part.trace())

    def _fill(self, on_penalised: float, on_free: float) -> Array | float:
        np.multiply(self.penalised_part, on_free / on_penalised, out=self.scratch)
        self.scratch += self.free_part
        self.scratch *= 1 / on_free
        self.scratch.reshape(-1)[:: len(self.scratch) + 1] += 1.0
        return 1.0

    def _transpose_times(self, vector: Array) -> Array:
        by_output = vector.reshape(self.deltas[0].shape[:2])
        deltas = [np.einsum("kr,kru->ru", by_output, delta) for delta in self.deltas]
        return textbook.gradient(self.objective.architecture, self.signals, deltas)


def _row_products(A: Inputs) -> Array:
    products = A @ A.T
    return products.toarray() if is_sparse(products) else products


def memory_for(objective: Objective) -> tuple[float, float]:
    """Return the bytes that its smaller system needs, and the bytes that all systems together may take."""
    (n_parameters, n_residuals), n_units = _orders(objective), sum(objective.architecture.sizes[1:])
    dual = _is_dual(objective)
    numbers = n_residuals * (6 * n_residuals + 2 * n_units) if dual else 5 * n_parameters**2
    return 8 * numbers, min(MEMORY_LIMIT, available_bytes() / 2)


def _is_dual(objective: Objective) -> bool:
    """The dual system costs more to build, so it must be clearly the smaller. It needs the rows here."""
    n_parameters, n_residuals = _orders(objective)
    return isinstance(objective.rows, Rows) and n_residuals < 0.85 * n_parameters


def _orders(objective: Objective) -> tuple[int, int]:
    """Return the numbers of parameters and of residuals."""
    return objective.architecture.n_parameters, objective.rows.n_rows * objective.architecture.sizes[-1]


def smaller_system(solver: str, objective: Objective, penalised: Array) -> System:
    """Refuses, before it allocates, a system that needs too much memory."""
    (n_parameters, n_residuals), (needed, limit) = _orders(objective), memory_for(objective)
    if needed > limit:
        raise SettingError(
            f"The {solver} solver would need {math.ceil(needed / 1e8) / 10:,} GB of memory for "
            f"{n_parameters:,} weights and {n_residuals:,} residuals (rows times outputs); its limit is "
            f"{limit / 1e9:.2g} GB. Use fewer hidden units, or a solver whose memory grows only with "
            "the weights: lbfgs, scg or adam."
        )
    if _is_dual(objective):
        return Dual(objective, penalised, n_residuals)
    return Primal(objective, penalised, n_parameters)


@cache
def _dpotrf() -> Callable[..., None]:
    from scipy.linalg import cython_lapack

    capsule = cython_lapack.__pyx_capi__["dpotrf"]
    name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
    pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    address = pointer(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, name(capsule))
    return ctypes.CFUNCTYPE(None, ctypes.c_char_p, *[ctypes.c_void_p] * 4)(address)


def _cholesky(matrix: Array) -> bool:
    """Overwrite the lower triangle of a matrix in Fortran order. False unless it is positive definite.

    SciPy's wrapper holds the GIL, so fits on threads would take turns. NumPy's releases it but copies:
    measured at orders from 100 to 1,000, it takes 1.3 to 2 times as long.
    """
    assert matrix.flags.f_contiguous and matrix.dtype == float and matrix.shape == (len(matrix),) * 2
    order, failed = ctypes.byref(ctypes.c_int(len(matrix))), ctypes.c_int()
    _dpotrf()(b"L", order, matrix.ctypes.data, order, ctypes.byref(failed))
    return not failed.value
