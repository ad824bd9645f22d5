"""The coverage of 95% intervals under survey designs, and with few rows or clusters."""

import numpy as np
import pandas as pd
import pytest
from scipy.linalg import hadamard

import ritstats as rs

pytestmark = pytest.mark.slow
ML = rs.LikelihoodRegressor
EDGES = np.array([-np.inf, -1.5, -1, -0.5, 0, 0.5, 1, 1.5, 2, np.inf])
RUNS, FEW_RUNS = 1000, 600


def in_brackets(df):
    place = np.searchsorted(EDGES, df["y"])
    return df.assign(lo=EDGES[place - 1], hi=EDGES[place])


def covers(fit, truth, terms=slice(None)):
    lower, upper = fit.conf_int().to_numpy()[terms].T
    return (lower < truth) & (truth < upper)


def population(rng):
    """20 strata of 20 to 96 towns of 40 people, with effects that the model leaves out."""
    stratum = np.repeat(np.arange(20), 20 + 4 * np.arange(20))
    town = np.repeat(np.arange(len(stratum)), 40)
    df = pd.DataFrame({"stratum": stratum[town], "town": town})
    df["x"] = 0.8 * rng.normal(size=len(df)) + 0.6 * rng.normal(size=len(stratum))[town]
    df["urban"] = rng.integers(2, size=len(stratum))[town]
    error = 0.7 * rng.normal(size=len(df)) + 0.3 * rng.normal(size=len(stratum))[town]
    df["y"] = 0.5 * df.x + 0.4 * df.urban + error + 0.4 * rng.normal(size=20)[df.stratum]
    return in_brackets(df.assign(towns=np.bincount(stratum)[df.stratum])), stratum


def two_stages(rng, people, stratum):
    """Two towns in each stratum, and then high outcomes twice as often as low ones."""
    towns = [rng.choice(np.flatnonzero(stratum == h), 2, replace=False) for h in range(20)]
    df = people.iloc[(np.ravel(towns)[:, None] * 40 + np.arange(40)).ravel()]
    chance = np.where(df.y > 0.5, 0.6, 0.3)
    df = df.assign(w=df.towns / 2 / chance, half=np.arange(len(df)) // 40 % 2)
    return df[rng.random(len(df)) < chance]


@pytest.mark.parametrize("kind", ["strata", "subpopulation", "fay", "jackknife", "linear"])
def test_coefficients_of_a_stratified_clustered_population(kind):
    rng = np.random.default_rng(0)
    people, stratum = population(rng)
    people["inside"] = (people.x > -0.3) | (kind != "subpopulation")
    formula, signs, hits = "interval(lo, hi) ~ x + urban", hadamard(32)[1:21], []
    model = rs.LinearRegressor("y ~ x + urban", loss="mid_mse") if kind == "linear" else ML(formula)
    truth = model.fit(people[people.inside]).params_.to_numpy()
    for _ in range(RUNS):
        df, given = two_stages(rng, people, stratum), {"strata": "stratum", "cluster": "town"}
        side, h = 2 * df[["half"]].to_numpy() - 1, df.stratum.to_numpy()
        if kind == "fay":
            given = {"replicate_weights": 1 + side * signs[h] / 2, "replicate_type": kind}
            given |= {"rho": 0.5, "combined": False}
        elif kind == "jackknife":
            given = {"replicate_weights": 1 + side * np.eye(20)[h], "replicate_type": "jk2"}
            given |= {"combined": False}
        model.fit(df, design=rs.SurveyDesign("w", **given), subpopulation="inside")
        hits.append(covers(model, truth))
    print(kind, found := np.mean(hits, axis=0))
    assert np.all((found >= 0.93) & (found <= 0.97))


def few(rng, study):
    """Rows in which the coefficient of x is 0.5, and the fit's options."""
    n = 20 if study == "20 rows" else 300 if "clusters" in study else 100
    df, error = pd.DataFrame(rng.normal(size=(n, 5)), columns=list("xabcd")), rng.normal(size=n)
    options = {}
    if "clusters" in study:
        treated, count = (2, 30) if study == "2 of 30 clusters" else (3, 6)
        options["cluster"] = group = np.arange(n) % count
        df["x"] = 1.0 * (group < treated)
        error = np.sqrt(0.7) * error + np.sqrt(0.3) * rng.normal(size=count)[group]
    elif study == "a level of 2 rows":
        df["x"], options["survey_weight"] = 1.0 * (df.index < 2), rng.lognormal(0, 0.5, n)
    return in_brackets(df.assign(y=0.5 * df.x + 0.2 * df.a + 0.7 * error)), options


@pytest.mark.parametrize("target", ["y", "interval(lo, hi)"])
@pytest.mark.parametrize(
    "study", ["20 rows", "2 of 30 clusters", "3 of 6 clusters", "a level of 2 rows"]
)
def test_few_rows_or_clusters(study, target):
    rng, hits = np.random.default_rng(0), []
    for _ in range(FEW_RUNS):
        df, options = few(rng, study)
        models = [ML(f"{target} ~ x + a + b + c + d", small_sample=on) for on in (True, False)]
        try:
            hits.append([covers(model.fit(df, **options), 0.5, 1) for model in models])
        except ValueError:  # no maximum, or no interval
            continue
    corrected, plain = np.mean(hits, axis=0)
    print(study, target, len(hits), corrected, plain)
    assert len(hits) > 0.9 * FEW_RUNS
    assert corrected >= 0.93
    assert plain < corrected
