"""Radial units, and what other bases with centers share with them."""

from collections.abc import Callable
from typing import Any

from basisfit._arrays import Array
from basisfit._blocks import MIN_THREADED_COLUMNS, serial_blas
from basisfit._inputs.batch import Batch
from basisfit._inputs.parameters import check_flag, check_number, generator
from basisfit._inputs.selection import Selection
from basisfit.basis._base import Basis
from basisfit.basis._centers import Placement
from basisfit.basis._distances import Distances, Projections, distances_to
from basisfit.basis._kernels import get_kernel
from basisfit.basis._scales import choose_scale
from basisfit.basis._units import Units


class CenteredBasis(Basis):
    """What all bases with centers and scales share."""

    n_centers: Any
    centers: Any
    scale: Any
    scale_factor: float
    normalize: bool
    include_bias: bool

    def _check_shared(self) -> None:
        check_number("n_centers", self.n_centers, 1, whole=True, words=["auto"])
        check_number("scale_factor", self.scale_factor, strict=True)
        check_flag("normalize", self.normalize)
        check_flag("include_bias", self.include_bias)

    def _placed_on(self) -> list[Selection]:
        return [self.design_.selection] if isinstance(self.centers, str) else []

    @property
    def centers_(self) -> Array:
        """The centers, (n_centers, n_features), in the units of X. Dates are Unix seconds."""
        self._require_fit()
        return self._geometry[0].copy()

    @property
    def scale_(self) -> Array:
        """The lengths, (1 or n_centers, n_features), with ``scale_factor`` in them.

        Durations are seconds. An automatic scale is infinite for a constant feature.
        """
        self._require_fit()
        return self._geometry[1].copy()

    _geometry: tuple[Array, Array]


class UnitBasis(CenteredBasis):
    """Units that are a kernel of some distance."""

    kernel: Any
    random_state: Any
    design_: Units

    def _distances(self, placement: Placement, width: float) -> Distances | Projections:
        centers = placement.centers(self.centers, self.n_centers)
        scale = self.scale_factor * choose_scale(self.scale, centers, placement, width)
        self._geometry = centers, scale
        return distances_to(centers, 1 / scale)

    def build(self, selection: Selection, batch: Batch) -> Units:
        self._check_shared()
        # Normalized units leave no holes, so they can be narrower.
        width = get_kernel(self.kernel).width * (0.6 if self.normalize else 1.0)
        placement = Placement(selection, batch, generator(self.random_state))
        with serial_blas(selection.width < MIN_THREADED_COLUMNS):
            distances = self._distances(placement, width)
            units = Units(
                selection, distances, self.kernel, bool(self.normalize), bool(self.include_bias)
            )
            units.at_every_site = placement.is_every_site(distances.centers)
            return units.reaching(placement.typical_rows())

    def _add_tails(self, penalty: str, has_intercept: bool) -> None:
        units = self.design_
        if units.takes_norm(penalty) and (units.profile.grows or units.tail):
            self.design_ = units.with_tail(units.profile.tail_degree, not has_intercept)


class RadialBasis(UnitBasis):
    """``φⱼ(x) = D(‖(x − ξⱼ) / λⱼ‖)``, or that divided by the sum over all j.

    Parameters
    ----------
    n_centers : int or "auto", default="auto"
        At most 20,000. ``"auto"`` grows with the rows and the features, from 30 to 1,000.
    centers : {"kmeans", "random", "grid", "data"} or array-like, default="kmeans"
        The first two give at most one center for each distinct row, and ``"data"`` exactly one.
        A grid has the same number of points along each feature, about ``n_centers`` in all. An
        array of shape (n_centers, n_features), or 1-D for one feature, sets the number itself.
    scale : {"auto", "local"}, float, duration or array-like, default="auto"
        Lengths in the units of X. An array is (n_features,), (n_centers, 1) or both. ``"auto"``
        is a length for each feature, from its spread and the centers' spacing. ``"local"`` is
        one for each center, from its neighbours.
    scale_factor : float, default=1.0
        Multiplies the scale: the unit-free knob for a grid search.
    kernel : str or callable, default="gaussian"
        One of ``gaussian``, ``matern12``, ``matern32``, ``matern52``, ``inverse_quadratic``,
        ``inverse_multiquadric``, ``multiquadric``, ``linear``, ``cubic``, ``quintic``,
        ``thin_plate_spline``, ``wendland``, ``epanechnikov``, ``tricube``, ``triangular`` and
        ``uniform``, or a function that maps an array of r to D(r).
    normalize : bool, default=False
        Make each row sum to 1, however far it is from the centers.
    degree : int, default=0
        Append a polynomial tail of this degree, which regressors leave unpenalized. They raise
        it themselves to what the kernel's penalty needs, such as 1 for ``cubic``.
    include_bias : bool, default=False
        Put the constant 1 first.
    random_state : int, Generator, RandomState or None, default=0
    columns : str, int or a list of them, default=None
        The columns of X to use, by name or position. None is all.
    name : str, default=None
        The key of this part's parameters in a sum or a product.

    Examples
    --------
    >>> from basisfit.basis import RadialBasis
    >>> RadialBasis(centers=[0, 1], scale=1).fit_transform([[0], [2]]).round(3)
    array([[1.   , 0.607],
           [0.135, 0.607]])
    """

    def __init__(
        self,
        n_centers: int | str = "auto",
        *,
        centers: Any = "kmeans",
        scale: Any = "auto",
        scale_factor: float = 1.0,
        kernel: str | Callable[[Array], Array] = "gaussian",
        normalize: bool = False,
        degree: int = 0,
        include_bias: bool = False,
        random_state: Any = 0,
        columns: Any = None,
        name: str | None = None,
    ) -> None:
        self.n_centers = n_centers
        self.centers = centers
        self.scale = scale
        self.scale_factor = scale_factor
        self.kernel = kernel
        self.normalize = normalize
        self.degree = degree
        self.include_bias = include_bias
        self.random_state = random_state
        self.columns = columns
        self.name = name

    def build(self, selection: Selection, batch: Batch) -> Units:
        check_number("degree", self.degree, whole=True)
        return super().build(selection, batch).with_tail(int(self.degree))
