"""The blend's parts, and how its training runs."""

import threading

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize
from scipy.special import softmax
from threadpoolctl import ThreadpoolController

from bpnn import Classifier, Regressor
from bpnn.solvers.descent import GradientDescent
from bpnn.tabular.calibration import best_sharpness, error_sizes
from bpnn.tabular.ensemble import base_learners as kinds
from bpnn.tabular.ensemble import training
from bpnn.tabular.ensemble.weights import blend_weights
from bpnn.tabular.fitting import fit_table_model
from bpnn.tabular.preprocessing.encodings import knots_of
from bpnn.tabular.settings import Settings
from bpnn.tabular.targets import RegressionTarget
from tests.support import dataset_of


def test_weights_match_a_general_optimiser():
    rng = np.random.default_rng(0)
    errors = rng.normal(size=(4, 5000, 1)) * np.array([1, 1.5, 2, 1])[:, None, None]
    errors[3] += 2 * errors[0]  # would get a negative weight
    weight = rng.random(5000) * 2

    def square(w):
        return np.average((w @ errors[:, :, 0]) ** 2, weights=weight)

    whole = {"type": "eq", "fun": lambda w: w.sum() - 1}
    expected = minimize(square, np.full(4, 0.25), bounds=[(0, 1)] * 4, constraints=whole).x
    np.testing.assert_allclose(blend_weights(errors, weight), expected, atol=0.01)
    np.testing.assert_allclose(blend_weights(np.zeros((2, 3, 1))), 0.5)


@pytest.mark.parametrize("power", [0.5, 2.0])
def test_calibration_undoes_a_known_power(power):
    rng = np.random.default_rng(0)
    logits = rng.normal(size=(5000, 3))
    truth = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    found = best_sharpness(softmax(logits / power, axis=1), truth, np.ones(5000))
    assert found == pytest.approx(power, rel=0.07)


@given(st.integers(19, 5000), st.integers(1, 95))
def test_a_margin_is_the_error_of_the_conformal_rank(count, percent):
    errors = error_sizes(-np.arange(1.0, count + 1), np.ones(count))
    margin = RegressionTarget("y", 0.0, 1.0, errors).margin(percent / 100)
    assert margin == -(-percent * (count + 1) // 100)


def test_a_common_value_leaves_knots_for_the_others():
    knots = knots_of(np.append(np.zeros(900), np.arange(1.0, 101)).repeat(5), 13)
    assert (knots[0], knots[-1]) == (0, 100) and len(knots) > 10 and np.diff(knots).max() <= 11


@pytest.mark.parametrize("kind", [Classifier, Regressor])
def test_the_seed_decides_the_model_and_the_cores_do_not(shop, brief, kind):
    X, y = shop
    fits = [kind(random_state=s, n_jobs=n).fit(X, (y**2).round()) for s, n in ((0, 1), (0, 3), (1, 3))]
    one, three, other = (fit.model_.estimates(X)[0] for fit in fits)
    np.testing.assert_array_equal(one, three)
    assert (one != other).any() and not hasattr(fits[0], "network_")


def test_a_large_table_gets_fewer_networks(shop, brief, monkeypatch):
    X, y = shop
    monkeypatch.setattr(kinds, "ROWS_FOR_LINEAR", 90)
    for name, value in {"MOST_FOR_FOLDS": 100, "HELD_OUT_OF_MANY": 50, "MOST_FOR_TWO_ROUNDS": 100}.items():
        monkeypatch.setattr(training, name, value)
    model = Regressor(random_state=0).fit(X, y)
    names = [record["kind"] for record in model.model_.record["networks"]]
    assert len(names) == len(set(names)) and len(model.model_.targets[0].errors) == 50
    assert model.score(X, y) > 0.99


@pytest.mark.parametrize("solver", [None, "adam"])
def test_a_time_limit_stops_every_network_and_leaves_a_usable_model(shop, solver):
    X, y = shop
    model = Regressor(solver=solver, max_time=1e-6, random_state=0).fit(X, y)
    assert {record["stop_reason"] for record in model.model_.record["networks"]} == {"time_limit"}
    assert model.score(X, y) > 0.9


def test_an_interrupt_starts_no_more_networks_and_leaves_no_thread(shop):
    X, y = shop
    seen, before = set(), threading.active_count()

    def interrupt(plan, history):
        if plan.solver == "adam":
            seen.add(history.details["network"])
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fit_table_model(dataset_of(X.assign(y=y)), Settings(n_jobs=2), interrupt)
    assert 1 <= len(seen) <= 2 and threading.active_count() == before


def test_progress_is_shown_only_on_request(shop, brief, capsys):
    Regressor().fit(*shop)
    assert capsys.readouterr() == ("", "")
    Regressor(verbose=True).fit(*shop)
    assert ": network " in capsys.readouterr().err


def test_knots_differ_by_more_than_rounding():
    values = np.array([0.0, 0.1 + 0.2 - 0.3, 0.3, 0.1 + 0.2, 1.0, 1e12, 1e12 + 1])
    assert knots_of(values.repeat(5), 48) == [0, 0.3, 1, 1e12, 1e12 + 1]


@pytest.mark.parametrize("solver", [None, "adam"])
def test_a_generous_time_limit_changes_nothing(shop, brief, solver):
    X, y = shop
    free, limited = (
        Regressor(solver=solver, max_time=limit, random_state=0).fit(X, np.sin(5 * y)).predict(X)
        for limit in (None, 1e5)
    )
    np.testing.assert_array_equal(free, limited)


@pytest.mark.parametrize("hidden", [None, 8])
def test_bf16_reaches_the_descents_and_leaves_a_blend_a_blend(shop, brief, monkeypatch, hidden):
    seen, minimise = set(), GradientDescent.minimise
    monkeypatch.setattr(GradientDescent, "minimise", lambda *own: (seen.add(own[0].bf16), minimise(*own)))
    model = Regressor(hidden, precision="bf16", random_state=0).fit(*shop)
    assert seen == {True} and hasattr(model, "network_") == bool(hidden) and model.score(*shop) > 0.95


def test_blas_keeps_to_one_thread_through_a_blend(shop, brief):
    X, y = shop
    pools, seen = ThreadpoolController().select(user_api="blas"), set()

    def watch(plan, history):
        seen.update(pool.num_threads for pool in pools.lib_controllers)

    with pools.limit(limits=2):
        fit_table_model(dataset_of(X.assign(y=y)), Settings(n_jobs=1), watch)
    assert seen == {1}
