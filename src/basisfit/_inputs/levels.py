"""Columns of labels, read as the positions of their levels."""

from dataclasses import dataclass
from itertools import repeat
from typing import Any

import numpy as np
from sklearn.preprocessing import OneHotEncoder

from basisfit._arrays import Array, like
from basisfit._inputs import cells
from basisfit._inputs.selection import Selection
from basisfit._inputs.table import Table


def find_levels(table: Table, column: int) -> list[Any]:
    """Return a column's distinct values in ``OneHotEncoder``'s order, with None for missing."""
    try:
        values = table.values(column)
        if values.dtype.kind in "biuf":  # Sorted already, with any NaN last.
            return cells.labels(np.unique(values))
        distinct = list(dict.fromkeys(cells.labels(values)))
        column_of_them = np.fromiter(distinct, dtype=object)[:, None]
        return OneHotEncoder().fit(column_of_them).categories_[0].tolist()
    except TypeError as error:
        raise TypeError(
            f"{table.describe(column)} cannot be read as labels, for which each argument must be "
            f"a string throughout or a number throughout: {error}"
        ) from None


def level_codes(table: Table, column: int, levels: list[Any]) -> Array:
    """Return the position of each row's level, or −1 for one that is not among them."""
    values = table.values(column)
    if values.dtype.kind in "biuf" and len(values) > len(levels):
        # Look up each distinct number once, and find the rows among them by bisection.
        distinct = np.unique(values)
        return _codes(distinct, table, column, levels)[np.searchsorted(distinct, values)]
    return _codes(values, table, column, levels)


def _codes(cells_of_column: Array, table: Table, column: int, levels: list[Any]) -> Array:
    values, position = cells.labels(cells_of_column), {v: i for i, v in enumerate(levels)}
    codes = np.fromiter(map(position.get, values, repeat(-1)), dtype=np.intp, count=len(values))
    unseen = [values[row] for row in np.flatnonzero(codes < 0)[:100] if values[row] is not None]
    if (
        unseen
        and levels[0] is not None
        and isinstance(unseen[0], str) != isinstance(levels[0], str)
    ):
        raise TypeError(
            f"{table.describe(column)} holds {unseen[0]!r}, but its levels were such as "
            f"{levels[0]!r} when the model was fitted. Convert it to that type."
        )
    return codes


@dataclass
class Levels(Selection):
    """Reads each column as the codes of its levels."""

    levels: list[list[Any]]

    def read(self, table: Table) -> Array:
        pairs = zip(self.columns, self.levels, strict=True)
        codes = np.array([level_codes(table, *pair) for pair in pairs], dtype=np.float64).T
        return like(codes, table.template(single=False))

    def margins(self, ranges: Array) -> Array:
        return np.full(len(ranges), 0.5)
