import tracemalloc

import numpy as np
import pandas as pd
import pytest

from bpnn import Classifier, Regressor
from bpnn.streaming import buffers, local
from bpnn.streaming import sample as survey
from bpnn.streaming import table as large
from bpnn.streaming.local import LocalTable
from bpnn.tabular import fitting
from bpnn.tabular.ensemble import base_learners as kinds
from bpnn.tabular.ensemble import training
from bpnn.tabular.fitting import fit_table_model
from bpnn.tabular.preprocessing.features import MissingIndicator
from bpnn.tabular.settings import Settings
from bpnn.tabular.training_data import TrainingData
from tests.support import dataset_of

pytestmark = pytest.mark.usefixtures("small_buffers")


def curved(n_rows, seed, n_columns=4):
    """Sorted by the target, which is the worst order to meet rows in."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_columns))
    y = np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2] + 3 * X[:, 3] + 0.3 * rng.normal(size=n_rows)
    return X[y.argsort()], np.sort(y)


@pytest.fixture
def mapped(tmp_path):
    def save(X):
        np.save(tmp_path / "X.npy", X)
        return np.load(tmp_path / "X.npy", mmap_mode="r")

    return save


@pytest.fixture
def reads(monkeypatch):
    """Has an entry for each network that trained on streamed rows."""
    seen, rows = [], LocalTable.rows
    monkeypatch.setattr(LocalTable, "rows", lambda *own: seen.append(own) or rows(*own))
    return seen


@pytest.mark.parametrize("settings", [{"hidden_layer_sizes": (32, 32), "epochs": 20}, {}], ids=str)
def test_a_sorted_table_is_learned_as_well_as_in_memory(mapped, reads, monkeypatch, settings):
    monkeypatch.setattr(buffers, "MOST_PIECE_ROWS", 200)
    monkeypatch.setattr(training, "SECOND_ROUND", 1)
    monkeypatch.setattr(kinds, "EPOCHS", 12)
    monkeypatch.setattr(kinds, "FEWEST_STEPS", 10)
    monkeypatch.setattr(kinds, "BAYESIAN_EPOCHS", 2)
    (X, y), (X_test, y_test) = curved(12_000, 0), curved(5000, 1)

    def error(X):
        model = Regressor(**settings, random_state=0).fit(X, y)
        return np.sqrt(((model.predict(X_test) - y_test) ** 2).mean())

    held = error(X)
    assert not reads
    assert error(mapped(X)) < 1.05 * held < 0.4
    assert reads


def test_a_mapped_array_is_not_copied(mapped):
    X, y = curved(60_000, 0, n_columns=60)
    model = Regressor(4, epochs=1).fit(X[::100], y[::100])  # so that imports are not counted
    X = mapped(X)
    tracemalloc.start()
    try:
        model.fit(np.asarray(X), y)
        assert tracemalloc.get_traced_memory()[1] < X.nbytes / 2  # a float32 copy
    finally:
        tracemalloc.stop()


def test_a_frame_whose_copies_would_not_fit_goes_in_blocks(reads, monkeypatch):
    monkeypatch.setattr(large, "SURELY_FITS", 0)
    monkeypatch.setattr(large, "available_bytes", lambda: 200_000)
    X, y = curved(3000, 0)
    frame = pd.DataFrame(X, index=[f"row {n % 5}" for n in range(3000)]).add_prefix("x")
    assert Regressor(8, solver="lm", epochs=20, random_state=0).fit(frame, y).score(frame, y) > 0.95
    assert reads


def test_weights_reach_the_streamed_rows(mapped, reads):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(4000, 2)), np.arange(4000) % 3
    weight = np.array([3.0, 1.0, 0.0])[y]
    model = Classifier(2, solver="lbfgs", class_weight={1: 9}, random_state=0).fit(mapped(X), y, weight)
    assert model.predict_proba(X).mean(axis=0) == pytest.approx([0.25, 0.75, 0], abs=0.06)
    assert reads


def test_validation_rows_may_be_given(mapped):
    (X, y), (X_val, y_val) = curved(3000, 0), curved(77, 1)
    model = Regressor(8, epochs=30, random_state=0).fit(mapped(X), y, X_val=X_val, y_val=y_val)
    assert model.model_.record["networks"][0]["validation_rows"] == 77
    assert model.score(X_val, y_val) > 0.9


def test_what_only_one_row_shows_is_not_lost():
    n, rng = 20_000, np.random.default_rng(0)
    frame = pd.DataFrame(
        {"gap": rng.normal(size=n), "spike": 0.0, "town": "A", "label": "usual", "cost": 0.0}
    )
    frame.loc[12_345] = [np.nan, 7.0, "B", "rare", 5.0]
    tasks = {"label": "classification", "cost": "regression"}
    held, streamed = (
        fit_table_model(dataset_of(frame, tasks, streamed=each), Settings([2], epochs=1))
        for each in (False, True)
    )
    assert streamed.columns == held.columns
    assert [column.name for column in streamed.columns] == ["gap", "spike", "town"]
    assert MissingIndicator(0) in streamed.encodings[0]
    assert streamed.targets[0].labels == ["rare", "usual"]
    assert streamed.targets[1].scale == pytest.approx(frame.cost.std(ddof=0))
    assert streamed.targets[1].centre == pytest.approx(frame.cost.mean())


def test_big_endian_arrays_are_learned_like_others(mapped):
    X, y = curved(3000, 0)
    labels, big = (y > 0).astype("i4"), mapped(X.astype(">f8"))
    usual = Classifier(4, epochs=1, random_state=0).fit(X[::10], labels[::10])
    swapped = Classifier(4, epochs=1, random_state=0).fit(big[::10], labels[::10].astype(">i4"))
    assert (swapped.predict_proba(big) == usual.predict_proba(X)).all()
    assert Regressor(16, epochs=10, random_state=0).fit(big, y.astype(">f8")).score(X, y) > 0.85


@pytest.fixture
def shops():
    rng = np.random.default_rng(0)
    codes = rng.integers(0, 500, 8000)
    return pd.DataFrame({"shop": [f"s{code}" for code in codes], "y": np.sin(codes)})


def test_levels_of_text_swell_neither_the_sample_nor_the_buffers(shops, monkeypatch):
    monkeypatch.setattr(survey, "MOST_ROWS", 7000)
    monkeypatch.setattr(survey, "FEWEST_ROWS", 7000)
    monkeypatch.setattr(buffers, "MOST_PIECE_ROWS", 500)
    monkeypatch.setattr(local, "MOST_ENCODED_BYTES", 2**17)
    sizes, rows = [], TrainingData.rows
    monkeypatch.setattr(TrainingData, "rows", lambda own, **how: sizes.append(len(own.Y)) or rows(own, **how))
    model = fit_table_model(dataset_of(shops, streamed=True), Settings([8], epochs=6))
    assert max(sizes) <= 1200  # the validation rows
    assert np.abs(model.estimates(shops)[0] - shops.y).mean() < 0.05


def test_pieces_that_are_dealt_into_parts_give_each_row_once(shops, monkeypatch):
    def fitted():
        settings = Settings([2], solver="lbfgs", epochs=3)
        return fit_table_model(dataset_of(shops, streamed=True), settings).estimates(shops)[0]

    whole = fitted()
    monkeypatch.setattr(local, "MOST_ENCODED_BYTES", 2**16)
    assert fitted() == pytest.approx(whole, abs=1e-9)


def test_the_sample_shrinks_if_levels_of_text_make_it_wide(shops, monkeypatch):
    monkeypatch.setattr(survey, "MOST_ROWS", 7000)
    monkeypatch.setattr(survey, "CELLS", 60_000)
    problems, fit = [], fitting.fit_single_network
    monkeypatch.setattr(fitting, "fit_single_network", lambda *own: problems.append(own[0]) or fit(*own))
    table = dataset_of(shops.assign(**{large.WEIGHT: 1.0 + np.arange(len(shops)) % 2}), streamed=True)
    model = fit_table_model(table, Settings([8], epochs=6))
    assert (problems[0].n_training, problems[0].n_rows) == (pytest.approx(1000, abs=150), 8000)
    assert np.abs(model.estimates(shops)[0] - shops.y).mean() < 0.05


def test_a_frame_whose_levels_would_not_fit_goes_in_blocks(reads, monkeypatch):
    monkeypatch.setattr(large, "SURELY_FITS", 0)
    monkeypatch.setattr(large, "available_bytes", lambda: 1_000_000)
    level = np.arange(3000) % 40
    X, y = pd.DataFrame({"shop": [f"s{n}" for n in level]}), np.sin(level)
    Regressor(8, epochs=1).fit(X[level < 5], y[level < 5])
    assert not reads
    assert Regressor(8, epochs=20, random_state=0).fit(X, y, 1 + level % 2).score(X, y) > 0.99
    assert reads
