"""Indicators of labels."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils import Tags

from basisfit._arrays import Array, like, namespace
from basisfit._blocks import MAX_BLOCKS_A_CHUNK
from basisfit._design import Design
from basisfit._inputs.batch import Batch
from basisfit._inputs.levels import Levels, find_levels
from basisfit._inputs.parameters import check_size
from basisfit._inputs.selection import Selection
from basisfit._penalty import Penalty
from basisfit.basis._base import Basis
from basisfit.basis._centers import MAX_CENTERS


@dataclass
class Indicators(Design):
    selection: Levels
    is_column_major = True

    @property
    def n_basis(self) -> int:
        return sum(map(len, self.selection.levels))

    @property
    def rounding(self) -> float:
        return 1.0

    @property
    def blocks_a_chunk(self) -> int:
        return MAX_BLOCKS_A_CHUNK  # Columns are looked up one by one, which few rows cannot repay.

    def block(self, rows: Array) -> Array:
        xp, sizes = namespace(rows), list(map(len, self.selection.levels))
        codes = xp.take(rows.T, like(np.repeat(np.arange(len(sizes)), sizes), rows), axis=0)
        wanted = np.concatenate([np.arange(size, dtype=float) for size in sizes])
        return xp.astype(codes == like(wanted[:, None], rows), rows.dtype).T

    def slopes(self, rows: Array, weights: Array) -> Array:
        return np.zeros(rows.shape)

    def novelty(self, rows: Array) -> Array:
        xp = namespace(rows)
        return xp.astype(xp.any(rows < 0, axis=1), rows.dtype)

    def penalty(self, kind: str) -> Penalty:
        return super().penalty("identity" if kind == "auto" else kind)

    def names(self, inputs: list[str]) -> list[str]:
        pairs = zip(self.selection.names(inputs), self.selection.levels, strict=True)
        return [f"{feature}_{level}" for feature, levels in pairs for level in levels]


class CategoricalBasis(Basis):
    """One indicator for each level of each column, in the order of ``OneHotEncoder``.

    A missing value is a level of its own. A level that ``fit`` did not see gives zeros.

    Parameters
    ----------
    columns, name
        As in :class:`RadialBasis`.

    Examples
    --------
    >>> from basisfit.basis import CategoricalBasis
    >>> CategoricalBasis().fit([["clay"], ["sand"]]).transform([["sand"], ["peat"]])
    array([[0., 1.],
           [0., 0.]])
    """

    def __init__(self, columns: Any = None, *, name: str | None = None) -> None:
        self.columns = columns
        self.name = name

    def build(self, selection: Selection, batch: Batch) -> Design:
        levels = [find_levels(batch.table, column) for column in selection.columns]
        remedy = "Choose fewer columns, or group rare levels."
        check_size("The levels", sum(map(len, levels)), MAX_CENTERS, remedy)
        return Indicators(Levels(selection.columns, selection.kinds, levels))

    def _placed_on(self) -> list[Selection]:
        return [self.design_.selection]

    @property
    def categories_(self) -> list[list[Any]]:
        """The levels of each column, with None for missing values."""
        return [list(levels) for levels in self._fitted.selection.levels]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
