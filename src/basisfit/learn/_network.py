"""The function and the gradients of an RBF network whose centers and scales are parameters."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from basisfit._arrays import Array
from basisfit.basis._kernels import get_kernel
from basisfit.learn._study import Parameters


@dataclass
class Network:
    """``Σⱼ wⱼ D(rⱼ(z)) + bias``, where z is the input or a trained linear map of it.

    Radial units have ``rⱼ² = Σₖ exp(precisionⱼₖ) (zₖ − centerⱼₖ)²``. Projection units have that in
    the one coordinate along their direction. With a map, the output also has a linear tail in z.
    """

    theta: Parameters
    kernel: Any = "gaussian"
    normalize: bool = False

    @staticmethod
    def shapes(
        n_units: int,
        n_inputs: int,
        n_outputs: int,
        *,
        units: str = "radial",
        scale_type: str = "diagonal",
        mapped_to: int = 0,
    ) -> dict[str, tuple[int, ...]]:
        width = 1 if units == "projection" else mapped_to or n_inputs
        precision = {"shared": (1, 1), "unit": (n_units, 1), "diagonal": (n_units, width)}
        return {
            "center": (n_units, width),
            "precision": precision[scale_type],
            "direction": (n_units * (units == "projection"), n_inputs),
            "map": (n_inputs, mapped_to),
            "weight": (n_units, n_outputs),
            "tail": (mapped_to, n_outputs),
            "bias": (n_outputs,),
        }

    def __post_init__(self) -> None:
        self.profile, self.gradient = get_kernel(self.kernel), self.theta.like()

    def directions(self) -> tuple[Array, Array]:
        """Return the unit directions, and the lengths that they were divided by."""
        lengths = np.linalg.norm(self.theta["direction"], axis=1, keepdims=True) + 1e-30
        return self.theta["direction"] / lengths, lengths

    def units(self, X: Array, keep: bool = False) -> Array:
        """Return the units' values, and ``keep`` what :meth:`backward` needs."""
        theta, kernel = self.theta, self.profile
        self.Z = Z = X @ theta["map"] if theta["map"].size else X
        C = theta["center"]
        L = np.exp(theta["precision"]) * np.ones_like(C)
        if theta["direction"].size:
            left, right = Z @ self.directions()[0].T - C.T, None
            s = left * left * L.T
        else:
            left = np.hstack([Z * Z, Z, np.ones_like(Z[:, :1])])
            right = np.hstack([L, -2 * L * C, np.vecdot(L * C, C)[:, None]])
            s = left @ right.T
        if self.kernel != "gaussian":
            s = np.abs(s, out=s)
        nearest = (s.min(axis=1, keepdims=True),) if self.normalize and kernel.underflows else ()
        needs_slope = keep and self.kernel != "gaussian"  # A Gaussian's slope is −½ of itself.
        slope = kernel.slope(s + 1e-10, *nearest) if needs_slope else None
        H, totals = kernel.value(s, *nearest), None
        if self.normalize:
            totals = H.sum(axis=1, keepdims=True) + 1e-30
            H /= totals
        self._kept = (X, L, left, right, H, slope, totals) if keep else None
        return H

    def predict(self, X: Array, keep: bool = False) -> Array:
        theta = self.theta
        prediction = self.units(X, keep) @ theta["weight"] + theta["bias"]
        return prediction + self.Z @ theta["tail"] if theta["tail"].size else prediction

    def backward(self, errors: Array) -> Array:
        """Return the gradient of ``Σ errors · prediction`` on the rows that were kept."""
        assert self._kept is not None
        (X, L, left, right, H, slope, totals), theta, g, Z = (
            self._kept,
            self.theta,
            self.gradient,
            self.Z,
        )
        g["weight"], g["bias"] = H.T @ errors, errors.sum(axis=0)
        W = theta["weight"] * (-0.5 if slope is None else 1.0)
        S = errors * W.T if errors.shape[1] == 1 else errors @ W.T
        if self.normalize:
            S -= np.vecdot(S, H)[:, None]
        S *= H if slope is None else slope if totals is None else slope / totals
        C, p = theta["center"], Z.shape[1]
        if theta["direction"].size:
            S *= left
            directions, lengths = self.directions()
            by_direction = 2 * L * (S.T @ Z)
            g["direction"] = (
                by_direction - directions * np.vecdot(by_direction, directions)[:, None]
            ) / lengths
            g["center"] = -2 * L * S.sum(axis=0)[:, None]
            by_precision = L * np.einsum("ij,ij->j", S, left)[:, None]
        else:
            sums = S.T @ left
            moved = sums[:, p:-1] - C * sums[:, -1:]
            g["center"] = -2 * L * moved
            by_precision = L * (sums[:, :p] - C * (sums[:, p:-1] + moved))
        shared = tuple(axis for axis, size in enumerate(theta["precision"].shape) if size == 1)
        g["precision"] = by_precision.sum(axis=shared, keepdims=True)
        if theta["map"].size:
            back = S @ right
            g["map"] = X.T @ (2 * Z * back[:, :p] + back[:, p:-1] + errors @ theta["tail"].T)
            g["tail"] = Z.T @ errors
        return g.flat
