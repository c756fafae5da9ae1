"""Gaussian units with full covariances."""

from typing import Any

from basisfit._inputs.parameters import is_auto
from basisfit.basis._centers import Placement
from basisfit.basis._distances import Distances, Projections, distances_to
from basisfit.basis._radial import UnitBasis
from basisfit.basis._scales import covariance_roots


class GaussianBasis(UnitBasis):
    """``φⱼ(x) = exp(−½ (x − μⱼ)ᵀ Σⱼ⁻¹ (x − μⱼ))``, or that divided by the sum over all j.

    Parameters
    ----------
    n_centers, centers, scale, scale_factor, normalize
        As in :class:`RadialBasis`. Without a covariance, Σ is diagonal with ``scale²`` on it.
    covariance : None, {"data", "local"} or array-like, default=None
        Σ in place of ``scale``: one of shape (n_features, n_features), or one for each center.
        ``"data"`` has the shape of the training rows' covariance and ``"local"`` that of the
        rows nearest each center, both sized by the centers' spacing. It is multiplied by
        ``scale_factor²``, and ``scale_`` is then the root of its diagonal.
    include_bias, random_state, columns, name
        As in :class:`RadialBasis`.

    Examples
    --------
    >>> from basisfit.basis import GaussianBasis
    >>> tilted = GaussianBasis(centers=[[0, 0]], covariance=[[1, 0.9], [0.9, 1]])
    >>> tilted.fit_transform([[1, 1], [1, -1]]).round(3)
    array([[0.591],
           [0.   ]])
    """

    kernel = "gaussian"

    def __init__(
        self,
        n_centers: int | str = "auto",
        *,
        centers: Any = "kmeans",
        scale: Any = "auto",
        scale_factor: float = 1.0,
        covariance: Any = None,
        normalize: bool = False,
        include_bias: bool = False,
        random_state: Any = 0,
        columns: Any = None,
        name: str | None = None,
    ) -> None:
        self.n_centers = n_centers
        self.centers = centers
        self.scale = scale
        self.scale_factor = scale_factor
        self.covariance = covariance
        self.normalize = normalize
        self.include_bias = include_bias
        self.random_state = random_state
        self.columns = columns
        self.name = name

    def _distances(self, placement: Placement, width: float) -> Distances | Projections:
        if self.covariance is None:
            return super()._distances(placement, width)
        if not is_auto(self.scale):
            raise ValueError(
                "scale and covariance both set the units' widths: give one of them. "
                "scale_factor multiplies either."
            )
        centers = placement.centers(self.centers, self.n_centers)
        roots, stds = covariance_roots(self.covariance, centers, placement, width)
        self._geometry = centers, stds * self.scale_factor
        return distances_to(centers, roots / self.scale_factor)
