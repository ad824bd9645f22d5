import numpy as np
import pytest

from ritstats import theory
from ritstats.theory.convergence import SCENARIOS

SIZES = [200, 20_000]


@pytest.mark.parametrize(
    ("scenario", "converge", "do_not"),
    [
        ("noise-free", ["lm", "mid_mse"], ["left_mse"]),
        ("symmetric noise", ["avgl_mae"], ["right_mse"]),
        ("skewed noise", ["avgl_mse"], ["lm"]),
        ("clipped", ["lm"], ["mid_mse"]),
        ("fixed brackets", ["likelihood"], ["lm"]),
        pytest.param("symmetric noise", ["mid_mae"], [], marks=pytest.mark.slow),
        *(pytest.param(each, [], ["mid_mae"], marks=pytest.mark.slow) for each in SCENARIOS[2:]),
    ],
)
def test_which_methods_reach_the_truth(scenario, converge, do_not):
    study = theory.consistency_study(SIZES, converge + do_not, scenario, n_repeats=8)
    verdicts = study.groupby("method").converges.all()
    assert verdicts[converge].all()
    assert not verdicts[do_not].any()


def test_errors_are_in_the_units_of_y():
    # An end lies q/3 from y on average, and least squares has error sd · sqrt(chi2(3) / n).
    methods = ["left_mse", "mid_mse"]
    study = theory.consistency_study(SIZES, methods, "noise-free", labels="skewed", n_repeats=10)
    left, mid = study[study.n == SIZES[-1]].itertuples()
    assert left.bias == pytest.approx(10, abs=0.1)
    expected = 30 / np.sqrt(24) * np.sqrt(8 / np.pi / SIZES[-1])
    assert mid.error == pytest.approx(expected, abs=4 * mid.std_error)


def test_the_likelihood_has_no_rows_where_it_has_no_maximum():
    study = theory.consistency_study([100, 200], ["mid_mse", "likelihood"], "clipped", n_repeats=5)
    assert set(study.method) == {"mid_mse"}


def test_a_size_with_no_maximum_shows_nan_and_the_rest_still_count():
    # With little noise, a small sample falls in just the two brackets that meet at 30.
    sizes, methods = [50, 10_000, 40_000], ["likelihood", "mid_mse"]
    study = theory.consistency_study(sizes, methods, "fixed brackets", noise=5, n_repeats=8)
    assert study.error.isna().tolist() == [True] + [False] * 5
    assert study.converges.tolist() == [True] * 3 + [False] * 3
