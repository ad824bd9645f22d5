"""Adaptive quadrature over the effects of one factor, or of several nested ones.

Each innermost group has a frame: an affine map from a rule's nodes x to its variables u and to
those of the groups around it. The frame follows the mode and the curvature at each theta, corrected
by the mean and covariance last found. Each outermost group has its own rules. Derivatives are the
moments of the rows' own (Louis 1982), so one pass gives the value, the gradient and the Hessian.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ...arrays import Floats
from ...families.kernel import pairs
from ...numerics.arrow import Arrow
from ..model.objective import Objective, Point
from .batches import Batch, count_nodes, make_batches
from .gaussian import Nested
from .objective import Marginal, Posterior, drop_lost_nodes

MOST_DIMENSIONS = 3
_MOST_NODES = (1_500, 12_000, 30_000)  # for a row, by the dimensions; fewer if shapes cost more
_TOLERANCES = (1e-6, 1e-5, 1e-4)  # likewise, in the log-likelihood of one of 1,000 groups
_SMALL_SHIFT = 0.2  # of a frame, in its own standard deviations
_HESSIAN_TOLERANCE = 1e-2  # of a group's share, relative


class _Place(NamedTuple):
    """Where the integrand stands at one theta. ``frames`` map the points (1, x) to (1, u)."""

    parameters: list[Any]
    loadings: Floats
    frames: Floats


@dataclass(frozen=True)
class Quadrature(Marginal):
    """The marginal likelihood of nested factors with at most ``MOST_DIMENSIONS`` effects in all."""

    def describe(self) -> str:
        counts = self.node_counts()
        low, high = min(counts), max(counts)
        return f"adaptive quadrature, {f'{low:,} to ' * (low < high)}{high:,} nodes a group"

    def node_counts(self) -> list[int]:
        return [len(batch.points) for batch in self.memory["batches"]]

    def _place(self, theta: Floats) -> _Place:
        parameters, loadings = self.parameters(theta), self.model.loadings(theta)
        mean, spread, _ = self.mode(parameters, loadings)
        assert isinstance(spread, Nested)
        frames = np.zeros((len(spread.paths), *[loadings.shape[1] + 1] * 2))
        frames[:, 0, 0], frames[:, 1:, 1:] = 1.0, spread.paths
        frames[:, 1:, 0] = mean[self.model.effects.paths]
        correction = self.memory.get("correction")
        return _Place(parameters, loadings, frames if correction is None else frames @ correction)

    def _at_nodes(self, batch: Batch, place: _Place, order: int) -> tuple[Any, ...]:
        """The batch's frames, its rows' terms, its groups' log-likelihoods, and their weights."""
        frames, (loc, *others) = place.frames[batch.groups[-1]], place.parameters
        line = np.einsum("na,nab->nb", place.loadings[batch.rows], frames[batch.codes, 1:])
        line[:, 0] += loc[batch.rows]
        terms = batch.nodes.terms(self.model.family, line @ batch.points.T, others, order)
        drop_lost_nodes(terms)
        return frames, terms, *batch.integrate(frames, terms[0])

    def _integrals(self, place: _Place, batches: Iterable[Batch]) -> tuple[Floats, Floats]:
        """The log-likelihoods of outermost groups, and the moments of innermost ones' (1, x).

        Groups that are not in the batches get zeros.
        """
        values = np.zeros(self.model.effects.factors[0].n_groups)
        moments = np.zeros(place.frames.shape)
        for batch in batches:
            *_, values[batch.groups[0]], weights = self._at_nodes(batch, place, 0)
            moments[batch.groups[-1]] = batch.moments(batch.joint(weights)[-1])
        return values, moments

    @np.errstate(all="ignore")
    def refine(self, theta: Floats, slack: float = 1.0) -> bool:
        """Give each group the first rules whose result the next ones do not change."""
        effects, memory, place = self.model.effects, self.memory, self._place(theta)
        frames, outermost = place.frames, effects.owners[effects.paths[:, 0]]
        sizes, dimensions = np.bincount(outermost), effects.Z.shape[1]
        before = memory.get("rungs", np.zeros((len(sizes), len(effects.factors)), dtype=np.intp))
        correction = memory.get("correction", np.eye(dimensions + 1)) * np.ones_like(frames)
        batches = memory.get("batches") or make_batches(self, before, np.arange(len(sizes)))
        values, moments = self._integrals(place, batches)
        rungs, shortfall = before.copy(), 0.0
        most = _MOST_NODES[dimensions - 1] // (
            5 if self.model.family.shapes and dimensions > 1 else 1
        )
        tolerance = _TOLERANCES[dimensions - 1] * np.sqrt(sizes)
        n_groups = memory.get("n_groups", len(frames))  # of all, if these are one block of them
        strictness = 1 / np.clip(n_groups / 1000, 0.03, 1)  # few groups can afford more
        # The Hessian is a small difference where a group's data far outweigh the prior.
        precision = (frames.diagonal(0, 1, 2) ** -2).max(axis=1)
        for finer in np.eye(len(effects.factors), dtype=np.intp)[::-1]:
            rough = np.ones(len(sizes), dtype=bool)
            while rough.any():
                batches = make_batches(self, rungs + finer, np.flatnonzero(rough))
                better, sharper = self._integrals(place, batches)
                moved = np.abs(sharper - moments).max(axis=(1, 2)) * precision
                moved = np.bincount(outermost, moved) / (_HESSIAN_TOLERANCE * sizes)
                error = np.abs(better - values) / tolerance
                rough &= np.maximum(error * strictness, moved) > slack
                is_full = count_nodes(effects, rungs + finer) > most
                shortfall += np.maximum(error / 10, moved / 3)[rough & is_full].sum() / len(sizes)
                rough &= ~is_full
                rungs[rough] += finer
                inner = rough[outermost]
                # A coarse rule can put all its weight on one node.
                change = np.linalg.cholesky(0.98 * sharper[inner] + 0.02 * np.eye(dimensions + 1))
                frames[inner] @= change
                correction[inner] @= change
                values[rough], moments[inner] = better[rough], np.eye(dimensions + 1)
                # The rule's result in a frame that has hardly moved is the one just found.
                shift = np.abs(change - np.eye(dimensions + 1)).max(axis=(1, 2))
                again = np.bincount(outermost[inner], shift > _SMALL_SHIFT, len(sizes)) > 0
                found = self._integrals(place, make_batches(self, rungs, np.flatnonzero(again)))
                values[again], moments[again[outermost]] = (
                    found[0][again],
                    found[1][again[outermost]],
                )
        memory.update(shortfall=shortfall, is_too_sharp=shortfall > 1)
        if "rungs" in memory and (rungs == before).all():
            return False
        memory.update(rungs=rungs, correction=correction)
        memory["batches"] = list(make_batches(self, rungs, np.arange(len(sizes))))
        return True

    def value(self, theta: Floats) -> float:
        values = self._integrals(self._place(theta), self.memory["batches"])[0]
        return float(values.sum() if self.group_weight is None else values @ self.group_weight)

    @np.errstate(all="ignore")
    def posterior(self, theta: Floats) -> Posterior:
        effects, place = self.model.effects, self._place(theta)
        moments = self._integrals(place, self.memory["batches"])[1]
        frames, mean = place.frames @ np.linalg.cholesky(moments), np.empty(len(effects.owners))
        mean[effects.paths] = frames[:, 1:, 0]
        return Posterior(mean, Nested(effects, frames[:, 1:, 1:]))

    @np.errstate(all="ignore")
    def slopes(self, theta: Floats) -> Floats:
        place, (a, b) = self._place(theta), self.model.effects.entries
        count = len(place.parameters)
        found = np.empty((count + len(a), len(self)))
        for batch in self.memory["batches"]:
            frames, terms, _, weights = self._at_nodes(batch, place, 1)
            terms *= batch.joint(weights)[-1][batch.codes]
            with_u = np.einsum("nab,nb->an", frames[batch.codes, 1:], terms[1] @ batch.points)
            found[:count, batch.rows] = terms[1:].sum(axis=2)
            found[count:, batch.rows] = self.model.effects.Z[batch.rows].T[a] * with_u[b]
        return found

    def _evaluate(self, theta: Floats) -> Point:
        model, place = self.model, self._place(theta)
        Z, (a, b), count = model.effects.Z, model.effects.entries, len(place.parameters)
        beside = [1] + [1 + count + pairs(count).index((0, j)) for j in range(count)]
        means = np.empty((1 + count + len(pairs(count)), len(self)))
        with_u = np.empty((len(beside), len(self), Z.shape[1]))
        value, hessian = 0.0, np.zeros((model.size, model.size))
        for batch in self.memory["batches"]:
            frames, terms, values, weights = self._at_nodes(batch, place, 2)
            share = self._shares(batch)
            value += float(share @ values)
            joint, own, rows = (
                batch.joint(weights, share[:, None]),
                frames[batch.codes, 1:],
                batch.rows,
            )
            hessian += batch.score_covariance(self._scores(batch, frames, terms), weights, joint)
            weight = joint[-1][batch.codes] * self.copies[rows, None]
            means[1:, rows] = np.einsum("tnk,nk->tn", terms[1:], weight)
            for found, j in zip(with_u, beside, strict=True):
                found[rows] = np.einsum("nab,nb->na", own, (terms[j] * weight) @ batch.points)
            squares = own @ batch.moments(terms[1 + count] * weight) @ own.mT
            z = Z[rows][:, a]
            hessian[model.spread, model.spread] += np.einsum(
                "ni,nj,nij->ij", z, z, squares[:, b[:, None], b]
            )
        means[0] = 0.0
        _, gradient, curvature = Objective(model, self.observed, None).add_up(means)
        for at, column, variable in zip(
            range(model.spread.start, model.spread.stop), a, b, strict=True
        ):
            slopes = with_u[:, :, variable] * Z[:, column]
            gradient[at] = slopes[0].sum()
            for (terms, span, _), slope in zip(model.predictors, slopes[1:], strict=True):
                mixed = slope.sum() if terms is None else terms.sum_rows(slope)
                hessian[at, span] += mixed
                hessian[span, at] += mixed
        return Point(theta, value, gradient, Arrow.dense(hessian + curvature.toarray()))

    def _shares(self, batch: Batch) -> Floats:
        weight = self.group_weight
        return np.ones(len(batch.groups[0])) if weight is None else weight[batch.groups[0]]

    def _scores(self, batch: Batch, frames: Floats, terms: Floats) -> Floats:
        """As (innermost group, coordinate, node): the gradient that the group has at each node."""
        model, (a, b) = self.model, self.model.effects.entries
        scores = np.empty((len(frames), model.size, terms.shape[2]))
        for j, (design, span, _) in enumerate(model.predictors):
            if design is not None:
                scores[:, span] = batch.sum_by_group(j, design.rows, terms[1 + j])
            elif span.stop > span.start:
                scores[:, span.start] = batch.adder @ terms[1 + j]
        pulls = batch.sum_by_group("effects", model.effects.Z.__getitem__, terms[1])
        scores[:, model.spread] = pulls[:, a] * (frames[:, 1:] @ batch.points.T)[:, b]
        return scores
