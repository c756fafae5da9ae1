"""
A calibration with known errors
===============================

Each reading of a simulated sensor comes with its own standard error σ. Weights 1/σ² with
``noise_std=1`` say that those errors are known, so the coefficients' errors follow from them and
not from the scatter.
"""

import matplotlib.pyplot as plt
import numpy as np

from basisfit import BasisRegressor
from basisfit.basis import PolynomialBasis
from basisfit.plot import plot_fit

rng = np.random.default_rng(1)
load = np.linspace(0, 100, 11)
sigma = 0.3 + 0.02 * load
reading = 2 + 0.8 * load - 0.004 * load**2 + rng.normal(0, sigma)

X = load[:, None]
model = BasisRegressor(PolynomialBasis(2), alpha=0, noise_std=1)
model.fit(X, reading, sample_weight=sigma**-2)

print(f"{'1':5} {model.intercept_:8.4f} ± {model.intercept_std_:.4f}")
names = model.basis_.get_feature_names_out(["load"])
for name, value, error in zip(names, model.coef_, model.coef_std_, strict=True):
    print(f"{name:6} {value:7.4f} ± {error:.4f}")
chi_square = np.sum(((reading - model.predict(X)) / sigma) ** 2)
print(f"chi-square {chi_square:.1f} on {len(X) - model.effective_dof_:.0f} degrees of freedom")

ax = plot_fit(model, X, kind="mean", level=0.95)
ax.errorbar(load, reading, sigma, fmt="k.")
ax.set(xlabel="load (kg)", ylabel="reading (mV)")
plt.show()
