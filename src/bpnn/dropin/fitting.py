"""One call of `fit` or `partial_fit`: from an estimator's settings to the shared training loop."""

import copy
import math
import pickle
import warnings
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.random import RandomState

from bpnn.dropin.record import Record
from bpnn.dropin.warm_start import WarmStartState
from bpnn.dropin.weights import WeightBinding, draw_parameters
from bpnn.engines.interface import AnyRows, Rows
from bpnn.errors import DataError
from bpnn.nn import optimizers
from bpnn.solvers import FULL_BATCH_SOLVERS, Solver, full_batch_solver
from bpnn.solvers.descent import GradientDescent
from bpnn.solvers.monitor import Best, History, Limits, Monitor
from bpnn.solvers.objective import Cost
from bpnn.support.arrays import Array, digest
from bpnn.support.files import PathLike
from bpnn.training.builder import FitBuilder, Scorer
from bpnn.training.checkpoints import CheckpointManager, Identity, checkpointing

AUTO_BATCH_SIZE = 200
WITHOUT_EFFECT = ("verbose", "callback", "n_jobs", "warm_start")  # on what a checkpoint holds
BRIEF_WORK = 10**8  # rows × weights × epochs: some milliseconds, against 0.3 to borrow a generator
LOWEST_ADAPTIVE_RATE = 1e-6
GRADIENT_PER_TOL = 1e-7 / 1e-4  # the default tol gives MATLAB's least gradient


@dataclass
class FitRun:
    """Construction may refuse the data, and trains nothing. `run` then trains the estimator in place."""

    model: Any  # only for its public settings and fitted attributes
    binding: WeightBinding
    state: WarmStartState
    rows: AnyRows
    validation: Rows | None
    cost: Cost
    make_scorer: Callable[[Rows], Scorer]
    rng: RandomState
    partial: bool
    checkpoints: CheckpointManager | None

    def __post_init__(self) -> None:
        if isinstance(self.rows, Rows):
            self.rows = _checked(self.rows, "training", self.model.solver)
        if self.validation is not None:
            self.validation = _checked(self.validation, "validation", "")
            if len(self.validation.Y) < 2:
                raise DataError("The validation set is too small: X_val has 1 row, and a score needs 2.")
        self.descends, self.n_rows = self.model.solver not in FULL_BATCH_SOLVERS, self.rows.n_rows
        self.batch_size = self._batch_size() if self.descends else self.n_rows
        self._drop_stale_state()

    def _batch_size(self) -> int:
        size = self.model.batch_size
        if size == "auto":
            return min(AUTO_BATCH_SIZE, self.n_rows)
        if size > self.n_rows:
            message = f"batch_size={size} exceeds the {self.n_rows} training rows, so it is clipped to them."
            warnings.warn(message, UserWarning, stacklevel=7)
        return min(int(size), self.n_rows)

    def _drop_stale_state(self) -> None:
        """Drop whatever the last call left that does not apply to this one."""
        state, parameters = self.state, self.binding.perceptron.parameters
        if self.model.solver != state.solver:
            state.solver, state.descent, state.best.stalls = self.model.solver, None, 0
        moments = state.descent.state if state.descent else ()
        if moments and (moments[0].shape, moments[0].dtype) != (parameters.shape, parameters.dtype):
            state.descent = None
        if self.partial:
            state.data = state.split = None
            if state.descent:
                state.descent.order = None
        elif (measure := (self.cost, self.model.dropout)) != state.measure:
            state.measure, state.best, state.first_rate = measure, Best(), 0.0
        if self.validation is None:
            if state.best.parameters is not None:
                state.best = Best()
        elif not np.array_equal(state.best.parameters, parameters):  # type: ignore[arg-type]
            state.best = Best(parameters=parameters.copy())  # none yet, or the weights were edited since

    def run(self, restarts: int, rebind: Callable[[WeightBinding], WeightBinding]) -> None:
        """`rebind` takes up a callback's edits of the weights."""
        record = Record(self.model, self.n_rows if self.descends else 0, self.validation is not None)
        shuffles = self.descends and self.model.shuffle
        rng, give_back = _borrow(self.rng) if shuffles and self._would_block_others() else (self.rng, None)
        try:
            self._train(rng, record, restarts, rebind)
        finally:
            if self.state.descent:  # both belong to this call
                self.state.descent.shuffler = self.state.descent.schedule = None
            self.binding.copy_out()
            record.update()
            if give_back:
                give_back()
        one_batch = isinstance(self.rows, Rows) and self.batch_size == self.n_rows
        if shuffles and one_batch and rng is not self.state.seeded:
            # One batch needs no shuffle, but a shared generator must end where scikit-learn leaves it.
            order = np.arange(self.n_rows)
            for _ in range(self.model.n_iter_):
                rng.shuffle(order)
        record.conclude(self.partial, self.state)

    def _would_block_others(self) -> bool:
        """Shuffling locks its generator, and other threads may be waiting for NumPy's global one."""
        if self.model.random_state is not None or self.partial or self.batch_size == self.n_rows:
            return False
        return self.n_rows * len(self.binding.perceptron.parameters) * int(self.model.max_iter) > BRIEF_WORK

    def _train(
        self,
        rng: RandomState,
        record: Record,
        restarts: int,
        rebind: Callable[[WeightBinding], WeightBinding],
    ) -> None:
        """The first start is the one that a plain fit makes, so more starts never do worse."""
        model, network, validation = self.model, self.binding.perceptron, self.validation
        seeds = copy.deepcopy(rng).randint(2**32, size=restarts, dtype=np.uint32) if restarts > 1 else ()

        def draw(number: int) -> Array:
            nonlocal rng
            rng = RandomState(seeds[number])
            return draw_parameters(network.architecture.sizes, model.activation, rng, self.rows.dtype)

        def make_solver(monitor: Monitor) -> Solver:
            if restarts == 1:
                record.monitor, state = monitor, self.state
            else:
                state = WarmStartState(best=Best(parameters=validation and monitor.parameters.copy()))
            monitor.best = state.best
            if self.descends:
                return self._descent(state, rng)
            min_gradient = model.tol if model.solver == "lbfgs" else model.tol * GRADIENT_PER_TOL
            return full_batch_solver(model.solver, min_gradient=min_gradient, max_evaluations=model.max_fun)

        def call_back(_: History) -> object:
            self.binding.copy_out()
            record.update()
            stop = model.callback(model)
            self.binding = rebind(self.binding)
            return stop

        limits = Limits(
            1 if self.partial else int(model.max_iter),
            max_time=None if self.partial else model.max_time,
            # Without validation rows, a full-batch solver goes by its own test of convergence.
            patience=model.n_iter_no_change + 1 if self.descends or validation else math.inf,
            tolerance=float(model.tol),
        )
        score = validation and self.make_scorer(validation)
        builder = FitBuilder(self.cost, self.rows, limits, validation, score, model.device, self.checkpoints)
        if model.callback is not None:
            builder = builder._replace(callback=call_back)
        if model.verbose:
            builder = builder._replace(progress=lambda _: record.update())
        _, solver, record.monitor = builder.train(network, make_solver, restarts, draw)
        if restarts > 1:
            self.state.best, self.state.first_rate = record.monitor.best, model.learning_rate_init
            self.state.descent = solver if isinstance(solver, GradientDescent) else None

    def _descent(self, state: WarmStartState, rng: RandomState) -> GradientDescent:
        model, rate = self.model, float(self.model.learning_rate_init)
        if model.solver == "adam":
            optimizer, plan = optimizers.adam(model.beta_1, model.beta_2, model.epsilon), "constant"
        else:
            optimizer, plan = optimizers.sgd(model.momentum, model.nesterovs_momentum), model.learning_rate
        descent = state.descent = state.descent or GradientDescent(optimizer, rate)
        if plan != "adaptive" or rate != state.first_rate:
            descent.learning_rate = state.first_rate = rate
        if model.dropout and not descent.dropout:
            descent.dropout_seed = int(rng.randint(2**32, dtype=np.uint32))
        descent.optimizer, descent.batch_size = optimizer, self.batch_size
        descent.dropout, descent.bf16 = float(model.dropout), bool(model.precision)
        descent.shuffler = rng if model.shuffle else None
        descent.lowest_rate = LOWEST_ADAPTIVE_RATE if plan == "adaptive" else None
        if plan == "invscaling":
            rows_seen, n_rows, power = model.t_, self.n_rows, float(model.power_t)
            descent.schedule = lambda epochs: (rows_seen + 1.0 + float(n_rows) * np.floor(epochs)) ** -power
        return descent


