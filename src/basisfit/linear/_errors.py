"""Standard errors of the coefficients."""

from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse

from basisfit._arrays import Array
from basisfit.linear._base import LinearModel
from basisfit.linear._layer import SummaryLayer


class CoefficientErrors(LinearModel):
    """Standard errors, for models whose basis does not depend on y."""

    def _to_coefficients(self) -> tuple[SummaryLayer, Array]:
        """Return the layer, and the map from its weights to the intercept and ``coef_``."""
        fitted = self._fitted.layers[0]
        layer = fitted.summarized()
        assert layer is not None
        if layer is not fitted:
            layer = replace(layer, settings=replace(layer.settings, alpha=fitted.estimate.alpha))
        identity = scipy.sparse.eye_array(layer.design.n_basis)
        T, t = layer.design.conversion() or (identity, 0.0)
        rows = np.vstack([t - layer.origin.phi, T.toarray()])
        if layer.origin.has_intercept:
            return layer, np.column_stack([np.eye(len(rows), 1), rows])
        return layer, rows

    @property
    def coef_covariance_(self) -> Array:
        """Each output's covariance of the intercept (first, if it is fitted) and ``coef_``."""
        layer, rows = self._to_coefficients()
        rows = rows if layer.origin.has_intercept else rows[1:]
        outputs = range(self._model.n_outputs)
        return self._statistic([layer.posterior.covariance(rows, rows, k) for k in outputs])

    @property
    def coef_std_(self) -> Array:
        """The standard errors of ``coef_``."""
        layer, rows = self._to_coefficients()
        return self._statistic(np.sqrt(layer.posterior.variance(rows[1:])).T)

    @property
    def intercept_std_(self) -> Any:
        """The standard error of ``intercept_``."""
        layer, rows = self._to_coefficients()
        return self._statistic(np.sqrt(layer.posterior.variance(rows[:1]))[0])
