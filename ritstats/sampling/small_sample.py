"""What few rows or clusters do to a sandwich error, for any linear function of the estimates.

A fit cancels part of each unit's score, so the sandwich is too small, and where few units decide
a function it is noisy too. Both effects are worked out under a working model of independent rows
whose variances follow from the weights. Each unit's score is first enlarged by its leverage (Bell
and McCaffrey 2002), any bias left under strata or weights is divided out, and the degrees of
freedom are Satterthwaite's. On unweighted least squares this is the CR2 method exactly.
"""

from collections.abc import Sequence
from functools import cached_property, singledispatch
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ..arrays import Floats, Positions
from ..data.survey.sampling import Sampling, group_adder
from ..data.survey.stages import Stage
from ..numerics.arrow import as_dense, row_products
from ..numerics.basis import blocks
from ..numerics.terms import Terms
from .units import Units

METHOD_NAME = "small-sample, Bell-McCaffrey errors with Satterthwaite's df"
_AMPLE_DF = 200  # beyond which a few degrees of freedom change no interval
_MOST_WORK = 3e7  # multiplications for one function
_LONE = 1 - 2e-6  # a leverage at which a unit's score is cancelled entirely


class Correction(NamedTuple):
    """For each function: what multiplies its standard error, and the degrees of freedom of t."""

    factor: Floats
    df: Floats

    @classmethod
    def none(cls, count: int, df: float = np.inf) -> "Correction":
        return cls(np.ones(count), np.full(count, float(df)))

    @classmethod
    def combine(cls, parts: Sequence[tuple[Floats, "Correction"]], apart: bool) -> "Correction":
        """That of a sum, from the variance and the correction of each part.

        The variances of parts that lie ``apart`` are estimated from different units.
        """
        total = sum(variance for variance, _ in parts)
        even = 1 / len(parts)
        shares = [np.divide(v, total, np.full(len(v), even), where=total > 0) for v, _ in parts]
        each = [(share, own) for share, (_, own) in zip(shares, parts, strict=True)]
        noise = np.array([share / np.sqrt(own.df) for share, own in each])
        with np.errstate(divide="ignore"):
            df = 1 / ((noise**2).sum(axis=0) if apart else noise.sum(axis=0) ** 2)
        return cls(np.sqrt(sum(share * own.factor**2 for share, own in each)), df)


def mean_correction(sampling: Sampling, group: Positions, weight: Any = 1.0) -> Correction:
    """For the weighted mean of each group of rows. ``weight`` multiplies the design's own."""
    stage, count = _deciding_stage(sampling), int(group.max()) + 1
    mass, copies = sampling.weight * weight, sampling.copies
    variance = mass * sampling.weight / copies
    if stage.unit is None:
        mass, variance = mass / copies, variance / copies
    else:
        cells, sums = sum_by_key(stage.unit * count + group, np.column_stack([mass, variance]))
        (mass, variance), group, copies = sums.T, cells % count, np.ones(len(cells))

    def total(values: Floats) -> Floats:
        return np.bincount(group, copies * values, count).astype(float)

    with np.errstate(all="ignore"):  # a group without rows, or in one unit
        masses, variances = total(mass), total(variance)
        ff, fs, ss, ffs, fss = (  # of the shares f and s of those, in each group
            total(mass**j * variance**k) / (masses**j * variances**k)
            for j, k in [(2, 0), (1, 1), (0, 2), (2, 1), (1, 2)]
        )
        # The fitted totals have the covariance diag(s) - f s' - s f' + f f'.
        mean = 1 - 2 * fs + ff
        square = ss + 2 * (ffs - 2 * fss) + 2 * ff * ss + 2 * fs**2 - 4 * ff * fs + ff**2
        factor = np.sqrt((1 - 1 / (sampling.df + 1)) / mean)
        is_known = mean > 1 - _LONE
        df = np.clip(np.where(is_known, mean**2 / square, np.inf), 1, sampling.df)
    return Correction(np.where(is_known, np.maximum(factor, 1), 1.0), df)


@singledispatch
def sum_by_key(key: Any, values: Any) -> tuple[Positions, Any]:
    """The distinct keys in order, and for each the sum of its rows of values, dense or sparse."""
    keys, member = np.unique(key, return_inverse=True)
    return keys, group_adder(member, len(keys), np.ones(len(key))).tocsr() @ values


def _deciding_stage(sampling: Sampling) -> Stage:
    """The first stage that adds to a variance. Replicate weights show only the rows."""
    rows = Stage.of_rows(float(sampling.copies.sum()))
    return next((stage for stage in sampling.stages if stage.scale.any()), rows)


