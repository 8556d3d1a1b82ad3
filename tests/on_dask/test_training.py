import gc
import time
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pandas as pd
import pytest

from tests.on_dask.support import da, flat, kill_a_worker, smooth, submissions, wait_until  # isort: split

import bpnn
from bpnn import DataError, SettingError
from bpnn.distributed import rows, worker_pool
from bpnn.distributed.table import spread
from bpnn.engines import make_engine
from bpnn.engines.cancellation import cancel_when
from bpnn.engines.interface import Rows
from bpnn.nn.layers import Architecture
from bpnn.nn.losses import Loss
from bpnn.streaming.local import LocalTable
from bpnn.streaming.table import Encoded

X, y = smooth(3001)
ON_DASK = da.from_array(X, chunks=((2000, 1, 1000), (4,)))


def network(**options):
    return bpnn.Network([4, 12, 1], loss="squared", **options)


def parameters(net):
    return flat(net.weights, net.biases)


@pytest.fixture
def pretend(monkeypatch):
    """Deal the rows to any number of places, which the two workers share."""

    def set_size(size):
        start = worker_pool.WorkerPool.__init__

        def sized(self, client):
            start(self, client)
            self.size, self._assigned = size, (self._assigned * size)[:size]

        monkeypatch.setattr(worker_pool.WorkerPool, "__init__", sized)

    return set_size


@pytest.fixture
def streamed(monkeypatch, small_buffers):
    """Without a client, take these few rows for more than the memory holds."""
    monkeypatch.setattr("bpnn.distributed.numeric.should_stream", lambda _: True)


@pytest.fixture
def tiny_cluster():
    """Two workers of 100 kB in this process, which go on working however much more it takes."""
    from dask import config
    from distributed import LocalCluster

    unwatched = {f"distributed.worker.memory.{limit}": False for limit in ("target", "spill", "pause")}
    with (
        config.set(unwatched),
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            processes=False,
            protocol="tcp",
            host="127.0.0.1",
            memory_limit=100_000,
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        ) as cluster,
        cluster.get_client() as client,
    ):
        yield cluster, client


@pytest.mark.parametrize("solver", ["lm", "br", "scg", "rprop", "lbfgs", "sgd", "adam"])
def test_full_batch_training_equals_the_local_fit(client, solver):
    here, there = (network(l2=0.0 if solver == "br" else 0.5) for _ in range(2))
    expected, history = here.train(X, y, solver, epochs=4), there.train(ON_DASK, y, solver, epochs=4)
    np.testing.assert_allclose(parameters(there), parameters(here), rtol=0, atol=1e-8)
    np.testing.assert_allclose(history.loss, expected.loss, rtol=1e-9)


@pytest.mark.parametrize("solver", ["sgd", "adam"])
def test_a_few_large_batches_are_stepped_exactly(client, solver):
    """A batch of 1,000 rows is 500 laps of the deal, so both fits have the same batches."""
    (here := network(l2=0.5)).train(X, y, solver, batch_size=1000, epochs=2)
    (there := network(l2=0.5)).train(ON_DASK, y, solver, batch_size=1000, epochs=2)
    np.testing.assert_allclose(parameters(there), parameters(here), rtol=0, atol=1e-10)


def test_many_shards_add_up_in_a_tree_and_large_parameters_are_sent_once(client, pretend):
    pretend(17)
    net = bpnn.Network([4, 90, 90, 1], loss="squared", engine="numpy")  # 17 copies are over 1 MB
    with submissions(rows.added) as sums:
        np.testing.assert_allclose(flat(*net.gradients(ON_DASK, y)), flat(*net.gradients(X, y)), atol=1e-14)
    assert len(sums) == 3


