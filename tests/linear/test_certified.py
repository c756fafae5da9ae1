"""Least squares against NIST's certified values and NumPy's polynomial fit."""

import re
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from basisfit import BasisRegressor
from basisfit.basis import PolynomialBasis

NIST = Path(__file__).parents[1] / "data" / "nist"
# The degree, and about a digit less than a centered QR in orthogonal polynomials attains.
SETS = {
    "Norris": (1, 12),
    "Pontius": (2, 12),
    "NoInt1": (1, 14),
    "NoInt2": (1, 14),
    "Filip": (10, 12),
    "Longley": (1, 12),
    "Wampler1": (5, 8.5),
    "Wampler2": (5, 12),
    "Wampler3": (5, 8.5),
    "Wampler4": (5, 8.5),
    "Wampler5": (5, 7),
}


def certified(name):
    text = (NIST / f"{name}.dat").read_text()
    values, stds = np.array(re.findall(r"^\s+B\d+\s+(\S+)\s+(\S+)\s*$", text, re.M), float).T
    noise = float(re.search(r"Residual\s+Standard Deviation\s+(\S+)", text)[1])
    data = np.loadtxt(text.splitlines()[60:])
    return data[:, 1:], data[:, 0], values, stds, noise


@pytest.mark.parametrize("name", SETS)
def test_nist(name):
    (X, y, values, stds, noise), (degree, digits) = certified(name), SETS[name]
    has_intercept = not name.startswith("NoInt")
    model = BasisRegressor(PolynomialBasis(degree), alpha=0, fit_intercept=has_intercept).fit(X, y)
    first = 1 - has_intercept
    assert_allclose(np.append(model.intercept_, model.coef_)[first:], values, rtol=10.0**-digits)
    found = np.append(model.intercept_std_, model.coef_std_)[first:]
    if noise:
        assert_allclose(found, stds, rtol=1e-6)
        assert_allclose(model.noise_std_, noise, rtol=1e-6)
    else:  # Certified as 0: what is left is rounding, below the digits required of the weights.
        assert np.all(found < 10.0**-digits * np.abs(values))
        assert model.noise_std_ < 1e-14 * np.abs(y).max()


@pytest.mark.parametrize("is_known", [True, False])
def test_measurement_errors_match_polyfit(is_known):
    rng = np.random.default_rng(0)
    x, sigma = np.linspace(1, 5, 30), rng.uniform(0.1, 2, 30)
    y = x**3 - 2 * x + sigma * rng.normal(size=30)
    coef, covariance = np.polyfit(x, y, 3, w=1 / sigma, cov="unscaled" if is_known else True)
    model = BasisRegressor(PolynomialBasis(3), alpha=0, noise_std=1 if is_known else "auto")
    model.fit(x[:, None], y, sample_weight=sigma**-2)
    # polyfit inverts a Gram whose condition number is about 1e6.
    assert_allclose(np.append(model.intercept_, model.coef_), coef[::-1], rtol=1e-9)
    assert_allclose(model.coef_covariance_, covariance[::-1, ::-1], rtol=1e-9)


@pytest.mark.parametrize("degree", [3, 10])
def test_powers_of_years_keep_their_digits(degree):
    x = np.arange(1990.0, 2021.0)
    y = (x - 2000) ** 3 - 4 * (x - 2000)
    model = BasisRegressor(PolynomialBasis(degree), alpha=0).fit(x[:, None], y)
    assert np.abs(model.predict(x[:, None]) - y).max() < 1e-9 * y.std()
    if degree == 3:
        assert_allclose(model.coef_, [1.2e7 - 4, -6000, 1], rtol=1e-12)