def _checked(rows: Rows, role: str, solver: str) -> Rows:
    """Also lay X out once for all restarts and scores, and after any split, which has copied it already."""
    if rows.weight is not None and rows.total_weight == 0:
        raise DataError(
            f"The sample weights of the {role} rows are all zero, or sum to zero. Give some weight."
        )
    if rows.weight is not None and solver in ("lm", "br") and rows.weight.min() < 0:
        raise DataError(f"solver={solver!r} cannot use negative sample weights. Remove them, or use lbfgs.")
    return rows._replace(X=np.ascontiguousarray(rows.X)) if isinstance(rows.X, np.ndarray) else rows


def _borrow(shared: RandomState) -> tuple[RandomState, Callable[[], None]]:
    """Return a private copy, and a function that moves the shared generator on to where the copy got."""
    taken = pickle.dumps(shared)
    private = pickle.loads(taken)

    def give_back() -> None:
        # If someone else has drawn meanwhile, setting the state could make their numbers come again.
        if pickle.dumps(shared) == taken:
            shared.set_state(private.get_state(legacy=False))

    return private, give_back


class Checkpointing(ExitStack):
    """Opens the checkpoint once the data has been read, and holds it to the end of the fit."""

    def __init__(self, path: PathLike, resume: bool) -> None:
        super().__init__()
        self.path, self.folder, self.resume = path, Path(path).resolve(), resume

    def open(
        self, model: Any, rows: AnyRows | str, validation: Rows | None, rng: RandomState, start: Array | None
    ) -> CheckpointManager:
        """Also put `rng` where the first run's was, since it may have no seed.

        `rows` may be a digest. `start` has the weights of a warm start.
        """
        settings = {name: value for name, value in model.get_params().items() if name not in WITHOUT_EFFECT}
        settings["the estimator"] = type(model).__name__
        if isinstance(model.random_state, RandomState):
            settings["random_state"] = f"a RandomState on {rng.get_state(legacy=False)['bit_generator']}"
        data = {
            name + suffix: digest(array)
            for suffix, part in (("", rows if isinstance(rows, Rows) else None), ("_val", validation))
            for name, array in zip(("X", "y", "sample_weight"), part or (), strict=False)
        }
        if isinstance(rows, str):
            data["X or y"] = rows
        if start is not None:
            data["the starting weights"] = digest(start)
        identity = Identity(data, settings, model.n_jobs)
        drawn = {"generator": rng.get_state(legacy=False)}
        checkpoint = self.enter_context(checkpointing(self.path, self.resume, identity, drawn))
        rng.set_state(checkpoint.drawn["generator"])
        return checkpoint.manager()
