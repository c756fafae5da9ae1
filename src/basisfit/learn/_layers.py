"""A model of several layers, weighted by their errors on held-out rows."""

from dataclasses import dataclass, replace

import numpy as np

from basisfit._arrays import Array
from basisfit._design import Design, Identity
from basisfit._inputs.data import Data
from basisfit.basis import Basis
from basisfit.basis._warp import Embedding, Warp, Warped, warped_selection
from basisfit.learn._calibration import allow_for, calibrate, layer_values
from basisfit.learn._component import Component
from basisfit.learn._dense import exact_design, global_design, learn_global, trained_design
from basisfit.learn._local import interpolating_layer, learn_locality
from basisfit.learn._metric import Process
from basisfit.learn._study import Rows, Study
from basisfit.linear._base import fit_model
from basisfit.linear._kriging import KrigingLayer
from basisfit.linear._layer import Layer, SummaryLayer
from basisfit.linear._model import Calibration, Model
from basisfit.linear._posterior import Settings
from basisfit.linear._ridge import MAX_CONDITION

LAYERS = ("global", "trained", "local")
MAX_EXACT_SITES = 4000
N_CENTERS = 2000
MIN_TRAINED_SITES = 2000
MAX_HELD_OUT = 1500


@dataclass
class Wishes:
    """What the user has stated about a layered model."""

    layers: tuple[str, ...] | None
    kernel: str | None
    scale_factor: float
    may_store_rows: bool = True

    def wants(self, layer: str, by_default: bool) -> bool:
        return by_default if self.layers is None else layer in self.layers


@dataclass
class Learned:
    """What there is to say about a model's layers, and about the first one's units."""

    names: list[str]
    centers: Array
    scale: Array
    relevance: Array = None
    """Each feature's spread over its scale, where that was learned."""
    basis: Basis | None = None
    """The first layer, where it is one that a user could have stated."""

    @staticmethod
    def of(names: list[str], design: Warped, study: Study, scale_factor: float) -> "Learned":
        sizes = design.warps[0].feature_sizes(study.rows.X[:2000])
        with np.errstate(divide="ignore"):
            scale = scale_factor * design.warps[0].embedding.spread / sizes
        return Learned(names, design.sites, scale[None], sizes)


@dataclass
class _Candidate:
    """A dense layer as it is without the held-out rows, and what it says of them."""

    name: str
    layer: Layer
    means: Array
    variances: Array


def fit_layers(study: Study, data: Data, wishes: Wishes) -> tuple[Model, Learned]:
    if study.settings.is_least_squares:
        return _interpolant(study, data, wishes)
    return _Stack(study, data, wishes).fit()


