"""What a term charges for its weights."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import block_diag

from basisfit._arrays import Array

PENALTIES = ("auto", "identity", "kernel")


@dataclass
class Penalty:
    """``wᵀ matrix w`` over the columns of one term."""

    matrix: Array
    """Positive semi-definite, or 1-D for a diagonal. The solver may overwrite it."""
    free: Array | None = None
    """Marks the columns that go unpenalized, whatever ``matrix`` holds for them."""
    constraints: Array | None = None
    """The penalized weights must be orthogonal to these columns."""
    relative: bool = False
    """Multiply a diagonal by the variances of the columns, which frees it of their units.

    Products and stacks drop this: their parts come in columns of about unit size.
    """
    prior_variance: float | None = None
    """``k(x, x)`` where the penalty is the norm of a decaying kernel ``k``."""

    @staticmethod
    def identity(size: int, *, relative: bool = False) -> "Penalty":
        return Penalty(np.ones(size), relative=relative)

    @property
    def size(self) -> int:
        return len(self.matrix)

    @property
    def is_free(self) -> Array:
        return np.zeros(self.size, dtype=bool) if self.free is None else self.free

    def dense(self) -> Array:
        return np.diag(self.matrix) if self.matrix.ndim == 1 else self.matrix

    @staticmethod
    def stack(parts: list["Penalty"]) -> "Penalty":
        """Return one penalty for several terms side by side."""
        if all(part.matrix.ndim == 1 for part in parts):
            matrix = np.concatenate([part.matrix for part in parts])
        else:
            matrix = block_diag(*(part.dense() for part in parts))
        constraints = block_diag(
            *(np.zeros((p.size, 0)) if p.constraints is None else p.constraints for p in parts)
        )
        free = np.concatenate([part.is_free for part in parts])
        return Penalty(matrix, free, constraints if constraints.size else None)

    def padded(self, before: int, after: int) -> "Penalty":
        """Return this penalty with unpenalized columns added on both sides."""
        if not before + after:
            return self
        margin = (before, after)
        if self.matrix.ndim == 1:
            matrix = np.pad(self.matrix, margin, constant_values=1.0)
        else:
            matrix = np.pad(self.matrix, margin)
        free = np.pad(self.is_free, margin, constant_values=True)
        if matrix.ndim == 2:
            matrix[free, free] = 1.0  # In a product, these meet penalized columns.
        constraints = self.constraints
        if constraints is not None:
            constraints = np.pad(constraints, (margin, (0, 0)))
        return Penalty(matrix, free, constraints, self.relative, self.prior_variance)

    def __mul__(self, other: "Penalty") -> "Penalty":
        """Return the penalty of the row-wise tensor product of two terms."""
        diagonal = self.matrix.ndim == other.matrix.ndim == 1
        factors = [part.matrix if diagonal else part.dense() for part in (self, other)]
        constraints = []
        if self.constraints is not None:
            constraints.append(np.kron(self.constraints, np.eye(other.size)))
        if other.constraints is not None:
            constraints.append(np.kron(np.eye(self.size), other.constraints))
        return Penalty(
            np.kron(*factors),
            np.outer(self.is_free, other.is_free).ravel(),
            np.hstack(constraints) if constraints else None,
        )
