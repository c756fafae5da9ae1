"""Awkward data get the right answer, and bad input gets a clear refusal."""

import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from basisfit import BasisRegressor
from basisfit.basis import GaussianBasis, PolynomialBasis, RadialBasis, SigmoidBasis
from basisfit.linear import LeastSquares, RidgeRegression, _base

BASES = {
    "polynomial": PolynomialBasis(4),
    "radial": RadialBasis(20),
    "normalized": RadialBasis(20, normalize=True),
    "cubic": RadialBasis(20, kernel="cubic"),
    "kriging": RadialBasis(centers="data", kernel="matern52", scale_factor=3),
    "sigmoid": SigmoidBasis(6),
    "sum": RadialBasis(8, columns=0) + PolynomialBasis(2, columns=1),
}
CURVED = {name: BasisRegressor(basis) for name, basis in BASES.items()}
UNIT_FREE = {"least squares": LeastSquares(), "linear": BasisRegressor(), **CURVED}
MODELS = {"ridge": RidgeRegression(), "loo": RidgeRegression("loo"), **UNIT_FREE}
THREE = {name: MODELS[name] for name in ("least squares", "ridge", "radial")}


def each(models):
    return pytest.mark.parametrize("model", models.values(), ids=models)


def truth(X):
    return np.sin(3 * X[:, 0]) + X[:, 1] ** 2


rng = np.random.default_rng(0)
X, NEW, NOISE = rng.random((90, 2)), rng.uniform(0.1, 0.9, (40, 2)), rng.normal(size=90)
y = truth(X) + 0.1 * NOISE


def bands(model, X=X, y=y, weights=None, new=NEW):
    return np.array(clone(model).fit(X, y, weights).predict(new, return_std=True))


def assert_same(a, b):
    # y is about 1. A chosen alpha is repeatable to about the root of the loss's precision.
    assert_allclose(a, b, rtol=0, atol=1e-6)


def error(values, expected):
    return np.sqrt(np.mean((values - expected) ** 2))


@each(UNIT_FREE)
@pytest.mark.parametrize(("factor", "shift"), [(1e6, 0), (1e-6, 0), (1, 1e6)])
def test_units_of_a_feature(model, factor, shift):
    moved, new = (a * [factor, 1] + [shift, 0] for a in (X, NEW))
    assert_same(bands(model, moved, new=new), bands(model))


@each(MODELS)
@pytest.mark.parametrize(("factor", "shift"), [(1e8, 0), (1e-8, 0), (1, 1e6)])
def test_units_of_y(model, factor, shift):
    assert_same((bands(model, y=y * factor + shift) - [[shift], [0]]) / factor, bands(model))


@given(st.sampled_from(sorted(UNIT_FREE)), st.integers(0, 2**16))
def test_any_units_order_and_repeats(name, seed):
    rng, model = np.random.default_rng(seed), UNIT_FREE[name]
    counts, factors, shifts = rng.integers(4, size=90), 10 ** rng.uniform(-6, 6, 2), rng.random(2)
    rows = rng.permutation(np.repeat(np.arange(90), counts))
    moved, new = ((a + 100 * shifts) * factors for a in (X[rows], NEW))
    assert_same(bands(model, moved, y[rows], new=new), bands(model, weights=counts))


@each(MODELS)
def test_order_copies_and_weights(model):
    expected, order = bands(model), np.random.default_rng(1).permutation(90)
    assert_same(bands(model, X[order], y[order]), expected)
    assert_same(bands(model, np.tile(X, (2, 1)), np.tile(y, 2)), expected)
    ignored = np.vstack([X, [[50, 50]]]), np.append(y, 1e12), np.append(np.ones(90), 0)
    assert_same(bands(model, *ignored), expected)
    for weight in 1e4, 1e-4:
        assert_same(bands(model, weights=weight), expected)
    twice = np.r_[:90, :9]
    assert_same(bands(model, X[twice], y[twice]), bands(model, weights=np.bincount(twice)))
    nearly = (bands(model, weights=np.where(np.arange(90) < 9, w, 1)) for w in (4, 4.001))
    assert_allclose(*nearly, atol=1e-3)  # Weights that differ by 2.5e-4.


