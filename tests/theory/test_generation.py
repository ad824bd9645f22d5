from functools import partial

import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import ritstats as rs
from ritstats import simulate, theory
from ritstats.distributions import RandomInterval
from ritstats.families import autodiff
from ritstats.theory import density
from ritstats.theory.setting import read_setting
from tests.theory.faults import alter_annotation, failures, use_sampler, wrap

N = 20_000
theorem_3_1 = partial(theory.theorem_3_1, n_draws=N)
theorem_3_2 = partial(theory.theorem_3_2, n_draws=N)
lemma_3_3 = partial(theory.lemma_3_3, n_draws=N)
theorem_3_4 = partial(theory.theorem_3_4, n_draws=N)
ambiguity_degree = partial(theory.ambiguity_degree, n_draws=N)


def test_cell_masses_match_a_triangle_worked_by_hand():
    # y is uniform on (0, 1) and q = 1. For l < 0 the density is 2u, so P(l < 0) = 1/3.
    law = read_setting(1, (0, 1), "uniform", 0).labels
    edges = np.array([-1.0, 0, 1]), np.array([0.0, 1])
    masses = density.cell_masses(density.label_density(law, 1.0), law.edges, *edges)
    np.testing.assert_allclose(masses.ravel(), [1 / 3, 2 / 3], rtol=1e-12)


@pytest.mark.parametrize(("factor", "caught"), [(0.5, 3), (1 + 1e-6, 2)])
def test_theorem_3_1_rejects_a_wrong_constant(monkeypatch, factor, caught):
    wrap(monkeypatch, RandomInterval, "log_prob", lambda f, *args: f(*args) + np.log(factor))
    check = theorem_3_1()
    assert len(failures(check)) == caught
    assert check.estimate == pytest.approx(factor, abs=4 * check.std_error)


def test_theorem_3_1_rejects_a_density_with_no_limit_on_the_width(monkeypatch):
    def log_prob(law, value):
        return jnp.log(2 / law.q**2) + rs.distributions.Bracketed(law.base).log_prob(value)

    monkeypatch.setattr(RandomInterval, "log_prob", log_prob)
    assert "total mass, by quadrature" in failures(theorem_3_1())


def test_theorem_3_1_rejects_a_fault_in_the_likelihood_kernel(monkeypatch):
    wrap(monkeypatch, autodiff, "log_prob", lambda f, *args: f(*args) * 1.001)
    assert failures(theorem_3_1()) == ["total mass with a normal y, by quadrature"]


def test_theorem_3_2_rejects_an_interval_that_can_miss_y(monkeypatch):
    use_sampler(monkeypatch, place=lambda u: 1.001 * u)
    assert failures(theorem_3_2()) == ["P(y in S), simulate.intervals"]


def test_theorem_3_2_rejects_an_annotator_who_answers_for_another_row(monkeypatch):
    alter_annotation(monkeypatch, lambda done, y: {"intervals": done.intervals[::-1]})
    assert len(failures(theorem_3_2())) == 2


def test_theorem_3_2_rejects_a_shifted_numpyro_sampler(monkeypatch):
    def shifted(sample, *args):
        ends, y = sample(*args)
        return ends + 0.01, y

    wrap(monkeypatch, RandomInterval, "sample_with_y", shifted)
    assert failures(theorem_3_2()) == ["P(y in S), RandomInterval"]


def test_lemma_3_3_has_both_constants():
    frame = lemma_3_3(q=30, label_range=(0, 50)).to_frame()
    np.testing.assert_allclose(frame.expected, [3 / 13, 3 / 13, 3 / 19, 3 / 19])
    assert frame.passed.all()


@pytest.mark.parametrize(("used", "other"), [("padded", "overlapping"), ("overlapping", "padded")])
def test_lemma_3_3_tells_the_procedures_apart(monkeypatch, used, other):
    wrap(monkeypatch, simulate, "annotate", lambda f, y, q, span, _, rng: f(y, q, span, used, rng))
    assert [other in name for name in failures(lemma_3_3())] == [True, True]


def test_lemma_3_3_rejects_a_chance_that_depends_on_y(monkeypatch):
    alter_annotation(monkeypatch, lambda done, y: {"n_proposals": done.n_proposals + (y == 0)})
    assert ["at an end" in name for name in failures(lemma_3_3())] == [True, True]


def test_theorem_3_4_rejects_uniform_widths(monkeypatch):
    use_sampler(monkeypatch, width=lambda u: u)
    failed = failures(theorem_3_4())
    assert len(failed) == 4
    assert all("simulate.intervals" in name for name in failed)


def test_theorem_3_4_rejects_a_centred_y_even_when_the_ends_cannot_show_it(monkeypatch):
    use_sampler(monkeypatch, place=lambda u: 0.5)
    failed = failures(theorem_3_4(q=0.5))
    assert [name.endswith("against simulate.intervals") for name in failed] == [True] * 3


def test_theorem_3_4_rejects_intervals_that_ignore_x(monkeypatch):
    # Their law over (l, u) alone is right, so only the joint comparison can fail.
    def annotate(original, y, q, label_range, proposals, rng):
        return original(rng.uniform(*label_range, len(y)), q, label_range, proposals, rng)

    wrap(monkeypatch, simulate, "annotate", annotate)
    assert "chi2/df, padded proposals against the density" in failures(theorem_3_4())


def test_theorem_3_4_rejects_a_shifted_density(monkeypatch):
    wrap(monkeypatch, RandomInterval, "log_prob", lambda f, law, value: f(law, value + 1))
    assert [name.endswith("the density") for name in failures(theorem_3_4())] == [True] * 4


@pytest.mark.parametrize(
    "fault",
    [{"width": lambda u: u}, {"place": lambda u: u**1.2}, {"width": lambda u: 1.2 * u**0.5}],
)
def test_ambiguity_degree_rejects_other_samplers(monkeypatch, fault):
    use_sampler(monkeypatch, **fault)
    assert not ambiguity_degree().passed


def test_the_stand_in_sampler_passes_when_it_has_no_fault(monkeypatch):
    use_sampler(monkeypatch)
    assert all(check().passed for check in (theorem_3_2, theorem_3_4, ambiguity_degree))


@pytest.mark.parametrize(
    ("labels", "median"),
    [("uniform", 25), ("skewed", 50 * stats.beta.median(1.5, 5)), (stats.norm(10, 2), 10)],
)
def test_labels_follow_the_law_asked_for(labels, median):
    drawn = read_setting(30, (0, 50), labels, 0).draw_labels(100_000)
    assert np.median(drawn) == pytest.approx(median, abs=0.3)


def test_observed_labels_become_their_histogram():
    drawn = read_setting(30, (0, 64), [0.5, 0.5, 0.5, 63.2], 0).draw_labels(10_000)
    assert set(drawn.astype(int)) == {0, 63}
    assert (drawn < 1).mean() == pytest.approx(0.75, abs=0.02)
