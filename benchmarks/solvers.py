"""Time the solvers, in float64.

iteration  Milliseconds a Levenberg-Marquardt iteration, against the same method in NumPy and LAPACK. The
           two must make the same iterates. The peer gets its better time of one BLAS thread and all.
           Beside them: the share of bpnn's time that BLAS's rate would need for JᵀJ alone.
memory     What an lm fit adds to resident memory as the rows grow, beside the size of the Jacobian.
error      Seconds to a given training error on three tables, for every solver and for scikit-learn's lbfgs
           and adam: 20 tanh units, standardised columns, the same starting weights, the median of 3 starts.
           scikit-learn is timed for just the iterations that it needs, which an untimed fit finds first.
"""

import argparse
import json
import math
import time
import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd
from scipy import optimize
from scipy.linalg import blas, lapack
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPRegressor
from threadpoolctl import threadpool_limits

from benchmarks.measure import argument_parser, best_time, describe_machine, peak_memory, say
from bpnn import Network
from bpnn.solvers import SOLVERS
from bpnn.support.arrays import Array

# (rows, inputs, hidden units), for 51 to 1,001 weights
SHAPES = [(rows, 8, hidden) for rows in (1000, 8000) for hidden in (5, 10, 20, 50, 100)]
ITERATIONS = 20
GOALS = {"concrete": 0.22, "airfoil": 0.3, "kin8nm": 0.33}  # training RMSE, in deviations of the target
HIDDEN, INITIALIZERS, RATE, BATCH = 20, 3, 0.01, 200


def numpy_lm(X: Array, y: Array, start: Array, iterations: int) -> list[float]:
    """Hagan and Menhaj's method for one tanh layer. Jᵀ is filled in place, a contiguous row a weight."""
    (n, d), w, damping, costs = X.shape, start, 1e-3, []
    hidden = (len(w) - 1) // (d + 2)
    inputs, cut, Jt = np.vstack([X.T, np.ones(n)]), (d + 1) * hidden, np.ones((len(w), n))

    def forward(w: Array) -> tuple[Array, Array, float]:
        a = blas.dgemm(1.0, inputs.T, w[:cut].reshape(d + 1, hidden).T, trans_b=True).T  # (hidden, rows)
        np.tanh(a, out=a)
        residuals = blas.dgemv(1.0, a.T, w[cut:-1]) + (w[-1] - y)
        return a, residuals, blas.ddot(residuals, residuals) / (2 * n)

    # Every product goes to SciPy's BLAS, as NumPy's is a second copy whose threads would fight it.
    a, residuals, cost = forward(w)
    for _ in range(iterations):
        np.multiply(inputs[:, None], (1 - a * a) * w[cut:-1, None], out=Jt[:cut].reshape(d + 1, hidden, n))
        Jt[cut:-1] = a
        matrix = blas.dsyrk(1 / n, Jt.T, trans=True, lower=True)
        gradient = blas.dgemv(1 / n, Jt.T, residuals, trans=True)
        while damping <= 1e10:
            damped = matrix.copy(order="F")
            damped.T.flat[:: len(w) + 1] += damping
            _, step, failed = lapack.dposv(damped, gradient, lower=True, overwrite_a=True)
            if not failed and (trial := forward(w - step))[2] < cost:
                w, (a, residuals, cost), damping = w - step, trial, damping / 10
                break
            damping *= 10
        costs.append(cost)
    return costs


def curved(rows: int, inputs: int) -> tuple[Array, Array]:
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (rows, inputs))
    return X, np.sin(X @ rng.normal(size=(inputs, 6))).sum(axis=1) + rng.normal(0, 0.1, rows)


def bpnn_lm(X: Array, y: Array, hidden: int, iterations: int) -> list[float]:
    return Network([X.shape[1], hidden, 1], loss="squared").train(X, y, "lm", epochs=iterations).loss


def iteration_times(options: argparse.Namespace) -> Iterator[dict[str, Any]]:
    for rows, inputs, hidden in SHAPES:
        X, y = curved(rows, inputs)
        net = Network([inputs, hidden, 1], loss="squared")
        start = np.concatenate(
            [np.vstack(layer).ravel() for layer in zip(net.weights, net.biases, strict=True)]
        )
        ours, curve = best_time(partial(bpnn_lm, X, y, hidden, ITERATIONS), options.runs, 2)
        J, peer, product = np.ones((len(start), rows)).T, math.inf, math.inf
        for threads in (1, None):
            with threadpool_limits(threads):
                seconds, theirs = best_time(partial(numpy_lm, X, y, start, ITERATIONS), options.runs, 1)
                peer = min(peer, seconds)
                product = min(product, best_time(partial(blas.dsyrk, 1.0, J, trans=True), options.runs)[0])
            np.testing.assert_allclose(curve[:5], theirs[:5], rtol=1e-6)
        yield {
            "rows": rows,
            "weights": len(start),
            "bpnn ms": 1e3 * ours / ITERATIONS,
            "NumPy ms": 1e3 * peer / ITERATIONS,
            "speed-up": peer / ours,
            "JᵀJ share": product * ITERATIONS / ours,
        }


