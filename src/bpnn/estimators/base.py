"""What `Classifier` and `Regressor` share: from X and y to a `TableModel`, and to a model file and back."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, check_random_state

from bpnn.errors import DataError, SettingError
from bpnn.estimators.frames import (
    read_answers,
    read_inputs,
    read_row_weights,
    read_targets,
    read_training_inputs,
)
from bpnn.estimators.mapped import in_blocks
from bpnn.estimators.scaling import Scaling, network_of, scaling_of
from bpnn.network import Network
from bpnn.storage.model_file import Description, write_model
from bpnn.streaming.table import WEIGHT, LargeTable
from bpnn.support.arrays import Array, digest, is_dask
from bpnn.support.files import PathLike
from bpnn.tabular import Settings
from bpnn.tabular.best_so_far import Draft
from bpnn.tabular.fitting import fit_table_model
from bpnn.tabular.model import TableModel
from bpnn.tabular.preprocessing.columns import as_matrix
from bpnn.tabular.preprocessing.features import encode
from bpnn.tabular.progress import ProgressLine
from bpnn.tabular.resuming import table_digest, with_checkpoint
from bpnn.tabular.training_data import Weighted
from bpnn.training.checkpoints import check_resume


class _Given(NamedTuple):
    rows: Weighted  # of a table on Dask, only enough to stand for its labels
    table: LargeTable | None
    inputs: list[str]
    named: bool
    targets: list[str]


def _weighed(rows: Weighted, weigh: Callable[[Weighted], Array]) -> Weighted:
    if not (weight := weigh(rows)).any():
        raise SettingError("class_weight leaves every row a weight of zero. Give some class more.")
    return Weighted(rows.frame, weight)


def _weighed_block(weigh: Callable[[Weighted], Array], frame: pd.DataFrame) -> pd.DataFrame:
    weight = frame[WEIGHT].to_numpy(float) if WEIGHT in frame else None
    return frame.assign(**{WEIGHT: weigh(Weighted(frame, weight))})


def _digests(table: pd.DataFrame | LargeTable, weight: Array | None, held: Weighted | None) -> dict[str, str]:
    validation = (
        {"X_val or y_val": table_digest(held.frame), "sample_weight_val": digest(held.weight)} if held else {}
    )
    return {"X or y": table_digest(table), "sample_weight or class_weight": digest(weight), **validation}


class TableEstimator(BaseEstimator):  # type: ignore[misc]
    _kind: ClassVar[str]  # in a model file
    _task: ClassVar[str]

    def __init__(
        self,
        hidden_layer_sizes: int | Sequence[int] | None = None,
        *,
        activation: str | None = None,
        solver: str | None = None,
        learning_rate: float | None = None,
        epochs: int | None = None,
        batch_size: int | None = None,
        l2: float | None = None,
        restarts: int = 1,
        max_time: float | None = None,
        random_state: Any = None,
        n_jobs: int | None = None,
        precision: str | None = None,
        device: str = "cpu",
        verbose: bool = False,
    ) -> None:
        self.hidden_layer_sizes, self.activation, self.solver = hidden_layer_sizes, activation, solver
        self.learning_rate, self.epochs, self.batch_size, self.l2 = learning_rate, epochs, batch_size, l2
        self.restarts, self.max_time, self.random_state = restarts, max_time, random_state
        self.n_jobs, self.precision, self.device, self.verbose = n_jobs, precision, device, verbose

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
        """Learn y, one or more targets, from X: a pandas or Polars frame, or an array, of raw columns.

        A memory-mapped array is read in blocks, and a Dask array or frame trains where its rows are.
        `X_val` and `y_val` take the place of the rows that would be held out, to choose epochs, blend
        weights, calibration and intervals. `checkpoint` is a folder to keep the state of training in, and
        `resume` goes on from any that is there. A fit that fails leaves the model as it was, and one that is
        interrupted keeps the best so far.
        """
        check_resume(checkpoint, resume)
        settings = self._settings()
        given = self._read_dask(X, y, sample_weight) if is_dask(X) else self._read(X, y, sample_weight)
        rows, table, inputs, named, targets = given
        learned, validation = self._learn_labels(rows.frame[targets]), None
        if not (X_val is None and y_val is None and sample_weight_val is None):
            held = self._validation_rows(X_val, y_val, inputs, named, targets)
            validation = Weighted(held, read_row_weights("sample_weight_val", sample_weight_val, len(held)))
        if weigh := self._class_weights(targets, rows):
            rows, validation = _weighed(rows, weigh), validation and _weighed(validation, weigh)
            table = table and table.then(partial(_weighed_block, weigh))
        tasks, draft = dict.fromkeys(targets, self._task), Draft[TableModel]()
        training = table or in_blocks(X, rows) or rows.frame

        def keep() -> None:
            if model := draft.make():
                self._adopt(replace(model, source=replace(model.source, has_header=named)))
                self.__dict__.update(learned)

        with ProgressLine() as progress, ExitStack() as stack:
            if checkpoint is not None:
                choices = {
                    "task": self._task,
                    "seed": settings.seed if isinstance(self.random_state, Integral) else None,
                }
                data = _digests(training, rows.weight, validation)
                settings = stack.enter_context(with_checkpoint(settings, checkpoint, resume, data, choices))
            try:
                shown = progress if self.verbose else None
                fit_table_model(
                    training, tasks, settings, shown, weight=rows.weight, validation=validation, draft=draft
                )
            except KeyboardInterrupt:
                keep()
                raise
        keep()
        return self

    def _read(self, X: Any, y: Any, sample_weight: Any) -> _Given:
        inputs, named = read_training_inputs(X)
        targets = read_targets(y, inputs, ("X", "y"))
        if len(inputs) < 2:
            raise DataError(f"X has {len(inputs)} sample{'s' * (not len(inputs))}. Give at least two rows.")
        weight = read_row_weights("sample_weight", sample_weight, len(inputs))
        rows = Weighted(pd.concat([inputs, targets], axis="columns"), weight)
        return _Given(rows, None, list(inputs.columns), named, list(targets.columns))

    def _read_dask(self, X: Any, y: Any, sample_weight: Any) -> _Given:
        from bpnn.estimators.on_dask import read_dask

        return _Given(*read_dask(X, y, sample_weight, self._task == "classification"))

    def _learn_labels(self, targets: pd.DataFrame) -> dict[str, Any]:
        """Return the attributes that a fit to these targets sets."""
        return {}

    def _class_weights(self, targets: list[str], training: Weighted) -> Callable[[Weighted], Array] | None:
        """Return a function that gives any rows their weights, if the classes have weights of their own."""
        return None

    def _validation_rows(
        self, X: Any, y: Any, names: list[str], named: bool, targets: list[str]
    ) -> pd.DataFrame:
        if X is None or y is None:
            raise DataError("X_val and y_val go together. Give both, or neither.")
        inputs = self._matched(X, "X_val", names, named)
        if not len(inputs):
            raise DataError("X_val has no rows. Give some, or leave out X_val and y_val.")
        answers = read_answers(y, inputs, targets, ("X_val", "y_val"))
        return pd.concat([inputs.drop(columns=targets, errors="ignore"), answers], axis="columns")

    def _settings(self) -> Settings:
        hidden = None if self.hidden_layer_sizes is None else np.ravel(self.hidden_layer_sizes).tolist()
        seed = self.random_state
        if isinstance(seed, np.random.Generator):
            seed = seed.integers(2**31)
        elif not isinstance(seed, Integral):
            seed = check_random_state(seed).randint(2**31)
        return Settings(
            hidden,
            "sigmoid" if self.activation == "logistic" else self.activation,  # scikit-learn's name for it
            self.solver,
            self.learning_rate,
            self.epochs,
            self.batch_size,
            self.l2,
            self.restarts,
            int(seed),
            self.max_time,
            self.n_jobs,
            self.precision,
            self.device,
        )

    def _adopt(self, model: TableModel) -> None:
        self.model_, self.n_outputs_ = model, len(model.targets)
        self.n_features_in_ = len(self._input_names)
        self.__dict__.pop("feature_names_in_", None)
        if model.source.has_header:
            self.feature_names_in_ = np.array(self._input_names, object)

    @property
    def _input_names(self) -> list[str]:
        return list(self.model_.source.columns[: -self.n_outputs_])

    def _frame(self, X: Any) -> pd.DataFrame:
        check_is_fitted(self)
        return self._matched(X, "X", self._input_names, self.model_.source.has_header)

    def _matched(self, X: Any, name: str, names: list[str], by_name: bool) -> pd.DataFrame:
        """Find columns by name where both tables have names, and otherwise by position."""
        frame, named = read_inputs(X, name)
        if named and by_name:
            return frame
        if frame.shape[1] != len(names):
            raise DataError(
                f"{name} has {frame.shape[1]} features, but {type(self).__name__} is expecting {len(names)} "
                "features as input."
            )
        return frame.set_axis(names, axis="columns")

    @property
    def network_(self) -> Network | list[Network]:
        """A copy of the plain network; for several targets of classes, one each."""
        networks = [network_of(member) for member in self._plain_model(AttributeError).members]
        return networks[0] if len(networks) == 1 else networks

    @property
    def scaling_(self) -> Scaling:
        """How the plain network's inputs and outputs are scaled."""
        return scaling_of(self._plain_model(AttributeError))

    def network_inputs(self, X: Any) -> Array:
        """Return what the plain network sees of these rows: (rows, inputs)."""
        model = self._plain_model(SettingError)
        return encode(model.encodings[0], as_matrix(model.columns, self._frame(X)), float)

    def _plain_model(self, error: type[Exception]) -> TableModel:
        check_is_fitted(self)
        if any("kind" in record for record in self.model_.record["networks"]):
            raise error(
                "This model is a blend of networks. For one, fit with hidden_layer_sizes= or solver=."
            )
        return self.model_

    def save(self, path: PathLike) -> None:
        """Write a file that `bpnn.load` and the command line open. Opening it runs no code."""
        check_is_fitted(self)
        description, arrays = self.model_._store()
        write_model(path, self._kind, description | {"estimator": self._store()}, arrays)

    def _store(self) -> Description:
        parameters = self.get_params()
        if self.hidden_layer_sizes is not None:
            parameters["hidden_layer_sizes"] = np.asarray(self.hidden_layer_sizes).tolist()
        if not isinstance(self.random_state, Integral):
            parameters["random_state"] = None
        return {"parameters": parameters}

    @classmethod
    def _restore(cls, description: Description, arrays: Mapping[str, Array]) -> Self:
        estimator = cls(**description["estimator"]["parameters"])
        if isinstance(estimator.hidden_layer_sizes, list):
            estimator.hidden_layer_sizes = tuple(estimator.hidden_layer_sizes)
        estimator._adopt(TableModel._restore(description, arrays))
        if estimator.model_.task != cls._task:
            raise ValueError(f"a {cls._kind} cannot have the task {estimator.model_.task}")
        return estimator

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.target_tags.multi_output = True
        return tags
