"""Damaged files give a message: no other error, and no crash in a parser's native code."""

import gzip
import io
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest
import scipy.io

from bpnn import DataError
from bpnn.tables import read, read_blocks


def test_seeded_mutations():
    command = [sys.executable, "-m", "tests.tables.fuzzing", "0", "70"]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert 15 < int(done.stdout.split()[0]) < 65  # some gave a table, and some did not


def test_a_mat_file_with_an_unknown_type_of_number(saved):
    scipy.io.savemat(file := io.BytesIO(), {"P": np.ones((3, 2))})
    doubles, unknown = (np.array([kind, 48], "<u4").tobytes() for kind in (9, 0x7F09))
    with pytest.raises(DataError, match="damaged MAT-file"):
        read(saved(file.getvalue().replace(doubles, unknown)))


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere the parser's memory has no limit")
def test_a_sheet_with_a_far_cell_that_it_does_not_declare(saved, workbook):
    with (
        zipfile.ZipFile(workbook(data=[[1, 2], [3, 4]])) as old,
        zipfile.ZipFile(file := io.BytesIO(), "w") as new,
    ):
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b'<c r="B2"', b'<c r="XFD1048576"'))
    with pytest.raises(DataError, match=r"is damaged|the limit"):
        read(saved(file.getvalue()))


def test_one_long_row_does_not_widen_the_others(saved):
    table = read(
        saved("a,b\n" + "1,2\n" * 70_000 + "3,4" + "," * 16_000 + "\n")
    )  # over the limit, if widened
    assert table.frame.sum().tolist() == [70_003, 140_004]


def test_a_line_without_an_end_is_refused_in_blocks(saved):
    path = saved(gzip.compress(b"a,b\n" + b"1.5,2.5\n" * 500 + b"1," * 40 * 2**20, 1))
    with pytest.raises(DataError, match="a line of over 64 MiB"):
        list(read_blocks(path))


def test_parquet_dates_that_no_calendar_has(tmp_path):
    days = pa.array([0, 2**63 - 1, -(2**62)], pa.timestamp("us"))
    pyarrow.parquet.write_table(pa.table({"day": days}), tmp_path / "t.parquet")
    table = read(tmp_path / "t.parquet")
    assert table.frame["day"].isna().tolist() == [False, True, True]
    assert "outside the years" in table.notes[0]
