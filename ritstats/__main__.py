"""``python -m ritstats``: from real income brackets to population estimates, offline."""

import ritstats as rs

FORMULA = "interval(income) ~ age + I(age**2) + educ"
WHAT = ["mean", "median", "gini"]


def main() -> None:
    """Read typed brackets, fit the family with the least AIC, and describe the population."""
    survey = rs.datasets.anes_income(labels=True)
    print("In the 1996 American National Election Study, household income is interval-censored:\n")
    print(survey[["age", "educ", "income"]].iloc[[0, 400, -1]], end="\n\n")

    print(f'>>> fit = rs.LikelihoodRegressor("{FORMULA}", family="auto")')
    print(">>> fit.fit(survey).summary()", flush=True)
    fit = rs.LikelihoodRegressor(FORMULA, family="auto")
    print(fit.fit(survey).summary(), end="\n\n")

    print("The population, from that fit and, as a check, from the brackets with no family:\n")
    estimates = {
        "fit.margins": fit.margins(WHAT),
        "rs.describe": rs.describe("interval(income) ~ 1", survey, WHAT),
    }
    print(rs.table(estimates, below="interval"))


if __name__ == "__main__":
    main()
