"""One kernel of a Gaussian process, with the warp and the scales that are learned for it."""

import numpy as np
from scipy.linalg import blas

from basisfit._arrays import Array, row_squares
from basisfit.basis._kernels import KERNELS
from basisfit.basis._warp import Embedding, Warp
from basisfit.learn._study import Parameters

MAX_MIXED_FEATURES = 80
# The widths of priors on logs: of scales about their mean, of a feature's share of steps, and of
# each step's height.
SCALE_PRIOR, BEND_PRIOR, STEP_PRIOR = 2.0, 1.0, 0.15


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
            "common_scale": (),
            "common_bend": (),
            "amplitude": (),
        }
        self.theta = Parameters(shapes | {"mix": (d, d) if self.mixing else (0, 0)})
        self.theta["scale"] = log_scale
        self.gradient = self.theta.like()

    def rates(self, is_first: bool) -> Array:
        rates = self.theta.like(0.5 * (self.to_features is not None))
        rates["scale"], rates["common_scale"], rates["mix"] = 1.0, 0.5, 0.15
        rates["amplitude"] = 1.5 * (not is_first)
        return rates.flat

    @property
    def amplitude(self) -> float:
        return float(np.exp(self.theta["amplitude"]))

    def count_parameters(self) -> float:
        """Return about how many of the parameters the data, and not the priors, have settled."""
        scales = self.theta["scale"][self.live]
        n_used = min(int(np.sum(scales > scales.max(initial=-np.inf) - 3)), 20)
        n_warps = 2 * n_used * (self.to_features is not None)
        return 2 + min(len(scales), 20) / 2 + n_warps + bool(self.mixing) * n_used**2 / 3

    def _weights(self) -> Array:
        theta, owners = self.theta, self.owners
        bend = self.signs * (theta["bend"][owners] + theta["common_bend"])
        return self.base * np.exp(
            theta["common_scale"] + theta["scale"][owners] + theta["step"] + bend
        )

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
        slope = kernel.slope(s + 1e-6 * kernel.is_sharp) if keep else None
        K = kernel.value(s)
        if self.theta["amplitude"]:
            K *= self.amplitude
        if keep:
            self._kept = E, weights, apart, np.hstack([Z, ones]), K, slope
        return K

    def scale_prior(self, n_rows: int) -> tuple[float, Array]:
        """Return minus the log of a prior that keeps the scales alike, and its gradient.

        It is tight where there are few rows for each feature. Its tails are heavy, so that little
        holds a feature back once it is found to be irrelevant.
        """
        live, scales = self.live, self.theta["scale"]
        offsets = (scales - scales[live].mean()) * live
        width = SCALE_PRIOR if self.to_features is None else SCALE_PRIOR / 2
        spreads = (width * min(1.0, n_rows / (4 * live.sum()))) ** 2 + offsets**2 / 4
        pull = offsets / spreads
        return 2 * float(np.log(spreads).sum()), (pull - pull[live].mean()) * live

    def backward(self, W: Array, prior_share: float, n_rows: int) -> Array:
        """Return the gradient of ``½ Σ W K`` and of the priors. W holds its upper half alone."""
        (E, weights, apart, Z, K, slope), theta, g = self._kept, self.theta, self.gradient
        pulled = blas.dsymm(-2 * self.amplitude, (W * slope).T, Z, lower=True)
        by_Z = pulled[:, :-1] - pulled[:, -1:] * Z[:, :-1]
        if self.mixing:
            g["mix"] = (apart.T @ by_Z + prior_share * theta["mix"] / self.mixing**2) * self.live
            by_Z = by_Z + by_Z @ theta["mix"].T
        by_step = weights * np.einsum("ij,ij->j", E, by_Z[:, self.owners])
        by_bend = np.bincount(self.owners, by_step * self.signs)
        g["scale"] = np.bincount(self.owners, by_step) + prior_share * self.scale_prior(n_rows)[1]
        g["common_scale"] = by_step.sum()
        g["bend"] = by_bend + prior_share * theta["bend"] / BEND_PRIOR**2
        g["step"] = by_step + prior_share * theta["step"] / STEP_PRIOR**2
        g["common_bend"] = by_bend.sum() + prior_share * theta["common_bend"] / 9
        g["amplitude"] = np.vdot(W, K) - self.amplitude * np.trace(W) / 2 + prior_share / 2
        return g.flat
