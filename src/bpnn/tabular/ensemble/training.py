"""Training the blend: try every kind on folds, weight them, then train more of the good ones on all rows."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.random import RandomState

from bpnn.solvers.blas import one_blas_thread
from bpnn.support.arrays import Array
from bpnn.tabular.best_so_far import Draft
from bpnn.tabular.ensemble.base_learners import Kind, choose_kinds, trend_kind
from bpnn.tabular.ensemble.encodings import straightened
from bpnn.tabular.ensemble.members import Done, Job, Trainer
from bpnn.tabular.ensemble.splits import Split, choose_splits, further_networks, whole_split
from bpnn.tabular.ensemble.weights import blend_weights
from bpnn.tabular.full_dataset import Bulk
from bpnn.tabular.problem import Problem, Solution, Trained
from bpnn.tabular.runs import Budget

TREND_TIME = 0.1  # its share of a time limit
LEAST_SECONDS = 0.02  # for a network, on average; under a tighter limit, fewer folds are used
MOST_BAYESIAN = 4  # in the second round; they are slow
BAYESIAN_ENCORE = 3  # times the epochs
WHOLE_VOTES = 2.0  # within a kind, a network of the second round counts as this many of the first


@one_blas_thread()  # for the whole blend, or its helpers would spin in each gap between two solvers
def fit_blend(
    problem: Problem, rng: RandomState, budget: Budget, draft: Draft[Solution], bulk: Bulk | None = None
) -> Solution:
    kinds, folds, whole = choose_kinds(problem), choose_splits(problem, rng), whole_split(problem)
    if seconds := budget.seconds():  # it is better to learn on one fold than to rush through five
        affordable = seconds * budget.engine.fits_at_once / (len(kinds) * LEAST_SECONDS)
        folds = folds[: max(1, int(affordable))]
    trainer, started = Trainer(problem, rng, bulk), budget.now()
    draft.maker = lambda: _blended(problem, kinds, folds, trainer.so_far())
    if any(kind.on_trend for kind in kinds):
        trainer.fit_trends(trend_kind(problem), [*folds, whole], budget.part(TREND_TIME))
    tried = trainer.fit([Job(kind, fold) for kind in kinds for fold in folds], budget)

    if (budget.seconds() or math.inf) > budget.now() - started:  # rushed networks would do harm
        by_kind = [[done for done in tried if done.job.kind is kind] for kind in kinds]
        counts = further_networks(problem) * _weigh(problem, folds, by_kind)[2].mean(axis=1)
        jobs = [job for own, n in zip(by_kind, counts, strict=True) for job in _again(own, whole, round(n))]
        trainer.fit(jobs, budget)
    solution = draft.make()
    assert solution
    return solution


def _blended(
    problem: Problem, kinds: Sequence[Kind], folds: Sequence[Split], every: Sequence[Done]
) -> Solution | None:
    """After an interrupt, use the folds that the first kind has reached, and the kinds on all of those."""
    trends = [done for done in every if done.job.kind not in kinds]
    # Without held-out rows to judge it, a network that was cut short cannot be trusted with its votes.
    further = [d for d in every if d.job.split not in folds and d.record["stop_reason"] != "interrupted"]
    folds = [done.job.split for done in every if done.job.kind is kinds[0] and done.job.split in folds]
    if not folds:
        return None
    by_kind = [
        [done for done in every if done.job.kind is kind and done.job.split in folds] for kind in kinds
    ]
    by_kind = [own for own in by_kind if len(own) == len(folds)]
    judged, blended, shares = _weigh(problem, folds, by_kind)

    members: list[tuple[Done, Array]] = []
    for own, share in zip(by_kind, shares, strict=True):
        kind = own[0].job.kind
        votes = [(done, WHOLE_VOTES) for done in further if done.job.kind is kind]
        # The folds would only dilute a line through all the rows, or networks that trained for longer.
        if not any(kind.is_linear or (done.job.epochs or 0) > kind.plan.epochs for done, _ in votes):
            votes += [(done, 1.0) for done in own]
        members += [(done, share * vote / sum(each for _, each in votes)) for done, vote in votes]
    for trend in trends:
        above = [w for done, w in members if done.job.kind.on_trend and done.job.split is trend.job.split]
        members.append((trend, sum(above, np.zeros(len(problem.targets)))))
    straight = bool(trends) and _is_a_plain_trend(problem, by_kind[0], judged, blended)
    trained = [
        Trained(
            network,
            straightened(kind.features) if straight and kind.is_linear else kind.features,
            weight.tolist(),
            record,
        )
        for ((kind, _, _), network, _, record), weight in members
        if weight.any()
    ]
    n_held = len(judged) if len(folds[0].held) else 0
    return Solution(trained, judged[:n_held], blended[:n_held])


def _weigh(problem: Problem, folds: Sequence[Split], by_kind: list[list[Done]]) -> tuple[Array, Array, Array]:
    """Return the rows that judge, the blend's outputs on them, and its weights, (kinds, targets)."""
    rows = np.concatenate([fold.judges for fold in folds])
    judged, place, times = np.unique(rows, return_inverse=True, return_counts=True)
    outputs = np.zeros((len(by_kind), len(judged), problem.n_outputs))
    for total, own in zip(outputs, by_kind, strict=True):
        np.add.at(total, place, np.concatenate([done.outputs for done in own]))
    outputs /= times[:, None]  # a row that several folds held out gets their mean
    errors = np.split(outputs - problem.as_outputs(judged), len(problem.targets), axis=2)
    weight = None if problem.weight is None else problem.weight[judged]
    shares = np.column_stack([blend_weights(own, weight) for own in errors])
    return judged, (outputs * shares[:, None, :]).sum(axis=0), shares


def _is_a_plain_trend(problem: Problem, linear: Sequence[Done], judged: Array, blended: Array) -> bool:
    """Whether a line fits about as well as the blend. Only then is it followed to any distance."""
    misses = np.concatenate([done.outputs - problem.Y[done.job.split.judges] for done in linear])
    own, best = ((errors**2).mean(axis=0) for errors in (misses, blended - problem.Y[judged]))
    return bool((own <= np.maximum(1.1 * best, 0.01)).all())


def _again(tried: Sequence[Done], whole: Split, count: int) -> list[Job]:
    """With no rows left to stop by, shorten the schedule to learn as much as the folds had at their best."""
    kind = tried[0].job.kind
    if kind.plan.learning_rate:
        best = np.array([done.record["best_epoch"] for done in tried]) / kind.plan.epochs
        epochs = math.ceil(kind.plan.epochs * np.mean(best * (2 - best)))  # the area under a falling rate
        return [Job(kind, whole, epochs)] * count
    if kind.is_linear:
        return [Job(kind, whole)] * min(count, 1)
    # Where the Bayesian kind leads, there is little noise, and its error goes on falling.
    epochs = kind.plan.epochs * (BAYESIAN_ENCORE if count >= MOST_BAYESIAN else 1)
    return [Job(kind, whole, epochs)] * min(count, MOST_BAYESIAN)
