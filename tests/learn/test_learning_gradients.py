"""Every hand-written gradient against finite differences, and likelihoods against SciPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist
from scipy.stats import multivariate_normal

from basisfit.basis._warp import Embedding
from basisfit.learn._component import Component
from basisfit.learn._greedy import select
from basisfit.learn._metric import Process
from basisfit.learn._network import Network
from basisfit.learn._study import Parameters, Rows
from basisfit.learn._training import Projected


def differences(function, x, step=1e-6):
    return np.array(
        [(function(x + h) - function(x - h)) / (2 * step) for h in step * np.eye(len(x))]
    )


def make_rows(n=25, d=3, k=2, repeats=False):
    rng = np.random.default_rng(0)
    extra = rng.integers(3, size=n) * repeats
    X, y, weights = rng.normal(size=(n, d)), rng.normal(size=(n, k)), rng.uniform(0.5, 2, n)
    return Rows(np.arange(n), X, y, weights, extra, extra[:, None] * rng.random((n, k)))


def random_network(kernel="gaussian", normalize=False, **shape):
    theta = Parameters(Network.shapes(4, 3, 2, **shape))
    theta.flat[:] = 0.5 * np.random.default_rng(1).normal(size=len(theta.flat))
    theta["precision"] -= 2.5  # Wide enough for compact units to reach every row.
    return Network(theta, kernel, normalize)


SHAPES = [
    *({"units": u, "scale_type": s} for u in ("radial", "projection") for s in ("shared", "unit")),
    {"scale_type": "diagonal"},
    {"mapped_to": 2},
]


@pytest.mark.parametrize("shape", SHAPES, ids=str)
@pytest.mark.parametrize("normalize", [False, True])
@pytest.mark.parametrize("kernel", ["gaussian", "matern32", "inverse_quadratic", "wendland"])
def test_network_gradient(kernel, normalize, shape):
    network, rows = random_network(kernel, normalize, **shape), make_rows()
    start = network.theta.flat.copy()
    network.predict(rows.X, keep=True)
    found = network.backward(rows.y).copy()

    def value(flat):
        network.theta.flat[:] = flat
        return np.vdot(rows.y, network.predict(rows.X))

    assert_allclose(found, differences(value, start), rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize("has_intercept", [False, True])
def test_projected_gradient(has_intercept):
    network = random_network()
    start = network.theta.flat[:24].copy()
    loss = Projected(network, make_rows(), has_intercept, 0.1, 0.3, start + 0.2)
    assert_allclose(loss(start)[1], differences(lambda x: loss(x)[0], start), rtol=1e-6, atol=1e-8)


@pytest.mark.parametrize("noise", [None, np.array([0.5, 0.8])], ids=["estimated", "known"])
@pytest.mark.parametrize("kernel", ["gaussian", "matern12", "matern32"])
@pytest.mark.parametrize("n_steps", [0, 3])
def test_likelihood_gradient(n_steps, kernel, noise):
    rows, rng = make_rows(repeats=True), np.random.default_rng(2)
    embedding = Embedding.fit(rows.X, rows.weights, n_steps)
    parts = [Component(embedding, kernel, 0.0, 0.2), Component(embedding, "matern32", 1.0)]
    process, batch = Process(parts, rows, -1.0, noise=noise), np.arange(len(rows))
    sizes = [len(part.theta.flat) for part in parts]

    def value(x):
        *own, (process.log_alpha,) = np.split(x, np.cumsum(sizes))
        for part, flat in zip(parts, own, strict=True):
            part.theta.flat[:] = flat
        return process.deviance([batch]) / 2

    value(start := 0.2 * rng.normal(size=sum(sizes) + 1))
    found = process.gradient(batch, prior_share=0.0)[1]
    # A sharp kernel's slope is taken a little away from r = 0.
    assert_allclose(found, differences(value, start), rtol=1e-3, atol=1e-4)


def test_scale_prior_gradient():
    rows = make_rows()
    component = Component(Embedding.fit(rows.X, rows.weights, 0), "gaussian", 0.0)

    def prior(scales):
        component.theta["scale"] = scales
        return component.scale_prior(8)

    start = np.array([0.3, -2.0, 1.0])
    assert_allclose(prior(start)[1], differences(lambda s: prior(s)[0], start), rtol=1e-6)


def test_deviance_is_the_gaussian_likelihood():
    rows, noise, alpha = make_rows(k=1), 0.7, 0.2
    component = Component(Embedding.fit(rows.X, rows.weights, 0), "gaussian", 0.3)
    process = Process([component], rows, np.log(alpha), noise=np.array([noise]))
    rows, Z = process.rows, component.warped(process.E)
    K = np.exp(-cdist(Z, Z, "sqeuclidean") / 2) + 1 + np.diag(alpha / rows.weights)
    expected = -2 * multivariate_normal(cov=K * noise**2 / alpha).logpdf(rows.y[:, 0])
    constant = len(rows) * np.log(2 * np.pi * noise**2)
    assert_allclose(process.deviance([np.arange(len(rows))]) + constant, expected, rtol=1e-9)


def test_forward_selection_matches_refitting_every_candidate():
    rows = make_rows(40, k=1)
    H, roots, chosen = np.exp(-cdist(rows.X, rows.X[:15])), np.sqrt(rows.weights)[:, None], []

    def error(columns):
        A = np.column_stack([np.ones(40), H[:, columns]]) * roots
        return np.linalg.lstsq(A, rows.y * roots)[1][0]

    for _ in range(6):
        chosen.append(min(set(range(15)) - set(chosen), key=lambda j: error([*chosen, j])))
    assert select(H, rows, True, 6)[0].tolist() == chosen
