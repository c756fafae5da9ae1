"""Dask arrays and frames as training data, and lazy results for them."""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import numpy as np

from basisfit._arrays import Array
from basisfit._inputs import cells
from basisfit._inputs.batch import Batch
from basisfit._inputs.data import Data
from basisfit._inputs.parameters import import_extra
from basisfit._inputs.table import Table, is_dask

SAMPLE_ROWS = 50_000
SAMPLE_ENTRIES = 4_000_000
MAX_LEVELS = 1000


@dataclass
class DaskData(Data):
    parts: list[tuple[Any, Any, Any]]
    """Delayed X, y and weights of each partition."""
    n_rows: int

    def __len__(self) -> int:
        return self.n_rows

    def total(self, function: Callable[[Batch], Any]) -> Any:
        return _reduce(partial(_on_batch, function), operator.add, self.parts)


def read_dask(X: Any, y: Any, sample_weight: Any) -> tuple[Any, DaskData]:
    """Return a bounded sample of X from all partitions, and the data."""
    X_parts = _partitions(check_2d(X))
    others = [_aligned(X, X_parts, y, "y"), _aligned(X, X_parts, sample_weight, "sample_weight")]
    parts = list(zip(X_parts, *others, strict=True))
    size = max(min(SAMPLE_ROWS, SAMPLE_ENTRIES // X.shape[1]), 1000)
    seeded = [(*part, seed) for seed, part in enumerate(parts)]
    drawn = _reduce(partial(_Draw.of, size), partial(_Draw.merge, size), seeded)
    if drawn is None:
        raise ValueError(
            "X has 0 sample(s) of weight above zero, while a minimum of 1 is required."
        )
    y_sample = drawn.y.reshape(-1, *drawn.y_shape)
    sample = Batch.of(Table(drawn.X), y_sample, None if sample_weight is None else drawn.weights)
    return drawn.X, DaskData(sample, parts, drawn.n_rows)


def check_2d(X: Any) -> Any:
    if X.ndim != 2:
        shown = X.shape if hasattr(X, "chunks") else "(n_samples,)"
        raise ValueError(f"X must be 2-D, (n_samples, n_features), but has shape {shown}.")
    return X


def map_lazily(function: Callable[[Any], Array], X: Any, shape: tuple[int, ...]) -> Any:
    """Return a Dask array of a function of each partition, with ``shape`` for each row."""
    dask, da = import_extra("dask", "dask"), import_extra("dask.array", "dask")
    is_array = isinstance(X, da.Array)
    dtypes = [X.dtype] if is_array else list(X.dtypes)
    dtype = np.float32 if all(d == np.float32 for d in dtypes) else np.float64
    shared = dask.delayed(function, traverse=False)  # One copy of the model for all tasks.
    parts = _partitions(X)
    lengths = X.chunks[0] if is_array else [np.nan] * len(parts)
    return da.concatenate(
        [
            da.from_delayed(dask.delayed(_call)(shared, part, shape, dtype), (n, *shape), dtype)
            for part, n in zip(parts, lengths, strict=True)
        ]
    )


def _call(function: Callable[[Any], Array], X: Any, shape: tuple[int, ...], dtype: Any) -> Array:
    return function(X) if len(X) else np.empty((0, *shape), dtype)


def _partitions(collection: Any) -> list[Any]:
    if not hasattr(collection, "chunks"):
        # Full optimization fuses small files by the columns read, so X and y would part ways.
        return collection.simplify().to_delayed(optimize_graph=False)
    if collection.ndim == 2 and collection.numblocks[1] > 1:
        collection = collection.rechunk({1: -1})
    return list(np.ravel(collection.to_delayed()))


def _known_lengths(collection: Any) -> tuple[int, ...] | None:
    lengths = getattr(collection, "chunks", [[np.nan]])[0]
    return None if np.isnan(sum(lengths)) else lengths


def _count_rows(parts: list[Any]) -> tuple[int, ...]:
    dask = import_extra("dask", "dask")
    return dask.compute(*map(dask.delayed(len), parts))


def _aligned(X: Any, X_parts: list[Any], values: Any, name: str) -> list[Any]:
    """Return y or the weights in the partitions of X."""
    if values is None or np.isscalar(values):
        return [values] * len(X_parts)
    dask, da = import_extra("dask", "dask"), import_extra("dask.array", "dask")
    lengths = _known_lengths(X)
    if not is_dask(values):
        values = da.from_array(np.asarray(values))
    elif _known_lengths(values) is None:
        parts = _partitions(values)
        if lengths is None and len(parts) == len(X_parts):
            return parts  # Columns of one frame. Counting their rows would cost a pass.
        shapes = [(n, *values.shape[1:]) for n in _count_rows(parts)]
        arrays = map(dask.delayed(np.asarray), parts)
        values = da.concatenate(list(map(partial(da.from_delayed, dtype=float), arrays, shapes)))
    lengths = lengths or _count_rows(X_parts)
    if values.shape[0] != sum(lengths):
        raise ValueError(f"X has {sum(lengths)} rows, but {name} has {values.shape[0]}.")
    return _partitions(values.rechunk({0: lengths}))


def _batch(X: Any, y: Any, weights: Any) -> Batch | None:
    if not len(X) and not np.size(y):
        return None
    batch = Batch.of(Table(X), y, weights, may_be_empty=True)
    return batch if len(batch) else None


def _on_batch(function: Callable[[Batch], Any], X: Any, y: Any, weights: Any) -> Any:
    batch = _batch(X, y, weights)
    return None if batch is None else function(batch)


def _reduce(leaf: Callable[..., Any], merge: Callable[[Any, Any], Any], parts: list[Any]) -> Any:
    """Merge the partitions' results in a tree. Empty partitions give None."""
    dask = import_extra("dask", "dask")
    shared = dask.delayed(leaf, traverse=False)
    level = [dask.delayed(operator.call)(shared, *part) for part in parts]
    while len(level) > 1:
        level = [dask.delayed(_merge)(merge, *level[i : i + 4]) for i in range(0, len(level), 4)]
    return level[0].compute()


def _merge(merge: Callable[[Any, Any], Any], *results: Any) -> Any:
    present = [result for result in results if result is not None]
    return reduce(merge, present) if present else None


@dataclass
class _Draw:
    """The rows with the least random keys, which are a uniform sample of all rows seen."""

    X: Any
    y: Array
    weights: Array
    keys: Array
    y_shape: tuple[int, ...]
    n_rows: int

    @staticmethod
    def of(size: int, X: Any, y: Any, weights: Any, seed: int) -> "_Draw | None":
        if (batch := _batch(X, y, weights)) is None:
            return None
        keys = np.random.default_rng(seed).random(len(batch))
        return _Draw._thinned(batch, keys, size, len(batch))

    @staticmethod
    def merge(size: int, a: "_Draw", b: "_Draw") -> "_Draw":
        if isinstance(a.X, np.ndarray):
            X = np.concatenate([a.X, b.X])
        else:
            X = import_extra("dask.dataframe.dispatch", "dask").concat(
                [a.X, b.X], ignore_index=True
            )
        y, weights = np.concatenate([a.y, b.y]), np.concatenate([a.weights, b.weights])
        batch, keys = Batch(Table(X), y, weights, a.y_shape), np.concatenate([a.keys, b.keys])
        return _Draw._thinned(batch, keys, size, a.n_rows + b.n_rows)

    @staticmethod
    def _thinned(batch: Batch, keys: Array, size: int, n_rows: int) -> "_Draw":
        if len(batch) > size:
            rows = np.union1d(np.argpartition(keys, size)[:size], _landmarks(batch.table))
            batch, keys = batch[rows], keys[rows]
        X = batch.table.native(range(batch.table.n_columns))
        return _Draw(X, batch.y, batch.all_weights, keys, batch.y_shape, n_rows)


def _landmarks(table: Table) -> Array:
    """Return rows that a sample must not miss: each column's extremes, or each of its labels."""
    rows: list[int] = []
    for column in range(table.n_columns):
        kind, values = table.kind(column), table.values(column)
        if kind in cells.LABEL_KINDS:
            levels = {repr(value): row for row, value in enumerate(values)}
            rows += levels.values() if len(levels) <= MAX_LEVELS else []
        else:
            x = cells.as_floats(kind, values)
            rows += [x.argmin(), x.argmax()]  # Both find a NaN first, if there is one.
    return np.array(rows, dtype=np.intp)
