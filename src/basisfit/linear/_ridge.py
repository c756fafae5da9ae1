"""Penalized weights from a summary: by Cholesky for one alpha, by a spectrum for any."""

from collections.abc import Callable

import numpy as np
from scipy.linalg import blas, lapack

from basisfit._arrays import EPS, Array
from basisfit._penalty import Penalty
from basisfit.linear._alpha import Spectrum, deviance, loo_squares
from basisfit.linear._posterior import Estimate, NullSpace, Posterior, Settings, split_weights
from basisfit.linear._reduction import Reduction, free_columns, rounding_levels
from basisfit.linear._reml import term_factors
from basisfit.linear._summary import Origin, Summary
from basisfit.linear._whitening import Whitening, confine, kernel_factor

# Beyond this condition number, a Gram matrix has lost digits that show in predictions.
MAX_CONDITION = 1e9

RowSum = Callable[[Callable[[Array, Array], Array]], Array]
"""Sums a function of the weighted rows (A, Y) over all chunks of the training data."""


def gram_condition(summary: Summary, root: Array, gains: Array, squares: Array) -> float:
    """Return how far a Gram's rounding is magnified, in the weights or in the residual squares."""
    in_weights = summary.column_squares @ np.einsum("ij,ij,j->i", root, root, gains)
    totals = summary.target_squares
    in_squares = np.max(totals / np.maximum(squares, EPS**2 * totals + np.finfo(float).tiny))
    return float(max(in_weights / np.sqrt(len(root)), in_squares))


def by_cholesky(
    summary: Summary, origin: Origin, penalties: list[Penalty], settings: Settings, ridge: float = 0
) -> Posterior | None:
    """Solve a Gram for one given alpha, or return None if it is not definite.

    ``ridge`` times the Gram's diagonal is added. The penalties are overwritten.
    """
    alpha, gram = settings.one_alpha, summary.matrix
    if alpha is None or any(penalty.constraints is not None for penalty in penalties):
        return None
    free, first = free_columns(penalties, origin), int(origin.has_intercept)
    variances = summary.column_squares / summary.weight - summary.means(origin) ** 2
    noise_floor = np.maximum(rounding_levels(summary, origin) ** 2, 64 * EPS * gram.diagonal())
    constant = (variances * summary.weight <= noise_floor)[first:]
    is_relative = any(penalty.relative for penalty in penalties)
    if constant.any() and (is_relative or alpha < 1e8 * noise_floor[first:][constant].max()):
        return None  # Nothing would stop the weights from fitting a constant column's rounding.
    system, charges, dense, start = gram.copy(), np.zeros(len(gram)), [], first
    for penalty in penalties:
        part, start = slice(start, start + penalty.size), start + penalty.size
        if penalty.matrix.ndim == 1:
            units = variances[part] if penalty.relative else 1.0
            charges[part] = alpha * penalty.matrix * units * ~penalty.is_free
        elif alpha:
            penalty.matrix *= alpha
            system[part, part] += penalty.matrix
            dense.append((part, penalty.matrix))
    log_charges = np.log(charges[charges > 0]).sum()
    charges += ridge * gram.diagonal()
    system.flat[:: len(gram) + 1] += charges
    factor, failed = lapack.dpotrf(system.T, overwrite_a=True)
    if failed:
        return None
    theta = lapack.dpotrs(factor, summary.cross)[0]
    log_det = 2 * np.log(factor.diagonal()).sum() - log_charges
    root = lapack.dtrtri(factor, overwrite_c=True)[0]
    shrunk, charged = charges @ np.einsum("ij,ij->i", root, root), charges @ theta**2
    for part, matrix in dense:
        charged = charged + np.sum(theta[part] * (matrix @ theta[part]), axis=0)
        half = kernel_factor(matrix)
        log_det -= 2 * np.log(half.diagonal()).sum()
        for start in range(part.start, len(root), 1024):
            shrunk += np.sum(blas.dtrmm(1.0, half, root[part, start : start + 1024]) ** 2)
    objective = summary.squares - np.sum(theta * summary.cross, axis=0)
    squares, dof = np.maximum(objective - charged, 0.0), len(gram) - shrunk
    ones = np.ones(len(squares))
    noise = noise_level(squares, summary.count - dof, settings)
    loss = deviance(np.abs(objective), log_det, summary.count - free.sum(), settings.noise)
    evidence = (summary.log_weight - loss) / 2 if alpha else np.nan * ones
    estimate = Estimate(
        *split_weights(theta, origin),
        alpha * ones,
        noise,
        dof * ones,
        evidence,
        np.ones(len(penalties)),
    )
    condition = gram_condition(summary, root, np.ones(len(root)), squares)
    return Posterior(estimate, root, np.ones(theta.shape), condition=condition)


