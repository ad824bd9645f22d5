"""The summary of a Bayesian fit: its table, the sampler's troubles, and what the prior decided."""

from collections.abc import Iterator, Mapping
from functools import partial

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
from ..likelihood.model.cure import LOGIT_CURE
from ..likelihood.model.model import LOG_SCALE
from ..numerics.arrow import row_norms
from ..numerics.basis import RankError
from ..numerics.separation import explain_separation, find_separation, undetermined_terms
from ..numerics.terms import Terms
from ..summary import Summary, fold_long_terms, joint_test, tail_labels
from .model import Model
from .posterior import Posterior
from .predictive import describe
from .priors import support_of
from .sampler.nuts import MAX_DEPTH

_HIGH_R_HAT, _DOUBTFUL_R_HAT, _LEAST_ESS = 1.05, 1.01, 400
_ROW_NAMES = {
    "beta": "{}",
    "scale_beta": f"{LOG_SCALE}:{{}}",
    "cure_beta": f"{LOGIT_CURE}:{{}}",
    "group_sd": "sd({})",
    "group_corr": "corr({})",
    "group_effect": "group_effect[{}]",
}


def troubles(posterior: Posterior) -> list[str]:
    """Reasons not to trust the draws."""
    found, r_hat = [], posterior.diagnostics["r_hat"]
    if count := int(posterior.statistics["diverging"].sum()):
        found.append(
            f"{count:,} of {posterior.n_draws:,} transitions were divergent, so the chains may "
            "have missed part of the posterior. Give tighter priors, simplify the model, or raise "
            "target_accept towards 1."
        )
    if (high := ~(r_hat <= _HIGH_R_HAT)).any():
        found.append(
            f"The chains have not converged: R-hat is {r_hat.max():.2f}, and above {_HIGH_R_HAT} "
            f"for {_names(high)}. Raise draws, give tighter priors, or simplify the model."
        )
    return found


def _doubts(posterior: Posterior) -> Iterator[str]:
    r_hat, ess = posterior.diagnostics["r_hat"], posterior.diagnostics["ess"]
    if _DOUBTFUL_R_HAT < r_hat.max() <= _HIGH_R_HAT:
        names = _names(r_hat > _DOUBTFUL_R_HAT)
        yield f"R-hat is above {_DOUBTFUL_R_HAT} for {names}. Raise draws."
    if (few := ess < _LEAST_ESS).any():
        yield f"There are under {_LEAST_ESS} effective draws of {_names(few)}. Raise draws."
    if count := int((posterior.statistics["n_steps"] >= 2**MAX_DEPTH - 1).sum()):
        yield f"{count:,} trajectories were cut at their greatest length, which slows mixing."


def _on_floor(posterior: Posterior) -> bool:
    prior = posterior.model.structure.priors.get("scale")
    if prior is None or "scale" in posterior.model.context.given:
        return False
    return bool(np.median(posterior.variables["scale"]) < 1.1 * support_of(prior)[0])


def _names(chosen: pd.Series) -> str:
    return list_values([_row_name(*key) for key in chosen.index[chosen]])


def _row_name(variable: str, label: str) -> str:
    return _ROW_NAMES.get(variable, variable).format(label)


def summarise(
    posterior: Posterior,
    data_facts: Mapping[str, str],
    level: float,
    exponentiate: bool,
    is_chosen: bool,
) -> Summary:
    """Facts about the fit, one row for each parameter, and what a reader must be told."""
    model, settings, (chains, draws) = posterior.model, posterior.settings, posterior.shape
    shown = {name: each for name, each in posterior.variables.items() if name != "group_effect"}
    notes = [
        *troubles(posterior),
        *_doubts(posterior),
        *_from_likelihood(posterior.sample, model, is_chosen),
    ]
    if _on_floor(posterior) and not any("scale from 0" in note for note in notes):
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
    checks = posterior.diagnostics
    rows = checks[checks.index.get_level_values(0) != "group_effect"]
    names = [_row_name(*key) for key in rows.index]
    frame = pd.DataFrame(table.T, names, ["estimate", "std error", *tail_labels(level)])
    frame["ESS"], frame["R-hat"] = rows["ess"].round().to_numpy(), rows["r_hat"].round(3).to_numpy()

    facts = {**data_facts, "Family": str(settings.family) + ", chosen by AIC" * is_chosen}
    if settings.given_scale is not None:
        facts["Scale"] = f"{settings.fixed_scale:.5g} (fixed)"
    if model.context.groups is not None:
        facts["Groups"] = f"{len(model.context.groups):,}"
    facts["Priors"] = (
        f"given for {', '.join(model.context.given)}" if model.context.given else "default"
    )
    facts["Draws"] = f"{chains} × {draws:,} by NUTS, after {posterior.n_warmup:,} of warm-up"
    facts["Convergence"] = (
        f"{posterior.statistics['diverging'].sum():,} divergences, R-hat up to "
        f"{checks['r_hat'].max():.3f}, ESS from {checks['ess'].min():,.0f}"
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
    return Summary("Bayesian interval regression", facts, frame, notes, folded)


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
            notes.append(
                "The prior alone keeps the scale from 0: one line or plane fits inside every "
                "interval."
            )
        elif getattr(failure, "cause", "") == "scale explodes":
            notes.append(
                "The prior alone keeps the scale finite: no row is bounded on both sides, and rows "
                "with a higher threshold are no less often above it."
            )
    return notes or [
        f"The prior alone decides part of this fit. {getattr(failure, 'finding', failure)}."
    ]


def _few_groups(model: Model) -> list[str]:
    if model.context.groups is None:
        return []
    if len(model.context.groups) == 1:
        return ["With one group, the prior alone decides the spread between groups."]
    if (
        model.weight.sum() <= len(model.context.groups)
        and model.context.settings.fixed_scale is None
    ):
        return ["With one row a group, mostly the prior divides the spread between sd and scale."]
    return []
