"""The estimated error on new rows, as a function of alpha."""

from functools import partial

import numpy as np

from basisfit._arrays import Array
from basisfit._inputs.batch import Batch
from basisfit._inputs.data import Data
from basisfit.linear._layer import Layer, sum_over_rows
from basisfit.linear._reduction import Reduction, free_columns
from basisfit.linear._ridge import by_singular_values, loo_criterion
from basisfit.linear._summary import Origin, summarize
from basisfit.linear._whitening import Whitening


def alpha_path(
    layer: Layer, batch: Batch, criterion: str, alphas: Array | None, chosen: float
) -> tuple[Array, Array]:
    """Return the alphas, and each output's error at them."""
    design, settings = layer.design, layer.settings
    origin = Origin.among(design, batch, settings.has_intercept)
    summary = summarize(design, origin, batch, as_gram=False)
    penalties = [term.penalty(settings.penalty) for term in design.terms()]
    problem = Reduction.of(summary, origin, free_columns(penalties, origin))
    whitening = Whitening.of(penalties, problem.variances).scaled(layer.estimate.term_factors)
    spectrum, V = by_singular_values(whitening.columns(problem.A), problem)
    if alphas is None:
        seen = spectrum.values[spectrum.values > 0] if spectrum.values.any() else np.ones(1)
        low, high = max(seen.min() / 100, seen.max() * 1e-12), seen.max() * 100
        alphas = np.geomspace(min(low, chosen / 10 or low), max(high, chosen * 10), 100)
    if criterion == "loo":
        row_sum = partial(sum_over_rows, design, origin, Data(batch))
        squares = loo_criterion(problem, spectrum, whitening.weights(V), row_sum)(alphas[:, None])
    else:
        squares, dof = spectrum.residuals(alphas[:, None])
        squares = squares * (summary.count / dof) ** 2
    return alphas, np.sqrt(squares / summary.weight)
