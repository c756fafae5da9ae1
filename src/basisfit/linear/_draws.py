"""Functions drawn from a model's posterior, (n_rows, n_outputs, n_draws)."""

from dataclasses import replace
from typing import Any

import numpy as np

from basisfit._arrays import Array, row_squares
from basisfit._blocks import serial_blas
from basisfit._design import map_design
from basisfit._inputs.table import Table
from basisfit.linear._layer import Layer, SummaryLayer
from basisfit.linear._model import Model
from basisfit.linear._posterior import split_weights

MAX_ANCHORS = 1000


def draw(model: Model, table: Table, n_draws: int, rng: np.random.Generator) -> Array:
    first, last = model.layers[0], model.layers[-1]
    if model.shares == [1.0] and isinstance(first, SummaryLayer) and first.is_finite:
        inflation = 1.0 if model.inflation is None else model.inflation
        return _by_weights(first, np.sqrt(inflation), table, n_draws, rng)
    # Where layers interpolate, all of the uncertainty is the last one's.
    layer = last if last.settings.is_least_squares else first
    units = [_by_anchors(layer, k, table, n_draws, rng) for k in range(model.n_outputs)]
    return model.mean(table)[..., None] + model.std(table, False)[..., None] * np.stack(units, 1)


def _by_weights(
    layer: SummaryLayer, widening: Array, table: Table, n_draws: int, rng: np.random.Generator
) -> Array:
    """Draw the weights, and for each term the level that it takes far from its centers."""
    design, estimate, posterior = layer.design, layer.estimate, layer.posterior
    shape = len(estimate.noise), n_draws

    def normals(stds: Array) -> Array:
        draws = rng.standard_normal((len(stds), *shape)) * (stds * widening)[:, :, None]
        return draws.reshape(len(stds), shape[0] * n_draws)

    theta = posterior.root @ normals(np.sqrt(posterior.gains) * estimate.noise)
    coef, intercept = split_weights(theta, replace(layer.origin, y=0.0))
    coef = coef + np.repeat(estimate.coef, n_draws, axis=1)
    intercept += np.repeat(estimate.intercept, n_draws)
    levels = normals(np.tile(np.sqrt(layer.target_variance), (len(design.terms()), 1)))

    def values(rows: Any) -> Array:
        total = design.dot(rows, coef)
        total += intercept
        for term, own, level in zip(design.terms(), design.split(rows), levels, strict=True):
            if (novelty := term.novelty(own)) is not None:
                total += np.sqrt(novelty)[:, None] * level
        return total.reshape(-1, *shape)

    return map_design(design, table, values, shape)


def _by_anchors(
    layer: Layer, output: int, table: Table, n_draws: int, rng: np.random.Generator
) -> Array:
    """Return draws of variance 1 with a layer's correlations.

    Those are exact on up to 1,000 rows, and on more as far as 1,000 of them carry them.
    """
    chosen = np.sort(rng.permutation(len(table))[:MAX_ANCHORS])
    anchors = layer.design.encode(table[chosen], False)
    with serial_blas():
        covariance = layer.covariance(anchors, anchors, output)
        # Where the model interpolates, rounding leaves a variance of either sign.
        stds = np.sqrt(np.where(covariance.diagonal() > 0, covariance.diagonal(), np.inf))
        values, vectors = np.linalg.eigh(np.nan_to_num(covariance / stds / stds[:, None]))
    kept = values > 1e-11 * values[-1]
    to_root = vectors[:, kept] / np.sqrt(values[kept]) / stds[:, None]
    normals = rng.standard_normal((kept.sum(), n_draws))

    def unit(rows: Any) -> Array:
        root = layer.covariance(rows, anchors, output) @ to_root
        return root @ normals / (np.sqrt(row_squares(root))[:, None] + np.finfo(float).tiny)

    return map_design(layer.design, table, unit, (n_draws,), min_rows=MAX_ANCHORS)
