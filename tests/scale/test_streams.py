"""partial_fit against one fit to all rows."""

import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.preprocessing import SplineTransformer

from basisfit import BasisRegressor
from basisfit.basis import PolynomialBasis, RadialBasis, SigmoidBasis
from basisfit.linear import LeastSquares, RidgeRegression, _summary
from basisfit.linear._layer import SummaryLayer

MODELS = {
    "least squares": LeastSquares(),
    "ridge": RidgeRegression(),
    "given alpha": RidgeRegression(0.5, fit_intercept=False),
    "linear": BasisRegressor(),
    "polynomial": BasisRegressor(PolynomialBasis(5), alpha=0),
    "radial": BasisRegressor(RadialBasis(25)),
    # Too wide for a Gram matrix. At a factor of 4, one ulp in Φ moves the exact answer by 2e-8.
    "wide radial": BasisRegressor(RadialBasis(25, scale_factor=3), alpha=1e-8),
    "normalized": BasisRegressor(RadialBasis(25, normalize=True), alpha="gcv"),
    "cubic": BasisRegressor(RadialBasis(25, kernel="cubic")),
    "kriging": BasisRegressor(RadialBasis(centers="data", kernel="matern32")),
    "sigmoid": BasisRegressor(SigmoidBasis()),
    "sum": BasisRegressor(RadialBasis(8, columns=0) + PolynomialBasis(2, columns=1)),
    "shared tail": BasisRegressor(
        RadialBasis(6, kernel="cubic", columns=0) + RadialBasis(5, kernel="cubic")
    ),
    "foreign": BasisRegressor(SplineTransformer()),
}
each_model = pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
rng = np.random.default_rng(0)
X, NEW, WEIGHTS = rng.random((600, 2)), rng.random((20, 2)), rng.uniform(0.5, 2, 600)
y = np.sin(5 * X[:, 0]) + X[:, 1] ** 2 + 0.1 * rng.normal(size=600)


def stream(model, cuts, X=X, y=y, weights=WEIGHTS):
    model = clone(model)
    for batch in zip(*(np.split(a, cuts) for a in (X, y, weights)), strict=True):
        model.partial_fit(*batch)
    return model


def assert_equals_batch(model, X=X, y=y, weights=WEIGHTS, new=NEW):
    whole = clone(model)
    if isinstance(model, BasisRegressor):
        whole.set_params(basis=FrozenEstimator(model.basis_))
    whole.fit(X, y, weights)
    # The promised agreement, for y of about 1.
    assert_allclose(*(m.predict(new, return_std=True) for m in (model, whole)), rtol=0, atol=1e-8)
    assert_allclose(model.log_evidence_, whole.log_evidence_, rtol=1e-7)


@each_model
def test_a_stream_equals_a_batch(model):
    assert_equals_batch(stream(model, [60, 61, 64, 200, 590]))


@each_model
def test_a_stream_continues_a_fit(model):
    model = clone(model).fit(X[:80], y[:80], WEIGHTS[:80])
    model = pickle.loads(pickle.dumps(model.partial_fit(X[80:90], y[80:90], WEIGHTS[80:90])))
    assert_equals_batch(model.partial_fit(X[90:], y[90:], WEIGHTS[90:]))


@pytest.mark.parametrize("first", range(30, 50, 2))
def test_rounding_never_passes_for_an_unpenalized_direction(first):
    assert_equals_batch(stream(MODELS["shared tail"], [first, 200, 590]))


@given(st.sampled_from(sorted(MODELS)), st.sets(st.integers(30, 99), min_size=1, max_size=6))
def test_any_cuts_with_two_outputs(name, cuts):
    Y = np.column_stack([y, y[::-1] + X[:, 0]])
    assert_equals_batch(stream(MODELS[name], sorted(cuts), y=Y), y=Y)


@pytest.mark.parametrize(
    "model",
    [
        *list(MODELS.values())[:4],
        BasisRegressor(RadialBasis(centers=NEW, scale=0.3)),
        BasisRegressor(PolynomialBasis(3), alpha=0),
        BasisRegressor(PolynomialBasis(3), alpha=0, fit_intercept=False),
        BasisRegressor(PolynomialBasis(3), alpha=0.1, penalty="identity"),
        BasisRegressor(PolynomialBasis(3)),
        BasisRegressor(PolynomialBasis(3, columns=0) + PolynomialBasis(2, columns=1)),
    ],
    ids=[*list(MODELS)[:4], "radial", "cubic", "through 0", "ridge on powers", "evidence", "sum"],
)
def test_single_rows_fit_as_well_as_a_batch(model):
    rows = X[:60], y[:60], WEIGHTS[:60]
    singly = stream(model, range(1, 60), *rows)
    assert_equals_batch(singly, *rows)
    assert singly.score(X, y) > clone(model).fit(*rows).score(X, y) - 0.02


