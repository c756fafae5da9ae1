"""Units ``D(r)`` of any distance r, plain or normalized, with a polynomial tail."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from basisfit._arrays import Array, cast, decay, empty, like, namespace
from basisfit._blocks import fill_blocks
from basisfit._design import Design
from basisfit._penalty import Penalty
from basisfit.basis._distances import Distances, Projections
from basisfit.basis._kernels import Kernel, get_kernel
from basisfit.basis._monomials import Monomials

# Within this many scales of a center, a row counts as covered.
MIN_REACH = 2.0


@dataclass
class Units(Design):
    distances: Distances | Projections
    shape: Any
    """The kernel's name, or a function of r."""
    normalize: bool = False
    include_bias: bool = False
    tail: Monomials | None = None
    at_every_site: bool = False
    reach: float = MIN_REACH

    def __post_init__(self) -> None:
        if self.normalize and self.profile.grows:
            raise ValueError(
                f"kernel={self.shape!r} grows with distance, so it cannot be normalized. Use a "
                "decaying kernel such as 'gaussian', or normalize=False."
            )

    @property
    def profile(self) -> Kernel:
        return get_kernel(self.shape)

    @property
    def units(self) -> slice:
        return slice(int(self.include_bias), self.include_bias + len(self.distances.centers))

    @property
    def n_basis(self) -> int:
        return self.units.stop + (self.tail.n_basis if self.tail else 0)

    @property
    def width(self) -> int:
        return self.n_basis + len(self.distances.matrix)

    @property
    def is_column_major(self) -> bool:
        return isinstance(self.distances, Projections)

    @property
    def rounding(self) -> float:
        # Normalized units, far from their centers, hang on small differences of large distances.
        is_delicate = self.normalize or self.profile.grows or self.profile.has_jump or self.tail
        return np.inf if is_delicate else self.distances.rounding

    def names(self, inputs: list[str]) -> list[str]:
        stem = self.shape if isinstance(self.shape, str) else "unit"
        units = [f"{stem}{j}" for j in range(len(self.distances.centers))]
        return ["1"] * self.include_bias + units + (self.tail.names(inputs) if self.tail else [])

    def lift(self, X: Array, single: bool) -> Array:
        rows = self.distances.lift(X if self.profile.grows else self._drawn_in(X, single), single)
        if self.tail is None:
            return rows
        return namespace(X).concat([rows.T, cast(X, single).T], axis=0).T

    def _tail_rows(self, rows: Array) -> Array:
        """Return x as it was given: the tail, unlike the units, tells far from farther."""
        return rows[:, -self.selection.width :]

    def _drawn_in(self, X: Array, single: bool) -> Array:
        """Move rows that are absurdly far away nearer, along their line to the centers.

        Their squares would overflow and, long before, lose the differences that decide
        normalized units. From where they are put, the units look the same.
        """
        xp, distances = namespace(X), self.distances
        limit = 1e8 * distances.rounding**0.5 if self.normalize else 1e10 if single else 1e50
        size = float(distances.sizes.max())
        if max(float(xp.max(X)), -float(xp.min(X))) * size < limit / 2:
            return X
        origin = like(distances.origin, X)
        offsets = X - origin
        farthest = xp.max(xp.abs(offsets) * like(distances.sizes / size, X), axis=1, keepdims=True)
        kept = farthest <= limit / size
        shrunk = offsets / xp.where(kept, xp.ones_like(farthest), farthest) * (limit / size)
        return xp.where(kept, X, origin + shrunk)

    def _squared(self, rows: Array) -> Array:
        return self.distances.squared(rows, self.profile.is_sharp)

    def _values(self, rows: Array, out: Array = None) -> Array:
        """Return the units, which may or may not be in ``out``."""
        if self.shape == "gaussian" and not self.normalize:
            values = self.distances.gaussians(rows, out)
            if values is not None:
                return values
        s, kernel = self._squared(rows), self.profile
        if not self.normalize:
            return kernel.value(s)
        xp = namespace(s)
        nearest = xp.min(s, axis=1, keepdims=True)
        if kernel.underflows:
            values = kernel.value(s, nearest)
        else:
            is_nearest = s <= nearest * (1 + 1e-12)
            values = kernel.value(s)
            uncovered = xp.all(values == 0, axis=1, keepdims=True)
            values[is_nearest & uncovered] = 1.0
        values /= xp.sum(values, axis=1, keepdims=True)
        return values

    def block(self, rows: Array) -> Array:
        if not (self.tail or self.include_bias):
            return self._values(rows)
        return self.block_in(rows, empty((rows.shape[0], self.n_basis), rows))

    def block_in(self, rows: Array, out: Array) -> Array:
        units = out[:, self.units]
        if (values := self._values(rows, units)) is not units:
            if not (self.tail or self.include_bias):
                return values
            units[...] = values
        if self.include_bias:
            out[:, 0] = 1.0
        if self.tail:
            out[:, self.units.stop :] = self.tail.block(self._tail_rows(rows))
        return out

    def dot(self, rows: Array, coef: Array) -> Array:
        total = self._values(rows) @ coef[self.units, :]
        if self.tail:
            total += self.tail.dot(self._tail_rows(rows), coef[self.units.stop :, :])
        return total + coef[0, :] if self.include_bias else total

    def slopes(self, rows: Array, weights: Array) -> Array:
        s, kernel, own = self._squared(rows), self.profile, weights[..., self.units]
        if self.normalize:
            extra = (s.min(axis=1, keepdims=True),) if kernel.underflows else ()
            values = kernel.value(s.copy(), *extra)
            totals = values.sum(axis=1, keepdims=True)
            totals[totals == 0] = np.inf
            S = kernel.slope(s, *extra)
            S *= own - np.vecdot(values, own)[:, None] / totals
            slopes = self.distances.slopes(rows, S) / totals
        elif own.ndim == 1:
            slopes = self.distances.slopes(rows, kernel.slope(s), own)
        else:
            slopes = self.distances.slopes(rows, kernel.slope(s) * own)
        if self.tail:
            slopes += self.tail.slopes(self._tail_rows(rows), weights[..., self.units.stop :])
        return slopes

    def _gaps(self, rows: Array) -> Array:
        """Return the distances to the nearest centers."""
        s = self.distances.squared(rows, False)
        return abs(namespace(s).min(s, axis=1)) ** 0.5

    def reaching(self, X: Array) -> "Units":
        """Return these units, knowing how far from them typical training rows X lie."""
        gaps = np.sort(self._gaps(self.lift(cast(X, single=False), False)))
        return replace(self, reach=max(MIN_REACH, float(gaps[-1 - len(gaps) // 100])))

    def novelty(self, rows: Array) -> Array | None:
        return None if self.profile.grows else beyond(self._gaps(rows), self.reach)

    def _no_norm_because(self) -> str | None:
        if self.normalize:
            return "plain units, and these are normalized"
        if not self.distances.is_shared:
            return "radial units with one scale for all centers"
        if (d := self.selection.width) > self.profile.max_dim:
            return f"a positive definite kernel, and {self.shape!r} is not known to be one in {d}-D"
        return None

    def takes_norm(self, kind: str) -> bool:
        """Tell whether a kind of penalty is the kernel's norm for these units."""
        if kind == "identity":
            return False
        if (reason := self._no_norm_because()) and kind == "kernel":
            raise ValueError(f"penalty='kernel' needs {reason}. Use penalty='auto' or 'identity'.")
        return reason is None

    def with_tail(self, degree: int, with_constant: bool = False) -> "Units":
        """Return these units with a polynomial tail of at least some degree."""
        tail, centers = self.tail, self.distances.centers
        if degree > (tail.degree if tail else 0):
            bounds = centers.min(axis=0), centers.max(axis=0)
            tail = Monomials(self.selection, degree, True, "legendre", *bounds)
        return replace(self, tail=tail, include_bias=self.include_bias or with_constant)

    def kernel(self, a: Array, b: Array) -> Array:
        from_b = self.distances.moved_to(self.distances.points(b))
        s = from_b.squared(from_b.lift(self.distances.points(a), False), self.profile.is_sharp)
        return self.profile.value(s)

    def penalty(self, kind: str) -> Penalty:
        centers, n_tail = self.distances.centers, self.n_basis - self.units.stop
        if kind == "identity":
            return Penalty.identity(self.units.stop).padded(0, n_tail)
        if not self.takes_norm(kind):
            return Penalty.identity(len(centers)).padded(self.include_bias, n_tail)
        rows, size = self.lift(centers, False), len(centers)

        def fill(part: slice, out: Array) -> None:
            out[...] = self._values(rows[part])

        penalty = Penalty(fill_blocks(np.empty((size, size)), fill, size))
        if self.tail or self.profile.grows:
            tail = self.tail.block(centers) if self.tail else np.empty((size, 0))
            penalty.constraints = np.column_stack([np.ones(size), tail])
        if not self.profile.grows:
            penalty.prior_variance = 1.0
        return penalty.padded(self.include_bias, n_tail)

    def unit_per_site(self, kind: str) -> slice | None:
        return self.units if self.at_every_site and self.takes_norm(kind) else None

    def has_units_at(self, points: Array) -> bool:
        return np.array_equal(points, self.distances.centers)


def beyond(gaps: Array, reach: float) -> Array:
    """Return 0 for distances up to ``reach``, rising smoothly to 1 a few scales past it."""
    excess = gaps - reach
    excess[excess < 0] = 0.0
    excess[excess > 40] = 40.0
    return 1 - decay(excess * excess, 0.5)
