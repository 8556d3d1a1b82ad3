"""The kinds of network in the blend, sized to the table. Each suits a different sort of target."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from bpnn.nn.layers import Architecture, Embedding
from bpnn.tabular.ensemble.encodings import ramps, ranks, squeezed
from bpnn.tabular.hyperparameters import Plan
from bpnn.tabular.preprocessing.features import Feature, Scaled, width_of
from bpnn.tabular.problem import Problem

# Below so many rows: the width, and the rows of a batch.
SIZES = (
    (1000, 64, 32),
    (2500, 128, 64),
    (30_000, 128, 128),
    (300_000, 256, 256),
    (math.inf, 256, 512),
)
EPOCHS, FEWEST_STEPS, INPUTS_FOR_STEPS = 48, 2400, 100
ROWS_FOR_EPOCHS = 6000  # a larger table takes fewer passes
STRETCHES, FINE_STRETCHES = 48, 128
MOST_RAMPS, MOST_RAMP_CELLS = 1000, 100_000_000
MOST_NUMBERS_FOR_WAVES = 64  # with more, the embedding is thinned
MOST_NUMBERS_UNSIFTED = 20
MOST_ORDER = 1000  # of the linear system that `br` factorises
BAYESIAN_WEIGHTS, BAYESIAN_EPOCHS, ROWS_FOR_BAYESIAN = 300, 60, 5000
ROWS_FOR_LINEAR = 50_000


@dataclass(frozen=True, eq=False)
class Kind:
    name: str
    features: Sequence[Feature]
    plan: Plan
    on_trend: bool = False  # whether it learns only what a linear fit leaves
    most_rows: float = math.inf  # it trains on a sample of this many
    sifts: bool = False  # whether its gains start at each input's own bearing on the target

    @property
    def is_linear(self) -> bool:
        return len(self.plan.architecture.sizes) == 2

    @property
    def effort(self) -> float:
        """Roughly its time, beside the other kinds'."""
        return 0.3 if self.is_linear else 1.0


class Deep(NamedTuple):
    """A kind that AdamW trains."""

    name: str
    layers: int
    width: float  # a share of the width that suits the table
    activation: str
    start: str
    dropout: float  # halved for a small table's narrow layers
    length: float = 1.0  # a share of the epochs that suit the table


SMOOTH = Deep("smooth", 3, 1.0, "silu", "he", 0.1)
WAVES = Deep("waves", 3, 1.0, "silu", "he", 0.06)
CREASES = Deep("creases", 2, 1.0, "relu", "glorot", 0.1)
RAMPS = Deep("ramps", 3, 0.5, "silu", "glorot", 0.06)
STEPS = Deep("steps", 2, 0.25, "relu", "glorot", 0.25, 0.5)


