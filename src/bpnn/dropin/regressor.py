"""`bpnn.MLPRegressor`."""

# ruff: noqa: RUF009 (`setting` returns a field)
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike
from sklearn.base import RegressorMixin
from sklearn.utils.metaestimators import available_if

from bpnn.distributed import lazy_on_dask
from bpnn.dropin.base import BaseMLP, learns_in_steps
from bpnn.dropin.early_stopping import explained_share
from bpnn.dropin.settings import LAYER_SIZES, POSITIVE, QUANTILE, one_of, setting
from bpnn.dropin.weights import ACTIVATION_NAMES
from bpnn.engines.interface import Rows
from bpnn.errors import DataError, SettingError
from bpnn.nn.losses import Loss
from bpnn.solvers.objective import Cost
from bpnn.support.arrays import Array, as_numbers
from bpnn.training.builder import Scorer

# From scikit-learn's names to the engine's.
LOSS_NAMES = {
    "squared_error": "squared",
    "poisson": "poisson",
    "huber": "huber",
    "absolute_error": "absolute",
    "quantile": "quantile",
}


@dataclass(repr=False, eq=False)
class MLPRegressor(RegressorMixin, BaseMLP):  # type: ignore[misc]
    """scikit-learn's MLPRegressor on a compiled engine: the same `random_state` gives the same weights.

    It takes every parameter of `sklearn.neural_network.MLPRegressor`, and adds those below.

    Parameters
    ----------
    loss : {"squared_error", "poisson", "huber", "absolute_error", "quantile"}, default="squared_error"
        The last three give outliers less pull.
    huber_delta : float, default=1.0
        The size of error, in the target's units, above which the Huber loss grows linearly.
    quantile : float, default=0.5
        The quantile that loss="quantile" predicts.
    solver : {"adam", "sgd", "lbfgs", "lm", "br", "scg", "rprop"}, default="adam"
        The last four are MATLAB's trainlm, trainbr, trainscg and trainrp.
    dropout : float, default=0.0
        The share of hidden units silenced at each step of sgd or adam.
    max_time : float or None, default=None
        Seconds after which `fit` stops.
    callback : callable or None, default=None
        Called with the estimator after every epoch; it stops the fit by returning True.
    restarts : int, default=1
        Train from this many starts side by side, and keep the best.
    precision : "bf16" or None, default=None
        "bf16" keeps float32 weights and speeds up wide layers under sgd or adam, on CPUs that have it.
    n_jobs : int or None, default=None
        Threads. None follows the limits of joblib, threadpoolctl and OMP_NUM_THREADS.
    device : {"cpu", "cuda"}, default="cpu"
        Where to train. Predictions are made on the CPU.
    """

    _kind = "mlp_regressor"

    loss: str = setting("squared_error", one_of(*LOSS_NAMES))
    hidden_layer_sizes: Any = setting((100,), LAYER_SIZES)
    activation: str = setting("relu", one_of(*ACTIVATION_NAMES))
    _: KW_ONLY
    huber_delta: float = setting(1.0, POSITIVE)
    quantile: float = setting(0.5, QUANTILE)

    @available_if(learns_in_steps)  # type: ignore[untyped-decorator]
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train for one epoch, going on from the last call's weights and optimiser."""
        return self._fit((X, y, sample_weight), None, partial=True)

    @lazy_on_dask
    def predict(self, X: Any) -> Array:
        """Return (rows,) for one output, else (rows, outputs)."""
        outputs = self._outputs(X)
        return outputs.ravel() if self.n_outputs_ == 1 else outputs

    def _learn_outputs(self, y: Array, given: Any) -> None:
        self.n_outputs_ = y.shape[1] if y.ndim == 2 else 1
        self.out_activation_ = "exp" if self.loss == "poisson" else "identity"

    def _check_continues(self, y: Array, partial: bool) -> None:
        if (self.loss == "poisson") != (self.out_activation_ == "exp"):
            raise SettingError(
                f"loss={self.loss!r} cannot go on from weights whose output is {self.out_activation_}. "
                "Set it back, or start afresh with warm_start=False and fit."
            )

    def _encode(self, y: Array, name: str, dtype: DTypeLike) -> Array:
        Y = np.ascontiguousarray(as_numbers(name, y, dtype)).reshape(len(y), -1)
        if Y.shape[1] != self.n_outputs_:
            raise DataError(f"{name} has shape {y.shape}, but this model has {self.n_outputs_} output(s).")
        if self.loss == "poisson" and Y.min() < 0:
            row = Y.argmin() // Y.shape[1]
            raise DataError(
                f"{name}[{row}] is {y[row]}, but loss='poisson' takes no negative targets. "
                "Correct it, or use another loss."
            )
        return Y

    def _loss(self) -> Loss:
        parameter = {"huber": self.huber_delta, "quantile": self.quantile}.get(self.loss, 0.0)
        return Loss(LOSS_NAMES[self.loss], float(parameter))

    def _cost(self, dtype: DTypeLike) -> Cost:
        scale = 1 / self.n_outputs_ if self.loss == "squared_error" else 1.0
        return Cost(self._loss(), float(self.alpha), l2_per_batch=True, loss_scale=scale)

    def _scorer(self, rows: Rows) -> Scorer:
        # R² would pick the epoch nearest the mean, which is not what the robust losses aim at.
        return explained_share(rows, Loss("squared") if self.loss == "poisson" else self._loss())
