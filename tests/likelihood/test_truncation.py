"""How truncation is given, and what follows from it. ``test_wider_families`` has its likelihood."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.model_selection import cross_val_score

import ritstats as rs
from ritstats import LikelihoodRegressor
from tests.likelihood.wider import DATA, FORMULA, WINDOW


def fit(truncation, df=DATA, **options):
    model = LikelihoodRegressor(FORMULA, **{"family": "weibull"} | options)
    return model.fit(df, truncation=truncation)


def test_truncation_undoes_the_bias_of_selection():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(20_000, 1))
    y = 1 + x[:, 0] + rng.normal(size=20_000)
    seen = (y > 0) & (y < 3)
    X, ends = x[seen], np.c_[np.floor(2 * y), np.floor(2 * y) + 1][seen] / 2
    model = LikelihoodRegressor().fit(X, ends, truncation=(0, 3))
    assert (np.abs(model.results_.params - [1, 1, 0]) < 3 * model.results_.bse).all()
    assert LikelihoodRegressor().fit(X, ends).coef_[0] < 0.6
    assert model.summary().facts["Truncated"].count(f"{seen.sum():,} rows") == 2
    assert model.predict([[4.0]])[0] > 4  # predictions are for the whole population
    assert model.compare_turnbull().difference.abs().max() < 0.01
    assert stats.kstest(model.residuals("quantile", 0), "norm").pvalue > 0.01
    assert abs(np.corrcoef(model.residuals(), X[:, 0])[0, 1]) < 1e-6


def test_names_arrays_and_numbers_agree():
    named, arrays = fit(WINDOW), fit((DATA.entry.to_numpy(), list(DATA.cap)))
    assert named.params_.equals(arrays.params_)
    assert_allclose(fit((0, np.inf)).params_, fit(None).params_)
    assert_allclose(arrays.impute(DATA, truncation=WINDOW), named.impute(DATA))
    assert ((named.impute(DATA) >= DATA.entry) & (named.impute(DATA) <= DATA.cap)).all()
    with pytest.raises(ValueError, match="needs each row's window"):
        arrays.log_likelihood(DATA)
    assert (named.log_likelihood(DATA, truncation=(None, None)) != named.log_likelihood(DATA)).any()
    assert named.predict(DATA[["x", "arm"]]).shape == (400,)
    plain = LikelihoodRegressor(family="weibull")
    plain.fit(DATA[["x", "arm", "entry", "cap"]], DATA[["lo", "hi"]], truncation=WINDOW)
    assert_allclose(plain.params_, named.params_)
    scoring = {"scoring": rs.log_likelihood_scorer, "params": {"truncation": WINDOW}}
    assert np.isfinite(cross_val_score(named, DATA, **scoring)).all()


@pytest.mark.parametrize(
    ("truncation", "message"),
    [
        ("entry", r"must be a pair.*\(\"entry\", None\)"),
        (("cap", "entry"), "window is empty in rows 0, 1"),
        ((30, None), "outside its truncation window in rows .*detection limit censors"),
        ((DATA.entry.mask(DATA.index == 5), None), "missing.* in row 5"),
        (("entri", None), "Did you mean 'entry'"),
    ],
)
def test_bad_windows_are_named(truncation, message):
    with pytest.raises(ValueError, match=message):
        fit(truncation)


def test_a_level_that_always_reaches_the_top_of_its_window_is_separated():
    df = DATA.assign(
        cap=100.0, lo=DATA.lo.mask(DATA.arm == 1, 50), hi=DATA.hi.mask(DATA.arm == 1, 100)
    )
    with pytest.raises(ValueError, match=r"no finite estimate for 'arm'.*right-censored"):
        fit((None, "cap"), df)


def test_a_tail_without_a_peak_has_no_maximum():
    y = stats.pareto(4).ppf((np.arange(200) + 0.5) / 200)
    with pytest.raises(ValueError, match="far tail of a normal"):
        LikelihoodRegressor().fit(pd.DataFrame(index=range(200)), y, truncation=(1, None))


def test_a_window_given_as_an_array_is_explained_at_prediction_too():
    X, y = [[0.0], [1.0], [2.0], [3.0]], [1.0, 3.0, 2.0, 5.0]
    with pytest.raises(ValueError, match="must be a pair"):
        LikelihoodRegressor().fit(X, y).impute(X, y, truncation=np.array([0, 9]))
