"""How wide units are."""

from contextlib import suppress
from typing import Any

import numpy as np
from scipy.cluster.vq import vq
from scipy.linalg import lapack
from scipy.spatial import KDTree

from basisfit._arrays import Array
from basisfit._inputs.parameters import check_choice
from basisfit._inputs.rows import bulk
from basisfit._inputs.selection import Selection, parameter_array
from basisfit.basis._centers import Placement


def choose_scale(scale: Any, centers: Array, placement: Placement, width: float) -> Array:
    """Return lengths of shape (1 or M, d). ``width`` is an automatic one in spacings."""
    if not isinstance(scale, str):
        return given_scale(scale, centers, placement.selection)
    check_choice("scale", scale, ("auto", "local"), ", or a length or an array of lengths")
    spread = placement.spread
    gaps = spacings(centers / spread)
    return (
        width
        * spread
        * (gaps[:, None] if scale == "local" else np.median(gaps, keepdims=True)[:, None])
    )


def spacings(centers: Array) -> Array:
    """Return each center's mean distance to its two nearest others, not counting repeats."""
    distinct, index = np.unique(centers, axis=0, return_inverse=True)
    if len(distinct) == 1:
        return np.full(len(centers), np.sqrt(centers.shape[1]))
    neighbors = list(range(2, min(len(distinct), 3) + 1))
    return KDTree(distinct).query(distinct, neighbors)[0].mean(axis=1)[index.ravel()]


def given_scale(scale: Any, centers: Array, selection: Selection) -> Array:
    array, (m, d) = selection.lengths(scale, "scale"), centers.shape
    shaped = array.reshape(-1, 1) if array.ndim == 1 and d == 1 else np.atleast_2d(array)
    if shaped.ndim != 2 or shaped.shape[0] not in (1, m) or shaped.shape[1] not in (1, d):
        raise ValueError(
            f"scale must be a number or have shape ({d},) for each feature, ({m}, 1) for each "
            f"center or ({m}, {d}) for both; got shape {array.shape}."
        )
    if not np.all(shaped > 0):
        raise ValueError(f"scale must be a length > 0; got {shaped[~(shaped > 0)][0]}.")
    if np.all(shaped == shaped[0]):
        shaped = shaped[:1]
    return shaped * np.ones(d)


def covariance_roots(
    covariance: Any, centers: Array, placement: Placement, width: float
) -> tuple[Array, Array]:
    """Return R, (1 or M, d, d), such that ``R Rᵀ`` is the inverse covariance, and the features'
    standard deviations under that covariance, (1 or M, d).
    """
    if not isinstance(covariance, str):
        return _given_roots(covariance, centers)
    check_choice("covariance", covariance, ("data", "local"), ", None or an array of matrices")
    (X, weights), spread = placement.sample, placement.spread
    usual = bulk(X).all(axis=1)
    usual = usual if usual.sum() > len(X) / 2 else np.ones(len(X), dtype=bool)
    mean = np.average(X[usual], axis=0, weights=weights[usual])
    U, weights, C = (X[usual] - mean) / spread, weights[usual], (centers - mean) / spread
    # The small ridge keeps collinear features from making the units infinitely thin.
    pooled = (U.T * weights) @ U / weights.sum() + 1e-4 * np.eye(len(spread))
    root = _inverse_root(pooled)
    U, C = U @ root, C @ root
    gaps = width * spacings(C)
    if covariance == "data":
        roots = root[None] / np.median(gaps)
    else:
        roots = root @ _inverse_root(_cell_shapes(U, weights, C, np.isfinite(spread).sum()))
        roots /= gaps[:, None, None]
    return roots / spread[:, None], spread * np.linalg.norm(np.linalg.inv(roots), axis=1)


def _cell_shapes(U: Array, weights: Array, C: Array, n_live: int) -> Array:
    """Return the covariance, at unit size, of the whitened rows nearest each center."""
    labels, shapes = vq(U, C)[0], []
    for j, center in enumerate(C):
        steps, mass = U[labels == j] - center, weights[labels == j]
        scatter = (steps.T * mass) @ steps
        size = np.trace(scatter) / max(n_live, 1)
        # A cell with few rows keeps near the data's overall shape.
        shapes.append(
            (len(mass) * scatter / (size or 1.0) + 3 * np.eye(len(center))) / (len(mass) + 3)
        )
    return np.array(shapes)


def _inverse_root(covariance: Array) -> Array:
    factors = np.linalg.cholesky(covariance).reshape(-1, *covariance.shape[-2:])
    return np.reshape([lapack.dtrtri(factor.T)[0] for factor in factors], covariance.shape)


def _given_roots(covariance: Any, centers: Array) -> tuple[Array, Array]:
    array, (m, d) = parameter_array(covariance, "covariance")[0], centers.shape
    if array.shape not in ((d, d), (m, d, d)):
        raise ValueError(
            f"covariance must have shape ({d}, {d}), or ({m}, {d}, {d}) for one a center; "
            f"got shape {array.shape}."
        )
    array = array.reshape(-1, d, d)
    if np.isfinite(array).all():
        stds = np.sqrt(np.abs(np.diagonal(array, axis1=1, axis2=2)))
        if np.all(np.abs(array - array.mT) <= 1e-10 * stds[:, :, None] * stds[:, None, :]):
            with suppress(np.linalg.LinAlgError):
                return _inverse_root(array), stds
    raise ValueError("covariance must be symmetric and positive definite: all eigenvalues > 0.")
