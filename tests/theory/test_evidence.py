import numpy as np
import pytest
from scipy import stats

from ritstats.theory import evidence
from ritstats.theory.evidence import Check, Comparison, exactly


def by_chance(p_value):
    return Comparison("x", "=", 0.0, 0.1, 0.1, p_value)


def test_chunks_give_the_mean_and_error_of_the_whole():
    values = 1e9 + np.random.default_rng(0).normal(size=1000) + np.arange(1000) / 100
    tally = evidence.Tally()
    for part in np.split(values, [1, 400]):
        tally.add(part)
    found = tally.as_mean("x", 1e9 + 5)
    assert found.std_error == pytest.approx(stats.sem(values))
    assert found.p_value == pytest.approx(stats.ttest_1samp(values, 1e9 + 5).pvalue, rel=1e-4)
    assert tally.largest == values.max()


def test_the_tests_of_counts_are_scipys():
    first, second = np.array([[40, 70], [90, 100]]), np.array([[55, 60], [85, 100]])
    fit = stats.chisquare(first.ravel(), second.ravel())
    assert evidence.same_cells("x", first, second).p_value == pytest.approx(fit.pvalue)
    alike = stats.chi2_contingency([first.ravel(), second.ravel()])
    assert evidence.same_samples("x", first, second).p_value == pytest.approx(alike.pvalue)
    for relation, side in [("=", "two-sided"), ("<=", "greater")]:
        exact = stats.binomtest(60, 100, 0.5, side).pvalue
        assert evidence.binomial("x", relation, 0.5, 60, 100).p_value == pytest.approx(exact)


def test_counts_in_an_impossible_cell_fail():
    counts, expected = np.array([60, 100, 840]), np.array([0.0, 100, 900])
    assert evidence.same_cells("x", counts, expected).p_value < 1e-6


def test_only_comparisons_by_chance_share_the_level():
    sure = [exactly("x", "=", 1, 1)] * 9
    assert not Check("c", [by_chance(0.006), *sure], 0.01).passed
    assert Check("c", [by_chance(0.006), by_chance(0.5), *sure], 0.01).passed


def test_nan_never_passes():
    for comparison in [
        by_chance(np.nan),
        exactly("x", "<=", 1, np.nan),
        evidence.within_error("x", 0, np.nan, np.nan),
    ]:
        assert not Check("c", [comparison], 0.01).passed


def test_a_check_shows_its_verdict():
    check = Check("Theorem 1", [exactly("P(a < b)", "<=", 1, 2)], 0.01)
    assert "Theorem 1: FAILED" in repr(check)
    assert "P(a &lt; b)" in check._repr_html_()
