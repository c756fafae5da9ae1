"""Any scikit-learn transformer as a basis."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter

from basisfit._arrays import EPS, Array, like, to_host
from basisfit._blocks import MAX_BLOCKS_A_CHUNK, thinned
from basisfit._design import Design
from basisfit._inputs.batch import Batch
from basisfit._inputs.selection import Selection
from basisfit._inputs.table import Table
from basisfit.basis._base import Basis


@dataclass
class _Rows:
    block: Array
    table: Table

    def __getitem__(self, index: tuple[slice, Any]) -> "_Rows":
        return _Rows(self.block[index], self.table[index[0]])


@dataclass
class Transformed(Design):
    transformer: Any
    sizes: Array
    """The root mean square of each column of Φ, or 1 where that is 0."""
    steps: Array
    """For differences along each feature; 0 where it is not a number."""
    is_scaled: bool = False
    """Whether the columns are divided by their sizes."""

    @property
    def n_basis(self) -> int:
        return len(self.sizes)

    @property
    def blocks_a_chunk(self) -> int:
        """scikit-learn checks a frame anew in each call, and that takes milliseconds."""
        return MAX_BLOCKS_A_CHUNK

    def apply(self, table: Table, nudge: tuple[int, float] | None = None) -> Array:
        block = self.transformer.transform(table.native(self.selection.columns, nudge))
        block = block.toarray() if scipy.sparse.issparse(block) else block
        output = Table(block, f"the output of {type(self.transformer).__name__}")
        block = output.numbers(range(output.n_columns)).astype(np.float64, copy=False)
        return block / self.sizes if self.is_scaled else block

    def encode(self, table: Table, single: bool) -> _Rows:
        return _Rows(like(self.apply(table), table.template(single)), table)

    def block(self, rows: _Rows) -> Array:
        return rows.block

    def slopes(self, rows: _Rows, weights: Array) -> Array:
        slopes = np.zeros((len(rows.table), len(self.steps)))
        slopes[:, np.isin(self.selection.kinds, ("date", "duration"))] = np.nan
        for feature in np.flatnonzero(self.steps).tolist():
            step = self.steps[feature]
            rise = self.apply(rows.table, (feature, step)) - self.apply(
                rows.table, (feature, -step)
            )
            slopes[:, feature] = np.vecdot(rise, weights) / (2 * step)
        return slopes

    def as_part(self, may_change: bool, has_intercept: bool) -> Design:
        return replace(self, is_scaled=may_change)

    def conversion(self) -> tuple[Any, Array] | None:
        if not self.is_scaled:
            return None
        return scipy.sparse.diags_array(1 / self.sizes, format="csr"), np.zeros(self.n_basis)

    def names(self, inputs: list[str]) -> list[str]:
        try:
            return list(self.transformer.get_feature_names_out(self.selection.names(inputs)))
        except AttributeError:  # Neither a Pipeline nor a FunctionTransformer need have names.
            return [f"{type(self.transformer).__name__.lower()}{j}" for j in range(self.n_basis)]


class Term(Basis):
    """Any scikit-learn transformer, on its own columns.

    Parameters
    ----------
    transformer : transformer
        It is cloned. It sees its columns as they were given, and is asked for some rows at a
        time, so it must treat each row by itself. Gradients are central differences,
        and NaN along dates and durations, which cannot be moved by a small step.
    columns, name
        As in :class:`RadialBasis`.

    Examples
    --------
    >>> from sklearn.preprocessing import SplineTransformer
    >>> from basisfit.basis import PolynomialBasis, Term
    >>> basis = Term(SplineTransformer(), columns=0) + PolynomialBasis(1, columns=1)
    >>> basis.fit_transform([[0, 5], [1, 6], [2, 7]]).shape
    (3, 8)
    """

    def __init__(self, transformer: Any, *, columns: Any = None, name: str | None = None) -> None:
        self.transformer = transformer
        self.columns = columns
        self.name = name

    def build(self, selection: Selection, batch: Batch) -> Design:
        if not (hasattr(self.transformer, "fit") and hasattr(self.transformer, "transform")):
            raise TypeError(
                "A basis must be one of basisfit.basis, such as RadialBasis(), or a transformer "
                f"with fit and transform; got {self.transformer!r}."
            )
        transformer, table = clone(self.transformer), batch.table
        y = batch.y.reshape(-1, *batch.y_shape) if batch.y.size else None
        is_weighted = batch.weights is not None and has_fit_parameter(transformer, "sample_weight")
        extras = {"sample_weight": batch.weights} if is_weighted else {}
        transformer.fit(table.native(selection.columns), y, **extras)

        few = thinned(table, 2000)
        design = Transformed(selection, transformer, np.empty(0), _steps(selection, few))
        sizes = np.sqrt(np.mean(design.apply(few) ** 2, axis=0))
        design.sizes = np.where(sizes > 0, sizes, 1.0)
        return design

    def _uses_y(self) -> bool:
        return True

    def _placed_on(self) -> list[Selection]:
        """A transformer may have put knots or bins on the range that it saw."""
        selection = self.design_.selection
        is_numeric = all(kind == "number" for kind in selection.kinds)
        return [GappySelection(selection.columns, selection.kinds)] if is_numeric else []

    @property
    def transformer_(self) -> Any:
        """The fitted transformer."""
        return self._fitted.transformer


def _steps(selection: Selection, table: Table) -> Array:
    """Return a step for central differences along each feature, or 0 where it is no number."""
    steps, is_number = np.zeros(selection.width), np.equal(selection.kinds, "number")
    if is_number.any():
        X = table.floats(np.compress(is_number, selection.columns).tolist())
        X = to_host(X).astype(np.float64)
        finite = np.isfinite(X)
        X, counts = np.sort(np.where(finite, X, np.nan), axis=0), finite.sum(axis=0)
        ranks = np.array([0 * counts, counts // 10, counts - 1 - counts // 10, counts - 1])
        least, low, high, most = np.take_along_axis(X, ranks, axis=0)
        spans = np.where(high > low, high - low, np.where(most > least, most - least, 1.0))
        # A power of two is added to x without rounding.
        steps[is_number] = 2 ** np.round(np.log2(EPS ** (1 / 3) * spans / 4))
    return steps


class GappySelection(Selection):
    """Reads numbers that may be missing, which a transformer may well accept."""

    def read(self, table: Table) -> Array:
        X = np.array(to_host(table.numbers(self.columns, allow_nan=True)))
        gaps = np.isnan(X)
        return np.where(
            gaps, np.where(gaps, 0, X).sum(axis=0) / np.maximum((~gaps).sum(axis=0), 1), X
        )
