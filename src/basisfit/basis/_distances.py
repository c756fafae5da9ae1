"""Squared distances from a block of rows to all centers, by one matrix product."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from basisfit._arrays import (
    LN2,
    Array,
    cast,
    empty,
    exp2,
    is_single,
    like,
    namespace,
    row_squares,
    transposed,
)

# The product errs by about eps ‖c‖², where c is a center in units of the scale. Up to this
# ‖c‖², that is under 1e-12. Beyond it, or where the kernel is sharp, entries under ‖c‖² / LIMIT
# are computed again from differences, which leaves all with a relative error under 1e-12.
LIMIT = 1e3


@dataclass
class Distances:
    """``‖(x − ξⱼ) Rⱼ‖²``, which is linear in a few functions of x."""

    centers: Array
    roots: Array
    """R: inverse scales, (1 or M, d), or matrices, (1 or M, d, d)."""

    def __post_init__(self) -> None:
        self.origin, roots = _middle(self.centers), self.roots
        self.is_shared = len(roots) == 1
        self.sizes = _middle(np.abs(roots) if roots.ndim == 2 else np.linalg.norm(roots, axis=2))
        """Each feature's typical inverse scale."""
        self.common = roots[0] if self.is_shared else self.sizes
        C = self._to_common(transposed(self.centers))
        if self.is_shared:
            self.norms = np.sum(C * C, axis=0)
            self.matrix = np.vstack([-2 * C, np.ones(C.shape[1]), self.norms])
            self.to_powers_of_two = self.matrix * (-0.5 / LN2)
            return
        inverse = np.divide(1, self.sizes, out=np.zeros(len(C)), where=self.sizes > 0)
        if roots.ndim == 2:
            self.pairs = np.tile(np.arange(len(C)), (2, 1))
            quadratic = (roots * inverse).T ** 2
            pulled = quadratic * C
            self.norms = np.sum(pulled * C, axis=0)
        else:
            i, j = self.pairs = np.array(np.triu_indices(len(C)))
            metrics = roots @ roots.mT * np.outer(inverse, inverse)
            quadratic = metrics[:, i, j].T * np.where(i == j, 1, 2)[:, None]
            pulled = np.einsum("mij,jm->im", metrics, C)
            self.norms = np.sum(np.abs(quadratic * C[i] * C[j]), axis=0)
        self.matrix = np.vstack([-2 * pulled, quadratic, np.sum(pulled * C, axis=0)])

    @cached_property
    def rounding(self) -> float:
        return 1 + float(self.norms.max())

    def _to_common(self, X: Array) -> Array:
        """Center and scale points that stand in columns."""
        U = X - like(self.origin[:, None], X)
        if self.common.ndim == 2:
            return like(self.common.T, U) @ U
        U *= like(self.common[:, None], U)
        return U

    def lift(self, X: Array, single: bool) -> Array:
        """Return the functions of x that the product takes, followed by x itself."""
        d, n_lifted = X.shape[1], len(self.matrix)
        rows = empty((n_lifted + d, X.shape[0]), X)
        rows[n_lifted:, :] = X.T
        rows[:d, :] = U = self._to_common(rows[n_lifted:, :])
        if self.is_shared:
            rows[d, :] = row_squares(U.T)
        else:
            left, right = (namespace(U).take(U, like(index, U), axis=0) for index in self.pairs)
            rows[d : n_lifted - 1, :] = left * right
        rows[n_lifted - 1, :] = 1.0
        return cast(rows, single).T

    def moved_to(self, centers: Array) -> "Distances":
        return Distances(centers, self.roots)

    def points(self, rows: Array) -> Array:
        return rows[:, len(self.matrix) : len(self.matrix) + len(self.origin)]

    def gaussians(self, rows: Array, out: Array) -> Array | None:
        """Return ``exp(−s/2)`` in two passes, if no entry can underflow or need repair."""
        if not (self.is_shared and isinstance(rows, np.ndarray)):
            return None
        farthest = rows[:, len(self.origin)].max() ** 0.5 + self.rounding**0.5
        if not farthest < (13 if is_single(rows) else 37) or self.rounding > LIMIT:
            return None
        t = np.matmul(rows[:, : len(self.matrix)], like(self.to_powers_of_two, rows), out=out)
        return exp2(t)

    def squared(self, rows: Array, is_sharp: bool) -> Array:
        s = rows[:, : len(self.matrix)] @ like(self.matrix, rows)
        if not is_sharp and self.norms.max() < LIMIT:
            return s
        xp, n_centers = namespace(s), s.shape[1]
        doubtful = xp.reshape(s < like(self.norms / LIMIT + 1e-300, s), (-1,))
        (index,) = xp.nonzero(doubtful)
        if not index.shape[0]:
            return s
        X, units = cast(self.points(rows), single=False), index % n_centers
        steps = xp.take(X, index // n_centers, axis=0) - xp.take(
            like(self.centers, X), units, axis=0
        )
        roots = (
            like(self.roots, X) if self.is_shared else xp.take(like(self.roots, X), units, axis=0)
        )
        steps = steps * roots if roots.ndim == 2 else (steps[:, None, :] @ roots)[:, 0, :]
        flat = xp.reshape(s, (-1,))
        flat[doubtful] = xp.astype(xp.vecdot(steps, steps), s.dtype)
        return xp.reshape(flat, s.shape)

    def slopes(self, rows: Array, S: Array, weights: Array | float = 1.0) -> Array:
        """Return the gradient in x of ``Σⱼ weightsⱼ Sⱼ sⱼ(x)``, with S held fixed."""
        d = len(self.origin)
        U, lifted = rows[:, :d], S @ (self.matrix[:-1] * weights).T
        slopes, quadratic = lifted[:, :d], lifted[:, d:]
        if self.is_shared or self.roots.ndim == 2:
            slopes += 2 * U * quadratic
        else:
            i, j = self.pairs
            slopes += (quadratic * U[:, j]) @ np.eye(d)[i] + (quadratic * U[:, i]) @ np.eye(d)[j]
        return slopes @ self.common.T if self.common.ndim == 2 else slopes * self.common


