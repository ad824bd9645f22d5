"""The comparison of families: by AIC, and against Turnbull's estimate."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from ...data.intervals import Intervals
from ...data.sample import Rows, Sample
from ...data.truncation import window_of
from ...families import FAMILIES, Family, get_family
from ...prediction.distribution import Predictive
from ...prediction.quantities import Quantity
from ...progress import progress
from ...survival.population import as_population
from ...survival.turnbull import turnbull
from ..fitting.cure_limits import describe_cure_limits
from ..fitting.estimate import Estimate, Settings
from ..fitting.existence import NoMaximumError
from ..fitting.maximum import maximum_likelihood
from ..fixed_effects.levels import thin_factors

_MOST_EDGES = 40
_FAR_BETTER = 10.0  # in AIC
_MOST_ROWS_SCREENED = 20_000


def _candidates(sample: Sample, settings: Settings) -> list[Family]:
    """Every family that can take the model as it stands."""
    own = settings.family
    found = [_named(name, own) for name in FAMILIES]
    if "offset" in sample.numbers or settings.given_scale:  # these have units
        found = [each for each in found if (each.log, each.sign) == (own.log, own.sign)]
    if "scale" in sample.matrices or settings.given_scale:
        found = [each for each in found if not each.fixed_scale]
    return found


def _alike_on_both_scales(sample: Sample, settings: Settings) -> Sample:
    """Beside fixed effects, open the rows that start at 0, as a log family does.

    Otherwise the families would set different groups aside, and correct the rest differently.
    """
    lower, upper = sample.target.lower, sample.target.upper
    is_corrected = settings.bias_correction and (sample.absorbed or thin_factors(sample))
    if not (is_corrected and (at_zero := (lower == 0) & (upper > 0)).any()):
        return sample
    return replace(sample, target=Intervals(np.where(at_zero, -np.inf, lower), upper))


def _fits(
    sample: Sample, settings: Settings, families: Sequence[Family], known: Estimate | None = None
) -> Iterator[Estimate | ValueError]:
    """Each family's estimate, or the reason why it has none."""
    for family in progress(families, "Fitting families"):
        try:
            is_known = known is not None and family == settings.family
            own = Settings.read(family, settings.given_scale, sample.recipe.extra.get("scale"))
            own = replace(settings, family=own.family)
            yield known if known and is_known else maximum_likelihood(sample, own)
        except ValueError as error:
            yield error


def _hides_negatives(sample: Sample) -> bool:
    """Whether truncation leaves a family free to put any share of the population below 0."""
    return (window := window_of(sample)) is not None and bool((window[0] >= 0).all())


def best_fit(sample: Sample, settings: Settings) -> tuple[Estimate, list[str]]:
    """The fit of least AIC, and the families whose likelihood has no maximum.

    A density with a corner at an estimated edge is no candidate.
    """
    if "offset" in sample.numbers or settings.given_scale:
        raise ValueError(
            "An offset or a fixed scale means one thing for y and another for log y, so "
            'family="auto" cannot choose. Name a family; compare_families() then ranks those on '
            "its scale."
        )
    best, least, failure, alike = None, np.inf, None, _alike_on_both_scales(sample, settings)
    families, unfitted = _candidates(sample, settings), []
    if _hides_negatives(sample) and (sample.target.upper > 0).all():
        families = [each for each in families if each.log]
    for family, fit in zip(families, _fits(alike, settings, families), strict=True):
        if isinstance(fit, ValueError):
            failure = failure or fit
            unfitted += [family.name] * isinstance(fit, NoMaximumError)
        elif not fit.has_extreme_shape and (aic := fit.for_ranking().aic) < least - 1e-6:
            best, least = fit, aic
    if best is None:
        raise ValueError(f'family="auto" found no family with a maximum, so name one. {failure}')
    _refuse_deciding_zeros(alike, best.settings)
    return best if alike is sample else maximum_likelihood(sample, best.settings), unfitted


def _refuse_deciding_zeros(sample: Sample, settings: Settings) -> None:
    """One exact 0 rules out every family of log y, however well they fit the other rows."""
    lower, upper = sample.target.lower, sample.target.upper
    if not (is_zero := upper <= 0).any() or (lower[is_zero] != 0).any():
        return
    if rival := _far_better(sample.where(~is_zero), settings, None):
        raise ValueError(
            f"The outcome is exactly 0 in {sample.name_rows(is_zero)}, which rules out the "
            f"{rival[0]} family. On the other rows, its AIC is {rival[1]:,.0f} lower than that of "
            'the best family that allows 0, so family="auto" cannot choose. If 0 means too small '
            "to measure, give those rows their limit as an upper bound, as in '<0.5'. If it means "
            "none, model the positive rows on their own, or name a family such as 'normal'."
        )


def _far_better(
    sample: Sample, settings: Settings, known: Estimate | None
) -> tuple[Family, float] | None:
    """A plain family on the other scale, y or log y, and its gain in AIC, if that is large."""
    names = ["normal", "logistic"] if settings.family.log else ["lognormal", "weibull"]
    families = [settings.family, *map(get_family, names)]
    own, *others = _fits(sample, replace(settings, on_separation="limit"), families, known)
    rivals = [fit.for_ranking() for fit in others if isinstance(fit, Estimate)]
    if not (rivals and isinstance(own, Estimate)):
        return None
    best = min(rivals, key=lambda fit: fit.aic)
    gain = own.for_ranking().aic - best.aic
    return (best.family, gain) if gain > _FAR_BETTER else None


