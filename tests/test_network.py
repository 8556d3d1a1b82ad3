import copy
import pickle
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special

import bpnn
from bpnn import DataError, DivergenceError, ModelFileError, Network, SettingError
from bpnn.nn.activations import ACTIVATIONS, sigmoid
from bpnn.nn.initializers import INITIALIZERS
from bpnn.solvers import SOLVERS
from bpnn.storage.model_file import read_model, write_model

RNG = np.random.default_rng(0)
X = RNG.uniform(-1, 1, (40, 2))
CURVE = np.sin(2 * X[:, 0]) + X[:, 1] ** 2
LABELS = np.digitize(X[:, 0] + X[:, 1], [-0.4, 0.4])
on_both_engines = pytest.mark.parametrize("engine", ["cpu", "numpy"])


def regressor(**options):
    return Network([2, 6, 1], output="identity", **options)


def flat(net):
    return np.concatenate([array.ravel() for array in net.weights + net.biases])


def assert_uses_its_visible_weights(net):
    (W1, W2), (b1, b2) = net.weights, net.biases
    assert_allclose(net.forward(X), np.tanh(X @ W1 + b1) @ W2 + b2, atol=1e-12)


# Making a network


@pytest.mark.parametrize(
    ("options", "output", "loss"),
    [
        ({}, "sigmoid", "cross_entropy"),
        ({"output": "softmax"}, "softmax", "cross_entropy"),
        ({"output": "tanh"}, "tanh", "squared"),
        ({"loss": "squared"}, "identity", "squared"),
    ],
)
def test_output_and_loss_default_to_suit_each_other(options, output, loss):
    net = Network([2, 3, 2], **options)
    assert repr(net) == f"Network([2, 3, 2], hidden='tanh', output='{output}', loss='{loss}', l2=0.0)"


@pytest.mark.parametrize("init", INITIALIZERS)
def test_the_seed_decides_the_start(init):
    first, again, other, fresh = (flat(regressor(init=init, seed=seed)) for seed in (1, 1, 2, None))
    assert_array_equal(first, again)
    assert (first != other).any()
    assert (fresh != flat(regressor(init=init, seed=None))).any()


def test_each_start_has_its_published_spread():
    W = {init: Network([300, 200, 1], init=init).weights[0] for init in INITIALIZERS}
    assert W["uniform01"].mean() == pytest.approx(0.5, rel=0.02)
    assert W["small_normal"].std() == pytest.approx(0.01, rel=0.02)
    assert W["glorot"].var() == pytest.approx(2 / (300 + 200), rel=0.02)
    assert W["he"].var() == pytest.approx(2 / 300, rel=0.02)
    assert_allclose(np.linalg.norm(W["nguyen_widrow"], axis=0), 0.7 * 200 ** (1 / 300))


def test_own_arrays_are_copied_in():
    weights, biases = [np.ones((2, 2)), [[1], [2]]], [[3, 4], [5]]
    assert_array_equal(flat(Network([2, 2, 1], init=weights)), [1, 1, 1, 1, 1, 2, 0, 0, 0])
    net = Network([2, 2, 1], init=(weights, biases))
    assert_array_equal(flat(net), [1, 1, 1, 1, 1, 2, 3, 4, 5])
    net.train(X, LABELS > 0, epochs=1)
    assert_array_equal(weights[0], 1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sizes": 4}, "such as [2, 4, 1]"),
        ({"sizes": [4]}, "such as [2, 4, 1]"),
        ({"sizes": [2, 0, 1]}, "at least 1; got 0"),
        ({"sizes": [2, 2.5, 1]}, "whole number"),
        ({"sizes": [2, 10**8, 10**8, 1]}, "GB of memory"),
        ({"hidden": "Tanh"}, "Did you mean 'tanh'?"),
        ({"hidden": "softmax"}, "hidden must be one of"),
        ({"hidden": ["tanh", "relu"]}, "names 2 activations, but sizes [2, 3, 1] need 1"),
        ({"output": "softmax"}, "one unit is always 1"),
        ({"output": "tanh", "loss": "cross_entropy"}, "probabilities, which tanh does not give"),
        ({"loss": "mse"}, "squared, cross_entropy"),
        ({"l2": -1}, "l2 must be"),
        ({"l2": np.nan}, "l2 must be"),
        ({"init": "xavier"}, "glorot"),
        ({"init": 0.1}, "(weights, biases)"),
        ({"init": [np.ones((3, 2)), np.ones((1, 3))]}, "Transpose it"),
        ({"seed": -1}, "seed must be"),
        ({"dtype": int}, "float64 or float32"),
        ({"dtype": "real"}, "float64 or float32"),
        ({"engine": "gpu"}, "engine must be"),
        ({"n_jobs": 0}, "n_jobs must be"),
    ],
)
def test_a_network_that_cannot_work_is_refused(options, message):
    with pytest.raises(bpnn.BpnnError, match=re.escape(message)):
        Network(**{"sizes": [2, 3, 1], **options})


