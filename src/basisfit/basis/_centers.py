"""Where units go."""

import math
from functools import cached_property
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy.cluster.vq import vq

from basisfit._arrays import Array, to_host
from basisfit._blocks import serial_blas, thinned
from basisfit._inputs.batch import Batch
from basisfit._inputs.parameters import check_choice, check_number, check_size, is_auto
from basisfit._inputs.rows import Sites, extent, location_and_spread, varies
from basisfit._inputs.selection import Selection, parameter_array
from basisfit._inputs.table import is_frame

STRATEGIES = ("kmeans", "random", "grid", "data")
MAX_CENTERS = 20_000
KMEANS_ROUNDS = 8


class Placement:
    """The training rows, as far as automatic centers and scales need to see them."""

    def __init__(self, selection: Selection, batch: Batch, rng: np.random.Generator) -> None:
        self.selection, self.batch, self.rng = selection, batch, rng

    @cached_property
    def sites(self) -> Sites:
        return Sites.of(self.selection, self.batch)

    @cached_property
    def sample(self) -> tuple[Array, Array]:
        return self.sites.sample(2000, np.random.default_rng(0))

    @cached_property
    def spread(self) -> Array:
        """The length that makes each feature's distances comparable."""
        spread, size = location_and_spread(*self.sample)[1], len(self.sample[0])
        if size < len(self.sites) and np.isinf(spread).any():
            # A rare flag may be constant in the sample. It counts as if it had been drawn once.
            low, high = extent(self.selection, self.batch.table)
            spread = np.where(
                np.isinf(spread) & varies(low, high), (high - low) / size**0.5, spread
            )
        return spread

    def typical_rows(self) -> Array:
        """Return a few rows. If nothing has been chosen from the data yet, check all of them."""
        if "sites" in vars(self):
            return thinned(self.sample[0], 256)
        few = thinned(self.batch.table, 256)
        if len(few) < len(self.batch):
            self.selection.check(self.batch.table)
        return to_host(self.selection.read(few))

    def count(self, n_centers: Any) -> int:
        if not is_auto(n_centers):
            return int(n_centers)
        by_rows = max(30, round(6 * math.sqrt(len(self.sites))))
        return min(by_rows, 30 * max(int(np.isfinite(self.spread).sum()), 1) ** 2, 1000)

    def stated(self, centers: Any) -> Array:
        """Return the user's centers as floats. A frame's columns are matched to X's by name."""
        names = self.batch.table.names
        if names is not None and is_frame(centers):
            frame, wanted = nw.from_native(centers, eager_only=True), self.selection.names(names)
            if set(wanted) <= set(frame.columns):
                centers = frame.select(wanted).to_native()
        return self.selection.positions(centers, "centers")

    def centers(self, centers: Any, n_centers: Any) -> Array:
        check_number("n_centers", n_centers, 1, whole=True, words=["auto"])
        if not isinstance(centers, str):
            return given_centers(self.stated(centers), self.selection.width)
        check_choice(
            "centers", centers, STRATEGIES, ", or an array of shape (n_centers, n_features)"
        )
        if centers == "grid":
            return _grid(self.count(n_centers), *extent(self.selection, self.batch.table))
        sites, count = self.sites, self.check_count(centers, n_centers)
        if count == len(sites):
            return sites.points()
        if centers == "random":
            return sites.sample(count, self.rng)[0]
        size = min(max(12 * count, 2000), max(3 * count, 12_000))
        return kmeans(*sites.sample(size, self.rng), self.spread, count, self.rng)

    def check_count(self, strategy: str, n_centers: Any) -> int:
        """Return how many centers a strategy takes from the sites, if that is not too many."""
        n_sites = len(self.sites)
        count = n_sites if strategy == "data" else min(self.count(n_centers), n_sites)
        remedy = "Use centers='kmeans' with a smaller n_centers."
        check_size(f"With centers={strategy!r}, the centers", count, MAX_CENTERS, remedy)
        return count

    def is_every_site(self, centers: Array) -> bool:
        return "sites" in vars(self) and len(centers) == len(self.sites)


def given_centers(centers: Any, n_features: int) -> Array:
    array = parameter_array(centers, "centers")[0]
    if array.ndim == 1 and n_features == 1:
        array = array[:, None]
    if array.ndim != 2 or array.shape[1] != n_features or not len(array):
        raise ValueError(
            f"centers must have shape (n_centers, {n_features}), a row for each center and a "
            f"column for each feature; got shape {array.shape}."
        )
    if not np.isfinite(array).all():
        raise ValueError("centers must be finite, but hold NaN or infinity.")
    check_size("The centers", len(array), MAX_CENTERS, "Give fewer.")
    return array


def _grid(count: int, low: Array, high: Array) -> Array:
    live = varies(low, high)
    d = max(int(live.sum()), 1)
    side = max(round(count ** (1 / d)), min(count, 2))
    remedy = "Use centers='kmeans', or lower n_centers or the number of columns."
    check_size(
        f"The centers of a grid of {side} a side in {d} features", side**d, MAX_CENTERS, remedy
    )
    steps = np.linspace(0, 1, side) if side > 1 else np.array([0.5])
    shares = np.zeros((side**d if live.any() else 1, len(low)))
    if live.any():
        shares[:, live] = steps[np.indices((side,) * d).reshape(d, -1).T if side > 1 else 0]
    return np.where(shares == 1, high, low + shares * (high - low))


def kmeans(X: Array, weights: Array, spread: Array, count: int, rng: np.random.Generator) -> Array:
    """Return k-means centers that move smoothly with the units and weights of the rows.

    scikit-learn's do not: its draws and its stopping rule turn rounding into other centers.
    """
    live = np.isfinite(spread)
    U = (X - np.median(X, axis=0))[:, live] / spread[live]
    U += 1e-5 * rng.standard_normal(U.shape)  # Ties on a lattice must not be left to rounding.
    with serial_blas():
        centers = U[spread_out(U, weights, count, rng)]
        for _ in range(KMEANS_ROUNDS if count * len(U) < 2e7 else 2):
            labels = vq(U, centers, check_finite=False)[0]
            used, centers = _means(U, weights, labels, centers)
    seeds = X[vq(centers[~used], U, check_finite=False)[0]] if not used.all() else X[:0]
    result = _means(X, weights, labels, np.empty((count, X.shape[1])))[1]
    result[~used] = seeds
    return result


def spread_out(U: Array, weights: Array, count: int, rng: np.random.Generator) -> Array:
    """Draw rows with chances that grow as their squared distances from those drawn (k-means++)."""
    if len(U) > 4 * count + 2000:
        kept = np.sort(rng.permutation(len(U))[: 4 * count + 2000])
        return kept[spread_out(U[kept], weights[kept], count, rng)]
    luck, U = weights / rng.exponential(size=len(U)) ** 0.5, np.ascontiguousarray(U.T)
    chosen, nearest = [int(luck.argmax())], np.full(U.shape[1], np.inf)
    while len(chosen) < count:
        steps = U - U[:, chosen[-1], None]
        np.minimum(nearest, np.einsum("ij,ij->j", steps, steps), out=nearest)
        chosen.append(int((nearest * luck).argmax()))
    return np.array(chosen)


def _means(X: Array, weights: Array, labels: Array, before: Array) -> tuple[Array, Array]:
    """Return which clusters have rows, and their means; the others stay as they were."""
    mass = np.bincount(labels, weights, len(before))
    sums = np.column_stack([np.bincount(labels, weights * x, len(before)) for x in X.T])
    return mass > 0, np.divide(sums, mass[:, None], out=before.copy(), where=mass[:, None] > 0)
