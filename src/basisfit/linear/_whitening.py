"""Coordinates in which a penalty is a plain sum of squares."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import blas, lapack, orth

from basisfit._arrays import EPS, Array, like, namespace
from basisfit._penalty import Penalty


def kernel_factor(matrix: Array, magnitude: float = 0.0) -> Array:
    """Return the upper Cholesky factor of a semi-definite matrix, overwriting it.

    Wide kernels are singular to rounding, so the diagonal gains what rounding may have taken.
    ``magnitude`` is that of larger numbers, if the matrix is what their differences left.
    """
    size = len(matrix)
    matrix.flat[:: size + 1] += 4 * size * EPS * max(matrix.diagonal().max(), magnitude)
    factor, failed = lapack.dpotrf(matrix.T, overwrite_a=True)
    if failed:
        raise ValueError(
            "The kernel is not positive definite on these centers: use penalty='identity'."
        )
    return factor


def confine(matrix: Array, Q: Array, sign: float = 1.0) -> Array:
    """Project a symmetric matrix off the orthonormal Q, in place.

    Along Q it gets eigenvalues of its own typical size and of the given sign.
    """
    if not Q.size:
        return matrix
    along = matrix @ Q
    inner = Q.T @ along
    level = (np.trace(matrix) - np.trace(inner)) / max(len(Q) - Q.shape[1], 1)
    half = along - Q @ (inner + sign * (level if level > 0 else 1.0) * np.eye(len(inner))) / 2
    left, right = np.hstack([half, Q]), np.hstack([Q, half])
    return blas.dgemm(-1.0, left, right, 1.0, matrix.T, trans_b=True, overwrite_c=True).T


@dataclass
class Whitening:
    """``w = W u`` such that the penalty is ``‖u‖²``, with a block of W for each term."""

    blocks: list[Array]
    """1-D where diagonal."""

    @staticmethod
    def of(penalties: list[Penalty], variances: Array) -> "Whitening":
        """``variances`` are those of all penalized columns, and 0 for any that are constant."""
        edges = np.cumsum([np.count_nonzero(~penalty.is_free) for penalty in penalties])
        return Whitening(list(map(_block, penalties, np.split(variances, edges[:-1]))))

    @property
    def slices(self) -> list[slice]:
        edges = np.cumsum([0, *map(len, self.blocks)]).tolist()
        return list(map(slice, edges, edges[1:]))

    def scaled(self, factors: Array) -> "Whitening":
        """Return the whitening of the penalties times their factors."""
        return Whitening([W / np.sqrt(f) for W, f in zip(self.blocks, factors, strict=True)])

    def columns(self, A: Array) -> Array:
        """Return ``A W``."""
        parts = [
            A[:, part] * like(W, A) if W.ndim == 1 else A[:, part] @ like(W, A)
            for W, part in zip(self.blocks, self.slices, strict=True)
        ]
        return parts[0] if len(parts) == 1 else namespace(A).concat(parts, axis=1)

    def weights(self, u: Array) -> Array:
        """Return ``W u``."""
        parts = [
            W[:, None] * u[part] if W.ndim == 1 else W @ u[part]
            for W, part in zip(self.blocks, self.slices, strict=True)
        ]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)


def _block(penalty: Penalty, variances: Array) -> Array:
    kept = ~penalty.is_free
    if penalty.matrix.ndim == 1 or not kept.any():
        charges = (penalty.matrix if kept.any() else np.ones(penalty.size))[kept]
        if penalty.relative:
            charges = charges * np.where(variances > 0, variances, np.inf)
        return charges**-0.5
    matrix = penalty.matrix if kept.all() else penalty.matrix[np.ix_(kept, kept)]
    if penalty.constraints is None:
        return lapack.dtrtri(kernel_factor(matrix), overwrite_c=True)[0]
    Q = orth(penalty.constraints[kept])
    if Q.shape[1] == len(Q):
        return np.zeros(len(Q))
    magnitude = max(matrix.max(), -matrix.min())
    W = lapack.dtrtri(kernel_factor(confine(matrix, Q), magnitude), overwrite_c=True)[0]
    return W - Q @ (Q.T @ W)
