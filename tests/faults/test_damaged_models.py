import json
from functools import reduce
from operator import getitem

import pytest

import bpnn
from bpnn.storage import model_file
from tests.stored.samples import FOLDER


def test_damaged_files_raise_only_bpnns_errors(run):
    script = "import runpy; runpy.run_module('tests.faults.fuzz_models', run_name='__main__')"
    counts = json.loads(run(script, 0, 200)[-1])
    assert counts["refused"] > 100 and min(counts[use] for use in ("predict", "inspect", "export")) > 15


def test_no_changed_digit_goes_unnoticed(tmp_path):
    whole = (FOLDER / "format-1/classifier_of_two_targets.bpnn").read_bytes()
    text = range(whole.index(b"written_by"), whole.index(b'"members.0.'))
    digits = [at for at in text if whole[at : at + 1].isdigit()]
    assert len(digits) > 500
    for at in digits:
        (tmp_path / "m.bpnn").write_bytes(whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :])
        with pytest.raises(bpnn.ModelFileError, match="damaged"):
            bpnn.load(tmp_path / "m.bpnn")


@pytest.mark.parametrize(
    ("name", "route", "value"),
    [
        ("command_line", "source formats load", ["x"]),
        ("command_line", "columns 2 levels", "abcde"),
        ("classifier_blend", "targets 0 labels", "abc"),
        ("classifier_blend", "targets 0 spellings", {"a": 1, "b": 2, "c": 3}),
        ("command_line", "targets 1 spellings 0", "\ud800"),
        ("mlp_classifier", "classes sparse", True),
        ("mlp_classifier", "feature_names", "xyz"),
        ("mlp_regressor", "solver_details alpha", "x"),
    ],
)
def test_values_of_the_wrong_type_are_refused(tmp_path, name, route, value):
    kind, description, arrays = model_file.read_model(FOLDER / f"format-1/{name}.bpnn")
    *way, last = (int(key) if key.isdigit() else key for key in route.split())
    reduce(getitem, way, description)[last] = value
    model_file.write_model(tmp_path / "m.bpnn", kind, description, arrays)
    with pytest.raises(bpnn.ModelFileError, match="damaged"):
        bpnn.load(tmp_path / "m.bpnn")


@pytest.mark.parametrize(
    ("writer", "advice"), [("10.2.0", "from bpnn 10.2.0 .* Upgrade"), ("0.0.9", "damaged")]
)
def test_a_setting_from_a_later_release_asks_for_an_upgrade(tmp_path, monkeypatch, writer, advice):
    kind, description, arrays = model_file.read_model(FOLDER / "format-1/mlp_regressor.bpnn")
    description["settings"]["novelty"] = 1
    with monkeypatch.context() as patch:
        patch.setattr(model_file, "__version__", writer)
        model_file.write_model(tmp_path / "m.bpnn", kind, description, arrays)
    with pytest.raises(bpnn.ModelFileError, match=advice):
        bpnn.load(tmp_path / "m.bpnn")
