"""Logistic steps along each feature."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from basisfit._arrays import Array, apply, like, namespace, transposed
from basisfit._design import Design, with_ones
from basisfit._inputs.batch import Batch
from basisfit._inputs.parameters import check_choice, check_size, is_auto
from basisfit._inputs.rows import extent, quantiles
from basisfit._inputs.selection import Selection
from basisfit._penalty import Penalty
from basisfit.basis._centers import MAX_CENTERS, Placement, given_centers
from basisfit.basis._radial import CenteredBasis
from basisfit.basis._scales import given_scale, spacings
from basisfit.basis._units import beyond

# Past this many scales from its center, a step has levelled off.
REACH = 4.0


@dataclass
class Steps(Design):
    centers: Array
    scale: Array
    normalize: bool
    include_bias: bool
    bounds: Array
    """Each feature's least and greatest familiar value."""
    is_column_major = True

    @property
    def n_basis(self) -> int:
        return self.centers.size + self.include_bias

    @property
    def rounding(self) -> float:
        return 1 + float(np.abs(self.centers / self.scale).max())

    def _steps(self, rows: Array) -> tuple[Array, Array]:
        """Return the values, (features, centers, rows), and the odds ``exp(−t)`` against them."""
        xp, X = namespace(rows), transposed(rows)
        if self.normalize:  # Further left, the ratios no longer change.
            X = xp.maximum(
                X, like((self.centers.min(axis=0) - 1e4 * self.scale.max(axis=0))[:, None], X)
            )
        with np.errstate(over="ignore", invalid="ignore"):
            t = like(self.centers.T[:, :, None], X) - X[:, None, :]
            t *= like(1 / self.scale.T[:, :, None], X)
            if not self.normalize:
                odds = apply("exp", t)
                return 1 / (1 + odds), odds
            costs = xp.logaddexp(t, xp.zeros_like(t[:1, :1, :1]))
            values = apply("exp", xp.min(costs, axis=1, keepdims=True) - costs)
            return values / xp.sum(values, axis=1, keepdims=True), apply("exp", t)

    def block(self, rows: Array) -> Array:
        block = namespace(rows).reshape(self._steps(rows)[0], (-1, rows.shape[0])).T
        return with_ones(block) if self.include_bias else block

    def slopes(self, rows: Array, weights: Array) -> Array:
        values, odds = self._steps(rows)
        weights = np.atleast_2d(weights)[:, int(self.include_bias) :].T.reshape(
            *values.shape[:2], -1
        )
        if self.normalize:
            weights = weights - np.sum(values * weights, axis=1, keepdims=True)
        values *= 1 - (1 / (1 + odds) if self.normalize else values)
        values *= weights / self.scale.T[:, :, None]
        return values.sum(axis=1).T

    def novelty(self, rows: Array) -> Array:
        xp, (low, high) = namespace(rows), (like(bound, rows) for bound in self.bounds)
        outside = xp.maximum(low - rows, rows - high) * like(1 / self.scale.max(axis=0), rows)
        return beyond(xp.max(outside, axis=1), REACH)

    def penalty(self, kind: str) -> Penalty:
        if kind != "auto":
            return super().penalty(kind)
        return Penalty.identity(self.centers.size).padded(self.include_bias, 0)

    def names(self, inputs: list[str]) -> list[str]:
        features, steps = self.selection.names(inputs), range(len(self.centers))
        return ["1"] * self.include_bias + [f"{x}_sigmoid{j}" for x in features for j in steps]


class SigmoidBasis(CenteredBasis):
    """``φⱼₖ(x) = σ((xₖ − μⱼₖ) / s)``: all the steps of each feature in turn.

    Parameters
    ----------
    n_centers : int or "auto", default="auto"
        Steps for each feature. ``"auto"`` is 10.
    centers : {"quantile", "grid"} or array-like, default="quantile"
        An array is (n_centers, n_features), or 1-D for the same centers in every feature.
    scale, scale_factor
        As in :class:`RadialBasis`.
    normalize : bool, default=False
        Make the steps of each feature sum to 1.
    include_bias, columns, name
        As in :class:`RadialBasis`.

    Examples
    --------
    >>> from basisfit.basis import SigmoidBasis
    >>> SigmoidBasis(centers=[0, 1], scale=1).fit_transform([[0]]).round(3)
    array([[0.5  , 0.269]])
    """

    def __init__(
        self,
        n_centers: int | str = "auto",
        *,
        centers: Any = "quantile",
        scale: Any = "auto",
        scale_factor: float = 1.0,
        normalize: bool = False,
        include_bias: bool = False,
        columns: Any = None,
        name: str | None = None,
    ) -> None:
        self.n_centers = n_centers
        self.centers = centers
        self.scale = scale
        self.scale_factor = scale_factor
        self.normalize = normalize
        self.include_bias = include_bias
        self.columns = columns
        self.name = name

    def build(self, selection: Selection, batch: Batch) -> Design:
        self._check_shared()
        placement = Placement(selection, batch, np.random.default_rng(0))
        low, high = extent(selection, batch.table)
        centers = self._centers(placement, low, high)
        if isinstance(self.scale, str):
            check_choice(
                "scale", self.scale, ("auto", "local"), ", or a length or an array of lengths"
            )
            spread = placement.spread
            gaps = np.column_stack([spacings(c[:, None]) for c in (centers / spread).T])
            scale = (
                0.75
                * spread
                * (np.median(gaps, axis=0, keepdims=True) if is_auto(self.scale) else gaps)
            )
        else:
            scale = given_scale(self.scale, centers, selection)
        self._geometry = centers, scale * self.scale_factor
        bounds = np.array(
            [np.minimum(low, centers.min(axis=0)), np.maximum(high, centers.max(axis=0))]
        )
        return Steps(
            selection, *self._geometry, bool(self.normalize), bool(self.include_bias), bounds
        )

    def _centers(self, placement: Placement, low: Array, high: Array) -> Array:
        d = len(low)
        if not isinstance(self.centers, str):
            array = placement.stated(self.centers)
            return given_centers(np.tile(array[:, None], d) if array.ndim == 1 else array, d)
        check_choice("centers", self.centers, ("quantile", "grid"), ", or an array")
        count = 10 if is_auto(self.n_centers) else int(self.n_centers)
        check_size("The steps", count * d, 10 * MAX_CENTERS, "Lower n_centers.")
        if self.centers == "grid":
            return np.linspace(low, high, count) if count > 1 else (low + high)[None] / 2
        (X, weights), levels = placement.sample, (np.arange(count) + 0.5) / count
        return np.column_stack([quantiles(x, weights, levels) for x in X.T])
