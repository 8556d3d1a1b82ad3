"""What each constructor argument may be. Constructors only store them; every fit checks them here."""

import math
from collections.abc import Callable, Collection, Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.random import RandomState

from bpnn.dropin.weights import ACTIVATION_NAMES
from bpnn.engines import DEVICES
from bpnn.errors import SettingError, choice_suggestion
from bpnn.solvers import SOLVERS
from bpnn.solvers.descent import PRECISIONS
from bpnn.training.validation import REAL, check_n_jobs, check_solver, is_number, is_whole

WHOLE = (int, np.integer)


class Allowed(NamedTuple):
    wording: str
    accepts: Callable[[Any], object]
    words: Collection[str] = ()


def one_of(*words: str) -> Allowed:
    return Allowed(f"one of {', '.join(words)}", lambda v: isinstance(v, str) and v in words, words)


def _is_count(value: Any) -> bool:
    """scikit-learn's own parameters keep its rule, which refuses 10.0 and takes True."""
    return isinstance(value, WHOLE) and bool(value >= 1)


def _is_rate(value: Any) -> bool:
    return isinstance(value, REAL) and bool(0 <= value < math.inf)


def _are_layer_sizes(value: Any) -> bool:
    is_sequence = isinstance(value, (tuple, list)) or np.ndim(value) == 1
    return all(map(_is_count, value)) if is_sequence else _is_count(value)


COUNT = Allowed("a whole number, at least 1", _is_count)
FLAG = Allowed("True or False", lambda v: isinstance(v, (bool, np.bool_)))
NOT_NEGATIVE = Allowed("a finite number, at least 0", _is_rate)
POSITIVE = Allowed("a finite number above 0", lambda v: _is_rate(v) and v > 0)
BELOW_ONE = Allowed("at least 0 and below 1", lambda v: _is_rate(v) and v < 1)

SHARED = {
    "hidden_layer_sizes": Allowed("a whole number or a sequence of them, each at least 1", _are_layer_sizes),
    "activation": one_of(*ACTIVATION_NAMES),
    "solver": one_of(*SOLVERS),
    "alpha": NOT_NEGATIVE,
    "batch_size": Allowed(
        f'"auto" or {COUNT.wording}', lambda v: v == "auto" if isinstance(v, str) else _is_count(v)
    ),
    "learning_rate": one_of("constant", "invscaling", "adaptive"),
    "learning_rate_init": POSITIVE,
    "power_t": NOT_NEGATIVE,
    "max_iter": COUNT,
    "shuffle": FLAG,
    "random_state": Allowed(
        "None, a whole number from 0 to 2**32 - 1, or a numpy.random.RandomState",
        lambda v: 0 <= v < 2**32 if isinstance(v, WHOLE) else v is None or isinstance(v, RandomState),
    ),
    "tol": NOT_NEGATIVE,
    "verbose": Allowed("True, False or a whole number", lambda v: isinstance(v, (*WHOLE, np.bool_))),
    "warm_start": FLAG,
    "momentum": Allowed("from 0 to 1", lambda v: _is_rate(v) and v <= 1),
    "nesterovs_momentum": FLAG,
    "early_stopping": FLAG,
    "validation_fraction": BELOW_ONE,
    "beta_1": BELOW_ONE,
    "beta_2": BELOW_ONE,
    "epsilon": POSITIVE,
    "n_iter_no_change": Allowed(
        f"{COUNT.wording}, or numpy.inf", lambda v: _is_count(v) or (isinstance(v, REAL) and v == math.inf)
    ),
    "max_fun": COUNT,
    "dropout": BELOW_ONE,
    "max_time": Allowed("None or seconds above 0", lambda v: v is None or (is_number(v) and v > 0)),
    "callback": Allowed("None or a function of the estimator", lambda v: v is None or callable(v)),
    "restarts": Allowed(COUNT.wording, lambda v: is_whole(v) and v >= 1),
    "device": one_of(*DEVICES),
    "precision": Allowed(
        'None or "bf16"', lambda v: v is None or (isinstance(v, str) and v in PRECISIONS), PRECISIONS
    ),
}
CLASS_WEIGHT = Allowed(
    'None, "balanced", or a dict from label to a weight of at least 0',
    lambda v: (
        v == "balanced"
        if isinstance(v, str)
        else v is None or (isinstance(v, dict) and all(map(_is_rate, v.values())))
    ),
    ("balanced",),
)
QUANTILE = Allowed("above 0 and below 1", lambda v: _is_rate(v) and 0 < v < 1)


def check_settings(model: Any, table: dict[str, Allowed]) -> None:
    for name, (wording, accepts, words) in table.items():
        if not accepts(value := getattr(model, name)):
            raise SettingError(
                f"The {name!r} parameter of {type(model).__name__} must be {wording}. "
                f"Got {value!r} instead.{choice_suggestion(str(value), words)}"
            )
    check_n_jobs(model.n_jobs)
    check_solver(model.solver, dropout=model.dropout, precision=model.precision)
    if model.callback is not None and model.restarts > 1:
        raise SettingError("callback follows one fit, and restarts run side by side. Use one or the other.")


def hidden_sizes(setting: int | Iterable[int]) -> tuple[int, ...]:
    return tuple(map(int, setting)) if isinstance(setting, Iterable) else (int(setting),)
