"""The methods and fitted attributes that all regressors share."""

from copy import copy
from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils import Tags

from basisfit._arrays import Array, like
from basisfit._design import Design
from basisfit._estimator import Estimator
from basisfit._inputs.batch import Batch
from basisfit._inputs.dask import check_2d, map_lazily, read_dask
from basisfit._inputs.data import Data
from basisfit._inputs.parameters import check_choice, check_flag, check_number, generator, is_auto
from basisfit._inputs.rows import Sites
from basisfit._inputs.table import is_dask
from basisfit._penalty import PENALTIES
from basisfit.linear._alpha import CRITERIA
from basisfit.linear._draws import draw
from basisfit.linear._kriging import KrigingLayer
from basisfit.linear._layer import Layer, SummaryLayer
from basisfit.linear._model import Model
from basisfit.linear._posterior import Settings


def check_settings(alpha: Any, penalty: Any, noise_std: Any, fit_intercept: Any) -> Settings:
    check_number("alpha", alpha, words=CRITERIA)
    check_choice("penalty", penalty, PENALTIES)
    check_number("noise_std", noise_std, words=["auto"])
    check_flag("fit_intercept", fit_intercept)
    noise = None if is_auto(noise_std) else float(noise_std)
    if noise == 0 and not isinstance(alpha, str) and alpha > 0:
        raise ValueError(
            f"noise_std=0 interpolates, which alpha={alpha} would prevent. Leave one of them out."
        )
    return Settings(
        alpha if isinstance(alpha, str) else float(alpha), penalty, noise, bool(fit_intercept)
    )


def fit_model(design: Design, data: Data, settings: Settings) -> Model:
    """Return the model of one design, by the route that suits it."""
    design, batch = design.for_solver(settings.is_unit_free, settings.has_intercept), data.sample
    units = design.unit_per_site(settings.penalty) if data.is_whole else None
    sites = None if units is None else Sites.of(design.selection, batch)
    layer: Layer
    if units and sites and design.has_units_at(sites.points()):
        layer = KrigingLayer.fit(design, settings, units, sites)
    else:
        layer = SummaryLayer.fit(design, data, settings)
    return Model.of([layer], [1.0], batch.y_shape)


