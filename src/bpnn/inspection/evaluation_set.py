"""Rows with known answers, each paired with the model that is to predict it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import pandas as pd

from bpnn.support.arrays import Array
from bpnn.support.caching import cached_property
from bpnn.tabular.metrics import Metrics, metrics_of, truths_of
from bpnn.tabular.targets import ClassificationTarget, Target


class Estimator(Protocol):
    """What a TableModel, a baseline and any other kind of model have in common."""

    @property
    def targets(self) -> Sequence[Target]: ...

    def estimates(self, frame: pd.DataFrame) -> list[Array]: ...


@dataclass(frozen=True)
class EvaluationSet:
    """Under cross-validation each fold's rows go to the model that did not train on them."""

    targets: Sequence[Target]
    inputs: Sequence[str]
    frame: pd.DataFrame
    models: Sequence[Estimator]
    model_of: Array  # for each row, an index in the models

    @classmethod
    def of(
        cls,
        targets: Sequence[Target],
        inputs: Sequence[str],
        models: Sequence[Estimator],
        frames: Sequence[pd.DataFrame],
    ) -> "EvaluationSet":
        model_of = np.repeat(np.arange(len(frames)), [len(frame) for frame in frames])
        return cls(targets, inputs, pd.concat(frames), models, model_of)

    @cached_property
    def truths(self) -> list[Array]:
        return truths_of(self.targets, self.frame)

    @cached_property
    def estimates(self) -> list[Array]:
        return self.estimates_for(self.frame, np.arange(len(self.frame)))

    @cached_property
    def metrics(self) -> Metrics:
        return metrics_of(self.targets, self.truths, self.estimates)

    def estimates_for(self, altered: pd.DataFrame, rows: Array) -> list[Array]:
        """Predict copies of the set's `rows`, each by the model of the row that it was copied from."""
        shapes = [
            (len(target.labels),) if isinstance(target, ClassificationTarget) else ()
            for target in self.targets
        ]
        results = [np.zeros((len(rows), *shape)) for shape in shapes]
        for index, model in enumerate(self.models):
            if not len(own := np.flatnonzero(self.model_of[rows] == index)):
                continue
            estimates = model.estimates(altered if len(own) == len(rows) else altered.iloc[own])
            for result, estimate, ours, theirs in zip(
                results, estimates, self.targets, model.targets, strict=True
            ):
                if isinstance(theirs, ClassificationTarget):  # the early rows of a series may lack a class
                    result[own[:, None], ours.encode(pd.Series(theirs.labels))] = estimate
                else:
                    result[own] = estimate
        return results
