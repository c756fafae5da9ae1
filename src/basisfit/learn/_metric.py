"""Scales, warps and kernels by marginal likelihood.

The likelihood of a Gaussian process is taken on a fresh batch of rows at each step. Most batches
are the neighbours of one row: a random few hundred out of many thousands would be too far apart
to show the short-range structure that the final model will see.
"""

from copy import copy
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import blas, lapack
from scipy.optimize import Bounds, minimize

from basisfit._arrays import Array, row_squares
from basisfit._blocks import serial_blas
from basisfit.learn._component import Component
from basisfit.learn._study import Adam, Rows, Study

LEARNABLE_KERNELS = (
    "gaussian",
    "matern12",
    "matern32",
    "matern52",
    "inverse_quadratic",
    "inverse_multiquadric",
)
MAX_ROWS = 50_000
JUDGE_ROWS = 1500
# AIC would charge 2 for a parameter, but these are held back by priors and by few steps.
PRICE = 0.7
LEAST_LOG_ALPHA, MOST_LOG_ALPHA = -23.0, 12.0

# Rivals of matern32: a kernel, and the changes of log scale and log alpha that make it compare.
RIVALS = [
    *(
        ("gaussian", scale, alpha)
        for scale, alpha in ((0.2, 0), (0.6, 0), (0.6, 1.5), (1.0, 1.5), (1.4, 3))
    ),
    *(("matern12", scale, alpha) for scale, alpha in ((-1.0, -1), (-2.0, -1))),
]


@dataclass
class Schedule:
    steps: int
    batch_rows: int
    local_share: float = 0.85
    races: bool = False
    """Whether other kernels may take over the first component, half way."""


def _snapped(standardized: Array) -> Array:
    return np.round(standardized * 2**18) / 2**18


