import numpy as np
import pytest
from scipy import optimize

from bpnn.solvers import full_batch_solver
from bpnn.solvers.monitor import Limits, Monitor
from bpnn.training.loop import train
from tests.solvers.problems import problem, wave


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"maxiter": 15}, "epoch_limit"),
        ({"maxfun": 10}, "evaluation_limit"),
        ({"gtol": 1e-2}, "min_gradient"),
        ({}, "stalled"),
    ],
)
def test_lbfgs_makes_scipys_iterates(options, reason):
    options = {"maxiter": 1000, "maxfun": 15000, "gtol": 1e-12} | options
    objective, w = problem(*wave(), l2=0.5)
    expected, seen = [], []
    optimize.minimize(
        objective.value_and_gradient,
        w.copy(),
        method="L-BFGS-B",
        jac=True,
        options=options,
        callback=lambda point: expected.append(point.copy()),
    )
    solver = full_batch_solver("lbfgs", min_gradient=options["gtol"], max_evaluations=options["maxfun"])
    monitor = Monitor(w, Limits(options["maxiter"]), callback=lambda _: seen.append(w.copy()))
    assert train(objective, solver, monitor).stop_reason == reason
    np.testing.assert_array_equal(seen, expected)
