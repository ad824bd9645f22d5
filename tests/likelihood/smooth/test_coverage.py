"""Coverage of the bands and size of the tests. Run it with -s to see the figures."""

import numpy as np
import pandas as pd
import pytest

import ritstats as rs
from tests.likelihood.smooth.simulated import CURVES, rows

FORMULA = "interval(lo, hi) ~ t + s(a) + s(b) + s(c) + s(u)"
# The arguments of the data, the added terms, the model and the fit.
STUDIES = {
    "narrow": ({"width": 0.5}, "", {}, {}),
    "coarse": ({"width": 2.0}, "", {}, {}),
    "100 rows": ({"n": 100}, "", {}, {}),
    "smooth scale": ({"spread": 0.5}, "", {"scale_formula": "~ s(a)"}, {}),
    "weights": ({}, "", {}, {"survey_weight": "w"}),
    "clusters": ({"n": 600, "group_sd": 0.5}, "", {}, {"cluster": "id", "survey_weight": "w"}),
    "random intercept": ({"group_sd": 0.5}, " + (1 | id)", {}, {}),
    "distant groups": ({"group_sd": 1.5}, " + (1 | id)", {}, {}),
}


def covered(fit, term, x, truth, weight):
    """The share of every tenth row in which the band holds the centred curve."""
    band = fit.predict_smooth(term, x[::10])
    truth = (truth - np.average(truth, weights=weight)).to_numpy()[::10]
    return np.mean((band["lower"] <= truth) & (truth <= band["upper"]))


def one_sample(seed, name):
    made, added, model, options = STUDIES[name]
    data = rows(seed, **made)
    fit = rs.LikelihoodRegressor(FORMULA + added, **model).fit(data, **options)
    weight = data["w"] if "survey_weight" in options else None
    found = {}
    for x, curve in CURVES.items():
        found[f"s({x})"] = covered(fit, f"s({x})", data[x], curve(data[x]), weight)
    if model:
        found["scale"] = covered(fit, "Log(scale):s(a)", data["a"], data["log_scale"], weight)
    lower, upper = fit.conf_int().loc["t"]
    found |= {"t": lower <= 0.5 <= upper, "Wald": fit.smooths_["pvalue"]["s(u)"] < 0.05}
    if not options:
        found["LR"] = fit.lr_test_terms()["pvalue"]["s(u)"] < 0.05
    return found


@pytest.mark.slow
@pytest.mark.parametrize("name", STUDIES)
def test_bands_cover_on_average_and_tests_keep_their_level(name):
    found = pd.DataFrame([one_sample(2000 + seed, name) for seed in range(250)]).mean()
    print(name, found.round(3).to_dict())
    bands = found.drop(["t", "Wald", "LR"], errors="ignore")
    assert 0.93 < bands.mean() < 0.985
    assert bands.min() > 0.92
    assert 0.91 < found["t"] < 0.99  # three Monte Carlo errors
    assert (found.filter(["Wald", "LR"]) < 0.085).all()
