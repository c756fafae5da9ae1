"""Ordinary frames, with labels, dates and gaps, as features for distances."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from basisfit._arrays import Array, all_finite, like, namespace, to_host
from basisfit._blocks import map_chunks, thinned
from basisfit._inputs import cells
from basisfit._inputs.batch import Batch
from basisfit._inputs.imputer import Imputer
from basisfit._inputs.levels import find_levels, level_codes
from basisfit._inputs.selection import Selection
from basisfit._inputs.table import Table

MAX_INDICATORS = 32
IMPUTER_ROWS = 20_000


@dataclass
class LabelFeatures:
    column: int
    levels: list[Any]
    features: Array
    """A row for each level, and a last one for levels that were not seen."""

    @staticmethod
    def of(batch: Batch, column: int) -> "LabelFeatures":
        """Indicators of the commonest levels, and two orders: by mean y, and by their own value."""
        levels, weights = find_levels(batch.table, column), batch.all_weights
        codes = level_codes(batch.table, column, levels)
        mass = np.bincount(codes, weights, len(levels))
        common = np.sort(
            np.argsort(-mass, kind="stable")[: 1 if len(levels) == 2 else MAX_INDICATORS]
        )
        features = [(np.arange(len(levels)) == level) * 1.0 for level in common]
        if len(levels) > 2:
            features += _mean_effects(codes, batch.y[:, 0], weights, mass)
            if all(isinstance(level, int | float | None) for level in levels):
                values = np.array(levels, dtype=float)
                features.append(np.where(np.isnan(values), np.nanmean(values), values))
        seen = np.column_stack(features)
        return LabelFeatures(column, levels, np.vstack([seen, mass @ seen / mass.sum()]))

    def read(self, table: Table) -> Array:
        return self.features[level_codes(table, self.column, self.levels)]


def _mean_effects(codes: Array, y: Array, weights: Array, mass: Array) -> list[Array]:
    """Return each level's shrunk mean of y, unless that would mostly hand a row its own y."""
    y = y - np.average(y, weights=weights)
    means = np.bincount(codes, weights * y, len(mass)) / mass
    between = mass @ means**2 / (len(mass) - 1)
    within = weights @ (y - means[codes]) ** 2 / max(len(y) - len(mass), 1)
    if len(y) < 5 * len(mass) or between <= 3 * within:
        return []
    return [means * mass / (mass + mass.mean() * within / (between - within))]


