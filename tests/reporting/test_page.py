import html
import json
import os
import re
import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_matrix
from sklearn import metrics
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import bpnn
from bpnn import plots
from bpnn.cli import app
from bpnn.reporting.networks import kinds_in
from bpnn.reporting.subjects import subject_of

pytestmark = [pytest.mark.filterwarnings("error"), pytest.mark.filterwarnings("ignore:Maximum iterations")]

X = np.random.default_rng(0).normal(size=(60, 3))
VALUES, CLASSES = 3 * X[:, 0] + X[:, 1] ** 2, X.argmax(axis=1)
FRAME = pd.DataFrame(X, columns=["a", "b", "c"], index=np.arange(60)[::-1] * 2)
QUICK = {"hidden_layer_sizes": 4, "max_iter": 20, "solver": "lbfgs", "random_state": 0}
ODD = ["<b>", "$x$", "温度 (°C)", "</svg><i>", '_a & "b" id="c"']


def trained(sizes, Y, **settings):
    network = bpnn.Network(sizes, **settings)
    network.train(X, Y, solver="lbfgs", epochs=20)
    return network


def texts_in_plots(page):
    drawings = [ElementTree.fromstring(svg) for svg in re.findall(r"<svg.*?</svg>", page, re.DOTALL)]
    return {text.text for drawing in drawings for text in drawing.iterfind(".//{*}text")}


KINDS = {
    "network": lambda: (trained([3, 4, 1], VALUES, loss="squared"), X, VALUES),
    "network of two classes": lambda: (trained([3, 4, 1], CLASSES == 0), X, CLASSES == 0),
    "network of class indices": lambda: (trained([3, 3], CLASSES, output="softmax"), X.tolist(), CLASSES),
    "regressor of two targets": lambda: (
        bpnn.MLPRegressor(**QUICK).fit(FRAME, X[:, :2]),
        FRAME,
        FRAME[["a", "b"]],
    ),
    "sparse": lambda: (bpnn.MLPRegressor(**QUICK).fit(X, VALUES), csr_matrix(X), VALUES[:, None]),
    "multilabel": lambda: (bpnn.MLPClassifier(**QUICK).fit(X, X[:, :2] > 0), X, (X[:, :2] > 0).astype(int)),
    "labels": lambda: (bpnn.MLPClassifier(**QUICK).fit(FRAME, y := np.array([*"zyx"])[CLASSES]), FRAME, y),
    "Regressor": lambda: (bpnn.Regressor(4, epochs=9).fit(X, VALUES), X, VALUES),
    "Classifier of two targets": lambda: (
        bpnn.Classifier(4, epochs=9).fit(
            words := FRAME.assign(c=[*"uv"] * 30), y := np.c_[CLASSES, X[:, 1] > 0]
        ),
        words,
        y,
    ),
    "table model": lambda: (
        bpnn.train(FRAME.assign(y=VALUES), hidden=4, epochs=9, test_fraction=0).model,
        FRAME,
        pd.Series(VALUES),
    ),
}


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_model_is_scored_on_its_own_predictions(kind):
    model, inputs, y = KINDS[kind]()
    figures, predicted = subject_of(model, inputs, y).scored().metrics, model.predict(inputs)
    if "r2" in figures:
        assert figures["r2"] == pytest.approx(metrics.r2_score(y, predicted))
    else:
        assert figures["accuracy"] == pytest.approx(np.mean(predicted == y))
    assert plots.input_importance(model, inputs, y).patches and plots.network_diagram(model).collections


def test_one_hot_targets_of_a_textbook_network_are_classes():
    network = trained([3, 4, 3], Y := np.eye(3)[CLASSES], output="sigmoid", loss="squared")
    accuracy = np.mean(network.forward(X).argmax(axis=1) == CLASSES)
    assert subject_of(network, X, Y).scored().metrics["accuracy"] == accuracy


