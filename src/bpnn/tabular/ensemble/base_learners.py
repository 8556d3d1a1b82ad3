"""The ensemble's base learners: kinds of network, sized to the table. Each suits another sort of target."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from bpnn.nn.layers import Architecture, PeriodicEmbedding
from bpnn.tabular.hyperparameters import Hyperparameters
from bpnn.tabular.preprocessing.encodings import ramps, ranks, squeezed
from bpnn.tabular.preprocessing.features import Feature, Scaled, width_of
from bpnn.tabular.training_data import TrainingData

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
MOST_NUMBERS_FOR_PERIODIC = 64  # with more, the embedding is thinned
MOST_NUMBERS_UNWEIGHED = 20
MOST_ORDER = 1000  # of the linear system that `br` factorises
BAYESIAN_WEIGHTS, BAYESIAN_EPOCHS, ROWS_FOR_BAYESIAN = 300, 60, 5000
ROWS_FOR_LINEAR = 50_000


@dataclass(frozen=True, eq=False)
class BaseLearner:
    name: str
    features: Sequence[Feature]
    params: Hyperparameters
    on_trend: bool = False  # whether it learns only what a linear fit leaves
    most_rows: float = math.inf  # it trains on a sample of this many
    weighs_inputs: bool = False  # whether its gains start at each input's correlation with the target

    @property
    def is_linear(self) -> bool:
        return len(self.params.architecture.sizes) == 2

    @property
    def effort(self) -> float:
        """Roughly its time, beside the other learners'."""
        return 0.3 if self.is_linear else 1.0


class DeepLearner(NamedTuple):
    """A learner that AdamW trains."""

    name: str
    layers: int
    width: float  # a share of the width that suits the table
    activation: str
    initializer: str
    dropout: float  # halved for a small table's narrow layers
    length: float = 1.0  # a share of the epochs that suit the table


# Each has the name that model files and reports give it.
SMOOTH = DeepLearner("smooth", 3, 1.0, "silu", "he", 0.1)
PERIODIC_SILU = DeepLearner("waves", 3, 1.0, "silu", "he", 0.06)
PERIODIC_RELU = DeepLearner("creases", 2, 1.0, "relu", "glorot", 0.1)
PIECEWISE_SILU = DeepLearner("ramps", 3, 0.5, "silu", "glorot", 0.06)
PIECEWISE_RELU = DeepLearner("steps", 2, 0.25, "relu", "glorot", 0.25, 0.5)
PILOT, PILOT_STEPS = DeepLearner("pilot", 2, 0.375, "silu", "he", 0.03), 1500


