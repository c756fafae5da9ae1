"""Checked training rows: X, y and weights."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from basisfit._arrays import Array, to_host
from basisfit._inputs.table import Table, as_array, is_frame


@dataclass
class Batch:
    """Rows of positive weight."""

    table: Table
    y: Array
    """Shape (n_samples, n_outputs). A transformer fitted without y has no outputs."""
    weights: Array | None = None
    y_shape: tuple[int, ...] = ()
    """The user's ``y.shape[1:]``."""
    grouped: tuple[Any, Any] | None = field(default=None, init=False)
    """The selection by which the rows were last grouped, and the groups: several steps ask."""

    def __len__(self) -> int:
        return len(self.table)

    def __getitem__(self, rows: slice | Array) -> "Batch":
        weights = None if self.weights is None else self.weights[rows]
        return Batch(self.table[rows], self.y[rows], weights, self.y_shape)

    @property
    def all_weights(self) -> Array:
        return np.ones(len(self)) if self.weights is None else self.weights

    @staticmethod
    def of(table: Table, y: Any, sample_weight: Any, *, may_be_empty: bool = False) -> "Batch":
        """Check y (None for none) and the weights against X, and drop rows of weight 0."""
        n_rows = len(table)
        targets, y_shape = (np.empty((n_rows, 0)), ()) if y is None else _read(y, "y", n_rows)
        if sample_weight is None:
            return Batch(table, targets, None, y_shape)
        if np.isscalar(sample_weight):
            sample_weight = np.full(n_rows, sample_weight)
        weights, extra = _read(sample_weight, "sample_weight", n_rows)
        if extra:
            raise ValueError(f"sample_weight must have shape ({n_rows},); got {weights.shape}.")
        weights = weights[:, 0]
        if (lowest := weights.min()) < 0:
            raise ValueError(f"sample_weight must not be negative; got {lowest}.")
        if not may_be_empty and not weights.any():
            raise ValueError("sample_weight is all zero: at least one weight must be positive.")
        batch = Batch(table, targets, weights, y_shape)
        return batch if lowest > 0 else batch[np.flatnonzero(weights)]


def _read(values: Any, name: str, n_rows: int) -> tuple[Array, tuple[int, ...]]:
    """Return y or the weights as a float64 matrix on the host, and their ``shape[1:]``."""
    if not is_frame(values):
        values = values if hasattr(values, "tocsr") else to_host(as_array(values, name))
    shape = tuple(values.shape)
    if len(shape) not in (1, 2) or shape[0] != n_rows:
        raise ValueError(
            f"X has {n_rows} rows, so {name} must have {n_rows} too, in one or two dimensions; "
            f"got shape {shape}: inconsistent numbers of samples."
        )
    table = Table(values[:, None] if len(shape) == 1 else values, name)
    for column in range(0 if table.all_numbers else table.n_columns):
        if (kind := table.kind(column)) in ("date", "duration"):
            raise TypeError(
                f"{table.describe(column)} holds {kind}s, whose unit would be lost. Give it as "
                "numbers, for instance as durations divided by one day."
            )
    return table.numbers(range(table.n_columns)).astype(np.float64, copy=False), shape[1:]
