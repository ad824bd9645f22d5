"""The contract of ``base`` and the data edge beneath it, through every estimator."""

import warnings

import pytest
from sklearn.exceptions import ConvergenceWarning

from tests.contract import models


@pytest.fixture(params=models.QUICK)
def model(request):
    with warnings.catch_warnings():
        if request.param == "BayesianRegressor":  # its one short chain is rightly doubted
            warnings.simplefilter("ignore", ConvergenceWarning)
        yield models.maker(request.param)


@pytest.fixture(params=models.EXACT)
def exact_model(request):
    return models.maker(request.param)


@pytest.fixture
def data():
    return models.table()
