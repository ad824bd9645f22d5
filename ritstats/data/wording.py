"""The grammar of one typed bracket.

It reads a *pattern*: the text with each digit replaced by ``#``. A column of a million brackets
has few patterns, so the grammar runs a few times and the digits are converted as arrays.
"""

import re
import unicodedata
from dataclasses import dataclass
from functools import cache

_LOOKALIKES = str.maketrans(
    dict.fromkeys("‐‑‒–—―−", "-")
    | dict.fromkeys("’‘`", "'")
    | dict.fromkeys("\u200b\ufeff\u200e\u200f", "")
    | {"≤": "<=", "⩽": "<=", "≦": "<=", "≥": ">=", "⩾": ">=", "≧": ">=", "∞": "inf", "μ": "u"}
)
_POWERS = {"k": 3, "thousand": 3, "lakh": 5, "mn": 6, "mil": 6, "million": 6, "crore": 7}
_POWERS |= {"mio": 6, "bn": 9, "billion": 9, "trillion": 12}
_CURRENCIES = {"$": "$", "us$": "$", "usd": "$", "dollar": "$", "€": "€", "eur": "€", "euro": "€"}
_CURRENCIES |= {"£": "£", "gbp": "£", "¥": "¥", "jpy": "¥", "₹": "₹", "inr": "₹", "rs": "₹"}
_CURRENCIES |= {name: name for name in ("chf", "cad", "aud", "sek", "nok", "dkk", "kr", "r$", "₩")}
_UNIT_ALIASES = {"yr": "year", "y": "year", "hr": "hour", "h": "hour", "min": "minute"}
_UNIT_ALIASES |= {"sec": "second", "wk": "week", "mo": "month", "percent": "%", "pct": "%"}
_UNIT_ALIASES |= {"children": "child", "people": "person", "feet": "foot", "ft": "foot"}
_UNIT_ALIASES |= {"hourly": "/hour", "weekly": "/week", "monthly": "/month", "annually": "/year"}
# Only these may stand on some rows and not others: any other word might be a qualifier.
COMMON_UNITS = {*_UNIT_ALIASES.values(), "day", "time", "kg", "g", "lb", "cm", "mm", "m", "km"}
COMMON_UNITS |= {"mile", "mg/l", "ug/ml", "employee", "°c", "°f"}

_MORE = "more|over|above|up|upwards?|onwards?|older|higher|greater|longer|later|beyond"
_LESS = "less|under|below|fewer|younger|lower|shorter|earlier"
_KEYWORDS = f"to|and|or|but|through|thru|plus|than|max|maximum|minimum|{_MORE}|{_LESS}"
_CURRENCY = "|".join(map(re.escape, sorted(_CURRENCIES, key=len, reverse=True)))
_WORD = rf"(?!(?:{_KEYWORDS})\b)(?:%|°?[^\W\d_]+[23]?\.?|[$€£¥₹₩])"
_PER = r" ?(?:/ ?|per |an? )[^\W\d_]+"
_UNIT = rf"(?:{_WORD}(?: old| of age)?(?:{_PER})?|{_PER})"
_STRICTLY_BELOW = "<|lt|under|below|(?:less|fewer|younger|lower|shorter) than|before"
_AT_MOST = "<=|=<|le|up to|at most|not? more than|max|less than or equal to"
_STRICTLY_ABOVE = ">|gt|over|above|(?:more|greater|older|higher|longer) than|after"
_AT_LEAST = ">=|=>|ge|at least|not? less than|(?:greater|more) than or equal to"


def _amount(side: str) -> str:
    return (
        rf"(?P<{side}_sign>[-+])?(?:(?P<{side}_currency>{_CURRENCY})\.? ?(?P<{side}_minus>-)?)?"
        rf"(?P<{side}>inf(?:inity)?|(?:#(?:[.,' ]?#)*|[.,]#+)(?:e[-+]?#{{1,3}})?)"
        rf"(?: ?(?P<{side}_power>(?:{'|'.join(_POWERS)})s?|m(?!/s))\b)?"
        rf"(?: ?(?P<{side}_unit>{_UNIT}))??"
    )


def _wordings(low: str, high: str, point: str) -> list[tuple[str, str | None]]:
    """Each way to word amounts, with the closed side that it suggests for the whole column."""
    start = f"(?:(?:from|between|{_STRICTLY_ABOVE}|{_AT_LEAST}) ?)?{low}"
    link = r" ?(?:-|to|through|thru|~|\.\.\.?|,? ?but|up to) ?"
    return [
        (f"(?:==? ?)?{point}", None),
        (f"(?:(?:{_AT_LEAST}|from) ?)?{low}{link}{high}", None),
        (f"between {low} ?(?:and|&|-|to) ?{high}", None),
        (f"{start}(?:{link}| and |,? )(?:{_STRICTLY_BELOW}) ?{high}", "left"),
        (f"{start}(?:{link}| and |,? )(?:{_AT_MOST}) ?{high}", "right"),
        (f"(?:{_STRICTLY_ABOVE}) ?{low}{link}{high}", "right"),
        (rf"(?:{_STRICTLY_BELOW})\.? ?{high}", "left"),
        (rf"(?:{_AT_MOST})\.? ?{high}", "right"),
        (f"{high} ?(?:or|and|&) (?:{_LESS})", "right"),
        (rf"(?:{_STRICTLY_ABOVE})\.? ?{low}", "right"),
        (rf"(?:{_AT_LEAST})\.? ?{low}", "left"),
        (rf"{low} ?(?:\+|plus|onwards?|upwards?|(?:or|and|&) (?:{_MORE}))", "left"),
    ]


