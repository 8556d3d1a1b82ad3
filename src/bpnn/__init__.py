"""Back-propagation neural networks: the textbook algorithm, compiled to native vector code."""

from importlib import import_module
from typing import TYPE_CHECKING

from bpnn.errors import BpnnError, ClusterError, DataError, DivergenceError, ModelFileError, SettingError
from bpnn.support.version import __version__ as __version__

if TYPE_CHECKING:
    from bpnn.dropin import MLPClassifier, MLPRegressor
    from bpnn.estimators import Classifier, Regressor
    from bpnn.exporting import export
    from bpnn.network import Network
    from bpnn.reporting.page import report
    from bpnn.storage.loading import load
    from bpnn.tables import read_table


__all__ = [
    "BpnnError",
    "Classifier",
    "ClusterError",
    "DataError",
    "DivergenceError",
    "MLPClassifier",
    "MLPRegressor",
    "ModelFileError",
    "Network",
    "Regressor",
    "SettingError",
    "export",
    "load",
    "read_table",
    "report",
]

# Imported on first use, so that nobody waits for pandas or scikit-learn without needing them.
_HOMES = {
    "Classifier": "bpnn.estimators",
    "MLPClassifier": "bpnn.dropin",
    "MLPRegressor": "bpnn.dropin",
    "Network": "bpnn.network",
    "Regressor": "bpnn.estimators",
    "export": "bpnn.exporting",
    "load": "bpnn.storage.loading",
    "read_table": "bpnn.tables",
    "report": "bpnn.reporting.page",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'bpnn' has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(_HOMES[name]), name)
    return value


# CPython maps and unmaps a piece of its frame stack whenever calls cross that piece's edge. Importing SciPy
# from here happens to do so 10,000 times, for 0.1 s. A large frame gets a piece with room for all below it.
__getattr__.__code__ = __getattr__.__code__.replace(co_stacksize=2**14)


def __dir__() -> list[str]:
    return __all__
