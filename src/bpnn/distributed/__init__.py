"""Work on Dask's workers. Nothing of Dask is imported unless the user has it in use."""

import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from bpnn.distributed.executor import Errands


def dask_errands() -> "Errands | None":
    """Return the cluster's workers, if joblib's Dask backend has been chosen for independent fits."""
    if "distributed" not in sys.modules or "joblib" not in sys.modules:
        return None
    from bpnn.distributed.executor import Errands

    return Errands.current()
