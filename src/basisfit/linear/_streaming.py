"""``partial_fit``."""

from typing import Any, Self

from basisfit._inputs.data import Data
from basisfit.linear._base import LinearModel
from basisfit.linear._model import Model
from basisfit.linear._posterior import Settings


class StreamingModel(LinearModel):
    """A model that can take its rows in batches."""

    def _start(self, data: Data, settings: Settings) -> Model:
        """Fit the first batch of a stream."""
        return self._fit(data, settings)

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Add a batch of rows. The result is that of one fit to all rows, on the same basis.

        The first call, or an earlier ``fit``, fixes the basis. Later rows that mostly lie outside
        the range on which it was placed are refused. Weights are solved for when they are needed.

        Parameters
        ----------
        X : array-like or data frame of shape (n_samples, n_features)
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
        sample_weight : array-like of shape (n_samples,), default=None

        Returns
        -------
        self
        """
        with self._all_or_nothing():
            settings, is_first = self._settings(), not self.__sklearn_is_fitted__()
            if settings.alpha == "loo":
                raise ValueError(
                    "alpha='loo' needs more passes over the rows, which a stream does not allow. "
                    "Use alpha='evidence', 'gcv' or a number."
                )
            data = self._read_data(X, y, sample_weight, reset=is_first)
            if is_first:
                self._model = self._start(data, settings)
            elif data.sample.y.shape[1] != self._model.n_outputs:
                raise ValueError(
                    f"y has {data.sample.y.shape[1]} output(s), but the earlier batches had "
                    f"{self._model.n_outputs}."
                )
            elif len(data):
                self._model = self._model.extended(data, settings)
        return self
