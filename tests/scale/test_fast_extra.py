"""The compiled exponential against mpmath, and the models that use it against those that do not."""

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from basisfit import BasisRegressor, _fast
from basisfit.basis import RadialBasis

pytest.importorskip("numba")

each_dtype = pytest.mark.parametrize("dtype", [np.float64, np.float32])


@each_dtype
def test_it_errs_by_at_most_two_units_of_rounding(dtype):
    lowest, rng = np.finfo(dtype).minexp + 12, np.random.default_rng(0)
    t = np.concatenate([rng.uniform(lowest, 99, 500), rng.normal(size=500), np.arange(-9, 9) / 2])
    t = t.astype(dtype)
    exact = [float(mpmath.power(2, float(value))) for value in t]
    assert_allclose(_fast.exp2(t[None].copy(), 1.0)[0], exact, rtol=2 * np.finfo(dtype).eps)


@each_dtype
def test_its_edges(dtype):
    a = np.array([[0, 2000, 1e30, np.inf, np.nan]], dtype)
    assert_array_equal(_fast.exp2(a, -1.0), [[1, 0, 0, 0, np.nan]])


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("part", [np.s_[:, :], np.s_[2:9, 1:30], np.s_[::2, ::3], np.s_[::-1, 4:5]])
def test_it_writes_to_any_view_and_nowhere_else(order, part):
    a = np.asarray(np.random.default_rng(0).random((37, 41)), order=order)
    expected = a.copy()
    expected[part] = 2 ** (-3 * a[part])
    _fast.exp2(a[part], -3.0)
    assert_allclose(a, expected, rtol=1e-15)


@pytest.mark.parametrize("normalize", [False, True])
@pytest.mark.parametrize("kernel", ["gaussian", "matern32"])
def test_models_are_the_same_with_and_without_it(kernel, normalize, monkeypatch):
    X = np.random.default_rng(0).random((3000, 2))
    model = BasisRegressor(RadialBasis(50, kernel=kernel, normalize=normalize), alpha=1.0)
    calls, exp2 = [], _fast.exp2
    monkeypatch.setattr(_fast, "exp2", lambda *args: calls.append(1) or exp2(*args))
    compiled = model.fit(X, np.sin(5 * X[:, 0])).predict(X)
    assert calls
    monkeypatch.setattr(_fast, "_has_numba", lambda: False)
    assert_allclose(compiled, model.fit(X, np.sin(5 * X[:, 0])).predict(X), rtol=0, atol=1e-9)
