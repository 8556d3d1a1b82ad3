"""A log of costs and gradients. It brings a solver whose own state is private back to where it was."""

import itertools
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from bpnn.solvers.monitor import Evaluate, State
from bpnn.support.arrays import Array
from bpnn.training.checkpoints.storage import SUFFIX, read_state

MOST_BYTES = 10**9  # of one fit's log; evaluations past these are made again
PAGE_BYTES = 2**24


class EvaluationLog:
    """Answers from the log for as long as it is asked about the same points, and then adds to it."""

    def __init__(self, beside: Path, evaluate: Evaluate, write: Callable[[Path, State, bool], bool]) -> None:
        self.beside, self.evaluate, self.write = beside, evaluate, write
        self.n_pages, self.n_bytes, self.is_whole = 0, 0, True
        self.logged, self.waiting = self._read(), list[Array]()

    def __call__(self, point: Array) -> tuple[float, Array]:
        mark = zlib.crc32(np.ascontiguousarray(point).data)
        if (entry := next(self.logged, None)) is not None and entry[0] == mark:
            return float(entry[1]), entry[2:].copy()
        if entry is not None:  # other rounding has led elsewhere, so that page is written anew
            self.logged, self.n_pages = iter(()), self.n_pages - 1
        cost, gradient = self.evaluate(point)
        if self.is_whole and self.n_bytes + gradient.nbytes <= MOST_BYTES:
            self.waiting.append(entry := np.concatenate([[mark, cost], gradient]))
            self.n_bytes += entry.nbytes
            if len(self.waiting) * entry.nbytes >= PAGE_BYTES:
                self.flush()
        return cost, gradient

    def flush(self) -> None:
        if self.waiting:
            self.is_whole = self.write(self._page(self.n_pages), {"entries": np.stack(self.waiting)}, False)
            self.n_pages, self.waiting = self.n_pages + 1, []

    def delete(self) -> None:
        for page in itertools.takewhile(Path.exists, map(self._page, itertools.count())):
            page.unlink(missing_ok=True)

    def _read(self) -> Iterator[Array]:
        while page := read_state(self._page(self.n_pages)):
            self.n_pages, self.n_bytes = self.n_pages + 1, self.n_bytes + page["entries"].nbytes
            yield from page["entries"]

    def _page(self, number: int) -> Path:
        return self.beside.with_suffix(f".log{number}{SUFFIX}")
