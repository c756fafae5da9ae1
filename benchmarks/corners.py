"""Every public method beside its nearest peer, through arrays, pandas and polars."""

import itertools
import statistics
import subprocess
import sys
import warnings
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
from _harness import geometric_mean, main, report, speedup
from scipy.interpolate import RBFInterpolator
from scipy.special import expit
from sklearn.compose import ColumnTransformer
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import BayesianRidge, LinearRegression, RidgeCV
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, PolynomialFeatures
from sklearn.utils import check_array

from basisfit import BasisRegressor, RBFNetworkRegressor, RBFRegressor
from basisfit import basis as b
from basisfit.linear import LeastSquares, RidgeRegression

ROWS, FEATURES, N_CENTERS = (1, 200, 200_000), (1, 10, 100), 100
CONTAINERS = {
    "array": lambda X: X,
    "pandas": lambda X: pd.DataFrame(X, columns=[f"x{j}" for j in range(X.shape[1])]),
    "polars": lambda X: pl.DataFrame(X, schema=[f"x{j}" for j in range(X.shape[1])], orient="row"),
}


def by_hand(formula):
    return FunctionTransformer(formula, validate=True)


def _tensor(left, right):
    return (left[:, :, None] * right[:, None, :]).reshape(len(left), -1)


def transformers(C):
    """Return pairs of bases and their peers. Nothing has fewer steps to fit than a formula."""
    d, steps = C.shape[1], np.linspace(-1, 1, 5)
    degree, gaussian = 3 if d <= 10 else 1, by_hand(partial(rbf_kernel, Y=C, gamma=0.5))
    powers = PolynomialFeatures(degree, include_bias=False)
    angles = lambda X: (2 * np.pi * X[:, :, None] * [1, 2]).reshape(len(X), -1)  # noqa: E731
    return {
        "PolynomialBasis": (b.PolynomialBasis(degree), powers),
        "RadialBasis": (b.RadialBasis(centers=C, scale=1), gaussian),
        "GaussianBasis": (b.GaussianBasis(centers=C, covariance=np.eye(d)), gaussian),
        "ProjectionBasis": (
            b.ProjectionBasis(C, centers=C[:, 0], scale=1),
            by_hand(lambda X: np.exp(-0.5 * (X @ C.T - C[:, 0]) ** 2)),
        ),
        "SigmoidBasis": (
            b.SigmoidBasis(centers=steps, scale=1),
            by_hand(lambda X: expit(X[:, :, None] - steps).reshape(len(X), -1)),
        ),
        "PeriodicBasis": (
            b.PeriodicBasis(1, n_harmonics=2),
            by_hand(lambda X: np.hstack([np.sin(a := angles(X)), np.cos(a)])),
        ),
        "CategoricalBasis": (b.CategoricalBasis(), OneHotEncoder(sparse_output=False)),
        "Term": (b.Term(powers), ColumnTransformer([("t", powers, list(range(d)))])),
        "ProductBasis": (
            b.PolynomialBasis(2, columns=0) * b.RadialBasis(centers=C, scale=1),
            by_hand(lambda X: _tensor(X[:, :1] ** [1, 2], rbf_kernel(X, C, gamma=0.5))),
        ),
        "SumBasis": (
            b.PolynomialBasis(1) + b.RadialBasis(centers=C, scale=1),
            ColumnTransformer(
                [("a", "passthrough", list(range(d))), ("b", gaussian, list(range(d)))]
            ),
        ),
    }


def transformer_calls(X, y, C, wrap):
    for name, (ours, peer) in transformers(C).items():
        data = wrap(np.sign(X) if name == "CategoricalBasis" else X)
        yield f"{name}.fit_transform", *(partial(e.fit_transform, data) for e in (ours, peer))
        yield f"{name}.transform", *(partial(e.transform, data) for e in (ours, peer))
        if hasattr(peer, "get_feature_names_out") and name != "SumBasis" and len(X) == 1:
            yield f"{name}.names", ours.get_feature_names_out, peer.get_feature_names_out


def _draw(bayes, X):
    """One function from the posterior of BayesianRidge, or of a pipeline that ends in it."""
    last, features = (
        (bayes[-1], bayes[0].transform(X))
        if isinstance(bayes, Pipeline)
        else (bayes, check_array(X))
    )
    return features @ np.random.default_rng(0).multivariate_normal(last.coef_, last.sigma_)


def _gradient(peer, C, X):
    X = check_array(X)
    if not isinstance(peer, Pipeline):
        return np.tile(peer.coef_, (len(X), 1))
    terms = rbf_kernel(X, C, gamma=0.5) * peer[-1].coef_
    return terms @ C - terms.sum(axis=1, keepdims=True) * X


def _with_std(model, X):
    """BayesianRidge cannot take a polars frame here, so its user has to convert that."""
    return model.predict(X.to_numpy() if isinstance(X, pl.DataFrame) else X, return_std=True)