def base_learners(data: TrainingData) -> list[BaseLearner]:
    """The linear one is first, then the other quick ones: under a time limit the rest get what is left."""
    features, matrix = data.features, data.matrix[: data.n_training]
    others = [feature for feature in features if not isinstance(feature, Scaled)]
    n_numbers = max(len(features) - len(others), 1)
    ranked = ranks(features, matrix, groups := data.splitter.groups)
    # Without numbers, or beside ramps, the least embedding is there for its gains, which pick out inputs.
    gains, periodic = PeriodicEmbedding(1, 1, 1), PeriodicEmbedding(max(len(ranked), 1))
    with_ranks = [*ranked, *features]
    if len(ranked) > MOST_NUMBERS_FOR_PERIODIC:
        with_ranks, periodic = [*ranked, *others], PeriodicEmbedding(len(ranked), 4, 1)
    affordable = min(MOST_RAMPS, MOST_RAMP_CELLS // data.n_rows) // n_numbers

    def ramped(deep: DeepLearner, stretches: int) -> BaseLearner:
        return _deep(
            data, deep, [*features, *ramps(features, matrix, min(stretches, affordable), groups)], gains
        )

    relu = _deep(data, PERIODIC_RELU, with_ranks, periodic)
    if n_numbers > MOST_NUMBERS_UNWEIGHED:  # a few may matter, and a trend through all would only add noise
        relu = replace(relu, on_trend=False, weighs_inputs=True)
    return [
        _linear(data),
        *_bayesian(data),
        ramped(PIECEWISE_RELU, FINE_STRETCHES),
        ramped(PIECEWISE_SILU, STRETCHES),
        relu,
        _deep(data, SMOOTH, squeezed(features), None),
        _deep(data, PERIODIC_SILU, with_ranks, periodic),
    ]


def trend_learner(data: TrainingData) -> BaseLearner:
    """Penalised well past the best fit, so that collinear columns get no large weights that cancel."""
    architecture = _architecture(data, data.features)
    l2 = architecture.sizes[0] + 0.01 * min(data.n_training, ROWS_FOR_LINEAR)
    params = Hyperparameters("lbfgs", architecture, "small_normal", "float64", 50, l2)
    return BaseLearner("trend", data.features, params, most_rows=ROWS_FOR_LINEAR)


def pilot_learner(data: TrainingData) -> BaseLearner:
    """A small, quick network, to compare losses with."""
    learner = _deep(data, PILOT, squeezed(data.features), None)
    epochs = math.ceil(PILOT_STEPS * learner.params.batch_size / max(data.n_rows, 200))  # type: ignore[operator]
    return replace(learner, params=learner.params._replace(epochs=min(epochs, learner.params.epochs)))


def _linear(data: TrainingData) -> BaseLearner:
    """Ridge or logistic regression. Ridge's penalty is learned, where that is quick."""
    architecture = _architecture(data, data.features)
    params = Hyperparameters(
        "lbfgs", architecture, "small_normal", "float64", 40, 1.0 if data.n_rarest else 3.0
    )
    order = min(architecture.n_parameters, data.n_training * data.n_outputs)
    if data.targets[0].loss.name == "squared" and order <= MOST_ORDER:
        params = params._replace(solver="br", epochs=60, l2=0.0)
    return BaseLearner("linear", data.features, params, most_rows=ROWS_FOR_LINEAR)


def _bayesian(data: TrainingData) -> list[BaseLearner]:
    """One small tanh layer. On a smooth target with little noise, it is far more precise than AdamW's."""
    weights = min(BAYESIAN_WEIGHTS, max(data.n_training, 40))
    units = min(weights // (width_of(data.features) + data.n_outputs + 1), 30)
    if data.targets[0].loss.name != "squared" or units < max(2, data.n_outputs):
        return []
    architecture = _architecture(data, data.features, [units], "tanh")
    params = Hyperparameters("br", architecture, "nguyen_widrow", "float64", BAYESIAN_EPOCHS, 0.0)
    return [BaseLearner("bayesian", data.features, params, True, ROWS_FOR_BAYESIAN // data.n_outputs)]


def _deep(
    data: TrainingData, deep: DeepLearner, features: Sequence[Feature], embedding: PeriodicEmbedding | None
) -> BaseLearner:
    n_rows = data.n_rows
    _, full_width, batch_size = next(size for size in SIZES if n_rows < size[0])
    width = int(deep.width * max(full_width, 128 * (deep.width < 1)))  # the narrow kinds get no narrower
    architecture = _architecture(data, features, [width] * deep.layers, deep.activation, embedding)
    # A few rows are soon learned, and so is a table of very many columns.
    steps = FEWEST_STEPS * min(0.15 + n_rows / 400, math.sqrt(INPUTS_FOR_STEPS / width_of(data.features)), 1)
    passes = EPOCHS * min((ROWS_FOR_EPOCHS / n_rows) ** 0.4, 1.0)
    epochs = deep.length * max(passes, steps / math.ceil(n_rows / batch_size))
    params = Hyperparameters(
        "adam",
        architecture,
        deep.initializer,
        "float32",
        math.ceil(epochs),
        0.0,
        learning_rate=0.007 * (128 / width) ** 0.5,
        batch_size=batch_size,
        dropout=deep.dropout * min(full_width / 128, 1.0),
        weight_decay=0.05 * min(ROWS_FOR_EPOCHS / n_rows, 1.0) ** 0.5,
    )
    return BaseLearner(deep.name, features, params, data.is_regression)


def _architecture(
    data: TrainingData,
    features: Sequence[Feature],
    hidden: Sequence[int] = (),
    activation: str = "",
    embedding: PeriodicEmbedding | None = None,
) -> Architecture:
    sizes = (width_of(features), *hidden, data.n_outputs)
    return Architecture.mlp(sizes, (*[activation] * len(hidden), data.targets[0].activation), embedding)
