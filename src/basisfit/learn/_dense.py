"""The dense layers of a learned model: global and trained."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.cluster.vq import vq

from basisfit._arrays import Array
from basisfit._inputs.selection import Selection
from basisfit.basis._centers import spread_out
from basisfit.basis._distances import distances_to
from basisfit.basis._units import Units
from basisfit.basis._warp import Embedding, Warp, Warped, warped_selection
from basisfit.learn._component import Component
from basisfit.learn._metric import JUDGE_ROWS, Process, Schedule, best_process, start_process
from basisfit.learn._network import Network
from basisfit.learn._study import Parameters, Rows, Study
from basisfit.learn._training import train_by_adam

EMBEDDING_ROWS = 10_000
BATCH_ROWS = 384
N_UNITS = 256
MAX_STEPPED_FEATURES = 200
# Beyond this many rows, warps and mixes cost too little to be worth doing without.
MAX_RIVAL_ROWS = 4000


def _embedding(rows: Rows, n_steps: int) -> Embedding:
    rows = rows[:EMBEDDING_ROWS]
    is_affordable = rows.X.shape[1] <= min(MAX_STEPPED_FEATURES, len(rows))
    return Embedding.fit(rows.X, rows.weights, n_steps * is_affordable)


def learn_global(
    study: Study, rows: Rows, kernel: str | None, two_scales: bool
) -> tuple[Process, bool]:
    """Return the process behind the global layer, and whether it explains more than noise."""
    n, first, fitted = len(rows), kernel or "matern32", []
    is_large = n > MAX_RIVAL_ROWS
    may_warp = not study.settings.is_least_squares and rows.X.shape[1] <= n

    def plain(kernel: str = first) -> Process:
        return start_process(study, [Component(_embedding(rows, 0), kernel, -0.8)], rows)

    # Smooth data with little to spare are served best by a Gaussian with scales alone.
    if not (may_warp and is_large):
        schedule = Schedule(
            15 if n < 300 and may_warp else 25, 200 if is_large else 500, float(is_large)
        )
        for rival in [kernel] if kernel else ["gaussian"] + [first] * (not may_warp):
            fitted.append(plain(rival).converge(schedule, study))
    if may_warp:
        embedding = _embedding(rows, 8)
        components = [Component(embedding, first, -0.8, 0.12)]
        if two_scales:
            components.append(Component(embedding, first, 2.0))
            components[1].theta["amplitude"] = -2.0
        steps = int(np.clip(n // 4, 30, 300 if is_large else 160))
        schedule = Schedule(steps, BATCH_ROWS, races=kernel is None and is_large)
        fitted.append(start_process(study, components, rows).learn(schedule, study, "global"))
    if is_large and len(fitted) == 1:
        return fitted[0], True
    best = best_process(study, fitted, 400 if is_large else JUDGE_ROWS)
    return best or plain(), best is not None  # What was learned from noise is best forgotten.


def _units(warp: Warp, centers: Array, roots: Array, kernel: Any, rows: Rows) -> Units:
    units = Units(warped_selection(centers.shape[1]), distances_to(centers, roots), kernel)
    return units.reaching(warp(rows.X[:256]))


def exact_design(
    process: Process, selection: Selection, points: Array, scale_factor: float
) -> Warped:
    """Return the process's own kernel at every site."""
    parts, warps = [], [component.warp() for component in process.components]
    for component, warp in zip(process.components, warps, strict=True):
        Z = warp(points)
        parts.append(
            _units(
                warp, Z, np.full((1, Z.shape[1]), 1 / scale_factor), component.kernel, process.rows
            )
        )
    amplitudes = [component.amplitude for component in process.components]
    return Warped(selection, list(parts), warps, amplitudes, points, at_every_site=True)


def global_design(
    process: Process,
    selection: Selection,
    n_centers: int,
    scale_factor: float,
    rng: np.random.Generator,
) -> Warped:
    """Return the first component's kernel at some of the sites."""
    component, rows = process.components[0], process.rows[: 6 * n_centers]
    warp = component.warp()
    Z = warp(rows.X)
    chosen = spread_out(Z, rows.weights, min(n_centers, len(Z)), rng)
    units = _units(
        warp, Z[chosen], np.full((1, Z.shape[1]), 1 / scale_factor), component.kernel, rows[::-1]
    )
    return Warped(selection, [units], [warp], [1.0], rows.X[chosen])


def trained_design(
    study: Study,
    selection: Selection,
    train: Rows,
    held: Rows,
    guide: Component | None,
    kernel: str | None,
) -> Warped:
    """Train units with a center and a diagonal metric each, behind one shared map."""
    train, rng, d = train[:60_000], study.rng, train.X.shape[1]
    embedding = _embedding(train, 16 if d <= 64 else 4)
    E = embedding.values(train.X).astype(np.float32)
    level, live = E.mean(axis=0), np.isfinite(embedding.spread)
    E -= level
    width, n_units = (
        max(min(max(live.sum() + 4, 12), 24, live.sum() + len(embedding.knots)), 1),
        min(N_UNITS, len(train)),
    )
    theta = Parameters(Network.shapes(n_units, E.shape[1], train.y.shape[1], mapped_to=width))

    # Start from a random rotation that leans towards the features that the global layer uses.
    rotation = np.linalg.qr(rng.standard_normal((max(live.sum(), width), width)))[0]
    theta["map"][:d][live] = rotation[: live.sum()]
    if guide is not None:
        theta["map"][:d] *= guide.warp().feature_sizes(train.X[:2000])[:, None] ** 0.3
    theta["map"] /= np.sqrt(np.mean((E[:2000] @ theta["map"]) ** 2)) + 1e-30
    theta["center"], theta["precision"] = E[:n_units] @ theta["map"], np.log(2 / width)
    network = Network(theta, kernel or "gaussian")
    map_rates = np.append(np.full(d, 0.5), np.full(len(embedding.knots), 0.025))[:, None]
    held_out = replace(held, X=embedding.values(held.X) - level)
    train_by_adam(
        network,
        replace(train, X=E),
        held_out,
        int(np.clip(len(train) // 2, 500, 5000)),
        study,
        map_rates,
    )

    warp, centers = Warp(embedding, theta["map"].copy()), theta["center"] + level @ theta["map"]
    units = _units(warp, centers, np.exp(theta["precision"] / 2), network.kernel, train)
    nearest = vq(centers, warp(train.X[:EMBEDDING_ROWS]))[0]  # Rows that stand for the centers.
    return Warped(selection, [units.with_tail(1)], [warp], [1.0], train.X[nearest])
