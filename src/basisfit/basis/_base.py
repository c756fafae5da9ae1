"""The transformer around a design."""

from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.base import TransformerMixin
from sklearn.utils import Tags

from basisfit._arrays import Array
from basisfit._design import Design, design_matrix
from basisfit._estimator import Estimator
from basisfit._inputs.batch import Batch
from basisfit._inputs.selection import Selection

if TYPE_CHECKING:
    from basisfit.basis._algebra import ProductBasis, SumBasis


class Basis(TransformerMixin, Estimator):
    """The base of all bases: a transformer from X to Φ, which ``+`` and ``*`` combine.

    A subclass stores its parameters, ``columns`` and ``name`` among them, and defines
    :meth:`build`.

    Attributes
    ----------
    design_ : Design
        The fitted functions.
    """

    columns: Any = None
    name: str | None = None
    design_: Design

    def build(self, selection: Selection, batch: Batch) -> Design:
        """Check the parameters, and return the functions for these training rows.

        ``selection.read(batch.table)`` gives the chosen columns as checked numbers, and
        ``batch.all_weights`` the rows' weights.
        """
        raise NotImplementedError

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Place the functions.

        Parameters
        ----------
        X : array-like or data frame of shape (n_samples, n_features)
        y : array-like, default=None
            Seen only by the transformer inside a :class:`Term`.
        sample_weight : array-like of shape (n_samples,), default=None
            Guides automatic centers and scales. A row of weight 0 is left out.

        Returns
        -------
        self
        """
        with self._all_or_nothing():
            is_wanted = self._uses_y() and y is not None and np.asarray(y).dtype.kind in "biuf"
            batch = Batch.of(self._read(X, reset=True), y if is_wanted else None, sample_weight)
            return self._fit_batch(batch)

    def _fit_batch(self, batch: Batch, selection: Selection | None = None) -> Self:
        self._record_columns(batch.table)
        self.design_ = self.build(selection or Selection.of(batch.table, self.columns), batch)
        return self

    def _uses_y(self) -> bool:
        return False

    def _add_tails(self, penalty: str, has_intercept: bool) -> None:
        """Add the unpenalized polynomials without which a kernel's norm is no penalty."""

    def _placed_on(self) -> list[Selection]:
        """Return the features whose range in the training rows limits where the functions are."""
        return []

    def transform(self, X: Any) -> Array:
        """Return the design matrix Φ.

        Parameters
        ----------
        X : array-like or data frame of shape (n_samples, n_features)

        Returns
        -------
        Phi : ndarray of shape (n_samples, n_basis)
            Float32 if X is, and otherwise float64.
        """
        table = self._read(X)
        return design_matrix(self.design_, table)

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Return the names of the columns of Φ.

        Parameters
        ----------
        input_features : array-like of str, default=None
            The names of the columns of X, if they were not seen in ``fit``.

        Returns
        -------
        names : ndarray of str objects
        """
        self._require_fit()
        inputs = self._input_names() if input_features is None else list(input_features)
        if self._fitted_names() not in (None, inputs):
            raise ValueError("input_features is not equal to feature_names_in_")
        if len(inputs) != self.n_features_in_:
            raise ValueError(
                "input_features should have length equal to number of features "
                f"({self.n_features_in_}), got {len(inputs)}"
            )
        return np.array(self.design_.names(inputs), dtype=object)

    @property
    def _fitted(self) -> Any:
        self._require_fit()
        return self.design_

    def __add__(self, other: Any) -> "SumBasis":
        return _algebra().SumBasis.of(self, other)

    def __radd__(self, other: Any) -> "Basis":
        is_start_of_sum = isinstance(other, int) and other == 0
        return self if is_start_of_sum else _algebra().SumBasis.of(other, self)

    def __mul__(self, other: Any) -> "ProductBasis":
        return _algebra().ProductBasis.of(self, other)

    def __rmul__(self, other: Any) -> "ProductBasis":
        return _algebra().ProductBasis.of(other, self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _algebra() -> Any:
    """Sums and products are bases themselves, so their module can only be imported after this."""
    from basisfit.basis import _algebra

    return _algebra
