"""What every basisfit estimator does: read X, fit all or nothing, and stamp its stored state."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, validate_data

from basisfit._inputs.table import Table, is_dask

FORMAT = 1
"""The layout of fitted state. Raise it, and migrate in ``__setstate__``, when that changes."""


class Estimator(BaseEstimator):
    @contextmanager
    def _all_or_nothing(self) -> Iterator[None]:
        """Undo a fit that fails or is interrupted. Fits replace attributes, never edit them."""
        before = dict(vars(self))
        try:
            yield
        except BaseException:
            self.__dict__.clear()
            self.__dict__.update(before)
            raise

    def _require_fit(self) -> None:
        if not self.__sklearn_is_fitted__():  # scikit-learn has the words, but builds tags first.
            check_is_fitted(self)

    def _read(self, X: Any, *, reset: bool = False, on_host: bool = False) -> Table:
        """Return X as a table, and record or check the number and names of its columns."""
        if not reset:
            self._require_fit()
        table = Table(X, on_host=on_host)
        if reset:
            self._record_columns(table)
        else:
            self._check_columns(table.names, table.n_columns, X)
        return table

    def _check_columns(self, names: list[str] | None, n_columns: int, X: Any) -> None:
        # scikit-learn has the words for a mismatch, but is slow to find that there is none.
        fitted = self._fitted_names()
        if n_columns != self.n_features_in_ or names != fitted:
            # scikit-learn 1.6 does not see the names in newer polars, and would only warn.
            if names and fitted and type(X).__module__.startswith("polars"):
                raise ValueError(
                    "The feature names should match those that were passed during fit. Feature "
                    f"names must be in the same order as they were in fit: {fitted}; got {names}."
                )
            example = X.head(0, npartitions=1) if is_dask(X) and names is not None else X
            validate_data(self, example, reset=False, skip_check_array=True)

    def _record_columns(self, table: Table) -> None:
        self.n_features_in_ = table.n_columns
        self.__dict__.pop("feature_names_in_", None)
        if (names := table.names) is not None:
            self.feature_names_in_ = np.array(names, dtype=object)
        elif any(isinstance(header, str) for header in table.headers or ()):
            raise TypeError(
                "Feature names are only supported if all input features have string names: "
                "convert them with X.columns = X.columns.astype(str)."
            )

    def _fitted_names(self) -> list[str] | None:
        names = vars(self).get("feature_names_in_")
        return None if names is None else names.tolist()

    def _input_names(self) -> list[str]:
        return self._fitted_names() or [f"x{i}" for i in range(self.n_features_in_)]

    def __sklearn_is_fitted__(self) -> bool:
        return "n_features_in_" in vars(self)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_basisfit_format": FORMAT}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        if (stored := state.pop("_basisfit_format")) > FORMAT:
            raise ValueError(
                f"This {type(self).__name__} was stored in format {stored}, but this basisfit "
                f"reads formats up to {FORMAT}. Upgrade basisfit to open it."
            )
        self.__dict__.update(state)
