"""On real tables, the command and the function give the same figures and predictions."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bpnn

SHARED = Path(__file__).parents[3] / "shared"
pytestmark = pytest.mark.filterwarnings("ignore::bpnn.DataWarning")


def cases():
    for path in sorted(SHARED.glob("tables/*.csv.gz")):
        about = json.loads((path.parent / "index.json").read_text("utf-8"))[path.name.removesuffix(".csv.gz")]
        yield pytest.param(path, {"target": ",".join(about["targets"])}, id=path.name)
    for index in SHARED.glob("as-saved/index.json"):
        for name, about in json.loads(index.read_text("utf-8")).items():
            options = {"target": about.get("target_position"), "sheet": about.get("sheet")}
            yield pytest.param(index.parent / name, {k: v for k, v in options.items() if v}, id=name)


@pytest.mark.parametrize(("path", "options"), list(cases()))
def test_the_command_and_the_function_agree(run, path, options):
    reading = {key: options[key] for key in ("sheet",) if key in options}
    options = options | {"hidden": 4, "epochs": 2, "test_fraction": 0.2}

    def words(keywords):
        return [word for key, value in keywords.items() for word in (f"--{key.replace('_', '-')}", value)]

    printed = run.json("train", path, "--out", "m.bpnn", *words(options))
    result, frame = bpnn.train(path, **options), bpnn.read_table(path, **reading)
    from_frame = bpnn.train(frame, **{key: value for key, value in options.items() if key not in reading})
    for key in printed.keys() - {"model", "seconds"}:
        assert result.metrics[key] == printed[key], key
    assert [from_frame.metrics[key] for key in ("test", "baselines")] == [
        printed["test"],
        printed["baselines"],
    ]

    added = pd.DataFrame(run.json("predict", "m.bpnn", path, *words(reading))["predictions"])
    is_regression = printed["task"] == "regression"
    expected = added.filter(regex="^predicted_" if is_regression else "^probability_").to_numpy().squeeze()
    for model in (result.model, from_frame.model, bpnn.load("m.bpnn")):
        for data in (frame, *[path] * (not reading)):
            found = model.predict(data) if is_regression else model.predict_proba(data)
            np.testing.assert_allclose(found, expected, rtol=1e-6)

    measured = run.json("evaluate", "m.bpnn", path, *words(reading))
    assert bpnn.evaluate(result.model, path, **reading).metrics == measured
