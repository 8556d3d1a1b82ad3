"""Every activation and loss: values against their definitions, slopes against central differences."""

import decimal

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import special
from sklearn.metrics import mean_tweedie_deviance

from bpnn.engines import make_engine
from bpnn.engines.interface import Rows
from bpnn.nn.activations import ACTIVATIONS, OUTPUT_ONLY
from bpnn.nn.layers import Architecture
from bpnn.nn.losses import RESIDUAL_LOSSES, Loss
from bpnn.solvers.objective import Cost, Objective

DEFINITIONS = {
    "sigmoid": special.expit,
    "tanh": np.tanh,
    "relu": lambda z: z * (z > 0),
    "leaky_relu": lambda z: np.where(z > 0, z, z / 100),
    "silu": lambda z: z * special.expit(z),
    "identity": lambda z: z,
    "exp": np.exp,
    "softmax": lambda z: special.softmax(z, axis=1),
}
HIDDEN = [name for name in ACTIVATIONS if name not in OUTPUT_ONLY]
PAIRS = [(loss, output) for loss in RESIDUAL_LOSSES for output in ACTIVATIONS]
PAIRS += [("cross_entropy", "sigmoid"), ("cross_entropy", "softmax"), ("poisson", "exp"), ("tweedie", "exp")]
PARAMETER = 0.3  # Huber's threshold, and the quantile


def defined_loss(loss, output, a, y):
    if loss == "cross_entropy":
        return -special.xlogy(y, a) - (special.xlog1py(1 - y, -a) if output == "sigmoid" else 0)
    if loss == "poisson":
        return special.kl_div(y, a)
    if loss == "tweedie":
        return np.vectorize(lambda y, a: mean_tweedie_deviance([y], [a], power=1 + PARAMETER))(y, a) / 2
    return {
        "squared": (a - y) ** 2 / 2,
        "huber": special.huber(PARAMETER, a - y),
        "absolute": abs(a - y),
        "quantile": np.maximum(PARAMETER * (y - a), (1 - PARAMETER) * (a - y)),
    }[loss]


def defined_pass(architecture, parameters, X):
    """Return the outputs, and how near any z comes to 0, where ReLU has its corner."""
    nearest = np.inf
    for W, b, name in zip(*architecture.split(parameters), architecture.activations, strict=True):
        z = X @ W + b
        X, nearest = DEFINITIONS[name](z), min(nearest, abs(z).min())
    return X, nearest


@pytest.mark.parametrize("engine", ["cpu", "numpy"])
@pytest.mark.parametrize(("loss", "output"), PAIRS)
@settings(max_examples=6)
@given(
    hidden=st.lists(st.tuples(st.integers(1, 4), st.sampled_from(HIDDEN)), max_size=2),
    n_outputs=st.integers(1, 3),
    n_rows=st.integers(1, 9),
    l2=st.sampled_from([0.7, 0.0]),
    seed=st.integers(0, 1000),
)
def test_cost_and_gradient_follow_the_definition(engine, loss, output, hidden, n_outputs, n_rows, l2, seed):
    rng, n_outputs = np.random.default_rng(seed), n_outputs + (output == "softmax")
    sizes = (2, *(units for units, _ in hidden), n_outputs)
    architecture = Architecture.mlp(sizes, (*(name for _, name in hidden), output))
    parameters = rng.uniform(-1, 1, architecture.n_parameters)
    X, Y = rng.uniform(-1, 1, (n_rows, 2)), rng.uniform(size=(n_rows, n_outputs))
    Y[1::2, 1:] = 0  # where a logarithm could go wrong
    if output == "softmax":
        Y /= Y.sum(axis=1, keepdims=True)
    weight = rng.uniform(0.5, 2, n_rows)
    outputs, nearest = defined_pass(architecture, parameters, X)
    residuals = abs(outputs - Y)
    assume(nearest > 1e-4 and not ((residuals > 0) & (residuals < 1e-4)).any())

    def defined_cost(w):
        losses = defined_loss(loss, output, defined_pass(architecture, w, X)[0], Y).sum(axis=1)
        return (weight @ losses + l2 / 2 * sum((W**2).sum() for W in architecture.split(w)[0])) / weight.sum()

    cost = Cost(Loss(loss, PARAMETER + (loss == "tweedie")), l2)
    objective = Objective(make_engine(engine), architecture, cost, Rows(X, Y, weight))
    value, gradient = objective.value_and_gradient(parameters)
    steps = 1e-6 * np.eye(len(parameters))
    differences = [(defined_cost(parameters + h) - defined_cost(parameters - h)) / 2e-6 for h in steps]
    assert value == pytest.approx(defined_cost(parameters), rel=1e-11, abs=1e-15)
    assert_allclose(gradient, differences, rtol=1e-6, atol=1e-8 * max(1, value))


@pytest.mark.parametrize("name", [name for name in ACTIVATIONS if name != "softmax"])
def test_an_activation_and_its_slope_follow_the_definition(name):
    z, f = np.linspace(-20, 20, 200), DEFINITIONS[name]
    value, slope = ACTIVATIONS[name](np, z)
    assert_allclose(value, f(z), rtol=1e-14)
    assert_allclose(slope, (f(z + 1e-5) - f(z - 1e-5)) / 2e-5, rtol=1e-8, atol=1e-9)
    assert np.isnan(ACTIVATIONS[name](np, np.array([np.nan]))[0]).all()


@pytest.mark.parametrize("z", [-700.0, -40.0, -1e-9, 0.0, 2.5, 40.0, 700.0])
@pytest.mark.parametrize("y", [0, 1])
def test_cross_entropy_keeps_its_digits_where_the_sigmoid_saturates(z, y):
    with decimal.localcontext(prec=400):
        a = 1 / (1 + decimal.Decimal(-z).exp())
        loss, slope = float(-(a if y else 1 - a).ln()), float(a * (1 - a))
    terms = Loss("cross_entropy").terms(np, "sigmoid", np.float64(z), y)
    assert_allclose([terms.loss, terms.curvature], [loss, slope], rtol=1e-14, atol=0)
