"""Polynomials, sigmoids, waves, indicators and foreign transformers against their references."""

import tracemalloc

import mpmath as mp
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.polynomial import chebyshev, legendre
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import (
    FunctionTransformer,
    OneHotEncoder,
    PolynomialFeatures,
    SplineTransformer,
    StandardScaler,
    TargetEncoder,
)

from basisfit.basis import (
    CategoricalBasis,
    PeriodicBasis,
    PolynomialBasis,
    ProjectionBasis,
    RadialBasis,
    SigmoidBasis,
    Term,
)

# The accuracy that the bases promise, relative to 1 or to a larger value.
EXACT = {"rtol": 1e-12, "atol": 1e-12}
X = np.random.default_rng(0).normal(size=(12, 4))


@pytest.mark.parametrize("include_bias", [False, True])
@pytest.mark.parametrize("d", [1, 2, 4])
@pytest.mark.parametrize("degree", [1, 2, 5])
def test_powers_equal_polynomial_features(degree, d, include_bias):
    ours = PolynomialBasis(degree, include_bias=include_bias)
    theirs = PolynomialFeatures(degree, include_bias=include_bias)
    assert_allclose(ours.fit_transform(X[:, :d]), theirs.fit_transform(X[:, :d]), **EXACT)
    assert_array_equal(ours.get_feature_names_out(), theirs.get_feature_names_out())


@pytest.mark.parametrize("interactions", [False, True])
@pytest.mark.parametrize(
    ("family", "vander"), [("legendre", legendre.legvander), ("chebyshev", chebyshev.chebvander)]
)
def test_orthogonal_families_equal_numpy(family, vander, interactions):
    low, high, query = X.min(axis=0), X.max(axis=0), 1.2 * X
    powers = PolynomialFeatures(6, include_bias=False).fit(X).powers_
    powers = powers if interactions else powers[np.count_nonzero(powers, axis=1) == 1]
    expected = vander((2 * query - low - high) / (high - low), 6)[:, range(4), powers].prod(axis=2)
    basis = PolynomialBasis(6, family=family, interactions=interactions).fit(X)
    assert_allclose(basis.transform(query), expected, **EXACT)


def test_degree_zero_is_the_constant():
    basis = PolynomialBasis(0, include_bias=True)
    assert_array_equal(basis.fit_transform(X), np.ones((12, 1)))
    assert basis.get_feature_names_out().tolist() == ["1"]


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int64])
def test_integer_powers_do_not_overflow(dtype):
    Phi = PolynomialBasis(10).fit_transform(np.array([[100]], dtype=dtype))
    assert_allclose(Phi[0], 100.0 ** np.arange(1, 11), **EXACT)


@pytest.mark.parametrize("normalize", [False, True])
@pytest.mark.parametrize("shape", [(), (2,), (3, 1), (3, 2)], ids=str)
def test_sigmoids_equal_their_formula(shape, normalize):
    centers, scale = X[:3, 2:], np.random.default_rng(0).uniform(0.5, 2, shape)
    query = np.vstack([X[:, :2], [1e3, -1e3]])
    t = ((query[:, None] - centers) / scale).transpose(0, 2, 1)
    values = np.vectorize(lambda t: 1 / (1 + mp.exp(-t)), otypes=[object])(t.astype(object))
    values /= values.sum(axis=2, keepdims=True) if normalize else 1
    basis = SigmoidBasis(centers=centers, scale=scale, normalize=normalize, include_bias=True)
    expected = np.column_stack([np.ones(13), values.astype(float).reshape(13, 6)])
    assert_allclose(basis.fit_transform(query), expected, **EXACT)


@pytest.mark.parametrize(("dtype", "far"), [(np.float64, 1e300), (np.float32, 1e30)])
def test_normalized_sigmoids_reach_their_limits(dtype, far):
    basis = SigmoidBasis(centers=[0, 1], scale=1, normalize=True).fit([[0]])
    Phi = basis.transform(np.array([[-far], [far]], dtype=dtype))
    tolerance = max(1e-12, 10 * np.finfo(dtype).eps)
    assert_allclose(Phi, [expit([1, -1]), [0.5, 0.5]], atol=tolerance, rtol=0)


