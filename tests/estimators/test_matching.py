"""The same model gives the same answer from any caller: it matches names, levels, types and zones."""

import datetime as dt
import warnings
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bpnn
from bpnn import Classifier, DataError, DataWarning, Regressor

pytestmark = pytest.mark.filterwarnings("error")
QUICK = {"hidden_layer_sizes": 4, "solver": "lbfgs", "epochs": 60, "random_state": 0}
RNG = np.random.default_rng(0)
CITIES = pd.DataFrame({"floor area": RNG.uniform(0, 5, 90).round(4), "city": ["Paris", "Lyon", "Nice"] * 30})
RENT = (CITIES["floor area"] + 20 * (CITIES.city == "Paris")).rename("rent")


@pytest.fixture(scope="module")
def model():
    return Regressor(**QUICK).fit(CITIES, RENT)


def warned(call, *arguments):
    """Return the call's result and the text of its one warning, which must point at this file."""
    with pytest.warns(DataWarning) as record:
        result = call(*arguments)
    assert [each.filename for each in record] == [__file__]
    return result, str(record[0].message)


def from_command(run, model, frame):
    model.save("m.bpnn")
    frame.to_csv("new.csv", index=False)
    printed = run.json("predict", "m.bpnn", "new.csv")
    return next(iter(printed["predictions"].values())), printed["notes"]


def test_levels_are_matched_and_what_is_new_is_told_once(run, model):
    new = pd.DataFrame(
        {"floor area": [2, 2, 2, 2, None, 2], "city": ["Paris", "paris", "Paris ", "Rome", "Nice", "?"]}
    )
    found, message = warned(model.predict, new)
    assert found[:3] == pytest.approx([22] * 3, abs=0.3) and found[0] == found[1] == found[2]
    for words in ("'paris' was read as 'Paris'", "average level for 'Rome'", "in row 3", "the gap in row 4"):
        assert words in message
    expected, notes = from_command(run, model, new)
    np.testing.assert_array_equal(found, expected)
    assert warned(model.predict, "new.csv") == (pytest.approx(expected), "\n".join(notes))
    assert "Rome" in warned(model.predict_interval, new)[1] and "Rome" in warned(model.score, new, found)[1]


@settings(max_examples=25)
@given(st.data())
def test_any_spelling_order_and_container_gives_the_same_answer(model, data):
    spell = st.sampled_from([str, str.upper, str.lower, " {} ".format])
    rows = CITIES.iloc[data.draw(st.lists(st.integers(0, 89), min_size=1, max_size=5))]
    new = rows.assign(city=[data.draw(spell)(city) for city in rows.city], other=1)
    new = new.astype({"floor area": data.draw(st.sampled_from([float, str, object, "Float64"]))})
    new = new.astype({"city": data.draw(st.sampled_from([str, object, "category"]))})
    new = new[data.draw(st.permutations(list(new)))].rename(columns=data.draw(spell))
    forms = [new, new.to_dict("list"), new.to_dict("records"), [row for _, row in new.iterrows()]]
    with warnings.catch_warnings(action="ignore", category=DataWarning):
        np.testing.assert_array_equal(model.predict(data.draw(st.sampled_from(forms))), model.predict(rows))


def test_one_row_may_be_a_dict_or_a_series(model):
    for row in ({"city": "Paris", "floor_area": 2}, pd.Series({"city": "Paris", "floor area": 2})):
        assert model.predict(row) == pytest.approx([22], abs=0.3)
    with pytest.raises(DataError, match="no column 'city'"):
        model.predict({"floor area": 2})
    with pytest.raises(DataError, match="Reshape"):
        model.predict(CITIES["floor area"][:2])
    alone = Regressor(**QUICK).fit(CITIES[["floor area"]], RENT)
    assert len(alone.predict(CITIES["floor area"])) == 90 and len(alone.predict([{"floor area": 1}] * 2)) == 2


