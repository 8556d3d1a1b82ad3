"""An estimator's file on the command line."""

import io
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from bpnn import Classifier, Regressor
from bpnn.cli import main


def predict(model, X, tmp_path, capsys, *options):
    model.save(tmp_path / "m.bpnn")
    X.to_csv(tmp_path / "t.csv", index=False)
    with pytest.raises(SystemExit) as stop:
        main(["predict", str(tmp_path / "m.bpnn"), str(tmp_path / "t.csv"), *options])
    return stop.value.code, *capsys.readouterr()


def test_predict_adds_the_estimators_intervals(shop, brief, tmp_path, capsys):
    X, y = shop
    model = Regressor(random_state=0).fit(X, y)
    code, out, err = predict(model, X, tmp_path, capsys, "--interval", "0.8")
    assert code == 0, err
    found = pd.read_csv(io.StringIO(out))[["predicted_sales", "lower_sales", "upper_sales"]]
    np.testing.assert_allclose(found.T, [model.predict(X), *model.predict_interval(X, 0.8)], rtol=1e-6)


def test_classes_have_no_intervals(shop, tmp_path, capsys):
    X, y = shop
    code, out, err = predict(Classifier(2, epochs=1).fit(X, y > 2), X, tmp_path, capsys, "--interval", "0.9")
    assert (code, out) == (2, "") and "probabilities" in err


def test_predict_opens_an_estimators_file_without_scikit_learn(shop, tmp_path):
    X, y = shop
    Classifier(2, epochs=1).fit(X, y > 2).save(tmp_path / "m.bpnn")
    X.to_csv(tmp_path / "t.csv", index=False)
    command = [sys.executable, "-X", "importtime", "-m", "bpnn", "predict", "m.bpnn", "t.csv"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert "predicted_sales" in done.stdout and "pandas" in done.stderr and "sklearn" not in done.stderr


def test_train_passes_on_the_precision(capsys):
    with pytest.raises(SystemExit):
        main(["train", "t.csv", "--precision", "bf16", "--solver", "lm"])
    assert "does not use precision" in capsys.readouterr().err
