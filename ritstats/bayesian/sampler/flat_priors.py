"""The priors as a list of arrays whose order is the same in every process.

numpyro lists a distribution's arrays in the order of a set of names, which Python shuffles at each
start. A program that took them in that order would seldom be found in JAX's persistent cache.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import jax
from numpyro.distributions import Distribution

from ..coefficients import STATIC


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class FlatPriors(Mapping[str, Any]):
    """Each site's prior. ``places`` says where each leaf of ``tree`` stands among ``arrays``."""

    arrays: list[Any]
    sites: tuple[str, ...] = field(metadata=STATIC)
    tree: Any = field(metadata=STATIC)
    places: tuple[int, ...] = field(metadata=STATIC)

    @classmethod
    def of(cls, priors: Mapping[str, Any]) -> "FlatPriors":
        leaves, tree = jax.tree.flatten(priors := dict(priors))
        rank = {id(leaf): place for place, leaf in enumerate(_leaves_by_name(priors))}
        order = sorted(range(len(leaves)), key=lambda j: rank.get(id(leaves[j]), -1))
        places = tuple(map(order.index, range(len(leaves))))
        return cls([leaves[j] for j in order], tuple(priors), tree, places)

    def __getitem__(self, site: str) -> Any:
        return self.tree.unflatten(self.arrays[j] for j in self.places)[site]

    def __iter__(self) -> Iterator[str]:
        return iter(self.sites)

    def __len__(self) -> int:
        return len(self.sites)


def _leaves_by_name(tree: Any) -> Iterator[Any]:
    for node in jax.tree.leaves(tree, is_leaf=lambda each: isinstance(each, Distribution)):
        if isinstance(node, Distribution):
            names = node.gather_pytree_data_fields()
            yield from _leaves_by_name({name: vars(node).get(name) for name in names})
        else:
            yield node
