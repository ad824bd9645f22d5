"""Run every check."""

from typing import Any

import numpy as np
import pandas as pd

from ..data.messages import read_count
from ..progress import progress
from . import bound, generation, risks, selection
from .claims import documented
from .evidence import Check, judge
from .setting import (
    LABEL_RANGE,
    N_DRAWS,
    N_REPEATS,
    SIGNIFICANCE,
    Q,
    read_draws,
    read_setting,
    read_significance,
)


@documented
def verify(
    random_state: Any = 0,
    *,
    q: float = Q,
    label_range: Any = LABEL_RANGE,
    labels: Any = "uniform",
    n_draws: int = N_DRAWS,
    n_repeats: int = N_REPEATS,
    significance: float = SIGNIFICANCE,
) -> pd.DataFrame:
    """Check every claim of both papers against the package's samplers, density, losses and fits.

    Parameters
    ----------
    random_state : int, Generator or None
    {setting}
    {draws}
    n_repeats : int
        The fits at each sample size, and the pools for each claim about selection.
    significance : float
        The chance that any row fails when every claim is true.

    Returns
    -------
    DataFrame
        One row for each comparison: the ``claim``, the ``quantity``, the ``relation`` that its
        ``estimate`` should have to the ``expected`` value, the Monte Carlo ``std_error``, the
        ``p_value`` after Bonferroni's correction, and whether it ``passed``. A statement that must
        hold in every run has no error, and a p-value of 1 or 0.

    Examples
    --------
    >>> frame = verify(n_draws=5000, n_repeats=3)
    >>> frame.claim.nunique(), bool(frame.passed.all())
    (14, True)
    """
    setting = read_setting(q, label_range, labels, random_state)
    significance = read_significance(significance)
    generation.check_proposals(setting, read_draws(n_draws))
    repeats = {"n_repeats": read_count("n_repeats", n_repeats, 3)}
    shared = {"q": q, "label_range": label_range, "labels": labels}
    sampled = shared | {"n_draws": n_draws}
    plan: list[tuple[Any, dict[str, Any]]] = [
        (generation.theorem_3_1, sampled),
        (generation.theorem_3_2, sampled),
        (generation.lemma_3_3, sampled),
        (generation.theorem_3_4, sampled),
        (generation.ambiguity_degree, sampled),
        (risks.table_1, sampled),
        (risks.theorem_4_1, sampled),
        (risks.equation_12, sampled),
        (risks.theorem_4_2, sampled),
        (risks.corollary_4_3, sampled),
        (bound.theorem_4_4, shared | repeats),
        (selection.theorem_5_1, repeats),
        (selection.greedy_guarantee, repeats),
        (selection.swap_ratio, repeats),
    ]
    # A stream for each check, so that a change to one leaves the others' draws alone.
    streams = iter(np.random.SeedSequence(setting.rng.integers(2**63)).spawn(len(plan)))
    checks: list[Check] = [
        check(**arguments, random_state=next(streams))
        for check, arguments in progress(plan, "Claims")
    ]
    return judge(checks, significance)
