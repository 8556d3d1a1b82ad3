"""`Classifier`: classes and their probabilities from a raw table."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin

from bpnn.distributed import lazy_on_dask
from bpnn.dropin.labels import weights_by_class
from bpnn.errors import SettingError
from bpnn.estimators.base import TableEstimator
from bpnn.estimators.labels import restore_label, store_label
from bpnn.storage.model_file import Description
from bpnn.streaming.table import WEIGHT
from bpnn.support.arrays import Array
from bpnn.tabular.dataset import Dataset
from bpnn.tabular.targets import ClassificationTarget


class Classifier(ClassifierMixin, TableEstimator):  # type: ignore[misc]
    """Predicts one or more classes from numbers, text, dates and gaps, with no scaling or tuning.

    The parameters are `Regressor`'s, less `loss`, `quantile` and `keep_wild`, and:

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
        cv: Any = None,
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
            cv=cv,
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
        estimates = self._estimates(X)
        return estimates[0] if len(estimates) == 1 else estimates

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the share of rows predicted rightly; with several targets, rightly in all of them."""
        truths, predicted, weight = self._scored(X, y, sample_weight)
        return float(np.average(np.equal(truths, predicted).all(axis=0), weights=weight))

    def _prepared(self, dataset: Dataset, classes: Sequence[Array]) -> Dataset:
        if self.class_weight is None:
            return dataset
        _check_class_weight(self.class_weight, len(classes))
        target = ClassificationTarget.learn(pd.Series(classes[0], name=dataset.class_targets[0]))
        totals = np.sum([*dataset.map(partial(_class_totals, target))], axis=0)
        factors = weights_by_class(self.class_weight, classes[0], np.arange(len(totals)), totals)
        weigh = partial(_weighed, target, factors)
        validation = None if dataset.validation is None else weigh(dataset.validation)
        if not (factors @ totals and (validation is None or validation[WEIGHT].any())):
            raise SettingError("class_weight leaves every row a weight of zero. Give some class more.")
        return replace(dataset.then(weigh), validation=validation)

    def _store(self) -> Description:
        stored = super()._store()
        if isinstance(self.class_weight, dict):  # JSON's keys are text, and labels need not be
            stored["parameters"]["class_weight"] = [[store_label(k), w] for k, w in self.class_weight.items()]
        return stored

    @classmethod
    def _restore(cls, description: Description, arrays: Mapping[str, Array]) -> Self:
        estimator = super()._restore(description, arrays)
        if isinstance(estimator.class_weight, list):
            estimator.class_weight = {restore_label(label): w for label, w in estimator.class_weight}
        return estimator

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


def _class_totals(target: ClassificationTarget, frame: pd.DataFrame) -> Array:
    return np.bincount(target.encode(frame[target.name]), frame.get(WEIGHT), len(target.labels))


def _weighed(target: ClassificationTarget, factors: Array, frame: pd.DataFrame) -> pd.DataFrame:
    return frame.assign(**{WEIGHT: factors[target.encode(frame[target.name])] * frame.get(WEIGHT, 1)})


def _check_class_weight(setting: Any, n_targets: int) -> None:
    weights = setting.values() if isinstance(setting, dict) else [1 if setting == "balanced" else None]
    if not all(isinstance(weight, Real) and 0 <= float(weight) < math.inf for weight in weights):
        raise SettingError(
            f'class_weight must be "balanced" or a dict of weights, 0 or more; got {setting!r}.'
        )
    if n_targets > 1:
        raise SettingError("class_weight is for one target. With several, give each row a sample_weight.")