def noise_level(squares: Array, residual_dof: Array | float, settings: Settings) -> Array:
    if settings.noise is not None:
        return np.full(len(squares), settings.noise, dtype=float)
    return np.sqrt(squares / np.where(residual_dof > EPS**2, residual_dof, np.nan))


def by_spectrum(
    summary: Summary,
    origin: Origin,
    penalties: list[Penalty],
    settings: Settings,
    row_sum: RowSum | None,
) -> Posterior:
    """Solve for each output's own alpha, chosen if need be. The penalties are overwritten."""
    problem = Reduction.of(summary, origin, free_columns(penalties, origin))
    whitening = Whitening.of(penalties, problem.variances)
    A, factors = whitening.columns(problem.A), np.ones(len(penalties))
    if len(penalties) > 1 and isinstance(settings.alpha, str):
        terms = whitening.slices
        factors = term_factors(A, problem.Y, problem.rest, terms, problem.n_left, settings.noise)
        factors /= np.exp(np.log(factors).mean())
        whitening = whitening.scaled(factors)
        A = whitening.columns(problem.A)

    norms = np.einsum("ij,ij->j", A, A)
    is_graded = norms[norms > 0].min(initial=np.inf) < 1e-12 * norms.max(initial=0.0)
    is_graded &= all(W.ndim == 1 for W in whitening.blocks)
    for decompose in (_by_eigenvalues, by_singular_values):
        spectrum, V = decompose(A, problem)
        directions = whitening.weights(V)
        alpha = spectrum.choose(
            settings.alpha, settings.noise, loo_criterion(problem, spectrum, directions, row_sum)
        )
        values = spectrum.values
        # Eigenvalues are three times cheaper, but they too square the condition number.
        least = values.min(initial=np.inf) if len(values) >= min(problem.n_left, A.shape[1]) else 0
        magnified = values.max(initial=0.0) / (least + alpha.min())
        magnified = np.inf if is_graded else magnified
        if summary.is_gram or magnified < MAX_CONDITION / 100:
            break

    gains = np.vstack([np.ones((problem.n_free, len(alpha))), 1 / (values[:, None] + alpha)])
    u = np.sqrt(values)[:, None] * spectrum.signal * gains[problem.n_free :]
    theta = problem.weights(directions @ u)
    estimate = _estimate(
        theta, spectrum, alpha, problem.log_det, summary, origin, settings, factors
    )
    noise, squares = estimate.noise, spectrum.residuals(alpha[None])[0][0]
    root, null_space = problem.root(directions), None
    if V.shape[1] < len(V):
        null_space = NullSpace(whitening, problem.free, problem.regression, V, noise**2 / alpha)
    condition = max(gram_condition(summary, root, gains.max(axis=1), squares), magnified)
    if problem.is_free_singular:  # With more rows, a Gram's rounding could pass for a direction.
        condition = np.inf
    return Posterior(estimate, root, gains, null_space, condition)


def by_rows(
    summary: Summary, origin: Origin, penalty: Penalty, settings: Settings
) -> Estimate | None:
    """Solve a design wider than it is tall from the products of its rows, under a diagonal penalty.

    This reads the design three times and leaves the covariance for when it is wanted. Return None
    if the rows are too nearly dependent for their products to keep the digits.
    """
    first, Y = int(origin.has_intercept), summary.cross
    A, inverse = summary.matrix[:, first:], 1 / penalty.matrix
    if penalty.relative:
        variances = (summary.column_squares / summary.weight - summary.means(origin) ** 2)[first:]
        floor = np.maximum(rounding_levels(summary, origin) ** 2, 1e-6 * summary.column_squares)[
            first:
        ]
        if np.any((variances * summary.weight <= floor) & (summary.column_squares[first:] > 0)):
            return None
        inverse = inverse / np.where(variances > 0, variances, np.inf)
    whitened = A if np.all(inverse == 1) else A * np.sqrt(inverse)
    size = np.linalg.norm(summary.matrix[:, :first]) or 1.0
    Q, products = summary.matrix[:, :first] / size, whitened @ whitened.T
    total = np.trace(products)
    values, U = np.linalg.eigh(confine(products, Q, sign=-1.0))
    values, U = values[first:], U[:, first:]
    if len(values) < 2 or values[0] * MAX_CONDITION / 100 <= total:
        return None
    rest = summary.squares + EPS**2 * summary.target_squares
    spectrum = Spectrum(values, U.T @ Y, rest, summary.count - first, 16 * EPS * values[-1])
    alpha = spectrum.choose(settings.alpha, settings.noise)
    coef = inverse[:, None] * (A.T @ (U @ (spectrum.signal / (values[:, None] + alpha))))
    theta = np.vstack([(Q.T @ Y - Q.T @ A @ coef) / size, coef])
    return _estimate(
        theta, spectrum, alpha, 2 * np.log(size), summary, origin, settings, np.ones(1)
    )


