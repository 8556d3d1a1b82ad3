"""The periodic embedding of a number (Gorishniy, Rubachev and Babenko, 2022), with a learned phase."""

import math

from bpnn.nn import Namespace, Value


def wave(xp: Namespace, x: Value, frequency: Value, phase: Value) -> tuple[Value, Value]:
    """Return cos(2π f x + φ) and its slope with respect to φ."""
    angle = (2 * math.pi) * frequency * x + phase
    return xp.cos(angle), -xp.sin(angle)


def frequency_gradient(xp: Namespace, phase_gradient: Value, x: Value) -> Value:
    return (2 * math.pi) * phase_gradient * x
