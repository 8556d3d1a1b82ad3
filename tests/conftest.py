import json
from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import HealthCheck, settings

from bpnn.cli import main

# Seeded, so that a failure repeats; no deadline, since a first example may compile kernels.
settings.register_profile(
    "bpnn",
    derandomize=True,
    report_multiple_bugs=False,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("bpnn")


@pytest.fixture(scope="session")
def shared():
    """The folder of outside data beside the checkout. Tests that need it skip where it is absent."""
    folder = Path(__file__).parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip("needs the outside data in ../shared")
    return folder


@pytest.fixture
def small_buffers(monkeypatch):
    """Makes a few thousand rows a large table: many pieces, several buffers, and a sample of about 600."""
    from bpnn.streaming import buffers
    from bpnn.streaming import sample as survey

    for name, value in {"MOST_ROWS": 600, "FEWEST_ROWS": 600, "CELLS": 600}.items():
        monkeypatch.setattr(survey, name, value)
    monkeypatch.setattr(buffers, "MOST_PIECE_ROWS", 50)
    monkeypatch.setattr(buffers, "BUFFER_BYTES", 1)


@pytest.fixture
def brief(monkeypatch):
    """The whole blend, but with few steps: for tests of anything but accuracy."""
    from bpnn.tabular.ensemble import base_learners as kinds
    from bpnn.tabular.ensemble import training

    monkeypatch.setattr(kinds, "FEWEST_STEPS", 10)
    monkeypatch.setattr(kinds, "EPOCHS", 6)
    monkeypatch.setattr(kinds, "BAYESIAN_EPOCHS", 3)
    monkeypatch.setattr(training, "SECOND_ROUND", 3)


class Done(NamedTuple):
    code: int
    out: str
    err: str


class Shell:
    """Runs the real entry point in this process, in an empty folder."""

    def __init__(self, capsys):
        self.capsys = capsys

    def __call__(self, *arguments):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return Done(stop.value.code, *self.capsys.readouterr())

    def ok(self, *arguments):
        done = self(*arguments)
        assert done.code == 0, done.err
        return done

    def json(self, *arguments):
        return json.loads(self.ok(*arguments, "--json").out)

    def train(self, *arguments):
        """One quick fit, unless the arguments say how to test."""
        says_how = {"--test-fraction", "--test-file", "--folds"}.intersection(map(str, arguments))
        arguments += () if says_how else ("--test-fraction", 0.2)
        return self.json("train", *arguments, "--hidden", 8, "--solver", "lbfgs", "--epochs", 60)

    def error(self, *arguments):
        done = self(*arguments)
        assert (done.code, done.out, done.err.count("Error: ")) == (2, "", 1), done
        return done.err.partition("Error: ")[2]


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Shell(capsys)
