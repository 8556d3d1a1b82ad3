"""`Classifier`: classes and their probabilities from a raw table."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin

from bpnn.distributed.lazy import lazy_on_dask
from bpnn.dropin.labels import weights_by_class
from bpnn.errors import DataError, SettingError
from bpnn.estimators.base import TableEstimator
from bpnn.estimators.frames import read_answers, read_row_weights
from bpnn.storage.model_file import Description
from bpnn.support.arrays import Array
from bpnn.tabular.preprocessing.columns import as_floats, kind_of
from bpnn.tabular.targets import ClassificationTarget
from bpnn.tabular.training_data import Weighted


class Classifier(ClassifierMixin, TableEstimator):  # type: ignore[misc]
    """Predicts one or more classes from numbers, text, dates and gaps, with no scaling or tuning.

    The parameters are `Regressor`'s, and:

    class_weight: "balanced", or a dict from label to weight. It multiplies any `sample_weight`.
    """

    _kind, _task = "classifier", "classification"
    classes_: Any  # an array of the labels; for several targets, a list of such arrays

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
        class_weight: Any = None,
        max_time: float | None = None,
        random_state: Any = None,
        n_jobs: int | None = None,
        precision: str | None = None,
        device: str = "cpu",
        verbose: bool = False,
    ) -> None:
        super().__init__(
            hidden_layer_sizes,
            activation=activation,
            solver=solver,
            learning_rate=learning_rate,
            epochs=epochs,
            batch_size=batch_size,
            l2=l2,
            restarts=restarts,
            max_time=max_time,
            random_state=random_state,
            n_jobs=n_jobs,
            precision=precision,
            device=device,
            verbose=verbose,
        )
        self.class_weight = class_weight

    @lazy_on_dask
    def predict_proba(self, X: Any) -> Array | list[Array]:
        """Return (rows, classes) in the order of `classes_`; for several targets, a list of those."""
        frame = self._frame(X)
        return self.model_.predict_proba(frame)

    @lazy_on_dask
    def predict(self, X: Any) -> Array:
        """Return the likeliest labels: (rows,) for one target, else (rows, targets)."""
        labels = self._labels(self._frame(X))
        return labels[0] if len(labels) == 1 else pd.DataFrame(dict(enumerate(labels))).to_numpy()

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the share of rows predicted rightly; with several targets, rightly in all of them."""
        labels, names = pd.DataFrame(np.asarray(self.predict(X))), [t.name for t in self.model_.targets]
        answers = read_answers(y, labels[[]], names, ("X", "y"))
        right = [answers[name].to_numpy(object) == labels[j].to_numpy(object) for j, name in enumerate(names)]
        weight = read_row_weights("sample_weight", sample_weight, len(labels))
        return float(np.average(np.all(right, axis=0), weights=weight))

    def _labels(self, frame: pd.DataFrame) -> list[Array]:
        pairs = zip(self._classes, self.model_.estimates(frame), strict=True)
        return [classes[estimate.argmax(axis=1)] for classes, estimate in pairs]

    @property
    def _classes(self) -> list[Array]:
        return self.classes_ if self.n_outputs_ > 1 else [self.classes_]

    def _learn_labels(self, targets: pd.DataFrame) -> dict[str, Any]:
        classes = []
        for name, cells in targets.items():
            if kind_of(cells) == "number" and (fractions := as_floats(cells) % 1).any():
                raise DataError(
                    f"Unknown label type: continuous. {name!r} holds {cells.iloc[fractions.argmax()]}, but "
                    "labels are whole numbers or text. To predict a quantity, use Regressor."
                )
            first_rows = np.unique(ClassificationTarget.learn(cells).encode(cells), return_index=True)[1]
            classes.append(np.asarray(cells.iloc[first_rows]))  # the user's own values, in their own type
        return {"classes_": classes if len(classes) > 1 else classes[0]}

    def _class_weights(self, targets: list[str], training: Weighted) -> Callable[[Weighted], Array] | None:
        if self.class_weight is None:
            return None
        _check_class_weight(self.class_weight, len(targets))
        target = ClassificationTarget.learn(cells := training.frame[targets[0]])
        labels = self._learn_labels(cells.to_frame())["classes_"]
        factors = weights_by_class(self.class_weight, labels, target.encode(cells), training.weight)
        return partial(_weights, target, factors)

    def _store(self) -> Description:
        stored = super()._store()
        if isinstance(self.class_weight, dict):  # JSON's keys are text, and labels need not be
            stored["parameters"]["class_weight"] = list(self.class_weight.items())
        dtypes = [labels.dtype.name if labels.dtype.kind in "biufM" else "object" for labels in self._classes]
        return stored | {"label_types": dtypes}

    @classmethod
    def _restore(cls, description: Description, arrays: Mapping[str, Array]) -> Self:
        estimator = super()._restore(description, arrays)
        if isinstance(estimator.class_weight, list):
            estimator.class_weight = dict(estimator.class_weight)
        classes = []
        for target, name in zip(
            estimator.model_.targets, description["estimator"]["label_types"], strict=True
        ):
            if not isinstance(target, ClassificationTarget) or np.dtype(name).kind not in "biufMO":
                raise ValueError(f"its labels cannot be {name}")
            classes.append(np.array(target.labels, name))
        estimator.classes_ = classes if len(classes) > 1 else classes[0]
        return estimator

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


def _weights(target: ClassificationTarget, factors: Array, rows: Weighted) -> Array:
    return factors[target.encode(rows.frame[target.name])] * (1 if rows.weight is None else rows.weight)


def _check_class_weight(setting: Any, n_targets: int) -> None:
    weights = setting.values() if isinstance(setting, dict) else [1 if setting == "balanced" else None]
    if not all(isinstance(weight, Real) and 0 <= float(weight) < math.inf for weight in weights):
        raise SettingError(
            f'class_weight must be "balanced" or a dict of weights, 0 or more; got {setting!r}.'
        )
    if n_targets > 1:
        raise SettingError("class_weight is for one target. With several, give each row a sample_weight.")