def test_a_network_needs_neither_scikit_learn_nor_pandas(tmp_path):
    script = (
        "import sys, bpnn; net = bpnn.Network([1, 2, 1]); net.train([0, 1], [0, 1], epochs=2); "
        "net.save('n'); bpnn.load('n').trace(0, 1); assert not {'sklearn', 'pandas'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True, cwd=tmp_path)


# Reading and editing the parameters


@on_both_engines
@pytest.mark.parametrize("name", ["weights", "biases", "thetas"])
@pytest.mark.parametrize(
    "edit",
    [
        "net.{0}[0][...] = new",
        "net.{0}[0] = new",
        "net.{0}[-2] = new.tolist()",
        "net.{0}[:1] = [new]",
        "net.{0}[0] += new - old",
        "net.{0}[0][:1] *= 0; net.{0}[0][:1] += new[:1]; net.{0}[0].T[..., 1:] = new[1:].T",
        "array = net.{0}[0]; array *= 0; np.add(array, new, out=array)",
        "net.{0} = [new, net.{0}[1]]",
    ],
)
def test_every_way_of_editing_reaches_the_network(engine, name, edit):
    net = regressor(init="uniform01", engine=engine)
    net.forward(X)
    old, other = copy.deepcopy(getattr(net, name))
    new = np.sin(old)
    exec(edit.format(name), {"net": net, "old": old, "new": new, "np": np})
    assert_allclose(getattr(net, name)[0], new)
    assert_array_equal(getattr(net, name)[1], other)
    assert_uses_its_visible_weights(net)


def test_editing_old_thetas_keeps_what_was_learnt_since():
    net = regressor()
    thetas = net.thetas
    net.train(X, CURVE, epochs=5)
    expected = [np.array(theta) for theta in net.thetas]
    thetas[0][1][2] = expected[0][1, 2] = 7
    assert_array_equal(net.thetas[0], expected[0])
    thetas[0] = np.zeros((6, 3))
    assert_array_equal(net.thetas[1], expected[1])
    assert_array_equal(thetas[0], 0)


def test_a_copy_of_a_theta_is_free_and_no_edit_is_lost_in_silence():
    net = regressor()
    theta, before = net.thetas[0], flat(net)
    for free in (theta.copy(), theta + 0, theta[[0, 1]], theta.flatten(), pickle.loads(pickle.dumps(theta))):
        free[0] = 9
        free += 1
    with pytest.raises(ValueError, match="read-only"):
        theta.fill(0)
    assert_array_equal(flat(net), before)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        ("net.weights = [np.ones((2, 6)), np.ones((1, 6))]", "weights[1] must have shape (6, 1)"),
        ("net.weights = 0", "list of arrays"),
        ("net.weights[1] = np.full((6, 1), np.nan)", "weights[1][0, 0] is NaN"),
        ("net.biases = [np.ones(6)]", "needs 2 arrays"),
        ("net.weights.pop()", "cannot be added, removed"),
        ("net.thetas = [np.ones((6, 3)), np.ones((1, 6))]", "needs 7 columns"),
        ("net.thetas[0] = np.ones((6, 2))", "must have shapes [(6, 3), (1, 7)]"),
        ("net.thetas = np.ones((6, 3))", "list of matrices"),
    ],
)
def test_a_bad_edit_changes_nothing(edit, message):
    net = regressor()
    with pytest.raises(bpnn.BpnnError, match=re.escape(message)):
        exec(edit, {"net": net, "np": np})
    assert_array_equal(flat(net), flat(regressor()))


