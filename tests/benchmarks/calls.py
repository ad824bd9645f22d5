"""Time the public calls, cold and warm, at a small size, the usual one and ten times that.

    python tests/benchmarks/calls.py [area ...]

Each area runs in a process of its own, so that its first calls pay for their imports and
compilation. Growth is the time at 100,000 rows over that at 10,000; memory is the peak of what
Python and NumPy allocate at 100,000, and deaf is the longest wait for Ctrl-C there.
The ensemble's fit, the plots of rows, and images and text have scripts of their own. The
public data sets are timed if RITSTATS_DATA names their folder.
"""

import os
import pickle
import signal
import subprocess
import sys
import tempfile
import time
import tracemalloc
import warnings
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd

import ritstats as rs

SMALL, USUAL, LARGE = 500, 10_000, 100_000
FORMULA = "interval(lo, hi) ~ x + z + I(z**2) + g"
FOLDER = tempfile.TemporaryDirectory()
EDGES = [0, 5, 10, 15, 20, 30, 40, 60, 80, np.inf]


def survey(n):
    rng = np.random.default_rng(n)
    df = pd.DataFrame({"x": rng.normal(size=n), "z": rng.uniform(size=n)})
    df["g"] = rng.choice(list("abcde"), n)
    df["town"] = [f"town {code}" for code in rng.integers(min(n // 25, 300), size=n)]
    df["w"] = rng.uniform(0.5, 2, n)
    df["y"] = np.exp(3 + 0.3 * df["x"] + 0.2 * (df["g"] == "b") + 0.5 * rng.normal(size=n))
    drawn, fixed = (
        rs.simulate.intervals(df["y"], 10, random_state=0),
        rs.simulate.brackets(df["y"], EDGES),
    )
    df = df.assign(
        lo=np.maximum(drawn.lower, 0), hi=drawn.upper, start=fixed.lower, end=fixed.upper
    )
    df["typed"] = [f"${a:,.0f}k to ${b:,.0f}k" if b < np.inf else f"${a:.0f}k+" for a, b in fixed]
    df["distinct"] = [f"{a:.2f} - {b:.2f}" for a, b in zip(df["lo"], df["hi"], strict=True)]
    return df


def data(df):
    target = rs.Intervals(df["lo"], df["hi"])
    yield "parse, 9 brackets", lambda: rs.Intervals.parse(df["typed"])
    yield "parse, all distinct", lambda: rs.Intervals.parse(df["distinct"])
    yield "from_bids", lambda: rs.Intervals.from_bids(df["hi"], np.where(df["x"] > 0, "yes", "no"))
    yield "transform", lambda: target.transform(np.log2)
    yield "simulate.annotate", lambda: rs.simulate.annotate(df["y"], 50)
    yield "interval_r2", lambda: rs.metrics.interval_r2(target, df["y"] * 1.2)
    yield "identified_set", lambda: rs.identified_set(FORMULA, df)
    yield "turnbull, fixed brackets", lambda: rs.turnbull(df[["start", "end"]])
    yield "turnbull, all distinct", lambda: rs.turnbull(target)
    yield "theory.diagnose", lambda: rs.theory.diagnose(target)


def linear(df):
    model = rs.LinearRegressor(FORMULA)
    yield "fit", lambda: model.fit(df)
    yield "fit and summary", lambda: repr(model.fit(df).summary())
    yield "predict", lambda: model.predict(df)
    yield "score", lambda: model.score(df)
    yield "pickle", lambda: pickle.dumps(model)
    yield "clustered errors", lambda: model.fit(df, cluster="town").bse_
    yield "bootstrap errors", lambda: rs.LinearRegressor(FORMULA, cov_type="bootstrap").fit(df).bse_
    tuned = rs.LinearRegressor(FORMULA, alpha=[0.001, 0.01, 0.1])
    yield "three alphas by cross-validation", lambda: tuned.fit(df)
    levels = rs.LinearRegressor(FORMULA + " + town")
    yield "300 levels: fit", lambda: levels.fit(df)
    yield "300 levels: fit and summary", lambda: levels.fit(df).summary()._repr_html_()
    yield "300 levels: predict", lambda: levels.predict(df)


def likelihood(df):
    model = rs.LikelihoodRegressor(FORMULA, family="weibull")
    yield (
        "fit, survey weights and clusters",
        lambda: model.fit(df, survey_weight="w", cluster="town"),
    )
    yield "fit", lambda: model.fit(df)
    yield "summary", lambda: repr(model.summary())
    yield from predictions(model, df)
    yield "marginal_effects", lambda: model.marginal_effects()
    yield "residuals", lambda: model.residuals()
    yield "lr_test_terms", lambda: model.lr_test_terms()
    yield "compare_families", lambda: model.compare_families()
    yield "compare_turnbull", lambda: model.compare_turnbull()
    yield "results_.summary", lambda: model.results_.summary()
    levels = rs.LikelihoodRegressor(FORMULA + " + town", family="lognormal")
    yield "300 levels: fit", lambda: levels.fit(df)
    yield "300 levels: summary", lambda: levels.summary()._repr_html_()
    yield "300 levels: predict_frame", lambda: levels.predict_frame(df)
    yield "300 levels: marginal_effects", lambda: levels.marginal_effects()


def bayesian(df):
    model = rs.BayesianRegressor(FORMULA, family="lognormal", draws=250, random_state=0)
    yield "fit, 1,000 draws", lambda: model.fit(df)
    yield "summary", lambda: repr(model.summary())
    yield from predictions(model, df)


def predictions(model, df):
    yield "predict", lambda: model.predict(df)
    yield "predict_quantile", lambda: model.predict_quantile(df, 0.9)
    yield "predict_probability", lambda: model.predict_probability(df, 10, 20)
    yield "predict_mean", lambda: model.predict_mean(df)
    yield "impute", lambda: model.impute(df)
    yield "log_likelihood", lambda: model.log_likelihood(df)
    yield "predict_frame", lambda: model.predict_frame(df)


def flexible(df):
    for name in ("Tree", "Forest", "Boosted", "Neural"):
        model = getattr(rs, f"{name}Regressor")(FORMULA)
        yield f"{name.lower()}: fit", lambda model=model: model.fit(df)
        yield f"{name.lower()}: predict", lambda model=model: model.predict(df)
        yield f"{name.lower()}: summary", lambda model=model: repr(model.summary())
    wrapped = rs.ConformalRegressor(rs.LikelihoodRegressor(FORMULA, family="lognormal"))
    yield "conformal: fit", lambda: wrapped.fit(df)
    yield "conformal: predict_interval", lambda: wrapped.predict_interval(df)


def active(df):
    X = df[["x", "z", "w", "g"]]
    yield "select 50", lambda: rs.active.select(X, 50)
    yield "select 50, greedy", lambda: rs.active.select(X, 50, method="greedy")
    yield "select 50, k-center", lambda: rs.active.select(X, 50, objective="center")


def each(owner, names, *arguments, prefix="", **options):
    """The named functions or methods of ``owner``, all with the same arguments."""
    for name in names.split() if isinstance(names, str) else names:
        yield prefix + name, partial(getattr(owner, name), *arguments, **options)


def measures(df):
    y, guess, ends = rs.Intervals(df["lo"], df["hi"]), df["y"] * 1.2, (df["lo"], df["hi"])
    yield from each(rs, "Intervals", *ends)
    yield from each(rs.Intervals, "from_codes", np.digitize(df["y"], EDGES) - 1, EDGES)
    yield from each(y, "count_kinds to_frame __repr__")
    yield from each(y, "contains", guess)
    yield from each(rs.simulate, "intervals", df["y"], 10, prefix="simulate.")
    yield from each(rs.simulate, "brackets", df["y"], EDGES, prefix="simulate.")
    for name in rs.losses.NAMES:
        yield f"losses.{name}", partial(rs.losses.get(name), guess, *ends)
    yield from each(rs.metrics, "mse mae geometric_mean pearson", df["y"], guess)
    yield from each(rs.metrics, "hit_rate lm_loss lm_squared_loss", y, guess)
    curve = rs.turnbull(y)
    yield from each(curve, "cdf survival", guess, prefix="turnbull: ")
    yield from each(curve, "quantile", np.linspace(0.01, 0.99, 99), prefix="turnbull: ")
    yield from each(curve, "mean_bounds to_frame", prefix="turnbull: ")


def distributions(df):
    import jax

    key, ends, laws = jax.random.key(0), df[["lo", "hi"]].to_numpy(), rs.distributions
    base = laws.LocationScale("lognormal", 3 + df["x"].to_numpy(), 0.5)
    for law, methods, value in [
        (base, "log_prob cdf", df["y"].to_numpy()),
        (laws.Bracketed(base), "log_prob", ends),
        (laws.RandomInterval(base, 10), "log_prob", ends),
    ]:
        prefix = f"{type(law).__name__}."
        for name, call in [*each(law, methods, value), *each(law, "sample", key)]:
            yield prefix + name, lambda call=call: jax.block_until_ready(call())


def inference(df):
    for name in ("Linear", "Likelihood"):
        model, prefix = getattr(rs, f"{name}Regressor")(FORMULA).fit(df), f"{name.lower()}: "
        yield from each(model, "conf_int cov_params", prefix=prefix)
    yield from each(model, "lr_test")
    yield from each(model, "score", df)
    yield from each(rs, "log_likelihood_scorer", model, df)
    yield from each(rs.metrics, [n for n in dir(rs.metrics) if n.endswith("_scorer")], model, df)
    for loss in ("crm", "rann", "sinn", "in"):
        ends = rs.LinearRegressor(FORMULA, loss=loss)
        yield f"{loss}: fit and predict_interval", lambda m=ends: m.fit(df).predict_interval(df)


def posterior(df):
    model = rs.BayesianRegressor(FORMULA, draws=100, chains=2, random_state=0).fit(df)
    yield from each(model, "conf_int cov_params to_inference_data sample_posterior_predictive")
    yield from each(model, "sample_prior_predictive", 200)
    yield from each(model, "score", df)


@cache
def trained(name, **options):
    return getattr(rs, f"{name}Regressor")(FORMULA, **options).fit(survey(2000))


def fitted(df):
    """What the flexible models answer for these rows, once fitted to 2,000 others."""
    network, path = trained("Neural", loss="likelihood"), Path(FOLDER.name, "network")
    blend, boosted = trained("Ensemble"), trained("Boosted")
    for prefix, model in {"network: ": network, "ensemble: ": blend, "boosting: ": boosted}.items():
        for name, call in [*predictions(model, df), *each(model, "score", df)]:
            if hasattr(model, name):
                yield prefix + name, call
        if model is not boosted:
            yield from each(model, "predict_members", df, prefix=prefix)
    yield from each(network, "save", path, prefix="network: ")
    yield from each(network, "load", path, formula=FORMULA, prefix="network: ")
    yield from each(blend, "summary", prefix="ensemble: ")
    tree = rs.TreeRegressor(FORMULA, alpha=0, min_samples_leaf=20).fit(df)
    yield from each(tree, "leaves to_text", prefix="unpruned tree: ")
    wrapped = rs.ConformalRegressor(rs.LinearRegressor(FORMULA)).fit(df)
    yield from each(wrapped, "predict score", df, prefix="conformal: ")
    yield from each(wrapped, "summary", prefix="conformal: ")


def labelling(df):
    """A tenth of the rows have answers, and every change is written to a file."""
    X, known = df[["x", "z", "w", "g"]], df["y"].where(df.index % 10 == 0)
    model, path = rs.LinearRegressor("y ~ x + z + g"), Path(tempfile.mkdtemp(dir=FOLDER.name), "db")
    yield from each(rs.active, "ActiveLearner", model, X, known, state_file=path)
    yield from each(rs.active.ActiveLearner, "load", path, model, X)
    learner = rs.active.ActiveLearner.load(path, model, X)
    for strategy in rs.active.STRATEGIES:
        yield f"query 10, {strategy}", partial(learner.query, 10, strategy=strategy)
    yield from each(learner, "teach", [1], df["y"][[1]])
    yield from each(learner, "skip release", [2])
    yield from each(learner, "predict")
    yield from each(learner, "save", path.with_name("copy"))
    yield from each(rs.active, "read_answers", path)
    yield from each(rs.active, "BipartiteGraph", X, learner.labeled)
    yield from each(graph := learner.graph, "reduction with_labels", np.arange(50))
    yield from each(graph, "to_frame")


def populations(df):
    formula, what = "interval(start, end) ~ ", ["mean", "median", "gini"]
    design = rs.SurveyDesign(weights="w", strata="g", cluster="town")
    model = rs.LikelihoodRegressor(formula + "x + z + g", family="gamma")
    yield from each(rs, "describe", formula + "g", df, what, design=design)
    yield "fit, family='auto'", lambda: rs.LikelihoodRegressor(model.formula, family="auto").fit(df)
    yield "fit under a design", lambda: model.fit(df, design=design)
    yield from each(model, "margins", what, over="g")
    yield from each(model, "summary goodness_of_fit link_test")
    yield from each(model, "sample_imputations", df, 20)
    yield from each(rs, "pool", [model] * 20)
    yield "table", lambda: rs.table([model, model]).to_latex()


def events(df):
    visits = pd.DataFrame({"id": df.index // 5, "month": 1 + df.index % 5 + df["z"]})
    visits["seen"] = visits["month"] > df["y"].to_numpy()[visits["id"]] / 5
    yield from each(rs, "intervals_from_visits", visits, id="id", time="month", event="seen")
    yield from each(rs, "turnbull", formula := "interval(lo, hi) ~ g", df)
    yield from each(curves := rs.turnbull(formula, df), "test summary", prefix="turnbull: ")
    yield from each(curves, "restricted_mean", 40, prefix="turnbull: ")
    for baseline in ("step", "spline"):
        model, prefix = rs.SemiparametricRegressor(FORMULA, baseline=baseline), f"{baseline}: "
        yield from each(model, "fit predict impute", df, prefix=prefix)
        yield from each(model, "predict_survival", df, [10, 20], prefix=prefix)
        yield from each(model, "summary check_proportionality", prefix=prefix)
        yield from each(model, "margins", "median", prefix=prefix)


def groups(df):
    for terms in ("(1 | town)", "(1 + x | town)", "(1 | town) + (1 | g)", "s(w)", "absorb(town)"):
        model = rs.LikelihoodRegressor(f"interval(lo, hi) ~ x + {terms}", family="lognormal")
        yield from each(model, "fit predict predict_interval", df, prefix=f"{terms}: ")
        yield from each(model, "summary", prefix=f"{terms}: ")
        if "absorb" not in terms:
            yield from each(model, "margins", "median", prefix=f"{terms}: ")


def explained(df):
    path = Path(FOLDER.name, "predictor")
    for name in ("Boosted", "Ensemble"):
        model, prefix = trained(name), f"{name.lower()}: "
        yield from each(model, "predict_interval", df, prefix=prefix)
        yield from each(model, "shap_values", df[: len(df) // 100], prefix=f"{prefix}1% of rows, ")
        yield from each(model, "save", path, prefix=prefix)
        yield from each(model, "load", path, formula=FORMULA, prefix=prefix)


def campaign(df):
    X, model = df[["x", "z", "w", "g"]], rs.LikelihoodRegressor("y ~ x + z + g")
    learner = rs.active.ActiveLearner(model, X, random_state=0).teach(range(100), df["y"][:100])
    yield from each(learner, "query ask progress", 25)
    yield "to_sheet", lambda: learner.to_sheet(Path(tempfile.mkdtemp(dir=FOLDER.name), "a.xlsx"))
    yield from each(rs.active, "best_edges", learner.model, X, 5)


def theory(df):
    """Ten draws for each row, and a small pool for each 500."""
    n, checks = len(df), rs.theory
    drawn = "theorem_3_1 theorem_3_2 lemma_3_3 theorem_3_4 ambiguity_degree table_1 theorem_4_1"
    yield from each(checks, f"{drawn} equation_12 theorem_4_2 corollary_4_3", n_draws=10 * n)
    yield from each(checks, "theorem_4_4 bound_study", n=[200, n], n_features=3, n_repeats=3)
    yield from each(checks, "consistency_study", [200, n], scenarios="skewed noise", n_repeats=5)
    yield from each(checks, "theorem_5_1", n)
    yield from each(checks, "greedy_guarantee swap_ratio", n_repeats=n // 500)
    yield from each(checks, "estimation_bound", n, 1, 5)
    yield from each(checks, "required_n", 1 / n, 1, 5)


def experiments(df):
    run, exact = rs.experiments, df[["x", "z", "w", "y"]]
    models = {"LM": rs.LinearRegressor(FORMULA), "ML": rs.LikelihoodRegressor(FORMULA)}
    yield from each(run, "compare", df, models)
    yield from each(run, "paper_split", exact, 10)
    yield "run_tasks, one for 100 rows", partial(run.run_tasks, df.head, [{}] * (len(df) // 100))
    options = {"models": "linear", "methods": ["mid_mse", "lm"], "q": 10, "intervals": "plain"}
    yield from each(run, "interval_targets", exact, **options)
    results = run.interval_targets(exact[:500], **options)
    yield from each(results, "curves means table plot", prefix="interval results: ")
    options = {"models": "ridge", "strategies": ["random", "qbc"], "noise": 0, "runs": 2}
    yield from each(run, "active_learning", exact, **options)
    results = run.active_learning(exact[:500], **options)
    yield from each(results, "curves excess plot", prefix="active results: ")
    yield from each(results, "ranking", "qbc", prefix="active results: ")
    yield from each(run, "paper_figures")
    yield from each(rs.datasets, "anes_income")
    yield from each(rs.datasets, rs.datasets.NAMES if os.getenv("RITSTATS_DATA") else ())


def figures(df):
    """The plots that read no rows."""
    fit, checks = rs.LikelihoodRegressor(FORMULA).fit(df), rs.theory
    study = checks.consistency_study([100, 200], "mid_mse", "clipped", n_repeats=5)
    for name, given in {
        "coefficients": fit,
        "comparison": rs.experiments.compare(df[:500], {"a": fit, "b": fit}),
        "training": trained("Neural"),
        "theory_checks": checks.table_1(n_draws=2000),
        "excess_risk": checks.bound_study([100, 200], n_repeats=3),
        "consistency": study,
    }.items():
        yield name, partial(render, name, given)


def render(plot, given):
    getattr(rs.plots, plot)(given).figure.canvas.draw()


AREAS = {
    area.__name__: area
    for area in (
        *(data, measures, distributions, linear, likelihood, inference, bayesian, posterior),
        *(flexible, fitted, active, labelling, theory, experiments, figures),
        *(populations, events, groups, explained, campaign),
    )
}


def seconds(call):
    """The time of a call, and its longest stretch without a chance for Ctrl-C."""
    heard = [time.perf_counter()]
    signal.signal(signal.SIGALRM, lambda *_: heard.append(time.perf_counter()))
    signal.setitimer(signal.ITIMER_REAL, 0.05, 0.05)
    call()
    heard.append(time.perf_counter())
    signal.setitimer(signal.ITIMER_REAL, 0)
    return heard[-1] - heard[0], np.diff(heard).max()


def megabytes(call):
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def measure(area):
    warnings.simplefilter("ignore")
    table = {}
    for label, n in [("cold", SMALL), ("500", SMALL), ("10,000", USUAL), ("100,000", LARGE)]:
        for name, call in AREAS[area](survey(n)):
            row = table.setdefault(name, {})
            row[label], deaf = seconds(call)
            if n == LARGE:
                row["growth"] = row[label] / row["10,000"]
                row["deaf"] = deaf
                row["MB"] = megabytes(call) if row[label] < 3 else np.nan
    print(area, pd.DataFrame(table).T.to_string(float_format="{:.3g}".format), sep="\n")


if __name__ == "__main__":
    if len(sys.argv) == 2:
        measure(sys.argv[1])
    else:
        for area in sys.argv[1:] or AREAS:
            subprocess.run([sys.executable, __file__, area], check=True)
