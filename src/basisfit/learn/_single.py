"""What is left to choose for one unwarped layer, when the user has stated the rest."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from basisfit._arrays import Array
from basisfit._inputs.batch import Batch
from basisfit._inputs.data import Data
from basisfit._inputs.frames import as_lengths
from basisfit._inputs.parameters import check_size, is_auto
from basisfit._inputs.table import Table
from basisfit.basis import RadialBasis
from basisfit.basis._distances import distances_to
from basisfit.basis._kernels import get_kernel
from basisfit.basis._scales import choose_scale, given_scale
from basisfit.basis._units import Units
from basisfit.basis._warp import Embedding, warped_selection
from basisfit.learn._calibration import allow_for
from basisfit.learn._component import Component
from basisfit.learn._greedy import select
from basisfit.learn._layers import N_CENTERS, Learned, approximate, meet_sites
from basisfit.learn._metric import (
    LEARNABLE_KERNELS,
    Process,
    Schedule,
    best_process,
    start_process,
)
from basisfit.learn._study import Study
from basisfit.linear._base import fit_model
from basisfit.linear._model import Model

GREEDY_ROWS, GREEDY_CANDIDATES, MAX_GREEDY = 5000, 1500, 3000
MAX_INTERPOLATED = 10_000
MAX_SEARCHED = 1000
# Beyond this many multiplications for a Gram, the QR pass that may follow it takes seconds.
MAX_EXACT_WORK = 2e10


def fit_single(
    study: Study, data: Data, basis: RadialBasis, is_stream: bool
) -> tuple[Model, Learned]:
    """Settle what is "auto" in an unfitted basis, and fit it."""
    settings, learns_scale = study.settings, is_auto(basis.scale)
    kernel = None if is_auto(basis.kernel) else basis.kernel
    profile = get_kernel(kernel or "gaussian")
    has_norm = (
        not basis.normalize
        and settings.penalty != "identity"
        and profile.max_dim >= study.selection.width
    )
    needs_local = _settle_count(study, basis, has_norm)
    is_greedy = isinstance(basis.centers, str) and basis.centers == "greedy"
    # Neither distance nor anisotropy can be judged by a stand-in where there is no noise.
    learns_scale &= profile.has_scale or settings.noise != 0

    lengths, n_learned = None, 0
    if learns_scale:
        if isinstance(basis.centers, str) and not is_greedy:
            study.check_count(basis.centers, basis.n_centers)
        spread = study.spread
        is_thorough = not isinstance(basis.centers, str) or basis.centers in ("data", "greedy")
        lengths, kernel = learn_lengths(
            study, "gaussian" if is_greedy and kernel is None else kernel, is_thorough
        )
        study.spread, n_learned = lengths, min(len(lengths), 20)
    basis.kernel = kernel or "gaussian"
    if is_greedy:
        n_learned += _settle_greedy(study, basis, lengths)
    elif lengths is not None:
        _settle_geometry(study, basis, lengths, has_norm)

    basis._fit_batch(study.batch, study.selection)
    units = basis.design_
    units.at_every_site |= "sites" in vars(study) and len(study.sites) == len(basis.centers_)
    basis._add_tails(settings.penalty, settings.has_intercept)
    if settings.noise == 0 and not needs_local and basis.design_.n_basis + 1 < len(study.sites):
        raise ValueError(
            f"noise_std=0 interpolates {len(study.sites):,} distinct rows, which "
            f"{len(basis.centers_):,} centers cannot. Leave n_centers and centers at 'auto'."
        )
    if learns_scale and not is_stream and len(data) * units.n_basis**2 > MAX_EXACT_WORK:
        settings = replace(settings, is_exact=False)
    model = (approximate if needs_local else fit_model)(basis.design_, data, settings)
    if settings.noise == 0:
        meet_sites(model, study, always=needs_local)
    elif n_learned and not settings.is_least_squares:
        model.calibration = allow_for(model, n_learned)
    relevance = None if lengths is None else np.where(np.isfinite(spread), spread, 0.0) / lengths
    names = ["global", "local"][: len(model.layers)]
    return model, Learned(names, basis.centers_, basis.scale_, relevance, basis)


def _settle_count(study: Study, basis: RadialBasis, has_norm: bool) -> bool:
    """Choose the centers' strategy and number. Tell whether they are too few to interpolate."""
    if not is_auto(basis.centers):
        return False
    basis.centers, interpolates = "kmeans", study.settings.noise == 0
    if not is_auto(basis.n_centers) or not (has_norm or interpolates):
        return False
    if len(study.sites) <= (MAX_INTERPOLATED if interpolates else N_CENTERS):
        basis.centers = "data"
        return False
    basis.n_centers = N_CENTERS // 2 if interpolates else N_CENTERS
    return interpolates


