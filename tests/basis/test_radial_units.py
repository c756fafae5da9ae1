"""Radial, Gaussian and projection units against their formulas, and where they are placed."""

import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.interpolate import RBFInterpolator
from scipy.spatial.distance import cdist, pdist
from scipy.stats import multivariate_normal
from sklearn.cluster import KMeans
from sklearn.gaussian_process.kernels import Matern

from basisfit.basis import GaussianBasis, ProjectionBasis, RadialBasis
from basisfit.basis._kernels import KERNELS

# The accuracy that the bases promise, relative to 1 or to a larger value.
EXACT = {"rtol": 1e-12, "atol": 1e-12}

DECAYING = {
    "gaussian": lambda r: mp.exp(-(r**2) / 2),
    "matern12": lambda r: mp.exp(-r),
    "matern32": lambda r: (1 + mp.sqrt(3) * r) * mp.exp(-mp.sqrt(3) * r),
    "matern52": lambda r: (1 + mp.sqrt(5) * r + 5 * r**2 / 3) * mp.exp(-mp.sqrt(5) * r),
    "inverse_quadratic": lambda r: 1 / (1 + r**2),
    "inverse_multiquadric": lambda r: 1 / mp.sqrt(1 + r**2),
}
COMPACT = {
    "wendland": lambda r: max(1 - r, 0) ** 4 * (4 * r + 1),
    "epanechnikov": lambda r: max(1 - r**2, 0),
    "tricube": lambda r: max(1 - r**3, 0) ** 3,
    "triangular": lambda r: max(1 - r, 0),
    "uniform": lambda r: mp.mpf(r <= 1),
}
GROWING = {
    "multiquadric": lambda r: -mp.sqrt(1 + r**2),
    "linear": lambda r: -r,
    "cubic": lambda r: r**3,
    "quintic": lambda r: -(r**5),
    "thin_plate_spline": lambda r: r**2 * mp.log(r) if r else 0,
}
FORMULAS = DECAYING | COMPACT | GROWING
NORMALIZABLE = [*DECAYING, *COMPACT]
STRATEGIES = ["kmeans", "random", "grid", "data"]


def precise(a):
    return np.vectorize(mp.mpf, otypes=[object])(np.asarray(a, dtype=float))


def of_radii(formula, r, normalize):
    values = np.vectorize(formula, otypes=[object])(r)
    if normalize:
        for row, radii in zip(values, r, strict=True):
            if not any(row):
                row[:] = [mp.mpf(bool(radius == min(radii))) for radius in radii]
            row /= sum(row)
    return values.astype(float)


def exact(formula, X, centers, scale, normalize=False):
    with mp.workdps(50):
        steps = (precise(X)[:, None] - precise(centers)) / precise(scale)
        return of_radii(formula, (steps**2).sum(axis=2) ** 0.5, normalize)


def points(d, seed=0):
    """Return rows that lie on, just beside and among five centers, and those centers."""
    rng = np.random.default_rng(seed)
    centers = rng.normal(size=(5, d))
    return np.vstack([centers[:2], centers[2:4] + 1e-9, 1.5 * rng.normal(size=(6, d))]), centers


def cloud(n=300, d=2):
    return np.random.default_rng(1).normal(size=(n, d)) * 10.0 ** np.arange(d)


def test_every_kernel_has_a_formula():
    assert FORMULAS.keys() == KERNELS.keys()


@pytest.mark.parametrize("shape", [(), (3,), (5, 1), (5, 3), "one feature"], ids=str)
@pytest.mark.parametrize(
    ("kernel", "normalize"), [(k, False) for k in FORMULAS] + [(k, True) for k in NORMALIZABLE]
)
def test_units_equal_their_formula(kernel, normalize, shape):
    d, shape = (1, (5, 1)) if shape == "one feature" else (3, shape)
    (X, centers), scale = points(d), np.random.default_rng(2).uniform(1, 3, shape)
    basis = RadialBasis(centers=centers, scale=scale, kernel=kernel, normalize=normalize)
    expected = exact(FORMULAS[kernel], X, centers, scale, normalize)
    assert_allclose(basis.fit_transform(X), expected, **EXACT)