def test_nan_edited_in_place_is_neither_trained_nor_saved(tmp_path):
    net = regressor()
    net.biases[0][3] = np.nan
    for use in (lambda: net.train(X, CURVE), lambda: net.save(tmp_path / "net")):
        with pytest.raises(DataError, match=re.escape("biases[0][3] is NaN")):
            use()
    assert not any(tmp_path.iterdir())


# Outputs, costs and gradients


@on_both_engines
@pytest.mark.parametrize(("dtype", "tolerance"), [("float64", 1e-13), ("float32", 1e-6)])
def test_each_layer_has_its_own_activation(engine, dtype, tolerance):
    net = Network([2, 5, 4, 3], ["relu", "tanh"], "softmax", dtype=dtype, engine=engine)
    W1, W2, W3 = net.weights
    expected = special.softmax(np.tanh(np.maximum(X @ W1, 0) @ W2) @ W3, axis=1)
    assert net.forward(X).dtype == net.gradients(X, LABELS)[0][0].dtype == W1.dtype == dtype
    assert_allclose(net.forward(X), expected, atol=tolerance)
    assert_array_equal(net.predict(X), expected.argmax(axis=1))
    assert net.cost(X, LABELS) == pytest.approx(-np.log(expected[range(40), LABELS]).mean(), rel=tolerance)
    assert net.check_gradients(X, LABELS) < 1e-8


def test_one_unit_predicts_class_one_only_above_a_half():
    assert Network([1, 1], init=[[[1]]]).predict([-1, 0, 1]).tolist() == [0, 0, 1]
    assert_array_equal(regressor().predict(X), regressor().forward(X))


@on_both_engines
@pytest.mark.parametrize("output", ["sigmoid", "softmax"])
def test_a_confident_mistake_has_its_exact_cost(engine, output):
    assert Network([1, 2], output=output, init=[[[1000, -1000]]], engine=engine).cost([1], [1]) == 2000


def test_the_gradient_check_sees_a_wrong_slope(monkeypatch):
    net = Network([2, 300, 3], "sigmoid", l2=1, engine="numpy")
    assert net.check_gradients(X[:3], LABELS[:3]) < 1e-7
    monkeypatch.setitem(ACTIVATIONS, "sigmoid", lambda xp, z: (sigmoid(xp, z)[0], 1.1 * sigmoid(xp, z)[1]))
    assert net.check_gradients(X[:3], LABELS[:3]) > 1e-4


@pytest.mark.parametrize(
    "form", [np.ndarray.tolist, np.asfortranarray, pd.DataFrame, sparse.coo_array, lambda X: X.astype(">f8")]
)
def test_any_form_of_array_gives_the_same_result(form):
    ours, plain, Y = Network([2, 3, 3]), Network([2, 3, 3]), np.eye(3)[LABELS]
    losses = ours.train(form(X), form(Y), batch_size=7, epochs=3).loss
    assert_allclose(losses, plain.train(X, LABELS, batch_size=7, epochs=3).loss)
    assert_allclose(ours.forward(form(X)), plain.forward(X))


def test_a_flat_array_is_one_sample_or_the_only_input():
    net, line = Network([2, 3, 3]), Network([1, 3, 1])
    assert_allclose(net.forward(X[4]), net.forward(X)[4:5])
    assert net.cost(X[4], [0, 1, 0]) == net.cost(X[4], 1) == net.cost(X[4:5], [1])
    assert_array_equal(line.forward(X[:, 0]), line.forward(X[:, :1]))
    assert net.forward(X[:0]).shape == (0, 3)


def spoiled(array, value):
    array = np.array(array, float)
    array[5] = value
    return array


