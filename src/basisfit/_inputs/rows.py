"""Views of training rows that depend on neither their order, their repeats nor their units."""

import zlib
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from basisfit._arrays import EPS, Array, cast, like, namespace, to_host, transposed
from basisfit._blocks import map_chunks
from basisfit._inputs import cells
from basisfit._inputs.batch import Batch
from basisfit._inputs.selection import Selection
from basisfit._inputs.table import Table


def _by_feature(selection: Selection, table: Table) -> Array:
    return transposed(cast(selection.read(table), single=False))


def extent(selection: Selection, table: Table) -> tuple[Array, Array]:
    """Return each feature's least and greatest value, having checked every row."""

    def bounds(rows: slice) -> tuple[Array, Array]:
        X = _by_feature(selection, table[rows])
        return to_host(namespace(X).min(X, axis=1)), to_host(namespace(X).max(X, axis=1))

    lows, highs = zip(*map_chunks(bounds, len(table), selection.width), strict=True)
    return reduce(np.minimum, lows), reduce(np.maximum, highs)


def varies(low: Array, high: Array) -> Array:
    """Tell which features differ by more than their own rounding."""
    return high - low > 8 * EPS * np.maximum(np.abs(low), np.abs(high))


def row_keys(selection: Selection, table: Table) -> Array:
    """Return a number for each row: equal for equal rows, and in an order that ignores units."""
    low, high = extent(selection, table)
    live = varies(low, high)
    direction = np.zeros(len(low))
    direction[live] = (1 + np.random.default_rng(0).random(live.sum())) / (high - low)[live]
    anchor = np.clip(0.0, low, high)  # An outlier as the anchor would swallow the others' digits.

    def keys(rows: slice) -> Array:
        X = _by_feature(selection, table[rows])
        X = X - like(anchor[:, None], X)
        X *= like(direction[:, None], X)
        # Not a matrix product: BLAS rounds a row differently depending on where it stands.
        return to_host(namespace(X).sum(X, axis=0))

    return np.concatenate(map_chunks(keys, len(table), selection.width))


@dataclass
class Groups:
    """Rows that share x, the groups in order of their keys."""

    order: Array
    starts: Array

    @staticmethod
    def of(keys: Array) -> "Groups":
        order = np.argsort(keys)
        ordered = keys[order]
        return Groups(order, np.flatnonzero(np.append(True, ordered[1:] != ordered[:-1])))

    @property
    def leaders(self) -> Array:
        """One row of each group."""
        return self.order if len(self.starts) == len(self.order) else self.order[self.starts]

    @property
    def sizes(self) -> Array:
        return np.append(self.starts[1:], len(self.order)) - self.starts

    def reduce(self, operation: np.ufunc, values: Array) -> Array:
        ordered = values[self.order]
        if len(self.starts) == len(self.order):
            return ordered
        return operation.reduceat(ordered, self.starts, axis=0)

    def agree(self, y: Array) -> Array:
        """Tell in which groups all rows have the same y."""
        return (self.reduce(np.minimum, y) == self.reduce(np.maximum, y)).all(axis=1)


class _AnyColumns(Selection):
    """Reads whatever columns hold as numbers that are equal where the values are."""

    def read(self, table: Table) -> Array:
        if table.all_numbers:
            X = table.numbers(self.columns, allow_nan=True)
        else:
            X = np.column_stack([self._codes(table, column) for column in self.columns])
        xp = namespace(X)
        return xp.where(xp.isnan(X), like(np.array(-np.pi), X), X)

    @staticmethod
    def _codes(table: Table, column: int) -> Array:
        if table.kind(column) not in cells.LABEL_KINDS:
            return table.numbers([column], allow_nan=True)[:, 0]
        return np.array([float(zlib.crc32(repr(v).encode())) for v in table.values(column)])


