from bpnn.distributed.predicting import lazy_on_dask as lazy_on_dask  # SHIM
