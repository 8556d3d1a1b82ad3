import threading
from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bpnn.engines import make_engine
from bpnn.engines.interface import Rows
from bpnn.errors import SettingError
from bpnn.nn import optimizers
from bpnn.nn.initializers import initialize
from bpnn.nn.layers import Architecture
from bpnn.nn.losses import Loss
from bpnn.solvers import full_batch_solver
from bpnn.solvers.descent import GradientDescent
from bpnn.solvers.monitor import Limits, Monitor
from bpnn.solvers.objective import Cost, Objective
from bpnn.streaming import buffers
from bpnn.streaming.local import LocalTable
from bpnn.streaming.sample import draw_sample, row_hashes
from bpnn.streaming.scratch import ScratchFile, StoredFrames
from bpnn.streaming.table import Encoded
from bpnn.training.loop import train

pytestmark = pytest.mark.usefixtures("small_buffers")
SHAPE = Architecture.mlp((3, 5, 1), ("tanh", "identity"))


@given(st.lists(st.integers(0, 40), min_size=1, max_size=8), st.integers(1, 50), st.booleans())
def test_every_row_is_in_one_batch_and_only_the_last_is_short(sizes, batch_size, shuffles):
    numbers = np.arange(sum(sizes), dtype=float)
    parts = [Rows(part[:, None], part) for part in np.split(numbers, np.cumsum(sizes)[:-1])]
    rng = np.random.default_rng(0) if shuffles else None
    batches = [
        rows.Y[order[n * batch_size : (n + 1) * batch_size]]
        for rows, order, count in buffers.in_whole_batches(parts, batch_size, len(numbers), rng)
        for n in range(count)
    ]
    assert len(batches) == -(-len(numbers) // batch_size)
    assert all(len(batch) == batch_size for batch in batches[:-1])
    assert sorted(number for batch in batches for number in batch) == numbers.tolist()


@pytest.mark.parametrize("n_pieces", [1, 15, 16, 17, 100, 1001])
def test_each_buffer_draws_on_the_whole_table(n_pieces):
    plan = buffers.mixed(n_pieces, 1, np.random.default_rng(0))
    assert sorted(np.concatenate(plan)) == list(range(n_pieces))
    assert all(np.diff([-1, *pieces, n_pieces]).max() <= 2 * len(plan) for pieces in plan)


def as_rows(frame, weighted=True):
    frame = frame[frame.index % 7 != 0]
    weight = frame["w"].to_numpy() if weighted else None
    return Rows(np.ascontiguousarray(frame[["a", "b", "c"]]), frame[["y"]].to_numpy(), weight)


@pytest.fixture(params=["encoded each time", "stored"])
def both(request, tmp_path):
    """The same rows in memory and streamed."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(3000, 3)), columns=list("abc")).assign(w=rng.uniform(1, 2, 3000))
    frame = frame.assign(y=np.sin(frame.a) * frame.b)
    stored, rows = StoredFrames(tmp_path), as_rows(frame)
    for first in range(0, 3000, 1130):
        stored.append(frame[first : first + 1130])
    table = LocalTable(stored.read, len(stored.pieces), stored.piece_rows, stored.piece_bytes, tmp_path)
    counts = np.array([*table.map(lambda block: as_rows(block).n_rows)])
    assert len(counts) > 2
    passes = 100 if request.param == "stored" else 1
    return rows, table.rows(Encoded(as_rows, counts, rows.total_weight, rows, passes))


def fitted(rows, solver, epochs):
    parameters = initialize("glorot", SHAPE, np.random.RandomState(0), "float64")
    objective = Objective(make_engine(), SHAPE, Cost(Loss("squared"), 0.1), rows)
    return parameters, train(objective, solver, Monitor(parameters, Limits(epochs)))


@pytest.mark.parametrize("name", ["lbfgs", "lm", "br", "scg", "rprop"])
def test_full_batch_solvers_equal_the_fit_in_memory(both, name):
    held, streamed = (fitted(rows, full_batch_solver(name), 6)[0] for rows in both)
    np.testing.assert_allclose(streamed, held, rtol=1e-6, atol=1e-9)


def test_one_batch_of_all_rows_equals_the_fit_in_memory(both):
    held, streamed = (fitted(rows, GradientDescent(optimizers.adam(), 0.01), 4)[0] for rows in both)
    np.testing.assert_allclose(streamed, held, rtol=1e-9)


def test_minibatches_repeat_however_the_calls_are_cut_and_leave_no_thread(both, monkeypatch):
    def solver():
        return GradientDescent(optimizers.adam(), 0.01, 32, np.random.RandomState(0), dropout=0.05)

    threads = threading.active_count()
    (_, held), (streamed, history) = (fitted(rows, solver(), 20) for rows in both)
    assert history.loss[-1] == pytest.approx(held.loss[-1], rel=0.15)
    monkeypatch.setattr("bpnn.solvers.descent.MOST_STEPS", 7)
    np.testing.assert_array_equal(fitted(both[1], solver(), 20)[0], streamed)
    assert threading.active_count() == threads


def test_stored_frames_come_back_with_their_row_numbers(tmp_path):
    day = pd.Timestamp("2024-01-31").as_unit("us")
    first = pd.DataFrame({"n": 2**60 + np.arange(120), "text": pd.array([None] * 120, "str"), "day": day})
    second = pd.DataFrame({"n": [0.5, np.nan] * 40, "text": "é", "day": day})
    stored = StoredFrames(tmp_path)
    for frame in (first, first[:0], second):
        stored.append(frame)
    whole = pd.concat([first, second], ignore_index=True)
    pd.testing.assert_frame_equal(stored.read(np.arange(len(stored.pieces))), whole)
    pd.testing.assert_frame_equal(stored.read(np.array([1, 4])), pd.concat([whole[50:100], whole[170:]]))
    assert not list(tmp_path.iterdir())


def test_a_full_disk_is_named(tmp_path):
    resource = pytest.importorskip("resource")
    limit, file = partial(resource.setrlimit, resource.RLIMIT_FSIZE), ScratchFile(tmp_path)
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.raises(SettingError, match="--scratch"):
        try:
            limit((1000, before[1]))
            file.append(memoryview(bytes(2000)))
        finally:
            limit(before)


def test_the_sample_is_even_and_the_same_however_the_table_is_cut(monkeypatch):
    frame = pd.DataFrame({"x": np.arange(20_000)})
    sample = draw_sample(LocalTable.over(frame))
    assert np.histogram(sample.frame.x, 4)[0] == pytest.approx([150] * 4, abs=40)
    monkeypatch.setattr(buffers, "MOST_PIECE_ROWS", 333)
    pd.testing.assert_frame_equal(draw_sample(LocalTable.over(frame)).frame, sample.frame)
    # Neither the sample nor a neighbouring seed has anything in common with a seed's test rows.
    assert row_hashes(sample.frame.index, 0).mean() == pytest.approx(0.5, abs=0.05)
    assert abs(np.corrcoef(row_hashes(frame.index, 0)[1:], row_hashes(frame.index, 1)[:-1])[0, 1]) < 0.03
