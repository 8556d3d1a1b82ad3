import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bpnn
from bpnn.solvers import SOLVERS

XOR = "a,b,y\n0,0,0\n0,1,1\n1,0,1\n1,1,0\n"


def test_figures_are_in_the_original_units_and_match_the_saved_model(run, houses):
    result = run.train("houses.csv")
    assert (result["task"], result["rows"], result["model"]) == ("regression", 200, "houses.bpnn")
    assert result["inputs"] == {"area": "number", "city": "text", "garden": "text"}
    assert result["test"]["r2"] > 0.99
    train, test = result["train"], result["test"]
    assert (train["rows"], test["rows"]) == (160, 40)
    squares = ((bpnn.load("houses.bpnn").predict(houses) - houses.price) ** 2).sum()
    assert 160 * train["rmse"] ** 2 + 40 * test["rmse"] ** 2 == pytest.approx(squares)


def test_the_example_trains_and_never_replaces_another_file(run):
    result = run.train("--example")
    assert result["test"]["r2"] > 0.9 and list(result["left_out"]) == ["id"]
    assert run.train("--example")["test"] == result["test"]
    Path("example.csv").write_text("mine")
    assert "already" in run.error("train", "--example")
    assert Path("example.csv").read_text() == "mine"


def test_text_goes_to_stdout_and_progress_to_stderr(run, houses):
    done = run.ok("train", "houses.csv", "--epochs", 3, "--test-fraction", 0.2)
    assert "RMSE" in done.out and "Saved houses.bpnn." in done.out
    assert "epoch 3 of 3" in done.err and "regression" in done.err
    assert "in place of" in run.ok("train", "houses.csv", "--epochs", 3, "--hidden", 2).out


@pytest.mark.parametrize("solver", SOLVERS)
def test_every_solver_learns_quantities_and_classes(run, houses, solver):
    options = "--solver", solver, "--hidden", 6, "--epochs", 60, "--test-fraction", 0.2
    assert run.json("train", "houses.csv", *options)["test"]["r2"] > 0.95
    weights = bpnn.load("houses.bpnn").model_.members[0].network.parameters
    assert weights.dtype == ("float32" if solver in ("sgd", "adam") else "float64")
    houses.assign(size=pd.cut(houses.area, 3, labels=["small", "middling", "big"])).to_csv("sizes.csv")
    assert run.json("train", "sizes.csv", "--features", "area", *options)["test"]["accuracy"] >= 0.85


@pytest.mark.parametrize("solver", SOLVERS)
def test_xor_trains_on_all_rows_and_says_so(run, solver):
    Path("xor.csv").write_text(XOR)
    result = run.json("train", "xor.csv", "--solver", solver)
    assert (result["task"], result["test"], result["train"]["accuracy"]) == ("classification", None, 1.0)
    assert "too small" in result["notes"][-1]


@pytest.mark.parametrize("solver", [solver for solver in SOLVERS if solver != "br"])
def test_the_last_pass_keeps_what_an_early_best_epoch_had_learned(run, solver):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 40))
    pd.DataFrame(X).add_prefix("x").assign(y=X[:, 0] + rng.normal(size=400)).to_csv("t.csv", index=False)
    result = run.json("train", "t.csv", "--solver", solver, "--epochs", 30, "--test-fraction", 0.2)
    assert result["train"]["r2"] > 0.4  # the true function gives 0.5


def test_br_reports_the_noise_in_the_targets_units(run):
    x, noise = np.linspace(-1, 1, 300), np.random.default_rng(0).normal(0, 50, 300)
    pd.DataFrame({"x": x, "y": 1000 * np.sin(3 * x) + noise}).to_csv("t.csv", index=False)
    (network,) = run.json("train", "t.csv", "--solver", "br", "--epochs", 100, "--test-fraction", 0)[
        "networks"
    ]
    assert network["noise"]["y"] == pytest.approx(50, rel=0.15) and network["validation_rows"] == 0
    assert "Effective parameters" in run.ok("inspect", "t.bpnn").out


def test_restarts_repeat_exactly_and_seeds_differ(run, houses):
    for out, seed in (("a", 1), ("b", 1), ("c", 2)):
        result = run.train("houses.csv", "--restarts", 3, "--seed", seed, "--out", out)
    assert result["networks"][0]["restarts"] == 3
    assert Path("a").read_bytes() == Path("b").read_bytes() != Path("c").read_bytes()


