"""Linear weights on a given design matrix."""

from basisfit.linear._estimators import LeastSquares, RidgeRegression

__all__ = ["LeastSquares", "RidgeRegression"]