def test_codes_that_have_become_numbers_are_still_their_levels(run):
    X = pd.DataFrame({"code": ["01", "02", "A3"] * 20})
    model, _ = warned(Regressor(**QUICK).fit, X, [0.0, 2.0, 8.0] * 20)
    expected, _ = from_command(run, model, X[:2])
    assert expected == pytest.approx([0, 2], abs=0.1)
    for new in (bpnn.read_table("new.csv"), pd.DataFrame({"code": [1.0, 2.0]}), {"code": ["1", "2"]}):
        assert warned(model.predict, new)[0].tolist() == expected
    both, _ = warned(Regressor(**QUICK).fit, X.replace("02", "1"), [0.0, 2.0, 8.0] * 20)
    with pytest.raises(DataError, match="cannot tell the levels '01', '1' apart"):
        both.predict({"code": 1})


DAYS = pd.Series(pd.date_range("2023-01-01", periods=120))


@pytest.mark.parametrize(
    ("cells", "words"),
    [
        (pd.Series(np.arange(120) / 4).astype(str).replace("9.5", "?"), "'?' marks a gap"),
        (pd.Series(np.arange(120)).astype(str).replace("38", "n/a"), "marks a gap"),
        (pd.Series([*range(38), "?", *range(39, 120)]), "marks a gap"),
        (DAYS.dt.strftime("%d/%m/%Y"), "day first"),
        (pd.Series(np.arange(120) / 4).astype(str).str.replace(".", ","), "decimal mark"),
    ],
)
def test_text_is_typed_as_a_file_is(run, cells, words):
    X, y = cells.to_frame("x"), np.arange(120.0)
    model, message = warned(Regressor(**QUICK).fit, X[::2], y[::2])
    assert words in message and "'x'" in message
    with warnings.catch_warnings(action="ignore", category=DataWarning):
        assert model.score(X[1::2], y[1::2]) > 0.99
        # Alone, 02/01/2023 could be either way round.
        assert model.predict(X[1:2]) == pytest.approx([1], abs=3) and len(model.predict(X[38:39])) == 1
        np.testing.assert_allclose(model.predict(X[1::2]), from_command(run, model, X[1::2])[0])


def test_a_fit_tells_of_the_columns_that_it_leaves_out():
    X = CITIES.assign(
        planet=3, name=[f"flat {n}" for n in range(90)], city=CITIES.city.mask(CITIES.index == 0, "PARIS")
    )
    model, message = warned(Regressor(**QUICK).fit, X, RENT)
    assert all(
        words in message for words in ("'planet': constant", "'name': no value repeats", "'PARIS' was read")
    )
    assert model.score(CITIES, RENT) > 0.99


@pytest.mark.parametrize("trained_on", ["frame", "csv", "parquet"])
def test_the_same_instants_give_the_same_answer_in_any_zone(run, trained_on):
    times = pd.Series(pd.date_range("2024-01-01", periods=200, freq="70min", tz="Asia/Shanghai"))
    X, y = times.to_frame("when"), np.sin(2 * np.pi * times.dt.hour / 24)
    if trained_on == "frame":
        model = Regressor(**QUICK).fit(X, y)
    else:
        getattr(X.assign(y=y), f"to_{trained_on}")(f"t.{trained_on}", index=False)
        model = bpnn.train(f"t.{trained_on}", hidden=4, solver="lbfgs", test_fraction=0).model
    utc = X.assign(when=times.dt.tz_convert("UTC"))
    utc.to_parquet("new.parquet")
    expected = from_command(run, model, utc)[0]
    assert np.corrcoef(expected, y)[0, 1] > 0.98
    with warnings.catch_warnings(action="ignore", category=DataWarning):
        for new in (
            X,
            utc,
            utc.astype(str),
            utc.astype(object),
            "new.parquet",
            times.dt.tz_localize(None).to_frame("when"),
        ):
            np.testing.assert_array_equal(bpnn.load("m.bpnn").predict(new), expected)