@pytest.mark.parametrize("factor", [100, 1e-6])
@pytest.mark.parametrize("alpha", ["evidence", "loo", 1e-3, 0])
@pytest.mark.parametrize("options", [{}, {"normalize": True}, {"centers": "data"}], ids=str)
def test_absurd_scales_give_a_sensible_fit(factor, alpha, options):
    mean, std = bands(BasisRegressor(RadialBasis(20, scale=factor, **options), alpha=alpha))
    assert error(mean, truth(NEW)) < 1.1 * y.std()
    assert np.isfinite(std).all() or (alpha == 0 and "centers" in options)


@pytest.mark.parametrize("options", [{}, {"alpha": 0}, {"alpha": 0.1}, {"alpha": "loo"}], ids=str)
def test_repeated_centers_change_nothing(options):
    a, b = (
        BasisRegressor(RadialBasis(centers=X[rows], scale=0.3), **options)
        for rows in (np.r_[:10], np.r_[:10, :3])
    )
    assert_same(bands(a), bands(b))


@each(MODELS)
def test_a_repeated_column(model):
    twice = bands(model, X[:, [0, 1, 1]], new=NEW[:, [0, 1, 1]])[0]
    assert error(twice, bands(model)[0]) < 0.1  # The prior changes, but by less than the noise.


@each(MODELS)
@pytest.mark.parametrize("jitter", [0, 1.4e-17])
def test_a_constant_column_has_no_effect(model, jitter):
    wider = np.column_stack([X, 0.1 + jitter * np.sign(NOISE)])
    assert_same(bands(model, wider, new=np.column_stack([NEW, np.full(40, 0.1)])), bands(model))


@each(MODELS)
@pytest.mark.parametrize("value", [0.0, 0.1, 1e9])
def test_constant_y(model, value):
    mean, std = bands(model, y=np.full(90, value))
    assert_allclose(mean, value, rtol=1e-14)
    assert np.all(std <= 1e-14 * value)


@each(MODELS)
def test_constant_x(model):
    assert_allclose(bands(model, np.ones((90, 2)), new=np.ones((1, 2)))[0], y.mean())


GROWING = "polynomial", "cubic"
SPOILED = np.vstack([X, [[1e6, 0.5]]]), np.append(y, 1.0)


@each({name: CURVED[name] for name in CURVED if name not in GROWING})
def test_an_outlier_spoils_no_bounded_basis(model):
    assert error(bands(model, *SPOILED)[0], truth(NEW)) < 0.1  # The noise of one observation.


@each({name: CURVED[name] for name in GROWING})
def test_an_outlier_leaves_a_growing_basis_as_good_as_a_plane(model):
    # Its functions reach 1e18 at the outlier, and their rounding there hides the bulk's curvature.
    plane = error(bands(LeastSquares())[0], truth(NEW))
    assert error(bands(model, *SPOILED)[0], truth(NEW)) < 1.1 * plane


@each(CURVED)
def test_a_log_normal_feature(model):
    skewed = np.column_stack([0.5 * np.random.default_rng(1).lognormal(size=90), X[:, 1]])
    signal, expected = (np.tanh(2 * a[:, 0]) + a[:, 1] ** 2 for a in (skewed, NEW))
    assert error(bands(model, skewed, signal + 0.1 * NOISE)[0], expected) < 0.1


@each(CURVED)
def test_pure_noise_is_flat_and_no_noise_is_exact(model):
    assert bands(model, y=NOISE)[0].std() < 0.25
    assert error(bands(model, y=truth(X))[0], truth(NEW)) < 0.1 * truth(X).std()


@pytest.mark.parametrize("alpha", ["evidence", "gcv", "loo"])
@pytest.mark.parametrize(
    "basis", [PolynomialBasis(14), RadialBasis(200, centers="grid"), SigmoidBasis(60)], ids=repr
)
def test_more_functions_than_rows(basis, alpha):
    model = BasisRegressor(basis, alpha=alpha).fit(X, y)
    assert 0.06 < model.noise_std_ < 0.14
    assert error(model.predict(NEW), truth(NEW)) < 0.1


@each(MODELS)
def test_bands_are_no_narrower_far_away(model):
    far = np.array([[30.0, 30], [-1e3, 0.5], [1e6, -1e6]])
    assert bands(model, new=far)[1].min() >= bands(model)[1].max()