@cache
def _forms() -> list[tuple[str, str, str | None]]:
    """Each wording in outline and in full. Compiling one in full is slow, and few are needed."""
    amount = "[^#]{0,12}(?:#[#.,' ]*(?:e[-+]?#+)?|inf)[^#]*"
    outlines, full = _wordings(*[amount] * 3), _wordings(*map(_amount, ("low", "high", "point")))
    tail = rf"(?: ?(?P<last_unit>{_UNIT}))??"
    return [
        (f"(?:aged? )?{outline}[^#]*", f"(?:aged? )?{wording}{tail}", closed)
        for (outline, _), (wording, closed) in zip(outlines, full, strict=True)
    ]


@dataclass(frozen=True)
class Style:
    """The marks inside numbers."""

    decimal: str
    thousands: str


class StyleError(Exception):
    """A number does not fit the decimal and thousands marks in force."""


@dataclass(frozen=True)
class Amount:
    """Where a number's digits are among those of its text, and how to scale them."""

    start: int
    n_digits: int  # 0 for infinity
    n_decimals: int
    sign: int
    power: int  # from a suffix such as "k"
    n_exponent_digits: int
    exponent_sign: int
    grouped: bool
    has_currency: bool
    has_m: bool  # metres or millions: the column decides


@dataclass(frozen=True)
class Reading:
    """What a pattern means. An absent end is open; ``low is high`` for a single number."""

    low: Amount | None
    high: Amount | None
    closed: str | None
    is_notation: bool  # as in [10, 20), which states its closed ends outright
    units: frozenset[str]
    currencies: frozenset[str]


def tidy(text: str) -> str:
    """Fold letter case, spacing and look-alike signs."""
    folded = unicodedata.normalize("NFKC", text).casefold().translate(_LOOKALIKES)
    return " ".join(folded.split())


def read_pattern(pattern: str, style: Style, combinations: bool) -> Reading | None:
    """Read a tidy pattern, or return None. ``combinations`` ignores a second drug's ``/2``."""
    if len(pattern) > 120 or re.fullmatch("#+'?s", pattern):  # "20s" is a decade, not a time
        return None
    if combinations:
        pattern = re.sub(r"(?<=#) ?/ ?[#.,]*#(?=[^#]*$)", "", pattern)
    if notation := re.fullmatch(rf"([\[(\]]) ?(.*?) ?([\])\[])(?: ?({_UNIT}))?", pattern):
        return _read_notation(notation, style)
    for outline, form, closed in _forms():
        if re.fullmatch(outline, pattern) and (match := re.fullmatch(form, pattern)):
            return _reading(match, style, closed, False)
    return None


def _read_notation(notation: re.Match[str], style: Style) -> Reading | None:
    opening, inside, closing, unit = notation.groups()
    closed = ["neither", "left", "right", "both"][(opening == "[") + 2 * (closing == "]")]
    pair = re.compile(rf"{_amount('low')} ?\| ?{_amount('high')}(?: (?P<last_unit>{_UNIT}))?")
    readings, misfit = [], False
    # A comma may part the numbers or belong to one; take the one split that makes sense.
    for mark in re.finditer("[,;]|(?<=.)-| to ", inside):
        text = f"{inside[: mark.start()]}|{inside[mark.end() :]} {unit or ''}".strip()
        if match := pair.fullmatch(text):
            try:
                readings.append(_reading(match, style, closed, True))
            except StyleError:
                misfit = True
    if len(readings) > 1 or (misfit and not readings):
        raise StyleError
    return readings[0] if readings else None


def _reading(match: re.Match[str], style: Style, closed: str | None, is_notation: bool) -> Reading:
    groups = {name: text for name, text in match.groupdict().items() if text}
    words = {_unit_name(text) for name, text in groups.items() if name.endswith("unit")}
    words |= {_CURRENCIES[text] for name, text in groups.items() if name.endswith("currency")}
    words |= {text for text in groups.values() if text == "m"}
    currencies = words & set(_CURRENCIES.values())
    point, low, high = (
        _read_amount(match, side, style) if side in groups else None
        for side in ("point", "low", "high")
    )
    units = frozenset(words - currencies)
    return Reading(point or low, point or high, closed, is_notation, units, frozenset(currencies))


def _unit_name(text: str) -> str:
    word, *per = re.split(r" ?(?:/ ?|\bper |\ban? )", re.sub(r" old| of age|\.", "", text))
    names = [re.sub("(?<=..)s$", "", name) for name in (word, *per)]
    return "/".join(_CURRENCIES.get(name) or _UNIT_ALIASES.get(name, name) for name in names)


def _read_amount(match: re.Match[str], side: str, style: Style) -> Amount:
    text = "" if match[side].startswith("inf") else match[side]
    mantissa, _, exponent = text.partition("e")
    whole, _, decimals = mantissa.partition(style.decimal)
    suffix = match[f"{side}_power"] or ""
    mark = re.escape(style.thousands)
    # The last alternative is the Indian grouping, 1,00,000.
    wholes = f"#*|#{{1,3}}(?:{mark}###)+|#{{1,2}}(?:{mark}##)+{mark}###"
    if not re.fullmatch(wholes, whole) or decimals.strip("#"):
        raise StyleError
    return Amount(
        start=match.string.count("#", 0, match.start(side)),
        n_digits=mantissa.count("#"),
        n_decimals=len(decimals),
        sign=-1 if "-" in (match[f"{side}_sign"], match[f"{side}_minus"]) else 1,
        power=_POWERS.get(suffix.removesuffix("s"), 0),
        n_exponent_digits=exponent.count("#"),
        exponent_sign=-1 if "-" in exponent else 1,
        grouped=bool(whole.strip("#")),
        has_currency=bool(match[f"{side}_currency"]),
        has_m=suffix == "m",
    )
