"""The command, its refusals, and users' text staying text."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

import bpnn
from bpnn.errors import DataError, SettingError
from bpnn.exporting import SUFFIXES
from tests.exporting import models, runners
from tests.exporting.models import AWKWARD

pytestmark = pytest.mark.usefixtures("saved")


@pytest.fixture
def saved(run):
    models.plain_model().save("plain.bpnn")
    models.blended_model().save("blend.bpnn")


def test_from_a_file_to_a_module_that_agrees_with_the_predict_command(run, houses):
    run.train("houses.csv", "--features", "garden,area,city", "--out", "houses.bpnn")
    result = run.json("export", "houses.bpnn", "--to", "python", "--out", "prices.py")
    assert result == {
        "to": "python",
        "out": "prices.py",
        "inputs": ["area", "city", "garden"],
        "outputs": 1,
        "notes": [],
    }
    module = {}
    exec(Path("prices.py").read_bytes(), module)
    codes = {name: houses[name].astype(str).map(levels.index) for name, levels in module["LEVELS"].items()}
    wanted = run.json("predict", "houses.bpnn", "houses.csv")["predictions"]["predicted_price"]
    np.testing.assert_allclose(module["predict"](houses.assign(**codes)[module["COLUMNS"]])[:, 0], wanted)
    assert module["predict"](np.empty((0, 3))).shape == (0, 1)
    with pytest.raises(ValueError, match=r"shape \(rows, 3\); got \(2, 4\)"):
        module["predict"](np.zeros((2, 4)))


def test_the_formula_is_printed_without_a_file(run):
    run.ok("export", "plain.bpnn", "--out", "plain.txt")
    printed = run.ok("export", "plain.bpnn", "--to", "formula").out
    assert printed == Path("plain.txt").read_text("utf-8")
    assert "silu(z) = z*(1 / (1 + exp(-z)))" in printed
    assert "90% of true values are within 4.5 of it" in printed  # the 18th of 19 errors


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("plain.bpnn --to onxx --out a.bin", "Did you mean 'onnx'?"),
        ("plain.bpnn --out a.bin", "Say what to export to"),
        ("plain.bpnn --to c", "--out FILE"),
        ("plain.bpnn --to c --out a.xlsx", "End its name with .c"),
        ("plain.bpnn --to c --out plain.bpnn", "would overwrite the input"),
        ("plain.bpnn --to c --out blend.bpnn", "would overwrite a saved model"),
        ("plain.bpnn --out missing/a.c", "does not exist"),
        ("plain.bpnn --out my-model.m", "letters, digits or underscores"),
        ("plain.bpnn --out exp.m", "the word exp has another use"),
        ("plain.bpnn --out while.m", "the word while has another use"),
        ("absent.bpnn --out a.c", "Cannot read the model"),
        *(
            (f"blend.bpnn --to {to} --out a", "bpnn train FILE --hidden 10")
            for to in ("matlab", "xlsx", "formula")
        ),
    ],
)
def test_a_refusal_names_the_cause_and_changes_no_file(run, tmp_path, arguments, words):
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert words in run.error("export", *arguments.split())
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_failed_write_leaves_the_earlier_file(tmp_path, monkeypatch):
    def disk_full(_):
        raise OSError(28, "No space left on device")

    Path("model.c").write_text("earlier")
    monkeypatch.setattr(os, "fsync", disk_full)
    with pytest.raises(SettingError, match="No space left"):
        bpnn.export(bpnn.Network([2, 1]), "model.c")
    assert Path("model.c").read_text() == "earlier"
    assert len(list(tmp_path.iterdir())) == 3


def test_what_is_not_a_usable_model_is_refused():
    for kind in (bpnn.MLPRegressor, bpnn.Classifier):
        with pytest.raises(SettingError, match=f"{kind.__name__} is not fitted yet"):
            bpnn.export(kind(), "a.c")
    with pytest.raises(SettingError, match=r"got str\. Open a saved model with bpnn\.load"):
        bpnn.export("plain.bpnn", "a.c")
    with pytest.raises(SettingError, match=r"needs 16,\d+ columns"):
        bpnn.export(bpnn.Network([8200, 1]), "a.xlsx")
    with pytest.raises(SettingError, match="the limit for formula is 2,000,000"):
        bpnn.export(bpnn.Network([2000, 1000]), "a.txt")
    net = bpnn.Network([2, 1])
    net.weights[0][0] = np.nan
    with pytest.raises(DataError, match="NaN or infinity"):
        bpnn.export(net, "a.c")


def test_a_table_model_needs_neither_scikit_learn_nor_onnx():
    script = f"""