@pytest.mark.parametrize("shape", [(), (6, 2)], ids=str)
@pytest.mark.parametrize("apart", [20, 40, 1e3, 1e7])
@pytest.mark.parametrize("kernel", ["gaussian", "matern12", "matern52", "wendland", "cubic"])
def test_clusters_far_apart_keep_their_digits(kernel, apart, shape):
    rng = np.random.default_rng(0)
    centers = rng.normal(size=(6, 2)) + apart * np.repeat([-1, 1], 3)[:, None]
    X = np.vstack([centers, centers + 0.3 * rng.normal(size=(6, 2))])
    scale = rng.uniform(1, 2, shape)
    Phi = RadialBasis(centers=centers, scale=scale, kernel=kernel).fit_transform(X)
    assert_allclose(Phi, exact(FORMULAS[kernel], X, centers, scale), **EXACT)


@pytest.mark.parametrize("normalize", [False, True])
def test_callable_kernel(normalize):
    X, centers = points(2)
    basis = RadialBasis(centers=centers, scale=2, kernel=lambda r: 1 / (1 + r), normalize=normalize)
    expected = exact(lambda r: 1 / (1 + r), X, centers, 2, normalize)
    assert_allclose(basis.fit_transform(X), expected, **EXACT)


@pytest.mark.parametrize(
    ("kernel", "nu"), [("matern12", 0.5), ("matern32", 1.5), ("matern52", 2.5)]
)
def test_matern_equals_scikit_learn(kernel, nu):
    X, centers = points(2)
    Phi = RadialBasis(centers=centers, scale=[0.5, 2], kernel=kernel).fit_transform(X)
    assert_allclose(Phi, Matern([0.5, 2], nu=nu)(X, centers), **EXACT)


@pytest.mark.filterwarnings("ignore:`degree` should not be below")
@pytest.mark.parametrize(
    "kernel", [*GROWING, "gaussian", "inverse_quadratic", "inverse_multiquadric"]
)
def test_kernels_equal_scipy(kernel):
    X, centers = points(2)
    epsilon = 1 / (0.8 * (np.sqrt(2) if kernel == "gaussian" else 1))
    # Smoothing makes the result depend on the kernel's sign and factor, not only on its shape.
    scipy = RBFInterpolator(
        centers, np.eye(5), kernel=kernel, epsilon=epsilon, degree=-1, smoothing=3
    )
    basis = RadialBasis(centers=centers, scale=0.8, kernel=kernel).fit(X)
    system = basis.transform(centers) + 3 * np.eye(5)
    # The solves amplify rounding by the condition number.
    tolerance = 1e-12 * np.linalg.cond(system)
    assert_allclose(basis.transform(X) @ np.linalg.inv(system), scipy(X), atol=tolerance)


@pytest.mark.parametrize("d", [1, 2])
@pytest.mark.parametrize("kernel", NORMALIZABLE)
def test_normalized_units_far_away(kernel, d):
    X, centers = points(d)
    basis = RadialBasis(centers=centers, scale=0.5, kernel=kernel, normalize=True).fit(X)
    # A distance of 1e3 is itself rounded by 1e-13, which the exponent of a Matern kernel inherits.
    expected = exact(FORMULAS[kernel], 500 * X, centers, 0.5, True)
    assert_allclose(basis.transform(500 * X), expected, atol=1e-11)
    # Beyond 1e8 scales the ratios are within about 1e-8 of their limits.
    limit = exact(FORMULAS[kernel], 1e20 * X, centers, 0.5, True)
    for far in (1e20, 1e150, 1e300):
        assert_allclose(basis.transform(far * X), limit, atol=1e-6)
    for far in (1e3, 1e30):
        single = (far * X).astype(np.float32)
        assert_allclose(basis.transform(single), basis.transform(single.astype(float)), atol=1e-5)


@pytest.mark.parametrize(("dtype", "far"), [(np.float64, 1e300), (np.float32, 1e30)])
@pytest.mark.parametrize("d", [1, 2])
@pytest.mark.parametrize("kernel", NORMALIZABLE)
def test_plain_units_vanish_far_away(kernel, d, dtype, far):
    X, centers = points(d)
    basis = RadialBasis(centers=centers, scale=1, kernel=kernel).fit(X)
    assert_allclose(basis.transform((far * X).astype(dtype)), 0, atol=np.finfo(dtype).eps)


