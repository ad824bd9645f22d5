"""Every estimator with standard errors follows a design, and refuses one that gives no variance."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import ritstats as rs

FORMULA = "interval(lo, hi) ~ x"
USUAL = {"weights": "w", "strata": "stratum", "cluster": "psu"}


def survey():
    """Strata whose levels and slopes differ, so that ignoring them overstates every error."""
    rng, row = np.random.default_rng(0), np.arange(1200)
    df = pd.DataFrame({"stratum": row // 120, "psu": row // 20 % 6, "x": rng.normal(size=1200)})
    y = (df.stratum - 4.5) * (0.25 + 0.12 * df.x) + 0.3 * df.x + rng.normal(size=1200)
    df["lo"], df["hi"] = np.floor(y).where(y > -2).clip(upper=2), np.ceil(y).where(y < 2)
    return df.assign(y=y, hi=df.hi.clip(lower=-2), w=rng.uniform(1, 3, 1200), inside=df.psu > 0)


def of_fit(model):
    return lambda df, **given: model.fit(df, **given).bse_["x"]


DRAWS = {"draws": 4000, "random_state": 0}
ERRORS = {
    "likelihood": of_fit(rs.LikelihoodRegressor(FORMULA)),
    "linear": of_fit(rs.LinearRegressor("y ~ x", loss="mid_mse")),
    "semiparametric": of_fit(rs.SemiparametricRegressor(FORMULA)),
    "turnbull": lambda df, **given: (
        rs.turnbull("interval(lo, hi) ~ 1", df, **given).survival_frame([0]).std_error.iloc[0]
    ),
    "describe": lambda df, **given: rs.describe(
        "interval(lo, hi) ~ 1", df, "median", **given
    ).std_error.iloc[0],
    "bayesian": lambda df, **given: of_fit(rs.BayesianRegressor(FORMULA, **DRAWS))(df, **given),
}
NAMES = [pytest.param(name, marks=[pytest.mark.slow] * (name == "bayesian")) for name in ERRORS]


@pytest.mark.parametrize("name", NAMES)
def test_strata_replicates_fpc_and_subpopulations(name):
    # Draws are noisy, and no design shrinks the doubt about the shape inside a bracket.
    df, close = survey(), {"bayesian": 0.05, "describe": 0.02}.get(name, 1e-6)

    def error(data=df, subpopulation=None, **design):
        return ERRORS[name](data, design=rs.SurveyDesign(**design), subpopulation=subpopulation)

    usual, town = error(**USUAL), df.index.to_numpy() // 20
    assert usual < 0.75 * error(weights="w", cluster=town)
    assert_allclose(error(**USUAL, fpc=np.full(len(df), 12)), usual / np.sqrt(2), close)

    factors = np.where(town[:, None] // 6 == np.arange(60) // 6, 6 / 5, 1.0)
    factors[df.index, town] = 0
    jackknife = {"replicate_weights": factors, "replicate_type": "jkn", "scale": 5 / 6}
    assert_allclose(error(weights="w", combined=False, **jackknife), usual, 0.08)

    part = error(subpopulation="inside", **USUAL)
    assert_allclose(part, error(df.assign(w=df.w * df.inside), **USUAL), close)
    assert part > 1.05 * error(df[df.inside], **USUAL)


@pytest.mark.parametrize("name", NAMES)
def test_a_stratum_of_one_cluster_is_refused(name):
    df = survey().query("stratum > 0 or psu == 0")
    with pytest.raises(ValueError, match="single_unit"):
        ERRORS[name](df, design=rs.SurveyDesign(**USUAL))
    assert ERRORS[name](df, design=rs.SurveyDesign(**USUAL, single_unit="adjust")) > 0
