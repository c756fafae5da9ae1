"""A summary's penalized columns, freed of what its unpenalized ones explain."""

from dataclasses import dataclass

import numpy as np

from basisfit._arrays import EPS, Array, triangular_factor
from basisfit._penalty import Penalty
from basisfit.linear._summary import Origin, Summary


def rounding_levels(summary: Summary, origin: Origin) -> Array:
    """Return for each column of A the norm below which a part of it is only rounding.

    That has two sources: the column's values before they were shifted, and the sums over rows.
    """
    offsets = np.append(np.zeros(int(origin.has_intercept)), np.abs(origin.phi))
    growth = np.sqrt(origin.n_columns) * (4 + np.sqrt(summary.count))
    levels = EPS * (
        4 * offsets * np.sqrt(summary.weight) + growth * np.sqrt(summary.column_squares)
    )
    return np.where(levels > 0, levels, 1.0)


def free_columns(penalties: list[Penalty], origin: Origin) -> Array:
    intercept = np.ones(int(origin.has_intercept), dtype=bool)
    return np.concatenate([intercept, *(penalty.is_free for penalty in penalties)])


def _orthonormal(A: Array, levels: Array) -> tuple[Array, Array, float]:
    """Return orthonormal columns ``Q = A T`` for what A spans beyond its rounding, then T, and the
    log determinant of ``AᵀA`` on that span.
    """
    if not A.size:
        return A, np.empty((0, 0)), 0.0
    Q, values, Vt = np.linalg.svd(A / levels, full_matrices=False)
    Q, values, Vt = Q[:, values > 1], values[values > 1], Vt[values > 1]
    # With the largest rows first, QR keeps the digits of columns in very different units.
    volume = triangular_factor((Vt * levels).T[np.argsort(-levels)])
    return Q, Vt.T / values / levels[:, None], 2 * np.log(values * np.abs(volume.diagonal())).sum()


@dataclass
class Reduction:
    A: Array
    """The penalized columns. Those that hold nothing but rounding are zero."""
    Y: Array
    rest: Array
    levels: Array
    """The rounding levels of the penalized columns."""
    variances: Array
    free: Array
    free_root: Array
    """Turns the unpenalized columns into orthonormal ones."""
    regression: Array
    free_weights: Array
    """The coefficients of the penalized columns, and of Y, on the unpenalized ones."""
    n_left: int
    log_det: float
    """Of the Gram matrix of the unpenalized columns."""
    is_free_singular: bool
    """Whether some of those repeat others, as the tails of two terms may."""

    @staticmethod
    def of(summary: Summary, origin: Origin, free: Array) -> "Reduction":
        levels, root = rounding_levels(summary, origin), summary.as_root()
        A, Y = root.matrix, root.cross
        if origin.has_intercept:
            # The intercept goes first and alone, so that it takes every constant part.
            size = np.linalg.norm(A[:, 0])
            unit = A[:, 0] / size
            means = unit @ A / size
            A = A - np.outer(size * unit, means)
        squares = np.einsum("ij,ij->j", A, A)
        live = squares > levels**2
        others = np.flatnonzero(free & live)
        Q, to_Q, log_det = _orthonormal(A[:, others], levels[others])
        free_root = np.zeros((len(free), Q.shape[1]))
        free_root[others] = to_Q
        A = A[:, ~free] * live[~free]
        along = Q.T @ A
        if Q.size:
            A -= Q @ along
        if origin.has_intercept:
            free_root[0] = -means @ free_root
            free_root = np.column_stack([np.eye(len(free), 1) / size, free_root])
            Q, along = np.column_stack([unit, Q]), np.vstack([size * (means * live)[~free], along])
            log_det += 2 * np.log(size)
        free_root, explained = free_root[free], Q.T @ Y
        return Reduction(
            A=A,
            Y=Y - Q @ explained,
            rest=root.squares,
            levels=levels[~free],
            variances=(squares * live)[~free] / summary.weight,
            free=free,
            free_root=free_root,
            regression=free_root @ along,
            free_weights=free_root @ explained,
            n_left=summary.count - Q.shape[1],
            log_det=log_det,
            is_free_singular=to_Q.shape[1] < len(others),
        )

    @property
    def n_free(self) -> int:
        return self.free_root.shape[1]

    def weights(self, penalized: Array) -> Array:
        """Return the weights on all columns, given those on the penalized ones."""
        theta = np.empty((len(self.free), penalized.shape[1]))
        theta[~self.free] = penalized
        theta[self.free] = self.free_weights - self.regression @ penalized
        return theta

    def root(self, directions: Array) -> Array:
        """Return a covariance root on all columns, given one on the penalized ones."""
        root = np.zeros((len(self.free), self.n_free + directions.shape[1]))
        root[self.free] = np.hstack([self.free_root, -self.regression @ directions])
        root[~self.free, self.n_free :] = directions
        return root
