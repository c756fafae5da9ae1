"""A penalty for each term, all chosen together by restricted maximum likelihood."""

import numpy as np
from scipy.linalg import lapack
from scipy.optimize import minimize

from basisfit._arrays import EPS, Array


def term_factors(
    A: Array, Y: Array, rest: Array, terms: list[slice], n_left: int, noise: float | None
) -> Array:
    """Return each term's alpha for whitened columns A, given the squares ``rest`` outside Y.

    Outputs share the result. Each has a noise of its own, which standardizes them.
    """
    gram, cross = A.T @ A, A.T @ Y
    owner = np.repeat(np.arange(len(terms)), [term.stop - term.start for term in terms])
    sizes = np.bincount(owner, gram.diagonal(), len(terms))
    sizes[sizes == 0] = 1.0
    totals = rest + np.sum(Y**2, axis=0)
    if not totals.any() or n_left < 1:
        return sizes
    live = totals > 0
    Y, cross, rest, totals = Y[:, live], cross[:, live], rest[live], totals[live]

    def loss(logs: Array) -> tuple[float, Array]:
        alphas = (sizes * np.exp(logs))[owner]
        factor = lapack.dpotrf(gram + np.diag(alphas))[0]
        u = lapack.dpotrs(factor, cross)[0]
        charged = alphas[:, None] * u**2
        squares = rest + np.sum((Y - A @ u) ** 2, axis=0) + charged.sum(axis=0) + EPS**2 * totals
        precisions = n_left / squares if noise is None else np.full(len(squares), noise**-2)
        misfit = n_left * np.log(squares / totals) if noise is None else precisions * squares
        log_det = 2 * np.log(factor.diagonal()).sum() - np.log(alphas).sum()
        inverse = lapack.dtrtri(factor, overwrite_c=True)[0]
        slopes = charged @ precisions / len(squares) + alphas * np.sum(inverse**2, axis=1) - 1
        return misfit.mean() + log_det, np.bincount(owner, slopes, len(terms))

    # The likelihood is flat where a term is switched off, so start with all of them on.
    start = min(
        (np.full(len(terms), log) for log in (-18.0, -12.0, -6.0)), key=lambda x: loss(x)[0]
    )
    result = minimize(
        loss,
        start,
        jac=True,
        method="L-BFGS-B",
        bounds=[(np.log(1e-13), np.log(1e7))] * len(terms),
        options={"ftol": 1e-14, "gtol": 1e-6},
    )
    return sizes * np.exp(result.x)
