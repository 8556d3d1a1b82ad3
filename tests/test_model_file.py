import copy
import json
import pickle

import numpy as np
import pandas as pd
import pytest
from safetensors.numpy import save_file

import bpnn
from bpnn import ModelFileError
from bpnn.engines.perceptron import Perceptron
from bpnn.nn.layers import Architecture
from bpnn.storage import model_file
from bpnn.storage.model_file import StoredModel, read_model, restore_perceptron, store_perceptron, write_model

# Format 1, written out in full. Later releases must keep opening it and giving these predictions.
DESCRIPTION = {
    "columns": [
        {"name": "x", "kind": "number", "levels": []},
        {"name": "colour", "kind": "text", "levels": ["blue", "red"]},
        {"name": "day", "kind": "date", "levels": []},
    ],
    "encodings": [
        [
            {"type": "scaled", "column": 0, "centre": 10.0, "scale": 2.0, "low": -1.0, "high": 3.0},
            {"type": "gap", "column": 0},
            {"type": "one_hot", "column": 1, "shares": [0.75, 0.25]},
        ],
        [{"type": "cycle", "column": 2, "period": 4.0}],
    ],
    "members": [
        {
            "network": {"sizes": [4, 1], "activations": ["identity"]},
            "encoding": 0,
            "targets": [0],
            "blend": [0.5],
        },
        {
            "network": {"sizes": [2, 2], "activations": ["sigmoid"]},
            "encoding": 1,
            "targets": [1, 0],
            "blend": [1, 2],
        },
    ],
    "targets": [
        {"task": "regression", "name": "y", "centre": 100.0, "scale": 10.0},
        {"task": "classification", "name": "c", "labels": [1, 2], "spellings": ["01", "02"]},
    ],
    "source": {"columns": ["x", "colour", "day", "y", "c"], "has_header": True, "formats": {}},
    "record": {},
}
ARRAYS = {
    "members.0.weights.0": np.array([[1.0], [2.0], [4.0], [8.0]]),
    "members.0.biases.0": np.array([1.0]),
    "members.1.weights.0": np.array([[1.5, 0.0], [-2.0, 0.0]]),
    "members.1.biases.0": np.zeros(2),
}
ROWS = pd.DataFrame(
    {
        "x": [14, np.nan, 8 - 2 * (np.e - 1)],
        "colour": ["red", "blue", "green"],
        "day": ["1970-01-02", "1970-01-05", "1970-01-04"],
    }
)


@pytest.fixture
def path(tmp_path):
    write_model(tmp_path / "m.bpnn", "table_model", DESCRIPTION, ARRAYS)
    return tmp_path / "m.bpnn"


def test_format_1_predicts_as_documented(path):
    digest = "1b20d97fb3a3ea8f4123287e4297e0b550c2405f558127557e6d2e62d33e4ba5"
    envelope = {"format": 1, "kind": "table_model", "sha256": digest, "description": DESCRIPTION}
    save_file(ARRAYS, path, {"bpnn": json.dumps(envelope)})
    y, c = bpnn.load(path).model_.estimates(ROWS)
    first = np.array([2 + 8, 2 + 4, -2 + 0.75 * 4 + 0.25 * 8]) + 1
    np.testing.assert_allclose(y, 100 + 10 * (0.5 * first + 2 * 0.5))
    second = 1 / (1 + np.exp([-1.5, 2.0, 1.5]))
    np.testing.assert_allclose(c, np.column_stack([1 - second, second]))


def test_saving_and_pickling_lose_nothing(path):
    (model := bpnn.load(path)).save(path)
    before = path.read_bytes()
    pickle.loads(pickle.dumps(model)).save(path)
    assert path.read_bytes() == before
    assert model.predict(ROWS)[:, 1].tolist() == [2, 1, 1]
    assert model.predict(ROWS[:0]).shape == (0, 2)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_perceptron_and_strided_arrays_come_back_exactly(path, dtype):
    architecture = Architecture.mlp((2, 3, 2), ("silu", "softmax"))
    saved = Perceptron(architecture, np.random.default_rng(0).normal(size=17).astype(dtype))
    shape, arrays = store_perceptron(saved)
    write_model(path, "any", {"shape": shape, "n": np.int64(3)}, arrays | {"turned": saved.weights[0].T})
    _, description, arrays = read_model(path)
    restored = restore_perceptron(description["shape"], arrays)
    assert restored.architecture == architecture and description["n"] == 3
    np.testing.assert_array_equal(restored.parameters, saved.parameters, strict=True)
    np.testing.assert_array_equal(arrays["turned"], saved.weights[0].T)


