"""RBFRegressor: what it learns, what it keeps, and what can be read from it."""

import pickle
from functools import cache

import array_api_strict as xp
import dask.array as da
import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy.interpolate import RBFInterpolator
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.datasets import make_friedman1
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Ridge, RidgeCV

from basisfit import BasisRegressor, RBFRegressor
from basisfit._arrays import to_host
from basisfit.learn import _dense, _layers


def surface(X):
    return np.sin(2 * X[:, 0]) * X[:, 1] + 0.5 * X[:, 1]


def sample(n, d=2, noise=0.1, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-2, 2, (n, d))
    return X, surface(X) + noise * rng.normal(size=n)


def rmse(a, b):
    return np.sqrt(np.mean((a - b) ** 2))


@pytest.fixture
def small_limits(monkeypatch):
    """Make a thousand rows take the path of a million."""
    for name, value in {"MAX_EXACT_SITES": 300, "N_CENTERS": 150, "MIN_TRAINED_SITES": 300}.items():
        monkeypatch.setattr(_layers, name, value)
    monkeypatch.setattr(_dense, "MAX_RIVAL_ROWS", 300)
    monkeypatch.setattr(_dense, "BATCH_ROWS", 96)


@cache
def layered():
    """All three layers. More rows than a unit at every row is used for would only be slower."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_layers, "MAX_EXACT_SITES", 300)
        patch.setattr(_layers, "N_CENTERS", 100)
        X, y = sample(700, 3)
        return RBFRegressor(layers=("global", "trained", "local")).fit(
            X, y + np.sin(25 * X[:, 0]) / 5
        )


def test_beats_boosting_and_finds_the_features_that_matter():
    X, y = make_friedman1(400, n_features=22, noise=0.5, random_state=0)
    queries, truth = make_friedman1(1000, n_features=22, random_state=1)
    model, trees = RBFRegressor().fit(X, y), HistGradientBoostingRegressor().fit(X, y)
    assert rmse(model.predict(queries), truth) < 0.25 * rmse(trees.predict(queries), truth)
    relevance = model.summary().relevance
    assert set(sorted(relevance, key=relevance.get)[-5:]) == {"x0", "x1", "x2", "x3", "x4"}


def test_the_textbook_model_is_kept():
    X, y = sample(150)
    model = RBFRegressor(20, scale=0.5, kernel="gaussian", alpha=0.3, penalty="identity").fit(X, y)
    Phi = np.exp(-cdist(X, model.centers_, "sqeuclidean") / (2 * 0.5**2))
    assert Phi.shape == (150, 20)
    assert_allclose(model.predict(X), Ridge(0.3).fit(Phi, y).predict(Phi), atol=1e-10)


def test_equals_kernel_ridge():
    X, y = sample(80)
    model = RBFRegressor(
        centers="data", scale=0.7, alpha=0.1, penalty="kernel", fit_intercept=False
    )
    peer = KernelRidge(alpha=0.1, kernel="rbf", gamma=0.5 / 0.7**2).fit(X, y)
    assert_allclose(model.fit(X, y).predict(X + 0.1), peer.predict(X + 0.1), atol=1e-10)


@pytest.mark.parametrize("n", [120, 600])
@pytest.mark.parametrize(
    ("stated", "attribute"), [({"alpha": 0.05}, "alpha_"), ({"noise_std": 0.3}, "noise_std_")]
)
def test_stated_numbers_are_kept_among_layers(n, stated, attribute, small_limits):
    model = RBFRegressor(**stated).fit(*sample(n), np.full(n, 3.0))
    assert_allclose(getattr(model, attribute), *stated.values())


@pytest.mark.parametrize(
    "stated",
    [
        {"n_centers": 40},
        {"centers": "greedy"},
        {"centers": "grid", "n_centers": 64},
        {"kernel": "cubic"},
        {"kernel": "wendland", "n_centers": 50},
        {"kernel": "matern52"},
        {"normalize": True},
        {"degree": 2},
        {"layers": ("global",)},
        {"layers": ("trained",)},
        {"layers": ("local",)},
        {"alpha": "loo"},
    ],
    ids=str,
)
def test_what_is_left_is_learned(stated):
    (X, y), queries = sample(300), sample(300, seed=1)[0]
    model = RBFRegressor(**stated).fit(X, y)
    predicted, std = model.predict(queries, return_std=True)
    assert rmse(predicted, surface(queries)) < 0.1  # Under the noise; y's spread is 1.
    assert 0.08 < np.median(std) < 0.16
    expected = model.basis_.transform(queries) @ model.coef_ + model.intercept_
    assert_allclose(predicted, expected, atol=1e-6)


def test_greedy_selection_stops_at_the_true_units():
    X = np.linspace(0, 10, 201)[:, None]
    y = np.exp(-((X - [2, 5, 8]) ** 2) / (2 * 0.4**2)) @ [3, -2, 1]
    noise = 0.02 * np.random.default_rng(0).normal(size=201)
    model = RBFRegressor(centers="greedy", scale=0.4).fit(X, y + noise)
    assert_allclose(model.centers_[:3, 0], [2, 5, 8])
    assert len(model.centers_) <= 4
    assert len(RBFRegressor(7, centers="greedy").fit(X, y + noise).centers_) == 7


def test_layers_are_one_basis_with_linear_weights():
    model, X = layered(), sample(40, 3, seed=1)[0]
    assert model.term_names_ == ["global", "trained", "local"]
    predicted = model.predict(X)
    assert_allclose(
        model.basis_.transform(X) @ model.coef_ + model.intercept_, predicted, atol=1e-7
    )
    assert_allclose(model.predict_terms(X).sum(axis=1) + model.intercept_, predicted, atol=1e-7)
    assert len(model.basis_.get_feature_names_out()) == len(model.coef_)
    assert [term.name for term in model.summary().terms] == model.term_names_
    assert_allclose([model.predict(row[None])[0] for row in X], predicted, atol=1e-7)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), predicted)


@pytest.mark.parametrize("fit", [layered, lambda: RBFRegressor().fit(*sample(100, 3))])
def test_gradient_of_learned_models(fit):
    model, X = fit(), np.vstack([sample(30, 3, seed=1)[0], [[9, 0, -30]]])
    expected = [(model.predict(X + h) - model.predict(X - h)) / 2e-5 for h in 1e-5 * np.eye(3)]
    assert_allclose(model.predict_gradient(X), np.transpose(expected), rtol=1e-5, atol=1e-6)


def test_the_local_layer_is_continuous():
    t = np.linspace(-1, 1, 4001)[:, None]
    coarse, fine = (layered().predict_terms(t[::k] * [1, 0.6, 0.3])[:, 2] for k in (4, 1))
    # A jump would not shrink with the step.
    assert np.abs(np.diff(fine)).max() < 0.4 * np.abs(np.diff(coarse)).max()


def test_the_local_layer_is_added_for_short_range_structure(small_limits):
    (X, y), (queries, _) = sample(2500, noise=0.05), sample(500, seed=1)

    def ripples(X):
        return 0.3 * np.sin(14 * X[:, 0]) * np.sin(14 * X[:, 1])

    models = [RBFRegressor(layers=n).fit(X, y + ripples(X)) for n in ("auto", ("global",))]
    errors = [rmse(m.predict(queries), surface(queries) + ripples(queries)) for m in models]
    assert "local" in models[0].term_names_
    assert errors[0] < 0.5 * errors[1]


@pytest.mark.parametrize("n", [250, 2500])
@pytest.mark.parametrize("tails", ["normal", "heavy"])
def test_intervals_cover_and_widen(n, tails, small_limits):
    rng = np.random.default_rng(0)
    X = rng.uniform(-2, 2, (n + 3000, 3))
    noise = rng.normal(size=len(X)) if tails == "normal" else rng.standard_t(3, len(X))
    y = surface(X) + 0.2 * noise
    model = RBFRegressor().fit(X[:n], y[:n])
    lower, upper = model.predict_interval(X[n:])
    # The quantile rests on 250 to 375 held-out errors: 2.5 standard errors are 0.045.
    assert abs(np.mean((lower < y[n:]) & (y[n:] < upper)) - 0.9) < 0.045
    near, far = (model.predict(rows, return_std=True)[1] for rows in (X[:n], X[:9] + 100))
    assert far.min() > near.max()


@pytest.mark.parametrize("seed", [0, 3])
def test_intervals_cover_where_rounding_limits_the_fit(seed, monkeypatch):
    monkeypatch.setattr(_layers, "MAX_EXACT_SITES", 300)
    monkeypatch.setattr(_layers, "N_CENTERS", 400)
    X, n = np.random.default_rng(seed).normal(size=(7000, 2)), 2500
    y = np.sin(X[:, 0]) * np.cos(X[:, 1])
    model = RBFRegressor(kernel="gaussian", layers=("global",)).fit(X[:n], y[:n])
    lower, upper = model.predict_interval(X[n:])
    # The quantile rests on 375 held-out errors, with a standard error of 0.016.
    assert abs(np.mean((lower < y[n:]) & (y[n:] < upper)) - 0.9) < 0.07
    # Wide Gaussians in a plane have far fewer directions that float64 can see than units.
    assert model.effective_dof_ < 200


def test_a_blend_is_no_surer_at_its_own_rows_than_it_is_right():
    rng = np.random.default_rng(2)
    X = rng.uniform(-2, 2, (400, 4))
    y = np.sin(2 * X[:, 0]) * X[:, 1] + 0.5 * rng.normal(size=400)
    # Near copies make the global layer pass through the rows, and the trained one does not.
    X, y = np.vstack([X, X[:100] + 1e-5]), np.append(y, y[:100])
    model = RBFRegressor(layers=("global", "trained", "local")).fit(X, y)
    mean, std = model.predict(X, return_std=True)
    assert np.mean(((y - mean) / std) ** 2) < 1


def test_draws_have_the_stated_spread():
    model, X = layered(), sample(10, 3, seed=1)[0]
    draws, (lower, upper) = model.sample_y(X, 4000), model.predict_interval(X, 0.6827, "mean")
    assert_allclose(draws.std(axis=1), (upper - lower) / 2, rtol=0.06)  # 5 standard errors
    assert np.all(np.abs(draws.mean(axis=1) - model.predict(X)) < 0.1 * draws.std(axis=1))


@pytest.mark.parametrize("kernel", ["thin_plate_spline", "quintic", "multiquadric", "gaussian"])
@pytest.mark.parametrize("smoothing", [0, 0.5])
def test_equals_scipy(kernel, smoothing):
    (X, y), queries = sample(40), sample(20, seed=1)[0]
    epsilon = 2 / (np.sqrt(2) if kernel == "gaussian" else 1)
    stated = {"alpha": smoothing} if smoothing else {"noise_std": 0}
    model = RBFRegressor(kernel=kernel, scale=0.5, **stated).fit(X, y)
    peer = RBFInterpolator(X, y, kernel=kernel, epsilon=epsilon, smoothing=smoothing)
    assert_allclose(model.predict(queries), peer(queries), atol=1e-8)


@pytest.mark.parametrize("n", [100, 1500])
@pytest.mark.parametrize("noise", [0, 0.1])
def test_interpolates_at_any_size(n, noise, small_limits):
    (X, y), queries = sample(n, noise=noise), 0.9 * sample(200, seed=1)[0]
    twice = np.vstack([X, X[:5]]), np.concatenate([y[:5] + 1, y[5:], y[:5] - 1])
    model = RBFRegressor(noise_std=0).fit(*twice)
    (at_rows, narrow), (between, wide) = (model.predict(A, return_std=True) for A in (X, queries))
    assert_allclose(at_rows, y, atol=1e-6)
    assert narrow.max() < 1e-3  # The root of a variance that is only rounding.
    assert np.median(wide) >= 0.1 * noise
    assert rmse(between, surface(queries)) < 1e-3 + 2 * noise


def test_outputs_share_a_basis_whatever_their_units():
    (X, y), queries = sample(150), sample(100, seed=1)[0]
    second = 1e6 * (X[:, 0] ** 2 + 0.3 * np.random.default_rng(3).normal(size=150))
    model = RBFRegressor().fit(X, np.column_stack([y, second]))
    predicted = model.predict(queries)
    assert rmse(predicted[:, 0], surface(queries)) < 0.1
    assert rmse(predicted[:, 1], 1e6 * queries[:, 0] ** 2) < 0.3e6
    assert_allclose(model.noise_std_, [0.1, 0.3e6], rtol=0.25)
    assert model.alpha_.shape == (2,)


def test_many_more_features_than_rows():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 1000)) + rng.normal(size=(300, 8)) @ rng.normal(size=(8, 1000)) / 2
    y = X @ rng.normal(size=1000)
    models = RBFRegressor(), RidgeCV(np.logspace(-2, 6, 30))
    ours, peer = (rmse(m.fit(X[:100], y[:100]).predict(X[100:]), y[100:]) for m in models)
    assert ours < 1.05 * peer


def test_a_stream_equals_a_batch_on_the_same_basis():
    X, y = sample(900)
    model = RBFRegressor(30)
    for start in range(0, 900, 300):
        model.partial_fit(X[start : start + 300], y[start : start + 300])
    batch = BasisRegressor(model.basis_).fit(X, y)
    assert_allclose(model.predict(X), batch.predict(X), atol=1e-8)


def test_a_stream_continues_the_dense_layers_alone():
    model, (X, y) = pickle.loads(pickle.dumps(layered())), sample(3000, 3, seed=1)
    model.partial_fit(X, y + 1)
    assert model.term_names_ == ["global", "trained"]
    assert_allclose(np.mean(model.predict(X) - surface(X)), 3000 / 3700, atol=0.02)
    assert_allclose(
        model.basis_.transform(X[:9]) @ model.coef_ + model.intercept_, model.predict(X[:9])
    )


def test_a_stream_continues_several_outputs_under_a_stated_penalty(small_limits):
    X, y = sample(1000)
    Y = np.column_stack([y, 5 - y])
    model = RBFRegressor(layers=("global", "trained"), penalty="kernel").fit(X[:500], Y[:500])
    predicted = model.partial_fit(X[500:], Y[500:]).predict(X)
    assert rmse(predicted, np.column_stack([surface(X), 5 - surface(X)])) < 0.05


@pytest.mark.parametrize("n", [100, 600])
def test_many_outputs(n, small_limits):
    X, rng = sample(n)[0], np.random.default_rng(0)
    truth = np.column_stack([surface(X), X[:, 0] ** 2]) @ rng.normal(size=(2, 20))
    model = RBFRegressor().fit(X, truth + 0.1 * rng.normal(size=truth.shape))
    assert rmse(model.predict(X), truth) < 0.08
    assert_allclose(np.median(model.noise_std_), 0.1, rtol=0.2)


def test_a_default_stream_learns_and_refuses_to_wander():
    X, y = sample(1000)
    model = RBFRegressor().partial_fit(X[:150], y[:150])
    before = rmse(model.predict(X), surface(X))
    assert rmse(model.partial_fit(X[150:], y[150:]).predict(X), surface(X)) < 0.7 * before
    order = np.argsort(X[:, 0])
    model = RBFRegressor().partial_fit(X[order[:150]], y[order[:150]])
    with pytest.raises(ValueError, match="Fix the basis first"):
        model.partial_fit(X[order[150:300]], y[order[150:300]])


def test_dask_learns_on_a_sample_and_fits_on_all(small_limits, monkeypatch):
    monkeypatch.setattr("basisfit._inputs.dask.SAMPLE_ROWS", 1000)
    X, y = sample(6000)
    order = np.argsort(X[:, 0])
    rows = da.from_array(X[order], (900, 2))
    model = RBFRegressor().fit(rows, da.from_array(y[order], 900))
    assert model.summary().n_observations == 6000
    assert rmse(model.predict(rows).compute(), surface(X[order])) < 0.03


def test_rows_stay_on_their_device():
    X, y = sample(60, 3)
    device = xp.Device("device1")
    for model in (layered(), RBFRegressor(), RBFRegressor(10)):
        with sklearn.config_context(array_api_dispatch=True):
            rows = xp.asarray(X, device=device)
            if model is not layered():
                model.fit(rows, xp.asarray(y, device=device))
            found = model.predict(rows, return_std=True)
        assert {values.device for values in found} == {device}
        assert_allclose(list(map(to_host, found)), model.predict(X, return_std=True), atol=1e-6)


def test_progress_is_shown_only_on_request(capsys):
    RBFRegressor().fit(*sample(50))
    assert capsys.readouterr() == ("", "")
    RBFRegressor(verbose=True).fit(*sample(50))
    assert "global: 100%" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("stated", "message"),
    [
        ({"kernel": "rbf"}, "'gaussian'"),
        ({"centers": "kmedoids"}, "'greedy'"),
        ({"layers": "global"}, "tuple"),
        ({"layers": ("deep",)}, "'trained'"),
        ({"layers": ("local",), "n_centers": 5}, "n_centers gives one layer"),
        ({"scale": -1.0}, "> 0"),
        ({"scale": [1, 2, 3]}, r"shape \(2,\)"),
        ({"centers": np.zeros((4, 3))}, r"\(n_centers, 2\)"),
        ({"kernel": "cubic", "degree": 0}, "degree >= 1"),
        ({"kernel": "cubic", "normalize": True}, "grows"),
        ({"kernel": "tricube", "penalty": "kernel"}, "positive definite"),
        ({"noise_std": 0, "n_centers": 5}, "interpolates 50"),
    ],
    ids=str,
)
def test_a_refused_fit_leaves_the_model_as_it_was(stated, message):
    X, y = sample(50)
    model = RBFRegressor(8, scale=1).fit(X, y)
    before = model.predict(X)
    with pytest.raises(ValueError, match=message):
        model.set_params(**clone(RBFRegressor(**stated)).get_params()).fit(X, y + 1)
    assert_array_equal(model.predict(X), before)


def test_too_many_centers_are_refused_before_anything_is_learned(monkeypatch):
    monkeypatch.setattr("basisfit.learn._single.learn_lengths", None)
    with pytest.raises(ValueError, match="limit is 20,000"):
        RBFRegressor(centers="data").fit(*sample(30_000))


def test_draws_from_a_large_interpolant_fill_its_band(monkeypatch):
    monkeypatch.setattr("basisfit.learn._layers.MAX_EXACT_SITES", 100)
    monkeypatch.setattr("basisfit.learn._layers.N_CENTERS", 60)
    X, new = np.split(np.random.default_rng(0).random((420, 2)), [400])
    y = np.abs(X[:, 0] - 0.5) + np.sin(9 * X[:, 1])
    model = RBFRegressor(noise_std=0).fit(X, y)
    assert model.term_names_ == ["global", "local"]
    std = model.predict(new, return_std=True)[1]
    assert std.min() > 1e-5
    # 4,000 draws give a standard deviation to about 1.1%.
    np.testing.assert_allclose(model.sample_y(new, 4000).std(axis=1), std, rtol=0.05)
    np.testing.assert_allclose(model.sample_y(X[:5], 1)[:, 0], y[:5], atol=1e-5)
