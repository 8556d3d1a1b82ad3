import os
import subprocess
import sys
import threading

import numpy as np
import pandas as pd
import pytest

import bpnn
from bpnn.streaming import table as large
from bpnn.streaming.local import LocalTable

pytestmark = pytest.mark.usefixtures("small_buffers")
QUICK = ("--hidden", 16, "--epochs", 15)


@pytest.fixture
def sales(run):
    rng, n = np.random.default_rng(0), 6000
    frame = pd.DataFrame(
        {
            "no": range(1, n + 1),
            "area": rng.uniform(50, 200, n).round(1),
            "city": rng.choice(["Paris", "Lyon", "Nice"], n),
            "day": pd.Timestamp("2000-01-01") + pd.to_timedelta(np.arange(n), "D"),
        }
    )
    frame["price"] = (2 * frame.area + 90 * (frame.city == "Paris") + rng.normal(0, 20, n)).round(3)
    frame.to_csv("sales.csv", index=False)
    return frame


@pytest.fixture
def taught(monkeypatch):
    """The numbers of the rows that each streamed network could read."""
    seen, rows = [], LocalTable.rows

    def watch(table, encoded):
        seen.append(np.concatenate([*table.map(lambda frame: frame.index)]))
        return rows(table, encoded)

    monkeypatch.setattr(LocalTable, "rows", watch)
    return seen


def test_a_file_sorted_by_its_target_trains_as_well_as_in_memory(run, sales, taught, tmp_path):
    sales.sort_values("price").to_csv("sorted.csv", index=False)
    run.ok("train", "sorted.csv", *QUICK, "--out", "held.bpnn")
    assert not taught
    result = run.json("train", "sorted.csv", *QUICK, "--stream")
    assert (result["rows"], result["split"], [*result["left_out"]]) == (6000, {"method": "random"}, ["no"])
    held, streamed = (run.json("evaluate", name, "sales.csv") for name in ("held.bpnn", "sorted.bpnn"))
    assert streamed["test"]["rmse"] < 1.02 * held["test"]["rmse"]
    assert {path.suffix for path in tmp_path.iterdir()} == {".csv", ".bpnn"}


def test_the_figures_are_of_exactly_the_rows_that_no_network_read(run, sales, taught):
    result = run.json("train", "sales.csv", *QUICK, "--stream", "--report", "page.html")
    unseen = sales.drop(np.concatenate(taught))
    assert result["test"]["rows"] == len(unseen) == pytest.approx(1200, abs=100)
    errors = bpnn.load("sales.bpnn").predict(unseen) - unseen.price
    assert result["test"]["rmse"] == pytest.approx(np.sqrt((errors**2).mean()), rel=1e-6)
    assert result["baselines"]["constant"]["rmse"] > 3 * result["test"]["rmse"]


@pytest.mark.parametrize("order", ["oldest first", "newest first", "shuffled"])
def test_an_ordered_split_tests_on_the_latest_rows(run, sales, taught, order):
    frame = {
        "oldest first": sales,
        "newest first": sales[::-1],
        "shuffled": sales.sample(frac=1, random_state=0),
    }
    frame[order].to_csv("series.csv", index=False)
    result = run.json("train", "series.csv", *QUICK, "--stream", "--split", "ordered")
    assert result["test"]["rows"] == pytest.approx(1200, abs=250)
    assert sorted(frame[order].no.iloc[taught[0]]) == list(range(1, 6001 - result["test"]["rows"]))


def test_a_folder_of_parquet_files_with_classes(run, sales, tmp_path):
    sales["size"] = np.where(sales.pop("price") > 280, "large", "small")
    sales.loc[[5, 4000], "size"] = None
    (tmp_path / "parts").mkdir()
    for number in range(3):
        sales[2000 * number : 2000 * (number + 1)].to_parquet(f"parts/{number}.parquet", index=False)
    result = run.json("train", "parts", *QUICK, "--stream")
    assert (result["rows"], result["rows_without_target"], result["model"]) == (5998, 2, "parts.bpnn")
    assert result["classes"] == {"size": ["large", "small"]}
    assert result["test"]["accuracy"] > 0.9


def test_classes_keep_their_spelling_even_if_one_is_in_a_single_row(run, sales):
    sales["price"] = "01"
    sales.loc[5432, "price"] = "02"
    sales.to_csv("rare.csv", index=False)
    result = run.json("train", "rare.csv", *QUICK, "--stream", "--test-fraction", 0.95)
    assert result["classes"] == {"price": ["01", "02"]}


def test_a_test_file_or_none_leaves_every_row_to_train_on(run, sales, taught):
    sales[:900].to_csv("test.csv", index=False)
    assert (
        run.json("train", "sales.csv", *QUICK, "--stream", "--test-file", "test.csv")["test"]["rows"] == 900
    )
    assert run.json("train", "sales.csv", *QUICK, "--stream", "--test-fraction", 0)["test"] is None
    assert {len(rows) for rows in taught} == {6000}


def test_streaming_is_chosen_when_memory_is_short(run, sales, taught, monkeypatch):
    monkeypatch.setattr(large, "SURELY_FITS", 0)
    monkeypatch.setattr(large, "available_bytes", lambda: 1_600_000)
    run.ok("train", "sales.csv", *QUICK, "--no-stream")
    assert not taught
    assert "--no-stream" in run.error("train", "sales.csv", "--folds", 3)
    run.ok("train", "sales.csv", *QUICK)
    assert taught


