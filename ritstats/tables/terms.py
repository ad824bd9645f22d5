"""Readable names for a formula's terms, and the choice of which to show."""

import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from ..data.messages import list_values

# One factor of a term: code with balanced parentheses, then perhaps a level in square brackets.
_FACTOR = re.compile(
    r"((?:[^:\[(`]|`[^`]*`|\((?:[^()]|\([^()]*\))*\))+)(?:\[(?:T\.)?(.*?)\](?=:|$))?(?::|$)", re.S
)
_WRAPPED = re.compile(r"C\(([^,()]+)(?:,.*)?\)|I\((.*)\)|Q\([\"'](.*)[\"']\)", re.S)


class Term(NamedTuple):
    """The variables of a coefficient, each with its level or None."""

    factors: tuple[tuple[str, str | None], ...]

    @classmethod
    def read(cls, name: str) -> "Term":
        parts = list(_FACTOR.finditer(name))
        if "".join(part[0] for part in parts) != name or not parts:
            return cls.whole(name)
        return cls(tuple((_variable(part[1]), part[2]) for part in parts))

    @classmethod
    def whole(cls, name: str) -> "Term":
        return cls(((name, None),))

    def text(self, labels: Mapping[str, str]) -> str:
        """As "region: West × age", with the user's labels for the whole or for its variables."""
        if labels and self.text({}) in labels:
            return labels[self.text({})]
        return " × ".join(
            labels.get(name, name) + ("" if level is None else f": {level}")
            for name, level in self.factors
        )

    @property
    def names(self) -> set[str]:
        """Whatever selects it: its text, and each of its variables."""
        return {self.text({}), *(name for name, _ in self.factors)}


def _variable(code: str) -> str:
    wrapped = _WRAPPED.fullmatch(code)
    name = next(filter(None, wrapped.groups()), code) if wrapped else code
    # A power written with stars would look like a mark of significance.
    return re.sub(r" ?\*\* ?([23])$", lambda m: "²³"[int(m[1]) - 2], name.replace("`", ""))


def known_names(
    option: str, given: Any, terms: Iterable[Term], others: Iterable[str] = ()
) -> list[str]:
    """An option's names, as ``Term.names`` has them. A raw name such as ``C(g)[T.a]`` will do."""
    known = {*others, *(name for term in terms for name in term.names)}
    given = [given] if isinstance(given, str) else list(map(str, given))
    names = [name if name in known else Term.read(name).text({}) for name in given]
    if unknown := [own for own, name in zip(given, names, strict=True) if name not in known]:
        raise ValueError(
            f"{option}= has {list_values(unknown)}, but the table has "
            f"{list_values(sorted(known), 30)}."
        )
    return names
