"""Regression on basis functions: ``y = w₀ + wᵀφ(x)``."""

from basisfit import basis, linear
from basisfit.regressors._basis_regressor import BasisRegressor

__version__ = "0.1.0"

__all__ = ["BasisRegressor", "basis", "linear"]
