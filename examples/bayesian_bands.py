"""
Bands that narrow as rows arrive
================================

With the centers, the prior and the noise all stated, even one row can be fitted. ``partial_fit``
adds more, and the band around the function closes in where they fall. The thin curves are draws
from the posterior.
"""

import matplotlib.pyplot as plt
import numpy as np

from basisfit import BasisRegressor
from basisfit.basis import GaussianBasis
from basisfit.plot import plot_fit

rng = np.random.default_rng(0)
X, grid = rng.uniform(0, 1, (30, 1)), np.linspace(0, 1, 200)[:, None]
y = np.sin(2 * np.pi * X[:, 0]) + rng.normal(0, 0.2, len(X))

basis = GaussianBasis(centers=np.linspace(0, 1, 9), scale=0.15)
model = BasisRegressor(basis, alpha=0.04, noise_std=0.2, fit_intercept=False)

_, axes = plt.subplots(2, 2, figsize=(9, 5.5), sharex=True, sharey=True, layout="constrained")
for ax, start, stop in zip(axes.flat, [0, 1, 2, 5], [1, 2, 5, 30], strict=True):
    model.partial_fit(X[start:stop], y[start:stop])
    plot_fit(model, grid, kind="mean", ax=ax).set_title(f"n = {stop}")
    ax.plot(grid, model.sample_y(grid, 4), color="C1", linewidth=0.6)
    ax.plot(X[:stop], y[:stop], "k.")
plt.show()