def test_a_test_row_has_no_part_in_the_model_and_with_no_test_every_row_has(run, houses):
    def moved_by_each_row(n_rows, fraction):
        predictions = []
        for row in (None, *range(40)):
            rows = houses[:n_rows]
            rows.assign(area=rows.area + 900 * (rows.index == row)).to_csv("some.csv", index=False)
            run.ok("train", "some.csv", "--hidden", 2, "--epochs", 2, "--json", "--test-fraction", fraction)
            predictions.append(bpnn.load("some.bpnn").predict(houses))
        return sum((each != predictions[0]).any() for each in predictions[1:])

    assert moved_by_each_row(40, 0.2) == 32
    assert moved_by_each_row(70, 0) == 40


def test_several_targets(run, houses):
    houses.assign(rent=houses.area / 1e4, dear=houses.price > 3e5).to_csv("more.csv", index=False)
    result = run.train("more.csv", "--target", "price,rent", "--ignore", "dear")
    assert result["task"] == "regression" and len(result["networks"]) == 1
    assert all(own["r2"] > 0.98 for own in result["test"]["targets"].values())
    result = run.train("more.csv", "--target", "dear", "--target", "5", "--ignore", "price")
    assert result["task"] == "mixed" and result["targets"] == ["dear", "rent"]
    assert result["test"]["accuracy"] > 0.9 and result["test"]["r2"] > 0.98


def test_useless_columns_and_rows_without_a_target_are_reported(run, houses):
    extra = {
        "House ID": np.arange(200)[::-1] + 7,
        "planet": "Earth",
        "remark": [f"seen {i} x" for i in range(200)],
    }
    houses.loc[[0, 1, 9], "price"] = np.nan
    houses.assign(**extra).to_csv("more.csv", index=False)
    result = run.train("more.csv", "--target", "PRICE")
    assert set(result["left_out"]) == set(extra)
    assert (result["rows"], result["rows_without_target"]) == (197, 3)
    assert any("rows 2-3, 11" in note for note in result["notes"])
    result = run.train("more.csv", "--target", "price", "--features", "House ID,area")
    assert list(result["inputs"]) == ["area", "House ID"]


def test_categorical_and_task_overrule_the_guesses(run):
    zone = np.tile([1, 2, 3, 4], 20)
    pd.DataFrame({"zone, coded": zone, "y": zone % 2}).to_csv("zones.csv", index=False)
    assert run.train("zones.csv")["task"] == "classification"
    result = run.train("zones.csv", "--categorical", "zone, coded", "--task", "regression")
    assert result["inputs"] == {"zone, coded": "text"} and result["test"]["rmse"] < 0.05


def test_a_class_of_one_row_is_trained_on(run, houses):
    houses.loc[5, "city"] = "Lille"
    houses.to_csv("houses.csv", index=False)
    result = run.train("houses.csv", "--target", "city", "--test-fraction", 0.9)
    assert result["train"]["targets"]["city"]["classes"]["Lille"]["rows"] == 1


def test_a_weekly_pattern_is_learned_from_dates(run):
    days = pd.date_range("2023-01-01", periods=300)
    pd.DataFrame({"day": days, "busy": np.where(days.day_of_week < 5, "yes", "no")}).to_csv(
        "d.csv", index=False
    )
    result = run.train("d.csv")
    assert result["inputs"] == {"day": "date"} and result["test"]["accuracy"] == 1.0


