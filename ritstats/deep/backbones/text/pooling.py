"""From a transformer's token vectors to features of a text or a pair, and the head on those."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ...backbone import Mode, PyTree
from .bert import Bert

N_SIMILARITIES = 4
# Near the mean and spread of cosines between related sentences; they only condition the learning.
_USUAL_COSINE, _COSINE_SPREAD = 0.6, 0.25


def pair_features(u: Array, v: Array) -> Array:
    """[u, v, |u - v|, u v], as in Conneau et al. (2017)."""
    return jnp.concatenate([u, v, jnp.abs(u - v), u * v], axis=-1)


def _length(x: Array) -> Array:
    # The floor keeps the gradient finite at a vector of zeros.
    return jnp.sqrt((x**2).sum(-1) + 1e-12)


class Features(eqx.Module):
    """A text's mean token vector, scaled to unit variance. For a pair, ``N_SIMILARITIES`` measures
    of likeness and then the pair features."""

    bert: Bert

    def __call__(self, batch: dict[str, Array], state: PyTree, mode: Mode) -> tuple[Array, PyTree]:
        tokens, n_sides = batch["tokens"], batch["counts"].shape[-1]
        counts = batch["counts"].reshape(len(tokens), -1)  # a line may hold several rows
        place = jnp.arange(tokens.shape[1])
        ends = counts.cumsum(axis=1)[:, :, None]
        starts = ends - counts[:, :, None]
        owned = (starts <= place) & (place < ends)  # (lines, sentences, width)
        positions = (owned * (place - starts)).sum(axis=1)
        sentence = (place >= ends).sum(axis=1)
        vectors = self.bert(tokens, positions, sentence, mode.dtype)
        sums = (owned.astype(jnp.float32) @ vectors).reshape(-1, n_sides, vectors.shape[-1])
        pooled = sums * sums.shape[-1] ** 0.5 / _length(sums)[..., None]
        slots: Any = batch.get("slots", slice(None))
        if n_sides == 1:
            return pooled[slots, 0], state
        u, v = pooled[slots, 0], pooled[slots, 1]
        covered = _coverage(vectors, owned, sentence).reshape(-1, 2)[slots]
        cosines = jnp.stack([(u * v).mean(-1), covered.min(-1), covered.max(-1)], axis=-1)
        scaled = (cosines - _USUAL_COSINE) / _COSINE_SPREAD
        curve = (scaled[:, :1] ** 2 - 1) / 4
        return jnp.concatenate([scaled, curve, pair_features(u, v)], axis=-1), state


def _coverage(vectors: Array, owned: Array, sentence: Array) -> Array:
    """For each sentence, the mean cosine of a token with its best match in the other sentence.

    This is the matching of BERTScore (Zhang et al. 2020). It sees the one detail that differs,
    which a mean vector dilutes. Tokens count by their length, which the encoder can learn to set.
    """
    length = _length(vectors)
    unit = vectors / length[..., None]
    across = sentence[:, :, None] == sentence[:, None, :] ^ 1  # pairs are 0 and 1, 2 and 3, ...
    best = jnp.where(across, unit @ unit.mT, -1).max(axis=-1)
    weight = owned * length[:, None]
    return (weight * best[:, None]).sum(-1) / jnp.maximum(weight.sum(-1), 1e-6)


class Head(eqx.Module):
    """A linear map of the features that starts at 0, so it presumes no direction of effect.

    The few similarities must learn quickly, and the many other features slowly or they would fit
    noise. ``log_gain`` speeds those up where they prove useful.
    """

    bias: Array
    similarity_weight: Array
    log_gain: Array
    weight: Array

    def __init__(self, n_similarities: int, n_others: int, n_outputs: int) -> None:
        shapes = [(), (n_similarities,), (), (n_others,)]
        zeros = jax.device_put([np.zeros((*shape, n_outputs), np.float32) for shape in shapes])
        self.bias, self.similarity_weight, self.log_gain, self.weight = zeros

    def __call__(self, features: Array, state: PyTree, mode: Mode) -> tuple[Array, PyTree]:
        similarities, others = jnp.split(features, [len(self.similarity_weight)], axis=-1)
        gained = jnp.exp(self.log_gain) * (others @ self.weight)
        return self.bias + similarities @ self.similarity_weight + gained, state


class FineTuned(eqx.Module):
    """The encoder and its head, trained together."""

    features: Features
    head: Head

    def __call__(self, batch: dict[str, Array], state: PyTree, mode: Mode) -> tuple[Array, PyTree]:
        return self.head(*self.features(batch, state, mode), mode)
