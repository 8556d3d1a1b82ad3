"""Every output, when run, gives what the model itself predicts."""

import dataclasses
from typing import get_args

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bpnn
from bpnn.exporting import FORMATS
from bpnn.nn.activations import ACTIVATIONS, OUTPUT_ONLY
from bpnn.tabular.model import Member, Source, TableModel
from bpnn.tabular.preprocessing.columns import Column
from bpnn.tabular.preprocessing.features import Feature, MissingIndicator, OneHot, Scaled
from bpnn.tabular.targets import RegressionTarget, Target
from tests.exporting import models
from tests.exporting.models import as_codes, expected, raw_rows
from tests.exporting.runners import FOR_ANY_MODEL, RUNNERS, onnx_session, run_python, typed_into_workbook

HIDDEN = [name for name in ACTIVATIONS if name not in OUTPUT_ONLY]
# ONNX runs networks in float32, and equations show 7 digits.
TOLERANCE = {**dict.fromkeys(RUNNERS, 1e-11), "onnx": 2e-5, "formula": 2e-5}


def agree(actual, wanted, tolerance):
    assert actual.shape == wanted.shape
    np.testing.assert_allclose(actual, wanted, rtol=tolerance, atol=tolerance)


def test_these_tests_cover_every_format_feature_and_target():
    assert set(RUNNERS) == set(FORMATS)
    assert set(map(type, models.FEATURES)) == set(get_args(Feature))
    assert set(map(type, models.TARGETS)) == set(get_args(Target))


@pytest.mark.parametrize("to", [to for to in RUNNERS if to != "xlsx"])
def test_a_plain_table_model(to, tmp_path):
    model, frame = models.plain_model(), raw_rows()
    agree(RUNNERS[to](model, as_codes(model, frame), tmp_path), expected(model, frame), TOLERANCE[to])


def test_a_workbook_takes_text_and_dates_as_typed_and_names_the_class(tmp_path):
    model, frame = models.plain_model(), raw_rows()
    columns = typed_into_workbook(model, frame.to_numpy().tolist(), tmp_path)
    names, values = zip(*columns, strict=True)
    assert list(zip(*values[:2], strict=True)) == [
        tuple(row) for row in as_loaded(model, tmp_path).predict(frame)[:, [1, 3]]
    ]
    agree(np.array(values[2:]).T, expected(model, frame), 1e-9)
    assert names[-3:] == (f"predicted_{models.AWKWARD[6]}", "probability_fails_0", "probability_fails_1")


@pytest.mark.parametrize("to", FOR_ANY_MODEL)
def test_a_blend_takes_its_columns_in_the_order_of_the_file(to, tmp_path):
    model, frame = models.blended_model(), raw_rows().iloc[:, ::-1]
    agree(RUNNERS[to](model, as_codes(model, frame), tmp_path), expected(model, frame), 2e-5)


def one_column_model(levels):
    features = [OneHot(0, [1 / len(levels)] * len(levels)), MissingIndicator(0), MissingIndicator(0)]
    network = models.perceptron(np.random.default_rng(0), (len(levels) + 2, 1), ("identity",), float)
    columns, targets = [Column("kind", "text", levels)], [RegressionTarget("y", 1.0, 2.0)]
    return TableModel(columns, [features], [Member(network, 0, [0], [0.9])], targets, Source(["kind", "y"]))


@pytest.mark.parametrize("to", [to for to in RUNNERS if to != "xlsx"])
def test_a_table_of_one_column(to, tmp_path):
    model, frame = one_column_model(["a", "b"]), pd.DataFrame({"kind": ["b", "a", "c", None]})
    agree(RUNNERS[to](model, as_codes(model, frame), tmp_path), expected(model, frame), TOLERANCE[to])


def test_a_workbook_matches_levels_as_a_sheet_holds_them(tmp_path):
    model = one_column_model(["3", "False", "Paris", "True"])
    ((_, values),) = typed_into_workbook(model, [[3], [True], [False], ["paris "], ["P*"]], tmp_path)
    agree(
        np.array(values),
        model.estimates(pd.DataFrame({"kind": ["3", "True", "False", "Paris", "?"]}))[0],
        1e-9,
    )


@pytest.mark.parametrize("to", RUNNERS)
def test_every_activation_at_extremes_and_nan(to, tmp_path):
    net = bpnn.Network([3, *[4] * len(HIDDEN), 2], hidden=sorted(HIDDEN), output="exp", loss="squared")
    for biases in net.biases:
        biases[:] = np.linspace(-0.3, 0.4, len(biases))
    X = np.random.default_rng(0).normal(0, 2, (12, 3)).astype(np.float32).astype(float)
    X[0], X[1] = 0, 2.0**20 * X[1]
    wanted = net.forward(X)
    assert np.ptp(wanted, axis=0).min() > 1e-2
    X[-1, 0] = wanted[-1] = np.nan  # no relu may turn a gap into an answer
    agree(RUNNERS[to](net, X, tmp_path), wanted, TOLERANCE[to])


