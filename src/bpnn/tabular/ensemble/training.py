"""Training the ensemble: try each base learner on folds, weight them, then train more of the good ones."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.random import RandomState

from bpnn.solvers.blas import one_blas_thread
from bpnn.support.arrays import Array
from bpnn.tabular.ensemble.base_learners import BaseLearner, base_learners, trend_learner
from bpnn.tabular.ensemble.members import MemberSpec, Trainer
from bpnn.tabular.ensemble.weights import mixture_weights, weights_under
from bpnn.tabular.network_fit import FitContext, Interrupted, Trained
from bpnn.tabular.preprocessing.encodings import straightened
from bpnn.tabular.splitter import FEWEST_ROWS_FOR_FOLDS, N_FOLDS, Fold
from bpnn.tabular.training_data import TrainingData

FEW_UNITS = 200
ENOUGH_HELD_OUT = 2000  # only as many of the folds are used as hold out this many rows
MOST_FOR_FOLDS, HELD_OUT_OF_MANY, MOST_FOR_TWO_ROUNDS = 50_000, 10_000, 500_000  # rows
SECOND_ROUND, SECOND_ROUND_FOR_MANY = 7, 3  # networks
SECOND_ROUND_VOTES = 2.0  # within a learner, one of those counts as this many of the first round
TREND_TIME = 0.1  # its share of a time limit
LEAST_SECONDS = 0.02  # for a network, on average; under a tighter limit, fewer folds are used
MOST_BAYESIAN, BAYESIAN_STRETCH = 4, 3  # in the second round, as they are slow; times the epochs


@one_blas_thread()  # throughout, or its helpers would spin in each gap between two solvers
def fit_ensemble(data: TrainingData, rng: RandomState, context: FitContext) -> Trained:
    learners, folds, whole = base_learners(data), _folds(data, rng), data.whole_fold()
    if seconds := context.seconds():  # it is better to learn on one fold than to rush through five
        affordable = seconds * context.engine.fits_at_once / (len(learners) * LEAST_SECONDS)
        folds = folds[: max(1, int(affordable))]
    trainer, trend, started = Trainer(data, rng), trend_learner(data), context.now()
    try:
        if any(learner.on_trend for learner in learners):
            trainer.fit_trends(trend, [*folds, whole], context.part(TREND_TIME))
        trainer.fit([MemberSpec(learner, fold) for learner in learners for fold in folds], context)
        if (context.seconds() or math.inf) > context.now() - started:  # rushed networks would do harm
            counts = _second_round_size(data) * _weigh(trainer, learners, folds)[2].mean(axis=1)
            specs = []
            for learner, count in zip(learners, counts, strict=True):
                best = [trainer.networks[n].record["best_epoch"] for n in trainer.trained(learner, folds)]
                specs += _second_round(learner, best, whole, round(count))
            trainer.fit(specs, context)
    except KeyboardInterrupt:
        # Use the folds that the first learner has reached, and the learners that have reached all of those.
        if not (folds := [fold for fold in folds if trainer.trained(learners[0], [fold])]):
            raise
        learners = [each for each in learners if len(trainer.trained(each, folds)) == len(folds)]
        raise Interrupted(_combined(trainer, learners, trend, folds, whole)) from None
    return _combined(trainer, learners, trend, folds, whole)


def _folds(data: TrainingData, rng: RandomState) -> list[Fold]:
    """Return those on which every learner is tried."""
    if len(data.whole_fold().val_idx):
        return [data.whole_fold() for _ in range(2 if data.n_rows <= MOST_FOR_FOLDS else 1)]
    if data.n_rows > MOST_FOR_FOLDS or data.is_sample:
        return [data.holdout(HELD_OUT_OF_MANY / data.n_rows, rng)]
    folds = [] if _needs_every_row(data) else data.splitter.folds(N_FOLDS, rng)
    if data.splitter.given:
        return folds
    if data.splitter.order is not None:  # the latest first; the earliest has too little to learn from
        folds = folds[:0:-1] or folds
    count = max(
        2, math.ceil(N_FOLDS * ENOUGH_HELD_OUT / (10 * data.n_rarest or data.splitter.units.max() + 1))
    )
    return folds[:count] or [data.whole_fold()]


def _needs_every_row(data: TrainingData) -> bool:
    """A very small table does. So does a whole truth table, such as parity's: no row predicts another."""
    if len(matrix := data.matrix[: data.n_training]) < FEWEST_ROWS_FOR_FOLDS:
        return True
    if data.is_regression or len(matrix) != 2 ** matrix.shape[1]:
        return False
    return all(len(np.unique(x)) == 2 for x in matrix.T) and len(np.unique(matrix, axis=0)) == len(matrix)


def _second_round_size(data: TrainingData) -> int:
    is_stale = data.splitter.order is not None  # the first round has not seen the latest rows
    if _needs_every_row(data) or (data.n_rows > MOST_FOR_TWO_ROUNDS and not is_stale):
        return 0
    return SECOND_ROUND if data.n_rows <= MOST_FOR_FOLDS else SECOND_ROUND_FOR_MANY


