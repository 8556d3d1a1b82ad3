import datetime
import gzip
import itertools
import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import scipy.io
import xlsxwriter

from bpnn import DataError, SettingError
from bpnn.tables import limits, read


def test_files_as_their_authors_saved_them(shared):
    folder = shared / "as-saved"
    for name, facts in json.loads((folder / "index.json").read_text("utf-8")).items():
        table = read(folder / name, sheet=facts.get("sheet"))
        table.check()
        assert (*table.frame.shape, table.has_header) == (facts["rows"], facts["columns"], facts["header"]), (
            name
        )
        column = table.column(str(facts["target"]))
        assert column == table.column(str(facts["target_position"])), name
        target = table.frame[column]
        assert target.count() == facts.get("rows_with_target", facts["rows"]), name
        if "target_mean" in facts:
            assert target.mean() == pytest.approx(facts["target_mean"], abs=1e-6), name
        else:
            assert list(next(target.value_counts().items())) == facts["commonest_class"], name


def test_clean_tables_read_as_pandas_reads_them(shared):
    paths = list((shared / "tables").glob("*.csv.gz"))
    assert paths
    for path in paths:
        table = read(path)
        expected = pd.read_csv(path, keep_default_na=False, na_values=[""])
        pd.testing.assert_frame_equal(table.frame, expected, check_dtype=False, rtol=1e-15, atol=0)
        assert table.notes == []


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "gbk"])
def test_chinese_text(saved, encoding):
    text = "温度,质量等级\n21.5,优\n19,轻度污染\n23,良\n25,严重污染\n"
    assert read(saved(text, encoding=encoding)).frame["质量等级"].tolist() == [
        "优",
        "轻度污染",
        "良",
        "严重污染",
    ]


