"""Texts as sparse rows of TF-IDF weights, and wide sparse rows as a few components."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

from ..arrays import Floats, Positions

_WORD = r"\w[\w+#]*"
_UNITS: dict[str, dict[str, Any]] = {
    "words": {"token_pattern": _WORD},
    "pairs": {"token_pattern": _WORD, "ngram_range": (2, 2)},
    "letters": {"analyzer": "char_wb", "ngram_range": (3, 4)},
}
_MOST_TERMS = 20_000
_MOST_COMPONENTS, _ROWS_A_COMPONENT = 12, 100
_MOST_ROWS_DECOMPOSED = 20_000


def count_terms(texts: Sequence[str], unit: str) -> Any:
    """How often each text has each term, which is known by its hash."""
    hashing = HashingVectorizer(**_UNITS[unit], n_features=2**21, norm=None, alternate_sign=False)
    return sparse.csr_array(hashing.transform(texts))


def choose_terms(counts: Any) -> tuple[Positions, Floats]:
    """The commonest terms that several texts share, and their inverse document frequencies."""
    terms, seen = np.unique(counts.indices, return_counts=True)
    kept = np.sort(np.argsort(-seen, kind="stable")[: min(_MOST_TERMS, (seen > 1).sum())])
    return terms[kept], 1 + np.log((1 + counts.shape[0]) / (1 + seen[kept]))


def weigh_terms(counts: Any, terms: Positions, rarity: Floats) -> Any:
    kept = counts[:, terms]
    kept.data = (1 + np.log(kept.data)) * rarity[kept.indices]
    return sparse.csr_array(normalize(kept))


def leading_components(rows: Any, most: int | None = None) -> Floats:
    """The directions in which the rows vary most, as columns."""
    most = min(_MOST_COMPONENTS, rows.shape[0] // _ROWS_A_COMPONENT) if most is None else most
    count = min(most, rows.shape[1] - 1)
    if count < 1:
        return np.zeros((rows.shape[1], 0))
    some = rows[:: -(-rows.shape[0] // _MOST_ROWS_DECOMPOSED)]
    return randomized_svd(some, count, n_iter=3, random_state=0)[2].T.copy()
