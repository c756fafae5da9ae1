"""Pictures of bases and fitted models. They need matplotlib, from the ``plot`` extra."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy.special import ndtri
from sklearn.base import clone

from basisfit._arrays import Array
from basisfit._design import Design, design_matrix
from basisfit._inputs import cells
from basisfit._inputs.batch import Batch
from basisfit._inputs.data import Data
from basisfit._inputs.levels import Levels, find_levels, level_codes
from basisfit._inputs.parameters import check_choice, check_number, check_size, import_extra
from basisfit._inputs.selection import find_columns
from basisfit._inputs.table import Table
from basisfit.basis import Basis, GaussianBasis, RadialBasis
from basisfit.linear._base import LinearModel
from basisfit.linear._layer import Layer, _row_sum
from basisfit.linear._reduction import Reduction, free_columns
from basisfit.linear._ridge import _by_singular_values, _loo
from basisfit.linear._summary import Origin, summarize
from basisfit.linear._whitening import Whitening
from basisfit.regressors._base import Regressor

__all__ = ["plot_basis", "plot_fit", "plot_path", "plot_terms"]

CURVE_POINTS = 500
SURFACE_POINTS = 80
MAX_CURVES = 5000
MAX_DOTS = 5000
MAX_LEGEND = 12
DAY = 86_400.0


def plot_basis(basis: Any, X: Any, *, column: Any = None, ax: Any = None) -> Any:
    """Draw each function of a basis along one column of X.

    Parameters
    ----------
    basis : basis or fitted regressor
        A basis that is not fitted is copied, and the copy fitted to X.
    X : array-like or data frame of shape (n_samples, n_features)
        Gives the range to draw. Other columns are held at their median or commonest label.
    column : str or int, default=None
        Needed if the basis uses more than one column.
    ax : matplotlib Axes, default=None
        None makes a new figure.

    Returns
    -------
    ax : matplotlib Axes
    """
    if isinstance(basis, Regressor):
        owner, designs = basis, _designs(basis)
        basis = basis.basis_
    elif isinstance(basis, Basis):
        owner = basis = basis if basis.__sklearn_is_fitted__() else clone(basis).fit(X)
        designs = [basis.design_]
    else:
        raise TypeError(
            "basis must be one of basisfit.basis or a fitted regressor; got "
            f"{type(basis).__name__}. Wrap another transformer in Term."
        )
    view = _View(owner._read(X, on_host=True), designs)
    (axis,) = view.chosen(column, "column", most=1)
    rows = view.grid([axis])
    design = basis.design_ if isinstance(basis, Basis) else designs[0]
    check_size("The curves", design.n_basis, MAX_CURVES, "Draw a smaller basis, or use plot_fit.")
    Phi = design_matrix(design, Table(rows))
    ax = _axes(ax)
    ax.plot(axis.positions, Phi, "o" if axis.levels else "-", linewidth=1)
    axis.mark(ax.xaxis)
    ax.set_ylabel("basis functions")
    return ax


def plot_fit(
    model: Any,
    X: Any,
    y: Any = None,
    *,
    columns: Any = None,
    level: float | None = 0.9,
    kind: str = "prediction",
    output: int = 0,
    ax: Any = None,
) -> Any:
    """Draw the prediction along one column with its band, or over two as a surface.

    A surface shows the centers of its radial units. A column of labels gives a point for each
    level or, beside a numeric column, a curve for each.

    Parameters
    ----------
    model : fitted regressor
    X : array-like or data frame of shape (n_samples, n_features)
        Gives the range to draw. Other columns are held at their median or commonest label.
    y : array-like of shape (n_samples,) or (n_samples, n_outputs), default=None
        If given, up to 5,000 rows are drawn as dots, and its name labels the prediction.
    columns : str, int or a list of one or two, default=None
        Needed if the model uses more than two columns.
    level : float or None, default=0.9
        The probability that the band covers. None draws no band.
    kind : {"prediction", "mean"}, default="prediction"
        Whether the band covers a new observation, or the noise-free function.
    output : int, default=0
        Which output to draw.
    ax : matplotlib Axes, default=None
        None makes a new figure.

    Returns
    -------
    ax : matplotlib Axes
    """
    designs, pick = _designs(model), _output(model, output)
    view = _View(model._read(X, on_host=True), designs)
    axes = view.chosen(columns, "columns", most=2)
    dots = None if y is None else _batch(model, view.table, y).y[:, output]
    rows, is_surface = view.grid(axes), _is_surface(axes)
    band = None if level is None or is_surface else model.predict_interval(rows, level, kind)
    mean, ax = pick(model.predict(rows)), _axes(ax)
    _draw(ax, axes, mean, band and tuple(map(pick, band)), _target_name(y, output), dots)
    if is_surface and (centers := _centers(model, [axis.column for axis in axes])) is not None:
        places = (axis.place(values) for axis, values in zip(axes, centers.T, strict=True))
        size = np.clip(50 / len(centers) ** 0.5, 1, 7)
        ax.plot(*places, "+", color="white", markersize=size, scalex=False, scaley=False)
    return ax


def plot_terms(
    model: Any,
    X: Any,
    *,
    terms: str | Sequence[str] | None = None,
    level: float | None = 0.9,
    output: int = 0,
    ax: Any = None,
) -> Array:
    """Draw each term's part of the prediction, less its mean over X, with its band.

    A term of labels gives points, one of two numeric columns a surface, and a product with
    labels a curve for each level. A term of more columns is drawn over its first two.

    Parameters
    ----------
    model : fitted regressor
    X : array-like or data frame of shape (n_samples, n_features)
        The training rows, or a sample of them.
    terms : str or list of str, default=None
        Some of ``model.term_names_``. None is all.
    level : float or None, default=0.9
        The probability that the bands cover. None draws no bands.
    output : int, default=0
        Which output to draw.
    ax : matplotlib Axes or array-like of them, default=None
        One for each term. None makes a new figure, whose curves share one vertical scale.

    Returns
    -------
    axes : ndarray of matplotlib Axes, of shape (n_terms,)
    """
    designs, pick = _designs(model, Regressor), _output(model, output)
    parts = [term for design in designs for term in design.terms()]
    names = model.term_names_
    wanted = names if terms is None else [terms] if isinstance(terms, str) else list(terms)
    for name in wanted or [terms]:
        check_choice("terms", name, names, ", or a list of them")
    if level is not None:
        check_number("level", level, strict=True)
        if level >= 1:
            raise ValueError(f"level must lie between 0 and 1, such as 0.9; got {level!r}.")
    view = _View(model._read(X, on_host=True), designs)
    means, panels = pick(model.predict_terms(X)).mean(axis=0), _panels(ax, len(wanted))
    for name, panel in zip(wanted, panels, strict=True):
        j = names.index(name)
        columns = list(dict.fromkeys(parts[j].selection.columns))
        axes = view.axes(columns[:2])
        rows, band = view.grid(axes), None
        values = pick(model.predict_terms(rows))[:, j] - means[j]
        if level is not None and not _is_surface(axes):
            std = pick(model.predict_terms(rows, return_std=True)[1])[:, j]
            band = values + ndtri((1 + level) / 2) * np.outer([-1, 1], std)
        _draw(panel, axes, values, band, "effect")
        panel.set_title(name + " (other columns held)" * (len(columns) > 2), parse_math=False)
    if ax is None:  # On a scale of its own, a term that is switched off would look like any other.
        curves = [panel for panel in panels if panel.lines]
        limits = [limit for panel in curves for limit in panel.get_ylim()]
        for panel in curves:
            panel.set_ylim(min(limits), max(limits))
    return panels


def plot_path(
    model: Any,
    X: Any,
    y: Any,
    sample_weight: Any = None,
    *,
    criterion: str = "loo",
    alphas: Any = None,
    output: int = 0,
    ax: Any = None,
) -> Any:
    """Draw the estimated error on new rows against alpha, and mark the model's ``alpha_``.

    Nothing is refitted: the basis stays, and one decomposition prices every alpha. The terms of a
    sum keep their relative penalties. Of a model with several layers, the first is drawn.

    Parameters
    ----------
    model : fitted regressor
    X, y, sample_weight
        The training rows, as given to ``fit``.
    criterion : {"loo", "gcv"}, default="loo"
        The root mean square of exact leave-one-out errors, or its estimate by generalized
        cross-validation, which saves a pass over the rows.
    alphas : array-like of positive floats, default=None
        None spans the values over which the fit changes.
    output : int, default=0
        Which output to draw.
    ax : matplotlib Axes, default=None
        None makes a new figure.

    Returns
    -------
    ax : matplotlib Axes
    """
    _designs(model)
    _output(model, output)
    check_choice("criterion", criterion, ("loo", "gcv"))
    if alphas is not None:
        alphas = np.sort(np.asarray(alphas, dtype=float), axis=None)
        if not (alphas.size and np.all((alphas > 0) & (alphas < np.inf))):
            raise ValueError(f"alphas must be finite numbers > 0; got {alphas}.")
    batch = _batch(model, model._read(X, on_host=True), y, sample_weight)
    chosen = float(np.ravel(model.alpha_)[output])
    alphas, errors = _path(model._model.layers[0], batch, criterion, alphas, chosen)
    ax, errors = _axes(ax), errors[:, output]
    ax.semilogx(alphas, errors)
    if errors[0] > 2 * errors[-1]:  # A nearly unpenalized fit can dwarf the rest of the path.
        ax.set_ylim(0, 2 * errors[-1])
    if chosen > 0:
        mark = ax.axvline(chosen, color="0.3", linestyle="--", linewidth=1)
        _legend(ax, [mark], [f"alpha_ = {chosen:.3g}"])
    ax.set(xlabel="alpha", ylabel="leave-one-out RMSE" if criterion == "loo" else "GCV RMSE")
    return ax


def _path(
    layer: Layer, batch: Batch, criterion: str, alphas: Array | None, chosen: float
) -> tuple[Array, Array]:
    """Return the alphas, and each output's error at them."""
    design, settings = layer.design, layer.settings
    origin = Origin.among(design, batch, settings.has_intercept)
    summary = summarize(design, origin, batch, as_gram=False)
    penalties = [term.penalty(settings.penalty) for term in design.terms()]
    problem = Reduction.of(summary, origin, free_columns(penalties, origin))
    whitening = Whitening.of(penalties, problem.variances).scaled(layer.estimate.term_factors)
    spectrum, V = _by_singular_values(whitening.columns(problem.A), problem)
    if alphas is None:
        seen = spectrum.values[spectrum.values > 0] if spectrum.values.any() else np.ones(1)
        low, high = max(seen.min() / 100, seen.max() * 1e-12), seen.max() * 100
        alphas = np.geomspace(min(low, chosen / 10 or low), max(high, chosen * 10), 100)
    if criterion == "loo":
        row_sum = partial(_row_sum, design, origin, Data(batch))
        squares = _loo(problem, spectrum, whitening.weights(V), row_sum)(alphas[:, None])
    else:
        squares, dof = spectrum.residuals(alphas[:, None])
        squares = squares * (summary.count / dof) ** 2
    return alphas, np.sqrt(squares / summary.weight)


