"""The families of distributions, one a file, and the probability of an interval under each."""

from .family import FAMILIES, Family, get_family
from .kernel import Bounds

__all__ = ["FAMILIES", "Bounds", "Family", "get_family"]
