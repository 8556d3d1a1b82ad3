"""A run that was killed and resumed must equal an unbroken one, bit for bit, and not repeat its work."""

import math

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import bpnn
from bpnn.solvers import SOLVERS, br
from bpnn.training.checkpoints import checkpointer
from bpnn.training.checkpoints.checkpointer import read_state, write_state

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

rng = np.random.default_rng(0)
X = rng.normal(size=(150, 3))
y = np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2] + 0.2 * rng.normal(size=150)
VALIDATION = {"X_val": X[120:], "Y_val": y[120:]}


def trained(rows=120, seed=0, dtype=float, **options):
    network = bpnn.Network([3, 6, 1], loss="squared", seed=seed, dtype=dtype)
    history = network.train(X[:rows], y[:rows], **{"epochs": 40, **options})
    return outcome(network, history)


def outcome(network, history):
    bits = [array.tobytes() for array in (*network.weights, *network.biases)]
    return bits, history.loss, history.validation, history.stop_reason, history.details


@pytest.mark.parametrize("extra", [{}, {**VALIDATION, "patience": 15, "dtype": "float32"}, {"restarts": 3}])
@pytest.mark.parametrize("solver", [name for name in SOLVERS if name != "lbfgs"])
def test_a_solver_goes_on_where_it_was(solver, extra, folder, killed, epochs_run):
    options = {"solver": solver, "callback": lambda _: None, **extra}
    if solver in ("sgd", "adam"):
        options |= {"batch_size": 16, "shuffle": True, "learning_rate": 0.01}
        options |= {"momentum": 0.9} if solver == "sgd" else {}
    unbroken, epochs = trained(**options), epochs_run()
    later = 50 if "restarts" in extra else 7
    killed(lambda: trained(**options, checkpoint=folder), saves=5)
    killed(lambda: trained(**options, checkpoint=folder, resume=True), saves=later)
    assert trained(**options, checkpoint=folder, resume=True) == unbroken
    assert epochs_run() == epochs - 5 - later
    assert trained(**options, checkpoint=folder, resume=True) == unbroken
    assert epochs_run() == 0


def test_br_resumes_in_each_of_its_phases(tmp_path, killed, monkeypatch):
    phases, step = [], br._DecaySearch.step
    monkeypatch.setattr(br._DecaySearch, "step", lambda run: phases.append(run.phase) or step(run))
    options = {"solver": "br", "rows": 20, "epochs": 300}
    unbroken, course = trained(**options), list(phases)
    assert set(course) == {"wait", "follow", "sweep", "converge"}
    turns = [n for n in range(1, len(course) - 1) if course[n] != course[n - 1]]
    for saves in {*turns, *(n + 1 for n in turns), *(n - 1 for n in turns)}:
        killed(lambda folder=tmp_path / str(saves): trained(**options, checkpoint=folder), saves)
        phases.clear()
        assert trained(**options, checkpoint=tmp_path / str(saves), resume=True) == unbroken
        assert phases == course[saves:]


def test_many_epochs_in_one_native_call(folder, killed, epochs_run):
    options = {"epochs": 30_000, "batch_size": 8, "shuffle": True, "rows": 16, "goal": 1e-9}
    unbroken, epochs = trained(**options), epochs_run()
    killed(lambda: trained(**options, checkpoint=folder), saves=3)
    assert trained(**options, checkpoint=folder, resume=True) == unbroken
    assert 0 < epochs_run() < epochs


def test_lbfgs_goes_on_from_its_weights(folder, killed, epochs_run):
    unbroken, _ = trained(solver="lbfgs"), epochs_run()
    killed(lambda: trained(solver="lbfgs", checkpoint=folder), saves=30, within_lbfgs=True)
    resumed = _, loss, _, reason, details = trained(solver="lbfgs", checkpoint=folder, resume=True)
    assert (epochs_run(), details["iterations"], reason) == (10, 40, "epoch_limit")
    assert details["evaluations"] > 40
    assert loss[:30] == unbroken[1][:30] and (np.diff(loss) < 0).all()
    assert trained(solver="lbfgs", checkpoint=folder, resume=True) == resumed
    assert epochs_run() == 0


def test_a_network_without_a_seed(folder, killed, tmp_path):
    options = {"seed": None, "batch_size": 16, "shuffle": True, "restarts": 2, "callback": lambda _: None}
    killed(lambda: trained(**options, checkpoint=folder), saves=10)
    (other := tmp_path / "only its draws").mkdir()
    (header,) = folder.glob("bpnn-*.safetensors")
    (other / header.name).write_bytes(header.read_bytes())
    resumed = trained(**options, checkpoint=folder, resume=True)
    assert resumed == trained(**options, checkpoint=other, resume=True) != trained(**options)


