"""Units along directions."""

from collections.abc import Callable
from typing import Any

import numpy as np

from basisfit._arrays import Array
from basisfit._inputs.batch import Batch
from basisfit._inputs.parameters import check_choice, check_size, is_auto
from basisfit._inputs.selection import Selection, parameter_array
from basisfit._inputs.table import Table
from basisfit.basis._centers import MAX_CENTERS, Placement, given_centers
from basisfit.basis._distances import Projections
from basisfit.basis._radial import UnitBasis
from basisfit.basis._scales import choose_scale, given_scale

UNITS_A_DIRECTION = 6
ALONG = Selection((0,), ("number",))


class ProjectionBasis(UnitBasis):
    """``φⱼ(x) = D(|αⱼᵀx − ξⱼ| / λⱼ)``, or that divided by the sum over all j.

    :class:`~basisfit.RBFNetworkRegressor` with ``units="projection"`` learns the directions.

    Parameters
    ----------
    directions : "random" or array-like of shape (n_directions, n_features), default="random"
        The α, which are used as given. Random ones are uniform in standardized features.
    n_centers : int or "auto", default="auto"
        The number of units, which are shared out among the directions.
    centers : {"kmeans", "random", "grid", "data"} or array-like, default="kmeans"
        How to place the ξ along each direction, or one ξ for each unit. Then there must be one
        direction, or one for each unit.
    scale : {"auto", "local"}, float or array-like of shape (n_centers,), default="auto"
        The λ, in the units of ``αᵀx``.
    scale_factor, kernel, normalize, include_bias, random_state, columns, name
        As in :class:`RadialBasis`.

    Examples
    --------
    >>> from basisfit.basis import ProjectionBasis
    >>> ridge = ProjectionBasis([[1, -1]], centers=[0], scale=1)
    >>> ridge.fit_transform([[5, 5], [1, 0]]).round(3)
    array([[1.   ],
           [0.607]])
    """

    def __init__(
        self,
        directions: Any = "random",
        *,
        n_centers: int | str = "auto",
        centers: Any = "kmeans",
        scale: Any = "auto",
        scale_factor: float = 1.0,
        kernel: str | Callable[[Array], Array] = "gaussian",
        normalize: bool = False,
        include_bias: bool = False,
        random_state: Any = 0,
        columns: Any = None,
        name: str | None = None,
    ) -> None:
        self.directions = directions
        self.n_centers = n_centers
        self.centers = centers
        self.scale = scale
        self.scale_factor = scale_factor
        self.kernel = kernel
        self.normalize = normalize
        self.include_bias = include_bias
        self.random_state = random_state
        self.columns = columns
        self.name = name

    @property
    def directions_(self) -> Array:
        """Each unit's α, (n_centers, n_features). ``centers_`` and ``scale_`` are columns."""
        return self._fitted.distances.directions.copy()

    def _distances(self, placement: Placement, width: float) -> Projections:
        if isinstance(self.centers, str):
            directions, centers, scale = self._placed(placement, width)
        else:
            centers = given_centers(self.centers, 1)
            directions = self._directions(placement, len(centers))
            if len(directions) not in (1, len(centers)):
                raise ValueError(
                    f"With {len(centers)} centers, directions must have 1 row or {len(centers)}; "
                    f"got shape {directions.shape}."
                )
            directions = directions * np.ones_like(centers)
            if isinstance(self.scale, str):
                scale = _scales_along(self.scale, directions, centers, placement, width)
        if not isinstance(self.scale, str):
            scale = given_scale(self.scale, centers, ALONG)
        self._geometry = centers, scale * self.scale_factor
        return Projections(directions, centers, 1 / self._geometry[1])

    def _directions(self, placement: Placement, count: int) -> Array:
        d = placement.selection.width
        if isinstance(self.directions, str):
            check_choice("directions", self.directions, ["random"], ", or an array")
            live, directions = np.isfinite(placement.spread), np.zeros((count, d))
            directions[:, live] = placement.rng.standard_normal((count, live.sum()))
            lengths = np.linalg.norm(directions, axis=1, keepdims=True)
            return directions / np.where(lengths > 0, lengths, 1.0) / placement.spread
        directions = np.atleast_2d(parameter_array(self.directions, "directions")[0])
        if directions.shape[1:] != (d,) or not directions.size or not np.isfinite(directions).all():
            raise ValueError(
                f"directions must be finite and have shape (n_directions, {d}); "
                f"got shape {directions.shape}."
            )
        return directions

    def _placed(self, placement: Placement, width: float) -> tuple[Array, ...]:
        total = placement.count(self.n_centers)
        check_size("The centers", total, MAX_CENTERS, "Lower n_centers.")
        directions = self._directions(placement, -(-total // UNITS_A_DIRECTION))
        if is_auto(self.n_centers) and not isinstance(self.directions, str):
            total = 2 * UNITS_A_DIRECTION * len(directions)
        if total < len(directions):
            raise ValueError(
                f"n_centers must be at least {len(directions)}, one for each direction."
            )
        if self.centers == "data":
            size = len(placement.sites) * len(directions)
            check_size("With centers='data', the units", size, MAX_CENTERS, "Use centers='kmeans'.")
        parts = []
        for j, direction in enumerate(directions):
            line = _along(placement, direction, every_site=self.centers in ("data", "grid"))
            centers = line.centers(self.centers, len(range(j, total, len(directions))))
            rule = self.scale if isinstance(self.scale, str) else "auto"
            ones = np.ones_like(centers)
            parts.append(
                (ones * direction, centers, ones * choose_scale(rule, centers, line, width))
            )
        return tuple(np.concatenate(part) for part in zip(*parts, strict=True))


def _scales_along(
    rule: str, directions: Array, centers: Array, placement: Placement, width: float
) -> Array:
    """Return automatic scales, from the spacing of the units that share a direction."""
    scale = np.empty_like(centers)
    distinct, index = np.unique(directions, axis=0, return_inverse=True)
    for j, direction in enumerate(distinct):
        own = index.ravel() == j
        scale[own] = choose_scale(rule, centers[own], _along(placement, direction), width)
    return scale


def _along(placement: Placement, direction: Array, every_site: bool = False) -> Placement:
    """Return the training rows as one direction sees them."""
    X, weights = (
        (placement.sites.points(), placement.sites.weights) if every_site else placement.sample
    )
    batch = Batch(Table((X @ direction)[:, None]), np.empty((len(X), 0)), weights)
    return Placement(ALONG, batch, placement.rng)
