"""The choice of alpha, from a spectrum that prices every value at little cost."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from basisfit._arrays import EPS, Array

CRITERIA = ("evidence", "loo", "gcv")
GRID_STEP = 0.5
SIDES = np.array([[-1], [0], [1]])

Criterion = Callable[[Array], Array]
"""Maps trial alphas, (n_trials, 1) or (n_trials, n_outputs), to (n_trials, n_outputs) losses."""


@dataclass
class Spectrum:
    """A ridge problem along the singular directions of its whitened, penalized columns.

    What the unpenalized columns explain has been taken out of both sides.
    """

    values: Array
    """Squared singular values."""
    signal: Array
    """The targets along each direction, (n_values, n_outputs)."""
    rest: Array
    """The targets' squares outside all directions."""
    n_left: int
    """Observations less unpenalized columns."""
    floor: float
    """The least alpha that rounding leaves meaningful."""

    def _sums(self, alphas: Array, power: int) -> tuple[Array, Array]:
        """Return what is left of each direction, and the squared signal weighted by its power."""
        left = alphas[:, None, :] / (self.values[:, None] + alphas[:, None, :])
        if alphas.shape[1] == 1:
            return left, self.rest + left[:, :, 0] ** power @ self.signal**2
        return left, self.rest + np.einsum("trk,rk->tk", left**power, self.signal**2)

    def residuals(self, alphas: Array) -> tuple[Array, Array]:
        """Return the residual sum of squares and the residual degrees of freedom."""
        left, squares = self._sums(alphas, 2)
        return squares, np.maximum(self.n_left - len(self.values) + left.sum(axis=1), EPS**2)

    def evidence_terms(self, alphas: Array) -> tuple[Array, Array]:
        """Return the least penalized sum of squares, and ``log det(I + ΦᵀΦ / alpha)``."""
        left, squares = self._sums(alphas, 1)
        return squares, -np.log(left).sum(axis=1)

    def evidence(self, noise: float | None) -> Criterion:
        return lambda alphas: deviance(*self.evidence_terms(alphas), self.n_left, noise)

    def gcv(self, alphas: Array) -> Array:
        squares, dof = self.residuals(alphas)
        return self.n_left * (np.log(squares + np.finfo(float).tiny) - 2 * np.log(dof))

    def choose(
        self, rule: str | float | Array, noise: float | None, loo: Criterion | None = None
    ) -> Array:
        """Return each output's alpha: the one given, or the best by a rule."""
        if not isinstance(rule, str):
            return np.full(len(self.rest), rule, dtype=float)
        top = self.values.max(initial=0.0)
        if top == 0:
            return np.ones(len(self.rest))
        criterion = {"evidence": self.evidence(noise), "gcv": self.gcv, "loo": loo}[rule]
        assert criterion is not None
        can_interpolate = np.count_nonzero(self.values > self.floor) >= self.n_left
        low = max(self.floor, 1e-6 * self.values[self.values > self.floor].min(initial=top))
        if not can_interpolate and rule != "loo":
            low = self.floor  # Without noise, the optimum lies far below the least value.
        grid = np.arange(np.log(1e7 * top), np.log(low), -GRID_STEP)
        if self.n_left < 2 and noise is None:
            return np.full(len(self.rest), np.exp(grid[0]))  # Nothing tells signal from noise.
        losses = criterion(np.exp(grid)[:, None])
        best = _refine(criterion, grid, losses)
        if can_interpolate and rule != "loo" and noise is None:
            # These criteria level off at "no noise at all", which the rows cannot tell from
            # some noise. Take the smoothest fit that they do not reject (χ² at 95%).
            least = losses.min(axis=0)
            smoothest = grid[np.argmax(losses < least + 3.84, axis=0)]
            best = np.where(losses[-1] < least + 0.1, smoothest, best)
        return np.exp(best)


def deviance(squares: Array, log_det: Array, n_left: int, noise: float | None) -> Array:
    """Return −2 log evidence but for terms that alpha leaves alone, at the best noise if None."""
    if noise is not None:
        return squares / noise**2 + n_left * np.log(2 * np.pi * noise**2) + log_det
    variance = squares / max(n_left, 1) + np.finfo(float).tiny
    return n_left * (1 + np.log(2 * np.pi * variance)) + log_det


def _refine(criterion: Criterion, grid: Array, losses: Array) -> Array:
    """Move from each output's best grid point to its minimum, by ever narrower parabolas."""
    index = losses.argmin(axis=0)
    best, inside = grid[index], (index > 0) & (index < len(grid) - 1)
    below, at, above = losses[(index - SIDES) % len(grid), np.arange(len(index))]
    for step in (GRID_STEP, 0.05, 0.003, 0.003, 0.003):
        if step < GRID_STEP:
            below, at, above = criterion(np.exp(best + step * SIDES))
        curvature = below - 2 * at + above
        # A curvature lost in rounding would send the result anywhere.
        sound = inside & (curvature > 1e4 * EPS * np.abs(at))
        move = (below - above) / (2 * np.where(sound, curvature, np.inf))
        best = best + np.minimum(np.maximum(step * move, -GRID_STEP / 2), GRID_STEP / 2)
        if step < 0.01 and np.abs(move).max() < 0.1:
            break
    return best


def loo_squares(
    residuals: Array, leverages: Array, left: Array, spectrum: Spectrum, alphas: Array
) -> Array:
    """Return the summed squares of some rows' leave-one-out errors for each trial.

    ``residuals`` and ``leverages`` are those of the unpenalized columns alone. ``left`` holds
    the rows' entries of the left singular vectors.
    """
    squared = left**2
    # Starting from the least-squares fit and adding what alpha gives back avoids cancellation.
    residuals = residuals - left @ spectrum.signal
    slack = 1 - leverages[:, None] - squared.sum(axis=1, keepdims=True)
    interpolated = slack < 1e-9
    residuals, slack = np.where(interpolated, 0.0, residuals), np.where(interpolated, 0.0, slack)
    back = alphas[:, None, :] / (spectrum.values[:, None] + alphas[:, None, :])
    errors = (
        (residuals + left @ (trial * spectrum.signal)) / (slack + squared @ trial + EPS**4)
        for trial in back
    )
    return np.array([np.einsum("ik,ik->k", error, error) for error in errors])
