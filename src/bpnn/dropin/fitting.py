"""One call of `fit` or `partial_fit`: from an estimator's settings to the shared training loop."""

import copy
import math
import pickle
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import RandomState

from bpnn.dropin.carried import Memory, fingerprint
from bpnn.dropin.record import Record
from bpnn.dropin.validation import draw_split
from bpnn.dropin.weights import Link, draw_parameters
from bpnn.engines import make_engine
from bpnn.engines.interface import AnyRows, Rows
from bpnn.engines.perceptron import Perceptron
from bpnn.errors import DataError
from bpnn.nn import optimizers
from bpnn.solvers import FULL_BATCH_SOLVERS, Fit, Solver, full_batch_solver
from bpnn.solvers.descent import GradientDescent
from bpnn.solvers.monitor import Best, Limits, Monitor
from bpnn.solvers.objective import Objective
from bpnn.support.arrays import Array
from bpnn.training.checkpoints import CheckpointManager
from bpnn.training.loop import train
from bpnn.training.restarts import restarts as best_of_starts

AUTO_BATCH_SIZE = 200
BRIEF_WORK = 10**8  # rows × weights × epochs: some milliseconds, against 0.3 to borrow a generator
LOWEST_ADAPTIVE_RATE = 1e-6
GRADIENT_PER_TOL = 1e-7 / 1e-4  # the default tol gives MATLAB's least gradient


