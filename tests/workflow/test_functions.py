"""`bpnn.train`, `evaluate` and `search`, and the estimator that they and their commands give."""

import inspect
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.inspection import partial_dependence, permutation_importance
from sklearn.metrics import accuracy_score, log_loss, r2_score
from sklearn.model_selection import cross_val_score

import bpnn

pytestmark = pytest.mark.filterwarnings("error")
QUICK = {"hidden": 6, "solver": "lbfgs", "epochs": 80}


@pytest.fixture
def plots(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng, n = np.random.default_rng(0), 600
    frame = pd.DataFrame({"id": range(1, n + 1), "rain": rng.uniform(0, 9, n).round(2)})
    frame["soil"], frame["idle"] = rng.choice(["clay", "sand", "loam"], n), rng.normal(size=n).round(2)
    frame["crop"] = (frame.rain**2 / 9 + 3 * (frame.soil == "loam") + rng.normal(0, 0.2, n)).round(3)
    frame.to_csv("plots.csv", index=False)
    return frame


def test_train_does_the_whole_job_and_neither_prints_nor_writes(plots, tmp_path, capsys):
    result = bpnn.train(plots, **QUICK)
    assert capsys.readouterr() == ("", "") and [path.name for path in tmp_path.iterdir()] == ["plots.csv"]
    metrics = result.metrics
    assert (metrics["task"], [*metrics["left_out"]], metrics["model"]) == ("regression", ["id"], None)
    assert metrics["test"]["r2"] > 0.99 > metrics["baselines"]["linear"]["r2"] > 0.9
    assert metrics["notes"] == result.notes and "regression" in result.notes[0] and "r2 0.99" in repr(result)
    assert "Test figures, on 120 rows" in result.report("page.html").read_text("utf-8")


@pytest.mark.parametrize(
    "options",
    [{}, {"folds": 3}, {"split": "ordered"}, {"split": "ordered", "folds": 2}, {"stream": True}],
    ids=str,
)
@pytest.mark.parametrize("source", ["file", "frame"])
def test_the_held_out_rows_give_the_figures(plots, small_buffers, options, source):
    plots = pd.concat([plots, plots.assign(rain=plots.rain + 0.001)], ignore_index=True).drop(columns="id")
    plots.loc[[0, 7, 8], "crop"] = np.nan
    plots.to_csv("plots.csv", index=False)
    plots = plots if source == "file" else plots.rename(index="plot {}".format)
    result = bpnn.train("plots.csv" if source == "file" else plots, **QUICK, **options)
    rows, test = result.held_out, result.metrics["test"]
    assert list(rows.columns) == ["row", "target", "actual", "predicted"] and rows.row.is_unique
    assert rows.actual.tolist() == plots.crop[rows.row].tolist() and len(rows) == test["rows"]
    assert r2_score(rows.actual, rows.predicted) == pytest.approx(test["r2"])
    if "folds" not in options:
        np.testing.assert_allclose(result.model.predict(plots.loc[rows.row]), rows.predicted)


def test_with_no_test_rows_none_are_held_out(plots):
    result = bpnn.train(plots, test_fraction=0, **QUICK)
    assert result.metrics["test"] is None and result.held_out.empty and "no row" in repr(result)


@pytest.mark.parametrize(
    "labels_of",
    [
        lambda crop: crop > 4,
        lambda crop: (crop > 4).map({True: "01", False: "02"}),
        lambda crop: pd.cut(crop, [-9, 2, 10, 99]),
        lambda crop: pd.cut(crop, [-9, 2, 5, 99], labels=[10, 2, 1]),
    ],
    ids=["booleans", "codes", "intervals", "categories"],
)
def test_a_frames_classes_come_back_as_they_were_given(plots, labels_of):
    plots["crop"] = labels_of(plots.crop)
    result = bpnn.train(plots, out="m.bpnn", **QUICK)
    rows, X = result.held_out, plots.loc[result.held_out.row]
    assert (rows.actual == X.crop.to_numpy()).all()
    for model in (result.model, bpnn.load("m.bpnn")):
        assert is_classifier(model) and model.classes_.tolist() == sorted(plots.crop.unique())
        assert (model.predict(X) == rows.predicted).all()
        assert (
            model.score(X, X.crop)
            == (rows.actual == rows.predicted).mean()
            == result.metrics["test"]["accuracy"]
        )
    codes = [model.classes_.tolist().index(label) for label in rows.actual]
    assert log_loss(codes, rows.filter(like="probability")) == pytest.approx(
        result.metrics["test"]["log_loss"]
    )


def test_a_commands_model_suits_scikit_learns_tools(run, plots):
    run.ok("train", "plots.csv", "--hidden", 6, "--solver", "lbfgs", "--epochs", 80)
    model, X, y = bpnn.load("plots.bpnn"), plots.drop(columns="crop"), plots.crop
    assert (
        type(model) is bpnn.Regressor and is_regressor(model) and model.feature_names_in_.tolist() == list(X)
    )
    assert (
        model.score(X, y)
        == pytest.approx(r2_score(y, model.predict(X.to_numpy())))
        == pytest.approx(1, abs=0.01)
    )
    found = permutation_importance(model, X, y, n_repeats=2, random_state=0).importances_mean
    assert found[0] == 0 and found[1] > found[2] > 100 * abs(found[3])
    assert (np.diff(partial_dependence(model, X, ["rain"], grid_resolution=5)["average"]) > 0).all()
    assert cross_val_score(clone(model), X.drop(columns="id"), y, cv=2).min() > 0.98
    assert (model.hidden_layer_sizes, model.solver, model.network_.sizes[1]) == ((6,), "lbfgs", 6)


def test_targets_of_both_kinds_give_a_mixed_estimator(plots):
    plots["wet"] = np.where(plots.rain > 4, "yes", "no")
    bpnn.train(plots, ["crop", "wet"], out="m.bpnn", **QUICK)
    X, y, model = plots[["rain", "soil"]].assign(idle=0.0), plots[["wet", "crop"]], bpnn.load("m.bpnn")
    crop, wet = model.predict(X).T
    assert type(model) is bpnn.MixedEstimator and model.classes_.tolist() == ["no", "yes"]
    assert model.score(X, y) == pytest.approx((r2_score(y.crop, crop) + accuracy_score(y.wet, wet)) / 2)
    assert 0.8 < y.crop.between(*model.predict_interval(X)).mean() < 0.99
    with pytest.warns(bpnn.DataWarning, match="the same inputs"):
        assert clone(model).fit(X[["rain", "soil"]], y).score(X, y) > 0.98
    with pytest.raises(bpnn.DataError, match="Regressor"):
        clone(model).fit(X, y.crop)


def test_evaluate_takes_a_model_or_its_file_and_a_path_or_a_frame(plots):
    model = bpnn.train(plots[:400], out="m.bpnn", test_fraction=0, **QUICK).model
    new = plots[400:].assign(soil=plots.soil[400:].str.upper())
    new.to_csv("new.csv", index=False)
    results = [bpnn.evaluate(each, data) for each in (model, "m.bpnn") for data in (new, "new.csv")]
    assert all(result.metrics["test"] == results[0].metrics["test"] for result in results)
    assert results[0].metrics["test"]["r2"] == pytest.approx(model.score(plots[400:], plots.crop[400:]))
    assert (
        results[0].held_out.row.tolist() == list(new.index)
        and "'CLAY' was read as 'clay'" in results[0].notes[0]
    )
    with pytest.raises(bpnn.SettingError, match="fitted"):
        bpnn.evaluate(bpnn.Regressor(), new)
    with pytest.raises(bpnn.SettingError, match="overwrite"):
        results[3].report("m.bpnn")


def test_a_test_table_may_be_a_frame(plots):
    result = bpnn.train(plots[:400], test_file=plots[400:].iloc[:, ::-1], **QUICK)
    assert result.held_out.row.tolist() == list(range(400, 600)) and result.metrics["train"]["rows"] == 400
    assert result.metrics["test"] == bpnn.evaluate(result.model, plots[400:]).metrics["test"]


def test_search_gives_what_its_command_prints(run, plots):
    printed = run.json(
        "search", "plots.csv", "--sizes", "1,3,2x2", "--solvers", "lm", "--restarts", 1, "--folds", 2
    )
    result = bpnn.search(plots, sizes=[1, 3, (2, 2)], solvers="lm", restarts=1, folds=2)
    assert [result.metrics[key] for key in ("search", "test")] == [printed["search"], printed["test"]]
    assert list(result.model.hidden_layer_sizes) == printed["networks"][0]["sizes"][1:-1]


@pytest.mark.parametrize("name", ["train", "search", "evaluate"])
def test_every_keyword_is_an_option_of_the_command(run, name):
    text = run.ok(name, "--help").out
    keywords = set(inspect.signature(getattr(bpnn, name)).parameters) - {"model", "data", "verbose"}
    assert [each for each in keywords if f"--{each.replace('_', '-')} " not in text] == []


def test_help_imports_nothing_heavy():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "bpnn", "train", "--help"], capture_output=True
    )
    assert b"--hidden" in done.stdout and b"numpy" not in done.stderr and b"sklearn" not in done.stderr


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"target": "corp"}, "Did you mean 'crop'"),
        ({"hidden": [3, 0]}, "whole number"),
        ({"epochs": True}, "whole number"),
        ({"test_fraction": "half"}, "below 1"),
        ({"folds": 2.5}, "at least 2"),
        ({"seed": None}, "seed"),
        ({"sheet": "Data"}, "reading a file"),
        ({"out": "plots.csv"}, "named like a table"),
        ({"scratch": "nowhere"}, "not a folder"),
    ],
)
def test_bad_keywords_are_named(plots, options, words):
    with pytest.raises(bpnn.BpnnError, match=words):
        bpnn.train(plots, **options)


