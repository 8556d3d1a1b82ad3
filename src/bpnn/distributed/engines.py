"""A worker makes its own engine, since it may have another kind of processor."""

from collections.abc import Callable
from functools import partial

from bpnn.engines.interface import Engine
from bpnn.engines.textbook import TextbookEngine


def engine_like(engine: Engine, n_jobs: int | None) -> Callable[[], Engine]:
    kind: Callable[..., Engine] = type(engine)
    return kind if isinstance(engine, TextbookEngine) else partial(kind, n_jobs)
