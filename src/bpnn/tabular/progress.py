"""Training's progress on stderr: one line redrawn on a terminal, or a line every few seconds in a log."""

import shutil
import sys
import threading
import time

from bpnn.solvers.monitor import History
from bpnn.tabular.hyperparameters import Plan


class ProgressLine:
    def __init__(self) -> None:
        self.redraws = sys.stderr.isatty()
        self.due, self.drawn = 0.0, 0
        self.lock = threading.Lock()  # restarts and a blend's networks report from several threads

    def __enter__(self) -> "ProgressLine":
        return self

    def __exit__(self, *_: object) -> None:
        if self.drawn:
            print("\r" + " " * self.drawn + "\r", end="", file=sys.stderr, flush=True)

    def __call__(self, plan: Plan, history: History) -> None:
        if time.monotonic() < self.due or not history.loss:
            return
        details = history.details
        start = f"start {details['start'] + 1:.0f}, " if "start" in details else ""
        if "network" in details:
            start = f"network {details['network'] + 1:.0f} of {details['networks']:.0f}, "
        line = (
            f"{plan.solver}: {start}epoch {history.epochs:,} of {plan.epochs:,}, cost {history.loss[-1]:.4g}"
        )
        self._show(line + (f", validation error {history.validation[-1]:.4g}" if history.validation else ""))

    def count(self, done: int, total: int) -> None:
        self.show(f"Trained {done:,} of {total:,} models")

    def show(self, line: str) -> None:
        if time.monotonic() >= self.due:
            self._show(line)

    def _show(self, line: str) -> None:
        with self.lock:
            self.due = time.monotonic() + (0.1 if self.redraws else 5.0)
            if self.redraws:
                line = line[: shutil.get_terminal_size().columns - 1].ljust(self.drawn)
                self.drawn = len(line)
            print(line, end="\r" if self.redraws else "\n", file=sys.stderr, flush=True)
