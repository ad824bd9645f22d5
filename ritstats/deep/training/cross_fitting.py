"""One perceptron for each fold of a table, for estimators that are built on cross-fitting."""

from dataclasses import replace
from typing import Any

import numpy as np

from ...arrays import Floats
from ...data.messages import describe_rows
from ...devices import read_devices
from ...families import Bounds, Family
from ..backbone import Items
from ..backbones.mlp import MLP
from ..networks import Networks, Scaler
from .batches import Split
from .devices import Placement
from .loop import Job, Member, train
from .objective import Objective, as_targets


def fit_folds(
    X: Floats,
    ends: Bounds,
    train_weight: Floats,
    held_out_weight: Floats,
    generator: np.random.Generator,
    *,
    family: Family,
    backbone: MLP,
    n_jobs: int | None,
    devices: Any = None,
    **plan: Any,
) -> Networks:
    """Train network k on the rows that ``train_weight[k]`` weights, and stop it on the held out.

    ``ends`` are standardised, as by ``Outcome.latent``. ``plan`` replaces fields of ``Defaults``.
    """
    placement = Placement(read_devices(devices))
    settings = replace(backbone.defaults(len(X)), **plan)
    columns = Scaler.learn(X, train_weight.sum(axis=0))
    networks = Networks(backbone, "float32", settings.batch_size, placement.name, columns)
    members = [
        Member(int(generator.integers(2**32)), settings.learning_rate, Split(own, held))
        for own, held in zip(train_weight, held_out_weight, strict=True)
    ]
    source = networks.read(Items([X], describe_rows))
    objective = Objective.of("likelihood", family)
    job = Job(backbone, source, as_targets(ends), objective, settings, placement, n_jobs=n_jobs)
    return replace(networks, members=[(each.network, each.state) for each in train(job, members)])


def locations(networks: Networks, X: Floats) -> Floats:
    """Each network's location in every row, of shape (networks, n), in standard units."""
    if not len(X):
        return np.empty((len(networks.members), 0))
    return networks.outputs(Items([X], describe_rows))[..., 0]
