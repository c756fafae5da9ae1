"""One view of arrays, lists and frames, which reads only the rows and columns asked for."""

import sys
from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import Any

import array_api_compat
import narwhals.stable.v2 as nw
import numpy as np
import scipy.sparse
import sklearn

from basisfit._arrays import Array, all_finite, cast, is_single, like, namespace, to_host
from basisfit._inputs import cells
from basisfit._inputs.cells import Kind


class Table:
    """Rows and columns of X. Indexing picks rows and copies no data."""

    def __init__(self, X: Any, name: str = "X", *, on_host: bool = False) -> None:
        if not isinstance(X, np.ndarray):
            _refuse_sparse_or_lazy(X, name)
        self.name = name
        self.headers: list[Any] | None = None
        self._native: Any = None  # The user's frame, if X is one
        self._array: Array = None  # None for a frame that is not all plain numbers
        self._columns: dict[int, tuple[Kind, Array]] = {}
        if not isinstance(X, np.ndarray) and (plain := _plain_numbers(X)):
            self._native, (self.headers, self._array) = X, plain
            shape = self._array.shape
        elif is_frame(X):
            self._native = X
            self.headers, shape = self._frame.columns, self._frame.shape
        else:
            self._array = to_host(as_array(X, name)) if on_host else as_array(X, name)
            shape = tuple(self._array.shape)
        _check_shape(shape, name)
        self.n_columns: int = shape[1]
        self._rows: range | Array = range(shape[0])
        array = self._array
        self.all_numbers = array is not None and (
            not isinstance(array, np.ndarray) or array.dtype.kind in "biuf"
        )
        self.single = self.all_numbers and is_single(array)
        """Whether the data are float32, and so results should be."""

    @cached_property
    def _frame(self) -> Any:
        """Made when needed, since wrapping a frame takes as long as predicting a row."""
        return nw.from_native(self._native, eager_only=True)

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, rows: slice | Array) -> "Table":
        view = object.__new__(Table)  # copy.copy would take as long as predicting a row.
        view.__dict__.update(vars(self))
        if isinstance(self._rows, range) and not isinstance(rows, slice):
            view._rows = self._rows.start + self._rows.step * rows
        else:
            view._rows = self._rows[rows]
        return view

    @property
    def names(self) -> list[str] | None:
        """The feature names, which by scikit-learn's rule exist only if all are strings."""
        named = self.headers is not None and all(isinstance(h, str) for h in self.headers)
        return self.headers if named else None

    def template(self, single: bool) -> Array:
        """Return an empty array of floats on the device of the data."""
        on_device = self.all_numbers and not isinstance(self._array, np.ndarray)
        return cast(self._array[:0, :] if on_device else np.empty(0), single)

    def describe(self, column: int) -> str:
        if self.n_columns == 1 and self.name != "X":
            return self.name
        return f"column {column if self.headers is None else self.headers[column]!r} of {self.name}"

    def kind(self, column: int) -> Kind:
        return "number" if self.all_numbers else self._whole(column)[0]

    def values(self, column: int) -> Array:
        """Return one column as a NumPy array, whatever it holds."""
        if self.all_numbers and self._native is None:  # A frame's matrix has lost their dtypes.
            return to_host(self._take(self._array[:, column]))
        return self._take(self._whole(column)[1])

    def floats(self, columns: Sequence[int]) -> Array:
        """Return columns as float32 if the data are, and otherwise as float64."""
        if self.all_numbers:
            return cast(self._pick(columns), self.single)
        X = np.empty((len(self), len(columns)), order="F")
        for position, column in enumerate(columns):
            X[:, position] = self._floats(column)
        return X

    def numbers(self, columns: Sequence[int], allow_nan: bool = False) -> Array:
        """Return :meth:`floats` that are known to be finite."""
        if not all_finite(X := self.floats(columns)):
            self.refuse_non_finite(to_host(X), columns, allow_nan)
        return X

    def native(self, columns: Sequence[int], nudge: tuple[int, float] | None = None) -> Any:
        """Return columns as the user gave them, for another library's transformer.

        ``nudge`` is the position of one of them, and an amount to add to it.
        """
        if self._native is None:
            X = to_host(self._pick(columns)).copy()  # A transformer may work in place.
            if nudge is not None:
                X = X.astype(np.float64 if self.all_numbers else object)
                X[:, nudge[0]] += nudge[1]
            return X
        frame = self._frame
        if tuple(columns) != column_run(0, self.n_columns):
            frame = frame[:, list(columns)]
        if not isinstance(self._rows, range) or len(self) < len(frame):
            frame = frame[self._index()]
        else:
            frame = frame.clone()  # A transformer may write to what it is given.
        if nudge is not None:
            frame = frame.with_columns(frame[:, nudge[0]].cast(nw.Float64) + nudge[1])
        return frame.to_native()

    def _pick(self, columns: Sequence[int]) -> Array:
        """Return these rows of some columns of the array, without copying its other columns."""
        a, first, index = self._array, columns[0], self._index()
        if tuple(columns) == column_run(first, len(columns)):
            return self._take(a[:, first : first + len(columns)])
        if isinstance(a, np.ndarray):
            return a[index if isinstance(index, slice) else index[:, None], list(columns)]
        return namespace(a).take(self._take(a), like(np.array(columns), a), axis=1)

    def _index(self) -> slice | Array:
        rows = self._rows
        if not isinstance(rows, range):
            return rows
        return slice(rows.start, rows[-1] + 1, rows.step)

    def _take(self, a: Array) -> Array:
        index = self._index()
        if isinstance(index, slice) or isinstance(a, np.ndarray):
            return a[index, ...]
        return namespace(a).take(a, like(index, a), axis=0)

    def _whole(self, column: int) -> tuple[Kind, Array]:
        if column not in self._columns:
            self._columns[column] = (
                cells.from_array(self._array[:, column])
                if self._native is None
                else cells.from_series(self._frame[:, column])
            )
        return self._columns[column]

    def _floats(self, column: int) -> Array:
        kind, values = self.kind(column), self.values(column)
        if kind not in cells.LABEL_KINDS:
            return cells.as_floats(kind, values)
        odd = (v for v in values if not isinstance(v, int | float) and not cells.is_missing(v))
        example = next(odd, values[0])
        if kind == "text" and not isinstance(example, str | bytes):
            raise TypeError(
                f"{self.describe(column)} holds a {type(example).__name__}, but each argument "
                "must be a date, a duration, a string label or a number."
            )
        raise ValueError(
            f"{self.describe(column)} holds {'categories' if kind == 'category' else 'text'} "
            f"such as {str(example)!r} where numbers are needed. Convert numbers first "
            "(pandas.to_numeric); give labels to an encoder (CategoricalBasis, OneHotEncoder)."
        )

    def refuse_non_finite(self, X: Array, columns: Sequence[int], allow_nan: bool) -> None:
        bad = np.isinf(X) if allow_nan else ~np.isfinite(X)
        if bad.any():
            row, position = np.argwhere(bad)[0].tolist()
            what = "infinity" if np.isinf(X[row, position]) else "a missing value (NaN, NA or NaT)"
            raise ValueError(
                f"{self.describe(columns[position])} contains {what}, in row {self._rows[row]}. "
                "Drop such rows, or fill them in with an imputer such as SimpleImputer."
            )


