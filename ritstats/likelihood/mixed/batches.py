"""Groups that are integrated together, and the sums over their nodes."""

from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np
from scipy import sparse

from ...arrays import Floats, Positions
from ...data.survey.sampling import group_adder
from .effects import Effects, examples
from .gaussian import sum_groups
from .objective import Marginal, Nodes
from .rules import rule

_BATCH_CELLS = 2**17  # rows times nodes


class Batch:
    """Whole outermost groups that share their rules, with their inner groups numbered from 0.

    Attributes
    ----------
    groups : list of arrays
        For each factor, the groups' own numbers.
    parents, innermost : list of arrays
        As in ``Effects``.
    """

    def __init__(self, objective: Marginal, rows: Positions, rungs: tuple[int, ...]) -> None:
        effects = objective.model.effects
        self.nodes = Nodes(objective.observed, rows)
        self.rows, self.spans = self.nodes.rows, effects.spans
        numbered = [np.unique(codes[self.rows], return_inverse=True) for codes in effects.codes]
        self.groups, local = map(list, zip(*numbered, strict=True))
        self.codes, firsts = local[-1], [examples(codes) for codes in local]
        self.parents = [outer[first] for outer, first in zip(local, firsts[1:], strict=False)]
        self.innermost = [self.codes[first] for first in firsts]
        self.adder = group_adder(self.codes, len(self.groups[-1]), objective.copies[self.rows])
        self.points, self.log_weights = _grid(rungs, tuple(s.stop - s.start for s in self.spans))
        self.designs: dict[Any, Any] = {}

    def integrate(self, frames: Floats, values: Floats) -> tuple[Floats, list[Floats]]:
        """Each outermost group's log-likelihood, from its rows' ``values`` at the nodes.

        Also, for each factor, the weights of its nodes given those of the factors around it.
        """
        total = self.adder @ values
        weights: list[Floats] = []
        for depth in reversed(range(len(self.spans))):
            span, log_weights = self.spans[depth], self.log_weights[depth]
            own = frames[self.innermost[depth], span.start + 1 : span.stop + 1]
            u = own @ self.points[:: len(self.points) // total.shape[1]].T
            total = total - 0.5 * np.einsum("gak,gak->gk", u, u)
            total = total.reshape(len(own), -1, len(log_weights)) + log_weights
            top = total.max(axis=2, keepdims=True)
            weight = np.exp(total - top)
            mass = weight.sum(axis=2, keepdims=True)
            weights.insert(0, weight / mass)
            volume = np.log(own.diagonal(span.start + 1, 1, 2)).sum(axis=1, keepdims=True)
            total = (top + np.log(mass))[..., 0] + volume
            total = sum_groups(self.parents[depth - 1], total) if depth else total
        return total[:, 0], weights

    def joint(self, weights: list[Floats], outermost: Any = 1.0) -> list[Floats]:
        """For each factor, as (group, node): the weights of its nodes and those around it."""
        found = [weights[0][:, 0] * outermost]
        for parents, weight in zip(self.parents, weights[1:], strict=True):
            found.append((found[-1][parents, :, None] * weight).reshape(len(weight), -1))
        return found

    def moments(self, weight: Floats) -> Floats:
        """For each row of weights, the sum of the outer products of the points (1, x)."""
        points = self.points
        squares = (points[:, :, None] * points[:, None]).reshape(len(points), -1)
        return (weight @ squares).reshape(len(weight), *[points.shape[1]] * 2)

    def score_covariance(self, scores: Floats, weights: list[Floats], joint: list[Floats]) -> Any:
        """The posterior covariance of the summed scores, which are (innermost group, p, node)."""
        total: Any = 0.0
        for depth in reversed(range(len(weights))):
            count, _, size = weights[depth].shape
            scores = scores.reshape(count, scores.shape[1], -1, size)
            mean = np.einsum("gpjk,gjk->gpj", scores, weights[depth])
            scores -= mean[..., None]
            scores *= np.sqrt(joint[depth]).reshape(count, 1, -1, size)
            flat = scores.swapaxes(0, 1).reshape(scores.shape[1], -1)
            total = total + flat @ flat.T
            scores = sum_groups(self.parents[depth - 1], mean) if depth else mean
        return total

    def sum_by_group(self, key: Any, design: Any, slopes: Floats) -> Floats:
        """As (innermost group, column, node): the sums of each column of a design times slopes."""
        if key not in self.designs:
            own, copies = sparse.csr_array(design(self.rows)), self.adder.data
            lengths, width = np.diff(own.indptr), own.shape[1]
            cells = own.indices + np.repeat(self.codes * width, lengths)
            parts = own.data * np.repeat(copies, lengths), cells, own.indptr
            self.designs[key] = sparse.csc_array(parts, (len(self.groups[-1]) * width, len(copies)))
        return (self.designs[key] @ slopes).reshape(len(self.groups[-1]), -1, slopes.shape[1])


@cache
def _grid(rungs: tuple[int, ...], dimensions: tuple[int, ...]) -> tuple[Floats, list[Floats]]:
    """The points (1, x) of the product of each factor's rule, and each rule's log weights."""
    rules = [rule(*each) for each in zip(rungs, dimensions, strict=True)]
    picks = np.indices([len(each.nodes) for each in rules]).reshape(len(rules), -1)
    nodes = [each.nodes[pick] for each, pick in zip(rules, picks, strict=True)]
    return np.column_stack([np.ones(picks.shape[1]), *nodes]), [r.log_weights for r in rules]


def count_nodes(effects: Effects, rungs: Positions) -> Positions:
    """The size of the product rule that each row of ``rungs`` gives."""
    counts = np.ones(len(rungs), dtype=np.intp)
    for factor, own in zip(effects.factors, rungs.T, strict=True):
        rules = (rule(rung, len(factor.names)) for rung in range(own.max(initial=0) + 1))
        counts *= np.array([len(each.nodes) for each in rules])[own]
    return counts


def make_batches(objective: Marginal, rungs: Positions, chosen: Positions) -> Iterator[Batch]:
    """The ``chosen`` outermost groups, each under the rules of its row of ``rungs``."""
    effects, width = objective.model.effects, 1 + objective.model.size // 50
    order, starts, counts = effects.by_outermost
    keys = np.ravel_multi_index(tuple(rungs[chosen].T), rungs.max(axis=0) + 1)
    for groups in (chosen[keys == key] for key in np.unique(keys)):
        height = _BATCH_CELLS // (count_nodes(effects, rungs[groups[:1]])[0] * width) + 1
        ends = counts[groups].cumsum()
        shifts = np.repeat(starts[groups] + counts[groups] - ends, counts[groups])
        rows = order[np.arange(ends[-1]) + shifts]
        for part in np.split(rows, ends[np.flatnonzero(np.diff((ends - 1) // height))]):
            yield Batch(objective, part, tuple(rungs[groups[0]].tolist()))
