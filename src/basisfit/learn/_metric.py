"""Scales, warps and kernels by marginal likelihood.

The likelihood of a Gaussian process is taken on a fresh batch of rows at each step. Most batches
are the neighbours of one row: a random few hundred out of many thousands would be too far apart
to show the short-range structure that the final model will see.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import blas, lapack

from basisfit._arrays import Array, row_squares
from basisfit._blocks import serial_blas
from basisfit.basis._kernels import KERNELS
from basisfit.basis._warp import Embedding, Warp
from basisfit.learn._study import Adam, Parameters, Rows, Study

LEARNABLE_KERNELS = (
    "gaussian",
    "matern12",
    "matern32",
    "matern52",
    "inverse_quadratic",
    "inverse_multiquadric",
)
MAX_MIXED_FEATURES = 80
MAX_STEPPED_FEATURES = 200
MAX_ROWS = 50_000
LEAST_LOG_ALPHA = -23.0
# The widths of normal priors on logs: of scales about their mean, of a feature's share of steps,
# and of each step's height.
SCALE_PRIOR, BEND_PRIOR, STEP_PRIOR = 2.0, 1.0, 0.3

# Rivals of matern32: a kernel, and the changes of log scale and log alpha that make it compare.
RIVALS = [
    *(
        ("gaussian", scale, alpha)
        for scale, alpha in ((0.2, 0), (0.6, 0), (0.6, 1.5), (1.0, 1.5), (1.4, 3))
    ),
    *(("matern12", scale, alpha) for scale, alpha in ((-1.0, -1), (-2.0, -1))),
]


class Component:
    """One kernel of the process, on its own warp of the features.

    Each feature is a positive mix of itself and its soft steps, and so stays monotone. Then a
    matrix near the identity may mix the features.
    """

    def __init__(
        self, embedding: Embedding, kernel: str, log_scale: Array | float, mixing: float = 0.0
    ) -> None:
        """``log_scale`` is the log of an inverse length; ``mixing`` the prior size of the mix."""
        self.embedding, self.kernel, self.owners = embedding, kernel, embedding.owners
        d, self.live = len(embedding.mean), np.isfinite(embedding.spread)
        n_live = max(int(self.live.sum()), 1)
        self.mixing = mixing if 1 < n_live <= MAX_MIXED_FEATURES else 0.0
        n_steps = np.bincount(embedding.stepped, minlength=d)
        self.base = np.append(np.where(n_steps, 0.5, 1.0), 0.8 / n_steps[embedding.stepped])
        self.base /= np.sqrt(n_live)
        self.signs = np.append(1.0 * (n_steps > 0), -np.ones(len(embedding.stepped)))
        self.to_features = (self.owners[:, None] == np.arange(d)) * 1.0 if n_steps.any() else None
        shapes = {
            "scale": (d,),
            "bend": (d,),
            "step": (len(self.owners),),
            "common_bend": (),
            "amplitude": (),
        }
        self.theta = Parameters(shapes | {"mix": (d, d) if self.mixing else (0, 0)})
        self.theta["scale"] = log_scale
        self.gradient = self.theta.like()

    def rates(self, is_first: bool) -> Array:
        rates = self.theta.like(0.5 * (self.to_features is not None))
        rates["scale"], rates["amplitude"], rates["mix"] = 1.0, 1.5 * (not is_first), 0.15
        return rates.flat

    @property
    def amplitude(self) -> float:
        return float(np.exp(self.theta["amplitude"]))

    def _weights(self) -> Array:
        theta, owners = self.theta, self.owners
        bend = self.signs * (theta["bend"][owners] + theta["common_bend"])
        return self.base * np.exp(theta["scale"][owners] + theta["step"] + bend)

    def _apart(self, E: Array, weights: Array) -> Array:
        """Return the warped features before they are mixed."""
        return (
            E * weights if self.to_features is None else E @ (self.to_features * weights[:, None])
        )

    def _mixed(self, Z: Array) -> Array:
        return Z + Z @ self.theta["mix"] if self.mixing else Z

    def warped(self, E: Array) -> Array:
        return self._mixed(self._apart(E, self._weights()))

    def warp(self) -> Warp:
        if self.to_features is None and not self.mixing:
            return Warp(self.embedding, self._weights())
        return Warp(self.embedding, self.warped(np.eye(len(self.owners))))

    def covariance(self, E: Array, keep: bool = False) -> Array:
        """Return the kernel among some centered rows, and ``keep`` what the gradient needs."""
        weights, kernel = self._weights(), KERNELS[self.kernel]
        apart = self._apart(E, weights)
        Z = self._mixed(apart)
        squares, ones = row_squares(Z)[:, None], np.ones((len(Z), 1))
        s = np.hstack([Z, squares, ones]) @ np.hstack([-2 * Z, ones, squares]).T
        s.flat[:: len(s) + 1] = 0.0
        # Between rows that nearly coincide, a corner's slope would drown all the others.
        slope = kernel.slope(np.float32(1e-6) + s.astype(np.float32)) if keep else None
        K = kernel.value(s)
        if self.theta["amplitude"]:
            K *= self.amplitude
        if keep:
            self._kept = E, weights, apart, np.hstack([Z, ones]), K, slope
        return K

    def backward(self, W: Array, prior_share: float, scale_prior: float) -> Array:
        """Return the gradient of ``½ Σ W K`` and of the priors. W holds its upper half alone."""
        (E, weights, apart, Z, K, slope), theta, g = self._kept, self.theta, self.gradient
        pulled = blas.dsymm(-2 * self.amplitude, (W * slope).T, Z, lower=True)
        by_Z = pulled[:, :-1] - pulled[:, -1:] * Z[:, :-1]
        if self.mixing:
            g["mix"] = (apart.T @ by_Z + prior_share * theta["mix"] / self.mixing**2) * self.live
            by_Z = by_Z + by_Z @ theta["mix"].T
        by_step = weights * np.einsum("ij,ij->j", E, by_Z[:, self.owners])
        by_bend = np.bincount(self.owners, by_step * self.signs)
        apart_from_mean = (
            theta["scale"] - theta["scale"][self.live].sum() / max(self.live.sum(), 1)
        ) * self.live
        g["scale"] = (
            np.bincount(self.owners, by_step) + prior_share * apart_from_mean / scale_prior**2
        )
        g["bend"] = by_bend + prior_share * theta["bend"] / BEND_PRIOR**2
        g["step"] = by_step + prior_share * theta["step"] / STEP_PRIOR**2
        g["common_bend"] = by_bend.sum() + prior_share * theta["common_bend"] / 9
        g["amplitude"] = np.vdot(W, K) - self.amplitude * np.trace(W) / 2 + prior_share / 2
        return g.flat


@dataclass
class Schedule:
    steps: int
    batch_rows: int
    local_share: float = 0.85
    races: bool = False
    """Whether other kernels may take over the first component, half way."""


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
        self.components, self.rows, self.noise = components, rows[:MAX_ROWS], noise
        self.log_alpha, self.is_alpha_fixed = log_alpha, is_alpha_fixed
        self.E = components[0].embedding.values(self.rows.X)
        self._typical_squares: Array = None

    @property
    def alpha(self) -> float:
        return float(np.exp(self.log_alpha))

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

    def deviance(self, batches: list[Array]) -> float:
        """Return −2 log likelihood for each output, up to a constant."""
        squares, count, log_det = 0.0, 0.0, 0.0
        for batch in batches:
            factor, _, own, n = self._factor(batch)
            squares, count = squares + own, count + n
            log_det += 2 * np.log(factor.diagonal()).sum() + (n - len(batch)) * self.log_alpha
        if self.noise is None:
            return float(count * np.mean(np.log(squares / count)) + log_det)
        return float(
            np.mean(squares * self.alpha / self.noise**2) + log_det - count * self.log_alpha
        )

    def gradient(self, batch: Array, prior_share: float, scale_prior: float) -> Array:
        """Return the gradient of half of one batch's deviance and the priors; alpha's is last."""
        factor, solved, squares, count = self._factor(batch, keep=True)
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
        parts = [component.backward(W, prior_share, scale_prior) for component in self.components]
        return np.concatenate([*parts, [by_alpha / 2]])

    def _batches(self, schedule: Schedule, count: int, rng: np.random.Generator) -> list[Array]:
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

    def _judges(self, schedule: Schedule, rng: np.random.Generator) -> list[Array]:
        return self._batches(schedule, min(-(-len(self.rows) // schedule.batch_rows), 4), rng)

    def learn(self, schedule: Schedule, study: Study, label: str) -> "Process":
        n, d = len(self.rows), int(self.components[0].live.sum())
        if n < 4 or not d or not self.rows.y.any():
            return self
        rates = [c.rates(c is self.components[0]) for c in self.components]
        optimizer = Adam(
            np.concatenate([*rates, [1.5 * (not self.is_alpha_fixed)]]), 0.8, 0.95, 1e-3
        )
        edges, pace = np.cumsum(list(map(len, rates))), min(0.3, 2 / schedule.steps**0.5)
        # With few rows for each feature, their scales must stay alike.
        scale_prior = SCALE_PRIOR * min(1.0, n / (4 * d))
        prior_share, batches = max(min(schedule.batch_rows / n, 1.0), 0.1), []
        with serial_blas():
            for step in study.progress(schedule.steps, label):
                if schedule.races and step == schedule.steps // 2:
                    self._race(self._judges(schedule, study.rng))
                batches = batches or self._batches(schedule, 20, study.rng)
                gradient = self.gradient(batches.pop(), prior_share, scale_prior)
                *moves, move = np.split(
                    optimizer.step(gradient, pace * min(1, 2 - 2 * step / schedule.steps)), edges
                )
                for component, own in zip(self.components, moves, strict=True):
                    component.theta.flat -= own
                if not self.is_alpha_fixed:
                    self.log_alpha = float(np.clip(self.log_alpha - move[0], LEAST_LOG_ALPHA, 12))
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

    def prune(self, schedule: Schedule, rng: np.random.Generator) -> bool:
        """Drop a second component that fits only noise, and tell whether the first does better."""
        with serial_blas():
            batches, first = self._judges(schedule, rng), self.components[0]
            # About what a component's parameters gain on pure noise.
            price = (min(first.live.sum(), 20) + 6) * min(
                sum(map(len, batches)) / len(self.rows), 1
            )
            best, components, log_alpha = self.deviance(batches), self.components, self.log_alpha
            if len(components) > 1 and not self.is_alpha_fixed:
                self.components = [first]
                self.log_alpha = float(np.log(self.alpha + components[1].amplitude))
                if (alone := self.deviance(batches)) < best + price / 2:
                    best, components, log_alpha = alone, self.components, self.log_alpha
            self.components, self.log_alpha = [first], 12.0
            noise_alone = self.deviance(batches)
            self.components, self.log_alpha = components, log_alpha
        return bool(best + price < noise_alone)


def start_process(study: Study, components: list[Component], rows: Rows) -> Process:
    """Return a process that keeps whatever alpha or noise the user has stated."""
    settings = study.settings
    if settings.is_least_squares:
        return Process(components, rows, LEAST_LOG_ALPHA, is_alpha_fixed=True)
    noise = None
    if settings.noise is not None and rows.y.shape[1] == len(study.y_units[1]):
        noise = np.maximum(settings.noise / study.y_units[1] / np.sqrt(study.mean_weight), 1e-12)
    if isinstance(settings.alpha, str):
        return Process(components, rows, -3.0, noise=noise)
    return Process(components, rows, float(np.log(settings.alpha / study.mean_weight)), True, noise)
