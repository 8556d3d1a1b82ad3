"""What the user asked for, checked."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from bpnn.engines import DEVICES, make_engine
from bpnn.errors import SettingError, check_choice
from bpnn.nn.activations import ACTIVATIONS, OUTPUT_ONLY
from bpnn.tabular.targets import LOSSES
from bpnn.training.checkpoints import Checkpoint
from bpnn.training.validation import (
    check_count,
    check_n_jobs,
    check_number,
    check_seed,
    check_solver,
    check_time_limit,
)

SHORT_LOSSES = {"squared": "squared_error", "absolute": "absolute_error"}
HIDDEN_ACTIVATIONS = tuple(name for name in ACTIVATIONS if name not in OUTPUT_ONLY)


@dataclass(frozen=True)
class Settings:
    """Any setting of a network asks for one plain network, whose other settings then suit the table."""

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
    loss: str = "auto"  # of quantities
    quantile: float = 0.5

    def __post_init__(self) -> None:
        checks: dict[str, Callable[[str, Any], Any]] = {
            "hidden": lambda _, sizes: [check_count("A hidden layer's size", size) for size in sizes],
            "learning_rate": partial(check_number, positive=True),
            "epochs": check_count,
            "batch_size": check_count,
            "l2": check_number,
            "quantile": partial(check_number, positive=True, below=1),
            "max_time": check_time_limit,
            "n_jobs": lambda _, value: check_n_jobs(value),
        }
        for name, check in checks.items():
            if (value := getattr(self, name)) is not None:
                object.__setattr__(self, name, check(name, value))
        object.__setattr__(self, "restarts", check_count("restarts", self.restarts))
        if (seed := check_seed("seed", self.seed)) is None:
            raise SettingError("seed must be a whole number, such as 0.")
        object.__setattr__(self, "seed", seed)
        if self.activation is not None:
            check_choice("activation", self.activation, HIDDEN_ACTIVATIONS)
        stochastic = {name: getattr(self, name) for name in ("learning_rate", "batch_size", "precision")}
        check_solver(self.solver, self.l2, **stochastic)
        check_choice("loss", loss := SHORT_LOSSES.get(str(self.loss), self.loss), ("auto", *LOSSES))
        object.__setattr__(self, "loss", loss)
        if self.quantile != 0.5 and loss != "quantile":
            raise SettingError(f"quantile is for the loss quantile, and the loss is {loss}. Ask for both.")
        if self.solver == "br" and loss not in ("auto", "squared_error", "log"):
            raise SettingError(f"The br solver needs a squared error, and the loss is {loss}. Choose lm.")
        check_choice("device", self.device, DEVICES)
        if self.device != "cpu":
            make_engine(self.device)  # a missing GPU is reported before any table is read

    @property
    def is_plain(self) -> bool:
        network = self.hidden, self.activation, self.solver, self.learning_rate, self.epochs, self.batch_size
        return any(each is not None for each in (*network, self.l2)) or self.restarts != 1