def test_a_result_can_be_pickled(plots):
    result = bpnn.train("plots.csv", **QUICK)
    copy = pickle.loads(pickle.dumps(result))
    assert copy.metrics == result.metrics and copy.held_out.equals(result.held_out)


def test_a_model_remembers_the_encoding_and_the_sheet_that_were_named(plots):
    plots["soil"] = plots.soil.replace({"loam": "łąka"})
    plots.to_csv("polish.csv", index=False, encoding="cp1250")
    with pd.ExcelWriter("two.xlsx") as book:
        plots[:300].to_excel(book, sheet_name="old", index=False)
        plots.to_excel(book, sheet_name="new", index=False)
    for file, how in (("polish.csv", {"encoding": "cp1250"}), ("two.xlsx", {"sheet": "new"})):
        bpnn.train(file, out="m.bpnn", **how, **QUICK)
        assert bpnn.evaluate("m.bpnn", file).metrics["test"]["r2"] > 0.99


def test_options_for_a_file_are_refused_for_a_frame(plots):
    for how in ({"sheet": "new"}, {"test_sheet": "new"}):
        with pytest.raises(bpnn.SettingError, match="in memory"):
            bpnn.train(plots, **how)
    with pytest.raises(bpnn.DataError, match="rows and columns"):
        bpnn.train(plots[:0])
