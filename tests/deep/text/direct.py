"""Run a backbone as the training loop does, without training."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from ritstats.data.messages import describe_rows
from ritstats.deep.backbone import Items, Mode


def items(*columns):
    return Items([np.array(column, dtype=object) for column in columns], describe_rows)


def mode(dtype=jnp.float32):
    return Mode(False, None, jax.random.key(0), dtype)


@eqx.filter_jit
def run(network, batch, dtype=jnp.float32):
    return network(batch, None, mode(dtype))[0]


def load(backbone, *columns):
    return backbone.read(items(*columns)).load(np.arange(len(columns[0])))
