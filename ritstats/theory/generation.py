"""Section 3 of Cheng et al. (2023): how intervals arise."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import stats

from .. import simulate
from ..arrays import Floats
from .claims import claim
from .closed_forms import miss_chance
from .evidence import Comparison, chunks, exactly, same_cells, same_samples, tally, two_sided
from .setting import N_DRAWS, Histogram, Setting

Sampler = Callable[[Histogram, int], tuple[Floats, Floats, Floats]]

_PROCEDURES = ("overlapping", "padded")
_MOST_PROPOSALS = 2e9
_DIRECT = "simulate.intervals"


def check_proposals(setting: Setting, n_draws: int) -> None:
    """Refuse a setting in which the annotation procedure would run for many minutes."""
    if (needed := n_draws * (2 * setting.span / setting.q + 3)) > _MOST_PROPOSALS:
        raise ValueError(
            f"With q = {setting.q:g} in a range of {setting.span:g}, {n_draws:,} draws take about "
            f"{needed:.1e} proposals; the limit is {_MOST_PROPOSALS:.0e}. Lower n_draws or raise q."
        )


def _samplers(setting: Setting) -> dict[str, Sampler]:
    """Every way in which the package draws from Eq. 3. Each gives y, lower and upper."""
    from . import density

    def draw(law: Histogram, size: int, proposals: str | None = None) -> tuple[Any, Any, Any]:
        y = law.quantile(setting.rng.random(size))
        drawn = (
            _annotate(setting, y, proposals).intervals if proposals else setting.draw_intervals(y)
        )
        return y, drawn.lower, drawn.upper

    return {
        **{f"{name} proposals": partial(draw, proposals=name) for name in _PROCEDURES},
        _DIRECT: draw,
        "RandomInterval": partial(density.sample, setting),
    }


def _annotate(setting: Setting, y: Floats, proposals: str) -> simulate.Annotation:
    return simulate.annotate(y, setting.q, setting.label_range, proposals, setting.rng)


@claim("Theorem 3.1")
def theorem_3_1(setting: Setting, n_draws: int = N_DRAWS) -> list[Comparison]:
    """Theorem 3.1: the density of (x, S) integrates to 1.

    ``RandomInterval.log_prob`` is integrated by importance sampling, and by quadrature over a
    region that reaches past its support.

    {parameters}

    Examples
    --------
    >>> check = theorem_3_1(labels="skewed", n_draws=20_000)
    >>> check.expected, round(check.estimate, 1), check.passed
    (1.0, 1.0, True)
    """
    from . import density

    q, span, low = setting.q, setting.span, setting.label_range[0]
    given_x = [density.label_density(setting.labels.given_x(x), q) for x in (0, 1)]

    def summed_over_x(lower: Floats, width: Floats) -> Floats:
        return (given_x[0](lower, width) + given_x[1](lower, width)) / 2

    def weights(size: int) -> dict[str, Floats]:
        width = q * np.sqrt(1 - setting.rng.random(size))
        lower = low - width + (span + width) * setting.rng.random(size)
        return {"weight": summed_over_x(lower, width) * (span + width) * q**2 / (2 * width)}

    def integral(name: str, function: density.Density, knots: Floats) -> Comparison:
        lowers = np.array([knots[0] - 3 * q, knots[-1] + q])
        mass = density.cell_masses(function, knots, lowers, q * np.arange(3.0)).sum()
        return exactly(name, "=", 1.0, mass, 1e-8 + 100 * setting.rounding / min(q, span))

    normal = density.normal_density(setting.centre, span / 16, q)
    return [
        tally(weights, n_draws, "Theorem 3.1")["weight"].as_mean("total mass, by sampling", 1.0),
        integral("total mass, by quadrature", summed_over_x, setting.labels.edges),
        integral("total mass with a normal y, by quadrature", normal, setting.labels.edges),
    ]


@claim("Theorem 3.2")
def theorem_3_2(setting: Setting, n_draws: int = N_DRAWS) -> list[Comparison]:
    """Theorem 3.2: every interval holds its y. One miss by any of four samplers fails.

    {parameters}

    Examples
    --------
    >>> theorem_3_2(n_draws=5000).estimate
    1.0
    """
    check_proposals(setting, n_draws)
    samplers = _samplers(setting)

    def holds(size: int) -> dict[str, np.ndarray]:
        drawn = {name: sampler(setting.labels, size) for name, sampler in samplers.items()}
        return {name: (lower <= y) & (y <= upper) for name, (y, lower, upper) in drawn.items()}

    found = tally(holds, n_draws, "Theorem 3.2")
    return [each.as_share(f"P(y in S), {name}", 1.0) for name, each in found.items()]


@claim("Lemma 3.3")
def lemma_3_3(setting: Setting, n_draws: int = N_DRAWS) -> list[Comparison]:
    """Lemma 3.3: a proposed interval holds y with the same chance, whatever y is.

    With R the length of the label range, the chance is q/(2R+q), as printed, if proposals must
    overlap that range, as in the proof. It is q/(2R+3q) under the padded procedure that section
    3.2 describes. Both are checked, on labels that are drawn and at the two ends of the range.

    {parameters}

    Examples
    --------
    >>> lemma_3_3(q=30, label_range=(0, 50), n_draws=5000).to_frame().expected.round(3).tolist()
    [0.231, 0.231, 0.158, 0.158]
    """
    check_proposals(setting, n := n_draws)
    places: dict[str, Callable[[int], Floats]] = {
        "": setting.draw_labels,
        ", y at an end": partial(np.resize, setting.label_range),
    }
    comparisons = []
    for procedure, padding in zip(_PROCEDURES, (1, 3), strict=True):
        chance = setting.q / (2 * setting.span + padding * setting.q)
        for place, draw in places.items():
            shown = (_annotate(setting, draw(size), procedure) for size in chunks(n, "Lemma 3.3"))
            refused = sum(int(each.n_proposals.sum()) for each in shown) - n
            law, estimate = stats.nbinom(n, chance), n / (n + refused)
            p_value = two_sided(law.cdf(refused), law.sf(refused - 1))
            std_error = estimate * ((1 - estimate) / n) ** 0.5
            quantity = f"P(accepted), {procedure} proposals{place}"
            comparisons.append(Comparison(quantity, "=", chance, estimate, std_error, p_value))
    return comparisons


@claim("Theorem 3.4")
def theorem_3_4(setting: Setting, n_draws: int = N_DRAWS) -> list[Comparison]:
    """Theorem 3.4: the intervals that annotators accept follow Eq. 2, under both procedures.

    The distribution of y depends on a coin x. Each sampler's counts in cells of (x, l, u) are
    compared with the integral of the density. They are compared with the direct sampler's too,
    in cells that also hold the place of y inside its interval.

    {parameters}

    Examples
    --------
    >>> theorem_3_4(labels="bell", n_draws=20_000).passed
    True
    """
    check_proposals(setting, n_draws)
    from . import density

    q, (low, high) = setting.q, setting.label_range
    lowers = np.linspace(low - q, high, 9)
    widths = q * np.sqrt([0, 0.25, 0.5, 0.75, 1, 4])
    laws = [setting.labels.given_x(x) for x in (0, 1)]
    masses = [
        density.cell_masses(density.label_density(law, q), law.edges, lowers, widths)
        for law in laws
    ]
    expected = n_draws * np.array(masses) / 2

    def count(sampler: Sampler) -> np.ndarray:
        table = np.zeros((*expected.shape, 3), dtype=np.int64)
        for size in chunks(n_draws, "Theorem 3.4"):
            heads = int(setting.rng.binomial(size, 0.5))
            for x in np.flatnonzero([size - heads, heads]):
                y, lower, upper = sampler(laws[x], heads if x else size - heads)
                width = upper - lower
                third = (3 * (y - lower) > width).astype(int) + (3 * (upper - y) < width)
                cell = lowers[1:-1].searchsorted(lower), widths[1:-1].searchsorted(width), third
                flat = np.ravel_multi_index(cell, table[x].shape)
                table[x] += np.bincount(flat, minlength=table[x].size).reshape(table[x].shape)
        return table

    tables = {name: count(sampler) for name, sampler in _samplers(setting).items()}
    comparisons = [
        same_cells(f"chi2/df, {name} against the density", table.sum(axis=-1), expected)
        for name, table in tables.items()
    ]
    direct = tables.pop(_DIRECT)
    comparisons += [
        same_samples(f"chi2/df, {name} against {_DIRECT}", table, direct)
        for name, table in tables.items()
    ]
    return comparisons


@claim("Ambiguity degree")
def ambiguity_degree(setting: Setting, n_draws: int = N_DRAWS) -> list[Comparison]:
    """The chance that a wrong label at distance d lies in the interval is ((1 - d/q)+)².

    Its supremum, the ambiguity degree, is 1, so the paper's condition that it be below 1 fails
    for the paper's own model. The chance is below 1 at each fixed d, and the proofs need no more.

    {parameters}

    Examples
    --------
    >>> ambiguity_degree(n_draws=5000).to_frame().expected.round(3).tolist()
    [0.998, 0.562, 0.25, 0.0]
    """
    steps = {f"P(y {step:+g}q in S)": step * setting.q for step in (0.001, -0.25, 0.5, -1.01)}

    def holds(size: int) -> dict[str, np.ndarray]:
        y = setting.draw_labels(size)
        drawn = setting.draw_intervals(y)
        return {name: drawn.contains(y + step) for name, step in steps.items()}

    found = tally(holds, n_draws, "Ambiguity degree")
    return [found[n].as_share(n, 1 - miss_chance(step, setting.q)) for n, step in steps.items()]
