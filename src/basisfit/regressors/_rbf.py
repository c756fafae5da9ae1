"""The regressor that tunes itself."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.utils import Tags

from basisfit._arrays import Array
from basisfit._inputs.data import Data
from basisfit._inputs.frames import FrameSelection
from basisfit._inputs.parameters import check_choice, check_flag, check_number, generator, is_auto
from basisfit.basis import RadialBasis
from basisfit.basis._centers import STRATEGIES
from basisfit.basis._joined import Sum
from basisfit.basis._kernels import KERNELS
from basisfit.basis._learned import LearnedBasis
from basisfit.learn._layers import LAYERS, Wishes, fit_layers
from basisfit.learn._metric import LEARNABLE_KERNELS
from basisfit.learn._single import fit_single
from basisfit.learn._study import Study
from basisfit.linear._base import check_settings
from basisfit.linear._fence import Fence
from basisfit.linear._model import Model
from basisfit.linear._posterior import Settings
from basisfit.linear._streaming import StreamingModel
from basisfit.regressors._base import Regressor


class RBFRegressor(Regressor, StreamingModel):
    """Radial basis function regression that chooses whatever it is not told.

    With its defaults it learns up to three layers, and weights them by held-out error:

    - *global*: a kernel with a scale and a monotone warp for each feature, by marginal likelihood;
    - *trained*: 256 units whose centers and scales are trained by gradient;
    - *local*: short-range corrections among the nearest training rows, which it stores.

    Stating ``n_centers``, ``centers``, ``scale``, ``normalize=True``, ``degree``,
    ``penalty="identity"`` or a kernel that grows, is compact or is a function gives the textbook
    model instead: one layer of ``D(‖(x − ξⱼ) / λ‖)`` on the features as they are.

    X may hold categories, text labels, dates and missing values. Labels need centers that are not
    an array and a scale that is not stated.

    Parameters
    ----------
    n_centers : int or "auto", default="auto"
        In one layer, ``"auto"`` is every distinct row up to 2,000.
    centers : {"auto", "kmeans", "random", "grid", "data", "greedy"} or array-like, default="auto"
        As in :class:`~basisfit.basis.RadialBasis`. ``"greedy"`` adds the training row that most
        lowers the error, until BIC stops it or there are ``n_centers``.
    scale : {"auto", "local"}, float, duration or array-like, default="auto"
        Lengths in the units of X. ``"auto"`` learns one for each feature.
    scale_factor : float, default=1.0
        Multiplies the scale of the first layer, stated or learned.
    kernel : str or callable, default="auto"
        As in :class:`~basisfit.basis.RadialBasis`. ``"auto"`` is learned along with the scale,
        and is ``"gaussian"`` if the scale is stated.
    normalize : bool, default=False
    degree : int or "auto", default="auto"
        Of an unpenalized polynomial tail. ``"auto"`` is the least that the kernel needs. As in
        SciPy, −1 leaves out even the constant.
    alpha, penalty, fit_intercept
        As in :class:`~basisfit.BasisRegressor`.
    noise_std : float or "auto", default="auto"
        The noise of a row of weight 1. 0 interpolates, at any number of rows.
    layers : "auto" or tuple of {"global", "trained", "local"}, default="auto"
    random_state : int, Generator, RandomState or None, default=0
    verbose : bool, default=False
        Show progress bars.

    Attributes
    ----------
    basis_ : Basis
        All layers: ``predict(X)`` is ``basis_.transform(X) @ coef_.T + intercept_``.
    centers_ : ndarray of shape (n_centers, n_features)
        Of the first layer, in the units of X. Features made from labels and gaps come last.
    scale_ : ndarray of shape (1 or n_centers, n_features)
        Of the first layer. Behind a warp, it is each feature's average length.

    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> from basisfit import RBFRegressor
    >>> X, y = make_friedman1(400, noise=0.5, random_state=0)
    >>> model = RBFRegressor().fit(X[:300], y[:300])
    >>> model.score(X[300:], y[300:]) > 0.97
    True
    >>> lower, upper = model.predict_interval(X[300:], level=0.9)
    """

    def __init__(
        self,
        n_centers: int | str = "auto",
        *,
        centers: Any = "auto",
        scale: Any = "auto",
        scale_factor: float = 1.0,
        kernel: str | Callable[[Array], Array] = "auto",
        normalize: bool = False,
        degree: int | str = "auto",
        alpha: float | str = "evidence",
        penalty: str = "auto",
        noise_std: float | str = "auto",
        fit_intercept: bool = True,
        layers: str | tuple[str, ...] = "auto",
        random_state: Any = 0,
        verbose: bool = False,
    ) -> None:
        self.n_centers = n_centers
        self.centers = centers
        self.scale = scale
        self.scale_factor = scale_factor
        self.kernel = kernel
        self.normalize = normalize
        self.degree = degree
        self.alpha = alpha
        self.penalty = penalty
        self.noise_std = noise_std
        self.fit_intercept = fit_intercept
        self.layers = layers
        self.random_state = random_state
        self.verbose = verbose

    def _settings(self) -> Settings:
        check_number("n_centers", self.n_centers, 1, whole=True, words=["auto"])
        check_number("scale_factor", self.scale_factor, strict=True)
        check_number("degree", self.degree, -1, whole=True, words=["auto"])
        check_flag("normalize", self.normalize)
        if isinstance(self.centers, str):
            check_choice("centers", self.centers, ("auto", *STRATEGIES, "greedy"), ", or an array")
        if isinstance(self.scale, str):
            check_choice(
                "scale", self.scale, ("auto", "local"), ", or a length or an array of lengths"
            )
        if not callable(self.kernel):
            check_choice("kernel", self.kernel, ("auto", *KERNELS), ", or a function of r")
        settings = check_settings(self.alpha, self.penalty, self.noise_std, self.fit_intercept)
        return replace(settings, has_intercept=False) if self.degree == -1 else settings

    def _stated(self) -> list[str]:
        """Return the parameters that ask for one plain layer."""
        stated = {
            name: not is_auto(getattr(self, name)) for name in ("n_centers", "centers", "scale")
        }
        stated["normalize"], stated["penalty"] = self.normalize, self.penalty == "identity"
        stated["degree"] = self.degree not in ("auto", -1, 0)
        stated["kernel"] = self.kernel not in ("auto", *LEARNABLE_KERNELS)
        return [name for name, is_stated in stated.items() if is_stated]

    def _layers(self) -> tuple[str, ...] | None:
        if is_auto(self.layers):
            return None
        layers = self.layers
        if (
            not isinstance(layers, tuple | list)
            or not layers
            or not all(n in LAYERS for n in layers)
        ):
            raise ValueError(
                f"layers must be 'auto' or a tuple of names among {LAYERS}; got {layers!r}."
            )
        if (stated := self._stated()) and set(layers) != {"global"}:
            raise ValueError(
                f"Stating {', '.join(stated)} gives one layer, so leave layers='auto'; "
                f"got {layers!r}."
            )
        return tuple(layers)

    def _fit(self, data: Data, settings: Settings, is_stream: bool = False) -> Model:
        layers, rng = self._layers(), generator(self.random_state)
        if settings.noise == 0 and (is_stream or not data.is_whole):
            raise ValueError(
                "noise_std=0 stores every row, so it needs them all in memory: "
                "use fit on arrays or a frame."
            )
        is_free = isinstance(self.centers, str) and isinstance(self.scale, str)
        selection = FrameSelection.fit(data.sample, may_add_features=is_free)
        study = Study(selection, data.sample, settings, rng, bool(self.verbose))
        if self._stated():
            template = RadialBasis(
                self.n_centers,
                centers=self.centers,
                scale=self.scale,
                scale_factor=self.scale_factor,
                kernel=self.kernel,
                normalize=self.normalize,
                degree=0 if isinstance(self.degree, str) else max(self.degree, 0),
                random_state=self.random_state,
            )
            self._check_degree()
            model, self._learned = fit_single(study, data, template, is_stream)
        else:
            if is_stream:
                layers = tuple(name for name in layers or () if name != "local") or None
            kernel = None if is_auto(self.kernel) else str(self.kernel)
            wishes = Wishes(layers, kernel, float(self.scale_factor), may_store_rows=not is_stream)
            model, self._learned = fit_layers(study, data, wishes)
        if isinstance(self.centers, str):
            model.fences = [Fence.around(selection, data.sample.table)]
        return model

    def _check_degree(self) -> None:
        needed = KERNELS[self.kernel].tail_degree if self.kernel in KERNELS else -1
        if not isinstance(self.degree, str) and self.degree < needed and self.penalty != "identity":
            raise ValueError(
                f"kernel={self.kernel!r} needs degree >= {needed} for its penalty to be one; got "
                f"{self.degree}. Use degree='auto', or penalty='identity'."
            )

    def _start(self, data: Data, settings: Settings) -> Model:
        return self._fit(data, settings, is_stream=True)

    @property
    def term_names_(self) -> list[str]:
        # A stream drops the local layer, which is the last.
        n_layers = len(self._fitted.layers)
        return self._learned.names[:n_layers]

    @property
    def basis_(self) -> Any:
        designs = [layer.design for layer in self._fitted.layers]
        if len(designs) == 1 and self._learned.basis is not None:
            return self._learned.basis
        design = Sum.of(designs, self.term_names_)
        basis = LearnedBasis(design)
        basis.__dict__.update(
            {k: v for k, v in vars(self).items() if k.endswith("_in_")}, design_=design
        )
        return basis

    @property
    def centers_(self) -> Array:
        self._require_fit()
        return self._learned.centers.copy()

    @property
    def scale_(self) -> Array:
        self._require_fit()
        return self._learned.scale.copy()

    def _relevance(self) -> dict[str, float]:
        if (sizes := self._learned.relevance) is None:
            return {}
        selection = self._model.layers[0].design.selection
        sources = [selection.source(feature) for feature in range(len(sizes))]
        totals = np.sqrt(np.bincount(sources, sizes**2, self.n_features_in_))
        return dict(
            zip(self._input_names(), (totals / (totals.max() or 1.0)).tolist(), strict=True)
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
