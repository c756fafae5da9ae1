"""Regression on a basis that the user chooses."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.frozen import FrozenEstimator

from basisfit._arrays import Array
from basisfit._inputs.data import Data
from basisfit._inputs.rows import varies
from basisfit.basis import Basis, PolynomialBasis
from basisfit.basis._algebra import fit_basis, is_frozen, label
from basisfit.basis._joined import Sum
from basisfit.basis._monomials import Monomials
from basisfit.linear._base import check_settings, fit_model
from basisfit.linear._errors import CoefficientErrors
from basisfit.linear._fence import Fence
from basisfit.linear._model import Model
from basisfit.linear._posterior import Settings
from basisfit.linear._streaming import StreamingModel
from basisfit.regressors._base import Regressor


class BasisRegressor(Regressor, StreamingModel, CoefficientErrors):
    """``y = intercept + φ(x)ᵀw``, minimizing ``Σ sᵢ (yᵢ − ŷᵢ)² + alpha · penalty(w)``.

    Parameters
    ----------
    basis : basis or transformer, default=None
        One of :mod:`basisfit.basis`, a sum or product of them, or any scikit-learn transformer.
        None gives the plain linear model. It is cloned, unless it is fitted and wrapped in
        ``FrozenEstimator``.
    alpha : {"evidence", "loo", "gcv"} or float, default="evidence"
        The penalty's strength, or how to choose it: by marginal likelihood, exact leave-one-out
        error or generalized cross-validation. 0 is least squares. The terms of a sum get their
        relative strengths by REML, unless alpha is a number.
    penalty : {"auto", "identity", "kernel"}, default="auto"
        ``"identity"`` is ``‖w‖²``, as in ``Ridge``. ``"kernel"`` is ``wᵀ K(ξ, ξ) w``, for plain
        radial units with one scale and a positive definite kernel. ``"auto"`` is that where it
        is valid, and elsewhere a penalty that does not depend on the units of X.
    noise_std : float or "auto", default="auto"
        The noise of a row of weight 1. With 0 and enough functions, the model interpolates.
    fit_intercept : bool, default=True

    Attributes
    ----------
    basis_ : transformer
        The fitted basis: ``predict(X)`` is ``basis_.transform(X) @ coef_.T + intercept_``.

    Examples
    --------
    >>> import numpy as np
    >>> from basisfit import BasisRegressor
    >>> from basisfit.basis import PolynomialBasis
    >>> x = np.arange(1990, 2021).reshape(-1, 1)
    >>> model = BasisRegressor(PolynomialBasis(2), alpha=0).fit(x, (x[:, 0] - 2000) ** 2)
    >>> print(model.coef_.round(6))
    [-4.e+03  1.e+00]
    """

    def __init__(
        self,
        basis: Any = None,
        *,
        alpha: float | str = "evidence",
        penalty: str = "auto",
        noise_std: float | str = "auto",
        fit_intercept: bool = True,
    ) -> None:
        self.basis = basis
        self.alpha = alpha
        self.penalty = penalty
        self.noise_std = noise_std
        self.fit_intercept = fit_intercept

    def _settings(self) -> Settings:
        return check_settings(self.alpha, self.penalty, self.noise_std, self.fit_intercept)

    def _start(self, data: Data, settings: Settings) -> Model:
        return self._fit(data, settings, is_stream=True)

    def _fit(self, data: Data, settings: Settings, is_stream: bool = False) -> Model:
        basis: Basis
        if (given := self.basis) is None:
            basis = given = PolynomialBasis(1, name="linear")._fit_batch(data.sample)
        else:
            basis = fit_basis(given, data.sample)
        is_fixed = isinstance(given, FrozenEstimator)
        for leaf in _leaves(basis) if is_stream and not is_fixed else ():
            _keep_constant_features(leaf)
        model = fit_on_basis(basis, data, settings, is_fixed)
        is_ours = isinstance(given, Basis) or is_frozen(given)
        self.basis_ = basis if is_ours else basis.transformer_
        return model

    @property
    def term_names_(self) -> list[str]:
        design = self._fitted.layers[0].design
        return list(design.labels) if isinstance(design, Sum) else [label(self.basis_)]


def fit_on_basis(basis: Basis, data: Data, settings: Settings, is_fixed: bool = False) -> Model:
    """Fit weights to a fitted basis, which gains whatever polynomial tails its penalty needs."""
    basis._add_tails(settings.penalty, settings.has_intercept)
    model = fit_model(basis.design_, data, settings)
    if not is_fixed:
        table = data.sample.table
        model.fences = [Fence.around(selection, table) for selection in basis._placed_on()]
        for leaf in _leaves(basis):
            if not leaf._placed_on() and np.any(ignored := _ignored(leaf, settings)):
                model.fences.append(Fence.around(leaf.design_.selection, table, ignored))
    return model


def _leaves(basis: Basis) -> list[Basis]:
    """Return the fitted bases that sums and products are made of."""
    parts = getattr(basis, "named_parts_", {}).values()
    return [leaf for part in parts for leaf in _leaves(part)] or [basis]


def _ignored(basis: Basis, settings: Settings) -> Array | bool:
    """Tell which features a basis leaves out because they were constant."""
    design = basis.design_.for_solver(settings.is_unit_free, settings.has_intercept)
    if isinstance(design, Monomials):
        return ~design.live
    return np.isinf(getattr(basis, "scale_", 0.0)).all(axis=0)


def _keep_constant_features(basis: Basis) -> None:
    """Give powers a range for each feature, since a stream may begin with a single row."""
    if isinstance(design := basis.design_, Monomials) and design.family == "power":
        low, high = design.low, design.high
        margin = np.where(varies(low, high), 0.0, np.where(high == 0, 1.0, np.abs(high)))
        basis.design_ = replace(design, low=low - margin, high=high + margin)
