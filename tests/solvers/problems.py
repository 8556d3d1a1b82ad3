"""Small problems for the solvers' tests."""

import numpy as np

from bpnn.engines import make_engine
from bpnn.engines.interface import Rows
from bpnn.nn.initializers import initialize
from bpnn.nn.layers import Architecture
from bpnn.nn.losses import Loss
from bpnn.solvers import full_batch_solver
from bpnn.solvers.monitor import Limits, Monitor
from bpnn.solvers.objective import Cost, Objective
from bpnn.training.loop import train

SQUARED = Loss("squared")
LOSSES = [
    (SQUARED, "identity"),
    (SQUARED, "sigmoid"),
    (SQUARED, "softmax"),
    (Loss("cross_entropy"), "sigmoid"),
    (Loss("cross_entropy"), "softmax"),
    (Loss("poisson"), "exp"),
    (Loss("huber", 0.3), "identity"),
    (Loss("absolute"), "identity"),
    (Loss("quantile", 0.8), "identity"),
]


def problem(X, Y, hidden=(4,), *, units="tanh", output="identity", loss=SQUARED, weight=None, seed=0, **cost):
    """Return an objective and starting parameters."""
    n_outputs = Y.shape[1] if Y.ndim == 2 else 3
    architecture = Architecture.mlp((X.shape[1], *hidden, n_outputs), (*[units] * len(hidden), output))
    objective = Objective(make_engine(n_jobs=1), architecture, Cost(loss, **cost), Rows(X, Y, weight))
    return objective, initialize("glorot", architecture, np.random.RandomState(seed), X.dtype)


def wave(n_rows=60, n_inputs=2, noise=0.1, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (n_rows, n_inputs))
    return X, np.sin(2 * X[:, :1]) + X[:, -1:] ** 2 + noise * rng.standard_normal((n_rows, 1))


def targets_for(output, X):
    """Targets that follow from X and suit the output: two columns, or three classes by number."""
    if output == "softmax":
        return np.digitize(X[:, 0], [-0.3, 0.3]) * 1.0
    return {"identity": np.sin(2 * X), "sigmoid": (X > 0) * 1.0, "exp": np.round(np.exp(2 * X))}[output]


def solve(name, objective, parameters, epochs=100, *, min_gradient=1e-7, limits=None, **watchers):
    monitor = Monitor(parameters, Limits(epochs, **(limits or {})), **watchers)
    return train(objective, full_batch_solver(name, min_gradient=min_gradient), monitor)


def predict(objective, parameters, X):
    return objective.engine.predictor(objective.architecture, parameters)(X)
