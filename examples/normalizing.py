"""
Holes, and how normalizing fills them
=====================================

Between narrow units no function is active, so a plain model falls back to its intercept. Dividing
each unit by the sum of all shares the whole line out among the centers.
"""

import matplotlib.pyplot as plt
import numpy as np

from basisfit import BasisRegressor
from basisfit.basis import RadialBasis
from basisfit.plot import plot_basis, plot_fit

rng = np.random.default_rng(0)
centers = np.array([0, 1, 2, 6, 7, 8])
X = rng.normal(np.repeat(centers, 12), 0.3)[:, None]
y = (X[:, 0] - 4) ** 2 / -8 + 3 + rng.normal(0, 0.1, len(X))

_, axes = plt.subplots(2, 2, figsize=(9, 5.5), sharex=True, sharey="row", layout="constrained")
for (top, bottom), normalize in zip(axes.T, [False, True], strict=True):
    basis = RadialBasis(centers=centers, scale=0.5, normalize=normalize)
    plot_basis(basis, X, ax=top).set_title(f"normalize={normalize}")
    plot_fit(BasisRegressor(basis).fit(X, y), X, y, ax=bottom)
plt.show()
