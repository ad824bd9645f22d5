"""Check the papers' claims by Monte Carlo, and see whether your own data meet their assumptions.

:func:`verify` runs one function for each claim. Each returns a :class:`Check`, and exercises the
package's own samplers, density, losses and fits. :func:`bound_study` and
:func:`consistency_study` show how far the claims reach, and :func:`diagnose` looks at your data.
"""

from .bound import bound_study, estimation_bound, required_n, theorem_4_4
from .convergence import consistency_study
from .diagnosis import Diagnosis, diagnose
from .evidence import Check
from .generation import ambiguity_degree, lemma_3_3, theorem_3_1, theorem_3_2, theorem_3_4
from .risks import corollary_4_3, equation_12, table_1, theorem_4_1, theorem_4_2
from .selection import greedy_guarantee, swap_ratio, theorem_5_1
from .suite import verify

__all__ = [
    "Check",
    "Diagnosis",
    "ambiguity_degree",
    "bound_study",
    "consistency_study",
    "corollary_4_3",
    "diagnose",
    "equation_12",
    "estimation_bound",
    "greedy_guarantee",
    "lemma_3_3",
    "required_n",
    "swap_ratio",
    "table_1",
    "theorem_3_1",
    "theorem_3_2",
    "theorem_3_4",
    "theorem_4_1",
    "theorem_4_2",
    "theorem_4_4",
    "theorem_5_1",
    "verify",
]