NUMBERS = RNG.normal(size=(60, 2))
Y = NUMBERS @ [1, -3]


@pytest.mark.parametrize(
    "labels",
    [[400, 410], [0, 1], [1, 0], [1.5, 2.0], [("a", 1), ("a", 2)], ["in\nmm", "b"], DAYS[:2].tolist()],
    ids=str,
)
def test_columns_are_matched_by_labels_of_any_type(tmp_path, labels):
    X = pd.DataFrame(NUMBERS, columns=pd.Index(labels))
    Regressor(**QUICK).fit(X, Y).save(tmp_path / "m.bpnn")
    model = bpnn.load(tmp_path / "m.bpnn")
    assert model.score(X, Y) == model.score(X.iloc[:, ::-1], Y) == model.score(NUMBERS, Y) > 0.99
    np.testing.assert_allclose(model.predict([X.iloc[3, ::-1]]), model.predict(X[3:4]))


def test_other_labels_are_refused_and_a_match_by_position_is_told():
    model = Regressor(**QUICK).fit(pd.DataFrame(NUMBERS, columns=[400, 410]), Y)
    with pytest.raises(DataError, match="no column '410'"):
        model.predict(pd.DataFrame(NUMBERS, columns=[400, 420]))
    assert "by position" in warned(model.predict, pd.DataFrame(NUMBERS))[1]
    unnamed = Regressor(**QUICK).fit(NUMBERS, Y)
    assert "by position" in warned(unnamed.predict, pd.DataFrame(NUMBERS, columns=["b", "a"]))[1]
    with pytest.raises(DataError, match="3 features"):
        unnamed.predict(pd.DataFrame(NUMBERS).reindex(columns=range(3)))


def test_a_header_with_a_line_break_takes_the_frame_that_it_came_from(run):
    frame = pd.DataFrame(NUMBERS, columns=["length\n(mm)", "b"]).assign(y=Y)
    frame.to_csv("t.csv", index=False)
    run.ok("train", "t.csv", "--hidden", 4, "--solver", "lbfgs", "--test-fraction", 0)
    assert bpnn.load("t.bpnn").score(frame, frame.y) > 0.99


def test_a_model_of_a_file_without_a_header_takes_its_frames(run):
    np.savetxt("t.csv", np.column_stack([NUMBERS[:, 0], Y, NUMBERS[:, 1]]), delimiter=",")
    model = bpnn.train("t.csv", 2, hidden=4, solver="lbfgs", test_fraction=0).model
    with warnings.catch_warnings(action="ignore", category=DataWarning):
        ours, theirs = bpnn.read_table("t.csv"), pd.read_csv("t.csv", header=None)
        for new in (ours, ours[["3", "1"]], theirs, theirs[[2, 0, 1]], theirs[[0, 2]], NUMBERS, "t.csv"):
            assert model.score(new, Y) > 0.99


@pytest.mark.parametrize("labels", [["up", "down"], [7, 3], [0, 1]], ids=str)
def test_the_columns_of_y_are_matched_by_label(labels):
    y = pd.DataFrame(np.column_stack([Y, -Y]), columns=labels)
    model = Regressor(**QUICK).fit(NUMBERS, y)
    assert (
        model.score(NUMBERS, y)
        == model.score(NUMBERS, y.iloc[:, ::-1])
        == model.score(NUMBERS, y.to_numpy())
        > 0.99
    )
    if labels != [0, 1]:
        with pytest.raises(DataError, match="no column"):
            model.score(NUMBERS, y.set_axis([labels[1], "other"], axis="columns"))