class WorkingModel:
    """The sandwich of one linear predictor, as if its rows were independent.

    Parameters
    ----------
    terms : Terms
    sampling : Sampling
    information : array of shape (n,)
        Each row's unweighted curvature, and so the variance of its score. Positive.
    score : array of shape (n,), optional
        The rows' unweighted scores. Without them none is enlarged, and the whole bias is divided
        out.
    penalty : array, optional
        What smooths add to the diagonal of the information.
    """

    def __init__(
        self,
        terms: Terms,
        sampling: Sampling,
        information: Floats,
        score: Floats | None = None,
        penalty: Floats | None = None,
    ) -> None:
        self.terms, self.sampling, self._information = terms, sampling, information
        self.stage = stage = _deciding_stage(sampling)
        self._root = root = np.sqrt(sampling.weight * information)
        gram = terms.gram(root**2)
        self._inverse = inverse = (
            gram if penalty is None else gram.plus_diagonal(penalty)
        ).inverse()
        # A long factor is taken out of the other columns, and its levels are treated as means.
        values, vectors = np.linalg.eigh(inverse.core)
        axes = vectors * np.sqrt(np.maximum(values, 0))
        self._axes = axes if inverse.loadings is None else inverse.loadings @ axes
        kept = np.sqrt(stage.by_row(stage.scale * np.maximum(1 - 1 / stage.size, stage.size == 1)))
        spread = sampling.weight / sampling.copies * kept**2
        residual = root * 0 if score is None else sampling.weight * score / root * kept
        self._meat = self._axes.T @ (terms.gram(root**2 * spread) @ self._axes)
        self.units = units = self._choose_units(spread, residual)
        leverage = (units.rows**2).sum(axis=2)
        self._is_shared = leverage < _LONE
        is_enlarged = ~units.is_sampled[:, None] & (score is not None)
        self._gain = self._is_shared * np.maximum(1 - leverage, 1e-7) ** (-0.5 * is_enlarged)
        self._read_strata()

    def _choose_units(self, spread: Floats, residual: Floats) -> Units:
        size, copies = self._axes.shape[1], self.sampling.copies
        return Units.choose(self._design, size, self.stage, copies, spread, residual)

    def _design(self, rows: Any) -> Floats:
        return self.terms.rows(rows, self._root[rows]) @ self._axes

    def _read_strata(self) -> None:
        """The variance is the sum of ``_own`` t² less that of ``_pooled`` (a stratum's t)²."""
        stage, units = self.stage, self.units
        size = np.broadcast_to(stage.by_row(stage.size), len(self._root))[units.first_row]
        self._own, self._pooled = size / np.maximum(size - 1, 1), np.zeros(len(size))
        self._stratum = np.zeros(len(size), dtype=np.intp)
        if stage.stratum is not None and units.is_sampled.any():
            self._own = np.ones(len(size))
        elif stage.stratum is not None:
            self._pooled = self._own - 1
            self._stratum = np.unique(stage.stratum[units.first_row], return_inverse=True)[1]

    @cached_property
    def _fitted_variance(self) -> Floats:
        """The covariance of each unit's enlarged, fitted errors."""
        x, variance, gain = self.units.rows, self.units.variance, self._gain
        hat = (x**2).sum(axis=2)
        fitted = variance * (1 - hat[:, :, None] - hat[:, None]) + x @ self._meat @ x.mT
        return fitted * gain[:, :, None] * gain[:, None]

    @cached_property
    def _forms(self) -> list[Floats]:
        """Quadratic forms in a function's direction.

        They give its variance, the part of that which a sandwich can see, the mean of the enlarged
        sandwich, and the sandwich as observed before and after enlarging.
        """
        units, x, shared = self.units, self.units.rows, self._is_shared[:, :, None]

        def form(middle: Floats, times: Floats) -> Floats:
            return np.tensordot(x * times[:, None, None], middle @ x, ([0, 1], [0, 1]))

        whole = form(units.variance, units.count)
        seen = form(units.variance * shared * shared.mT, units.count)
        mean = form(self._fitted_variance, units.count * self._own)
        if self._pooled.any():
            for stratum in range(self._stratum.max() + 1):
                own = np.flatnonzero(self._stratum == stratum)
                mean -= self._pooled[own[0]] * self._variance_of_total(own)
        return [whole, seen, mean, self._observed(self._is_shared), self._observed(self._gain)]

    def _variance_of_total(self, own: Positions) -> Floats:
        x = self.units.rows[own]
        enlarged = x * self._gain[own, :, None]
        spread = self.units.variance[own] @ enlarged
        x, enlarged, spread = (each.reshape(-1, x.shape[2]) for each in (x, enlarged, spread))
        hat = enlarged.T @ x
        cross = hat @ (x.T @ spread)
        return enlarged.T @ spread - cross - cross.T + hat @ self._meat @ hat.T

    def _observed(self, gain: Any) -> Floats:
        units = self.units
        totals = np.einsum("ur,urk->uk", units.scores * gain, units.rows)
        pooled = self._by_stratum(np.sqrt(self._pooled)) @ totals
        return totals.T * (units.count * self._own) @ totals - pooled.T @ pooled

    def _by_stratum(self, times: Floats) -> sparse.csc_array:
        return group_adder(self._stratum, self._stratum.max() + 1, times)

    def variances(self, gradients: Any) -> Floats:
        """What the working model gives the functions with these gradients in the coordinates."""
        direction = gradients @ self._axes
        return row_products(direction, direction @ self._meat) + self._level_shares(gradients)[0]

    def correct(self, gradients: Any) -> Correction:
        """The correction of each function."""
        direction = gradients @ self._axes
        places = blocks(len(direction), self.units.scores.size // 8, least=8)
        parts = [self._of_directions(direction[at]) for at in places]
        found = Correction(*np.hstack([np.zeros((2, 0)), *parts]))
        if self._inverse.loadings is not None:
            variance = row_products(direction, direction @ self._meat)
            found = Correction.combine([(variance, found), self._level_shares(gradients)], True)
        return Correction(found.factor, np.clip(found.df, 1, max(self.sampling.df, 1)))

    @np.errstate(all="ignore")  # a function may have no variance here
    def _of_directions(self, direction: Floats) -> Floats:
        whole, seen, mean, before, after = (
            row_products(direction, direction @ form) for form in self._forms
        )
        is_known = (mean > 1e-10 * whole) & (seen > 1e-10 * whole)
        enlarged = np.where((before > 0) & (after > 0), after / before, 1.0)
        square = enlarged * seen / mean / (1 - self._lost_to_levels(direction))
        x = self.units.rows
        loadings = (x.reshape(-1, x.shape[2]) @ direction.T).reshape(*x.shape[:2], -1).mT
        df = self._satterthwaite(loadings, mean)
        if self.sampling.replicates is not None:
            square, df = self._under_replicates(loadings[:, :, 0].T, square, df)
        share = seen / whole  # a row with a coefficient to itself has the model's own variance
        square, df = 1 + share * (square - 1), df / share**2
        return np.where(is_known, [np.sqrt(square), df], [[1.0], [np.inf]])

    def _satterthwaite(self, loadings: Floats, mean: Floats) -> Floats:
        """The degrees of freedom of each sandwich, from its loadings, of shape (u, functions, r).

        The correlations that the fit makes between units are costly, and count only if units are
        few. Otherwise they are taken to remove one unit.
        """
        alone = ((loadings @ self._fitted_variance) * loadings).sum(axis=2)
        n_units = mean**2 / self._noise_if_unrelated(alone)
        df, (u, _, k) = self._less_one(n_units), self.units.rows.shape
        if u * k * min(u, 2 * k) < _MOST_WORK:
            few = np.flatnonzero(n_units < _AMPLE_DF)
            for at in (few[part] for part in blocks(len(few), u * k // 4, least=1)):
                df[at] = mean[at] ** 2 / self._noise(loadings[:, at])
        return df

    def _less_one(self, n_units: Floats) -> Floats:
        return np.clip(n_units * (1 + 1 / self.sampling.df) - 1, 1, n_units)

    def _noise_if_unrelated(self, variances: Floats) -> Floats:
        """Half the variance of each sandwich, if its units' totals are independent."""
        pooled = self._by_stratum(self._pooled) @ variances
        own = self.units.count * self._own * (self._own - 2 * self._pooled)
        return own @ variances**2 + (pooled**2).sum(axis=0)

    def _noise(self, loadings: Floats) -> Floats:
        """The same in full, where the totals' covariance is diag(true) + left @ right.T."""
        x = self.units.rows * np.sqrt(self.units.count)[:, None, None]
        enlarged = loadings * self._gain[:, None]
        spread = enlarged @ self.units.variance
        true, hat = (spread * enlarged).sum(axis=2), enlarged @ x
        half = hat @ (self._meat / 2) - spread @ x
        left, right = np.concatenate([half, hat], axis=2), np.concatenate([hat, half], axis=2)
        left = self._centred(left)
        cross = np.einsum("ufk,ufk->uf", left, self._centred(right))
        left, right = left.transpose(1, 0, 2), right.transpose(1, 0, 2)
        product = left @ right.mT if len(x) < left.shape[2] else right.mT @ left
        related = 2 * (true * cross).sum(axis=0) + np.einsum("fij,fji->f", product, product)
        return self._noise_if_unrelated(true) + related

    def _centred(self, values: Floats) -> Floats:
        """The matrix of the design's quadratic form, times values that have a row for each unit."""
        found = values * self._own[:, None, None]
        if self._pooled.any():
            totals = self._by_stratum(self._pooled) @ values.reshape(len(values), -1)
            found -= totals[self._stratum].reshape(values.shape)
        return found

    @cached_property
    def _replicate_products(self) -> Floats:
        """The matrix of the quadratic form that the replicates take of the chosen rows' errors."""
        assert self.sampling.replicates is not None
        factors = self.sampling.replicate_factors(self.units.first_row)
        deviations = self.sampling.replicates.deviations(factors - 1)
        return deviations.T @ deviations

    def _under_replicates(self, loadings: Floats, square: Floats, df: Floats) -> Any:
        """Rows that the replicates move together act as one unit, and the fit cancels one unit."""
        products, count = self._replicate_products, self.units.count
        variances = loadings**2 * (self.units.variance[:, 0, 0] * self._is_shared[:, 0] * count)
        noise = row_products(variances, variances @ products**2)
        noise -= variances**2 @ (products.diagonal() ** 2 * (1 - 1 / count))
        n_units = (variances @ products.diagonal()) ** 2 / noise
        left = self._less_one(n_units)
        assert self.sampling.replicates is not None
        # A refit without a unit moves by the whole of that unit's error.
        is_whole = self.sampling.replicates.method in ("jk1", "jkn")
        return 1.0 if is_whole else np.maximum(square, n_units / left), np.minimum(df, left)

    @cached_property
    def _levels(self) -> tuple[Floats, Correction, Floats]:
        """For a long factor: each coordinate's variance and correction, and what it cancels."""
        block, unit = self.terms.blocks[-1], self.terms.units[-1]
        sampling, width = self.sampling, block.width
        code, value = block.codes.astype(np.intp), block @ unit
        own = mean_correction(sampling, code, self._information * value**2)
        inverse = self._inverse.own.diagonal()[-width:]
        x = self._root * (block @ (unit * np.sqrt(inverse)))
        spread = np.bincount(code, x**2 * sampling.weight / sampling.copies, width + 1)
        if self.stage.unit is None:
            products = self.terms.gram((x * self._root) ** 2 / sampling.copies)
        else:
            rows = self.terms.rows(times=x * self._root)
            totals = sum_by_key(self.stage.unit * (width + 1) + code, rows)[1]
            products = totals.T @ totals
        cancelled = self._axes.T @ (products @ self._axes)
        return inverse * spread[:width], Correction(*(each[:width] for each in own)), cancelled

    def _lost_to_levels(self, direction: Floats) -> Any:
        if self._inverse.loadings is None:
            return 0.0
        lost = row_products(direction, direction @ self._levels[2])
        return np.minimum(lost / row_products(direction, direction), 0.9)

    def _level_shares(self, gradients: Any) -> tuple[Any, Any]:
        """The variance that the means of a long factor's levels add, and its correction."""
        if self._inverse.loadings is None:
            return 0.0, None
        variance, own, _ = self._levels
        squares = sparse.csr_array(gradients[:, -len(variance) :]) ** 2
        total = squares @ variance
        known = np.where(total > 0, total, 1.0)
        factor = np.sqrt(squares @ (variance * own.factor**2) / known)
        noise = squares**2 @ (variance**2 / own.df) / known**2
        return total, Correction(factor, 1 / np.maximum(noise, 1e-12))

    def overlap(self, gradients: Any) -> float:
        """How far the same units decide these functions: 1 if none does two, up to (q + 1) / 2."""
        if self._inverse.loadings is not None and self._level_shares(gradients)[0].any():
            return 1.0
        direction, units = as_dense(gradients @ self._axes), self.units
        values, vectors = np.linalg.eigh(direction @ self._forms[1] @ direction.T)
        kept = values > 1e-10 * max(values[-1], 1e-300)
        loadings = units.rows @ (direction.T @ (vectors[:, kept] / np.sqrt(values[kept])))
        spread = units.variance * self._is_shared[:, :, None] * self._is_shared[:, None] @ loadings
        products, alone = loadings @ spread.mT, (loadings * spread).sum(axis=1)
        together = (products * products.mT).sum(axis=(1, 2)) + alone.sum(axis=1) ** 2
        apart = 2 * units.count @ (alone**2).sum(axis=1)
        return float(units.count @ together / apart) if apart > 0 else 1.0


@singledispatch
def working_model(terms: Terms, *args: Any) -> WorkingModel:
    """A ``WorkingModel``, of the kind that suits where the rows are."""
    return WorkingModel(terms, *args)
