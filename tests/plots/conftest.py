import numpy as np
import pytest

import ritstats as rs

from .drawn import FORMULA


@pytest.fixture(scope="package")
def anes():
    df = rs.datasets.anes_income()
    party = np.select([df["PID"] < 3, df["PID"] > 3], ["left", "right"], "none")
    return df.assign(party=party, count=1 + df.index % 3 * (df["educ"] > 4))


@pytest.fixture(scope="package")
def lognormal(anes):
    return rs.LikelihoodRegressor(FORMULA, family="lognormal").fit(anes)


@pytest.fixture(scope="package")
def linear(anes):
    return rs.LinearRegressor(FORMULA, loss="lm_squared").fit(anes)


@pytest.fixture(scope="package")
def multilevel(anes):
    model = rs.BayesianRegressor(FORMULA, family="lognormal", group="PID", random_state=0)
    return model.set_params(draws=400, chains=2).fit(anes)
