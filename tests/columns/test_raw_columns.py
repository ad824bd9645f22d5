"""Tables as they arrive: gaps, dates, long factors, text, identifiers and sparse matrices."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import ritstats as rs
from ritstats.data.sample import read_rows

from .adverts import adverts


def tree(formula=None, **options):
    return rs.TreeRegressor(formula, loss="lm_squared", max_depth=3, **options)


def matrices(X, y, new=None, **options):
    """The fitted rows' columns, and those of new rows."""
    model = tree()
    with model._fitting(X, y, **options) as sample:
        rows = read_rows(sample.recipe, model._table(X if new is None else new))
    return (pd.DataFrame(each.X, columns=sample.design.columns) for each in (sample, rows))


def test_boosting_predicts_from_adverts_with_new_cities_and_gaps():
    (X, bands, _), (new, _, pay) = adverts(1000), adverts(1000, seed=1)
    fit = pickle.loads(pickle.dumps(rs.BoostedRegressor(max_depth=3).fit(X, bands)))
    assert not new["city"].isin(X["city"]).all()
    assert np.std(np.log(fit.predict(new) / pay)) < 0.6 * np.log(pay).std()
    lower, upper = fit.predict_quantile(new, [0.05, 0.95]).T
    assert 0.86 < np.mean((lower < pay) & (pay < upper)) < 0.94
    assert fit.importances_.index.tolist() == X.columns.tolist()
    assert fit.importances_.idxmax() == "title"
    kinds = ["left out", "left out", "date", "factor", "factor", "text", "number", "factor"]
    assert all(map(str.startswith, fit.columns_, kinds))
    assert "Column advert_id:   left out" in str(fit.summary())


def test_effects_do_not_leak_the_outcome():
    rng = np.random.default_rng(0)
    words = rng.integers(3000, size=(2000, 6)).astype(str)
    X = pd.DataFrame({"shop_id": rng.integers(700, size=2000), "text": list(map(" w".join, words))})
    y = rng.normal(size=2000)
    fitted, again = matrices(X, y)
    for name in ("effect(shop_id)", "effect(text)"):
        assert abs(np.corrcoef(fitted[name], y)[0, 1]) < 0.08
        assert np.corrcoef(again[name], y)[0, 1] > 0.4  # what leaking would look like


def test_copies_of_a_row_are_held_out_together():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"shop_id": rng.integers(300, size=600), "x": rng.normal(size=600)})
    y, rows = rng.normal(size=600), np.tile(np.arange(600), 3)
    fitted, _ = matrices(X.iloc[rows].reset_index(drop=True), y[rows])
    assert abs(np.corrcoef(fitted["effect(shop_id)"], y[rows])[0, 1]) < 0.12


def test_the_effect_of_a_level_is_close_to_a_random_intercept():
    rng = np.random.default_rng(0)
    g, x = rng.integers(200, size=1500), rng.normal(size=1500)
    y = rng.normal(0, 0.7, 200)[g] + 2 * x + rng.normal(size=1500)
    X = pd.DataFrame({"g": pd.Categorical(g), "x": x})
    mixed = smf.mixedlm("y ~ x", X.assign(y=y), groups=g).fit().random_effects
    _, found = matrices(X, y)
    assert np.corrcoef(found["effect(g)"], [mixed[each].iloc[0] for each in g])[0, 1] > 0.995


def test_a_gap_can_carry_information():
    x = np.random.default_rng(0).normal(size=200)
    X = pd.DataFrame({"x": np.where(np.arange(200) % 4, x, np.nan)})
    fit = rs.TreeRegressor(loss="lm_squared", max_depth=1).fit(X, 5.0 * X["x"].isna())
    assert_array_equal(fit.predict(pd.DataFrame({"x": [0.0, None]})), [0, 5])
    assert "missing(x) = True" in fit.to_text()


def test_what_is_first_seen_at_prediction_is_typical():
    X = pd.DataFrame({"x": [1.0, 2, 3, 10] * 5, "k": list("aaab") * 5})
    new = pd.DataFrame({"x": [np.nan, 1.0], "k": ["c", None]})
    _, found = matrices(X, np.arange(20.0), new)
    assert_allclose(found, [[2.5, 0.25], [1, 0.25]])


