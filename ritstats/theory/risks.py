"""Section 4 of Cheng et al. (2023): what the losses measure, and what minimises them."""

import numpy as np

from .. import losses
from ..arrays import Floats
from ..data.messages import read_count
from ..linear.regressor import LinearRegressor
from .claims import claim
from .closed_forms import lm_limit_under_skew, lm_risk, miss_chance, most_misses, under_skew
from .evidence import Comparison, Tally, exactly, tally, within_error
from .setting import N_DRAWS, Setting

_N_FEATURES = 3
_STEPS = (0.5, 0.0, -0.25, 1.5)  # from y, in units of q


def _at_steps(
    setting: Setting, loss: losses.Loss, n_draws: int, label: str
) -> list[tuple[str, float, Tally]]:
    """For each step: a name, the distance from y, and the tally of the loss there."""
    steps = {f"risk at y {s:+g}q" if s else "risk at y": s * setting.q for s in _STEPS}

    def draw(size: int) -> dict[str, Floats]:
        y = setting.draw_labels(size)
        drawn = setting.draw_intervals(y)
        return {name: loss(y + step, drawn.lower, drawn.upper) for name, step in steps.items()}

    return [(name, steps[name], found) for name, found in tally(draw, n_draws, label).items()]


@claim("Table 1")
def table_1(setting: Setting, n_draws: int = N_DRAWS) -> list[Comparison]:
    """Table 1: how far from y the ends and the centre of an interval of width a lie.

    The mean and the greatest distance are a/2 and a for an end, and a/4 and a/2 for the centre.
    The greatest must be approached as well as respected.

    {parameters}

    Examples
    --------
    >>> table_1(n_draws=5000).to_frame().expected.tolist()
    [0.25, 0.5, 0.5, 1.0, 0.5, 1.0]
    """
    limits = {"mid": 0.5, "left": 1.0, "right": 1.0}

    def errors(size: int) -> dict[str, Floats]:
        y = setting.draw_labels(size)
        drawn, found = setting.draw_intervals(y), {}
        width = np.maximum(drawn.width, setting.rounding)
        for rule, limit in limits.items():
            error = losses.get(f"{rule}_mae")(y, drawn.lower, drawn.upper)
            by_rounding = np.abs(error - limit * width) <= setting.rounding
            found[rule] = np.where(by_rounding, limit, error / width)
        return found

    comparisons = []
    for rule, found in tally(errors, n_draws, "Table 1").items():
        # The errors are uniform up to their limit, which gives the chance of the largest.
        limit, largest = limits[rule], found.largest
        p_value = (largest / limit) ** n_draws if largest <= limit else 0.0
        comparisons += [
            found.as_mean(f"mean error / width, {rule}", limit / 2),
            Comparison(
                f"largest error / width, {rule}", "=", limit, largest, limit / n_draws, p_value
            ),
        ]
    return comparisons


@claim("Theorem 4.1")
def theorem_4_1(
    setting: Setting, n_draws: int = N_DRAWS, *, noise: float | None = None
) -> list[Comparison]:
    """Theorem 4.1: without noise, only the true model has no risk under the 0-1 loss of Eq. 10.

    At distance d from y the risk is 1 - ((1 - d/q)+)². The last two comparisons show where the
    theorem stops: under skewed noise, a prediction below the mean has less risk than the mean.

    Parameters
    ----------
    {setting}
    {draws}
    noise : float, optional
        The standard deviation of that exponential noise; by default a fifth of the range,
        or q/3 if that is more.
    {chance}

    Examples
    --------
    >>> theorem_4_1(n_draws=5000).to_frame().expected.round(2).tolist()
    [0.75, 0.0, 0.44, 1.0, 0.38, 0.37]
    """
    sd = setting.read_noise(noise)
    q, offset = setting.q, lm_limit_under_skew(setting.q, sd)[0]
    comparisons = [
        found.as_share(name, miss_chance(step, q))
        for name, step, found in _at_steps(setting, losses.lm_01, n_draws, "Theorem 4.1")
    ]

    places = {"skewed noise: risk at the mean": 0.0, "skewed noise: risk at LM's limit": offset}

    def misses(size: int) -> dict[str, Floats]:
        mean = setting.draw_labels(size)
        drawn = setting.draw_intervals(mean + setting.draw_skewed(sd, size))
        return {n: losses.lm_01(mean + f, drawn.lower, drawn.upper) for n, f in places.items()}

    comparisons += [
        found.as_share(name, under_skew(lambda d: miss_chance(d, q), places[name], q, sd))
        for name, found in tally(misses, n_draws, "Theorem 4.1").items()
    ]
    return comparisons


