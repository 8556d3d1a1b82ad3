"""Replicates, groups and series: the figures and intervals that are reported hold on fresh rows."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from sklearn.model_selection import GroupKFold, TimeSeriesSplit, cross_validate

import bpnn

pytestmark = pytest.mark.filterwarnings("ignore::bpnn.DataWarning")
QUICK = {"hidden": 8, "solver": "lbfgs", "epochs": 80}


def drawn(rng, n_units, copies=1, grouped=False, skewed=False):
    """Each unit has inputs and an error of its own. A group's rows differ a little; copies do not."""
    X, shared = rng.uniform(-1, 1, (n_units, 3)), rng.normal(0, 0.4, n_units)
    unit = np.arange(n_units).repeat(copies)
    X = X[unit] + grouped * rng.normal(0, 0.005, (len(unit), 3))
    y = X[:, 0] + np.sin(2 * X[:, 1]) + shared[unit] + grouped * rng.normal(0, 0.03, len(unit))
    return pd.DataFrame(X, columns=[*"abc"]).assign(unit=unit, y=np.exp(y) if skewed else y)


@settings(max_examples=10, phases=[Phase.generate])
@given(st.sampled_from([1, 2, 5]), st.booleans(), st.booleans(), st.integers(0, 2), st.integers(0, 999))
def test_the_reported_error_is_near_the_error_on_fresh_rows(copies, grouped, skewed, n_wild, seed):
    rng = np.random.default_rng(seed)
    table, fresh = drawn(rng, 400, copies, grouped, skewed), drawn(rng, 3000, 1, grouped, skewed)
    table.loc[table.unit.isin(rng.choice(400, n_wild)), "y"] = -999.0
    how = {"group": "unit"} if grouped else {"ignore": "unit"}
    result = bpnn.train(table, "y", **how, folds=3, hidden=24, solver="lbfgs", epochs=80)
    true = np.abs(result.model.predict(fresh) - fresh.y).mean()
    assert result.metrics["test"]["mae"] == pytest.approx(true, rel=0.25)
    assert ("with_wild_cells" in result.metrics) == bool(n_wild)


@pytest.mark.parametrize("copies", [2, 4])
def test_intervals_hold_on_new_conditions_though_every_row_is_copied(copies):
    rng = np.random.default_rng(copies)
    table, fresh = drawn(rng, 300, copies), drawn(rng, 3000)
    model = bpnn.Regressor(random_state=0).fit(table[[*"abc"]], table.y)
    assert 0.86 < fresh.y.between(*model.predict_interval(fresh)).mean() < 0.94


def test_a_few_combinations_that_all_recur_keep_a_random_split():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {name: rng.choice([*"wxyz"][:n], 2000) for name, n in zip("abc", (2, 3, 4), strict=True)}
    )
    result = bpnn.train(table.assign(y=rng.normal(size=2000) + (table.a == "w")), **QUICK)
    assert result.metrics["split"] == {"method": "random"} and len(result.held_out) == 400


def test_a_group_is_no_input_and_the_output_names_the_question(run):
    drawn(np.random.default_rng(0), 120, 5, grouped=True).to_csv("t.csv", index=False)
    assert "new groups" in run.ok("train", "t.csv", "--group", "unit", "--hidden", 2, "--epochs", 2).out
    result = bpnn.train("t.csv", group="unit", **QUICK)
    assert list(result.metrics["inputs"]) == [*"abc"]
    assert set((result.held_out.row // 5).value_counts()) == {5}


def test_groups_and_splitters_choose_the_rows_that_size_the_intervals(brief):
    rng = np.random.default_rng(0)
    table, fresh = drawn(rng, 100, 6, grouped=True), drawn(rng, 2000, grouped=True)
    for cv in (None, GroupKFold(4)):
        model = bpnn.Regressor(cv=cv, random_state=0).fit(table[[*"abc"]], table.y, groups=table.unit)
        assert fresh.y.between(*model.predict_interval(fresh)).mean() > 0.82
    model = bpnn.Regressor(cv=TimeSeriesSplit(2, test_size=50)).fit(fresh[[*"abc"]][:300], fresh.y[:300])
    with pytest.raises(bpnn.SettingError, match="The 100 held-out errors"):
        model.predict_interval(fresh, 0.999)


def test_scikit_learn_routes_the_groups_to_the_inner_splitter():
    table = drawn(np.random.default_rng(0), 60, 3, grouped=True)
    model = bpnn.Regressor(4, solver="lbfgs", epochs=30, cv=GroupKFold(3))  # which fails without groups
    with sklearn.config_context(enable_metadata_routing=True):
        found = cross_validate(
            model,
            table[[*"abc"]],
            table.y,
            cv=GroupKFold(2),
            params={"groups": table.unit},
            error_score="raise",
        )
    assert found["test_score"].min() > 0.3


def series(memory):
    rng, errors = np.random.default_rng(0), np.zeros(800)
    for day in range(1, 800):
        errors[day] = memory * errors[day - 1] + rng.normal(0, 0.3)
    x = rng.normal(size=800)
    return pd.DataFrame({"day": pd.date_range("2020-01-01", periods=800), "x": x, "y": x + errors})


@pytest.mark.parametrize("rows", [slice(None), slice(None, None, -1)])
def test_neighbours_that_share_their_errors_are_split_in_order(rows):
    result = bpnn.train(series(0.95)[rows], **QUICK)
    assert result.metrics["split"] == {"method": "ordered", "question": "later rows"}
    assert sorted(result.held_out.row) == list(range(640, 800)) and "forecast" in str(result.notes)
    for table, split in ((series(0.95), "random"), (series(0.0), None)):
        assert bpnn.train(table[rows], split=split, **QUICK).metrics["split"] == {"method": "random"}


@pytest.mark.parametrize("slope", [0.0, 0.01])
def test_a_date_has_a_trend_only_if_the_latest_rows_bear_it_out(slope):
    table = series(0.0)
    table["y"] += slope * np.arange(800) - 5
    model = bpnn.Regressor(random_state=0).fit(table[["day", "x"]], table.y)
    later = table.day[0] + pd.Timedelta(days=1500 if slope else 30_000)
    assert model.predict({"day": later, "x": 0.0}) == pytest.approx([1500 * slope - 5], abs=0.5 + 150 * slope)


def test_a_handful_of_values_earns_no_trend():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=200), "e": rng.choice([6.9, 7.0, 7.1, 7.2], 200)})
    model = bpnn.Regressor(8, solver="lm", random_state=0).fit(X, 10 + X.x + rng.normal(0, 0.3, 200))
    assert model.predict({"x": 0, "e": 12}) == pytest.approx([10], abs=0.5)


