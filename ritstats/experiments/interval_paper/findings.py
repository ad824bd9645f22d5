"""Which of the interval paper's findings hold, judged alike on its figures and on ours."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from .methods import MODEL_METHODS, PAPER_METHODS, SUPERVISED
from .results import IntervalResults

KINDS = ("plain", "clipped")
SOURCES = ("paper", *KINDS)
NEAR = 1.25  # errors within this factor of the paper's count as reproduced

_RIVALS = [method for method in PAPER_METHODS if method not in (SUPERVISED, "lm")]
_ENDS, _MIDDLE, _CENTRES = _RIVALS[:6], _RIVALS[6:9], ["crm", "rann", "sinn"]
GROUPS = {
    "supervised": [SUPERVISED],
    "leftmost": _ENDS[:3],
    "rightmost": _ENDS[3:],
    "middlemost": _MIDDLE,
    "CRM, RANN and SINN": _CENTRES,
    "IN": ["in"],
    "LM": ["lm"],
}
MODEL_NAMES = {"mlp": "MLP", "linear": "linear", "tree": "MMIT"}

# A claim maps a table of MSE, with a row a cell, to a margin that is positive where it holds.
Claim = Callable[[pd.DataFrame], pd.Series]


def _least(table: pd.DataFrame) -> pd.Series:
    return table.min(axis=1, skipna=False)


def _like_midpoint(methods: list[str]) -> Claim:
    return lambda t: _least(0.1 - (t[methods].div(t["mid_mse"], axis=0) - 1).abs())


def _rise_with_q(values: pd.Series) -> pd.Series:
    return values.sort_index().groupby("data").diff()


_OF_EACH_MODEL: dict[str, Claim] = {
    "LM has the least error of the 14 methods": lambda t: _least(t[_RIVALS]) - t["lm"],
    "LM is at least 10% under midpoint least squares": lambda t: 0.9 * t["mid_mse"] - t["lm"],
    "The midpoint beats both ends": lambda t: _least(t[_ENDS]) + _least(-t[_MIDDLE]),
    "CRM, RANN and SINN are within 10% of midpoint least squares": _like_midpoint(_CENTRES),
    "IN is within 10% of midpoint least squares": _like_midpoint(["in"]),
    "LM's error rises with q": lambda t: _rise_with_q(t["lm"]),
    "LM gains on midpoint least squares as q rises": lambda t: _rise_with_q(t["mid_mse"] / t["lm"]),
}
_ACROSS_MODELS: dict[str, Claim] = {
    "The LM MLP beats linear LM": lambda t: t["linear", "lm"] - t["mlp", "lm"],
    "The LM MLP beats both kinds of MMIT": lambda t: _least(t["tree"]) - t["mlp", "lm"],
    "AVGL_MAE beats AVGL_MSE": lambda t: t["mlp", "avgl_mse"] - t["mlp", "avgl_mae"],
}


def errors(results: IntervalResults) -> dict[str, pd.DataFrame]:
    """The MSE by source, with a row a cell and a column for each model and method."""
    table = pd.concat({model: results.table("mse", model) for model in MODEL_METHODS}, axis=1)
    return {source: table.xs(source, level="intervals") for source in SOURCES}


def claims(results: IntervalResults) -> pd.DataFrame:
    """For each claim and source, the cells in which it ``holds``, out ``of`` those measured."""
    margins = {}
    for source, table in errors(results).items():
        for text, claim in _OF_EACH_MODEL.items():
            for model in ("mlp", "linear"):
                margins[f"{text} ({MODEL_NAMES[model]})", source] = claim(table[model])
        margins |= {(text, source): claim(table) for text, claim in _ACROSS_MODELS.items()}
    curves = results.curves().query("model == 'mlp' and method == 'lm'")
    for kind in KINDS:
        rows = curves[curves["intervals"] == kind]
        wide = rows.pivot(index=["data", "q"], columns="fraction", values="mse")
        text = f"The LM MLP does better on all training rows than on {wide.columns[0]:.0%} of them"
        margins[text, kind] = wide.iloc[:, 0] - wide.iloc[:, -1]
    counts = [(*key, (margin > 0).sum(), margin.count()) for key, margin in margins.items()]
    return pd.DataFrame(counts, columns=["claim", "source", "holds", "of"])


def verdicts(counts: pd.DataFrame) -> dict[str, list[str]]:
    """The claims, sorted by the kinds of intervals with which they reproduce.

    That is to hold 3/4 as often as in the paper, or in 3 cells out of 4 where it has no figures.
    """
    headings = {
        (True, True): "Reproduces with both kinds of intervals",
        (False, True): "Reproduces with clipped intervals only",
        (True, False): "Reproduces with plain intervals only",
        (False, False): "Does not reproduce",
    }
    found: dict[str, list[str]] = {heading: [] for heading in headings.values()}
    shares = counts.assign(share=counts["holds"] / counts["of"])
    for claim, rows in shares.groupby("claim", sort=False):
        share = rows.set_index("source")["share"]
        plain, clipped = share[list(KINDS)] >= 0.75 * share.get("paper", 1) - 1e-9
        found[headings[plain, clipped]].append(str(claim))
    return {heading: texts for heading, texts in found.items() if texts}


def geometric_mean(ratios: pd.DataFrame | pd.Series) -> float:
    """Over the cells that have a figure."""
    return float(np.exp(pd.Series(np.log(ratios.to_numpy(float).ravel())).mean()))


def levels(results: IntervalResults) -> pd.DataFrame:
    """Our MSE over the paper's: a row for each model and group of methods.

    The columns are the geometric mean for each kind, and the ``least`` and ``most`` when clipped.
    """
    tables = errors(results)
    groups = {
        f"{MODEL_NAMES[model]}, {group}": [(model, method) for method in methods]
        for model in ("mlp", "linear")
        for group, methods in GROUPS.items()
    }
    groups["MMIT, linear hinge"] = [("tree", "lm")]
    groups["MMIT, squared hinge"] = [("tree", "lm_squared")]
    ratios = {kind: tables[kind] / tables["paper"] for kind in KINDS}
    rows = {
        group: [
            *(geometric_mean(ratios[kind][columns]) for kind in KINDS),
            ratios["clipped"][columns].min(axis=None),
            ratios["clipped"][columns].max(axis=None),
        ]
        for group, columns in groups.items()
    }
    return pd.DataFrame.from_dict(rows, "index", columns=[*KINDS, "least", "most"])


def in_as_mean(results: IntervalResults) -> float:
    """Our clipped MSE under IN's loss averaged over rows, which is mid MAE, over the paper's IN."""
    tables = errors(results)
    ours = tables["clipped"].xs("mid_mae", axis=1, level=1)
    return geometric_mean(ours / tables["paper"].xs("in", axis=1, level=1))


def lead(results: IntervalResults, model: str) -> dict[str, float]:
    """LM's MSE over that of midpoint least squares, by source."""
    return {
        source: geometric_mean(table[model, "lm"] / table[model, "mid_mse"])
        for source, table in errors(results).items()
    }
