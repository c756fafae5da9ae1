"""RBFRegressor() beside boosted trees, a grid search and a Gaussian process."""

import warnings

import numpy as np
import pandas as pd
from _harness import best_time, geometric_mean, main, report, rmse, timed
from _tabular import EarlyStoppedLightGBM, boosting, grid_search, load, splits
from sklearn.datasets import make_friedman1
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, WhiteKernel

from basisfit import RBFRegressor

CATEGORIES = {
    "diamonds": ["cut", "color", "clarity"],
    "bike_hourly": ["season", "yr", "mnth", "hr", "holiday", "weekday", "workingday", "weathersit"],
}


def _sets(data):
    for path in sorted((data / "tabular").glob("*.csv")):
        yield path.stem, *load(path)


def _mean_without_naval(ratios):
    """Any smooth model wins there fifty to one, which would drown the others."""
    return geometric_mean(ratio for name, ratio in ratios.items() if name != "naval")


def tabular(data):
    warnings.filterwarnings("ignore", "n_components > n_samples")  # Nystroem, on small sets.
    rows = {}
    print(f"{'set':12s} over LightGBM  over boosting  coverage  seconds")
    for name, X, y in _sets(data):
        errors, covered, seconds = [], [], 0.0
        for train, test in splits(len(y)):
            own, model = timed(lambda X=X[train], y=y[train]: RBFRegressor().fit(X, y))
            peers = [peer.fit(X[train], y[train]) for peer in (EarlyStoppedLightGBM(), boosting())]
            errors.append([each.predict(X[test]) - y[test] for each in (model, *peers)])
            lower, upper = model.predict_interval(X[test], level=0.9)
            covered.extend((lower <= y[test]) & (y[test] <= upper))
            seconds += own
        ours, lightgbm, trees = np.sqrt(np.mean(np.hstack(errors) ** 2, axis=1))
        rows[name] = ours / lightgbm, ours / trees, np.mean(covered), seconds, len(covered)
        print("{:12s} {:13.3f} {:14.3f} {:9.3f} {:8.1f}".format(name, *rows[name]), flush=True)
    table = pd.DataFrame(rows, index=["lightgbm", "trees", "coverage", "seconds", "n_test"]).T
    report("RMSE over LightGBM's", _mean_without_naval(table.lightgbm), at_most=0.88)
    report("sets won from LightGBM", (table.lightgbm < 1).sum(), at_least=20)
    report("RMSE over default boosting's", _mean_without_naval(table.trees))
    report("  on the worst set", table.trees.max(), at_most=1.02)
    report("coverage of 90% intervals", table.coverage.mean(), 0.88, 0.92)
    for bound in ("min", "max"):
        coverage = table.coverage[table.n_test >= 1000].agg(bound)
        report(f"  {bound} on sets with 1,000 test rows", coverage, 0.85, 0.95)
    searching = sum(
        timed(lambda X=X[train], y=y[train]: grid_search(X.shape[1]).fit(X, y))[0]
        for _, X, y in _sets(data)
        for train, _ in splits(len(y))
    )
    report("fit time over the grid search's", table.seconds.sum() / searching, at_most=0.5)


def shifted(data):
    """Test on the top fifth of the feature that has the most distinct values."""
    ratios = {}
    for name, X, y in _sets(data):
        feature = np.argmax([len(np.unique(x)) for x in X.T])
        train, test = np.split(np.argsort(X[:, feature], kind="stable"), [int(0.8 * len(y))])
        default, alone = (
            rmse(RBFRegressor(layers=layers).fit(X[train], y[train]).predict(X[test]), y[test])
            for layers in ("auto", ("global",))
        )
        ratios[name] = default / alone
    report(
        "shifted splits: RMSE over the global layer's", _mean_without_naval(ratios), at_most=1.02
    )


def frames(data):
    for name, categories in CATEGORIES.items():
        X = pd.read_csv(data / f"tabular/{name}.csv")
        y = X.pop("target").to_numpy()
        X = X.mask(np.random.default_rng(0).random(X.shape) < 0.1)
        X, ((train, test),) = X.astype(dict.fromkeys(categories, "category")), splits(len(y))
        ours, peer = (
            rmse(model.fit(X.iloc[train], y[train]).predict(X.iloc[test]), y[test])
            for model in (RBFRegressor(), EarlyStoppedLightGBM())
        )
        report(f"{name} with categories and gaps: RMSE over LightGBM's", ours / peer, at_most=1)


def small():
    X, y = make_friedman1(200, noise=1, random_state=0)
    ours, peer = (best_time(lambda m=m: m.fit(X, y)) for m in (RBFRegressor(), boosting()))
    report("200 rows: fit time over default boosting's", ours / peer, at_most=3)


def gaussian_process():
    warnings.simplefilter("ignore")  # Its scales for irrelevant features reach their bounds.
    X, y = make_friedman1(2000, noise=1, random_state=0)
    queries, truth = make_friedman1(4000, noise=0, random_state=1)
    kernel = ConstantKernel() * RBF(np.ones(10)) + WhiteKernel()
    peer_seconds, peer = timed(lambda: GaussianProcessRegressor(kernel, normalize_y=True).fit(X, y))
    seconds, ours = timed(lambda: RBFRegressor().fit(X, y))
    ratio = rmse(ours.predict(queries), truth) / rmse(peer.predict(queries), truth)
    report("Friedman 1: RMSE over the Gaussian process's", ratio, at_most=1.1)
    report("  speed-up", peer_seconds / seconds, at_least=20)


if __name__ == "__main__":
    main(__doc__, tabular, shifted, frames, small, gaussian_process)