@each({**MODELS, "degree 10": BasisRegressor(PolynomialBasis(10, interactions=False))})
def test_any_layout_and_dtype(model, tmp_path):
    whole = np.round(X * 1000)
    np.save(tmp_path / "X.npy", whole)
    mapped, strided = np.load(tmp_path / "X.npy", "r"), np.repeat(whole, 2, axis=1)[:, ::2]
    expected = bands(model, whole, new=whole)
    for same in whole.astype(np.int16), np.asfortranarray(whole), strided, mapped, whole.tolist():
        assert_same(bands(model, same, new=same), expected)
    assert_same(bands(model, whole.astype(np.float32), new=whole), expected)
    assert_same(bands(model, X > 0.5, new=X > 0.5), bands(model, X.round(), new=X.round()))


@each({**MODELS, "given": BasisRegressor(RadialBasis(centers=X[:9].copy(), scale=0.3))})
@pytest.mark.parametrize("has_intercept", [True, False])
def test_a_model_shares_no_memory_with_its_caller(model, has_intercept):
    model, inputs = clone(model), (X.copy(), y.copy(), np.linspace(1, 2, 90))
    twin = clone(model.set_params(fit_intercept=has_intercept)).fit(*inputs)
    twin = pickle.loads(pickle.dumps(twin))
    model.fit(*inputs)
    assert_array_equal(np.column_stack(inputs[:2]), np.column_stack([X, y]))
    for array in *inputs, model.coef_, model.get_params().get("basis__centers"):
        if isinstance(array, np.ndarray):
            array[...] = 7.0
    assert_same(model.predict(NEW, return_std=True), twin.predict(NEW, return_std=True))
    assert_same(model.coef_std_, twin.coef_std_)


@each({**MODELS, "interpolant": BasisRegressor(BASES["kriging"], noise_std=0)})
def test_one_row_at_a_time_from_several_threads(model):
    fitted = clone(model).fit(X, y)
    with ThreadPoolExecutor(4) as pool:
        singles = list(pool.map(lambda row: fitted.predict([row], return_std=True), NEW[:12]))
    # Only the order of summation differs.
    assert_allclose(np.hstack(singles), bands(model, new=NEW[:12]), atol=1e-9)


def spoil(values, value):
    values = np.array(values, dtype=float if isinstance(value, float) else object)
    values[(3, 1)[: values.ndim]] = value
    return values


FRAME = pd.DataFrame(X, columns=["age", "size"])
BAD_DATA = {
    "NaN": (spoil(X, np.nan), y, None, r"column 1 .*NaN.*imputer"),
    "infinity": (spoil(X, np.inf), y, None, r"column 1 .*infinity.*imputer"),
    "NA": (FRAME.astype("Float64").mask(spoil(X, -1.0) < 0), y, None, r"'size'.*imputer"),
    "NaN in y": (X, spoil(y, np.nan), None, r"y contains.*imputer"),
    "NA in y": (X, pd.Series(spoil(y, pd.NA), dtype="Float64"), None, r"y contains.*imputer"),
    "text": (FRAME.assign(size="1,5"), y, None, r"'size'.*'1,5'.*encoder"),
    "text in y": (X, ["a"] * 90, None, r"y holds text"),
    "dates in y": (X, np.arange(90).astype("datetime64[D]"), None, r"y holds dates"),
    "1-D": (X[:, 0], y, None, r"\(90,\)"),
    "no rows": (X[:0], y[:0], None, r"\(0, 2\)"),
    "no y": (X, None, None, r"y is None"),
    "no outputs": (X, X[:, :0], None, r"\(90, 0\)"),
    "short y": (X, y[1:], None, r"90.*\(89,\)"),
    "short weights": (X, y, np.ones(5), r"sample_weight.*\(5,\)"),
    "2-D weights": (X, y, np.ones((90, 2)), r"sample_weight.*\(90, 2\)"),
    "negative weight": (X, y, spoil(np.ones(90), -2.0), r"sample_weight.*-2"),
    "zero weights": (X, y, np.zeros(90), r"sample_weight.*zero"),
    "sparse": (scipy.sparse.csr_array(X), y, None, r"sparse.*\(90, 2\)"),
}


