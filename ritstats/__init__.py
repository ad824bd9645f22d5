"""Regression when the outcome is known only as an interval.

Public names load on first use, so that ``import ritstats`` costs almost nothing and each part
brings in only the libraries that it needs.
"""

import sys
import warnings
from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.3.0"

if "ipykernel" in sys.modules:
    # numpyro and huggingface_hub import this, and it warns in a notebook that lacks ipywidgets.
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "IProgress not found")
        import_module("tqdm.auto")

_MODULES = (
    "active",
    "datasets",
    "deep",
    "distributions",
    "experiments",
    "losses",
    "metrics",
    "plots",
    "simulate",
    "theory",
)
_HOMES = {
    "BayesianRegressor": "bayesian",
    "BoostedRegressor": "trees.boosting",
    "ConformalRegressor": "conformal",
    "EnsembleRegressor": "ensemble.regressor",
    "ForestRegressor": "trees.forest",
    "Intervals": "data.intervals",
    "LikelihoodRegressor": "likelihood.regressor",
    "LinearRegressor": "linear.regressor",
    "NeuralRegressor": "deep.regressor",
    "SurveyDesign": "data.survey.design",
    "SemiparametricRegressor": "survival.regressor",
    "TreeRegressor": "trees.regressor",
    "Turnbull": "survival.estimate",
    "describe": "descriptive.describe",
    "identified_set": "linear.identified_set",
    "intervals_from_visits": "data.visits",
    "log_likelihood_scorer": "prediction.scoring",
    "pool": "prediction.pooling",
    "predict_interval": "wrappers.intervals",
    "table": "tables.table",
    "turnbull": "survival.turnbull",
}

__all__ = [*_HOMES, *_MODULES]

if TYPE_CHECKING:
    from . import active as active
    from . import datasets as datasets
    from . import deep as deep
    from . import distributions as distributions
    from . import experiments as experiments
    from . import losses as losses
    from . import metrics as metrics
    from . import plots as plots
    from . import simulate as simulate
    from . import theory as theory
    from .bayesian import BayesianRegressor as BayesianRegressor
    from .conformal import ConformalRegressor as ConformalRegressor
    from .data.intervals import Intervals as Intervals
    from .data.survey.design import SurveyDesign as SurveyDesign
    from .data.visits import intervals_from_visits as intervals_from_visits
    from .deep.regressor import NeuralRegressor as NeuralRegressor
    from .descriptive.describe import describe as describe
    from .ensemble.regressor import EnsembleRegressor as EnsembleRegressor
    from .likelihood.regressor import LikelihoodRegressor as LikelihoodRegressor
    from .linear.identified_set import identified_set as identified_set
    from .linear.regressor import LinearRegressor as LinearRegressor
    from .prediction.pooling import pool as pool
    from .prediction.scoring import log_likelihood_scorer as log_likelihood_scorer
    from .survival.estimate import Turnbull as Turnbull
    from .survival.regressor import SemiparametricRegressor as SemiparametricRegressor
    from .survival.turnbull import turnbull as turnbull
    from .tables.table import table as table
    from .trees.boosting import BoostedRegressor as BoostedRegressor
    from .trees.forest import ForestRegressor as ForestRegressor
    from .trees.regressor import TreeRegressor as TreeRegressor
    from .wrappers.intervals import predict_interval as predict_interval


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f".{name}", __name__)
    if name in _HOMES:
        return getattr(import_module(f".{_HOMES[name]}", __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