@dataclass
class _Axis:
    """A column of X, and the values along it at which to draw."""

    column: int
    name: str
    kind: cells.Kind
    data: Array
    """Each row's number, seconds, or position among the levels."""
    steps: Array
    """The values to draw at, in the same terms."""
    levels: list[str]

    @property
    def in_days(self) -> bool:
        return self.kind == "duration" and bool(np.abs(self.steps).max() > 2 * DAY)

    @property
    def positions(self) -> Array:
        return self.place(self.steps)

    def place(self, values: Array) -> Array:
        """Return values as coordinates for matplotlib."""
        if self.kind == "date":
            return _timed(values, "date")
        return values / DAY if self.in_days else values

    def mark(self, axis: Any) -> None:
        unit = " (days)" if self.in_days else " (seconds)" * (self.kind == "duration")
        axis.set_label_text(self.name + unit, parse_math=False)
        if self.levels:
            turn = 90 if sum(map(len, self.levels)) > 40 else 0
            axis.set_ticks(self.steps, self.levels, parse_math=False, rotation=turn)
        elif self.kind == "date":
            dates = import_extra("matplotlib.dates", "plot")
            axis.set_major_locator(locator := dates.AutoDateLocator(minticks=3, maxticks=8))
            axis.set_major_formatter(dates.ConciseDateFormatter(locator))