def test_ties_outside_all_supports_share_the_weight():
    basis = RadialBasis(
        centers=[[0, 0], [2, 0], [9, 0]], scale=0.1, kernel="tricube", normalize=True
    )
    assert_array_equal(basis.fit_transform([[1, 5], [8, 1]]), [[0.5, 0.5, 0], [0, 0, 1]])


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_support_includes_its_edge(dtype):
    X = np.indices((7, 7)).reshape(2, -1).T.astype(dtype)
    Phi = RadialBasis(centers=X, scale=3, kernel="uniform").fit_transform(X)
    assert_array_equal(Phi, cdist(X, X, "sqeuclidean") <= 9)


@pytest.mark.parametrize("d", [1, 2])
@pytest.mark.parametrize("kernel", FORMULAS)
def test_unix_seconds_lose_no_digits(kernel, d):
    X = np.arange(12.0).reshape(-1, d)
    small, large = (
        RadialBasis(centers=x[::2], scale=2, kernel=kernel).fit_transform(x) for x in (X, X + 1.7e9)
    )
    assert_allclose(large, small, **EXACT)


@pytest.mark.parametrize("normalize", [False, True])
@pytest.mark.parametrize("d", [1, 2])
def test_bias_comes_first_and_the_tail_last(d, normalize):
    X, centers = points(d)
    X = np.vstack([X, 1e12 * X[-1], 1e120 * X[-1]])
    plain = RadialBasis(centers=centers, scale=1, normalize=normalize)
    units = plain.fit_transform(X)
    Phi = plain.set_params(include_bias=True, degree=1).fit_transform(X)
    low, high = centers.min(axis=0), centers.max(axis=0)
    tail = (2 * X - low - high) / (high - low)
    assert_allclose(Phi, np.column_stack([np.ones(len(X)), units, tail]), **EXACT)
    names = ["1", *(f"gaussian{j}" for j in range(5)), *(f"P1(x{k})" for k in range(d))]
    assert plain.get_feature_names_out().tolist() == names


@pytest.mark.parametrize("normalize", [False, True])
@pytest.mark.parametrize("d", [1, 3])
@pytest.mark.parametrize("count", [1, 5], ids=["shared", "each"])
def test_covariances_equal_the_normal_density(count, d, normalize):
    (X, centers), A = points(d), np.random.default_rng(3).normal(size=(count, d, d))
    covariances = A @ A.mT + np.eye(d)
    given = covariances[0] if count == 1 else covariances
    basis = GaussianBasis(centers=centers, covariance=given, scale_factor=2, normalize=normalize)
    normals = map(multivariate_normal, centers, np.broadcast_to(4 * covariances, (5, d, d)))
    expected = np.column_stack([normal.pdf(X) / normal.pdf(normal.mean) for normal in normals])
    expected /= expected.sum(axis=1, keepdims=True) if normalize else 1
    assert_allclose(basis.fit_transform(X), expected, **EXACT)
    assert_allclose(basis.scale_, 2 * np.sqrt(covariances.diagonal(0, 1, 2)), **EXACT)


def correlations(basis):
    """Return each unit's correlation, read off its logarithm at three points."""
    steps, found = 0.01 * np.array([[1, 0], [0, 1], [1, 1]]), []
    for j, center in enumerate(basis.centers_):
        a, b, both = -np.log(basis.transform(center + steps)[:, j])
        found.append((a + b - both) / (2 * np.sqrt(a * b)))
    return np.array(found)


def test_data_covariance_has_the_shape_of_the_rows():
    X = np.random.default_rng(0).normal(size=(400, 2)) @ [[1, 8], [0, 6]]
    basis = GaussianBasis(5, covariance="data").fit(X)
    # The ridge that guards against collinear features is 1e-4.
    assert_allclose(correlations(basis), np.corrcoef(X.T)[0, 1], rtol=2e-4)
    assert_allclose(basis.scale_[0, 1] / basis.scale_[0, 0], X[:, 1].std() / X[:, 0].std())


