"""A table read in blocks equals the table read whole."""

import csv
import datetime
import gzip
import io
import os
import random
import re
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bpnn import DataError
from bpnn.tables import blocks, memory_needed, read, read_blocks
from bpnn.tables.formats import chunking

N = 1500
rng = random.Random(0)
X = [round(rng.gauss(0, 9), 2) for _ in range(N)]
COUNTS = [rng.randrange(1, 90) for _ in range(N)]
CITIES = [rng.choice(["Oslo", "Lima", "Rome"]) for _ in range(N)]
DAYS = [datetime.date(2024, 1, 1) + datetime.timedelta(i // 100) for i in range(N)]
ROWS = [f"{x},{n},{city}\n" for x, n, city in zip(X, COUNTS, CITIES, strict=True)]
HEADER = "x,n,city\n"
CLEAN = HEADER + "".join(ROWS)


@pytest.fixture(autouse=True)
def tiny_blocks(monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 4000)
    monkeypatch.setattr(blocks, "SAMPLE_BYTES", 8000)


def with_column(cells, name="c", separator=","):
    rows = (f"{i % 7}{separator}{cell}\n" for i, cell in enumerate(cells))
    return f"n{separator}{name}\n" + "".join(rows)


def with_rows(extra):
    return HEADER + "".join(extra.get(i, "") + row for i, row in enumerate(ROWS))


def without_share(note):
    return note.partition("read as labels, since")[0]  # which in blocks is estimated


def assert_same(path, **options):
    whole, parts = read(path, **options), list(read_blocks(path, **options))
    assert len(parts) > 1
    assert all(part.kinds == whole.kinds and not part.problems for part in parts)
    pd.testing.assert_frame_equal(pd.concat(part.frame for part in parts), whole.frame, check_exact=True)
    assert [note for part in parts for note in part.notes] == parts[-1].notes
    assert list(map(without_share, parts[-1].notes)) == list(map(without_share, whole.notes))
    assert parts[-1].formats == whole.formats
    assert np.array_equal(np.concatenate([p.layout.row_numbers for p in parts]), whole.layout.row_numbers)
    spelled = [[cell for part in parts for cell in part.originals()[-1].to_pylist()]]
    assert spelled == [whole.originals()[-1].to_pylist()]
    return whole


def first_error(path, **options):
    with pytest.raises(DataError) as caught:
        for block in read_blocks(path, **options):
            block.check()
    return str(caught.value)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.rstrip(),
        "Results, May 2024\n\n" + CLEAN,
        HEADER + "mm,1/s,\n" + "".join(ROWS),
        *(CLEAN.replace(",", separator) for separator in ("\t", "，", "  ")),
        CLEAN.replace(",", ";").replace(".", ","),
        *(CLEAN.replace("\n", end) for end in ("\r\n", "\r", "\r\r\n")),
        re.sub("([^,\n]+)", r' "\1"', CLEAN),
        "\ufeff" + re.sub("([^,\n]+)", r'"\1"', CLEAN),
        with_rows(dict.fromkeys(range(400, N, 37), "\n,,\n")),
        with_rows(dict.fromkeys(range(400, N, 91), "Next run\n" + HEADER)),
        with_rows({900: "Subtotal,65,\n", 1000: "# paused, then resumed\n"}),
        with_rows({900: ",,\n" * 5000}),
        CLEAN + "Total,120,\n\nSource: our survey\n" + ",,\n" * 5000,
        CLEAN + f"{sum(X):.2f},{sum(COUNTS)},\n",
        CLEAN + f"\n{np.mean(X)},{np.mean(COUNTS)},\n",
        "x,n,city,,\n" + "".join(ROWS[:-5]) + "".join(row[:-1] + ",,check\n" for row in ROWS[-5:]),
    ],
    ids=lambda text: "",
)
def test_layouts(saved, text):
    table = assert_same(saved(text))
    assert table.frame.to_dict("list") == {"x": X, "n": COUNTS, "city": CITIES}


def test_a_total_under_other_labels_is_known_by_the_sums_of_all_blocks(saved):
    text = "city,x,n\n" + "".join(f"{c},{abs(x)},{n}\n" for c, x, n in zip(CITIES, X, COUNTS, strict=True))
    assert len(assert_same(saved(text + f"Total,{sum(map(abs, X))},{sum(COUNTS)}\n")).frame) == N
    assert len(assert_same(saved(text + "Total,4.5,12\n")).frame) == N + 1


