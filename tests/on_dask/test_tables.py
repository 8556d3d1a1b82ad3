import gc
import socket
import sys
import threading
import time

import numpy as np
import pandas as pd
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.on_dask.support import da, dd  # isort: split

from benchmarks.cluster import loopback_cluster
from bpnn.distributed import partitions, worker_pool
from bpnn.distributed.table import shard_of, spread
from bpnn.errors import DataError
from bpnn.streaming.local import LocalTable


@pytest.fixture(params=["cluster", "no client"])
def anywhere(request):
    if request.param == "cluster":
        request.getfixturevalue("client")


def table_of(*given):
    return partitions.table_of(*given)[0]


def whole(table):
    return pd.concat(table.map(pd.DataFrame))


def test_the_cluster_listens_and_connects_on_loopback_alone(client):
    processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
    connections = [each for process in processes for each in process.net_connections()]
    assert {end.ip for each in connections for end in (each.laddr, each.raddr) if end} == {"127.0.0.1"}


def test_rows_pair_by_position_whatever_the_chunks(anywhere):
    X = np.arange(15_000.0).reshape(5000, 3)
    inputs = da.from_array(X, chunks=((1, 0, 2999, 2000), (2, 1)))
    y = dd.from_pandas(pd.Series(-X[:, 0], name="y", index=np.arange(5000)[::-1]), npartitions=7, sort=False)
    frame = whole(table_of(inputs, y, X[:, 1].tolist()))
    assert frame.index.tolist() == list(range(5000))
    assert frame.columns.tolist() == [0, 1, 2, "y", 0]
    np.testing.assert_array_equal(frame, np.column_stack([X, -X[:, 0], X[:, 1]]))


def test_a_filtered_and_shuffled_frame_keeps_each_row_with_its_target(anywhere):
    frame = dd.from_pandas(pd.DataFrame({"a": np.arange(600), "y": -np.arange(600)}), npartitions=4)
    frame = frame[frame.a >= 200].shuffle("a")
    got = whole(table_of(frame[["a"]], frame.y).then(lambda block: block[block.a % 2 == 0]))
    assert sorted(got.a) == list(range(200, 600, 2))
    assert (got.a == -got.y).all()


def test_mistakes_and_the_users_own_errors_arrive_as_themselves(anywhere):
    X = da.ones((10, 2), chunks=5)
    with pytest.raises(DataError, match="y has 9 rows and X has 10"):
        table_of(X, np.ones(9))
    with pytest.raises(DataError, match="X has no rows"):
        table_of(X[:0], [])
    with pytest.raises(DataError, match="1 or 2 dimensions"):
        table_of(X[..., None], np.ones(10))
    with pytest.raises(ZeroDivisionError):
        table_of(X.map_blocks(lambda _: 1 / 0, meta=np.ones((0, 0))), np.ones(10))
    with pytest.raises(KeyError, match="absent"):
        list(table_of(X, np.ones(10)).map(lambda block: block["absent"]))


@given(st.integers(1, 3000), st.integers(1, 40))
def test_shards_are_equal_with_the_largest_first(n_rows, n_shards):
    sizes = np.bincount(shard_of(np.arange(n_rows), n_rows, n_shards), minlength=n_shards)
    assert sizes.tolist() == [len(part) for part in np.array_split(np.arange(n_rows), n_shards)]


@pytest.mark.parametrize("labels", [np.arange(8000) % 2, np.arange(8000) // 4000])
def test_each_shard_gets_its_share_of_alternating_or_sorted_classes(labels):
    shares = np.bincount(shard_of(np.arange(8000), 8000, 4), labels) / 2000
    np.testing.assert_allclose(shares, 0.5, atol=0.03)


def test_dead_workers_places_go_to_the_others_and_then_to_their_replacements():
    assert worker_pool.reassigned(["a", "b", "c"], ["a", "c"]) == ["a", "a", "c"]
    assert sorted(worker_pool.reassigned(["a", "a", "c"], ["a", "c", "d"])) == ["a", "c", "d"]
    assert (
        worker_pool.reassigned(["a", "b"], ["a", "b", "c"])
        == worker_pool.reassigned(["a", "b"], [])
        == ["a", "b"]
    )


def test_a_table_whose_first_rows_are_left_out_is_sent_a_buffer_at_a_time(cluster, monkeypatch):
    monkeypatch.setattr("bpnn.streaming.buffers.BUFFER_BYTES", 2**19)
    table = LocalTable.over(pd.DataFrame({"a": np.arange(8.0 * 2**16)})).then(
        lambda rows: rows[rows.a >= 2**17]
    )
    with spread(cluster.scheduler_address, table) as sent:
        assert list(sent.map(len)) == [0] * 2 + [2**16] * 6


def test_giving_up_on_a_result_logs_no_traceback(cluster, caplog):
    with worker_pool.connect(cluster.scheduler_address) as workers, pytest.raises(worker_pool.JobCancelled):
        workers.gather([workers.submit(time.sleep, 1)], cancelled=lambda: True)
    gc.collect()
    assert "never retrieved" not in caplog.text


def refusal(address):
    with pytest.raises(worker_pool.ClusterError) as caught, spread(address, None):
        pass
    return str(caught.value)


def test_an_absent_scheduler_and_an_empty_cluster_are_named(monkeypatch):
    monkeypatch.setattr(worker_pool, "FIRST_WAIT", 1)
    threads = set(threading.enumerate())
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        assert "No Dask scheduler answers" in refusal(f"tcp://127.0.0.1:{deaf.getsockname()[1]}")
    assert "No Dask scheduler answers" in refusal("tcp://127.0.0.1:port")
    assert "IO loop" not in [thread.name for thread in set(threading.enumerate()) - threads]
    with loopback_cluster(0) as empty:
        assert "has no workers" in refusal(empty.scheduler_address)


def test_workers_without_this_bpnn_are_named(client, monkeypatch):
    client.run(lambda: sys.modules.update(kept=__import__("bpnn"), bpnn=None))
    try:
        assert "cannot import bpnn" in refusal(client.scheduler.address)
    finally:
        client.run(lambda: sys.modules.update(bpnn=sys.modules.pop("kept")))
    monkeypatch.setattr(worker_pool, "__version__", "99")
    assert "and this is bpnn 99" in refusal(client.scheduler.address)
