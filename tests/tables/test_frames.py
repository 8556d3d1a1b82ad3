"""A DataFrame is typed as a file is, and the same instants give the same values from any source."""

import numpy as np
import pandas as pd
import pytest

from bpnn import DataError
from bpnn.tables import parse_frame, read, read_blocks, rows_in_words

ORDINARY = """size,when,city,ok,count,share,date
1.5,13/01/2024,Paris,True,1,5%,20240101
?,02/02/2024,paris,False,2,7.5%,20240102
2.5,03/02/2024,Paris ,True,,1%,20240103
3,,Oslo,True,4,2%,20240104
4,05/02/2024,Paris,False,5,3%,20240105
"""


@pytest.mark.parametrize("options", [{}, {"dtype": object}, {"dtype_backend": "pyarrow"}])
def test_a_frame_is_typed_as_its_file_is(tmp_path, options):
    (path := tmp_path / "t.csv").write_text(ORDINARY)
    table, expected = parse_frame(pd.read_csv(path, **options)), read(path)
    pd.testing.assert_frame_equal(table.frame, expected.frame)
    assert table.kinds == expected.kinds
    assert "Column 'size': '?' marks a gap in row 1." in table.notes


def test_stored_types_and_mixed_objects():
    frame = pd.DataFrame(
        {
            "two\nlines": np.array([1, 2, 3], np.uint8),
            "code": pd.Categorical([1, None, 2]),
            "band": pd.cut([1, 2, 3], [0, 2, 4]),
            "mixed": [np.float64(1.234), "2,5", None],
            "lag": pd.to_timedelta([1, 2, 90], unit="s"),
            "maybe": pd.array([1, None, 3], "Int64"),
            "sparse": pd.arrays.SparseArray([0.0, 0.5, 0.0]),
        }
    )
    table = parse_frame(frame)
    assert table.frame.fillna({"code": "", "mixed": -1, "maybe": -1}).to_dict("list") == {
        "two\nlines": [1, 2, 3],
        "code": ["1", "", "2"],
        "band": ["(0, 2]", "(0, 2]", "(2, 4]"],
        "mixed": [1.234, 2.5, -1],
        "lag": [1, 2, 90],
        "maybe": [1, -1, 3],
        "sparse": [0, 0.5, 0],
    }
    assert table.originals()[3].to_pylist() == ["1.234", "2,5", None]


def test_no_row_is_taken_for_a_title_or_a_total():
    frame = pd.DataFrame({"a": ["a", None, "x", "Total"], "b": [1, None, 2, 3]}, index=list("wxyz"))
    table = parse_frame(frame, header=False)
    pd.testing.assert_frame_equal(table.frame, frame.reset_index(drop=True))
    assert (table.where(3, "b"), table.has_header) == ("X, row 3, column 'b'", False)


def test_rows_are_named_by_their_integer_labels():
    frame = pd.DataFrame({"v": ["1.5", "2.5", "3.5", "a", "b", "c"]}, index=[9, 8, 7, 40, 41, 3])
    table = parse_frame(frame, name="new rows")
    assert rows_in_words(table.numbered(np.arange(6) > 2)[0]) == "rows 40-41, 3"
    with pytest.raises(DataError, match="new rows, row 40, column 'v': 'a' is not a number"):
        table.check()


def test_a_frame_without_rows():
    types = {"n": "float64", "t": "str", "o": object, "c": "category", "d": "datetime64[ns, UTC]"}
    frame = pd.DataFrame({name: pd.Series([], dtype=dtype) for name, dtype in types.items()})
    table = parse_frame(frame, kinds={"t": "text", "o": "date"})
    assert table.frame.shape == (0, 5)
    assert list(table.kinds.values()) == ["number", "text", "date", "text", "date"]
    assert [len(cells) for cells in table.originals()] == [0] * 5


def test_a_frame_is_read_as_an_earlier_file_was():
    frame = pd.DataFrame({"3": ["1,234"], "d": ["01/02/2024"], "c": ["PARIS"]})
    table = parse_frame(frame, formats={"3": ",;", "d": "dmy", "1": ".,"}, labels={"c": ["Paris"]})
    assert table.frame.iloc[0].tolist() == [1.234, pd.Timestamp("2024-02-01"), "Paris"]


@pytest.mark.parametrize("own", ["UTC", "-03:30", "Europe/Paris"])
@pytest.mark.parametrize("wanted", ["Asia/Shanghai", "+08:00"])
def test_the_same_instants_give_the_same_values(tmp_path, own, wanted):
    clock = pd.Series(pd.to_datetime(["2024-01-01 07:00", None, "2044-07-01 12:30"]).as_unit("us"))
    frame = pd.DataFrame({"t": clock.dt.tz_localize(wanted).dt.tz_convert(own), "y": [1, 2, 4]})
    frame.to_csv(tmp_path / "t.csv", index=False)
    frame.to_parquet(tmp_path / "t.parquet")
    for load, is_stored in (
        (lambda **options: read(tmp_path / "t.csv", **options), False),
        (lambda **options: next(read_blocks(tmp_path / "t.parquet", **options)), True),
        (lambda **options: parse_frame(frame, **options), True),
    ):
        table = load(zones={"t": wanted})
        pd.testing.assert_series_equal(table.frame["t"], clock, check_names=False)
        assert table.zones == {"t": wanted}
        assert f"converted to {wanted}" in table.notes[0]
        table = load()
        assert any("without their offsets" in note for note in table.notes) == table.path.is_file()
        pd.testing.assert_series_equal(table.frame["t"], frame["t"].dt.tz_localize(None))
        assert table.zones == ({"t": own} if is_stored or own != "Europe/Paris" else {})


def test_times_without_an_offset_stay():
    frame = pd.DataFrame({"t": ["2024-01-01T10:00:00Z", "2024-01-01 10:00", "2024-01-01 10:00 +0100"]})
    table = parse_frame(frame, zones={"t": "+02:00"})
    assert (table.frame["t"].dt.hour.tolist(), table.zones) == ([12, 10, 11], {})
    assert parse_frame(frame[:1]).zones == {"t": "UTC"}
    assert "without their offsets" in parse_frame(frame[:1]).notes[0]
    assert parse_frame(frame[1:2]).notes == []
    with pytest.raises(DataError, match="'Mars' is not a time zone"):
        parse_frame(frame, zones={"t": "Mars"})
