"""RBFRegressor on frames as people hand them to a tree model."""

from datetime import timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

from basisfit import RBFNetworkRegressor, RBFRegressor

EFFECTS = {"clay": 0.0, "sand": 2.0, "peat": -1.0}


def field(n=200, seed=0):
    rng = np.random.default_rng(seed)
    days, soil, depth = rng.integers(400, size=n), rng.choice(list(EFFECTS), n), rng.random(n)
    dates = pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D")
    frame = pd.DataFrame({"day": dates, "soil": soil, "depth": depth})
    truth = np.sin(days / 60) + frame.soil.map(EFFECTS).to_numpy(float) + depth
    return frame, truth + 0.05 * rng.normal(size=n), truth


def test_labels_and_dates_in_any_container():
    (frame, y, _), (queries, _, truth) = field(), field(seed=1)
    expected = RBFRegressor().fit(frame, y).predict(queries)
    assert np.std(expected - truth) < 0.05
    for convert in (
        lambda f: f.astype({"soil": "category"}),
        lambda f: f.astype({"soil": object, "day": "datetime64[s]"}),
        lambda f: f.assign(day=f.day.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")),
        lambda f: f.to_numpy().tolist(),
        pl.from_pandas,
    ):
        assert_allclose(RBFRegressor().fit(convert(frame), y).predict(convert(queries)), expected)


def test_an_unseen_label_gives_a_middling_prediction():
    frame, y, _ = field()
    model = RBFRegressor().fit(frame, y)
    low, new, high = (model.predict(frame.assign(soil=s)).mean() for s in ("peat", "loam", "sand"))
    assert low < new < high


def test_gaps_are_filled_from_the_rest_of_the_row():
    rng = np.random.default_rng(0)
    length = rng.uniform(1, 3, 600)
    X, y = np.column_stack([length**3, length + 0.01 * rng.normal(size=600)]), np.sin(3 * length)
    X[::5, 0] = X[1::5, 1] = np.nan
    model = RBFRegressor().fit(X[:400], y[:400])
    assert np.std(model.predict(X[400:]) - y[400:]) < 0.05
    gradient = model.predict_gradient(X[:10])
    assert np.all((gradient == 0) == np.isnan(X[:10]))


def test_a_gap_may_itself_tell_of_y():
    rng = np.random.default_rng(0)
    X, y = rng.random((200, 2)), 0.1 * rng.normal(size=200)
    X[::2, 0], y[::2] = np.nan, y[::2] + 3
    assert_allclose(RBFRegressor().fit(X, y).predict([[np.nan, 0.5], [0.5, 0.5]]), [3, 0], atol=0.1)


def test_gaps_that_were_not_seen_in_training():
    frame, y, _ = field()
    model = RBFRegressor().fit(frame, y)
    assert_allclose(
        model.predict(frame.assign(depth=np.nan)),
        model.predict(frame.assign(depth=frame.depth.mean())),
    )
    assert np.isfinite(model.predict(frame.assign(day=pd.NaT, soil=None))).all()


def test_a_label_for_each_row_does_not_leak_y():
    frame, y, _ = field()
    queries, _, truth = field(seed=1)
    model = RBFRegressor().fit(frame.assign(key=[f"a{i}" for i in range(200)]), y)
    assert np.std(model.predict(queries.assign(key="b")) - truth) < 0.1


@pytest.mark.parametrize(
    "model",
    [RBFRegressor(15), RBFRegressor(15, scale=timedelta(days=60)), RBFNetworkRegressor(4)],
    ids=repr,
)
def test_one_layer_on_dates(model):
    days = np.arange(400)
    frame, y = pd.DataFrame({"day": pd.date_range("2020", periods=400)}), np.sin(days / 60)
    assert_allclose(model.fit(frame, y).predict(frame.astype("datetime64[s]")), y, atol=0.02)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"depth": "1,5"}, "'depth'.*text"),
        ({"depth": ["n/a"] + [str(i / 7) for i in range(199)]}, "'depth'.*text"),
        ({"depth": np.inf}, "'depth'.*infinity"),
    ],
)
def test_refusals_name_the_column(change, message):
    frame, y, _ = field()
    with pytest.raises(ValueError, match=message):
        RBFRegressor().fit(frame.assign(**change), y)


def test_missing_y_is_refused():
    frame, y, _ = field()
    with pytest.raises(ValueError, match="y contains a missing value"):
        RBFRegressor().fit(frame, np.where(y > 2, np.nan, y))
