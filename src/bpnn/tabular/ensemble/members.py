"""Training a list of the ensemble's networks side by side."""

import math
from collections.abc import Sequence
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np
from numpy.random import RandomState

from bpnn.engines.interface import AnyRows, Rows
from bpnn.engines.perceptron import Perceptron
from bpnn.nn.initializers import initialize
from bpnn.nn.layers import PeriodicEmbedding
from bpnn.solvers import Fit
from bpnn.solvers.monitor import History, Monitor
from bpnn.support.arrays import Array
from bpnn.support.caching import cached_property
from bpnn.tabular.ensemble.base_learners import BaseLearner
from bpnn.tabular.model import TrainedNetwork
from bpnn.tabular.network_fit import FitContext, fit_builder, make_solver, record_of
from bpnn.tabular.preprocessing.features import Feature, encode
from bpnn.tabular.splitter import Fold
from bpnn.tabular.training_data import TrainingData
from bpnn.training.executor import run_fits
from bpnn.training.loop import snapshot, train

ROWS_FOR_BEST_EPOCH = 20  # fewer held-out rows would pick an epoch by chance, and flatter the learner
PATIENCE = 0.45  # a share of the epochs
LABEL_SMOOTHING, MOST_SMOOTHED = 0.02, 50_000_000  # the share spread over the classes; rows · classes
SMOOTHING_EVENTS, MOST_FOR_ZEROS = 60, 0.5  # spread over the zeros of a log link; a share of the trend
QUIET_START = 0.1  # scales a deep network's last layer, so that it starts near the trend or the mean
ROWS_FOR_RELEVANCE = 5000


class MemberSpec(NamedTuple):
    learner: BaseLearner
    fold: Fold
    epochs: int | None = None  # in place of the learner's


class Trend(NamedTuple):
    """One fold's linear fit. The networks on top of it learn its residuals, scaled to a size of 1."""

    network: Perceptron
    features: Sequence[Feature]
    residual_scale: Array  # (outputs,): their root mean square


class TargetTransform(NamedTuple):
    """What a member learns: the targets less any trend, or smoothed labels."""

    features: Sequence[Feature]
    dtype: str
    trend: Trend | None
    prior: Array | None  # the share of each output, which labels are smoothed towards
    for_zeros: float  # under a log link, what stands for 0, as a share of the trend

    def rows_of(self, part: TrainingData) -> Rows:
        """Return the rows for a part of a large table."""
        trend = self.trend
        base = trend.network.forward(encode(trend.features, part.matrix, float)) if trend else None
        return self.apply(part.rows(self.features, self.dtype), part, base)

    def apply(self, rows: Rows, data: TrainingData, base: Array | None) -> Rows:
        """`base` is the trend's outputs on these rows."""
        if base is not None and (power := data.targets[0].variance_power):
            # Under a log link, an offset is the same as dividing y by it, and weighting the row.
            offset = np.exp(base.clip(-30, 30))
            weight = offset[:, 0] ** (2 - power) * (1 if rows.weight is None else rows.weight)
            Y = np.where(data.Y == 0, self.for_zeros, data.Y / offset)
            return Rows(rows.X, Y.astype(self.dtype), weight.astype(self.dtype))
        if self.trend:
            return rows._replace(Y=((data.Y - base) / self.trend.residual_scale).astype(self.dtype))
        if self.prior is not None:
            Y = (1 - LABEL_SMOOTHING) * data.as_outputs(slice(None)) + LABEL_SMOOTHING * self.prior
            return rows._replace(Y=Y.astype(self.dtype))
        return rows


