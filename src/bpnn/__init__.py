"""Back-propagation neural networks: the textbook algorithm, compiled to native vector code."""

from importlib import import_module
from typing import TYPE_CHECKING

from bpnn.errors import (
    BpnnError,
    ClusterError,
    DataError,
    DataWarning,
    DivergenceError,
    ModelFileError,
    SettingError,
)
from bpnn.support.version import __version__ as __version__

if TYPE_CHECKING:
    from bpnn.dropin import MLPClassifier, MLPRegressor
    from bpnn.estimators import Classifier, MixedEstimator, Regressor
    from bpnn.exporting import export
    from bpnn.network import Network
    from bpnn.reporting.page import report
    from bpnn.storage.loading import load
    from bpnn.tables import read_table
    from bpnn.workflow.api import evaluate, search, train
    from bpnn.workflow.result import Result


__all__ = [
    "BpnnError",
    "Classifier",
    "ClusterError",
    "DataError",
    "DataWarning",
    "DivergenceError",
    "MLPClassifier",
    "MLPRegressor",
    "MixedEstimator",
    "ModelFileError",
    "Network",
    "Regressor",
    "Result",
    "SettingError",
    "evaluate",
    "export",
    "load",
    "read_table",
    "report",
    "search",
    "train",
]

# Imported on first use, so that nobody waits for pandas or scikit-learn without needing them.
_HOMES = {
    "Classifier": "bpnn.estimators",
    "MLPClassifier": "bpnn.dropin",
    "MLPRegressor": "bpnn.dropin",
    "MixedEstimator": "bpnn.estimators",
    "Network": "bpnn.network",
    "Regressor": "bpnn.estimators",
    "Result": "bpnn.workflow.result",
    "evaluate": "bpnn.workflow.api",
    "export": "bpnn.exporting",
    "load": "bpnn.storage.loading",
    "read_table": "bpnn.tables",
    "report": "bpnn.reporting.page",
    "search": "bpnn.workflow.api",
    "train": "bpnn.workflow.api",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'bpnn' has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(_HOMES[name]), name)
    return value


def __dir__() -> list[str]:
    return __all__