def _refuse_sparse_or_lazy(X: Any, name: str) -> None:
    if scipy.sparse.issparse(X):
        raise TypeError(
            f"{name} is a sparse matrix of shape {X.shape}, but dense data is required: "
            f"pass {name}.toarray(), or set sparse_output=False on the encoder that made it."
        )
    if nw.dependencies.is_polars_lazyframe(X):
        raise TypeError(f"{name} is a lazy frame: pass {name}.collect().")


@lru_cache(maxsize=16)
def column_run(first: int, count: int) -> tuple[int, ...]:
    """Return consecutive positions. With thousands of columns, making them anew would show."""
    return tuple(range(first, first + count))


def is_frame(X: Any) -> bool:
    is_plain = isinstance(X, np.ndarray | list | float | int)
    return not is_plain and nw.dependencies.is_into_dataframe(X)


def is_dask(X: Any) -> bool:
    return "dask" in sys.modules and type(X).__module__.startswith("dask")


def as_array(X: Any, name: str) -> Array:
    """Return X as a NumPy array, or as it is if array API dispatch keeps it on its device."""
    if isinstance(X, list | tuple) and X and isinstance(X[0], np.ma.MaskedArray):
        X = np.ma.stack(X)
    if isinstance(X, np.ma.MaskedArray):
        code = X.dtype.kind
        blank: Any = (
            np.array("NaT", X.dtype) if code in "mM" else np.nan if code in "biuf" else None
        )
        return np.where(np.ma.getmaskarray(X), blank, X.data)
    if not isinstance(X, np.ndarray | np.generic) and array_api_compat.is_array_api_obj(X):
        if is_dask(X):
            return np.asarray(X)
        return X if sklearn.get_config()["array_api_dispatch"] else to_host(X)
    try:
        array = np.asarray(X)
    except ValueError as error:
        raise ValueError(f"The rows of {name} must have one length: {error}") from None
    # NumPy turns the numbers of a list into text or durations as soon as it meets one of those.
    is_coerced = array.dtype.kind in "USm" and isinstance(X, list | tuple)
    return np.array(_unpacked(X), dtype=object) if is_coerced else array


def _unpacked(X: Any) -> Any:
    """Return nested lists of scalars, as an array of nanoseconds would be cast to integers."""
    return [_unpacked(item) for item in X] if isinstance(X, list | tuple | np.ndarray) else X


def _plain_numbers(X: Any) -> tuple[list[Any], Array] | None:
    """Return the headers and the matrix of a frame of plain numbers, and None for all else."""
    if nw.dependencies.is_pandas_dataframe(X):
        # pandas' own dtypes are a hundred times quicker to read than narwhals' schema.
        plain = all(isinstance(d, np.dtype) and d.kind in "biuf" for d in set(X.dtypes))
        if plain and X.columns.is_unique:
            matrix = X.to_numpy()
            return X.columns.tolist(), X.to_numpy(np.float64) if matrix.dtype == object else matrix
    elif nw.dependencies.is_polars_dataframe(X):
        dtypes: set[Any] = set(map(type, X.dtypes))
        if all(d.is_float() or (d.is_integer() and "128" not in str(d)) for d in dtypes):
            return X.columns, X.to_numpy()
    return None


def _check_shape(shape: tuple[int, ...], name: str) -> None:
    if len(shape) != 2:
        raise ValueError(
            f"{name} must be 2-D, (n_samples, n_features), but has shape {shape}. Reshape your "
            "data with .reshape(-1, 1) for one feature, or .reshape(1, -1) for one sample."
        )
    for size, what in zip(shape, ("sample", "feature"), strict=True):
        if size == 0:
            raise ValueError(
                f"{name} has 0 {what}(s) (shape={shape}) while a minimum of 1 is required."
            )