@pytest.mark.parametrize("scale", ["auto", "local"])
def test_sigmoid_centers_are_quantiles_or_a_grid(scale):
    basis = SigmoidBasis(4, scale=scale).fit(X)
    assert_allclose(basis.centers_, np.quantile(X, np.arange(1, 8, 2) / 8, axis=0, method="hazen"))
    expected = expit((X[:, None] - basis.centers_) / basis.scale_).transpose(0, 2, 1)
    assert_allclose(basis.transform(X), expected.reshape(12, 16), **EXACT)
    grid = basis.set_params(centers="grid").fit(X).centers_
    assert_allclose(grid, np.linspace(X.min(axis=0), X.max(axis=0), 4))


@pytest.mark.parametrize("shift", [0, 1.7e9, -1e15])
def test_waves_equal_their_formula(shift):
    query, periods = 10 * X[:4, :2] + shift, [7.0, 0.3]
    with mp.workdps(50):
        expected = [
            [
                float(wave(2 * k * mp.mpf(x) / period))
                for x, period in zip(row, periods, strict=True)
                for k in range(1, 21)
                for wave in (mp.sinpi, mp.cospi)
            ]
            for row in query.tolist()
        ]
    assert_allclose(PeriodicBasis(periods, n_harmonics=20).fit_transform(query), expected, **EXACT)


def test_december_and_january_are_a_month_apart():
    Phi = PeriodicBasis(12).fit_transform(np.arange(1, 13)[:, None])
    steps = np.linalg.norm(Phi - np.roll(Phi, 1, axis=0), axis=1)
    assert_allclose(steps, np.linalg.norm(Phi[2] - Phi[1]))


@pytest.mark.parametrize(
    "columns",
    [
        {"soil": ["sand", "clay", "loam", "clay"], "plot": [3, 1, 2, 3]},
        {"id": [2**60 + 1, 2**60, 5, 5], "dose": [0.5, 1.5, 0.5, 2.5]},
        {"wet": [True, False, True, True], "dose": [0.5, 1.5, 0.5, 2.5]},
    ],
    ids=["text", "long integers", "flags"],
)
@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_indicators_equal_one_hot_encoder(frame, columns):
    ours, theirs = CategoricalBasis(), OneHotEncoder(sparse_output=False)
    expected = theirs.fit_transform(pd.DataFrame(columns))
    assert_array_equal(ours.fit_transform(frame(columns)), expected)
    assert_array_equal(ours.get_feature_names_out(), theirs.get_feature_names_out())


@pytest.mark.parametrize(
    "make",
    [
        lambda v: pd.DataFrame({"a": v}),
        lambda v: pd.DataFrame({"a": v}, dtype="category"),
        lambda v: pd.DataFrame({"a": v}, dtype="string[pyarrow]"),
        lambda v: pl.DataFrame({"a": v}),
        lambda v: pl.DataFrame({"a": v}, schema={"a": pl.Categorical}),
        lambda v: [[value] for value in v],
    ],
)
def test_missing_is_a_level_and_unseen_is_zeros(make):
    basis = CategoricalBasis().fit(make(["b", None, "a"]))
    assert basis.categories_ == [["a", "b", None]]
    assert_array_equal(basis.transform(make([None, "z", "a"])), [[0, 0, 1], [0, 0, 0], [1, 0, 0]])


def test_labels_of_another_type_are_refused():
    with pytest.raises(TypeError, match="column 0 of X holds '1'"):
        CategoricalBasis().fit([[1], [2]]).transform([["1"]])
    with pytest.raises(TypeError, match="column 0 of X cannot be read as labels"):
        CategoricalBasis().fit([["a"], [2]])


def test_rows_of_weight_zero_add_no_level():
    basis = CategoricalBasis().fit([["a"], ["b"], ["c"]], sample_weight=[1, 0, 2])
    assert basis.categories_ == [["a", "c"]]


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_term_equals_its_transformer(frame):
    data = frame({"note": list("abcabcabcabc"), "x": X[:, 0]})
    term, spline = Term(SplineTransformer(), columns="x"), SplineTransformer()
    assert_array_equal(term.fit_transform(data), spline.fit_transform(data[["x"]]))
    assert_array_equal(term.get_feature_names_out(), spline.get_feature_names_out(["x"]))
    assert not hasattr(term.transformer, "bsplines_")
    sparse = Term(OneHotEncoder(), columns="note").fit_transform(data)
    assert_array_equal(sparse, np.tile(np.eye(3), (4, 1)))