@claim("Theorem 4.2")
def theorem_4_2(
    setting: Setting,
    n_draws: int = N_DRAWS,
    *,
    n: int = 20_000,
    loss: str = "lm",
    clip: bool = False,
    noise: float | None = None,
) -> list[Comparison]:
    """Theorem 4.2: without noise, minimising the surrogate of Eq. 12 finds the true model.

    At distance d from y its risk is d²/q - d³/(3q²) up to d = q, and d - q/3 beyond. A linear
    fit must lie inside every interval that it saw, and miss few new ones. The last comparison
    shows where the theorem stops: under skewed noise LM settles where P(l > f) = P(u < f),
    which is not the mean.

    Parameters
    ----------
    {setting}
    {draws}
    n : int
        The rows in each fit.
    loss : str
        The loss of the noise-free fit, to try the claim on another.
    clip : bool
        Clip that fit's intervals to the label range.
    noise : float, optional
        The standard deviation of the exponential noise; by default a fifth of the range,
        or q/3 if that is more.
    {chance}

    Examples
    --------
    >>> theorem_4_2(n_draws=5000, clip=True).passed
    True
    >>> theorem_4_2(n_draws=5000, clip=True, loss="mid_mse").passed
    False
    """
    sd = setting.read_noise(noise)
    n, q = read_count("n", n, 1000), setting.q
    setting.check_asymptotic(n, _N_FEATURES + 1, sd)

    X, y = setting.draw_regression(n, _N_FEATURES)
    seen = setting.draw_intervals(y, clip)
    fit = LinearRegressor(loss=loss).fit(X, seen)
    outside = losses.lm(fit.predict(X), seen.lower, seen.upper).max() / q

    def misses(size: int) -> dict[str, Floats]:
        X, y = setting.draw_regression(size, _N_FEATURES)
        drawn = setting.draw_intervals(y, clip)
        return {"miss": losses.lm_01(fit.predict(X), drawn.lower, drawn.upper)}

    noisy = setting.draw_intervals(y + setting.draw_skewed(sd, n))
    bias = (LinearRegressor().fit(X, noisy).predict(X) - y).mean()
    offset, variance = lm_limit_under_skew(q, sd)
    comparisons = [
        found.as_mean(name, lm_risk(step, q))
        for name, step, found in _at_steps(setting, losses.lm, n_draws, "Theorem 4.2")
    ]
    comparisons += [
        exactly("fit: distance outside its own intervals / q", "=", 0.0, outside, _slack(setting)),
        tally(misses, n_draws, "Theorem 4.2")["miss"].as_share(
            "fit: P(outside a new interval)", most_misses(n, _N_FEATURES + 1), "<="
        ),
        within_error("skewed noise: LM less the mean", offset, bias, np.sqrt(variance / n)),
    ]
    return comparisons


def _slack(setting: Setting) -> float:
    """The accuracy of a solver's answer, in units of q."""
    return 1e-7 * (1 + setting.span / setting.q) + 100 * setting.rounding / setting.q


@claim("Eq. 12")
def equation_12(setting: Setting, n_draws: int = N_DRAWS) -> list[Comparison]:
    """Eq. 12 has the zeros of Eq. 10, but is not the upper bound that the paper calls it.

    It is the smaller of the two wherever the prediction lies less than 1 outside the interval.

    {parameters}

    Examples
    --------
    >>> equation_12(q=2, n_draws=5000).expected
    0.75
    """
    q, step = setting.q, setting.q / 2

    def draw(size: int) -> dict[str, np.ndarray]:
        y = setting.draw_labels(size)
        drawn = setting.draw_intervals(y)
        at = y + setting.rng.choice([-step, step], size), drawn.lower, drawn.upper
        surrogate, zero_one = losses.lm(*at), losses.lm_01(*at)
        return {"below": surrogate < zero_one, "zeros": (surrogate == 0) == (zero_one == 0)}

    found = tally(draw, n_draws, "Eq. 12")
    chance = miss_chance(step, q) - miss_chance(max(step - 1, 0), q)
    return [
        found["below"].as_share("P(Eq. 12 < Eq. 10) at q/2 from y", chance),
        found["zeros"].as_share("P(both or neither is 0)", 1.0),
    ]


@claim("Corollary 4.3")
def corollary_4_3(
    setting: Setting, n_draws: int = N_DRAWS, *, n: int = 500, loss: str = "avgl_mae"
) -> list[Comparison]:
    """Corollary 4.3: LM and the mean absolute error at the two ends have the same minimiser.

    The two differ by the half-width, which no model changes. So inside the interval the mean
    absolute error is the half-width, q/3 on average, and not 0 as in the paper's proof.

    Parameters
    ----------
    {setting}
    {draws}
    n : int
        The rows in each fit. Their noise is skewed, which sets different losses apart.
    loss : str
        The loss to compare with LM.
    {chance}

    Examples
    --------
    >>> corollary_4_3(n_draws=5000).passed, corollary_4_3(n_draws=5000, loss="avgl_mse").passed
    (True, False)
    """
    n = read_count("n", n, 20)
    q, rng = setting.q, setting.rng
    other = losses.get(loss)

    X, y = setting.draw_regression(n, _N_FEATURES)
    seen = setting.draw_intervals(y + setting.draw_skewed(setting.read_noise(), n))
    by_lm, by_other = (LinearRegressor(loss=name).fit(X, seen).predict(X) for name in ("lm", loss))
    # The two fits share a solver, so ask the loss itself whether the LM fit is its minimum.
    moves = rng.normal(size=(50, _N_FEATURES + 1)) * q / n
    nearby = (by_lm + move[0] + X @ move[1:] / setting.span for move in moves)
    gain = other(by_lm, seen.lower, seen.upper).mean()
    gain -= min(other(f, seen.lower, seen.upper).mean() for f in nearby)

    def draw(size: int) -> dict[str, Floats]:
        y = setting.draw_labels(size)
        drawn = setting.draw_intervals(y)
        at = y + rng.uniform(-2 * q, 2 * q, size), drawn.lower, drawn.upper
        gap = other(*at) - losses.lm(*at) - drawn.width / 2
        return {"gap": np.abs(gap) / q, "inside": other(y, drawn.lower, drawn.upper)}

    found = tally(draw, n_draws, "Corollary 4.3")
    apart, slack = np.abs(by_lm - by_other).max() / q, _slack(setting)
    return [
        exactly("distance between the two fits / q", "=", 0.0, apart, slack),
        exactly(f"fall in {loss} on leaving the LM fit / q", "<=", 0.0, gain / q, slack),
        exactly(f"largest |{loss} - lm - half-width| / q", "=", 0.0, found["gap"].largest, slack),
        found["inside"].as_mean(f"mean {loss} inside the interval", q / 3),
    ]