def test_local_covariance_follows_each_cluster():
    Z = np.random.default_rng(0).normal(size=(2, 300, 2))
    X = np.vstack([Z[0] @ [[1, 0.8], [0, 0.6]] - [6, 0], Z[1] @ [[1, -0.8], [0, 0.6]] + [6, 0]])
    basis = GaussianBasis(centers=[[-6, 0], [6, 0]], covariance="local").fit(X)
    # Sampling errs by 0.02, and the pull towards the overall shape by a little more.
    assert_allclose(correlations(basis), [0.8, -0.8], atol=0.1)


@pytest.mark.parametrize("normalize", [False, True])
@pytest.mark.parametrize("kernel", ["gaussian", "matern12", "tricube"])
@pytest.mark.parametrize("count", [1, 5], ids=["one direction", "each its own"])
def test_projection_units_equal_their_formula(count, kernel, normalize):
    X, directions = points(3)
    directions, centers, scale = directions[:count], np.linspace(-2, 2, 5), np.linspace(1, 3, 5)
    basis = ProjectionBasis(
        directions, centers=centers, scale=scale, kernel=kernel, normalize=normalize
    )
    with mp.workdps(50):
        r = abs(precise(X) @ precise(directions).T - precise(centers)) / precise(scale)
        expected = of_radii(FORMULAS[kernel], r, normalize)
    assert_allclose(basis.fit_transform(X), expected, **EXACT)


@pytest.mark.parametrize("scale", ["auto", "local", 2.0])
@pytest.mark.parametrize("centers", [*STRATEGIES, [-1.0, 0.0, 1.0]], ids=str)
def test_fitted_attributes_describe_projection_units(centers, scale):
    X = cloud(40)
    basis = ProjectionBasis(n_centers=12, centers=centers, scale=scale, scale_factor=2).fit(X)
    t = (X @ basis.directions_.T - basis.centers_.T) / basis.scale_.T
    assert_allclose(basis.transform(X), np.exp(-(t**2) / 2), **EXACT)


@pytest.mark.parametrize("scale", ["auto", "local"])
@pytest.mark.parametrize("d", [1, 3])
@pytest.mark.parametrize("centers", STRATEGIES)
def test_fitted_attributes_describe_radial_units(centers, d, scale):
    X = cloud(60, d)
    basis = RadialBasis(8, centers=centers, scale=scale).fit(X)
    count = 60 if centers == "data" else 8
    assert basis.centers_.shape == (count, d)
    assert basis.scale_.shape == (count if scale == "local" else 1, d)
    steps = (X[:, None] - basis.centers_) / basis.scale_
    assert_allclose(basis.transform(X), np.exp(-np.sum(steps**2, axis=2) / 2), **EXACT)
    before = basis.scale_
    assert_allclose(basis.set_params(scale_factor=3).fit(X).scale_, 3 * before)


def test_local_scales_are_wider_where_centers_are_sparse():
    basis = RadialBasis(centers=[0, 1, 2, 100, 110, 120], scale="local").fit(cloud(d=1))
    assert_allclose(basis.scale_[3:], 10 * basis.scale_[:3])


def test_kmeans_is_about_as_tight_as_scikit_learn():
    X = cloud(600)
    centers, U = RadialBasis(20).fit(X).centers_ / X.std(axis=0), X / X.std(axis=0)
    # Random rows as centers are about twice as loose, and single runs differ by a tenth.
    reference = KMeans(20, n_init=1, random_state=0).fit(U).inertia_
    assert cdist(U, centers, "sqeuclidean").min(axis=1).sum() < 1.25 * reference


def test_random_centers_are_distinct_rows_that_follow_the_seed():
    X = np.repeat(cloud(30), 3, axis=0)
    a, again, b = (
        RadialBasis(20, centers="random", random_state=s).fit(X).centers_ for s in (0, 0, 1)
    )
    assert not cdist(a, X).min(axis=1).any()
    assert pdist(a).all()
    assert_array_equal(a, again)
    assert not np.array_equal(a, b)


@pytest.mark.parametrize("centers", ["kmeans", "random", "data"])
def test_at_most_one_center_for_each_distinct_row(centers):
    X = np.tile([[0.0, 1], [1, 0], [1, 1]], (5, 1))
    assert sorted(RadialBasis(10, centers=centers).fit(X).centers_.tolist()) == X[:3].tolist()


