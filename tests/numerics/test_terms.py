"""Sparse terms and arrow matrices, against the same algebra on plain arrays."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from ritstats.data.sample import read_sample
from ritstats.numerics.arrow import as_dense
from ritstats.numerics.basis import RankError
from ritstats.numerics.matrix import Indicators, Matrix
from ritstats.numerics.terms import Terms
from ritstats.sampling.variance import rests_on_one_unit, score_variance

NAMES = [f"c{j}" for j in range(14)]


def example(seed=0, n=200):
    rng = np.random.default_rng(seed)
    first, second = rng.integers(8, size=n), rng.integers(6, size=n)
    blocks = (
        Indicators(np.arange(1, 8), first),
        Indicators(np.arange(9, 14), second, rng.normal(3, 1, n)),
    )
    return Matrix(rng.normal(5, 2, (n, 2)), np.array([0, 8]), blocks), rng


def test_a_matrix_acts_as_its_array():
    X, rng = example()
    full, b, w = X.toarray(), rng.normal(size=(14, 3)), rng.normal(size=200)
    kept = rng.random(14) < 0.6
    assert_allclose(X @ b, full @ b)
    assert_allclose(X.sum_rows(w), w @ full)
    assert_allclose(X[w > 0].keep_columns(kept).toarray(), full[w > 0][:, kept])


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("weighted", [True, False])
def test_terms_act_as_the_transformed_array(intercept, weighted):
    X, rng = example()
    weight, w = rng.uniform(1, 2, 200) if weighted else None, rng.normal(size=200)
    terms = Terms(X, weight, intercept, NAMES)
    Z = np.c_[np.ones((200, int(intercept))), X.toarray()] @ as_dense(terms.transform)
    theta = rng.normal(size=Z.shape[1])
    assert_allclose(terms[:], Z, atol=1e-12)
    assert_allclose(terms.on(X[:9]) @ theta, Z[:9] @ theta)
    assert_allclose(terms.sum_rows(w), w @ Z, atol=1e-11)
    assert_allclose(terms.gram(w).toarray(), Z.T * w @ Z, atol=1e-10)
    assert_allclose(terms.cross(terms, w), Z.T * w @ Z, atol=1e-10)
    gram = Z.T * (np.ones(200) if weight is None else weight) @ Z / terms.total_weight
    assert_allclose(terms.squared_norms(), np.diag(Z @ np.linalg.solve(gram, Z.T)))


def test_an_arrow_is_solved_and_inverted_as_its_array():
    X, rng = example()
    terms = Terms(X, None, True, NAMES)
    arrow, G = terms.gram(rng.random(200)), rng.normal(size=(4, 15))
    full, middle = arrow.toarray(), terms.gram(rng.random(200)).toarray()
    inverse, least = np.linalg.inv(full), np.linalg.eigvalsh(full)[0]
    assert len(arrow.tail) == 7
    assert_allclose(arrow.solve(G.T), inverse @ G.T)
    assert_allclose(arrow.solve_positive(G[0]), inverse @ G[0])
    assert G[0] @ (arrow * -1).solve_positive(G[0]) > 0
    assert arrow.exceeds(0.99 * least)
    assert not arrow.exceeds(1.01 * least)
    sandwich = arrow.inverse().sandwich(middle)
    for found, expected in [(arrow.inverse(), inverse), (sandwich, inverse @ middle @ inverse)]:
        assert_allclose(found @ G.T, expected @ G.T)
        for gradients in (G, sparse.csr_array(G)):
            assert_allclose(found.of(gradients), G @ expected @ G.T)
            assert_allclose(found.variances(gradients), np.diag(G @ expected @ G.T))


def test_a_column_that_is_constant_in_each_level_is_named_first():
    X, rng = example()
    X.dense[:, 1] = rng.normal(size=8)[X.blocks[0].codes]
    with pytest.raises(RankError, match=r"The columns 'c8', 'c1', .* 'c7' are collinear"):
        Terms(X, None, True, NAMES)
    with pytest.raises(RankError, match="'c3' is constant"):
        Terms(X[X.blocks[0].codes != 2], None, True, NAMES)


@pytest.mark.parametrize("clustered", [False, True])
def test_sparse_scores_give_the_dense_sandwich_and_lone_clusters(clustered):
    X, rng = example()
    cluster = np.where(X.blocks[0].codes == 3, 0, rng.integers(1, 30, 200))
    labels, weight = {"cluster": cluster if clustered else None}, rng.uniform(1, 2, 200)
    sample = read_sample(X.toarray(), np.zeros(200), survey_weight=weight, labels=labels)
    slope, found = rng.normal(size=200), []
    for terms in (Terms(each, sample.weight, True, NAMES) for each in (X, X.toarray())):
        middle = score_variance(sample, [(terms, slope)])
        found.append(terms.gram(sample.weight).inverse().sandwich(middle).of(terms.transform))
        assert np.flatnonzero(rests_on_one_unit(terms, cluster)).tolist() == [5]
    assert_allclose(*found, atol=1e-12)