import sys
sys.modules["sklearn"] = sys.modules["onnx"] = None
from bpnn.cli import main
for suffix in {list(SUFFIXES)}:
    try:
        main(["export", "plain.bpnn", "--out", "my_model" + suffix])
    except SystemExit as stop:
        print(suffix, stop.code)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout.splitlines() == [f"{suffix} {2 if suffix == '.onnx' else 0}" for suffix in SUFFIXES]
    assert 'pip install "bpnn[onnx]"' in done.stderr


@pytest.mark.parametrize("suffix", [".c", ".py", ".m", ".txt"])
def test_source_lists_every_level_on_a_line_of_its_own(suffix):
    bpnn.export(models.plain_model(), path := Path(f"my_model{suffix}"))
    listed = re.findall(r'^ *(?://|#|%)? +\d+ = (".*")$', path.read_text("utf-8"), re.MULTILINE)
    assert list(map(json.loads, listed)) == [*AWKWARD, "a", "A", "3"]


def test_python_and_onnx_hold_the_names_as_data(tmp_path):
    model = models.plain_model()
    names, levels = [column.name for column in model.columns], list(model.columns[1].levels)
    module = runners.python_module(model, tmp_path)
    assert (module.COLUMNS, module.LEVELS[names[1]], module.LABELS["fails"]) == (names, levels, [0, 1])
    session = runners.onnx_session(model, tmp_path)
    columns, targets = (
        json.loads(session.get_modelmeta().custom_metadata_map[key]) for key in ("columns", "targets")
    )
    assert ([each["name"] for each in columns], columns[1]["levels"]) == (names, levels)
    assert targets[1] == {"name": AWKWARD[3], "labels": sorted(AWKWARD)}
    assert [(each.type, each.shape) for each in session.get_inputs()] == [("tensor(float)", ["rows", 6])]


def test_a_drop_in_keeps_its_column_names_and_labels(tmp_path):
    frame = pd.DataFrame({"b": [0.0, 1.0, 2.0], "=a": [1.0, 0.0, 1.0]})
    model = bpnn.MLPClassifier((2,), solver="lm", random_state=0).fit(frame, ["x", "y", "x"])
    module = runners.python_module(model, tmp_path)
    assert (module.COLUMNS, module.LABELS) == (["b", "=a"], {"class": ["x", "y"]})


def test_a_workbook_keeps_names_and_labels_as_text():
    model = models.plain_model()
    bpnn.export(model, "model.xlsx")
    book = openpyxl.load_workbook("model.xlsx")
    cells = [*book["Predict"][2][:6], *book["Labels"]["B"][1:]]
    assert [cell.value for cell in cells] == [*(column.name for column in model.columns), *AWKWARD]
    assert {cell.data_type for cell in cells} == {"s"}


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_latex_compiles_and_shows_names_as_they_are(tmp_path):
    names = [*(name for name in AWKWARD if name.isascii() and name.isprintable()), "a--b", r"\end{document}"]
    frame = pd.DataFrame(np.eye(len(names)), columns=names)
    bpnn.export(bpnn.MLPClassifier((2,), max_iter=1).fit(frame, names), "model.tex")
    runners.shell([runners.program("pdflatex"), "-halt-on-error", "model.tex"], tmp_path)
    shown = runners.shell([runners.program("pdftotext"), "-layout", "model.pdf", "-"], tmp_path)
    assert [name for name in names if json.dumps(name) not in shown] == []


def test_a_workbook_replaces_only_an_earlier_export(tmp_path):
    path, network = tmp_path / "pumps.xlsx", bpnn.Network([2, 2, 1])
    bpnn.export(network, path)
    bpnn.export(network, path)
    pd.DataFrame({"flow": [1.5]}).to_excel(path, engine="xlsxwriter")
    data = path.read_bytes()
    with pytest.raises(bpnn.SettingError, match="may hold data"):
        bpnn.export(network, path)
    assert path.read_bytes() == data
