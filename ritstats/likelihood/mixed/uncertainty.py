"""The covariance of a fit with random effects, whose independent units are whole groups."""

from dataclasses import dataclass, replace
from functools import singledispatch
from typing import Any

import numpy as np
import pandas as pd

from ...data.sample import Sample
from ...data.survey.sampling import Survey, TooFewUnitsError
from ...data.survey.stages import Stage
from ..inference.covariance import Uncertainty, sandwich
from .effects import Effects
from .estimate import MixedEstimate
from .requirements import is_constant
from .working import GroupCorrections


@dataclass(frozen=True)
class MixedUncertainty(Uncertainty):
    def describe_intervals(self) -> str:
        if self.corrections is None:
            return super().describe_intervals()
        return "small-sample, t with Satterthwaite's df and unbiased variances"


def mixed_uncertainty(estimate: MixedEstimate, kind: str, small_sample: bool) -> Uncertainty:
    """As ``uncertainty_of``. Replicate weights enter through the groups' scores, without refits."""
    if kind == "nonrobust":
        plain = Uncertainty(kind, "model-based", found=estimate.information.inverse())
    else:
        sample, name = by_groups(estimate.sample, estimate.model.effects)
        try:
            plain = sandwich(replace(estimate, sample=sample), kind)
        except TooFewUnitsError as error:
            return Uncertainty(kind, "none", refusal=str(error))
        plain = replace(plain, description=plain.description + name)
    if not small_sample or plain.is_textbook:
        return plain
    fields: dict[str, Any] = {"corrections": GroupCorrections(estimate, plain.df)}
    return MixedUncertainty(**vars(plain) | fields)


@singledispatch
def by_groups(sample: Sample, effects: Effects) -> tuple[Sample, str]:
    """The sample under a design whose units hold whole groups, and words for any change."""
    sampling, name = sample.sampling, effects.factors[0].name
    if not (sampling.is_clustered or "Design" in sampling.describe()):
        if effects.parents is None:
            raise ValueError(
                "Robust errors need independent units, and crossed random effects leave none. "
                "Leave cov_type out, or pass a cluster= that holds every group whole."
            )
        count, unit = effects.factors[0].n_groups, np.zeros(sample.n_given, dtype=np.intp)
        unit[slice(None) if sample.positions is None else sample.positions] = effects.codes[0]
        survey = Survey((replace(Stage.of_rows(count), unit=unit),))
        clusters = pd.Categorical.from_codes(effects.codes[0], pd.RangeIndex(count))
        labels = {**sample.labels, "cluster": clusters}
        return replace(sample, survey=survey, labels=labels), f" by {name}"
    for factor, codes in zip(effects.factors, effects.codes, strict=True):
        if sampling.replicates is not None:
            is_whole = all(
                is_constant(w / sampling.weight, codes) for w in sampling.replicate_weights()
            )
        else:
            is_whole = all(
                s.unit is not None and is_constant(s.unit, codes) for s in sampling.stages
            )
        if not is_whole:
            raise ValueError(
                f"The rows of a group of {factor.name!r} are dependent, but the clusters or the "
                f"design treat some of them as independent. Give cluster={name!r} or a larger "
                "unit, without fpc for any stage inside the groups. Replicate weights must move "
                "a group's rows together."
            )
    return sample, ""
