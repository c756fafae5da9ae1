"""Sines and cosines."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from basisfit._arrays import Array, cast, like, namespace, transposed
from basisfit._design import Design
from basisfit._inputs.batch import Batch
from basisfit._inputs.parameters import check_number, check_size
from basisfit._inputs.selection import Selection
from basisfit._penalty import Penalty
from basisfit.basis._base import Basis
from basisfit.basis._centers import MAX_CENTERS


@dataclass
class Waves(Design):
    period: Array
    n_harmonics: int
    is_column_major = True

    @property
    def n_basis(self) -> int:
        return 2 * self.n_harmonics * len(self.period)

    @property
    def rounding(self) -> float:
        return 2 * np.pi * self.n_harmonics

    @property
    def harmonics(self) -> Array:
        """The k of each column."""
        return np.tile(np.repeat(np.arange(1.0, self.n_harmonics + 1), 2), len(self.period))

    def lift(self, X: Array, single: bool) -> Array:
        # The remainder is exact, so a timestamp's phase keeps all of its digits.
        return cast(X % like(self.period, X) * like(2 * np.pi / self.period, X), single)

    def block(self, rows: Array) -> Array:
        xp, angles = namespace(rows), transposed(rows)
        waves = [sin := xp.sin(angles), cos := xp.cos(angles)]
        for _ in range(1, self.n_harmonics):  # Adding angles is ten times cheaper than a sine.
            s, c = waves[-2:]
            waves += [s * cos + c * sin, c * cos - s * sin]
        return xp.reshape(xp.stack(waves, axis=1), (-1, rows.shape[0])).T

    def slopes(self, rows: Array, weights: Array) -> Array:
        # A sine's slope is its cosine, and a cosine's is minus its sine.
        partners, signs = np.arange(self.n_basis) ^ 1, np.resize([-1.0, 1.0], self.n_basis)
        terms = self.block(rows) * (weights[..., partners] * signs * self.harmonics)
        sums = terms.T.reshape(len(self.period), -1, len(rows)).sum(axis=1)
        return sums.T * (2 * np.pi / self.period)

    def penalty(self, kind: str) -> Penalty:
        return Penalty(self.harmonics**4) if kind == "auto" else super().penalty(kind)

    def names(self, inputs: list[str]) -> list[str]:
        features, harmonics = self.selection.names(inputs), range(1, self.n_harmonics + 1)
        return [f"{x}_{f}{k}" for x in features for k in harmonics for f in ("sin", "cos")]


class PeriodicBasis(Basis):
    """``sin(2πkx / period)`` and ``cos(2πkx / period)`` for k = 1, 2, …, for each feature in turn.

    Parameters
    ----------
    period : float, duration or array-like of shape (n_features,)
        A duration for dates, whose phase counts from 1970-01-01 UTC. It is never guessed.
    n_harmonics : int, default=4
    columns, name
        As in :class:`RadialBasis`.

    Examples
    --------
    >>> from basisfit.basis import PeriodicBasis
    >>> PeriodicBasis(12, n_harmonics=1).fit_transform([[1], [13]]).round(3)
    array([[0.5  , 0.866],
           [0.5  , 0.866]])
    """

    def __init__(
        self, period: Any, *, n_harmonics: int = 4, columns: Any = None, name: str | None = None
    ) -> None:
        self.period = period
        self.n_harmonics = n_harmonics
        self.columns = columns
        self.name = name

    def build(self, selection: Selection, batch: Batch) -> Design:
        check_number("n_harmonics", self.n_harmonics, 1, whole=True)
        size = 2 * int(self.n_harmonics) * selection.width
        check_size("The sines and cosines", size, 10 * MAX_CENTERS, "Lower n_harmonics.")
        selection.check(batch.table)
        period = selection.lengths(self.period, "period")
        if period.shape not in ((), (1,), (selection.width,)) or not np.all(
            (period > 0) & (period < np.inf)
        ):
            raise ValueError(
                f"period must be finite and > 0: one value, or {selection.width} for the features; "
                f"got {self.period!r}."
            )
        return Waves(selection, period * np.ones(selection.width), int(self.n_harmonics))