@pytest.mark.parametrize("alpha", [0, "evidence"])
@pytest.mark.parametrize("first", [1, 20])
def test_a_polynomial_follows_a_sorted_stream(alpha, first):
    order, model = np.argsort(X[:, 0]), BasisRegressor(PolynomialBasis(5), alpha=alpha)
    streamed = stream(model, range(first, 600, 50), X[order], y[order], WEIGHTS[order])
    assert streamed.score(X, y) > model.fit(X, y, WEIGHTS).score(X, y) - 0.005


@pytest.mark.parametrize(
    "basis", [PolynomialBasis(2), PolynomialBasis(2, family="legendre")], ids=repr
)
def test_a_feature_that_a_fit_dropped_as_constant_may_not_start_to_vary(basis):
    model = BasisRegressor(basis).fit(X * [1, 0], y)
    model.partial_fit(X * [1, 0], -y)
    with pytest.raises(ValueError, match="column 1"):
        model.partial_fit(X, y)


def test_an_automatic_scale_cannot_come_from_one_row():
    with pytest.raises(ValueError, match="Fix the basis first"):
        stream(BasisRegressor(RadialBasis(centers=NEW)), [1])


@pytest.mark.parametrize("name", ["radial", "kriging", "sigmoid", "sum", "foreign"])
def test_a_sorted_stream_is_refused_until_the_basis_is_fixed(name):
    order = np.argsort(X[:, 0])
    rows = X[order], y[order], WEIGHTS[order]
    model = clone(MODELS[name]).partial_fit(*(a[:60] for a in rows))
    before = model.predict(NEW)
    with pytest.raises(ValueError, match=r"column 0.*sorted.*FrozenEstimator"):
        model.partial_fit(*(a[60:120] for a in rows))
    assert_array_equal(model.predict(NEW), before)
    model.set_params(basis=FrozenEstimator(clone(model.basis).fit(X[::6])))
    assert stream(model, range(60, 600, 60), *rows).score(X, y) > 0.9


@pytest.mark.parametrize("size", [1, 5, 10])
def test_a_sorted_stream_of_tiny_batches_is_refused(size):
    x = np.linspace(0, 1, 1000)
    with pytest.raises(ValueError, match="sorted"):
        stream(MODELS["radial"], range(size, 1000, size), x[:, None], x, np.ones(1000))


@pytest.mark.parametrize("first", [2, 10, 100])
def test_shuffled_streams_are_never_refused(first):
    for seed in range(8):
        rng = np.random.default_rng(seed)
        X = rng.lognormal(size=(1500, 10))
        cuts = [first, first + 1, first + 5, 200, 500]
        model = stream(BasisRegressor(RadialBasis(2)), cuts, X, X[:, 0], np.ones(1500))
        assert model.summary().n_observations == 1500


def test_small_batches_do_not_each_pay_for_a_solve(monkeypatch):
    calls, solve = [], SummaryLayer._solve
    monkeypatch.setattr(SummaryLayer, "_solve", lambda *args: calls.append(1) or solve(*args))
    model = stream(MODELS["radial"], range(100, 600, 5))
    assert len(calls) <= 3
    calls.clear()
    model.predict(NEW), model.predict(NEW, return_std=True)
    assert len(calls) == 1


def test_small_batches_do_not_each_pay_for_a_factorization(monkeypatch):
    calls, factor = [], _summary.triangular_factor
    monkeypatch.setattr(_summary, "triangular_factor", lambda a: calls.append(1) or factor(a))
    model = stream(MODELS["wide radial"], range(500, 600))
    assert 0 < len(calls) < 20
    assert_equals_batch(model)


def test_a_stream_keeps_the_digits_of_an_exact_fit():
    exact = 1e3 + X @ [1.0, 2.0]
    model = stream(LeastSquares(), range(2, 600, 40), y=exact)
    assert_allclose(model.coef_, [1, 2], rtol=1e-12)
    assert model.noise_std_ < 1e-12  # The rounding of y.


def test_alpha_may_change_within_a_stream():
    model = stream(RidgeRegression(100.0), [], X[:300], y[:300], WEIGHTS[:300])
    assert_equals_batch(model.set_params(alpha=0.1).partial_fit(X[300:], y[300:], WEIGHTS[300:]))


@pytest.mark.parametrize(
    "change", [{"fit_intercept": False}, {"penalty": "auto"}, {"alpha": 1.0}], ids=str
)
def test_changes_that_a_summary_cannot_follow_are_refused(change):
    model = BasisRegressor(PolynomialBasis(), alpha=0, penalty="identity").fit(X, y)
    with pytest.raises(ValueError, match="Call fit"):
        model.set_params(**change).partial_fit(X, y)


def test_refused_and_weightless_batches_change_nothing():
    model = RidgeRegression().partial_fit(X, y)
    before = model.predict(NEW)
    model.partial_fit(X, -y, np.zeros(600))
    for inputs, message in [
        ((X, X), "2 output"),
        ((X[:, :1], y), "expecting 2 features"),
        ((np.vstack([X[1:], [[0, np.nan]]]), y), "NaN"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.partial_fit(*inputs)
    with pytest.raises(ValueError, match=r"'loo'.*'evidence'"):
        model.set_params(alpha="loo").partial_fit(X, y)
    assert_array_equal(model.predict(NEW), before)