@pytest.mark.parametrize(
    ("encoding", "labels"),
    [
        *((encoding, ["男", "女"]) for encoding in ("gbk", "utf-8", "utf-16")),
        ("gbk", ["合格", "不合格"]),
        ("gb18030", ["1号样本", "𠀀"]),
        ("utf-16", ["高", "Ø12"]),
        ("cp1252", ["Größe", "25 °C"]),
    ],
)
@pytest.mark.parametrize("plain_rows", [0, 2**16 // 8 - 1, 40_000])
def test_a_few_words_show_the_encoding_however_late_or_often_they_come(saved, encoding, labels, plain_rows):
    text = "x,c\n" + "1.25,ab\n" * plain_rows + "".join(f"1,{label}\n" for label in labels) * 500
    assert read(saved(text, encoding=encoding)).frame.c[plain_rows:].tolist() == labels * 500


LANGUAGES = {
    "cp1251": ("температура,качество", ["хорошо", "плохо"]),
    "koi8-r": ("Цена,Город", ["Москва", "Казань"]),
    "gbk": ("温度,质量等级", ["轻度污染", "优"]),
    "big5": ("溫度,品質等級", ["輕度污染", "優良"]),
    "shift_jis": ("温度,品質ランク", ["良い", "普通"]),
    "cp1252": ("température,prix €", ["été", "Besançon"]),
    "latin-1": ("débit,qualité", ["Zürich", "Köln"]),
    **dict.fromkeys(["utf-8", "utf-8-sig", "utf-16", "utf-16-le"], ("größe,город", ["北京", "Łódź"])),
}


@pytest.mark.parametrize("encoding", LANGUAGES)
def test_a_header_or_late_labels_show_the_encoding_among_numbers(saved, encoding):
    header, labels = LANGUAGES[encoding]
    numbers = "".join(f"{i / 7:.4f},{i}\n" for i in range(10_000))
    table = read(saved(f"{header}\n{numbers}", encoding=encoding))
    assert ",".join(table.frame) == header
    assert any("The text was read as" in note for note in table.notes) != encoding.startswith("utf-8")
    text = "x,c\n" + numbers + "".join(f"1.5,{label}\n" for label in labels) * 5
    assert read(saved(text, encoding=encoding), kinds={"c": "text"}).frame.c.tolist()[-2:] == labels


@pytest.mark.parametrize(
    ("encoding", "header", "labels"),
    [
        ("cp1252", "x,m²,c", ["a", "b"]),
        ("cp1252", "Größe,Temperatur °C,Stadt", ["München", "Köln"]),
        ("cp1252", "Feinstaub µg/m³,Preis €,Stadt", ["München", "Bonn"]),
        ("cp1252", "Temp (°C),PM10 (µg/m³),site", ["a", "b"]),
        ("cp1252", "Temp (°C),age,level", ["25 °C", "40 °C"]),
        ("cp1252", "Area (m²),Price (£),age", ["18–25", "26–35"]),
        ("cp1252", "nível,mês,cidade", ["Brasília", "Goiânia"]),
        ("cp1252", "År,Nedbør,by", ["Århus", "København"]),
        ("gbk", "x,销量,y", ["a", "b"]),
        ("gbk", "x,y,z", ["1号", "2号"]),
        ("gbk", "温度,流量,类别", ["好", "坏"]),
        ("cp1251", "x,вес,y", ["да", "нет"]),
    ],
)
def test_units_and_short_words_show_the_encoding_beside_a_column_of_names(saved, encoding, header, labels):
    names = map("".join, itertools.permutations("marine"))
    rows = "".join(f"{name},{i / 7:.2f},{i},{labels[i % 2]}\r\n" for i, name in enumerate(names))
    frame = read(saved(f"name,{header}\r\n{rows}", encoding=encoding)).frame
    assert ",".join(frame) == f"name,{header}"
    assert frame.iloc[:2, -1].tolist() == labels


WESTERN_WORDS = """Zürich Orléans Genève Málaga Córdoba Brasília Köln München Malmö Göteborg Besançon Århus
    Køge été Sí Não Nîmes groß élevé León Cádiz Montréal Québec café thé Bern"""


def test_any_two_western_labels_are_read_as_windows_1252(saved):
    for labels in itertools.combinations(WESTERN_WORDS.split(), 2):
        rows = "".join(f"{i},{labels[i % 2]}\n" for i in range(20))
        assert tuple(read(saved(f"a,c\n{rows}", encoding="cp1252")).frame.c[:2]) == labels


@pytest.mark.parametrize("name", ["R²", "é", "£", "µg/m³", "área"])
def test_a_lone_western_header_is_read_as_windows_1252(saved, name):
    assert list(read(saved(f"{name},y\n1,2\n3,5\n", encoding="cp1252")).frame) == [name, "y"]


@pytest.mark.parametrize(("likely", "label"), [("cp1250", "Łódź"), ("euc-kr", "서울"), ("utf-32", "Год")])
def test_a_likely_encoding_yields_only_to_utf8_and_utf16(saved, likely, label):
    for encoding in (likely, "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"):
        path = saved(f"x,c\n1.5,{label}\n2.5,other\n", encoding=encoding)
        assert read(path, likely_encoding=likely).frame.c[0] == label


def test_a_named_encoding_overrules_a_likely_one(saved):
    path = saved("x,c\n1,Год\n", encoding="cp1251")
    assert read(path, encoding="cp1251", likely_encoding="cp1250").frame.c[0] == "Год"


@pytest.mark.parametrize("name", ["MZ é", "ID3°", "é charset=koi8-r", "é <meta charset=gbk>", "µ" * 99, "😀"])
def test_valid_utf8_is_never_taken_for_anything_else(saved, name):
    assert list(read(saved(f"{name},y\n1,2\n3,5\n")).frame) == [name, "y"]


def test_a_stray_zero_byte_does_not_hide_late_utf8(saved):
    assert read(saved("a,b\n1,x\0\n" + "1,y\n" * 30_000 + "2,é\n")).frame.b.iloc[-1] == "é"


def test_an_encoding_that_is_not_guessed_gets_a_note_and_can_be_settled(saved):
    path = saved("x,c\n1,Łódź\n1,Gdańsk\n", encoding="cp1250")
    assert read(path).notes[0].startswith("The text was read as")
    assert read(path, encoding="cp1250").frame.c.tolist() == ["Łódź", "Gdańsk"]


def test_encoding_can_be_named(saved):
    path = saved("город,x\nМосква,1\n", encoding="cp1251")
    assert read(path, encoding="cp1251").frame["город"][0] == "Москва"
    with pytest.raises(DataError, match=r"row 1: the text is not utf-8.*--encoding"):
        read(path, encoding="utf-8")
    with pytest.raises(SettingError, match="not an encoding"):
        read(path, encoding="russian")


def test_workbook_cells(workbook):
    day = datetime.datetime(2024, 2, 1)
    rows = [
        ["Title"],
        [],
        [None, "day", "x", "ok", "typed", "code"],
        [None, day, 1.234, True, "1,5", 7],
        [None, day, 2.125, False, "2,5", 8],
    ]
    table = read(workbook(data=rows, empty=[]), kinds={"code": "text"})
    assert table.frame.iloc[0].tolist() == [pd.Timestamp(day), 1.234, "True", 1.5, "7"]
    assert table.where(1, "x").endswith("sheet 'data', row 5, column 3 ('x')")


@pytest.mark.parametrize(
    ("typed", "value"), [("n/a", -1), ("bad", -1), ("2,5", 2.5), ("5%", 0.05), ("500 g", -1)]
)
def test_a_stored_number_is_never_respelled_by_the_text_near_it(workbook, typed, value):
    path = workbook(data=[["a", "b"], [1.234, "2,5"], [2.125, "3,5"], [typed, "1,5"]])
    assert read(path).frame.a.fillna(-1).tolist() == [1.234, 2.125, value]


def test_a_cell_merged_down_a_column_holds_for_its_rows(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        sheet = book.add_worksheet()
        for cells, text in {"A1:A2": "batch", "B1:C1": "measured", "A3:A4": "one", "A5:A6": "two"}.items():
            sheet.merge_range(cells, text)
        sheet.write_column("B2", ["x", 1, 2, 3, 5])
        sheet.write_column("C2", ["y", 4, 1, 7, 2])
    table = read(tmp_path / "a.xlsx")
    assert table.frame.to_dict("list") == {
        "batch": ["one", "one", "two", "two"],
        "x": [1, 2, 3, 5],
        "y": [4, 1, 7, 2],
    }
    assert "merged cell in column 1" in table.notes[0]


def test_a_formula_error_is_a_named_gap(tmp_path):

    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        sheet = book.add_worksheet()
        for i, row in enumerate([["a", "b"], [1, 2], [3]]):
            sheet.write_row(i, 0, row)
        sheet.write_formula(2, 1, "=1/0", None, "#DIV/0!")
    assert read(tmp_path / "a.xlsx").notes == ["Column 2 ('b'): '#DIV/0!' marks a gap in row 3."]


def test_choosing_a_sheet(workbook, saved):
    path = workbook(train=[["a"], [1]], test=[["a"], [2]])
    with pytest.raises(DataError, match=r"2 filled sheets: 'train' .*'test' .*--sheet"):
        read(path)
    assert [read(path, sheet=sheet).frame.a[0] for sheet in ("train", "TEST", "2")] == [1, 2, 2]
    with pytest.raises(DataError, match="Did you mean 'train'"):
        read(path, sheet="trian")
    with pytest.raises(SettingError, match="not a workbook"):
        read(saved("a\n1\n"), sheet="train")
    table = read(workbook(about=[["Measured in May."]], data=[["a", "b"], [1, 2]]))
    assert table.notes == ["Read sheet 'data', and skipped 'about': only lines of text."]


def test_parquet(tmp_path):
    frame = pd.DataFrame(
        {
            "x": np.array([0.5, np.nan], np.float32),
            "n": np.array([1, 2], np.uint8),
            "ok": [True, False],
            "grade": pd.Categorical(["01", "02"]),
            "when": pd.to_datetime(["2024-01-31 10:00", "2024-06-01 10:00"]).tz_localize("Asia/Tokyo"),
            "nested": [[1], [2]],
        },
        index=[7, 3],
    )
    frame.to_parquet(tmp_path / "a.parquet")
    table = read(tmp_path / "a.parquet")
    assert table.frame.iloc[0].tolist() == [0.5, 1, "True", "01", pd.Timestamp("2024-01-31 10:00")]
    assert any("Skipped column 'nested'" in note for note in table.notes)


@pytest.mark.parametrize("index", [pd.Index([7, 9], name="index"), pd.date_range("2024", periods=2)])
def test_a_parquet_index_comes_first_and_lengths_of_time_are_seconds(tmp_path, index):
    pd.DataFrame({"t": pd.to_timedelta([1.5, 60], "s")}, index).to_parquet(tmp_path / "a.parquet")
    assert list(read(tmp_path / "a.parquet").frame.to_dict("list").items()) == [
        ("index", list(index)),
        ("t", [1.5, 60]),
    ]


X = np.arange(12.0).reshape(6, 2) + 0.5
WIDE = np.arange(54.0).reshape(6, 9)
Y = np.arange(6.0).reshape(6, 1) ** 2


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({"data": X}, X),
        ({"data": X.T}, X),
        ({"T": Y.T, "P": X.T, "rate": 0.1}, np.hstack([X, Y])),
        ({"spectra": WIDE, "octane": Y}, np.hstack([WIDE, Y])),
        ({"P": X.T, "T": Y.T, "P_test": X[:3].T}, np.hstack([X, Y])),
        ({"x_train": X, "x_test": -X, "y_train": Y, "y_test": -Y}, np.hstack([X, Y])),
        ({"spectra": WIDE, "wavelengths": WIDE[:1], "y": Y}, np.hstack([WIDE, Y])),
        ({"tensile_test": X, "strength": Y, "labels": np.array(["a", "b"], object)}, np.hstack([X, Y])),
        ({"s": {"inputs": X, "targets": Y}}, np.hstack([X, Y])),
    ],
)
def test_matlab_samples_are_found_in_rows_or_columns(tmp_path, variables, expected):
    scipy.io.savemat(tmp_path / "a.mat", variables)
    np.testing.assert_array_equal(read(tmp_path / "a.mat").frame, expected)


def test_matlab_labels_chosen_variables_and_few_new_samples(tmp_path):
    path = tmp_path / "a.mat"
    scipy.io.savemat(path, {"species": np.array([[s] for s in "aabbcc"], object), "meas": X, "other": X[:3]})
    table = read(path)
    assert table.frame.iloc[5].to_dict() == {"meas_1": 10.5, "meas_2": 11.5, "species": "c"}
    assert "other" in table.notes[0]
    np.testing.assert_array_equal(read(path, sheet="other").frame, X[:3])
    for new in (WIDE[:2], WIDE[:2].T):
        scipy.io.savemat(path, {"x": new})
        kinds = dict.fromkeys([*(f"x_{j + 1}" for j in range(9)), "y"], "number")
        np.testing.assert_array_equal(read(path, kinds=kinds).frame, WIDE[:2])


def test_arff(saved):
    text = (
        "% comment\n@RELATION r\n@attribute 'flow rate' real\n@attribute note string\n"
        "@attribute y {0,1}\n@data\n"
        "1.5, 'it\\'s, so', 1\n% comment\n?,\"好\",0\n{0 3, 1 x}\n"
    )
    table = read(saved(text, "a.arff"))
    assert table.frame.fillna(-1).to_dict("list") == {
        "flow rate": [1.5, -1, 3],
        "note": ["it's, so", "好", "x"],
        "y": ["1", "0", "0"],
    }
    assert table.where(1, "y").endswith("row 9, column 3 ('y')")
    with pytest.raises(DataError, match="row 11 has 2 cells for 3 attributes"):
        read(saved(text + "1,2\n", "a.arff"))


@pytest.mark.parametrize("row", ["2,'5 %' % a remark", "2,'5 %',{0.5}", "2 '5 %'", "2,'5 %',"])
def test_what_weka_allows_in_a_row(saved, row):
    text = f"@relation r\n@attribute x real\n@attribute y string\n@data\n{row}\n"
    assert read(saved(text)).frame.to_dict("list") == {"x": [2], "y": ["5 %"]}


def test_a_cut_off_file_gets_a_message(tmp_path, saved, workbook):
    scipy.io.savemat(tmp_path / "a.mat", {"x": X})
    pd.DataFrame({"x": X[:, 0]}).to_parquet(tmp_path / "a.parquet")
    packed = saved(gzip.compress(b"a,b\n1,2\n" * 50), "a.csv.gz")
    for path in (tmp_path / "a.mat", tmp_path / "a.parquet", workbook(a=[[1]]), packed):
        with pytest.raises(DataError, match="damaged"):
            read(saved(path.read_bytes()[:-20], path.name))


def test_paths_that_are_not_files(saved, tmp_path):
    saved("a\n1\n", "table.csv")
    with pytest.raises(DataError, match=r"does not exist. Did you mean 'table.csv'"):
        read(tmp_path / "tabel.csv")
    with pytest.raises(DataError, match="Cannot read"):
        read(tmp_path / "table.csv" / "inside.csv")


def test_limits(saved, tmp_path, monkeypatch):

    with pytest.raises(DataError, match="the limit is 50,000"):
        read(saved("1," * 60_000))
    with xlsxwriter.Workbook(tmp_path / "far.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write("A1", 1)
        sheet.write("XFD1048576", 1)
    with pytest.raises(DataError, match="stray cells"):
        read(tmp_path / "far.xlsx")
    monkeypatch.setattr(limits, "MAX_BYTES", 1000)
    monkeypatch.setattr("bpnn.tables.formats.decoding._GZIP_BYTES", 128)
    for content in (b"1,2\n" * 251, gzip.compress(b"1,2\n" * 251)):
        with pytest.raises(DataError, match="which is the limit"):
            read(saved(content))
    assert len(read(saved(gzip.compress(b"1,2\n" * 250))).frame) == 250


def test_a_csv_needs_no_other_format_s_library(saved):
    code = f"import sys, bpnn; bpnn.read_table({str(saved('a,b' + chr(10) + '1,2'))!r}); print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout.split()
    assert "pyarrow" in loaded
    assert not {"sklearn", "scipy", "python_calamine", "xlsxwriter"} & set(loaded)
