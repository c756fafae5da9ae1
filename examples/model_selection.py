"""
Choosing the degree and the penalty
===================================

Without a penalty, training error falls with every degree added while the error on new rows turns
up again. With a penalty, a generous basis does no harm: the evidence picks an alpha near the least
leave-one-out error, and ``log_evidence_`` compares bases with no rows held out.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.metrics import root_mean_squared_error

from basisfit import BasisRegressor
from basisfit.basis import GaussianBasis, PolynomialBasis
from basisfit.plot import plot_path

rng = np.random.default_rng(0)
X, X_new = np.linspace(0, 1, 20)[:, None], rng.uniform(0, 1, (1000, 1))
y, y_new = (np.sin(2 * np.pi * x[:, 0]) + rng.normal(0, 0.3, len(x)) for x in (X, X_new))

_, (left, middle, right) = plt.subplots(1, 3, figsize=(11, 3.4), layout="constrained")

degrees = range(1, 16)
fits = [BasisRegressor(PolynomialBasis(degree), alpha=0).fit(X, y) for degree in degrees]
for label, rows, truth in [("training rows", X, y), ("new rows", X_new, y_new)]:
    errors = [root_mean_squared_error(truth, fit.predict(rows)) for fit in fits]
    left.plot(degrees, errors, "o-", label=label)
left.set(xlabel="degree", ylabel="RMSE", title="Least squares")
left.legend()

model = BasisRegressor(GaussianBasis(15, centers="grid", scale=0.15)).fit(X, y)
plot_path(model, X, y, ax=middle).set_title("15 Gaussians")

scales = np.geomspace(0.03, 1, 25)
fits = [BasisRegressor(GaussianBasis(15, centers="grid", scale=s)).fit(X, y) for s in scales]
right.semilogx(scales, [fit.log_evidence_ for fit in fits])
right.set(xlabel="scale", ylabel="log evidence", title="Their width")
plt.show()
