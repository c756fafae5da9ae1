"""Missing values, filled in from the rest of their row."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from basisfit._arrays import Array
from basisfit._blocks import blocks

MAX_JOINT_FEATURES = 100
N_KNOTS = 64


@dataclass
class Imputer:
    """Conditional means under a Gaussian copula, or plain means where none was fitted.

    Ranks make a monotone relation, such as a weight's to a length, as useful as a linear one.
    """

    means: Array
    knots: list[tuple[Array, Array]] | None = None
    """For each feature, some values and their normal scores."""
    precision: Array = None

    @staticmethod
    def fit(X: Array, weights: Array, means: Array) -> "Imputer":
        d = X.shape[1]
        if not 1 < d <= MAX_JOINT_FEATURES:
            return Imputer(means)
        knots = [_knots(x, weights, mean) for x, mean in zip(X.T, means, strict=True)]
        imputer, gaps = Imputer(means, knots, np.eye(d)), np.isnan(X)
        scores, shares = imputer._scores(X), weights / weights.sum()
        for _ in range(6):  # Expectation-maximization, with each gap's own variance.
            filled = imputer._conditional(scores, gaps)
            unknown = shares @ gaps / imputer.precision.diagonal()
            imputer.precision = np.linalg.inv(
                (filled.T * shares) @ filled + np.diag(unknown + 1e-3)
            )
        return imputer

    def _scores(self, X: Array) -> Array:
        assert self.knots is not None
        scores = [np.interp(x, *knots) for x, knots in zip(X.T, self.knots, strict=True)]
        return np.where(np.isnan(X), 0.0, np.column_stack(scores))

    def _conditional(self, scores: Array, gaps: Array) -> Array:
        filled, rows, d = scores.copy(), np.flatnonzero(gaps.any(axis=1)), scores.shape[1]
        for part in blocks(len(rows), d * d):
            index = rows[part]
            missing = gaps[index]
            system = np.where(missing[:, :, None] & missing[:, None, :], self.precision, np.eye(d))
            pull = -(scores[index] @ self.precision) * missing
            filled[index] += np.linalg.solve(system, pull[:, :, None])[:, :, 0]
        return filled

    def fill(self, X: Array) -> Array:
        gaps = np.isnan(X)
        if self.knots is None:
            return np.where(gaps, self.means, X)
        scores = self._conditional(self._scores(X), gaps)
        guesses = [
            np.interp(z, *knots[::-1]) for z, knots in zip(scores.T, self.knots, strict=True)
        ]
        return np.where(gaps, np.column_stack(guesses), X)


def _knots(x: Array, weights: Array, mean: float) -> tuple[Array, Array]:
    known = ~np.isnan(x)
    if not known.any():
        return np.array([mean]), np.zeros(1)
    values, index = np.unique(x[known], return_inverse=True)
    mass = np.bincount(index, weights[known])
    levels = np.clip((np.cumsum(mass) - mass / 2) / mass.sum(), 1e-9, 1 - 1e-9)
    kept = np.unique(np.linspace(0, len(values) - 1, N_KNOTS).round().astype(int))
    return values[kept], ndtri(levels[kept])