def test_a_bad_cell_is_named_by_its_row(run, sales):
    sales["area"] = sales.area.astype(object)
    sales.loc[5000:, "area"] = [f"{n} m2" for n in range(1000)]
    sales.to_csv("bad.csv", index=False)
    assert "bad.csv, row 5002, column 2 ('area')" in run.error("train", "bad.csv", "--stream", *QUICK)


def test_copies_are_held_out_together_though_the_sample_lacks_one_of_them(run, sales, taught):
    twice = pd.concat([sales, sales], ignore_index=True).drop(columns="no")
    twice.to_csv("twice.csv", index=False)
    result = run.json("train", "twice.csv", *QUICK, "--stream")
    assert result["split"]["question"] == "new conditions" and "100% of the rows" in str(result["notes"])
    assert set(twice.day[taught[0]].value_counts()) == {2} and 9000 < len(taught[0]) < 10_200


def test_replicates_that_share_the_last_date_are_split_between_groups(run, sales, taught):
    sales["day"] = np.random.default_rng(0).choice(["2020-01-01", "2021-01-01"], len(sales))
    sales.to_csv("years.csv", index=False)
    result = run.json("train", "years.csv", *QUICK, "--stream", "--split", "ordered")
    tested, trained = sales.drop(taught[0]), sales.loc[taught[0]]
    assert result["test"]["rows"] == len(tested) == pytest.approx(1200, abs=400)
    assert set(tested.day) == {"2021-01-01"} and tested.merge(trained, on=["area", "city", "day"]).empty


def test_many_levels_are_no_ids_if_they_repeat_in_the_whole_table(run, sales):
    rng = np.random.default_rng(0)
    sales.insert(0, "shop", [f"s{n}" for n in rng.integers(0, 1500, len(sales))])
    sales.insert(0, "ticket", [f"t{n}" for n in rng.integers(0, 100_000, len(sales))])
    sales.to_csv("shops.csv", index=False)
    assert set(run.json("train", "shops.csv", "--hidden", 2, "--epochs", 1, "--stream")["left_out"]) == {
        "ticket",
        "no",
    }


def test_a_file_past_the_readers_limit_is_streamed(run, sales, taught, monkeypatch):
    monkeypatch.setattr("bpnn.tables.limits.MAX_BYTES", 100_000)
    run.ok("train", "sales.csv", *QUICK)
    assert taught


def test_a_count_that_starts_again_in_each_file_is_an_input(run, sales, tmp_path):
    (tmp_path / "races").mkdir()
    for number in range(12):
        race = sales[500 * number : 500 * (number + 1)].assign(lap=range(1, 501))
        race.assign(pace=race.lap / 100).to_csv(f"races/{number}.csv", index=False)
    result = run.json("train", "races", *QUICK, "--stream")
    assert [*result["left_out"]] == ["no"]
    assert result["test"]["r2"] > 0.99


@pytest.mark.parametrize("newest_first", [False, True])
def test_an_ordered_split_keeps_its_size_when_many_rows_share_a_date(run, sales, taught, newest_first):
    years = np.random.default_rng(0).choice(["2020-01-01", "2021-01-01"], len(sales))
    sales["day"] = np.sort(years)[::-1] if newest_first else years
    sales["area"] += np.arange(len(sales)) / 1e6  # no replicates
    sales.to_csv("years.csv", index=False)
    result = run.json("train", "years.csv", *QUICK, "--stream", "--split", "ordered")
    tested, latest = sales.drop(taught[0]), sales[sales.day == "2021-01-01"]
    assert result["test"]["rows"] == len(tested) == pytest.approx(1200, abs=250)
    assert tested.equals(latest.head(len(tested)) if newest_first else latest.tail(len(tested)))


def test_no_working_copy_is_kept_among_devices(run, sales, tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    done = run.ok("train", "sales.csv", "--hidden", 2, "--epochs", 1, "--stream", "--out", os.devnull)
    assert f"working copy of the rows in {tmp_path.resolve()}." in done.err


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces this limit")
def test_arrow_reserves_no_gigabyte_under_a_limit_on_address_space(monkeypatch):
    monkeypatch.delenv("ARROW_DEFAULT_MEMORY_POOL", raising=False)
    script = """
import contextlib, resource, bpnn.cli
resource.setrlimit(resource.RLIMIT_AS, (2**36, 2**36))
with contextlib.suppress(SystemExit):
    bpnn.cli.main(["--version"])
import psutil, pyarrow
before, _ = psutil.Process().memory_info().vms, pyarrow.allocate_buffer(2**20)
print(psutil.Process().memory_info().vms - before)
"""
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout
    assert int(printed.split()[-1]) < 2**27


@pytest.mark.skipif(sys.platform == "win32", reason="needs a named pipe")
def test_a_pipe_is_said_not_to_stream(run, sales, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_text, args=[sales.to_csv(index=False)], daemon=True).start()
    assert "in memory, as" in run.ok("train", pipe, "--hidden", 2, "--epochs", 1, "--stream").err


def test_an_ordered_split_of_a_file_sorted_by_class_is_explained(run, sales):
    sales.assign(price=np.where(sales.no > 5500, "late", "early")).to_csv("classes.csv", index=False)
    assert "split it at random" in run.error("train", "classes.csv", "--stream", "--split", "ordered")


def test_evaluating_on_the_training_table_is_remarked_on(run, sales):
    run.ok("train", "sales.csv", "--hidden", 2, "--epochs", 1)
    sales[1:].to_csv("other.csv", index=False)
    assert "flatter" in run.ok("evaluate", "sales.bpnn", "sales.csv").err
    assert "flatter" not in run.ok("evaluate", "sales.bpnn", "other.csv").err
