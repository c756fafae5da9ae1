"""Smooth maps of the features, and designs that see their rows through one."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from basisfit._arrays import Array, apply, cast, like, namespace
from basisfit._design import Design
from basisfit._inputs.rows import location_and_spread
from basisfit._inputs.selection import Selection
from basisfit._penalty import Penalty

# Beyond this many spreads from the mean, a feature grows only as its logarithm.
FENCE = 4.0


@dataclass
class Embedding:
    """The standardized features, then a soft step between each two of their quantiles."""

    mean: Array
    spread: Array
    stepped: Array
    """The feature of each step."""
    knots: Array
    widths: Array
    fence: float = FENCE

    @staticmethod
    def fit(X: Array, weights: Array, n_steps: int, fence: float = FENCE) -> "Embedding":
        none = np.empty(0)
        plain = Embedding(*location_and_spread(X, weights), none.astype(np.intp), none, none, fence)
        if not n_steps:
            return plain
        rows = np.linspace(0.005 * (len(X) - 1), 0.995 * (len(X) - 1), n_steps + 1).round()
        edges = np.sort(plain.values(X), axis=0)[rows.astype(int)].T
        gaps = np.diff(edges)
        kept = gaps > 1e-6
        kept &= kept.sum(axis=1, keepdims=True) > 1  # A step adds nothing to a two-valued feature.
        knots = (edges[:, 1:] + edges[:, :-1]) / 2
        return replace(
            plain, stepped=np.nonzero(kept)[0], knots=knots[kept], widths=0.7 * gaps[kept]
        )

    @property
    def owners(self) -> Array:
        """The feature of each column."""
        return np.append(np.arange(len(self.mean)), self.stepped)

    def _standardized(self, X: Array) -> tuple[Array, Array | None]:
        """Return the features with their tails drawn in, and how far past the fence they were."""
        xp = namespace(X)
        with np.errstate(over="ignore"):
            U = (X - like(self.mean, X)) / like(self.spread, X)
        if xp.max(xp.abs(U)) <= self.fence:
            return U, None
        inside = xp.clip(U, -self.fence, self.fence)
        excess = xp.clip(xp.abs(U - inside), max=1e300)
        return inside + xp.sign(U) * xp.log1p(excess), excess

    def _steps(self, U: Array) -> Array:
        t = namespace(U).take(U, like(self.stepped, U), axis=1)
        t -= like(self.knots, U)
        t *= like(1 / self.widths, U)
        return apply("tanh", t)

    def values(self, X: Array) -> Array:
        U = self._standardized(X)[0]
        return namespace(U).concat([U, self._steps(U)], axis=1) if len(self.knots) else U

    def slopes(self, X: Array, weights: Array) -> Array:
        """Return the gradient in x of the columns times their weights, which differ by row."""
        (U, excess), d = self._standardized(X), len(self.mean)
        slopes = weights[:, :d]
        if len(self.knots):
            to_features = (self.stepped[:, None] == np.arange(d)) / self.widths[:, None]
            slopes = slopes + (weights[:, d:] * (1 - self._steps(U) ** 2)) @ to_features
        return (slopes if excess is None else slopes / (1 + excess)) / self.spread


@dataclass
class Warp:
    """A linear map of an embedding. A 1-D matrix is a diagonal."""

    embedding: Embedding
    matrix: Array

    def __call__(self, X: Array) -> Array:
        E = self.embedding.values(X)
        return E * like(self.matrix, E) if self.matrix.ndim == 1 else E @ like(self.matrix, E)

    def slopes(self, X: Array, weights: Array) -> Array:
        back = weights * self.matrix if self.matrix.ndim == 1 else weights @ self.matrix.T
        return self.embedding.slopes(X, back)

    def feature_sizes(self, X: Array) -> Array:
        """Return how far each feature's typical variation moves the warped rows."""
        E, owners = self.embedding.values(X), self.embedding.owners
        E = E - E.mean(axis=0)
        if self.matrix.ndim == 1:
            return np.abs(self.matrix) * E.std(axis=0)
        parts = (E[:, owners == j] @ self.matrix[owners == j] for j in range(X.shape[1]))
        return np.array([np.linalg.norm(part) for part in parts]) / np.sqrt(len(X))


def warped_selection(width: int) -> Selection:
    """Return the selection of a design that is given warped rows, and so never reads a table."""
    return Selection(tuple(range(width)), tuple("number" for _ in range(width)))


@dataclass
class Warped(Design):
    """The sum of some designs with the same columns, each behind its own warp.

    With several, they are kernels on the same centers, and so is their sum.
    """

    parts: list[Design]
    warps: list[Warp]
    amplitudes: list[float]
    sites: Array = None
    """The centers before any warp, where they are training rows."""
    at_every_site: bool = False

    def __post_init__(self) -> None:
        origin = self.warps[0].embedding.mean[None]
        sizes = [
            p.lift(w(origin), False).shape[1] for p, w in zip(self.parts, self.warps, strict=True)
        ]
        self.edges = np.cumsum([origin.shape[1], *sizes]).tolist()

    @property
    def n_basis(self) -> int:
        return self.parts[0].n_basis

    @property
    def width(self) -> int:
        return max(part.width for part in self.parts) + len(self.warps[0].matrix)

    @property
    def rounding(self) -> float:
        return max(part.rounding for part in self.parts)

    def lift(self, X: Array, single: bool) -> Array:
        lifted = [
            part.lift(warp(X), single) for part, warp in zip(self.parts, self.warps, strict=True)
        ]
        return namespace(X).concat([cast(X, single), *lifted], axis=1)

    def own(self, rows: Array, position: int) -> Array:
        """Return one part's encoded rows."""
        return rows[:, self.edges[position] : self.edges[position + 1]]

    def _sum(self, values: Any) -> Array:
        total = None
        for value, amplitude in zip(values, self.amplitudes, strict=True):
            if amplitude != 1:
                value *= amplitude
            if total is not None:
                value += total
            total = value
        return total

    def block(self, rows: Array) -> Array:
        return self._sum(part.block(self.own(rows, i)) for i, part in enumerate(self.parts))

    def dot(self, rows: Array, coef: Array) -> Array:
        return self._sum(part.dot(self.own(rows, i), coef) for i, part in enumerate(self.parts))

    def slopes(self, rows: Array, weights: Array) -> Array:
        X = rows[:, : self.edges[0]]
        pairs = enumerate(zip(self.parts, self.warps, strict=True))
        return self._sum(
            warp.slopes(X, part.slopes(self.own(rows, i), weights)) for i, (part, warp) in pairs
        )

    def kernel(self, a: Array, b: Array) -> Array:
        return self._sum(p.kernel(self.own(a, i), self.own(b, i)) for i, p in enumerate(self.parts))

    def novelty(self, rows: Array) -> Array | None:
        return self.parts[0].novelty(self.own(rows, 0))

    def penalty(self, kind: str) -> Penalty:
        penalties = [part.penalty(kind) for part in self.parts]
        first = penalties[0]
        if first.prior_variance is not None:
            first.matrix = self._sum(penalty.matrix for penalty in penalties)
            first.prior_variance = sum(self.amplitudes)
        return first

    def names(self, inputs: list[str]) -> list[str]:
        return self.parts[0].names([f"z{j}" for j in range(self.parts[0].selection.width)])

    def unit_per_site(self, kind: str) -> slice | None:
        return slice(0, self.n_basis) if self.at_every_site and kind != "identity" else None

    def has_units_at(self, points: Array) -> bool:
        return np.array_equal(points, self.sites)
