"""What the user asked for, checked."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral, Real

from bpnn.engines import DEVICES, make_engine
from bpnn.engines.threads import check_n_jobs
from bpnn.errors import SettingError, check_choice
from bpnn.nn.activations import ACTIVATIONS, OUTPUT_ONLY
from bpnn.solvers import FULL_BATCH_SOLVERS, SOLVERS
from bpnn.solvers.descent import PRECISIONS
from bpnn.training.checkpoints import Checkpoint

HIDDEN_ACTIVATIONS = tuple(name for name in ACTIVATIONS if name not in OUTPUT_ONLY)


@dataclass(frozen=True)
class Settings:
    """Any setting of a network asks for one plain network, whose others `plan_network` chooses."""

    hidden: Sequence[int] | None = None
    activation: str | None = None
    solver: str | None = None
    learning_rate: float | None = None
    epochs: int | None = None
    batch_size: int | None = None
    l2: float | None = None
    restarts: int = 1
    seed: int = 0
    max_time: float | None = None  # seconds
    n_jobs: int | None = None
    precision: str | None = None  # of the networks that sgd or adam trains
    device: str = "cpu"
    checkpoint: Checkpoint | None = None

    def __post_init__(self) -> None:
        check_n_jobs(self.n_jobs)
        check_choice("The device", self.device, DEVICES)
        if self.device != "cpu":
            make_engine(self.device)  # a missing GPU is reported before any table is read
        if self.solver is not None:
            check_choice("The solver", self.solver, SOLVERS)
        if self.precision is not None:
            check_choice("The precision", self.precision, PRECISIONS)
        if self.activation is not None:
            check_choice("The activation", self.activation, HIDDEN_ACTIVATIONS)
        counts = [("The number of epochs", self.epochs), ("The batch size", self.batch_size)]
        counts += [("The number of restarts", "None" if self.restarts is None else self.restarts)]
        for words, count in [*counts, *(("A hidden layer's size", size) for size in self.hidden or ())]:
            if count is not None and not (isinstance(count, Integral) and int(count) >= 1):
                raise SettingError(f"{words} must be a whole number, at least 1; got {count!r}.")
        if self.max_time is not None and not (self.max_time == math.inf or _is_above_zero(self.max_time)):
            raise SettingError(f"The time limit must be above 0 seconds; got {self.max_time}.")
        if self.learning_rate is not None and not _is_above_zero(self.learning_rate):
            raise SettingError(f"The learning rate must be a number above 0; got {self.learning_rate}.")
        if self.l2 is not None and not (self.l2 == 0 or _is_above_zero(self.l2)):
            raise SettingError(f"The L2 penalty must be a number, 0 or more; got {self.l2}.")
        if not 0 <= self.seed < 2**32:
            raise SettingError(f"The seed must be from 0 to {2**32 - 1}; got {self.seed}.")
        if self.solver in FULL_BATCH_SOLVERS and (self.learning_rate or self.batch_size):
            raise SettingError(
                f"The {self.solver} solver uses all rows at each step and sizes its own steps. "
                "Leave out the learning rate and the batch size, or choose sgd or adam."
            )
        if self.solver in FULL_BATCH_SOLVERS and self.precision:
            raise SettingError(
                f"The {self.solver} solver works in float64. Leave out the precision, or choose sgd or adam."
            )
        if self.solver == "br" and self.l2:
            raise SettingError(
                "The br solver learns its own penalty. Leave out the L2 penalty, or choose lm."
            )

    @property
    def is_plain(self) -> bool:
        network = self.hidden, self.activation, self.solver, self.learning_rate, self.epochs, self.batch_size
        return any(each is not None for each in (*network, self.l2)) or self.restarts != 1


def _is_above_zero(value: object) -> bool:
    return isinstance(value, Real) and 0 < float(value) < math.inf
