"""``python -m ritstats``: fit real income brackets, offline, and print the results."""

import ritstats as rs

FORMULA = "interval(income_lo, income_hi) ~ age + I(age**2) + educ"


def main() -> None:
    """Fit by maximum likelihood, which suits fixed brackets, and then by the LM loss."""
    survey = rs.datasets.anes_income()
    print("Household income in the 1996 American National Election Study, known in 24 brackets.\n")
    print(rs.LikelihoodRegressor(FORMULA, family="lognormal").fit(survey).summary(), flush=True)
    print("\nThe same brackets in dollars, with no assumption about the distribution.\n")
    print(rs.LinearRegressor(FORMULA).fit(survey).summary())


if __name__ == "__main__":
    main()
