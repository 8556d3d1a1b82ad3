"""Training one plain network: keep the epoch that does best on held-out rows, then let those teach too."""

import math
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.random import RandomState

from bpnn.engines.interface import AnyRows, Rows
from bpnn.engines.perceptron import Perceptron
from bpnn.errors import DivergenceError
from bpnn.nn.initializers import initialize
from bpnn.solvers import Fit, Solver
from bpnn.solvers.monitor import History, Monitor
from bpnn.support.arrays import Array
from bpnn.tabular.hyperparameters import Hyperparameters, single_network_hyperparameters
from bpnn.tabular.model import TrainedNetwork
from bpnn.tabular.network_fit import (
    FitContext,
    Interrupted,
    Trained,
    best_epoch,
    fit_builder,
    make_solver,
    record_of,
)
from bpnn.tabular.preprocessing.features import width_of
from bpnn.tabular.targets import RegressionTarget
from bpnn.tabular.training_data import TrainingData
from bpnn.training.loop import snapshot, train
from bpnn.training.restarts import rank_by

LAST_PASS_EPOCHS, LAST_PASS_RATE = 0.3, 0.5  # shares of the best epoch's number, and of the rate
SMALL, MOST_FOR_EVIDENCE, EVIDENCE_EPOCHS = range(20, 200), 2_000_000, 60  # rows; the size of the Jacobian
ABSURD_COST = 100  # an output; targets are scaled, so a constant guess costs under 1


def fit_single_network(data: TrainingData, rng: RandomState, context: FitContext) -> Trained:
    settings, target, fold = context.settings, data.targets[0], data.whole_fold()
    params = single_network_hyperparameters(
        settings, data.n_saved or data.n_rows, width_of(data.features), data.n_outputs, target.activation
    )
    to_rows = partial(TrainingData.rows, features=data.features, dtype=params.dtype)
    if learns_penalty := settings.l2 is None and params.solver != "br" and _is_small(data, params):
        params = params._replace(patience=math.inf)
    if not (is_given := len(fold.val_idx) > 0):
        fold = data.holdout(params.validation_fraction, rng)
    val_idx = fold.val_idx
    rows = to_rows(data.take(val_idx) if data.stream else data)  # levels of text can make even a sample huge
    val_rows = rows if data.stream else rows.take(val_idx)
    validation = val_rows if len(val_idx) else None
    training: AnyRows = rows
    if data.stream or validation:
        training = data.streamed_rows(params, to_rows, fold) if data.stream else rows.take(fold.train_idx)
    has_last_pass = validation is not None and not is_given
    if learns_penalty:
        params = params._replace(l2=_evidence_penalty(params, data, rows.take(fold.train_idx), rng, context))
        validation = None  # so few rows would pick an epoch by chance; they still size the intervals
    monitors: list[Monitor] = []  # of the starts under way, and of the best that has ended

    def draw(_: int) -> Array:
        return initialize(params.initializer, params.architecture, rng, params.dtype)

    def watched_solver(monitor: Monitor) -> Solver:
        ended = sorted((each for each in monitors if not each.running), key=lambda m: rank_by(m.history))
        monitors[:] = [*(each for each in monitors if each not in ended[1:]), monitor]
        return make_solver(params, rng, settings, monitor)

    def result_of(parameters: Array, history: History) -> Trained:
        network = Perceptron(params.architecture, parameters)
        record = record_of(params, history, len(val_idx) if history.validation else 0, settings.restarts)
        if (noise := record["details"].pop("noise", None)) is not None:  # br's, in the network's units
            record["noise"] = {
                t.name: noise * t.scale for t in data.targets if isinstance(t, RegressionTarget)
            }
        # Probabilities stay the network's own outputs, so that they can be checked by hand.
        targets = (
            data.calibrated(val_idx, network.forward(val_rows.X)) if data.is_regression else data.targets
        )
        return [TrainedNetwork(network, data.features, record, [1.0] * len(targets))], targets

    try:
        first = context.part(1 / (1 + LAST_PASS_EPOCHS)) if has_last_pass else context
        network = Perceptron(params.architecture, draw(0), n_jobs=settings.n_jobs)
        fit = fit_builder(params, data, training, validation, first).train(
            network, watched_solver, settings.restarts, draw
        )
        _check_not_diverged(params, fit)
        (member,), targets = result_of(fit.monitor.parameters, history := fit.monitor.history)
        if not has_last_pass:
            return [member], targets
        del fit
        training = rows  # lets go of a large table's encoded copy before the next is made
        rate = params.learning_rate and params.learning_rate * LAST_PASS_RATE
        epochs = math.ceil(LAST_PASS_EPOCHS * best_epoch(history))
        last = params._replace(epochs=epochs, learning_rate=rate, warm_start=True)
        training = data.streamed_rows(last, to_rows, data.whole_fold()) if data.stream else rows
        network.parameters[:] = member.network.parameters
        builder = fit_builder(last, data, training, None, replace(context, progress=None))
        cost = builder.train(network, partial(make_solver, last, rng, settings), 1, draw).objective.value
        if cost(network.parameters) < cost(member.network.parameters):  # or else the last pass is discarded
            member.network.parameters[:] = network.parameters
        return [member], targets
    except KeyboardInterrupt:
        if not (snapshots := [*filter(None, map(snapshot, monitors))]):
            raise
        raise Interrupted(result_of(*min(snapshots, key=lambda each: rank_by(each.history)))) from None


def _is_small(data: TrainingData, params: Hyperparameters) -> bool:
    n_rows, is_squared = data.n_saved or data.n_rows, data.targets[0].loss.name == "squared"
    is_quick = n_rows * data.n_outputs * params.architecture.n_parameters <= MOST_FOR_EVIDENCE
    return is_squared and is_quick and n_rows in SMALL and len(data.values) == data.n_rows and not data.stream


def _evidence_penalty(
    params: Hyperparameters, data: TrainingData, rows: Rows, rng: RandomState, context: FitContext
) -> float:
    """Return the λ that Bayesian regularisation finds for this network. It needs no held-out rows."""
    br = Hyperparameters("br", params.architecture, params.initializer, "float64", EVIDENCE_EPOCHS, 0.0)
    network = Perceptron(
        br.architecture, initialize(br.initializer, br.architecture, rng, br.dtype), n_jobs=1
    )
    builder = fit_builder(br, data, rows.in_float64(), None, replace(context.part(0.3), progress=None))
    details = train(*builder.build(network, partial(make_solver, br, rng, context.settings))).details
    return float(np.clip(details.get("alpha", 0) / (details.get("beta") or math.inf), 1e-8, 100))


def _check_not_diverged(params: Hyperparameters, fit: Fit) -> None:
    """Adam's steps are bounded, so with too high a rate its cost explodes yet stays finite."""
    history, absurd = fit.monitor.history, ABSURD_COST * params.architecture.sizes[-1]
    if history.stop_reason != "diverged" and (
        history.loss[-1] < absurd or fit.objective.without_penalty().value(fit.monitor.parameters) < absurd
    ):
        return
    epoch = next((n for n, loss in enumerate(history.loss, 1) if not loss < absurd), history.epochs)
    rate = params.learning_rate
    raise DivergenceError(
        f"Training diverged in epoch {epoch}{f' with learning rate {rate:g}' if rate else ''}: the cost grew "
        f"without bound. {'Lower the learning rate' if rate else 'Choose another solver'}."
    )