def regressor_calls(X, y, C, wrap):
    """A single row is predicted by a model of 200, and is not fitted."""
    rng = np.random.default_rng(1)
    n, data, gaussian = len(X), wrap(X), by_hand(partial(rbf_kernel, Y=C, gamma=0.5))
    small = rng.standard_normal((200, X.shape[1])) / np.sqrt(X.shape[1])
    train = (data, y) if n > 1 else (wrap(small), np.sin(small[:, 0]))
    radial = {"centers": C, "scale": 1}
    models = {
        "LeastSquares": (LeastSquares(), LinearRegression(), BayesianRidge()),
        "RidgeRegression": (RidgeRegression(), RidgeCV(), BayesianRidge()),
        "BasisRegressor": (BasisRegressor(), BayesianRidge(), BayesianRidge()),
        "RBFRegressor": (
            RBFRegressor(**radial, penalty="identity"),
            make_pipeline(gaussian, RidgeCV()),
            make_pipeline(gaussian, BayesianRidge()),
        ),
    }
    for name, (ours, peer, bayes) in models.items():
        for model in (ours, peer, bayes):
            model.fit(*train)
        if n > 1:
            yield f"{name}.fit", *(partial(e.fit, data, y) for e in (ours, peer))
            yield f"{name}.score", *(partial(e.score, data, y) for e in (ours, peer))
        yield f"{name}.predict", *(partial(e.predict, data) for e in (ours, peer))
        with_std = partial(_with_std, bayes, data)
        yield f"{name}.predict(return_std)", partial(ours.predict, data, return_std=True), with_std
        yield f"{name}.predict_interval", partial(ours.predict_interval, data), with_std
        yield f"{name}.sample_y", partial(ours.sample_y, data), partial(_draw, bayes, data)
        if hasattr(ours, "predict_terms"):
            yield (
                f"{name}.predict_terms",
                partial(ours.predict_terms, data),
                partial(peer.predict, data),
            )
            yield (
                f"{name}.predict_gradient",
                partial(ours.predict_gradient, data),
                partial(_gradient, peer, C, data),
            )
        if n > 1:
            yield (
                f"{name}.partial_fit",
                partial(ours.partial_fit, data, y),
                partial(peer.fit, data, y),
            )

    rows, targets = wrap(small), np.sin(small[:, 0]) + 0.1 * rng.standard_normal(200)
    network = RBFNetworkRegressor(N_CENTERS, max_iter=1).fit(rows, targets)
    yield (
        "RBFNetworkRegressor.predict",
        partial(network.predict, data),
        partial(models["RBFRegressor"][1].predict, data),
    )
    ours, peer = (
        RBFRegressor(centers="data", scale=1, alpha=0.1),
        KernelRidge(alpha=0.1, kernel="rbf", gamma=0.5),
    )
    spline = RBFRegressor(centers="data", scale=1, kernel="linear", noise_std=0)
    scipy = partial(RBFInterpolator, rows, targets, kernel="linear")
    fits = [partial(model.fit, rows, targets) for model in (ours, peer, spline)]
    if n == 200:
        yield "kernel ridge fit", fits[0], fits[1]
        yield "interpolation fit", fits[2], scipy
    yield "kernel ridge predict", *(partial(fit().predict, data) for fit in fits[:2])
    yield "interpolation predict", partial(fits[2]().predict, data), partial(scipy(), data)


def methods():
    warnings.simplefilter("ignore")  # The peers warn of ill-conditioned designs.
    speedups = {}
    for n, d, container in itertools.product(ROWS, FEATURES, CONTAINERS):
        rng = np.random.default_rng(0)
        X, C = (rng.standard_normal((size, d)) / np.sqrt(d) for size in (n, N_CENTERS))
        y = np.sin(3 * X[:, 0]) + 0.1 * rng.standard_normal(n)
        for calls in (transformer_calls, regressor_calls):
            for name, *sides in calls(X, y, C, CONTAINERS[container]):
                rounds, is_large = (2, True) if n > 1000 else (4, False)
                ratio = speedup(*sides, rounds, min_seconds=0.01, rest=is_large)
                speedups[name, n, d, container] = ratio
    for case in sorted(speedups, key=speedups.get):
        if speedups[case] < 0.9:
            print(*case, f"{speedups[case]:.2f}")
    for n in ROWS:
        own = [ratio for case, ratio in speedups.items() if case[1] == n]
        report(f"{n} rows: least speed-up of {len(own)} cases", min(own), at_least=0.9)
        report(f"{n} rows: mean speed-up", geometric_mean(own), at_least=2 if n > 1000 else 0.9)


def importing():
    script = """
import time
start = time.perf_counter()
import sklearn.linear_model
middle = time.perf_counter()
import basisfit
print((time.perf_counter() - middle) / (middle - start))"""
    shares = [float(subprocess.check_output([sys.executable, "-c", script])) for _ in range(7)]
    report("import, over that of sklearn.linear_model", statistics.median(shares), at_most=0.15)


if __name__ == "__main__":
    main(__doc__, methods, importing)
