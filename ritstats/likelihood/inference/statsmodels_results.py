"""A fit as a statsmodels results object. Imported on first use, as statsmodels loads slowly."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple, NoReturn

import numpy as np
import pandas as pd
from patsy import DesignInfo, PatsyError
from scipy.special import chdtrc, stdtr
from statsmodels.base.model import (
    GenericLikelihoodModelResults,
    LikelihoodModelResults,
    LikelihoodResultsWrapper,
)
from statsmodels.stats.contrast import ContrastResults, MultiCompResult, WaldTestResults
from statsmodels.stats.multitest import multipletests

from ...arrays import Floats, Positions
from ...data.messages import list_values
from ...sampling.small_sample import Correction
from ...summary import LONG_TERM, wald_limits
from ..fitting.estimate import Estimate
from ..model.cure import LOGIT_CURE
from ..model.model import LOG_SCALE
from .covariance import Uncertainty
from .score_test import score_test
from .statsmodels_model import HOW_TO_PREDICT, IntervalModel
from .wald import wald


class _Term(NamedTuple):
    """A term's positions among all the parameters and, if it is a factor, its coding."""

    name: str
    positions: Positions
    coding: pd.DataFrame | None = None


def _terms(estimate: Estimate) -> Iterator[_Term]:
    """Those of the location, then those of the log scale, the shapes and the cure share."""
    recipe, start = estimate.whole_sample.recipe, 0
    for design, constant, prefix in [
        (recipe.design, "Intercept", ""),
        (recipe.extra.get("scale"), LOG_SCALE, f"{LOG_SCALE}:"),
        *((None, shape.label, "") for shape, _ in estimate.free_shapes),
        (recipe.extra.get("cure"), LOGIT_CURE, f"{LOGIT_CURE}:"),
    ]:
        if constant in estimate.names[start : start + 1]:
            yield _Term(constant, np.array([start]))
            start += 1
        if design is not None:
            for name, columns in design.columns_by_term().items():
                if columns and name not in (curve.name for curve in design.smooths):
                    yield _Term(prefix + name, start + np.array(columns), design.coding(name))
            start += len(design.columns)


class Contrasts(ContrastResults):
    """statsmodels' t or z tests, whose p-values and intervals carry the correction."""

    def __init__(
        self, effect: Floats, null: Any, sd: Floats, correction: Correction, use_t: bool
    ) -> None:
        self._factor, self._df = correction
        z = (effect - null) / np.where(sd > 0, sd, np.nan)
        if use_t:
            df = self._df[0] if len(self._df) == 1 else self._df
            super().__init__(effect=effect, sd=sd, t=z / self._factor, df_denom=df)
        else:
            super().__init__(effect=effect, sd=sd, statistic=z, distribution="norm")
        self.pvalue = np.squeeze(2 * stdtr(self._df, -np.abs(z / self._factor)))

    def conf_int(self, alpha: float = 0.05) -> Floats:
        error = np.ravel(self.sd) * self._factor
        return np.column_stack(wald_limits(self.effect, error, self._df, 1 - alpha))


