"""Designs side by side, and their row-wise tensor products."""

import math
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, Self

import numpy as np
import scipy.sparse

from basisfit._arrays import Array, namespace
from basisfit._design import Design
from basisfit._inputs.selection import Selection
from basisfit._inputs.table import Table
from basisfit._penalty import Penalty


class _Rows(list[Any]):
    """The encoded rows of each part, which are sliced together."""

    def __getitem__(self, index: Any) -> Any:
        return _Rows(rows[index] for rows in self)


@dataclass
class Joined(Design):
    parts: list[Design]
    labels: list[str]

    @classmethod
    def of(cls, parts: list[Design], labels: list[str]) -> Self:
        kinds = {
            c: k for p in parts for c, k in zip(p.selection.columns, p.selection.kinds, strict=True)
        }
        return cls(Selection(tuple(kinds), tuple(kinds.values())), parts, labels)

    @property
    def blocks_a_chunk(self) -> int:
        return max(part.blocks_a_chunk for part in self.parts)

    def encode(self, table: Table, single: bool) -> _Rows:
        return _Rows(part.encode(table, single) for part in self.parts)

    def pairs(self, rows: _Rows) -> Any:
        return zip(self.parts, rows, strict=True)

    def novelty(self, rows: _Rows) -> Array | None:
        known = [
            value for part, own in self.pairs(rows) if (value := part.novelty(own)) is not None
        ]
        return reduce(namespace(known[0]).maximum, known) if known else None

    def _conversions(self) -> list[tuple[Any, Array]] | None:
        found = [part.conversion() for part in self.parts]
        if all(conversion is None for conversion in found):
            return None
        return [
            conversion or (scipy.sparse.eye_array(part.n_basis), np.zeros(part.n_basis))
            for part, conversion in zip(self.parts, found, strict=True)
        ]


class Sum(Joined):
    @property
    def n_basis(self) -> int:
        return sum(part.n_basis for part in self.parts)

    @property
    def width(self) -> int:
        return sum(part.width for part in self.parts)

    @property
    def rounding(self) -> float:
        return max(part.rounding for part in self.parts)

    @property
    def is_column_major(self) -> bool:
        return 2 * sum(part.n_basis for part in self.parts if part.is_column_major) > self.n_basis

    def _spans(self, rows: _Rows) -> Any:
        edges = np.cumsum([0, *(part.n_basis for part in self.parts)]).tolist()
        return zip(self.parts, rows, map(slice, edges, edges[1:]), strict=True)

    def block(self, rows: _Rows) -> Array:
        blocks = [part.block(own) for part, own in self.pairs(rows)]
        return namespace(blocks[0]).concat(blocks, axis=1)

    def block_in(self, rows: _Rows, out: Array) -> Array:
        for part, own, span in self._spans(rows):
            part.fill(own, out[:, span])
        return out

    def dot(self, rows: _Rows, coef: Array) -> Array:
        return sum(part.dot(own, coef[span, :]) for part, own, span in self._spans(rows))

    def gradient(self, rows: _Rows, weights: Array, n_inputs: int) -> Array:
        spans = self._spans(rows)
        return sum(part.gradient(own, weights[..., span], n_inputs) for part, own, span in spans)

    def names(self, inputs: list[str]) -> list[str]:
        pairs = zip(self.labels, self.parts, strict=True)
        return [f"{label}__{name}" for label, part in pairs for name in part.names(inputs)]

    def terms(self) -> list[Design]:
        return self.parts

    def split(self, rows: _Rows) -> list[Any]:
        return list(rows)

    def penalty(self, kind: str) -> Penalty:
        return Penalty.stack([part.penalty(kind) for part in self.parts])

    def for_solver(self, may_change: bool, has_intercept: bool) -> Design:
        return replace(self, parts=[part.as_part(may_change, has_intercept) for part in self.parts])

    def conversion(self) -> tuple[Any, Array] | None:
        if (found := self._conversions()) is None:
            return None
        matrices, offsets = zip(*found, strict=True)
        return scipy.sparse.block_diag(matrices, format="csr"), np.concatenate(offsets)


class Product(Joined):
    """The last factor's columns vary fastest."""

    @property
    def n_basis(self) -> int:
        return math.prod(part.n_basis for part in self.parts)

    @property
    def rounding(self) -> float:
        return sum(part.rounding for part in self.parts)

    def block(self, rows: _Rows) -> Array:
        return reduce(_tensor, (part.block(own) for part, own in self.pairs(rows)))

    def gradient(self, rows: _Rows, weights: Array, n_inputs: int) -> Array:
        blocks = [part.block(own) for part, own in self.pairs(rows)]
        sizes, total = [block.shape[1] for block in blocks], 0.0
        weights = weights.reshape(-1, *sizes)
        for i, (part, own) in enumerate(self.pairs(rows)):
            # To one factor, the others and the weights together are its own weights for each row.
            others = reduce(_tensor, blocks[:i] + blocks[i + 1 :], np.ones((len(blocks[i]), 1)))
            W = np.moveaxis(weights, i + 1, -1).reshape(len(weights), -1, sizes[i])
            own_weights = others @ W[0] if len(W) == 1 else (others[:, None, :] @ W)[:, 0]
            total = total + part.gradient(own, own_weights, n_inputs)
        return total

    def names(self, inputs: list[str]) -> list[str]:
        names = [part.names(inputs) for part in self.parts]
        return reduce(lambda left, right: [f"{a} * {b}" for a in left for b in right], names)

    def penalty(self, kind: str) -> Penalty:
        return reduce(Penalty.__mul__, (part.penalty(kind) for part in self.parts))

    def for_solver(self, may_change: bool, has_intercept: bool) -> Design:
        # The intercept cannot stand in for a factor's constant.
        return replace(self, parts=[part.as_part(may_change, False) for part in self.parts])

    def conversion(self) -> tuple[Any, Array] | None:
        if (found := self._conversions()) is None:
            return None
        return reduce(scipy.sparse.kron, (T for T, _ in found)).tocsr(), np.zeros(self.n_basis)


def _tensor(a: Array, b: Array) -> Array:
    return namespace(a).reshape(a[:, :, None] * b[:, None, :], (a.shape[0], -1))
