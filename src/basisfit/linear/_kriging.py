"""A kernel at every distinct row, solved as the symmetric system that it is.

``(K + alpha S⁻¹) w + P c = y`` with ``Pᵀw = 0``, for weights S and unpenalized columns P. A Gram
matrix would hold K², and lose half of the digits.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import lapack

from basisfit._arrays import EPS, Array, like, namespace, row_squares
from basisfit._blocks import MIN_THREADED_COLUMNS, fill_blocks, serial_blas, thinned
from basisfit._design import Design
from basisfit._inputs.batch import Batch
from basisfit._inputs.rows import Sites, merge_copies
from basisfit.linear._alpha import Spectrum, deviance, loo_squares
from basisfit.linear._layer import Layer, SummaryLayer
from basisfit.linear._posterior import Estimate, Settings
from basisfit.linear._ridge import noise_level
from basisfit.linear._summary import Origin, Summary
from basisfit.linear._whitening import confine


@dataclass
class KrigingLayer(Layer):
    units: slice
    """The kernel's columns of Φ. The others are unpenalized."""
    rows: Any
    """The encoded sites."""
    roots: Array
    """The square roots of their weights, as a column."""
    sites: Summary
    """The sites' mean y in ``cross``, the scatter about them in ``squares``, and the tallies."""
    rounding: float = 0.0

    @staticmethod
    def fit(design: Design, settings: Settings, units: slice, sites: Sites) -> "KrigingLayer":
        """``sites`` are the distinct training rows, in the order of the design's units."""
        batch, means, groups = sites.batch, sites.means(), sites.groups
        site_of = np.empty(len(batch), dtype=np.intp)
        site_of[groups.order] = np.repeat(np.arange(len(sites)), groups.sizes)
        scatter = batch.all_weights @ (batch.y - means[site_of]) ** 2
        weights = merge_copies(batch, design.selection.columns).all_weights
        summary = Summary(
            None, means, scatter, False, len(weights), weights.sum(), np.log(weights).sum()
        )
        rows = design.lift(sites.points(), False)
        layer = KrigingLayer(
            design, settings, units, rows, np.sqrt(sites.weights)[:, None], summary
        )
        with serial_blas(len(sites) < MIN_THREADED_COLUMNS):
            layer._solve(batch, site_of)
        return layer

    def _tail(self, block: Array) -> Array:
        xp = namespace(block)
        ones = xp.ones_like(block[:, : int(self.settings.has_intercept)])
        return xp.concat([ones, block[:, : self.units.start], block[:, self.units.stop :]], axis=1)

    def _matrices(self) -> tuple[Array, Array]:
        """Return K and P, both weighted."""
        n, tails, is_weighted = len(self.roots), {}, np.any(self.roots != 1)

        def fill(rows: slice, out: Array) -> None:
            block = self.design.block(self.rows[rows, ...])
            tails[rows.start], out[...] = self._tail(block), block[:, self.units]
            if is_weighted:
                out *= self.roots[rows]
                out *= self.roots.T

        K = fill_blocks(np.empty((n, n)), fill, n)
        return K, np.vstack([tails[start] for start in sorted(tails)]) * self.roots

    def _solve(self, batch: Batch, site_of: Array) -> None:
        settings, sites, (K, P) = self.settings, self.sites, self._matrices()
        n, n_outputs = sites.cross.shape
        self.prior = float(K[0, 0] / self.roots[0, 0] ** 2)
        Q, singular, Vt = np.linalg.svd(P, full_matrices=False)
        kept = singular > 1e-11 * singular.max(initial=0.0)
        self.Q, self.to_Q = Q[:, kept], Vt[kept].T / singular[kept]
        self.KQ = K @ self.Q
        offset = self.roots[:, 0] ** 2 @ sites.cross / sites.weight * settings.has_intercept
        y = (sites.cross - offset) * self.roots
        along = self.Q.T @ y
        y, n_left = y - self.Q @ along, sites.count - kept.sum()

        given = 0.0 if settings.is_least_squares else settings.one_alpha
        if given is not None:
            alpha = np.full(n_outputs, given)
            v, log_det = self._by_cholesky(K, y, alpha[0])
        else:
            alpha, v, log_det = self._by_spectrum(K, y, batch, site_of)
        v -= self.Q @ (self.Q.T @ v)

        theta = self.to_Q @ (along - self.KQ.T @ v)
        first, start = int(settings.has_intercept), self.units.start
        coef = np.vstack([theta[first : first + start], v * self.roots, theta[first + start :]])
        residual_dof = (
            sites.count - n + (alpha * self.inverse_diagonal.sum(axis=0) if alpha.any() else 0)
        )
        noise = noise_level(sites.squares + alpha**2 * np.sum(v**2, axis=0), residual_dof, settings)
        norm, evidence = np.abs(np.sum(y * v, axis=0)), np.full(n_outputs, np.nan)
        if alpha.any():
            log_det += 2 * np.log(singular[kept]).sum() - (n - kept.sum()) * np.log(alpha)
            loss = deviance(sites.squares + alpha * norm, log_det, n_left, settings.noise)
            evidence = (sites.log_weight - loss) / 2
        self.amplitude = noise**2 / alpha if alpha.any() else norm / max(n - kept.sum(), 1)
        dof = sites.count - residual_dof + np.zeros(n_outputs)
        self.fitted = Estimate(
            coef, offset + theta[:first].sum(axis=0), alpha, noise, dof, evidence
        )

    def _by_cholesky(self, K: Array, y: Array, alpha: float) -> tuple[Array, Array]:
        n, jitter = len(K), 0.0
        while True:
            size = np.abs(thinned(K, 16)).max()
            K = confine(K, self.Q)
            K.flat[:: n + 1] += alpha + jitter * size
            factor, failed = lapack.dpotrf(K.T, overwrite_a=True)
            if not failed:
                break
            if jitter > 1e-6:
                raise ValueError(
                    "The kernel is not positive definite on these rows: use penalty='identity'."
                )
            # A wide kernel is singular to rounding: add the least that mends it.
            K, jitter = self._matrices()[0], max(10 * jitter, np.sqrt(n) * 4 * EPS)
        self.rounding = float(4 * max(jitter, np.sqrt(n) * EPS) * abs(self.prior) * (alpha == 0))
        self.factor, self.gains = factor, np.ones(y.shape)
        along_Q = np.linalg.slogdet((factor @ self.Q).T @ (factor @ self.Q))[1]
        log_det = np.full(y.shape[1], 2 * np.log(factor.diagonal()).sum() - along_Q)
        return lapack.dpotrs(factor, y)[0], log_det

    def _by_spectrum(
        self, K: Array, y: Array, batch: Batch, site_of: Array
    ) -> tuple[Array, Array, Array]:
        settings, n_free = self.settings, self.Q.shape[1]
        size = np.abs(K).sum(axis=1).max()
        values, U = np.linalg.eigh(confine(K, self.Q, sign=-1.0))
        values, self.root = np.maximum(values[n_free:], 0.0), np.ascontiguousarray(U[:, n_free:])
        rest = self.sites.squares + EPS**2 * np.sum(y**2, axis=0)
        spectrum = Spectrum(
            values, self.root.T @ y, rest, self.sites.count - n_free, 16 * EPS * size
        )

        def loo(alphas: Array) -> Array:
            # Copies make one row with their site's weight. Other rows each take a share of it.
            scatter = batch.y - self.sites.cross[site_of]
            mixed = (np.bincount(site_of, np.any(scatter != 0, axis=1)) > 0)[site_of]
            whole = np.unique(site_of[~mixed])
            at, own = np.append(whole, site_of[mixed]), np.sqrt(batch.all_weights[mixed])[:, None]
            shares = np.vstack([np.ones((len(whole), 1)), own / self.roots[site_of[mixed]]])
            residuals = y[at] * shares
            residuals[len(whole) :] += scatter[mixed] * own
            leverages = row_squares(self.Q[at] * shares)
            return loo_squares(residuals, leverages, self.root[at] * shares, spectrum, alphas)

        alpha = settings.alpha
        if isinstance(alpha, str):
            alpha = spectrum.choose(alpha, settings.noise, loo)
        self.gains = 1 / (values[:, None] + alpha)
        return alpha, self.root @ (spectrum.signal * self.gains), -np.log(self.gains).sum(axis=0)

    @cached_property
    def root(self) -> Array:
        """With ``gains``, the inverse of the system on the weights that the tail allows."""
        if (factor := self.factor) is None:  # Another thread has just been here.
            return self.root
        inverse = lapack.dtrtri(factor)[0]
        inverse -= self.Q @ (self.Q.T @ inverse)
        self.root, self.factor = inverse, None
        return inverse

    @property
    def inverse_diagonal(self) -> Array:
        return self.root**2 @ self.gains

    def loo_residuals(self) -> tuple[Array, Array]:
        """Return each site's error when left out, and the function's variance there."""
        diagonal, weights = self.inverse_diagonal * self.roots**2, self.roots**2
        diagonal[diagonal == 0] = np.inf  # Nothing is left to predict a lone site from.
        variance = self.amplitude * np.maximum(1 / diagonal - self.fitted.alpha / weights, 0.0)
        return self.fitted.coef[self.units] / diagonal, variance

    @property
    def estimate(self) -> Estimate:
        return self.fitted

    @property
    def tally(self) -> Summary:
        return self.sites

    @property
    def target_variance(self) -> Array:
        return self.sites.cross.var(axis=0)

    def _projections(self, rows: Any) -> tuple[Array, Array, Array]:
        """Return the tail's coordinates, the kernel along the tail, and the kernel whitened."""
        block = self.design.block(rows)
        k, g = (
            block[:, self.units] * like(self.roots.T, block),
            self._tail(block) @ like(self.to_Q, block),
        )
        along = k @ like(self.Q, k) - g @ like(self.Q.T @ self.KQ, k) / 2
        return g, along, (k - g @ like(self.KQ.T, k)) @ like(self.root, k)

    def variance(self, rows: Any, term: int | None = None) -> Array:
        g, along, whitened = self._projections(rows)
        xp = namespace(g)
        explained = whitened**2 @ like(self.gains, g)
        unit = (self.prior - 2 * xp.sum(g * along, axis=1))[:, None] - explained
        # The mean over the rows is independent of all else, and is not a term's to answer for.
        level = 1 / self.sites.weight if term is not None and self.settings.has_intercept else 0.0
        unit += (row_squares(g) - float(level))[:, None] * like(self.fitted.alpha, g)
        # Under a wide kernel's vast amplitude, mere rounding would show as a band at the rows.
        unit -= self.rounding
        return (unit + xp.abs(unit)) / 2 * like(self.amplitude, g)

    def covariance(self, a: Any, b: Any, output: int) -> Array:
        (g, along_g, u), (h, along_h, v) = self._projections(a), self._projections(b)
        unit = self.design.kernel(a, b) - g @ along_h.T - along_g @ h.T
        unit += self.fitted.alpha[output] * g @ h.T - (u * self.gains[:, output]) @ v.T
        return unit * self.amplitude[output]

    def summarized(self) -> SummaryLayer:
        block, means = self.design.block(self.rows), self.sites.cross
        has_intercept = self.settings.has_intercept
        origin = Origin(has_intercept, *(a.mean(axis=0) * has_intercept for a in (block, means)))
        rows = {
            "matrix": origin.columns(block) * self.roots,
            "cross": (means - origin.y) * self.roots,
        }
        return SummaryLayer(self.design, self.settings, origin, replace(self.sites, **rows))
