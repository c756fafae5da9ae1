"""Weights on a design matrix that the user already has."""

from basisfit._design import Identity
from basisfit._inputs.data import Data
from basisfit._inputs.selection import Selection
from basisfit.linear._base import check_settings, fit_model
from basisfit.linear._errors import CoefficientErrors
from basisfit.linear._model import Model
from basisfit.linear._posterior import Settings
from basisfit.linear._streaming import StreamingModel


class _OnColumns(StreamingModel, CoefficientErrors):
    def _fit(self, data: Data, settings: Settings) -> Model:
        return fit_model(Identity(Selection.of(data.sample.table)), data, settings)


class LeastSquares(_OnColumns):
    """Minimize ``Σ sᵢ (yᵢ − b − φᵢᵀw)²``: maximum likelihood.

    Where the columns lose rank, the result is the solution of least norm. Rank is judged with
    each column measured against its own rounding, so it does not depend on units.

    Parameters
    ----------
    noise_std : float or "auto", default="auto"
        The noise of a row of weight 1. ``"auto"`` is ``√(RSS / (n − rank))``. With 1, and weights
        1/σ², the standard errors are those of known measurement errors σ.
    fit_intercept : bool, default=True

    Examples
    --------
    >>> from basisfit.linear import LeastSquares
    >>> model = LeastSquares().fit([[0], [1], [2], [3]], [1.1, 2.9, 5.1, 6.9])
    >>> print(model.coef_.round(2), model.coef_std_.round(2))
    [1.96] [0.06]
    """

    def __init__(self, *, noise_std: float | str = "auto", fit_intercept: bool = True) -> None:
        self.noise_std = noise_std
        self.fit_intercept = fit_intercept

    def _settings(self) -> Settings:
        return check_settings(0.0, "identity", self.noise_std, self.fit_intercept)


class RidgeRegression(_OnColumns):
    """Minimize ``Σ sᵢ (yᵢ − b − φᵢᵀw)² + alpha ‖w‖²``, with Bayesian error bars.

    The weights are the posterior mode under the prior ``w ~ N(0, noise² / alpha)``, and the error
    bars average over that posterior.

    Parameters
    ----------
    alpha : {"evidence", "loo", "gcv"} or float, default="evidence"
        The penalty, on the scale of scikit-learn's ``Ridge``, or how to choose it for each output:
        by marginal likelihood, exact leave-one-out error or generalized cross-validation.
    noise_std : float or "auto", default="auto"
        The noise of a row of weight 1. Bishop's precisions α and β are ``alpha=α/β`` and
        ``noise_std=β**-0.5``.
    fit_intercept : bool, default=True

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from basisfit.linear import RidgeRegression
    >>> X, y = load_diabetes(return_X_y=True)
    >>> mean, std = RidgeRegression().fit(X, y).predict(X[:2], return_std=True)
    >>> print(mean.round(), std.round())
    [203.  71.] [55. 55.]
    """

    def __init__(
        self,
        alpha: float | str = "evidence",
        *,
        noise_std: float | str = "auto",
        fit_intercept: bool = True,
    ) -> None:
        self.alpha = alpha
        self.noise_std = noise_std
        self.fit_intercept = fit_intercept

    def _settings(self) -> Settings:
        return check_settings(self.alpha, "identity", self.noise_std, self.fit_intercept)
