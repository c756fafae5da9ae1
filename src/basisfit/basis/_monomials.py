"""Products of polynomials in single features, and their change of basis to plain powers."""

import itertools
import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse

from basisfit._arrays import Array, empty, like, namespace, transposed
from basisfit._design import Design, Identity
from basisfit._inputs.parameters import check_size
from basisfit._inputs.rows import varies
from basisfit._penalty import Penalty

MAX_MONOMIALS = 200_000
MAX_DEGREE = 1000

# Pₖ₊₁ = a u Pₖ − b Pₖ₋₁, as (a, b) for each k.
RECURRENCES = {
    "power": lambda k: (1.0, 0.0),
    "legendre": lambda k: ((2 * k + 1) / (k + 1), k / (k + 1)),
    "chebyshev": lambda k: (2.0, 1.0) if k else (1.0, 0.0),
}


@dataclass
class Monomials(Design):
    """A column is a product of rows of a small table: 1, then ``Pₖ(uⱼ)`` by degree and feature."""

    degree: int
    interactions: bool
    family: str
    low: Array
    high: Array
    include_bias: bool = False
    stands_for_powers: bool = False
    has_intercept: bool = False
    """Whether an intercept takes the constant that comes out of converting to powers."""
    through_zero: bool = False
    """Let each column's first factor be ``x Pₖ₋₁(u)``, so that the span has no constant in it."""
    is_column_major = True

    def __post_init__(self) -> None:
        d, degree = len(self.low), self.degree
        check_size("The powers of a feature", degree, MAX_DEGREE, "Lower degree.")
        self.count = math.comb(d + degree, d) - 1 if self.interactions else d * degree
        check_size(
            f"Monomials of degree up to {degree} in {d} features",
            self.count,
            max(MAX_MONOMIALS, d),
            "Lower degree, set interactions=False, or choose fewer columns.",
        )
        self.live, self.middle, self.gain = np.ones(d, dtype=bool), np.zeros(d), np.ones(d)
        if self.family != "power":
            self.live, self.middle = varies(self.low, self.high), self.low / 2 + self.high / 2
            self.gain = 2 / np.where(self.live, self.high - self.low, np.inf)
        size = np.maximum(np.abs(self.low), np.abs(self.high))
        self.shrink = 1 / np.where(size > 0, size, np.inf)

    def __getstate__(self) -> dict[str, Any]:
        """Leave out the caches, which are large and not all plain arrays."""
        return {
            k: v
            for k, v in vars(self).items()
            if k not in ("factors", "_product_rule", "_to_powers")
        }

    @property
    def n_basis(self) -> int:
        return self.count + self.include_bias

    @property
    def rounding(self) -> float:
        return float(self.degree) if self.family == "power" else np.inf

    @cached_property
    def factors(self) -> Array:
        """The table's rows in each column, (n_factors, n_basis), in scikit-learn's order."""
        d = len(self.low)
        if not self.interactions or d == 1 or self.degree < 2:
            factors = 1 + np.arange(self.count)[None]
        else:
            latest = np.zeros((min(self.degree, d), d), dtype=np.intp)
            latest[0] = 1 + np.arange(d)
            levels = [latest]
            for _ in range(1, self.degree):
                # Multiply each xⱼ into the last degree's columns that have no earlier feature.
                first = (latest[0] - 1) % d
                starts = np.searchsorted(first, np.arange(d))
                feature = np.repeat(np.arange(d), len(first) - starts)
                source = np.concatenate([np.arange(start, len(first)) for start in starts])
                raised, latest = first[source] == feature, latest[:, source]
                latest[1:] = np.where(raised, latest[1:], latest[:-1])
                latest[0] = np.where(raised, latest[0] + d, 1 + feature)
                levels.append(latest)
            factors = np.hstack(levels)
        if self.through_zero:
            factors[0] += d * self.degree
        return np.pad(factors, ((0, 0), (int(self.include_bias), 0)))

    def _table(self, rows: Array, derivative: bool = False) -> Array:
        X, (d, degree) = transposed(rows), (len(self.low), self.degree)
        gain = like(self.gain[:, None], X)
        U = X if self.family == "power" else (X - like(self.middle[:, None], X)) * gain
        values: list[Any]
        values, slopes = [1.0, U], [0 * gain, gain]
        for k in range(1, degree):
            a, b = RECURRENCES[self.family](k)
            if derivative:
                slopes.append(a * (gain * values[k] + U * slopes[k]) - b * slopes[k - 1])
            values.append(a * U * values[k] - b * values[k - 1] if b else U * values[k])
        if not self.live.all():  # A constant feature's P₂ would repeat the other features' columns.
            values[1:] = [value * like(self.live[:, None] * 1.0, X) for value in values[1:]]
        parts = (slopes if derivative else values)[1 : degree + 1]
        if self.through_zero:
            shrink = like(self.shrink[:, None], X)
            if derivative:
                parts += [shrink * (values[k] + X * slopes[k]) for k in range(degree)]
            else:
                parts += [shrink * X * values[k] for k in range(degree)]
        table = empty((1 + d * len(parts), X.shape[1]), X)
        table[0, :] = 0.0 if derivative else 1.0
        for k, part in enumerate(parts):
            table[1 + k * d : 1 + (k + 1) * d, :] = part
        return table

    def block(self, rows: Array) -> Array:
        table = self._table(rows)
        if len(self.factors) == 1 and not self.through_zero:
            return table[1 - self.include_bias :, :].T
        return _products(table, self.factors).T

    @cached_property
    def _product_rule(self) -> tuple[Array, Array, Array, Array]:
        """For each factor of each column: the column, the factor, and which of a few distinct
        products the other factors make. Last come the factors of those products.
        """
        positions, columns = np.nonzero(self.factors)
        others = self.factors[:, columns]
        others[positions, np.arange(len(columns))] = 0
        others = np.sort(others, axis=0)[min(1, len(others) - 1) :]
        distinct, which = np.unique(others, axis=1, return_inverse=True)
        return columns, self.factors[positions, columns], which.ravel(), distinct

    def slopes(self, rows: Array, weights: Array) -> Array:
        table, (columns, own, which, distinct) = self._table(rows), self._product_rule
        others = _products(table, distinct)
        if weights.ndim == 1:
            entries = weights[columns], (own, which)
        else:
            others = others[which] * weights.T[columns]
            entries = np.ones(len(own)), (own, np.arange(len(own)))
        totals = scipy.sparse.coo_array(entries, (len(table), len(others))) @ others
        totals *= self._table(rows, derivative=True)
        return totals[1:].reshape(-1, len(self.low), len(rows)).sum(axis=0).T

    @property
    def exponents(self) -> list[tuple[tuple[int, int], ...]]:
        """The (feature, degree) pairs of each column."""
        d = len(self.low)
        return [
            tuple(((row - 1) % d, (row - 1) // d % self.degree + 1) for row in column if row)
            for column in self.factors.T.tolist()
        ]

    def names(self, inputs: list[str]) -> list[str]:
        features = self.selection.names(inputs)

        def factor(feature: int, k: int) -> str:
            if self.family == "power":
                return features[feature] + (f"^{k}" if k > 1 else "")
            return f"{'P' if self.family == 'legendre' else 'T'}{k}({features[feature]})"

        return [" ".join(factor(*pair) for pair in column) or "1" for column in self.exponents]

    def penalty(self, kind: str) -> Penalty:
        if kind != "auto":
            return super().penalty(kind)
        degrees = np.where(
            self.factors > 0, (self.factors - 1) // len(self.low) % max(self.degree, 1) + 1, 0
        )
        totals = degrees.sum(axis=0)
        return Penalty(np.maximum(totals, 1.0) ** 2, free=totals == 0, relative=True)

    def for_solver(self, may_change: bool, has_intercept: bool) -> Design:
        is_line = self.family == "power" and self.degree == 1 and not self.include_bias
        if is_line and (has_intercept or not may_change):
            return Identity(self.selection)  # The solver centers and scales these itself.
        return self.as_part(may_change, has_intercept)

    def as_part(self, may_change: bool, has_intercept: bool) -> Design:
        if self.family != "power" or self.degree == 0 or not may_change:
            return self
        through_zero = not (has_intercept or self.include_bias)
        twin = replace(self, family="legendre", stands_for_powers=True)
        return replace(twin, has_intercept=has_intercept, through_zero=through_zero)

    def conversion(self) -> tuple[Any, Array] | None:
        return self._to_powers if self.stands_for_powers else None

    @cached_property
    def _to_powers(self) -> tuple[Any, Array]:
        # series[k][p, j] is the coefficient of xⱼᵖ in Pₖ(uⱼ).
        series = np.zeros((self.degree + 1, self.degree + 1, len(self.low)))
        series[0, 0] = 1.0
        for k in range(self.degree):
            a, b = RECURRENCES[self.family](k)
            times_u = (np.roll(series[k], 1, axis=0) - self.middle * series[k]) * self.gain
            series[k + 1] = (a * times_u - b * series[k - 1]) * self.live
        leading = (
            np.roll(series, (1, 1), axis=(0, 1)) * self.shrink if self.through_zero else series
        )

        exponents = self.exponents
        position = {column: i for i, column in enumerate(exponents)}
        if self.has_intercept:
            position[()] = self.n_basis
        entries = []
        for i, column in enumerate(exponents):
            options = [
                [((j, p), c) for p in range(k + 1) if (c := (series if n else leading)[k, p, j])]
                for n, (j, k) in enumerate(column)
            ]
            for choice in itertools.product(*options):
                powers = tuple(pair for pair, _ in choice if pair[1])
                entries.append((math.prod(c for _, c in choice), position[powers], i))
        values, rows, columns = np.array(entries).reshape(-1, 3).T
        shape = (self.n_basis + 1, self.n_basis)
        T = scipy.sparse.csr_array((values, (rows.astype(int), columns.astype(int))), shape)
        return T[:-1], T[[-1]].toarray()[0]


def _products(table: Array, factors: Array) -> Array:
    xp = namespace(table)
    first, *others = (like(index, table) for index in factors)
    product = xp.take(table, first, axis=0)
    for index in others:
        product *= xp.take(table, index, axis=0)
    return product
