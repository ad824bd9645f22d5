"""The BERT encoder that MiniLM is, on rows that hold one sentence or two."""

from collections.abc import Mapping
from operator import itemgetter
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

_MOST_UNROLLED = 2


class Dense(eqx.Module):
    """An affine map of the last axis, computed in the type of its input."""

    weight: Array
    bias: Array

    def __call__(self, x: Array) -> Array:
        return x @ self.weight.astype(x.dtype) + self.bias.astype(x.dtype)


class Norm(eqx.Module):
    """Layer normalisation of the last axis, in float32."""

    weight: Array
    bias: Array
    epsilon: float = eqx.field(static=True)

    def __call__(self, x: Array) -> Array:
        wide = x.astype(jnp.float32)
        centred = wide - wide.mean(-1, keepdims=True)
        scaled = centred * jax.lax.rsqrt((centred**2).mean(-1, keepdims=True) + self.epsilon)
        return (scaled * self.weight + self.bias).astype(x.dtype)


class Embedding(eqx.Module):
    """The vector with which each token enters the first layer."""

    words: Array
    positions: Array
    norm: Norm

    def __call__(self, tokens: Array, positions: Array) -> Array:
        return self.norm(self.words[tokens] + self.positions[positions])


class Layer(eqx.Module):
    """Self-attention, then a feed-forward block."""

    query_key_value: Dense
    mix: Dense
    mix_norm: Norm
    widen: Dense
    narrow: Dense
    narrow_norm: Norm
    n_heads: int = eqx.field(static=True)

    def __call__(self, x: Array, sentence: Array) -> Array:
        """``x`` is (rows * width, features), and ``sentence`` (rows, width) numbers its owners."""
        parts = self.query_key_value(x).reshape(*sentence.shape, 3, self.n_heads, -1)
        query, key, value = parts.transpose(2, 0, 3, 1, 4)
        scores = (query @ key.mT).astype(jnp.float32) * query.shape[-1] ** -0.5
        # Padding has a number of its own, so no token is left with nothing to attend to.
        together = sentence[:, None, :, None] == sentence[:, None, None, :]
        attention = jax.nn.softmax(jnp.where(together, scores, -jnp.inf)).astype(x.dtype)
        x = self.mix_norm(x + self.mix((attention @ value).swapaxes(1, 2).reshape(x.shape)))
        return self.narrow_norm(x + self.narrow(_gelu(self.widen(x))))


def _gelu(x: Array) -> Array:
    # Through erf: jax.nn.gelu's erfc costs several times as much on a CPU.
    return x / 2 * (1 + jax.lax.erf(x * 0.5**0.5))


class Bert(eqx.Module):
    """The layers are stacked along a first axis, in two groups so that the lower can stay fixed."""

    embedding: Embedding
    lower: Layer | None
    upper: Layer | None

    def __call__(self, tokens: Array, positions: Array, sentence: Array, dtype: Any) -> Array:
        """A vector for each token, in float32. The arguments have the shape (rows, width)."""
        x = self.embedding(tokens.ravel(), positions.ravel()).astype(dtype)
        for layers in (self.lower, self.upper):
            if layers is not None:
                x = _in_turn(layers, x, sentence)
        return x.reshape(*tokens.shape, -1).astype(jnp.float32)


def _in_turn(layers: Layer, x: Array, sentence: Array) -> Array:
    """A loop compiles once for all layers, but its gradient copies all that each one computes."""
    if (n_layers := len(layers.mix.bias)) > _MOST_UNROLLED:
        return jax.lax.scan(lambda x, layer: (layer(x, sentence), None), x, layers)[0]
    for number in range(n_layers):
        x = jax.tree.map(itemgetter(number), layers)(x, sentence)
    return x


def check_config(config: Mapping[str, Any], model: str) -> None:
    """Refuse a model that this encoder would compute wrongly."""
    needed = {"model_type": "bert", "hidden_act": "gelu", "position_embedding_type": "absolute"}
    for name, value in needed.items():
        if config.get(name, value) != value:
            raise ValueError(
                f"{model!r} has {name}={config[name]!r}, and MiniLM needs {value!r}. Use one of "
                "the MiniLM models of sentence-transformers."
            )


def _plain_name(name: str) -> str:
    """A model with a head prefixes its encoder's names, and the first BERTs used Greek letters."""
    return name.removeprefix("bert.").replace(".gamma", ".weight").replace(".beta", ".bias")


def read_bert(weights: Mapping[str, Any] | None, config: Mapping[str, Any], n_upper: int) -> Bert:
    """The encoder of a ``BertModel`` checkpoint; without weights, zeros in the right shapes."""
    size, inner = config["hidden_size"], config["intermediate_size"]
    weights = weights and {_plain_name(name): array for name, array in weights.items()}

    def get(name: str, *shape: int) -> Any:
        if weights is None:
            return np.zeros(shape, np.float32)
        if name not in weights or weights[name].shape != shape:
            raise ValueError(
                f"The model's weights lack {name!r} of shape {shape}, so they do not belong to "
                "the BertModel that its config.json describes."
            )
        return weights[name].astype(np.float32, copy=False)

    def dense(n_inputs: int, n_outputs: int, *names: str) -> Dense:
        weight: Any = np.concatenate([get(f"{name}.weight", n_outputs, n_inputs) for name in names])
        bias: Any = np.concatenate([get(f"{name}.bias", n_outputs) for name in names])
        return Dense(weight.T, bias)

    def norm(name: str) -> Norm:
        weight, bias = (get(f"{name}.LayerNorm.{part}", size) for part in ("weight", "bias"))
        return Norm(weight, bias, config["layer_norm_eps"])

    def layer(name: str) -> Layer:
        attention = (f"{name}.attention.self.{part}" for part in ("query", "key", "value"))
        return Layer(
            dense(size, size, *attention),
            dense(size, size, f"{name}.attention.output.dense"),
            norm(f"{name}.attention.output"),
            dense(size, inner, f"{name}.intermediate.dense"),
            dense(inner, size, f"{name}.output.dense"),
            norm(f"{name}.output"),
            config["num_attention_heads"],
        )

    def stack(numbers: range) -> Layer | None:
        layers = [layer(f"encoder.layer.{number}") for number in numbers]
        return jax.tree.map(lambda *each: np.stack(each), *layers) if layers else None

    words = get("embeddings.word_embeddings.weight", config["vocab_size"], size)
    places = get("embeddings.position_embeddings.weight", config["max_position_embeddings"], size)
    types = get("embeddings.token_type_embeddings.weight", config["type_vocab_size"], size)
    # Each sentence is encoded on its own, so every token has the first type.
    embedding = Embedding(words, places + types[0], norm("embeddings"))
    n_layers = config["num_hidden_layers"]
    lower, upper = range(n_layers - n_upper), range(n_layers - n_upper, n_layers)
    return jax.device_put(Bert(embedding, stack(lower), stack(upper)))
