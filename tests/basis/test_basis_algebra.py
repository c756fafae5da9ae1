"""Sums and products of bases."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import khatri_rao
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import FunctionTransformer, SplineTransformer

from basisfit import BasisRegressor
from basisfit.basis import (
    CategoricalBasis,
    PeriodicBasis,
    PolynomialBasis,
    RadialBasis,
    SigmoidBasis,
    SumBasis,
    Term,
)

X = np.random.default_rng(0).uniform(1, 4, size=(80, 3))
y = np.sin(2 * X[:, 0]) * X[:, 1] + X[:, 2] + 0.05 * np.random.default_rng(1).normal(size=80)
a, b, c = PolynomialBasis(2, columns=0), RadialBasis(4, columns=1), PeriodicBasis(3, columns=2)
UNCONSTRAINED = {"alpha": 0, "penalty": "identity"}
cubic = RadialBasis(5, kernel="cubic", columns=1)


def trend_and_season():
    return PolynomialBasis(1, name="trend") + PeriodicBasis(1, n_harmonics=1, name="season")


def test_sums_and_products_equal_their_parts_combined():
    A, B, C = (clone(part).fit_transform(X) for part in (a, b, c))
    assert_array_equal((a + b + c).fit_transform(X), np.hstack([A, B, C]))
    assert_allclose((a * b * c).fit_transform(X), khatri_rao(khatri_rao(A.T, B.T), C.T).T)
    assert_allclose(((a + b) * c).fit_transform(X), khatri_rao(np.hstack([A, B]).T, C.T).T)


def test_unnamed_composites_flatten():
    names = ["polynomialbasis", "radialbasis", "periodicbasis"]
    for basis in (a + b + c, a + (b + c), sum([a, b, c]), a * (b * c)):
        assert list(basis.named_parts) == names
    assert list((a + b * c).named_parts) == ["polynomialbasis", "productbasis"]
    assert list((SumBasis([a, b], name="both") + c).named_parts) == ["both", "periodicbasis"]


def test_feature_names_follow_the_columns():
    basis = (a + a * PolynomialBasis(1, columns=[1, 2])).set_params(productbasis__name="mix")
    assert basis.fit(X).get_feature_names_out(["t", "u", "v"]).tolist() == [
        *("polynomialbasis__t", "polynomialbasis__t^2"),
        *("mix__t * u", "mix__t * v", "mix__t^2 * u", "mix__t^2 * v"),
    ]


def test_repeated_parts_are_numbered_and_independent():
    basis = (a + a).set_params(**{"polynomialbasis-2__degree": 5})
    assert [part.degree for part in (*basis.parts, a)] == [2, 5, 2]


def test_nested_parameters_survive_a_clone():
    basis = (a + b * c).set_params(productbasis__radialbasis__n_centers=7)
    twin = clone(basis.fit(X))
    assert twin.get_params()["productbasis__radialbasis__n_centers"] == 7
    assert not hasattr(twin, "design_")
    assert_array_equal(twin.fit_transform(X), basis.transform(X))
    assert basis.named_parts_["productbasis"].named_parts_["radialbasis"].centers_.shape == (7, 1)
    with pytest.raises(ValueError, match="Invalid parameter 'season'"):
        basis.set_params(season__period=2)


def test_a_replaced_part_keeps_its_name():
    basis = trend_and_season().set_params(trend=SigmoidBasis(), trend__n_centers=3)
    assert list(basis.named_parts) == ["trend", "season"]
    assert basis.fit_transform(X[:, :1]).shape == (80, 5)
    basis.set_params(trend=SplineTransformer(), trend__n_knots=4)
    assert basis.fit_transform(X[:, :1]).shape == (80, 8)
    assert list((a + a).set_params(**{"polynomialbasis-1": b}).named_parts) == list(
        (a + a).named_parts
    )


def test_setting_all_parameters_to_themselves_changes_nothing():
    basis = a + SplineTransformer() + FrozenEstimator(clone(b).fit(X))
    before = basis.fit_transform(X)
    params = basis.get_params()
    assert_array_equal(basis.set_params(**params).fit_transform(X), before)
    assert basis.get_params().keys() == params.keys()


def test_grid_search_reaches_a_named_part():
    t = X[:, :1]
    grid = {"basis__season__n_harmonics": [1, 2]}
    grid["basis__trend"] = [PolynomialBasis(1), PolynomialBasis(2)]
    search = GridSearchCV(BasisRegressor(trend_and_season(), alpha=1e-6), grid, cv=2)
    search.fit(t, t[:, 0] ** 2 + np.sin(4 * np.pi * t[:, 0]))
    assert search.best_params_["basis__season__n_harmonics"] == 2
    assert search.best_params_["basis__trend"].degree == 2


def test_a_frozen_part_is_not_placed_again():
    fitted = clone(b).fit(X)
    Phi = (a + FrozenEstimator(fitted)).fit(2 * X).transform(X)
    assert_array_equal(Phi[:, 2:], fitted.transform(X))


def test_a_frozen_replacement_stays_frozen():
    fitted = clone(b).fit(X)
    basis = trend_and_season().set_params(trend=FrozenEstimator(fitted)).fit(2 * X)
    assert_array_equal(basis.named_parts_["trend"].centers_, fitted.centers_)
    assert fitted.name is None


LINE = PolynomialBasis(1, columns=[0, 2])
COPY = Term(FunctionTransformer(), columns=[0, 2])


@pytest.mark.parametrize(
    "basis", [LINE + b, SumBasis([LINE, b], name="both") + a, (LINE + a) * b, COPY + b, COPY * b]
)
def test_automatic_penalties_ignore_units(basis):
    first, second = (BasisRegressor(basis).fit(x, y).predict(x) for x in (X, X * [1e-6, 3, 1e6]))
    assert_allclose(first, second, atol=1e-5)  # The searches for the penalties stop about here.


def test_unused_columns_may_hold_anything():
    junk = {"gaps": np.nan, "text": "1,5", "lists": [[1, 2]] * 80, "complex": 1j, "when": pd.NaT}
    frame, basis = pd.DataFrame(X, columns=list("tuv")).assign(**junk), a + b * c
    expected = BasisRegressor(basis).fit(X, y).predict(X)
    for data in (frame, frame.to_numpy(), np.column_stack([X, np.full(80, np.nan)])):
        assert_allclose(BasisRegressor(basis).fit(data, y).predict(data), expected)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"alpha": 0},
        UNCONSTRAINED,
        {"alpha": 0.1, "penalty": "identity"},
        {"fit_intercept": False},
    ],
    ids=str,
)
@pytest.mark.parametrize(
    "basis",
    [
        a * c,
        a * PolynomialBasis(2, columns=[1, 2], include_bias=True),
        PolynomialBasis(1, columns=0) * b,
        a * cubic,
        cubic * RadialBasis(4, kernel="thin_plate_spline", columns=0),
        (a + c) * cubic,
        a + cubic + a * b,
        SumBasis([a, cubic], name="both") + c,
        a * Term(SplineTransformer(n_knots=2), columns=1),
    ],
)
def test_coefficients_belong_to_the_columns_of_transform(basis, settings):
    model = BasisRegressor(basis, **settings).fit(X, y)
    Phi = model.basis_.transform(X)
    # The sum cancels, so its rounding goes with the size of its terms.
    tolerance = 1e-12 * (np.abs(Phi) @ np.abs(model.coef_)).max()
    assert_allclose(Phi @ model.coef_.T + model.intercept_, model.predict(X), 0, tolerance)
    if settings == UNCONSTRAINED:  # Nothing is left that a column could explain.
        residuals = y - model.predict(X)
        cosines = residuals @ Phi / np.linalg.norm(residuals) / np.linalg.norm(Phi, axis=0)
        assert_allclose(cosines, 0, atol=1e-8)  # The root of the precision, for lost rank.
    assert len(model.basis_.get_feature_names_out()) == Phi.shape[1]


def test_a_product_with_labels_gives_each_its_own_line():
    frame = pd.DataFrame({"soil": ["clay", "sand"] * 40, "rain": X[:, 0]})
    basis = CategoricalBasis("soil") * PolynomialBasis(1, columns="rain")
    model = BasisRegressor(basis, alpha=0).fit(frame, 1 + np.tile([2, -3], 40) * X[:, 0])
    assert_allclose([model.intercept_, *model.coef_], [1, 2, -3])


def test_gradient_along_dates_is_per_second_or_unknown():
    frame = pd.DataFrame({"t": pd.date_range("2020", periods=80), "x": X[:, 0]})
    target = np.arange(80) + 2 * X[:, 0]
    line = BasisRegressor(PolynomialBasis(1), alpha=0).fit(frame, target)
    assert_allclose(line.predict_gradient(frame[:1]), [[1 / 86400, 2]])
    days = Term(FunctionTransformer(lambda d: d["t"].dt.day_of_year.to_frame()), columns="t")
    model = BasisRegressor(days + PolynomialBasis(1, columns="x"), alpha=0).fit(frame, target)
    assert_allclose(model.predict_gradient(frame[:1]), [[np.nan, 2]])


def test_bad_parts_are_refused():
    with pytest.raises(TypeError, match="combines with bases and transformers; got 2"):
        a * 2
    with pytest.raises(ValueError, match="parts must be a list of bases"):
        SumBasis([]).fit(X)
    with pytest.raises(ValueError, match="without '__'"):
        (a + PolynomialBasis(name="x__y")).fit(X)
    with pytest.raises(ValueError, match="distinct names"):
        (a + a + PolynomialBasis(name="polynomialbasis-1")).fit(X)
