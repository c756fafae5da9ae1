"""The kernel penalty against KernelRidge, RBFInterpolator and Gaussian process formulas."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.interpolate import RBFInterpolator
from scipy.optimize import minimize_scalar
from sklearn.gaussian_process.kernels import Matern
from sklearn.kernel_ridge import KernelRidge

from basisfit import BasisRegressor
from basisfit.basis import RadialBasis

DEGREES = {
    "gaussian": 0,
    "inverse_quadratic": 0,
    "inverse_multiquadric": 0,
    "multiquadric": 0,
    "linear": 0,
    "cubic": 1,
    "thin_plate_spline": 1,
    "quintic": 2,
}
KERNEL = Matern(0.5, nu=1.5)
# Both sides solve systems with condition numbers up to about 1e7.
TOL = {"rtol": 1e-8, "atol": 1e-8}
rng = np.random.default_rng(0)
X, NEW, WEIGHTS = rng.random((30, 2)), rng.random((8, 2)), rng.uniform(0.5, 2, 30)
y = np.sin(4 * X[:, 0]) + X[:, 1] + 0.2 * rng.normal(size=30)
# Given as an array in another order, the same centers are solved from a summary.
ROUTES = pytest.mark.parametrize("centers", ["data", X[::-1]], ids=["kriging", "summary"])


def matern(centers, **options):
    return BasisRegressor(RadialBasis(centers=centers, kernel="matern32", scale=0.5), **options)


def process(X, y, weights, alpha, noise, new):
    """Return the mean and covariance of a Gaussian process with an unknown constant."""
    ones = np.ones((len(X), 1))
    system = np.block([[KERNEL(X) + np.diag(alpha / weights), ones], [ones.T, np.zeros((1, 1))]])
    k = np.vstack([KERNEL(X, new), np.ones(len(new))])
    solved = np.linalg.solve(system, k)
    return y @ solved[:-1], noise**2 / alpha * (KERNEL(new) - k.T @ solved)


@ROUTES
def test_equals_kernel_ridge(centers):
    basis = RadialBasis(centers=centers, scale=0.2)
    ours = BasisRegressor(basis, alpha=0.1, penalty="kernel", fit_intercept=False)
    theirs = KernelRidge(alpha=0.1, kernel="rbf", gamma=0.5 / 0.2**2)
    assert_allclose(*(m.fit(X, y, WEIGHTS).predict(NEW) for m in (ours, theirs)), **TOL)


@ROUTES
@pytest.mark.parametrize("kernel", DEGREES)
@pytest.mark.parametrize("extra", [0, 1])
@pytest.mark.parametrize("smoothing", [0, 0.05])
def test_equals_rbf_interpolator(centers, kernel, extra, smoothing):
    degree, epsilon = DEGREES[kernel] + extra, 1 / 0.15 / (2**0.5 if kernel == "gaussian" else 1)
    basis = RadialBasis(centers=centers, kernel=kernel, scale=0.15, degree=degree if extra else 0)
    model = BasisRegressor(basis, **({"alpha": smoothing} if smoothing else {"noise_std": 0}))
    expected = RBFInterpolator(X, y, None, smoothing, kernel, epsilon, degree)(NEW)
    assert_allclose(model.fit(X, y).predict(NEW), expected, **TOL)
    assert_allclose(model.basis_.transform(NEW) @ model.coef_ + model.intercept_, expected, **TOL)


@ROUTES
@pytest.mark.parametrize("alpha", [0.05, "evidence"])
def test_bands_are_those_of_the_process(centers, alpha):
    model = matern(centers, alpha=alpha).fit(X, y, WEIGHTS)
    new = np.vstack([NEW, [[9.0, 9.0]]])
    mean, covariance = process(X, y, WEIGHTS, model.alpha_, model.noise_std_, new)
    std = np.sqrt(covariance.diagonal() + model.noise_std_**2 / WEIGHTS.mean())
    assert_allclose(model.predict(new, return_std=True), (mean, std), **TOL)
    sizes = np.sqrt(np.outer(covariance.diagonal(), covariance.diagonal()))
    # Four standard errors of a covariance of 40,000 draws.
    assert np.all(np.abs(np.cov(model.sample_y(new, 40_000)) - covariance) < 0.03 * sizes)


@ROUTES
@pytest.mark.parametrize("alpha", [0.05, "evidence"])
def test_evidence_is_the_density_of_y(centers, alpha):
    model = matern(centers, alpha=alpha, noise_std=0.2, fit_intercept=False).fit(X, y, WEIGHTS)

    def loss(log):
        covariance = 0.04 * (KERNEL(X) / np.exp(log) + np.diag(1 / WEIGHTS))
        return -stats.multivariate_normal(cov=covariance).logpdf(y)

    assert_allclose(model.log_evidence_, -loss(np.log(model.alpha_)), **TOL)
    if alpha == "evidence":
        assert_allclose(model.log_evidence_, -minimize_scalar(loss, (-5, 0)).fun, **TOL)


@pytest.mark.parametrize("kernel", ["matern32", "cubic", "linear"])
@pytest.mark.parametrize("alpha", [0.05, "evidence", "gcv", "loo"])
@pytest.mark.parametrize("has_intercept", [True, False])
def test_routes_agree_with_repeated_points(kernel, alpha, has_intercept):
    rows = np.r_[:30, :8]
    targets = y[rows] + 0.3 * np.r_[np.zeros(33), 1, -1, 1, -1, 1]
    a, b = (
        BasisRegressor(
            RadialBasis(centers=centers, kernel=kernel, scale=0.5),
            alpha=alpha,
            fit_intercept=has_intercept,
        ).fit(X[rows], targets, WEIGHTS[rows])
        for centers in ("data", X[::-1])
    )
    # A chosen alpha is repeatable to about the root of the loss's precision.
    for name in "alpha_", "noise_std_", "effective_dof_", "log_evidence_", "intercept_std_":
        assert_allclose(getattr(a, name), getattr(b, name), rtol=1e-6, err_msg=name)
    assert_allclose(a.predict(NEW), b.predict(NEW), rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("alpha", [0.05, "evidence"])
def test_coefficient_covariance(alpha):
    model = matern("data", alpha=alpha).fit(X, y, WEIGHTS)
    A = np.column_stack([np.ones(30), model.basis_.transform(X)])
    precision = A.T * WEIGHTS @ A
    precision[1:, 1:] += model.alpha_ * KERNEL(model.basis_.centers_)
    expected = model.noise_std_**2 * np.linalg.inv(precision)
    assert_allclose(model.coef_covariance_, expected, atol=1e-8 * expected.max())


@pytest.mark.parametrize("kernel", ["matern32", "cubic", "thin_plate_spline"])
def test_interpolation_meets_the_mean_of_repeats_with_vanishing_bands(kernel):
    basis = RadialBasis(centers="data", kernel=kernel, scale=0.5)
    model = BasisRegressor(basis, noise_std=0).fit(np.vstack([X, X[:1]]), np.append(y, y[0] + 1))
    mean, std = model.predict(X, return_std=True)
    assert_allclose(mean, y + 0.5 * (np.arange(30) == 0), **TOL)
    # A variance that cancels to 1e-14 leaves a standard deviation of 1e-7.
    assert std.max() < 1e-5 < 1e-3 < model.predict(NEW, return_std=True)[1].min()
    assert_allclose(model.sample_y(X, 2), np.column_stack([mean, mean]), atol=1e-4)


@pytest.mark.parametrize("n", [3, 4, 5, 6, 7, 8])
@pytest.mark.parametrize("penalty", ["identity", "kernel"])
def test_draws_of_an_interpolant_pass_through_the_rows(n, penalty):
    model = BasisRegressor(RadialBasis(centers=X[:12]), noise_std=0, penalty=penalty)
    draws = model.fit(X[:n], y[:n]).sample_y(np.vstack([X[:n], NEW]), 50)
    assert_allclose(draws[:n].T, [y[:n]] * 50, atol=1e-5)  # The root of a variance's rounding.
    assert draws[n:].std(axis=1).min() > 1e-3


@pytest.mark.parametrize("options", [{}, {"noise_std": 0}, {"alpha": 1.0}, {"alpha": "loo"}])
@pytest.mark.parametrize("kernel", ["gaussian", "cubic"])
@pytest.mark.parametrize("n", [1, 2, 3])
def test_very_few_rows(n, kernel, options):
    basis = RadialBasis(centers="data", kernel=kernel)
    fitted = BasisRegressor(basis, **options).fit(X[:n], y[:n]).predict(X[:n])
    assert np.all(np.abs(fitted - y[:n]) <= np.ptp(y[:n]) + 1e-12)
