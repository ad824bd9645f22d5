"""Fits to partitions are held to the fits in memory, which other tests hold to R."""

import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import ritstats as rs
from ritstats.families import FAMILIES
from ritstats.numerics.basis import spread_rows
from ritstats.partitioned.lazy import Lazy
from ritstats.partitioned.partitions import Partitions
from ritstats.partitioned.quantiles import interpolated
from tests.partitioned.cases import PLAIN, assert_close, assert_same_fit, both, split, table

slow = pytest.mark.slow


def mostly_slow(cases, quick):
    return [pytest.param(each, marks=() if j in quick else slow) for j, each in enumerate(cases)]


@pytest.mark.parametrize(
    "family", [pytest.param(f, marks=() if f == "weibull" else slow) for f in [*FAMILIES, "auto"]]
)
def test_every_family(family):
    found, expected = both(family=family)
    assert found.family_ == expected.family_
    assert_close(found.llf_, expected.llf_, 1e-12)
    assert_same_fit(found, expected)


FORMULAS = [
    "interval(label) ~ center(x) * g + C(k) + bs(z, df=5)",
    "interval(code, edges=[0, 10, 20, 35, 50, 75, np.inf]) ~ poly(z, 3) + scale(np.log(z + x**2))",
    "interval(lo, hi) ~ cr(z, df=4, constraints='center') + cc(k, df=2, constraints='center')",
    "interval(lo, hi) ~ 0 + C(g, contr.sum) + I(scale(center(x) ** 2) > 0) + offset(z / 10)",
    "interval(y, status=2 * (k == 0) + (k == 1) + (k == 3) * (g == 'north')) ~ x",
    "y ~ x + C(long) + C(long):z",
    "interval(lo, hi) ~ I(x + 1e6) + I(x + z / 1e4) + poly(z, 2, raw=True):k",
]


@pytest.mark.parametrize("formula", mostly_slow(FORMULAS, [0]))
@pytest.mark.parametrize("weight", mostly_slow([None, "count"], [0]))
def test_what_a_formula_learns_comes_from_all_partitions(formula, weight):
    found, expected = both(formula, fit={"sample_weight": weight}, family="lognormal")
    assert_same_fit(found, expected, 1e-6 if "1e6" in formula else 1e-8)
    some = table().query("count > 0")[::50]
    assert_close(found.predict(some), expected.predict(some))


SAMPLINGS = [
    {"cluster": "psu", "survey_weight": "w"},
    {"design": rs.SurveyDesign("w", "stratum", "psu", "size"), "subpopulation": "inside"},
    {"cluster": "psu", "sample_weight": "count"},
    {"cluster": "g"},
    {"design": rs.SurveyDesign(None, "stratum", ["psu", "house"], ["size", 9.0])},
    {"design": rs.SurveyDesign("w", "stratum", "psu", ["size", 500.0])},
    {"design": rs.SurveyDesign("w", "psu", "stratum", single_unit="adjust", df=9)},
]


@pytest.mark.parametrize("sampling", mostly_slow(SAMPLINGS, [1]))
@pytest.mark.parametrize("formula", mostly_slow(["~ x + z", "~ x + C(long)"], [0]))
def test_clusters_and_designs(formula, sampling):
    found, expected = both(f"interval(lo, hi) {formula}", fit=sampling, family="lognormal")
    assert_same_fit(found, expected)
    assert str(found.summary()) == str(expected.summary())


@pytest.mark.parametrize(
    "sampling",
    mostly_slow(
        [
            {"survey_weight": "w"},
            {"sample_weight": "w"},
            {"design": rs.SurveyDesign("w", "stratum"), "subpopulation": "inside"},
            {"design": rs.SurveyDesign(strata="stratum", fpc=2000.0)},
        ],
        [0],
    ),
)
@pytest.mark.parametrize(("n", "intervals"), [(900, 1e-7), pytest.param(6000, 1e-3, marks=slow)])
@pytest.mark.parametrize("formula", mostly_slow(["~ x + z", "~ x + C(long)"], []))
def test_rows_as_units(formula, sampling, n, intervals):
    # Past 1,000 rows the small-sample correction draws some, and not the same ones.
    fits = both(f"interval(lo, hi) {formula}", table(n), fit=sampling, family="lognormal")
    assert_same_fit(*fits, intervals=intervals)


