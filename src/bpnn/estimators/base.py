"""What the estimators share: from X and y to a `TableModel`, its answers, and the way to a file and back."""

import inspect
import warnings
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, check_random_state

from bpnn.distributed import lazy_on_dask
from bpnn.errors import DataError, DataWarning, SettingError, check_choice
from bpnn.estimators.datasets import read_dataset, read_row_weights, with_folds, with_validation
from bpnn.estimators.labels import classes_of, restore_classes, store_classes
from bpnn.estimators.scaling import Scaling, network_of, scaling_of
from bpnn.network import Network
from bpnn.storage.model_file import Description, write_model
from bpnn.support.arrays import Array, is_dask
from bpnn.support.files import PathLike
from bpnn.support.wording import left_out_in_words
from bpnn.tabular.dataset import Dataset, with_every_label
from bpnn.tabular.fitting import fit_table_model
from bpnn.tabular.frames import in_order_of, read_answers
from bpnn.tabular.matching import Matcher
from bpnn.tabular.model import KIND, TableModel
from bpnn.tabular.network_fit import Interrupted
from bpnn.tabular.preprocessing.columns import as_floats, as_matrix, kind_of
from bpnn.tabular.preprocessing.features import encode
from bpnn.tabular.progress import ProgressLine
from bpnn.tabular.resuming import with_checkpoint
from bpnn.tabular.screening import screen
from bpnn.tabular.settings import Settings
from bpnn.tabular.targets import ClassificationTarget
from bpnn.training.checkpoints import check_resume


