"""What a model with random effects needs of its data, and the weights at each of its levels."""

from functools import singledispatch
from itertools import combinations
from typing import Any

import numpy as np

from ...arrays import Floats, Positions
from ...data.sample import Sample
from .effects import Effects, MixedModel, examples
from .gaussian import LARGEST_EDGE, outer_sums

_MOST_COEFFICIENTS = 2_000
_MOST_CROSSED = 6_000  # effects outside the largest factor


def check_effects(sample: Sample, model: MixedModel) -> None:
    """Refuse effects whose variances no data of this layout could decide, and those too many."""
    effects = model.effects
    for factor in effects.factors:
        if factor.n_groups < 2:
            raise ValueError(
                f"{factor.name!r} has only one group in these rows, so its variance cannot be "
                f"estimated. Remove {factor.grouping.term} from the formula."
            )
        if factor.n_groups == round(sample.copies.sum()) and model.has_free_scale:
            raise ValueError(
                f"{factor.name!r} has a group for each of the {len(sample):,} rows, so its effects "
                f"cannot be told from the rows' own errors. Remove {factor.grouping.term} from the "
                "formula, or name the column that repeated rows share."
            )
    for j in range(len(effects.factors)):
        _check_decided(sample, model, effects.only(j))
    for (one, first), (other, second) in combinations(
        zip(effects.factors, effects.codes, strict=True), 2
    ):
        is_same = one.n_groups == other.n_groups and is_constant(first, second)
        if is_same and set(one.names) & set(other.names):
            raise ValueError(
                f"{one.name!r} and {other.name!r} make the same groups, so their variances cannot "
                "be told apart. Remove one of them. In (1 | a/b), a is the larger unit."
            )
    if model.size > _MOST_COEFFICIENTS:
        raise ValueError(
            f"A fit with random effects takes up to {_MOST_COEFFICIENTS:,} coefficients; got "
            f"{model.size:,}. Make the long factor a random effect too, as in (1 | f)."
        )
    others, whole = effects.places[-1].start, effects.places[-1].stop
    if effects.parents is None and (others > _MOST_CROSSED or others * whole > LARGEST_EDGE):
        raise ValueError(
            f"Beside the {whole - others:,} effects of {effects.factors[-1].name!r}, the factors "
            f"crossed with it have {others:,}. The limit is {_MOST_CROSSED:,}, and "
            f"{LARGEST_EDGE:,} for the product of the two numbers. Leave a factor out, merge its "
            "levels, or fit a sample of its groups."
        )


def _check_decided(sample: Sample, model: MixedModel, effects: Effects) -> None:
    """Refuse slopes if different variances give the rows of every group the same covariance."""
    (factor,), (a, b), copies = effects.factors, effects.entries, sample.copies
    if len(a) == 1:
        return
    # The inner products of the covariance's derivatives in each variance, and in that of the error.
    sums = outer_sums(effects.codes[0], copies, effects.Z / effects.unit)
    gram, flat = np.empty((len(a) + 1,) * 2), sums.reshape(len(sums), -1)
    products = (flat.T @ flat).reshape(sums.shape[1:] * 2)
    gram[1:, 1:] = (
        products[a[:, None], a, b[:, None], b] + products[a[:, None], b, b[:, None], a]
    ) / 2
    gram[0] = gram[:, 0] = np.r_[copies.sum(), sums.sum(axis=0)[a, b]]
    floor = 1e-10 * gram.diagonal().max()
    if np.linalg.eigvalsh(gram[1:, 1:])[0] < floor:
        cause = "a slope's variable does not vary within groups, or two levels never share a group"
        way_out = "Remove that slope, or make the effects independent with ||."
    elif model.has_free_scale and np.linalg.eigvalsh(gram)[0] < floor:
        cause = "each row has an effect to itself, which cannot be told from its own error"
        way_out = "Give each group fewer effects than it has rows."
    else:
        return
    raise ValueError(
        f"The data cannot decide the variances of the {len(factor.names)} effects of "
        f"{factor.name!r}: {cause}. {way_out}"
    )


def level_weights(
    sample: Sample, effects: Effects, by_quadrature: bool
) -> tuple[Floats | None, Floats | None]:
    """The weight of each row within its group, and that of each outermost group.

    A frequency weight is that many rows in the same group. A group's sampling weight is the mean
    of its rows'. Within the group, these are scaled to sum to their effective number (Pfeffermann
    et al. 1998, method 1), which keeps the variances unbiased where they say nothing of y.
    """
    weight, codes = sample.weight, effects.codes[0]
    if weight is None or sample.weighting == "count":
        return weight, None
    reason = sample.weighting_reason and f" These are sampling weights: {sample.weighting_reason}."
    if effects.parents is None:
        raise ValueError(
            "Crossed random effects take no sampling weights, because the rows do not fall into "
            f"independent units. Add the design's variables as covariates instead.{reason}"
        )
    total = np.bincount(codes, weight)
    if is_constant(weight, codes):
        return None, total / np.bincount(codes)
    if len(effects.factors) > 1 or not by_quadrature:
        raise ValueError(
            f"With these random effects, the sampling weights must be the same throughout each "
            f"group of {effects.factors[0].name!r}. Give each row the weight of its group, or fit "
            f"one grouping factor with up to three effects.{reason}"
        )
    return weight * (total / np.bincount(codes, weight**2))[codes], total / np.bincount(codes)


@singledispatch
def is_constant(values: Any, codes: Positions) -> bool:
    """Whether the values, along their last axis, are the same throughout each group."""
    return bool(np.allclose(values, values[..., examples(codes)[codes]], rtol=1e-9, atol=0))
