"""Standard errors worked out on first use, since they can cost more than the fit."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from ..arrays import Floats
from ..numerics.basis import is_large
from ..progress import working
from .inference import Covariance, sandwich
from .objective import Objective, Solution, linear_predictor
from .support import Unsupported

_MOST_COPIED = 2**22  # cells of X: 32 MiB


class DeferredErrors:
    """Holds a fit's rows until its errors are needed, or until it is pickled.

    Small covariates are copied. Large ones may be the user's own array, so the ``fitted`` values
    guard against errors computed from data that have since been overwritten.
    """

    def __init__(self, objective: Objective, solution: Solution, fitted: Floats) -> None:
        self._pending: tuple[Objective, Solution] | None = (objective, solution)
        self._outcome: Covariance | str = ""
        self._fitted: Floats | None = None
        if objective.penalised:
            self.settle(lambda: sandwich(objective, solution))  # refuses at once
        elif objective.basis.X.size <= _MOST_COPIED:
            objective.basis.X = objective.basis.X.copy(order="K")
            objective.sample = replace(objective.sample, X=objective.basis.X)
        else:
            self._fitted = fitted

    def settle(self, compute: Callable[[], Covariance]) -> None:
        """Keep what ``compute`` returns, or its refusal, and let go of the rows."""
        try:
            self._outcome = compute()
        except Unsupported as reason:
            self._outcome = reason.cause
        self._pending = self._fitted = None

    def _settle_pending(self) -> None:
        if self._pending is None:
            return
        objective, solution = self._pending

        def compute() -> Covariance:
            if self._fitted is not None:
                now = linear_predictor(objective.basis.X, solution.params)
                if not np.allclose(now, self._fitted, rtol=1e-9, atol=1e-6 * objective.unit):
                    raise Unsupported("X was changed in place after the fit. Fit again.")
            return sandwich(objective, solution)

        with working("Standard errors", is_large(objective.basis.X)):
            self.settle(compute)

    def get(self) -> Covariance:
        """The covariance; raises ``Unsupported`` where there is none."""
        self._settle_pending()
        if isinstance(self._outcome, str):
            raise Unsupported(self._outcome)
        return self._outcome

    def __getstate__(self) -> dict[str, Any]:
        self._settle_pending()  # so that a saved model holds none of the user's rows
        return vars(self)
