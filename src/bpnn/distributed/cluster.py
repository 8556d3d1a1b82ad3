from bpnn.distributed.table import spread as spread  # SHIM
from bpnn.distributed.worker_pool import backend as backend  # SHIM