class _Stack:
    def __init__(self, study: Study, data: Data, wishes: Wishes) -> None:
        self.study, self.data, self.wishes = study, data, wishes
        self.selection, n = study.sites.selection, len(study.sites)
        self.settings = replace(study.settings, is_exact=False)
        # With a unit at every site, leaving one out is free, and a second scale is the local part.
        self.has_every_site = n <= MAX_EXACT_SITES and wishes.wants("global", True)
        self.has_every_site &= data.is_whole and (wishes.may_store_rows or n <= N_CENTERS)
        self.has_local = wishes.wants("local", True) and wishes.may_store_rows
        n_held = min(max(int(0.15 * n), min(n - 1, 1)), MAX_HELD_OUT)
        self.held, self.train = study.rows[: max(n_held, 1)], study.rows[n_held:]
        self.train_rows, self.held_rows = study.split(self.held[:n_held])

    def fit(self) -> tuple[Model, Learned]:
        candidates, guide = self._dense_candidates()
        pairs = zip(candidates, self._shares(candidates), strict=True)
        kept = [(candidate, share) for candidate, share in pairs if share > 0]
        layers, shares = [self._completed(c.layer) for c, _ in kept], [share for _, share in kept]
        model, names = Model.of(layers, shares, self.data.sample.y_shape), [c.name for c, _ in kept]
        first = layers[0].design
        assert isinstance(first, Warped)

        means = sum(share * c.means for c, share in kept)
        variances = sum(share * np.sqrt(c.variances) for c, share in kept) ** 2
        if self.has_local and not self.has_every_site and len(self.train) > 2:
            guide = guide or Component(first.warps[0].embedding, "matern12", 0.0)
            means = self._add_local(model, [c.layer for c, _ in kept], means, guide)
        model.calibration = self._calibration(model, means, variances)
        names += ["local"] * (len(model.layers) - len(kept))
        return model, Learned.of(names, first, self.study, self.wishes.scale_factor)

    def _dense_candidates(self) -> tuple[list[_Candidate], Component | None]:
        """Return them, and the global layer's scales as a guide for the other layers."""
        study, wishes, candidates, guide = self.study, self.wishes, [], None
        if wishes.wants("global", True):
            two_scales = self.has_every_site and self.has_local
            process, has_signal = learn_global(study, study.rows, wishes.kernel, two_scales)
            guide = process.components[0]
            candidates.append(
                self._exact(process, has_signal) if self.has_every_site else self._global(process)
            )
        if wishes.wants("trained", len(study.sites) >= MIN_TRAINED_SITES):
            design = trained_design(
                study, self.selection, self.train, self.held, guide, wishes.kernel
            )
            settings = replace(self.settings, penalty="auto")  # Its units have no common norm.
            candidates.append(self._candidate("trained", design, settings))
        return candidates or [
            self._candidate("linear", self._linear_design(), self.settings)
        ], guide

    def _residuals(self, layers: list[Layer], shares: list[float], rows: Rows) -> Array:
        pairs = zip(layers, shares, strict=True)
        return self.study.means[rows.sites] - sum(
            s * layer_values(layer, rows.X) for layer, s in pairs
        )

    def _add_local(
        self, model: Model, unseeing: list[Layer], means: Array, guide: Component
    ) -> Array:
        """Add a local layer if it pays, and return the held-out predictions as they then are.

        ``unseeing`` are the model's layers as they were without the held-out rows.
        """
        study, std = self.study, self.study.y_units[1]
        residuals = self._residuals(unseeing, model.shares, self.train) / std
        errors = (study.means[self.held.sites] - means) / std
        locality, share, correction, pays = learn_locality(
            study, self.train, self.held, residuals, errors, guide, self.wishes.kernel
        )
        if not self.wishes.wants("local", pays):
            return means
        rows = study.rows
        residuals = self._residuals(model.layers, model.shares, rows)
        model.layers.append(locality.layer(study, self.selection, rows.X, rows.weights, residuals))
        model.shares.append(share)
        return means + share * correction * np.where(np.isfinite(std), std, 0.0)

    def _calibration(self, model: Model, means: Array, variances: Array) -> Calibration:
        study, (first, *others) = self.study, model.layers
        n, n_scales = len(study.sites), min(self.selection.width, 20) + 2
        if study.is_replicated and self.has_every_site:
            return allow_for(model, n_scales)
        if others or not isinstance(first, KrigingLayer):
            return calibrate(study, model, self.held.sites, means, variances)
        errors, variances = first.loo_residuals()
        optimism = 1 + min(2 * n_scales / n, 1.0)  # The scales were fitted to these same rows.
        return calibrate(study, model, np.arange(n), study.means - errors, variances, optimism)

    def _exact(self, process: Process, has_signal: bool) -> _Candidate:
        study, settings, wishes = self.study, self.settings, self.wishes
        design = exact_design(process, self.selection, study.sites.points(), wishes.scale_factor)
        is_known = has_signal and study.means.shape[1] == 1 and wishes.scale_factor == 1
        if settings.alpha == "evidence" and is_known:
            settings = replace(settings, alpha=process.alpha * study.mean_weight)
        layer = KrigingLayer.fit(design, settings, slice(0, design.n_basis), study.sites)
        (errors, variances), sites = layer.loo_residuals(), self.held.sites
        name = "global" if len(design.parts) == 1 else "global+local"
        return _Candidate(name, layer, (study.means - errors)[sites], variances[sites])

    def _global(self, process: Process) -> _Candidate:
        # The held-out sites come first among the rows, and must not be centers.
        process.rows = self.train
        design = global_design(
            process, self.selection, N_CENTERS, self.wishes.scale_factor, self.study.rng
        )
        return self._candidate("global", design, self.settings)

    def _linear_design(self) -> Design:
        rows, d = self.study.rows, self.selection.width
        warp = Warp(Embedding.fit(rows.X, rows.weights, 0), np.ones(d))
        return Warped(self.selection, [Identity(warped_selection(d))], [warp], [1.0], rows.X[:0])

    def _candidate(self, name: str, design: Design, settings: Settings) -> _Candidate:
        layer, X = SummaryLayer.fit(design, Data(self.train_rows), settings), self.held.X
        shrinkage = 1.0
        if layer.posterior.condition > MAX_CONDITION:
            # Where rounding shows, solvers disagree: judge the one that the whole layer will use.
            # The held-out rows will then lower its variance, but not its errors.
            layer, shrinkage = _at_its_alpha(layer), len(self.train) / len(self.study.rows)
        variances = shrinkage * layer_values(layer, X, variance=True)
        return _Candidate(name, layer, layer_values(layer, X), variances)

    def _shares(self, candidates: list[_Candidate]) -> list[float]:
        """Return the mix of the candidates with the least held-out error."""
        if len(candidates) == 1:
            return [1.0]
        scaling = np.sqrt(self.held.weights)[:, None] / self.study.y_units[1]
        a, b = ((self.study.means[self.held.sites] - c.means) * scaling for c in candidates)
        share = float(np.clip(np.vdot(a, a - b) / (np.sum((a - b) ** 2) + 1e-300), 0, 0.95))
        if share < 0.05:
            share = 0.0 if self.wishes.layers is None else 0.05
        return [1 - share, share]

    def _completed(self, layer: Layer) -> Layer:
        """Return a layer with the held-out rows added, and those that the sample left out."""
        if not isinstance(layer, SummaryLayer):
            return layer
        if not self.data.is_whole:
            return SummaryLayer.fit(layer.design, self.data, layer.settings)
        if not len(self.held_rows):
            return layer
        return _at_its_alpha(layer).extended(Data(self.held_rows))


