"""LeastSquares and RidgeRegression against closed forms, mpmath and brute force."""

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.linalg import null_space
from scipy.optimize import minimize_scalar
from sklearn.linear_model import Ridge

from basisfit.linear import LeastSquares, RidgeRegression, _layer

# The dense formulas below invert matrices with condition numbers up to about 1e5.
TOL = {"rtol": 1e-8, "atol": 1e-10}
SHAPES = {"tall": (60, 6), "square": (13, 12), "wide": (25, 40)}


def problem(n, d, seed=0):
    rng = np.random.default_rng(seed)
    X, weights = rng.normal(size=(n, d)) + 1, rng.uniform(0.3, 3, n)
    X[:, :3] *= 3
    y = 2 + X[:, :3] @ [1.0, -0.5, 0.3] + 2 * rng.normal(size=n) / np.sqrt(weights)
    return X, y, weights


class Bayes:
    """Bayesian regression by the book, with a flat prior on the intercept."""

    def __init__(self, X, y, weights, alpha, has_intercept=True, noise=None):
        n, k = len(X), int(has_intercept)
        A = np.column_stack([np.ones((n, k)), X])
        inverse = np.linalg.inv(A.T * weights @ A + np.diag([0] * k + [alpha] * X.shape[1]))
        self.theta = inverse @ (A.T * weights) @ y
        self.dof = np.trace(inverse @ (A.T * weights) @ A)
        self.squares = weights @ (y - A @ self.theta) ** 2
        self.noise = noise or np.sqrt(self.squares / (n - self.dof))
        self.covariance = self.noise**2 * inverse
        self.gcv = self.squares / (n - self.dof) ** 2
        if alpha:
            # The density of y's contrasts, which a flat prior on the intercept amounts to.
            Z = null_space(np.ones((1, n))) if k else np.eye(n)
            C, z = Z.T @ (np.diag(1 / weights) + X @ X.T / alpha) @ Z, Z.T @ y
            variance = noise**2 if noise else z @ np.linalg.solve(C, z) / len(z)
            self.evidence = stats.multivariate_normal(cov=variance * C).logpdf(z)
            self.evidence -= k * np.log(n) / 2


def refit_errors(X, y, weights, alpha):
    A, total = np.column_stack([np.ones(len(X)), X]), 0.0
    for i in range(len(X)):
        kept = weights * (np.arange(len(X)) != i)
        system = A.T * kept @ A + np.diag([0] + [alpha] * X.shape[1])
        total += weights[i] * (y[i] - A[i] @ np.linalg.solve(system, A.T * kept @ y)) ** 2
    return total


@pytest.fixture(params=["as chosen", "by QR"])
def route(request, monkeypatch):
    if request.param == "by QR":
        monkeypatch.setattr(_layer.SummaryLayer, "_gram_suffices", lambda self: False)


@pytest.mark.usefixtures("route")
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("has_intercept", [True, False])
@pytest.mark.parametrize("noise", [None, 1.5])
@pytest.mark.parametrize("alpha", [2.0, "evidence"])
def test_posterior_matches_closed_form(shape, has_intercept, noise, alpha):
    X, y, weights = problem(*SHAPES[shape])
    model = RidgeRegression(alpha, noise_std=noise or "auto", fit_intercept=has_intercept)
    model.fit(X, y, weights)
    exact = Bayes(X, y, weights, model.alpha_, has_intercept, noise)
    first = 1 - has_intercept
    assert_allclose(np.append(model.intercept_, model.coef_)[first:], exact.theta, **TOL)
    assert_allclose(model.coef_covariance_, exact.covariance, **TOL)
    stds = np.append(model.intercept_std_, model.coef_std_)[first:]
    assert_allclose(stds**2, exact.covariance.diagonal(), **TOL)
    found = model.effective_dof_, model.noise_std_, model.log_evidence_
    assert_allclose(found, (exact.dof, exact.noise, exact.evidence), **TOL)

    new = problem(5, X.shape[1], seed=1)[0]
    A = np.column_stack([np.ones(5), new])[:, first:]
    mean, std = model.predict(new, return_std=True)
    assert_allclose(mean, A @ exact.theta, **TOL)
    variance = np.diag(A @ exact.covariance @ A.T) + exact.noise**2 / weights.mean()
    assert_allclose(std**2, variance, **TOL)


