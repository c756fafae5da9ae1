"""A fixed basis beside the same model built from scikit-learn."""

from functools import partial
from importlib.util import find_spec

import numpy as np
from _harness import best_time, geometric_mean, main, peak_megabytes, report, speedup
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import Ridge, RidgeCV
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.pipeline import make_pipeline

from basisfit import RBFRegressor
from basisfit.basis import RadialBasis
from basisfit.linear import RidgeRegression

SHAPES = [(200_000, 8, 500), (100_000, 32, 1000), (1_000_000, 3, 100), (2000, 8, 100)]


def problem(n, d):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n, d)) / np.sqrt(d)
    return X, np.sin(3 * X[:, 0]) + X[:, -1] ** 2 + 0.1 * rng.standard_normal(n)


def textbook(centers):
    return RBFRegressor(centers=centers, scale=1, kernel="gaussian", alpha=1, penalty="identity")


def _speedups(n, d, m):
    X, y = problem(n, d)
    design = partial(rbf_kernel, X, X[:m], gamma=0.5)
    basis, model = RadialBasis(centers=X[:m], scale=1).fit(X), textbook(X[:m]).fit(X, y)
    nystroem = make_pipeline(Nystroem(gamma=0.5, n_components=m, random_state=0), Ridge())
    fit, P, w = partial(model.fit, X, y), design(), model.coef_
    return {
        "transform": speedup(lambda: basis.transform(X), design),
        "predict": speedup(lambda: model.predict(X), lambda: design() @ w),
        "fit, by hand": speedup(fit, lambda: Ridge(copy_X=False).fit(design(), y)),
        "fit, Nystroem": speedup(fit, lambda: nystroem.fit(X, y)),
    }, 1 / speedup(fit, lambda: P.T @ P)


def shapes():
    per_entry = 4 if find_spec("numba") else 2  # With the fast extra, and without.
    targets = {"transform": per_entry, "predict": per_entry, "fit, by hand": 2, "fit, Nystroem": 4}
    results = []
    for shape in SHAPES:
        speedups, over_limit = _speedups(*shape)
        results.append(speedups)
        for what, ratio in speedups.items():
            report(f"{shape} {what}: speed-up", ratio, at_least=1)
        if shape[2] >= 500:
            report(f"{shape} fit: time over that of P.T @ P", over_limit, at_most=1.35)
    for what, target in targets.items():
        report(f"{what}: mean speed-up", geometric_mean(r[what] for r in results), at_least=target)


def memory():
    setup = """
import numpy as np
from basisfit import RBFRegressor
X = np.random.default_rng(0).standard_normal((1_000_000, 8))
y = X[:, 0].copy()"""
    work = "RBFRegressor(centers=X[:1000], scale=3, alpha=1).fit(X, y).predict(X)"
    report("1,000,000 x 8, 1,000 centers: MB", peak_megabytes(setup, work), at_most=400)


def _beside_ridge_cv(n, d, k):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n, d))
    y = X @ rng.standard_normal((d, k)) + np.sqrt(d) * rng.standard_normal((n, k))
    ours, peer = RidgeRegression(), RidgeCV(alpha_per_target=True)
    ratio = speedup(lambda: ours.fit(X, y), lambda: peer.fit(X, y))
    report(f"{n} x {d}, {k} outputs: speed-up on RidgeCV", ratio, at_least=1)


def wide():
    for shape in [(100, 5000, 1), (100, 5000, 1000), (2000, 100, 1000)]:
        _beside_ridge_cv(*shape)


def automatic():
    X, y = problem(200_000, 8)
    whole = best_time(lambda: RBFRegressor(n_centers=500).fit(X, y))
    # The quickest solve of this size, so that anything slower counts as learning.
    solve = best_time(lambda: textbook(X[:500]).fit(X, y))
    placing = best_time(lambda: RadialBasis(500).fit(X))
    report("RadialBasis(500): placing over solving", placing / solve, at_most=1)
    report("RBFRegressor(500): learning over solving", (whole - solve) / solve, at_most=1)


if __name__ == "__main__":
    main(__doc__, shapes, memory, wide, automatic)
