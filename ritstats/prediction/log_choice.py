"""Choose between a model of y and one of log y, by their likelihoods in the target's units."""

from collections.abc import Callable

import numpy as np

from ..data.sample import Sample
from ..families import get_family
from .latent_scale import fit_constant
from .outcome import Outcome, read_outcome

_MOST_ROWS = 5000
_TIE = 2.0  # a difference in log-likelihood that chance explains


def choose_y_or_log_y(
    sample: Sample, plain: Outcome, trial: Callable[[Sample, Outcome], float] | None = None
) -> Outcome:
    """The normal outcome ``plain``, or the lognormal one on the same range if that fits better.

    The two are first compared without covariates, which is quick. Skewed covariates can make y
    skewed too, so a win for log y is then checked by ``trial(rows, outcome)``, if given: the mean
    held-out log-likelihood of a rough fit with covariates. Both use at most 5,000 rows.

    A few brackets can fit both about equally well. Then y is kept, unless the normal distribution
    would fill an open first bracket with negative values.
    """
    family = get_family("lognormal")
    if family.impossible(sample.target.upper).any():
        return plain
    try:
        logged = read_outcome(sample, family, plain.bounds)
    except ValueError:  # on log y, too few of the ends are finite to fit a scale
        return plain
    if len(sample) > _MOST_ROWS:
        sample = sample.take(np.random.default_rng(0).choice(len(sample), _MOST_ROWS, False))
    needed = -_TIE if _invents_negatives(sample, plain) else _TIE

    def log_wins(score: Callable[[Sample, Outcome], float]) -> bool:
        return sample.copies.sum() * (score(sample, logged) - score(sample, plain)) > needed

    return logged if log_wins(_without_covariates) and (not trial or log_wins(trial)) else plain


def _invents_negatives(sample: Sample, plain: Outcome) -> bool:
    lower, ends = sample.target.lower, plain.latent(sample.target)
    if np.isfinite(ends.lower).all() or (lower[np.isfinite(lower)] < 0).any():
        return False
    loc, log_scale = fit_constant(plain.family, ends, sample.row_weights)
    return bool(plain.centre + plain.spread * (loc - 2 * np.exp(log_scale)) < 0)


def _without_covariates(sample: Sample, outcome: Outcome) -> float:
    family, ends, weight = outcome.family, outcome.latent(sample.target), sample.row_weights
    each = family.log_prob(ends, *fit_constant(family, ends, weight))
    return float(np.average(each, weights=weight))