class Process:
    """A sum of components and noise, with ``alpha`` the noise over the first one's variance."""

    def __init__(
        self,
        components: list[Component],
        rows: Rows,
        log_alpha: float,
        is_alpha_fixed: bool = False,
        noise: Array = None,
    ) -> None:
        """``noise`` is each output's standard deviation in the units of ``rows``, if known."""
        self.components, self.noise, rows = components, noise, rows[:MAX_ROWS]
        self.log_alpha, self.is_alpha_fixed = log_alpha, is_alpha_fixed
        # A search magnifies rounding. On a grid, the same data in other units are the very same.
        self.E = _snapped(components[0].embedding.values(rows.X))
        narrowed = {
            name: getattr(rows, name).astype(np.float32).astype(float)
            for name in ("weights", "scatter")
        }
        self.rows = replace(rows, y=_snapped(rows.y), **narrowed)
        self._typical_squares: Array = None

    @property
    def alpha(self) -> float:
        return float(np.exp(min(self.log_alpha, 100.0)))

    def _factor(self, batch: Array, keep: bool = False) -> tuple[Array, Array, Array, float]:
        """Return a batch's Cholesky factor, solved targets, squares and number of observations."""
        E, rows = self.E[batch], self.rows
        E -= E.mean(axis=0)
        first, *others = (component.covariance(E, keep) for component in self.components)
        A = first + 1.0  # A batch has a level of its own.
        for K in others:
            A += K
        noise, jitter = self.alpha / rows.weights[batch], 1e-11 * A[0, 0]
        while True:
            A.flat[:: len(A) + 1] = first[0, 0] + sum(K[0, 0] for K in others) + 1 + noise + jitter
            factor, failed = lapack.dpotrf(A.T, lower=True)
            if not failed or jitter > 1e6:
                break
            jitter *= 100
        solved = lapack.dpotrs(factor, rows.y[batch], lower=True)[0]
        squares = (
            np.sum(rows.y[batch] * solved, axis=0) + rows.scatter[batch].sum(axis=0) / self.alpha
        )
        return factor, solved, squares + 1e-30, len(batch) + rows.repeats[batch].sum()

    def _deviance(self, squares: Array, count: float, log_det: float) -> float:
        if self.noise is None:
            return float(count * np.mean(np.log(squares / count)) + log_det)
        return float(
            np.mean(squares * self.alpha / self.noise**2) + log_det - count * self.log_alpha
        )

    def _log_det(self, factor: Array, count: float) -> float:
        return float(2 * np.log(factor.diagonal()).sum() + (count - len(factor)) * self.log_alpha)

    def deviance(self, batches: list[Array]) -> float:
        """Return −2 log likelihood for each output, up to a constant."""
        terms = [
            (squares, n, self._log_det(factor, n))
            for factor, _, squares, n in map(self._factor, batches)
        ]
        return self._deviance(*map(sum, zip(*terms, strict=True)))

    def gradient(self, batch: Array, prior_share: float) -> tuple[float, Array]:
        """Return half a batch's deviance, and its gradient with the priors'. Alpha's is last."""
        factor, solved, squares, count = self._factor(batch, keep=True)
        loss = self._deviance(squares, count, self._log_det(factor, count)) / 2
        # The variance is common to all batches, or each would explain away its own roughness.
        if self._typical_squares is None or len(batch) == len(self.rows):
            self._typical_squares = squares / count
        self._typical_squares = 0.8 * self._typical_squares + 0.2 * squares / count
        precisions = 1 / self._typical_squares if self.noise is None else self.alpha / self.noise**2
        inverse = lapack.dpotri(factor, lower=True, overwrite_c=True)[0]
        scaled = solved * np.sqrt(precisions / len(squares))
        W = blas.dsyrk(-1.0, scaled, 1.0, inverse, lower=True, overwrite_c=True).T
        by_alpha = self.alpha * W.diagonal() @ (1 / self.rows.weights[batch]) + count - len(batch)
        by_alpha -= np.mean(precisions * self.rows.scatter[batch].sum(axis=0)) / self.alpha
        if self.noise is not None:
            by_alpha += np.mean(precisions * squares) - count
        parts = [
            component.backward(W, prior_share, len(self.rows)) for component in self.components
        ]
        return loss, np.concatenate([*parts, [by_alpha / 2]])

    def batches(self, schedule: Schedule, count: int, rng: np.random.Generator) -> list[Array]:
        n, size = len(self.rows), schedule.batch_rows
        if n <= size:
            return [np.arange(n)] * count
        Z = self.components[0].warped(self.E)
        seeds = Z[rng.integers(n, size=count)]
        distances = row_squares(Z) - 2 * seeds @ Z.T + 1e-6 * rng.random(n)  # No ties for rounding.
        return [
            np.sort(np.argpartition(s, size)[:size])
            if i < schedule.local_share * count
            else rng.choice(n, size, replace=False)
            for i, s in zip(rng.permutation(count), distances, strict=True)
        ]

    def judges(self, schedule: Schedule, rng: np.random.Generator) -> list[Array]:
        """Return up to four batches. Those that are not neighbourhoods do not overlap."""
        count = min(-(-len(self.rows) // schedule.batch_rows), 4)
        if schedule.local_share:
            return self.batches(schedule, count, rng)
        return np.array_split(np.arange(min(len(self.rows), count * schedule.batch_rows)), count)

    @property
    def _has_nothing_to_learn(self) -> bool:
        return len(self.rows) < 4 or not self.components[0].live.any() or not self.rows.y.any()

    def converge(self, schedule: Schedule, study: Study) -> "Process":
        """Fit one unwarped component by L-BFGS, on the same few batches throughout.

        Smooth data have a long ridge, towards wider scales and less noise, that noisy steps
        would take thousands to climb.
        """
        if self._has_nothing_to_learn:
            return self
        component, batches = self.components[0], self.judges(schedule, study.rng)
        theta, ticks = component.theta, iter(study.progress(schedule.steps, "scales"))
        is_free = np.append(component.rates(is_first=True) > 0, not self.is_alpha_fixed)

        def move_to(x: Array) -> None:
            theta.flat[:], self.log_alpha = x[:-1], float(x[-1])

        def loss(x: Array) -> tuple[float, Array]:
            move_to(x)
            next(ticks, None)
            total, gradient = component.scale_prior(len(self.rows))[0], np.zeros(len(x))
            for batch in batches:
                self._typical_squares = None
                own, slopes = self.gradient(batch, 1 / len(batches))
                total, gradient = total + own, gradient + slopes
            return total, gradient * is_free

        lower, upper = np.full(len(is_free), -25.0), np.full(len(is_free), np.inf)
        lower[-1], upper[:-1] = min(LEAST_LOG_ALPHA, self.log_alpha), 10.0
        start, bounds = np.append(theta.flat, self.log_alpha), Bounds(lower, upper)
        options = {"maxfun": schedule.steps, "maxls": 6, "ftol": 1e-7}
        with serial_blas():
            result = minimize(
                loss, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options
            )
        move_to(result.x)
        list(ticks)  # Closes the progress bar.
        return self

    def learn(self, schedule: Schedule, study: Study, label: str) -> "Process":
        """Fit by Adam. A fresh batch at each step keeps many parameters from overfitting."""
        if self._has_nothing_to_learn:
            return self
        n = len(self.rows)
        rates = [c.rates(c is self.components[0]) for c in self.components]
        optimizer = Adam(
            np.concatenate([*rates, [1.5 * (not self.is_alpha_fixed)]]), 0.8, 0.95, 1e-3
        )
        edges, pace = np.cumsum(list(map(len, rates))), min(0.3, 2 / schedule.steps**0.5)
        prior_share = max(min(schedule.batch_rows / n, 1.0), 0.1)
        batches: list[Array] = []
        with serial_blas():
            for step in study.progress(schedule.steps, label):
                if schedule.races and step == schedule.steps // 2:
                    self._race(self.judges(schedule, study.rng))
                batches = batches or self.batches(schedule, 20, study.rng)
                gradient = self.gradient(batches.pop(), prior_share)[1]
                *moves, move = np.split(
                    optimizer.step(gradient, pace * min(1, 2 - 2 * step / schedule.steps)), edges
                )
                for component, own in zip(self.components, moves, strict=True):
                    component.theta.flat -= own
                if not self.is_alpha_fixed:
                    self.log_alpha = float(
                        np.clip(self.log_alpha - move[0], LEAST_LOG_ALPHA, MOST_LOG_ALPHA)
                    )
        return self

    def _race(self, batches: list[Array]) -> None:
        first, scale, log_alpha = (
            self.components[0],
            self.components[0].theta["scale"].copy(),
            self.log_alpha,
        )
        amplitudes = [float(c.theta["amplitude"]) for c in self.components[1:]]

        def deviance(entry: tuple[str, float, float]) -> float:
            change = entry[2] * (not self.is_alpha_fixed)
            first.kernel, first.theta["scale"], self.log_alpha = (
                entry[0],
                scale + entry[1],
                log_alpha + change,
            )
            for component, amplitude in zip(self.components[1:], amplitudes, strict=True):
                component.theta["amplitude"] = amplitude + change
            return self.deviance(batches)

        deviance(min([(first.kernel, 0.0, 0.0), *RIVALS], key=deviance))
        self._typical_squares = None


def best_process(study: Study, fitted: list[Process], n_rows: int = JUDGE_ROWS) -> Process | None:
    """Return the likeliest process for its parameters, or None if plain noise does as well."""
    last = fitted[-1]
    noise = copy(fitted[0])
    noise.log_alpha = MOST_LOG_ALPHA
    with serial_blas():
        (batch,) = last.batches(Schedule(1, n_rows, 1.0), 1, study.rng)
        sizes = [
            len(batch) / len(last.rows) * sum(c.count_parameters() for c in p.components)
            for p in fitted
        ]
        deviances = [process.deviance([batch]) for process in fitted]
        best = int(np.argmin(np.add(deviances, PRICE * np.array(sizes))))
        if study.settings.is_least_squares:
            return fitted[best]
        return (
            fitted[best]
            if min(np.add(deviances, 2 * np.array(sizes))) + 2 < noise.deviance([batch])
            else None
        )


def start_process(study: Study, components: list[Component], rows: Rows) -> Process:
    """Return a process that keeps whatever alpha or noise the user has stated."""
    settings = study.settings
    if settings.is_least_squares:
        # Without noise, a start that is too wide mistakes the jitter for noise, and stays there.
        components[0].theta["scale"] = (
            np.log(min(len(rows), 500)) / max(components[0].live.sum(), 1) - 1
        )
        return Process(components, rows, LEAST_LOG_ALPHA, is_alpha_fixed=True)
    noise = None
    if settings.noise is not None and rows.y.shape[1] == len(study.y_units[1]):
        noise = np.maximum(settings.noise / study.y_units[1] / np.sqrt(study.mean_weight), 1e-12)
    if isinstance(settings.alpha, str):
        return Process(components, rows, -3.0, noise=noise)
    return Process(components, rows, float(np.log(settings.alpha / study.mean_weight)), True, noise)
