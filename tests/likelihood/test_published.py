"""Published fits of real data."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import ritstats as rs
from ritstats import LikelihoodRegressor

KAKADU = {  # intReg 0.2-8, tests/intReg.Rout.save
    "Intercept": 7.390819,
    "sex[T.male]": -0.255675,
    "np.log(income)": 0.372862,
    "age": -0.044666,
    "schooling": -0.195242,
    "recparks": -0.034879,
    "jobs": -0.687059,
    "lowrisk": -0.864370,
    "wildlife": -0.012024,
    "future": 0.145218,
    "aboriginal": 0.002306,
    "finben": -0.157557,
    "mineparks": 0.539109,
    "moreparks": 0.521039,
    "gov": -1.508886,
    "envcon[T.yes]": 0.237526,
    "vparks[T.yes]": 0.275681,
    "tvenv": -0.125687,
    "major[T.yes]": 0.436197,
}


@pytest.fixture
def read(shared_data):
    return lambda name: pd.read_csv(shared_data / "intervals" / f"{name}.csv")


def test_anes_income():
    formula = "interval(income_lo, income_hi) ~ age + I(age**2) + educ"
    fit = LikelihoodRegressor(formula, family="lognormal").fit(rs.datasets.anes_income())
    assert_allclose(fit.params_, [7.656009603, 0.085481303, -0.000836305, 0.193531013], atol=2e-9)
    assert fit.bse_["educ"] == pytest.approx(0.016832522, abs=1e-9)
    assert np.log(fit.scale_) == pytest.approx(-0.225209769, abs=1e-9)
    assert fit.llf_ == pytest.approx(-2730.324339, abs=1e-6)


def test_breast_cosmesis(read):
    df, formula = read("bcdeter"), "interval(lower, upper) ~ treat"
    fit = LikelihoodRegressor(formula, family="weibull", small_sample=False).fit(df)
    assert fit.llf_ == pytest.approx(-149.75697, abs=1e-5)
    ratio = fit.summary(exponentiate=True).table.loc["treat", ["exp(estimate)", "2.5%", "97.5%"]]
    assert_allclose(ratio, [0.567564, 0.408498, 0.788568], atol=1e-6)
    varying = LikelihoodRegressor(formula, family="weibull", scale_formula="~ treat").fit(df)
    assert varying.llf_ == pytest.approx(-146.20134, abs=1e-5)
    assert varying.lr_test(fit)[:2] == pytest.approx((2 * (149.75697 - 146.20134), 1), abs=1e-4)
    robust = LikelihoodRegressor(formula, family="lognormal", cov_type="HC0").fit(df)
    assert robust.bse_["treat"] == pytest.approx(0.199217, abs=1e-6)


def test_natural_park(read):
    df = read("natural_park")
    second = np.where(df.answers.str[0] == "y", df.bidh, df.bidl)
    y = rs.Intervals.from_bids(np.c_[df.bid1, second], df.answers)
    fit = LikelihoodRegressor(family="weibull", small_sample=False).fit(df[[]], y)
    assert fit.llf_ == pytest.approx(-408.22068, abs=1e-5)
    columns = ["estimate", "lower", "upper"]
    median, mean = (fit.predict_frame(df, what)[columns].iloc[0] for what in ("median", "mean"))
    assert_allclose(median, [14.7408, 11.9653, 18.1601], atol=1e-4)
    assert_allclose(mean, [31.0767, 25.4156, 37.9989], atol=1e-4)
    assert rs.turnbull(y).survival(3) == pytest.approx(0.6983, abs=5e-5)


def test_kakadu(read):
    df = read("kakadu_300").replace({"upper": {999: np.inf}})
    terms = " + ".join(name.split("[")[0] for name in KAKADU if name != "Intercept")
    fit = LikelihoodRegressor(f"interval(lower, upper) ~ {terms}", family="lognormal").fit(df)
    assert_allclose(fit.params_[list(KAKADU)], list(KAKADU.values()), atol=5e-4)
    assert fit.llf_ == pytest.approx(-226.8, abs=0.05)
    assert fit.scale_ == pytest.approx(2.612337, abs=5e-4)


def test_kakadu_has_no_loglogistic_mean(read):
    df = read("kakadu").replace({"upper": {999: np.inf}})
    fit = LikelihoodRegressor("interval(lower, upper) ~ age", family="loglogistic").fit(df)
    assert fit.scale_ > 1
    assert np.isfinite(fit.predict(df)).all()
    with pytest.raises(ValueError, match=r"no finite mean.*upper"):
        fit.predict_mean(df)
    assert np.all((fit.predict_mean(df, upper=250) > 0) & (fit.predict_mean(df, upper=250) < 250))


def test_belgian_wages(read):
    df = read("bwages")
    df["bracket"] = pd.cut(df.wage, [0, 5, 10, 15, 25, np.inf])
    fit = LikelihoodRegressor("bracket ~ C(educ) + poly(exper, 2)", family="lognormal").fit(df)
    expected = [1.8940, 0.2131, 0.3688, 0.5300, 0.7176, 6.4987, -2.1680]
    assert_allclose(fit.params_, expected, atol=5e-4)
    assert fit.llf_ == pytest.approx(-1354, abs=0.5)
    assert fit.scale_ == pytest.approx(0.2847, abs=5e-5)


def test_ucla_grades(read):
    fit = LikelihoodRegressor("interval(lgpa, ugpa) ~ 1").fit(read("ucla_gpa_targets"))
    assert -2 * fit.llf_ == pytest.approx(103.49, abs=0.005)


def test_a_gene_that_always_means_resistance(read):
    df = read("mic_ecoli")
    y = rs.Intervals.parse(df.amp_mic, dilution=2).transform(np.log2)
    X = df.iloc[:, 1:9].gt(0).assign(type=df.mlst_cat)
    always = [gene for gene in X.columns[:8] if (df.amp_mic[X[gene]] == ">8").all()]
    with pytest.raises(ValueError, match="no finite estimate for 'blatem_buj2b', 'blactxm_buj2be'"):
        LikelihoodRegressor().fit(X, y)
    limit = LikelihoodRegressor(on_separation="limit").fit(X, y)
    assert len(always) == 6
    assert np.all(limit.params_[always] == np.inf)
    others = ~X[always].any(axis=1).to_numpy()
    rest = LikelihoodRegressor().fit(X.drop(columns=always)[others], y[others])
    assert_allclose(limit.params_.drop(always), rest.params_)
    assert_allclose(limit.bse_.drop(always), rest.bse_)


def test_the_likelihood_finds_the_effect_of_age_on_bracketed_income(read):
    answers = ["Refused", "Don't know", "No answer", "Not applicable"]
    model = LikelihoodRegressor(
        f"interval(rincome, na_values={answers}) ~ age", family="lognormal", missing="drop"
    )
    assert model.fit(read("gss_income")).results_.tvalues["age"] > 5
