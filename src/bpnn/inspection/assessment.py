"""Scoring a model, or the models of its folds, beside the baselines."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from bpnn.inspection.baselines import baseline_figures
from bpnn.inspection.evaluation_set import Estimator, EvaluationSet
from bpnn.tabular.metrics import Metrics

FOLDS, ROWS_FOR_TESTING = 5, 10


@dataclass(frozen=True)
class Assessment:
    trial: EvaluationSet
    baselines: Mapping[str, Metrics]  # "linear" and "constant", on the trial's rows
    baselines_cross_validated: bool = False  # on those rows, for want of the training rows


def assess_on(
    model: Estimator, inputs: Sequence[str], frame: pd.DataFrame, training: pd.DataFrame | None = None
) -> Assessment:
    """Score a finished model. Without its `training` rows, the baselines learn from folds of `frame`."""
    trial = EvaluationSet.of(model.targets, inputs, [model], [frame])
    if training is not None:
        return Assessment(trial, baseline_figures(trial, lambda _: training))
    if len(frame) < ROWS_FOR_TESTING:
        return Assessment(trial, {})
    fold_of = np.random.default_rng(0).permutation(len(frame)) % FOLDS
    by_fold = replace(trial, models=[model] * FOLDS, model_of=fold_of)
    return Assessment(trial, baseline_figures(by_fold, lambda index: trial.frame[fold_of != index]), True)