@pytest.mark.parametrize("method", mostly_slow(["jk1", "bootstrap"], []))
def test_replicate_weights(method):
    frame, rng = table(900).copy(), np.random.default_rng(1)
    for j in range(8):
        factor = (frame["psu"] % 8 != j) * 8 / 7 if method == "jk1" else rng.gamma(4, 0.25, 900)
        frame[f"r{j}"] = frame["w"] * factor
    design = rs.SurveyDesign("w", replicate_weights="r", replicate_type=method)
    # In memory, a refit stops at 2e-7 of its distance from the estimate.
    assert_same_fit(*both(PLAIN, frame, fit={"design": design}, family="lognormal"), 1e-6, 1e-6)


@slow
@pytest.mark.parametrize(
    ("options", "fit"),
    [
        ({"scale_formula": "~ g + x"}, {}),
        ({"scale_formula": "~ 0 + g"}, {"cluster": "psu"}),
        ({"fixed_scale": 0.7}, {"offset": "x"}),
        ({"cov_type": "HC1"}, {}),
        ({}, {"truncation": (None, 1e4)}),
        ({"family": "gompertz"}, {"truncation": (0.001, None), "offset": 0.5}),
    ],
)
def test_options(options, fit):
    found, expected = both(fit=fit, **{"family": "lognormal"} | options)
    assert_same_fit(found, expected)
    assert str(found.summary()) == str(expected.summary())


@slow
def test_ridge():
    found, expected = both(alpha=0.1, family="lognormal")
    assert_close(found.params_, expected.params_)
    assert_close(found.aic_, expected.aic_)


@pytest.mark.parametrize("family", mostly_slow(["lognormal", "student_t", "gamma"], [0]))
def test_many_rows_start_from_the_same_subsample(family):
    found, expected = both(frame=table(60_000), family=family)
    assert found._estimate.n_steps == expected._estimate.n_steps
    assert_same_fit(found, expected)


def test_missing_values_and_levels_that_they_remove():
    frame = table().assign(x=lambda d: d["x"].mask(d["g"] == "south"))
    assert_same_fit(*both(frame=frame, missing="drop"))
    with pytest.raises(ValueError, match=r"In partition \d of the Dask frame: Values are missing"):
        both(frame=frame)


@slow
@pytest.mark.parametrize("options", [{}, {"dtype_backend": "pyarrow"}])
def test_a_parquet_folder_whose_paths_hold_a_factor(tmp_path, options):
    frame = table().assign(n=lambda d: d["k"].astype("Int64"), cluster=lambda d: d["g"] + "ern")
    frame.to_parquet(tmp_path, partition_cols=["house"])
    parts, formula = dd.read_parquet(tmp_path, **options), "interval(label) ~ n + cluster + house"
    fits = (rs.LikelihoodRegressor(formula).fit(d, cluster="psu") for d in (parts, parts.compute()))
    assert_same_fit(*fits)


def test_no_rows():
    with pytest.raises(ValueError, match="the frame is empty"):
        rs.LikelihoodRegressor(PLAIN).fit(split(table()[:0]))
    with pytest.raises(ValueError, match="1,500 have the weight 0"):
        rs.LikelihoodRegressor(PLAIN).fit(split(table().assign(w=0)), survey_weight="w")


