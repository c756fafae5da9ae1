"""Blocks, threads, memory maps, float32 and arrays on other devices."""

import inspect
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import array_api_strict as xp
import numpy as np
import pytest
import sklearn
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.utils.estimator_checks import check_array_api_input
from threadpoolctl import threadpool_info, threadpool_limits

from basisfit import BasisRegressor, _blocks
from basisfit._arrays import to_host
from basisfit.basis import PolynomialBasis, RadialBasis, SigmoidBasis
from basisfit.linear import LeastSquares, RidgeRegression, _summary

MODELS = {
    "least squares": LeastSquares(),
    "loo": RidgeRegression("loo"),
    "given alpha": RidgeRegression(1.0, fit_intercept=False),
    "polynomial": BasisRegressor(PolynomialBasis(4)),
    "radial": BasisRegressor(RadialBasis(20)),
    "wide radial": BasisRegressor(RadialBasis(20, scale_factor=4)),
    "more than rows": BasisRegressor(RadialBasis(225, centers="grid")),
    "normalized": BasisRegressor(RadialBasis(20, normalize=True)),
    "cubic": BasisRegressor(RadialBasis(20, kernel="cubic")),
    "kriging": BasisRegressor(RadialBasis(centers="data", kernel="matern32")),
    "sigmoid": BasisRegressor(SigmoidBasis()),
    "sum": BasisRegressor(RadialBasis(8, columns=0) + PolynomialBasis(2, columns=1)),
}
each_model = pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
rng = np.random.default_rng(0)
X, WEIGHTS = rng.random((150, 2)), rng.integers(3, size=150) * 1.0
y = np.sin(5 * X[:, 0]) + X[:, 1] + 0.1 * rng.normal(size=150)
X[-5:], y[-5:] = X[:5], y[:5]


def blas_threads():
    return [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]


@given(st.sampled_from(sorted(MODELS)), st.integers(1, 60), st.integers(1, 4))
def test_blocks_and_threads_equal_the_whole(name, chunk_rows, n_threads):
    expected = clone(MODELS[name]).fit(X, y, WEIGHTS).predict(X, return_std=True)
    share_out = _blocks.share_out
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_blocks, "BLOCK_ENTRIES", 1)
        for module in _blocks, _summary:
            patch.setattr(
                module, "share_out", lambda work, n, *_: share_out(work, n, chunk_rows, n_threads)
            )
        found = clone(MODELS[name]).fit(X, y, WEIGHTS).predict(X, return_std=True)
    assert_allclose(found, expected, rtol=0, atol=1e-8)  # As for streams.


def test_concurrent_calls_restore_the_blas_limits():
    X = np.random.default_rng(0).random((30_000, 2))

    def work(_):
        return BasisRegressor(RadialBasis(centers=X[:20], scale=0.3)).fit(X, X[:, 0]).predict(X)

    with threadpool_limits(2, "blas"):
        before = blas_threads()
        with ThreadPoolExecutor(3) as pool:
            first, *others = pool.map(work, range(6))
        assert blas_threads() == before
    assert_allclose(others, [first] * 5, rtol=0, atol=1e-8)


def test_overlapping_limits_end_with_the_last():
    with threadpool_limits(2, "blas"):
        before, first, second = blas_threads(), _blocks.serial_blas(), _blocks.serial_blas()
        first.__enter__(), second.__enter__(), first.__exit__(None, None, None)
        during, allowed = blas_threads(), _blocks.serial_blas.allowed()
        second.__exit__(None, None, None)
        assert (set(during), allowed, blas_threads()) == ({1}, min(before), before)


@pytest.mark.parametrize("failing", [0, 500])
@pytest.mark.parametrize("error", [KeyboardInterrupt, ValueError, InterruptedError])
def test_a_failing_thread_stops_the_others(failing, error):
    done = []

    def work(chunks):
        for rows in chunks:
            if rows.start == failing:
                raise error
            done.append(threading.Event().wait(0.002))

    with threadpool_limits(2, "blas"):
        before = blas_threads()
        with pytest.raises(error):
            _blocks.share_out(work, 1000, 1, 2)
        assert blas_threads() == before
    assert len(done) < 500


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("model", [RidgeRegression(), BasisRegressor(RadialBasis(8))], ids=repr)
def test_a_memory_map_is_never_copied_whole(model, dtype, tmp_path):
    rng, shape = np.random.default_rng(0), (250_000, 40)
    mapped = np.lib.format.open_memmap(tmp_path / "X.npy", "w+", dtype, shape)
    rng.random(dtype=dtype, out=mapped)
    # Ties in y and rows of weight 0 are what tempt a fit to pick rows from X.
    y, weights = mapped[:, 0].round(2), rng.integers(9, size=len(mapped))
    tracemalloc.start()
    try:
        with threadpool_limits(1, "blas"):
            clone(model).fit(mapped, y, weights).predict(mapped, return_std=True)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 4 * mapped.size  # Less than a copy in float32.


@each_model
def test_float32_in_and_out(model):
    single = X.astype(np.float32)
    expected = clone(model).fit(single.astype(float), y).predict(single.astype(float), True)
    model = clone(model).fit(single, y)
    found = model.predict(single, return_std=True)
    results = *found, *model.predict_interval(single), model.sample_y(single)
    assert {result.dtype for result in results} == {np.dtype(np.float32)}
    assert_allclose(found, expected, atol=1e-4)  # Where float32 would err more, it is not used.


@each_model
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_rows_stay_on_their_device(model, dtype):
    device, host = xp.Device("device1"), (X.astype(dtype), y, WEIGHTS)
    measured_again = y + 0.1 * np.random.default_rng(1).normal(size=len(y))

    def results(X, y, weights):
        fitted = clone(model).fit(X, y, weights)
        found = [*fitted.predict(X, return_std=True), *fitted.predict_interval(X)]
        if isinstance(model, BasisRegressor):
            found += fitted.predict_terms(X, return_std=True)
            # With new noise: the same rows again would be proof that there is none.
            found.append(fitted.partial_fit(X, measured_again).predict(X))
        assert isinstance(fitted.coef_, np.ndarray)
        return found

    with sklearn.config_context(array_api_dispatch=True):
        found = results(*(xp.asarray(a, device=device) for a in host))
    for values, expected in zip(found, results(*host), strict=True):
        assert (values.device, to_host(values).dtype) == (device, dtype)
        assert_allclose(to_host(values), expected, atol=1e-8 if dtype == np.float64 else 1e-4)


def test_other_arrays_come_to_the_host_without_dispatch():
    found = LeastSquares().fit(xp.asarray(X), xp.asarray(y)).predict(xp.asarray(X))
    assert isinstance(found, np.ndarray)
    assert_array_equal(found, LeastSquares().fit(X, y).predict(X))


@pytest.mark.parametrize("model", [LeastSquares(), RidgeRegression(), BasisRegressor()], ids=repr)
def test_array_api_check(model):
    space = "array_api_strict"
    if "X_ns_and_device" in inspect.signature(check_array_api_input).parameters:  # From 1.10 on.
        space = SimpleNamespace(xp=space, device=None)
    check_array_api_input(type(model).__name__, model, space, check_values=True)
