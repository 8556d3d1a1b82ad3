"""Train and store each sample below that the present format lacks: `python -m tests.stored.add_samples`.

A stored sample stands for the files that users have, so it is never written again. For a new kind of model
or feature, add a function with a new name.
"""

import contextlib
import hashlib
import json
import tempfile
import warnings
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd

import bpnn
from bpnn.cli import main
from bpnn.storage import model_file
from bpnn.tabular.ensemble import base_learners as kinds
from bpnn.tabular.preprocessing import learning
from tests.stored.samples import FOLDER, answers, as_inputs

MAKERS = []  # each returns a model and inputs
NUMBERS = np.random.default_rng(0).normal(size=(80, 3)).round(3)
ROWS = [*NUMBERS[:6].tolist(), [0.0, 0.0, 0.0], [9.0, -7.0, 4.0]]
# With gaps, a rare and an unseen level, and numbers far outside the training range.
RAW_ROWS = {
    "load": [0.5, 2.0, None, -40.0, 900.0, 1.25],
    "count": [1, 4, 2, 0, 50, 3],
    "site": ["north", "east", "南", None, "unseen", "west"],
    "sealed": [True, False, True, False, True, False],
    "day": ["2021-03-04", "2022-12-31", "2021-07-15", None, "2031-01-01", "2020-02-29"],
}


def sample(maker):
    MAKERS.append(maker)
    return maker


def generated_table(n_rows=90):
    rng = np.random.default_rng(1)
    load, count = rng.gamma(2, 0.6, n_rows).round(0) / 2, rng.integers(5, size=n_rows)
    site = rng.choice(["north", "east", "west", "南", "quay"], n_rows, p=[0.35, 0.3, 0.15, 0.1, 0.1])
    sealed, days = rng.random(n_rows) < 0.4, rng.integers(900, size=n_rows)
    sag = np.sin(3 * load) + np.abs(count - 2) + (site == "east") - sealed + 0.2 * rng.normal(size=n_rows)
    table = {"load": np.where(rng.random(n_rows) < 0.1, np.nan, load), "count": count, "site": site}
    table |= {"sealed": sealed, "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D")}
    grade = pd.qcut(sag, 3, labels=["low", "middle", "high"]).astype(str)
    return pd.DataFrame(table | {"sag": 100 + 10 * sag.round(2), "grade": grade, "cracked": count > sag + 1})


@contextlib.contextmanager
def in_miniature():
    """Narrow networks keep a blend's file small, and few one-hot levels give a small column a signature."""
    full_size = kinds._architecture

    def narrow(problem, features, hidden=(), *others):
        return full_size(problem, features, [min(units, 3) for units in hidden], *others)

    with (
        mock.patch.object(kinds, "_architecture", narrow),
        mock.patch.multiple(learning, MOST_LEVELS=3, SIGNATURE_WIDTH=2),
    ):
        yield


@sample
def network_of_classes():
    hidden = ["sigmoid", "tanh", "relu", "leaky_relu", "silu", "identity"]
    net = bpnn.Network([3, *[4] * 6, 3], hidden, "softmax", l2=0.01, init="he", seed=3)
    net.train(NUMBERS, NUMBERS.argmax(axis=1), solver="adam", epochs=200)
    return net, ROWS


@sample
def network_in_float32():
    net = bpnn.Network([3, 5, 2], output="exp", loss="squared", dtype="float32", seed=None)
    net.train(NUMBERS, np.abs(NUMBERS[:, :2]), solver="lm", epochs=10)
    return net, ROWS


@sample
def mlp_classifier():
    model = bpnn.MLPClassifier(
        (6,), learning_rate_init=0.05, max_iter=20, early_stopping=True, class_weight={"b": 2}, random_state=0
    )
    model.fit(pd.DataFrame(NUMBERS, columns=list("xyz")), np.array(list("abc"))[NUMBERS.argmax(axis=1)])
    return model, pd.DataFrame(ROWS, columns=list("xyz")).to_dict("list")


@sample
def mlp_classifier_of_several_labels():
    model = bpnn.MLPClassifier(4, activation="logistic", solver="lbfgs", max_iter=20, random_state=0)
    return model.fit(NUMBERS, (NUMBERS > 0).astype(int)), ROWS


@sample
def mlp_regressor():
    model = bpnn.MLPRegressor(
        hidden_layer_sizes=(4, 3), activation="tanh", solver="br", max_iter=15, random_state=0
    )
    return model.fit(NUMBERS, np.sin(NUMBERS[:, :2]) + NUMBERS[:, 2:]), ROWS


@sample
def regressor_blend():
    table = generated_table()
    with in_miniature():
        return bpnn.Regressor(random_state=0).fit(table[list(RAW_ROWS)], table["sag"]), RAW_ROWS


@sample
def classifier_blend():
    table, columns = generated_table(), ["load", "count", "sealed"]
    with in_miniature():
        model = bpnn.Classifier(class_weight={"low": 2}, random_state=0).fit(table[columns], table["grade"])
    return model, {name: RAW_ROWS[name] for name in columns}


@sample
def classifier_of_two_targets():
    y = np.column_stack([NUMBERS[:, 0] > 0, NUMBERS.argmax(axis=1)]) * 10
    return bpnn.Classifier(3, epochs=15, random_state=0).fit(NUMBERS, y), ROWS


@sample
def command_line():
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder), in_miniature():
        generated_table().to_csv("table.csv", sep=";", decimal=",", date_format="%d.%m.%Y", index=False)
        targets = ["--target", "sag", "--target", "grade", "--target", "cracked"]
        with contextlib.suppress(SystemExit):
            main(["train", "table.csv", *targets, "--hidden", "4", "--epochs", "15", "--out", "table.bpnn"])
        return bpnn.load("table.bpnn"), RAW_ROWS


@sample
def regressor_with_a_log_link_and_a_floor():
    table = generated_table(150)
    y = pd.DataFrame({"sag": (table.sag - 100).clip(0), "cost": np.exp(table.sag / 10 - 10)})
    with in_miniature():
        return bpnn.Regressor(random_state=0).fit(table[list(RAW_ROWS)], y), RAW_ROWS


@sample
def classifier_of_a_rare_class():
    table, columns = generated_table(600), ["load", "count", "day"]
    with in_miniature():
        model = bpnn.Classifier(random_state=0).fit(table[columns], table.sag > table.sag.quantile(0.98))
    return model, {name: RAW_ROWS[name] for name in columns}


def add_missing(folder: Path, makers=MAKERS) -> list[Path]:
    folder.mkdir(exist_ok=True)
    added = []
    for maker in makers:
        path = folder / f"{maker.__name__}.bpnn"
        if path.exists() or path.with_suffix(".json").exists():
            continue
        model, inputs = maker()
        expected = answers(model, as_inputs(inputs))
        model.save(path)
        notes = {"sha256": hashlib.sha256(path.read_bytes()).hexdigest(), "class": type(model).__name__}
        path.with_suffix(".json").write_text(
            json.dumps(notes | {"inputs": inputs, "answers": expected}) + "\n"
        )
        added.append(path)
    return added


if __name__ == "__main__":
    warnings.simplefilter("ignore")  # the fits are too short to converge
    for path in add_missing(FOLDER / f"format-{model_file.FORMAT}"):
        print(f"Added {path}")