def test_rows_with_the_same_index_are_paired_by_it_or_refused():
    X, y = pd.DataFrame(NUMBERS, index=range(100, 160)), pd.Series(Y, index=range(100, 160))
    weight = 1.0 + (y > 0)
    expected = Regressor(**QUICK).fit(X, y, weight, X_val=X, y_val=y)
    model = Regressor(**QUICK).fit(X, y.sort_values(), weight[::-1], X_val=X, y_val=y[::-1])
    assert model.score(X, y[::-1], weight.sort_values()) == expected.score(X, y, weight) > 0.99
    X, y = X.reset_index(drop=True), y.reset_index(drop=True)
    for call in (model.fit, model.score):  # either may have been reset after a shuffle
        with pytest.raises(DataError, match=r"different orders.*y.loc\[X.index\].*y.to_numpy"):
            call(X, y.sort_values())


@pytest.mark.parametrize(
    "labels",
    [
        pd.cut([1, 50], [0, 2, 10, 99]),
        pd.cut(DAYS[[0, 99]], 2).array,
        [b"cold", b"hot"],
        np.array([b"cold", b"hot"]),
        [1, "many"],
        [Decimal("1"), Decimal("2")],
        [dt.date(2024, 1, 1), dt.date(2024, 1, 2)],
        [dt.time(6), dt.time(18)],
        pd.to_timedelta([2, 10], "D"),
        pd.period_range("2024-01", periods=2, freq="M"),
        DAYS[:2].dt.tz_localize("Europe/Paris").array,
        [2**63 + 1, 2**63 + 2],
        pd.Categorical([10, 2]),
    ],
    ids=lambda labels: type(labels[0]).__name__,
)
def test_class_labels_keep_their_value_and_type(tmp_path, labels):
    X, y = np.arange(40.0)[:, None], pd.Series(labels).repeat(20).reset_index(drop=True)
    model = Classifier(**QUICK, class_weight={labels[0]: 2}).fit(X, y)
    model.save(tmp_path / "m.bpnn")
    for each in (model, bpnn.load(tmp_path / "m.bpnn")):
        found = pd.Series(each.predict(X)).tolist()
        assert found == y.tolist() and [*map(type, found)] == [*map(type, y.tolist())]
        assert each.score(X, y) == 1 and each.get_params() == model.get_params()


def test_labels_that_a_file_cannot_hold_are_refused_by_save(tmp_path):
    model = Classifier(**QUICK).fit(NUMBERS, pd.Series([("a", 1), ("b", 2)] * 30))
    assert set(model.predict(NUMBERS)) <= {("a", 1), ("b", 2)}
    with pytest.raises(DataError, match="tuple"):
        model.save(tmp_path / "m.bpnn")
    assert not list(tmp_path.iterdir())


def test_a_number_and_its_text_are_one_class():
    X, y = np.arange(40.0)[:, None], [1, "1"] * 10 + [2, "2"] * 10
    model = Classifier(**QUICK).fit(X, y)
    assert model.classes_.tolist() == [1, 2] and model.score(X, y) == 1


def test_score_reads_labels_as_evaluate_does():
    X, y = np.arange(40.0)[:, None], np.repeat(["cold", "warm"], 20)
    found, message = warned(Classifier(**QUICK).fit(X, y).score, X, ["mild", *np.char.upper(y[1:])])
    assert found == 39 / 40 and "no class 'mild'" in message


def test_arrow_columns_and_named_tuples_are_rows_like_any_other(model):
    expected, rows = model.predict(CITIES), CITIES.rename(columns={"floor area": "floor_area"})
    for X in (
        CITIES.convert_dtypes(dtype_backend="pyarrow"),
        list(rows.iloc[:, ::-1].itertuples(index=False)),
    ):
        np.testing.assert_allclose(model.predict(X), expected)


def test_a_target_with_a_flat_index_is_paired_by_position_with_rows_of_two_levels(model):
    X = CITIES.set_axis(pd.MultiIndex.from_product([range(30), range(3)]))
    assert model.score(X, RENT) == model.score(CITIES, RENT)


def test_validation_labels_are_matched_as_levels_are():
    X, y = CITIES[["floor area"]], np.where(CITIES["floor area"] > 2, "Large", "Small")
    assert Classifier(**QUICK).fit(X, y, X_val=X, y_val=np.char.lower(y)).score(X, y) > 0.95