@pytest.mark.parametrize("call", ["cost", "gradients", "check_gradients", "train"])
@pytest.mark.parametrize(
    ("outputs", "inputs", "targets", "message"),
    [
        (3, X.T, np.eye(3)[LABELS].T, r"\(2, 40\).*\(3, 40\).*rows are samples.*transpose them"),
        (3, X.T, LABELS, r"rows are samples.*X seems to hold a sample a column"),
        (3, X, np.eye(3)[LABELS].T, r"Y has shape \(3, 40\).*Transpose it"),
        (3, X, LABELS[1:], "same number of rows.$"),
        (2, X, X[1:] > 0, "same number of rows.$"),
        (3, X[:, 0], LABELS, r"needs \(rows, 2\)"),
        (3, X[:, None], LABELS, "Flatten each sample"),
        (3, X[:0], LABELS[:0], "X has no rows"),
        (3, [], [], "X has no rows"),
        (3, [[1, 2], [3]], [0, 1], "rows differ in length"),
        (3, X + 1j, LABELS, "real numbers"),
        (3, np.ma.masked_less(X, 0), LABELS, "masked values"),
        (3, spoiled(X, np.nan), LABELS, r"X\[5, 0\] is NaN"),
        (3, sparse.csr_array(spoiled(X, [0, np.inf])), LABELS, r"X\[5, 1\] is infinite"),
        (3, X, spoiled(LABELS, np.inf), r"Y\[5\] is infinite"),
        (3, X, LABELS + 1, "is 3, .* from 0 to 2.*pass Y - 1"),
        (3, X, spoiled(LABELS, -1), r"Y\[5\] is -1, .*np.unique"),
        (3, X, spoiled(LABELS, 0.5), r"Y\[5\] is 0.5, .*For real targets"),
        (3, X, LABELS[:, None], r"pass Y.ravel\(\)"),
        (3, X, ["cat"] * 40, "'cat'.*Give each label"),
        (3, X, X > 0, r"needs \(40, 3\)"),
        (3, X, spoiled(np.eye(3)[LABELS], 1), "Row 5 of Y sums to 3"),
        (1, X, spoiled(LABELS > 0, -1), "Row 5 of Y holds -1, but cross-entropy needs targets from 0 to 1"),
    ],
)
def test_bad_samples_are_explained(call, outputs, inputs, targets, message):
    net = Network([2, 4, outputs], output="softmax" if outputs > 1 else "sigmoid")
    with pytest.raises(DataError, match=message):
        getattr(net, call)(inputs, targets)


def test_forward_checks_its_input_too():
    with pytest.raises(DataError, match="transpose it"):
        regressor().forward(X.T)
    with pytest.raises(DataError, match=r"X\[5, 0\] is NaN"):
        regressor().forward(spoiled(X, np.nan))
    with pytest.raises(DataError, match="too large for float32"):
        regressor(dtype="float32").forward(spoiled(X, 1e39))


# Training


@on_both_engines
@settings(max_examples=15)
@given(
    batch_size=st.integers(3, 50),
    l2=st.sampled_from([0, 2]),
    rule=st.sampled_from([{}, {"momentum": 0.8}, {"momentum": 0.8, "nesterov": True}, {"solver": "adam"}]),
)
def test_minibatch_descent_matches_linear_regression_by_hand(engine, batch_size, l2, rule):
    net = Network([2, 1], output="identity", l2=l2, init="uniform01", engine=engine)
    w, design, momentum = flat(net), np.c_[X, np.ones(40)], rule.get("momentum", 0)
    velocity, mean, square, step, losses = 0, 0, 0, 0, np.zeros(3)
    for epoch in range(3):
        for first in range(0, 40, batch_size):
            A, y, step = design[first : first + batch_size], CURVE[first : first + batch_size], step + 1
            losses[epoch] += len(y) / 40 * (np.mean((A @ w - y) ** 2) / 2 + l2 / 80 * w[:2] @ w[:2])
            gradient = A.T @ (A @ w - y) / len(y) + l2 / 40 * w * [1, 1, 0]
            velocity = momentum * velocity + gradient
            mean, square = 0.9 * mean + 0.1 * gradient, 0.999 * square + 0.001 * gradient**2
            if "solver" in rule:
                w = w - 0.05 * np.sqrt(1 - 0.999**step) / (1 - 0.9**step) * mean / (np.sqrt(square) + 1e-8)
            else:
                w = w - 0.05 * (gradient + momentum * velocity if "nesterov" in rule else velocity)
    history = net.train(X, CURVE, learning_rate=0.05, batch_size=batch_size, epochs=3, **rule)
    assert_allclose(history.loss, losses, rtol=1e-11)
    assert_allclose(flat(net), w, rtol=1e-10)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("solver", SOLVERS)
