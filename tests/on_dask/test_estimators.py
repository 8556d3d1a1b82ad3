import subprocess
import sys
from unittest import mock

import numpy as np
import pandas as pd
import pytest

from tests.on_dask.support import da, dd, flat, smooth, wait_until  # isort: split

import bpnn
from bpnn.cli import main
from bpnn.distributed import rows
from bpnn.errors import DataError, SettingError

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

X, y = smooth(1200)
X, y = X[y.argsort()], np.sort(y)  # so that no partition has every class
FRAME = pd.DataFrame(X, columns=list("abcd"))
LABELS = pd.Series(np.array(["low", "middle", "high"])[np.digitize(y, [-1, 0])])
WEIGHT = np.arange(1200) % 3.0


def on_dask(values):
    if isinstance(values, np.ndarray):
        return da.from_array(values, chunks=500)
    return dd.from_pandas(values, npartitions=3)


@pytest.mark.parametrize(
    ("kind", "options", "inputs", "targets", "weight"),
    [
        (bpnn.MLPClassifier, {"class_weight": "balanced"}, FRAME, LABELS, WEIGHT),
        (bpnn.MLPClassifier, {"class_weight": {True: 2}}, X, y > 0, None),
        (bpnn.MLPClassifier, {}, X, (X[:, :2] > 0).astype(int), None),
        (bpnn.MLPRegressor, {"solver": "lm"}, X.astype("float32"), np.column_stack([y, -y]), None),
        (bpnn.MLPRegressor, {"solver": "adam", "batch_size": 1200, "alpha": 5.0}, FRAME, y, 2.0),
    ],
)
def test_a_drop_in_learns_what_it_would_in_memory(client, kind, options, inputs, targets, weight):
    here, there = (
        kind(hidden_layer_sizes=(5,), max_iter=4, random_state=0, **{"solver": "lbfgs"} | options)
        for _ in "12"
    )
    here.fit(inputs, targets, weight)
    there.fit(on_dask(inputs), on_dask(targets), on_dask(weight) if weight is WEIGHT else weight)
    np.testing.assert_allclose(flat(there.coefs_), flat(here.coefs_), rtol=0, atol=1e-8)
    np.testing.assert_allclose(there.loss_curve_, here.loss_curve_, rtol=1e-9)
    for name in ("classes_", "feature_names_in_", "n_features_in_", "n_outputs_"):
        np.testing.assert_array_equal(getattr(there, name, None), getattr(here, name, None))
    assert there.score(on_dask(inputs), on_dask(targets)) == pytest.approx(here.score(inputs, targets))


def test_early_stopping_holds_rows_back_or_takes_those_given(client):
    model = bpnn.MLPRegressor(hidden_layer_sizes=(8,), early_stopping=True, max_iter=3, random_state=0)
    model.fit(on_dask(X), y)
    assert len(model.validation_scores_) == 3
    assert 1040 < model.t_ / 3 < 1120
    model.fit(on_dask(X), y, X_val=on_dask(X[::5]), y_val=on_dask(y[::5]))
    assert model.t_ == 3 * 1200
    assert model.best_validation_score_ == pytest.approx(model.score(X[::5], y[::5]))


def test_short_fits_add_up_to_a_long_one(client):
    def model(**options):
        return bpnn.MLPClassifier((5,), random_state=0, shuffle=False, **options)

    whole, warm, partial = model(max_iter=2), model(max_iter=1, warm_start=True), model()
    whole.fit(on_dask(X), LABELS)
    for _ in range(2):
        warm.fit(on_dask(X), LABELS)
        partial.partial_fit(on_dask(X), LABELS, classes=LABELS.unique())
    np.testing.assert_array_equal([flat(warm.coefs_), flat(partial.coefs_)], [flat(whole.coefs_)] * 2)


@pytest.mark.parametrize(
    ("options", "arguments", "message"),
    [
        ({}, (X, None), "y is None"),
        ({}, (X[:, 0], LABELS), "Reshape it"),
        ({}, (X, y), "Unknown label type: continuous"),
        ({}, (np.where(X > 3, np.nan, X), LABELS), "contains NaN"),
        ({}, (X, LABELS, -WEIGHT), "negative weights"),
        ({}, (X, LABELS, 0 * WEIGHT), "all zero"),
        ({"early_stopping": True, "validation_fraction": 1e-6}, (X, LABELS), "validation set is too small"),
        ({"class_weight": "balanced"}, (X, X[:, :2] > 0), "one class a row"),
    ],
)
def test_what_cannot_work_is_refused_and_changes_nothing(options, arguments, message):
    model = bpnn.MLPClassifier(**options)
    with pytest.raises((DataError, SettingError), match=message):
        model.fit(on_dask(arguments[0]), *arguments[1:])
    assert not hasattr(model, "n_features_in_")


