"""Engines do the arithmetic: `numpy` reads as the textbook, `cpu` and `cuda` compile to native code."""

from bpnn.engines.interface import Engine
from bpnn.engines.textbook import TextbookEngine
from bpnn.errors import check_choice

ENGINES = ("cpu", "numpy")
DEVICES = ("cpu", "cuda")


def make_engine(name: str = "cpu", n_jobs: int | None = None) -> Engine:
    check_choice("engine", name, (*ENGINES, *DEVICES[1:]))
    if name == "numpy":
        return TextbookEngine()
    if name == "cuda":
        from bpnn.engines.gpu import GpuEngine

        return GpuEngine(n_jobs)
    from bpnn.engines.cpu import CpuEngine

    return CpuEngine(n_jobs)