def merge_copies(batch: Batch, columns: tuple[int, ...]) -> Batch:
    """Make one row, with their summed weight, of rows that share x and all have the same y.

    Counted apart, such copies would be proof that there is no noise.
    """
    y = np.sort(batch.y[:, 0])
    if np.all(y[1:] != y[:-1]):
        return batch
    del y
    groups = Groups.of(row_keys(_AnyColumns(columns, ()), batch.table))
    copies = groups.agree(batch.y) & (groups.sizes > 1)
    if not copies.any():
        return batch
    weights = batch.all_weights.copy()
    weights[groups.order[np.repeat(copies, groups.sizes)]] = 0.0
    weights[groups.leaders[copies]] = groups.reduce(np.add, batch.all_weights)[copies]
    return replace(batch, weights=weights)[np.flatnonzero(weights)]


@dataclass
class Sites:
    """The distinct rows of X, in their canonical order, with summed weights."""

    selection: Selection
    batch: Batch
    groups: Groups
    weights: Array

    @staticmethod
    def of(selection: Selection, batch: Batch) -> "Sites":
        if batch.grouped is None or batch.grouped[0] is not selection:
            batch.grouped = selection, Groups.of(row_keys(selection, batch.table))
        groups = batch.grouped[1]
        return Sites(selection, batch, groups, groups.reduce(np.add, batch.all_weights))

    def __len__(self) -> int:
        return len(self.weights)

    def points(self, sites: slice | Array = slice(None)) -> Array:
        X = self.selection.read(self.batch.table[self.groups.leaders[sites]])
        return np.ascontiguousarray(to_host(X), dtype=np.float64)

    def means(self) -> Array:
        """Return the weighted mean of y at each site."""
        y, groups = self.batch.y, self.groups
        means = groups.reduce(np.add, y * self.batch.all_weights[:, None]) / self.weights[:, None]
        return np.where(groups.agree(y)[:, None], y[groups.leaders], means)

    def draw(self, size: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Return at most ``size`` sites, and weights that make them stand for all.

        This is priority sampling: heavy sites are always drawn, and keep their own weight.
        """
        if len(self) <= size:
            return np.arange(len(self)), self.weights
        priorities = self.weights / (1 - rng.random(len(self)))
        threshold = np.partition(priorities, -size - 1)[-size - 1]
        chosen = np.flatnonzero(priorities > threshold)
        return chosen, np.maximum(self.weights[chosen], threshold)

    def sample(self, size: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Return at most ``size`` points and their weights, which have mean 1."""
        chosen, weights = self.draw(size, rng)
        return self.points(chosen), weights / weights.mean()


def bulk(X: Array) -> Array:
    """Tell which entries are not far outside the bulk of their column."""
    ordered = np.sort(X, axis=0)
    k = (len(X) + 5) // 10
    low, high = ordered[k], ordered[-1 - k]
    # A column that is nearly all one value has no bulk to be outside of.
    margin = np.where(varies(low, high), 4 * (high - low), np.inf)
    return (low - margin <= X) & (high + margin >= X)


def location_and_spread(X: Array, weights: Array) -> tuple[Array, Array]:
    """Return each column's mean and standard deviation without its outliers.

    A constant column has infinite spread, so that dividing by it removes the column.
    """
    shares = bulk(X) * weights[:, None]
    shares /= shares.sum(axis=0)
    mean = np.sum(shares * X, axis=0)
    deviations = np.where(shares > 0, X - mean, 0.0)
    size = np.abs(deviations).max(axis=0)
    size[size == 0] = 1.0
    spread = size * np.sqrt(np.sum(shares * (deviations / size) ** 2, axis=0))
    return mean, np.where(varies(X.min(axis=0), X.max(axis=0)) & (spread > 0), spread, np.inf)


def quantiles(x: Array, weights: Array, levels: Array) -> Array:
    """Return weighted quantiles, which move continuously with the weights."""
    values, index = np.unique(x, return_inverse=True)
    mass = np.bincount(index, weights)
    return np.interp(levels, (np.cumsum(mass) - mass / 2) / mass.sum(), values)