def test_every_solver_learns_with_its_defaults(solver, dtype):
    net, classifier = regressor(dtype=dtype), Network([2, 4, 3], output="softmax", dtype=dtype)
    assert net.train(X, CURVE, solver, goal=0.02).stop_reason == "goal"
    assert net.cost(X, CURVE) <= 0.02001
    classifier.train(X, LABELS, solver, goal=0.1)
    assert np.mean(classifier.predict(X) == LABELS) >= 0.9


def test_shuffling_follows_the_seed():
    def losses(seed, shuffle=True):
        net = regressor(seed=seed, init=regressor().weights)
        return net.train(X, CURVE, batch_size=4, epochs=3, shuffle=shuffle).loss

    assert losses(1) == losses(1) != losses(2)
    assert losses(1, False) == losses(2, False) != losses(1)


def test_training_says_why_it_stopped():
    assert regressor().train(X, CURVE, epochs=1e1).epochs == 10
    assert regressor().train(X, CURVE, epochs=10**12, max_time=0.02).stop_reason == "time_limit"
    net, seen = regressor(), []
    history = net.train(X, CURVE, callback=lambda h: seen.append(net.cost(X, CURVE)) or h.epochs == 4)
    assert (history.stop_reason, history.epochs) == ("callback", 4)
    assert_allclose(seen[:-1], history.loss[1:])


@pytest.mark.parametrize(
    ("solver", "patience", "waited"), [("adam", None, 20), ("lm", None, 6), ("sgd", 3, 3)]
)
def test_validation_stops_training_and_keeps_the_best_weights(solver, patience, waited):
    net = regressor(l2=0.1)
    history = net.train(X, CURVE, solver, X_val=X, Y_val=CURVE / 2, patience=patience)
    assert history.stop_reason == "validation"
    assert history.epochs - 1 - np.argmin(history.validation) == waited
    assert np.mean((net.forward(X)[:, 0] - CURVE / 2) ** 2) / 2 == pytest.approx(min(history.validation))


@pytest.mark.parametrize("validated", [False, True])
def test_restarts_escape_a_dead_start_whatever_the_thread_count(validated):
    results, held_out = [], {"X_val": X[:9], "Y_val": CURVE[:9]} if validated else {}
    for restarts, n_jobs in ((1, 1), (4, 1), (4, 2)):
        net = regressor(init=[np.zeros((2, 6)), np.zeros((6, 1))], n_jobs=n_jobs)
        weights = net.weights[0]
        net.train(X, CURVE, batch_size=10, shuffle=True, epochs=30, restarts=restarts, **held_out)
        assert_array_equal(weights, net.weights[0])
        results.append(net.cost(X, CURVE))
    assert results[0] / 3 > results[1] == results[2]


def test_the_first_restart_is_the_present_weights():
    net = regressor()
    net.train(X, CURVE, "lm", epochs=20)
    trained = net.cost(X, CURVE)
    assert net.train(X, CURVE, "lm", epochs=1, restarts=3).details["start"] == 0
    assert net.cost(X, CURVE) <= trained


@on_both_engines
@pytest.mark.parametrize("restarts", [1, 2])
def test_divergence_names_the_epoch_and_the_rate_and_loses_nothing(engine, restarts):
    net = regressor(engine=engine)
    with pytest.raises(DivergenceError, match=r"epoch \d+ with learning rate 50:"):
        net.train(X, CURVE, learning_rate=50, restarts=restarts)
    assert_array_equal(flat(net), flat(regressor()))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"solver": "Adam"}, "Did you mean 'adam'?"),
        ({"solver": "lm", "learning_rate": 0.1}, "lm solver does not use learning_rate"),
        ({"solver": "scg", "batch_size": 8}, "scg solver does not use batch_size"),
        ({"solver": "lbfgs", "shuffle": True}, "lbfgs solver does not use shuffle"),
        ({"solver": "adam", "momentum": 0.9}, "adam solver does not use momentum"),
        ({"solver": "rprop", "nesterov": True}, "rprop solver does not use nesterov"),
        ({"solver": "br"}, "does not use l2"),
        ({"nesterov": True}, "add momentum"),
        ({"momentum": 1}, "below 1"),
        ({"learning_rate": 0}, "above 0"),
        ({"learning_rate": "0.1"}, "finite number"),
        ({"batch_size": 0}, "batch_size must be"),
        ({"epochs": 2.5}, "epochs must be"),
        ({"goal": np.nan}, "goal must be"),
        ({"max_time": -1}, "max_time must be"),
        ({"patience": 0}, "patience must be"),
        ({"restarts": 0}, "restarts must be"),
        ({"callback": True}, "callback must be"),
        ({"X_val": X}, "both X_val and Y_val"),
    ],
)
def test_a_setting_that_cannot_take_effect_is_refused(options, message):
    with pytest.raises(SettingError, match=re.escape(message)):
        regressor(l2=1).train(X, CURVE, **options)


