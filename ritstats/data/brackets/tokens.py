"""Cut a pattern into numbers, signs and words, each with one character for its kind."""

import re
import unicodedata
from functools import cache, lru_cache
from typing import NamedTuple

from . import vocabulary as words
from .spelling import NEVER, NONE

NUMBER, CURRENCY, POWER, UNIT, RATE, WORD, FILLER = "N", "$", "k", "u", "/", "w", " "
NOT_DETECTED, NEGATION, ILLEGAL, ZERO = "n", "!", "?", "0"
_LETTERS = r"[^\W\d_]"

# In order: the first that matches is taken. The signs < ≤ > ≥ = + - & ( ) : stand for themselves,
# "@" for "from", "b" for "between" and "e" for "or equal to".
_PHRASES = [
    (
        NUMBER,
        rf"(?:#(?:[.,']?#| (?=###(?!#))#)*|(?<!{_LETTERS})(?<![.#])\.#+)(?:e[-+]?#{{1,3}}(?!#))?"
        rf"|inf(?:inity)?\b",
    ),
    # After the last number, as in "5 (<LOD)", the name of a limit says which side is open.
    (NOT_DETECTED, r"< ?(?:l?lo[dq]|m?[dr]l|pql)\b(?!.*#)"),
    ("+", r"> ?u?loq\b(?!.*#)"),
    ("≤", r"< ?(?:/|or)? ?=|= ?<|\b(?:up ?to|at most)\b"),
    ("≥", r"> ?(?:/|or)? ?=|= ?>|\bat least\b"),
    ("<", r"<|\b(?:not including|excluding)\b"),
    (">", r">|\bin excess of\b"),
    ("e", r"\b(?:or equals?(?: to)?|equals?(?: to)? or)\b"),
    ("=", r"=+|\bequals?(?: to)?\b"),
    ("@", r"\b(?:starting(?: at| from)?|from)\b"),
    ("-", r"-|~|\.\.+|(?<=#)_(?=#)"),
    (
        FILLER,
        r"\b(?:and including|(?:before|after|pre|post)[- ]tax(?:es)?|y[./]o\b\.?)\b|\(s\)|/-(?!#)",
    ),
    (NOT_DETECTED, rf"(?:{words.NOT_DETECTED})(?![a-z])"),
    (RATE, rf"(?:/ ?|per |p/)(?!or\b|over\b|above\b){_LETTERS}+|p\.[amhw]\b"),
    (RATE, r"(?:an?|each|every) (?:hour|day|night|week|fortnight|month|quarter|year)\b"),
    (CURRENCY, r"(?:us|ca?|au?|nz|hk|s|r)\$"),
    (UNIT, r"%|per ?cent\b|° ?[cf]\b"),
    (WORD, rf"{_LETTERS}+|°"),
    ("(", r"[(\[{]"),
    (")", r"[)\]}]"),
    (":", r"[:;|,]"),
    ("&", r"&|/(?=[a-z])"),
    ("+", r"\+"),
    (ZERO, f"[{NONE}{NEVER}]"),
    (FILLER, r"[\s_*'\"\\]+|\.(?!#)|(?<=[a-z])\."),
    (ILLEGAL, "."),
]
_KINDS = {
    word: kind
    for kind, group in [
        ("<", words.BELOW), (">", words.ABOVE), ("≤", words.AT_MOST), ("≥", words.AT_LEAST),
        ("+", words.PLUS), ("-", words.LINKS), ("=", words.EXACTLY), (FILLER, words.FILLERS),
        ("&", ["and", "or", "but"]), ("b", ["between", "btw"]), (NEGATION, words.NEGATIONS),
    ]
    for word in group
}  # fmt: skip


class Token(NamedTuple):
    kind: str
    text: str  # a unit, rate or currency goes by its usual name
    start: int
    end: int


@cache
def _scanner() -> re.Pattern[str]:
    return re.compile("|".join(f"({phrase})" for _, phrase in _PHRASES), re.DOTALL)


@lru_cache(maxsize=4096)
def tokens_of(pattern: str, start: int = 0) -> tuple[Token, ...]:
    """The tokens of a tidy pattern from ``start`` on, without spaces and filler words."""
    found: list[Token] = []
    for match in _scanner().finditer(pattern, start):
        kind, text = _PHRASES[(match.lastindex or 0) - 1][0], match[0]
        if kind == WORD:
            kind, text = _look_up(text, follows_number=bool(found) and found[-1].kind in "N+")
        elif kind == UNIT or text.replace(" ", "") == "percent":
            kind, text = UNIT, text.replace(" ", "") if "°" in text else "%"
        elif kind == RATE:
            name = words.singular(re.split("[ /]", text)[-1].replace(".", ""))
            name = {"a": "year", "m": "month"}.get(name, name) if text[:2] == "p/" else name
            text = words.RATES.get(name) or words.UNITS.get(name, name)
        elif kind == CURRENCY:
            text = {"u": "usd", "c": "cad", "a": "aud", "n": "nzd", "h": "hkd", "s": "sgd"}.get(
                text[0], text
            )
        elif kind == ILLEGAL and unicodedata.category(text) == "Sc":
            kind = CURRENCY
        elif kind == ILLEGAL and (unicodedata.category(text)[0] == "M" or text == "\ufffd"):
            kind = WORD  # part of a word in another script, or a sign that was lost in decoding
        if kind != FILLER:
            found.append(Token(kind, text, *match.span()))
    return tuple(found)


def _look_up(word: str, follows_number: bool) -> tuple[str, str]:
    if word in _KINDS:
        return _KINDS[word], word
    if word == "min" and not follows_number:
        return "≥", word
    for name in (word, words.singular(word)):
        if name in words.CURRENCIES:
            return CURRENCY, name
        if name in words.POWERS:
            return POWER, name
        if name in words.UNITS:
            return UNIT, name if name in words.SHORT_POWERS else words.UNITS[name]
        if name in words.RATES:
            return RATE, words.RATES[name]
    if word in words.SIGNS or word in words.MONTHS or word in words.EXTRAS:
        return WORD, word
    return WORD, words.COUNTED.get(words.singular(word), words.singular(word))
