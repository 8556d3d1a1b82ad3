"""One perceptron as steps."""

import numpy as np

from bpnn.engines.perceptron import Perceptron
from bpnn.errors import DataError
from bpnn.exporting.expressions import PRIMITIVES, Function
from bpnn.exporting.steps import Dense, Total, Vector, apply, constant, join, take, titled
from bpnn.exporting.tracing import trace
from bpnn.nn.activations import ACTIVATIONS
from bpnn.nn.embedding import wave
from bpnn.support.arrays import all_finite

PRODUCT = trace(lambda value, factor: value * factor)
_WAVE = trace(lambda x, frequency, phase: wave(np, x, frequency, phase)[0], "wave")


def activation(name: str) -> Function:
    return trace(lambda z: ACTIVATIONS[name](np, z)[0], "" if name in PRIMITIVES else name)


def network_steps(network: Perceptron, inputs: Vector, number: int | None = None) -> Vector:
    """Return the output activations. `number` tells one network of a model from the others."""
    if not all_finite(network.parameters):
        raise DataError("The model's weights hold NaN or infinity. Correct them, or train it again.")
    tag, prefix = ("", "") if number is None else (f"n{number}_", f"Network {number}: ")
    a = _embedded(network, inputs) if network.architecture.embedding else inputs
    layers = zip(network.weights, network.biases, network.architecture.activations, strict=True)
    for layer, (W, b, name) in enumerate(layers, 1):
        place = "Output layer" if layer == len(network.weights) else f"Hidden layer {layer}"
        title = f"{prefix}{place} ({name})"
        a = Dense(len(b), [a], weights=W, biases=b, name=f"{tag}z{layer}", title=title)
        if name != "identity":
            a = _softmax(a, tag) if name == "softmax" else apply(activation(name), a)
            titled(a, f"{tag}a{layer}")
    return a


def _softmax(z: Vector, tag: str) -> Vector:
    largest = Total(1, [z], operation="maximum", name=f"{tag}m")
    powers = titled(apply(trace(lambda z, largest: np.exp(z - largest)), z, largest), f"{tag}e")
    total = Total(1, [powers], operation="add", name=f"{tag}t")
    return apply(trace(lambda power, total: power / total), powers, total)


def _embedded(network: Perceptron, inputs: Vector) -> Vector:
    frequencies, phases, mixing, gains = network.architecture.embedding_views(network.parameters)
    terms, numbers = phases.shape
    repeated = take(inputs, np.tile(np.arange(numbers), terms))
    waves = apply(_WAVE, repeated, constant(frequencies), constant(phases))
    mixtures = [
        Total(numbers, [apply(PRODUCT, waves, constant(weights))], operation="add")
        for weights in mixing.reshape(-1, terms, numbers)
    ]
    return apply(PRODUCT, join([inputs, *mixtures]), constant(gains))
