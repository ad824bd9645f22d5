"""The effects of levels and words on the outcome, with each row's own outcome left out.

One normal model of the intervals holds every sparse block beside the dense columns, so an effect is
net of the other covariates. Each block has a ridge prior, as a random effect does. The model is
fitted once for each fold, and a fitted row gets its effects from the fold that held it out.
"""

from typing import Any

import numpy as np
from scipy import sparse

from ..arrays import Floats
from ..data.sample import Sample
from ..families import get_family
from ..numerics.conjugate_gradients import conjugate_gradients
from ..prediction.latent_scale import fit_constant, step_log_scale
from ..prediction.log_choice import choose_y_or_log_y
from ..prediction.outcome import read_outcome
from ..sampling.folds import Folds, Units

_ROUNDS = 10
_FIRST_RIDGE, _RIDGES = 2.0, (0.02, 1e4)  # in exact rows


def cross_fit(
    sample: Sample, controls: Floats, blocks: list[Any]
) -> tuple[list[Floats], list[Floats]]:
    """For each block, its slopes for new rows and its held-out effect in each fitted row."""
    normal = get_family("normal")
    outcome = choose_y_or_log_y(sample, read_outcome(sample, normal, "auto"))
    family, ends = outcome.family, outcome.latent(sample.target)
    folds, units = Folds.draw(sample, np.random.default_rng(0)), Units.of(sample)
    # Copies of a row are one observation, whatever their number.
    evidence = np.bincount(units.observation, units.merged_weight())
    discount = (evidence / np.bincount(units.observation, units.weight))[units.observation]
    train, weight = (folds.train * discount).T, folds.weight * discount[folds.row]

    spread = np.where(np.ptp(controls, axis=0) > 0, controls.std(axis=0), np.inf)
    dense = ((controls - controls.mean(axis=0)) / spread).clip(-5, 5)
    dense = np.column_stack([np.full(len(sample), 10.0), dense])
    wide, p = sparse.hstack(blocks, format="csr"), dense.shape[1]
    owner = np.repeat(np.arange(len(blocks)), [block.shape[1] for block in blocks])
    squares = dense**2, wide.power(2)

    def fitted(slopes: Floats) -> Floats:
        return dense @ slopes[:p] + wide @ slopes[p:]

    def totals(rows: Floats, parts: Any = (dense, wide)) -> Floats:
        return np.vstack([part.T @ rows for part in parts])

    def by_block(slopes: Floats) -> list[Floats]:
        return [block @ slopes[p:][owner == j] for j, block in enumerate(blocks)]

    start, log_scale = fit_constant(family, ends.take(folds.row), weight)
    slopes = np.zeros((p + len(owner), train.shape[1]))
    ridges = np.full(len(blocks), _FIRST_RIDGE)
    for done in range(_ROUNDS):
        _, d_loc, d_scale, curvature, _, dd_scale = np.array(
            family.terms(ends, start + fitted(slopes).T, log_scale)
        )
        variance = np.exp(2 * log_scale)
        score, information = d_loc * variance, np.maximum(-curvature * variance, 0.05)
        if done:
            held = [folds.held_out(each.T) for each in by_block(slopes)]
            gains = _calibration(held, weight, folds.held_out(score), folds.held_out(information))
            ridges = np.clip(ridges / gains**3, *_RIDGES)
            log_scale = step_log_scale(
                log_scale, weight, folds.held_out(d_scale), folds.held_out(dd_scale)
            )
        prior, mass = np.r_[np.ones(p), ridges[owner]][:, None], information.T * train
        gradient = totals(score.T * train) - prior * slopes
        diagonal = totals(mass, squares) + prior
        slopes += conjugate_gradients(
            lambda step, m=mass, r=prior: totals(m * fitted(step)) + r * step,
            gradient,
            diagonal,
            enough=1e-3 * (gradient**2 / diagonal).sum(axis=0),
            most_steps=25,
        )
    share, mean = (folds.test / folds.test.sum(axis=0)).T, slopes[p:].mean(axis=1)
    held_out = [(each * share).sum(axis=1) for each in by_block(slopes)]
    return [mean[owner == j] for j in range(len(blocks))], held_out


def _calibration(effects: list[Floats], weight: Floats, score: Floats, mass: Floats) -> Floats:
    """What the held-out rows would multiply each effect by. It is 1 under the right prior."""
    centred = np.array(effects) - np.average(effects, 1, weight * mass)[:, None]
    gram = (centred * weight * mass) @ centred.T + 1e-9 * np.eye(len(effects))
    return np.clip(1 + np.linalg.solve(gram, centred @ (weight * score)), 0.7, 1.4)
