"""Pickles, model files, and conversion to and from scikit-learn."""

import pickle
import subprocess
import sys

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import neural_network
from sklearn.exceptions import NotFittedError

import bpnn
from bpnn import MLPClassifier, MLPRegressor
from bpnn.solvers import SOLVERS
from bpnn.storage.model_file import read_model, write_model
from tests.dropin.support import assert_same_weights

TARGETS = {
    "text": (MLPClassifier, lambda y: np.array(["é", "a", "b"])[y]),
    "booleans": (MLPClassifier, lambda y: y > 0),
    "floats": (MLPClassifier, lambda y: y.astype(np.float32)),
    "dates": (MLPClassifier, lambda y: y.astype("M8[D]")),
    "multilabel": (MLPClassifier, lambda y: np.eye(3, dtype=int)[y]),
    "sparse": (MLPClassifier, lambda y: sparse.csr_array(np.eye(3)[y])),
    "one output": (MLPRegressor, lambda y: y),
    "two outputs": (MLPRegressor, lambda y: np.c_[y, -y]),
}


def assert_same_predictions(first, second, X):
    expected, found = (model.predict(X) for model in (first, second))
    assert type(found) is type(expected)
    if sparse.issparse(found):
        expected, found = expected.toarray(), found.toarray()
    (assert_allclose if found.dtype.kind == "f" else assert_array_equal)(found, expected, strict=True)


def test_pickles_of_every_solver_predict_the_same_in_a_new_process(iris, tmp_path):
    X, y = iris
    options = [{"solver": solver} for solver in SOLVERS]
    options += [{"solver": "sgd", "learning_rate": plan} for plan in ("invscaling", "adaptive")]
    models = [
        kind(hidden_layer_sizes=3, max_iter=3, **option).fit(X, y)
        for kind in (MLPClassifier, MLPRegressor)
        for option in options
    ]
    content = X, models, [getattr(model, "predict_proba", model.predict)(X) for model in models]
    (tmp_path / "pickle").write_bytes(pickle.dumps(content))
    joblib.dump(content, tmp_path / "joblib")
    script = """
import pickle, joblib
for X, models, expected in pickle.load(open("pickle", "rb")), joblib.load("joblib"):
    print(all((getattr(m, "predict_proba", m.predict)(X) == e).all() for m, e in zip(models, expected)))
"""
    result = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert result.stdout == "True\nTrue\n", result.stderr


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_a_read_only_pickle_resumes_training(iris, tmp_path, method):
    options = {"batch_size": 32, "max_iter": 3, "warm_start": True, "early_stopping": method == "fit"}
    model = MLPClassifier(random_state=0, **options).fit(*iris)
    joblib.dump(model, tmp_path / "model")
    loaded = joblib.load(tmp_path / "model", mmap_mode="r")
    assert_same_weights(getattr(loaded, method)(*iris), getattr(model, method)(*iris), 0)


def test_a_pickle_does_not_grow_with_the_rows():
    model = MLPRegressor(hidden_layer_sizes=2, max_iter=1, early_stopping=True)
    small, large = (len(pickle.dumps(model.fit(np.ones((n, 1)), np.ones(n)))) for n in (300, 10_000))
    assert large < small + 50


@pytest.mark.parametrize("target", TARGETS)
def test_a_model_file_keeps_predictions_and_attributes(iris, tmp_path, target):
    kind, convert = TARGETS[target]
    X, y = pd.DataFrame(iris[0], columns=list("abcd")), convert(iris[1])
    options = {"n_iter_no_change": np.inf, "early_stopping": True, "max_iter": np.int64(3)}
    options |= {"class_weight": {True: 2.0}} if target == "booleans" else {}
    model = kind(hidden_layer_sizes=(3, 2), activation="logistic", **options).fit(X, y)
    model.save(tmp_path / "model.bpnn")
    loaded = bpnn.load(tmp_path / "model.bpnn")
    assert type(loaded) is kind
    assert_same_predictions(model, loaded, X)
    public = [{k: v for k, v in vars(m).items() if not k.startswith("_")} for m in (model, loaded)]
    np.testing.assert_equal(*public)
    assert len(loaded.set_params(warm_start=True).fit(X, y).loss_curve_) == 6


@pytest.mark.parametrize(
    "damage",
    [
        lambda d: d["classes"]["labels"].pop(),
        lambda d: d["classes"]["labels"].reverse(),
        lambda d: d["classes"].update(dtype="O"),
        lambda d: d["settings"].update(activation="tanh"),
        lambda d: d["settings"].update(alpha=-1),
        lambda d: d.update(feature_names=["a"]),
        lambda d: d.pop("network"),
    ],
)
def test_a_damaged_description_is_refused(iris, tmp_path, damage):
    path = tmp_path / "model.bpnn"
    MLPClassifier(max_iter=1).fit(*iris).save(path)
    kind, description, arrays = read_model(path)
    damage(description)
    write_model(path, kind, description, arrays)
    with pytest.raises(bpnn.ModelFileError, match="damaged"):
        bpnn.load(path)


def test_only_a_model_that_would_load_is_saved(iris, tmp_path):
    model = MLPClassifier(max_iter=1)
    with pytest.raises(NotFittedError):
        model.save(tmp_path / "model.bpnn")
    model.fit(*iris).coefs_[0][1, 2] = np.nan
    with pytest.raises(bpnn.DataError, match=r"coefs_\[0\]\[1, 2\] is NaN"):
        model.save(tmp_path / "model.bpnn")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("solver", ["adam", "lbfgs"])
def test_conversion_both_ways(iris, target, solver):
    kind, convert = TARGETS[target]
    X, y = iris[0], convert(iris[1])
    options = {"hidden_layer_sizes": 4, "solver": solver, "max_iter": 3, "random_state": 0}
    ours, theirs = kind(**options).fit(X, y), getattr(neural_network, kind.__name__)(**options).fit(X, y)
    exported, imported = ours.to_sklearn(), kind.from_sklearn(theirs)
    assert (type(exported), exported.get_params()) == (type(theirs), theirs.get_params())
    assert imported.get_params() == ours.get_params()
    assert_same_predictions(ours, exported, X)
    assert_same_predictions(theirs, imported, X)
    for model in (exported, imported):
        model.set_params(solver="adam").partial_fit(X, y)
    assert_same_weights(imported, exported)
    assert_same_weights(ours, theirs)  # the copies trained, not the originals
    assert abs(imported.coefs_[0] - ours.coefs_[0]).max() > 1e-4


def test_conversion_of_what_scikit_learn_lacks_or_is_not_its_own(line):
    model = MLPRegressor("huber", 3, solver="lm", max_iter=2).fit(*line)
    assert_same_predictions(model, model.to_sklearn(), line[0])
    with pytest.raises(bpnn.SettingError, match="MLPClassifier"):
        MLPClassifier.from_sklearn(model.to_sklearn())
    with pytest.raises(NotFittedError):
        MLPRegressor.from_sklearn(neural_network.MLPRegressor())