def _at_its_alpha(layer: SummaryLayer) -> SummaryLayer:
    """A few more rows do not change alpha, and a given one is ten times quicker to solve for."""
    settings = replace(layer.settings, alpha=layer.estimate.alpha)
    return replace(layer, settings=settings, next_check=0)


def _interpolant(study: Study, data: Data, wishes: Wishes) -> tuple[Model, Learned]:
    """Return a global layer that comes close to all sites, and a local one that meets them."""
    sites, selection = study.sites, study.sites.selection
    process = learn_global(study, study.rows, wishes.kernel, two_scales=False)[0]
    if len(sites) <= MAX_EXACT_SITES:
        design = exact_design(process, selection, sites.points(), wishes.scale_factor)
        model = fit_model(design, data, study.settings)
    else:
        design = global_design(process, selection, N_CENTERS // 2, wishes.scale_factor, study.rng)
        model = approximate(design, data, study.settings)
    names = ["global", "local"][
        : len(meet_sites(model, study, len(sites) > MAX_EXACT_SITES).layers)
    ]
    return model, Learned.of(names, design, study, wishes.scale_factor)


def approximate(design: Design, data: Data, settings: Settings) -> Model:
    """Return a dense layer for a local one to finish, which then answers for the error bars."""
    layer = SummaryLayer.fit(
        design, data, replace(settings, alpha="evidence", noise=None, is_exact=False)
    )
    layer.estimate.noise[:] = 0.0
    return Model.of([layer], [1.0], data.sample.y_shape)


def meet_sites(model: Model, study: Study, always: bool) -> Model:
    """Add a local layer to a dense one: always, or if that misses a site beyond rounding."""
    X = study.sites.points()
    residuals = study.means - layer_values(model.layers[0], X)
    if always or (len(X) > 2 and np.abs(residuals / study.y_units[1]).max() > 1e-7):
        model.layers.append(interpolating_layer(study, study.sites.selection, X, residuals))
        model.shares.append(1.0)
    return model
