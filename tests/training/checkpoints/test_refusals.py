"""What a checkpoint refuses, and that refusing or failing loses nothing."""

from contextlib import ExitStack

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_array_equal
from scipy.sparse import csr_matrix

import bpnn
from bpnn.support.arrays import digest
from bpnn.training.checkpoints import checkpointer
from bpnn.training.checkpoints import folder as folders
from bpnn.training.checkpoints.checkpointer import read_state, write_state
from tests.faults.full_disk import room_for

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

X = np.random.default_rng(0).normal(size=(40, 3))
y = X[:, 0] * X[:, 1]


def train(X=X, y=y, network=None, **options):
    network = network or bpnn.Network([3, 4, 1], loss="squared")
    return network.train(X, y, **{"epochs": 5, **options}).loss


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.suffix != ".lock"}


def one_changed(array):
    changed = array.copy()
    changed.flat[17] = np.nextafter(changed.flat[17], 9)
    return changed


def edited_network():
    network = bpnn.Network([3, 4, 1], loss="squared")
    network.biases[0][0] = 0.5
    return network


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"resume": False}, "holds the checkpoint of an earlier run.*resume=True"),
        ({"X": one_changed(X)}, ": X changed"),
        ({"y": one_changed(y)}, ": Y changed"),
        ({"X_val": X, "Y_val": y}, "X_val changed"),
        ({"epochs": 6, "solver": "adam"}, "solver was 'sgd' and is now 'adam'; epochs was 5 and is now 6"),
        ({"network": bpnn.Network([3, 4, 1], loss="squared", seed=1)}, "seed was 0 and is now 1"),
        ({"network": bpnn.Network([3, 5, 1], loss="squared")}, r"sizes was \[3, 4, 1\]"),
        ({"network": edited_network()}, "the starting weights changed"),
    ],
)
def test_another_job_is_refused_and_the_checkpoint_stays(change, message, folder):
    first, before = train(checkpoint=folder), contents(folder)
    with pytest.raises(bpnn.SettingError, match=message):
        train(**{"checkpoint": folder, "resume": True, **change})
    assert contents(folder) == before
    assert train(np.asfortranarray(X), y.tolist(), checkpoint=str(folder), resume=True) == first


def test_a_drop_in_refuses_another_job_and_stays_as_it_was(folder):
    model = bpnn.MLPRegressor(hidden_layer_sizes=4, max_iter=5, random_state=0)
    before = model.fit(csr_matrix(X), y, checkpoint=folder).predict(X)
    with pytest.raises(bpnn.SettingError, match=": X changed; sample_weight changed"):
        model.fit(csr_matrix(one_changed(X)), y, np.arange(40), checkpoint=folder, resume=True)
    with pytest.raises(bpnn.SettingError, match="the starting weights changed"):
        model.set_params(warm_start=True).fit(csr_matrix(X), y, checkpoint=folder, resume=True)
    with pytest.raises(bpnn.SettingError, match=r"alpha was 0\.0001 and is now 1"):
        model.set_params(warm_start=False, alpha=1).fit(csr_matrix(X), y, checkpoint=folder, resume=True)
    assert_array_equal(model.predict(X), before)


@pytest.mark.parametrize("resume", [False, True])
def test_what_is_no_checkpoint_is_left_alone(resume, tmp_path):
    (table := tmp_path / "table.csv").write_text("a,b")
    for path in (table, tmp_path):
        with pytest.raises(bpnn.SettingError, match="is not a checkpoint"):
            train(checkpoint=path, resume=resume)
    assert list(tmp_path.iterdir()) == [table]
    assert table.read_text() == "a,b"


def test_bad_arguments(tmp_path):
    for options, message in [
        ({"resume": True}, "with --checkpoint"),
        ({"resume": "run"}, "The path goes in checkpoint"),
        ({"checkpoint": True}, "must be the path of a folder"),
        ({"checkpoint": tmp_path / "no" / "such"}, "does not exist"),
    ]:
        with pytest.raises(bpnn.SettingError, match=message):
            train(**options)


def test_resume_with_nothing_there_starts_afresh(tmp_path):
    assert train(checkpoint=tmp_path, resume=True) == train()


def test_a_job_that_failed_before_any_save_may_be_corrected(folder):
    with pytest.raises(bpnn.DivergenceError):
        train(checkpoint=folder, learning_rate=1e200)
    assert train(checkpoint=folder) == train()


def test_a_second_run_is_kept_out(folder):
    def intrude(_):
        with pytest.raises(bpnn.SettingError, match="Another run is using"):
            train(checkpoint=folder, resume=True)

    assert train(checkpoint=folder, callback=intrude) == train()


def test_another_release_is_refused_and_another_machine_is_told(folder):
    first = train(network=bpnn.Network([3, 4, 1], loss="squared", n_jobs=1), checkpoint=folder)
    moved = bpnn.Network([3, 4, 1], loss="squared", n_jobs=3)
    with pytest.warns(UserWarning, match="the number of threads was 1 and is now 3"):
        assert train(network=moved, checkpoint=folder, resume=True) == first
    write_state(header := folder / folders.HEADER, read_state(header) | {"version": "99.0"})
    with pytest.raises(bpnn.SettingError, match=f"written by bpnn 99.0, and this is {bpnn.__version__}"):
        train(checkpoint=folder, resume=True)


def test_a_damaged_fit_is_trained_again_and_a_damaged_header_refused(folder):
    first = train(checkpoint=folder)
    (entry,) = folder.glob("*-0-*")
    entry.write_bytes(entry.read_bytes()[:-1])
    with pytest.warns(UserWarning, match="is damaged, so its network is trained again"):
        assert train(checkpoint=folder, resume=True) == first
    (folder / folders.HEADER).write_bytes(b"")
    with pytest.raises(bpnn.SettingError, match="is damaged"):
        train(checkpoint=folder, resume=True)


def test_a_full_disk_keeps_the_last_save_and_training_goes_on(folder, eager, epochs_run):
    def fill(history):
        if history.epochs == 3:
            disk.enter_context(room_for(0))

    with ExitStack() as disk, pytest.warns(UserWarning, match="File too large") as warned:
        assert train(checkpoint=folder, callback=fill) == train()
    assert len(warned) == 1
    epochs_run()
    assert train(checkpoint=folder, resume=True)[-1] < 1
    assert epochs_run() == 3


def test_no_changed_bit_gives_another_state(tmp_path):
    state = {"a": np.array([1.5, 2.5]), "b": {"c": np.arange(2, dtype=np.uint32), "d": [0.1, 2**70, None]}}
    write_state(path := tmp_path / "state", state)
    content = path.read_bytes()
    assert repr(read_state(path)) == repr(state)
    for place in range(len(content)):
        path.write_bytes(content[:place] + bytes([content[place] ^ 1 << place % 8]) + content[place + 1 :])
        assert repr(read_state(path)) in ("None", repr(state))


@settings(max_examples=30, derandomize=True, deadline=None)
@given(arrays(np.float32, st.tuples(st.integers(1, 5), st.integers(2, 5))), st.data())
def test_a_digest_sees_values_and_shapes_but_no_layout(array, data):
    assert digest(array) == digest(np.asfortranarray(array)) != digest(array.reshape(-1, 1))
    changed = array.copy()
    changed.view(np.uint32).flat[data.draw(st.integers(0, array.size - 1))] ^= 1
    assert digest(changed) != digest(array)


def test_replayed_work_moves_the_clock_on(tmp_path):
    own = checkpointer.CheckpointManager(tmp_path, "job")
    own.catch_up(1e6)
    own.catch_up(5.0)
    assert 1e6 <= own.clock() < 2e6