class IntervalResults(GenericLikelihoodModelResults):
    """statsmodels' results, with the estimator's own covariance."""

    def __init__(self, model: IntervalModel, covariance: Uncertainty) -> None:
        LikelihoodModelResults.__init__(self, model, model.start_params.copy())
        self._covariance = covariance
        self.nobs, self.df_model = model.estimate.n_observations, model.df_model
        self.df_resid = model.df_resid
        self._cache = {"llf": model.estimate.llf}
        self.cov_type, self.cov_kwds = covariance.kind, {"description": covariance.description}
        self.mle_retvals = {"converged": True, "iterations": model.estimate.n_steps}
        self.use_t = not covariance.shows_z
        if np.isfinite(covariance.df):
            self.df_resid_inference = covariance.df

    @property
    def cov_params_default(self) -> Floats:
        estimate = self.model.estimate
        return self._covariance.of_params(estimate)[np.ix_(estimate.finite, estimate.finite)]

    def cov_params(
        self,
        r_matrix: Any = None,
        column: Any = None,
        scale: Any = None,
        cov_p: Any = None,
        other: Any = None,
    ) -> Any:
        """statsmodels' covariance, NaN for a term without an error; its contrasts are refused."""
        if r_matrix is None or cov_p is not None or column is not None:
            return super().cov_params(r_matrix, column, scale, cov_p, other)
        estimate = self.model.estimate
        for side in (r_matrix, other):
            if side is not None:
                self._covariance.of(np.atleast_2d(side) @ estimate.transform[estimate.finite])
        return super().cov_params(r_matrix, None, scale, np.nan_to_num(self.cov_params()), other)

    def wald_test(
        self,
        r_matrix: Any,
        cov_p: Any = None,
        invcov: Any = None,
        use_f: bool | None = None,
        df_constraints: int | None = None,
        scalar: bool = True,
    ) -> Any:
        """statsmodels' Wald test, which here refuses restrictions that the data cannot carry."""
        matrix, values = restrictions = self._read_restrictions(r_matrix)
        if not (invcov is None and cov_p is None and df_constraints is None):
            return super().wald_test(restrictions, cov_p, invcov, use_f, df_constraints, scalar)
        found = wald(
            self._covariance, self._gradients(matrix), matrix @ self.params - values.ravel()
        )
        shape = (lambda value: value) if scalar else np.atleast_2d
        if self.use_t if use_f is None else use_f:
            df = self.df_resid if np.isinf(found.df) else found.df
            return ContrastResults(F=shape(found.f), df_denom=df, df_num=found.n_tested)
        statistic = shape(found.chi_squared)
        test = ContrastResults(statistic=statistic, df_denom=found.n_tested, distribution="chi2")
        test.pvalue = np.float64(found.pvalue)
        return test

    def t_test(self, r_matrix: Any, cov_p: Any = None, use_t: bool | None = None) -> Any:
        """statsmodels' t test. A term may be spelled with any spacing, as in the formula."""
        matrix, values = restrictions = self._read_restrictions(r_matrix)
        plain = super().t_test(restrictions, cov_p, use_t)
        if cov_p is not None or self._covariance.corrections is None or use_t is False:
            return plain
        correction = self._covariance.correction(self._gradients(matrix))
        return Contrasts(plain.effect, values.ravel(), plain.sd, correction, use_t or self.use_t)

    def _gradients(self, contrasts: Floats) -> Any:
        return contrasts @ self.model.estimate.transform[self.model.estimate.finite]

    @cached_property
    def _against_zero(self) -> Contrasts:
        estimate = self.model.estimate
        correction = self._covariance.correction(estimate.transform[estimate.finite])
        return Contrasts(self.params, 0.0, self.bse, correction, self.use_t)

    @cached_property
    def tvalues(self) -> Floats:
        return self._against_zero.statistic

    @cached_property
    def pvalues(self) -> Floats:
        return np.atleast_1d(self._against_zero.pvalue)

    def conf_int(self, alpha: float = 0.05, cols: Any = None) -> Floats:
        """Confidence intervals, as in the estimator's summary."""
        return self._against_zero.conf_int(alpha)[slice(None) if cols is None else cols]

    def _read_restrictions(self, given: Any) -> tuple[Floats, Floats]:
        """The matrix R and the values q of the hypothesis R params = q."""
        names = self.model.data.xnames

        def respelled(text: str) -> str:
            for name in (name for name in names if "(" in name and name not in text):
                loose = r"\s*".join(map(re.escape, "".join(name.split())))
                text = re.sub(loose, name.replace("\\", r"\\"), text) if "(" in text else text
            return text

        if isinstance(given, list) and all(isinstance(each, str) for each in given):
            given = ", ".join(given)
        try:
            found = DesignInfo(names).linear_constraint(
                respelled(given) if isinstance(given, str) else given
            )
        except PatsyError as error:
            raise ValueError(f"{error}\nThe parameters are {list_values(names, 20)}.") from None
        return found.coefs, found.constants

    def wald_test_terms(
        self,
        skip_single: bool = False,
        extra_constraints: Sequence[tuple[str, Any]] | None = None,
        combine_terms: Sequence[str] | None = None,
        scalar: bool = True,
    ) -> Any:
        """statsmodels' Wald test of each term, with a factor's levels together.

        A term with an infinite coefficient is left out. Under a sandwich covariance, 30 or more
        coefficients get the summary's robust score test, where there are enough clusters for it.
        """
        estimate = self.model.estimate
        picks = np.eye(len(estimate.finite))[:, estimate.finite]
        terms = [
            (name, picks[positions])
            for name, positions, _ in _terms(estimate)
            if estimate.finite[positions].all()
        ]
        tests = [(name, rows) for name, rows in terms if len(rows) > 1 or not skip_single]
        for part in combine_terms or ():
            hidden = "" if LOG_SCALE in part else LOG_SCALE  # so that "g" does not match "Log"
            if not (held := [rows for name, rows in terms if part in name.removeprefix(hidden)]):
                raise ValueError(f"No term holds {part!r}; there are {list_values(dict(terms))}.")
            tests.append((part, np.vstack(held)))
        found = [self._by_scores(rows) or self.wald_test(rows, scalar=scalar) for _, rows in tests]
        found += [self.wald_test(each, scalar=scalar) for _, each in extra_constraints or ()]
        table = pd.DataFrame(
            [
                [t.statistic, t.pvalue, int(getattr(t, "df_num", t.df_denom)), t.df_denom]
                for t in found
            ],
            [name for name, _ in (*tests, *(extra_constraints or ()))],
            ["statistic", "pvalue", "df_constraint", "df_denom"],
        )
        table = table if self.use_t else table.drop(columns="df_denom")
        return WaldTestResults(None, "F" if self.use_t else "chi2", None, table=table)

    def _by_scores(self, picks: Floats) -> ContrastResults | None:
        """The score test of the parameters that these rows pick, where Wald's is unreliable."""
        if self._covariance.kind == "nonrobust" or len(picks) < LONG_TERM:
            return None
        estimate = self.model.estimate
        rows = np.flatnonzero(estimate.finite)[picks.any(axis=0)].tolist()
        if self._covariance.found is None or (found := score_test(estimate, rows)) is None:
            return None
        chi_squared, count = found
        test = ContrastResults(statistic=chi_squared, df_denom=count, distribution="chi2")
        if self.use_t:
            test.statistic, test.df_num, test.df_denom = chi_squared / count, count, np.inf
        test.pvalue = chdtrc(count, chi_squared)
        return test

    def t_test_pairwise(
        self,
        term_name: str,
        method: str | Sequence[str] = "hs",
        alpha: float = 0.05,
        factor_labels: Sequence[Any] | None = None,
    ) -> MultiCompResult:
        """Test each pair of a factor's levels, with p-values adjusted for their number.

        Parameters
        ----------
        term_name : str
            As in the formula, such as ``"region"`` or ``"C(year)"``.
        method : str or list of str
            Any of statsmodels' ``multipletests``; Holm-Sidak by default.
        alpha : float
            The error rate of the ``reject`` columns. The 95% intervals are not adjusted.
        factor_labels : list, optional
            Other names for the levels, in their order.

        Returns
        -------
        MultiCompResult
            Its ``result_frame`` has a row for each pair, such as ``"b-a"``.
        """
        estimate = self.model.estimate
        positions, coding = _find_factor(estimate, term_name)
        levels = list(coding.index if factor_labels is None else factor_labels)
        if len(levels) != len(coding):
            raise ValueError(f"factor_labels needs {len(coding)} names; got {len(levels)}.")
        first, second = np.triu_indices(len(levels), 1)
        labels = [f"{levels[j]}-{levels[i]}" for i, j in zip(first, second, strict=True)]
        by_level = np.zeros((len(levels), len(estimate.finite)))
        by_level[:, positions] = coding
        by_level = by_level[:, estimate.finite]
        contrasts = by_level[second] - by_level[first]
        # Not t_test, which forms the covariance of every two pairs: 16 GB for 300 levels.
        error, factor, df = self._covariance.spread(self._gradients(contrasts))
        test = Contrasts(contrasts @ self.params, 0.0, error, Correction(factor, df), self.use_t)
        frame = test.summary_frame(xname=labels)
        for name in [method] if isinstance(method, str) else method:
            reject, adjusted, *_ = multipletests(test.pvalue, alpha, name)
            frame[f"pvalue-{name}"], frame[f"reject-{name}"] = adjusted, reject
        return MultiCompResult(
            result_frame=frame,
            contrasts=contrasts,
            term=term_name,
            contrast_labels=labels,
            term_encoding_matrix=coding.to_numpy(),
        )

    @property
    def covjac(self) -> Any:
        """The inverse of the scores' sum of squares."""
        return np.linalg.inv(self._squared_scores())

    @property
    def covjhj(self) -> Floats:
        """The sandwich, without a small-sample factor."""
        middle, bread = self._squared_scores(), np.linalg.inv(self.hessv)
        return bread @ middle @ bread

    def _squared_scores(self) -> Floats:
        sample = self.model.estimate.sample
        if self._covariance.found is None:
            raise ValueError(self._covariance.refusal)
        if sample.sampling.is_complex:
            raise ValueError(
                "This covariance would ignore the clusters or the survey weights. Use bse and "
                "cov_params(), which allow for them."
            )
        return self.score_obsv.T / sample.row_weights @ self.score_obsv  # a count is that many rows

    def predict(self, *args: Any, **kwargs: Any) -> NoReturn:
        """Not supported: use the estimator's ``predict`` or ``predict_frame``."""
        raise NotImplementedError(HOW_TO_PREDICT)

    get_prediction = predict

    def bootstrap(self, *args: Any, **kwargs: Any) -> NoReturn:
        """Not supported: use ``cov_type="robust"``."""
        raise NotImplementedError(
            'These results have no bootstrap. Fit with cov_type="robust" for errors that assume as '
            "little, or refit the estimator on resampled rows."
        )

    def get_nlfun(self, *args: Any, **kwargs: Any) -> NoReturn:
        """Not supported, here or in statsmodels."""
        raise NotImplementedError(
            "statsmodels does not implement get_nlfun. The estimator's predict_frame() and "
            "marginal_effects() give errors by the delta method."
        )

    def remove_data(self) -> NoReturn:
        """Not supported: the tests need the rows."""
        raise NotImplementedError(
            "These results cannot let go of their rows. To share a fit without its data, save "
            "params and cov_params()."
        )


