"""Dropout whose mask is a hash of (step, row, unit), so every engine and thread count draws the same."""

import numpy as np

from bpnn.nn import Namespace, Value
from bpnn.support.arrays import Array


def scramble(key: Value) -> Value:
    """Mix unsigned 32-bit integers one to one; the multipliers are those of MurmurHash3's finaliser."""
    key = (key ^ (key >> 16)) * 0x85EBCA6B
    key = (key ^ (key >> 13)) * 0xC2B2AE35
    return key ^ (key >> 16)


def step_keys(seed: int, steps_taken: int, count: int) -> Array:
    steps = np.arange(steps_taken, steps_taken + count).astype(np.uint32)
    return scramble(scramble(steps) + np.uint32(seed))


def unit_keys(layer: int, units: int) -> Array:
    return scramble(np.arange(units, dtype=np.uint32) + np.uint32(layer * 0x9E3779B9 % 2**32))


def row_keys(step_key: Value, row_numbers: Value) -> Value:
    return scramble(step_key + row_numbers)


def drop(xp: Namespace, a: Value, slope: Value, key: Value, share: Value) -> tuple[Value, Value]:
    """Silence a share of the units and scale up the rest. `key` is a row's key plus a unit's."""
    draw = xp.astype(scramble(key) >> 8, a.dtype) * 2.0**-24
    gain = xp.where(draw < share, 0.0, xp.ones_like(a) * (1.0 / (1.0 - share)))
    return gain * a, gain * slope
