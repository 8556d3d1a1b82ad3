from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bpnn
from bpnn import plots
from bpnn.tabular.settings import Settings
from bpnn.workflow.search import candidates, larger_may_be_better, smallest_within_one_standard_error
from tests.support import dataset_of

QUICK = "--solvers", "lbfgs", "--epochs", 5, "--restarts", 1, "--folds", 2


@pytest.fixture
def bump(run):
    """One tanh unit cannot make a bump, and two can."""
    rng = np.random.default_rng(0)
    x = rng.uniform(-3, 3, 120)
    frame = pd.DataFrame({"x": x, "y": np.tanh(2 * x + 2) - np.tanh(2 * x - 2) + rng.normal(0, 0.1, 120)})
    frame.to_csv("t.csv", index=False)
    return frame


def test_the_smallest_network_that_can_fit_is_saved(run, bump):
    result = run.json(
        "search", "t.csv", "--sizes", "1-2,6", "--solvers", "lm", "--plot", "p.png", "--report", "r.html"
    )
    found = result["search"]
    assert [each["weights"] for each in found["candidates"]] == [4, 7, 19] and found["chosen"] == 1
    assert found["candidates"][1]["error"] == pytest.approx(0.1, rel=0.2)
    assert bpnn.load("t.bpnn").hidden_layer_sizes == (2,)
    assert result["test"] is None and result["validation"]["rows"] == result["train"]["rows"] == 120
    assert Path("p.png").read_bytes().startswith(b"\x89PNG")
    page = Path("r.html").read_text("utf-8")
    assert "Choosing a size" in page and "flatter" in page and "flatter" in run.ok("inspect", "t.bpnn").out
    assert [label.get_text() for label in plots.sizes_compared(bpnn.load("t.bpnn")).get_xticklabels()] == [
        "1",
        "2",
        "6",
    ]


def test_test_rows_have_no_part_in_choosing(run, bump):
    options = "--sizes", "1,2", "--split", "ordered", "--test-fraction", 0.25, *QUICK
    before = run.json("search", "t.csv", *options)
    bump.assign(y=bump.y.mask(bump.index >= 90, 7.5)).to_csv("t.csv", index=False)
    after = run.json("search", "t.csv", *options)
    assert after["search"] == before["search"] and after["train"] == before["train"]
    assert after["test"]["rows"] == 30 and after["test"]["rmse"] > before["test"]["rmse"] + 3


def test_the_rule_of_one_standard_error():
    rows = [(5, 3.0, 9.0), (10, 1.5, 0.0), (10, 1.4, 0.0), (20, 1.2, 0.1), (40, 1.0, 0.5), (None, None, None)]
    keyed = [dict(zip(("weights", "error", "standard_error"), row, strict=True)) for row in rows]
    assert smallest_within_one_standard_error(keyed) == (4, 2, 1.5)


def test_classes_and_several_targets_and_a_network_that_is_too_large(run, houses):
    shown = run.ok("search", "houses.csv", "--target", "city", "--sizes", "2 3x3 99999x99999", *QUICK)
    assert all(words in shown.out for words in ("log loss", "accuracy", "3x3", "chosen"))
    assert "Could not train 99999x99999" in shown.err
    found = run.json("search", "houses.csv", "--target", "price,garden", "--sizes", 2, *QUICK)["search"]
    assert found["measure"] == "relative error" and 0.5 < found["candidates"][0]["error"] < 2


def test_costly_solvers_are_tried_on_large_tables_only_if_named():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(20_000, 11))).add_prefix("x")

    def solvers(rows, named=None):
        return [
            each.solver
            for each in candidates(dataset_of(frame[:rows], {"x10": "regression"}), Settings(), [[16]], named)
        ]

    assert (solvers(100), solvers(20_000), solvers(20_000, ["lm"])) == (
        ["lm", "br", "lbfgs", "adam"],
        ["adam"],
        ["lm"],
    )


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("--sizes 0", "such as"),
        ("--sizes 9-3", "such as"),
        ("--sizes 1-999999999", "1,000 sizes"),
        ("--sizes 99999x99999 --solvers adam", "No network could be trained"),
        ("--solvers lm,adamw", "Did you mean 'adam'?"),
        ("--restarts 99999", "the limit"),
        ("--plot p.doc", ".png"),
        ("--folds 1", "at least 2"),
    ],
)
def test_bad_input_gets_one_message_and_writes_nothing(run, houses, arguments, words):
    assert words in run.error("search", "houses.csv", *arguments.split())
    assert [path.name for path in Path().iterdir()] == ["houses.csv"]


def test_it_says_when_the_largest_size_wins(run, bump):
    def says_so(sizes):
        result = run.json("search", "t.csv", "--sizes", sizes, "--solvers", "lm", "--folds", 2)
        return any("largest size" in note for note in result["notes"])

    assert says_so("1,3") and not says_so("3")
    rows = [{"weights": 4, "error": 1.0}, {"weights": 7, "error": 2.0}, {"weights": None, "error": None}]
    assert not larger_may_be_better({"candidates": rows, "best": 0})