@dataclass
class Projections:
    """``((αⱼᵀx − ξⱼ) / λⱼ)²``. With one feature and α = 1, these are exact distances."""

    directions: Array
    centers: Array
    roots: Array
    """ξ and 1 / λ, each a column. One λ may serve all."""

    def __post_init__(self) -> None:
        self.matrix = np.vstack([self.directions.T, -self.centers.T])
        self.is_shared = (
            len(self.roots) == 1 and np.all(self.directions == 1) and len(self.matrix) == 2
        )
        self.sizes = _middle(np.abs(self.directions * self.roots))
        self.origin = np.zeros(len(self.sizes))
        self.rounding = 1 + float(np.abs(self.centers * self.roots).max())

    def lift(self, X: Array, single: bool) -> Array:
        xp = namespace(X)
        return cast(xp.concat([X.T, xp.ones_like(X.T[:1, :])], axis=0), single).T

    def points(self, rows: Array) -> Array:
        return rows[:, : len(self.origin)]

    def moved_to(self, centers: Array) -> "Projections":
        return Projections(np.ones_like(centers), centers, self.roots)

    def gaussians(self, rows: Array, out: Array) -> None:
        """Exact differences leave no pass to save."""

    def _signed(self, rows: Array) -> Array:
        t = (like(self.matrix.T, rows) @ rows[:, : len(self.matrix)].T).T
        t *= float(self.roots[0, 0]) if len(self.roots) == 1 else like(self.roots.T, t)
        return t

    def squared(self, rows: Array, is_sharp: bool) -> Array:
        t = self._signed(rows)
        t *= t
        return t

    def slopes(self, rows: Array, S: Array, weights: Array | float = 1.0) -> Array:
        S *= self._signed(rows)
        return S @ (2 * (self.directions * self.roots).T * weights).T


def _middle(a: Array) -> Array:
    """Return each column's upper median, at a tenth of the cost of ``np.median``."""
    return np.sort(a, axis=0)[len(a) // 2]


def distances_to(centers: Array, roots: Array) -> Distances | Projections:
    if centers.shape[1] == 1:
        return Projections(np.ones_like(centers), centers, roots.reshape(-1, 1))
    return Distances(centers, roots)
