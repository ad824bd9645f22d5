"""The families of distributions, one a file, and the probability of an interval under each."""

from typing import Any

from . import extreme_value, gamma, gb2, gompertz, logistic, normal
from .cure import Cured
from .delay import Delay
from .family import Family
from .kernel import Array, Bounds
from .student_t import student_t

__all__ = [
    "FAMILIES",
    "LOCATION_SCALE",
    "Array",
    "Bounds",
    "Cured",
    "Delay",
    "Family",
    "get_family",
]

_BY_NAME = {
    family.name: family
    for family in (
        normal.NORMAL,
        logistic.LOGISTIC,
        student_t(None),
        extreme_value.EXTREME_VALUE,
        normal.LOGNORMAL,
        logistic.LOGLOGISTIC,
        extreme_value.WEIBULL,
        extreme_value.EXPONENTIAL,
        gamma.GAMMA,
        gamma.GENERALIZED_GAMMA,
        gompertz.GOMPERTZ,
        gb2.DAGUM,
        gb2.SINGH_MADDALA,
        gb2.GENERAL_GB2,
    )
}
FAMILIES = tuple(_BY_NAME)
LOCATION_SCALE = tuple(name for name in FAMILIES if _BY_NAME[name].is_location_scale)


def get_family(name: str, df: Any = None, *, any_shape: bool = False) -> Family:
    """Look a family up by name.

    Parameters
    ----------
    name : str
        One of ``LOCATION_SCALE`` or, with ``any_shape``, of ``FAMILIES``.
    df : float or "estimate", optional
        Degrees of freedom of ``"student_t"``, 4 by default. The other families have none.
    any_shape : bool
        Whether the caller can fit more than a free location and a free scale.

    Examples
    --------
    >>> print(get_family("student_t", df=5))
    student_t (df=5)
    """
    choices = f"Choose one of: {', '.join(FAMILIES if any_shape else LOCATION_SCALE)}."
    if name not in FAMILIES:
        raise ValueError(f"Unknown family {name!r}. {choices}")
    if name != "student_t" and df is not None:
        raise ValueError(f"df belongs to family='student_t'; family={name!r} has none.")
    family = student_t(df) if name == "student_t" else _BY_NAME[name]
    if not (any_shape or family.is_location_scale):
        raise ValueError(
            f"Only LikelihoodRegressor and BayesianRegressor fit the family {family}. {choices}"
        )
    return family
