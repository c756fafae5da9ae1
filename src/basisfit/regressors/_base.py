"""Ways to read a fitted regressor."""

from typing import Any

import numpy as np

from basisfit._arrays import Array
from basisfit._inputs.table import is_dask
from basisfit.linear._base import LinearModel
from basisfit.regressors._report import Report, TermRow


class Regressor(LinearModel):
    """A model that chooses its basis from X, and can say what it found."""

    basis_: Any

    def predict_gradient(self, X: Any) -> Array:
        """Return the slope of the prediction along each column of X.

        Parameters
        ----------
        X : array-like, data frame or Dask collection of shape (n_samples, n_features)

        Returns
        -------
        gradient : ndarray of shape (n_samples, n_features) or (n_samples, n_outputs, n_features)
            Per second for dates and durations. It is 0 for labels, missing values and columns
            that the basis does not use, and NaN for a date that a :class:`~basisfit.basis.Term`
            reads. Values that were filled in for missing ones are held fixed.
        """
        if is_dask(X):
            return self._lazily(X, "predict_gradient", False, (self.n_features_in_,))
        table = self._read(X, on_host=True)
        return self._by_output(self._model.gradient(table))

    def predict_terms(self, X: Any, return_std: bool = False) -> Any:
        """Return each term's part of the prediction. With ``intercept_`` they sum to it.

        Parameters
        ----------
        X : array-like, data frame or Dask collection of shape (n_samples, n_features)
        return_std : bool, default=False
            Also return each term's standard deviation about its mean over the training rows. Its
            level is not known apart from the intercept's, so that is left out.

        Returns
        -------
        terms : ndarray of shape (n_samples, n_terms) or (n_samples, n_outputs, n_terms)
            In the order of ``term_names_``.
        std : ndarray of the same shape, if ``return_std``
        """
        if is_dask(X):
            extra = (len(self.term_names_),)
            return self._lazily(X, "predict_terms", return_std, extra, return_std=return_std)
        table = self._read(X)
        terms = self._by_output(self._model.terms(table, std=False))
        return (terms, self._by_output(self._model.terms(table, std=True))) if return_std else terms

    @property
    def term_names_(self) -> list[str]:
        """The names of the parts of a sum, or of the layers of a learned model."""
        raise NotImplementedError

    @property
    def term_alphas_(self) -> Array:
        """Each term's penalty, of shape (n_terms,) or (n_outputs, n_terms)."""
        estimates = [layer.estimate for layer in self._fitted.layers]
        return self._statistic(np.hstack([np.outer(e.alpha, e.term_factors) for e in estimates]))

    def _relevance(self) -> dict[str, float]:
        """Return how much a typical step in each feature counts in the learned distances."""
        return {}

    def summary(self) -> Report:
        """Describe the fit, for printing or for a notebook.

        Returns
        -------
        report : Report
            Each term's size, penalty and effective degrees of freedom, the noise, and learned
            scales as the relevance of features.
        """
        model = self._fitted
        terms = [term for layer in model.layers for term in layer.design.terms()]
        dofs = np.hstack(
            [s * layer.term_dofs() for layer, s in zip(model.layers, model.shares, strict=True)]
        )
        inputs, alphas, dofs = self._input_names(), self.term_alphas_.T, self._statistic(dofs).T
        rows = [
            TermRow(name, [inputs[c] for c in term.selection.columns], term.n_basis, alpha, dof)
            for name, term, alpha, dof in zip(self.term_names_, terms, alphas, dofs, strict=True)
        ]
        statistics = self.noise_std_, self.effective_dof_, self.log_evidence_
        return Report(
            type(self).__name__, model.n_observations, rows, *statistics, self._relevance()
        )