@pytest.mark.parametrize(
    "typed",
    [
        lambda d: d.strftime("%Y-%m-%d"),
        lambda d: d.strftime("%d/%m/%Y"),
        lambda d: d.strftime("%m/%d/%Y"),
        lambda d: d.strftime("%d %b %Y"),
        lambda d: d.strftime("%B %d, %Y"),
        lambda d: d.strftime("%Y-%m-%dT00:00:00+01:00"),
        lambda d: d.date,
        lambda d: d.tz_localize("Asia/Tokyo"),
        lambda d: d.to_period("D"),
    ],
)
def test_dates_are_read_however_they_are_typed(typed):
    dates, y = pd.date_range("2020-01-01", periods=200, freq="5D"), np.arange(200.0)
    clean, _ = matrices(pd.DataFrame({"d": dates}), y)
    assert_array_equal(clean["month(d)"], dates.month)
    assert_array_equal(clean["weekday(d)"], dates.day_of_week + 1)
    found, again = matrices(pd.DataFrame({"d": typed(dates)}), y, pd.DataFrame({"d": dates}))
    assert_allclose(found, clean)
    assert_allclose(again, clean)


def test_ambiguous_dates_are_refused():
    X = pd.DataFrame({"d": [f"{a:02}/{b:02}/2024" for a in range(1, 13) for b in range(1, 6)]})
    with pytest.raises(ValueError, match=r"day or the month first.*pd.to_datetime"):
        tree().fit(X, np.arange(60.0))


def test_spellings_of_a_level_are_one_level():
    clean = pd.DataFrame({"k": ["Leeds", "York", "Leeds", "York", "Leeds", "York"] * 3})
    typed = pd.DataFrame({"k": ["Leeds", "York", "leeds ", "YORK", "Leeds", "York"] * 3})
    found, again = matrices(typed, np.arange(18.0), clean.map(str.lower))
    expected, _ = matrices(clean, np.arange(18.0))
    pd.testing.assert_frame_equal(found, expected)
    pd.testing.assert_frame_equal(again, expected)


def test_only_identifiers_are_left_out():
    n = np.arange(100)
    X = pd.DataFrame({"Unnamed: 0": n, "userID": n * 7, "year": n + 1900, "paid": n, "zip": n % 5})
    uses = tree().fit(X, n * 1.0).columns_
    assert uses.str.split(r"\W").str[0].tolist() == ["left", "left", "number", "number", "factor"]


def test_a_formula_takes_raw_columns_beside_computed_terms():
    X, bands, _ = adverts(300)
    data = X.assign(lo=bands[:, 0], hi=bands[:, 1], size=np.arange(1, 301))
    fit = tree("interval(lo, hi) ~ np.log(size) + years + title").fit(data)
    assert fit.importances_.idxmax() == "title"
    assert np.isfinite(fit.predict(data)).all()
    with pytest.raises(ValueError, match=r"missing.*'size'"):
        fit.predict(data.assign(size=np.nan))


def test_a_narrow_sparse_matrix_equals_its_array():
    X = sparse.random_array((200, 8), density=0.4, rng=0)
    y = X @ np.arange(8.0)
    assert_array_equal(tree().fit(X, y).predict(X), tree().fit(X.toarray(), y).predict(X))


def test_a_wide_sparse_matrix_is_never_made_dense():
    rng = np.random.default_rng(0)
    used = rng.choice(10**6, 300)[rng.integers(300, size=(4000, 5))]
    X = sparse.csr_array((np.ones(used.size), used.ravel(), np.arange(4001) * 5), (4000, 10**6))
    y = X @ rng.normal(size=10**6)
    fit = tree().fit(X[:3000], np.floor(y[:3000, None]) + np.arange(2))
    assert np.corrcoef(fit.predict(X[3000:]), y[3000:])[0, 1] > 0.9


def test_linear_models_keep_their_errors():
    X, bands, _ = adverts(100)
    with pytest.raises(ValueError, match="missing"):
        rs.LikelihoodRegressor().fit(X[["years"]], bands)