def test_a_pipelines_page_has_its_figures_and_plots():
    model = make_pipeline(StandardScaler(), bpnn.MLPRegressor(**QUICK)).fit(FRAME[:40], VALUES[:40])
    y = pd.Series(VALUES[40:], name="load")
    page = bpnn.report(model, FRAME[40:], y, train=(FRAME[:40], VALUES[:40])).read_text("utf-8")
    constant = metrics.r2_score(y, np.full(20, VALUES[:40].mean()))
    assert f"<b>{model.score(FRAME[40:], y):.4f}</b>" in page and f"<td>{constant:.4f}</td>" in page
    assert {"actual load", "training cost", "4 relu", "b"} <= texts_in_plots(page)
    assert not re.search(r'<script|<link|<image|src=|href="[^#]', page)
    ids = re.findall(r' id="(.*?)"', page)
    assert len(set(ids)) == len(ids) and set(re.findall(r'(?:href="|url\()#([^")]*)', page)) <= set(ids)


def test_a_blends_page_lists_its_kinds_of_network():
    model = bpnn.Regressor(max_time=0.2).fit(FRAME[:40], VALUES[:40])
    page, kinds = bpnn.report(model, FRAME[40:], VALUES[40:]).read_text("utf-8"), kinds_in(model.model_)
    assert sum(kind.count for kind in kinds) == len(model.model_.members) > 1
    assert sum(kind.share for kind in kinds if kind.share_in_words != "base") == pytest.approx(1)
    assert all(f"<td>{kind.role}</td>" in page for kind in kinds) and "Learning curves: " in page


def test_the_default_path_replaces_only_an_earlier_report():
    network = bpnn.Network([3, 1])
    history = network.train(X, CLASSES == 0, epochs=1)
    for title in ("first", "second"):
        path = bpnn.report(network, X[:1], CLASSES[:1] == 0, history=history, title=title)
    assert "<h1>second</h1>" in path.read_text("utf-8") and "Learning curves" in path.read_text("utf-8")
    path.write_text("mine")
    with pytest.raises(bpnn.SettingError, match="already"):
        bpnn.report(network, X, CLASSES == 0)
    assert path.read_text() == "mine"


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda model: bpnn.report(X, VALUES, model), "must be a fitted model"),
        (lambda model: bpnn.report(model, X), "Pass them as y"),
        (lambda model: bpnn.report(model, X.T, VALUES), "transpose"),
        (lambda model: bpnn.report(model, X, X), "3 columns, but the model has 1"),
        (lambda model: bpnn.report(model, X, np.where(CLASSES, VALUES, np.nan)), "has a gap"),
        (lambda model: bpnn.report(model, X, VALUES, "nowhere/r.html"), "does not exist"),
        (lambda model: plots.roc_curves(model, X, VALUES), "is for classification"),
        (lambda model: plots.partial_dependence(model, X, VALUES, input="x9"), "from 0 to 2"),
        (lambda model: plots.learning_curves(model), "what `train` returned"),
    ],
)
def test_bad_input_is_explained_and_writes_nothing(call, words):
    with pytest.raises(bpnn.BpnnError, match=words):
        call(bpnn.Network([3, 1], loss="squared"))
    assert not list(Path().iterdir())


def test_plots_draw_the_models_own_numbers():
    model = bpnn.MLPRegressor(**QUICK).fit(X, VALUES)
    predicted = model.predict(X)
    np.testing.assert_allclose(
        plots.predicted_against_actual(model, X, VALUES).lines[0].get_data(), [VALUES, predicted]
    )
    np.testing.assert_allclose(plots.residuals(model, X, VALUES).lines[0].get_ydata(), VALUES - predicted)
    assert sum(bar.get_height() for bar in plots.error_histogram(model, X, VALUES).patches) == 60
    np.testing.assert_allclose(plots.learning_curves(model).lines[0].get_ydata(), model.loss_curve_)
    x, y = plots.partial_dependence(model, X, VALUES, input=1).lines[0].get_data()
    np.testing.assert_allclose(y, [model.predict(np.where([0, 1, 0], value, X)).mean() for value in x])

    model = bpnn.MLPClassifier(**QUICK).fit(X[:, :2], CLASSES)
    counts = [int(text.get_text()) for text in plots.confusion_matrix(model, X[:, :2], CLASSES).texts]
    assert counts == metrics.confusion_matrix(CLASSES, model.predict(X[:, :2])).ravel().tolist()
    area = metrics.roc_auc_score(CLASSES == 2, model.predict_proba(X[:, :2])[:, 2])
    assert plots.roc_curves(model, X[:, :2], CLASSES).get_legend().texts[2].get_text() == f"2: AUC {area:.3f}"


