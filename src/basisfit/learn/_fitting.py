"""A trained network from start to finish."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from basisfit._arrays import Array
from basisfit._inputs.data import Data
from basisfit._inputs.rows import location_and_spread
from basisfit.basis._centers import kmeans
from basisfit.basis._kernels import get_kernel
from basisfit.basis._scales import spacings
from basisfit.learn._calibration import allow_for, calibrate, layer_values
from basisfit.learn._greedy import select
from basisfit.learn._network import Network
from basisfit.learn._study import Parameters, Rows, Study
from basisfit.learn._training import ExactTraining, train_by_adam
from basisfit.linear._layer import SummaryLayer
from basisfit.linear._model import Calibration, Model

# Up to this many entries of the design matrix, a step on all rows takes a few milliseconds.
EXACT_ENTRIES = 250_000
ROWS_A_PARAMETER = 8
ADAM_STEPS_AN_ITERATION = 10
ROUND = 50
MOVE_ENTRIES = 60_000


@dataclass
class Architecture:
    n_units: int
    units: str
    scale_type: str
    kernel: Any
    normalize: bool

    def blank(self, n_units: int, rows: Rows) -> Network:
        shapes = Network.shapes(
            n_units, rows.X.shape[1], rows.y.shape[1], units=self.units, scale_type=self.scale_type
        )
        return Network(Parameters(shapes), self.kernel, self.normalize)


@dataclass
class Trained:
    """A network in the units of X, with its units in canonical order."""

    centers: Array
    scale: Array
    directions: Array | None
    n_iter: int
    n_parameters: int
    held: Rows
    spread: Array


def train_network(study: Study, plan: Architecture, max_iter: int) -> Trained:
    rows = study.rows
    mean, spread = location_and_spread(rows.X[:10_000], rows.weights[:10_000])
    live = np.isfinite(spread)
    live[0] |= not live.any()
    rows = replace(rows, X=((rows.X - mean) / spread)[:, live])
    theta = plan.blank(plan.n_units, rows).theta
    n_parameters = sum(theta[name].size for name in ("center", "precision", "direction"))

    exact_rows = EXACT_ENTRIES // plan.n_units
    is_exact = len(rows) <= exact_rows or exact_rows > 100 * n_parameters
    # With many rows for each parameter, nothing is overfitted and none need be held out.
    is_spare = is_exact and (
        len(rows) < 10 or len(rows) >= ROWS_A_PARAMETER * (n_parameters + plan.n_units)
    )
    n_held = 0 if is_spare else min(max(len(rows) // 6, 1), 2000)
    held, train = rows[:n_held], rows[n_held:]
    if is_exact:
        network, n_iter = _race(study, plan, train[:exact_rows], held, max_iter)
    else:
        network = _spread_start(plan, train, study.rng)
        steps = train_by_adam(network, train, held, ADAM_STEPS_AN_ITERATION * max_iter, study)
        n_iter = -(-steps // ADAM_STEPS_AN_ITERATION)
    geometry = _in_user_units(network, mean, spread, live)
    return Trained(*geometry, max(n_iter, 1), n_parameters, study.rows[:n_held], spread)


def network_calibration(study: Study, model: Model, trained: Trained) -> Calibration:
    """Return error bars from the held-out rows, with weights that have not seen them either."""
    held, fitted = trained.held, model.layers[0]
    if not len(held) or study.is_replicated:
        return allow_for(model, trained.n_parameters)
    layer = SummaryLayer.fit(fitted.design, Data(study.split(held)[0]), fitted.settings)
    means, variances = (layer_values(layer, held.X, variance) for variance in (False, True))
    optimism = 1 + 2 / len(held) ** 0.5  # They chose the start, and when to stop.
    calibration = calibrate(study, model, held.sites, means, np.nan_to_num(variances), optimism)
    # A few unlucky rows must not suggest more noise than y has spread.
    return replace(
        calibration, noise_variance=np.minimum(calibration.noise_variance, fitted.target_variance)
    )


def _race(
    study: Study, plan: Architecture, train: Rows, held: Rows, max_iter: int
) -> tuple[Network, int]:
    """Train several starts briefly, and the best of them to the end."""
    n_starts = int(np.clip(40_000 // (len(train) * plan.n_units), 2, 6))
    makers = [_greedy_start, _spread_start]
    runs = [
        ExactTraining(makers[i % 2](plan, train, study.rng), train, held, study)
        for i in range(n_starts)
    ]
    for i in study.progress(-(-max_iter // ROUND), "training"):
        runs.sort(key=lambda run: run.best)
        for run in runs[: max(n_starts >> i, 1)]:
            run.run(max(min(ROUND, max_iter - run.n_iter), 1))
    winner = min(runs, key=lambda run: run.best)
    # A unit that has settled on the wrong feature of the data never leaves it by small steps.
    n_moves = (
        0 if len(held) else min(MOVE_ENTRIES // (len(train) * plan.n_units**2), 8 * plan.n_units)
    )
    for move in range(n_moves if max_iter >= ROUND else 0):
        moved = _with_unit_moved(plan, winner.finish(), move % plan.n_units, train, study.rng)
        rival = ExactTraining(moved, train, held, study)
        if rival.run(ROUND) < 0.99 * winner.best:
            winner = rival
            for _ in range(max_iter // ROUND - 1):
                winner.run(ROUND)
    return winner.finish(), winner.best_iter


def _with_unit_moved(
    plan: Architecture, network: Network, unit: int, rows: Rows, rng: np.random.Generator
) -> Network:
    """Return a copy with one unit put anywhere, even beside the rows, where it can be a slope."""
    point = rows.X[rng.integers(len(rows), size=1)] * rng.uniform(1, 3)
    width = np.sqrt(rows.X.shape[1]) * 2 ** rng.uniform(-3, 1.5, 1)
    new, moved = (
        _place(plan, rows, point, width, rng).theta,
        replace(network, theta=network.theta.like(network.theta.flat)),
    )
    for name in ("center", "precision", "direction"):
        if len(moved.theta[name]) == plan.n_units:
            moved.theta[name][unit] = new[name][0]
    return moved


def _place(
    plan: Architecture, rows: Rows, points: Array, widths: Array, rng: np.random.Generator
) -> Network:
    """Return a network with a unit at each point."""
    network = plan.blank(len(points), rows)
    theta, log_precisions = network.theta, -2 * np.log(widths)[:, None]
    theta["precision"] = (
        np.median(log_precisions) if plan.scale_type == "shared" else log_precisions
    )
    if plan.units == "projection":
        theta["direction"] = rng.standard_normal(points.shape)
        theta["center"] = np.vecdot(network.directions()[0], points)[:, None]
    else:
        theta["center"] = points
    return network


def _spread_start(plan: Architecture, rows: Rows, rng: np.random.Generator) -> Network:
    sample, count = rows[: max(2000, 4 * plan.n_units)], min(plan.n_units, len(rows))
    points = kmeans(sample.X, sample.weights, np.ones(rows.X.shape[1]), count, rng)
    points = np.resize(points, (plan.n_units, points.shape[1]))
    width = get_kernel(plan.kernel).width / 1.5 * (0.7 if plan.normalize else 1.0)
    gaps = np.ones(len(points)) if plan.units == "projection" else spacings(points)
    return _place(plan, rows, points, width * gaps, rng)


def _greedy_start(plan: Architecture, rows: Rows, rng: np.random.Generator) -> Network:
    """Pick units from a pool of many places and widths."""
    rows, d = rows[:1500], 1 if plan.units == "projection" else rows.X.shape[1]
    pool_size = max(min(600, 12 * len(rows)), 2 * plan.n_units)
    # In many dimensions all distances are alike, and only wide units see more than one row.
    octaves = rng.uniform(-4 / d - 0.5, 1, pool_size if plan.scale_type != "shared" else 1)
    widths = get_kernel(plan.kernel).width / 1.5 * np.sqrt(d) * 2**octaves * np.ones(pool_size)
    pool = _place(
        replace(plan, normalize=False),
        rows,
        rows.X[rng.integers(len(rows), size=pool_size)],
        widths,
        rng,
    )
    chosen = select(pool.units(rows.X), rows, True, plan.n_units)[0]
    network = plan.blank(plan.n_units, rows)
    for name in ("center", "precision", "direction"):
        values = pool.theta[name]
        network.theta[name] = values[chosen] if len(values) > 1 else values
    return network


def _in_user_units(
    network: Network, mean: Array, spread: Array, live: Array
) -> tuple[Array, Array, Array | None]:
    """Units can be permuted, and directions flipped, to no effect: settle on one of the forms."""
    theta, d = network.theta, len(mean)
    widths = np.exp(np.clip(-theta["precision"] / 2, -200, 200))
    if theta["direction"].size:
        unit = network.directions()[0]
        signs = np.where(
            np.take_along_axis(unit, np.abs(unit).argmax(axis=1)[:, None], axis=1) < 0, -1, 1
        )
        directions = np.zeros((len(unit), d))
        directions[:, live] = signs * unit / spread[live]
        offsets = signs * theta["center"]
        order = np.argsort(offsets[:, 0], kind="stable")
        centers, scale, directions = (
            offsets + (directions @ mean)[:, None],
            widths,
            directions[order],
        )
    else:
        centers, directions = np.tile(mean, (len(theta["center"]), 1)), None
        centers[:, live] += theta["center"] * np.where(np.isfinite(spread[live]), spread[live], 0.0)
        scale = np.full((len(widths), d), np.inf)
        scale[:, live] = widths * spread[live]
        order = np.lexsort(centers.T[::-1])
    return centers[order], scale[order] if len(scale) > 1 else scale, directions
