"""The summary of a Bayesian fit: its table, the sampler's troubles, and what the prior decided."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import combinations

import numpy as np
import pandas as pd

from ..arrays import Floats
from ..data.messages import list_values
from ..data.sample import Sample
from ..likelihood.fitting import existence
from ..likelihood.fitting.cure_limits import name_group
from ..likelihood.fitting.estimate import Settings
from ..likelihood.fitting.maximum import maximum_likelihood
from ..likelihood.inference.family_choice import other_scale_note
from ..likelihood.inference.summary import coefficient_note, cure_note, ratio_meaning
from ..likelihood.mixed.requirements import is_constant
from ..likelihood.mixed.summary import ROW_NAMES, describe_groups
from ..likelihood.model.cure import LOGIT_CURE
from ..likelihood.model.model import LOG_SCALE
from ..numerics.arrow import row_norms
from ..numerics.basis import RankError
from ..numerics.separation import explain_separation, find_separation, undetermined_terms
from ..numerics.terms import Terms
from ..prediction.smooths import SCALE_PREFIX, fitted_curves
from ..summary import FoldedTerm, Summary, fold_long_terms, joint_test, tail_labels
from . import diagnostics
from .components import component_draws, smooth_table
from .model import Model
from .posterior import Posterior
from .predictive import describe
from .priors import support_of
from .sampler.nuts import MAX_DEPTH
from .short_form import ShortGrouping

_HIGH_R_HAT, _DOUBTFUL_R_HAT, _LEAST_ESS = 1.05, 1.01, 400
_FITS_INSIDE = (
    "The prior alone keeps the scale from 0: one line or plane fits inside every interval."
)
_ROW_NAMES = {
    "beta": "{}",
    "scale_beta": f"{LOG_SCALE}:{{}}",
    "cure_beta": f"{LOGIT_CURE}:{{}}",
    "smooth_sd": "SD({})",
    "scale_smooth_sd": f"SD({LOG_SCALE}:{{}})",
}


def troubles(posterior: Posterior) -> list[str]:
    """Reasons not to trust the draws."""
    found, r_hat = [], posterior.r_hat
    if count := int(posterior.statistics["diverging"].sum()):
        found.append(
            f"{count:,} of {posterior.n_draws:,} transitions were divergent, so the chains may "
            "have missed part of the posterior. Give tighter priors, simplify the model, or raise "
            "target_accept towards 1."
        )
    if (high := ~(r_hat <= _HIGH_R_HAT)).any():
        found.append(
            f"The chains have not converged: R-hat is {r_hat.max():.2f}, and above {_HIGH_R_HAT} "
            f"for {_names(posterior, high)}. Raise draws, give tighter priors, or simplify the "
            "model."
        )
    return found


def _doubts(posterior: Posterior) -> Iterator[str]:
    r_hat, ess = posterior.r_hat, posterior.ess
    if _DOUBTFUL_R_HAT < r_hat.max() <= _HIGH_R_HAT:
        names = _names(posterior, r_hat > _DOUBTFUL_R_HAT)
        yield f"R-hat is above {_DOUBTFUL_R_HAT} for {names}. Raise draws."
    if (few := ess < _LEAST_ESS).any():
        names = _names(posterior, few)
        yield f"There are under {_LEAST_ESS} effective draws of {names}. Raise draws."
    if count := int((posterior.statistics["n_steps"] >= 2**MAX_DEPTH - 1).sum()):
        yield f"{count:,} trajectories were cut at their greatest length, which slows mixing."


def _on_floor(posterior: Posterior) -> bool:
    prior = posterior.model.structure.priors.get("scale")
    if prior is None or "scale" in posterior.model.context.given.given:
        return False
    return bool(np.median(posterior.variables["scale"]) < 1.1 * support_of(prior)[0])


def _names(posterior: Posterior, chosen: pd.Series) -> str:
    return list_values([_row_name(posterior, *key) for key in chosen.index[chosen]])


def _row_name(posterior: Posterior, variable: str, label: str) -> str:
    for factor in posterior.model.context.factors:
        kind = variable.removeprefix("group_").removesuffix(factor.suffix)
        if variable == f"group_{kind}{factor.suffix}" and kind in ("sd", "corr", "effect"):
            if kind == "effect":
                return f"{variable}[{label}]"
            if isinstance(factor.groupings[0], ShortGrouping):
                return f"{kind}({label})"
            return ROW_NAMES[kind].format(term=label, group=factor.name)
    return _ROW_NAMES[variable].format(label) if variable in _ROW_NAMES else variable


def summarise(
    posterior: Posterior,
    data_facts: Mapping[str, str],
    level: float,
    exponentiate: bool,
    is_chosen: bool,
) -> Summary:
    """Facts about the fit, one row for each parameter, and what a reader must be told."""
    model, settings, (chains, draws) = posterior.model, posterior.settings, posterior.shape
    shown = {n: each for n, each in posterior.variables.items() if not n.startswith("group_effect")}
    notes = [
        *troubles(posterior),
        *_doubts(posterior),
        *_from_likelihood(posterior.sample, model, is_chosen),
    ]
    if _on_floor(posterior) and _FITS_INSIDE not in notes:
        notes.append(
            "The noise is too faint for the default prior, whose floor sets the scale and "
            'inflates every error. Give priors["scale"].'
        )
    df = posterior.sandwich_df
    table = np.hstack([describe(each.reshape(len(each), -1), level, df) for each in shown.values()])
    table[:, : shown["beta"].shape[1]] = describe(
        shown["beta"], level, df, posterior.widening(level)
    )
    if exponentiate:
        with np.errstate(over="ignore", invalid="ignore"):
            count = shown["beta"].shape[1]
            table[:2, :count] = describe(np.exp(shown["beta"]), level, None)[:2]
            table[2:, :count] = np.exp(table[2:, :count])
        meaning = ratio_meaning(model.family, posterior.sample)
        notes.append(f"The regression coefficients are exponentiated{meaning}.")
    elif settings.family.log:
        notes.append(coefficient_note(model.family))
    if note := cure_note(posterior.sample):
        notes.append(f"{note} The row cure is the share at the mean of the covariates.")
    is_shown = posterior.r_hat.index.get_level_values(0).isin(shown)
    names = [_row_name(posterior, *key) for key in posterior.r_hat.index[is_shown]]
    frame = pd.DataFrame(table.T, names, ["estimate", "std error", *tail_labels(level)])
    frame["ESS"], frame["R-hat"] = posterior.ess.array[is_shown], posterior.r_hat.array[is_shown]
    if model.context.factors:
        frame = pd.concat(
            [frame, _intraclass_rows(posterior, level).set_axis(frame.columns, axis=1)]
        )
    frame = frame.round({"ESS": 0, "R-hat": 3})

    facts = {**data_facts, "Family": str(settings.family) + ", chosen by AIC" * is_chosen}
    if settings.given_scale is not None:
        facts["Scale"] = f"{settings.fixed_scale:.5g} (fixed)"
    if model.context.factors:
        facts["Groups"] = describe_groups(posterior.sample)
    given = model.context.given
    facts["Priors"] = f"given for {', '.join(given.given)}" if given.given else "default"
    facts |= {f"Prior of {key}": text for key, text in given.in_use.items()}
    facts["Draws"] = f"{chains} × {draws:,} by NUTS, after {posterior.n_warmup:,} of warm-up"
    facts["Convergence"] = (
        f"{posterior.statistics['diverging'].sum():,} divergences, R-hat up to "
        f"{posterior.r_hat.max():.3f}, ESS from {posterior.ess.min():,.0f}"
    )
    if df is not None:
        facts["Spread"] = f"{'clustered ' * posterior.sample.sampling.is_clustered}sandwich"
        facts["Intervals"] = f"small-sample, widened as t with up to {df:,.10g} df"
    elif posterior.sample.sampling.is_complex:
        notes.append("No row has a score, so the spread is not corrected by a sandwich.")
    notes.append("Estimates and errors are posterior means and standard deviations.")
    # A sandwich takes each level's spread from a few rows, so a joint test would reject too often.
    test = partial(_joint_test, shown["beta"]) if df is None else lambda rows: ""
    folded = fold_long_terms(posterior.sample.design, test)
    if curves := fitted_curves(posterior.sample):
        notes.append("A smooth's SD is about how far it strays from a straight line.")
    for curve, (edf, most) in zip(curves, smooth_table(posterior).to_numpy(), strict=True):
        rows = [names.index(SCALE_PREFIX * curve.is_scale + name) for name in curve.curve.columns]
        folded.append(FoldedTerm(curve.name, rows, "", f"smooth, edf {edf:.2f} of {most:.0f}"))
    return Summary("Bayesian interval regression", facts, frame, notes, folded)


def _intraclass_rows(posterior: Posterior, level: float) -> pd.DataFrame:
    draws = component_draws(posterior)
    draws = draws.loc[:, draws.columns.get_level_values("statistic") == "icc"]
    names = [ROW_NAMES["icc"].format(group=group) for group, *_ in draws.columns]
    by_chain = draws.to_numpy().reshape(*posterior.shape, len(names))
    table = (
        *describe(draws.to_numpy(), level, None),
        diagnostics.bulk_ess(by_chain),
        diagnostics.r_hat(by_chain),
    )
    return pd.DataFrame(np.transpose(table), names)


def _joint_test(draws: Floats, rows: list[int]) -> str:
    """How far the posterior mean is from 0, by its covariance, given enough draws."""
    own, count = draws[:, rows], len(rows)
    if len(own) < 2 * count:
        return ""
    mean, shrunk = (
        own.mean(axis=0),
        (len(own) - count - 2) / (len(own) - 1),
    )  # makes the inverse unbiased
    found = joint_test(shrunk * mean @ np.linalg.solve(np.cov(own.T), mean), count)
    return found and f"Wald {found}"


def _from_likelihood(sample: Sample, model: Model, is_chosen: bool) -> list[str]:
    """What the likelihood alone would leave undecided, or says of the family."""
    settings = model.context.settings
    sample = replace(sample, groups=())
    try:
        estimate = maximum_likelihood(sample, Settings(settings.family, settings.given_scale))
    except ValueError as failure:
        return _left_to_prior(sample, model, failure) + _few_groups(model)
    is_comparable = not (is_chosen or settings.wrong_intervals)
    notes = _few_groups(model) + (other_scale_note(estimate) if is_comparable else [])
    if (cure := estimate.model.cure) is not None and cure.limits:
        rows = name_group(sample, cure.known != 0)
        notes.append(
            f"The prior alone keeps the cure share above 0 in {rows}: there is no plateau."
        )
    return notes


def _left_to_prior(sample: Sample, model: Model, failure: ValueError) -> list[str]:
    settings, design, bounds = model.context.settings, sample.design, model.observed.informative()
    notes, terms = [], np.array(design.terms)
    try:
        basis = Terms(sample.X, sample.weight, design.intercept, design.columns)
    except RankError:
        basis = Terms(sample.X, sample.weight, design.intercept, design.columns, whiten=False)
        constant, gram = row_norms(basis.transform) == 0, basis.gram(None)
        constant[0] |= design.intercept and constant.any()
        flat = gram.flat_directions(1e-13 * gram.diagonal().sum())
        tied = constant | undetermined_terms(basis, flat)
        notes.append(
            f"The data cannot tell {list_values(terms[tied])} apart from the other terms: columns "
            "are constant or collinear, or outnumber the rows. The prior alone divides "
            "their effect."
        )
    found = find_separation(basis, *model.observed.finite_ends())
    if found is not None and (found.rows.any() or not notes):
        cause = explain_separation(sample, basis, found, bounds.upper == np.inf)
        notes.append(f"The prior alone limits some coefficients. {cause}")
    if settings.fixed_scale is None:
        if existence.shares_one_threshold(basis, bounds):
            notes.append(
                "The prior alone decides the scale, and with it the size of every coefficient: "
                "each row says only whether y is above or below one threshold."
            )
        elif existence.fits_inside(basis, bounds):
            notes.append(_FITS_INSIDE)
        elif getattr(failure, "cause", "") == "scale explodes":
            notes.append(
                "The prior alone keeps the scale finite: no row is bounded on both sides, and rows "
                "with a higher threshold are no less often above it."
            )
    return notes or [
        f"The prior alone decides part of this fit. {getattr(failure, 'finding', failure)}."
    ]


def _few_groups(model: Model) -> list[str]:
    notes = []
    for factor in model.context.factors:
        of = f" of {factor.name}" * bool(factor.suffix)
        if len(factor.labels) == 1:
            notes.append(f"With one group{of}, the prior alone decides the spread between groups.")
        elif model.weight.sum() <= len(factor.labels) and not model.context.settings.fixed_scale:
            notes.append(
                f"With one row a group{of}, mostly the prior divides the spread between sd and "
                "scale."
            )
    for (i, one), (j, other) in combinations(enumerate(model.context.factors), 2):
        codes = model.covariates.groups
        is_same = len(one.labels) == len(other.labels) and is_constant(codes[i], codes[j])
        if is_same and set(one.terms) & set(other.terms):
            notes.append(
                f"{one.name!r} and {other.name!r} make the same groups, so the prior alone divides "
                "the spread between them. In (1 | a/b), a is the larger unit."
            )
    return notes