def _second_round(learner: BaseLearner, best_epochs: list[int], whole: Fold, count: int) -> list[MemberSpec]:
    """With no rows left to stop by, shorten the schedule to learn as much as the folds had at their best."""
    epochs = learner.params.epochs
    if learner.params.learning_rate:
        best = np.array(best_epochs) / epochs
        area = np.mean(best * (2 - best))  # under a falling rate
        return [MemberSpec(learner, whole, math.ceil(epochs * area))] * count
    if learner.is_linear:
        return [MemberSpec(learner, whole)] * min(count, 1)
    # Where the Bayesian learner leads, there is little noise, and its error goes on falling.
    epochs *= BAYESIAN_STRETCH if count >= MOST_BAYESIAN else 1
    return [MemberSpec(learner, whole, epochs)] * min(count, MOST_BAYESIAN)


def _weigh(
    trainer: Trainer, learners: Sequence[BaseLearner], folds: Sequence[Fold]
) -> tuple[Array, Array, Array]:
    """Return the scored rows, the ensemble's outputs on them, and its weights, (learners, targets)."""
    data, rows = trainer.data, np.concatenate([fold.score_idx for fold in folds])
    scored, place, times = np.unique(rows, return_inverse=True, return_counts=True)
    outputs = np.zeros((len(learners), len(scored), data.n_outputs))
    for total, learner in zip(outputs, learners, strict=True):
        np.add.at(total, place, np.concatenate([trainer.outputs[n] for n in trainer.trained(learner, folds)]))
    outputs /= times[:, None]  # a row that several folds held out gets their mean
    units = data.units(scored)

    def shares_on(rows: Array) -> Array:
        weight = None if data.weight is None else data.weight[scored[rows]]
        n_units = len(np.unique(units[rows]))
        if data.n_rarest:
            truth, (target,) = data.Y[scored[rows], 0], data.targets
            given = np.array([target.decode(own[rows])[np.arange(len(truth)), truth] for own in outputs])
            return mixture_weights(given, np.ones(len(truth)) if weight is None else weight)[:, None]
        parts = (
            np.split(each, len(data.targets), axis=-1)
            for each in (outputs[:, rows], data.as_outputs(scored[rows]))
        )
        return np.column_stack(
            [
                weights_under(data.targets[0].loss, own, Y, weight, n_units)
                for own, Y in zip(*parts, strict=True)
            ]
        )

    shares = shares_on(np.arange(len(scored)))
    blended = (outputs * shares[:, None, :]).sum(axis=0)
    # Weights that were fitted to a few rows flatter them.
    if FEWEST_ROWS_FOR_FOLDS <= len(np.unique(units)) < FEW_UNITS:
        fold_of = np.unique(units, return_inverse=True)[1] % N_FOLDS
        for own in (fold_of == number for number in range(N_FOLDS)):
            blended[own] = (outputs[:, own] * shares_on(~own)[:, None, :]).sum(axis=0)
    return scored, blended, shares


def _combined(
    trainer: Trainer,
    learners: Sequence[BaseLearner],
    trend: BaseLearner,
    folds: Sequence[Fold],
    whole: Fold,
) -> Trained:
    data, specs, networks = trainer.data, trainer.specs, trainer.networks
    scored, outputs, shares = _weigh(trainer, learners, folds)
    weights: dict[int, Array] = {}  # by member: one a target
    for learner, share in zip(learners, shares, strict=True):
        # Without held-out rows to score it, a network that was cut short cannot be trusted with its votes.
        second = [
            n for n in trainer.trained(learner, [whole]) if networks[n].record["stop_reason"] != "interrupted"
        ]
        votes = dict.fromkeys(second, SECOND_ROUND_VOTES)
        # The folds would only dilute a line through all the rows, networks that trained for longer, or
        # networks that know the latest rows.
        if not any(
            learner.is_linear
            or data.splitter.order is not None
            or (specs[n].epochs or 0) > learner.params.epochs
            for n in second
        ):
            votes |= dict.fromkeys(trainer.trained(learner, folds), 1.0)
        weights |= {number: share * vote / sum(votes.values()) for number, vote in votes.items()}
    for number in trainer.trained(trend, [*folds, whole]):
        above = [
            w for n, w in weights.items() if specs[n].learner.on_trend and specs[n].fold is specs[number].fold
        ]
        weights[number] = sum(above, np.zeros(len(data.targets)))
    is_linear = (
        bool(trainer.trends)
        and not data.targets[0].variance_power
        and _is_nearly_linear(trainer, learners[0], folds, scored, outputs)
    )
    members = []
    for number, weight in weights.items():
        member = networks[number]._replace(blend=weight.tolist())
        if is_linear and specs[number].learner.is_linear:
            member = member._replace(features=straightened(member.features))
        members += [member] * bool(weight.any())
    is_calibrated = data.n_rarest and shares[0].all() and not shares[1:].any()  # as logistic regression is
    n_held_out = len(scored) if len(folds[0].val_idx) and not is_calibrated else 0
    return members, data.calibrated(scored[:n_held_out], outputs[:n_held_out])


def _is_nearly_linear(
    trainer: Trainer, linear: BaseLearner, folds: Sequence[Fold], scored: Array, outputs: Array
) -> bool:
    """Whether a line fits about as well as the ensemble. Only then is it followed to any distance."""
    Y, members = trainer.data.Y, trainer.trained(linear, folds)
    misses = np.concatenate([trainer.outputs[n] - Y[trainer.specs[n].fold.score_idx] for n in members])
    own, best = ((errors**2).mean(axis=0) for errors in (misses, outputs - Y[scored]))
    return bool((own <= np.maximum(1.1 * best, 0.01)).all())
