"""The marginal likelihood and its maximum, against lme4, GLMMadaptive and brute force."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import logsumexp
from statsmodels.tools.numdiff import approx_fprime, approx_hess

from ritstats import LikelihoodRegressor
from ritstats.families import FAMILIES
from tests.likelihood.mixed.made import (
    by_group,
    fixed_part,
    grouped,
    normal_grid,
    one_factor,
    row_likelihoods,
)

LME4 = json.loads((Path(__file__).parents[1] / "reference" / "lme4.json").read_text())
EXACT = pd.DataFrame(LME4["data"])


def fit(terms, data, family="normal", scale_formula=None, **options):
    formula = f"interval(lo, hi) ~ t + w + {terms}"
    return LikelihoodRegressor(formula, family=family, scale_formula=scale_formula).fit(
        data, **options
    )


@pytest.mark.parametrize("known", LME4["fits"], ids=lambda known: known["formula"][12:])
def test_exact_rows_give_lmer(known):
    found = LikelihoodRegressor(known["formula"]).fit(EXACT)
    assert_allclose([found.llf_, found.aic_], [known["llf"], known["aic"]], rtol=0, atol=1e-5)
    assert_allclose([*found.params_, found.scale_], [*known["params"], known["scale"]], rtol=1e-4)
    assert_allclose(np.sort(found.group_sd_), known["sd"], atol=2e-4)
    assert_allclose(np.sort(found.group_corr_), known["corr"], atol=2e-4)
    assert_allclose(found.predict(EXACT[:20]), known["fitted"], atol=1e-4)
    # lmer takes the variances as known; the observed information does not.
    assert_allclose(found.bse_, known["errors"], rtol=0.025)


@pytest.mark.parametrize("known", LME4["fits"], ids=lambda known: known["formula"][12:])
def test_reml_on_exact_rows_gives_lmers_default(known):
    found = LikelihoodRegressor(known["formula"]).fit(EXACT).variance_components(reml=True).estimate
    kinds = found.index.get_level_values("statistic")
    assert_allclose(np.sort(found[kinds == "sd"]), known["reml_sd"], atol=2e-4)
    assert_allclose(np.sort(found[kinds == "corr"]), known["reml_corr"], atol=5e-4)


def test_reml_leaves_the_fit_as_it_was_and_refuses_a_design():
    data = grouped(8, 5, 1.0, seed=3)
    found = fit("(1 | g)", data)
    before = found.variance_components()
    restricted = found.variance_components(reml=True)
    assert (restricted.estimate > 1.02 * before.estimate).all()
    pd.testing.assert_frame_equal(restricted.iloc[:, 1:], before.iloc[:, 1:])
    pd.testing.assert_frame_equal(found.variance_components(), before)
    with pytest.raises(ValueError, match="Leave reml out"):
        fit("(1 | g)", data, survey_weight=1.0 + data.g % 2).variance_components(reml=True)


def test_a_variance_of_zero_is_an_answer_with_lme4s_interval():
    found = LikelihoodRegressor("z ~ (1 | none)").fit(EXACT)
    assert found.group_sd_.tolist() == found.icc_.tolist() == [0]
    assert_allclose(found.llf_, LikelihoodRegressor("z ~ 1").fit(EXACT).llf_)
    assert found.lr_test_pooled().pvalue == 1
    row = found.variance_components().iloc[0]
    assert_allclose(row, [0, np.nan, 0, LME4["limit"]], rtol=2e-3)
    assert "boundary of SD(Intercept | none)" in " ".join(str(found.summary()).split())


def test_viral_load(shared_data):
    data = pd.read_csv(shared_data / "intervals" / "viral_load.csv").dropna(subset="RNA")
    load = np.log10(data.RNA)
    data = data.assign(lo=load.where(data.RNAcens != 1), hi=load.where(data.RNAcens != 2))
    found = LikelihoodRegressor("interval(lo, hi) ~ C(Fup) + (1 | Patid)").fit(data)
    figures = (
        found.llf_,
        found.intercept_,
        found.bse_.iloc[0],
        found.group_sd_.iloc[0],
        found.scale_,
    )
    assert_allclose(figures, [-417.556, 3.617, 0.127, 0.885, 0.594], rtol=0, atol=5e-4)


@pytest.mark.parametrize(
    ("family", "size", "width", "sd"),
    [
        ("normal", 2, 3, 1),
        ("normal", 5, 5, 4),
        ("logistic", 3, 0, 8),
        pytest.param("student_t", 2, 0, 4, marks=pytest.mark.slow),
        ("weibull", 4, 2, 1),
    ],
)
def test_one_factor_has_the_brute_force_maximum_and_errors(family, size, width, sd):
    data = grouped(40, size, width, sd=sd, family=family)
    found = fit("(1 | g)", data, family)
    X = np.c_[np.ones(len(data)), data[["t", "w"]]]

    def likelihood(p):
        return one_factor(data, family, X @ p[:3], np.exp(p[3]), p[4]).sum()

    best = np.r_[found.params_, np.log(found.scale_), found.group_sd_]
    assert_allclose(found.llf_, likelihood(best), rtol=0, atol=1e-5)
    errors = np.r_[
        np.diag(found.cov_params(full=True)) ** 0.5, found.variance_components().iloc[0, 1]
    ]
    assert np.abs(approx_fprime(best, likelihood, centered=True) * errors).max() < 1e-3
    if size == 2:
        assert_allclose(errors, np.diag(np.linalg.inv(-approx_hess(best, likelihood))) ** 0.5, 2e-3)


def test_correlated_slopes_by_brute_force():
    data = grouped(30, 5, 2.5, slope=1.0, seed=1)
    found, (u, log_weight) = fit("(1 + t | g)", data), normal_grid(65)
    (first, second), rho = found.group_sd_, found.group_corr_.iloc[0]
    a, b = u[:, None, None], u[:, None]
    loc = (
        fixed_part(found, data)
        + first * a
        + second * (rho * a + (1 - rho**2) ** 0.5 * b) * data.t.values
    )
    logs = by_group(row_likelihoods(data, "normal", loc, found.scale_), data.g)
    logs += log_weight[:, None, None] + log_weight[:, None]
    assert_allclose(found.llf_, logsumexp(logs, axis=(0, 1)).sum(), rtol=0, atol=1e-4)
    posterior = np.exp(logs - logsumexp(logs, axis=(0, 1)))
    assert_allclose(
        found.group_effects_["Intercept"], (first * a * posterior).sum(axis=(0, 1)), atol=1e-4
    )


def test_nested_factors_by_brute_force():
    data = grouped(32, 2, 3, other=1.5, n_other=8, nested=True)
    found, (u, log_weight) = fit("(1 | h/g)", data), normal_grid(81)
    outer, inner = found.group_sd_
    loc = fixed_part(found, data) + outer * u[:, None, None] + inner * u[:, None]
    logs = by_group(row_likelihoods(data, "normal", loc, found.scale_), data.g)
    logs = by_group(logsumexp(logs + log_weight[:, None], axis=1), np.arange(32) % 8)
    assert_allclose(
        found.llf_, logsumexp(logs + log_weight[:, None], axis=0).sum(), rtol=0, atol=1e-4
    )
    assert_allclose(found.llf_, fit("(1 | g) + (1 | h)", data).llf_)
    total = outer**2 + inner**2 + found.scale_**2
    assert_allclose(found.icc_, [outer**2 / total, (outer**2 + inner**2) / total])


@pytest.mark.parametrize(("family", "size", "width"), [("normal", 4, 4), ("weibull", 2, 2)])
def test_crossed_factors_by_brute_force(family, size, width):
    data = grouped(30, size, width, sd=1.5, other=1.5, family=family, seed=3)
    found, (u, log_weight) = fit("(1 | g) + (1 | h)", data, family), normal_grid(41)
    v, log_other = (each[::2] for each in normal_grid(201))

    def likelihood(scale, sd, other):
        loc = fixed_part(found, data) + other * v[:, None, None] + sd * u[:, None]
        rows = row_likelihoods(data, family, loc, scale)
        first, second = (by_group(rows * (data.h == j).values, data.g) for j in (0, 1))
        mass = np.einsum(
            "aug,bug,u->abg", np.exp(first), np.exp(second), np.exp(log_weight), optimize=True
        )
        return logsumexp(
            np.log(mass + 1e-300).sum(axis=2) + log_other + log_other[:, None]
        ) + np.log(4)

    best = np.r_[found.scale_, found.group_sd_]
    assert_allclose(found.llf_, top := likelihood(*best), rtol=0, atol=0.03)
    for step in 0.02 * np.eye(3)[:2]:  # the true maximum is within 1% in both
        assert max(likelihood(*best * (1 + step)), likelihood(*best * (1 - step))) < top


def test_a_crossed_factor_without_variance_leaves_the_likelihood_of_quadrature():
    data = grouped(50, 6, 5, sd=3.0)
    data = pd.concat([data, data.assign(g=data.g + 50, h=1 - data.h)])  # both levels are alike
    one, both = fit("(1 | g)", data), fit("(1 | g) + (1 | h)", data)
    assert both.group_sd_["h"].iloc[0] == 0
    assert_allclose(both.llf_, one.llf_, rtol=0, atol=0.02)  # uncorrected, it is lower by about 2


@pytest.mark.parametrize(
    ("family", "width", "sd", "seed"),
    [("normal", 0, 0, 160), ("normal", 1, 0, 34), ("weibull", 1, 2, 369), ("weibull", 1, 2, 681)],
)
def test_crossed_slopes_reach_a_maximum_among_variances_near_zero(family, width, sd, seed):
    data = grouped(40, 4, width, sd=sd, other=0.5, n_other=6, family=family, seed=seed)
    free, independent = (fit(f"(t {bar} g) + (1 | h)", data, family) for bar in ["|", "||"])
    assert free.llf_ > independent.llf_ - 0.01


def test_a_scale_formula_an_offset_and_truncation_by_brute_force():
    data = grouped(50, 5, 1.0, seed=4).assign(entry=-1.0, never=np.inf, z=lambda d: np.sin(d.t))
    data = data[data.lo >= data.entry]
    found = fit("offset(z) + (1 | g)", data, scale_formula="~ t", truncation=("entry", None))
    u, log_weight = normal_grid(401)

    def likelihood(p):
        loc = (p[0] + p[1] * data.t + p[2] * data.w + data.z).values + p[5] * u[:, None]
        scale = np.exp(p[3] + p[4] * data.t.values)
        rows = row_likelihoods(data, "normal", loc, scale)
        rows -= row_likelihoods(data, "normal", loc, scale, ("entry", "never"))
        return logsumexp(by_group(rows, data.g) + log_weight[:, None], axis=0).sum()

    best = np.r_[found.params_, found.scale_params_, found.group_sd_]
    assert_allclose(found.llf_, likelihood(best), rtol=0, atol=1e-5)
    assert np.abs(approx_fprime(best, likelihood, centered=True)).max() < 1e-3


@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_integrates_its_own_rows(family):
    data = grouped(40, 3, 1.0, sd=1.8, scale=0.6, family="logistic", seed=5)
    data[["lo", "hi"]] = np.exp(data[["lo", "hi"]] / 1.5)
    found, (u, log_weight) = fit("(1 | g)", data, family), normal_grid(121)
    typical, sd = found.for_groups("typical"), found.group_sd_.iloc[0]
    copies = data.iloc[np.tile(np.arange(len(data)), len(u))].reset_index()
    rows = typical.log_likelihood(copies, offset=np.repeat(sd * u, len(data))).reshape(len(u), -1)
    expected = logsumexp(by_group(rows, data.g) + log_weight[:, None], axis=0).sum()
    assert_allclose(found.llf_, expected, rtol=0, atol=1e-4)
    assert found.lr_test_pooled().statistic > 1


@pytest.mark.parametrize("terms", ["(1 + t | g)", "(1 | g) + (1 | h)"])
def test_frequency_weights_are_copies_and_order_and_units_do_not_matter(terms):
    data = grouped(30, 5, 1.5, slope=0.8, other=1.0, n_other=6, seed=1)
    data["count"] = np.random.default_rng(0).integers(1, 4, len(data))
    copies = data.loc[data.index.repeat(data["count"])].sample(frac=1, random_state=0)
    copies = copies.assign(lo=1e3 * copies.lo + 1e7, hi=1e3 * copies.hi + 1e7, t=copies.t + 2e3)
    weighted, copied = fit(terms, data, sample_weight="count"), fit(terms, copies)
    assert_allclose(copied.llf_, weighted.llf_, rtol=0, atol=1e-3)
    assert_allclose(copied.coef_, 1e3 * weighted.coef_, rtol=1e-3)
    assert_allclose(copied.bse_[1:], 1e3 * weighted.bse_[1:], rtol=1e-3)
    assert_allclose(copied.conf_int()[1:], 1e3 * weighted.conf_int()[1:], rtol=2e-3)


def test_a_long_factor_beside_random_effects_equals_its_columns():
    data = grouped(100, 6, 1.0, other=0.5, n_other=55)
    columns = pd.get_dummies(data.h, prefix="h", drop_first=True, dtype=float)
    long = fit("C(h) + (1 | g)", data)
    wide = fit(" + ".join([*columns, "(1 | g)"]), data.join(columns))
    assert_allclose(long.params_, wide.params_, atol=1e-5)
    assert_allclose(long.conf_int(), wide.conf_int(), atol=1e-4)
    assert_allclose(
        long.predict_frame(data[:3]), wide.predict_frame(data.join(columns)[:3]), atol=1e-4
    )
