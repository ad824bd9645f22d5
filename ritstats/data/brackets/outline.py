"""Reduce a label to its numbers, links and comparisons, and find which numbers are its ends."""

import re
from collections.abc import Sequence

from .tokens import NEGATION, NUMBER, Token

UNLINKED = r"@?N\??N"
# A label in outline, with N for each number, and the places of its lower and upper ends among them.
# After a number, "}" is "or more", "{" is "or less", and "|" is a sign that could be either.
_OUTLINES: list[tuple[str, int | None, int | None, str | None]] = [
    ("=?N=?", 0, 0, None),
    (r"\|N|N\|", 0, 0, None),
    ("[@b]?=?>N[-&]*≤?N{?", 0, 1, "right"),
    ("[@b]?≥?N}?[-&]*≤?&?<N", 0, 1, "left"),
    ("[@b]?=?>N[-&]*≤?&?<N", 0, 1, "neither"),
    ("[@b]?≥?N}?(?:[-&]*≤&?[<≤]?|[-&]+)N", 0, 1, None),
    (UNLINKED, 0, 1, None),
    ("[<≤]N&*[>≥]N", 1, 0, None),
    ("[@b]?N[-&]+N}", 0, None, "left"),
    ("=?<N{?", None, 0, "left"),
    ("≤N{?|N{|-N", None, 0, "right"),
    ("=?>N}?", 0, None, "right"),
    ("@?≥?N}+|@?≥N|@N", 0, None, "left"),
]
_OPPOSITE = {"<": "≥", ">": "≤", "≤": ">", "≥": "<"}
_INCLUSIVE = {"<": "≤", ">": "≥"}


def shape_of(
    pattern: str, tokens: Sequence[Token]
) -> tuple[str, int | None, int | None, str | None] | None:
    """The outline, the places of the two ends, and the closed side; None if it is no bracket."""
    outline = _outline(pattern, tokens)
    return next(((outline, *s[1:]) for s in _OUTLINES if re.fullmatch(s[0], outline)), None)


def signs_of(pattern: str, tokens: Sequence[Token]) -> dict[int, str]:
    """The sign of each number that has one, by where the number starts."""
    signs: dict[int, str] = {}
    sign, awaits_number = "", True
    for token in tokens:
        if token.kind == NUMBER:
            signs |= {token.start: sign} if sign else {}
            sign, awaits_number = "", False
        elif awaits_number and _is_sign(pattern, token):
            sign = "-" if token.kind == "-" else "+"
        elif token.kind in "-&<>≤≥":
            awaits_number = True
    return signs


def _is_sign(pattern: str, token: Token) -> bool:
    """Whether a plus or a dash that comes before a number is its sign, unlike in "under-18"."""
    joins_word = pattern[max(token.start - 1, 0) : token.start].isalpha()
    touches = bool(re.match(r"[^\w ]?[#.]|\W? ?#(?<! #)|[^\w ] #|inf", pattern[token.end :]))
    return token.kind == "+" or (token.text == "-" and touches and not joins_word)


def _outline(pattern: str, tokens: Sequence[Token]) -> str:
    """The numbers, links and comparisons of a label, with those after its last number resolved."""
    marks: list[Token] = []
    awaits_number = True
    last = max((token.start for token in tokens if token.kind == NUMBER), default=-1)
    for token in tokens:
        kind, before = token.kind, marks[-1].kind if marks else ""
        if kind in "-+" and awaits_number and token.start < last:
            if marks or token is not tokens[0] or _is_sign(pattern, token):
                continue
            kind = "-" if token.text.isalpha() else "|"
        elif kind in "<>≤≥" and before in (NEGATION, "e"):
            marks.pop()
            kind = _OPPOSITE[kind] if before == NEGATION else _INCLUSIVE.get(kind, kind)
        elif kind == "e" and before in _INCLUSIVE:
            kind = _INCLUSIVE[marks.pop().kind]
        elif kind not in "N<>≤≥=+-&@be!?":
            continue
        marks.append(token._replace(kind=kind))
        awaits_number = kind in "-&<>≤≥" or (awaits_number and kind != NUMBER)
    head = "".join(mark.kind for mark in marks if mark.start <= last)
    tail = [mark for mark in marks if mark.start > last]
    head = re.sub(r"(?<=N)(?:\+|&[>+])(?=.)", "}", head).lstrip("&")
    head = re.sub(r"^[-|](?=[<>≤≥])", "", head)  # the dots of "... < 100"
    return head + _ending(tail, is_last=bool(tail) and tail[-1].start == tokens[-1].start)


def _ending(marks: list[Token], is_last: bool) -> str:
    """What follows the last number, as "}", "{", "|" or nothing."""
    kinds = "".join(mark.kind for mark in marks)
    is_word = bool(marks) and marks[-1].text[0].isalpha()
    if re.fullmatch(r"[-&]*\+(?:[-&]*[+>])?|-*&-*[>≥]", kinds) or (is_word and kinds == "≥"):
        return "}"
    if re.fullmatch("-*&-*[<≤]", kinds) or (is_word and kinds == "≤"):
        return "{"
    if re.fullmatch("-*[<>≤≥]", kinds) or (kinds == "-" and is_last):
        return "|"
    return re.sub("[-&@=]", "", kinds)
