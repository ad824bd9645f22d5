"""What a default call gives on skewed, bounded, small and repeated data."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ritstats as rs
from ritstats.deep import fitting
from tests.benchmarks.neural_coverage import study
from tests.deep.cases import Spelling, curve, quick


@pytest.fixture(scope="module")
def prices():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 3))
    median = np.exp(4 + X @ [0.8, 0.5, 0])
    edges = [-np.inf, 10, 25, 50, 100, 250, 500, np.inf]
    codes = np.searchsorted(edges, median * rng.lognormal(0, 0.6, 600)) - 1
    return X, rs.Intervals.from_codes(codes, edges), median


def test_the_likelihood_fits_skewed_prices_on_log_y(prices, tmp_path):
    X, bands, median = prices
    fit = quick(loss="likelihood", epochs=60).fit(X, bands)
    assert fit.family_ == "lognormal"
    assert (fit.predict_interval(3 * X) > 0).all()
    assert np.median(fit.predict_mean(X) / median) == pytest.approx(np.exp(0.6**2 / 2), rel=0.1)
    fit.save(tmp_path / "fit")
    loaded = rs.NeuralRegressor.load(tmp_path / "fit")
    assert_array_equal(loaded.predict_mean(X), fit.predict_mean(X))


def test_the_default_loss_fits_skewed_bands_on_log_y(prices):
    X, bands, median = prices
    fit = quick(epochs=60).fit(X, bands)
    assert fit.summary().facts["Loss"] == "lm, on log y"
    assert (fit.predict(3 * X) > 0).all()
    assert np.median(np.abs(np.log(fit.predict(X) / median))) < 0.15
    assert quick(family="normal").fit(X, bands).family_ == "normal"
    assert quick(margin=1).fit(X, bands).family_ == "normal"
    assert quick().fit(X, median).family_ == "normal"


def test_y_is_kept_where_it_is_symmetric_or_can_be_negative(prices):
    X, bands, _ = prices
    model = quick(loss="likelihood")
    assert model.fit(X, 5 + X[:, 0]).family_ == "normal"
    assert model.fit(X, bands, validation_data=(X[:2], [-1, 3])).family_ == "normal"


def test_a_band_that_ends_at_a_limit_is_not_filled_evenly():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1000, 2))
    bmi, edges = 25 + 2 * X[:, 0] + 3 * rng.normal(size=1000), [0, 18.5, 25, 30, 100]
    bands = rs.Intervals.from_codes(np.searchsorted(edges, bmi) - 1, edges)
    fit = quick(loss="likelihood", bounds="auto", epochs=40).fit(X, bands)
    imputed = fit.impute(X, bands)
    for band in (bmi < 18.5, bmi > 30):
        assert imputed[band].mean() == pytest.approx(bmi[band].mean(), abs=0.7)
    assert fit.predict_probability(X, upper=10).mean() < 0.001


@pytest.fixture
def held_out(monkeypatch):
    """The validation weights that a fit draws, with a row for each network."""

    def stop(job, members):
        raise InterruptedError(np.array([member.split.validation for member in members]))

    def draw(*data, backbone="mlp", **given):
        with pytest.raises(InterruptedError) as stopped:
            quick(backbone=backbone, n_models=5, validation_fraction=0.2).fit(*data, **given)
        return stopped.value.args[0]

    monkeypatch.setattr(fitting, "train", stop)
    return draw


def test_each_row_validates_one_network_and_clusters_stay_whole(held_out):
    X, y, _ = curve(100)
    assert_array_equal(held_out(X, y).sum(axis=0), 1)
    held = held_out(X, y, cluster=np.arange(100) // 5).reshape(5, 20, 5)
    assert_array_equal(held.sum(axis=2) % 5, 0)


def test_copies_of_a_row_or_a_text_are_held_out_together(held_out):
    X, y, _ = curve(50)
    words = [f"{number:b}" for number in range(50)]
    for inputs, backbone in (np.tile(X, (2, 1)), "mlp"), (2 * words, Spelling()):
        held = held_out(inputs, np.tile(y, 2), backbone=backbone)
        assert_array_equal(held[:, :50], held[:, 50:])


def test_the_weights_of_a_frequency_table_are_shared(held_out):
    held = held_out(np.zeros((4, 1)), np.arange(4), sample_weight=np.full(4, 10_000))
    assert_allclose(held, 2000, atol=4 * 40)


def test_copies_do_not_narrow_a_prediction_interval():
    X, _, target = curve(40)
    model = quick(loss="likelihood", epochs=30, learning_rate=0.003)
    once = model.fit(X, target).predict_interval(X)
    thrice = model.fit(np.tile(X, (3, 1)), np.tile(target, (3, 1))).predict_interval(X)
    assert_allclose(thrice, once, atol=0.02)


@pytest.mark.slow
@pytest.mark.parametrize("copies", [1, 3])
def test_prediction_intervals_cover_on_a_few_dozen_rows(copies):
    assert 0.88 <= study(36, copies)["prediction"].mean() <= 0.92
