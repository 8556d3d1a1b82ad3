"""The default model's 90% intervals, and its deviance on counts and claims, beside the usual tools.

    python -m benchmarks.intervals FOLDER...    # folders of tables, the first with its score.py

The split is that of benchmarks.accuracy. The interval score is the width, plus 20 times any miss (Gneiting
and Raftery, 2007). The peer is conformalised quantile regression (Romano, Patterson and Candès, 2019):
LightGBM's defaults at the 5% and 95% quantiles, trained on three quarters of the training rows and
conformalised on the rest.
"""

import argparse
import json
import math
import runpy
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from lightgbm import LGBMRegressor
from sklearn.linear_model import TweedieRegressor
from sklearn.metrics import mean_tweedie_deviance
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import bpnn

COUNTS = ("doctor_visits", "bike_sharing")
LIGHTGBM = {"n_jobs": 1, "verbose": -1, "random_state": 0}


def with_categories(X, X_test):
    both = pd.concat([X, X_test]).set_axis([f"x{j}" for j in range(X.shape[1])], axis="columns")
    both = both.astype(dict.fromkeys(both.select_dtypes(exclude="number"), "category"))
    return both[: len(X)], both[len(X) :]


def conformalised_quantiles(X, y, X_test):
    (X, X_test), n = with_categories(X, X_test), 3 * len(X) // 4
    low, high = (
        LGBMRegressor(objective="quantile", alpha=a, **LIGHTGBM).fit(X[:n], y[:n]) for a in (0.05, 0.95)
    )
    scores = np.sort(np.maximum(low.predict(X[n:]) - y[n:], y[n:] - high.predict(X[n:])))
    margin = scores[math.ceil(0.9 * (len(scores) + 1)) - 1]
    return low.predict(X_test) - margin, high.predict(X_test) + margin


def interval_score(y, lower, upper):
    return np.mean(upper - lower + 20 * np.maximum(lower - y, 0) + 20 * np.maximum(y - upper, 0))


def interval_figures(model, X, y, X_test, y_test):
    """Of several targets, the mean."""
    columns = [
        np.reshape(each, (len(each), -1)).T
        for each in (y, y_test, model.predict(X_test), *model.predict_interval(X_test))
    ]
    rows = []
    for trained, true, predicted, lower, upper in zip(*columns, strict=True):
        holds = (lower <= true) & (true <= upper)
        worst = min(holds[fifth].mean() for fifth in np.array_split(predicted.argsort(), 5))
        theirs = interval_score(true, *conformalised_quantiles(X, trained, X_test))
        rows.append([holds.mean(), worst, interval_score(true, lower, upper) / theirs])
    return np.mean(rows, axis=0)


def claims(n_rows, seed):
    """A Poisson number of gamma claims a policy: about nine policies in ten have none."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"age": rng.integers(18, 85, n_rows), "power": rng.lognormal(4.3, 0.4, n_rows).round()})
    X["region"], X["years"] = rng.choice(list("ABCDEFGH"), n_rows), rng.integers(0, 20, n_rows)
    risk = (
        np.exp(-(X.age - 18) / 8) * X.power / 70
        + 0.4 * np.log(X.power / 70)
        + 0.3 * X.region.isin(["A", "B"])
    )
    counts = rng.poisson(0.08 * np.exp(risk - 0.02 * X.years))
    return X, rng.gamma(1.5 * counts, 800 * np.sqrt(X.power / 70))


def deviances(default, X, y, X_test, y_test, loss):
    """Return those of the default model, of bpnn under that loss, of a GLM and of LightGBM."""
    power, (ours, theirs) = {"poisson": 1, "tweedie": 1.5}[loss], with_categories(X, X_test)
    dummies = [pd.get_dummies(each).astype(float).fillna(0) for each in (ours, theirs)]
    glm = GridSearchCV(
        TweedieRegressor(power=power, link="log", max_iter=1000), {"alpha": np.logspace(-4, 0, 5)}
    )
    predictions = [
        default.predict(X_test),
        bpnn.Regressor(loss=loss, random_state=0).fit(X, y).predict(X_test),
        make_pipeline(StandardScaler(), glm).fit(dummies[0], y).predict(dummies[1]),
        LGBMRegressor(objective=loss, **LIGHTGBM).fit(ours, y).predict(theirs),
    ]
    return " | ".join(
        f"{mean_tweedie_deviance(y_test, np.maximum(p, 1e-9), power=power):.4g}" for p in predictions
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folders", nargs="+", type=Path)
    folders = parser.parse_args().folders
    warnings.simplefilter("ignore")
    protocol, found, counts = runpy.run_path(str(folders[0] / "score.py")), [], []
    print("| Table | Loss | Error | Hold | In the worst fifth | Interval score ÷ the peer's |")
    for folder in folders:
        for name, about in json.loads((folder / "index.json").read_text()).items():
            if about["task"] == "regression":
                _, X, y, X_test, y_test = protocol["split"](folder, name)
                model = bpnn.Regressor(random_state=0).fit(X, y)
                error, loss = (
                    protocol["error"]("regression", y_test, model.predict(X_test)),
                    model.model_.targets[0].criterion,
                )
                found.append(own := interval_figures(model, X, y.to_numpy(), X_test, y_test.to_numpy()))
                print(
                    f"| {name} | {loss} | {error:.4f} | {own[0]:.1%} | {own[1]:.1%} | {own[2]:.2f} |",
                    flush=True,
                )
                if name in COUNTS:
                    counts.append(f"| {name} | {deviances(model, X, y, X_test, y_test, 'poisson')} |")
    (holds, worst, _), ratio = np.mean(found, axis=0), np.exp(np.log(found)[:, 2].mean())
    print(f"| Mean | | | {holds:.1%} | {worst:.1%} | {ratio:.2f} |")
    for n_rows in (3000, 20_000):
        training, test = claims(n_rows, 0), claims(100_000, 1)
        default = bpnn.Regressor(random_state=0).fit(*training)
        counts.append(
            f"| {n_rows:,} generated policies | {deviances(default, *training, *test, 'tweedie')} |"
        )
    print("\n| Deviance | Default | With that loss | GLM | LightGBM |", *counts, sep="\n")


if __name__ == "__main__":
    main()
