"""Layers, initializers, activations, losses, optimizers and dropout, each written once.

A formula takes an array namespace `xp` first. It uses only operators and `xp`'s functions, and never
branches in Python on a value, so NumPy can run it and a compiling engine can trace it.
"""

from typing import Any, TypeAlias

Namespace: TypeAlias = Any  # NumPy, or an engine's tracer
Value: TypeAlias = Any  # an array of that namespace
