"""One perceptron as steps."""

from collections.abc import Callable

import numpy as np

from bpnn.engines.perceptron import Perceptron
from bpnn.errors import DataError
from bpnn.exporting.expressions import PRIMITIVES, Function
from bpnn.exporting.steps import Affine, Total, Vector, apply, constant, join, take, titled
from bpnn.exporting.tracing import trace
from bpnn.nn.activations import ACTIVATIONS
from bpnn.nn.layers import Dense, PeriodicEmbedding, wave
from bpnn.support.arrays import Array, all_finite

PRODUCT = trace(lambda value, factor: value * factor)
_WAVE = trace(lambda x, frequency, phase: wave(np, x, frequency, phase)[0], "wave")


def activation(name: str) -> Function:
    return trace(lambda z: ACTIVATIONS[name](np, z)[0], "" if name in PRIMITIVES else name)


def network_steps(network: Perceptron, inputs: Vector, number: int = 0) -> Vector:
    """Return the output activations. `number` tells one network of a model from the others."""
    if not all_finite(network.parameters):
        raise DataError("The model's weights hold NaN or infinity. Correct them, or train it again.")
    tag, prefix = (f"n{number}_", f"Network {number}: ") if number else ("", "")
    a, layers = inputs, network.architecture.layers
    for layer in layers:
        place = "Output layer" if layer is layers[-1] else f"Hidden layer {layer.index + 1}"
        a = LAYERS[type(layer)](layer, network.parameters, a, tag, prefix + place)
    return a


def _dense(layer: Dense, parameters: Array, inputs: Vector, tag: str, title: str) -> Vector:
    (W, b), name, number = layer.views(parameters).values(), layer.activation, layer.index + 1
    z = Affine(len(b), [inputs], weights=W, biases=b, name=f"{tag}z{number}", title=f"{title} ({name})")
    if name == "identity":
        return z
    return titled(_softmax(z, tag) if name == "softmax" else apply(activation(name), z), f"{tag}a{number}")


def _softmax(z: Vector, tag: str) -> Vector:
    largest = Total(1, [z], operation="maximum", name=f"{tag}m")
    powers = titled(apply(trace(lambda z, largest: np.exp(z - largest)), z, largest), f"{tag}e")
    total = Total(1, [powers], operation="add", name=f"{tag}t")
    return apply(trace(lambda power, total: power / total), powers, total)


def _embedding(layer: PeriodicEmbedding, parameters: Array, inputs: Vector, tag: str, title: str) -> Vector:
    frequencies, phases, mixing, gains = layer.views(parameters).values()
    terms, numbers = layer.terms, layer.numbers
    repeated = take(inputs, np.tile(np.arange(numbers), terms))
    waves = apply(_WAVE, repeated, constant(frequencies), constant(phases))
    weighted = (apply(PRODUCT, waves, constant(weights)) for weights in mixing.reshape(-1, terms, numbers))
    mixtures = [Total(numbers, [each], operation="add") for each in weighted]
    return apply(PRODUCT, join([inputs, *mixtures]), constant(gains))


LAYERS: dict[type, Callable[..., Vector]] = {Dense: _dense, PeriodicEmbedding: _embedding}
