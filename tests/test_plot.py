import datetime
import subprocess
import sys

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.stats import norm
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Ridge
from sklearn.preprocessing import OneHotEncoder, SplineTransformer

from basisfit import BasisRegressor, RBFNetworkRegressor, RBFRegressor
from basisfit.basis import CategoricalBasis, PeriodicBasis, PolynomialBasis, RadialBasis, Term
from basisfit.linear import RidgeRegression
from basisfit.plot import plot_basis, plot_fit, plot_path, plot_terms

matplotlib.use("Agg")


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def wave(n_features=1, n_rows=60):
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 6, (n_rows, n_features))
    return X, np.sin(X).sum(axis=1) + 0.2 * rng.standard_normal(n_rows)


def band(ax, x):
    """Return the lower and upper edges of the first band."""
    vertices = ax.collections[0].get_paths()[0].vertices
    heights = [vertices[vertices[:, 0] == value, 1] for value in x]
    return np.array([(h.min(), h.max()) for h in heights]).T


def texts(artists):
    return [artist.get_text() for artist in artists]


def test_basis_curves_are_the_formula():
    basis = RadialBasis(centers=[1, 4], scale=0.5)
    ax = plot_basis(basis, wave()[0])
    assert not hasattr(basis, "design_")
    for line, center in zip(ax.lines, [1, 4], strict=True):
        x, height = line.get_data()
        assert_allclose(height, np.exp(-2 * (x - center) ** 2), atol=1e-12)


@pytest.mark.parametrize("basis", [RadialBasis(5), PolynomialBasis(3), SplineTransformer()])
def test_basis_of_a_regressor_is_its_transform(basis):
    X, y = wave()
    model = BasisRegressor(basis).fit(X, y)
    lines = plot_basis(model, X).lines
    expected = model.basis_.transform(lines[0].get_xdata()[:, None])
    assert_allclose([line.get_ydata() for line in lines], expected.T)


@pytest.mark.parametrize("kind", ["prediction", "mean"])
def test_curve_band_and_dots(kind):
    X, y = wave()
    model, given = BasisRegressor(RadialBasis(8)).fit(X, y), plt.subplots()[1]
    ax = plot_fit(model, X, y, level=0.8, kind=kind, ax=given)
    x, curve = ax.lines[0].get_data()
    assert ax is given
    assert (x[0], x[-1]) == (X.min(), X.max())
    assert_allclose(curve, model.predict(x[:, None]))
    assert_allclose(band(ax, x), model.predict_interval(x[:, None], 0.8, kind))
    assert sorted(ax.collections[1].get_offsets()[:, 1]) == sorted(y)
    assert not plot_fit(model, X, level=None).collections


@pytest.mark.parametrize("frame", [np.asarray, pd.DataFrame, pl.DataFrame])
def test_other_columns_are_held_at_their_median(frame):
    X = wave(3, 61)[0]
    model = BasisRegressor(alpha=0).fit(frame(X), X @ [1, 2, 3])
    x, curve = plot_fit(model, frame(X), columns=1).lines[0].get_data()
    assert_allclose(curve, 2 * x + np.median(X, axis=0) @ [1, 0, 3])


def test_chosen_output_is_drawn_and_named():
    X = wave()[0]
    Y = pd.DataFrame({"up": X[:, 0], "down": -X[:, 0]})
    ax = plot_fit(BasisRegressor(alpha=0).fit(X, Y), X, Y, output=1)
    assert_allclose(ax.lines[0].get_ydata(), -ax.lines[0].get_xdata())
    assert ax.get_ylabel() == "down"


def test_surface_has_true_contours_and_centers():
    X, y = wave(2)
    X = pd.DataFrame(X, columns=["east", "north"])
    model = BasisRegressor(RadialBasis(9)).fit(X, y)
    ax = plot_fit(model, X, y, columns=["north", "east"])
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("north", "east")
    assert_allclose(ax.lines[0].get_xydata(), model.basis_.centers_[:, ::-1])
    surface = ax.collections[0]
    north, east = surface.get_paths()[8].vertices.T
    heights = model.predict(pd.DataFrame({"east": east, "north": north}))
    # Contours are interpolated linearly between the points of the grid.
    assert surface.levels[8] - 0.01 < heights.min() < heights.max() < surface.levels[9] + 0.01