class Call:
    """Construction may refuse the data, and trains nothing. `run` then trains the estimator in place."""

    def __init__(
        self,
        model: Any,
        rows: AnyRows,
        held: Rows | None,
        rng: RandomState,
        partial: bool,
        checkpoints: CheckpointManager | None,
        digest: str | None,
    ) -> None:
        """Rows from Dask come with a `digest`, checked and already apart from any validation rows."""
        self.model, self.rng, self.partial, self.checkpoints = model, rng, partial, checkpoints
        self.link: Link = model._link
        self.memory: Memory = model._memory
        self.descends = model.solver not in FULL_BATCH_SOLVERS
        if digest is None:
            assert isinstance(rows, Rows)
            rows, held = (rows, held) if partial else self._divide(rows, held)
            _check_weights(rows := _row_by_row(rows), "training", model.solver)
        elif (data := fingerprint(held or rows.sample, None, digest)) != self.memory.data:
            self._start_on(data, None)
        self.rows, self.held = rows, held and _row_by_row(held)
        if self.held is not None:
            _check_weights(self.held, "validation", "")
            if len(self.held.Y) < 2:
                raise DataError("The validation set is too small: X_val has 1 row, and a score needs 2.")
        self.n_rows = self.rows.n_rows
        self.batch_size = self._batch_size() if self.descends else self.n_rows
        self._recall()

    def _divide(self, rows: Rows, held: Rows | None) -> tuple[Rows, Rows | None]:
        """Return training and validation rows, and forget the progress made on any others."""
        model, memory = self.model, self.memory
        fraction = float(model.validation_fraction) if model.early_stopping and held is None else None
        data = fingerprint(rows, held, fraction)
        if data != memory.data or (fraction is not None and memory.split is None):
            split = None if fraction is None else draw_split(rows, fraction, model._stratifies, self.rng)
            self._start_on(data, split)
        return (
            (rows, held) if memory.split is None else (rows.take(memory.split[0]), rows.take(memory.split[1]))
        )

    def _start_on(self, data: int, split: tuple[Array, Array] | None) -> None:
        memory = self.memory
        memory.data, memory.split, memory.best, memory.first_rate = data, split, Best(), 0.0

    def _batch_size(self) -> int:
        size = self.model.batch_size
        if size == "auto":
            return min(AUTO_BATCH_SIZE, self.n_rows)
        if size > self.n_rows:
            message = f"batch_size={size} exceeds the {self.n_rows} training rows, so it is clipped to them."
            warnings.warn(message, UserWarning, stacklevel=6)
        return min(int(size), self.n_rows)

    def _recall(self) -> None:
        """Drop whatever the last call left that does not apply to this one."""
        memory, parameters = self.memory, self.link.perceptron.parameters
        if self.model.solver != memory.solver:
            memory.solver, memory.descent, memory.best.stalls = self.model.solver, None, 0
        state = memory.descent.state if memory.descent else ()
        if state and (state[0].shape, state[0].dtype) != (parameters.shape, parameters.dtype):
            memory.descent = None
        if self.partial:
            memory.data = memory.split = None
            if memory.descent:
                memory.descent.order = None
        elif (measure := self._measure()) != memory.measure:
            memory.measure, memory.best, memory.first_rate = measure, Best(), 0.0
        if self.held is None:
            if memory.best.parameters is not None:
                memory.best = Best()
        elif not np.array_equal(memory.best.parameters, parameters):  # type: ignore[arg-type]
            memory.best = Best(parameters=parameters.copy())  # none yet, or the weights were edited since

    def _measure(self) -> object:
        """A best value says nothing about losses under another penalty, or scores under another loss."""
        return self.model._cost(self.rows.dtype), self.model.dropout

    def run(self, restarts: int) -> None:
        record = Record(self.model, self.n_rows if self.descends else 0, self.held is not None)
        shuffles = self.descends and self.model.shuffle
        rng, give_back = _borrow(self.rng) if shuffles and self._would_hold_up_others() else (self.rng, None)
        try:
            if restarts == 1:
                self._train(rng, record)
            else:
                self._train_several(rng, record, restarts)
        finally:
            if self.memory.descent:  # both belong to this call
                self.memory.descent.shuffler = self.memory.descent.schedule = None
            self.link.copy_out()
            record.update()
            if give_back:
                give_back()
        one_batch = isinstance(self.rows, Rows) and self.batch_size == self.n_rows
        if shuffles and one_batch and rng is not self.memory.seeded:
            # One batch needs no shuffle, but a shared generator must end where scikit-learn leaves it.
            order = np.arange(self.n_rows)
            for _ in range(self.model.n_iter_):
                rng.shuffle(order)
        record.conclude(self.partial)

    def _would_hold_up_others(self) -> bool:
        """Shuffling locks its generator, and other threads may be waiting for NumPy's global one."""
        if self.model.random_state is not None or self.partial or self.batch_size == self.n_rows:
            return False
        return self.n_rows * len(self.link.perceptron.parameters) * int(self.model.max_iter) > BRIEF_WORK

    def _train(self, rng: RandomState, record: Record) -> None:
        objective, solver, monitor = self._prepare(self.link.perceptron, self.memory, rng)
        if self.model.callback is not None:
            monitor.callback = lambda _: self._call_back(record)
        if self.model.verbose:
            monitor.progress = lambda _: record.update()
        record.monitor = monitor
        train(objective, solver, monitor)

    def _call_back(self, record: Record) -> object:
        """Show the callback an estimator that is up to date, and take up its edits of the weights."""
        model, perceptron = self.model, self.link.perceptron
        self.link.copy_out()
        record.update()
        stop = model.callback(model)
        if (link := model._current()) is not self.link:
            perceptron.parameters[:] = link.perceptron.parameters
            self.link = model._link = Link.owning(model, perceptron)
        return stop

    def _train_several(self, rng: RandomState, record: Record, count: int) -> None:
        """The first start is the one that a plain fit makes, so more starts never do worse."""
        architecture, parameters = self.link.perceptron.architecture, self.link.perceptron.parameters
        seeds = copy.deepcopy(rng).randint(2**32, size=count, dtype=np.uint32)

        def prepare(number: int) -> Fit:
            own_rng, start = rng, parameters
            if number:
                own_rng = RandomState(seeds[number])
                start = draw_parameters(architecture.sizes, self.model.activation, own_rng, start.dtype)
            memory = Memory(best=Best(parameters=None if self.held is None else start.copy()))
            return Fit(*self._prepare(Perceptron(architecture, start, n_jobs=1), memory, own_rng))

        at_once = make_engine(self.model.device, self.link.perceptron.n_jobs).fits_at_once
        _, solver, record.monitor = best_of_starts(prepare, count, at_once, into=parameters)
        self.memory.best, self.memory.first_rate = record.monitor.best, self.model.learning_rate_init
        self.memory.descent = solver if isinstance(solver, GradientDescent) else None

    def _prepare(
        self, perceptron: Perceptron, memory: Memory, rng: RandomState
    ) -> tuple[Objective, Solver, Monitor]:
        model, held = self.model, self.held
        cost = model._cost(perceptron.parameters.dtype)
        objective = Objective(perceptron.engine_on(model.device), perceptron.architecture, cost, self.rows)
        limits = Limits(
            1 if self.partial else int(model.max_iter),
            max_time=None if self.partial else model.max_time,
            # Without validation rows, a full-batch solver goes by its own test of convergence.
            patience=model.n_iter_no_change + 1 if self.descends or held is not None else math.inf,
            tolerance=float(model.tol),
        )
        validate = None if held is None else _Validator(perceptron, held, model._scorer(held))
        checkpointer = self.checkpoints.next() if self.checkpoints else None
        monitor = Monitor(
            perceptron.parameters, limits, validate=validate, best=memory.best, checkpointer=checkpointer
        )
        if self.descends:
            return objective, self._descent(memory, rng), monitor
        min_gradient = model.tol if model.solver == "lbfgs" else model.tol * GRADIENT_PER_TOL
        solver = full_batch_solver(model.solver, min_gradient=min_gradient, max_evaluations=model.max_fun)
        return objective, solver, monitor

    def _descent(self, memory: Memory, rng: RandomState) -> GradientDescent:
        model, rate = self.model, float(self.model.learning_rate_init)
        if model.solver == "adam":
            rule, plan = optimizers.adam(model.beta_1, model.beta_2, model.epsilon), "constant"
        else:
            rule, plan = optimizers.sgd(model.momentum, model.nesterovs_momentum), model.learning_rate
        descent = memory.descent = memory.descent or GradientDescent(rule, rate)
        if plan != "adaptive" or rate != memory.first_rate:
            descent.learning_rate = memory.first_rate = rate
        if model.dropout and not descent.dropout:
            descent.dropout_seed = int(rng.randint(2**32, dtype=np.uint32))
        descent.rule, descent.batch_size, descent.dropout = rule, self.batch_size, float(model.dropout)
        descent.bf16 = bool(model.precision)
        descent.shuffler = rng if model.shuffle else None
        descent.lowest_rate = LOWEST_ADAPTIVE_RATE if plan == "adaptive" else None
        if plan == "invscaling":
            rows_seen, n_rows, power = model.t_, self.n_rows, float(model.power_t)
            descent.schedule = lambda epochs: (rows_seen + 1.0 + float(n_rows) * np.floor(epochs)) ** -power
        return descent


