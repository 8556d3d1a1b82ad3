"""All that knows Dask. Importing this package imports none of it; the submodules that need it do.

Rows stay on the workers, where the engine runs, and the solver runs on the client. Independent fits go to
the workers whole.
"""

import sys
from typing import TYPE_CHECKING

from bpnn.distributed.predicting import check_matrix, lazy_on_dask

if TYPE_CHECKING:
    from bpnn.distributed.executor import DaskExecutor

__all__ = ["check_matrix", "dask_executor", "lazy_on_dask"]


def dask_executor() -> "DaskExecutor | None":
    """Return the cluster's executor, if joblib's Dask backend has been chosen for independent fits."""
    if "distributed" not in sys.modules or "joblib" not in sys.modules:
        return None
    from bpnn.distributed.executor import DaskExecutor

    return DaskExecutor.current()