@pytest.mark.parametrize(
    ("shards", "solver", "rate", "batch_size", "epochs"),
    [
        (1, "adam", 0.002, 128, 10),
        (2, "adam", 0.002, 128, 10),
        (2, "sgd", 0.05, 100, 10),
        (4, "adam", 0.002, 128, 10),
        (3, "sgd", 0.002, 1, 2),
    ],
)
def test_descent_on_a_sorted_table_gets_as_far_as_on_one_machine(
    client, pretend, shards, solver, rate, batch_size, epochs
):
    """The fits stop in mid-descent, where half the progress would show."""
    pretend(shards)
    (X, y), test = smooth(12_001), smooth(20_000, seed=1)
    X, y = X[y.argsort()], np.sort(y)
    errors = []
    for given, count in (
        (X, epochs),
        (da.from_array(X, chunks=((9000, 3001), (4,))), epochs),
        (X, epochs // 2),
    ):
        (net := network()).train(given, y, solver, rate, batch_size, count, shuffle=True)
        errors.append(np.sqrt(net.cost(*test)))
    local, on_dask, halfway = errors
    assert on_dask < 1.02 * local < halfway / 1.02


def test_rounds_are_shorter_at_a_rate_that_would_drive_the_workers_apart(client):
    def rounds(rate):
        with mock.patch.object(rows, "added", wraps=rows.added) as added:
            network().train(ON_DASK, y, "adam", rate, batch_size=64, epochs=1)
        return added.call_count

    assert rounds(0.001) == 1
    assert rounds(0.1) >= 4


@pytest.mark.parametrize("where", ["client", "streamed"])
def test_a_goal_is_judged_on_all_the_rows(request, where):
    request.getfixturevalue(where)
    costs, net = [], network(l2=3.0)
    watch = lambda _: costs.append(net.cost(X, y))  # noqa: E731
    history = net.train(ON_DASK, y, "adam", batch_size=100, goal=0.12, callback=watch)
    assert history.stop_reason == "goal"
    assert costs[-1] <= 0.12 < min(costs[:-1])


def test_a_killed_worker_costs_time_and_not_the_result(client):
    def fit(callback):
        model = bpnn.MLPRegressor(dropout=0.1, max_iter=5, random_state=0, callback=callback)
        with pytest.warns(Warning, match="Maximum iterations"):
            return flat(model.fit(ON_DASK, y).coefs_)

    calm, workers = fit(None), set(client.nthreads())
    np.testing.assert_array_equal(fit(lambda model: model.n_iter_ == 2 and kill_a_worker(client)), calm)
    assert not workers <= set(client.nthreads())


def test_blocks_that_a_dead_worker_held_are_sent_again(client):
    frame, loads = pd.DataFrame(X).assign(y=y), []
    local = LocalTable(lambda ns: loads.extend(ns) or frame[1000 * ns[0] : 1000 * ns[-1] + 1000], 4, 1000)
    architecture = Architecture.mlp((4, 3, 1), ("tanh", "identity"))
    w = np.linspace(-1, 1, architecture.n_parameters)

    def encode(block):
        return Rows(block.iloc[:, :4].to_numpy(), block[["y"]].to_numpy())

    with spread(client.scheduler.address, local) as table:
        encoded = Encoded(encode, np.array([*table.map(len)]), len(X), encode(frame[:2]))
        task = table.rows(encoded).task(make_engine(), architecture, Loss("squared"))
        loss, gradient = task.loss_and_gradient(w)
        assert loss == pytest.approx(make_engine().task(architecture, Loss("squared"), encode(frame)).loss(w))
        assert loads == [0, 1, 2, 3]
        kill_a_worker(client)
        np.testing.assert_array_equal(task.loss_and_gradient(w)[1], gradient)
        assert loads[4:] in ([0, 1], [2, 3])
        assert sum(table.map(len)) == len(X)


def test_fits_at_once_do_not_disturb_each_other_and_leave_nothing_behind(client):
    def fit(seed):
        (net := network(seed=seed)).train(ON_DASK, y, "adam", batch_size=64, epochs=3, shuffle=True)
        return parameters(net)

    gc.disable()
    try:
        with ThreadPoolExecutor(2) as pool:
            np.testing.assert_array_equal(list(pool.map(fit, [0, 1])), [fit(0), fit(1)])
        wait_until(lambda: not any(client.has_what().values()))
    finally:
        gc.enable()


def test_a_fit_on_another_thread_can_be_given_up_while_it_waits(client, tmp_path):
    def stuck():
        while not (tmp_path / "over").exists():
            time.sleep(0.01)

    workers = worker_pool.WorkerPool(client)
    with pytest.raises(KeyboardInterrupt), cancel_when(lambda: True):
        workers.gather([workers.submit(stuck)])
    (tmp_path / "over").touch()


def test_fits_take_turns_when_their_rows_do_not_all_fit(client):
    workers = worker_pool.WorkerPool(client)
    most = 0.6 * workers.memory
    with (
        workers.reserve_memory("rows", most),
        workers.reserve_memory("rows", most),
        cancel_when(lambda: True),
    ):
        waiting = workers.reserve_memory("other rows", most)
        with pytest.raises(KeyboardInterrupt), waiting:
            pass
    with workers.reserve_memory("other rows", most):
        pass


def test_a_cluster_that_stays_empty_is_reported(tiny_cluster, monkeypatch):
    cluster, client = tiny_cluster
    workers = worker_pool.WorkerPool(client)
    monkeypatch.setattr(worker_pool, "LONGEST_WAIT", 0.2)
    cluster.scale(0)
    wait_until(lambda: not client.nthreads())
    with pytest.raises(bpnn.ClusterError, match="have been gone"):
        workers.gather([workers.submit(int)])


def test_rows_that_the_workers_cannot_hold_are_refused(tiny_cluster):
    with pytest.raises(bpnn.ClusterError, match="3,001 rows, each of the 2 Dask workers needs"):
        network().train(ON_DASK, y)


def test_a_bad_value_is_placed(client):
    with pytest.raises(DataError, match=r"from row 2,001 on, counting from there: Y\[5\] is NaN"):
        network().train(ON_DASK, np.where(np.arange(len(y)) == 2006, np.nan, y))


def test_a_checkpoint_resumes_to_the_same_bits_and_knows_its_rows(client, tmp_path):
    def train(targets, **options):
        (net := network()).train(ON_DASK, targets, "adam", batch_size=64, epochs=4, shuffle=True, **options)
        return parameters(net)

    def interrupt(history):
        if history.epochs == 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(y, checkpoint=tmp_path / "kept", callback=interrupt)
    with pytest.raises((DataError, SettingError), match="X or Y"):
        train(y + 1, checkpoint=tmp_path / "kept", resume=True)
    np.testing.assert_array_equal(train(y, checkpoint=tmp_path / "kept", resume=True), train(y))


@pytest.mark.parametrize("too_large", [False, True])
def test_without_a_client_the_rows_are_held_or_streamed(request, too_large):
    if too_large:
        request.getfixturevalue("streamed")
    (here := network()).train(X, y, "lm", epochs=3)
    (there := network()).train(ON_DASK, da.from_array(y, chunks=700), "lm", epochs=3)
    np.testing.assert_allclose(parameters(there), parameters(here), rtol=0, atol=1e-8)
