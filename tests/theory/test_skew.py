"""``diagnose`` suggests a log family for skewed positive outcomes, and for no others."""

import numpy as np
import pandas as pd
import pytest

from ritstats import simulate
from ritstats.theory import diagnose


def banded(y, bottom=0.0):
    return simulate.brackets(y, [bottom, *np.quantile(y, [0.1, 0.3, 0.5, 0.75, 0.93]), np.inf])


@pytest.mark.parametrize("label", [banded, lambda y: banded(y, -np.inf), lambda y: y])
@pytest.mark.parametrize(
    ("draw", "family"),
    [
        (lambda rng: rng.lognormal(10, 0.5, 800), "lognormal"),
        (lambda rng: rng.exponential(5, 800), "weibull"),
        (lambda rng: rng.normal(100, 10, 800), None),
        (lambda rng: 100 - rng.gamma(2, 4, 800), None),
    ],
)
def test_the_family_follows_the_skew(draw, family, label):
    found = diagnose(label(draw(np.random.default_rng(0))))
    assert found.family == family
    assert (
        (f"family={family!r}" in found.estimator) == ("log family" in found.advice) == bool(family)
    )


def test_zeros_and_negative_values_have_no_log():
    y = np.random.default_rng(0).lognormal(size=300)
    assert diagnose(np.append(y, 0)).family is None
    assert diagnose(banded(y - 1, -np.inf)).family is None


def test_a_skew_that_the_covariates_explain_does_not_count():
    rng = np.random.default_rng(0)
    x = rng.lognormal(0, 0.7, 1000)
    labels = banded(50 + 20 * x + rng.normal(0, 8, 1000))
    raw = pd.DataFrame({"x": x, "note": [f"row {j}" for j in range(1000)], "gap": np.nan})
    assert diagnose(labels).family == "lognormal"
    assert diagnose(labels, raw).family is None
    assert diagnose(labels, raw[["note"]]).family == "lognormal"