class Trainer:
    """Draws all random numbers in one thread and one order, so the number of cores changes nothing.

    Members are known by their numbers, in the order that they were asked for.
    """

    def __init__(self, data: TrainingData, rng: RandomState) -> None:
        self.data, self.rng = data, rng
        # Zeros would drive a log link to minus infinity wherever no event happens to lie. The fewer the
        # events, the less an empty region means.
        n_events = np.count_nonzero(data.values[: data.n_training]) * data.n_rows / data.n_training
        self._for_zeros = min(SMOOTHING_EVENTS / max(n_events, 1), MOST_FOR_ZEROS)
        self.trends: dict[Fold, tuple[Trend, Array]] = {}  # with its outputs on all the rows
        self.specs: list[MemberSpec] = []
        self.networks: dict[int, TrainedNetwork] = {}
        self.outputs: dict[int, Array] = {}  # on the fold's `score_idx`, with any trend added
        self._running: dict[int, tuple[Monitor, Array]] = {}  # with the inputs of those rows

    @cached_property
    def _prior(self) -> Array:
        return np.asarray(np.average(self.data.as_outputs(slice(None)), axis=0, weights=self.data.weight))

    def trained(self, learner: BaseLearner, folds: Sequence[Fold]) -> list[int]:
        """Return that learner's members on those folds."""
        specs = ((number, self.specs[number]) for number in sorted(self.networks))
        return [number for number, spec in specs if spec.learner is learner and spec.fold in folds]

    def fit_trends(self, learner: BaseLearner, folds: Sequence[Fold], context: FitContext) -> None:
        self.fit([MemberSpec(learner, fold) for fold in folds], context)
        X = self.data.rows(learner.features, learner.params.dtype).X
        for fold, number in zip(folds, self.trained(learner, folds), strict=True):
            outputs = (network := self.networks[number].network).forward(X)
            scale = np.sqrt(((self.data.Y - outputs)[fold.train_idx] ** 2).mean(axis=0))
            scale = np.ones(1) if self.data.targets[0].variance_power else np.maximum(scale, 1e-6)
            self.trends[fold] = Trend(network, learner.features, scale), outputs

    def fit(self, specs: Sequence[MemberSpec], context: FitContext) -> None:
        """Those of one learner should be neighbours, since only one learner's inputs are kept.

        After Ctrl-C, a member that was under way counts as trained, with the best weights that it had.
        """
        workers, efforts = min(len(specs), context.engine.fits_at_once), [s.learner.effort for s in specs]
        first = len(self.specs)
        self.specs += specs

        @lru_cache(maxsize=1)
        def rows_of(learner: BaseLearner) -> Rows:
            return self.data.rows(learner.features, learner.params.dtype)

        def start(index: int) -> Fit:
            spec, rows = specs[index], rows_of(specs[index].learner)
            share = min(1.0, workers * efforts[index] / sum(efforts[index:]))
            fit = self._prepare(spec, rows, context.part(share))
            fit.monitor.history.details.update(network=index, networks=len(specs))
            self._running[first + index] = fit.monitor, rows.X[spec.fold.score_idx]
            return fit

        def finish(index: int, fit: Fit, _: object) -> None:
            self._finish(first + index, fit.monitor.parameters, fit.monitor.history)

        try:
            run_fits(len(specs), workers, start, lambda fit: train(*fit), finish)
        except KeyboardInterrupt:
            for number, (monitor, _) in list(self._running.items()):
                if best := snapshot(monitor):
                    self._finish(number, *best)
            raise

    def _prepare(self, spec: MemberSpec, rows: Rows, context: FitContext) -> Fit:
        data, rng, learner = self.data, self.rng, spec.learner
        train_idx, val_idx = spec.fold.train_idx, spec.fold.val_idx
        params = learner.params._replace(epochs=spec.epochs or learner.params.epochs)
        if len(train_idx) > learner.most_rows:
            train_idx = np.sort(rng.choice(train_idx, int(learner.most_rows), replace=False))
        trend, base = self.trends[spec.fold] if learner.on_trend else (None, None)
        n_labels = (len(train_idx) + data.n_rows - data.n_training) * data.n_outputs
        smooths = bool(params.learning_rate) and not data.is_regression and n_labels <= MOST_SMOOTHED
        prior = self._prior if smooths else None
        transform = TargetTransform(learner.features, params.dtype, trend, prior, self._for_zeros)
        validation = None
        parameters = initialize(params.initializer, params.architecture, rng, params.dtype)
        if learner.weighs_inputs and isinstance(
            embedding := params.architecture.layers[0], PeriodicEmbedding
        ):
            some = train_idx[:: -(-len(train_idx) // ROWS_FOR_RELEVANCE)]
            embedding.set_gains(parameters, _relevance(rows.X[some], data.as_outputs(some)))
        if params.learning_rate:
            params.architecture.blocks(parameters)[-1][:] *= QUIET_START
            if len(np.unique(data.units(val_idx))) >= ROWS_FOR_BEST_EPOCH:
                params = params._replace(patience=max(PATIENCE * params.epochs, 10))
                exact = transform._replace(prior=None, for_zeros=0.0)
                val_base = None if base is None else base[val_idx]
                validation = exact.apply(rows.take(val_idx), data.take(val_idx), val_base)
        training: AnyRows
        if data.is_sample and learner.most_rows == math.inf:  # the sample is enough for the rest
            training = data.streamed_rows(params, transform.rows_of, spec.fold)
        else:
            training = transform.apply(rows, data, base).take(train_idx)
        return fit_builder(params, data, training, validation, context).build(
            Perceptron(params.architecture, parameters, n_jobs=1),
            partial(make_solver, params, rng, context.settings),
        )

    def _finish(self, number: int, parameters: Array, history: History) -> None:
        (learner, fold, _), (_, X) = self.specs[number], self._running.pop(number)
        network = Perceptron(learner.params.architecture, parameters)
        base: Array | float = 0.0
        if learner.on_trend:  # its outputs are stored in the target's scale
            trend, outputs = self.trends[fold]
            network.architecture.blocks(network.parameters)[-1][:] *= trend.residual_scale
            base = outputs[fold.score_idx]
        record = record_of(learner.params, history, len(X) if history.validation else 0)
        record["details"] = {k: v for k, v in record["details"].items() if k == "effective_parameters"}
        self.outputs[number] = network.forward(X) + base
        self.networks[number] = TrainedNetwork(network, learner.features, {"kind": learner.name, **record})


def _relevance(X: Array, Y: Array) -> Array:
    """Return each input's squared correlations with Y: its own, plus those of its square."""
    X, Y = _standard(X.astype(float)), _standard(Y)
    return (np.einsum("pri,ro->pio", np.stack([X, _standard(X**2)]), Y) ** 2).sum(axis=(0, 2)) + 1e-30


def _standard(values: Array) -> Array:
    return (values - values.mean(axis=0)) / (values.std(axis=0) + 1e-12)
