"""Files as users save them, through the commands. The reader's own tests are in tests/tables."""

import gzip
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat

import bpnn

rng = np.random.default_rng(0)
CLEAN = pd.DataFrame({"a": rng.uniform(1, 9, 24).round(2), "b": rng.integers(1000, 9000, 24)})
CLEAN["y"] = (CLEAN.a * 2 + CLEAN.b / 1000).round(2)
ROWS = CLEAN.to_csv(index=False, header=False)

SAVED = {
    "t.tsv": lambda path: CLEAN.to_csv(path, sep="\t", index=False),
    "t.txt.gz": lambda path: path.write_bytes(gzip.compress(CLEAN.to_string(index=False).encode())),
    "t.xlsx": lambda path: CLEAN.to_excel(path, index=False, startrow=2, startcol=1, engine="xlsxwriter"),
    "t.parquet": CLEAN.to_parquet,
    "t.mat": lambda path: savemat(path, {name: CLEAN[name].to_numpy()[None] for name in CLEAN}),
    "t.arff": lambda path: path.write_text(
        "@relation t\n" + "".join(f"@attribute {n} real\n" for n in CLEAN) + f"@data\n{ROWS}"
    ),
    "german.csv": lambda path: CLEAN.to_csv(path, sep=";", decimal=",", index=False, encoding="utf-16"),
    "unitless.csv": lambda path: path.write_text(f"a,b,y\n-,-,-\n{ROWS}"),
    "titled.csv": lambda path: path.write_text(
        f"一号泵的试验记录\na,b,y\nm,kg,s\n{ROWS}\n注：数据来自实验室", "gbk"
    ),
}


@pytest.mark.parametrize("name", SAVED)
def test_every_command_gives_a_saved_table_the_clean_ones_result(run, name):
    CLEAN.to_csv("clean.csv", index=False)
    SAVED[name](Path(name))
    assert run.train(name, "--out", "m")["test"] == run.train("clean.csv")["test"]
    for command, key in (("predict", "predictions"), ("evaluate", "test")):
        assert run.json(command, "m", name)[key] == run.json(command, "clean.bpnn", "clean.csv")[key]
    assert run.json("inspect", name)["columns"] == run.json("inspect", "clean.csv")["columns"]


def test_options_settle_what_a_file_leaves_open(run):
    rows = "".join(f"{day:02d}/02/2024;{day},250;{day % 4 + 2 * day}\n" for day in range(1, 13))
    Path("t.csv").write_text("day;mass;y\n" + rows)
    assert "--date-order" in run.error("train", "t.csv", "--ignore", "mass")
    assert "--decimal" in run.error("train", "t.csv", "--ignore", "day")
    options = "--date-order", "dmy", "--decimal", ","
    shown = [column["values"] for column in run.json("inspect", "t.csv", *options)["columns"]]
    assert shown[:2] == ["2024-02-01 to 2024-02-12", "1.25 to 12.25"]
    run.train("t.csv", *options)
    remembered = run.json("predict", "t.bpnn", "t.csv")["predictions"]
    assert remembered == run.json("predict", "t.bpnn", "t.csv", *options)["predictions"]
    assert remembered != run.json("predict", "t.bpnn", "t.csv", "--decimal", ".")["predictions"]


def test_a_stray_word_is_a_named_gap_and_many_are_an_error(run):
    CLEAN.assign(a=CLEAN.a.astype(object).mask(CLEAN.index == 3, "broken")).to_csv("t.csv", index=False)
    for result in (run.train("t.csv"), run.json("inspect", "t.csv")):
        assert "Column 1 ('a'): read as a gap, not being a number: 'broken' in row 5." in result["notes"]
    CLEAN.assign(a=CLEAN.a.astype(object).mask(CLEAN.index % 3 == 1, "broken")).to_csv("t.csv", index=False)
    assert "row 3, column 1 ('a'): 'broken' is not a number" in run.error("train", "t.csv")
    assert run.train("t.csv", "--ignore", "a")["inputs"] == {"b": "number"}


def test_a_models_columns_are_found_as_options_find_them(run):
    CLEAN.rename(columns={"a": "Flow rate"}).to_csv("t.csv", index=False)
    CLEAN.rename(columns={"a": "flow_rate"}).to_csv("new.csv", index=False)
    run.train("t.csv", "--features", "flow_rate")
    assert run.json("predict", "t.bpnn", "new.csv") == run.json("predict", "t.bpnn", "t.csv")


def test_public_files_give_their_rows_columns_and_target(run, shared):
    folder = shared / "as-saved"
    for name, about in json.loads((folder / "index.json").read_text("utf-8")).items():
        sheet = ("--sheet", about["sheet"]) if "two-sheets" in name else ()
        if sheet:
            assert about["sheet"] in run.error("inspect", folder / name)
        table = run.json("inspect", folder / name, *sheet)
        assert (table["rows"], len(table["columns"])) == (about["rows"], about["columns"]), name
        quick = "--target", about["target"], "--hidden", 2, "--epochs", 1, "--test-fraction", 0, "--out", "m"
        result = run.json("train", folder / name, *quick, *sheet)
        assert (result["task"], result["rows"]) == (
            about["task"],
            about.get("rows_with_target", about["rows"]),
        )
        if "commonest_class" in about:
            label, count = about["commonest_class"]
            assert result["train"]["targets"][result["targets"][0]]["classes"][label]["rows"] == count
        else:
            assert bpnn.load("m").model_.targets[0].centre == pytest.approx(about["target_mean"], abs=1e-6)
        assert run.json("predict", "m", folder / name, *sheet)["rows"] == about["rows"]


def test_a_mat_file_s_matrix_of_targets_is_predicted_whole(run):
    P, T = rng.normal(size=(3, 30)), np.eye(2)[:, np.arange(30) % 2]
    savemat("t.mat", {"P_train": P[:, :20], "T_train": T[:, :20], "P_test": P[:, 20:], "T_test": T[:, 20:]})
    for options in ((), ("--target", "T_train")):
        result = run.train("t.mat", *options)
        assert (result["targets"], len(result["inputs"])) == (["T_train_1", "T_train_2"], 3)
    assert run.json("inspect", "t.mat")["targets"] == ["T_train_1", "T_train_2"]
    tested = run.json("train", "t.mat", "--test-sheet", "P_test,T_test", "--hidden", 2, "--epochs", 1)
    assert (tested["train"]["rows"], tested["test"]["rows"]) == (20, 10)