def test_predictions_are_dask_arrays_from_the_model_as_it_was(client):
    model, net = bpnn.MLPClassifier((5,), max_iter=3).fit(FRAME, LABELS), bpnn.Network([4, 3, 2])
    frame = on_dask(FRAME)
    lazy = [
        model.predict(frame[frame.a > 2]),
        model.predict_proba(frame),
        net.forward(da.from_array(X, (500, 3))),
    ]
    expected = [model.predict(FRAME[FRAME.a > 2]), model.predict_proba(FRAME), net.forward(X)]
    net.weights[0][:] = 0
    assert [(each.shape, each.dtype) for each in lazy] == [(each.shape, each.dtype) for each in expected]
    np.testing.assert_array_equal(lazy[0].compute(), expected[0])
    for got, wanted in zip(lazy[1:], expected[1:], strict=True):
        np.testing.assert_allclose(got.compute(), wanted, atol=1e-14)
    with pytest.raises(ValueError, match="feature names"):
        model.predict(frame[["a", "b"]])


@pytest.fixture
def small_sample(monkeypatch):
    """So that these tables count as large."""
    monkeypatch.setattr("bpnn.streaming.sample.MOST_ROWS", 400)


def test_a_table_model_learns_from_raw_columns_on_the_workers(client, small_sample):
    raw = FRAME.assign(a=FRAME.a.where(WEIGHT > 0), side=np.where(y > 0, "up", "down"))
    model = bpnn.Classifier((8,), epochs=5, restarts=2, n_jobs=2, random_state=0)
    with mock.patch.object(rows, "added", wraps=rows.added) as added:
        model.fit(on_dask(raw), on_dask(LABELS))
    assert added.call_count >= 10
    wait_until(lambda: not client.futures)
    assert model.classes_.tolist() == ["high", "low", "middle"]
    assert (model.predict(raw)[y > 0] == "high").mean() > 0.95


@pytest.mark.parametrize("weight", [None, 2.0, WEIGHT])
def test_a_table_model_weighs_rows_and_classes_as_in_memory(weight):
    here, there = (
        bpnn.Classifier(4, solver="lbfgs", epochs=5, class_weight="balanced", random_state=0) for _ in "12"
    )
    here.fit(FRAME, LABELS, weight)
    there.fit(on_dask(FRAME), on_dask(LABELS), weight)
    np.testing.assert_allclose(there.predict_proba(FRAME), here.predict_proba(FRAME), atol=1e-6)


@pytest.mark.parametrize("kind", [bpnn.Regressor, bpnn.MLPRegressor])
@pytest.mark.parametrize(
    ("weight", "message"), [(X, "a vector with one"), (np.inf + WEIGHT, "sample_weight")]
)
def test_bad_weights_are_named(kind, weight, message):
    with pytest.raises(DataError, match=message):
        kind().fit(on_dask(X), y, weight)


def test_the_command_line_trains_on_a_scheduler(cluster, small_sample, tmp_path):
    FRAME.assign(y=y).to_csv(tmp_path / "rows.csv", index=False)
    options = ["--hidden", "8", "--solver", "lm", "--epochs", "8", "--test-fraction", "0.1"]
    with pytest.raises(SystemExit, match="0"), mock.patch.object(rows, "added", wraps=rows.added) as added:
        main(
            [
                "train",
                str(tmp_path / "rows.csv"),
                "--out",
                str(tmp_path / "m"),
                *options,
                "--scheduler",
                cluster.scheduler_address,
            ]
        )
    assert added.call_count >= 8
    assert np.std(bpnn.load(tmp_path / "m").predict(FRAME) - y) < 0.4


def test_a_wrong_address_is_refused_before_the_file_is_read(tmp_path, capsys):
    (file := tmp_path / "rows.csv").touch()  # reading it would be another error
    with pytest.raises(SystemExit, match="2"):
        main(["train", str(file), "--out", str(tmp_path / "m"), "--scheduler", "tcp://127.0.0.1:port"])
    assert "No Dask scheduler answers" in capsys.readouterr().err


def test_without_dask_the_extra_is_named():
    code = "import sys; sys.modules['distributed'] = None; import bpnn.distributed.table"
    assert (
        'pip install "bpnn[dask]"'
        in subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    )


@pytest.mark.parametrize("columns", ["unit", ["unit", "site"]])
def test_groups_wild_cells_and_a_log_link(client, columns):
    table = FRAME.assign(unit=np.arange(1200) % 100, site="north", y=np.exp(y))
    table.loc[700, "y"] = -999
    spread, model = on_dask(table), bpnn.Regressor(8, solver="lbfgs", epochs=60, loss="log", random_state=0)
    with pytest.warns(bpnn.DataWarning, match="-999 in row 700"):
        model.fit(spread[[*"abcd"]], spread.y, groups=spread[columns])
    assert model.n_outputs_ == 1 and model.score(FRAME, np.exp(y)) > 0.8
    with pytest.raises(SettingError, match=r"The (179|180) held-out"):  # 15 groups of 12
        model.predict_interval(FRAME, 0.999)
