"""What cannot fit is refused, with its size, before anything is allocated."""

import json
import re
import tracemalloc

import numpy as np
import pytest

import bpnn
import bpnn.estimators  # now, so that its import is not counted as memory
import bpnn.workflow.experiment
from bpnn.cli import main
from bpnn.support import ram

X, Y = np.random.default_rng(0).normal(size=(40, 3)), np.arange(40) % 2
SIZE = r"64,0\d\d,001 weights, needs about [12]\.\d GB of memory, and only 1.0 GB is available"
HIDDEN = (8000, 8000)  # 64 million weights: over 1 GB to train
TRAINERS = {
    "Classifier": lambda: bpnn.Classifier(HIDDEN).fit(X, Y),
    "Regressor": lambda: bpnn.Regressor(HIDDEN, solver="lbfgs", restarts=2).fit(X, Y),
    "MLPClassifier": lambda: bpnn.MLPClassifier(HIDDEN).fit(X, Y),
    "MLPRegressor": lambda: bpnn.MLPRegressor(hidden_layer_sizes=HIDDEN).partial_fit(X, Y),
    "Network": lambda: bpnn.Network([3, *HIDDEN, 1]),
}


@pytest.fixture
def limit_memory(monkeypatch):
    """As a container does. `ulimit -v` cannot go so low in a process that has loaded the libraries."""
    return lambda size: monkeypatch.setattr(ram, "_group_limit", lambda: size)


@pytest.fixture
def in_a_container(limit_memory):
    """One of 1 GB. Fails the test if it allocates a fifth of a network's weights."""
    limit_memory(10**9)
    tracemalloc.start()
    yield
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 50e6


@pytest.mark.parametrize("name", TRAINERS)
def test_a_network_too_large_is_refused(name, in_a_container):
    with pytest.raises(bpnn.SettingError, match=SIZE):
        TRAINERS[name]()


def test_the_command_line_refuses_it(tmp_path, capsys, in_a_container):
    np.savetxt(table := tmp_path / "table.csv", X, delimiter=",")
    with pytest.raises(SystemExit, match="2"):
        main(["train", str(table), "--hidden", "8000,8000", "--out", str(tmp_path / "m.bpnn")])
    assert re.search(SIZE, " ".join(capsys.readouterr().err.split()))


def test_a_model_file_too_large_is_refused_under_a_real_limit(tmp_path, run):
    size, envelope = 3 * 10**9, json.dumps({"format": 1, "kind": "network", "sha256": "", "description": {}})
    array = {"dtype": "F32", "shape": [size // 4], "data_offsets": [0, size]}
    header = json.dumps({"__metadata__": {"bpnn": envelope}, "weights.0": array}).encode()
    with (tmp_path / "large.bpnn").open("wb") as file:
        file.write(len(header).to_bytes(8, "little") + header)
        file.truncate(file.tell() + size)  # a hole, which takes no disk
    script = """
        import resource, bpnn
        resource.setrlimit(resource.RLIMIT_AS, (2 * 10**9,) * 2)
        try:
            bpnn.load("large.bpnn")
        except bpnn.ModelFileError as error:
            print(error)
    """
    (message,) = run(script, OPENBLAS_NUM_THREADS=1)
    assert "large.bpnn needs about 9.0 GB of memory, and only 2.0 GB is available" in message


def test_a_saved_network_too_large_to_train_is_not_called_damaged(tmp_path, limit_memory):
    bpnn.Network([1000, 1000, 1]).save(tmp_path / "net.bpnn")  # 8 MB
    limit_memory(35e6)
    with pytest.raises(bpnn.ModelFileError, match="needs about 40 MB of memory, and only 35 MB"):
        bpnn.load(tmp_path / "net.bpnn")


def test_a_wide_layer_whose_signals_do_not_fit_is_refused(limit_memory):
    net = bpnn.Network([3, 200_000, 1])
    limit_memory(50e6)
    with pytest.raises(bpnn.SettingError, match="MB of memory, and only 50 MB"):
        net.train(X, Y)


@pytest.mark.parametrize(
    ("groups", "files", "limits"),
    [
        ("0::/", {"memory.max": "500\n"}, [500]),  # in a container
        ("0::/jobs/7/step", {"jobs/7/step/memory.max": "max\n", "jobs/7/memory.max": "80\n"}, [80]),
        ("5:cpu,cpuacct:/a\n4:memory:/docker/f00\n0::/", {"memory/memory.limit_in_bytes": "64\n"}, [64]),
        ("0::/mine", {"other/memory.max": "1\n"}, []),
        (None, {}, []),
    ],
)
def test_limits_of_control_groups(tmp_path, groups, files, limits):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | {"proc/self/cgroup": groups} if groups else {}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert list(ram._cgroup_limits(tmp_path)) == limits


def test_a_network_too_large_for_any_machine_is_refused():
    with pytest.raises(bpnn.SettingError, match="GB of memory, and only"):
        bpnn.Network([10**7, 10**7, 1])
