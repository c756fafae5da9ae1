"""The rows that a basis is learned from, and the tools that every learner needs."""

from collections.abc import Iterable
from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np

from basisfit._arrays import Array
from basisfit._inputs.batch import Batch
from basisfit._inputs.selection import Selection
from basisfit.basis._centers import Placement
from basisfit.linear._posterior import Settings

MAX_ROWS = 200_000
MAX_ENTRIES = 20_000_000
MAX_OUTPUTS = 8


@dataclass
class Rows:
    """Distinct training rows, in an order that depends on neither theirs nor their units."""

    sites: Array
    """Their positions among all sites."""
    X: Array
    y: Array
    """The standardized mean of y, or its leading principal components."""
    weights: Array
    """With mean 1."""
    repeats: Array
    """How many further observations each has, not counting copies."""
    scatter: Array
    """Their weighted squares about the mean, in the units of ``y``."""

    def __len__(self) -> int:
        return len(self.X)

    def __getitem__(self, index: slice | Array) -> "Rows":
        return Rows(*(getattr(self, field.name)[index] for field in fields(self)))


class Study(Placement):
    """One fit's learning problem."""

    def __init__(
        self,
        selection: Selection,
        batch: Batch,
        settings: Settings,
        rng: np.random.Generator,
        verbose: bool,
    ) -> None:
        super().__init__(selection, batch, rng)
        self.settings, self.verbose = settings, verbose

    @cached_property
    def mean_weight(self) -> float:
        return float(self.sites.weights.mean())

    @cached_property
    def means(self) -> Array:
        return self.sites.means()

    @cached_property
    def site_of(self) -> Array:
        groups = self.sites.groups
        site_of = np.empty(len(groups.order), dtype=np.intp)
        site_of[groups.order] = np.repeat(np.arange(len(self.sites)), groups.sizes)
        return site_of

    @cached_property
    def scatter(self) -> Array:
        """Each site's weighted squares of y about its mean."""
        batch = self.sites.batch
        if len(self.sites) == len(batch):
            return np.zeros(self.means.shape)
        squares = (batch.y - self.means[self.site_of]) ** 2 * batch.all_weights[:, None]
        return self.sites.groups.reduce(np.add, squares)

    @cached_property
    def y_units(self) -> tuple[Array, Array]:
        """The mean and the standard deviation that standardize y."""
        weights = self.sites.weights
        mean = weights @ self.means / weights.sum() * self.settings.has_intercept
        std = np.sqrt(
            (weights @ (self.means - mean) ** 2 + self.scatter.sum(axis=0)) / weights.sum()
        )
        return mean, np.where(std > 1e-14 * np.abs(mean), std, np.inf)

    @cached_property
    def rows(self) -> Rows:
        """A bounded sample of the sites, shuffled."""
        size = min(MAX_ROWS, max(MAX_ENTRIES // self.sites.selection.width, 2000))
        chosen, weights = self.sites.draw(size, self.rng)
        order = self.rng.permutation(len(chosen))
        chosen, weights, (mean, std) = chosen[order], weights[order], self.y_units
        y, scatter = (
            (self.means[chosen] - mean) / std,
            self.scatter[chosen] / std**2 / self.mean_weight,
        )
        if y.shape[1] > MAX_OUTPUTS:
            y = np.linalg.svd(y, full_matrices=False)[0][:, :MAX_OUTPUTS] * np.sqrt(len(y))
            scatter = np.zeros(y.shape)
        repeats = (self.sites.groups.sizes[chosen] - 1) * scatter.any(axis=1)
        rows = Rows(
            chosen, self.sites.points(chosen), y, weights / weights.mean(), repeats, scatter
        )
        if self.settings.is_least_squares:  # Scatter is no noise if the fit goes through the means.
            return replace(rows, repeats=0 * repeats, scatter=0 * scatter)
        return rows

    @property
    def is_replicated(self) -> bool:
        """Whether sites are few and each seen often, so that new rows will fall on them too."""
        return bool(self.rows.repeats.sum() > 4 * len(self.rows))

    def split(self, held: Rows) -> tuple[Batch, Batch]:
        """Return the user's rows that are not at some sites, and those that are."""
        is_held = np.zeros(len(self.sites), dtype=bool)
        is_held[held.sites] = True
        is_held = is_held[self.site_of]
        return self.batch[np.flatnonzero(~is_held)], self.batch[np.flatnonzero(is_held)]

    def progress(self, n_steps: int, label: str) -> Iterable[int]:
        if not self.verbose:
            return range(n_steps)
        from tqdm.auto import trange  # Slow to import, and seldom wanted.

        return trange(n_steps, desc=label)


class Adam:
    """Steps each parameter by about its rate, whatever the size of its gradient."""

    def __init__(self, rates: Array, memory: float, square_memory: float, floor: float) -> None:
        self.rates, self.memory, self.square_memory, self.floor = (
            rates,
            memory,
            square_memory,
            floor,
        )
        self.mean, self.square, self.count = np.zeros_like(rates), np.zeros_like(rates), 0

    def step(self, gradient: Array, pace: float) -> Array:
        """Return what to subtract from the parameters."""
        self.count += 1
        self.mean += (1 - self.memory) * (gradient - self.mean)
        self.square += (1 - self.square_memory) * (gradient * gradient - self.square)
        pace *= (1 - self.square_memory**self.count) ** 0.5 / (1 - self.memory**self.count)
        return pace * self.rates * self.mean / (np.sqrt(self.square) + self.floor)


class Parameters:
    """Named views of one flat array, so that an optimizer can treat them as one."""

    def __init__(self, shapes: dict[str, tuple[int, ...]], dtype: type = np.float64) -> None:
        edges = np.cumsum([0, *(int(np.prod(shape)) for shape in shapes.values())])
        self.shapes, self.flat = shapes, np.zeros(edges[-1], dtype)
        self._views = {
            name: self.flat[start:stop].reshape(shape)
            for (name, shape), start, stop in zip(shapes.items(), edges, edges[1:], strict=False)
        }

    def __getitem__(self, name: str) -> Array:
        return self._views[name]

    def __setitem__(self, name: str, value: Array | float) -> None:
        self._views[name][...] = value

    def like(self, flat: Array | float = 0.0, dtype: type | None = None) -> "Parameters":
        other = Parameters(self.shapes, dtype or self.flat.dtype.type)
        other.flat[:] = flat
        return other
