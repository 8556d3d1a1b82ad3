"""What the classifier and the regressor share: the course of a fit, and keeping the weights current."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from numpy.random import RandomState
from numpy.typing import DTypeLike
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from bpnn.dropin.fitting import Checkpointing, FitRun
from bpnn.dropin.inputs import in_dtype, not_finite, read_inputs, read_targets, read_weights
from bpnn.dropin.record import reset_training
from bpnn.dropin.settings import SharedSettings, check_settings, hidden_sizes
from bpnn.dropin.warm_start import WarmStartState, fingerprint
from bpnn.dropin.weights import WeightBinding, converted, describe, draw_parameters, signature
from bpnn.engines.interface import NotFiniteInput, Rows
from bpnn.engines.perceptron import Perceptron
from bpnn.errors import DataError, DivergenceError, SettingError
from bpnn.solvers import FULL_BATCH_SOLVERS
from bpnn.solvers.objective import Cost
from bpnn.support.arrays import Array, Inputs, is_dask
from bpnn.support.files import PathLike
from bpnn.training.builder import Scorer
from bpnn.training.checkpoints import check_resume
from bpnn.training.validation import check_n_jobs

BLOCK_OUTPUTS = 1 << 18  # activations held at a time on the way to labels


def learns_in_steps(model: Any) -> bool:
    if model.solver in FULL_BATCH_SOLVERS:
        raise AttributeError(
            f"partial_fit needs solver sgd or adam; {model.solver} works on all rows at once."
        )
    return True


class BaseMLP(SharedSettings, BaseEstimator):  # type: ignore[misc]
    _kind: ClassVar[str]  # its name in a model file
    _warm_start_state: WarmStartState
    _binding: WeightBinding | None = None
    _unfinished_checkpoint: Path | None = None  # of the last fit, if that began cold and was interrupted

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
        checkpoint: PathLike | None = None,
        resume: bool = False,
    ) -> Self:
        """Train on X, (rows, features), dense or sparse, and its targets y.

        A Dask array or DataFrame trains where its rows are.
        `X_val` and `y_val` turn early stopping on, and take the place of the rows it would hold back.
        `checkpoint` is a folder to keep the state of training in; `resume` goes on from any that is there.
        """
        if (X_val is None) != (y_val is None) or (X_val is None and sample_weight_val is not None):
            raise DataError("Validation rows need both X_val and y_val.")
        data = (X, y, sample_weight), None if X_val is None else (X_val, y_val, sample_weight_val)
        check_resume(checkpoint, resume)
        if checkpoint is None:
            return self._fit(*data)
        with Checkpointing(checkpoint, resume) as checkpointing:
            return self._fit(*data, checkpointing=checkpointing)

    def save(self, path: PathLike) -> None:
        """Write the fitted model to a file that `bpnn.load` opens without running any code from it."""
        from bpnn.dropin.storage import save

        save(self, path)

    def to_sklearn(self) -> Any:
        """Return scikit-learn's estimator of the same name, with copies of these weights."""
        from bpnn.dropin.conversion import to_sklearn

        return to_sklearn(self)

    @classmethod
    def from_sklearn(cls, model: Any) -> Self:
        """Return an estimator with the settings and weights of scikit-learn's fitted one."""
        from bpnn.dropin.conversion import from_sklearn

        return from_sklearn(cls, model)

    @classmethod
    def _restore(cls, description: dict[str, Any], arrays: dict[str, Array]) -> Self:
        from bpnn.dropin.storage import restore

        return restore(cls, description, arrays)

    def __sklearn_is_fitted__(self) -> bool:
        return "coefs_" in self.__dict__

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        state.pop("_binding", None)
        state.pop("_unfinished_checkpoint", None)
        if "_warm_start_state" in state:  # row numbers would make the pickle grow with the data
            state["_warm_start_state"] = state["_warm_start_state"].copy(with_row_numbers=self.warm_start)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if self.__sklearn_is_fitted__():
            self._take_over_weights()

    # The parts that differ between classifier and regressor.

    def _learn_outputs(self, y: Array, given: Any) -> None:
        """Set `n_outputs_`, `out_activation_` and the like from the first targets, read and as given."""
        raise NotImplementedError

    def _check_continues(self, y: Array, partial: bool) -> None:
        """Refuse targets or settings that the fitted output layer cannot go on with."""
        raise NotImplementedError

    def _encode(self, y: Array, name: str, dtype: DTypeLike) -> Array:
        raise NotImplementedError

    def _reweigh(self, rows: Rows, validation: Rows | None) -> tuple[Rows, Rows | None]:
        return rows, validation

    def _cost(self, dtype: DTypeLike) -> Cost:
        raise NotImplementedError

    def _scorer(self, rows: Rows) -> Scorer:
        raise NotImplementedError

    @property
    def _stratifies(self) -> bool:
        return False

    # Fitting.

    def _fit(
        self,
        data: tuple[Any, ...],
        val_data: tuple[Any, ...] | None,
        partial: bool = False,
        checkpointing: Checkpointing | None = None,
        **known: Any,
    ) -> Self:
        """`known` holds fitted attributes that are given, not learnt from the targets."""
        check_settings(self)
        if partial and self.early_stopping:
            raise SettingError("partial_fit does not support early_stopping=True. Turn it off, or use fit.")
        cold = not (self.__sklearn_is_fitted__() and (partial or self.warm_start))
        if checkpointing and checkpointing.resume and checkpointing.folder == self._unfinished_checkpoint:
            cold = True  # its present weights are no warm start, but the half-trained ones
        before = self.__dict__.copy()
        try:
            if cold:
                self.__dict__.pop("classes_", None)
                self.__dict__.update(known)
                reset_training(self)
            fit = self._prepare(data, val_data, cold, partial, checkpointing)
        except BaseException:  # refused input leaves an earlier model as it was
            self.__dict__ = before
            raise
        self.__dict__.pop("_unfinished_checkpoint", None)
        try:
            fit.run(int(self.restarts) if cold and not partial else 1, self._rebind)
        except DivergenceError:
            if cold:  # its random starting weights must not pass for a model
                del self.coefs_, self.intercepts_, self._binding
            raise
        except KeyboardInterrupt:
            self.stop_reason_ = "interrupted"
            if checkpointing and cold:
                self._unfinished_checkpoint = checkpointing.folder
            raise
        except Exception:
            if cold and not self.loss_curve_:  # the solver refused the job
                self.__dict__ = before
            raise
        return self

    def _prepare(
        self,
        data: tuple[Any, ...],
        val_data: tuple[Any, ...] | None,
        cold: bool,
        partial: bool,
        checkpointing: Checkpointing | None,
    ) -> FitRun:
        if on_dask := is_dask(data[0]):
            from bpnn.dropin.partitioned import PartitionedData

            table = PartitionedData(self, data[0], data[1], data[2], cold)
            X, y = table.X, table.y
        else:
            X = read_inputs(self, data[0], reset=cold)
            y = read_targets(data[1], X.shape, ("X", "y"))
        if cold:
            self._learn_outputs(y, data[1])
            first_dtype = np.float32 if X.dtype == np.float32 or self.precision else np.float64
        else:
            self._check_continues(y, partial)
            first_dtype = (binding := self._resume()).perceptron.parameters.dtype.type
        dtype = np.float64 if self.solver in FULL_BATCH_SOLVERS else first_dtype
        fraction = float(self.validation_fraction) if self.early_stopping and not val_data else None
        if on_dask:
            rows, validation, digest = table.rows(dtype, self._given_rows(val_data, dtype), fraction)
        else:
            given, digest = self._rows(X, y, data[2], "", dtype), ""
            rows, validation = self._reweigh(given, self._given_rows(val_data, dtype))
        state = self._warm_start_state
        rng = state.generator(self.random_state, rewind=partial)
        start = None if cold else binding.perceptron.parameters
        checkpoints = (
            checkpointing.open(self, digest or rows, validation, rng, start) if checkpointing else None
        )
        if cold:
            binding = self._start(rng, first_dtype, dtype)
        if on_dask:  # its validation rows are split off already
            if (found := fingerprint(validation or rows.sample, None, digest)) != state.data:
                state.start_on(found)
        elif not partial:
            rows, validation = state.divide(rows.sample, validation, fraction, self._stratifies, rng)
        cost = self._cost(dtype)
        return FitRun(self, binding, state, rows, validation, cost, self._scorer, rng, partial, checkpoints)

    def _given_rows(self, val_data: tuple[Any, ...] | None, dtype: DTypeLike) -> Rows | None:
        if val_data is None:
            return None
        X, y, weight = (values.compute() if is_dask(values) else values for values in val_data)
        X = read_inputs(self, X)
        return self._rows(X, read_targets(y, X.shape, ("X_val", "y_val")), weight, "_val", dtype)

    def _rows(self, X: Inputs, y: Array, weight: Any, suffix: str, dtype: DTypeLike) -> Rows:
        Y = self._encode(y, f"y{suffix}", dtype)
        return Rows(in_dtype(X, dtype), Y, read_weights(f"sample_weight{suffix}", weight, len(Y), dtype))

    def _start(self, rng: RandomState, drawn_as: DTypeLike, dtype: DTypeLike) -> WeightBinding:
        sizes = (self.n_features_in_, *hidden_sizes(self.hidden_layer_sizes), self.n_outputs_)
        (architecture := describe(self, sizes)).check_room_to_train(dtype)
        start = draw_parameters(sizes, self.activation, rng, drawn_as).astype(dtype, copy=False)
        self.n_layers_ = len(sizes)
        return self._own(Perceptron(architecture, start, n_jobs=check_n_jobs(self.n_jobs)))

    def _resume(self) -> WeightBinding:
        """Make the present weights ready for more training."""
        binding = self._current()
        fitted, wanted = binding.perceptron.architecture.sizes[1:-1], hidden_sizes(self.hidden_layer_sizes)
        if fitted != wanted:
            raise SettingError(
                f"hidden_layer_sizes is {wanted}, but the weights to go on from have {fitted}. "
                "Set it back, or start afresh with warm_start=False and fit."
            )
        if self.solver in FULL_BATCH_SOLVERS:
            binding = self._own(converted(binding.perceptron, np.float64))
        elif binding.given and not binding.takes_updates:
            binding = self._own(binding.perceptron)
        if "_warm_start_state" not in self.__dict__:  # weights set by hand
            reset_training(self)
        return binding

    def _outputs(self, X: Any, convert: Callable[[Array], Array] | None = None) -> Array:
        """Return the output activations or, without holding those of all rows at once, `convert` of them."""
        forward = self._current().forward
        X = read_inputs(self, X, to_predict=True)
        try:
            if convert is None:
                return forward(X)
            n_rows, size = X.shape[0], BLOCK_OUTPUTS // self.n_outputs_ + 1
            if n_rows <= size:
                return convert(forward(X))
            first = convert(forward(X[:size]))
            result = np.empty((n_rows, *first.shape[1:]), first.dtype)
            result[:size] = first
            for start in range(size, n_rows, size):
                result[start : start + size] = convert(forward(X[start : start + size]))
            return result
        except NotFiniteInput:
            raise not_finite(X) from None

    # The weights.

    def _current(self) -> WeightBinding:
        """Return the binding, with its perceptron up to date with any edit of `coefs_` or `intercepts_`."""
        binding = self._binding
        if binding is None or binding.signature != signature(self):
            check_is_fitted(self)
            binding = self._binding = WeightBinding.following(self)
        elif binding.given:
            binding.copy_in()
        return binding

    def _own(self, perceptron: Perceptron) -> WeightBinding:
        """Make the perceptron's views the estimator's weights."""
        self.coefs_, self.intercepts_ = list(perceptron.weights), list(perceptron.biases)
        self._binding = WeightBinding(self, perceptron)
        return self._binding

    def _rebind(self, training: WeightBinding) -> WeightBinding:
        """Copy weights that were replaced in mid-fit into the perceptron that is being trained."""
        if (binding := self._current()) is not training:
            training.perceptron.parameters[:] = binding.perceptron.parameters
            binding = self._own(training.perceptron)
        return binding

    def _take_over_weights(self) -> None:
        """Replace arrays that came from a file or another estimator by writable ones of its own."""
        self._own(WeightBinding.following(self).perceptron)
        if "_warm_start_state" in self.__dict__:
            self._warm_start_state = self._warm_start_state.copy()
