"""A fitted model: a blend of layers, and everything that can be asked of it."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy import special

from basisfit._arrays import Array, apply, like, namespace
from basisfit._blocks import PARALLEL_ENTRIES
from basisfit._design import SINGLE_EPS, SINGLE_TOLERANCE, map_design
from basisfit._inputs.data import Data
from basisfit._inputs.table import Table
from basisfit.linear._fence import Fence
from basisfit.linear._layer import Layer
from basisfit.linear._posterior import Settings


@dataclass
class Calibration:
    """Error bars for a basis that was learned from the rows that its weights were fitted to."""

    noise_variance: Array
    """Of a row of the average weight."""
    inflation: Array
    """Multiplies the variance of the fitted function."""
    errors: Array
    """Sorted sizes of held-out errors over their standard deviations, (n_errors, n_outputs)."""

    def multiplier(self, level: float) -> Array:
        """Return how many standard deviations cover a share ``level`` of new observations."""
        n, normal = len(self.errors), special.ndtri((1 + level) / 2)
        if not n:
            return np.full(len(self.inflation), normal)
        # Real errors are seldom normal. Trust their own quantile as far as rows lie beyond it.
        trust = n * (1 - level) / (n * (1 - level) + 10)
        own = np.quantile(self.errors, level, axis=0, method="weibull")
        return trust * own + (1 - trust) * np.maximum(normal, own * (level > 0.95))


@dataclass
class Model:
    layers: list[Layer]
    shares: list[float]
    y_shape: tuple[int, ...]
    n_observations: int
    mean_weight: float
    calibration: Calibration | None = None
    fences: list[Fence] = field(default_factory=list)

    @staticmethod
    def of(layers: list[Layer], shares: list[float], y_shape: tuple[int, ...]) -> "Model":
        tally = layers[0].tally
        return Model(layers, shares, y_shape, tally.count, tally.weight / tally.count)

    def extended(self, data: Data, settings: Settings) -> "Model":
        """Return the model of the earlier rows and these, with the layers that can take them."""
        fences = [fence.passed(data.sample.table) for fence in self.fences]
        dense = [layer.summarized() for layer in self.layers]
        layers = [layer.under(settings).extended(data) for layer in dense if layer is not None]
        summary = layers[0].summary
        return replace(
            self,
            layers=list(layers),
            shares=[s for s, layer in zip(self.shares, dense, strict=True) if layer is not None],
            n_observations=summary.count,
            mean_weight=summary.weight / summary.count,
            calibration=None,
            fences=fences,
        )

    def blend(self, values: Callable[[Layer], Any]) -> Any:
        parts = zip(self.layers, self.shares, strict=True)
        first, *others = (values(layer) if s == 1 else s * values(layer) for layer, s in parts)
        return sum(others, first)

    @property
    def n_outputs(self) -> int:
        return math.prod(self.y_shape)

    @property
    def noise_variance(self) -> Array:
        """Of a new observation with the training rows' average weight."""
        if self.calibration is not None:
            return self.calibration.noise_variance
        return self.blend(lambda layer: layer.estimate.noise) ** 2 / self.mean_weight

    def mean(self, table: Table) -> Array:
        return self.blend(lambda layer: layer_mean(layer, table))

    def std(self, table: Table, of_observations: bool) -> Array:
        """Return the standard deviation of the fitted function, or of a new observation."""
        noise = self.noise_variance if of_observations else None
        if self.shares == [1.0]:
            return layer_std(self.layers[0], table, None, self.inflation, noise)
        # Layers learn from the same rows, so their errors are taken to move together.
        std = self.blend(lambda layer: layer_std(layer, table, None, self.inflation))
        return std if noise is None else namespace(std).hypot(std, like(np.sqrt(noise), std))

    @property
    def inflation(self) -> Array | None:
        return None if self.calibration is None else self.calibration.inflation

    def multiplier(self, level: float, of_observations: bool) -> Array:
        """Return the half-width of an interval, in standard deviations."""
        if self.calibration is not None and of_observations:
            return self.calibration.multiplier(level)
        residual_dof = self.n_observations - self.layers[0].estimate.dof
        if self.layers[0].settings.noise is not None or self.calibration is not None:
            return np.full(self.n_outputs, special.ndtri((1 + level) / 2))
        return special.stdtrit(np.maximum(residual_dof, 1.0), (1 + level) / 2)

    def gradient(self, table: Table) -> Array:
        """Return shape (n_rows, n_outputs, n_columns)."""

        def of_layer(layer: Layer) -> Array:
            design, coef = layer.design, layer.estimate.coef

            def slopes(rows: Any) -> Array:
                return _stack([design.gradient(rows, w, table.n_columns) for w in coef.T], axis=1)

            return map_design(design, table, slopes, (self.n_outputs, table.n_columns))

        return self.layers[0].design.selection.clear_gaps(self.blend(of_layer), table)

    def terms(self, table: Table, std: bool) -> Array:
        """Return each term's values or standard deviations, (n_rows, n_outputs, n_terms)."""
        columns = []
        for layer, share in zip(self.layers, self.shares, strict=True):
            start, coef = 0, layer.estimate.coef
            for position, term in enumerate(layer.design.terms()):
                own, start = coef[start : start + term.n_basis], start + term.n_basis
                if std:
                    values = layer_std(layer, table, position, self.inflation)
                else:
                    values = _term_values(term, table, own)
                columns.append(values if share == 1 else share * values)
        return _stack(columns, axis=2)


def _stack(parts: list[Array], axis: int) -> Array:
    """Stack arrays, without copying a lone one."""
    xp = namespace(parts[0])
    return xp.stack(parts, axis=axis) if len(parts) > 1 else xp.expand_dims(parts[0], axis=axis)


def layer_mean(layer: Layer, table: Table) -> Array:
    design, estimate = layer.design, layer.estimate
    single = table.single and bool(np.isfinite(design.rounding))
    if single:
        # Large weights of opposite signs would turn float32's rounding into nonsense.
        error = design.rounding * SINGLE_EPS * np.linalg.norm(estimate.coef, axis=0)
        single = bool(np.all(error <= SINGLE_TOLERANCE * np.sqrt(layer.target_variance)))
    template = table.template(single)
    coef, intercept = like(estimate.coef, template), like(estimate.intercept, template)

    def mean(rows: Any) -> Array:
        values = design.dot(rows, coef)
        values += intercept
        return values

    return map_design(design, table, mean, estimate.intercept.shape, single)


def layer_std(
    layer: Layer, table: Table, term: int | None, inflation: Array | None, noise: Array = None
) -> Array:
    def std(rows: Any) -> Array:
        variance = layer.variance(rows, term)
        if inflation is not None:
            variance *= like(inflation, variance)
        if noise is not None:
            variance += like(noise, variance)
        return apply("sqrt", variance)

    if len(table) * layer.design.width >= PARALLEL_ENTRIES:  # Fill caches, before threads do.
        layer.variance(layer.design.encode(table[:1], False), term)
    return map_design(layer.design, table, std, layer.estimate.intercept.shape, min_rows=256)


def _term_values(term: Any, table: Table, coef: Array) -> Array:
    """Return a term's part of the prediction, less the constant that the intercept holds for it."""
    conversion = term.conversion()
    offset = np.zeros(coef.shape[1]) if conversion is None else conversion[1] @ coef
    template = table.template(single=False)
    coef, offset = like(coef, template), like(offset, template)
    return map_design(term, table, lambda rows: term.dot(rows, coef) - offset, (coef.shape[1],))