@pytest.mark.parametrize("marked_by", ["rep", "a group of its own", "a long id"])
def test_copies_stay_together_however_they_are_marked(marked_by):
    table = drawn(np.random.default_rng(0), 150, 4)
    how = {"ignore": "unit"} if marked_by == "rep" else {"group": "unit"}
    if marked_by == "rep":
        table.insert(0, "rep", np.arange(600) % 4 + 1)
    elif marked_by == "a long id":
        table = table.assign(unit=table.unit + 10**18, a=table.a + np.arange(600) / 1e6)
    else:
        table["unit"] = np.arange(600)
    result = bpnn.train(table, "y", **how, **QUICK)
    assert set((result.held_out.row // 4).value_counts()) == {4} and "away" not in str(result.notes)
    assert len(result.held_out) == 120


def test_groups_that_run_side_by_side_cannot_be_split_in_order():
    table = series(0.0)
    with pytest.raises(bpnn.SettingError, match="side by side"):
        bpnn.train(table.assign(unit=np.arange(800) % 20), "y", group="unit", split="ordered", **QUICK)
    result = bpnn.train(table.assign(unit=np.arange(800) // 40), "y", group="unit", split="ordered", **QUICK)
    assert sorted(result.held_out.row) == list(range(640, 800))


def test_neighbours_are_compared_though_a_streams_sample_has_none(small_buffers):
    table = pd.concat([series(0.6)] * 20, ignore_index=True)
    table["day"] = pd.date_range("2020-01-01", periods=len(table), freq="h")
    assert bpnn.train(table, stream=True, hidden=2, epochs=1).metrics["split"]["method"] == "ordered"


def test_series_side_by_side_are_found_whatever_numbers_them_and_whichever_date_orders_them():
    stores = [series(0.9)[100 * n :][:100].assign(store=n, day=series(0).day[:100].array) for n in range(8)]
    table = pd.concat(stores, ignore_index=True).sample(frac=1, random_state=0)
    table.insert(0, "built", series(0).day.array[np.random.default_rng(0).permutation(800)])
    assert "Neighbours in 'day'" in " ".join(bpnn.train(table, "y", hidden=2, epochs=1).notes)


def test_folds_may_be_masks_and_must_be_usable():
    X, is_early = np.random.default_rng(0).normal(size=(90, 2)), np.arange(90) < 60
    model = bpnn.Regressor(2, epochs=1, cv=[(is_early, ~is_early)]).fit(X, X[:, 0] + X[:, 1])
    with pytest.raises(bpnn.SettingError, match="The 30 held-out errors"):
        model.predict_interval(X, 0.999)
    for cv in ([], [([0, 1], [90])]):
        with pytest.raises(bpnn.SettingError, match="cv must give"):
            model.set_params(cv=cv).fit(X, X[:, 0] + X[:, 1])
    with pytest.raises(bpnn.DataError, match="sorted by class"):
        bpnn.Classifier(2, epochs=1, cv=[(is_early, ~is_early)]).fit(X, np.arange(90) // 30)
