import os
from unittest import mock

import pytest


@pytest.fixture(scope="package")
def cluster():
    from benchmarks.cluster import loopback_cluster

    with mock.patch.dict(os.environ), loopback_cluster(2) as cluster:  # it sets OMP_NUM_THREADS here too
        yield cluster


@pytest.fixture
def client(cluster):
    """The current client, for this test alone."""
    with cluster.get_client() as client:
        client.wait_for_workers(2)
        yield client