@dataclass
class FrameSelection(Selection):
    """Reads all columns: numbers and dates with gaps filled, then flags for gaps, then labels."""

    numeric: tuple[int, ...]
    imputer: Imputer
    flagged: tuple[int, ...] = ()
    """Positions among the numeric columns."""
    labels: list[LabelFeatures] = field(default_factory=list)

    @staticmethod
    def fit(batch: Batch, may_add_features: bool) -> "FrameSelection":
        """Without ``may_add_features`` there is one feature a column, and labels are refused."""
        table, plain = batch.table, Selection.of(batch.table)
        labelled = [
            column
            for column, kind in enumerate(plain.kinds)
            if may_add_features and kind in cells.LABEL_KINDS and _holds_labels(table, column)
        ]
        numeric = tuple(column for column in plain.columns if column not in labelled)
        means, flagged = _means_and_gaps(batch, numeric)
        imputer = Imputer(means)
        if flagged:
            few = thinned(batch, IMPUTER_ROWS)
            X = to_host(few.table.numbers(numeric, allow_nan=True)).astype(np.float64)
            imputer = Imputer.fit(X, few.all_weights, means)
        labels = [LabelFeatures.of(batch, column) for column in labelled]
        flagged = flagged if may_add_features else ()
        return FrameSelection(plain.columns, plain.kinds, numeric, imputer, flagged, labels)

    @property
    def sources(self) -> list[int]:
        labels = [label.column for label in self.labels for _ in label.features.T]
        return [*self.numeric, *(self.numeric[position] for position in self.flagged), *labels]

    @property
    def width(self) -> int:
        return len(self.sources) if self.flagged or self.labels else len(self.numeric)

    def check(self, table: Table) -> None:
        """Do nothing: :meth:`fit` has read every training row."""

    def source(self, feature: int) -> int:
        return self.sources[feature]

    def read(self, table: Table) -> Array:
        self.check_kinds(table)
        X = table.floats(self.numeric) if self.numeric else np.empty((len(table), 0))
        if not (self.flagged or self.labels) and all_finite(X):
            return X
        X = to_host(X)
        table.refuse_non_finite(X, self.numeric, allow_nan=True)
        parts = [
            self.imputer.fill(X.astype(np.float64)),
            np.isnan(X[:, self.flagged]),
            *(label.read(table) for label in self.labels),
        ]
        return like(np.hstack(parts), table.template(single=False))

    def names(self, input_names: list[str]) -> list[str]:
        names = [input_names[column] for column in self.sources]
        return names[: len(self.numeric)] + [
            f"{x}_{j}" for j, x in enumerate(names[len(self.numeric) :])
        ]

    def spread_gradient(self, slopes: Array, n_inputs: int) -> Array:
        gradient = np.zeros((len(slopes), n_inputs))
        gradient[:, self.numeric] = slopes[:, : len(self.numeric)]
        return gradient

    def clear_gaps(self, gradient: Array, table: Table) -> Array:
        if self.numeric:
            rows, positions = np.nonzero(np.isnan(table.numbers(self.numeric, allow_nan=True)))
            gradient[rows, :, np.array(self.numeric)[positions]] = 0.0
        return gradient

    def features(self) -> Selection:
        """Return the kind and the source of each feature."""
        if not (self.flagged or self.labels):
            return Selection(self.columns, self.kinds)
        sources, n = self.sources, len(self.numeric)
        kinds = tuple(self.kinds[c] if j < n else "number" for j, c in enumerate(sources))
        return Selection(tuple(sources), kinds)

    def lengths(self, value: Any, name: str) -> Array:
        return self.features().lengths(value, name)

    def positions(self, value: Any, name: str) -> Array:
        return self.features().positions(value, name)


def as_lengths(scale: Array, selection: Selection) -> Array:
    """Return a learned scale as a user would state it, with durations for dates."""
    kinds = (selection.features() if isinstance(selection, FrameSelection) else selection).kinds
    timed = np.flatnonzero(np.isin(kinds, ("date", "duration")))
    lengths = scale.astype(object) if len(timed) else scale
    for j in timed:
        lengths[:, j] = [
            np.timedelta64(int(s * 1e9) + 1, "ns")
            if s < 1e9
            else np.timedelta64(int(min(s, 1e18)), "s")
            for s in scale[:, j]
        ]
    return lengths


def _holds_labels(table: Table, column: int) -> bool:
    """Tell labels from numbers that were read as text, which would be a silent loss."""
    if table.kind(column) == "category":
        return True
    values = [value for value in table.values(column) if not cells.is_missing(value)]
    if not all(isinstance(value, str) for value in values):
        return False
    distinct = set(values)
    return 2 * sum(map(cells.spells_number, distinct)) <= len(distinct)


def _means_and_gaps(batch: Batch, columns: tuple[int, ...]) -> tuple[Array, tuple[int, ...]]:
    def sums(rows: slice) -> Array:
        X, weights = batch.table[rows].numbers(columns, allow_nan=True), batch[rows].all_weights
        xp = namespace(X)
        X = xp.astype(X, xp.float64, copy=False)
        totals, missing = to_host(like(weights, X) @ X), np.zeros(len(columns))
        if np.isnan(totals).any():
            X = to_host(X)
            totals, missing = weights @ np.nan_to_num(X), weights @ np.isnan(X)
        return np.array([totals, weights.sum() - missing, missing])

    if not columns:
        return np.empty(0), ()
    totals, mass, missing = np.sum(map_chunks(sums, len(batch), len(columns)), axis=0)
    means = np.divide(totals, mass, out=np.zeros(len(columns)), where=mass > 1e-9 * missing)
    return means, tuple(np.flatnonzero(missing).tolist())
