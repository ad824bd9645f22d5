"""Coverage of margins and pooled imputations. ``pytest -m slow -s`` prints the figures."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import ritstats as rs

pytestmark = pytest.mark.slow

EDGES = np.array([0, 15, 25, 35, 50, 75, 100, 150, np.inf])
STRATA, TOWNS, HOUSEHOLDS = 20, 400, 60
DESIGN = rs.SurveyDesign("w", "stratum", "town")
WHAT = ["mean", "median", "gini", "theil", "poverty_rate", "poverty_gap"]


def bracketed(df, y, edges=EDGES):
    bracket = np.searchsorted(edges, y)
    return df.assign(y=y, lo=edges[bracket - 1], hi=edges[bracket])


def population():
    """Strata differ in x, towns in x and in income, and regions in a way that no model is told."""
    rng, town = np.random.default_rng(0), np.repeat(np.arange(STRATA * TOWNS), HOUSEHOLDS)
    df = pd.DataFrame({"town": town, "stratum": town // TOWNS})
    df["x"] = (df.stratum - 10) / 15 + rng.normal(0, 0.4, STRATA * TOWNS)[town]
    df["x"] += rng.normal(0, 0.8, len(df))
    df["region"] = np.where(df.stratum % 2, "north", "south")
    noise = rng.normal(0, 0.25, STRATA * TOWNS)[town] + rng.normal(0, 0.6, len(df))
    return bracketed(df, np.exp(3.8 + 0.35 * df.x + 0.1 * (df.region == "north") + noise))


def draw(everyone, rng):
    """Three to five towns a stratum, and in each more households with a low x."""
    counts = 3 + np.arange(STRATA) % 3
    towns = np.concatenate([s * TOWNS + rng.choice(TOWNS, n, False) for s, n in enumerate(counts)])
    df = everyone.iloc[(towns[:, None] * HOUSEHOLDS + np.arange(HOUSEHOLDS)).ravel()]
    chance = np.where(df.x < 0, 0.4, 0.25)
    return df.assign(w=1 / chance / counts[df.stratum])[rng.random(len(df)) < chance]


def true_values(y, line):
    ratio, rank = np.sort(y) / y.mean(), (np.arange(len(y)) + 0.5) / len(y)
    inequality = [(ratio * (2 * rank - 1)).mean(), (ratio * np.log(ratio)).mean()]
    return [y.mean(), y.median(), *inequality, (y <= line).mean(), (1 - y / line).clip(0).mean()]


def coverage(study, truth, repeats):
    rng = np.random.default_rng(1)
    frames = (study(rng) for _ in range(repeats))
    found = sum((each.lower <= truth) & (truth <= each.upper) for each in frames) / repeats
    print(f"\n{(100 * found).round(1).to_string()}")
    return found


def test_margins_of_a_stratified_clustered_sample_cover():
    everyone = population()
    line = 0.6 * everyone.y.median()
    whole, north = (
        true_values(y, line) for y in (everyone.y, everyone.y[everyone.region == "north"])
    )

    def study(rng):
        model = rs.LikelihoodRegressor("interval(lo, hi) ~ x", family="lognormal")
        fit = model.fit(draw(everyone, rng), design=DESIGN)
        found = {
            "model": fit.margins(WHAT, relative_line=0.6),
            "fixed line": fit.margins(WHAT[-2:], line=line),
            "conditional": fit.margins(WHAT, relative_line=0.6, conditional=True),
            "region": fit.margins(WHAT, "region", relative_line=0.6).loc["north"],
        }
        return pd.concat(found)

    found = coverage(study, whole + whole[-2:] + whole + north, 520)
    assert found.between(0.92, 0.98).all()  # each has a Monte Carlo error of 0.01
    assert 0.94 < found.mean() < 0.96


def test_pooled_imputations_of_a_stratified_clustered_sample_cover():
    everyone = population()
    slope = np.polyfit(everyone.x, np.log(everyone.y), 1)[0]
    mean, _, gini, _, poverty, _ = true_values(everyone.y, 30)

    def study(rng):
        df = draw(everyone, rng)
        refused = rng.random(len(df)) < np.where(df.x > 0, 0.25, 0.1)
        df = df.assign(lo=df.lo.mask(refused), hi=df.hi.mask(refused))
        model = rs.LikelihoodRegressor("interval(lo, hi) ~ x", family="lognormal", missing="drop")
        draws = model.fit(df, design=DESIGN).sample_imputations(df, 10, rng)
        fits = [
            rs.LikelihoodRegressor("y ~ x", family="lognormal").fit(df.assign(y=y), design=DESIGN)
            for _, y in draws.items()
        ]
        margins = (each.margins(["mean", "gini", "poverty_rate"], line=30) for each in fits)
        return pd.concat([rs.pool(fits).loc[["x"]], rs.pool(margins)])

    assert coverage(study, [slope, mean, gini, poverty], 600).between(0.93, 0.98).all()


def test_a_bracketed_regressor_is_imputed_from_the_outcome_too():
    slopes = []

    def study(rng, n=500):
        z, noise = rng.normal(size=(2, n))
        x = 0.5 * z + rng.normal(size=n)
        df = pd.DataFrame({"z": z, "outcome": 0.5 * x + 0.3 * z + 0.5 * noise})
        df = bracketed(df, x, np.array([-np.inf, -1, 1, np.inf]))
        fit = rs.LikelihoodRegressor("interval(lo, hi) ~ outcome + z").fit(df)

        def analyse(x):
            return sm.OLS(df.outcome.to_numpy(), np.c_[x, z, np.ones(n)]).fit()

        found = rs.pool(analyse(x) for _, x in fit.sample_imputations(df, 20, rng).items())
        slopes.append([found.estimate[0], analyse(fit.impute(df)).params[0]])
        return found.iloc[:2]

    assert coverage(study, [0.5, 0.3], 260).between(0.93, 0.97).all()
    pooled, from_means = np.mean(slopes, axis=0)
    print(f"slopes: {pooled:.3f} pooled, {from_means:.3f} from impute")
    assert pooled == pytest.approx(0.5, abs=0.005)
    assert from_means > 0.55