class TableEstimator(BaseEstimator):  # type: ignore[misc]
    _kind: str  # in a model file
    _task: ClassVar[str]
    __metadata_request__fit: ClassVar = {"groups": True}  # as a splitter of groups asks for them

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
        loss: str = "auto",
        quantile: float = 0.5,
        cv: Any = None,
        keep_wild: bool = False,
        max_time: float | None = None,
        random_state: Any = None,
        n_jobs: int | None = None,
        precision: str | None = None,
        device: str = "cpu",
        verbose: bool = False,
    ) -> None:
        self.hidden_layer_sizes, self.activation, self.solver = hidden_layer_sizes, activation, solver
        self.learning_rate, self.epochs, self.batch_size, self.l2 = learning_rate, epochs, batch_size, l2
        self.loss, self.quantile, self.cv, self.keep_wild = loss, quantile, cv, keep_wild
        self.restarts, self.max_time, self.random_state = restarts, max_time, random_state
        self.n_jobs, self.precision, self.device, self.verbose = n_jobs, precision, device, verbose

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
        checkpoint: PathLike | None = None,
        resume: bool = False,
    ) -> Self:
        """Learn y, one or more targets, from X: a pandas or Polars frame, or an array, of raw columns.

        A memory-mapped array is read in blocks, and a Dask array or frame trains where its rows are.
        Rows with equal `groups`, such as one patient's, are held out together, as replicates always are.
        `X_val` and `y_val` take the place of the rows that would be held out, to choose epochs, blend
        weights, calibration and intervals. `checkpoint` is a folder to keep the state of training in, and
        `resume` goes on from any that is there. A fit that fails leaves the model as it was, and one that is
        interrupted keeps the best so far.
        """
        check_resume(checkpoint, resume)
        settings = self._settings()
        dataset, notes = read_dataset(X, y, sample_weight, groups, self._task_of)
        if not (X_val is None and y_val is None and sample_weight_val is None):
            dataset, more = with_validation(dataset, X_val, y_val, sample_weight_val, type(self).__name__)
            notes += [f"X_val: {note}" for note in more]
        if isinstance(self.cv, str):
            check_choice("cv", self.cv, ("random", "ordered"))
        chooses = dataset.validation is None and (self.cv is None or isinstance(self.cv, str))
        if self.cv is not None and dataset.validation is not None:
            raise SettingError("cv and X_val are two ways to choose the validation rows. Give one.")
        dataset, more = screen(dataset, self.cv if chooses else "given", keep_wild=self.keep_wild)
        notes += more
        if self.cv is not None and not chooses:
            dataset = with_folds(dataset, self.cv, X, groups)
        classes = _classes_in(dataset)
        dataset = self._prepared(dataset, classes)
        with ProgressLine(self.verbose) as progress, ExitStack() as stack:
            if checkpoint is not None:
                seed = settings.seed if isinstance(self.random_state, Integral) else None
                choices = {"task": self._task, "seed": seed, "cv": repr(self.cv), "keep_wild": self.keep_wild}
                settings = stack.enter_context(
                    with_checkpoint(dataset, settings, checkpoint, resume, choices)
                )
            try:
                model = fit_table_model(dataset, settings, progress if self.verbose else None)
            except Interrupted as interrupt:
                self._adopt(interrupt.result, classes)
                raise
        _warn([*notes, *(f"Left out {line}." for line in left_out_in_words(model.record["left_out"]))])
        return self._adopt(model, classes)

    def _task_of(self, cells: pd.Series) -> str:
        return self._task

    def _prepared(self, dataset: Dataset, classes: Sequence[Array]) -> Dataset:
        """Return the rows to fit, after any checks and weights of this kind of estimator."""
        return dataset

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
            loss=self.loss,
            quantile=self.quantile,
        )

    def _adopt(self, model: TableModel, classes: Sequence[Array]) -> Self:
        """`classes` has the user's labels for each target of classes."""
        self.model_, self.n_outputs_, self._classes = model, len(model.targets), list(classes)
        self.n_features_in_ = len(inputs := model.inputs)
        self.__dict__.pop("feature_names_in_", None)
        if model.source.has_header:
            self.feature_names_in_ = np.array(inputs, object)
        if classes:
            self.classes_ = self._classes if len(classes) > 1 else classes[0]
        return self

    @classmethod
    def _trained(cls, model: TableModel, settings: Settings, classes: Sequence[Array], **others: Any) -> Self:
        """Return the estimator for a model that `bpnn.train` made, with the parameters to fit it again."""
        own = {name: getattr(settings, name) for name in cls._get_param_names() if hasattr(settings, name)}
        own |= {name: value for name, value in others.items() if name in cls._get_param_names()}
        estimator = cls(settings.hidden and tuple(settings.hidden), **own, random_state=settings.seed)
        estimator._kind = KIND
        return estimator._adopt(model, classes or restore_classes(model.class_targets, {}))

    @lazy_on_dask
    def predict(self, X: Any) -> Array:
        """Return values, or the likeliest labels: (rows,) for one target, else (rows, targets).

        X is rows in any form that `fit` takes, a path, a list of dicts, or one row as a dict or a Series.
        It is read as the training table was. One `DataWarning` tells of anything new to the model.
        """
        estimates, classes = self._estimates(X), iter(self._classes)
        answers = [each if each.ndim == 1 else next(classes)[each.argmax(axis=1)] for each in estimates]
        return answers[0] if len(answers) == 1 else pd.DataFrame(dict(enumerate(answers))).to_numpy()

    def _estimates(self, X: Any) -> list[Array]:
        check_is_fitted(self)
        matcher = Matcher.of(self.model_, owner=type(self).__name__)
        blocks = [self.model_.estimates(block.frame) for block in matcher.blocks(X)]
        _warn(matcher.notes)
        return blocks[0] if len(blocks) == 1 else [*map(np.concatenate, zip(*blocks, strict=True))]

    def _frame(self, X: Any, y: Any = None, *, with_targets: bool = False) -> pd.DataFrame:
        """Return the rows as the model takes them. Their targets come from y or, without it, from X."""
        check_is_fitted(self)
        matcher = Matcher.of(self.model_, with_targets=with_targets and y is None, owner=type(self).__name__)
        frame, notes = matcher.read(X), matcher.notes
        if y is not None:
            answers, more = self._answers(X, y, frame)
            frame, notes = pd.concat([frame, answers], axis="columns"), notes + more
        _warn(notes)
        return frame

    def _answers(self, X: Any, y: Any, rows: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
        model, names = self.model_, [target.name for target in self.model_.targets]
        answers = read_answers(in_order_of(X, y, ("X", "y")), rows, names, ("X", "y"))
        source = replace(model.source, columns=names, has_header=True)
        matcher = Matcher(source, [], model.targets, with_targets=True, name="y")
        if len(matched := matcher.read(answers)) < len(answers):
            raise DataError(
                f"y has no value in {matcher.without_target}. Leave out the rows without a target."
            )
        return matched, matcher.notes

    def _scored(self, X: Any, y: Any, sample_weight: Any) -> tuple[list[Array], list[Array], Array | None]:
        """Return each target's true and predicted values or class indices, and the rows' weights."""
        if y is None:
            raise DataError("The true answers are needed too. Pass them as y.")
        if is_dask(X):  # the predictions are made where its rows are
            answers = pd.DataFrame(np.asarray(self.predict(X)))
            frame, notes = self._answers(X, y, answers[[]])
            predicted = [t.truths(answers[j].infer_objects()) for j, t in enumerate(self.model_.targets)]
            _warn(notes)
        else:
            estimates = self.model_.estimates(frame := self._frame(X, y))
            predicted = [each if each.ndim == 1 else each.argmax(axis=1) for each in estimates]
        truths = [target.truths(frame[target.name]) for target in self.model_.targets]
        return truths, predicted, read_row_weights("sample_weight", sample_weight, X, len(frame))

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
        if not isinstance(self.cv, str | Integral):
            parameters["cv"] = None
        if not isinstance(self.random_state, Integral):
            parameters["random_state"] = None
        classes = store_classes(self.model_.class_targets, self._classes) if self._classes else {}
        return {"parameters": parameters, **classes}

    @classmethod
    def _restore(cls, description: Description, arrays: Mapping[str, Array]) -> Self:
        model, stored = TableModel._restore(description, arrays), description.get("estimator", {})
        if model.task != cls._task:
            raise ValueError(f"a {cls._kind} cannot have the task {model.task}")
        estimator = cls(**stored.get("parameters", {}))
        if isinstance(estimator.hidden_layer_sizes, list):
            estimator.hidden_layer_sizes = tuple(estimator.hidden_layer_sizes)
        return estimator._adopt(model, restore_classes(model.class_targets, stored))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.target_tags.multi_output = True
        return tags


def _classes_in(dataset: Dataset) -> list[Array]:
    if not (names := dataset.class_targets):
        return []
    labels = pd.concat(dataset.map(partial(with_every_label, names)))
    for name, cells in labels.items():
        if kind_of(cells) == "number" and (fractions := as_floats(cells) % 1).any():
            raise DataError(
                f"Unknown label type: continuous. {name!r} holds {cells.iloc[fractions.argmax()]}, but "
                "labels are whole numbers or text. To predict a quantity, use Regressor."
            )
    return [classes_of(ClassificationTarget.learn(cells), cells) for _, cells in labels.items()]


def _warn(notes: Sequence[str]) -> None:
    """Give one warning for the call, which points at the user's own line."""
    if notes:
        level, frame = 1, inspect.currentframe()
        while frame and frame.f_globals.get("__name__", "").startswith("bpnn."):
            level, frame = level + 1, frame.f_back
        warnings.warn("\n".join(notes), DataWarning, level)
