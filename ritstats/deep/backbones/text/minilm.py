"""The settings of the pretrained sentence encoder."""

import json
import os
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, Self

import equinox as eqx
import jax

from ....data.messages import read_count, read_flag
from ...backbone import Defaults, Items, Network, PyTree
from ..pretrained import pretrained_file, pretrained_weights
from .bert import Bert, check_config, read_bert
from .pooling import N_SIMILARITIES, Features, FineTuned, Head
from .sentences import JoinedTokens, TextBackbone
from .tokenizer import load_tokenizer

_MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
_TUNED_LAYERS = 2
_BATCH_SIZE = 32
_FEWEST_STEPS = 150  # what a head that starts at 0 needs


@dataclass(frozen=True, repr=False)
class MiniLM(TextBackbone):
    """A pretrained sentence encoder (Wang et al. 2020; Reimers and Gurevych 2019).

    X holds one text a row or a pair of texts: a list of strings or of 2-tuples, a Series, or
    columns of a frame, whose other columns enter beside them. Each text is encoded on its own.
    The model is downloaded once, which needs the ``pretrained`` extra.

    Parameters
    ----------
    pretrained : str or path
        A Hugging Face name, or a folder with the ``config.json``, ``model.safetensors`` and
        ``tokenizer.json`` of a BERT encoder. The default reads English.
    frozen : bool
        Keep the encoder as it is, encode each row once, and train only the head.
    tuned_layers : int, optional
        How many of the top layers are fine-tuned: 2 by default. The word vectors never are.
    max_tokens : int
        The most word pieces in a text, its two end marks included; up to the model's 512.
    truncate : bool
        Read the start of a longer text. By default it is an error.
    on_unreadable : {"raise", "keep"}
        What to do with a text most of whose characters the vocabulary cannot spell.

    Examples
    --------
    >>> import ritstats as rs
    >>> rs.NeuralRegressor("interval(lo, hi) ~ review", backbone=rs.deep.MiniLM(frozen=True))
    NeuralRegressor(backbone=MiniLM(frozen=True), formula='interval(lo, hi) ~ review')
    """

    pretrained: str | os.PathLike[str] = "sentence-transformers/all-MiniLM-L6-v2"
    _: KW_ONLY
    frozen: bool = False
    tuned_layers: int | None = None
    # The text of the model's two small files, so that a saved fit needs no download.
    config: str = field(default="", repr=False)
    tokenizer: str = field(default="", repr=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.pretrained, str | os.PathLike):
            raise ValueError(
                f"pretrained must be a model's name or a folder; got {self.pretrained!r}."
            )
        object.__setattr__(self, "frozen", read_flag("frozen", self.frozen))
        if self.tuned_layers is not None:
            if self.frozen:
                raise ValueError("frozen=True tunes no layer. Leave out either it or tuned_layers.")
            object.__setattr__(self, "tuned_layers", read_count("tuned_layers", self.tuned_layers))

    def learn(self, items: Items) -> Self:
        config = pretrained_file(self.pretrained, "config.json").read_text(encoding="utf-8")
        shape = json.loads(config)
        check_config(shape, os.fspath(self.pretrained))
        for name, limit in (
            ("max_tokens", "max_position_embeddings"),
            ("tuned_layers", "num_hidden_layers"),
        ):
            if (getattr(self, name) or 0) > shape[limit]:
                raise ValueError(
                    f"{name} can be at most {shape[limit]} with {os.fspath(self.pretrained)!r}; "
                    f"got {getattr(self, name)}."
                )
        tokenizer = pretrained_file(self.pretrained, "tokenizer.json").read_text(encoding="utf-8")
        return replace(self, n_sides=len(items.columns), config=config, tokenizer=tokenizer)

    def read(self, items: Items) -> JoinedTokens:
        sentences, tokenizer = self._sentences(items), load_tokenizer(self.tokenizer)
        encoded = tokenizer.encode(sentences)
        self._refuse_long(items, [len(tokens) for tokens in encoded])
        self._refuse_unreadable(items, sentences, [tokenizer.count_read(each) for each in encoded])
        for tokens in encoded:
            del tokens[self.max_tokens - 1 : -1]  # the end mark stays
        return JoinedTokens(encoded, len(items.columns))

    def _advice_on_language(self) -> str:
        return f"Use a model that reads this script, such as MiniLM({_MULTILINGUAL!r})"

    def defaults(self, n_rows: int) -> Defaults:
        enough = -(-_FEWEST_STEPS // -(-n_rows // _BATCH_SIZE))
        epochs = max(4, 2 * enough) if self.frozen else max(2, enough)
        return Defaults(epochs=epochs, batch_size=_BATCH_SIZE, learning_rate=2e-4)

    def _bert(self, weights: bool) -> Bert:
        config = json.loads(self.config)
        n_tuned = self.tuned_layers or min(_TUNED_LAYERS, config["num_hidden_layers"])
        arrays = pretrained_weights(self.pretrained) if weights else None
        return read_bert(arrays, config, 0 if self.frozen else n_tuned)

    def encoder(self, *, weights: bool = True) -> tuple[Network, PyTree] | None:
        return (Features(self._bert(weights)), None) if self.frozen else None

    def build(
        self, example: PyTree, n_outputs: int, key: jax.Array, *, weights: bool = True
    ) -> tuple[Network, PyTree]:
        size = json.loads(self.config)["hidden_size"]
        head = Head(*((0, size) if self.n_sides == 1 else (N_SIMILARITIES, 4 * size)), n_outputs)
        return (head if self.frozen else FineTuned(Features(self._bert(weights)), head)), None

    def rates(self, network: Network) -> PyTree:
        def every(part: PyTree, rate: float) -> PyTree:
            return jax.tree.map(lambda _: rate, part)

        # A single text has no similarities, so the fit depends on the other features.
        others = 2.0 if self.n_sides == 1 else 0.5 if self.frozen else 0.1
        head = every(network if self.frozen else network.head, 100.0)
        head = eqx.tree_at(lambda part: part.weight, head, others)
        if self.frozen:
            return head
        bert = network.features.bert
        layers = Bert(every(bert.embedding, 0.0), every(bert.lower, 0.0), every(bert.upper, 1.0))
        return FineTuned(Features(layers), head)

    def to_json(self) -> dict[str, Any]:
        return super().to_json() | {"pretrained": os.fspath(self.pretrained)}
