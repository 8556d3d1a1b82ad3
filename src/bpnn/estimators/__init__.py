"""scikit-learn estimators that take a raw table and need no tuning."""

from bpnn.estimators.base import TableEstimator
from bpnn.estimators.classifier import Classifier
from bpnn.estimators.regressor import MixedEstimator, Regressor

__all__ = ["BY_TASK", "Classifier", "MixedEstimator", "Regressor"]
BY_TASK: dict[str, type[TableEstimator]] = {
    "regression": Regressor,
    "classification": Classifier,
    "mixed": MixedEstimator,
}
