"""RBFNetworkRegressor against certified fits and known functions."""

import re
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist

from basisfit import RBFNetworkRegressor

NIST = Path(__file__).parents[1] / "data" / "nist"


def nist(name):
    text = (NIST / f"{name}.dat").read_text()
    table = np.loadtxt(text.splitlines()[60:])
    certified = [float(value) for value in re.findall(r"b\d = +\S+ +\S+ +(\S+)", text)]
    return table[:, 1:], table[:, 0], certified, float(re.search(r"Squares: +(\S+)", text)[1])


def test_eckerle4_without_starting_values():
    X, y, certified, squares = nist("Eckerle4")
    model = RBFNetworkRegressor(1, alpha=0, fit_intercept=False).fit(X, y)
    width = model.scale_.item()
    assert_allclose(
        [model.coef_.item() * width, width, model.centers_.item()], certified, rtol=1e-6
    )
    assert_allclose(model.noise_std_, np.sqrt(squares / 32), rtol=1e-6)


@pytest.mark.parametrize("name", ["Gauss1", "Gauss2", "Gauss3"])
@pytest.mark.parametrize("alpha", [0, "evidence"])
def test_two_peaks_on_a_slope(name, alpha):
    X, y, _, squares = nist(name)
    model = RBFNetworkRegressor(3, alpha=alpha).fit(X, y)
    assert np.sum((model.predict(X) - y) ** 2) < 1.05 * squares


def test_projection_units_find_oblique_directions():
    rng = np.random.default_rng(0)
    X, directions = rng.normal(size=(2500, 20)), np.linalg.qr(rng.normal(size=(20, 2)))[0]
    u, v = (X @ directions).T
    y = np.sin(2 * u) + 2 * np.exp(-(v**2)) + 0.05 * rng.normal(size=2500)
    models = [
        RBFNetworkRegressor(12, units=u).fit(X[:1500], y[:1500]) for u in ("projection", "radial")
    ]
    projection, radial = (np.std(model.predict(X[1500:]) - y[1500:]) for model in models)
    assert projection < radial / 2


@pytest.mark.parametrize("normalize", [False, True])
@pytest.mark.parametrize("scale_type", ["shared", "unit", "diagonal"])
def test_the_fitted_attributes_are_the_model(scale_type, normalize):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 2)) * [1, 100]
    y = np.exp(-(X[:, 0] ** 2)) + np.tanh(X[:, 1] / 100) + 0.05 * rng.normal(size=200)
    model = RBFNetworkRegressor(7, scale_type=scale_type, normalize=normalize).fit(X, y)
    centers, scale = model.centers_, model.scale_
    Phi = np.exp(-np.sum(((X[:, None] - centers) / scale) ** 2, axis=2) / 2)
    Phi /= Phi.sum(axis=1, keepdims=True) if normalize else 1
    assert_allclose(model.predict(X), Phi @ model.coef_ + model.intercept_, atol=1e-9)
    assert model.score(X, y) > 0.95
    assert np.all(np.diff(centers[:, 0]) >= 0)
    assert len(scale) == (1 if scale_type == "shared" else 7)
    is_round = np.allclose(scale[:, 1] / scale[:, 0], X[:, 1].std() / X[:, 0].std())
    assert is_round == (scale_type != "diagonal")


@pytest.mark.parametrize("units", ["radial", "projection"])
def test_large_problems_are_trained_by_stochastic_steps(units):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(7000, 4))
    truth = np.exp(-cdist(X[:, :2], [[1, 0], [-1, 1]], "sqeuclidean")) @ [2, -1]
    y = truth + 0.1 * rng.normal(size=7000)
    model = RBFNetworkRegressor(60, units=units, max_iter=150).fit(X[:5000], y[:5000])
    assert np.std(model.predict(X[5000:]) - truth[5000:]) < 0.1
    lower, upper = model.predict_interval(X[5000:])
    assert abs(np.mean((lower < y[5000:]) & (y[5000:] < upper)) - 0.9) < 0.03


@pytest.mark.parametrize(
    ("stated", "message"),
    [
        ({"units": "ridge"}, "'projection'"),
        ({"scale_type": "full"}, "'diagonal'"),
        ({"kernel": "uniform"}, "no gradient"),
        ({"kernel": "cubic", "normalize": True}, "grows"),
        ({"max_iter": 0}, "max_iter"),
        ({"n_centers": 10**6}, "limit is 5,000"),
    ],
    ids=str,
)
def test_refusals(stated, message):
    with pytest.raises(ValueError, match=message):
        RBFNetworkRegressor(**stated).fit(np.eye(5), np.arange(5))
