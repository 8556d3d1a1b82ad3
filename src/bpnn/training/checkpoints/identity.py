"""What tells one job from another: its data, its settings, and the machine that does its arithmetic."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from bpnn.engines.threads import thread_limit


class Identity(NamedTuple):
    """The keys are the words that a message uses."""

    data: Mapping[str, str | None]  # digests
    settings: Mapping[str, Any]
    n_jobs: int | None = None

    def described(self) -> dict[str, dict[str, Any]]:
        settings = {name: _plain(value) for name, value in self.settings.items()}
        return {"data": dict(self.data), "settings": settings, "machine": _machine(self.n_jobs)}


def changes(then: Mapping[str, Any], now: Mapping[str, Any]) -> list[str]:
    return [f"{name} was {then.get(name)!r} and is now {now.get(name)!r}" for name in differing(then, now)]


def differing(then: Mapping[str, Any], now: Mapping[str, Any]) -> list[str]:
    return [name for name in {**then, **now} if then.get(name) != now.get(name)]


def _machine(n_jobs: int | None) -> dict[str, Any]:
    import llvmlite
    import scipy

    from bpnn.engines.cpu.codegen.target import host

    libraries = {"NumPy": np.__version__, "SciPy": scipy.__version__, "llvmlite": llvmlite.__version__}
    return {"the CPU": host().cpu, "the number of threads": int(thread_limit(n_jobs)), **libraries}


def _plain(value: Any) -> Any:
    """Return it as it would come back from JSON."""
    if isinstance(value, np.ndarray | np.generic):
        return _plain(value.tolist())
    if isinstance(value, Mapping):
        return {str(key): _plain(each) for key, each in value.items()}
    if value is None or isinstance(value, str | int | float):
        return value
    return [_plain(each) for each in value] if np.iterable(value) else str(value)
