"""Stored models open, whole, in every later release.

Running this file writes the fixture of the current format, which is then never written again.
"""

import gzip
import io
import pickle
from pathlib import Path

import joblib
import numpy as np
import pytest
import skops.io
from numpy.testing import assert_allclose

from basisfit import BasisRegressor, RBFNetworkRegressor, RBFRegressor, _estimator
from basisfit import basis as b
from basisfit.learn import _dense, _layers
from basisfit.linear import LeastSquares, RidgeRegression

FOLDER = Path(__file__).parent / "data" / "stored"
rng = np.random.default_rng(0)
X = np.column_stack([rng.random((60, 2)), rng.integers(3, size=60)])
y = np.sin(5 * X[:, 0]) + X[:, 1] * X[:, 2] + 0.05 * rng.normal(size=60)
LABELLED = [[a if i % 7 else np.nan, c, "xyz"[int(level)]] for i, (a, c, level) in enumerate(X)]


def fitted_models():
    """Return a model, and its rows, for every kind of fitted state."""
    terms = (
        b.PolynomialBasis(2, columns=1) * b.CategoricalBasis(2)
        + b.RadialBasis(6, kernel="cubic", columns=0)
        + b.GaussianBasis(4, covariance="local", columns=[0, 1])
        + b.SigmoidBasis(3, columns=1)
        + b.PeriodicBasis(2, columns=0)
    )
    models = {
        "least squares": LeastSquares().fit(X, y),
        "wide ridge": RidgeRegression().fit(X[:2], y[:2]),
        "terms": BasisRegressor(terms, alpha="loo").fit(X, y),
        "stream": RBFRegressor(8).partial_fit(X[:40], y[:40]).partial_fit(X[40:], y[40:]),
        "interpolant": RBFRegressor(kernel="thin_plate_spline", noise_std=0).fit(X, y),
        "network": RBFNetworkRegressor(3, units="projection", max_iter=20).fit(X, y),
    }
    models = {name: (model, X) for name, model in models.items()}
    models["frame"] = RBFRegressor().fit(LABELLED, y), LABELLED
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_layers, "MAX_EXACT_SITES", 10)
        patch.setattr(_layers, "N_CENTERS", 12)
        patch.setattr(_dense, "N_UNITS", 8)
        models["layers"] = RBFRegressor(layers=("global", "trained", "local")).fit(X, y), X
    return models


def answers(model, rows):
    found = [*model.predict(rows, return_std=True), *model.predict_interval(rows)]
    found += [model.coef_, model.intercept_, model.alpha_, model.noise_std_, model.effective_dof_]
    if hasattr(model, "basis_"):
        found += [
            model.basis_.transform(rows),
            model.predict_gradient(rows),
            model.predict_terms(rows),
        ]
    return np.concatenate([np.ravel(values) for values in found])


def through_joblib(model):
    joblib.dump(model, buffer := io.BytesIO())
    return joblib.load(io.BytesIO(buffer.getvalue()))


def through_skops(model):
    stored = skops.io.dumps(model)
    unknown = skops.io.get_untrusted_types(data=stored)
    assert all(name.startswith(("basisfit.", "numpy.")) for name in unknown), unknown
    return skops.io.loads(stored, trusted=unknown)


def test_round_trips():
    for name, (model, rows) in fitted_models().items():
        expected = answers(model, rows)
        for trip in (lambda m: pickle.loads(pickle.dumps(m)), through_joblib, through_skops):
            assert_allclose(answers(trip(model), rows), expected, atol=1e-9, err_msg=name)


@pytest.mark.parametrize("version", range(1, _estimator.FORMAT + 1))
def test_every_format_opens(version):
    stored = pickle.loads(gzip.decompress((FOLDER / f"format{version}.pickle.gz").read_bytes()))
    assert len(stored) >= 8
    for name, (model, rows, expected) in stored.items():
        # Another BLAS may round otherwise, and a band at a row is the root of such rounding.
        assert_allclose(answers(model, rows), expected, rtol=1e-6, atol=1e-5, err_msg=name)
    model = stored["stream"][0]
    assert model.partial_fit(X, y + 1).predict(X).mean() == pytest.approx(y.mean() + 0.5)


def test_a_newer_format_is_refused(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(_estimator, "FORMAT", _estimator.FORMAT + 1)
        stored = pickle.dumps(LeastSquares().fit(X, y))
    with pytest.raises(ValueError, match="Upgrade basisfit"):
        pickle.loads(stored)


if __name__ == "__main__":
    fixture = {name: (*pair, answers(*pair)) for name, pair in fitted_models().items()}
    with open(FOLDER / f"format{_estimator.FORMAT}.pickle.gz", "xb") as file:
        file.write(gzip.compress(pickle.dumps(fixture), mtime=0))
