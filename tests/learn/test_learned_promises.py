"""What every model promises, for those that learn their basis."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
)
from sklearn_checks import parametrize_with_checks

from basisfit import RBFNetworkRegressor, RBFRegressor
from basisfit.learn._study import Study

MODELS = [
    RBFRegressor(),
    RBFRegressor(25),
    RBFRegressor(centers="greedy"),
    RBFNetworkRegressor(max_iter=100),
]
each_model = pytest.mark.parametrize("model", MODELS, ids=repr)
few_seeds = settings(max_examples=2)


def surface(X):
    return np.sin(2 * X[:, 0]) + 0.5 * X[:, 1] ** 2


def sample(n=120, noise=0.1, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-2, 2, (n, 2))
    return X, surface(X) + noise * rng.normal(size=n)


QUERIES = 0.9 * sample(400, seed=99)[0]


def predictions(model, X, y, weights=None, queries=QUERIES):
    return clone(model).fit(X, y, weights).predict(queries)


def assert_as_good(found, expected):
    """Training magnifies rounding, so compare errors on new noisy rows, which is what users see."""
    errors = [np.sqrt(np.mean((p - surface(QUERIES)) ** 2) + 0.1**2) for p in (found, expected)]
    assert errors[0] == pytest.approx(errors[1], rel=0.05)


@parametrize_with_checks([RBFRegressor(), RBFNetworkRegressor()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("model", [RBFRegressor(), RBFNetworkRegressor(max_iter=5)], ids=repr)
def test_feature_names(model):
    check_dataframe_column_names_consistency(type(model).__name__, model)


@each_model
@few_seeds
@given(seed=st.integers(0, 99))
def test_order_repeats_and_zero_weights(model, seed):
    (X, y), rng = sample(60, seed=seed), np.random.default_rng(seed)
    weights, order = rng.integers(3, size=60), rng.permutation(60)
    expected = predictions(model, X.repeat(weights, axis=0), y.repeat(weights))
    y[weights == 0] = 1e12
    assert_allclose(predictions(model, X[order], y[order], weights[order]), expected, atol=1e-7)


@each_model
@few_seeds
@given(factor=st.sampled_from([1e-6, 1e6]), y_factor=st.sampled_from([1e8, 1e-8]))
def test_units_and_shifts(model, factor, y_factor):
    (X, y), change = sample(), lambda X: X * [factor, 1] + [0, 1e6]
    found = predictions(model, change(X), (y + 1e6) * y_factor, np.full(120, 1e4), change(QUERIES))
    found, expected = found / y_factor - 1e6, predictions(model, X, y)
    assert_as_good(found, expected)
    if isinstance(model, RBFRegressor):
        assert_allclose(found, expected, atol=1e-3)


@each_model
def test_constant_and_repeated_columns(model):
    X, y = sample()

    def padded(X):
        return np.column_stack([np.full(len(X), 7.0), X, 0.1 + 1e-17 * np.sign(X[:, 0])])

    expected = predictions(model, X, y)
    assert_as_good(predictions(model, padded(X), y, queries=padded(QUERIES)), expected)
    twice = predictions(model, X[:, [0, 1, 1]], y, queries=QUERIES[:, [0, 1, 1]])
    assert np.std(twice - surface(QUERIES)) < 0.1


@each_model
def test_constant_targets_and_features(model):
    X, y = sample(30)
    assert_allclose(predictions(model, X, np.full(30, 0.1)), 0.1)
    assert_allclose(predictions(model, X, np.zeros(30)), 0)
    assert_allclose(predictions(model, np.ones((30, 2)), y), y.mean())
    assert_allclose(predictions(model, X[:1], y[:1]), y[0])
    assert np.isfinite(predictions(model, X[:3], y[:3])).all()


@each_model
def test_an_outlier_leaves_the_bulk_alone(model):
    X, y = sample()
    X[0, 0] = 1e6
    assert np.std(predictions(model, X, y) - surface(QUERIES)) < 0.1


@each_model
def test_a_log_normal_feature(model):
    rng = np.random.default_rng(0)
    X = rng.lognormal(sigma=1.5, size=(800, 2))
    truth = np.log1p(X[:, 0]) + 1 / (1 + X[:, 1])
    found = predictions(model, X[:400], truth[:400] + 0.1 * rng.normal(size=400), queries=X[400:])
    assert np.median(np.abs(found - truth[400:])) < 0.1


@pytest.mark.parametrize("scale", [1e-6, 400])
@pytest.mark.parametrize("n_centers", ["auto", 20])
def test_absurd_scales_give_a_sensible_fit(scale, n_centers):
    X, y = sample()
    found = predictions(RBFRegressor(n_centers, scale=scale), X, y)
    assert np.std(found - surface(QUERIES)) < 1.05 * np.std(surface(QUERIES))


@each_model
def test_pure_noise_is_not_fitted(model):
    X, y = sample()[0], np.random.default_rng(5).normal(size=120)
    model = clone(model).fit(X, y)
    assert model.predict(X).std() < 0.3
    assert model.noise_std_ == pytest.approx(y.std(), rel=0.2)


@each_model
def test_no_noise_is_nearly_exact(model):
    assert np.std(predictions(model, *sample(noise=0)) - surface(QUERIES)) < 0.02


@each_model
def test_chance_ties_all_count(model):
    rng = np.random.default_rng(0)
    X, chances = rng.integers(5, size=(10_000, 1)), np.array([0.1, 0.5, 0.3, 0.8, 0.6])
    model = clone(model).fit(X, rng.random(10_000) < chances[X[:, 0]])
    assert_allclose(model.predict(np.arange(5)[:, None]), chances, atol=0.04)  # 4 standard errors
    assert model.noise_std_ == pytest.approx(np.sqrt(np.mean(chances * (1 - chances))), rel=0.05)


@each_model
def test_bands_far_away_are_no_narrower(model):
    X, y = sample()
    model = clone(model).fit(X, y)
    far = model.predict([[1e3, 1e3], [-1e150, 0]], return_std=True)[1]
    assert np.all(np.isfinite(far) & (far >= model.predict(X, return_std=True)[1].max()))


@each_model
def test_input_is_neither_kept_nor_changed_and_no_global_state_is_used(model):
    X, y = sample(40)
    X, state = np.asfortranarray(X.astype(np.float32)), np.random.get_state()[1]  # noqa: NPY002
    model = clone(model).fit(X, y)
    before = model.predict(QUERIES)
    assert_allclose(before, predictions(model, X.astype(float), y), atol=1e-6)
    X[:], y[:] = 0, 0
    assert_array_equal(model.predict(QUERIES), before)
    assert_array_equal(np.random.get_state()[1], state)  # noqa: NPY002


@each_model
def test_an_interrupted_fit_changes_nothing(model, monkeypatch):
    X, y = sample(40)
    model = clone(model).fit(X, y)
    before = model.predict(QUERIES)

    def interrupted(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(Study, "progress", interrupted)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X[:, :1], -y)
    assert_array_equal(model.predict(QUERIES), before)
