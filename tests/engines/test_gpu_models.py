"""Every kind of model trains with device="cuda" as it does on the CPU, and then needs no GPU."""

import itertools
import pickle
import subprocess
import sys
import threading
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pandas as pd
import pytest

import bpnn
from bpnn.cli import main
from bpnn.engines import make_engine

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

X = np.random.RandomState(0).randn(24, 2)
VALUES = X[:, 0] - X[:, 1] ** 2
CLASSES = np.digitize(VALUES, [-1, 0])


@pytest.fixture
def launches(cuda):
    from bpnn.engines.gpu.kernels import walk

    with mock.patch.object(walk, "run", wraps=walk.run) as run:
        yield run


def network(device, **options):
    net = bpnn.Network([2, 3, 1], hidden="tanh", output="identity", l2=0.1, seed=0, device=device)
    net.train(X, VALUES, epochs=2, **options)
    return net


SMALL = {"hidden_layer_sizes": (3,), "random_state": 0}
FITS = {
    "sgd": lambda device: network(device, batch_size=16, shuffle=True, goal=1e-9),
    "lm": lambda device: network(device, solver="lm"),
    "restarts": lambda device: network(device, solver="rprop", restarts=2),
    "MLPClassifier": lambda device: bpnn.MLPClassifier(**SMALL, max_iter=2, device=device).fit(X, CLASSES),
    "MLPRegressor": lambda device: bpnn.MLPRegressor(**SMALL, solver="lbfgs", max_iter=2, device=device).fit(
        X, VALUES
    ),
    "Classifier": lambda device: bpnn.Classifier(**SMALL, solver="adam", epochs=2, device=device).fit(
        X, CLASSES
    ),
    "Regressor": lambda device: bpnn.Regressor(**SMALL, solver="br", epochs=2, device=device).fit(X, VALUES),
}


@pytest.mark.parametrize("name", FITS)
def test_models_train_as_on_the_cpu_and_then_need_no_gpu(name, launches, tmp_path, monkeypatch):
    model, expected = FITS[name]("cuda"), FITS[name]("cpu")
    assert launches.called
    monkeypatch.setitem(sys.modules, "triton", None)
    model.save(tmp_path / "model.bpnn")
    method = "predict_proba" if "Classifier" in name else "predict"
    for copy in (model, bpnn.load(tmp_path / "model.bpnn"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_allclose(getattr(copy, method)(X), getattr(expected, method)(X), atol=1e-5)


@pytest.mark.parametrize("options", [[], ["--stream"]])
def test_the_command_line_trains_on_the_gpu(options, launches, tmp_path, monkeypatch):
    from bpnn.streaming import sample as survey

    monkeypatch.chdir(tmp_path)
    for name in ("CELLS", "FEWEST_ROWS", "MOST_ROWS"):  # so that these few rows are worth streaming
        monkeypatch.setattr(survey, name, 16)
    table = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "y": VALUES})
    table.to_csv("rows.csv", index=False)
    command = (
        "train rows.csv --hidden 3 --solver adam --epochs 2 --test-fraction 0.25 --device {0} --out {0}.bpnn"
    )
    for device in ("cpu", "cuda"):
        with pytest.raises(SystemExit, match="0"):
            main(command.format(device).split() + options)
        assert launches.called == (device == "cuda")
    got, expected = (bpnn.load(f"{device}.bpnn").predict(table) for device in ("cuda", "cpu"))
    np.testing.assert_allclose(got, expected, atol=1e-5)


def test_a_blend_trains_many_networks_at_once_each_on_a_stream_of_its_own(cuda, monkeypatch):
    from bpnn.engines.gpu import MOST_FITS, GpuEngine
    from bpnn.tabular.ensemble import members

    train, fits, all_running = members.train, [], threading.Barrier(MOST_FITS, timeout=60)

    def train_together(objective, solver, monitor):
        if len(objective.architecture.sizes) > 2 and len(fits) < MOST_FITS:  # the trends come before these
            fits.append(objective.engine.device)
            all_running.wait()
        if len(fits) == MOST_FITS:
            raise InterruptedError
        return train(objective, solver, monitor)

    # A whole blend would take the interpreter too long.
    monkeypatch.setattr(GpuEngine, "task", lambda _, *arguments: make_engine("numpy").task(*arguments))
    monkeypatch.setattr(members, "train", train_together)
    with pytest.raises(InterruptedError):
        bpnn.Regressor(device="cuda").fit(X, VALUES)
    assert len(set(fits)) == MOST_FITS


def test_calls_grow_long_beside_the_copying_of_the_weights(cuda, monkeypatch):
    from bpnn.engines.gpu import task
    from bpnn.solvers import descent

    lengths, call, ticks = [], task.GpuStepper.__call__, itertools.count()

    def counted(stepper, first_batch, steps):
        lengths.append(len(steps.size))
        return call(stepper, first_batch, steps)

    clock = SimpleNamespace(perf_counter=lambda: 0.03 * next(ticks))  # so a call seems to be all copying
    for module in (task, descent):
        monkeypatch.setattr(module, "time", clock)
    monkeypatch.setattr(task.GpuStepper, "__call__", counted)
    monkeypatch.setattr(descent, "MOST_STEPS", 6)
    bpnn.Network([2, 1], seed=0, device="cuda").train(X, CLASSES > 0, epochs=1, batch_size=2)
    assert lengths == [6, 6]


def test_nothing_else_imports_triton_or_torch():
    code = """
import sys, bpnn, bpnn.cli, bpnn.engines.gpu
bpnn.Network([1, 1]).train([[0.0]], [0.0], epochs=1)
[getattr(bpnn, name) for name in bpnn.__all__]
assert not {"torch", "triton"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_folds_share_the_gpu_from_threads_of_one_process(cuda):
    from bpnn.training.executor import run_jobs

    meeting = threading.Barrier(5, timeout=60)  # it would not pickle, and passes only if all wait at once
    assert sorted(run_jobs([meeting.wait] * 5, device="cuda")) == [0, 1, 2, 3, 4]
