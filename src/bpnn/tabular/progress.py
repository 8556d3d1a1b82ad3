"""Training's progress on stderr: one line redrawn on a terminal, or a line every few seconds in a log."""

import sys
import time
from typing import Any

from bpnn.solvers.monitor import History
from bpnn.tabular.hyperparameters import Hyperparameters


class ProgressLine:
    """It may be called from several threads."""

    def __init__(self, is_shown: bool) -> None:
        self.is_shown, self.due = is_shown, 0.0
        self.live: Any = None

    def __enter__(self) -> "ProgressLine":
        if self.is_shown and sys.stderr.isatty():
            from rich.console import Console
            from rich.live import Live

            console = Console(stderr=True, markup=False, highlight=False)
            self.live = Live(console=console, transient=True, auto_refresh=False, redirect_stdout=False)
            self.live.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self.live:
            self.live.stop()

    def __call__(self, params: Hyperparameters, history: History) -> None:
        if time.monotonic() < self.due or not history.loss:
            return
        details = history.details
        start = f"start {details['start'] + 1:.0f}, " if "start" in details else ""
        if "network" in details:
            start = f"network {details['network'] + 1:.0f} of {details['networks']:.0f}, "
        epoch = f"epoch {history.epochs:,} of {params.epochs:,}, cost {history.loss[-1]:.4g}"
        validation = f", validation error {history.validation[-1]:.4g}" if history.validation else ""
        self.show(f"{params.solver}: {start}{epoch}{validation}")

    def count(self, done: int, total: int) -> None:
        self.show(f"Trained {done:,} of {total:,} models")

    def show(self, line: str) -> None:
        if self.is_shown and time.monotonic() >= self.due:
            self.due = time.monotonic() + (0.1 if self.live else 5.0)
            if self.live:
                self.live.update(line, refresh=True)
            else:
                print(line, file=sys.stderr, flush=True)
