"""Readable names for a formula's terms, and the choice of which to show."""

import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from ..data.messages import list_values

# One factor of a term: code with balanced parentheses, then perhaps a level in square brackets.
_FACTOR = re.compile(
    r"((?:[^:\[(`]|`[^`]*`|\((?:[^()]|\([^()]*\))*\))+)(?:\[(?:T\.)?(.*?)\](?=:|$))?(?::|$)", re.S
)
_WITH_VALUE = re.compile(r"([^:\[(`]+): (.*)", re.S)
_WRAPPED = re.compile(r"C\(([^,()]+)(?:,.*)?\)|I\((.*)\)|Q\([\"'](.*)[\"']\)", re.S)


class Term(NamedTuple):
    """The variables of a coefficient, each with its level or None.

    ``part`` names the further parameter, such as "Log(scale)", in whose model it is a slope.
    """

    factors: tuple[tuple[str, str | None], ...]
    part: str | None = None

    @classmethod
    def read(cls, name: str) -> "Term":
        if _WITH_VALUE.match(name):  # as in marginal effects
            return cls.read_group(name)
        parts = list(_FACTOR.finditer(name))
        if "".join(part[0] for part in parts) != name or not parts:
            return cls.whole(name)
        return cls(tuple((_variable(part[1]), part[2]) for part in parts))

    @classmethod
    def read_group(cls, name: str) -> "Term":
        """Text that is no formula, but may name a variable, as in "age: 30"."""
        found = _WITH_VALUE.match(name)
        return cls(((found[1], found[2]),)) if found else cls.whole(name)

    @classmethod
    def read_further(cls, name: str) -> "Term":
        part, _, slope = name.partition(":")
        is_slope = slope and part.count("(") == part.count(")")
        return cls(cls.read(slope).factors, part) if is_slope else cls.whole(name)

    @classmethod
    def whole(cls, name: str) -> "Term":
        return cls(((name, None),))

    def text(self, labels: Mapping[str, str]) -> str:
        """As "region: West × age", with the user's labels for the whole or for its variables."""
        if labels and self.text({}) in labels:
            return labels[self.text({})]
        start = "" if self.part is None else f"{labels.get(self.part, self.part)}, "
        return start + " × ".join(
            labels.get(name, name) + ("" if level is None else f": {level}")
            for name, level in self.factors
        )

    @property
    def names(self) -> set[str]:
        """Whatever selects it: its text, its part, and each of its variables."""
        return {self.text({}), *filter(None, [self.part]), *(name for name, _ in self.factors)}

    @property
    def without_levels(self) -> "Term":
        return Term(tuple((name, None) for name, _ in self.factors), self.part)


def _variable(code: str) -> str:
    wrapped = _WRAPPED.fullmatch(code)
    name = next(filter(None, wrapped.groups()), code) if wrapped else code
    name = without_modules(name)
    # A power written with stars would look like a mark of significance.
    return re.sub(r" ?\*\* ?([23])$", lambda m: "²³"[int(m[1]) - 2], name.replace("`", ""))


def without_modules(code: str) -> str:
    """``np.log(y)`` as ``log(y)``."""
    return re.sub(r"\bnp\.(?=\w+\()", "", code)


def known_names(
    option: str, given: Any, terms: Iterable[Term], others: Iterable[str] = ()
) -> list[str]:
    """An option's names, as ``Term.names`` has them. A raw name such as ``C(g)[T.a]`` will do."""
    known = {*others, *(name for term in terms for name in term.names)}
    given = [given] if isinstance(given, str) else list(map(str, given))
    readers = Term.whole, Term.read_further, Term.read
    names = [
        next((text for read in readers if (text := read(name).text({})) in known), name)
        for name in given
    ]
    if unknown := [own for own, name in zip(given, names, strict=True) if name not in known]:
        raise ValueError(
            f"{option}= has {list_values(unknown)}, but the table has "
            f"{list_values(sorted(known), 30)}."
        )
    return names
