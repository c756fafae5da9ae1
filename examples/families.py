"""
Three families
==============

Each polynomial spans the whole range, each Gaussian covers a neighborhood, and each sigmoid lifts
everything to its right. The top row shows the functions, and the bottom row their weighted sum.
"""

import matplotlib.pyplot as plt
import numpy as np

from basisfit import BasisRegressor
from basisfit.basis import GaussianBasis, PolynomialBasis, SigmoidBasis
from basisfit.plot import plot_basis, plot_fit

rng = np.random.default_rng(0)
X = rng.uniform(-1, 1, (60, 1))
y = np.sin(4 * X[:, 0]) + rng.normal(0, 0.2, len(X))

bases = [
    PolynomialBasis(7),
    GaussianBasis(7, centers="grid", scale=0.25),
    SigmoidBasis(7, scale=0.1),
]
_, axes = plt.subplots(2, 3, figsize=(10, 5.5), sharex=True, layout="constrained")
for (top, bottom), basis in zip(axes.T, bases, strict=True):
    plot_basis(basis, X, ax=top).set_title(type(basis).__name__)
    plot_fit(BasisRegressor(basis).fit(X, y), X, y, ax=bottom)
plt.show()