def choose_kinds(problem: Problem) -> list[Kind]:
    """The linear kind is first, then the other quick ones: under a time limit the rest get what is left."""
    features, matrix = problem.features, problem.matrix[: problem.n_training]
    others = [feature for feature in features if not isinstance(feature, Scaled)]
    n_numbers = max(len(features) - len(others), 1)
    ranked = ranks(features, matrix)
    # Without numbers, or beside ramps, the least embedding is there for its gains, which pick out inputs.
    gains, waves = Embedding(1, 1, 1), Embedding(max(len(ranked), 1))
    with_ranks = [*ranked, *features]
    if len(ranked) > MOST_NUMBERS_FOR_WAVES:
        with_ranks, waves = [*ranked, *others], Embedding(len(ranked), 4, 1)
    affordable = min(MOST_RAMPS, MOST_RAMP_CELLS // problem.n_rows) // n_numbers

    def ramped(deep: Deep, stretches: int) -> Kind:
        return _deep(problem, deep, [*features, *ramps(features, matrix, min(stretches, affordable))], gains)

    creases = _deep(problem, CREASES, with_ranks, waves)
    if n_numbers > MOST_NUMBERS_UNSIFTED:  # a few may matter, and a trend through all would only add noise
        creases = replace(creases, on_trend=False, sifts=True)
    return [
        _linear(problem),
        *_bayesian(problem),
        ramped(STEPS, FINE_STRETCHES),
        ramped(RAMPS, STRETCHES),
        creases,
        _deep(problem, SMOOTH, squeezed(features), None),
        _deep(problem, WAVES, with_ranks, waves),
    ]


def trend_kind(problem: Problem) -> Kind:
    """Penalised well past the best fit, so that collinear columns get no large weights that cancel."""
    architecture = _architecture(problem, problem.features)
    l2 = architecture.sizes[0] + 0.01 * min(problem.n_training, ROWS_FOR_LINEAR)
    plan = Plan("lbfgs", architecture, "small_normal", "float64", 50, l2)
    return Kind("trend", problem.features, plan, most_rows=ROWS_FOR_LINEAR)


def _linear(problem: Problem) -> Kind:
    """Ridge or logistic regression. Ridge's penalty is learned, where that is quick."""
    architecture = _architecture(problem, problem.features)
    plan = Plan("lbfgs", architecture, "small_normal", "float64", 40, 3.0)
    order = min(architecture.n_parameters, problem.n_training * problem.n_outputs)
    if problem.output == "identity" and order <= MOST_ORDER:
        plan = plan._replace(solver="br", epochs=60, l2=0.0)
    return Kind("linear", problem.features, plan, most_rows=ROWS_FOR_LINEAR)


def _bayesian(problem: Problem) -> list[Kind]:
    """One small tanh layer. On a smooth target with little noise, it is far more precise than AdamW's."""
    weights = min(BAYESIAN_WEIGHTS, max(problem.n_training, 40))
    units = min(weights // (width_of(problem.features) + problem.n_outputs + 1), 30)
    if problem.output != "identity" or units < max(2, problem.n_outputs):
        return []
    architecture = _architecture(problem, problem.features, [units], "tanh")
    plan = Plan("br", architecture, "nguyen_widrow", "float64", BAYESIAN_EPOCHS, 0.0)
    return [Kind("bayesian", problem.features, plan, True, ROWS_FOR_BAYESIAN // problem.n_outputs)]


def _deep(problem: Problem, deep: Deep, features: Sequence[Feature], embedding: Embedding | None) -> Kind:
    n_rows = problem.n_rows
    _, full_width, batch_size = next(size for size in SIZES if n_rows < size[0])
    width = int(deep.width * max(full_width, 128 * (deep.width < 1)))  # the narrow kinds get no narrower
    architecture = _architecture(problem, features, [width] * deep.layers, deep.activation)
    # A few rows are soon learned, and so is a table of very many columns.
    steps = FEWEST_STEPS * min(
        0.15 + n_rows / 400, math.sqrt(INPUTS_FOR_STEPS / width_of(problem.features)), 1
    )
    passes = EPOCHS * min((ROWS_FOR_EPOCHS / n_rows) ** 0.4, 1.0)
    epochs = deep.length * max(passes, steps / math.ceil(n_rows / batch_size))
    plan = Plan(
        "adam",
        architecture._replace(embedding=embedding),
        deep.start,
        "float32",
        math.ceil(epochs),
        0.0,
        learning_rate=0.007 * (128 / width) ** 0.5,
        batch_size=batch_size,
        dropout=deep.dropout * min(full_width / 128, 1.0),
        weight_decay=0.05 * min(ROWS_FOR_EPOCHS / n_rows, 1.0) ** 0.5,
    )
    return Kind(deep.name, features, plan, problem.output == "identity")


def _architecture(
    problem: Problem, features: Sequence[Feature], hidden: Sequence[int] = (), activation: str = ""
) -> Architecture:
    sizes = (width_of(features), *hidden, problem.n_outputs)
    return Architecture.mlp(sizes, (*[activation] * len(hidden), problem.output))
