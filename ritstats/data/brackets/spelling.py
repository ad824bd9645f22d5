"""Bring a label to one spelling: plain signs, lower case, and every number in digits."""

import math
import re
import unicodedata
from collections.abc import Callable
from functools import cache

from .vocabulary import KEYWORDS, NUMBERS, SIZES, TIMES, UNITS, singular

LONGEST = 200  # no bracket is longer, and the limit keeps the time for each label bounded

_LOOKALIKES = str.maketrans(
    dict.fromkeys("‐‑‒–—―−\x96\x97", "-")
    | dict.fromkeys("’‘`′", "'")
    | dict.fromkeys("”“", '"')
    | dict.fromkeys("\u200b\ufeff\u200e\u200f\xad", "")
    | {"≤": "<=", "⩽": "<=", "≦": "<=", "≥": ">=", "⩾": ">=", "≧": ">=", "∞": "inf", "μ": "u"}
    | {"〜": "~", "⁄": "/", "×": "x"}
)
# Unicode's own folding would turn 1½ into 11/2, and 10³ into 103.
_RAISED = re.compile(r"(?<=[\d#])(?:(?P<fraction>[¼-¾⅐-⅞])|(?=[⁰¹²³⁴-⁹⁻]))")
_LOWERED = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉", ", ")

NONE, NEVER = "∅", "∄"  # mark a zero that was typed as a word, and may be a non-answer
_NUMBER = "|".join(NUMBERS)
_MEASURE = f"(?:{'|'.join(TIMES)}|mile|hundred|thousand|million|billion)"
# "A year" is an amount in "less than a year", and a rate in "$50,000 a year".
_BEFORE_AMOUNT = (
    r"^|(?<!and )(?<!or )\b(?:than|under|over|above|below|to|least|within|between|about) "
    r"|[<>=-] ?|between [^&#\d]*[#\d]* [a-z]+ and "
)
_MAY_CHANGE = re.compile(
    rf"\d|\b(?:{_NUMBER}|half|once|twice|thrice|minus|negative)\b|&[a-z]+;"
    rf"|(?:{_BEFORE_AMOUNT})an? {_MEASURE}|/ ?[#.]|[\^\"]|#' ?#(?!##)|#'(?![#s])"
    r"|^(?:no|not|none|never|nil|nothing|fresher|just|only|myself|me)\b|^[^\[(\]]*#, ###"
    r"|^[^-]*# ?--|(?:per|past|last) #|(?<![a-z])(?:[ckm]?m|ft)#(?!#)|#(?:st|nd|rd|th)\b"
    r"|# ?[yhflm][a-z]*\.?,? ?#"
)


def tidy(text: str) -> str:
    """Fold letter case, spacing and look-alike signs."""
    if not text.isascii():
        text = _RAISED.sub(lambda found: f" {found[0]}" if found["fraction"] else "^", text)
        text = unicodedata.normalize("NFKC", text)
    return " ".join(text.casefold().translate(_LOOKALIKES).split())


def show_interval(lower: float, upper: float, closed: str) -> str:
    """An interval in the usual notation."""
    if not lower < upper:
        return "missing" if math.isnan(lower) else f"{lower:.10g}"
    left = "[" if closed in ("left", "both") and lower > -math.inf else "("
    right = "]" if closed in ("right", "both") and upper < math.inf else ")"
    return f"{left}{lower:.10g}, {upper:.10g}{right}"


def may_change(pattern: str) -> bool:
    """Whether ``respell`` could change a text of this pattern."""
    return len(pattern) <= LONGEST and bool(_MAY_CHANGE.search(pattern))


def respell(text: str, is_dilution: bool) -> str:
    """Write the numbers of a tidy text in digits: "less than a year" is "less than 1 year"."""
    text = re.sub(r"\d", lambda digit: str(int(digit[0])), text)  # the digits of any script
    if is_dilution:  # the concentration may be followed by a second drug's, and by S, I or R
        text = re.sub(r"(?<=\d) ?\(?[sir]\)?$", "", text)
        text = re.sub(r"(?<=\d) ?/ ?[\d.,]*\d(?=\D*$)", "", text)
    for pattern, replacement in _rules():
        text = pattern.sub(replacement, text)
    return text


def _in_words(found: re.Match[str]) -> str:
    return str(sum(NUMBERS[word] for word in re.split("[- ]", found[0])))