def _settle_geometry(study: Study, basis: RadialBasis, lengths: Array, has_norm: bool) -> None:
    centers, profile = study.centers(basis.centers, basis.n_centers), get_kernel(basis.kernel)
    scale = choose_scale("auto", centers, study, profile.width * (0.6 if basis.normalize else 1.0))
    is_process = has_norm and basis.kernel in LEARNABLE_KERNELS
    if is_process:
        scale = lengths[None] if study.is_every_site(centers) else np.maximum(lengths, scale / 2)
    is_settled = (is_process and study.is_every_site(centers)) or not profile.has_scale
    if not is_settled and len(centers) <= MAX_SEARCHED:

        def units(factor: float) -> Units:
            plain = units_at(centers, factor * scale, basis.kernel, basis.normalize)
            return plain.with_tail(max(basis.degree, profile.tail_degree))

        scale = scale * best_factor(study, units, len(centers))
    basis.centers, basis.scale = centers, as_lengths(scale, study.selection)


def _settle_greedy(study: Study, basis: RadialBasis, lengths: Array | None) -> int:
    count = None if is_auto(basis.n_centers) else min(int(basis.n_centers), len(study.sites))
    check_size(
        "With centers='greedy', the centers", count or 0, MAX_GREEDY, "Use centers='kmeans'."
    )
    if lengths is not None:
        scales = [lengths * factor for factor in (1.0, 0.5, 0.25)]
    elif isinstance(basis.scale, str):
        scales = [study.spread]
    else:
        scales = [given_scale(basis.scale, study.rows.X[:1], study.selection)]
    trials = [scale * basis.scale_factor for scale in scales]
    basis.centers, scale = greedy_centers(study, trials, basis.kernel, count)
    if lengths is not None:
        basis.scale = as_lengths(scale[None] / basis.scale_factor, study.selection)
    return len(basis.centers)


def learn_lengths(study: Study, kernel: Any | None, thorough: bool) -> tuple[Array, Any]:
    """Return a length for each feature by marginal likelihood, and the kernel if it was None."""
    rows = study.rows
    embedding = Embedding.fit(rows.X[:2000], rows.weights[:2000], 0, fence=np.inf)
    stand_ins = (
        ["gaussian", "matern32"]
        if kernel is None
        else [kernel if kernel in LEARNABLE_KERNELS else "matern32"]
    )

    def start(stand_in: str) -> Process:
        return start_process(study, [Component(embedding, stand_in, -0.5)], rows)

    # Few centers could not make use of more exact scales.
    schedule = Schedule(*((25, 500) if thorough else (12, 160)), 0.0)
    fitted = [start(stand_in).converge(schedule, study) for stand_in in stand_ins]
    process = best_process(study, fitted, 1000 if thorough else 400) or start(stand_ins[0])
    component = process.components[0]
    return embedding.spread / component.warp().matrix, kernel or component.kernel


def units_at(centers: Array, scale: Array, kernel: Any, normalize: bool = False) -> Units:
    return Units(
        warped_selection(centers.shape[1]),
        distances_to(centers, 1 / np.atleast_2d(scale)),
        kernel,
        normalize,
    )


def best_factor(study: Study, units: Callable[[float], Units], n_centers: int) -> float:
    """Return the factor on the scales that gives a finite basis the greatest evidence."""
    rows, settings = study.rows[: max(1500, 3 * n_centers)], study.settings
    if len(rows) < 4 or not rows.y.any():
        return 1.0
    alpha = (
        "evidence"
        if settings.is_least_squares or isinstance(settings.alpha, str)
        else settings.alpha / study.mean_weight
    )
    settings = replace(settings, alpha=alpha, noise=None, is_exact=False)
    data, losses = Data(Batch(Table(rows.X), rows.y, rows.weights)), {}

    def loss(octave: int) -> float:
        if octave not in losses:
            model = fit_model(units(2.0**octave), data, settings)
            losses[octave] = -float(np.nan_to_num(model.layers[0].estimate.log_evidence.sum()))
        return losses[octave]

    best = 0
    for direction in (1, -1):
        while abs(best) < 5 and loss(best + direction) < loss(best) - 0.1:
            best += direction
    below, at, above = (loss(best + offset) for offset in (-1, 0, 1))
    return 2.0 ** (
        best + np.clip((below - above) / max(2 * (below - 2 * at + above), 1.0), -0.5, 0.5)
    )


def greedy_centers(
    study: Study, scales: list[Array], kernel: Any, count: int | None
) -> tuple[Array, Array]:
    """Return the rows that forward selection picks as centers, and the best of the scales."""
    rows = study.rows[: max(GREEDY_ROWS, 2 * (count or 0))]
    candidates, results = rows.X[: max(GREEDY_CANDIDATES, count or 0)], []
    for scale in scales if get_kernel(kernel).has_scale else scales[:1]:
        units = units_at(candidates, scale, kernel)
        H = units.block(units.lift(rows.X, False))
        results.append((*select(H, rows, study.settings.has_intercept, count), scale))
    chosen, _, scale = min(results, key=lambda result: result[1])
    return candidates[chosen], scale
