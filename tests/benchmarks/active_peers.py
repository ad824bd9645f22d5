"""Other people's strategies, as functions of a ``Query``. Those that need answers start at random.

The largest-cluster method (LCMD) is written from Holzmüller, Zaverkin, Kästner and Steinwart
(2023), since their package needs PyTorch and a network of its own.
"""

import warnings
from functools import partial

import numpy as np
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPRegressor
from sklearn.tree import DecisionTreeRegressor

from ritstats.active import STRATEGIES


def from_scikit_activeml(name, query, **options):
    from skactiveml import pool
    from skactiveml.regressor import SklearnRegressor
    from sklearn.ensemble import BaggingRegressor

    if name != "GreedySamplingX" and not len(query.labeled):
        return STRATEGIES["random"](query)
    y, seed = np.full(len(query.allowed), np.nan), int(query.rng.integers(2**31))
    y[query.labeled] = query.answers.lower
    model, given = clone(query.model.estimator), {}
    if name == "RegressionTreeBasedAL":
        model = DecisionTreeRegressor(min_samples_leaf=5, random_state=seed)
    if name == "QueryByCommittee":
        given["ensemble"] = SklearnRegressor(BaggingRegressor(model, 4, random_state=seed))
    elif name != "GreedySamplingX":
        given["reg"] = SklearnRegressor(model)
    if name == "ExpectedModelChangeMaximization":
        options["n_train"] = 1  # a usual bootstrap; version 1.0.1 by default draws n² / 2 rows
    strategy = getattr(pool, name)(random_state=seed, **options)
    return strategy.query(query.model.matrix, y, batch_size=query.k, **given).ravel()


def largest_cluster(gram, query):
    """The row farthest from its centre, in the cluster with the largest sum of squares."""
    apart = gram.diagonal() + gram.diagonal()[:, None] - 2 * gram
    centres = query.taken.tolist() or [gram.diagonal().argmax()]
    while len(centres) < len(query.taken) + query.k:
        nearest, squares = apart[centres].argmin(axis=0), apart[centres].min(axis=0)
        largest = np.bincount(nearest, squares).argmax()
        centres.append(np.where(nearest == largest, squares, -1).argmax())
    return np.array(centres[len(query.taken) :])


def lcmd_on_columns(query):
    return largest_cluster(query.model.matrix @ query.model.matrix.T, query)


def lcmd_on_gradients(query):
    """In the kernel that the paper recommends: the gradients of a network fitted to the answers."""
    if not len(query.labeled):
        return STRATEGIES["random"](query)
    X, y = query.model.matrix, query.answers.lower
    network = MLPRegressor(hidden_layer_sizes=64, solver="lbfgs", max_iter=40, random_state=0)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        network.fit(X[query.labeled], (y - y.mean()) / y.std())
    hidden = np.maximum(X @ network.coefs_[0] + network.intercepts_[0], 0)
    back = (hidden > 0) * network.coefs_[1].T
    return largest_cluster(hidden @ hidden.T + back @ back.T * (X @ X.T + 1), query)


PEERS = {
    "LCMD, columns": lcmd_on_columns,
    "LCMD, gradients": lcmd_on_gradients,
    **{
        name: partial(from_scikit_activeml, name)
        for name in (
            "GreedySamplingX",
            "GreedySamplingTarget",
            "QueryByCommittee",
            "ExpectedModelChangeMaximization",
        )
    },
    **{
        f"RegressionTreeBasedAL, {method}": partial(
            from_scikit_activeml, "RegressionTreeBasedAL", method=method
        )
        for method in ("random", "diversity", "representativity")
    },
}