@pytest.mark.parametrize(
    ("cells", "separator", "kind", "last"),
    [
        ([""] * (N - 3) + ["late"] * 3, ",", "text", "late"),
        ([""] * (N - 3) + ["2.5"] * 3, ",", "number", 2.5),
        ([""] * (N - 1) + ["31.01.2024"], ",", "date", pd.Timestamp("2024-01-31")),
        (["None"] * (N - 3) + ["2.5"] * 3, ",", "number", 2.5),
        ([*COUNTS[:-1], "2,5"], ";", "number", 2.5),
        (["1,234"] * (N - 1) + ["1,5"], ";", "number", 1.5),
        (["1.234", "17"] * (N // 2 - 1) + ["1.234.567"] * 2, ";", "number", 1234567),
        ([f"{day:%m/%d/%Y}" for day in DAYS], ",", "date", pd.Timestamp("2024-01-15")),
        (["01/02/2024"] * (N - 1) + ["13/02/2024"], ",", "date", pd.Timestamp("2024-02-13")),
        (["01"] * 500 + ["02"] * 600 + ["5more"] * 400, ",", "text", "5more"),
        (["offline"] * 60 + X[60:], ",", "number", X[-1]),
        ([*X[:1000], *["offline", "NA", "inf"] * 20, *X[1060:]], ",", "number", X[-1]),
        ([f"{n}%" for n in COUNTS[:-400]] + ["0"] * 399 + ["5%"], ",", "number", 0.05),
        ([f"${n}" for n in COUNTS[:-400]] + COUNTS[-400:], ",", "number", COUNTS[-1]),
        (["PARIS"] * 400 + ["Paris"] * 1099 + ["paris."], ",", "text", "Paris"),
        ([f'"line {i % 5}\nand ""more"",\n"' for i in range(N)], ",", "text", 'line 4\nand "more",'),
        ([f'{"abc"[i % 3]} 5" pipe' for i in range(N)], ",", "text", 'c 5" pipe'),
    ],
    ids=lambda value: "" if isinstance(value, list) else None,
)
def test_what_the_first_block_cannot_settle(saved, cells, separator, kind, last):
    table = assert_same(saved(with_column(cells, separator=separator)))
    assert (table.kinds["c"], table.frame["c"].iloc[-1]) == (kind, last)


def test_an_earlier_file_s_format_yields_to_this_file_s_proof(saved):
    path = saved(with_column(f"{day:%m/%d/%Y}" for day in DAYS))
    assert assert_same(path, kinds={"c": "date"}, formats={"c": "dmy"}).frame["c"].dt.month.eq(1).all()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "gb18030", "cp1252"])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_encodings_that_show_late(saved, encoding, pack):
    words = ["北京市", "上海市", "广州市"] if encoding == "gb18030" else ["Zürich", "Besançon", "Málaga"]
    table = assert_same(saved(pack(with_column(CITIES[:1200] + words * 100).encode(encoding))))
    assert table.frame["c"].tolist()[-3:] == words


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (with_rows({1200: "1.5,2,Oslo,Norway\n"}), "row 1202 has too many cells"),
        (with_rows({1200: '1.5,2,"Oslo\n'}), "row 1202: a quote"),
        (with_rows({1200: "\nspeed,load,site\n"}), "row 1203: a second table"),
        (with_rows({1200: "1.5,2\n"}).replace(",", "  "), "row 1202 has 2 cells"),
        (with_column(X[:1200] + ["broken"] * 300), r"row 1202, column 2 \('c'\): 'broken' is not a number"),
        (with_column(["01/02/2024"] * N), "row .*, column 2 .* more than one date"),
        (
            with_column([*COUNTS[:1300], "1,234", *COUNTS[1301:]], separator=";"),
            "row 1302, column 2 .* --decimal",
        ),
        ("x,,city\n" + "1.5,,a\n" * 1400 + "1.5,7,a\n", "row 1402, column 2: this column has no name"),
    ],
    ids=lambda text: "",
)
def test_a_fault_far_down_names_its_row(saved, text, message):
    assert re.search(message, first_error(saved(text)))


