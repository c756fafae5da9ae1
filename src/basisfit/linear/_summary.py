"""All that a fit needs from its rows, in a size that does not depend on them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any

import numpy as np
from scipy.linalg import blas, lapack

from basisfit._arrays import (
    EPS,
    Array,
    empty,
    like,
    namespace,
    row_squares,
    to_host,
    triangular_factor,
)
from basisfit._blocks import (
    MIN_THREADED_COLUMNS,
    blocks,
    count_workers,
    serial_blas,
    share_out,
    thinned,
)
from basisfit._design import Design
from basisfit._inputs.batch import Batch
from basisfit._inputs.parameters import check_size
from basisfit._inputs.rows import merge_copies

MAX_SUMMARY_ENTRIES = 20_000**2
WORKERS_BYTES = 300e6
# With fewer columns than this, NumPy is far quicker down the columns than along the rows.
NARROW = 16


@dataclass
class Origin:
    """The columns of a summary: ``A = [1, Φ − phi]`` and ``Y = y − y``, or Φ and y without the 1.

    Any origin gives the same model. One among the rows keeps the digits of offset data.
    """

    has_intercept: bool
    phi: Array
    y: Array

    @staticmethod
    def among(design: Design, batch: Batch, has_intercept: bool) -> "Origin":
        if not has_intercept:
            return Origin(False, np.zeros(design.n_basis), np.zeros(batch.y.shape[1]))
        few = thinned(batch, 32 if design.width < 2000 else 8)
        block = to_host(design.block(design.encode(few.table, False)))
        return Origin(True, block.mean(axis=0), few.y.mean(axis=0))

    @property
    def n_columns(self) -> int:
        return self.has_intercept + len(self.phi)

    def empty(self, n_rows: int, template: Array) -> Array:
        return empty((n_rows, self.n_columns), template, self.n_columns < NARROW)

    def columns(self, block: Array, out: Array | None = None) -> Array:
        """Return the rows of A for a block of Φ."""
        if out is None:
            out = self.empty(block.shape[0], block)
        if not self.has_intercept:
            out[...] = block
        elif isinstance(block, np.ndarray):
            out[:, 0] = 1.0
            np.subtract(block, self.phi, out=out[:, 1:])
        else:
            out[:, 0] = 1.0
            out[:, 1:] = block - like(self.phi, block)
        return out


@dataclass
class Summary:
    """Weighted sums over rows, in one of two forms.

    As a *Gram*, ``matrix = AᵀA``, ``cross = AᵀY`` and ``squares = diag(YᵀY)``: quick, but it
    squares the condition number. As a *root*, ``matrix`` and ``cross`` are A and Y after a
    rotation that leaves few rows, and ``squares`` is what that rotation dropped from Y.
    """

    matrix: Array
    cross: Array
    squares: Array
    is_gram: bool
    count: int = 0
    weight: float = 0.0
    log_weight: float = 0.0

    def __add__(self, other: "Summary") -> "Summary":
        """Merge, into a Gram only if both are Grams."""
        a, b = self, other
        is_gram = a.is_gram and b.is_gram
        if is_gram:
            sums = a.matrix + b.matrix, a.cross + b.cross, a.squares + b.squares
        else:
            a, b = a.as_root(), b.as_root()
            rows = np.block([[a.matrix, a.cross], [b.matrix, b.cross]])
            # Some spare rows save a stream of small batches a factorization for each.
            matrix, cross, dropped = _compress(rows, a.matrix.shape[1], spare=0.5)
            sums = matrix, cross, a.squares + b.squares + dropped
        tallies = a.count + b.count, a.weight + b.weight, a.log_weight + b.log_weight
        return Summary(*sums, is_gram, *tallies)

    @cached_property
    def column_squares(self) -> Array:
        """``diag(AᵀA)``."""
        A = self.matrix
        return A.diagonal().copy() if self.is_gram else np.einsum("ij,ij->j", A, A)

    @property
    def target_squares(self) -> Array:
        """``diag(YᵀY)``."""
        return self.squares if self.is_gram else self.squares + np.sum(self.cross**2, axis=0)

    def means(self, origin: Origin) -> Array:
        """Return the weighted means of the columns A, or zeros without an intercept."""
        if not origin.has_intercept:
            return np.zeros(origin.n_columns)
        return (self.matrix[0] if self.is_gram else self.matrix[:, 0] @ self.matrix) / self.weight

    def mean_square(self, origin: Origin, units: Array, W: Array) -> tuple[float, float]:
        """Return the rows' weighted mean of ``‖φ W‖²`` for some columns φ, and its rounding."""
        columns, shift = units + origin.has_intercept, origin.phi[units] @ W
        if self.is_gram:
            total = np.vdot(self.matrix[np.ix_(columns, columns)] @ W, W)
            rounding = EPS * self.column_squares[columns] @ row_squares(W) / self.weight
        else:
            total, rounding = np.sum((self.matrix[:, columns] @ W) ** 2), 0.0
        mean = total / self.weight + (2 * self.means(origin)[columns] @ W + shift) @ shift
        return float(mean), max(float(rounding), EPS)

    def target_variance(self, origin: Origin) -> Array:
        sums = self.cross[0] if self.is_gram else self.matrix[:, 0] @ self.cross
        mean = sums / self.weight if origin.has_intercept else 0.0
        return np.maximum(self.target_squares / self.weight - mean**2, 0.0)

    def as_gram(self) -> "Summary":
        if self.is_gram:
            return self
        A = self.matrix
        sums = {"matrix": A.T @ A, "cross": A.T @ self.cross, "squares": self.target_squares}
        return replace(self, is_gram=True, **sums)

    def as_root(self) -> "Summary":
        """Return the root form. From a Gram it holds no more digits than the Gram did."""
        if not self.is_gram:
            return self
        norms = np.sqrt(self.column_squares)
        norms[norms == 0] = 1.0
        scaled = self.matrix / norms / norms[:, None]
        factor, pivots, rank, _ = lapack.dpstrf(scaled.T, tol=4 * EPS, overwrite_a=True)
        pivots -= 1
        factor = np.triu(factor)
        factor[rank:] = 0.0
        factor *= norms[pivots]
        cross = np.zeros_like(self.cross)
        cross[:rank] = blas.dtrsm(1.0, factor[:rank, :rank], self.cross[pivots[:rank]], trans_a=1)
        squares = np.maximum(self.squares - np.sum(cross**2, axis=0), 0.0)
        matrix = factor[:, np.argsort(pivots)]
        return replace(self, matrix=matrix, cross=cross, squares=squares, is_gram=False)