def test_grid_spans_the_range_and_is_never_cut():
    centers = RadialBasis(9, centers="grid").fit([[0, 10], [2, 30]]).centers_
    assert_array_equal(centers, [[a, b] for a in (0, 1, 2) for b in (10, 20, 30)])


def test_an_outlier_leaves_the_scale_of_the_bulk():
    X = cloud()
    clean, spoiled = (RadialBasis(30).fit(x).scale_ for x in (X, np.vstack([X, [1e6, 0]])))
    # One center goes to the outlier and the others are drawn anew, which moves spacings a little.
    assert_allclose(spoiled, clean, rtol=0.25)


def test_a_rare_flag_is_not_taken_for_a_constant():
    X = np.column_stack([cloud(20_000, 1), np.arange(20_000) == 0])
    assert np.isfinite(RadialBasis(5).fit(X).scale_).all()


def test_fit_keeps_its_own_copy_of_the_parameters():
    (X, centers), scale = points(2), np.ones(2)
    basis, query = RadialBasis(centers=centers, scale=scale, kernel="matern12").fit(X), X.copy()
    before = basis.transform(query)
    for array in (X, centers, scale, basis.centers_, basis.scale_):
        array += 1
    assert_array_equal(basis.transform(query), before)


@pytest.mark.parametrize(
    ("basis", "message"),
    [
        (RadialBasis(scale=0), "scale must be a length > 0"),
        (RadialBasis(scale=[1, -1]), "scale must be a length > 0"),
        (RadialBasis(scale=np.nan), "scale must be a length > 0"),
        (RadialBasis(scale=None), "scale must be a length > 0"),
        (RadialBasis(scale=[]), r"scale must be a number or have shape \(2,\)"),
        (RadialBasis(3, scale=[1, 2, 3]), r"\(2,\) for each feature, \(3, 1\)"),
        (RadialBasis(scale=[[1], [1, 2]]), "rows of scale must have one length"),
        (RadialBasis(scale="wide"), "'auto', 'local'"),
        (RadialBasis(scale_factor=0), "scale_factor must be a finite number > 0"),
        (RadialBasis(0), "n_centers must be an integer >= 1"),
        (RadialBasis(2.5), "n_centers must be an integer"),
        (RadialBasis(centers=[[1, 2, 3]]), r"shape \(n_centers, 2\)"),
        (RadialBasis(centers=10), "n_centers"),
        (RadialBasis(centers=[[1, np.inf]]), "centers must be finite"),
        (RadialBasis(centers="k-means"), "'kmeans', 'random', 'grid', 'data'"),
        (RadialBasis(kernel="rbf"), "kernel must be one of 'gaussian'"),
        (RadialBasis(kernel="Gaussian"), "kernel must be one of 'gaussian'"),
        (RadialBasis(kernel=lambda r: 1.0), "array of the same shape"),
        (RadialBasis(degree=-1), "degree must be an integer >= 0"),
        *((RadialBasis(kernel=k, normalize=True), "cannot be normalized") for k in GROWING),
        (RadialBasis(kernel=np.sqrt, normalize=True), "cannot be normalized"),
        (GaussianBasis(covariance=[[1, 2], [2, 1]]), "positive definite"),
        (GaussianBasis(covariance=[[1, 0.5], [0, 1]]), "symmetric"),
        (GaussianBasis(covariance=[[np.inf, 0], [0, 0]]), "positive definite"),
        (GaussianBasis(3, covariance=np.eye(3)), r"\(2, 2\), or \(3, 2, 2\)"),
        (GaussianBasis(covariance="full"), "'data', 'local'"),
        (GaussianBasis(covariance="data", scale=1), "give one of them"),
        (ProjectionBasis([[1, 2, 3]]), r"shape \(n_directions, 2\)"),
        (ProjectionBasis(np.empty((0, 2))), r"shape \(n_directions, 2\)"),
        (ProjectionBasis(np.eye(2), centers=[0, 1, 2]), "1 row or 3"),
        (ProjectionBasis(np.eye(2), n_centers=1), "at least 2"),
        (ProjectionBasis("pca"), "'random'"),
    ],
)
def test_bad_parameters_are_refused(basis, message):
    with pytest.raises(ValueError, match=message):
        basis.fit(cloud(20))
