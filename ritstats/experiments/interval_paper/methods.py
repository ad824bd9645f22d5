"""The interval paper's models and methods, as the candidates among which validation chooses."""

from typing import Any

from sklearn.base import clone

from ...base import IntervalRegressor
from ...wrappers.pipelines import layers

SUPERVISED, AS_GIVEN = "supervised", "as_given"
PAPER_METHODS = (
    SUPERVISED,
    *(f"{rule}_{base}" for rule in ("left", "right", "mid") for base in ("mse", "mae", "huber")),
    *("crm", "rann", "sinn", "in", "lm"),
)
MODEL_METHODS = {
    "linear": PAPER_METHODS,
    "mlp": (*PAPER_METHODS, "avgl_mse", "avgl_mae"),
    "tree": ("lm", "lm_squared"),
}

HUBER_DELTAS = (1.0, 5.0)
LEARNING_RATES = (1e-2, 1e-3)
MARGIN_SHARES = (0, 1 / 8, 1 / 4)  # of q
PATIENCE = 200

Candidates = list[tuple[str, Any]]  # what sets each apart, and the estimator


def candidates(model: Any, method: str, q: float) -> Candidates:
    """The estimators to fit for one method, from a model's name, an estimator or a list of them."""
    if isinstance(model, str):
        found = _paper_model(model, q)
    elif isinstance(model, list | tuple):
        found = [(f"candidate {place}", each) for place, each in enumerate(model)]
    else:
        found = [("", model)]
    if method in (SUPERVISED, AS_GIVEN):
        return found
    found = [(label, with_setting(each, "loss", method)) for label, each in found]
    if not method.endswith("huber"):
        return found
    return [
        (f"{label}, huber_delta={delta:g}".lstrip(", "), with_setting(each, "huber_delta", delta))
        for label, each in found
        for delta in HUBER_DELTAS
    ]


def _paper_model(name: str, q: float) -> Candidates:
    """Each has the squared error as its loss, which is that of the supervised reference."""
    if name == "linear":
        from ...linear.regressor import LinearRegressor

        return [("", LinearRegressor(loss="mid_mse"))]
    if name == "tree":
        from ...trees.regressor import TreeRegressor

        options: dict[str, Any] = {"loss": "lm_squared", "n_jobs": 1, "random_state": None}
        margins = sorted({share * q for share in MARGIN_SHARES})
        return [(f"margin={each:g}", TreeRegressor(margin=each, **options)) for each in margins]
    from ...deep.backbones.mlp import MLP
    from ...deep.regressor import NeuralRegressor

    options = {
        "backbone": MLP(widths=(20, 30, 10)),
        "loss": "mid_mse",
        "epochs": 1000,
        "batch_size": 512,
        "patience": PATIENCE,
        "schedule": "constant",
        "weight_decay": 0.0,
        "averaging": 0.0,
        "bounds": None,
        "n_jobs": 1,
        "n_models": 1,
        "random_state": None,
    }
    return [
        (f"learning_rate={rate:g}", NeuralRegressor(learning_rate=rate, **options))
        for rate in LEARNING_RATES
    ]


def _path(model: Any, argument: str) -> str | None:
    """The name under which ``set_params`` reaches an argument of one of our estimators."""
    for prefix, each in layers(model):
        if isinstance(each, IntervalRegressor) and argument in each.get_params(deep=False):
            return prefix + argument
    return None


def takes_loss(model: Any) -> bool:
    """Whether the paper's methods, which are losses, apply to an estimator or a list of them."""
    return all(
        _path(each, "loss") for each in (model if isinstance(model, list | tuple) else [model])
    )


def with_setting(model: Any, argument: str, value: Any) -> Any:
    """A copy with that argument changed, if it has one."""
    path = _path(model, argument)
    return model if path is None else clone(model).set_params(**{path: value})