def _compress(rows: Array, n_columns: int, spare: float = 0.0) -> tuple[Array, Array, Array]:
    """Rotate ``[A, Y]`` down to as many rows as A has columns, if it has over a share more."""
    limit = int((1 + spare) * n_columns)
    if rows.shape[0] <= limit:
        kept, dropped = to_host(rows), np.zeros((1, rows.shape[1] - n_columns))
    else:
        R = to_host(triangular_factor(rows))
        kept, dropped = R[:n_columns], R[n_columns:, n_columns:]
    return kept[:, :n_columns], kept[:, n_columns:], np.sum(dropped**2, axis=0)


def summarize(design: Design, origin: Origin, batch: Batch, as_gram: bool) -> Summary:
    """Return the summary of a batch, holding only a chunk of its design matrix at a time."""
    batch = merge_copies(batch, design.selection.columns)
    n_rows, width, n_outputs = len(batch), origin.n_columns, batch.y.shape[1]
    check_size(
        f"With {design.n_basis:,} basis functions, the entries of the solver's matrix",
        width * (width if as_gram else min(n_rows, width)),
        MAX_SUMMARY_ENTRIES + 2 * 20_000 + 1,
        "Use at most 20,000 functions: lower n_centers or degree.",
    )
    # Adding a chunk to the sums costs width², so wide designs need tall chunks.
    chunk_rows = max(2**19 // (design.width + n_outputs), min(4 * width, 4096))
    if not as_gram:  # QR holds three copies of its chunk.
        chunk_rows = max(2**18 // (design.width + n_outputs), 5 * width // 2)
    worker_bytes = 8 * width * (2 * width + (1 if as_gram else 3) * chunk_rows)
    # A row's products cost as much as its entries do at a width of about 100, or 10 for QR.
    n_workers = count_workers(n_rows, design.width + width**2 // (100 if as_gram else 10))
    affordable = int(WORKERS_BYTES // worker_bytes)
    if n_workers > affordable:  # A product that large keeps BLAS's own threads busy; QR does not.
        n_workers = 1 if as_gram else max(affordable, 1)
    if not as_gram and n_rows < 4 * width * n_workers:
        n_workers = 1  # Merging the roots would cost as much as making them.

    def work(chunks: Iterator[slice]) -> Summary:
        # One buffer for all chunks: where the allocator keeps no memory, as in Dask's workers,
        # fresh pages would cost half as much as the sums. A root may hold on to its rows.
        # BLAS forms AᵀA up to a fifth faster when A is stored by columns.
        shape, template = (min(chunk_rows, n_rows), width), batch.table.template(single=False)
        room = empty(shape, template, by_columns=True) if as_gram else None
        parts = (weighted_rows(design, origin, batch[rows], room) for rows in chunks)
        return _gram(parts) if as_gram else _root(parts)

    with serial_blas(width < MIN_THREADED_COLUMNS):
        summary = reduce(Summary.__add__, share_out(work, n_rows, chunk_rows, n_workers))
        A = summary.matrix
        squares = np.trace(A) if as_gram else np.vdot(A, A)
    if not np.isfinite(squares + summary.target_squares.sum()):
        raise ValueError(
            "The squares of y or of the basis functions overflow float64, or a function gave NaN. "
            "Bring X and y to smaller units."
        )
    summary.count = summary.weight = n_rows
    if batch.weights is not None:
        summary.weight, summary.log_weight = batch.weights.sum(), np.log(batch.weights).sum()
    return summary


def weighted_rows(
    design: Design, origin: Origin, batch: Batch, room: Array = None
) -> tuple[Array, Array]:
    """Return a chunk's A and Y, each row times the root of its weight. A may be in ``room``."""
    rows, first = design.encode(batch.table, False), int(origin.has_intercept)
    if room is None:
        room = origin.empty(len(batch), batch.table.template(single=False))
    A = room[: len(batch), ...]
    Y = like(batch.y - origin.y, A)
    roots = None if batch.weights is None else like(np.sqrt(batch.weights)[:, None], A)
    for block in blocks(len(batch), design.width):
        part = A[block, ...]
        origin.columns(design.block_in(rows[block, ...], part[:, first:]), out=part)
        if roots is not None:
            part *= roots[block, ...]
    return A, Y if roots is None else Y * roots


@np.errstate(over="ignore", invalid="ignore")
def _gram(parts: Iterator[tuple[Array, Array]]) -> Summary:
    sums: list[Any] = []
    for A, Y in parts:
        products = [A.T @ A, A.T @ Y, namespace(Y).sum(Y * Y, axis=0)]
        for position in range(len(sums)):
            sums[position] += products[position]
        sums = sums or products
        del A, products  # With 10,000 functions, each is hundreds of megabytes.
    matrix, cross, squares = map(to_host, sums)
    return Summary(matrix, cross, squares, is_gram=True)


@np.errstate(over="ignore", invalid="ignore")
def _root(parts: Iterator[tuple[Array, Array]]) -> Summary:
    kept: list[Array] = []
    squares: Array = 0.0
    for A, Y in parts:
        xp = namespace(A)
        width, earlier = A.shape[1], [like(np.hstack(kept), A)] if kept else []
        if not earlier and A.shape[0] <= width:
            kept, squares = [to_host(A), to_host(Y)], np.zeros(Y.shape[1])
            continue
        A = xp.concat([A, Y], axis=1)  # Rebinding frees each copy as the next is made.
        A = xp.concat([*earlier, A], axis=0) if earlier else A
        *kept, dropped = _compress(A, width)
        del A
        squares = squares + dropped
    return Summary(kept[0], kept[1], squares, is_gram=False)
