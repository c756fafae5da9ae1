"""A fitted basis as the solver sees it: plain arrays, and the functions of them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from basisfit._arrays import Array, cast, empty, like, namespace
from basisfit._blocks import blocks, map_chunks
from basisfit._inputs.selection import Selection
from basisfit._inputs.table import Table
from basisfit._penalty import Penalty

# Float32 arithmetic serves where it errs by less than this share of the result's size.
SINGLE_TOLERANCE = 1e-4
SINGLE_EPS = float(np.finfo(np.float32).eps)


@dataclass
class Design:
    """The functions φ of a fitted basis.

    A subclass gives :meth:`block`, :meth:`names` and :attr:`n_basis`, and :meth:`slopes` if it
    is differentiable. It should hold only arrays, numbers and strings.
    """

    selection: Selection

    @property
    def is_column_major(self) -> bool:
        """Whether blocks are made a column at a time, so that Φ is best laid out that way."""
        return False

    @property
    def n_basis(self) -> int:
        """The number of columns of Φ."""
        raise NotImplementedError

    def block(self, rows: Any) -> Array:
        """Return Φ for some of the rows that :meth:`encode` gave."""
        raise NotImplementedError

    def names(self, inputs: list[str]) -> list[str]:
        """Return the names of the columns of Φ, given those of all columns of X."""
        raise NotImplementedError

    def slopes(self, rows: Any, weights: Array) -> Array:
        """Return the gradient of ``Σⱼ weightsⱼ φⱼ`` in the selected features.

        ``weights`` has shape (n_basis,), or (n_rows, n_basis) to differ by row.
        """
        raise TypeError(f"{type(self).__name__} has no gradient: it does not define slopes().")

    def penalty(self, kind: str) -> Penalty:
        """Return the penalty ``"auto"``, ``"identity"`` or ``"kernel"``."""
        if kind == "kernel":
            raise ValueError(
                "penalty='kernel' needs a radial basis; use penalty='auto' or 'identity'."
            )
        return Penalty.identity(self.n_basis, relative=kind == "auto")

    def encode(self, table: Table, single: bool) -> Any:
        """Do a chunk's work that does not grow with Φ. The result is sliced as ``[rows, ...]``."""
        return self.lift(cast(self.selection.read(table), single=False), single)

    def lift(self, X: Array, single: bool) -> Array:
        """Encode the selected features, which are float64."""
        return cast(X, single)

    def block_in(self, rows: Any, out: Array) -> Array:
        """Return :meth:`block`: in ``out``, which has its dtype, if working there saves a copy."""
        return self.block(rows)

    def fill(self, rows: Any, out: Array) -> None:
        """Write :meth:`block` to ``out``."""
        if (block := self.block_in(rows, out)) is not out:
            out[...] = block

    def dot(self, rows: Any, coef: Array) -> Array:
        """Return ``Φ coef``."""
        block = self.block(rows)
        return block @ like(coef, block)

    def gradient(self, rows: Any, weights: Array, n_inputs: int) -> Array:
        """Return :meth:`slopes` for all columns of X."""
        return self.selection.spread_gradient(self.slopes(rows, weights), n_inputs)

    def novelty(self, rows: Any) -> Array | None:
        """Tell, from 0 to 1, how far rows lie beyond what the basis can describe, if any can."""
        return None

    def terms(self) -> list["Design"]:
        """Return the runs of columns that have a penalty each."""
        return [self]

    def split(self, rows: Any) -> list[Any]:
        """Return the encoded rows of each of :meth:`terms`."""
        return [rows]

    def kernel(self, a: Any, b: Any) -> Array:
        """Return the kernel between two sets of encoded rows, where the penalty is its norm."""
        raise NotImplementedError

    def unit_per_site(self, kind: str) -> slice | None:
        """Return the columns of a kernel, under its own norm, that is at every distinct row."""
        return None

    def has_units_at(self, points: Array) -> bool:
        """Tell whether those rows were these points, in this order."""
        return False

    def for_solver(self, may_change: bool, has_intercept: bool) -> "Design":
        """Return functions with the same span, in well-conditioned coordinates if allowed."""
        return self

    def as_part(self, may_change: bool, has_intercept: bool) -> "Design":
        """Return :meth:`for_solver` for columns that may share one penalty with others."""
        return self.for_solver(may_change, has_intercept)

    def conversion(self) -> tuple[Any, Array] | None:
        """Return T and t where these functions are ``φ T + t`` in the user's own φ."""
        return None

    @property
    def rounding(self) -> float:
        """A bound on the error of an entry of Φ, in units of the arithmetic's precision."""
        return np.inf

    @property
    def width(self) -> int:
        """About how many numbers a row takes while it is being worked on."""
        return self.n_basis + self.selection.width

    @property
    def blocks_a_chunk(self) -> int:
        """How many blocks to encode at once."""
        return self.width // (2 * self.selection.width + 2) or 1


class Identity(Design):
    """The columns themselves."""

    @property
    def n_basis(self) -> int:
        return self.selection.width

    @property
    def width(self) -> int:
        return self.n_basis + 1

    def block(self, rows: Array) -> Array:
        return rows

    def dot(self, rows: Array, coef: Array) -> Array:
        # NumPy does not hand a product over one column to BLAS, and is then five times slower.
        return rows * coef if rows.shape[1] == 1 else rows @ coef

    def names(self, inputs: list[str]) -> list[str]:
        return self.selection.names(inputs)

    def slopes(self, rows: Array, weights: Array) -> Array:
        return np.broadcast_to(weights, rows.shape)


def _fill_by_blocks(
    design: Design,
    table: Table,
    fill: Callable[[Any, Array], None],
    out: Array,
    single: bool,
    min_rows: int = 32,
) -> Array:
    def fill_chunk(chunk: slice) -> None:
        rows, part = design.encode(table[chunk], single), out[chunk, ...]
        for block in blocks(chunk.stop - chunk.start, design.width, min_rows):
            fill(rows[block, ...], part[block, ...])

    map_chunks(fill_chunk, len(table), design.width, design.blocks_a_chunk)
    return out


def map_design(
    design: Design,
    table: Table,
    function: Callable[[Any], Array],
    shape: tuple[int, ...],
    single: bool = False,
    min_rows: int = 32,
) -> Array:
    """Apply a function to encoded blocks of rows, giving ``shape`` numbers for each row.

    The result is float32 if the table is. ``single`` says whether the arithmetic may be.
    A function that reads a large matrix for each block wants a larger ``min_rows``.
    """

    def fill(rows: Any, out: Array) -> None:
        out[...] = cast(function(rows), table.single)

    out = empty((len(table), *shape), table.template(table.single))
    return _fill_by_blocks(design, table, fill, out, single, min_rows)


def design_matrix(design: Design, table: Table) -> Array:
    single = table.single and design.rounding * SINGLE_EPS < SINGLE_TOLERANCE / 10
    if single != table.single:
        return map_design(design, table, design.block, (design.n_basis,))
    out = empty((len(table), design.n_basis), table.template(single), design.is_column_major)
    return _fill_by_blocks(design, table, design.fill, out, single)


def with_ones(block: Array) -> Array:
    """Return a block with the constant function put first."""
    xp = namespace(block)
    return xp.concat([xp.ones_like(block[:, :1]), block], axis=1)
