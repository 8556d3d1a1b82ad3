import gzip

import pandas as pd
import pytest

from bpnn import DataError
from bpnn.tables import read, read_blocks


@pytest.fixture
def folder(tmp_path):
    def save(files):
        for name, content in files.items():
            path = tmp_path / "data" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / "data"

    return save


def test_files_are_joined_in_the_order_of_their_names(folder):
    path = folder(
        {
            "part-10.csv": "Export\n\nY,x\nb,3.5\na,oops\n",
            "part-2.csv.gz": gzip.compress(b"x,y\n1,a\n2,b\n"),
            "part-3.csv": "x,y\n",
            "part-4.csv": "",
            "sub/more.csv": "x,y\n4,a\n5,b\n",
            "_SUCCESS": "done",
            ".part-2.csv.crc": b"\0\1",
            "_temporary/0.csv": "x,y\n9,z\n",
            "README.txt": "About the data",
            "model.bpnn": b"\0",
        }
    )
    table = read(path)
    assert table.frame.fillna(0).to_dict("list") == {"x": [1, 2, 3.5, 0, 4, 5], "y": list("abbaab")}
    assert table.notes == [
        "Skipped 'README.txt', 'model.bpnn': not named like a table.",
        "part-3.csv: Skipped, having no rows of data.",
        "part-10.csv: Skipped row 1 above the table ('Export').",
        "Column 1 ('x'): read as a gap, not being a number: 'oops' in row 5 of part-10.csv.",
    ]
    assert table.where(2, "x") == f"{path / 'part-10.csv'}, row 4, column 2 ('x')"
    assert table.originals()[0].to_pylist() == ["1", "2", "3.5", "oops", "4", "5"]
    pd.testing.assert_frame_equal(pd.concat(block.frame for block in read_blocks(path)), table.frame)


def test_one_file_settles_the_spellings_of_another(folder):
    files = {
        "a.csv": "day;x\n01/02/2024;1,234\n02/02/2024;2\n",
        "b.csv": "day;x\n13/02/2024;1,5\n14/02/2024;3\n",
    }
    frame = read(folder(files)).frame
    assert frame["day"].dt.day.tolist() == [1, 2, 13, 14]
    assert frame["x"].tolist() == [1.234, 2, 1.5, 3]


def test_each_file_may_end_in_totals(folder):
    text = "x,n\n1.5,11\n2.5,35\n4.25,20\n3,15\n0.5,40\n11.75,121\n"
    table = read(folder({"a.csv": text, "b.csv": text}))
    assert table.frame["n"].tolist() == [11, 35, 20, 15, 40] * 2
    assert table.notes == ["a.csv, b.csv: Skipped row 7: it holds the sums of the rows above."]


def test_keys_in_folder_names_become_the_first_columns(tmp_path):
    frame = pd.DataFrame(
        {
            "year": [2023, 2023, 2024, 2024],
            "site": ["a/b", "a/b", "São Paulo", None],
            "y": [0.5, 1.5, 2.5, 3.5],
        }
    )
    frame.to_parquet(tmp_path / "data", partition_cols=["year", "site"], index=False)
    pd.testing.assert_frame_equal(read(tmp_path / "data").frame, frame)


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ("x,z\n1,2\n", r"b.csv does not have the columns of .*a.csv: it lacks 'y' and adds 'z'"),
        ("1,2\n3,4\n", "b.csv .* has no row of names"),
        ("x;y\n1;2\n", "b.csv is text separated by ';', but .*a.csv is text separated by ','"),
        ("x,y\n1,2\n1,2,3\n", "b.csv, row 3 has too many cells"),
    ],
)
def test_a_file_that_differs_is_named(folder, second, message):
    with pytest.raises(DataError, match=message):
        read(folder({"a.csv": "x,y\n1,2\n", "b.csv": second}))


def test_a_folder_without_tables(folder):
    with pytest.raises(DataError, match="holds no tables"):
        read(folder({"_SUCCESS": ""}))
    with pytest.raises(DataError, match="no rows of data"):
        read(folder({"a.csv": "x,y\n"}))


def test_a_link_back_is_followed_once(folder):
    path = folder({"a.csv": "x,y\n1,2\n"})
    (path / "again").symlink_to(path)
    assert len(read(path).frame) == 1
