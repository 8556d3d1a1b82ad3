"""Choosing a link and a loss for a quantity that cannot be negative, by a small network's held-out errors."""

from dataclasses import replace

import numpy as np
from numpy.random import RandomState

from bpnn.solvers.blas import one_blas_thread
from bpnn.support.arrays import Array
from bpnn.tabular.additive import some_rows
from bpnn.tabular.ensemble.base_learners import pilot_learner, trend_learner
from bpnn.tabular.ensemble.members import MemberSpec, Trainer
from bpnn.tabular.network_fit import FitContext
from bpnn.tabular.splitter import Fold
from bpnn.tabular.targets import RegressionTarget
from bpnn.tabular.training_data import TrainingData

FEWEST_ROWS, MOST_ROWS, MOST_TARGETS = 30, 6000, 8
LEAST_SPREAD, LEAST_SKEW = 0.3, 0.5  # below these, a logarithm is nearly a straight line or does harm
MANY_ZEROS = 0.05  # a share of the rows
PILOT_TIME = 0.03  # each one's share of a time limit


@one_blas_thread()
def with_best_links(
    data: TrainingData, lows: dict[str, float], context: FitContext
) -> list[RegressionTarget]:
    """`lows` has each target's least value in all the rows."""
    targets = [target for target in data.targets if isinstance(target, RegressionTarget)]
    if data.n_training < FEWEST_ROWS or len(targets) > MOST_TARGETS:
        return targets
    # The pilots draw their own random numbers, so that the ensemble is the same if nothing is changed.
    rng, n_rows = RandomState(context.settings.seed), data.n_training
    rows = np.r_[some_rows(n_rows, MOST_ROWS), n_rows + some_rows(len(data.Y) - n_rows, MOST_ROWS)]
    sample = replace(
        data.take(rows),
        n_training=min(n_rows, MOST_ROWS),
        splitter=data.splitter.take(rows[:MOST_ROWS][:n_rows]),
    )
    folds = [sample.whole_fold()] if len(data.Y) > n_rows else sample.splitter.folds(3, rng)
    for index, target in enumerate(targets if folds else ()):
        y = sample.values[:, index]
        if lows[target.name] < 0 or not y.any():
            continue
        z = y / y.max() / (y / y.max()).mean() - 1
        if z.std() < LEAST_SPREAD or (z**3).mean() < LEAST_SKEW * z.std() ** 3:
            continue
        names = [
            "tweedie" if (y % 1).any() or y.mean() > 1e4 else "poisson",
            *["log"] * (lows[target.name] > 0),
        ]
        tried = [
            target,
            *(target.with_loss(name, data.values[:n_rows, index], lows[target.name]) for name in names),
        ]
        errors = [
            _errors(sample.with_targets([each]), folds, rng, context.part(PILOT_TIME)) for each in tried
        ]
        targets[index] = tried[_best(errors, (y == 0).mean() > MANY_ZEROS)]
    return targets


def _errors(data: TrainingData, folds: list[Fold], rng: RandomState, context: FitContext) -> Array:
    """Return each held-out row's squared error, and its Tweedie deviance, which weighs small values more."""
    trainer, pilot, (target,) = Trainer(data, rng), pilot_learner(data), data.targets
    trainer.fit_trends(trend_learner(data), folds, replace(context, progress=None))
    trainer.fit([MemberSpec(pilot, fold) for fold in folds], replace(context, progress=None))
    rows = np.concatenate([fold.val_idx for fold in folds])
    weight = np.ones(len(rows)) if data.weight is None else data.weight[rows]
    mean = np.average(data.values[rows, 0], weights=weight) or 1.0
    outputs = np.concatenate([trainer.outputs[n] for n in trainer.trained(pilot, folds)])
    assert isinstance(target, RegressionTarget)
    predicted = target.with_mean(outputs, data.values[rows, 0], weight).decode(outputs) / mean
    y, root = data.values[rows, 0] / mean, np.sqrt(np.maximum(predicted, 0.01))
    return weight * np.array([(y - predicted) ** 2, (np.sqrt(y) - root) ** 2 / root])


def _best(errors: list[Array], has_zeros: bool) -> int:
    """Take the least errors, among those whose squared error is as good as the first's, within chance.

    Where many values are 0, the first's floor would bias its totals, so it must win beyond doubt.
    """
    extra = [own[0] - errors[0][0] for own in errors]
    doubt = 2.5 if has_zeros else 1.0  # standard errors
    allowed = [j for j, own in enumerate(extra) if own.mean() <= doubt * own.std() / np.sqrt(len(own))]
    return allowed[-1] if has_zeros else min(allowed, key=lambda j: np.prod(errors[j].mean(axis=1)))
