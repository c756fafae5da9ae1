"""A design with weights: the unit that every model is made of."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from basisfit._arrays import EPS, Array, like, namespace, row_squares, to_host
from basisfit._blocks import MIN_THREADED_COLUMNS, map_chunks, serial_blas
from basisfit._design import Design
from basisfit._inputs.batch import Batch
from basisfit._inputs.data import Data
from basisfit._inputs.rows import merge_copies
from basisfit.linear._least_squares import least_squares
from basisfit.linear._posterior import Estimate, Posterior, Settings
from basisfit.linear._ridge import MAX_CONDITION, by_cholesky, by_rows, by_spectrum
from basisfit.linear._summary import Origin, Summary, summarize, weighted_rows
from basisfit.linear._whitening import Whitening

# Above this many columns a QR pass and an SVD take many minutes, so a Gram has to do.
MAX_QR_COLUMNS = 4000


@dataclass
class Layer:
    design: Design
    settings: Settings

    @property
    def estimate(self) -> Estimate:
        raise NotImplementedError

    @property
    def target_variance(self) -> Array:
        raise NotImplementedError

    @property
    def tally(self) -> Summary:
        """Holds the count and the weight of the observations."""
        raise NotImplementedError

    def variance(self, rows: Any, term: int | None = None) -> Array:
        """Return the variance of the fitted function, or of one term less its mean."""
        raise NotImplementedError

    def covariance(self, a: Any, b: Any, output: int) -> Array:
        """Return the covariance of the fitted function between two sets of encoded rows."""
        raise NotImplementedError

    def term_dofs(self) -> Array:
        """Return each term's share of the trace of the hat matrix, (n_outputs, n_terms)."""
        return self.estimate.dof[:, None] - self.settings.has_intercept

    def summarized(self) -> "SummaryLayer | None":
        """Return this layer in the form that takes more rows, if it has one."""
        return None


