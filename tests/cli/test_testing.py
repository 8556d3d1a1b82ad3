"""Which rows the figures are from, and that those rows have no part in the model that they score."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.metrics import root_mean_squared_error

import bpnn

QUICK = "--hidden", 8, "--solver", "lbfgs", "--epochs", 60


def test_a_small_table_is_cross_validated_and_the_saved_model_trains_on_all_rows(run, houses):
    result = run.json("train", "houses.csv", *QUICK)
    assert result["split"] == {"method": "folds", "folds": 5}
    assert result["test"]["rows"] == result["train"]["rows"] == 200 and result["test"]["r2"] > 0.99
    run.train("houses.csv", "--test-fraction", 0, "--out", "all.bpnn")
    np.testing.assert_allclose(
        bpnn.load("houses.bpnn").predict(houses), bpnn.load("all.bpnn").predict(houses)
    )
    shown = run.ok("inspect", "houses.bpnn").out
    assert all(words in shown for words in ("200 rows in 5 folds", "linear model", "constant guess"))


def test_noise_that_is_learned_by_heart_scores_nothing_out_of_fold(run):
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(50, 11))).add_prefix("x")
    noise.to_csv("noise.csv", index=False)
    result = run.train("noise.csv", "--folds", 4, "--l2", 0.01)
    assert (
        result["train"]["r2"] > 0.95
        and result["test"]["r2"] < 0
        and result["baselines"]["linear"]["r2"] < 0.1
    )


def test_leaving_one_out_gives_the_constant_guess_its_known_error(run, houses):
    houses[:12].to_csv("few.csv", index=False)
    constant = run.train("few.csv", "--folds", 12)["baselines"]["constant"]
    assert (
        constant["rmse"] == pytest.approx(houses.price[:12].std(ddof=0) * 12 / 11) and constant["r"] is None
    )


def test_a_test_file_is_scored_and_has_no_part_in_the_model(run, houses):
    houses["price"] += houses.area**2 * 10
    houses[:150].to_csv("t.csv", index=False)
    test = houses[150:]
    test[["price", "garden", "area", "city"]].rename(columns=str.upper).to_csv(
        "test.csv", index=False, sep=";"
    )
    result = run.train("t.csv", "--test-file", "test.csv")
    predicted = bpnn.load("t.bpnn").predict(test)
    assert result["test"]["rmse"] == pytest.approx(root_mean_squared_error(test.price, predicted))
    run.train("t.csv", "--test-fraction", 0, "--out", "alone.bpnn")
    np.testing.assert_array_equal(bpnn.load("alone.bpnn").predict(test), predicted)
    X = pd.get_dummies(houses.drop(columns="price"))
    linear = LinearRegression().fit(X[:150], houses.price[:150]).predict(X[150:])
    assert result["baselines"]["linear"]["rmse"] == pytest.approx(
        root_mean_squared_error(test.price, linear), rel=0.01
    )


def test_a_test_file_that_lacks_a_column_is_refused_before_training(run, houses):
    houses.drop(columns="area").to_csv("test.csv", index=False)
    done = run("train", "houses.csv", "--test-file", "test.csv")
    assert done.code == 2 and "no column 'area'" in done.err and "epoch" not in done.err


@pytest.mark.parametrize("order", ["oldest first", "newest first", "shuffled", "undated"])
def test_an_ordered_split_tests_on_the_latest_rows(run, order):
    series = pd.DataFrame(
        {"day": pd.date_range("2024-01-01", periods=100), "x": np.arange(100) % 7, "y": np.arange(100) + 0.5}
    )
    rows = {
        "newest first": series[::-1],
        "shuffled": series.sample(frac=1, random_state=0),
        "undated": series[["x", "y"]],
    }
    rows.get(order, series).to_csv("t.csv", index=False)
    result = run.json("train", "t.csv", "--split", "ordered", *QUICK)
    assert result["test"]["mae"] == pytest.approx(
        np.abs(bpnn.load("t.bpnn").predict(series[80:]) - series.y[80:]).mean()
    )
    assert result["baselines"]["constant"]["mae"] == pytest.approx(90 - 40)
    forward = run.train("t.csv", "--split", "ordered", "--folds", 4)
    assert forward["baselines"]["constant"]["mae"] == pytest.approx(
        np.mean([30 - 10, 50 - 20, 70 - 30, 90 - 40])
    )
    assert (forward["test"]["rows"], forward["train"]["rows"]) == (80, 100)


def test_classes_that_are_rare_or_come_late(run):
    Path("t.csv").write_text("x,y\n" + "0.5,a\n1.5,b\n" * 15 + "2.5,c\n" * 9 + "3.5,d\n")
    result = run.train("t.csv", "--folds", 3)
    assert (result["test"]["rows"], result["test"]["accuracy"]) == (39, 1) and "1 row" in result["notes"][-1]
    assert result["baselines"]["constant"]["auc"] == 0.5
    assert (
        run.train("t.csv", "--split", "ordered", "--folds", 3, "--report", "r.html")["test"]["accuracy"]
        == 20 / 30
    )
    assert (
        run.train("t.csv", "--split", "ordered", "--test-fraction", 0.25, "--report", "r.html")["test"][
            "accuracy"
        ]
        == 0
    )


def test_a_fold_with_nothing_to_learn_is_named_as_the_cause(run):
    Path("t.csv").write_text("x,y\n" + "".join(f"{int(row == 7)},{row}.5\n" for row in range(20)))
    assert "One fold" in run.error("train", "t.csv", *QUICK)
    assert run.train("t.csv", "--test-fraction", 0)["train"]["rows"] == 20


def test_a_workbook_may_hold_its_own_test_rows(run, houses):
    with pd.ExcelWriter("book.xlsx", engine="xlsxwriter") as book:
        houses[:150].to_excel(book, sheet_name="train", index=False)
        houses[150:].to_excel(book, sheet_name="test", index=False)
    houses[150:].to_csv("test.csv", index=False)
    command = "train", "book.xlsx", "--sheet", "train", "--hidden", "3x3", "--epochs", 2
    own = run.json(*command, "--test-sheet", "test")
    assert own["split"] == {"method": "file", "file": "book.xlsx, sheet 'test'"} and not own["replaced"]
    other = run.json(*command, "--test-file", "test.csv")
    assert own["test"] == other["test"] and own["test"]["rows"] == 50 and other["replaced"]
    assert "would test nothing" in run.error(*command, "--test-sheet", "train")


def test_scored_rows_that_copy_training_rows_are_pointed_out(run, houses):
    def remarks(*arguments):
        return [note[:4] for note in run.train(*arguments)["notes"] if "exact copies" in note]

    pd.concat([houses[:10], houses[10:40].assign(area=1.5)]).to_csv("test.csv", index=False)
    assert remarks("houses.csv", "--test-file", "test.csv") == ["25% "]


@pytest.mark.parametrize("option", ["--out", "--report"])
def test_a_model_or_page_never_replaces_a_table(run, houses, option):
    houses.to_csv("other.csv")
    assert "named like a table" in run.error("train", "houses.csv", option, "other.csv")
