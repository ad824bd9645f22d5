"""Real data to try the methods on.

``anes_income()`` works offline. The ten tabular sets of the two papers are downloaded on first
use, or read from the folder that the environment variable ``RITSTATS_DATA`` names. Each is a data
frame with the target as its last column. ``agedb(folder)`` and ``imdb_wiki(folder)`` list the
photographs in your own copy of those face-age sets, and ``stsb`` reads the STS Benchmark's
sentence pairs.
"""

from .anes import anes_income
from .faces import agedb, imdb_wiki
from .stsb import stsb
from .tabular import (
    NAMES,
    abalone,
    airfoil,
    auto_mpg,
    concrete,
    housing,
    load,
    pm10,
    power_plant,
    redwine,
    whitewine,
    yacht,
)

__all__ = [
    "NAMES",
    "abalone",
    "agedb",
    "airfoil",
    "anes_income",
    "auto_mpg",
    "concrete",
    "housing",
    "imdb_wiki",
    "load",
    "pm10",
    "power_plant",
    "redwine",
    "stsb",
    "whitewine",
    "yacht",
]