@dataclass
class SummaryLayer(Layer):
    """Weights that are solved, when first needed, from a summary of the rows."""

    origin: Origin
    summary: Summary
    trusts_gram: bool = True
    next_check: int = 0
    """The count at which to look again whether a Gram keeps enough digits."""

    @staticmethod
    def fit(design: Design, data: Data, settings: Settings) -> "SummaryLayer":
        origin = Origin.among(design, data.sample, settings.has_intercept)
        return _absorb(design, settings, origin, None, data)

    def extended(self, data: Data) -> "SummaryLayer":
        """Return the layer of the earlier rows and these."""
        return _absorb(self.design, self.settings, self.origin, self, data)

    def under(self, settings: Settings) -> "SummaryLayer":
        """Return this layer with another alpha or noise, as after ``set_params`` in a stream."""
        changed = replace(self.settings, alpha=settings.alpha, noise=settings.noise)
        own, new = ((s.penalty == "identity", s.has_intercept) for s in (self.settings, settings))
        if own != new or not (changed.is_unit_free or self.design.conversion() is None):
            raise ValueError(
                "The earlier rows were summarized for another penalty or fit_intercept, and "
                "partial_fit cannot change those. Call fit, or start again with a clone."
            )
        if (
            np.array_equal(changed.alpha, self.settings.alpha)
            and changed.noise == self.settings.noise
        ):
            return self
        return replace(self, settings=changed, next_check=0)

    @property
    def tally(self) -> Summary:
        return self.summary

    def summarized(self) -> "SummaryLayer":
        return self

    def __getstate__(self) -> dict[str, Any]:
        """Leave out caches, but not the posterior: a choice by ``"loo"`` needed the rows."""
        kept = {"posterior", "estimate", *(field.name for field in fields(self))}
        return {name: value for name, value in vars(self).items() if name in kept}

    @cached_property
    def posterior(self) -> Posterior:
        return self._solve(None)

    @cached_property
    def estimate(self) -> Estimate:
        return self._by_rows() or self.posterior.estimate

    def _by_rows(self) -> Estimate | None:
        summary, settings, terms = self.summary, self.settings, self.design.terms()
        is_wide = not summary.is_gram and len(summary.matrix) < self.design.n_basis
        is_loo = isinstance(settings.alpha, str) and settings.alpha == "loo"
        if not is_wide or len(terms) > 1 or is_loo or settings.is_least_squares:
            return None
        if (penalty := terms[0].penalty(settings.penalty)).matrix.ndim > 1 or penalty.is_free.any():
            return None
        with serial_blas(len(summary.matrix) < MIN_THREADED_COLUMNS):
            return by_rows(summary, self.origin, penalty, settings)

    @cached_property
    def target_variance(self) -> Array:
        return self.summary.target_variance(self.origin)

    def _solve(self, data: Data | None) -> Posterior:
        summary, origin, settings = self.summary, self.origin, self.settings

        def penalties() -> list[Any]:  # Made anew for each attempt, which overwrites them.
            return [term.penalty(settings.penalty) for term in self.design.terms()]

        with serial_blas(min(summary.matrix.shape) < MIN_THREADED_COLUMNS):
            if summary.is_gram and settings.one_alpha is not None and settings.noise != 0:
                # A ridge of the size of the Gram's rounding stands in for QR.
                ridge = origin.n_columns * EPS if self._forgoes_qr else 0
                if posterior := by_cholesky(summary, origin, penalties(), settings, ridge):
                    return posterior
            row_sum = None if data is None else partial(sum_over_rows, self.design, origin, data)
            if settings.is_least_squares:
                return least_squares(summary, origin, penalties(), settings, row_sum)
            return by_spectrum(summary, origin, penalties(), settings, row_sum)

    @property
    def _forgoes_qr(self) -> bool:
        is_large = self.origin.n_columns > MAX_QR_COLUMNS
        return (is_large or not self.settings.is_exact) and not self.settings.is_least_squares

    def _gram_suffices(self) -> bool:
        settings = self.settings
        if settings.is_least_squares:  # Here the coefficients matter, not only the predictions.
            return self.posterior.condition < MAX_CONDITION / 1e5
        return self._forgoes_qr or self.posterior.condition < MAX_CONDITION

    @cached_property
    def _spans(self) -> list[slice]:
        edges = np.cumsum([0, *(term.n_basis for term in self.design.terms())]).tolist()
        return list(map(slice, edges, edges[1:]))

    @cached_property
    def _kernel_norms(self) -> dict[int, tuple[Array, Whitening, float, float]]:
        """For each term under a decaying kernel's norm: its units, their whitening, k(x, x), and
        how much of that they leave unexplained at an average training row.
        """
        norms, summary, origin = {}, self.summary, self.origin
        terms = [] if self.settings.is_least_squares else self.design.terms()
        for position, term in enumerate(terms):
            penalty = replace(term.penalty(self.settings.penalty), constraints=None)
            if (prior := penalty.prior_variance) is not None:
                units = self._spans[position].start + np.flatnonzero(~penalty.is_free)
                whitening = Whitening.of([penalty], units)
                explained, rounding = summary.mean_square(origin, units, whitening.blocks[0])
                norms[position] = units, whitening, prior, max(prior - explained, rounding)
        return norms

    @property
    def is_finite(self) -> bool:
        """Whether the posterior's root holds all of the uncertainty among the rows."""
        return not self._kernel_norms and self.posterior.null_space is None

    def _amplitude(self, position: int) -> Array:
        """Return the variance of a term's prior, in units of its kernel."""
        estimate = self.estimate
        return estimate.noise**2 / (estimate.alpha * estimate.term_factors[position])

    def _explained(self, block: Array, position: int) -> tuple[Array, float, Array]:
        """Return a kernel term's whitened columns, its k(x, x), and the amplitude of the rest.

        Among the rows, whatever the centers miss has already been counted as noise. So there the
        rest is held to a small part of that.
        """
        units, whitening, prior, typical_rest = self._kernel_norms[position]
        most = (
            0.1 * self.estimate.noise**2 * self.summary.count / self.summary.weight / typical_rest
        )
        whitened = whitening.columns(namespace(block).take(block, like(units, block), axis=1))
        return whitened, prior, np.minimum(self._amplitude(position), most)

    def variance(self, rows: Any, term: int | None = None) -> Array:
        block = self.design.block(rows)
        A = self.origin.columns(block)
        if term is not None:
            inside = np.zeros(A.shape[1])
            inside[int(self.origin.has_intercept) :][self._spans[term]] = 1.0
            A = (A - like(self.summary.means(self.origin), A)) * like(inside, A)
        total = self.posterior.variance(A)
        # A finite basis is blind far from its centers, so the weights' variance is not all.
        parts = zip(self.design.terms(), self.design.split(rows), strict=True)
        for position, (part, part_rows) in enumerate(parts):
            if term not in (None, position):
                continue
            far, novelty = self.target_variance, part.novelty(part_rows)
            if position in self._kernel_norms:
                whitened, prior, near = self._explained(block, position)
                total += namespace(A).abs(prior - row_squares(whitened))[:, None] * like(near, A)
                far = prior * (self._amplitude(position) - near)
            if novelty is not None:
                total += novelty[:, None] * like(far, A)
        return total

    def covariance(self, a: Any, b: Any, output: int) -> Array:
        blocks = self.design.block(a), self.design.block(b)
        A, B = map(self.origin.columns, blocks)
        total = self.posterior.covariance(A, B, output)
        for position in self._kernel_norms:
            (u, _, amplitude), (v, _, _) = (self._explained(block, position) for block in blocks)
            pair = (self.design.split(rows)[position] for rows in (a, b))
            total += (self.design.terms()[position].kernel(*pair) - u @ v.T) * amplitude[output]
        return total

    def term_dofs(self) -> Array:
        if len(self._spans) == 1:
            return super().term_dofs()
        posterior, gram = self.posterior, self.summary.as_gram().matrix
        shares = ((gram @ posterior.root) * posterior.root) @ posterior.gains
        shares = shares[int(self.origin.has_intercept) :]
        return np.column_stack([shares[span].sum(axis=0) for span in self._spans])