@each(THREE)
@pytest.mark.parametrize("case", BAD_DATA)
def test_bad_data_are_refused_and_leave_the_fit(model, case):
    *inputs, message = BAD_DATA[case]
    model = clone(model).fit(X[:, :1], y)
    before = model.predict(NEW[:, :1])
    with pytest.raises((ValueError, TypeError), match=message):
        model.fit(*inputs)
    assert_array_equal(model.predict(NEW[:, :1]), before)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"alpha": -1}, r"alpha.*>= 0.*'evidence'.*-1"),
        ({"alpha": "LOO"}, r"'loo'.*'LOO'"),
        ({"alpha": np.nan}, r"alpha.*finite"),
        ({"noise_std": -1}, r"noise_std.*'auto'"),
        ({"noise_std": 0, "alpha": 1}, r"interpolates"),
        ({"penalty": "l2"}, r"'identity'.*'l2'"),
        ({"penalty": "kernel"}, r"radial"),
        ({"penalty": "kernel", "basis": RadialBasis(kernel="uniform")}, r"positive definite"),
        ({"fit_intercept": "no"}, r"True or False"),
        ({"basis": "rbf"}, r"RadialBasis"),
        ({"basis": RadialBasis(scale=0)}, r"scale.*> 0"),
        ({"basis": RadialBasis(scale=[1, 2, 3])}, r"scale.*\(2,\)"),
        ({"basis": RadialBasis(centers=np.ones((4, 3)))}, r"centers.*\(4, 3\)"),
        ({"basis": GaussianBasis(covariance=[[1, 2], [2, 1]])}, r"positive definite"),
        ({"basis": RadialBasis(kernel="rbf")}, r"'gaussian'.*'rbf'"),
        ({"basis": RadialBasis(centers="k-means")}, r"'kmeans'"),
    ],
    ids=str,
)
def test_bad_parameters_are_refused(options, message):
    model = BasisRegressor(**options)
    with pytest.raises((ValueError, TypeError), match=message):
        model.fit(X, y)
    with pytest.raises(NotFittedError):
        model.predict(X)


@pytest.mark.parametrize(
    ("model", "shape"),
    [
        (BasisRegressor(PolynomialBasis(10)), (20, 50)),
        (BasisRegressor(PolynomialBasis(4)), (30_000, 30)),
        (BasisRegressor(RadialBasis(centers="grid")), (20, 20)),
        (BasisRegressor(RadialBasis(centers="data")), (100_000, 1)),
    ],
    ids=str,
)
def test_a_basis_too_large_is_refused(model, shape):
    X = np.random.default_rng(0).random(shape)
    with pytest.raises(ValueError, match=r"would number .* the limit is .*\. \w+"):
        model.fit(X, X[:, 0])


@each(THREE)
def test_bad_queries_are_refused(model):
    model = clone(model).fit(FRAME, y)
    with pytest.raises(ValueError, match="same order"):
        model.predict(FRAME[["size", "age"]])
    with pytest.raises(ValueError, match=r"'size'.*NaN"):
        model.predict(FRAME.assign(size=np.nan))
    with pytest.raises(ValueError, match="between 0 and 1"):
        model.predict_interval(FRAME, level=90)
    with pytest.raises(ValueError, match="'prediction', 'mean'"):
        model.predict_interval(FRAME, kind="confidence")


@each(THREE)
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_an_interrupted_fit_leaves_the_model(model, method, monkeypatch):
    def interrupt(*args, **kwargs):
        raise KeyboardInterrupt

    model = clone(model).fit(X, y)
    before = pickle.dumps(model)
    monkeypatch.setattr(_base.Model, "__init__", interrupt)  # The last step of either.
    with pytest.raises(KeyboardInterrupt):
        getattr(model, method)(X[:50], -y[:50])
    assert pickle.dumps(model) == before


def test_a_missing_extra_names_its_install_command(monkeypatch):
    import dask.array

    lazy = dask.array.from_array(X)
    monkeypatch.setitem(sys.modules, "dask.array", None)
    with pytest.raises(ValueError, match=r"pip install 'basisfit\[dask\]'"):
        LeastSquares().fit(lazy, y)
