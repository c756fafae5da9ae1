"""The regressor that trains its centers and scales."""

from collections.abc import Callable
from typing import Any

import numpy as np

from basisfit._arrays import Array
from basisfit._inputs.data import Data
from basisfit._inputs.frames import as_lengths
from basisfit._inputs.parameters import (
    check_choice,
    check_flag,
    check_number,
    check_size,
    generator,
)
from basisfit._inputs.selection import Selection
from basisfit.basis import ProjectionBasis, RadialBasis
from basisfit.basis._kernels import get_kernel
from basisfit.learn._fitting import Architecture, network_calibration, train_network
from basisfit.learn._study import Study
from basisfit.linear._base import check_settings, fit_model
from basisfit.linear._model import Model
from basisfit.linear._posterior import Settings
from basisfit.regressors._base import Regressor

MAX_UNITS = 5000


class RBFNetworkRegressor(Regressor):
    """``y = intercept + Σⱼ wⱼ D(rⱼ(x))``, with centers, scales and weights trained together.

    Small problems are trained on all rows at once, from several starts, with the weights solved
    for at each step. Large ones are trained by Adam. Unless there are many rows for each
    parameter, some are held out to stop early. The weights are then solved for on all rows.

    Parameters
    ----------
    n_centers : int or "auto", default="auto"
        The number of units. ``"auto"`` is the square root of the distinct rows, at most 256.
    units : {"radial", "projection"}, default="radial"
        ``rⱼ = ‖(x − ξⱼ) / λⱼ‖``, or ``|αⱼᵀx − ξⱼ| / λⱼ`` along a trained direction.
    scale_type : {"diagonal", "unit", "shared"}, default="diagonal"
        A length for each unit and feature, for each unit, or one for all. The last two are
        measured in each feature's standard deviations.
    kernel : str or callable, default="gaussian"
        As in :class:`~basisfit.basis.RadialBasis`, except ``"uniform"``, which has no gradient.
    normalize : bool, default=False
        Divide each unit by the sum of all.
    alpha : {"evidence", "loo", "gcv"} or float, default="evidence"
        The penalty on ``‖w‖²``. With 0 the fit is plain nonlinear least squares; otherwise the
        centers and scales are also held gently near their start.
    fit_intercept : bool, default=True
    max_iter : int, default=400
        Steps on all rows, or tens of Adam's steps.
    random_state : int, Generator, RandomState or None, default=0
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    basis_ : RadialBasis or ProjectionBasis
        The trained units, sorted by their centers.
    n_iter_ : int
        The iteration whose centers and scales were kept.

    Examples
    --------
    >>> import numpy as np
    >>> from basisfit import RBFNetworkRegressor
    >>> x = np.linspace(0, 10, 50).reshape(-1, 1)
    >>> y = 3 * np.exp(-0.5 * ((x[:, 0] - 4) / 0.7) ** 2)
    >>> peak = RBFNetworkRegressor(1, alpha=0).fit(x, y)
    >>> print(peak.centers_.round(3), peak.scale_.round(3), peak.coef_.round(3))
    [[4.]] [[0.7]] [3.]
    """

    def __init__(
        self,
        n_centers: int | str = "auto",
        *,
        units: str = "radial",
        scale_type: str = "diagonal",
        kernel: str | Callable[[Array], Array] = "gaussian",
        normalize: bool = False,
        alpha: float | str = "evidence",
        fit_intercept: bool = True,
        max_iter: int = 400,
        random_state: Any = 0,
        verbose: bool = False,
    ) -> None:
        self.n_centers = n_centers
        self.units = units
        self.scale_type = scale_type
        self.kernel = kernel
        self.normalize = normalize
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.max_iter = max_iter
        self.random_state = random_state
        self.verbose = verbose

    def _settings(self) -> Settings:
        check_number("n_centers", self.n_centers, 1, whole=True, words=["auto"])
        check_choice("units", self.units, ("radial", "projection"))
        check_choice("scale_type", self.scale_type, ("diagonal", "unit", "shared"))
        check_flag("normalize", self.normalize)
        check_number("max_iter", self.max_iter, 1, whole=True)
        if not isinstance(self.n_centers, str):
            check_size("The units", self.n_centers, MAX_UNITS, "Lower n_centers.")
        get_kernel(self.kernel)
        if self.kernel == "uniform":
            raise ValueError(
                "kernel='uniform' has no gradient to train by: use 'tricube' or 'gaussian'."
            )
        return check_settings(self.alpha, "identity", "auto", self.fit_intercept)

    def _fit(self, data: Data, settings: Settings) -> Model:
        batch = data.sample
        study = Study(
            Selection.of(batch.table),
            batch,
            settings,
            generator(self.random_state),
            bool(self.verbose),
        )
        n_units = (
            min(round(len(study.sites) ** 0.5), 256)
            if isinstance(self.n_centers, str)
            else self.n_centers
        )
        plan = Architecture(
            int(n_units), self.units, self.scale_type, self.kernel, bool(self.normalize)
        )
        trained = train_network(study, plan, self.max_iter)
        shape = {"centers": trained.centers, "kernel": self.kernel, "normalize": self.normalize}
        if trained.directions is None:
            basis = RadialBasis(scale=as_lengths(trained.scale, study.selection), **shape)
        else:
            basis = ProjectionBasis(trained.directions, scale=trained.scale, **shape)
        self.basis_, self.n_iter_ = basis._fit_batch(batch), trained.n_iter
        self._spread = np.where(np.isfinite(trained.spread), trained.spread, 0.0)
        model = fit_model(basis.design_, data, settings)
        model.calibration = network_calibration(study, model, trained)
        return model

    @property
    def centers_(self) -> Array:
        """The ξ, in the units of X or of ``αᵀx``."""
        self._require_fit()
        return self.basis_.centers_

    @property
    def scale_(self) -> Array:
        """The λ, with a row for each unit or one for all."""
        self._require_fit()
        return self.basis_.scale_

    @property
    def term_names_(self) -> list[str]:
        self._require_fit()
        return [self.units]

    def _relevance(self) -> dict[str, float]:
        sizes = self.basis_.design_.distances.sizes * self._spread
        return dict(zip(self._input_names(), (sizes / (sizes.max() or 1.0)).tolist(), strict=True))
