"""Rows like the user's, in which one or two columns vary."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from basisfit._arrays import Array
from basisfit._design import Design
from basisfit._inputs import cells
from basisfit._inputs.levels import Levels, find_levels, level_codes
from basisfit._inputs.parameters import import_extra
from basisfit._inputs.selection import find_columns
from basisfit._inputs.table import Table

CURVE_POINTS = 500
SURFACE_POINTS = 80
DAY = 86_400.0


@dataclass
class Axis:
    """A column of X, and the values along it at which to draw."""

    column: int
    name: str
    kind: cells.Kind
    data: Array
    """Each row's number, seconds, or position among the levels."""
    steps: Array
    """The values to draw at, in the same terms."""
    levels: list[str]

    @property
    def in_days(self) -> bool:
        return self.kind == "duration" and bool(np.abs(self.steps).max() > 2 * DAY)

    @property
    def positions(self) -> Array:
        return self.place(self.steps)

    def place(self, values: Array) -> Array:
        """Return values as coordinates for matplotlib."""
        if self.kind == "date":
            return _timed(values, "date")
        return values / DAY if self.in_days else values

    def mark(self, axis: Any) -> None:
        unit = " (days)" if self.in_days else " (seconds)" * (self.kind == "duration")
        axis.set_label_text(self.name + unit, parse_math=False)
        if self.levels:
            turn = 90 if sum(map(len, self.levels)) > 40 else 0
            axis.set_ticks(self.steps, self.levels, parse_math=False, rotation=turn)
        elif self.kind == "date":
            dates = import_extra("matplotlib.dates", "plot")
            axis.set_major_locator(locator := dates.AutoDateLocator(minticks=3, maxticks=8))
            axis.set_major_formatter(dates.ConciseDateFormatter(locator))


class View:
    """Makes rows like those of X, in which one or two columns vary."""

    def __init__(self, table: Table, designs: list[Design]) -> None:
        self.table = table
        self.used = sorted({column for design in designs for column in design.selection.columns})
        self.coded = {column for design in designs for column in _coded_columns(design)}

    def chosen(self, columns: Any, argument: str, most: int) -> list[Axis]:
        table = self.table
        found = (
            self.used if columns is None else find_columns(columns, table.headers, table.n_columns)
        )
        if len(found) > most or len(set(found)) < len(found):
            wanted = "one column" if most == 1 else "one column, or two different ones"
            raise ValueError(
                f"Cannot draw along {len(found)} columns. Set {argument} to {wanted}, such as "
                f"{argument}={(table.names or range(table.n_columns))[found[0]]!r}."
            )
        return self.axes(found)

    def axes(self, columns: Sequence[int]) -> list[Axis]:
        """Return the columns as axes, with labels last."""
        has_two = sum(not self._has_labels(column) for column in columns) == 2
        count = SURFACE_POINTS if has_two else CURVE_POINTS
        return [self._axis(column, count) for column in sorted(columns, key=self._has_labels)]

    def _has_labels(self, column: int) -> bool:
        is_flag = self.table.values(column).dtype == bool
        return is_flag or column in self.coded or self.table.kind(column) in cells.LABEL_KINDS

    def _axis(self, column: int, count: int) -> Axis:
        table = self.table
        name = f"x{column}" if table.headers is None else str(table.headers[column])
        if self._has_labels(column):
            levels = find_levels(table, column)
            codes, names = level_codes(table, column, levels), list(map(_level_name, levels))
            return Axis(column, name, "category", codes, np.arange(len(levels)), names)
        data = table.numbers([column], allow_nan=True)[:, 0].astype(float)
        present = data[~np.isnan(data)]
        if not present.size or present.min() == present.max():
            raise ValueError(f"{table.describe(column)} has no range to draw: it does not vary.")
        steps = np.linspace(present.min(), present.max(), count)
        return Axis(column, name, table.kind(column), data, steps, [])

    def _typical_row(self, column: int) -> int:
        """Return a row that holds the column's median or commonest label."""
        if self._has_labels(column):
            labels = cells.labels(self.table.values(column))
            return labels.index(Counter(labels).most_common(1)[0][0])
        data = self.table.numbers([column], allow_nan=True)[:, 0]
        return int(np.argsort(data)[np.count_nonzero(~np.isnan(data)) // 2])

    def grid(self, axes: list[Axis]) -> Any:
        """Return every combination of the axes' steps, the first varying fastest, typed as X is."""
        mesh = [steps.ravel() for steps in np.meshgrid(*(axis.steps for axis in axes))]
        table, n_rows = self.table, len(mesh[0])
        # Values are taken from rows of X where they can be, so that they keep their own type.
        taken = {c: np.full(n_rows, self._typical_row(c)) for c in self.used}
        made = {}
        for axis, steps in zip(axes, mesh, strict=True):
            if axis.levels:
                taken[axis.column] = np.unique(axis.data, return_index=True)[1][steps]
            else:
                made[axis.column] = steps if axis.kind == "number" else _timed(steps, axis.kind)
        rows = table[np.zeros(n_rows, dtype=int)].native(range(table.n_columns))
        if table.headers is None:
            rows = rows.astype(float if table.all_numbers else object)
            for column, values in (
                {c: table.values(c)[i] for c, i in taken.items()} | made
            ).items():
                rows[:, column] = values if table.all_numbers else np.fromiter(values, object)
            return rows
        frame = nw.maybe_reset_index(nw.from_native(rows, eager_only=True))
        for column, index in taken.items():
            frame = frame.with_columns(nw.from_native(table[index].native([column]))[:, 0])
        for column, values in made.items():
            series = nw.new_series(table.headers[column], values, backend=frame.implementation)
            if zone := getattr(frame[:, column].dtype, "time_zone", None):
                series = series.dt.replace_time_zone("UTC").dt.convert_time_zone(zone)
            frame = frame.with_columns(series)
        return frame.to_native()


def _coded_columns(design: Design) -> Iterator[int]:
    """Yield the columns that a design reads as labels, though they may hold numbers."""
    for part in getattr(design, "parts", ()):
        yield from _coded_columns(part)
    is_encoder = hasattr(getattr(design, "transformer", None), "categories_")
    if is_encoder or isinstance(design.selection, Levels):
        yield from design.selection.columns


def _level_name(level: Any) -> str:
    if isinstance(level, float) and level.is_integer():
        return str(int(level))
    return "missing" if level is None else str(level)


def _timed(seconds: Array, kind: cells.Kind) -> Array:
    durations = np.round(seconds * 1e6).astype("timedelta64[us]")
    return np.datetime64(0, "us") + durations if kind == "date" else durations


def is_surface(axes: list[Axis]) -> bool:
    return len(axes) == 2 and not axes[1].levels