class LinearModel(RegressorMixin, Estimator):
    """``y = intercept + φ(x)ᵀw``, for a basis φ that the subclass chooses."""

    _model: Model

    def _settings(self) -> Settings:
        raise NotImplementedError

    def _fit(self, data: Data, settings: Settings) -> Model:
        raise NotImplementedError

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model. If that fails or is interrupted, an earlier fit stays as it was.

        Parameters
        ----------
        X : array-like, data frame or Dask collection of shape (n_samples, n_features)
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
        sample_weight : array-like of shape (n_samples,), default=None
            The rows' relative precisions. A row of weight 0 is left out.

        Returns
        -------
        self
        """
        with self._all_or_nothing():
            settings = self._settings()
            self._model = self._fit(self._read_data(X, y, sample_weight, reset=True), settings)
        return self

    def _read_data(self, X: Any, y: Any, sample_weight: Any, *, reset: bool) -> Data:
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        if not is_dask(X):
            table = self._read(X, reset=reset)
            return Data(Batch.of(table, y, sample_weight, may_be_empty=not reset))
        sample, data = read_dask(X, y, sample_weight)
        self._read(sample, reset=reset)
        return data

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """Predict y.

        Parameters
        ----------
        X : array-like, data frame or Dask collection of shape (n_samples, n_features)
            Float32 gives float32, and a Dask collection a lazy Dask array.
        return_std : bool, default=False
            Also return the standard deviation of a new observation. It assumes that noise is
            even: that of a training row of the average weight.

        Returns
        -------
        mean : ndarray of shape (n_samples,) or (n_samples, n_outputs)
        std : ndarray of the same shape, if ``return_std``
        """
        if is_dask(X):
            return self._lazily(X, "predict", return_std, return_std=return_std)
        table = self._read(X)
        mean = self._by_output(self._model.mean(table))
        return (mean, self._by_output(self._model.std(table, True))) if return_std else mean

    def predict_interval(self, X: Any, level: float = 0.9, kind: str = "prediction") -> Any:
        """Return the bounds of an interval around each prediction, assuming even noise.

        Parameters
        ----------
        X : array-like, data frame or Dask collection of shape (n_samples, n_features)
        level : float, default=0.9
            The probability that the interval covers, between 0 and 1.
        kind : {"prediction", "mean"}, default="prediction"
            Cover a new observation, or the noise-free function.

        Returns
        -------
        lower, upper : ndarray of shape (n_samples,) or (n_samples, n_outputs)
        """
        check_choice("kind", kind, ("prediction", "mean"))
        check_number("level", level, strict=True)
        if level >= 1:
            raise ValueError(f"level must lie between 0 and 1, such as 0.9; got {level!r}.")
        if is_dask(X):
            return self._lazily(X, "predict_interval", True, level=level, kind=kind)
        table, model, observed = self._read(X), self._model, kind == "prediction"
        upper, reach = model.mean(table), model.std(table, observed)
        reach *= like(model.multiplier(level, observed), reach)
        lower = upper - reach
        upper += reach
        return self._by_output(lower), self._by_output(upper)

    def sample_y(self, X: Any, n_samples: int = 1, random_state: Any = 0) -> Array:
        """Draw noise-free functions from the posterior.

        Parameters
        ----------
        X : array-like or data frame of shape (n_rows, n_features)
        n_samples : int, default=1
            The number of functions.
        random_state : int, Generator, RandomState or None, default=0

        Returns
        -------
        draws : ndarray of shape (n_rows, n_samples) or (n_rows, n_outputs, n_samples)
        """
        check_number("n_samples", n_samples, 1, whole=True)
        table = self._read(X, on_host=True)
        return self._by_output(draw(self._model, table, n_samples, generator(random_state)))

    def _lazily(
        self, X: Any, method: str, is_pair: bool, extra: tuple[int, ...] = (), **arguments: Any
    ) -> Any:
        shape = (2,) * is_pair + self._fitted.y_shape + extra
        self.intercept_  # noqa: B018 (a stream solves here, once, and not in every task)
        n_columns = check_2d(X).shape[1]
        self._check_columns(list(X.columns) if hasattr(X, "columns") else None, n_columns, X)
        result = map_lazily(_Call(self, method, arguments), X, shape)
        return (result[:, 0], result[:, 1]) if is_pair else result

    def _by_output(self, values: Array) -> Array:
        """Drop the outputs' axis, which is the second, if y was 1-D."""
        return values if self._model.y_shape else values[:, 0, ...]

    @property
    def _fitted(self) -> Model:
        self._require_fit()
        return self._model

    def _statistic(self, values: Array) -> Any:
        """Drop the outputs' axis, which is the first, if y was 1-D."""
        return np.array(values) if self._model.y_shape else np.array(values)[0]

    def _user_weights(self) -> tuple[Array, Array]:
        """Return the coefficients and the intercept in the coordinates of ``transform``."""
        model, coefs = self._fitted, []
        intercept = model.blend(lambda layer: layer.estimate.intercept)
        for layer, share in zip(model.layers, model.shares, strict=True):
            coef = share * layer.estimate.coef
            if (conversion := layer.design.conversion()) is not None:
                coef, intercept = conversion[0] @ coef, intercept + conversion[1] @ coef
            coefs.append(coef)
        return np.concatenate(coefs), intercept

    @property
    def coef_(self) -> Array:
        """The weights, of shape (n_basis,) or (n_outputs, n_basis)."""
        return self._statistic(self._user_weights()[0].T)

    @property
    def intercept_(self) -> Any:
        """The constant term, which is never penalized. A number, or one for each output."""
        return self._statistic(self._user_weights()[1])

    @property
    def alpha_(self) -> Any:
        """The penalty of each output; with several terms, the geometric mean of theirs."""
        return self._statistic(self._fitted.layers[0].estimate.alpha)

    @property
    def noise_std_(self) -> Any:
        """The noise of a row of weight 1: stated, or ``√(RSS / (n − effective_dof_))``."""
        return self._statistic(np.sqrt(self._fitted.noise_variance * self._model.mean_weight))

    @property
    def effective_dof_(self) -> Any:
        """The trace of the hat matrix, the intercept included."""
        return self._statistic(self._fitted.blend(lambda layer: layer.estimate.dof))

    @property
    def log_evidence_(self) -> Any:
        """The log marginal likelihood, with flat priors on free weights. NaN if alpha is 0."""
        return self._statistic(self._fitted.layers[0].estimate.log_evidence)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


class _Call:
    """A method of a fitted model, as a task for Dask. A pair of results is stacked."""

    def __init__(self, estimator: LinearModel, method: str, arguments: dict[str, Any]) -> None:
        # A shallow copy, so that a later fit does not change what the lazy result computes.
        self.estimator, self.method, self.arguments = copy(estimator), method, arguments

    def __call__(self, X: Any) -> Array:
        result = getattr(self.estimator, self.method)(X, **self.arguments)
        return np.stack(result, axis=1) if isinstance(result, tuple) else result
