"""What the classifier and the regressor share: the course of a fit, and keeping the weights current."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from numpy.random import RandomState
from numpy.typing import DTypeLike
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from bpnn.dropin.carried import Memory
from bpnn.dropin.checkpointing import Checkpointing
from bpnn.dropin.fitting import Call
from bpnn.dropin.inputs import in_dtype, not_finite, read_inputs, read_targets, read_weights
from bpnn.dropin.record import start_record
from bpnn.dropin.settings import Allowed, check_settings, hidden_sizes
from bpnn.dropin.validation import Scorer
from bpnn.dropin.weights import Link, converted, describe, draw_parameters, signature
from bpnn.engines.interface import NotFiniteInput, Rows
from bpnn.engines.perceptron import Perceptron
from bpnn.errors import DataError, DivergenceError, SettingError
from bpnn.solvers import FULL_BATCH_SOLVERS
from bpnn.solvers.objective import Cost
from bpnn.support.arrays import Array, Inputs, is_dask
from bpnn.support.files import PathLike
from bpnn.training.checkpoints import check_resume
from bpnn.training.validation import check_n_jobs

BLOCK_OUTPUTS = 1 << 18  # activations held at a time on the way to labels


def learns_in_steps(model: Any) -> bool:
    if model.solver in FULL_BATCH_SOLVERS:
        raise AttributeError(
            f"partial_fit needs solver sgd or adam; {model.solver} works on all rows at once."
        )
    return True


class BaseMLP(BaseEstimator):  # type: ignore[misc]
    _kind: ClassVar[str]  # its name in a model file
    _allowed: ClassVar[dict[str, Allowed]]
    _link: Link | None = None
    _cut_short: Path | None = None  # the checkpoint of the last fit, if that began cold and was interrupted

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
        state.pop("_link", None)
        state.pop("_cut_short", None)
        if "_memory" in state:  # row numbers would make the pickle grow with the data
            state["_memory"] = state["_memory"].copy(with_row_numbers=self.warm_start)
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

    def _reweigh(self, rows: Rows, held: Rows | None) -> tuple[Rows, Rows | None]:
        return rows, held

    def _cost(self, dtype: DTypeLike) -> Cost:
        raise NotImplementedError

    def _scorer(self, rows: Rows) -> Scorer:
        raise NotImplementedError

    @property
    def _stratifies(self) -> bool:
        return False

    # Fitting.

    def _store_settings(self, arguments: dict[str, Any]) -> None:
        for name, value in arguments.items():
            if name != "self":
                setattr(self, name, value)

    def _fit(
        self,
        data: tuple[Any, ...],
        validation: tuple[Any, ...] | None,
        partial: bool = False,
        checkpointing: Checkpointing | None = None,
        **known: Any,
    ) -> Self:
        """`known` holds fitted attributes that are given, not learnt from the targets."""
        check_settings(self, self._allowed)
        if partial and self.early_stopping:
            raise SettingError("partial_fit does not support early_stopping=True. Turn it off, or use fit.")
        cold = not (self.__sklearn_is_fitted__() and (partial or self.warm_start))
        if checkpointing and checkpointing.resume and checkpointing.folder == self._cut_short:
            cold = True  # its present weights are no warm start, but the half-trained ones
        before = self.__dict__.copy()
        try:
            if cold:
                self._forget(known)
            call = self._prepare(data, validation, cold, partial, checkpointing)
        except BaseException:  # refused input leaves an earlier model as it was
            self.__dict__ = before
            raise
        self.__dict__.pop("_cut_short", None)
        try:
            call.run(int(self.restarts) if cold and not partial else 1)
        except DivergenceError:
            if cold:  # its random starting weights must not pass for a model
                del self.coefs_, self.intercepts_, self._link
            raise
        except KeyboardInterrupt:
            self.stop_reason_ = "interrupted"
            if checkpointing and cold:
                self._cut_short = checkpointing.folder
            raise
        except Exception:
            if cold and not self.loss_curve_:  # the solver refused the job
                self.__dict__ = before
            raise
        return self

    def _forget(self, known: dict[str, Any]) -> None:
        self.__dict__.pop("classes_", None)
        self.__dict__.update(known)
        self._memory = Memory()
        start_record(self)

    def _prepare(
        self,
        data: tuple[Any, ...],
        validation: tuple[Any, ...] | None,
        cold: bool,
        partial: bool,
        checkpointing: Checkpointing | None,
    ) -> Call:
        if on_dask := is_dask(data[0]):
            from bpnn.dropin.on_dask import OnDask

            table = OnDask(self, data[0], data[1], data[2], cold)
            X, y = table.X, table.y
        else:
            X = read_inputs(self, data[0], reset=cold)
            y = read_targets(data[1], X.shape, ("X", "y"))
        if cold:
            self._learn_outputs(y, data[1])
            first_dtype = np.float32 if X.dtype == np.float32 or self.precision else np.float64
        else:
            self._check_continues(y, partial)
            first_dtype = self._resume().perceptron.parameters.dtype.type
        dtype = np.float64 if self.solver in FULL_BATCH_SOLVERS else first_dtype
        if on_dask:
            share = self.validation_fraction if self.early_stopping and not validation else None
            rows, held, digest = table.rows(dtype, self._given_rows(validation, dtype), share)
        else:
            given, digest = self._rows(X, y, data[2], "", dtype), None
            rows, held = self._reweigh(given, self._given_rows(validation, dtype))
        rng = self._memory.generator(self.random_state, rewind=partial)
        checkpoints = checkpointing.open(self, digest or rows, held, rng, cold) if checkpointing else None
        if cold:
            self._start(rng, first_dtype, dtype)
        return Call(self, rows, held, rng, partial, checkpoints, digest)

    def _given_rows(self, validation: tuple[Any, ...] | None, dtype: DTypeLike) -> Rows | None:
        if validation is None:
            return None
        X, y, weight = (values.compute() if is_dask(values) else values for values in validation)
        X = read_inputs(self, X)
        return self._rows(X, read_targets(y, X.shape, ("X_val", "y_val")), weight, "_val", dtype)

    def _rows(self, X: Inputs, y: Array, weight: Any, suffix: str, dtype: DTypeLike) -> Rows:
        Y = self._encode(y, f"y{suffix}", dtype)
        return Rows(in_dtype(X, dtype), Y, read_weights(f"sample_weight{suffix}", weight, len(Y), dtype))

    def _start(self, rng: RandomState, drawn_as: DTypeLike, dtype: DTypeLike) -> None:
        sizes = (self.n_features_in_, *hidden_sizes(self.hidden_layer_sizes), self.n_outputs_)
        (architecture := describe(self, sizes)).check_room_to_train(dtype)
        start = draw_parameters(sizes, self.activation, rng, drawn_as).astype(dtype, copy=False)
        self._link = Link.owning(self, Perceptron(architecture, start, n_jobs=check_n_jobs(self.n_jobs)))
        self.n_layers_ = len(sizes)

    def _resume(self) -> Link:
        """Make the present weights ready for more training."""
        link = self._current()
        fitted, wanted = link.perceptron.architecture.sizes[1:-1], hidden_sizes(self.hidden_layer_sizes)
        if fitted != wanted:
            raise SettingError(
                f"hidden_layer_sizes is {wanted}, but the weights to go on from have {fitted}. "
                "Set it back, or start afresh with warm_start=False and fit."
            )
        if self.solver in FULL_BATCH_SOLVERS:
            link = self._link = Link.owning(self, converted(link.perceptron, np.float64))
        elif link.given and not link.takes_updates:
            link = self._link = Link.owning(self, link.perceptron)
        if "_memory" not in self.__dict__:  # weights set by hand
            self._memory = Memory()
            start_record(self)
        return link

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

    def _current(self) -> Link:
        """Return the link, with its perceptron up to date with any edit of `coefs_` or `intercepts_`."""
        link = self._link
        if link is None or link.signature != signature(self):
            check_is_fitted(self)
            link = self._link = Link.following(self)
        elif link.given:
            link.copy_in()
        return link

    def _take_over_weights(self) -> None:
        """Replace arrays that came from a file or another estimator by writable ones of its own."""
        self._link = Link.owning(self, Link.following(self).perceptron)
        if "_memory" in self.__dict__:
            self._memory = self._memory.copy()
