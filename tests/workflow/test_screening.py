"""Wild cells and leaks are found and named, and heavy tails are left alone."""

import numpy as np
import pandas as pd
import pytest

import bpnn

QUICK = {"hidden": 4, "solver": "lbfgs", "epochs": 60}


def plots(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.uniform(0, 1, (n_rows, 2)), columns=["rain", "sun"])
    return table.assign(crop=20 + 10 * table.rain + 5 * table.sun**2 + rng.normal(0, 0.2, n_rows))


def wild_notes(notes):
    return [note for note in notes if "cannot explain" in note]


@pytest.mark.usefixtures("small_buffers")
@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("value", [2500.0, -999.0, 0.25])
def test_a_wild_cell_is_named_by_its_row_and_does_no_harm(tmp_path, value, stream):
    table, fresh = plots(3000), plots(500, 1)
    table.loc[[3, 2990], "crop"] = value
    table.to_csv(tmp_path / "t.csv", index=False)
    result = bpnn.train(tmp_path / "t.csv", stream=stream, **QUICK)
    (note,) = wild_notes(result.notes)
    assert f"{value:g} in row 5" in note and f"{value:g} in row 2992" in note
    lower, upper = result.model.predict_interval(fresh)
    assert result.model.score(fresh, fresh.crop) > 0.99 and (upper - lower).mean() < 1


def test_figures_come_with_and_without_the_wild_cells(run):
    table = plots(200)
    table.loc[7, "crop"] *= 100
    table.to_csv("t.csv", index=False)
    plots(100, 1).to_csv("clean.csv", index=False)
    for result in (
        run.train("t.csv", "--folds", 3),
        run.json("evaluate", "t.bpnn", "t.csv"),
        run.train("clean.csv", "--test-file", "t.csv"),
    ):
        assert (result["test"]["rows"], result["with_wild_cells"]["rows"]) == (199, 200)
        assert result["test"]["r2"] > 0.98 and result["with_wild_cells"]["r2"] < 0.1
        assert "in row 9." in wild_notes(result["notes"])[0]
    assert "with the wild cells" in run.ok("evaluate", "t.bpnn", "t.csv").out
    assert not wild_notes(run.train("t.csv", "--keep-wild")["notes"])


def test_an_estimator_warns_of_a_wild_cell_by_its_label():
    table = plots(100).set_axis(range(500, 600))
    table.loc[550, "crop"] = -999
    with pytest.warns(bpnn.DataWarning, match="-999 in row 550"):
        bpnn.Regressor(2, epochs=1).fit(table[["rain", "sun"]], table.crop)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "tail", ["log-normal", "claims", "pareto", "student", "a rare level", "a price of 999", "a time-out"]
)
def test_a_heavy_tail_is_not_wild(tail, seed):
    rng, table = np.random.default_rng(seed), plots(1500, seed)
    table["kind"] = np.where(np.arange(1500) % 750, "field", "glasshouse")
    table["crop"] = {
        "log-normal": np.exp(table.rain + rng.normal(0, 1.5, 1500)),
        "claims": (rng.random(1500) < 0.05) * rng.lognormal(7, 1.3, 1500),
        "pareto": rng.pareto(1.5, 1500),
        "student": table.rain + rng.standard_t(2, 1500),
        "a price of 999": table.crop.where(table.rain < 0.9, 999),
        "a time-out": table.crop.where(rng.random(1500) < 0.98, 30_000),
        "a rare level": table.crop * np.where(table.kind == "field", 1, 100),
    }[tail]
    assert not wild_notes(bpnn.train(table, "crop", hidden=1, epochs=1).notes)


@pytest.mark.parametrize("spelled", [True, False])
def test_an_input_that_is_the_target_in_other_words_is_named(spelled, tmp_path):
    table = plots(200)
    if spelled:
        table["crop"] = (table.crop > 27).astype(int)
    table["twin"] = table.crop.map({0: "poor", 1: "good"}) if spelled else np.log(table.crop)
    result = bpnn.train(table, "crop", report=tmp_path / "page.html", **QUICK)
    assert "The input 'twin' gives the target 'crop' away" in " ".join(result.notes)
    assert "gives the target" in (tmp_path / "page.html").read_text("utf-8")
    assert "away" not in " ".join(bpnn.train(table, "crop", ignore="twin", **QUICK).notes)


@pytest.mark.parametrize("name", ["crop_predict", "predicted_crop", "Crop (fitted)"])
def test_an_earlier_prediction_is_neither_an_input_nor_the_default_target(name):
    table = plots(100)
    table[name] = table.crop + np.random.default_rng(1).normal(0, 0.5, 100)
    metrics = bpnn.train(table, **QUICK).metrics
    assert (metrics["targets"], list(metrics["inputs"])) == (["crop"], ["rain", "sun"])
    assert "earlier prediction" in metrics["left_out"][name]
    assert name in bpnn.train(table, "crop", features=["rain", name], **QUICK).metrics["inputs"]


@pytest.mark.parametrize("values", [[2100, 2500, 3000], [-999, -999, -9999], [-1, -1]])
def test_several_wild_cells_in_a_small_table(values):
    table = plots(40)
    table.loc[: len(values) - 1, "crop"] = values
    result = bpnn.train(table, **QUICK)
    assert result.metrics["test"]["rows"] == 40 - len(values) and result.metrics["test"]["r2"] > 0.95


def test_an_input_that_only_shares_the_targets_name_stays():
    table = plots(100)
    table.insert(0, "upper_crop", table.crop + np.random.default_rng(1).normal(0, 2, 100))
    assert "upper_crop" in bpnn.train(table, **QUICK).metrics["inputs"]


@pytest.mark.filterwarnings("error::pandas.errors.PerformanceWarning")
def test_a_wide_file_with_groups_and_a_wild_cell(tmp_path):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 150))).add_prefix("x")
    table.assign(unit=np.arange(60) // 3, y=table.x0.where(table.index != 4, -999)).to_csv(
        file := tmp_path / "wide.csv", index=False
    )
    result = bpnn.train(file, group="unit", hidden=1, epochs=1, l2=1)
    assert wild_notes(result.notes) and wild_notes(bpnn.evaluate(result.model, file).notes)