@pytest.fixture(scope="module")
def odd_page(tmp_path_factory):
    """Cross-validated, with a target of each kind, and every kind of input under an awkward name."""
    folder, rng = tmp_path_factory.mktemp("odd"), np.random.default_rng(0)
    columns = [X[:, 0], X[:, 1], pd.date_range("2024-01-01", periods=60), rng.choice(ODD, 60), VALUES]
    frame = pd.DataFrame(dict(zip(ODD, columns, strict=True))).assign(等级=np.array(ODD)[CLASSES + 2])
    frame.to_csv(folder / "t.csv", index=False)
    options = (
        f"--target 5,6 --hidden 4 --epochs 9 --folds 2 --out {folder / 'm'} --report {folder / 'r.html'}"
    )
    app(["train", str(folder / "t.csv"), *options.split()], standalone_mode=False)
    return folder / "r.html"


def test_names_and_labels_stay_text(odd_page):
    page = odd_page.read_text("utf-8")
    assert set(ODD) <= texts_in_plots(page)
    assert "<i>" not in page and "60 rows in 2 folds" in page


MEASURE = """<script>
const outside = [...document.querySelectorAll("svg text")].filter(text => {
  const own = text.getBoundingClientRect(), card = text.closest("figure").getBoundingClientRect();
  return own.left < card.left || own.right > card.right || own.top < card.top || own.bottom > card.bottom;
});
document.title = JSON.stringify({
  heights: [...document.querySelectorAll("figure > svg")].map(svg => svg.getBoundingClientRect().height),
  outside: outside.map(text => text.textContent),
  scrolls: document.documentElement.scrollWidth > innerWidth,
  headings: [...document.querySelectorAll("h2")].map(heading => heading.innerText),
});
</script>"""


@pytest.mark.parametrize("width", [1200, 500])
def test_the_page_lays_out_in_a_browser(odd_page, tmp_path, width):
    if not (browser := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs chromium")
    page = odd_page.read_text("utf-8")
    (measured := tmp_path / "measured.html").write_text(page + MEASURE, "utf-8")
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
    flags += f" --disable-component-update --disable-sync --window-size={width},900 --dump-dom"
    flags += " --no-sandbox" if hasattr(os, "geteuid") and os.geteuid() == 0 else ""
    command = [browser, *flags.split(), f"--user-data-dir={tmp_path / 'profile'}", measured.as_uri()]
    dom = subprocess.run(command, capture_output=True, check=True, timeout=600).stdout.decode()
    seen = json.loads(html.unescape(re.search("<title>(.*?)</title>", dom)[1]))
    assert len(seen["heights"]) == page.count("<figure") > 10 and min(seen["heights"]) > 100
    assert (seen["outside"], seen["scrolls"], seen["headings"][:2]) == ([], False, [ODD[4], "等级"])


@pytest.mark.parametrize(("centre", "size"), [(0, 1e-200), (1e9, 1e-3), (0, 3e9), (2020, 1)])
def test_ticks_give_their_values_at_any_scale(centre, size):
    network = bpnn.Network([1, 1], loss="squared", init=([[[1.0]]], [[0.0]]))
    ax = plots.predicted_against_actual(network, values := centre + size * X[:, 0], values)
    written = [float(label.get_text().replace("−", "-").replace(",", "")) for label in ax.get_xticklabels()]
    np.testing.assert_allclose(written, ax.get_xticks(), rtol=0, atol=size / 100)