# Keeping a network


def saved_and_loaded(net, folder):
    net.save(folder / "net.bpnn")
    return bpnn.load(folder / "net.bpnn")


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize(
    "duplicate",
    [saved_and_loaded, lambda net, _: pickle.loads(pickle.dumps(net)), lambda net, _: copy.deepcopy(net)],
)
def test_a_duplicate_is_exact_and_independent(duplicate, dtype, tmp_path):
    net = Network([2, 4, 3, 3], ["silu", "tanh"], "softmax", l2=0.5, seed=np.int64(7), dtype=dtype)
    net.train(X, LABELS, epochs=3)
    outputs, twin = net.forward(X), duplicate(net, tmp_path)
    assert (repr(twin), twin.dtype) == (repr(net), net.dtype)
    assert_array_equal(twin.forward(X), outputs)
    twin.weights[0] *= 2
    assert (twin.forward(X) != outputs).any()
    assert_array_equal(net.forward(X), outputs)


@pytest.mark.parametrize("damage", [{"loss": "cross_entropy"}, {"l2": -1}, {"init": "x"}, {"layers": None}])
def test_a_damaged_description_is_refused(damage, tmp_path):
    regressor().save(path := tmp_path / "net.bpnn")
    kind, description, arrays = read_model(path)
    write_model(path, kind, description | damage, arrays)
    with pytest.raises(ModelFileError, match="is damaged"):
        bpnn.load(path)


@pytest.mark.parametrize(
    ("call", "remedy"),
    [
        (lambda: regressor().train(X, CURVE, "trainlm"), "Did you mean 'lm'?"),
        (lambda: Network([2, 3, 1], "logsig"), "Did you mean 'sigmoid'?"),
        (lambda: Network([2, 3, 1], output="purelin"), "Did you mean 'identity'?"),
        (lambda: bpnn.MLPRegressor(activation="sigmoid").fit(X, CURVE), "Did you mean 'logistic'?"),
        (lambda: Network([2, 3], init=([np.ones((2, 3))], [np.ones((3, 1))])), "Flatten it with .ravel()"),
        (lambda: regressor().cost(X, None), "it is None"),
        (lambda: regressor().forward(pd.DataFrame(X).astype("Float64").mask(X > 0.9)), "missing values"),
    ],
)
def test_habits_from_elsewhere_get_their_remedy(call, remedy):
    with pytest.raises(bpnn.BpnnError, match=re.escape(remedy)):
        call()


@pytest.mark.parametrize("n_outputs", [1, 3])
def test_weights_edited_to_nan_predict_no_class(n_outputs):
    net = Network([2, 3, n_outputs])
    net.weights[1][2, -1] = np.nan
    with pytest.raises(DataError, match=r"weights\[1\]\[2, \d\] is NaN"):
        net.predict(X)


@pytest.mark.parametrize(("solver", "patience"), [("br", None), ("lm", np.inf), ("adam", np.inf)])
def test_validation_without_a_limit_on_patience_only_picks_the_epoch(solver, patience):
    limits = {"epochs": 40, "patience": patience, "max_time": np.inf}
    history = regressor().train(X, CURVE, solver, X_val=X, Y_val=-CURVE, **limits)
    assert (history.stop_reason, history.epochs) == ("epoch_limit", 40)