@pytest.mark.parametrize(
    "model",
    [
        tree(),
        rs.ForestRegressor(n_estimators=10),
        rs.BoostedRegressor(max_depth=2, learning_rate=0.3),
        rs.EnsembleRegressor(),
    ],
    ids=lambda model: type(model).__name__,
)
def test_a_new_level_is_predicted_as_the_mean_over_the_known_ones(model):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"boss": rng.choice(["Yes", "No"], 300), "team": rng.choice([*"aabc"], 300)})
    y = 6 * (X["boss"] == "Yes") + 3 * (X["team"] == "c") + rng.normal(size=300)
    fit = model.fit(X, rs.simulate.intervals(y, 1, random_state=0))
    row = {"boss": ["Yes"], "team": ["a"]}

    def predicted(**levels):
        return fit.predict(pd.DataFrame(row | levels))[0]

    for name in row:
        shares = X[name].value_counts(normalize=True)
        mean = sum(share * predicted(**{name: [level]}) for level, share in shares.items())
        assert predicted(**{name: ["new"]}) == pytest.approx(mean, abs=0.05)  # of y or log y
    assert predicted(boss=[None], team=["new"]) == pytest.approx(y.mean(), abs=0.25)
    for yes, no in [("Y", "n"), (True, False), (1.0, 0.0)]:
        assert (predicted(boss=[yes]), predicted(boss=[no])) == (
            predicted(),
            predicted(boss=["No"]),
        )
    if hasattr(fit, "shap_values"):
        unknown = X.assign(boss="new")
        lower, upper = fit.predict_quantile(unknown, [0.05, 0.95]).T
        assert np.mean((lower < y) & (y < upper)) > 0.88
        assert fit.shap_values(unknown[:20])["boss"].abs().max() < 0.4


def test_next_months_file_may_type_its_columns_otherwise():
    rng = np.random.default_rng(0)
    zips, towns = rng.choice(["02100", "02159"], 200), rng.choice(["Old Town", "Docks"], 200)
    X = pd.DataFrame({"zip": zips, "town": towns, "remote": rng.random(200) < 0.5})
    fit = tree().fit(X, (zips == "02159") + 2.0 * (towns == "Docks") + 4 * X["remote"])
    retyped = X.assign(
        zip=zips.astype(int),
        town=X["town"].str.replace(" ", "_"),
        remote=np.where(X["remote"], "Yes", "No"),
    )
    assert_array_equal(fit.predict(retyped), fit.predict(X))
    with pytest.raises(ValueError, match="holds 0, 1, but was fitted with the labels"):
        fit.predict(X.assign(town=pd.factorize(towns)[0]))


@pytest.mark.parametrize(
    "pattern", ["%Y-%m", "%b %Y", "%m/%Y", "%m/%d/%y", "%d-%b-%y", "%m/%d/%y %H:%M"]
)
def test_short_dates_do_not_become_factors(pattern):
    days = pd.Series(pd.date_range("2021-01-01", periods=200, freq="5D"))
    X = pd.DataFrame({"posted": days.dt.strftime(pattern)})
    if "%y" in pattern:
        with pytest.raises(ValueError, match="year first or last"):
            tree().fit(X, np.arange(200.0))
    else:
        assert tree().fit(X, np.arange(200.0)).columns_["posted"].startswith("date")


def test_a_monotone_constraint_needs_to_know_the_higher_level():
    is_high = np.arange(200) % 2 == 0
    y = rs.simulate.intervals(
        is_high + np.random.default_rng(0).normal(0, 0.2, 200), 0.5, random_state=0
    )
    model = rs.BoostedRegressor(monotone_constraints={"g": 1}, max_depth=1, learning_rate=0.5)
    X = pd.DataFrame({"g": np.where(is_high, "Yes", "no")})
    assert -np.diff(model.fit(X, y).predict(X[:2])) > 0.8
    with pytest.raises(ValueError, match="which level of 'g' is the higher"):
        model.fit(pd.DataFrame({"g": np.where(is_high, "high", "low")}), y)


def test_new_rows_need_no_column_that_was_left_out():
    X = pd.DataFrame({"id": [f"R{i:03d}" for i in range(100)], "x": np.arange(100.0)})
    fit = tree().fit(X, X["x"])
    assert_array_equal(fit.predict(X[["x"]]), fit.predict(X))


def test_yes_and_no_stand_only_for_one_and_zero():
    union = np.array([1, 2] * 50)
    fit = tree().fit(pd.DataFrame({"union": union}), 5.0 * (union == 1))
    with pytest.raises(ValueError, match="must hold numbers"):
        fit.predict(pd.DataFrame({"union": ["Yes", "No"]}))
    fit = tree().fit(pd.DataFrame({"union": 2 - union}), 5.0 * (union == 1))
    assert_allclose(fit.predict(pd.DataFrame({"union": ["", "Yes", "No"]}))[1:], [5, 0])


@pytest.mark.parametrize("labels", [["18-24", "25-34", "35+"], [f"job{j}" for j in range(40)]])
def test_codes_cannot_stand_for_bands_or_a_long_factor(labels):
    codes = np.arange(400) % len(labels)
    fit = tree().fit(pd.DataFrame({"g": np.array(labels)[codes]}), codes * 1.0)
    with pytest.raises(ValueError, match="Give it those labels"):
        fit.predict(pd.DataFrame({"g": codes}))