def _find_factor(estimate: Estimate, name: str) -> tuple[Positions, pd.DataFrame]:
    factors = {each: (at, coding) for each, at, coding in _terms(estimate) if coding is not None}
    if name not in factors:
        known = f"The factors are {list_values(factors)}." if factors else "The model has none."
        raise ValueError(
            f"{name!r} is not a term that is one factor. {known} For anything else, use t_test."
        )
    positions, coding = factors[name]
    if len(infinite := positions[~estimate.finite[positions]]):
        raise ValueError(
            f"There is no finite estimate for {list_values(np.array(estimate.names)[infinite])}. "
            "Merge or remove that level, or compare the others with t_test."
        )
    return positions, coding


class _Labelled(LikelihoodResultsWrapper):
    """statsmodels' wrapper, which labels by term, less its labels for what has other rows."""

    normalized_cov_params = None

    def cov_params(
        self, r_matrix: Any = None, column: Any = None, *args: Any, **kwargs: Any
    ) -> Any:
        """The covariance of the parameters, or with ``r_matrix`` or ``column`` of a part."""
        found = self._results.cov_params(r_matrix, column, *args, **kwargs)
        is_whole = r_matrix is None and column is None
        return self.model.data.wrap_output(found, "cov") if is_whole else found


def make_results(estimate: Estimate, covariance: Uncertainty, outcome: str) -> Any:
    """The results, labelled by term."""
    return _Labelled(IntervalResults(IntervalModel(estimate, outcome), covariance))
