"""Training a list of the blend's networks side by side."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.random import RandomState

from bpnn.engines.interface import Rows
from bpnn.engines.perceptron import Perceptron
from bpnn.nn.initializers import draw_embedding, initialize
from bpnn.solvers import Fit
from bpnn.solvers.monitor import History, Monitor
from bpnn.storage.model_file import Description
from bpnn.support.arrays import Array
from bpnn.tabular.ensemble.base_learners import Kind
from bpnn.tabular.ensemble.gain_init import ROWS_FOR_SIFTING, sift
from bpnn.tabular.ensemble.member_targets import Lesson, Trend
from bpnn.tabular.ensemble.splits import Split
from bpnn.tabular.full_dataset import Bulk
from bpnn.tabular.problem import Problem
from bpnn.tabular.runs import Budget, prepare, record_of
from bpnn.training.executor import side_by_side
from bpnn.training.loop import snapshot, train

ROWS_FOR_BEST_EPOCH = 20  # fewer held-out rows would pick an epoch by chance, and flatter the kind
PATIENCE = 0.45  # a share of the epochs
MOST_SMOOTHED = 50_000_000  # rows · classes
QUIET_START = 0.1  # scales a deep network's last layer, so that it starts near the trend or the mean


class Job(NamedTuple):
    kind: Kind
    split: Split
    epochs: int | None = None  # in place of the kind's


class Done(NamedTuple):
    job: Job
    network: Perceptron
    outputs: Array  # on the split's judging rows, with any trend added
    record: Description


class Trainer:
    """Draws all random numbers in one thread and one order, so the number of cores changes nothing."""

    def __init__(self, problem: Problem, rng: RandomState, bulk: Bulk | None = None) -> None:
        self.problem, self.rng, self.bulk = problem, rng, bulk
        self.trends: dict[Split, tuple[Trend, Array]] = {}  # with its outputs on all the problem's rows
        # By their numbers among all the jobs so far. One that runs is listed with its judging rows' inputs.
        self.running: dict[int, tuple[Job, Monitor, Array]] = {}
        self.done: dict[int, Done] = {}

    def so_far(self) -> list[Done]:
        """Return the finished networks and the best of those under way, in the order of their jobs."""
        running, done = self.running.copy(), self.done.copy()
        for number, (job, monitor, X) in running.items():
            if number not in done and (taken := snapshot(monitor)):
                done[number] = self._done(job, *taken, X)
        return [done[number] for number in sorted(done)]

    def fit_trends(self, kind: Kind, splits: Sequence[Split], budget: Budget) -> None:
        fits = self.fit([Job(kind, split) for split in splits], budget)
        X = self.problem.rows(kind.features, kind.plan.dtype).X
        for split, done in zip(splits, fits, strict=True):
            outputs = done.network.forward(X)
            left = np.sqrt(((self.problem.Y - outputs)[split.kept] ** 2).mean(axis=0))
            self.trends[split] = Trend(done.network, kind.features, np.maximum(left, 1e-6)), outputs

    def fit(self, jobs: Sequence[Job], budget: Budget) -> list[Done]:
        """Jobs of one kind should be neighbours, since only one kind's inputs are kept."""
        workers, efforts = min(len(jobs), budget.engine.fits_at_once), [job.kind.effort for job in jobs]
        first = len(self.done)

        @lru_cache(maxsize=1)
        def rows_of(kind: Kind) -> Rows:
            return self.problem.rows(kind.features, kind.plan.dtype)

        def start(number: int) -> Fit:
            job, rows = jobs[number], rows_of(jobs[number].kind)
            share = min(1.0, workers * efforts[number] / sum(efforts[number:]))
            fit = self._prepare(job, rows, replace(budget.part(share), n_jobs=1))
            fit.monitor.history.details.update(network=number, networks=len(jobs))
            self.running[first + number] = job, fit.monitor, rows.X[job.split.judges]
            return fit

        def finish(number: int, fit: Fit, _: object) -> None:
            job, monitor, X = self.running[first + number]
            self.done[first + number] = self._done(job, monitor.parameters, monitor.history, X)
            del self.running[first + number]

        side_by_side(len(jobs), workers, start, lambda fit: train(*fit), finish)
        return [self.done[first + number] for number in range(len(jobs))]

    def _prepare(self, job: Job, rows: Rows, budget: Budget) -> Fit:
        problem, rng, kind, kept, held = self.problem, self.rng, job.kind, job.split.kept, job.split.held
        plan = kind.plan._replace(epochs=job.epochs or kind.plan.epochs)
        if len(kept) > kind.most_rows:
            kept = np.sort(rng.choice(kept, int(kind.most_rows), replace=False))
        trend, base = self.trends[job.split] if kind.on_trend else (None, None)
        n_labels = (len(kept) + problem.n_beyond) * problem.n_outputs
        smooths = bool(plan.learning_rate) and problem.output != "identity" and n_labels <= MOST_SMOOTHED
        lesson, validation = Lesson(kind.features, plan.dtype, trend, smooths), None
        taught = lesson.adapt(rows, problem, base)
        parameters = initialize(plan.start, plan.architecture, rng, plan.dtype)
        if plan.architecture.embedding:
            draw_embedding(plan.architecture, parameters, rng)
        if kind.sifts:
            some = kept[:: -(-len(kept) // ROWS_FOR_SIFTING)]
            sift(plan.architecture, parameters, rows.X[some], problem.as_outputs(some))
        if plan.learning_rate:
            plan.architecture.blocks(parameters)[-1][:] *= QUIET_START
            if len(held) >= ROWS_FOR_BEST_EPOCH:
                plan = plan._replace(patience=max(PATIENCE * plan.epochs, 10))
                validation = (rows if smooths else taught).take(held)
        if self.bulk and problem.n_beyond and kind.most_rows == math.inf:  # the sample is enough for the rest
            return prepare(
                plan, parameters, self.bulk.rows(problem, plan, lesson.rows_of, held), validation, rng, budget
            )
        return prepare(plan, parameters, taught.take(kept), validation, rng, budget)

    def _done(self, job: Job, parameters: Array, history: History, X: Array) -> Done:
        kind, network = job.kind, Perceptron(job.kind.plan.architecture, parameters)
        base: Array | float = 0.0
        if kind.on_trend:  # its outputs are stored in the target's scale
            trend, outputs = self.trends[job.split]
            network.architecture.blocks(network.parameters)[-1][:] *= trend.left
            base = outputs[job.split.judges]
        record = record_of(kind.plan, history, len(X) if history.validation else 0)
        record["details"] = {k: v for k, v in record["details"].items() if k == "effective_parameters"}
        return Done(job, network, network.forward(X) + base, {"kind": kind.name, **record})