def memory(options: argparse.Namespace) -> Iterator[dict[str, Any]]:
    bpnn_lm(*curved(1000, 8), 30, 1)  # imports and compiles
    for rows in (2000, 20_000, 200_000):
        peak = peak_memory(partial(bpnn_lm, *curved(rows, 8), 30, 2))
        yield {"rows": rows, "weights": 301, "peak MB": peak / 1e6, "Jacobian MB": 8 * rows * 301 / 1e6}


def sklearn_fit(X: Array, y: Array, solver: str, seed: int, epochs: int, **settings: Any) -> MLPRegressor:
    settings = {"alpha": 0, "tol": 0, "n_iter_no_change": 10**9, "max_fun": 10**9} | settings
    model = MLPRegressor(hidden_layer_sizes=HIDDEN, activation="tanh", solver=solver, **settings)
    rate = settings.get("learning_rate_init", RATE)
    return model.set_params(random_state=seed, max_iter=epochs, learning_rate_init=rate).fit(X, y)


def sklearn_seconds(
    X: Array, y: Array, solver: str, seed: int, goal: float, limit: float, runs: int
) -> float:
    costs, deadline = [], time.perf_counter() + 3 * limit  # watching slows it

    def watch(intermediate_result: Any) -> None:
        costs.append(intermediate_result.fun)
        if costs[-1] <= goal or time.perf_counter() > deadline:
            raise StopIteration

    if solver == "lbfgs":
        with patch("scipy.optimize.minimize", partial(optimize.minimize, callback=watch)):
            sklearn_fit(X, y, solver, seed, 10**6)
    else:  # a generator object, so that each partial_fit carries on drawing where a fit would
        model = sklearn_fit(X, y, solver, np.random.RandomState(seed), 1)  # type: ignore[arg-type]
        costs.append(np.mean((model.predict(X) - y) ** 2) / 2)
        while costs[-1] > goal and time.perf_counter() < deadline:
            costs.append(np.mean((model.partial_fit(X, y).predict(X) - y) ** 2) / 2)
    if costs[-1] > goal:
        return math.inf
    times = []
    for threads in (1, None):
        with threadpool_limits(threads):
            times.append(best_time(partial(sklearn_fit, X, y, solver, seed, len(costs)), runs, limit)[0])
    return min(times) if min(times) <= limit else math.inf


def bpnn_seconds(X: Array, y: Array, solver: str, seed: int, goal: float, limit: float, runs: int) -> float:
    start = sklearn_fit(X, y, "sgd", seed, 1, learning_rate_init=1e-300)  # a step too small to move it
    minibatches = {"learning_rate": RATE, "batch_size": BATCH, "shuffle": True}
    settings = {"adam": minibatches, "sgd": minibatches | {"momentum": 0.9, "nesterov": True}}.get(solver, {})

    def fit() -> str:
        net = Network(
            [X.shape[1], HIDDEN, 1], loss="squared", init=(start.coefs_, start.intercepts_), seed=seed
        )
        return net.train(X, y, solver, epochs=10**7, goal=goal, max_time=limit, **settings).stop_reason

    return best_time(fit, runs, limit)[0] if fit() == "goal" else math.inf


def times_to_error(options: argparse.Namespace) -> Iterator[dict[str, Any]]:
    contestants = [(name, bpnn_seconds, name) for name in SOLVERS]
    contestants += [(f"scikit-learn {name}", sklearn_seconds, name) for name in ("lbfgs", "adam")]
    for name in options.only or GOALS:
        table = pd.read_csv(options.tables / f"{name}.csv.gz").to_numpy(float)
        table = (table - table.mean(axis=0)) / table.std(axis=0)
        X, y, goal = table[:, :-1].copy(), table[:, -1].copy(), GOALS[name] ** 2 / 2
        for label, seconds, solver in contestants:
            times = [
                seconds(X, y, solver, seed, goal, options.limit, options.runs) for seed in range(INITIALIZERS)
            ]
            median = float(np.median(times))
            yield {"table": name, "solver": label, "seconds": median if median < math.inf else None}


PARTS = {"iteration": iteration_times, "memory": memory, "error": times_to_error}


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("tables", type=Path, help=f"the folder of {', '.join(GOALS)}, each a .csv.gz")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--only", nargs="+", choices=GOALS, help="these tables alone")
    parser.add_argument("--limit", type=float, default=5, help="seconds after which a solver has missed")
    options = parser.parse_args()
    warnings.simplefilter("ignore", ConvergenceWarning)
    results: dict[str, Any] = {"machine": describe_machine("scipy")}
    say(results["machine"], options)
    for part in options.parts:
        results[part] = list(PARTS[part](options))
        say(
            "\n" + pd.DataFrame(results[part]).to_string(index=False, na_rep="missed", float_format="%.3g"),
            options,
        )
    if options.json:
        print(json.dumps(results))


if __name__ == "__main__":
    main()
