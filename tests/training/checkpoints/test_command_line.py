"""Real signals to real processes. Each is sent on an event that was seen, never after a pause."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest

import bpnn
from bpnn.cli import main
from bpnn.training.checkpoints.checkpointer import read_state
from bpnn.workflow import experiment

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs process groups")
ENDLESS = "--test-fraction", "0.2", "--hidden", "16", "--epochs", "100000000"


@pytest.fixture(autouse=True)
def data(table, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table.to_csv("data.csv", index=False)


@pytest.fixture
def start():
    """Return a function that starts `bpnn train` in a process group of its own, after some Python."""
    processes = []

    def run(*arguments, first=""):
        code = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        code += f"{first}\nfrom bpnn.cli import main; main()"
        command = [sys.executable, "-c", code, "train", "data.csv", *arguments]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        processes.append(subprocess.Popen(command, **pipes, start_new_session=True))
        return processes[-1]

    yield run
    for process in processes:
        with process, suppress(ProcessLookupError):
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)


@pytest.fixture
def here(capsys):
    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main(["train", "data.csv", *arguments])
        return stop.value.code, *capsys.readouterr()

    return run


def wait_for_line(process, words):
    assert any(words in line for line in process.stderr)


def test_cross_validation_resumes_after_kill_9(start, here, epochs_run):
    options = "--hidden", "16", "--epochs", "150", "--restarts", "2", "--folds", "3"
    assert here(*options, "--out", "unbroken.bpnn")[0] == 0
    # It stands still once it has saved a network of the first fold or, if a helper took that, at its end.
    pause = """
import threading
from bpnn.training.checkpoints import checkpointer
from bpnn.workflow.experiment import Experiment
write = checkpointer.write_state
def write_then_pause(path, state, durable):
    write(path, state, durable=durable)
    if ".1-" in path.name:
        threading.Event().wait()
checkpointer.write_state, checkpointer.INTERVAL = write_then_pause, 1e9
Experiment.finish = lambda *_: threading.Event().wait()"""
    process = start(*options, "--checkpoint", "run", first=pause)
    while not list(Path("run").glob("[!.]*.1-*")):
        assert process.poll() is None
        time.sleep(0.01)
    os.killpg(process.pid, signal.SIGKILL)
    assert process.wait() == -signal.SIGKILL and not Path("data.bpnn").exists()
    files = Path("run").glob("[!.]*.safetensors")
    kept = {path: path.stat().st_mtime_ns for path in files if read_state(path).get("stop_reason")}

    assert "pass --resume" in here(*options, "--checkpoint", "run")[2]
    resume = *options, "--checkpoint", "run", "--resume"
    for other, message in [
        (("--seed", "1"), "seed was 0 and is now 1"),
        (("--folds", "4"), "--folds was 3 and is now 4"),
        (("--ignore", "a"), "the choice of columns changed"),
        (("--target", "c"), "the targets was {'y': 'regression'}"),
    ]:
        code, _, errors = here(*resume, *other)
        assert code == 2 and message in errors
    assert here(*resume)[0] == 0
    assert Path("data.bpnn").read_bytes() == Path("unbroken.bpnn").read_bytes()
    assert kept and all(path.stat().st_mtime_ns == then for path, then in kept.items())
    epochs_run()
    assert here(*resume)[0] == 0 and epochs_run() == 0


def test_ctrl_c_saves_beside_an_earlier_model(start, table):
    Path("data.bpnn").write_text("earlier")
    Path("data.interrupted.bpnn").write_text("earlier too")
    process = start(*ENDLESS, "--json", "--report", "page.html", "--checkpoint", "run")
    wait_for_line(process, "epoch")
    os.killpg(process.pid, signal.SIGINT)
    out, errors = process.communicate()
    assert process.returncode == 130 and "Traceback" not in errors
    assert "The earlier data.bpnn is unchanged" in errors and "--resume" in errors
    assert json.loads(out) == {"interrupted": True, "model": "data.interrupted-2.bpnn"}
    assert [Path(name).read_text()[:7] for name in ("data.bpnn", "data.interrupted.bpnn")] == ["earlier"] * 2
    assert bpnn.load("data.interrupted-2.bpnn").predict(table).shape == (200,)
    assert not Path("page.html").exists()


@pytest.mark.parametrize(
    ("stage", "words", "models"),
    [
        ("TrainingTable", "before anything was trained", []),
        ("baseline_metrics", "Saved the trained model, untested, as data.bpnn", ["data.bpnn"]),
        ("Result", "after data.bpnn was saved", ["data.bpnn"]),
    ],
)
def test_ctrl_c_before_and_after_training(stage, words, models, here, monkeypatch):
    def interrupted(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(experiment, stage, interrupted)
    code, _, errors = here("--test-fraction", "0.2", "--epochs", "2")
    assert code == 130 and words in errors
    assert [path.name for path in Path().glob("*.bpnn")] == models


def test_a_checkpoint_cannot_be_the_table_or_the_model(here):
    assert "is not a checkpoint" in here("--checkpoint", "data.csv", "--resume")[2]
    assert "Give each its own name" in here("--checkpoint", "data.bpnn")[2]
    assert [path.name for path in Path().iterdir()] == ["data.csv"]
