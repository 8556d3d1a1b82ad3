"""Files that earlier code wrote must open whole and predict the same. Mend the code, never the samples."""

import hashlib
import json
from typing import get_args

import pandas as pd
import pytest

import bpnn
from bpnn.cli import main
from bpnn.nn.activations import ACTIVATIONS
from bpnn.storage import loading, model_file
from bpnn.tabular.preprocessing.columns import Kind
from bpnn.tabular.preprocessing.features import Feature
from bpnn.tabular.targets import TASKS
from tests.stored.add_samples import MAKERS, add_missing
from tests.stored.samples import FOLDER, SAMPLES, answer, as_inputs, notes_on

PRESENT = FOLDER / f"format-{model_file.FORMAT}"


def name_of(path):
    return f"{path.parent.name}/{path.stem}"


def leaves(node, route=()):
    if isinstance(node, dict | list):
        for key, child in node.items() if isinstance(node, dict) else enumerate(node):
            yield from leaves(child, (*route, key))
    else:
        yield route, node


@pytest.mark.parametrize("path", SAMPLES, ids=name_of)
def test_it_answers_as_it_did(path):
    notes, model = notes_on(path), bpnn.load(path)
    assert hashlib.sha256(path.read_bytes()).hexdigest() == notes["sha256"]
    # A command's model opens as an estimator, which holds the TableModel.
    assert notes["class"] in (type(model).__name__, type(getattr(model, "model_", None)).__name__)
    assert "predict" in notes["answers"]
    # Another CPU sums in another order.
    in_float32 = any(array.dtype == "float32" for array in model_file.read_model(path).arrays.values())
    tolerance = {"rel": 2e-5, "abs": 2e-6} if in_float32 else {"rel": 1e-10, "abs": 1e-12}
    for name, expected in notes["answers"].items():
        found, expected = (
            dict(leaves(answer(model, name, as_inputs(notes["inputs"])))),
            dict(leaves(expected)),
        )
        close = {k: pytest.approx(v, **tolerance) if isinstance(v, float) else v for k, v in expected.items()}
        assert found == close, name
        assert list(map(type, found.values())) == list(map(type, expected.values())), name


@pytest.mark.parametrize("path", sorted(PRESENT.glob("*.bpnn")), ids=name_of)
def test_saved_again_it_has_lost_nothing(path, tmp_path):
    bpnn.load(path).save(tmp_path / "again.bpnn")
    before, after = (model_file.read_model(each) for each in (path, tmp_path / "again.bpnn"))
    kept = {route: repr(value) for route, value in leaves(after.description)}
    assert [route for route, value in leaves(before.description) if kept.get(route) != repr(value)] == []
    assert all(after.arrays[name].tobytes() == array.tobytes() for name, array in before.arrays.items())


@pytest.mark.parametrize("path", SAMPLES, ids=name_of)
def test_the_command_line_opens_it(path, tmp_path, capsys):
    def run(*arguments):
        with pytest.raises(SystemExit, match="0"):
            main([*map(str, arguments)])
        return capsys.readouterr().out

    assert str(path) in run("inspect", path)
    run("export", path, "--out", tmp_path / "model.c")
    if (notes := notes_on(path))["class"] in ("TableModel", "Regressor"):
        pd.DataFrame(notes["inputs"]).to_csv(tmp_path / "rows.csv", index=False)
        predictions = json.loads(run("predict", path, tmp_path / "rows.csv", "--json"))["predictions"]
        expected = pd.DataFrame(notes["answers"]["predict"])[0].tolist()
        assert predictions["predicted_sag"] == pytest.approx(expected, rel=2e-5)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_an_opened_drop_in_trains_on():
    path = FOLDER / "format-1/mlp_regressor.bpnn"
    model, X = bpnn.load(path), as_inputs(notes_on(path)["inputs"])
    before = model.score(X, X[:, :2])
    assert model.set_params(solver="adam").partial_fit(X, X[:, :2]).score(X, X[:, :2]) > before


def test_everything_that_a_file_can_hold_has_a_sample():
    stored = [model_file.read_model(path) for path in PRESENT.glob("*.bpnn")]
    everything = [leaf for model in stored for leaf in leaves(model.description)]

    def values(*keys):
        return {value for route, value in everything if "record" not in route and set(keys) <= set(route)}

    assert {model.kind for model in stored} == set(loading._CLASSES)
    assert values("encodings", "type") == {feature.type for feature in get_args(Feature)}
    assert values("columns", "kind") == set(get_args(Kind))
    assert values("targets", "task") == set(TASKS)
    assert values("activations") == set(ACTIVATIONS)
    assert max(values("embedding", "mixtures")) > 1 and values("errors")
    assert all(map(values, ("intervals", "domain", "factors"))) and len(values("criterion")) > 1
    assert values("sharpness") - {1.0} and values("blend") - {1.0}
    assert {array.dtype.name for model in stored for array in model.arrays.values()} == {"float32", "float64"}


def test_no_sample_has_gone():
    assert {maker.__name__ for maker in MAKERS} <= {path.stem for path in PRESENT.glob("*.bpnn")}
    assert {path.with_suffix(".bpnn") for path in FOLDER.glob("format-*/*.json")} == set(SAMPLES)


def test_adding_samples_never_overwrites(tmp_path):
    def unseeded():
        return bpnn.Network([1, 1], seed=None), [[1.0]]

    (path,) = add_missing(tmp_path, [unseeded])
    before = path.read_bytes()
    assert add_missing(tmp_path, [unseeded]) == [] and path.read_bytes() == before
