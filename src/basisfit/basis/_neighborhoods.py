"""A sparse basis with a function at every site: its kriging weight among the nearest sites."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from basisfit._arrays import Array, like, row_squares, to_host
from basisfit._design import Design
from basisfit.basis._kernels import KERNELS
from basisfit.basis._units import beyond

N_NEIGHBORS = 24
FADE = 0.1
JITTER = 1e-13


@dataclass
class _Patch:
    """Some rows' neighbourhoods. The squared distances s are at most the squared radius H."""

    index: Array
    steps: Array
    s: Array
    H: Array
    edge: Array
    """The step to the first site that is left out."""
    system: Array
    fade: Array
    closeness: Array


@dataclass
class Neighborhoods(Design):
    """``φ(x) = (K + N(x))⁻¹ k(x)`` on the sites nearest x, and 0 elsewhere.

    A site's noise N grows without bound as it nears the edge of the neighbourhood. So it has no
    weight when another takes its place, and φ is continuous. Without nuggets, φⱼ(ξᵢ) = δᵢⱼ.
    """

    points: Array
    nuggets: Array
    shape: str
    radius: float = np.inf
    """A typical distance from a site to the edge of its neighbourhood."""

    @property
    def n_basis(self) -> int:
        return len(self.points)

    @property
    def width(self) -> int:
        return N_NEIGHBORS**2

    @cached_property
    def tree(self) -> KDTree:
        return KDTree(self.points, balanced_tree=False)

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "tree"}

    def names(self, inputs: list[str]) -> list[str]:
        return [f"site{j}" for j in range(self.n_basis)]

    def patch(self, rows: Array, skip: int = 0) -> _Patch:
        """``skip=1`` leaves out the nearest site, which for a site is itself."""
        value, Z = KERNELS[self.shape].value, to_host(rows)
        ranks = range(1 + skip, min(N_NEIGHBORS + 1 + skip, len(self.points)) + 1)
        index = self.tree.query(Z, list(ranks))[1]
        steps = self.points[index] - Z[:, None]
        s = np.einsum("ijk,ijk->ij", steps, steps)
        H, edge, s, steps, index = (
            s[:, -1:] + 1e-300,
            steps[:, -1],
            s[:, :-1],
            steps[:, :-1],
            index[:, :-1],
        )
        ones = np.ones_like(s)
        system = value(np.dstack([steps, s, ones]) @ np.dstack([-2 * steps, ones, s]).mT)
        closeness = np.minimum(s / H, 1 - 1e-9) ** 4
        fade = FADE * (closeness / (1 - closeness)) ** 2
        diagonal = np.arange(s.shape[1])
        system[:, diagonal, diagonal] = (
            1 + JITTER + self.nuggets[index] + fade * (1 - value(H.copy()))
        )
        return _Patch(index, steps, s, H, edge, system, fade, closeness)

    def weights(self, patch: _Patch) -> tuple[Array, Array]:
        """Return the neighbours' values of φ, and the share of the variance that they leave."""
        k = KERNELS[self.shape].value(patch.s.copy())
        phi = np.linalg.solve(patch.system, k[:, :, None])[:, :, 0]
        return phi, np.abs(1 - np.vecdot(phi, k))

    def block(self, rows: Array) -> Array:
        patch, block = self.patch(rows), np.zeros((rows.shape[0], self.n_basis))
        np.put_along_axis(block, patch.index, self.weights(patch)[0], axis=1)
        return like(block, rows)

    def dot(self, rows: Array, coef: Array) -> Array:
        patch = self.patch(rows)
        return like((self.weights(patch)[0][:, None] @ to_host(coef)[patch.index])[:, 0], rows)

    def slopes(self, rows: Array, weights: Array) -> Array:
        p, kernel = self.patch(rows), KERNELS[self.shape]
        own = (
            weights[p.index] if weights.ndim == 1 else np.take_along_axis(weights, p.index, axis=1)
        )
        solved = np.linalg.solve(p.system, np.dstack([own, kernel.value(p.s.copy())]))
        a, by_noise = solved[:, :, 0], -solved[:, :, 0] * solved[:, :, 1]
        # The noise is fade · (1 − D(H)), and log fade rises by 8 / (1 − closeness) with log(s / H).
        rising = by_noise * p.fade * (1 - kernel.value(p.H.copy())) * 8 / (1 - p.closeness)
        by_s = a * kernel.slope(p.s.copy()) + rising / (p.s + 1e-300)
        by_H = -kernel.slope(p.H.copy()) * np.vecdot(by_noise, p.fade)[:, None]
        by_H -= rising.sum(axis=1, keepdims=True) / p.H
        return -2 * ((by_s[:, None] @ p.steps)[:, 0] + by_H * p.edge)

    def kernel(self, a: Array, b: Array) -> Array:
        return KERNELS[self.shape].value(cdist(a, b, "sqeuclidean"))

    def novelty(self, rows: Array) -> Array:
        Z = to_host(rows)
        gaps = np.sqrt(row_squares(self.points[self.tree.query(Z)[1]] - Z))
        return like(beyond(gaps / (4 * self.radius), 0.5), rows)
