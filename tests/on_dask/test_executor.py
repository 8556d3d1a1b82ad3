import json
import os
import time
from functools import partial

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GridSearchCV, cross_val_score

from tests.on_dask.support import da, flat, smooth, submissions  # isort: split

import bpnn
from bpnn import DataError
from bpnn.cli import main
from bpnn.distributed import executor
from bpnn.training.executor import run_jobs

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

X, y = smooth(300)


def here_and_there(client, function):
    """Also return how many fits the workers were sent."""
    here = function()
    with (
        joblib.parallel_config(backend="dask", client=client),
        submissions(executor._unpickle_and_run) as sent,
    ):
        return here, function(), len(sent)


def test_jobs_come_back_in_order_though_one_kills_its_worker(client, tmp_path):
    def job(frame, number):
        if number == 2 and not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os._exit(1)
        return frame.a[number], os.getpid()

    frame, seen = pd.DataFrame({"a": range(10, 16)}), []
    with joblib.parallel_config(backend="dask"):
        results = run_jobs([partial(job, frame, n) for n in range(6)], lambda *done: seen.append(done))
    values, processes = zip(*results, strict=True)
    assert values == tuple(range(10, 16))
    assert os.getpid() == processes[0] not in processes[1:]
    assert (tmp_path / "died").exists()
    assert seen == [(n, 6) for n in range(7)]


def test_a_jobs_error_does_not_wait_for_the_others(client, tmp_path):
    def fail():
        raise DataError("a bad fold")

    def endless():
        while not (tmp_path / "over").exists():
            time.sleep(0.01)

    client.wait_for_workers(2)
    with joblib.parallel_config(backend="dask"), pytest.raises(DataError, match="a bad fold"):
        run_jobs([int, fail, endless])
    (tmp_path / "over").touch()


def test_restarts_on_the_workers_give_the_same_bits(client):
    def fit():
        net = bpnn.Network([4, 6, 1], loss="squared")
        history = net.train(X[50:], y[50:], "lm", epochs=8, X_val=X[:50], Y_val=y[:50], restarts=3)
        model = bpnn.MLPRegressor(hidden_layer_sizes=(6,), max_iter=5, restarts=3, random_state=0)
        model.set_params(early_stopping=True, warm_start=True).fit(X, y).fit(X, y)
        return flat(net.weights, model.coefs_).tolist(), history.loss, model.validation_scores_

    here, there, sent = here_and_there(client, fit)
    assert (there, sent) == (here, 6)


def test_a_callback_keeps_its_fits_at_home(client):
    epochs = []
    train = partial(
        bpnn.Network([4, 1], loss="squared").train, X, y, epochs=2, restarts=2, callback=epochs.append
    )
    assert here_and_there(client, train)[2] == 0
    assert len(epochs) == 8


def test_a_blends_members_train_on_the_workers(client):
    here, there, sent = here_and_there(
        client, lambda: bpnn.Classifier(random_state=0).fit(X[:40], y[:40] > 0).predict_proba(X)
    )
    np.testing.assert_array_equal(there, here)
    assert sent >= 5


def test_scikit_learns_searches_spread_with_our_estimators(client):
    def scores():
        model = bpnn.MLPRegressor(
            hidden_layer_sizes=(4,), solver="lm", max_iter=3, restarts=2, random_state=0
        )
        jobs = -1 if joblib.parallel.get_active_backend()[0].__module__.endswith("dask") else 1
        search = GridSearchCV(model, {"alpha": [0.1, 10]}, cv=2, n_jobs=jobs, refit=False).fit(X, y)
        folds = cross_val_score(
            model, da.from_array(X, chunks=150), y, cv=2, n_jobs=jobs, error_score="raise"
        )
        return [*search.cv_results_["mean_test_score"], *folds]

    here, there, _ = here_and_there(client, scores)
    np.testing.assert_allclose(there, here, rtol=1e-8)


def test_the_command_line_searches_on_a_scheduler(client, tmp_path, capsys):
    pd.DataFrame(X).assign(y=y).to_csv(tmp_path / "rows.csv", index=False, header=list("abcdy"))

    def search(*more):
        options = ["--sizes", "2,3", "--solvers", "lm", "--folds", "2", "--epochs", "5", "--json"]
        with pytest.raises(SystemExit, match="0"):
            main(
                ["search", str(tmp_path / "rows.csv"), "--out", str(tmp_path / "model.bpnn"), *options, *more]
            )
        return json.loads(capsys.readouterr().out)["search"]

    with submissions(executor._unpickle_and_run) as sent:
        assert search("--scheduler", client.scheduler.address) == search()
    assert len(sent) == 3 + 3  # three fits, and the restarts of the one that runs here
