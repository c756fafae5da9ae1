"""What holds for every basis: gradients, precisions, devices and invariances."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import array_api_strict as xp
import numpy as np
import pytest
import sklearn
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.preprocessing import SplineTransformer

from basisfit import BasisRegressor
from basisfit.basis import (
    CategoricalBasis,
    GaussianBasis,
    PeriodicBasis,
    PolynomialBasis,
    ProjectionBasis,
    RadialBasis,
    SigmoidBasis,
    Term,
)
from basisfit.basis._kernels import KERNELS

X, QUERY = np.split(np.random.default_rng(0).uniform(-1, 2, size=(70, 3)), [60])
y = np.sin(2 * X[:, 0]) * X[:, 1] + X[:, 2] ** 2 + 0.1 * np.random.default_rng(1).normal(size=60)

AUTOMATIC = {
    **{c: RadialBasis(8, centers=c) for c in ("kmeans", "random", "grid", "data")},
    "local scale": RadialBasis(8, scale="local"),
    "data covariance": GaussianBasis(8, covariance="data"),
    "local covariance": GaussianBasis(8, covariance="local", normalize=True),
    "tail": RadialBasis(8, degree=2, include_bias=True),
    "projection": ProjectionBasis(n_centers=12),
    "normalized projection": ProjectionBasis(n_centers=12, normalize=True, scale="local"),
    "sigmoid": SigmoidBasis(4, include_bias=True),
    "normalized sigmoid": SigmoidBasis(4, centers="grid", normalize=True),
    "legendre": PolynomialBasis(3, family="legendre"),
    "chebyshev": PolynomialBasis(4, family="chebyshev", interactions=False),
}
FACTOR = PeriodicBasis(4, n_harmonics=1, columns=2)
BASES = {
    **AUTOMATIC,
    **{k: RadialBasis(8, kernel=k) for k in KERNELS},
    **{
        f"normalized {name}": RadialBasis(8, kernel=name, normalize=True)
        for name, kernel in KERNELS.items()
        if not kernel.grows
    },
    "callable": RadialBasis(8, kernel=lambda r: 1 / (1 + r**3)),
    "one feature": RadialBasis(5, kernel="cubic", columns=1),
    "power": PolynomialBasis(3, include_bias=True),
    "line": PolynomialBasis(1, columns=[2, 0]),
    "periodic": PeriodicBasis([3, 4, 5], n_harmonics=2),
    "term": Term(SplineTransformer(n_knots=3), columns=[1, 0]),
    "sum": PolynomialBasis(2, columns=[1, 0]) + RadialBasis(5, columns=[2, 1]) + FACTOR,
    "triple product": PolynomialBasis(2, columns=0) * SigmoidBasis(2, columns=[0, 1]) * FACTOR,
    "nested product": (PolynomialBasis(2) + FACTOR * SigmoidBasis(2, normalize=True)) * FACTOR,
    "radial product": RadialBasis(4, degree=1) * RadialBasis(3, normalize=True),
    "term product": Term(SplineTransformer(n_knots=2), columns=0) * PolynomialBasis(1),
}


def each(bases):
    return pytest.mark.parametrize("basis", bases.values(), ids=bases)


def check_gradient(model):
    steps = 1e-6 * np.eye(3)[:, None]
    rises = model.predict((QUERY + steps).reshape(-1, 3)) - model.predict(
        (QUERY - steps).reshape(-1, 3)
    )
    # Central differences err by about 1e-16 / step times the size of the terms that are summed.
    assert_allclose(model.predict_gradient(QUERY), rises.reshape(3, -1).T / 2e-6, 1e-6, 1e-6)


@each(BASES)
def test_gradient_equals_finite_differences(basis):
    check_gradient(BasisRegressor(basis, alpha=0.01).fit(X, y))


@pytest.mark.parametrize("penalty", ["auto", "identity"])
def test_gradient_of_powers_without_a_constant(penalty):
    model = BasisRegressor(PolynomialBasis(3), alpha=0.01, penalty=penalty, fit_intercept=False)
    check_gradient(model.fit(X, y))


@pytest.mark.parametrize("kernel", KERNELS)
def test_gradient_is_finite_on_centers_and_far_away(kernel):
    model = BasisRegressor(RadialBasis(8, centers="random", kernel=kernel), alpha=0.01).fit(X, y)
    far = 1e9 if KERNELS[kernel].grows else 1e200
    assert np.isfinite(model.predict_gradient(np.vstack([X, far * QUERY]))).all()


@each(BASES)
def test_float32_gives_float32(basis):
    basis, query = clone(basis).fit(X), QUERY.astype(np.float32)
    Phi = basis.transform(query)
    assert Phi.dtype == np.float32
    # Float32 arithmetic is used only where it errs by less than 1e-5.
    assert_allclose(Phi, basis.transform(query.astype(float)), rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@each({**BASES, "labels": CategoricalBasis([0, 2])})
def test_arrays_stay_on_their_device(basis, dtype):
    device, rows = xp.Device("device1"), X[:20].astype(dtype)
    expected = clone(basis).fit_transform(rows)
    with sklearn.config_context(array_api_dispatch=True):
        Phi = clone(basis).fit_transform(xp.asarray(rows, device=device))
    assert Phi.device == device
    Phi = np.asarray(Phi.to_device(xp.Device("CPU_DEVICE")))
    tolerance = 1e-12 if dtype == np.float64 else 1e-5
    assert_allclose(Phi, expected, rtol=tolerance, atol=tolerance, strict=True)


@each({**BASES, "labels": CategoricalBasis([0, 2])})
def test_error_bars_stay_on_their_device(basis):
    model, device = BasisRegressor(basis, alpha=0.01).fit(X, y), xp.Device("device1")
    with sklearn.config_context(array_api_dispatch=True):
        std = model.predict(xp.asarray(9 * QUERY, device=device), return_std=True)[1]
    assert std.device == device
    std = np.asarray(std.to_device(xp.Device("CPU_DEVICE")))
    assert_allclose(std, model.predict(9 * QUERY, return_std=True)[1])


@each({name: basis for name, basis in BASES.items() if name != "callable"})
def test_pickle_and_single_rows_give_the_same_values(basis):
    basis = clone(basis).fit(X)
    stored = pickle.loads(pickle.dumps(basis))
    singly = np.vstack([stored.transform(row[None]) for row in QUERY[:3]])
    assert_allclose(singly, basis.transform(QUERY)[:3], rtol=1e-12, atol=1e-12)


@pytest.mark.parametrize("name", ["matern12", "local covariance", "sigmoid", "term", "sum"])
def test_blocks_and_threads_equal_the_whole(name):
    basis = clone(BASES[name]).fit(X)
    tall, expected = np.tile(QUERY, (1300, 1)), np.tile(basis.transform(QUERY), (1300, 1))
    with ThreadPoolExecutor(2) as pool:
        for Phi in pool.map(basis.transform, [tall, tall]):
            assert_allclose(Phi, expected, rtol=1e-12, atol=1e-12)


few = settings(max_examples=4, deadline=None, derandomize=True)
seeds = st.integers(0, 2**32 - 1)


def draw(seed):
    """Return rows that are scattered or, for odd seeds, on a lattice with many ties."""
    rng = np.random.default_rng(seed)
    return rng, rng.integers(5, size=(50, 3)) * 0.5 if seed % 2 else rng.normal(size=(50, 3))


@each(AUTOMATIC)
@few
@given(seed=seeds)
def test_units_and_shifts_change_nothing(basis, seed):
    rng, rows = draw(seed)
    moved = (rows + rng.choice([0, -1e6, 1e6], 3)) * rng.choice([1e-6, 1, 1e6], 3)
    # A shift of 1e6 rounds the rows by 1e-10, which narrow units amplify.
    assert_allclose(clone(basis).fit_transform(moved), clone(basis).fit_transform(rows), atol=1e-7)


@each(AUTOMATIC)
@few
@given(seed=seeds)
def test_weights_equal_repeats_in_any_order(basis, seed):
    rng, rows = draw(seed)
    counts = rng.integers(4, size=50)
    repeated = clone(basis).fit(rng.permutation(np.repeat(rows, counts, axis=0)))
    rows[counts == 0] = 1e12
    weighted = clone(basis).fit(rows, sample_weight=counts * rng.choice([1e-4, 1, 1e4]))
    # Only the rounding of the weights differs.
    assert_allclose(weighted.transform(QUERY), repeated.transform(QUERY), atol=1e-10)


@each(AUTOMATIC)
def test_nearly_equal_weights_give_nearly_equal_functions(basis):
    weights = np.full(60, 4.0)
    nudged = weights + 0.001 * (np.arange(60) % 2)
    first, second = (clone(basis).fit(X, sample_weight=w).transform(X) for w in (weights, nudged))
    assert_allclose(first, second, atol=0.0025)  # Ten times the weights' relative change.


@pytest.mark.parametrize("constant", [[5.0], [0.1, 0.1 + 1e-17]], ids=["exact", "rounded"])
@each(AUTOMATIC)
def test_a_constant_column_has_no_effect(basis, constant):
    basis = clone(basis).fit(np.column_stack([X, np.resize(constant, 60)]))
    usual, other = (basis.transform(np.column_stack([QUERY, [v] * 10])) for v in (constant[0], 7))
    assert np.isfinite(usual).all()
    assert_allclose(other, usual, rtol=1e-12, atol=1e-12)


@each(AUTOMATIC)
def test_one_row_gives_constant_functions(basis):
    Phi = clone(basis).fit(X[:1]).transform(QUERY)
    assert np.isfinite(Phi).all()
    assert_array_equal(Phi, np.tile(Phi[0], (10, 1)))
