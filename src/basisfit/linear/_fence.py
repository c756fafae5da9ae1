"""Keeps a stream from wandering off the ground on which its first rows placed the basis."""

from dataclasses import dataclass, replace

import numpy as np

from basisfit._arrays import Array, to_host
from basisfit._blocks import map_chunks
from basisfit._inputs.rows import extent, varies
from basisfit._inputs.selection import Selection
from basisfit._inputs.table import Table

WINDOW_ROWS = 200


@dataclass
class Fence:
    """The range of some features in the first rows, and a tally of later rows beyond it."""

    selection: Selection
    low: Array
    high: Array
    n_first: int
    is_flat: Array
    """Marks the features that were constant, of which the basis can tell nothing."""
    n_strays: Array = 0
    n_later: int = 0

    @staticmethod
    def around(selection: Selection, table: Table, watched: Array | bool = True) -> "Fence":
        low, high = extent(selection, table)
        margin = np.where(watched, selection.margins(high - low) + 1e-12 * np.abs(high), np.inf)
        return Fence(selection, low - margin, high + margin, len(table), ~varies(low, high))

    def passed(self, table: Table) -> "Fence":
        """Return the fence after these rows, or refuse them if chance cannot explain the strays."""

        def strays(rows: slice) -> Array:
            X = to_host(self.selection.read(table[rows]))
            return np.count_nonzero((self.low > X) | (self.high < X), axis=0)

        n_strays = self.n_strays + sum(map_chunks(strays, len(table), self.selection.width))
        n_later = self.n_later + len(table)
        # Shuffled rows fall outside the range of n others at a rate of about 2 / n. The rate
        # allowed is one that they exceed once in millions of streams.
        rate = max(1 - np.exp(-18 / self.n_first), 0.05)
        # But however it came about, a basis must not be blind to a feature of most rows.
        rates = np.where(self.is_flat, min(rate, 0.5), rate)
        excess = n_strays - (rates * n_later + 4 * np.sqrt(rates * (1 - rates) * n_later) + 2)
        if excess[worst := int(np.argmax(excess))] > 0:
            raise ValueError(
                f"The basis was placed on the first {self.n_first} rows, but {n_strays[worst]} of "
                f"the last {n_later} lie outside their range in "
                f"{table.describe(self.selection.source(worst))}, where it cannot follow y. Is the "
                "stream sorted? Fix the basis first: begin with a batch drawn from all of the "
                "data, give centers as an array, or use "
                "BasisRegressor(FrozenEstimator(basis.fit(X_sample)))."
            )
        # A window must be long enough to refuse, and after a tiny first batch that takes more.
        if n_later >= max(WINDOW_ROWS, 25 / (1 - rate)):
            n_strays, n_later = 0, 0
        return replace(self, n_strays=n_strays, n_later=n_later)
