"""Additive models beside mgcv, interpolation beside SciPy, and gradients."""

import os
import shutil
import subprocess
import tempfile
from datetime import timedelta
from pathlib import Path

import numpy as np
import pandas as pd
from _harness import best_time, geometric_mean, main, peak_megabytes, report, rmse, speedup, timed
from scipy.interpolate import RBFInterpolator
from sklearn.model_selection import PredefinedSplit, cross_val_predict

from basisfit import BasisRegressor, RBFRegressor
from basisfit import basis as b

# mgcv 1.9's gam(method="REML"), pooled over the same ten folds.
MGCV_RMSE = {"mcycle": 23.04, "la_ozone": 3.807, "bone": 0.03851, "meuse_zinc": 215.2}

BAM = """
suppressMessages(library(mgcv))
d <- read.csv(commandArgs(TRUE)[1])
f <- y ~ s(x0, k=20) + s(x1, k=20) + s(x2, k=20) + s(x3, k=20) + s(x4, k=20)
fit <- function() bam(f, data=d, method="fREML", discrete=TRUE, nthreads=2)
seconds <- min(replicate(3, system.time(fit())[["elapsed"]]))
cat(seconds, sqrt(mean((fitted(fit()) - d$truth)^2)))
"""


def smooth(columns, n_centers=10, degree=0):
    """As many functions as mgcv's s() has."""
    return b.RadialBasis(n_centers, degree=degree, columns=columns)


def co2(data):
    frame = pd.read_csv(data / "curves/co2_mauna_loa.csv", parse_dates=["date"])
    past, future = frame[frame.date < "1997"], frame[frame.date >= "1997"]
    season = b.PeriodicBasis(timedelta(days=365.25))
    basis = b.PolynomialBasis(2) + b.RadialBasis(60, kernel="matern32") + season
    model = BasisRegressor(basis).fit(past[["date"]], past.co2)
    for what, rows, target in (("in sample", past, 0.45), ("next five years", future, 1.5)):
        report(f"CO2, {what}: ppm", rmse(model.predict(rows[["date"]]), rows.co2), at_most=target)


def additive(data):
    sex = b.CategoricalBasis("male")
    ozone = ["vh", "wind", "humidity", "temp", "ibh", "dpg", "ibt", "vis", "doy"]
    bases = {
        "mcycle": smooth("times"),
        "la_ozone": sum(smooth(column, degree=1) for column in ozone),
        "bone": sex * smooth("age"),
        "meuse_zinc": smooth(["x", "y"], 30) + smooth("dist"),
    }
    ratios = []
    for name, basis in bases.items():
        X = pd.read_csv(data / f"curves/{name}.csv")
        y, folds = X.pop(X.columns[-1]), PredefinedSplit(np.arange(len(X)) % 10)
        predicted = cross_val_predict(BasisRegressor(basis), X, y, cv=folds)
        ratios.append(rmse(predicted, y) / MGCV_RMSE[name])
        report(f"{name}: RMSE over mgcv's", ratios[-1], at_most=1.02)
    report("their geometric mean", geometric_mean(ratios), at_most=1)


def bam():
    if not shutil.which("Rscript"):
        return print("bam: skipped, as it needs R with mgcv")
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.random((200_000, 5)), columns=[f"x{j}" for j in range(5)])
    truth = 2 * np.sin(np.pi * X.x0) + np.exp(2 * X.x1) + np.sin(12 * X.x2) + (X.x3 - 0.5) ** 2
    y = truth + rng.standard_normal(len(X))
    with tempfile.TemporaryDirectory() as folder:
        X.assign(y=y, truth=truth).to_csv(path := Path(folder, "rows.csv"), index=False)
        (script := Path(folder, "bam.R")).write_text(BAM)
        # bam's own threads are slowed down by BLAS's.
        output = subprocess.check_output(
            ["Rscript", script, path], env=os.environ | {"OPENBLAS_NUM_THREADS": "1"}
        )
        seconds, error = map(float, output.split())
    for centers in ("grid", "kmeans"):
        terms = (b.RadialBasis(20, centers=centers, kernel="cubic", columns=c) for c in X)
        model = BasisRegressor(sum(terms))
        ratio = seconds / best_time(lambda model=model: model.fit(X, y))
        report(f"five terms, {centers}: speed-up on bam", ratio, at_least=3)
        report("  RMSE over bam's", rmse(model.predict(X), truth) / error, at_most=1.02)


