"""Margins when those who refuse to answer differ from the others in their covariates."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import ritstats as rs

EDGES = np.array([0, 15, 25, 35, 50, 75, 125, np.inf])
MEAN = np.exp(3.5 + 0.6**2 / 2) * (0.7 + 0.3 * np.exp(0.5))
DESIGN = rs.SurveyDesign(weights="w", cluster="psu", strata="stratum")


def survey(seed, n=1200):
    rng = np.random.default_rng(seed)
    degree = 1 * (rng.random(n) < 0.3)
    band = np.searchsorted(EDGES, np.exp(3.5 + 0.5 * degree + rng.normal(0, 0.6, n)))
    df = pd.DataFrame({"degree": degree, "lo": EDGES[band - 1], "hi": EDGES[band]})
    df.loc[rng.random(n) < 0.15 + 0.5 * degree, ["lo", "hi"]] = np.nan
    row = np.arange(n)
    return df.assign(w=rng.uniform(1, 3, n), psu=row % 120, stratum=row % 4, old=row % 7 < 3)


def fit_to(df, model=rs.LikelihoodRegressor, **options):
    return model("interval(lo, hi) ~ degree", family="lognormal", missing="drop").fit(df, **options)


@pytest.mark.parametrize(
    "options", [{}, {"design": DESIGN}, {"design": DESIGN, "subpopulation": "old"}]
)
def test_refusers_count_by_their_covariates(options):
    fit = fit_to(df := survey(0), **options)
    df = df[df["old"]] if "subpopulation" in options else df
    wanted = np.average(fit.predict_mean(df), weights=df["w"] if options else None)
    for each in (fit, pickle.loads(pickle.dumps(fit))):
        assert_allclose(each.margins()["estimate"], wanted)


def test_groups_keep_their_open_bracket():
    fit = fit_to(df := survey(0))
    found, wanted = (fit.margins(over="degree", data=each) for each in (None, df))
    assert_allclose(found, wanted)


def test_a_group_of_refusers_has_no_effect_of_its_own():
    df = survey(0)
    df.loc[df["stratum"] == 3, ["lo", "hi"]] = np.nan
    model = rs.LikelihoodRegressor("interval(lo, hi) ~ degree + (1 | stratum)", missing="drop")
    assert model.fit(df).margins(over="stratum").index.tolist() == [0, 1, 2]


def test_the_error_under_a_design_is_that_of_repeated_surveys():
    found = pd.concat([fit_to(survey(seed), design=DESIGN).margins() for seed in range(120)])
    assert_allclose(found["estimate"].mean(), MEAN, rtol=0.01)
    assert_allclose(found["std_error"].mean(), found["estimate"].std(), rtol=0.15)


def test_conditional_margins_say_whom_they_leave_out():
    df = survey(0)
    found = fit_to(df).margins(over="old")
    assert_allclose(found["estimate"], fit_to(df.dropna()).margins(over="old")["estimate"])
    assert f"({df['lo'].isna().sum()}) are left out" in repr(found)