def test_a_file_cut_anywhere_or_with_a_changed_weight_is_refused(path):
    whole = path.read_bytes()
    for content in [*(whole[:size] for size in range(0, len(whole), 7)), whole[:-1] + b"\1"]:
        path.write_bytes(content)
        with pytest.raises(ModelFileError, match=r"m\.bpnn"):
            bpnn.load(path)


def test_foreign_and_newer_files(path, monkeypatch):
    for write in (lambda: path.write_bytes(pickle.dumps(ARRAYS)), lambda: save_file(ARRAYS, path)):
        write()
        with pytest.raises(ModelFileError, match="not a bpnn model"):
            bpnn.load(path)
    write_model(path, "forest", {}, {})
    with pytest.raises(ModelFileError, match="Upgrade"):
        bpnn.load(path)
    with monkeypatch.context() as patch:
        patch.setattr(model_file, "FORMAT", model_file.FORMAT + 1)
        write_model(path, "table_model", DESCRIPTION, ARRAYS)
    with pytest.raises(ModelFileError, match="Upgrade"):
        bpnn.load(path)


@pytest.mark.parametrize(
    "array", [np.zeros((1, 4)), np.zeros((4, 1), "float32"), np.zeros((4, 1), int), np.full((4, 1), np.nan)]
)
def test_faulty_weights_are_refused(path, array):
    write_model(path, "table_model", DESCRIPTION, ARRAYS | {"members.0.weights.0": array})
    with pytest.raises(ModelFileError, match="damaged"):
        bpnn.load(path)


def places(node, route=()):
    children = node.items() if isinstance(node, dict) else enumerate(node) if isinstance(node, list) else ()
    for key, child in children:
        yield (*route, key)
        yield from places(child, (*route, key))


def test_any_faulty_value_is_refused_or_harmless(path, monkeypatch):
    refused = 0
    for *route, key in places(DESCRIPTION):
        for value in (None, -1, 99, "x", [], float("nan")):
            node = description = copy.deepcopy(DESCRIPTION)
            for step in route:
                node = node[step]
            node[key] = value
            monkeypatch.setattr(
                "bpnn.storage.loading.read_model",
                lambda _, d=description: StoredModel("table_model", d, ARRAYS),
            )
            try:
                estimates = bpnn.load(path).model_.estimates(ROWS)
            except (ModelFileError, bpnn.DataError):
                refused += 1
            else:
                assert all(np.isfinite(estimate).all() for estimate in estimates), (route, key, value)
    assert refused > 300


def test_ramps_ranks_embeddings_and_calibration_predict_as_documented(path):
    knots = [8.0, 10.0, 18.0]
    embedded = {"sizes": [3, 1], "activations": ["sigmoid"]}
    embedded["embedding"] = {"numbers": 1, "terms": 2, "mixtures": 1}
    description = DESCRIPTION | {
        "encodings": [
            [
                {"type": "rank", "column": 0, "knots": knots, "centre": 1.0, "scale": 2.0},
                {"type": "ramps", "column": 0, "knots": knots, "centres": [0.75, 0.25], "scale": 4.0},
            ]
        ],
        "members": [{"network": embedded, "encoding": 0, "targets": [0], "blend": [1.0]}],
        "targets": [DESCRIPTION["targets"][1] | {"sharpness": 2.0}],
    }
    arrays = {
        "weights.0": [[0.1], [0.2], [0.3], [0.4]],
        "biases.0": [0.0],
        "embedding.frequencies": [[0.5], [0.25]],
        "embedding.phases": [[0.0], [np.pi]],
        "embedding.mixing": [[1.0], [3.0]],
        "embedding.gains": [[1.0, 1.0, 2.0, 0.5]],
    }
    write_model(path, "table_model", description, {f"members.0.{k}": np.array(v) for k, v in arrays.items()})
    inputs = np.array([[1, 1, 1], [0, 0, 0], [-2, -3, -1]])  # x is halfway up the second ramp, empty, low
    mixture = np.array([-1 + 0, 1 - 3, 1 + 3])
    z = inputs @ [0.1, 0.2, 0.6] + 0.2 * mixture
    bpnn.load(path).save(path)
    np.testing.assert_allclose(bpnn.load(path).predict_proba(ROWS)[:, 1], 1 / (1 + np.exp(-2 * z)))