def test_time_that_was_used_counts(folder, killed, epochs_run):
    options = {"max_time": 1e4, "callback": lambda _: None, "checkpoint": folder}
    killed(lambda: trained(**options), saves=5)
    (entry,) = folder.glob("*-0-*")
    write_state(entry, read_state(entry) | {"seconds": 1e4})
    assert trained(**options, resume=True)[3] == "time_limit"
    assert epochs_run() == 1


def interrupt_at(epoch):
    def callback(history):
        if history.epochs == epoch:
            raise KeyboardInterrupt

    return callback


def test_the_same_network_resumes_after_ctrl_c(folder, eager, epochs_run):
    options = {"epochs": 40, "batch_size": 16, "shuffle": True, "solver": "adam"}
    network = bpnn.Network([3, 6, 1], loss="squared")
    with pytest.raises(KeyboardInterrupt):
        network.train(X[:120], y[:120], **options, callback=interrupt_at(11), checkpoint=folder)
    epochs_run()
    history = network.train(X[:120], y[:120], **options, checkpoint=folder, resume=True)
    assert epochs_run() == 30
    assert outcome(network, history) == trained(**options)


def fitted(model):
    names = "n_iter_", "t_", "loss_curve_", "best_loss_", "validation_scores_", "stop_reason_"
    return [array.tobytes() for array in model.coefs_ + model.intercepts_], [getattr(model, n) for n in names]


@pytest.mark.parametrize(
    "settings",
    [
        {"dropout": 0.2, "early_stopping": True, "n_iter_no_change": 30},
        {"solver": "sgd", "learning_rate": "adaptive", "tol": 0.1, "n_iter_no_change": 2},
        {"solver": "sgd", "learning_rate": "invscaling", "n_iter_no_change": math.inf},
        {"solver": "scg"},
        {"restarts": 3, "early_stopping": True, "n_iter_no_change": 30, "n_jobs": 2},
    ],
)
@pytest.mark.parametrize("kind", [bpnn.MLPRegressor, bpnn.MLPClassifier])
def test_a_drop_in_and_its_warm_start(kind, settings, tmp_path, killed, epochs_run):
    def twice(**options):
        """Each call of the callback ends a native call, so that every epoch can be saved."""
        callback = None if "restarts" in settings else lambda _: None
        model = kind(hidden_layer_sizes=8, batch_size=16, max_iter=25, warm_start=True, callback=callback)
        model.set_params(**settings, random_state=(generator := np.random.RandomState(0)))
        for name in "ab":
            path = {"checkpoint": tmp_path / name} if options else {}
            model.fit(X, y if kind is bpnn.MLPRegressor else y > 0, **path, **options)
        return fitted(model), generator.rand()

    unbroken, epochs = twice(), epochs_run()
    for saves in (9, epochs - 12):
        killed(lambda: twice(resume=True), saves)
    assert twice(resume=True) == unbroken
    assert 0 < epochs_run() <= 3


def test_a_drop_in_without_a_seed(folder, killed):
    def fit(seed, **options):
        np.random.seed(seed)
        model = bpnn.MLPRegressor(hidden_layer_sizes=8, batch_size=16, max_iter=20, early_stopping=True)
        return fitted(model.fit(X, y, **options))

    killed(lambda: fit(1, checkpoint=folder), saves=5)
    assert fit(2, checkpoint=folder, resume=True) == fit(1) != fit(2)


@pytest.mark.parametrize("warm_start", [False, True])
def test_the_same_drop_in_resumes_after_ctrl_c(warm_start, folder, eager):
    def callback(model):
        if model.n_iter_ == 7:
            raise KeyboardInterrupt

    settings = {"hidden_layer_sizes": 8, "max_iter": 20, "random_state": 0, "warm_start": warm_start}
    model = bpnn.MLPRegressor(**settings, batch_size=16, callback=callback)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, y, checkpoint=folder)
    model.set_params(callback=None).fit(X, y, checkpoint=folder, resume=True)
    assert_array_equal(model.predict(X), bpnn.MLPRegressor(**settings, batch_size=16).fit(X, y).predict(X))


def test_a_fit_is_saved_by_the_clock_and_at_its_end(folder, monkeypatch):
    def saves():
        return [len(read_state(path)["loss"]) for path in folder.glob("*-0-*")]

    meanwhile = []
    monkeypatch.setattr(checkpointer, "INTERVAL", 1e6)
    trained(checkpoint=folder, callback=lambda _: meanwhile.extend(saves()))
    assert (meanwhile, saves()) == ([], [40])
