"""All the settings of one network; and for a plain one, those that suit the solver and the table."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from bpnn.errors import SettingError
from bpnn.nn.layers import Architecture
from bpnn.solvers import FULL_BATCH_SOLVERS
from bpnn.tabular.settings import Settings

MOST_PARAMETERS = 200_000_000
ROWS_FOR_VALIDATION = 60  # with fewer, the fraction-out error is noise and the rows are missed in training


class Hyperparameters(NamedTuple):
    solver: str
    architecture: Architecture
    initializer: str
    dtype: str
    epochs: int
    l2: float
    validation_fraction: float = 0.0
    patience: float = math.inf
    warm_start: bool = False  # starts from trained weights
    # For sgd and adam alone.
    learning_rate: float | None = None
    batch_size: int | None = None
    dropout: float = 0.0
    weight_decay: float = 0.0


def single_network_hyperparameters(
    settings: Settings, n_rows: int, n_inputs: int, n_outputs: int, output: str
) -> Hyperparameters:
    solver = settings.solver or "adam"
    descends = solver not in FULL_BATCH_SOLVERS
    hidden = (
        _hidden_sizes(solver, n_rows, n_inputs, n_outputs) if settings.hidden is None else settings.hidden
    )
    activation = settings.activation or ("silu" if descends else "tanh")
    architecture = Architecture.mlp((n_inputs, *hidden, n_outputs), (*[activation] * len(hidden), output))
    if architecture.n_parameters > MOST_PARAMETERS:
        raise SettingError(
            f"A network of sizes {'-'.join(map(str, architecture.sizes))} has {architecture.n_parameters:,} "
            f"weights; the limit is {MOST_PARAMETERS:,}. Choose smaller hidden layers."
        )
    validates = solver != "br" and n_rows >= ROWS_FOR_VALIDATION
    fraction = min(0.15, 10_000 / n_rows) if validates else 0.0

    if not descends:
        # λ is divided by the rows, so it fades on large tables. It must still let XOR be learned.
        l2 = 0.0 if solver == "br" else 0.01 if settings.l2 is None else settings.l2
        patience = math.inf if not validates else 10 if solver == "lm" else 100
        initializer = "nguyen_widrow" if solver in ("lm", "br") and len(hidden) == 1 else "glorot"
        return Hyperparameters(
            solver, architecture, initializer, "float64", settings.epochs or 1000, l2, fraction, patience
        )

    batch_size = min(settings.batch_size or _batch_size(n_rows), n_rows)
    return Hyperparameters(
        solver,
        architecture,
        "glorot",
        "float32",
        settings.epochs or _epochs(n_rows),
        0.01 if settings.l2 is None else settings.l2,
        fraction,
        learning_rate=settings.learning_rate or _learning_rate(solver, hidden, batch_size, n_rows),
        batch_size=batch_size,
        dropout=0.1 if min(hidden, default=0) >= 64 else 0.0,  # a narrow layer has no unit to spare
    )


def _hidden_sizes(solver: str, n_rows: int, n_inputs: int, n_outputs: int) -> tuple[int, ...]:
    if solver in ("lm", "br"):  # an iteration costs the square of the weights, so aim at a few hundred
        weights = min(max(n_rows // 4, 100), 400)
        return (min(max(weights // (n_inputs + n_outputs + 1), 3, min(n_outputs, 10)), 20),)
    if solver in FULL_BATCH_SOLVERS:
        return (16,) if n_rows < 200 else (32, 32)
    return (64, 64) if n_rows < 200 else (128, 128, 128)


def _batch_size(n_rows: int) -> int:
    return 32 if n_rows < 1000 else 64 if n_rows < 4000 else 128 if n_rows < 100_000 else 256


def _epochs(n_rows: int) -> int:
    """About 10,000 steps, and at least 20 passes."""
    return min(max(10_000 // math.ceil(n_rows / _batch_size(n_rows)), 20), 2000)


def _learning_rate(solver: str, hidden: Sequence[int], batch_size: int, n_rows: int) -> float:
    """Smaller batches are noisier and wider layers more sensitive, so both take smaller steps."""
    noise = min(batch_size / min(_batch_size(n_rows), n_rows), 1.0)
    width = min(128 / max(hidden, default=1), 1.0)
    return (0.006 * math.sqrt(noise) if solver == "adam" else 0.03 * noise) * math.sqrt(width)