def compare_families(estimate: Estimate, families: Sequence[str | Family] | None) -> pd.DataFrame:
    """Refit under each family, best AIC first. One that has no fit keeps a row that says why."""
    settings, sample = estimate.settings, estimate.whole_sample
    own, names = settings.family, [families] if isinstance(families, str) else families
    chosen = (
        _candidates(sample, settings) if names is None else [_named(each, own) for each in names]
    )
    alike = _alike_on_both_scales(sample, settings)
    rows = [
        [*[np.nan] * 5, str(fit)] if isinstance(fit, ValueError) else _compared(fit.for_ranking())
        for fit in _fits(alike, settings, chosen, estimate if alike is sample else None)
    ]
    index = pd.Index([family.name for family in chosen], name="family")
    index = index.where(~index.duplicated(keep=False), list(map(str, chosen)))
    table = pd.DataFrame(rows, index, ["llf", "n_params", "aic", "bic", "scale", "note"])
    table.insert(3, "delta_aic", table["aic"] - table["aic"].min())
    table = table.sort_values("aic")
    return table if (table["note"] != "").any() else table.drop(columns="note")


def _compared(fit: Estimate) -> list[float | str]:
    is_untested = not fit.family.log and _hides_negatives(fit.whole_sample)
    note = describe_limit(fit) or "The truncation hides its probability below 0." * is_untested
    return [fit.llf, fit.n_params, fit.aic, fit.bic, fit.typical_scale, note]


def under_family(estimate: Estimate, name: str) -> Estimate:
    """The same model, refitted under another family."""
    settings, sample = estimate.settings, estimate.whole_sample
    if (family := _named(name, settings.family)) not in (known := _candidates(sample, settings)):
        raise ValueError(
            f"This model's offset, scale or cure share has no meaning in the {name} family. Fit "
            f"that model yourself, or choose among {', '.join(each.name for each in known)}."
        )
    (fit,) = _fits(sample, settings, [family], estimate)
    if isinstance(fit, ValueError):
        raise fit
    return fit


def _named(name: str | Family, own: Family) -> Family:
    if isinstance(name, Family):
        return name
    return own if name == own.name else get_family(name, any_shape=True)


def describe_limit(estimate: Estimate) -> str:
    """What the model has become, if a shape or a cure share ran to a limit."""
    return " ".join(filter(None, [_describe_shapes(estimate), describe_cure_limits(estimate)]))


def _describe_shapes(estimate: Estimate) -> str:
    """What the family has become, if a shape ran to a limit."""
    asked, family = estimate.settings.family, estimate.family
    if estimate.has_extreme_shape:
        shapes = zip(family.shapes, family.shape_values, estimate.model.held[1:], strict=True)
        held = " and ".join(f"{s.name} = {v:.3g}" for s, v, at in shapes if at is not None)
        return (
            f"The {asked.name} family runs to its limit, the {family.extreme()} distribution. The "
            f"fit is reported close to that limit, with {held} taken as known."
        )
    infinite = " and ".join(n for n, value in estimate.infinite_shapes.items() if value == np.inf)
    return infinite and (
        f"The likelihood is highest at infinite {infinite}, where the {asked.name} family becomes "
        f"the {family.name}. That is the fit reported."
    )


def other_scale_note(estimate: Estimate) -> list[str]:
    """A note, if a plain family of log y fits far better than this one of y, or the reverse."""
    estimate = getattr(estimate, "pooled", estimate)  # random effects would make this slow
    settings, sample, rows = estimate.settings, estimate.whole_sample, ""
    is_slow = bool(sample.absorbed) and len(sample) > _MOST_ROWS_SCREENED  # groups must stay whole
    is_logged = getattr(sample.recipe.target, "is_logged", False)  # the user has chosen the scale
    if "offset" in sample.numbers or settings.given_scale or is_slow or is_logged:
        return []
    if settings.family.log and _hides_negatives(sample):
        return []
    known: Estimate | None = estimate
    if len(sample) > _MOST_ROWS_SCREENED and not estimate.whole_basis.blocks:
        chosen = np.random.default_rng(0).choice(len(sample), _MOST_ROWS_SCREENED, replace=False)
        sample, known = sample.take(np.sort(chosen)), None
        rows = f" on {_MOST_ROWS_SCREENED:,} of the rows"
    if (alike := _alike_on_both_scales(sample, settings)) is not sample:
        sample, known = alike, None
    if not (rival := _far_better(sample, settings, known)):
        return []
    family, gain = rival
    return [
        f"The {family} family, which models {'log y' if family.log else 'y itself'}, fits far "
        f'better: its AIC is lower by {gain:,.0f}{rows}. Try it, or family="auto".'
    ]


def compare_turnbull(
    estimate: Estimate, distribution: Callable[[Rows], Predictive]
) -> pd.DataFrame:
    """The distribution function of y without a family, and under the fit, averaged over rows."""
    sample = estimate.whole_sample
    if estimate.objective.observed.is_doubly_censored:
        raise ValueError(
            "Turnbull's estimate needs an exact origin, and would be biased here. Check the family "
            'with compare_families() or residuals("quantile").'
        )
    window = window_of(sample)
    cells = turnbull(sample.target, survey_weight=sample.weight, truncation=window)
    edges = cells.upper[:-1]
    if len(edges) > _MOST_EDGES:
        edges = np.unique(cells.quantile(np.arange(1, _MOST_EDGES) / _MOST_EDGES).upper)
        edges = edges[np.isfinite(edges)]
    value, share = distribution(sample).value, sample.row_weights / sample.row_weights.sum()
    if window is not None:
        share, window = as_population(cells, share, window, value)
    fitted = [share @ value(Quantity("probability", upper=edge, window=window)) for edge in edges]
    table = pd.DataFrame({"turnbull": cells.cdf(edges), "model": fitted}, pd.Index(edges, name="y"))
    return table.assign(difference=table["model"] - table["turnbull"])
