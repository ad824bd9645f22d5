"""A pretrained model's own tokeniser."""

import json
from functools import lru_cache

import numpy as np

from ....extras import require


class Tokenizer:
    """Word pieces, from the text of a ``tokenizer.json``."""

    def __init__(self, definition: str) -> None:
        spec = json.loads(definition)
        special = [token["id"] for token in spec["added_tokens"]]
        # The file asks for truncation, and would take "[SEP]" in a user's text as a command.
        spec |= {"truncation": None, "padding": None, "added_tokens": []}
        tokenizer = require("tokenizers", "pretrained").Tokenizer.from_str(json.dumps(spec))
        # Version 1 added this step, but transformers holds its users to version 0.
        self._tokenizer = tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer
        vocabulary = self._tokenizer.get_vocab()
        self._n_characters = np.zeros(max(*vocabulary.values(), *special) + 1, np.int64)
        self._n_characters[list(vocabulary.values())] = [
            len(piece.removeprefix("##").removeprefix("▁")) for piece in vocabulary
        ]
        self._n_characters[special] = 0

    def encode(self, sentences: list[str]) -> list[list[int]]:
        """Each sentence's token numbers, from its start mark to its end mark."""
        chunks = (sentences[start : start + 4096] for start in range(0, len(sentences), 4096))
        return [each.ids for chunk in chunks for each in self._tokenizer.encode_batch(chunk)]

    def count_read(self, tokens: list[int]) -> int:
        """The characters that the tokens spell; the mark for an unknown word spells none."""
        return int(self._n_characters[tokens].sum())


load_tokenizer = lru_cache(maxsize=2)(Tokenizer)
