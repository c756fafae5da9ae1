"""The four plots."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy.special import ndtri
from sklearn.base import clone

from basisfit._arrays import Array
from basisfit._design import Design, design_matrix
from basisfit._inputs.batch import Batch
from basisfit._inputs.parameters import check_choice, check_number, check_size
from basisfit._inputs.table import Table
from basisfit.basis import Basis, GaussianBasis, RadialBasis
from basisfit.linear._base import LinearModel
from basisfit.linear._path import alpha_path
from basisfit.plot._drawing import add_legend, draw, make_panels, one_panel
from basisfit.plot._view import View, is_surface
from basisfit.regressors._base import Regressor

MAX_CURVES = 5000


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
    view = View(owner._read(X, on_host=True), designs)
    (axis,) = view.chosen(column, "column", most=1)
    rows = view.grid([axis])
    design = basis.design_ if isinstance(basis, Basis) else designs[0]
    check_size("The curves", design.n_basis, MAX_CURVES, "Draw a smaller basis, or use plot_fit.")
    Phi = design_matrix(design, Table(rows))
    ax = one_panel(ax)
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
    view = View(model._read(X, on_host=True), designs)
    axes = view.chosen(columns, "columns", most=2)
    dots = None if y is None else _batch(model, view.table, y).y[:, output]
    rows, is_flat = view.grid(axes), not is_surface(axes)
    band = None if level is None or not is_flat else model.predict_interval(rows, level, kind)
    mean, ax = pick(model.predict(rows)), one_panel(ax)
    draw(ax, axes, mean, band and tuple(map(pick, band)), _target_name(y, output), dots)
    if not is_flat and (centers := _centers(model, [axis.column for axis in axes])) is not None:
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
    view = View(model._read(X, on_host=True), designs)
    means, panels = pick(model.predict_terms(X)).mean(axis=0), make_panels(ax, len(wanted))
    for name, panel in zip(wanted, panels, strict=True):
        j = names.index(name)
        columns = list(dict.fromkeys(parts[j].selection.columns))
        axes = view.axes(columns[:2])
        rows, band = view.grid(axes), None
        values = pick(model.predict_terms(rows))[:, j] - means[j]
        if level is not None and not is_surface(axes):
            std = pick(model.predict_terms(rows, return_std=True)[1])[:, j]
            band = values + ndtri((1 + level) / 2) * np.outer([-1, 1], std)
        draw(panel, axes, values, band, "effect")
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
    alphas, errors = alpha_path(model._model.layers[0], batch, criterion, alphas, chosen)
    ax, errors = one_panel(ax), errors[:, output]
    ax.semilogx(alphas, errors)
    if errors[0] > 2 * errors[-1]:  # A nearly unpenalized fit can dwarf the rest of the path.
        ax.set_ylim(0, 2 * errors[-1])
    if chosen > 0:
        mark = ax.axvline(chosen, color="0.3", linestyle="--", linewidth=1)
        add_legend(ax, [mark], [f"alpha_ = {chosen:.3g}"])
    ax.set(xlabel="alpha", ylabel="leave-one-out RMSE" if criterion == "loo" else "GCV RMSE")
    return ax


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
