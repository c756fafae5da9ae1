"""Forward selection by orthogonal least squares."""

import numpy as np

from basisfit._arrays import Array
from basisfit.learn._study import Rows

MAX_UNITS = 500


def select(
    H: Array, rows: Rows, has_intercept: bool, count: int | None = None
) -> tuple[Array, float]:
    """Pick columns of H one at a time, each the one that most lowers the squared error.

    Without a ``count``, stop at the least BIC. Return the columns in order, and their BIC.
    """
    shares, roots = (
        rows.weights / rows.weights.sum() * has_intercept,
        np.sqrt(rows.weights)[:, None],
    )
    A, Y = (H - shares @ H) * roots, (rows.y - shares @ rows.y) * roots
    gram, cross, n = A.T @ A, A.T @ Y, len(rows) + rows.repeats.sum()
    left, squares = gram.diagonal().copy(), np.sum(Y**2) + rows.scatter.sum()
    # Past these, a Gram's rounding would pass for something new.
    floors, least_squares = 1e-10 * left + 1e-30, 1e-12 * squares + 1e-300
    limit = min(count or min(MAX_UNITS, max(n - 2, 1)), H.shape[1])
    factor, scores = np.empty((limit, H.shape[1])), []
    chosen: list[int] = []
    for size in range(limit):
        gains = np.sum(cross**2, axis=1) / np.maximum(left, floors) * (left > floors)
        gains[chosen] = -1.0
        best = int(np.argmax(gains >= gains.max() * (1 - 1e-6)))  # Rounding must not break ties.
        length = np.sqrt(left[best]) if gains[best] > 0 else np.inf
        factor[size] = (gram[best] - factor[:size, best] @ factor[:size]) / length
        cross -= np.outer(factor[size], cross[best] / length)
        left -= factor[size] ** 2
        squares = max(squares - gains[best], least_squares)
        chosen.append(best)
        # The last term stops the error from seeming to vanish as the units use up the rows.
        scores.append(n * np.log(squares / max(n - size - 1, 1)) + (size + 1) * np.log(n))
        if count is None and size > 1.2 * np.argmin(scores) + 10:
            break
    size = len(chosen) if count else int(np.argmin(scores)) + 1
    return np.array(chosen[:size]), scores[size - 1]
