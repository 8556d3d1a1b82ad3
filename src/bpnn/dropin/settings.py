"""The constructor arguments, and what each may be. Constructors only store them; every fit checks them."""

# ruff: noqa: RUF009 (`setting` returns a field)
import math
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field, fields
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.random import RandomState

from bpnn.engines import DEVICES
from bpnn.errors import SettingError, check_choice, choice_suggestion
from bpnn.solvers import SOLVERS
from bpnn.training.validation import REAL, check_count, check_n_jobs, check_solver, check_time_limit

WHOLE = (int, np.integer)


class Constraint(NamedTuple):
    wording: str
    accepts: Callable[[Any], object]
    words: Collection[str] = ()


def one_of(*words: str) -> Constraint:
    return Constraint(f"one of {', '.join(words)}", lambda v: isinstance(v, str) and v in words, words)


def _is_count(value: Any) -> bool:
    """scikit-learn's own parameters keep its rule, which refuses 10.0 and takes True."""
    return isinstance(value, WHOLE) and bool(value >= 1)


def _is_rate(value: Any) -> bool:
    return isinstance(value, REAL) and bool(0 <= value < math.inf)


def _are_layer_sizes(value: Any) -> bool:
    is_sequence = isinstance(value, (tuple, list)) or np.ndim(value) == 1
    return all(map(_is_count, value)) if is_sequence else _is_count(value)


def _is_class_weight(value: Any) -> bool:
    if isinstance(value, dict):
        return all(map(_is_rate, value.values()))
    return value is None or (isinstance(value, str) and value == "balanced")


COUNT = Constraint("a whole number, at least 1", _is_count)
FLAG = Constraint("True or False", lambda v: isinstance(v, (bool, np.bool_)))
NOT_NEGATIVE = Constraint("a finite number, at least 0", _is_rate)
POSITIVE = Constraint("a finite number above 0", lambda v: _is_rate(v) and v > 0)
BELOW_ONE = Constraint("at least 0 and below 1", lambda v: _is_rate(v) and v < 1)
BATCH_SIZE = Constraint(
    f'"auto" or {COUNT.wording}', lambda v: v == "auto" if isinstance(v, str) else _is_count(v)
)
LAYER_SIZES = Constraint("a whole number or a sequence of them, each at least 1", _are_layer_sizes)
RANDOM_STATE = Constraint(
    "None, a whole number from 0 to 2**32 - 1, or a numpy.random.RandomState",
    lambda v: 0 <= v < 2**32 if isinstance(v, WHOLE) else v is None or isinstance(v, RandomState),
)
VERBOSITY = Constraint("True, False or a whole number", lambda v: isinstance(v, (*WHOLE, np.bool_)))
PATIENCE = Constraint(
    f"{COUNT.wording}, or numpy.inf", lambda v: _is_count(v) or (isinstance(v, REAL) and v == math.inf)
)
CALLBACK = Constraint("None or a function of the estimator", lambda v: v is None or callable(v))
CLASS_WEIGHT = Constraint(
    'None, "balanced", or a dict from label to a weight of at least 0', _is_class_weight, ("balanced",)
)
QUANTILE = Constraint("above 0 and below 1", lambda v: _is_rate(v) and 0 < v < 1)


def setting(default: object, constraint: Constraint) -> Any:
    return field(default=default, metadata={"constraint": constraint})


@dataclass(kw_only=True, repr=False, eq=False)
class SharedSettings:
    """The keyword arguments of both estimators. The last five have the checks of every other model."""

    solver: str = setting("adam", one_of(*SOLVERS))
    alpha: float = setting(1e-4, NOT_NEGATIVE)
    batch_size: int | str = setting("auto", BATCH_SIZE)
    learning_rate: str = setting("constant", one_of("constant", "invscaling", "adaptive"))
    learning_rate_init: float = setting(1e-3, POSITIVE)
    power_t: float = setting(0.5, NOT_NEGATIVE)
    max_iter: int = setting(200, COUNT)
    shuffle: bool = setting(True, FLAG)
    random_state: int | RandomState | None = setting(None, RANDOM_STATE)
    tol: float = setting(1e-4, NOT_NEGATIVE)
    verbose: bool | int = setting(False, VERBOSITY)
    warm_start: bool = setting(False, FLAG)
    momentum: float = setting(0.9, Constraint("from 0 to 1", lambda v: _is_rate(v) and v <= 1))
    nesterovs_momentum: bool = setting(True, FLAG)
    early_stopping: bool = setting(False, FLAG)
    validation_fraction: float = setting(0.1, BELOW_ONE)
    beta_1: float = setting(0.9, BELOW_ONE)
    beta_2: float = setting(0.999, BELOW_ONE)
    epsilon: float = setting(1e-8, POSITIVE)
    n_iter_no_change: float = setting(10, PATIENCE)
    max_fun: int = setting(15000, COUNT)
    dropout: float = setting(0.0, BELOW_ONE)
    callback: Callable[[Any], object] | None = setting(None, CALLBACK)
    max_time: float | None = None
    restarts: int = 1
    precision: str | None = None
    n_jobs: int | None = None
    device: str = "cpu"


@cache
def _constraints(estimator: Any) -> list[tuple[str, object, Constraint]]:
    return [(f.name, f.default, f.metadata["constraint"]) for f in fields(estimator) if f.metadata]


def check_settings(model: Any) -> None:
    for name, default, (wording, accepts, words) in _constraints(model.__class__):
        if (value := getattr(model, name)) is not default and not accepts(value):
            raise SettingError(
                f"The {name!r} parameter of {type(model).__name__} must be {wording}. "
                f"Got {value!r} instead.{choice_suggestion(str(value), words)}"
            )
    check_time_limit("max_time", model.max_time)
    check_solver(model.solver, dropout=model.dropout, precision=model.precision)
    check_n_jobs(model.n_jobs)
    check_choice("device", model.device, DEVICES)
    if check_count("restarts", model.restarts) > 1 and model.callback is not None:
        raise SettingError("callback follows one fit, and restarts run side by side. Use one or the other.")


def hidden_sizes(sizes: int | Iterable[int]) -> tuple[int, ...]:
    return tuple(map(int, sizes)) if isinstance(sizes, Iterable) else (int(sizes),)