def volcano(data):
    rng = np.random.default_rng(0)
    table = rng.permutation(np.loadtxt(data / "curves/volcano.csv", delimiter=",", skiprows=1))
    X, y, queries = table[:3000, :2], table[:3000, 2], rng.random((200_000, 2)) * [860, 600]
    model = RBFRegressor(kernel="thin_plate_spline", scale=1, noise_std=0)
    ratio = speedup(lambda: model.fit(X, y), lambda: RBFInterpolator(X, y), rounds=7)
    report("volcano fit: speed-up on SciPy", ratio, at_least=1)
    peer = RBFInterpolator(X, y)
    ratio = speedup(lambda: model.predict(queries), lambda: peer(queries), rounds=2)
    report("volcano evaluation: speed-up on SciPy", ratio, at_least=3)


def franke(X):
    x, y = 9 * X.T
    return (
        0.75 * np.exp(-((x - 2) ** 2 + (y - 2) ** 2) / 4)
        + 0.75 * np.exp(-((x + 1) ** 2) / 49 - (y + 1) / 10)
        + 0.5 * np.exp(-((x - 7) ** 2 + (y - 3) ** 2) / 4)
        - 0.2 * np.exp(-((x - 4) ** 2) - (y - 7) ** 2)
    )


def scattered():
    X, queries = np.random.default_rng(0).random((2, 100_000, 2))
    y, truth, model = franke(X), franke(queries), RBFRegressor(noise_std=0)
    seconds, ours = timed(lambda: model.fit(X, y).predict(queries))
    peer_seconds, peer = timed(lambda: RBFInterpolator(X, y, neighbors=50)(queries))
    report("100,000 points: speed-up on SciPy's neighbors=50", peer_seconds / seconds, at_least=1)
    report("  RMSE over SciPy's", rmse(ours, truth) / rmse(peer, truth), at_most=1)
    report("  largest residual", np.abs(model.predict(X) - y).max() / y.std(), at_most=1e-6)
    setup = "import numpy as np, basisfit\nX = np.random.default_rng(0).random((100_000, 2))"
    work = "basisfit.RBFRegressor(noise_std=0).fit(X, np.sin(5 * X).prod(axis=1)).predict(X)"
    report("  MB", peak_megabytes(setup, work), at_most=2000)


def gradients():
    rng = np.random.default_rng(0)
    X = rng.random((100_000, 4))
    y = np.sin(3 * X).prod(axis=1) + 0.1 * rng.standard_normal(len(X))
    bases = {
        "polynomial": b.PolynomialBasis(4),
        "gaussian": b.RadialBasis(200),
        "matern12": b.RadialBasis(200, kernel="matern12"),
        "cubic": b.RadialBasis(200, kernel="cubic"),
        "normalized": b.RadialBasis(200, normalize=True),
        "local covariances": b.GaussianBasis(200, covariance="local"),
        "projection": b.ProjectionBasis(n_centers=200),
        "sigmoid": b.SigmoidBasis(),
        "periodic": b.PeriodicBasis(1),
        "product": b.RadialBasis(10, columns=0) * b.RadialBasis(10, columns=1),
    }
    models = {name: BasisRegressor(basis) for name, basis in bases.items()}
    models["RBFRegressor"] = RBFRegressor(layers=("global", "trained", "local"))
    for name, model in models.items():
        model.fit(X[:5000], y[:5000])
        calls = (model.predict_gradient, model.predict)
        slopes, values = (best_time(lambda call=call: call(X), 2) for call in calls)
        report(f"{name}: gradient over prediction", slopes / values, at_most=3)


if __name__ == "__main__":
    main(__doc__, co2, additive, bam, volcano, scattered, gradients)