def _estimate(
    theta: Array,
    spectrum: Spectrum,
    alpha: Array,
    log_det: float,
    summary: Summary,
    origin: Origin,
    settings: Settings,
    factors: Array,
) -> Estimate:
    """``log_det`` is that of the Gram matrix of the unpenalized columns."""
    (squares,), (residual_dof,) = spectrum.residuals(alpha[None])
    loss = spectrum.evidence(settings.noise)(alpha[None])[0] + log_det
    values = spectrum.values[:, None]
    return Estimate(
        *split_weights(theta, origin),
        alpha=alpha,
        noise=noise_level(squares, residual_dof, settings),
        dof=summary.count - spectrum.n_left + np.sum(values / (values + alpha), axis=0),
        log_evidence=(summary.log_weight - loss) / 2,
        term_factors=factors,
    )


def _spectrum(
    values: Array, signal: Array, rest: Array, problem: Reduction, floor: float
) -> Spectrum:
    rounding = EPS**2 * np.sum(problem.Y**2, axis=0)
    return Spectrum(values, signal, problem.rest + rest + rounding, problem.n_left, floor)


def _by_eigenvalues(A: Array, problem: Reduction) -> tuple[Spectrum, Array]:
    """Decompose in the smaller of the columns' space and the rows'."""
    is_wide = len(A) < A.shape[1]
    values, vectors = np.linalg.eigh(A @ A.T if is_wide else A.T @ A)
    floor = 16 * EPS * values.max(initial=0.0)
    if is_wide:
        values, U = values[values > floor], vectors[:, values > floor]
        V, signal = A.T @ (U / np.sqrt(values)), U.T @ problem.Y
        fitted = U @ signal
    else:
        V, values = vectors, np.where(values > floor, values, 0.0)
        inverse_roots = np.where(values > 0, values, np.inf)[:, None] ** -0.5
        signal = V.T @ (A.T @ problem.Y) * inverse_roots
        fitted = A @ (V @ (signal * inverse_roots))
    rest, total = (np.sum(part**2, axis=0) for part in (problem.Y - fitted, problem.Y))
    # Faint eigenvalues are inexact, and with them their signal. The rest must make up for that,
    # or every alpha would be charged for it. Its own sum is better only where the two agree.
    balance = total - np.sum(signal**2, axis=0)
    is_off = (np.abs(balance - rest) > 1e3 * EPS * total) & (balance > -problem.rest)
    return _spectrum(values, signal, np.where(is_off, balance, rest), problem, floor), V


def by_singular_values(A: Array, problem: Reduction) -> tuple[Spectrum, Array]:
    # With the largest columns first, the small singular values of graded columns keep their digits.
    norms = np.linalg.norm(A, axis=0)
    order = np.argsort(-norms, kind="stable")
    U, singular, Vt = np.linalg.svd(A[:, order], full_matrices=False)
    V = Vt.T[np.argsort(order)]
    # Rounding in the columns that make up a direction is all there is to see below this.
    seen = singular > 16 * EPS * np.sqrt(len(A)) * np.linalg.norm(norms[:, None] * V, axis=0)
    seen[max(problem.n_left, 0) :] = False
    signal = U.T @ problem.Y * seen[:, None]
    rest = np.sum((problem.Y - U @ signal) ** 2, axis=0)
    floor = (EPS * singular[seen].min(initial=np.inf)) ** 2 if seen.any() else 0.0
    floor = max(floor, min((EPS * norms.max(initial=0.0)) ** 2, floor / EPS))
    return _spectrum(singular**2 * seen, signal, rest, problem, floor), V


def loo_criterion(
    problem: Reduction, spectrum: Spectrum, directions: Array, row_sum: RowSum | None
) -> Callable[[Array], Array]:
    def criterion(alphas: Array) -> Array:
        assert row_sum is not None
        lengths = np.sqrt(np.where(spectrum.values > 0, spectrum.values, np.inf))
        to_left = problem.root(directions / lengths)

        def squares(A: Array, Y: Array) -> Array:
            free, left = np.split(A @ to_left, [problem.n_free], axis=1)
            residuals = Y - A[:, problem.free] @ problem.free_weights
            return loo_squares(residuals, np.sum(free**2, axis=1), left, spectrum, alphas)

        return row_sum(squares)

    return criterion
