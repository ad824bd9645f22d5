"""``results_`` against statsmodels' own results, and what it refuses."""

import numpy as np
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

from ritstats import LikelihoodRegressor
from tests.likelihood.made import fit, survey

DF = survey().assign(y=lambda df: df.x + 0.3 * df.w + np.random.default_rng(1).normal(size=200))


def both(terms):
    """On exact normal rows, the sandwich without a small-sample factor is that of OLS."""
    ols = smf.ols(f"y ~ {terms}", DF).fit(cov_type="HC0")
    return fit(DF, f"y ~ {terms}", cov_type="HC0").results_, ols


@pytest.mark.parametrize(
    ("terms", "name"),
    [("x + g", "g"), ("g + C(town) + x", "C(town)"), ("0 + g + x", "g"), ("x * g", "g")],
)
def test_pairwise_tests_equal_those_of_ols(terms, name):
    options = {"method": ["hs", "bonferroni", "fdr_bh"], "alpha": 0.6}
    ours, theirs = (each.t_test_pairwise(name, **options) for each in both(terms))
    assert_frame_equal(ours.result_frame, theirs.result_frame, rtol=1e-7)
    assert ours.contrast_labels == theirs.contrast_labels


def test_pairwise_tests_do_not_depend_on_the_coding():
    expected = fit(DF).results_.t_test_pairwise("g").result_frame
    for term in ("C(g, contr.sum)", "C(g, contr.poly)", "C(g, contr.treatment('c'))"):
        found = fit(DF, f"interval(lo, hi) ~ x + z + {term}").results_.t_test_pairwise(term)
        assert_frame_equal(found.result_frame, expected, rtol=1e-7)
    plain = LikelihoodRegressor().fit(DF[["x", "g", "z"]], DF[["lo", "hi"]]).results_
    assert_frame_equal(plain.t_test_pairwise("g").result_frame, expected, rtol=1e-7)
    assert plain.t_test_pairwise("g", factor_labels="XYZ").contrast_labels == ["Y-X", "Z-X", "Z-Y"]


@pytest.mark.parametrize("term", ["g", "Log(scale):g"])
def test_pairwise_tests_use_the_clusters_degrees_of_freedom(term):
    results = fit(DF, scale_formula="~ g", fit_options={"cluster": "town"}).results_
    pairs = results.t_test_pairwise(term)
    expected = results.t_test(pairs.contrasts).summary_frame(xname=pairs.contrast_labels)
    assert_frame_equal(pairs.result_frame.iloc[:, :6], expected, rtol=1e-7)
    assert pairs.result_frame.coef["c-a"] == pytest.approx(results.params[f"{term}[T.c]"])


def test_pairwise_tests_name_what_they_cannot_do():
    for name in ("x", "x:g", "G"):
        with pytest.raises(ValueError, match="The factors are 'g'"):
            fit(DF, "y ~ x * g").results_.t_test_pairwise(name)
    with pytest.raises(ValueError, match="needs 3 names"):
        fit(DF).results_.t_test_pairwise("g", factor_labels=["one"])
    with pytest.raises(ValueError, match="penalised"):
        fit(DF, alpha=1).results_.t_test_pairwise("g")
    with pytest.raises(ValueError, match="single cluster"):
        fit(DF, fit_options={"cluster": "g"}).results_.t_test_pairwise("g")
    open_level = DF.assign(hi=DF.hi.mask(DF.g == "b", np.inf))
    results = fit(open_level, "interval(lo, hi) ~ g + C(w)", on_separation="limit").results_
    with pytest.raises(ValueError, match=r"no finite estimate for 'g\[T.b\]'"):
        results.t_test_pairwise("g")
    found = results.t_test_pairwise("C(w)").result_frame
    assert found["std err"]["3-1"] == pytest.approx(results.bse["C(w)[T.3]"])
    assert list(results.wald_test_terms().table.index) == ["Intercept", "C(w)", "Log(scale)"]


@pytest.mark.parametrize("options", [{}, {"skip_single": True, "combine_terms": ["g"]}])
def test_wald_tests_of_terms_equal_those_of_ols(options):
    ours, theirs = (each.wald_test_terms(scalar=True, **options).table for each in both("g * x"))
    assert_frame_equal(ours.drop("Log(scale)", errors="ignore"), theirs, rtol=1e-7)


def test_parts_of_the_covariance():
    results = fit(DF).results_
    whole = results.cov_params()
    assert results.cov_params(column=1) == whole.loc["x", "x"]
    assert_allclose(results.cov_params(r_matrix=np.eye(6)[:2]), whole.iloc[:2, :2])


def test_covariances_from_scores_count_copies_and_refuse_the_rest():
    counted, copied = (
        fit(DF, fit_options={"sample_weight": "w"}),
        fit(DF.loc[DF.index.repeat(DF.w)]),
    )
    assert_allclose(counted.results_.bsejac, copied.results_.bsejac)
    robust = fit(DF, fit_options={"sample_weight": "w"}, cov_type="HC0")
    assert_allclose(counted.results_.bsejhj, robust.results_.bse)
    for model in (fit(DF, alpha=1), fit(DF, fit_options={"cluster": "town"})):
        with pytest.raises(ValueError, match=r"penalised|would ignore the clusters"):
            model.results_.bsejhj  # noqa: B018


def test_every_member_works_or_says_why_not(tmp_path):
    results, path = fit(DF).results_, tmp_path / "results.pickle"
    results.save(path)
    assert_allclose(results.load(path).bse, results.bse)
    arguments = dict.fromkeys(["t_test", "f_test", "wald_test"], ("x = 0",))
    arguments |= {"t_test_pairwise": ("g",), "initialize": (results.model, results.params.values)}
    refused = {}
    for name in {name for name in dir(results) if name[0] != "_"} - {"save", "load"}:
        try:
            if callable(member := getattr(results, name)):
                member(*arguments.get(name, ()))
        except NotImplementedError as error:
            refused[name] = str(error)
    assert set(refused) == {"predict", "get_prediction", "bootstrap", "get_nlfun", "remove_data"}
    assert all(refused.values())


def test_a_term_may_be_spelled_as_in_the_formula():
    results = fit(survey(), "interval(lo, hi) ~ x + I(x**2) + np.log(z+1)").results_
    assert results.wald_test("I(x**2) = 0").pvalue == pytest.approx(results.pvalues["I(x ** 2)"])
    found = results.t_test(["np.log(z+1) = 0", "I( x ** 2 ) = 0"]).pvalue
    assert_allclose(found, results.pvalues.iloc[[3, 2]])
    with pytest.raises(ValueError, match="The parameters are 'Intercept', 'x'"):
        results.wald_test("I(x**3) = 0")
