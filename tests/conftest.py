from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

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
    from bpnn.tabular.ensemble import splits

    monkeypatch.setattr(kinds, "FEWEST_STEPS", 10)
    monkeypatch.setattr(kinds, "EPOCHS", 6)
    monkeypatch.setattr(kinds, "BAYESIAN_EPOCHS", 3)
    monkeypatch.setattr(splits, "FURTHER", 3)