@dataclass
class _Validator:
    """The monitor takes lower for better."""

    perceptron: Perceptron
    held: Rows
    score: Callable[[Array], float]

    def __call__(self, parameters: Array) -> float:
        if parameters is not self.perceptron.parameters:  # they part when a fit is sent to a cluster
            self.perceptron.parameters[:] = parameters
        return -self.score(self.perceptron.forward(self.held.X))


def _row_by_row(rows: Rows) -> Rows:
    """Lay X out once for all restarts and scores, and after any split, which has copied it already."""
    return rows._replace(X=np.ascontiguousarray(rows.X)) if isinstance(rows.X, np.ndarray) else rows


def _check_weights(rows: Rows, role: str, solver: str) -> None:
    if rows.weight is None:
        return
    if rows.total_weight == 0:
        raise DataError(
            f"The sample weights of the {role} rows are all zero, or sum to zero. Give some weight."
        )
    if solver in ("lm", "br") and rows.weight.min() < 0:
        raise DataError(f"solver={solver!r} cannot use negative sample weights. Remove them, or use lbfgs.")


def _borrow(shared: RandomState) -> tuple[RandomState, Callable[[], None]]:
    """Return a private copy, and a function that moves the shared generator on to where the copy got."""
    taken = pickle.dumps(shared)
    private = pickle.loads(taken)

    def give_back() -> None:
        # If someone else has drawn meanwhile, setting the state could make their numbers come again.
        if pickle.dumps(shared) == taken:
            shared.set_state(private.get_state(legacy=False))

    return private, give_back