@pytest.mark.parametrize("shape", [(40, 6), (30, 20)])
@pytest.mark.parametrize("rule", ["evidence", "gcv", "loo"])
@pytest.mark.usefixtures("route")
def test_chosen_alpha_is_the_global_optimum(shape, rule):
    X, y, weights = problem(*shape)

    def loss(log):
        if rule == "loo":
            return np.log(refit_errors(X, y, weights, np.exp(log)))
        exact = Bayes(X, y, weights, np.exp(log))
        return np.log(exact.gcv) if rule == "gcv" else -exact.evidence

    start = min(np.arange(-6.0, 12.0), key=loss)
    best = minimize_scalar(loss, bounds=(start - 1, start + 1), options={"xatol": 1e-7})
    # A smooth minimum is found to about the root of the loss's precision.
    assert_allclose(RidgeRegression(rule).fit(X, y, weights).alpha_, np.exp(best.x), rtol=1e-4)


@pytest.mark.parametrize("width", [0.15, 0.3, 1.0])
@pytest.mark.parametrize("n_basis", [12, 40])
def test_faint_directions_do_not_disturb_the_evidence(n_basis, width):
    x, noise = np.random.default_rng(0).random((2, 100))
    X = np.exp(-(((x[:, None] - np.linspace(0, 1, n_basis)) / width) ** 2) / 2)
    y = np.sin(2 * x) + noise
    model = RidgeRegression().fit(X, y)
    exact = Bayes(X, y, np.ones(100), model.alpha_)
    assert_allclose((model.noise_std_, model.log_evidence_), (exact.noise, exact.evidence), **TOL)


def test_leave_one_out_with_more_columns_than_rows():
    X, y, weights = problem(20, 30)
    alpha = RidgeRegression("loo").fit(X, y, weights).alpha_
    others = [refit_errors(X, y, weights, a) for a in np.geomspace(1e-3, 1e6, 40)]
    assert refit_errors(X, y, weights, alpha) <= min(others) * (1 + 1e-9)


@pytest.mark.parametrize("n_basis", [12, 40], ids=["tall", "wide"])
@pytest.mark.parametrize("alpha", [1.0, 1e-6, 1e-12])
def test_collinear_columns_match_high_precision(n_basis, alpha):
    x = np.linspace(0, 1, 25)
    X, y = np.exp(-((x[:, None] - np.linspace(0, 1, n_basis)) ** 2)), np.sin(6 * x)
    with mpmath.workdps(50):
        A, b = mpmath.matrix(X.tolist()), mpmath.matrix(y.tolist())
        exact = mpmath.lu_solve(A.T * A + alpha * mpmath.eye(n_basis), A.T * b)
    expected = np.array([float(w) for w in exact])
    coef = RidgeRegression(alpha, fit_intercept=False).fit(X, y).coef_
    # A Gram is used up to a condition number of 1e9, which leaves 1e9 eps. Alone, it would
    # leave two digits at the least alpha.
    assert np.linalg.norm(coef - expected) <= 2e-7 * np.linalg.norm(expected)


@pytest.mark.parametrize("shape", SHAPES)
def test_numeric_alpha_is_on_the_scale_of_ridge(shape):
    X, y, weights = problem(*SHAPES[shape])
    ours, theirs = (cls(3.0).fit(X, y, weights) for cls in (RidgeRegression, Ridge))
    assert_allclose(ours.coef_, theirs.coef_, **TOL)


@pytest.mark.parametrize("n", [40, 4000], ids=["QR", "Gram"])
def test_least_squares_intervals_are_students(n):
    X, y, _ = problem(n, 6)
    model, exact = LeastSquares().fit(X, y), Bayes(X, y, np.ones(n), 0.0)
    assert_allclose(model.coef_covariance_, exact.covariance, **TOL)
    assert_allclose(model.effective_dof_, 7)
    assert np.isnan(model.log_evidence_)
    A = np.column_stack([np.ones(4), X[:4]])
    for kind, extra in ("mean", 0), ("prediction", exact.noise**2):
        std = np.sqrt(np.diag(A @ exact.covariance @ A.T) + extra)
        expected = stats.t.interval(0.8, n - 7, A @ exact.theta, std)
        assert_allclose(model.predict_interval(X[:4], 0.8, kind), expected, **TOL)


def test_known_noise_gives_normal_intervals():
    X, y, _ = problem(10, 3)
    model = LeastSquares(noise_std=2).fit(X, y)
    expected = stats.norm.interval(0.9, *model.predict(X, return_std=True))
    assert_allclose(model.predict_interval(X), expected, **TOL)


@pytest.mark.parametrize("shape", ["tall", "wide"])
def test_draws_have_the_posterior_covariance(shape):
    X, y, weights = problem(*SHAPES[shape])
    new = problem(4, X.shape[1], seed=1)[0]
    model = RidgeRegression(2.0).fit(X, y, weights)
    draws, A = model.sample_y(new, 40_000), np.column_stack([np.ones(4), new])
    expected = A @ Bayes(X, y, weights, 2.0).covariance @ A.T
    stds = np.sqrt(expected.diagonal())
    # Four standard errors of a mean and of a covariance of 40,000 draws.
    assert np.all(np.abs(draws.mean(axis=1) - model.predict(new)) < 0.02 * stds)
    assert np.all(np.abs(np.cov(draws) - expected) < 0.03 * np.outer(stds, stds))
    assert np.array_equal(draws, model.sample_y(new, 40_000))