@pytest.mark.parametrize("seed", range(2))
def test_quantiles_are_exact(seed):
    rng = np.random.default_rng(seed)
    values = np.append(rng.standard_cauchy(9000), rng.integers(0, 3, 3000))
    frame = pd.DataFrame(
        {"x": np.sort(values) if seed else values, "n": rng.integers(0, 9, 12_000)}
    )
    own, levels = Lazy.field(Partitions.of(split(frame))), np.array([0, 0.1, 0.5, 0.7, 1])
    found = interpolated(own.get("x.values"), own.get("n.values"), levels)
    assert_close(found, np.quantile(np.repeat(frame["x"], frame["n"]), levels), 1e-13)


def test_each_partition_finds_its_own_share_of_a_subsample():
    rng = np.random.default_rng(0)
    for n in rng.integers(100, 10**5, 50):
        count, cut = rng.integers(1, n // 4), rng.integers(n)
        whole = spread_rows(n, count)
        assert len(np.unique(whole)) == count
        parts = spread_rows(n, count, 0, cut), spread_rows(n, count, cut, n)
        assert np.array_equal(np.concatenate(parts), whole)


@slow
def test_categories_keep_their_order():
    order = pd.CategoricalDtype(["south", "unused", "east", "north"])
    assert_same_fit(*both(frame=table().astype({"g": order})))


@slow
def test_tests_and_summary():
    found, expected = both(family="normal")
    assert str(found.summary()) == str(expected.summary())
    assert_close(found.lr_test_terms(), expected.lr_test_terms(), 1e-7)
    assert str(rs.table(found)) == str(rs.table(expected))
    assert_close(found.results_.model.loglike(found.results_.params), expected.llf_)
    statistics = (fit.results_.wald_test("x = 0, z = 0").statistic for fit in (found, expected))
    assert_close(*statistics)


@slow
def test_a_level_that_is_always_open_above():
    frame = table().assign(top=lambda d: np.where((d["code"] == 5) & (d["k"] == 0), "yes", "no"))
    formula = "interval(lo, hi) ~ x + top"
    with pytest.raises(ValueError, match=r"no finite estimate for 'top\[T.yes\]'.*top = yes"):
        rs.LikelihoodRegressor(formula).fit(split(frame))
    found, expected = both(formula, frame, on_separation="limit")
    assert_close(found.summary().table, expected.summary().table, 1e-7)


@slow
def test_other_causes_of_no_maximum():
    frame = table().assign(lo=lambda d: d["x"] - 1, hi=lambda d: d["x"] + 1)
    with pytest.raises(ValueError, match="scale shrinks to 0"):
        rs.LikelihoodRegressor(PLAIN).fit(split(frame))
    frame = table().assign(lo=lambda d: np.where(d["x"] > d["z"] - 3, 0, -np.inf))
    frame["hi"] = np.where(frame["lo"] == 0, np.inf, 0)
    with pytest.raises(ValueError, match="covariates separate"):
        rs.LikelihoodRegressor(PLAIN, fixed_scale=1).fit(split(frame))
    with pytest.raises(ValueError, match="scale is not identified"):
        rs.LikelihoodRegressor(PLAIN).fit(split(frame))
    with pytest.raises(ValueError, match="collinear"):
        rs.LikelihoodRegressor("y ~ x + z + I(x - z)").fit(split(frame))


@slow
def test_a_term_that_one_cluster_decides_has_no_error():
    found, expected = both("interval(lo, hi) ~ x + I(psu == 3)", fit={"cluster": "psu"})
    assert found.summary().table["std error"].isna().tolist() == [False, False, True, False]
    assert_close(found.summary().table, expected.summary().table, 1e-7)


@pytest.mark.parametrize("fit", mostly_slow([{}, {"cluster": "psu"}], [1]))
def test_a_pickle_holds_no_rows(fit):
    found, expected = both(frame=table(6000), fit=fit)
    loaded = pickle.loads(stored := pickle.dumps(found))
    assert len(stored) < 120_000
    assert table(6000)["x"].to_numpy()[0].tobytes() not in stored
    assert_same_fit(loaded, expected)
    assert_close(loaded.predict_frame(table()[:5]), expected.predict_frame(table()[:5]), 1e-7)
    assert "Log(scale)" in str(loaded.summary())
