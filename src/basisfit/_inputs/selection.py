"""The columns that a basis reads, and lengths along them."""

import difflib
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from basisfit._arrays import Array, to_host
from basisfit._blocks import map_chunks
from basisfit._inputs import cells
from basisfit._inputs.table import Table, as_array, column_run, is_frame

NUMBERS = np.array("number")
"""The kinds of a parameter that holds nothing else."""


def find_columns(columns: Any, headers: list[Any] | None, n_columns: int) -> tuple[int, ...]:
    """Return the positions that a ``columns`` parameter names."""
    if columns is None:
        return column_run(0, n_columns)
    if isinstance(columns, slice):
        with suppress(TypeError):  # A slice of names is refused below.
            columns = range(n_columns)[columns]
    is_several = isinstance(columns, Iterable) and not isinstance(columns, str)
    wanted = list(columns) if is_several else [columns]
    if not wanted:
        raise ValueError("columns is empty: name at least one column, or pass None for all.")
    if len(wanted) == n_columns and all(isinstance(c, bool | np.bool_) for c in wanted):
        return find_columns(np.flatnonzero(wanted), headers, n_columns)
    return tuple(_position(column, headers, n_columns) for column in wanted)


def _position(column: Any, headers: list[Any] | None, n_columns: int) -> int:
    is_integer = isinstance(column, int | np.integer) and not isinstance(column, bool)
    if is_integer and -n_columns <= column < n_columns:
        return int(column) % n_columns
    if isinstance(column, str) and headers is not None and column in headers:
        return headers.index(column)
    valid = f"the positions 0 to {n_columns - 1}"
    if headers is None:
        valid += " (X has no column names)"
    else:
        names = [str(header) for header in headers]
        if len(names) > 30:
            names = [*difflib.get_close_matches(str(column), names, n=30, cutoff=0), "..."]
        valid += f" and the names {names}"
    raise ValueError(f"Unknown column {column!r}. Valid columns are {valid}.")


@dataclass
class Selection:
    """Reads the same columns from any table, as numbers."""

    columns: tuple[int, ...]
    kinds: tuple[cells.Kind, ...]

    @staticmethod
    def of(table: Table, columns: Any = None) -> "Selection":
        positions = find_columns(columns, table.headers, table.n_columns)
        if table.all_numbers:
            number: cells.Kind = "number"
            return Selection(positions, (number,) * len(positions))
        return Selection(positions, tuple(table.kind(column) for column in positions))

    @property
    def width(self) -> int:
        """The number of features that ``read`` returns."""
        return len(self.columns)

    def read(self, table: Table) -> Array:
        X = table.numbers(self.columns)
        self.check_kinds(table)
        return X

    def check(self, table: Table) -> None:
        """Refuse a table with any row that cannot be read."""
        map_chunks(lambda rows: self.read(table[rows]).shape, len(table), self.width)

    def check_kinds(self, table: Table) -> None:
        if table.all_numbers and self.kinds.count("number") == len(self.kinds):
            return
        for column, fitted in zip(self.columns, self.kinds, strict=True):
            if fitted in cells.LABEL_KINDS or (found := table.kind(column)) == fitted:
                continue
            if not all(map(cells.is_missing, table.values(column))):
                raise TypeError(
                    f"{table.describe(column)} holds values of kind {found!r}, but held "
                    f"{fitted!r} when the model was fitted. Convert it to that kind."
                )

    def source(self, feature: int) -> int:
        """Return the column of X that a feature comes from."""
        return self.columns[feature]

    def margins(self, ranges: Array) -> Array:
        """Return how far beyond its range each feature may go and still count as familiar."""
        return 0.05 * ranges

    def names(self, input_names: list[str]) -> list[str]:
        return [input_names[column] for column in self.columns]

    def spread_gradient(self, slopes: Array, n_inputs: int) -> Array:
        """Turn slopes in the features that ``read`` returns into slopes in all columns of X."""
        if self.columns == column_run(0, n_inputs):
            return slopes
        gradient = np.zeros((len(slopes), n_inputs))
        for position, column in enumerate(self.columns):
            gradient[:, column] += slopes[:, position]
        return gradient

    def clear_gaps(self, gradient: Array, table: Table) -> Array:
        """Return a gradient, (rows, outputs, columns), with 0 where a value was missing."""
        return gradient

    @property
    def _is_untimed(self) -> bool:
        return "date" not in self.kinds and "duration" not in self.kinds

    def lengths(self, value: Any, name: str) -> Array:
        """Return a scale or a period in float64, durations in seconds, after checking its kind."""
        array, kinds = parameter_array(value, name)
        if kinds is NUMBERS and self._is_untimed:
            return array
        kinds = np.broadcast_to(kinds, array.shape)
        if np.any(kinds == "date"):
            raise TypeError(f"{name} is a date, but must be a length: give a duration.")
        timed = kinds == "duration"
        is_time = np.isin(self.kinds, ("date", "duration"))
        if timed.ndim and timed.shape[-1] not in (1, self.width) and self.width > 1:
            return array  # The caller has a better message for a wrong shape.
        if np.any(timed & ~is_time):
            raise TypeError(f"{name} is a duration, but its column holds numbers: give a number.")
        if np.any(~timed & is_time):
            raise TypeError(
                f"{name} is a number, but its column holds dates or durations: give a duration "
                "such as datetime.timedelta(days=365.25) or numpy.timedelta64(7, 'D')."
            )
        return array

    def positions(self, value: Any, name: str) -> Array:
        """Return centers in float64, after checking their kind. Numbers serve as seconds."""
        array, kinds = parameter_array(value, name)
        for feature, wanted in enumerate(() if kinds is NUMBERS else self.kinds):
            own = kinds[:, feature : feature + 1] if kinds.ndim == 2 else kinds
            if wrong := set(own[own != "number"].tolist()) - {wanted}:
                raise TypeError(f"{name} holds {min(wrong)}s where its column of X has {wanted}s.")
        return array


def parameter_array(value: Any, name: str) -> tuple[Array, Array]:
    """Return a parameter as new floats, and the kind that each of them had."""
    if is_frame(value):  # As one array, its dates could turn to numbers.
        table = Table(value, name)
        floats = np.array(table.numbers(range(table.n_columns)), dtype=np.float64)
        return floats, np.broadcast_to(Selection.of(table).kinds, floats.shape)
    array = to_host(as_array(value, name))
    if array.dtype.kind in "biuf" or not array.size:
        return np.array(array, dtype=np.float64), NUMBERS
    kinds, converted = zip(*map(cells.from_array, array.reshape(-1, 1)), strict=True)
    if any(kind in cells.LABEL_KINDS for kind in kinds):
        raise ValueError(f"{name} must hold numbers, dates or durations; got {value!r}.")
    floats = np.concatenate(list(map(cells.as_floats, kinds, converted)))
    return floats.reshape(array.shape), np.reshape(kinds, array.shape)
