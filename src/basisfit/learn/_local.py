"""The local layer: what the dense layers leave, kriged among neighbours."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from basisfit._arrays import Array, like
from basisfit._blocks import map_chunks
from basisfit._inputs.selection import Selection
from basisfit.basis._neighborhoods import Neighborhoods
from basisfit.basis._warp import Embedding, Warp, Warped, warped_selection
from basisfit.learn._component import Component
from basisfit.learn._metric import LEAST_LOG_ALPHA, Process, Schedule, best_process
from basisfit.learn._study import Rows, Study
from basisfit.linear._layer import Layer
from basisfit.linear._posterior import Estimate

MAX_DIMENSIONS = 16
LEAST_GAIN = 0.004


@dataclass
class LocalLayer(Layer):
    """Its weights are the residuals themselves, so it needs no solve."""

    design: Warped
    fitted: Estimate
    amplitude: Array
    """The variance of the residuals' process where the layer interpolates, and otherwise 0."""
    y_variance: Array

    @property
    def estimate(self) -> Estimate:
        return self.fitted

    @property
    def target_variance(self) -> Array:
        return self.y_variance

    def variance(self, rows: Any, term: int | None = None) -> Array:
        if not self.amplitude.any():  # Held-out errors account for this layer's part.
            return like(np.zeros((rows.shape[0], len(self.amplitude))), rows)
        inner, own = self.design.parts[0], self.design.own(rows, 0)
        assert isinstance(inner, Neighborhoods)
        left = like(np.outer(inner.weights(inner.patch(own))[1], self.amplitude), rows)
        return left + inner.novelty(own)[:, None] * like(self.y_variance, rows)

    def covariance(self, a: Any, b: Any, output: int) -> Array:
        """Return the prior's, which only shapes draws: their size comes from :meth:`variance`."""
        return self.design.kernel(a, b)

    def term_dofs(self) -> Array:
        return self.fitted.dof[:, None]


@dataclass
class Locality:
    """A short-range kernel, and the distances that choose neighbours for it."""

    warp: Warp
    kernel: str
    alpha: float

    @staticmethod
    def of(process: Process) -> "Locality":
        """Keep the leading principal directions, since a search tree is slow in many."""
        component = process.components[0]
        warp, Z = component.warp(), component.warped(process.E[:5000])
        if Z.shape[1] > 3:
            _, sizes, Vt = np.linalg.svd(Z - Z.mean(axis=0), full_matrices=False)
            V = Vt[: max(min(np.count_nonzero(sizes > 1e-3 * sizes[0]), MAX_DIMENSIONS), 1)].T
            matrix = warp.matrix[:, None] * V if warp.matrix.ndim == 1 else warp.matrix @ V
            warp = warp if process.is_alpha_fixed else replace(warp, matrix=matrix)
        return Locality(warp, component.kernel, 0.0 if process.is_alpha_fixed else process.alpha)

    def design(self, X: Array, weights: Array) -> Neighborhoods:
        Z = self.warp(X)
        return Neighborhoods(warped_selection(Z.shape[1]), Z, self.alpha / weights, self.kernel)

    def krige(self, rows: Rows, values: Array, X: Array) -> Array:
        design, Z = self.design(rows.X, rows.weights), self.warp(X)
        return np.vstack(map_chunks(lambda part: design.dot(Z[part], values), len(Z), design.width))

    def layer(
        self, study: Study, selection: Selection, X: Array, weights: Array, residuals: Array
    ) -> LocalLayer:
        inner, zeros = self.design(X, weights), np.zeros(residuals.shape[1])
        few = np.arange(0, len(X), -(-len(X) // 500))
        own, others = inner.patch(inner.points[few]), inner.patch(inner.points[few], skip=1)
        inner.radius = float(np.sqrt(np.median(others.H)))
        dof, amplitude = len(X) * inner.weights(own)[0][:, 0].mean(), zeros
        if not self.alpha:
            phi, left = inner.weights(others)
            errors = residuals[few] - (phi[:, None] @ residuals[others.index])[:, 0]
            amplitude = np.mean(errors**2, axis=0) / (left.mean() + 1e-300) + 1e-300
        estimate = Estimate(
            residuals, zeros, self.alpha + zeros, zeros, dof + zeros, np.nan + zeros
        )
        design = Warped(selection, [inner], [self.warp], [1.0])
        return LocalLayer(design, study.settings, estimate, amplitude, study.means.var(axis=0))


def _standardized(rows: Rows, residuals: Array) -> Rows:
    size = np.sqrt(np.mean(residuals**2)) + 1e-300
    return replace(rows, y=residuals / size, scatter=rows.scatter / size**2)


def learn_locality(
    study: Study,
    train: Rows,
    held: Rows,
    residuals: Array,
    errors: Array,
    guide: Component,
    kernel: str | None,
) -> tuple[Locality, float, Array, bool]:
    """Find the local kernel that best corrects the dense layers on held-out rows.

    ``residuals`` and ``errors`` are theirs on ``train`` and ``held``, in standardized units.
    Return it, its share, its corrections, and whether they are worth storing the rows for.
    """
    n_outputs, scales = train.y.shape[1], guide.theta["scale"] - guide.theta["scale"].max()
    scales = scales + np.log(max(guide.live.sum(), 1)) / 2
    # Distances that suit the residuals, and distances that suit y: each wins on some data.
    candidates = [
        (_standardized(train, residuals[:, :n_outputs]), 2.0, 0.0, Schedule(200, 128, 1.0)),
        (train, 0.5, 0.3, Schedule(200, 192, 1.0)),
    ]
    results = []
    for rows, shortening, mixing, schedule in candidates:
        component = Component(guide.embedding, kernel or "matern12", scales + shortening, mixing)
        locality = Locality.of(Process([component], rows, 0.0).learn(schedule, study, "local"))
        correction = locality.krige(train, residuals, held.X)
        weighted = correction * held.weights[:, None]
        share = float(
            np.clip(np.vdot(weighted, errors) / (np.vdot(weighted, correction) + 1e-300), 0, 1.25)
        )
        gains = held.weights * np.sum(errors**2 - (errors - share * correction) ** 2, axis=1)
        results.append((gains.sum(), np.linalg.norm(gains), locality, share, correction))
    gain, chance, locality, share, correction = max(results, key=lambda result: result[0])
    least = max(LEAST_GAIN * held.weights @ np.sum(errors**2, axis=1), chance / 2)
    return locality, share, correction, bool(gain > least)


def interpolating_layer(
    study: Study, selection: Selection, X: Array, residuals: Array
) -> LocalLayer:
    """Return the layer that passes through the residuals at all sites X."""
    rows = study.rows
    own = (residuals[rows.sites] / study.y_units[1])[:, : rows.y.shape[1]]
    embedding = Embedding.fit(rows.X[:5000], rows.weights[:5000], 0)
    # Start from a scale of a few spacings.
    d = max(np.isfinite(embedding.spread).sum(), 1)
    start, schedule = np.log(len(rows)) / d - 2.5, Schedule(12, 96, 1.0)
    # Smooth residuals want the smoother kernel, which would overshoot between noisy rows.
    fitted = [
        Process(
            [Component(embedding, kernel, start)], _standardized(rows, own), LEAST_LOG_ALPHA, True
        ).converge(schedule, study)
        for kernel in ("matern12", "matern32")
    ]
    locality = Locality.of(best_process(study, fitted, 400) or fitted[0])
    return locality.layer(study, selection, X, np.ones(len(X)), residuals)
