"""Streams, Dask, float32 and very many centers."""

import tempfile
import time
from pathlib import Path

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
from _harness import best_time, main, peak_megabytes, report, rmse, speedup, timed
from dask.distributed import Client, LocalCluster
from sklearn.base import clone
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from speed import problem

from basisfit import RBFRegressor


def _cluster(**options):
    return LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None, **options
    )


def _stream(model, X, y, size):
    for start in range(0, len(X), size):
        model.partial_fit(X[start : start + size], y[start : start + size])
    return model.predict(X[:1000])


def streams():
    X, y = problem(2_000_000, 8)
    model = RBFRegressor(centers=X[:500], scale=0.5)

    def fit(*rows):
        return clone(model).fit(*rows).predict(X[:1000])

    def compare(what, run, most):
        ratio = 1 / speedup(run, lambda: fit(X, y))
        report(f"{what}: time over the in-memory fit's", ratio, at_most=most)
        report("  largest difference", np.abs(run() - fit(X, y)).max(), at_most=1e-8)

    compare("batches of 10,000", lambda: _stream(clone(model), X, y, 10_000), 1.3)
    with _cluster() as cluster, Client(cluster) as client:
        rows = [
            da.concatenate(
                [da.from_delayed(client.scatter(p), p.shape, float) for p in np.split(a, 20)]
            )
            for a in (X, y)
        ]
        compare("Dask, two workers", lambda: fit(*rows), 1.5)


def parquet():
    columns = [f"x{j}" for j in range(8)]
    with tempfile.TemporaryDirectory() as folder:
        for part in range(60):
            rng = np.random.default_rng(part)
            frame = pd.DataFrame(rng.standard_normal((500_000, 8)), columns=columns)
            frame["y"] = (
                np.sin(frame.x0) + frame.x1 * frame.x2 + 0.1 * rng.standard_normal(len(frame))
            )
            frame.to_parquet(Path(folder, f"{part}.parquet"))
        with _cluster(memory_limit="1GB") as cluster, Client(cluster) as client:
            rows, workers, start = (
                dd.read_parquet(folder),
                set(client.nthreads()),
                time.perf_counter(),
            )
            model = RBFRegressor(n_centers=200).fit(rows[columns], rows["y"])
            report("30,000,000 x 8 in Parquet, 200 centers: seconds", time.perf_counter() - start)
            report("  1 GB workers lost", len(workers - set(client.nthreads())), at_most=0)
    report("  rows seen", model.summary().n_observations, 30_000_000, 30_000_000)
    report("  RMSE over the noise", rmse(model.predict(frame[columns]), frame.y) / 0.1)


def growth():
    X, y = problem(2_000_000, 8)
    for name, model, sizes in (
        ("500 centers", RBFRegressor(n_centers=500), (20_000, 200_000, 2_000_000)),
        ("RBFRegressor()", RBFRegressor(), (200, 2000, 20_000, 200_000, 2_000_000)),
    ):
        seconds = [timed(lambda n=n, model=model: model.fit(X[:n], y[:n]))[0] for n in sizes]
        for n, before, after in zip(sizes[1:], seconds, seconds[1:], strict=False):
            report(f"{name}, {n:,} rows: time over a tenth's", after / before, at_most=12)


def single():
    X, y = problem(200_000, 8)
    for what, model in (
        ("alpha=1, identity", RBFRegressor(centers=X[:500], scale=1, alpha=1, penalty="identity")),
        ("evidence, kernel norm", RBFRegressor(centers=X[:500], scale=0.5)),
    ):
        model.fit(X, y)
        double, narrow = (best_time(lambda a=a, m=model: m.predict(a)) for a in (X, X.astype("f4")))
        report(f"float32 predict, {what}: speed-up", double / narrow, at_least=1.6)


def many_centers():
    X, y = problem(110_000, 8)
    ours = RBFRegressor(10_000, centers="random", scale=0.5, alpha=0.1)
    peer = make_pipeline(
        Nystroem(gamma=2, n_components=10_000, random_state=0), Ridge(0.1, copy_X=False)
    )
    seconds = [timed(lambda m=m: m.fit(X[:100_000], y[:100_000]))[0] for m in (ours, peer)]
    errors = [rmse(m.predict(X[100_000:]), y[100_000:]) for m in (ours, peer)]
    report("10,000 centers: speed-up on Nystroem and Ridge", seconds[1] / seconds[0], at_least=3)
    report("  RMSE over theirs", errors[0] / errors[1], at_most=1.01)
    del ours, peer
    setup = (
        "import numpy as np, basisfit\nX = np.random.default_rng(0).normal(0, 0.35, (100_000, 8))"
    )
    work = "basisfit.RBFRegressor(10_000, centers='random', scale=0.5, alpha=0.1).fit(X, X[:, 0])"
    report("  MB", peak_megabytes(setup, work), at_most=3000)


if __name__ == "__main__":
    main(__doc__, streams, parquet, growth, single, many_centers)
