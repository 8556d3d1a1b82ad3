"""predict, evaluate and inspect say the same of a file that comes in many blocks as of one that is held."""

import gzip
import json
import re
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from bpnn.tables import blocks, sampling, writing


@pytest.fixture
def many(run, houses):
    """Writes many.csv, with gaps and new labels far down, and two models."""
    run.train("houses.csv", "--out", "price.bpnn")
    run.train("houses.csv", "--target", "city", "--out", "city.bpnn")
    frame = pd.concat([houses] * 10, ignore_index=True)
    frame.loc[[5, 1500, 1501], "area"] = np.nan
    frame.loc[[900, 1999], "city"] = ["Lille", "Metz"]
    frame.loc[1200:1700, "price"] = np.nan
    frame.to_csv("many.csv", index=False, sep=";", decimal=",")
    return frame


@pytest.fixture
def both_ways(monkeypatch):
    def compare(work):
        held = work()
        with monkeypatch.context() as patch:
            patch.setattr(blocks, "BLOCK_BYTES", 5000)
            assert len(list(blocks.read_blocks("many.csv"))) > 3
            return held, work()

    return compare


def assert_alike(one, other):
    """The engine's last digits depend on how many rows it is given."""
    ours, theirs = (re.split(r"(\d+[.,]\d{6,}(?:e-?\d+)?)", text) for text in (one, other))
    assert ours[::2] == theirs[::2]
    numbers = ([float(text.replace(",", ".")) for text in parts[1::2]] for parts in (ours, theirs))
    np.testing.assert_allclose(*numbers, rtol=1e-9)


def test_predictions_are_the_same(run, many, both_ways):
    def outputs():
        said = [
            run.ok("predict", "price.bpnn", "many.csv"),
            run.ok("predict", "city.bpnn", "many.csv", "--json"),
        ]
        said += [
            run.ok("predict", "city.bpnn", "many.csv", "--out", f"o.{end}") for end in ("csv.gz", "xlsx")
        ]
        return said, gzip.decompress(Path("o.csv.gz").read_bytes())

    (held, held_file), (streamed, streamed_file) = both_ways(outputs)
    assert [done.err for done in streamed] == [done.err for done in held]
    assert_alike(streamed_file.decode(), held_file.decode())
    for one, other in zip(streamed, held, strict=True):
        assert_alike(one.out, other.out)
    assert "the gap in rows 7, 1502-1503" in streamed[0].err
    assert "'Lille', 'Metz', which training saw rarely or never, in rows 902, 2001" in streamed[0].err
    parsed = json.loads(streamed[1].out)
    assert (
        pd.read_excel("o.xlsx", engine="calamine")["predicted_city"].tolist()
        == parsed["predictions"]["predicted_city"]
    )


def test_figures_and_inspection_are_the_same(run, many, both_ways):
    def outputs():
        return [run.ok("evaluate", model, "many.csv") for model in ("price.bpnn", "city.bpnn")] + [
            run.ok("inspect", "many.csv")
        ]

    held, streamed = both_ways(outputs)
    assert streamed == held
    assert "Left out 501 of 2,000 rows with no target: rows 1202-1702." in streamed[0].err
    assert "no class 'Lille', 'Metz', so it is wrong on 2 rows" in streamed[1].err


def test_only_what_is_said_to_be_comes_from_a_sample(run, many, monkeypatch):
    held = run.json("evaluate", "price.bpnn", "many.csv"), run.json("inspect", "many.csv")
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 5000)
    monkeypatch.setattr(sampling, "MOST_ROWS", 600)
    result, about = run.json("evaluate", "price.bpnn", "many.csv"), run.json("inspect", "many.csv")
    assert result["test"]["rmse"] == pytest.approx(held[0]["test"]["rmse"], rel=1e-12)
    assert (result["rows"], result["baselines"]["linear"]["rows"]) == (1499, 600)
    assert "on 600 of them, drawn at random" in run.ok("evaluate", "price.bpnn", "many.csv").out
    assert (about["rows"], about["columns"][3]["gaps"]) == (2000, 501)
    assert about["columns"][0]["values"] == held[1]["columns"][0]["values"]
    assert "600 random rows" in about["notes"][-1]


def test_a_sample_is_even(monkeypatch):
    monkeypatch.setattr(sampling, "MOST_ROWS", 4000)
    sample = sampling.RowSample()
    for rows in np.split(np.arange(100_000), [50, 20_000, *range(21_000, 100_000, 500)]):
        sample.add(pd.DataFrame({"row": rows}, rows))
    rows = sample.frame()["row"]
    assert len(rows) == 4000 and rows.is_monotonic_increasing and rows.index.equals(pd.Index(rows))
    assert np.bincount(rows // 10_000) == pytest.approx([400] * 10, abs=70)


def test_a_late_fault_leaves_the_old_output_and_no_thread(run, many, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 5000)
    Path("out.csv").write_text("old")
    Path("bad.csv").write_text("area,city,garden\n" + "50.5,Nice,True\n" * 2000 + "50.5,Nice,True,x\n")
    files, threads = set(Path().iterdir()), threading.active_count()
    assert "row 2002 has too many cells" in run.error("predict", "price.bpnn", "bad.csv", "--out", "out.csv")
    assert (Path("out.csv").read_text(), set(Path().iterdir())) == ("old", files)
    assert threading.active_count() == threads
    monkeypatch.setattr(writing, "XLSX_ROWS", 1000)
    assert "Write a .csv file" in run.error("predict", "price.bpnn", "many.csv", "--out", "out.xlsx")


def test_a_folder_in_and_parquet_out(run, houses):
    run.train("houses.csv")
    houses = houses.assign(rooms=[2] * 199 + [2.5], zip=["75001"] * 199 + ["06000"])
    for i in (0, 100):
        Path(f"parts/batch={i}").mkdir(parents=True)
        houses[i : i + 100].to_csv(f"parts/batch={i}/rows.csv", index=False, float_format="%.10g")
    run.ok("predict", "houses.bpnn", "parts", "--out", "out.parquet")
    written = pd.read_parquet("out.parquet")
    expected = run.json("predict", "houses.bpnn", "houses.csv")["predictions"]["predicted_price"]
    assert written["predicted_price"].tolist() == pytest.approx(expected, rel=1e-6)
    kept = ["area", "city", "rooms", "zip"]
    pd.testing.assert_frame_equal(written[kept], houses[kept])
    assert written["batch"].tolist() == [0] * 100 + [100] * 100
    assert "overwrite the input" in run.error(
        "predict", "houses.bpnn", "parts", "--out", "parts/batch=0/rows.csv"
    )
    assert "become part of the table" in run.error(
        "predict", "houses.bpnn", "parts", "--out", "parts/new.csv"
    )
