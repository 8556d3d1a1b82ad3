"""The checks of training arguments that every kind of model shares. Each returns the value to use."""

import math
from typing import Any

import numpy as np

from bpnn.errors import SettingError, check_choice
from bpnn.solvers import SOLVERS
from bpnn.solvers.descent import PRECISIONS

# Concrete types: a test against the abstract ones in `numbers` takes several times as long.
REAL = (float, int, np.floating, np.integer)
STOCHASTIC = ("sgd", "adam")
USED_BY = {
    **dict.fromkeys(("learning_rate", "batch_size", "shuffle", "dropout", "precision"), STOCHASTIC),
    **dict.fromkeys(("momentum", "nesterov"), ("sgd",)),
}


def is_number(value: Any) -> bool:
    return isinstance(value, REAL) and not isinstance(value, bool)


def is_whole(value: Any) -> bool:
    """Floats such as 1e4 count, since that is how people write long runs."""
    return is_number(value) and abs(value) < math.inf and value == int(value)


def check_count(name: str, value: Any) -> int:
    if not is_whole(value) or value < 1:
        raise SettingError(f"{name} must be a whole number of at least 1; got {value!r}.")
    return int(value)


def check_number(name: str, value: Any, *, positive: bool = False, below: float = math.inf) -> float:
    if not is_number(value) or not 0 <= value < below or (positive and value == 0):
        rule = "above 0" if positive else "of at least 0"
        limit = "" if below == math.inf else f" and below {below:g}"
        raise SettingError(f"{name} must be a finite number {rule}{limit}; got {value!r}.")
    return float(value)


def check_time_limit(name: str, value: Any) -> float | None:
    """None stands for no limit, as infinity does."""
    unlimited = value is None or (is_number(value) and value == math.inf)
    return None if unlimited else check_number(name, value, positive=True)


def check_seed(name: str, value: Any) -> int | None:
    if value is not None and not (is_whole(value) and 0 <= value < 2**32):
        raise SettingError(f"{name} must be None or a whole number from 0 to 2**32 - 1; got {value!r}.")
    return None if value is None else int(value)


def check_n_jobs(value: Any) -> int | None:
    if value is not None and not (is_whole(value) and value):
        raise SettingError(f"n_jobs must be a number of threads, -1 for all cores, or None; got {value!r}.")
    return None if value is None else int(value)


def check_solver(solver: str | None, l2: float | None = None, **settings: Any) -> None:
    """Refuse those of `USED_BY`'s settings that are on and that the solver ignores. None is any solver."""
    if settings.get("precision") is not None:
        check_choice("precision", settings["precision"], PRECISIONS)
    if solver is None:
        return
    check_choice("solver", solver, SOLVERS)
    for name, value in settings.items():
        if value and solver not in USED_BY[name]:
            others = " or ".join(USED_BY[name])
            raise SettingError(
                f"The {solver} solver does not use {name}. Leave it out, or train with {others}."
            )
    if solver == "br" and l2:
        raise SettingError(
            "The br solver learns its own penalty and does not use l2. Set l2 to 0, or use lm."
        )
