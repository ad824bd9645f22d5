"""Losses for interval targets, one value a row.

Each is a pure function ``loss(prediction, lower, upper)`` of NumPy or JAX arrays of one shape.
The caller weights and averages. ``get(name)`` finds a loss by the name that estimators take.

The losses of models that predict a whole interval (``crm``, ``rann``, ``sinn``) take its centre
as ``prediction`` and its half-width as ``radius``; without ``radius`` only the centre is scored.

Examples
--------
>>> lm(np.array([0.0, 2.0, 9.0]), np.array([1.0, 1.0, 1.0]), np.array([3.0, 3.0, np.inf]))
array([1., 0., 0.])
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from .data.dask_input import refuse_dask
from .data.messages import check_choice, describe_rows

__all__ = [
    "NAMES",
    "avgl_huber",
    "avgl_mae",
    "avgl_mse",
    "crm",
    "get",
    "in_",
    "left_huber",
    "left_mae",
    "left_mse",
    "lm",
    "lm_01",
    "lm_squared",
    "mid_huber",
    "mid_mae",
    "mid_mse",
    "rann",
    "right_huber",
    "right_mae",
    "right_mse",
    "sinn",
]

Array = Any  # NumPy's or JAX's
Loss = Callable[..., Array]


def _arrays(name: str, prediction: Array, lower: Array, upper: Array) -> tuple[Any, ...]:
    """The array library to compute in, followed by the arguments as its arrays."""
    given = (prediction, lower, upper)
    refuse_dask(*given)
    spaces = [a.__array_namespace__() for a in given if hasattr(a, "__array_namespace__")]
    xp = next((space for space in spaces if space is not np), np)
    # Floats first: a difference of unsigned integers would wrap around.
    arrays = [np.asarray(a, dtype=float) if xp is np else xp.asarray(a) for a in given]
    if len({array.shape for array in arrays} - {()}) > 1:
        shapes = ", ".join(str(array.shape) for array in arrays)
        raise ValueError(f"prediction, lower and upper must have one shape; got {shapes}.")
    if xp is np:  # a traced JAX array has no values to check
        refuse_open_ends(name, arrays[1], arrays[2])
    return xp, *arrays


def refuse_open_ends(
    name: str, lower: Array, upper: Array, name_rows: Callable[[Any], str] = describe_rows
) -> None:
    """Raise where the loss called ``name`` needs an end that is open."""
    if name.startswith("lm"):
        return
    needs_lower, needs_upper = not name.startswith("right"), not name.startswith("left")
    is_open = (needs_lower & np.isinf(lower)) | (needs_upper & np.isinf(upper))
    if is_open.any():
        end = "both ends" if needs_lower and needs_upper else f"the {name.partition('_')[0]} end"
        raise ValueError(
            f"The loss {name!r} needs {end} of each interval, but there is an open end in "
            f"{name_rows(is_open.ravel())}. The losses 'lm' and 'lm_squared' take open ends, and "
            "so does LikelihoodRegressor."
        )


def _shortfalls(
    prediction: Array, lower: Array, upper: Array, margin: float
) -> tuple[Array, Array]:
    xp, f, lower, upper = _arrays("lm", prediction, lower, upper)
    return xp.maximum(lower + margin - f, 0), xp.maximum(f - (upper - margin), 0)


def lm(prediction: Array, lower: Array, upper: Array, margin: float = 0.0) -> Array:
    """The limiting method, (l - f)+ + (f - u)+: Eq. 12 of Cheng et al. (2023).

    ``margin`` moves each finite end inwards.

    Examples
    --------
    >>> lm([0, 2, 6], [1, 1, 1], [3, 3, 3])
    array([1., 0., 3.])
    """
    below, above = _shortfalls(prediction, lower, upper, margin)
    return below + above


def lm_squared(prediction: Array, lower: Array, upper: Array, margin: float = 0.0) -> Array:
    """``lm`` with both terms squared.

    Examples
    --------
    >>> lm_squared([0, 2, 6], [1, 1, 1], [3, 3, 3])
    array([1., 0., 9.])
    """
    below, above = _shortfalls(prediction, lower, upper, margin)
    return below**2 + above**2


def lm_01(prediction: Array, lower: Array, upper: Array) -> Array:
    """1 outside [l, u] and 0 inside: Eq. 10. It has no slope, so it serves evaluation only.

    Examples
    --------
    >>> lm_01([0, 2, 6], [1, 1, 1], [3, 3, 3])
    array([1., 0., 1.])
    """
    distance = lm(prediction, lower, upper)
    return distance.__array_namespace__().sign(distance)


def _on_points(name: str, *fields: Array, delta: float | None = None) -> Array:
    """A base loss, averaged over the points of the interval that a selection rule picks."""
    xp, f, lower, upper = _arrays(name, *fields)
    rule, base = name.split("_")
    points = selected_points(rule, lower, upper)
    sizes = [xp.abs(f - point) for point in points]
    if base == "mse":
        sizes = [size**2 for size in sizes]
    elif base == "huber":
        sizes = [xp.minimum(size, delta) * (size - xp.minimum(size, delta) / 2) for size in sizes]
    return sum(sizes) / len(sizes)


def selected_points(rule: str, lower: Array, upper: Array) -> list[Array]:
    """The points that the rule "left", "right", "mid" or "avgl" treats as the target."""
    if rule == "mid":
        return [lower / 2 + upper / 2]
    return {"left": [lower], "right": [upper], "avgl": [lower, upper]}[rule]


def _selection_loss(name: str, meaning: str, example: str) -> Loss:
    def plain(prediction: Array, lower: Array, upper: Array) -> Array:
        return _on_points(name, prediction, lower, upper)

    def huber(prediction: Array, lower: Array, upper: Array, delta: float = 1.0) -> Array:
        return _on_points(name, prediction, lower, upper, delta=delta)

    loss: Loss = huber if name.endswith("huber") else plain
    loss.__name__ = loss.__qualname__ = name
    call = f">>> {name}([0, 4], [1, 1], [3, 3]).tolist()"
    loss.__doc__ = f"{meaning}\n\nExamples\n--------\n{call}\n{example}\n"
    return loss


_HUBER = "Huber's loss (e²/2 up to ``delta``, then linear)"
left_mae = _selection_loss("left_mae", "Absolute error at the lower end.", "[1.0, 3.0]")
left_mse = _selection_loss("left_mse", "Squared error at the lower end.", "[1.0, 9.0]")
left_huber = _selection_loss("left_huber", f"{_HUBER} at the lower end.", "[0.5, 2.5]")
right_mae = _selection_loss("right_mae", "Absolute error at the upper end.", "[3.0, 1.0]")
right_mse = _selection_loss("right_mse", "Squared error at the upper end.", "[9.0, 1.0]")
right_huber = _selection_loss("right_huber", f"{_HUBER} at the upper end.", "[2.5, 0.5]")
mid_mae = _selection_loss("mid_mae", "Absolute error at the midpoint.", "[2.0, 2.0]")
mid_mse = _selection_loss("mid_mse", "Squared error at the midpoint.", "[4.0, 4.0]")
mid_huber = _selection_loss("mid_huber", f"{_HUBER} at the midpoint.", "[1.5, 1.5]")
avgl_mae = _selection_loss(
    "avgl_mae", "Mean absolute error at the two ends: lm plus the radius.", "[2.0, 2.0]"
)
avgl_mse = _selection_loss("avgl_mse", "Mean squared error at the two ends.", "[5.0, 5.0]")
avgl_huber = _selection_loss("avgl_huber", f"{_HUBER}, averaged over the two ends.", "[1.5, 1.5]")


def _interval_errors(name: str, radius: Array, *fields: Array) -> tuple[Any, Array, Array, Array]:
    xp, f, lower, upper = _arrays(name, *fields)
    true_radius = (upper - lower) / 2
    radius = true_radius if radius is None else xp.asarray(radius)
    return xp, (f - (lower + true_radius)) ** 2, (radius - true_radius) ** 2, radius


def crm(prediction: Array, lower: Array, upper: Array, radius: Array = None) -> Array:
    """The centre and range method: the squared errors of the centre and of the radius, added.

    Examples
    --------
    >>> crm([0, 2, 6], [1, 1, 1], [3, 3, 3])
    array([ 4.,  0., 16.])
    """
    _, centre_error, radius_error, _ = _interval_errors("crm", radius, prediction, lower, upper)
    return centre_error + radius_error


def rann(
    prediction: Array, lower: Array, upper: Array, radius: Array = None, penalty: float = 1.0
) -> Array:
    """The squared errors of both predicted ends, plus ``penalty`` times their squared crossing.

    Examples
    --------
    >>> rann([0, 2, 6], [1, 1, 1], [3, 3, 3])
    array([ 8.,  0., 32.])
    """
    xp, centre_error, radius_error, radius = _interval_errors(
        "rann", radius, prediction, lower, upper
    )
    return 2 * (centre_error + radius_error) + penalty * xp.maximum(-2 * radius, 0) ** 2


def sinn(
    prediction: Array, lower: Array, upper: Array, radius: Array = None, centre_weight: float = 0.5
) -> Array:
    """A weighted mean of the squared errors of the centre and of the radius.

    Examples
    --------
    >>> sinn([0, 2, 6], [1, 1, 1], [3, 3, 3])
    array([2., 0., 8.])
    """
    _, centre_error, radius_error, _ = _interval_errors("sinn", radius, prediction, lower, upper)
    return centre_weight * centre_error + (1 - centre_weight) * radius_error


def in_(prediction: Array, lower: Array, upper: Array) -> Array:
    """The distance to the farther end. The loss "in" is its maximum over rows, not its mean.

    Examples
    --------
    >>> in_([0, 2, 6], [1, 1, 1], [3, 3, 3])
    array([3., 1., 5.])
    """
    xp, f, lower, upper = _arrays("in", prediction, lower, upper)
    return xp.maximum(xp.abs(f - lower), xp.abs(f - upper))


_LOSSES: dict[str, Loss] = {
    loss.__name__.rstrip("_"): loss
    for group in [
        (lm, lm_squared, lm_01, avgl_mae, avgl_mse, avgl_huber),
        (left_mae, left_mse, left_huber, right_mae, right_mse, right_huber),
        (mid_mae, mid_mse, mid_huber, crm, rann, sinn, in_),
    ]
    for loss in group
}
NAMES = tuple(_LOSSES)


def get(name: str) -> Loss:
    """The loss called ``name``, one of ``NAMES``.

    Examples
    --------
    >>> get("lm")([0, 2, 6], [1, 1, 1], [3, 3, 3])
    array([1., 0., 3.])
    """
    check_choice("loss", name, NAMES)
    return _LOSSES[name]
