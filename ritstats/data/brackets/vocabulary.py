"""The English words of brackets. A word that is not here is a name, a unit or a note."""


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


def _synonyms(*groups: str) -> dict[str, str]:
    """Map each word of each group to the group's first word."""
    return {word: group.split()[0] for group in groups for word in group.split()}


BELOW = _words("less lesser under below fewer younger lower shorter smaller earlier before lt")
ABOVE = _words(
    "more over above greater older higher longer larger bigger later after beyond gt exceeding "
    "exceeds"
)
AT_MOST = _words("upto within max maximum le lte leq")
AT_LEAST = _words("atleast minimum ge gte geq")
PLUS = _words("plus up upward upwards onward onwards")
LINKS = _words("to through thru till until")
EXACTLY = _words("exactly all only just")
# In a label with a number, these change its meaning in ways that the grammar does not follow.
NEGATIONS = _words("not no never without except neither nor")
SIGNS = _words(
    "loss losses lost lose decrease decreased decline declined down deficit fell fall drop dropped "
    "reduced reduction cut negative minus bc bce early late am"
)
MONTHS = _words(
    "jan feb mar apr may jun jul aug sep sept oct nov dec january february march april june july "
    "august september october november december"
)
# What a job pays beside its salary: "30,000 + bonus" is not open above.
EXTRAS = _words(
    "benefit benefits bens bonus bonuses commission comm car super superannuation pension equity "
    "tips ote vat expenses package allowance incentives overtime"
)
FILLERS = _words(
    "than old age ages aged of in the an ago total is inclusive incl est estimate estimated gross "
    "net salary pay wage wages income earnings revenue experience exp doe negotiable neg basic "
    "base lod llod loq lloq uloq mdl dl rl pql about around approx approximately circa roughly"
)
KEYWORDS = BELOW | ABOVE | AT_MOST | AT_LEAST | PLUS | LINKS | EXACTLY | FILLERS | {"min"}

POWERS = {"hundred": 2, "k": 3, "thousand": 3, "grand": 3, "lakh": 5, "lac": 5, "lpa": 5}
POWERS |= dict.fromkeys(["million", "mn", "mil", "mill", "mio", "mln"], 6)
POWERS |= {"crore": 7, "cr": 7, "billion": 9, "bn": 9, "bil": 9, "trillion": 12, "tn": 12}
# These multiply only in a column of money or of large numbers. Elsewhere they are units.
SHORT_POWERS = {"l": 5, "m": 6, "mm": 6, "b": 9, "t": 12}

# Each currency's words and codes, after the sign that it is written with.
CURRENCIES = _synonyms(
    "$ dollar usd cad aud nzd sgd hkd mxn", "€ euro eur", "£ gbp", "¥ yen jpy yuan cny rmb",
    "₹ rupee inr rs pkr lkr npr", "₱ php", "₦ naira ngn", "₩ krw", "₪ ils nis", "৳ taka bdt tk",
    "kr sek nok dkk", "rm myr", "rp idr", "ksh kes", "zar rand", "r$ brl", "chf", "aed", "pln",
)  # fmt: skip
CURRENCY_CODES = _words("usd cad aud nzd sgd hkd mxn jpy cny inr pkr lkr npr sek nok dkk")

UNITS = _synonyms(
    "second sec", "minute min", "hour hr h", "day d", "week wk w", "month mo mon mth mnth",
    "year yr y yo annum", "decade", "mm millimetre millimeter", "cm centimetre centimeter",
    "m metre meter", "km kilometre kilometer", "inch inches", "foot feet ft", "mile mi",
    "g gram gm", "kg kilogram kilo", "lb", "oz ounce", "kb", "mb", "gb", "tb",
    "% percent pct", "mg", "ug mcg", "ng", "pg", "mmol", "umol", "nmol", "ppm", "ppb", "ml",
    "l litre liter", "°c", "°f", "mph", "kph", "acre", "hectare ha", "cent",
)  # fmt: skip
# Things that are counted, and that one column may call by several names.
COUNTED = _synonyms(
    "person people employee staff worker member individual", "child children kid",
    "time x occasion",
)  # fmt: skip
RATES = _synonyms("hour hourly ph", "day daily", "week weekly pw", "month monthly pm pcm")
RATES |= _synonyms("year yearly annually annual pa")

# Units that convert into one another, with their sizes. A year has 365.25 days.
TIMES = {"second": 1, "minute": 60, "hour": 3600, "day": 86_400, "week": 604_800}
TIMES |= {"month": 2_629_800, "year": 31_557_600, "decade": 315_576_000}
SIZES: list[dict[str, int]] = [
    TIMES,
    {"mm": 1, "cm": 10, "m": 1000, "km": 10**6},
    {"inch": 1, "foot": 12, "mile": 63_360},
    {"g": 1, "kg": 1000},
    {"oz": 1, "lb": 16},
]

_SMALL = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen "
    "sixteen seventeen eighteen nineteen"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
NUMBERS = {word: value for value, word in enumerate(_SMALL.split())}
NUMBERS |= {word: 10 * place for place, word in enumerate(_TENS.split(), 2)}

# A result beyond what an assay can measure, which is censored and not missing.
NOT_DETECTED = (
    r"n[./]?d\.?|bdl|blo?q|bql|bl?od|tnd|(?:not|non|none)[- ]?detect[a-z]*|undetect[a-z]*"
    r"|below (?:the )?(?:(?:limit|level) of )?(?:detect|quanti|report)[a-z]*(?: limit)?"
)
LIMIT_OF_ASSAY = (
    rf"(?<![a-z/])(?:{NOT_DETECTED}|[lu]?lo[dq]|m?[dr]l|pql|tntc|trace|alo?q|aql"
    r"|(?:detection|quanti[a-z]*|reporting) limit|limit of [a-z]+)(?![a-z])"
    r"|^(?:neg|negative|absent)$"
)


def singular(word: str) -> str:
    """The word without the ending of a plural."""
    if word.endswith("ies") and len(word) > 4:
        return f"{word[:-3]}y"
    return word[:-1] if word.endswith("s") and len(word) > 2 and word[-2] != "s" else word