@pytest.mark.parametrize("has_intercept", [True, False])
@pytest.mark.parametrize("n", [5, 30, 3000])
def test_lost_rank_gives_the_least_norm(n, has_intercept):
    X, y, _ = problem(n, 6)
    X = np.column_stack([X, 3 * X[:, 0], X[:, 1] - X[:, 2], np.zeros(n)])
    model = LeastSquares(fit_intercept=has_intercept).fit(X, y)
    centered = X - X.mean(axis=0) * has_intercept
    assert_allclose(model.coef_, np.linalg.pinv(centered, 1e-12) @ y, **TOL)
    assert model.effective_dof_ == min(n, 6 + has_intercept)


@pytest.mark.parametrize("n", [30, 30_000])
@pytest.mark.parametrize("model", [LeastSquares(), RidgeRegression(1e-30)], ids=repr)
def test_rank_does_not_depend_on_units(model, n):
    X, y, _ = problem(n, 3)
    units = np.array([1e-8, 1.0, 1e8])
    expected = Bayes(X, y, np.ones(n), 0.0).theta[1:]
    assert_allclose(model.fit(X * units, y).coef_ * units, expected, **TOL)


def test_one_row_updates_a_stated_prior():
    model = RidgeRegression(2 / 25, noise_std=0.2, fit_intercept=False).fit([[1, 0.5]], [0.3])
    covariance = np.linalg.inv(2 * np.eye(2) + 25 * np.outer([1, 0.5], [1, 0.5]))
    assert_allclose(model.coef_covariance_, covariance, **TOL)
    assert_allclose(model.coef_, 25 * covariance @ [0.3, 0.15], **TOL)


@pytest.mark.parametrize("model", [LeastSquares(), RidgeRegression(), RidgeRegression(1)], ids=repr)
def test_one_row_predicts_itself_and_has_no_noise_estimate(model):
    model.fit([[1.0, 2.0]], [3.0])
    assert_allclose(model.predict([[5.0, 1.0]]), [3.0])
    assert np.isnan(model.noise_std_)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("alpha", [0, 2.0, "evidence", "gcv", "loo"])
def test_outputs_are_fitted_as_if_alone(shape, alpha):
    X, y, weights = problem(*SHAPES[shape])
    Y = np.column_stack([y, 1e6 * (X[:, 0] + np.sin(50 * y))])
    both = RidgeRegression(alpha).fit(X, Y, weights)
    for k in range(2):
        alone = RidgeRegression(alpha).fit(X, Y[:, k], weights)
        for name in "coef_", "intercept_", "alpha_", "noise_std_", "log_evidence_", "coef_std_":
            # A chosen alpha is repeatable to about the root of the loss's precision.
            assert_allclose(getattr(both, name)[k], getattr(alone, name), rtol=1e-6)


def test_noise_is_not_interpolated_by_many_columns():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(60, 300)), rng.normal(size=60)
    for rule in "evidence", "gcv":
        model = RidgeRegression(rule).fit(X, y)
        assert model.effective_dof_ < 20
        assert 0.7 < model.noise_std_ < 1.3  # Three standard errors on 60 rows.


def test_chance_ties_all_count():
    rng = np.random.default_rng(0)
    X = rng.integers(5, size=(10_000, 1))
    y = 1.0 * (rng.random(10_000) < 0.3 + 0.1 * X[:, 0])
    assert_allclose(LeastSquares().fit(X, y).coef_std_, stats.linregress(X[:, 0], y).stderr)


@pytest.mark.parametrize("alpha", [1e-14, "evidence"])
def test_a_gram_alone_serves_where_qr_would_be_too_large(alpha, monkeypatch):
    monkeypatch.setattr(_layer, "MAX_QR_COLUMNS", 10)
    x = np.linspace(0, 1, 300)
    X, y = np.exp(-30 * (x[:, None] - np.linspace(0, 1, 60)) ** 2), np.sin(6 * x)
    # A Gram's rounding hides as much as a penalty of about that size would.
    limit = Ridge(60 * np.finfo(float).eps * np.linalg.norm(X, 2) ** 2, solver="svd")
    ours, theirs = (m.fit(X, y).predict(X) - y for m in (RidgeRegression(alpha), limit))
    assert np.linalg.norm(ours) <= np.linalg.norm(theirs)


def test_overflow_is_refused():
    X, y, _ = problem(50, 3)
    for model in LeastSquares(), RidgeRegression():
        with pytest.raises(ValueError, match="smaller units"):
            model.fit(X * 1e200, y)
