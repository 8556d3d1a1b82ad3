"""A `Network`'s settings: their defaults, their checks, and the objects that they stand for."""

import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.random import RandomState

from bpnn.errors import SettingError, check_choice
from bpnn.nn import optimizers
from bpnn.nn.activations import ACTIVATIONS, OUTPUT_ONLY
from bpnn.nn.layers import Architecture
from bpnn.solvers import Solver, full_batch_solver
from bpnn.solvers.descent import GradientDescent
from bpnn.solvers.monitor import Limits
from bpnn.training.validation import check_count, check_number, check_solver, check_time_limit, is_number

LOSSES = ("squared", "cross_entropy")
PROBABILITIES = ("sigmoid", "softmax")
RATES = {"sgd": 0.1, "adam": 0.01}
# MATLAB's 6 is too few for noisy steps, and would stop br before it has raised its penalty.
PATIENCE = {"sgd": 20, "adam": 20, "br": math.inf}


def float_type(dtype: Any) -> np.dtype[Any]:
    with suppress(TypeError):
        if np.dtype(dtype) in (np.float64, np.float32):
            return np.dtype(dtype)
    raise SettingError(f"dtype must be float64 or float32; got {dtype!r}.")


def output_and_loss(output: str | None, loss: str | None) -> tuple[str, str]:
    """Whichever is left out suits the other."""
    if output is None:
        output = "identity" if loss == "squared" else "sigmoid"
    if loss is None:
        loss = "cross_entropy" if output in PROBABILITIES else "squared"
    check_choice("output", output, ACTIVATIONS)
    check_choice("loss", loss, LOSSES)
    if loss == "cross_entropy" and output not in PROBABILITIES:
        raise SettingError(
            f"Cross-entropy needs outputs that are probabilities, which {output} does not give. "
            "Use a sigmoid or softmax output, or the squared loss."
        )
    return output, loss


def architecture(sizes: Any, hidden: Any, output: str) -> Architecture:
    if isinstance(sizes, str) or not np.iterable(sizes) or len(sizes := list(sizes)) < 2:
        raise SettingError(
            f"sizes must list the units of every layer, inputs first and outputs last, such as [2, 4, 1]; "
            f"got {sizes!r}."
        )
    sizes = tuple(check_count("Each layer's size", size) for size in sizes)
    one_for_all = isinstance(hidden, str) or not np.iterable(hidden)
    names = [hidden] if one_for_all else list(hidden)
    for name in names:
        check_choice("hidden", name, [known for known in ACTIVATIONS if known not in OUTPUT_ONLY])
    if one_for_all:
        names *= len(sizes) - 2
    if len(names) != len(sizes) - 2:
        raise SettingError(
            f"hidden names {len(names)} activations, but sizes {list(sizes)} need {len(sizes) - 2}. "
            "Give one name for all hidden layers or one for each; the last layer's is set by output."
        )
    if output == "softmax" and sizes[-1] == 1:
        raise SettingError(
            "Softmax over one unit is always 1. For two classes use one sigmoid unit, or two softmax units."
        )
    return Architecture.mlp(sizes, tuple(map(str, [*names, output])))


def solver_maker(
    solver: str,
    learning_rate: Any,
    batch_size: Any,
    shuffle: bool,
    momentum: Any,
    nesterov: bool,
    precision: str | None,
    l2: float,
) -> Callable[[RandomState], Solver]:
    """Check the settings, and return a function that makes a new solver for each start."""
    rate = None if learning_rate is None else check_number("learning_rate", learning_rate, positive=True)
    size = None if batch_size is None else check_count("batch_size", batch_size)
    momentum = check_number("momentum", momentum, below=1)
    stochastic = {"learning_rate": rate, "batch_size": size, "shuffle": shuffle, "precision": precision}
    check_solver(solver, l2, **stochastic, momentum=momentum, nesterov=nesterov)
    if solver not in RATES:
        return lambda _: full_batch_solver(solver, max_evaluations=2**31 - 1)  # `epochs` is the limit
    if nesterov and not momentum:
        raise SettingError("nesterov changes how momentum works, so it needs some: add momentum=0.9.")
    rule = optimizers.adam() if solver == "adam" else optimizers.sgd(momentum, nesterov)
    return lambda rng: GradientDescent(
        rule,
        rate or RATES[solver],
        size,
        RandomState(rng.randint(2**32, dtype=np.uint32)) if shuffle else None,
        bf16=bool(precision),
    )


def limits(solver: str, epochs: Any, goal: Any, max_time: Any, patience: Any, validated: bool) -> Limits:
    if patience is None:
        patience = PATIENCE.get(solver, 6) if validated else math.inf
    return Limits(
        check_count("epochs", epochs),
        None if goal is None else check_number("goal", goal),
        check_time_limit("max_time", max_time),
        math.inf if is_number(patience) and patience == math.inf else check_count("patience", patience),
    )
