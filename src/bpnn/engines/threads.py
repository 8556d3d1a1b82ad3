"""How many cores bpnn may use."""

import os
from functools import cache
from numbers import Integral
from threading import RLock
from typing import Any

from bpnn.errors import SettingError
from bpnn.support.forking import held_across_fork

# While a solver holds BLAS to one thread for the engine's sake, the limit from before stands.
limit_set_aside: list[int] = []
blas_lock = held_across_fork(RLock())  # for that, and for the search, which holds the dynamic loader's lock


def check_n_jobs(n_jobs: object) -> None:
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise SettingError(f"n_jobs must be a number of threads, -1 for all cores, or None; got {n_jobs!r}.")


def thread_limit(n_jobs: int | None) -> int:
    """Follow `n_jobs` (-1 is all cores, -2 all but one), else the limits set on NumPy's thread pools."""
    if n_jobs is not None:
        return n_jobs if n_jobs > 0 else max(1, available_cores() + 1 + n_jobs)
    # joblib limits its workers through the environment; threadpoolctl, through the loaded libraries.
    with blas_lock:
        pools = blas_libraries().lib_controllers
        limits = [available_cores(), *(limit_set_aside or (pool.num_threads for pool in pools))]
    if (variable := os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()).isdecimal():
        limits.append(int(variable))
    return min(limit for limit in limits if limit)


def available_cores() -> int:
    # joblib.cpu_count() also reads CPU quotas, but its import adds 50 ms to a small Network's 350 ms in all.
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def blas_libraries() -> Any:
    """Those that were loaded at the first call. Hold `blas_lock`."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")
