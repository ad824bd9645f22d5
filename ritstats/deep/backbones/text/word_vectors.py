"""Words as GloVe spells them, and the files that hold their vectors."""

import re
import unicodedata
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

import numpy as np

_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"  # kana and Han, which are read a character at a time
_WORD = re.compile(
    rf"[{_UNSPACED}]|'(?:s|re|ve|ll|d|m)\b|n't\b|[a-z]+(?=n't\b)|\d+(?:[.,]\d+)+|[^\W{_UNSPACED}]+|\S"
)
_PLAIN = str.maketrans("‘’“”", "''\"\"")


def fold(text: str) -> str:
    """Lower case, with one spelling for quotes, accents and full-width letters."""
    return unicodedata.normalize("NFKC", text).lower().translate(_PLAIN)


def split_words(text: str) -> list[str]:
    """Words, numbers, clitics and punctuation marks.

    >>> split_words("She didn’t pay $3.50 for Tom's café.")
    ['she', 'did', "n't", 'pay', '$', '3.50', 'for', 'tom', "'s", 'café', '.']
    """
    return _WORD.findall(fold(text))


def _entries(path: str) -> Iterator[tuple[str, str]]:
    """Each word of the file, folded, with the text of its numbers."""
    with Path(path).expanduser().open(encoding="utf-8-sig", newline="\n") as lines:
        try:
            for number, line in enumerate(lines):
                word, _, numbers = line.rstrip().partition(" ")
                # fastText's header is two counts. A few of GloVe's "words" hold spaces.
                is_header = number == 0 and word.isdigit() and numbers.isdigit()
                if re.match(r"-?\d", numbers) and not is_header:
                    yield fold(word), numbers
        except UnicodeDecodeError as error:
            raise _not_vectors(path, "it is not UTF-8 text, so it may need unzipping") from error


def _not_vectors(path: str, reason: str) -> ValueError:
    return ValueError(
        f"{path!r} is not a file of word vectors: {reason}. Each line must hold a word and then "
        "its numbers, separated by spaces, as in glove.6B.300d.txt."
    )


def read_vocabulary(
    path: str, wanted: Collection[str], n_first: int
) -> tuple[tuple[str, ...], int]:
    """The file's first ``n_first`` words and those of ``wanted`` that it has; its dimension."""
    words: dict[str, None] = {}
    dimension = 0
    for word, numbers in _entries(path):
        dimension = dimension or len(numbers.split())
        if len(words) < n_first or word in wanted:
            words[word] = None
    if not dimension:
        raise _not_vectors(path, "no line has a vector")
    return tuple(words), dimension


def read_vectors(path: str, words: Sequence[str]) -> np.ndarray:
    """A row for each word. Of spellings that differ in case, the first and commonest counts."""
    left = set(words)
    found: dict[str, str] = {}
    for word, numbers in _entries(path):
        if word in left:
            left.remove(word)
            found[word] = numbers
            if not left:
                break
    try:
        vectors = np.loadtxt([found[word] for word in words], np.float32, comments=None, ndmin=2)
    except ValueError as error:
        raise _not_vectors(path, "its lines are cut short or hold more than numbers") from error
    if not np.isfinite(vectors).all():
        raise _not_vectors(path, "some numbers are not finite")
    return vectors
