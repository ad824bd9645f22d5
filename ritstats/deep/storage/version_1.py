"""Resume a checkpoint of format version 1, which holds only hashes of its splits and inputs.

Such a run goes on with the validation rows that it began with, and is recognised as it was then.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import jax
import numpy as np
import pandas as pd

from ...arrays import Floats
from ...data.sample import Sample
from ..training.loop import Job, Member
from .checkpoints import PLAN, describe_start, digest


def held_out_weights(
    sample: Sample, fraction: float, n_models: int, generator: np.random.Generator
) -> list[Floats]:
    """Each model's validation weights. Copies of a row can fall on both sides."""
    weight = sample.row_weights
    unit = np.arange(len(sample)) if sample.cluster is None else sample.cluster
    n_units = unit.max() + 1
    n_held = int(np.clip(round(fraction * n_units), 1, n_units - 1))
    place = generator.permutation(n_units)[unit]
    held = [weight * ((place - model * n_held) % n_units < n_held) for model in range(n_models)]
    if sample.has_whole_counts and sample.cluster is None and 1 < weight.max() < 2**53:
        recur = not sample.design.variables
        if sample.X.shape[1]:
            recur = weight @ pd.DataFrame(sample.X).duplicated(keep=False) > weight.sum() / 2
        for model in range(n_models * recur):
            share = generator.binomial(weight.astype(np.int64), fraction).astype(float)
            held[model] = share if 0 < share.sum() < weight.sum() else held[model]
    return held


def identify(job: Job, members: Sequence[Member]) -> dict[str, str]:
    """The hashes of the arrays that the networks train on, and of the settings."""
    source, (frozen, outputs) = job.source, describe_start(job, members)
    batches: Iterable[np.ndarray] = [np.arange(len(source))]
    if source.lengths is not None:
        batches = np.array_split(np.arange(len(source)), len(source) // 128 + 1)
    elif not source.resident:
        batches = np.unique(np.linspace(0, len(source) - 1, 16).astype(int))[:, None]
    fingerprint = [f"{output:.2e}" for output in outputs]
    settings = job.backbone.to_json()
    settings.pop("reads_ids", None)
    parts: dict[str, Iterable[Any]] = {
        "inputs": (leaf for rows in batches for leaf in jax.tree.leaves(source.load(rows))),
        "targets": [job.targets],
        "weights, validation rows or random_state": [
            part for m in members for part in (m.split.train, m.split.validation, np.array(m.seed))
        ],
        "backbone": [type(job.backbone).__name__, settings, *fingerprint, *frozen],
        "loss": [job.objective.loss, str(job.objective.family), job.threshold],
        "training arguments": [
            [getattr(job.plan, name) for name in PLAN],
            job.dtype,
            [member.learning_rate for member in members],
            job.vectorize,
        ],
    }
    return {name: digest(each) for name, each in parts.items()}
