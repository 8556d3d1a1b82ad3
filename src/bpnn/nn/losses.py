"""Losses, one output unit of one sample at a time, computed from z so that none overflows."""

import math
from typing import NamedTuple

from bpnn.nn import Namespace, Value
from bpnn.nn.activations import ACTIVATIONS, sigmoid


class Terms(NamedTuple):
    loss: Value
    delta: Value  # δ[L], the slope of the loss with respect to z
    curvature: Value  # its weight in the Gauss-Newton matrix


class Loss(NamedTuple):
    """A loss by name: squared, cross_entropy, poisson, tweedie, huber, absolute or quantile."""

    name: str
    parameter: float = 0.0  # Huber's threshold, the quantile, or Tweedie's power
    clip: float = 0.0  # report cross-entropy as if probabilities lay in [clip, 1 - clip]

    def terms(self, xp: Namespace, output: str, z: Value, y: Value) -> Terms:
        """Under softmax z holds log-probabilities; see `needs_softmax_chain_rule`."""
        if self.name == "poisson":
            return poisson(xp, z, y)
        if self.name == "tweedie":
            return tweedie(xp, z, y, self.parameter)
        if self.name == "cross_entropy":
            entropy = softmax_cross_entropy if output == "softmax" else sigmoid_cross_entropy
            return entropy(xp, z, y, self.clip)
        a, slope = ACTIVATIONS[output](xp, z)
        loss, pull, curvature = RESIDUAL_LOSSES[self.name](xp, a - y, self.parameter)
        return Terms(loss, pull * slope, curvature * slope * slope)

    def needs_softmax_chain_rule(self, output: str) -> bool:
        """Whether `terms` gives the slope u with respect to log-probabilities: then δ = u - a Σu."""
        return output == "softmax" and self.name != "cross_entropy"


def sigmoid_cross_entropy(xp: Namespace, z: Value, y: Value, clip: float) -> Terms:
    a, slope = sigmoid(xp, z)
    if clip:
        # As scikit-learn, for targets of 0 or 1: from the rounded a. Near a = 1 that loses digits, and
        # L-BFGS's line search takes other steps unless the same digits are lost.
        q = xp.minimum(xp.maximum(a, clip), 1.0 - clip)
        return Terms(-xp.log(y * q + (1.0 - y) * (1.0 - q)), a - y, slope)
    tail = xp.log1p(xp.exp(-xp.abs(z)))
    if_one = xp.maximum(-z, 0.0) + tail  # -log(a)
    if_zero = xp.maximum(z, 0.0) + tail  # -log(1 - a)
    return Terms(y * if_one + (1.0 - y) * if_zero, a - y, slope)


def softmax_cross_entropy(xp: Namespace, log_a: Value, y: Value, clip: float) -> Terms:
    a = xp.exp(log_a)
    surprise = xp.minimum(xp.maximum(-log_a, -math.log1p(-clip)), -math.log(clip)) if clip else -log_a
    return Terms(y * surprise, a - y, a)


def poisson(xp: Namespace, z: Value, y: Value) -> Terms:
    """Half the Poisson deviance of the prediction exp(z)."""
    a = xp.exp(z)
    log_y = xp.log(xp.where(y > 0.0, y, 1.0))  # y log y is 0 at y = 0
    return Terms(y * (log_y - z) - y + a, a - y, a)


def tweedie(xp: Namespace, z: Value, y: Value, power: float) -> Terms:
    """Half the Tweedie deviance of the prediction exp(z), for a power between 1 and 2."""
    high, low = 2.0 - power, power - 1.0
    pull_down, pull_up = xp.exp(high * z), y * xp.exp(-low * z)
    least = xp.where(y > 0.0, xp.exp(high * xp.log(xp.where(y > 0.0, y, 1.0))), 0.0) / (high * low)
    return Terms(
        pull_down / high + pull_up / low - least, pull_down - pull_up, high * pull_down + low * pull_up
    )


# The losses below are functions of the residual a - y, and their slopes are with respect to a. Where
# the second derivative is zero, slope / residual stands in for it, as in reweighted least squares.


def squared(xp: Namespace, residual: Value, _: float) -> Terms:
    return Terms(0.5 * residual * residual, residual, xp.ones_like(residual))


def huber(xp: Namespace, residual: Value, threshold: float) -> Terms:
    pull = xp.minimum(xp.maximum(residual, -threshold), threshold)
    return Terms(pull * (residual - 0.5 * pull), pull, threshold / xp.maximum(xp.abs(residual), threshold))


def quantile(xp: Namespace, residual: Value, level: float) -> Terms:
    one = xp.ones_like(residual)
    pull = xp.where(residual > 0.0, (1.0 - level) * one, xp.where(residual < 0.0, -level * one, 0.0))
    return Terms(pull * residual, pull, xp.abs(pull) / xp.maximum(xp.abs(residual), 1e-6))


def absolute(xp: Namespace, residual: Value, _: float) -> Terms:
    return Terms(*(2.0 * term for term in quantile(xp, residual, 0.5)))


RESIDUAL_LOSSES = {"squared": squared, "huber": huber, "absolute": absolute, "quantile": quantile}
