"""The limit of a vanishing penalty: of all best fits, the least penalized."""

import numpy as np
from scipy.linalg import null_space, solve_triangular

from basisfit._arrays import Array
from basisfit._penalty import Penalty
from basisfit.linear._posterior import Estimate, NullSpace, Posterior, Settings, split_weights
from basisfit.linear._reduction import Reduction, free_columns
from basisfit.linear._ridge import RowSum, gram_condition, noise_level
from basisfit.linear._summary import Origin, Summary
from basisfit.linear._whitening import Whitening

MAX_POLISHED_ROWS = 1000


def least_squares(
    summary: Summary,
    origin: Origin,
    penalties: list[Penalty],
    settings: Settings,
    row_sum: RowSum | None,
) -> Posterior:
    problem = Reduction.of(summary, origin, free_columns(penalties, origin))
    A, levels = problem.A, problem.levels
    allowed = _allowed_directions(penalties)
    if allowed is not None:
        A, mixing = allowed.columns(A), Whitening([W**2 for W in allowed.blocks])
        levels = np.sqrt(mixing.columns(levels[None] ** 2)[0])
        levels[levels == 0] = 1.0
    # Each column is measured against its own rounding, so rank does not depend on units.
    U, singular, Vt = np.linalg.svd(A / levels, full_matrices=False)
    rank = min(int(np.sum(singular > 1)), max(problem.n_left, 0))
    U, singular, V = U[:, :rank], singular[:rank], Vt[:rank].T
    signal = U.T @ problem.Y
    null = None
    if rank == A.shape[1]:
        directions = V / singular / levels[:, None]
        directions = directions if allowed is None else allowed.weights(directions)
    else:
        whitening = Whitening.of(penalties, problem.variances)
        # The rows fix these combinations of the weights, and the penalty settles the rest.
        fixed = V * levels[:, None]
        fixed = fixed if allowed is None else allowed.weights(fixed)
        if allowed is None and settings.noise != 0:
            whitening = _level_determined(whitening, V, levels)
        seen, R = np.linalg.qr(whitening.columns(fixed.T).T)
        inverse = solve_triangular(R, np.diag(1 / singular), trans="T", check_finite=False)
        directions = whitening.weights(seen @ inverse)
        if settings.noise == 0:
            amplitude = np.sum((inverse @ signal) ** 2, axis=0) / max(rank, 1)
            null = NullSpace(whitening, problem.free, problem.regression, seen, amplitude)

    weights = directions @ signal
    weights += directions @ (U.T @ (problem.Y - problem.A @ weights))  # Regains a last digit.
    squares = problem.rest + np.sum((problem.Y - U @ signal) ** 2, axis=0)
    noise, ones = noise_level(squares, problem.n_left - rank, settings), np.ones(len(squares))
    theta, root = problem.weights(weights), problem.root(directions)
    # Residuals from the rows themselves undo the summary's rounding, which would show where
    # polynomials are converted to powers. That step squares the condition number.
    is_safe = null is None and summary.column_squares @ np.sum(root**2, axis=1) < 1e10
    if row_sum is not None and is_safe and summary.count < MAX_POLISHED_ROWS:
        theta += root @ (root.T @ row_sum(lambda A, Y: A.T @ (Y - A @ theta)))
    estimate = Estimate(
        *split_weights(theta, origin),
        alpha=0 * ones,
        noise=noise,
        dof=(problem.n_free + rank) * ones,
        log_evidence=np.nan * ones,
        term_factors=np.ones(len(penalties)),
    )
    gains = np.ones(root.shape[1])
    # A Gram cannot tell a rank that is lost from one that is merely faint.
    is_full = len(gains) == len(root)
    condition = gram_condition(summary, root, gains, squares) if is_full else np.inf
    return Posterior(estimate, root, np.outer(gains, ones), null, condition)


def _allowed_directions(penalties: list[Penalty]) -> Whitening | None:
    """Return orthonormal directions that meet the constraints, padded with zero columns."""
    if all(penalty.constraints is None for penalty in penalties):
        return None
    blocks = []
    for penalty in penalties:
        kept = ~penalty.is_free
        if penalty.constraints is None:
            blocks.append(np.ones(kept.sum()))
        else:
            directions = null_space(penalty.constraints[kept].T)
            blocks.append(np.pad(directions, ((0, 0), (0, kept.sum() - directions.shape[1]))))
    return Whitening(blocks)


def _level_determined(whitening: Whitening, V: Array, levels: Array) -> Whitening:
    """Give the columns that the rows determine a penalty like the others'.

    Their penalty cannot change the solution. But were it vast, as for a column in tiny units,
    rounding would offer a way to dodge it.
    """
    if any(W.ndim == 2 for W in whitening.blocks):
        return whitening
    W, leverages = np.concatenate(whitening.blocks), np.sum(V**2, axis=1)
    determined = leverages > 1 - 1e-12
    others = (W * levels)[~determined & (leverages > 1e-12)]
    return Whitening([np.where(determined, (others.max() if others.size else 1.0) / levels, W)])
