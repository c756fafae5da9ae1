"""Regression on basis functions: ``y = w₀ + wᵀφ(x)``."""

from basisfit import basis, linear, plot
from basisfit.regressors._basis_regressor import BasisRegressor
from basisfit.regressors._network import RBFNetworkRegressor
from basisfit.regressors._rbf import RBFRegressor

__version__ = "0.1.0"

__all__ = ["BasisRegressor", "RBFNetworkRegressor", "RBFRegressor", "basis", "linear", "plot"]
