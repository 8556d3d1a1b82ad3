import os
import time
from contextlib import contextmanager
from unittest import mock

import numpy as np
import psutil
import pytest

pytest.importorskip("distributed")
da = pytest.importorskip("dask.array")
dd = pytest.importorskip("dask.dataframe")


def smooth(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 4))
    return X, np.sin(X[:, 0]) + 0.5 * X[:, 1] * X[:, 2] + 0.3 * rng.normal(size=n_rows)


def flat(*layers):
    return np.concatenate([array.ravel() for arrays in layers for array in arrays])


def wait_until(condition):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def kill_a_worker(client):
    """Kill the one that holds the most. Its nanny starts another."""
    holdings = client.has_what()
    address = max(holdings, key=lambda name: len(holdings[name]))
    psutil.Process(client.run(os.getpid, workers=[address])[address]).kill()


@contextmanager
def submissions(function):
    """Yield a list that gains an entry whenever the function is given to a worker."""
    from bpnn.distributed.worker_pool import WorkerPool

    seen, submit = [], WorkerPool.submit

    def watched(pool, given, *arguments, **options):
        seen.extend([given] * (given is function))
        return submit(pool, given, *arguments, **options)

    with mock.patch.object(WorkerPool, "submit", watched):
        yield seen
