"""What BasisRegressor fits, and the ways to read it."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import null_space
from scipy.optimize import minimize
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import SplineTransformer

from basisfit import BasisRegressor
from basisfit.basis import PolynomialBasis, RadialBasis, SigmoidBasis

BASES = {
    "polynomial": PolynomialBasis(3),
    "radial": RadialBasis(12),
    "normalized": RadialBasis(12, normalize=True),
    "cubic": RadialBasis(12, kernel="cubic"),
    "sigmoid": SigmoidBasis(5),
    "sum": RadialBasis(8, columns=0) + PolynomialBasis(2, columns=1),
    "product": RadialBasis(4, columns=0) * PolynomialBasis(2, columns=1, include_bias=True),
    "foreign": SplineTransformer(),
}
each_basis = pytest.mark.parametrize("basis", BASES.values(), ids=BASES)
# The oracles solve normal equations with condition numbers up to about 1e7.
TOL = {"rtol": 1e-8, "atol": 1e-8}
rng = np.random.default_rng(0)
X, NEW, WEIGHTS = rng.random((80, 2)), rng.random((7, 2)), rng.uniform(0.5, 2, 80)
y = np.sin(6 * X[:, 0]) + 2 * X[:, 1] ** 2 + 0.2 * rng.normal(size=80)


def test_no_basis_is_the_linear_model():
    assert_allclose(
        BasisRegressor(alpha=0).fit(X, y).coef_, LinearRegression().fit(X, y).coef_, **TOL
    )


@each_basis
@pytest.mark.parametrize("has_intercept", [True, False])
def test_identity_penalty_equals_a_ridge_pipeline(basis, has_intercept):
    ours = BasisRegressor(basis, alpha=0.3, penalty="identity", fit_intercept=has_intercept)
    theirs = make_pipeline(basis, Ridge(0.3, fit_intercept=has_intercept))
    assert_allclose(ours.fit(X, y).predict(NEW), theirs.fit(X, y).predict(NEW), **TOL)
    assert_allclose(ours.coef_, theirs[-1].coef_, **TOL)


@each_basis
@pytest.mark.parametrize("has_intercept", [True, False])
@pytest.mark.parametrize("alpha", [0, 0.1, "evidence"])
def test_coefficients_and_terms_add_up_to_the_prediction(basis, has_intercept, alpha):
    model = BasisRegressor(basis, alpha=alpha, fit_intercept=has_intercept)
    mean = model.fit(X, np.column_stack([y, X[:, 0] - y]), WEIGHTS).predict(NEW)
    assert_allclose(model.basis_.transform(NEW) @ model.coef_.T + model.intercept_, mean, **TOL)
    terms, stds = model.predict_terms(NEW, return_std=True)
    assert terms.shape == stds.shape == (7, 2, len(model.term_names_))
    assert_allclose(terms.sum(axis=2) + model.intercept_, mean, **TOL)
    dofs = sum(term.effective_dof for term in model.summary().terms)
    assert_allclose(dofs + has_intercept, model.effective_dof_, rtol=1e-6)


def test_least_squares_on_polynomials_has_the_textbook_covariance():
    model = BasisRegressor(PolynomialBasis(3), alpha=0).fit(X, y, WEIGHTS)
    A = np.column_stack([np.ones(80), model.basis_.transform(X)])
    expected = model.noise_std_**2 * np.linalg.inv(A.T * WEIGHTS @ A)
    assert_allclose(model.coef_covariance_, expected, **TOL)


def test_term_bands_are_those_of_the_centered_columns():
    basis = PolynomialBasis(3, columns=0, name="a") + PolynomialBasis(2, columns=1, name="b")
    model = BasisRegressor(basis).fit(X, y, WEIGHTS)
    Phi = model.basis_.transform(NEW) - np.average(model.basis_.transform(X), 0, WEIGHTS)
    stds, covariance = model.predict_terms(NEW, return_std=True)[1], model.coef_covariance_[1:, 1:]
    for std, own in zip(stds.T, (slice(3), slice(3, 5)), strict=True):
        assert_allclose(std**2, np.diag(Phi[:, own] @ covariance[own, own] @ Phi[:, own].T), **TOL)


def test_the_band_of_a_lone_term_leaves_out_its_level_on_every_route():
    a, b = (
        BasisRegressor(RadialBasis(centers=centers, kernel="matern32", scale=0.4), alpha=0.1)
        .fit(X, y, WEIGHTS)
        .predict_terms(NEW, return_std=True)
        for centers in ("data", X[::-1])
    )
    assert_allclose(a, b, **TOL)


def test_term_penalties_maximize_the_restricted_likelihood():
    basis = RadialBasis(8, columns=0, name="a") + RadialBasis(6, columns=1, name="b")
    model = BasisRegressor(basis, penalty="identity").fit(X, y)
    Z = null_space(np.ones((1, 80)))
    parts, z = np.split(Z.T @ model.basis_.transform(X), [8], axis=1), Z.T @ y

    def loss(logs):
        C = np.eye(79) + sum(P @ P.T / np.exp(log) for P, log in zip(parts, logs, strict=True))
        variance = z @ np.linalg.solve(C, z) / 79
        return (79 * np.log(2 * np.pi * np.e * variance) + np.linalg.slogdet(C)[1] + np.log(80)) / 2

    best = minimize(loss, [0, 0], method="Nelder-Mead", options={"xatol": 1e-5, "fatol": 1e-10})
    assert_allclose(model.term_alphas_, np.exp(best.x), rtol=1e-4)  # The simplex's own precision.
    assert_allclose(model.log_evidence_, -best.fun, **TOL)


def test_a_term_that_explains_nothing_is_switched_off():
    basis = RadialBasis(10, columns=0, name="signal") + RadialBasis(10, columns=1, name="noise")
    signal, noise = BasisRegressor(basis).fit(X, y - 2 * X[:, 1] ** 2).summary().terms
    assert noise.effective_dof < 2 < 4 < signal.effective_dof


def test_summary_prints_and_escapes():
    frame = pd.DataFrame(X, columns=["<b>x</b>", "z"])
    basis = RadialBasis(8, columns="<b>x</b>", name="curve") + PolynomialBasis(2, columns="z")
    model = BasisRegressor(basis).fit(frame, y)
    text, html = str(model.summary()), model.summary()._repr_html_()
    row = next(line for line in text.splitlines() if line.startswith("curve"))
    assert row.split()[:4] == ["curve", "<b>x</b>", "8", f"{model.term_alphas_[0]:.4g}"]
    assert f"{model.noise_std_:.4g}" in text
    assert "&lt;b&gt;x&lt;/b&gt;" in html
    assert "<b>" not in html


@pytest.mark.parametrize("shape", [(), (1,), (3,)])
@pytest.mark.parametrize("basis", [RadialBasis(5), RadialBasis(centers="data")], ids=repr)
def test_shapes_follow_y(basis, shape):
    Y = y if not shape else y[:, None] * np.arange(1, shape[0] + 1)
    model = BasisRegressor(basis).fit(X, Y)
    for values in *model.predict(NEW, return_std=True), *model.predict_interval(NEW):
        assert values.shape == (7, *shape)
    for name in "intercept_", "alpha_", "noise_std_", "effective_dof_", "log_evidence_":
        assert np.shape(getattr(model, name)) == shape
    assert model.coef_.shape == model.coef_std_.shape == (*shape, len(model.basis_.centers_))
    assert model.sample_y(NEW, 4).shape == (7, *shape, 4)
    assert model.predict_gradient(NEW).shape == (7, *shape, 2)


def test_intervals_cover_new_observations():
    rng = np.random.default_rng(1)
    x = rng.random((4500, 1))
    targets = np.sin(6 * x[:, 0]) + 0.3 * rng.normal(size=4500)
    lower, upper = BasisRegressor(RadialBasis()).fit(x[:500], targets[:500]).predict_interval(x)
    # Three standard errors, most of them from the noise estimate of 500 rows.
    assert abs(np.mean(((lower < targets) & (targets < upper))[500:]) - 0.9) < 0.035


def test_draws_on_many_rows_are_smooth_functions():
    x = np.linspace(0, 1, 1100)[:, None]
    model = BasisRegressor(PolynomialBasis(2)).fit(X[:, :1], y)
    draw = model.sample_y(x)[:, 0]
    assert_allclose(draw, np.polyval(np.polyfit(x[:, 0], draw, 2), x[:, 0]), **TOL)
    assert np.abs(draw - model.predict(x)).max() > 1e-3


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_drawn_weights_give_the_band_near_and_far(fit_intercept):
    rng = np.random.default_rng(0)
    rows, queries = rng.random((80, 2)), np.array([[0.5, 0.5], [0.1, 0.9], [9, 0.5], [-9, 9]])
    targets = np.column_stack([np.sin(5 * rows[:, 0]), 100 + rows[:, 1]])
    targets += rng.normal(size=(80, 2)) * [0.1, 3]
    basis = RadialBasis(6, normalize=True, columns=0) + SigmoidBasis(4, columns=1)
    model = BasisRegressor(basis, noise_std=0.5, fit_intercept=fit_intercept).fit(rows, targets)
    draws = model.sample_y(queries, 20_000)
    mean, std = model.predict(queries, return_std=True)
    std = np.sqrt(std**2 - 0.5**2)
    # 20,000 draws give the mean to 0.7% of the standard deviation, and that to 0.5% of itself.
    assert np.all(np.abs(draws.mean(axis=2) - mean) < 0.03 * std)
    assert_allclose(draws.std(axis=2), std, rtol=0.02)