@pytest.mark.parametrize("library", ["numpy", "pandas", "zoned", "polars"])
def test_dates(library):
    days = np.datetime64("2020-01-01", "ns") + np.arange(100) * np.timedelta64(1, "D")
    X = {
        "numpy": days[:, None],
        "pandas": pd.DataFrame({"day": days}, index=np.arange(100)[::-1]),
        "zoned": pd.DataFrame({"day": pd.to_datetime(days, utc=True).tz_convert("Asia/Tokyo")}),
        "polars": pl.DataFrame({"day": days}).cast(pl.Date),
    }[library]
    ax = plot_fit(BasisRegressor(alpha=0).fit(X, np.arange(100)), X, np.arange(100))
    ax.figure.canvas.draw()
    x, curve = ax.lines[0].get_data()
    assert_allclose(curve, (x - days[0]) / np.timedelta64(1, "D"), atol=1e-6)
    assert "Feb" in texts(ax.get_xticklabels())


def test_durations_are_drawn_in_days():
    X = pd.DataFrame({"age": pd.to_timedelta(np.arange(10), unit="D")})
    basis = PeriodicBasis(datetime.timedelta(days=7), n_harmonics=1)
    ax = plot_basis(basis, X)
    x, sine = ax.lines[0].get_data()
    assert ax.get_xlabel() == "age (days)"
    assert_allclose(sine, np.sin(2 * np.pi * x / 7), atol=1e-9)


def test_terms_are_centered_and_have_their_bands():
    X, y = wave(2)
    basis = RadialBasis(6, columns=0, name="a") + RadialBasis(6, columns=1, name="b")
    model = BasisRegressor(basis).fit(X, y)
    panels = plot_terms(model, X, level=0.95)
    assert [ax.get_title() for ax in panels] == ["a", "b"]
    assert panels[0].get_ylim() == panels[1].get_ylim()
    for j, ax in enumerate(panels):
        x, curve = ax.lines[0].get_data()
        values, std = model.predict_terms(np.column_stack([x, x]), return_std=True)
        assert_allclose(curve, values[:, j] - model.predict_terms(X)[:, j].mean())
        assert_allclose(band(ax, x), curve + np.outer(norm.interval(0.95), std[:, j]))
    assert [ax.get_xlabel() for ax in plot_terms(model, X, terms="b")] == ["x1"]


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_labels_give_points_and_curves_with_their_text_intact(frame):
    levels, name = [r"$\a$", "_b"], r"$\soil$"  # Not valid mathtext, so typesetting would raise.
    x, group = np.tile(np.linspace(-1, 1, 10), 2), np.repeat([0, 1], 10)
    X = frame({"$1 to $_": x, name: np.take(levels, group), "unused": [None] * 20})
    slopes = CategoricalBasis(name) * PolynomialBasis(1, columns=0)
    basis = CategoricalBasis(name, name=name) + slopes
    model = BasisRegressor(basis, alpha=0).fit(X, 4 * group + np.where(group, 3, -1) * x)
    points, curves = plot_terms(model, X)
    points.figure.canvas.draw()
    assert texts(points.get_xticklabels()) == texts(curves.get_legend().get_texts()) == levels
    assert points.get_title() == curves.get_legend().get_title().get_text() == name
    assert_allclose(points.lines[0].get_ydata(), [-2, 2])
    for line, slope in zip(curves.lines, [-1, 3], strict=True):
        assert_allclose(line.get_ydata(), slope * line.get_xdata(), atol=1e-9)


@pytest.mark.parametrize("basis", [CategoricalBasis(), Term(OneHotEncoder())])
def test_numbers_that_are_labels_stay_labels(basis):
    X = np.array([[1], [5], [9]] * 2)
    ax = plot_fit(BasisRegressor(basis, alpha=0).fit(X, [1, 0, 3, 3, 2, 5]), X)
    assert texts(ax.get_xticklabels()) == ["1", "5", "9"]
    assert_allclose(ax.lines[0].get_ydata(), [2, 1, 4])


def test_wide_term_says_that_it_is_a_slice():
    X, y = wave(3)
    (ax,) = plot_terms(BasisRegressor(RadialBasis(5, name="f")).fit(X, y), X)
    assert (ax.get_title(), ax.get_ylabel()) == ("f (other columns held)", "x1")


@pytest.mark.parametrize("model", [RBFRegressor(), RBFNetworkRegressor(4, max_iter=20)], ids=repr)
def test_learned_models(model):
    X, y = wave(2)
    model.fit(X, y)
    assert_allclose(plot_fit(model, X).lines[0].get_xydata(), model.centers_)
    assert len(plot_basis(model, X, column=0).lines) == len(model.coef_)
    assert [ax.get_title() for ax in plot_terms(model, X)] == model.term_names_
    path, mark = plot_path(model, X, y).lines
    assert path.get_ydata().min() < 0.7 * y.std()
    assert mark.get_xdata()[0] == model.alpha_