def test_bytes_that_are_not_text_name_their_row(saved):
    path = saved(with_rows({0: "1,2,Zürich\n", 1200: "1,2,@\n"}).encode().replace(b"@", b"\xff"))
    assert "row 1203: the text is not utf-8" in first_error(path, encoding="utf-8")


def test_a_late_problem_keeps_the_kind_and_spares_the_other_columns(saved):
    parts = list(read_blocks(saved("n,c\n" + "0.5,1.5\n" * 1200 + "0.5,broken\n" * 300)))
    assert len({part.kinds["c"] for part in parts}) == 1
    assert list(parts[-1].problems) == ["c"]
    parts[-1].check(["n"])


def test_a_cell_is_named_by_its_index_in_the_whole_table(saved):
    path = saved("Title\n" + CLEAN)
    assert list(read_blocks(path))[-1].where(N - 1, "n") == f"{path}, row {N + 2}, column 2 ('n')"


def test_parquet_with_one_row_group(tmp_path):
    columns = {"x": X, "n": [*COUNTS[:-1], None], "day": DAYS, "code": ["7"] * 1000 + CITIES[1000:]}
    pyarrow.parquet.write_table(pa.table(columns), tmp_path / "t.parquet")
    assert assert_same(tmp_path / "t.parquet").frame["code"].tolist() == columns["code"]


def test_the_sample_of_many_small_files_stays_small(tmp_path, monkeypatch):
    for i in range(30):
        (tmp_path / f"{i}.csv").write_text(HEADER + "".join(ROWS[:200]))
    sizes, settle = [], blocks._settle
    monkeypatch.setattr(
        blocks, "_settle", lambda rows, *more: sizes.append(len(rows.data_rows)) or settle(rows, *more)
    )
    assert len(read(tmp_path).frame) == 6000
    assert sizes == [pytest.approx(blocks.SAMPLE_BYTES / len(CLEAN) * N, rel=0.2)]


def test_a_workbook_is_one_block(workbook):
    (block,) = read_blocks(workbook(data=[["x", "n"], *zip(X, COUNTS, strict=True)]))
    assert block.frame["x"].tolist() == X


def test_parquet_bytes_that_stop_being_text(tmp_path):
    columns = {"raw": [b"a"] * (N - 1) + [b"\xff"], "x": X}
    pyarrow.parquet.write_table(pa.table(columns), tmp_path / "t.parquet")
    assert "column 'raw'" in first_error(tmp_path / "t.parquet")


@pytest.mark.skipif(sys.platform == "win32", reason="a hole in a file takes no disk elsewhere")
def test_the_size_limit_holds_for_a_whole_table_and_not_for_blocks(saved):
    path = saved("a,b\n" + "".join(f"{x},{x / 2}\n" for x in X) * 20)
    os.truncate(path, 4 * 2**30 + 1)
    with pytest.raises(DataError, match=r"more than 4 GiB.*--stream"):
        read(path)
    assert next(read_blocks(path)).frame["a"][:10].tolist() == X[:10]


@pytest.mark.parametrize("name", ["t.csv", "t.csv.gz", "t.parquet", "folder"])
def test_memory_needed_is_near_the_frame_s_size(tmp_path, name):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(12_000, 4)).round(3)).add_prefix("x")
    frame["city"] = CITIES * 8
    if name == "folder":
        (tmp_path / name).mkdir()
        for i in range(6):
            frame[i::6].to_csv(tmp_path / name / f"{i}.csv", index=False)
    else:
        (frame.to_parquet if name.endswith("parquet") else frame.to_csv)(tmp_path / name, index=False)
    assert memory_needed(tmp_path / name) == pytest.approx(frame.memory_usage().sum(), rel=0.1)


@settings(max_examples=500, derandomize=True, deadline=None)
@given(st.text('"",\n\na ', max_size=30), st.booleans(), st.integers(0, 30))
def test_rows_start_where_python_s_parser_starts_them(text, padded, end):
    lines = io.StringIO(text + "\n\0", newline="").readlines()
    reader = csv.reader(lines, skipinitialspace=padded)
    starts = [0, *(len("".join(lines[: reader.line_num])) for _ in reader)]
    end = min(end, len(text))
    found = chunking._RowScanner(b",", True, b"\n", padded).row_start(text.encode(), end)
    assert found == max(start for start in starts if start <= end)