class _View:
    """Makes rows like those of X, in which one or two columns vary."""

    def __init__(self, table: Table, designs: list[Design]) -> None:
        self.table = table
        self.used = sorted({column for design in designs for column in design.selection.columns})
        self.coded = {column for design in designs for column in _coded_columns(design)}

    def chosen(self, columns: Any, argument: str, most: int) -> list[_Axis]:
        table = self.table
        found = (
            self.used if columns is None else find_columns(columns, table.headers, table.n_columns)
        )
        if len(found) > most or len(set(found)) < len(found):
            wanted = "one column" if most == 1 else "one column, or two different ones"
            raise ValueError(
                f"Cannot draw along {len(found)} columns. Set {argument} to {wanted}, such as "
                f"{argument}={(table.names or range(table.n_columns))[found[0]]!r}."
            )
        return self.axes(found)

    def axes(self, columns: Sequence[int]) -> list[_Axis]:
        """Return the columns as axes, with labels last."""
        is_surface = sum(not self._has_labels(column) for column in columns) == 2
        count = SURFACE_POINTS if is_surface else CURVE_POINTS
        return [self._axis(column, count) for column in sorted(columns, key=self._has_labels)]

    def _has_labels(self, column: int) -> bool:
        is_flag = self.table.values(column).dtype == bool
        return is_flag or column in self.coded or self.table.kind(column) in cells.LABEL_KINDS

    def _axis(self, column: int, count: int) -> _Axis:
        table = self.table
        name = f"x{column}" if table.headers is None else str(table.headers[column])
        if self._has_labels(column):
            levels = find_levels(table, column)
            codes, names = level_codes(table, column, levels), list(map(_level_name, levels))
            return _Axis(column, name, "category", codes, np.arange(len(levels)), names)
        data = table.numbers([column], allow_nan=True)[:, 0].astype(float)
        present = data[~np.isnan(data)]
        if not present.size or present.min() == present.max():
            raise ValueError(f"{table.describe(column)} has no range to draw: it does not vary.")
        steps = np.linspace(present.min(), present.max(), count)
        return _Axis(column, name, table.kind(column), data, steps, [])

    def _typical_row(self, column: int) -> int:
        """Return a row that holds the column's median or commonest label."""
        if self._has_labels(column):
            labels = cells.labels(self.table.values(column))
            return labels.index(Counter(labels).most_common(1)[0][0])
        data = self.table.numbers([column], allow_nan=True)[:, 0]
        return int(np.argsort(data)[np.count_nonzero(~np.isnan(data)) // 2])

    def grid(self, axes: list[_Axis]) -> Any:
        """Return every combination of the axes' steps, the first varying fastest, typed as X is."""
        mesh = [steps.ravel() for steps in np.meshgrid(*(axis.steps for axis in axes))]
        table, n_rows = self.table, len(mesh[0])
        # Values are taken from rows of X where they can be, so that they keep their own type.
        taken = {c: np.full(n_rows, self._typical_row(c)) for c in self.used}
        made = {}
        for axis, steps in zip(axes, mesh, strict=True):
            if axis.levels:
                taken[axis.column] = np.unique(axis.data, return_index=True)[1][steps]
            else:
                made[axis.column] = steps if axis.kind == "number" else _timed(steps, axis.kind)
        rows = table[np.zeros(n_rows, dtype=int)].native(range(table.n_columns))
        if table.headers is None:
            rows = rows.astype(float if table.all_numbers else object)
            for column, values in (
                {c: table.values(c)[i] for c, i in taken.items()} | made
            ).items():
                rows[:, column] = values if table.all_numbers else np.fromiter(values, object)
            return rows
        frame = nw.maybe_reset_index(nw.from_native(rows, eager_only=True))
        for column, index in taken.items():
            frame = frame.with_columns(nw.from_native(table[index].native([column]))[:, 0])
        for column, values in made.items():
            series = nw.new_series(table.headers[column], values, backend=frame.implementation)
            if zone := getattr(frame[:, column].dtype, "time_zone", None):
                series = series.dt.replace_time_zone("UTC").dt.convert_time_zone(zone)
            frame = frame.with_columns(series)
        return frame.to_native()


def _coded_columns(design: Design) -> Iterator[int]:
    """Yield the columns that a design reads as labels, though they may hold numbers."""
    for part in getattr(design, "parts", ()):
        yield from _coded_columns(part)
    is_encoder = hasattr(getattr(design, "transformer", None), "categories_")
    if is_encoder or isinstance(design.selection, Levels):
        yield from design.selection.columns


def _level_name(level: Any) -> str:
    if isinstance(level, float) and level.is_integer():
        return str(int(level))
    return "missing" if level is None else str(level)


def _timed(seconds: Array, kind: cells.Kind) -> Array:
    durations = np.round(seconds * 1e6).astype("timedelta64[us]")
    return np.datetime64(0, "us") + durations if kind == "date" else durations


def _is_surface(axes: list[_Axis]) -> bool:
    return len(axes) == 2 and not axes[1].levels


def _draw(
    ax: Any, axes: list[_Axis], values: Array, band: Any, name: str, dots: Array | None = None
) -> None:
    """Draw values, and a band's lower and upper bounds, that were computed on the axes' grid."""
    x, by = axes[0], axes[1] if len(axes) == 2 else None
    curves = values.reshape(-1, len(x.steps))
    shown = np.random.default_rng(0).permutation(len(x.data))[:MAX_DOTS]
    if by is not None and not by.levels:
        surface = ax.contourf(x.positions, by.positions, curves, levels=20)
        ax.figure.colorbar(surface, ax=ax).set_label(name, parse_math=False)
        if dots is not None:
            style = {"cmap": surface.cmap, "norm": surface.norm, "edgecolors": "0.2"}
            places = x.place(x.data[shown]), by.place(by.data[shown])
            ax.scatter(*places, c=dots[shown], s=12, linewidths=0.4, **style)
        x.mark(ax.xaxis)
        by.mark(ax.yaxis)
        return
    lines, bands = [], None if band is None else np.reshape(band, (2, *curves.shape))
    for i, curve in enumerate(curves):
        # Points of different groups step aside, so that their bars do not hide each other.
        at = x.steps + 0.5 * ((i + 0.5) / len(curves) - 0.5) if x.levels else x.positions
        lines += ax.plot(at, curve, "o" if x.levels else "-", zorder=3)
        color = lines[-1].get_color()
        if bands is not None and x.levels:
            ax.vlines(at, *bands[:, i], color=color)
        elif bands is not None:
            ax.fill_between(at, *bands[:, i], color=color, alpha=0.2, linewidth=0)
        if dots is not None:
            own = shown if by is None else shown[by.data[shown] == i]
            shade, size = "0.2" if by is None else color, np.clip(1000 / len(shown), 6, 36)
            ax.scatter(x.place(x.data[own]), dots[own], size, color=shade, alpha=0.6, linewidths=0)
    if by is not None and len(lines) <= MAX_LEGEND:
        _legend(ax, lines, by.levels, by.name)
    x.mark(ax.xaxis)
    ax.set_ylabel(name, parse_math=False)


def _legend(ax: Any, handles: list[Any], labels: list[str], title: str | None = None) -> None:
    # Labels are set afterwards, as matplotlib would drop those that start with an underscore.
    legend = ax.legend(handles, [" "] * len(handles), title=title)
    legend.get_title().set_parse_math(False)
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set(text=label, parse_math=False)


def _axes(ax: Any) -> Any:
    return _panels(ax, 1, size=(6.0, 4.0))[0]


def _panels(ax: Any, count: int, size: tuple[float, float] = (4.2, 3.2)) -> Array:
    pyplot = import_extra("matplotlib.pyplot", "plot")
    if ax is None:
        n_columns = min(count, 2 if count == 4 else 3)
        n_rows = -(-count // n_columns)
        figsize = size[0] * n_columns, size[1] * n_rows
        figure = pyplot.figure(figsize=figsize, layout="constrained")
        ax = [figure.add_subplot(n_rows, n_columns, i + 1) for i in range(count)]
    panels = np.ravel(np.array(ax, dtype=object))
    if len(panels) != count or not all(isinstance(panel, pyplot.Axes) for panel in panels):
        raise ValueError(f"ax must be {count} matplotlib Axes, or None; got {ax!r}.")
    return panels


def _designs(model: Any, kind: type[LinearModel] = LinearModel) -> list[Design]:
    if not isinstance(model, kind):
        raise TypeError(
            f"model must be a fitted regressor such as BasisRegressor; got {type(model).__name__}. "
            "Of a search, pass best_estimator_; of a pipeline, its last step and that step's input."
        )
    return [layer.design for layer in model._fitted.layers]


def _output(model: LinearModel, output: int) -> Callable[[Array], Array]:
    """Return the function that picks one output from a model's results."""
    check_number("output", output, whole=True)
    if output >= (count := model._fitted.n_outputs):
        raise ValueError(f"output must be below {count}, the number of outputs; got {output}.")
    return lambda values: values[:, output] if model._fitted.y_shape else values


def _batch(model: LinearModel, table: Table, y: Any, sample_weight: Any = None) -> Batch:
    batch = Batch.of(table, y, sample_weight)
    if (found := batch.y.shape[1]) != (fitted := model._fitted.n_outputs):
        raise ValueError(f"y has {found} output(s), but the model was fitted to {fitted}.")
    return batch


def _target_name(y: Any, output: int) -> str:
    name = list(y.columns)[output] if hasattr(y, "columns") else getattr(y, "name", None)
    return "y" if name is None or name == "" else str(name)


def _centers(owner: Any, columns: list[int]) -> Array | None:
    """Return the centers of the first radial units that lie in the plane of two columns."""
    if isinstance(owner, RadialBasis | GaussianBasis):
        own = list(owner.design_.selection.columns)
    elif isinstance(owner, Regressor) and hasattr(owner, "centers_"):
        own = list(range(owner.n_features_in_))
    else:
        parts = getattr(owner, "named_parts_", {}).values()
        parts = [owner.basis_] if isinstance(owner, Regressor) else parts
        return next((found for p in parts if (found := _centers(p, columns)) is not None), None)
    if sorted(own) != sorted(columns) or owner.centers_.shape[1] != 2:
        return None
    return owner.centers_[:, [own.index(column) for column in columns]]