def test_frame_with_labels_and_gaps():
    X, y = wave()
    frame = pd.DataFrame({"side": ["a", "b"] * 30, "x": np.append(X[3:, 0], [np.nan] * 3)})
    model = RBFRegressor().fit(frame, y + [0, 2] * 30)
    for line, side in zip(plot_fit(model, frame, y).lines, "ab", strict=True):
        x, curve = line.get_data()
        assert_allclose(curve, model.predict(pd.DataFrame({"side": side, "x": x})))


def test_path_equals_refits():
    (X, y), alphas = wave(4, 20), [0.1, 10.0, 1000.0]
    weights = np.linspace(1, 3, 20)
    model = RidgeRegression().fit(X, y, weights)
    ax = plot_path(model, X, y, weights, alphas=alphas)

    def left_out(alpha, row):
        fit = Ridge(alpha).fit(*(np.delete(a, row, axis=0) for a in (X, y, weights)))
        return y[row] - fit.predict(X[[row]])[0]

    errors = np.array([[left_out(alpha, row) for row in range(20)] for alpha in alphas])
    assert_allclose(ax.lines[0].get_ydata() ** 2, np.average(errors**2, axis=1, weights=weights))
    assert ax.lines[1].get_xdata()[0] == model.alpha_


@pytest.mark.parametrize("criterion", ["loo", "gcv"])
@pytest.mark.parametrize(
    "basis",
    [RadialBasis(20), RadialBasis(centers="data"), RadialBasis(9, columns=0) + PolynomialBasis()],
    ids=["units", "kriging", "sum"],
)
def test_path_is_least_at_the_alpha_that_its_criterion_chose(basis, criterion):
    X, y = wave(2)
    model = BasisRegressor(basis, alpha=criterion).fit(X, y)
    alphas, errors = plot_path(model, X, y, criterion=criterion).lines[0].get_data()
    best = errors.argmin()
    assert alphas[best - 1] < model.alpha_ < alphas[best + 1]


def test_path_of_least_squares_has_no_mark():
    X, y = wave()
    assert len(plot_path(BasisRegressor(PolynomialBasis(), alpha=0).fit(X, y), X, y).lines) == 1


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda m, X, y: plot_fit(m, X), ValueError, "3 columns. Set columns"),
        (lambda m, X, y: plot_fit(m, X, columns="z"), ValueError, "Unknown column 'z'"),
        (lambda m, X, y: plot_fit(m, X, y[1:], columns=0), ValueError, "X has 60 rows"),
        (lambda m, X, y: plot_fit(m, X, columns=0, output=1), ValueError, "output must be below"),
        (lambda m, X, y: plot_fit(m, 0 * X, columns=0), ValueError, "does not vary"),
        (lambda m, X, y: plot_fit(Ridge().fit(X, y), X), TypeError, "got Ridge"),
        (lambda m, X, y: plot_fit(BasisRegressor(), X), NotFittedError, "not fitted"),
        (lambda m, X, y: plot_basis(m, X), ValueError, "such as column=0"),
        (lambda m, X, y: plot_basis(SplineTransformer(), X), TypeError, "in Term"),
        (lambda m, X, y: plot_basis(PolynomialBasis(40), X, column=0), ValueError, "The curves"),
        (lambda m, X, y: plot_terms(m, X, terms="z"), ValueError, "one of 'linear'"),
        (lambda m, X, y: plot_terms(m, X, level=90), ValueError, "between 0 and 1"),
        (lambda m, X, y: plot_terms(m, X, ax=plt.subplots(2)[1]), ValueError, "ax must be 1"),
        (lambda m, X, y: plot_path(m, X, y, alphas=[0, 1]), ValueError, "alphas must be"),
        (lambda m, X, y: plot_path(m, X, X), ValueError, "y has 3 output"),
    ],
)
def test_refusals(call, error, message):
    X, y = wave(3)
    with pytest.raises(error, match=message):
        call(BasisRegressor().fit(X, y), X, y)


def test_missing_matplotlib_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    with pytest.raises(ImportError, match=r"pip install .*\[plot\]"):
        plot_basis(RadialBasis(3), wave()[0])


def test_import_leaves_matplotlib_alone():
    code = "import sys, basisfit.plot; print('matplotlib' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