def test_a_trend_continues_and_absurd_inputs_stay_finite(run):
    x = np.arange(100)
    pd.DataFrame({"n": x, "y": 2.5 * x}).to_csv("line.csv", index=False)
    run.ok("train", "line.csv", "--epochs", 150, "--test-fraction", 0.2)
    far = bpnn.load("line.bpnn").predict(pd.DataFrame({"n": [150, 200, 1e308, -1e308]}))
    np.testing.assert_allclose(far[:2], [375, 500], rtol=0.15)
    assert np.isfinite(far).all()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("", "--example"),
        ("absent.csv", "absent.csv"),
        ("houses.csv --target prise", "Did you mean 'price'?"),
        ("houses.csv --ignore aera", "Did you mean 'area'?"),
        ("houses.csv --categorical citty", "Did you mean 'city'?"),
        ("houses.csv --features price", "also the target"),
        ("houses.csv --ignore 1,2,3", "no input column"),
        ("houses.csv --ignore 1,2,3,4", "every column"),
        ("houses.csv --target city --task regression", "row 2, column 2 ('city')"),
        ("houses.csv --task regresion", "Did you mean 'regression'?"),
        ("houses.csv --hidden 8-8", "32,32"),
        ("houses.csv --hidden 8,0", "at least 1"),
        ("houses.csv --hidden 99999,99999", "the limit"),
        ("houses.csv --epochs x", "--epochs"),
        ("houses.csv --activation softmax", "must be one of"),
        ("houses.csv --solver adamw", "Did you mean 'adam'?"),
        ("houses.csv --solver lm --learning-rate 0.1", "does not use learning_rate"),
        ("houses.csv --learning-rate nan", "above 0"),
        ("houses.csv --solver sgd --learning-rate 1e6", "with learning rate 1e+06"),
        ("houses.csv --learning-rate 1e6 --hidden 8 --epochs 9", "epoch 1 with learning rate 1e+06"),
        ("houses.csv --epochs 0", "at least 1"),
        ("houses.csv --seed -1", "from 0"),
        ("houses.csv --test-fraction 20", "such as 0.2"),
        ("houses.csv --test-fraction 0.999", "one row"),
        ("houses.csv --folds 1", "at least 2"),
        ("houses.csv --folds 201", "too few"),
        ("houses.csv --folds 3 --test-fraction 0.1", "Choose one"),
        ("houses.csv --split orderd", "Did you mean 'ordered'?"),
        ("houses.csv --test-file houses.csv", "is the training file"),
        ("houses.csv --test-file absent.csv", "absent.csv"),
        ("houses.csv --report houses.csv", "overwrite the input"),
        ("houses.csv --report houses.bpnn", "two outputs"),
        ("houses.csv --decimal x", "decimal mark must be"),
        ("houses.csv --tagret price", "--target"),
        ("houses.csv --out houses.csv", "overwrite the input"),
        ("houses.csv --out nowhere/m.bpnn", "does not exist"),
    ],
)
def test_bad_input_gets_one_message_and_changes_nothing(run, houses, arguments, words):
    before = Path("houses.csv").read_bytes()
    assert words in run.error("train", *arguments.split())
    assert [path.name for path in Path().iterdir()] == ["houses.csv"]
    assert Path("houses.csv").read_bytes() == before


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("x,y\n1,5\n2,5\n3,5\n", "nothing to learn"),
        ("x,y\n1,4\n1,5\n1,6\n", "'x' is left out: constant"),
        ("x,y\n1,2024-01-01\n2,2024-02-01\n", "dates"),
        ("x,y\n" + "".join(f"{i % 7},name {i} z\n" for i in range(60)), "free text"),
    ],
)
def test_tables_with_nothing_to_learn(run, content, words):
    Path("t.csv").write_text(content)
    assert words in run.error("train", "t.csv")
    assert (run.json("inspect", "t.csv")["task"] is None) == ("constant" not in words)


def test_the_output_is_checked_before_training(run, houses, monkeypatch):
    assert "epoch" not in run("train", "houses.csv", "--out", "nowhere/m.bpnn").err
    monkeypatch.setattr("os.access", lambda _, mode: mode != os.W_OK)  # root ignores permissions
    done = run("train", "houses.csv")
    assert done.code == 2 and "read-only" in done.err and "epoch" not in done.err


def test_names_cannot_act_on_the_terminal(run, houses):
    houses.rename(columns={"price": "[bold]p\x1b[2J"}).to_csv("t.csv", index=False)
    done = run.ok("train", "t.csv", "--epochs", 1)
    assert "[bold]p" in done.out and "\x1b" not in done.out + done.err


def test_commands_import_only_what_they_need(run, houses):
    def imported(*arguments):
        done = subprocess.run(
            [sys.executable, "-X", "importtime", "-m", "bpnn", *arguments], capture_output=True
        )
        assert done.returncode == 0
        return {line.rpartition("|")[2].strip() for line in done.stderr.decode().splitlines()}

    run.train("houses.csv")
    assert imported("--help") & {"typer", "numpy", "pandas", "sklearn"} == {"typer"}
    heavy = {"pandas", "sklearn", "matplotlib", "jinja2"}
    assert imported("predict", "houses.bpnn", "houses.csv") & heavy == {"pandas"}
    quick = "--sizes", "1", "--epochs", "1", "--folds", "2"
    assert imported("search", "houses.csv", *quick) & heavy == {"pandas", "sklearn"}
    assert imported("inspect", "houses.bpnn") & heavy == {"pandas"}