def _absorb(
    design: Design, settings: Settings, origin: Origin, old: SummaryLayer | None, data: Data
) -> SummaryLayer:
    """Add data to a summary by the quick Gram route, and again by QR if that lost digits."""
    count = len(data) + (old.summary.count if old else 0)
    next_check = old.next_check if old else 0

    def attempt(as_gram: bool) -> SummaryLayer:
        summary = data.total(partial(summarize, design, origin, as_gram=as_gram))
        if old is not None:
            summary = (old.summary.as_gram() if as_gram else old.summary) + summary
        layer = SummaryLayer(design, settings, origin, summary, as_gram, next_check)
        if count >= next_check and (estimate := layer._by_rows()) is not None:
            layer.estimate, layer.next_check = estimate, origin.n_columns
        elif count >= next_check:
            # Solving at every fourfold growth costs a stream next to nothing.
            layer.posterior = layer._solve(data if old is None else None)
            layer.trusts_gram, layer.next_check = layer._gram_suffices(), 4 * count
        return layer

    is_tall = count > origin.n_columns
    is_tiny = count * origin.n_columns**2 < 1e5 and settings.is_least_squares
    layer = attempt(is_tall and not is_tiny and (old is None or old.trusts_gram))
    if not layer.summary.is_gram or layer.trusts_gram:
        return layer
    del layer
    return attempt(False)


def sum_over_rows(
    design: Design, origin: Origin, data: Data, function: Callable[[Array, Array], Array]
) -> Array:
    def over_batch(batch: Batch) -> Array:
        batch = merge_copies(batch, design.selection.columns)

        def over_chunk(rows: slice) -> Array:
            return function(*map(to_host, weighted_rows(design, origin, batch[rows])))

        return sum(map_chunks(over_chunk, len(batch), design.width + batch.y.shape[1], 2))

    return data.total(over_batch)
