"""`Regressor`: quantities from a raw table."""

from typing import Any

from sklearn.base import RegressorMixin

from bpnn.distributed.lazy import lazy_on_dask
from bpnn.estimators.base import TableEstimator
from bpnn.support.arrays import Array


class Regressor(RegressorMixin, TableEstimator):  # type: ignore[misc]
    """Predicts one or more quantities from numbers, text, dates and gaps, with no scaling or tuning.

    By default it is a blend of networks, sized to the table. Any of the first eight parameters asks for one
    plain network instead, which `network_` and `scaling_` expose; those left out then suit the solver.

    hidden_layer_sizes: the units of each hidden layer, such as 10 or (32, 32).
    activation: sigmoid, tanh, relu, leaky_relu, silu or identity.
    solver: sgd, adam, lbfgs, lm, br, scg or rprop.
    learning_rate, batch_size: for sgd and adam.
    epochs: the most passes over the rows.
    l2: λ. The cost gains λ/(2N) times the sum of squared weights.
    restarts: train from this many starts, and keep the best.
    max_time: seconds for the whole fit. If it binds, the result depends on the machine's speed.
    random_state: a seed, a RandomState or a Generator.
    n_jobs: the most threads to train on.
    precision: "bf16" speeds up wide layers under sgd or adam, on CPUs that have it.
    device: "cuda" trains on an NVIDIA GPU. Predictions are made on the CPU.
    verbose: show progress on stderr.
    """

    _kind, _task = "regressor", "regression"

    @lazy_on_dask
    def predict(self, X: Any) -> Array:
        """Return (rows,) for one target, else (rows, targets)."""
        frame = self._frame(X)
        return self.model_.predict(frame)

    def predict_interval(self, X: Any, coverage: float = 0.9) -> tuple[Array, Array]:
        """Return lower and upper bounds, each shaped as `predict`'s answer.

        Of new rows like those trained on, about this share have their value between the two.
        """
        frame = self._frame(X)
        return self.model_.predict_interval(frame, coverage)
