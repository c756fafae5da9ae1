"""Error bars from errors on rows that a model has not seen."""

import numpy as np

from basisfit._arrays import Array
from basisfit._blocks import map_chunks
from basisfit.learn._study import Study
from basisfit.linear._layer import Layer
from basisfit.linear._model import Calibration, Model

MAX_ERRORS = 4000
TINY = 1e-300


def calibrate(
    study: Study, model: Model, sites: Array, means: Array, variances: Array, optimism: float = 1.0
) -> Calibration:
    """Fit ``error² ~ noise / weight + inflation · variance`` to predictions at held-out sites.

    ``optimism`` multiplies the squared errors, for whatever was learned from those sites too.
    """
    errors, weights, variances = _observations(study, sites, means, variances)
    squares, noise = optimism * errors**2, study.settings.noise
    unit = squares.mean(axis=0) + variances.mean(axis=0) + TINY
    squares, variances = squares / unit + 1e-30, variances / unit
    least = _misfit(study, model, sites) / unit if noise is None else 0.0
    best, noises, inflations = np.full(len(unit), np.inf), np.ones(len(unit)), np.ones(len(unit))
    for inflation in 2.0 ** np.arange(-3, 4.1, 0.5):
        modelled = inflation * variances
        level = np.ones(len(unit)) if noise is None else noise**2 / study.mean_weight / unit
        for _ in range(12 if noise is None else 0):  # Fisher scoring, kept positive.
            shares = 1 / (level + modelled * weights + 1e-30) ** 2
            wanted = np.sum(shares * (squares - modelled) * weights, axis=0) / shares.sum(axis=0)
            level = np.maximum(np.maximum(wanted, level / 2), least)
        total = level / weights + modelled + TINY
        # The prior keeps the model's own variance where the errors cannot tell it from noise.
        loss = np.sum(squares / total + np.log(total), axis=0) + 8 * np.log(inflation / 1.4) ** 2
        noises, inflations = (
            np.where(loss < best, level, noises),
            np.where(loss < best, inflation, inflations),
        )
        best = np.minimum(loss, best)
    sizes = np.sqrt(squares / (noises / weights + inflations * variances + TINY))
    noises *= unit * study.mean_weight / model.mean_weight
    return Calibration(noises, inflations, np.sort(sizes, axis=0))


def _misfit(study: Study, model: Model, sites: Array) -> Array | float:
    """Return the least that the noise can be: a blend's mean squared residual at rows it has seen.

    Held-out errors can hardly tell noise from a variance that is the same at all of them. But one
    layer's variance may vanish at the training rows, while another pulls the blend off them.
    """
    if len(model.layers) == 1:
        return 0.0
    X, weights = study.sites.points(sites), study.sites.weights[sites] / study.mean_weight
    residuals = study.means[sites] - model.blend(lambda layer: layer_values(layer, X))
    return weights @ residuals**2 / len(sites)


def allow_for(model: Model, n_parameters: int) -> Calibration:
    """Count parameters of the basis as if they were weights, where no rows were held out."""
    layer = model.layers[0]
    dof = np.maximum(layer.estimate.dof, 1.0)
    left = np.maximum(model.n_observations - dof, 1.0)
    spent = 0 if layer.settings.noise is not None else np.minimum(n_parameters, left / 2)
    no_errors = np.empty((0, len(dof)))
    return Calibration(
        model.noise_variance * left / (left - spent),
        1 + np.minimum(n_parameters / dof, 3),
        no_errors,
    )


def layer_values(layer: Layer, X: Array, variance: bool = False) -> Array:
    """Return a layer's predictions, or their variances, at rows that are already features."""
    design, estimate = layer.design, layer.estimate

    def values(chunk: slice) -> Array:
        rows = design.lift(X[chunk], False)
        return (
            layer.variance(rows)
            if variance
            else design.dot(rows, estimate.coef) + estimate.intercept
        )

    values(slice(0, 1))  # Fills caches, before threads do.
    return np.vstack(map_chunks(values, len(X), design.width))


def _observations(
    study: Study, sites: Array, means: Array, variances: Array
) -> tuple[Array, Array, Array]:
    """Return the errors, weights and variances of the observations at some sites."""
    batch, mixed = study.sites.batch, study.scatter[sites].any(axis=1)
    position = np.full(len(study.sites), -1)
    position[sites[mixed]] = np.flatnonzero(mixed)
    rows = np.flatnonzero(position[study.site_of] >= 0)
    rows = rows[np.lexsort((batch.y[rows, 0], study.site_of[rows]))][:: 1 + len(rows) // MAX_ERRORS]
    at = np.append(np.flatnonzero(~mixed), position[study.site_of[rows]])
    y = np.vstack([study.means[sites[~mixed]], batch.y[rows]])
    weights = np.append(study.sites.weights[sites[~mixed]], batch.all_weights[rows])
    return y - means[at], weights[:, None] / study.mean_weight, variances[at]
