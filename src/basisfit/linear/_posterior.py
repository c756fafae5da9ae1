"""Fitted weights, and how uncertain they are."""

from dataclasses import dataclass, field

import numpy as np

from basisfit._arrays import Array, like, namespace, row_squares
from basisfit.linear._summary import Origin
from basisfit.linear._whitening import Whitening


@dataclass
class Settings:
    """How weights are to be fitted."""

    alpha: float | str | Array = "evidence"
    penalty: str = "auto"
    noise: float | None = None
    """The standard deviation of a row of weight 1, or None to estimate it."""
    has_intercept: bool = True
    is_exact: bool = True
    """Whether digits that a Gram matrix loses are worth a slower pass. Statistically they are
    not, so a basis that was itself found by a noisy search does without them.
    """

    @property
    def is_unit_free(self) -> bool:
        """Whether a basis may change its coordinates, as no penalty is tied to the user's own."""
        return self.penalty != "identity" or self.is_least_squares

    @property
    def one_alpha(self) -> float | None:
        """Alpha, if it is given and the same for all outputs."""
        if isinstance(self.alpha, str):
            return None
        first, *others = np.asarray(self.alpha).ravel().tolist()
        return first if all(other == first for other in others) else None

    @property
    def is_least_squares(self) -> bool:
        return self.noise == 0 or self.one_alpha == 0


@dataclass
class Estimate:
    """Weights and statistics, each with a last axis for the outputs."""

    coef: Array
    intercept: Array
    alpha: Array
    noise: Array
    dof: Array
    log_evidence: Array
    term_factors: Array = field(default_factory=lambda: np.ones(1))
    """Each term's alpha, over ``alpha``."""


@dataclass
class NullSpace:
    """The directions that no row has seen, which keep their prior variance."""

    whitening: Whitening
    free: Array
    """Marks the unpenalized columns of A."""
    regression: Array
    """The coefficients of the penalized columns on the unpenalized."""
    seen: Array
    """Orthonormal whitened directions that the rows have seen."""
    variance: Array

    def whitened(self, A: Array) -> Array:
        xp = namespace(A)
        free, penalized = (
            xp.take(A, like(np.flatnonzero(mask), A), axis=1) for mask in (self.free, ~self.free)
        )
        return self.whitening.columns(penalized - free @ like(self.regression, A))


@dataclass
class Posterior:
    """Output k's weights on A have covariance ``noise² root diag(gains[:, k]) rootᵀ``."""

    estimate: Estimate
    root: Array
    gains: Array
    null_space: NullSpace | None = None
    condition: float = 1.0
    """An estimate of how much rounding in a Gram matrix is magnified."""

    def variance(self, A: Array) -> Array:
        """Return the variance of each row of A times the weights."""
        along = like(self.root.T, A) @ A.T
        along *= along
        result = (like((self.gains * self.estimate.noise**2).T, A) @ along).T
        if (null := self.null_space) is not None:
            u = null.whitened(A)
            unseen = row_squares(u) - row_squares(u @ like(null.seen, u))
            result += namespace(A).abs(unseen)[:, None] * like(null.variance, A)
        return result

    def covariance(self, A: Array, B: Array, output: int) -> Array:
        """Return the covariance between the rows of A and of B, each times the weights."""
        variances = self.gains[:, output] * self.estimate.noise[output] ** 2
        result = (A @ self.root * variances) @ (B @ self.root).T
        if (null := self.null_space) is not None:
            u, v = null.whitened(A), null.whitened(B)
            result += (u @ v.T - (u @ null.seen) @ (v @ null.seen).T) * null.variance[output]
        return result


def split_weights(theta: Array, origin: Origin) -> tuple[Array, Array]:
    """Return the coefficients of Φ and the intercept, given the weights on the columns A."""
    if not origin.has_intercept:
        return theta, np.zeros(theta.shape[1])
    return theta[1:], theta[0] + (origin.y - origin.phi @ theta[1:])