def _fraction(found: re.Match[str]) -> str:
    whole, above, below = (int(part or 0) for part in found.groups())
    # Without a unit or a whole part, 1/2 may be a date or a ratio.
    is_measure = whole or re.search(_MEASURE + "|hr|cup|inch|acre", found.string[found.end() :])
    return f"{whole + above / below:.6g}" if is_measure and above < below else found[0]


def _compound(found: re.Match[str]) -> str:
    """1 hour 30 minutes, in minutes."""
    large, small = (UNITS.get(singular(found[place]), "") for place in (2, 4))
    small = {"in": "inch", "m": "month" if large == "year" else "minute"}.get(found[4], small)
    for sizes in SIZES:
        if sizes.get(large, 0) > int(found[3]) * sizes.get(small, 0) >= 0 and small in sizes:
            total = int(found[1]) * sizes[large] / sizes[small] + int(found[3])
            return f"{total:.10g} {small}" if sizes[large] > sizes[small] else found[0]
    return found[0]


@cache
def _rules() -> list[tuple[re.Pattern[str], str | Callable[[re.Match[str]], str]]]:
    tens, units = "|".join(list(NUMBERS)[20:]), "|".join(list(NUMBERS)[1:10])
    rules: list[tuple[str, str | Callable[[re.Match[str]], str]]] = [
        (r"&(lt|gt|amp);", lambda found: {"lt": "<", "gt": ">", "amp": "&"}[found[1]]),
        (r"^(?:none|nil|nothing|fresher)(?: at all)?\.?$", f"0 {NONE}"),
        (r"^(?:never|not at all)\.?$", f"0 {NEVER}"),
        (r"^(?:no|nil) (?:[a-z]+ )?(?:change|increase|income|earnings|revenue|experience)$", "0"),
        (
            r"^no ([a-z]+)$",
            lambda found: found[0] if found[1] in KEYWORDS else f"0 {NONE} {found[1]}",
        ),
        (r"^(?:(?:just|only) (?:me|myself)|(?:me|myself) only)\b\D*$", "1"),
        (r"\bonce\b", "1 time"),
        (r"\btwice\b", "2 times"),
        (r"\bthrice\b", "3 times"),
        (rf"\b(?:(?:{tens})[- ](?:{units})|{_NUMBER})\b", _in_words),
        (r"(?<=\d) and an? half\b", ".5"),
        (rf"\b(?:an? )?half(?: of)?(?: an?)?[- ](?={_MEASURE})", "0.5 "),
        (rf"({_BEFORE_AMOUNT})an? (?={_MEASURE})", r"\g<1>1 "),
        (rf"(?<=\d) ({_MEASURE})s? and an? half\b", r".5 \1"),
        (r"(?<![\d./])(?:(\d+) )?(\d)/([2-8])(?![\d/])(?: (?:of )?an?\b)?", _fraction),
        (r"\b(?:minus|negative) (?=\W?\d)", "-"),
        (r"(?<=\d) ?[x*] ?10\^(?=-?\d)", "e"),
        (r"(?<![\d.])10\^(?=-?\d)", "1e"),
        (r"(?<=\d)(?:st|nd|rd|th)\b", ""),
        (r"^[^\[(\]]*$", lambda found: re.sub(r"(?<=\d), (?=(?:000|500|999)\b)", ",", found[0])),
        (r"^([^-]*\d ?)--(?= ?\W?\d)", r"\1-"),
        (r"(?<![\d'])(\d)' ?(\d\d?)(?!\d)(?:\"|'')?", r"\1 ft \2 in"),
        (r"^([^\"]*\d)(?:\"|'')", r"\1 inch"),
        (r"(?<![\d',.])(\d)'(?![\ds])", r"\1 ft"),
        (r"(?<![\d.,])(\d+) ?([a-z]+)\.?,? ?(\d+) ?([a-z]+)", _compound),
        # The digits of a unit, as in kg/m2 or "per 100,000", are not amounts.
        (r"((?<![a-z])(?:[ckm]?m|ft))\^?([23])(?![\d.,])", _lower_digits),
        (r"(\d\D* (?:past|last) )(\d+ )", _lower_digits),
        (r"(\bper |(?<=[a-z])/ ?)(\d[\d,]* ?)", _lower_digits),
    ]
    return [(re.compile(pattern), replacement) for pattern, replacement in rules]


def _lower_digits(found: re.Match[str]) -> str:
    return found[1] + found[2].translate(_LOWERED)
