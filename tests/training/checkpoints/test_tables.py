"""Checkpoints, interrupts and time limits in `Classifier` and `Regressor`."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import GridSearchCV

import bpnn
from bpnn import Classifier, Regressor
from bpnn.cli import main
from bpnn.engines.interface import Rows
from bpnn.solvers import descent
from bpnn.solvers.monitor import Monitor
from bpnn.solvers.objective import Objective
from bpnn.training.checkpoints.checkpointer import read_state, write_state

INPUTS = ["a", "b", "c", "city"]


def saved(model, path):
    model.save(path)
    return path.read_bytes()


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        (Regressor, {}),
        (Classifier, {"max_time": 1e5}),
        (Regressor, {"epochs": 20, "restarts": 2}),
        (Classifier, {"solver": "rprop", "epochs": 30}),
    ],
    ids=str,
)
def test_a_killed_fit_gives_the_same_file(kind, settings, table, brief, folder, killed, epochs_run, tmp_path):
    y = table.y if kind is Regressor else table[["side"]].assign(up=table.c > 0)

    def fit(**options):
        return kind(**settings, random_state=0).fit(table[INPUTS], y, **options)

    unbroken, epochs = saved(fit(), tmp_path / "model"), epochs_run()
    for _ in range(2):
        killed(lambda: fit(checkpoint=folder, resume=True), saves=epochs // 4)
    assert saved(fit(checkpoint=folder, resume=True), tmp_path / "model") == unbroken
    assert 0 < epochs_run() < 0.6 * epochs


def test_streamed_rows_resume(folder, killed, epochs_run, small_buffers, tmp_path, monkeypatch):
    np.save(tmp_path / "X.npy", np.random.default_rng(0).normal(size=(4000, 3)))
    X, kinds, make = np.load(tmp_path / "X.npy", mmap_mode="r"), set(), Objective.__init__
    monkeypatch.setattr(Objective, "__init__", lambda *given: kinds.add(type(given[-1])) or make(*given))

    def fit(y=X[:, 0] * X[:, 1], **options):
        return Regressor(8, epochs=6, random_state=0).fit(X, y, **options).predict(X)

    unbroken, epochs = fit(), epochs_run()
    assert kinds > {Rows}
    killed(lambda: fit(checkpoint=folder), saves=3)
    assert_array_equal(fit(checkpoint=folder, resume=True), unbroken)
    assert epochs_run() == epochs - 3
    with pytest.raises(bpnn.SettingError, match="the training rows or their weights changed"):
        fit(np.where(np.arange(4000) == 3999, 0, X[:, 0] * X[:, 1]), checkpoint=folder, resume=True)


def test_no_seed_takes_the_first_runs(table, folder, killed):
    def fit(seed, **options):
        np.random.seed(seed)
        return Regressor(epochs=10).fit(table[INPUTS], table.y, **options).predict(table).tolist()

    killed(lambda: fit(1, checkpoint=folder), saves=4)
    assert fit(2, checkpoint=folder, resume=True) == fit(1) != fit(2)


def test_the_time_of_earlier_runs_counts_for_later_networks(table, brief, folder, killed, monkeypatch):
    def fit():
        model = Regressor(max_time=1e5, n_jobs=1, random_state=0)
        return model.fit(table[INPUTS], table.y, checkpoint=folder, resume=True)

    killed(fit, saves=1)
    (entry,) = (path for path in folder.glob("*-0-*") if ".log" not in path.name)
    write_state(entry, read_state(entry) | {"clock": 1e5})
    fit()
    limits = [read_state(path)["max_time"] for path in folder.glob("*-*-*") if path != entry]
    assert len(limits) > 20 and max(limits) < 1e-3


def test_other_data_or_settings_are_refused(table, folder):
    X, y, model = table[INPUTS], table.y, Regressor(4, epochs=2, random_state=0)
    before = model.fit(X, y, checkpoint=folder).predict(X)
    for given, message in [
        (
            {"X": X.assign(city=X.city.mask(X.index == 7, "Metz"))},
            "the training rows or their weights changed",
        ),
        ({"X": X.rename(columns={"a": "A"})}, "the choice of columns changed"),
        ({"sample_weight": np.arange(200)}, "their weights changed"),
        ({"X_val": X, "y_val": y}, "the validation rows changed"),
    ]:
        with pytest.raises(bpnn.SettingError, match=message):
            model.fit(**{"X": X, "y": y, **given}, checkpoint=folder, resume=True)
    with pytest.raises(
        bpnn.SettingError, match=r"hidden was \[4\] and is now \[5\]; seed was 0 and is now 1"
    ):
        model.set_params(hidden_layer_sizes=5, random_state=1).fit(X, y, checkpoint=folder, resume=True)
    assert_array_equal(model.predict(X), before)


@pytest.fixture
def interrupt(monkeypatch):
    """Return a function that arranges one KeyboardInterrupt, after the first epoch that meets a condition."""

    def arrange(condition):
        record_many, struck = Monitor.record_many, []

        def recording(monitor, *given):
            count = record_many(monitor, *given)
            if not struck and condition(monitor):
                struck.append(monitor)
                raise KeyboardInterrupt
            return count

        monkeypatch.setattr(Monitor, "record_many", recording)
        return struck

    return arrange


def test_an_interrupted_network_keeps_its_best_epoch(table, interrupt):
    struck = interrupt(lambda monitor: monitor.history.epochs > 20 and monitor.best.stalls > 1)
    model = Regressor(16, epochs=2000, random_state=0)
    with pytest.raises(KeyboardInterrupt):
        model.fit(table[INPUTS], table.y)
    (member,), (record,) = model.model_.members, model.model_.record["networks"]
    assert_array_equal(member.network.parameters, struck[0].best.parameters)
    assert (record["stop_reason"], record["best_epoch"]) == ("interrupted", record["epochs"] - 2)
    assert model.score(table, table.y) > 0.5


def test_an_interrupt_within_the_first_epoch_keeps_the_steps_taken(table, monkeypatch):
    steps, calls = descent._DescentLoop._steps, iter(range(150, -1, -1))

    def stepping(*given):
        if not next(calls):
            raise KeyboardInterrupt
        return steps(*given)

    monkeypatch.setattr(descent, "MOST_STEPS", 1)
    monkeypatch.setattr(descent._DescentLoop, "_steps", stepping)
    model = Regressor(16, epochs=2, batch_size=1, learning_rate=0.03, random_state=0)
    with pytest.raises(KeyboardInterrupt):
        model.fit(table[INPUTS], table.y)
    assert model.model_.record["networks"][0]["epochs"] == 1
    assert model.score(table, table.y) > 0.5


@pytest.mark.parametrize(("network", "networks"), [(2, 35), (16, 35), (34, 35), (0, None)])
def test_an_interrupted_blend_weighs_what_it_has(
    network, networks, table, brief, interrupt, folder, tmp_path
):
    def is_due(monitor):
        details = monitor.history.details
        in_round = details["networks"] == networks if networks else details["networks"] < 6
        return in_round and details["network"] == network

    unbroken = Regressor(random_state=0).fit(table[INPUTS], table.y).predict(table)
    model, _ = Regressor(random_state=0), interrupt(is_due)
    with pytest.raises(KeyboardInterrupt):
        model.fit(table[INPUTS], table.y, checkpoint=folder)
    model.save(tmp_path / "model")
    assert bpnn.load(tmp_path / "model").score(table, table.y) > 0.8
    members = zip(model.model_.members, model.model_.record["networks"], strict=True)
    assert_allclose(sum(member.blend[0] for member, record in members if record["kind"] != "trend"), 1)
    assert_array_equal(
        model.fit(table[INPUTS], table.y, checkpoint=folder, resume=True).predict(table), unbroken
    )


def test_an_interrupt_before_any_learning_leaves_the_earlier_model(table, brief, interrupt):
    model = Regressor().fit(table[INPUTS], table.y)
    earlier, _ = model.model_, interrupt(lambda _: True)
    with pytest.raises(KeyboardInterrupt):
        model.fit(table[INPUTS], -table.y)
    assert model.model_ is earlier


def test_a_target_whose_turn_has_not_come_gets_its_classes_shares(table, interrupt, tmp_path, capsys):
    y = table[["side"]].assign(size=np.digitize(table.c, [-1, 0.5]), up=table.c > 1)
    model, _ = Classifier(8), interrupt(lambda _: True)
    with pytest.raises(KeyboardInterrupt):
        model.fit(table[INPUTS], y)
    assert model.model_.record["interrupted"] == {"untrained": ["size", "up"]}
    for name, probabilities in zip(["size", "up"], model.predict_proba(table)[1:], strict=True):
        assert_allclose(probabilities[0], y[name].value_counts(normalize=True).sort_index(), atol=0.01)
    model.save(tmp_path / "model")
    with pytest.raises(SystemExit) as stop:
        main(["inspect", str(tmp_path / "model")])
    assert stop.value.code == 0 and "training was interrupted" in capsys.readouterr().out


def test_an_interrupt_stops_a_grid_search(table, interrupt):
    interrupt(lambda _: True)
    with pytest.raises(KeyboardInterrupt):
        GridSearchCV(Regressor(4), {"epochs": [2, 3]}).fit(table[INPUTS], table.y)


@pytest.mark.parametrize("solver", [None, "adam", "lm"])
def test_the_tightest_time_limit_leaves_no_target_unlearned(solver, table):
    y = table[["side"]].assign(other=table.b * table.c > 0)
    model = Classifier(solver=solver, max_time=1e-9, random_state=0).fit(table[INPUTS], y)
    assert ((model.predict(table) == y).mean() > 0.8).all()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("scale", "value"), [(1, 1e39), (1, -1e25), (1e-200, 1e200)])
def test_a_validation_target_beyond_all_measure_is_refused(scale, value, table):
    with pytest.raises(bpnn.DataError, match=r"validation rows have the value .*e\+.* for 'y'"):
        Regressor().fit(table[INPUTS], scale * table.y, X_val=table[INPUTS][:2], y_val=[0.0, value])
