"""Activation functions. Each returns f(z) and its slope f'(z)."""

from collections.abc import Callable

from bpnn.nn import Namespace, Value

LEAK = 0.01


def identity(xp: Namespace, z: Value) -> tuple[Value, Value]:
    return z, xp.ones_like(z)


def sigmoid(xp: Namespace, z: Value) -> tuple[Value, Value]:
    tail = xp.exp(-xp.abs(z))  # at most 1, so nothing below can overflow
    upper = 1.0 / (1.0 + tail)
    lower = tail * upper
    return xp.where(z < 0.0, lower, upper), lower * upper


def tanh(xp: Namespace, z: Value) -> tuple[Value, Value]:
    a = xp.tanh(z)
    return a, 1.0 - a * a


def relu(xp: Namespace, z: Value) -> tuple[Value, Value]:
    return xp.maximum(z, 0.0), xp.where(z > 0.0, xp.ones_like(z), 0.0)


def leaky_relu(xp: Namespace, z: Value) -> tuple[Value, Value]:
    slope = xp.where(z > 0.0, xp.ones_like(z), LEAK)
    return slope * z, slope


def silu(xp: Namespace, z: Value) -> tuple[Value, Value]:
    gate, gate_slope = sigmoid(xp, z)
    return z * gate, gate + z * gate_slope


def exp(xp: Namespace, z: Value) -> tuple[Value, Value]:
    a = xp.exp(z)
    return a, a


ACTIVATIONS: dict[str, Callable[[Namespace, Value], tuple[Value, Value]]] = {
    "sigmoid": sigmoid,
    "tanh": tanh,
    "relu": relu,
    "leaky_relu": leaky_relu,
    "silu": silu,
    "identity": identity,
    "exp": exp,
    # Softmax is exp of log-probabilities. The engine supplies those, z - log(sum(exp(z))), as that
    # step joins the units of a row and a formula sees one unit at a time.
    "softmax": exp,
}
OUTPUT_ONLY = ("exp", "softmax")
