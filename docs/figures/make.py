"""Redraw the figures of the README and of docs/plots.md.

python docs/figures/make.py [NAME ...]
"""

import sys
from collections.abc import Callable
from io import BytesIO
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from PIL import Image
from sklearn.datasets import load_diabetes, load_digits

import ritstats as rs

FORMULA = "interval(income_lo, income_hi) ~ age + I(age**2) + educ"
FAMILIES = ("lognormal", "weibull")


def recipes() -> dict[str, Callable[[], Axes]]:
    df, plots = rs.datasets.anes_income(), rs.plots
    fits = {name: rs.LikelihoodRegressor(FORMULA, family=name).fit(df) for name in FAMILIES}
    lognormal, weibull = fits.values()
    patients = load_diabetes(as_frame=True, scaled=False).frame

    def income() -> Axes:
        ax = plots.intervals(lognormal, df, x="age", ax=_axes(7.6))
        ax.set_ylabel("household income (dollars)")
        return ax

    def coefficients() -> Axes:
        formula = "interval(income_lo, income_hi) ~ age + educ + vote + TVnews"
        models = {"likelihood": rs.LikelihoodRegressor(formula), "LM": rs.LinearRegressor(formula)}
        return plots.coefficients(
            {name: model.fit(df) for name, model in models.items()},
            identified=rs.identified_set(formula, df, bounds=(0, 200_000)),
            per={"age": 10},
            ax=_axes(),
        )

    def predictive_check() -> Axes:
        fit = rs.BayesianRegressor(FORMULA, family="lognormal", random_state=0).fit(df)
        edges = [1000 * edge for edge in (5, 10, 15, 25, 35, 50, 75, 105)]
        return plots.predictive_check(fit, edges=edges, ax=_axes())

    def margins() -> Axes:
        rows = df.assign(college=np.where(df["educ"] >= 6, "degree", "no degree"))
        formula = "interval(income_lo, income_hi) ~ age + I(age**2) + college"
        fit = rs.LikelihoodRegressor(formula, family="gamma", scale_formula="~ college").fit(rows)
        found = fit.margins("poverty_rate", "college", {"age": range(20, 81, 4)}, line=20_000)
        return plots.margins(found, ax=_axes())

    def smooth() -> Axes:
        formula = "interval(income_lo, income_hi) ~ s(age) + educ"
        return plots.smooth(rs.LikelihoodRegressor(formula, family="gb2").fit(df), ax=_axes())

    def repeated_measures() -> tuple[rs.LikelihoodRegressor, pd.DataFrame]:
        """The example of random-effects.md."""
        rng, months = np.random.default_rng(1), np.tile([0, 1, 2, 4, 6], 80)
        rows = pd.DataFrame({"patient": np.repeat(range(80), 5), "month": months})
        rows["drug"] = rows.patient % 2
        start, trend = rng.normal([7, -0.4], [1.2, 0.25], (80, 2))[rows.patient].T
        load = np.exp(start + (trend - 0.3 * rows.drug) * months + rng.normal(0, 0.6, 400))
        rows["load_lo"], rows["load_hi"] = load.where(load > 50, 0), load.clip(lower=50)
        formula = "interval(load_lo, load_hi) ~ month * drug + (month | patient)"
        return rs.LikelihoodRegressor(formula, family="lognormal").fit(rows), rows

    def training() -> Axes:
        X, y = load_digits(return_X_y=True)
        fit = rs.NeuralRegressor(epochs=60).fit(X, rs.simulate.intervals(y, 6, random_state=0))
        return plots.training(fit, ax=_axes())

    def turnbull() -> Axes:
        rng, arm = np.random.default_rng(1), np.repeat(["control", "drug"], 150)
        months = rng.weibull(1.5, 300) * np.where(arm == "drug", 11, 8)
        left = np.minimum(months // 3 * 3, 12)
        trial = {"arm": arm, "left": left, "right": np.where(months < 12, left + 3, np.inf)}
        ax = _axes()
        ax.set(xticks=[0, 3, 6, 9, 12], xlim=(0, 12.3))
        rs.turnbull("interval(left, right) ~ arm", trial).plot(ax=ax)
        ax.set_xlabel("months")
        return ax

    def selection() -> Axes:
        X = patients[["bmi", "bp"]]
        return plots.selection(rs.active.select(X, 10, [0, 1, 2]), X, [0, 1, 2], ax=_axes())

    def learning_curves() -> Axes:
        strategies = ["random", "sequential", "design"]
        results = rs.experiments.active_learning(
            patients, models="ridge", strategies=strategies, noise=0
        )
        return plots.learning_curves(results, ax=_axes())

    def excess_risk() -> Axes:
        study = rs.theory.bound_study(q=30, n_features=[1, 5], n_repeats=10)
        return plots.excess_risk(study, ax=_axes())

    return {
        "income": income,
        "effect": lambda: plots.effect(weibull, df, x="age", by="educ", ax=_axes()),
        "coefficients": coefficients,
        "distribution": lambda: plots.distribution(fits, df, ax=_axes()),
        "residuals": lambda: plots.residuals(weibull, df, x="age", ax=_axes()),
        "qq": lambda: plots.qq(lognormal, df, ax=_axes()),
        "calibration": lambda: plots.calibration(lognormal, df, ax=_axes()),
        "predictive_check": predictive_check,
        "margins": margins,
        "smooth": smooth,
        "repeated_measures": lambda: plots.effect(
            *repeated_measures(), x="month", by="drug", ax=_axes()
        ),
        "group_effects": lambda: plots.group_effects(
            repeated_measures()[0], term="month", ax=_axes()
        ),
        "training": training,
        "turnbull": turnbull,
        "selection": selection,
        "learning_curves": learning_curves,
        "theory_checks": lambda: plots.theory_checks(
            rs.theory.verify(n_draws=20_000, n_repeats=5), ax=_axes()
        ),
        "excess_risk": excess_risk,
    }


def _axes(width: float = 5.6) -> Axes:
    ax = plt.subplots(figsize=(width, 4), layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def main(names: list[str]) -> None:
    drawings = recipes()
    for name in names or drawings:
        drawings[name]()
        plt.savefig(picture := BytesIO(), dpi=140 if name == "income" else 95)
        plt.close()
        # A palette makes the file a third of the size.
        small = Image.open(picture).convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE)
        small.save(Path(__file__).with_name(f"{name}.png"), optimize=True)


if __name__ == "__main__":
    main(sys.argv[1:])
