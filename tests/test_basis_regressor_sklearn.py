"""The estimators among scikit-learn's tools, frames and stores."""

import pickle

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
import skops.io
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score, cross_validate
from sklearn.pipeline import FeatureUnion, make_pipeline
from sklearn.preprocessing import SplineTransformer, StandardScaler
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
)
from sklearn_checks import parametrize_with_checks

from basisfit import BasisRegressor, _estimator
from basisfit.basis import PolynomialBasis, RadialBasis, SigmoidBasis
from basisfit.linear import LeastSquares, RidgeRegression

DEFAULTS = [LeastSquares(), RidgeRegression(), BasisRegressor()]
MODELS = {
    "least squares": LeastSquares(),
    "loo": RidgeRegression("loo"),
    "polynomial": BasisRegressor(PolynomialBasis(3)),
    "radial": BasisRegressor(RadialBasis(20)),
    "kriging": BasisRegressor(RadialBasis(centers="data")),
    "interpolant": BasisRegressor(RadialBasis(centers="data", kernel="cubic"), noise_std=0),
    "sum": BasisRegressor(RadialBasis(8, columns=0) + PolynomialBasis(2, columns=1)),
    "foreign": BasisRegressor(StandardScaler()),
}
each_model = pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
rng = np.random.default_rng(0)
X, WEIGHTS = rng.random((90, 2)), rng.uniform(0.1, 5, 90)
y = np.sin(6 * X[:, 0]) + X[:, 1] + 0.1 * rng.normal(size=90)


@parametrize_with_checks([*DEFAULTS, BasisRegressor(RadialBasis())])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("model", DEFAULTS, ids=repr)
def test_column_name_checks(model):
    check_dataframe_column_names_consistency(type(model).__name__, model)


def test_joined_transformers_equal_a_sum():
    a, b = RadialBasis(6), PolynomialBasis(2)
    parts = clone(a).set_params(columns=0), clone(b).set_params(columns=1)
    expected = BasisRegressor(sum(parts), alpha=0.1, penalty="identity").fit(X, y).predict(X)
    for joined in (
        ColumnTransformer([("a", a, [0]), ("b", b, [1])]),
        FeatureUnion(list(zip("ab", parts, strict=True))),
    ):
        pipeline = make_pipeline(joined, RidgeRegression(0.1))
        for model in pipeline, BasisRegressor(joined, alpha=0.1, penalty="identity"):
            assert_allclose(model.fit(X, y).predict(X), expected, atol=1e-10)  # Rounding.


def test_a_pipeline_passes_return_std():
    inner = BasisRegressor(RadialBasis(12))
    found = make_pipeline(StandardScaler(), clone(inner)).fit(X, y).predict(X, return_std=True)
    # A chosen alpha is repeatable to about the root of the loss's precision.
    assert_allclose(found, inner.fit(X, y).predict(X, return_std=True), atol=1e-6)


def test_transformed_target():
    inner = BasisRegressor(RadialBasis(12))
    outer = TransformedTargetRegressor(inner, func=np.log, inverse_func=np.exp).fit(X, np.exp(y))
    assert_allclose(np.log(outer.predict(X)), inner.fit(X, y).predict(X), atol=1e-6)


def test_grid_search_in_two_processes():
    grid = [
        {"basis": [None, SigmoidBasis(2), SplineTransformer(n_knots=2, degree=1)]},
        {"basis__n_centers": [2, 25], "basis__scale_factor": [0.05, 1]},
    ]
    search = GridSearchCV(BasisRegressor(RadialBasis()), grid, cv=3, n_jobs=2).fit(X, y)
    assert search.best_params_ == {"basis__n_centers": 25, "basis__scale_factor": 1}
    alone = cross_val_score(BasisRegressor(RadialBasis(25)), X, y, cv=3).mean()
    assert_allclose(search.best_score_, alone)


@pytest.mark.parametrize("model", DEFAULTS, ids=repr)
def test_weights_are_routed(model):
    with sklearn.config_context(enable_metadata_routing=True):
        asking = clone(model).set_fit_request(sample_weight=True)
        asking.set_score_request(sample_weight=False).set_partial_fit_request(sample_weight=True)
        params = {"sample_weight": WEIGHTS}
        fitted = cross_validate(asking, X, y, params=params, cv=2, return_estimator=True)
    rows = next(KFold(2).split(X))[0]
    expected = clone(model).fit(X[rows], y[rows], WEIGHTS[rows]).coef_
    assert_array_equal(fitted["estimator"][0].coef_, expected)


@each_model
@pytest.mark.parametrize("library", [pd, pl], ids=["pandas", "polars"])
def test_frames_equal_arrays(model, library):
    frame = library.DataFrame({"a": X[:, 0], "b": X[:, 1]})
    expected = clone(model).fit(X, y, WEIGHTS).predict(X)
    fitted = clone(model).fit(frame, library.Series(y), library.Series(WEIGHTS))
    assert list(fitted.feature_names_in_) == ["a", "b"]
    assert_allclose(fitted.predict(frame), expected, atol=1e-6)
    fitted.fit(frame, library.DataFrame({"y": y}), WEIGHTS)
    assert_allclose(fitted.predict(frame), expected[:, None], atol=1e-6)


@each_model
@pytest.mark.parametrize("store", ["pickle", "joblib", "skops"])
def test_a_stored_model_predicts_and_learns_the_same(model, store, tmp_path):
    model, path = clone(model).fit(X, y), tmp_path / "model"
    expected = *model.predict(X, return_std=True), model.coef_std_
    if store == "pickle":
        loaded = pickle.loads(pickle.dumps(model))
    elif store == "joblib":
        joblib.dump(model, path)
        loaded = joblib.load(path, mmap_mode="r")
    else:
        skops.io.dump(model, path)
        types = skops.io.get_untrusted_types(file=path)
        loaded = skops.io.load(path, trusted=[t for t in types if t.startswith("basisfit.")])
    found = *loaded.predict(X, return_std=True), loaded.coef_std_
    assert_allclose(np.concatenate(found), np.concatenate(expected), atol=1e-7)
    if model.get_params().get("alpha") != "loo":
        assert_allclose(*(m.partial_fit(X[:9], -y[:9]).predict(X) for m in (loaded, model)))


@each_model
def test_using_a_model_adds_nothing_to_its_pickle(model):
    model = clone(model).fit(X, y)
    before = len(pickle.dumps(model))
    model.predict(X, return_std=True)
    assert model.coef_.shape == model.coef_std_.shape
    assert len(pickle.dumps(model)) <= before + 20  # Equal strings may be stored twice.


def test_a_pickle_does_not_hold_the_rows():
    X = np.random.default_rng(0).random((20_000, 2))
    assert len(pickle.dumps(BasisRegressor(RadialBasis(20)).fit(X, X[:, 0]))) < X.nbytes / 10


def test_a_newer_format_is_refused(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(_estimator, "FORMAT", _estimator.FORMAT + 1)
        stored = pickle.dumps(LeastSquares().fit(X, y))
    with pytest.raises(ValueError, match="Upgrade basisfit"):
        pickle.loads(stored)


def test_fits_repeat_and_leave_the_global_random_state_alone():
    state = pickle.dumps(np.random.get_state())  # noqa: NPY002
    a, b = (BasisRegressor(RadialBasis(10)).fit(X, y).sample_y(X) for _ in range(2))
    assert_array_equal(a, b)
    assert pickle.dumps(np.random.get_state()) == state  # noqa: NPY002