def test_term_passes_on_weights_targets_and_gaps():
    weights = np.arange(12.0)
    scaler = Term(StandardScaler()).fit(X, sample_weight=weights).transformer_
    assert_allclose(scaler.mean_, np.average(X, axis=0, weights=weights))
    encoder = Term(TargetEncoder(smooth=0.0)).fit([["a"], ["b"], ["a"]], [1.5, 5.5, 2.5])
    assert_allclose(encoder.transform([["a"], ["b"]]), [[2], [5.5]])
    assert_array_equal(Term(SimpleImputer()).fit_transform([[1], [np.nan], [3]]), [[1], [2], [3]])


@pytest.mark.parametrize(
    ("basis", "names"),
    [
        (PolynomialBasis(2, columns=["b", "a"]), ["b", "a", "b^2", "b a", "a^2"]),
        (PolynomialBasis(2, family="chebyshev", columns="b"), ["T1(b)", "T2(b)"]),
        (SigmoidBasis(2, columns="c", include_bias=True), ["1", "c_sigmoid0", "c_sigmoid1"]),
        (
            PeriodicBasis(1, n_harmonics=1, columns=[0, -1]),
            ["a_sin1", "a_cos1", "d_sin1", "d_cos1"],
        ),
        (RadialBasis(2, kernel="cubic"), ["cubic0", "cubic1"]),
        (Term(FunctionTransformer(np.sin), columns="a"), ["functiontransformer0"]),
    ],
)
def test_feature_names(basis, names):
    out = basis.set_output(transform="pandas").fit_transform(pd.DataFrame(X, columns=list("abcd")))
    assert out.columns.tolist() == names


@pytest.mark.parametrize(
    ("basis", "message"),
    [
        (PolynomialBasis(0), "degree must be an integer >= 1"),
        (PolynomialBasis(True), "degree must be an integer"),
        (PolynomialBasis(family="hermite"), "'power', 'legendre', 'chebyshev'"),
        (PolynomialBasis(interactions="no"), "interactions must be True or False"),
        (SigmoidBasis(centers="kmeans"), "'quantile', 'grid'"),
        (SigmoidBasis(centers=[[1, 2]]), r"shape \(n_centers, 4\)"),
        (SigmoidBasis(scale=-1), "scale must be a length > 0"),
        (PeriodicBasis(0), "period must be finite and > 0"),
        (PeriodicBasis(None), "period must be finite and > 0"),
        (PeriodicBasis([1, 2]), "one value, or 4"),
        (PeriodicBasis("1D"), "period must hold numbers, dates or durations"),
        (PeriodicBasis(1, n_harmonics=0), "n_harmonics must be an integer >= 1"),
        (Term("spline"), "transformer with fit and transform"),
    ],
)
def test_bad_parameters_are_refused(basis, message):
    with pytest.raises((ValueError, TypeError), match=message):
        basis.fit(X)


@pytest.mark.parametrize(
    ("basis", "shape", "remedy"),
    [
        (PolynomialBasis(10), (5, 50), "Lower degree"),
        (PolynomialBasis(10**9), (5, 1), "Lower degree"),
        (RadialBasis(centers="grid"), (5, 20), "centers='kmeans'"),
        (RadialBasis(10**12, centers="grid"), (5, 1), "lower n_centers"),
        (RadialBasis(centers="data"), (100_000, 1), "centers='kmeans'"),
        (RadialBasis(3, degree=10), (5, 50), "Lower degree"),
        (ProjectionBasis(n_centers=10**9), (5, 2), "Lower n_centers"),
        (SigmoidBasis(10**9), (5, 2), "Lower n_centers"),
        (PeriodicBasis(1, n_harmonics=10**9), (5, 2), "Lower n_harmonics"),
        (CategoricalBasis(), (25_000, 1), "group rare levels"),
        (PolynomialBasis(999) * PolynomialBasis(999), (5, 1), "parts smaller"),
    ],
)
def test_a_huge_basis_is_refused_before_it_is_allocated(basis, shape, remedy):
    rows = np.random.default_rng(0).random(shape)
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=rf"number [\d,]+, but the limit is [\d,]+.*{remedy}"):
            basis.fit(rows)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 20e6  # Any of these bases would take gigabytes.
