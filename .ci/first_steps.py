"""What a plain installation must do: fit with each engine, and name each missing extra."""

import ritstats as rs

survey = rs.datasets.anes_income()
formula = "interval(income_lo, income_hi) ~ age + educ"
for model in (rs.BayesianRegressor, rs.NeuralRegressor, rs.TreeRegressor):
    fit = model(formula, random_state=0).fit(survey)
    print(fit.summary())
    if not fit.score(survey) > 0:
        raise SystemExit(f"{model.__name__} does no better than a constant.")
rs.plots.intervals(fit, survey, x="age")
print(rs.active.select(survey[["age", "educ"]], 5, method="greedy"))

for extra, call in {
    "boosting": lambda: rs.EnsembleRegressor(formula).fit(survey),
    "datasets": rs.datasets.abalone,
    "pretrained": lambda: rs.NeuralRegressor(backbone="minilm").fit(["a", "b"] * 10, range(20)),
}.items():
    try:
        call()
    except ImportError as error:
        if f'pip install ".[{extra}]"' not in str(error):
            raise
    else:
        raise SystemExit(f"The {extra} extra was not asked for.")