def test_the_activations_that_only_an_output_has_are_tested_above():
    assert set(OUTPUT_ONLY) == {"exp", models.GROUPS[1][1]}


@pytest.mark.parametrize("to", [*FOR_ANY_MODEL, "formula"])
@pytest.mark.parametrize("sizes", [[1, 1], [2, 1, 3]])
def test_the_smallest_networks(to, sizes, tmp_path):
    net = bpnn.Network(sizes, output="identity" if len(sizes) == 2 else "softmax")
    X = np.arange(4.0 * sizes[0]).reshape(4, -1)
    agree(RUNNERS[to](net, X, tmp_path), net.forward(X), TOLERANCE[to])


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("to", [*FOR_ANY_MODEL, "formula"])
@pytest.mark.parametrize("task", ["one class", "two classes", "three classes", "multilabel", "poisson"])
def test_the_drop_ins(to, task, tmp_path):
    X = np.random.default_rng(0).normal(size=(30, 3)).astype(np.float32).astype(float)
    y = {
        "one class": np.ones(30, int),
        "two classes": np.where(X[:, 0] > 0, "yes", "no"),
        "three classes": X.argmax(axis=1),
        "multilabel": (X > 0).astype(int),
        "poisson": X[:, :2] ** 2,
    }[task]
    model = bpnn.MLPRegressor(loss="poisson") if task == "poisson" else bpnn.MLPClassifier()
    model.set_params(hidden_layer_sizes=(5,), max_iter=5, random_state=0).fit(X, y)
    model.coefs_[0] = 2 * model.coefs_[0]  # an edit is part of the model
    actual = RUNNERS[to](model, X, tmp_path)
    agree(actual, getattr(model, "predict_proba", model.predict)(X), TOLERANCE[to])


@pytest.fixture(scope="module")
def regressor():
    frame = raw_rows(40).iloc[2:]
    return bpnn.Regressor(random_state=0, n_jobs=1).fit(frame, np.sin(frame.iloc[:, 0].fillna(0)).to_numpy())


@pytest.mark.parametrize("to", FOR_ANY_MODEL)
def test_the_default_regressor(to, regressor, tmp_path):
    frame = raw_rows()
    actual = RUNNERS[to](regressor, as_codes(regressor.model_, frame), tmp_path)
    agree(actual, regressor.predict(frame)[:, None], 1e-4)


def test_a_classifier_given_hidden_sizes_is_plain(tmp_path):
    frame = raw_rows().iloc[2:]
    model = bpnn.Classifier(hidden_layer_sizes=3, epochs=2, random_state=0)
    model.fit(frame, np.resize(["yes", "no"], len(frame)))
    agree(
        RUNNERS["formula"](model, as_codes(model.model_, frame), tmp_path), model.predict_proba(frame), 2e-5
    )


@pytest.mark.parametrize("part", ["column", "target"])
def test_onnx_is_float64_where_float32_would_give_wrong_answers(part, tmp_path):
    model, frame = models.plain_model(), raw_rows()
    if part == "column":
        name = model.columns[0].name
        frame[name] += 1.7e9
        model = dataclasses.replace(model, encodings=[[Scaled(0, 1.7e9, 2, -9, 9), *models.FEATURES[1:]]])
    else:
        target = dataclasses.replace(model.targets[0], centre=1.7e9)
        model, name = dataclasses.replace(model, targets=[target, *model.targets[1:]]), target.name
    session = onnx_session(model, tmp_path)
    assert f'too few digits for "{name}".' in session.get_modelmeta().description
    (Y,) = session.run(None, {"X": as_codes(model, frame)})
    np.testing.assert_allclose(Y, expected(model, frame), rtol=0, atol=1e-4)


@settings(max_examples=15)
@given(st.lists(st.floats(allow_infinity=False), min_size=3, max_size=3), st.text(), st.text(min_size=1))
def test_any_values_and_names(tmp_path_factory, values, level, name):
    model = models.plain_model()
    text = dataclasses.replace(model.columns[4], name=f"_{name}", levels=[f"{level}.", "b", "c"])
    columns = [*model.columns[:4], text, model.columns[5]]
    source = dataclasses.replace(model.source, columns=[part.name for part in (*columns, *model.targets)])
    model = dataclasses.replace(model, columns=columns, source=source)
    first = raw_rows().iloc[3].tolist()
    frame = pd.DataFrame(
        [[values[0], *first[1:3], values[1], f"{level}.", values[2]]], columns=source.columns[:6]
    )
    actual = run_python(model, as_codes(model, frame), tmp_path_factory.mktemp("any"))
    agree(actual, expected(model, frame), 1e-9)


def as_loaded(model, folder):
    model.save(folder / "model.bpnn")
    return bpnn.load(folder / "model.bpnn")
