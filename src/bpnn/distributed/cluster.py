"""Training on Dask. Rows stay on the workers, where the engine runs; the solver runs on the client."""

from bpnn.errors import SettingError

try:
    import distributed  # noqa: F401
except ImportError as error:
    raise SettingError(
        'Training on Dask needs the dask and distributed packages. Install them: pip install "bpnn[dask]"'
    ) from error

from bpnn.distributed.executor import backend
from bpnn.distributed.table import spread

__all__ = ["backend", "spread"]
