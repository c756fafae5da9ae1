"""Dask collections against the same rows in memory."""

import os
from pathlib import Path

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator

from basisfit import BasisRegressor
from basisfit._inputs import dask as dask_input
from basisfit.basis import CategoricalBasis, PolynomialBasis, RadialBasis
from basisfit.linear import LeastSquares, RidgeRegression

CHUNKS = (0, 300, 1, 0, 649, 50)
# The promised agreement, for y of about 1.
TOL = {"rtol": 0, "atol": 1e-8}
rng = np.random.default_rng(0)
X, WEIGHTS = np.sort(rng.random((1000, 2)), axis=0), rng.integers(3, size=1000) * 1.0
X[:, 1] = rng.random(1000)
y = np.sin(5 * X[:, 0]) + X[:, 1] + 0.1 * rng.normal(size=1000)
FRAME = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "y": y, "w": WEIGHTS})
LAZY = da.from_array(X, (CHUNKS, 1))


@pytest.fixture(autouse=True)
def _without_a_cluster():
    with dask.config.set(scheduler="synchronous"):
        yield


@pytest.fixture(scope="module")
def client():
    # Without a dashboard, the scheduler still serves HTTP, and by default on every interface.
    options = {"host": "127.0.0.1", "scheduler_kwargs": {"dashboard": False}}
    with (
        LocalCluster(
            n_workers=2, threads_per_worker=1, dashboard_address="127.0.0.1:0", **options
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


def test_parquet_on_a_cluster(client, tmp_path):
    edges = np.cumsum(CHUNKS)
    for i, (start, stop) in enumerate(zip(edges - CHUNKS, edges, strict=True)):
        FRAME[start:stop].to_parquet(tmp_path / f"part{i}.parquet", index=False)
    model = BasisRegressor(RadialBasis(20))
    expected = clone(model).fit(FRAME[["a", "b"]], y, WEIGHTS).predict(FRAME[["a", "b"]], True)
    with dask.config.set(scheduler=client):
        frame = dd.read_parquet(tmp_path)
        model.fit(frame[["a", "b"]], frame["y"], frame["w"])
        assert_allclose(dask.compute(*model.predict(frame[["a", "b"]], True)), expected, **TOL)


def test_a_worker_dies_during_the_fit(client, tmp_path):
    parent, marks = os.getpid(), str(tmp_path)

    def load(block):
        """End the worker on the second reading of one block, which is for the summary."""
        if len(block) == 649 and os.getpid() != parent:
            count = len(os.listdir(marks))
            Path(marks, str(count)).write_text(str(os.getpid()))
            if count == 1:
                os._exit(1)
        return block

    fragile = da.from_array(X, (CHUNKS, 2)).map_blocks(load, meta=X[:0])
    with dask.config.set(scheduler=client):
        model = RidgeRegression().fit(fragile, y)
    assert (tmp_path / "1").read_text() != (tmp_path / "2").read_text()
    assert_allclose(model.predict(X), RidgeRegression().fit(X, y).predict(X), **TOL)


@pytest.mark.parametrize(
    "model",
    [
        LeastSquares(),
        RidgeRegression("loo"),
        BasisRegressor(PolynomialBasis(6), alpha=0),
        BasisRegressor(RadialBasis(20, kernel="cubic")),
        BasisRegressor(RadialBasis(8, columns=0) + PolynomialBasis(2, columns=1)),
    ],
    ids=["least squares", "loo", "polynomial", "cubic", "sum"],
)
def test_arrays_with_empty_and_uneven_chunks(model):
    Y = np.column_stack([y, X[:, 0] - y])
    lazy = clone(model).fit(LAZY, da.from_array(Y, (170, 1)), WEIGHTS)
    expected = clone(model).fit(X, Y, WEIGHTS).predict(X, return_std=True)
    assert_allclose(lazy.predict(X, return_std=True), expected, **TOL)


def test_the_basis_comes_from_a_bounded_sample_of_all_partitions(monkeypatch):
    monkeypatch.setattr(dask_input, "SAMPLE_ROWS", 1000)
    X = np.sort(np.random.default_rng(0).random((20_000, 1)), axis=0)
    lazy, y = da.from_array(X, 1500), np.sin(9 * X[:, 0]) + np.sin(1e6 * X[:, 0])
    sample = dask_input.read_dask(lazy, y, None)[0]
    assert len(sample) <= 1002
    assert (sample.min(), sample.max()) == (X.min(), X.max())
    assert abs(np.median(sample) - 0.5) < 0.05  # Three standard errors.
    model = BasisRegressor(RadialBasis(15)).fit(lazy, y)
    whole = BasisRegressor(FrozenEstimator(model.basis_)).fit(X, y)
    assert_allclose(model.predict(X), whole.predict(X), **TOL)


def test_a_rare_label_is_in_the_sample(monkeypatch):
    monkeypatch.setattr(dask_input, "SAMPLE_ROWS", 1000)
    frame = pd.DataFrame({"kind": ["common"] * 20_000, "y": np.sin(np.arange(20_000))})
    frame.loc[12_345] = "rare", 50.0
    lazy = dd.from_pandas(frame, npartitions=3)
    model = BasisRegressor(CategoricalBasis(), alpha=0).fit(lazy[["kind"]], lazy["y"])
    assert_allclose(model.predict(frame.loc[[12_345], ["kind"]]), 50)


def test_results_are_lazy_and_keep_their_model():
    model, reads = BasisRegressor(RadialBasis(10)).fit(X, y), []
    watched = LAZY.map_blocks(lambda block: reads.append(1) or block, meta=X[:0])
    methods = "predict", "predict_interval", "predict_gradient", "predict_terms"
    lazy, expected = ([getattr(model, name)(a) for name in methods] for a in (watched, X))
    assert not reads
    assert lazy[0].shape == (1000,)
    model.fit(X, -y)
    for found, values in zip(dask.compute(*lazy), expected, strict=True):
        assert_allclose(found, values, **TOL)


def test_lazy_float32():
    lazy = LeastSquares().fit(X, y).predict(LAZY.astype(np.float32))
    assert lazy.dtype == lazy.compute().dtype == np.float32


def test_frames_with_other_kinds_of_y():
    frame, expected = dd.from_pandas(FRAME, npartitions=3), LeastSquares().fit(X, y).coef_
    lazy = frame["y"].values, frame[["y"]], frame["y"].repartition(npartitions=2)
    for targets in y, FRAME["y"], da.from_array(y, 99), *lazy:
        assert_allclose(LeastSquares().fit(frame[["a", "b"]], targets).coef_.ravel(), expected)
    assert_allclose(LeastSquares().fit(frame[["a", "b"]].values, frame["y"]).coef_, expected)
    assert_allclose(LeastSquares().fit(frame[["a", "b"]].values, y).coef_, expected)
    assert_allclose(LeastSquares().fit(LAZY, frame["y"], 2.0).coef_, expected)
    assert_allclose(LeastSquares().fit(X, frame["y"]).coef_, expected)


def test_a_collection_continues_a_stream():
    model = RidgeRegression().partial_fit(X[:300], y[:300]).partial_fit(LAZY[300:], y[300:])
    assert_allclose(model.predict(X), RidgeRegression().fit(X, y).predict(X), **TOL)


def test_bad_collections_are_refused():
    frame = dd.from_pandas(FRAME, npartitions=3)
    model = LeastSquares().fit(frame[["a", "b"]], frame["y"])
    for inputs, message in [
        ((LAZY, y[1:]), "1000 rows.*999"),
        ((LAZY[:, 0], y), r"2-D.*\(1000,\)"),
        ((frame["a"], y), "2-D"),
        ((LAZY, y, 0 * y), "weight"),
        ((LAZY, np.where(y > 1, np.nan, y)), "y contains"),
        ((frame[["a"]], dd.from_pandas(FRAME["y"][1:], npartitions=2)), "1000 rows.*999"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.fit(*inputs)
    with pytest.raises(ValueError, match="same order"):
        model.predict(frame[["b", "a"]])
    model.fit(X, y)
    for bad, message in (LAZY[:, :1], "expecting 2"), (LAZY[:, 0], "2-D"):
        with pytest.raises(ValueError, match=message):
            model.predict(bad)
