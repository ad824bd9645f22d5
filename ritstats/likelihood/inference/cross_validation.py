"""Choose a likelihood fit's ridge penalty by cross-validation."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ...arrays import Floats
from ...data.sample import Sample
from ...numerics.tuning import cross_validate
from ..fitting.estimate import Settings
from ..fitting.maximum import maximum_likelihood
from ..model.observations import read_observations
from .predictions import Estimated


def cross_validate_alphas(
    sample: Sample, settings: Settings, alphas: Floats, cv: Any, random_state: Any
) -> pd.DataFrame:
    """The mean negative log-likelihood of held-out rows under each penalty."""
    failures = []

    def path_loss(train: Sample, test: Sample, alphas: Floats) -> Iterator[float]:
        fit = None
        for alpha in alphas:
            try:
                fit = maximum_likelihood(train, replace(settings, alpha=alpha), fit)
            except ValueError as error:
                failures.append(error)
                yield np.inf
                continue
            values = Estimated.of(fit, test).log_likelihood(test.target.lower, test.target.upper)
            yield -float(np.average(np.where(np.isnan(values), -np.inf, values), 0, test.weight))

    read_observations(sample, settings.family)  # so that an error names the rows of all folds
    table = cross_validate(sample, alphas, path_loss, cv, random_state)
    if not np.isfinite(table["loss"]).any():
        cause = failures[0] if failures else "Some held-out row has probability 0."
        raise ValueError(f"No value of alpha has a fit in every fold. {cause}")
    return table
