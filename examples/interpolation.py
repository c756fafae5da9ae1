"""
Interpolation
=============

``noise_std=0`` makes the model pass through every row. Its band vanishes at the rows and grows
between them, and so shows where another measurement would teach the most.
"""

import matplotlib.pyplot as plt
import numpy as np

from basisfit import BasisRegressor
from basisfit.basis import RadialBasis
from basisfit.plot import plot_fit

rng = np.random.default_rng(0)
_, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")

X = np.array([[0], [0.7], [1.5], [2], [4.2], [5], [6.5], [7]])
y = np.sin(X[:, 0])
curve = BasisRegressor(RadialBasis(centers="data", kernel="matern52"), noise_std=0).fit(X, y)
plot_fit(curve, X, y, ax=left).set_title("Matérn 5/2")

X = rng.uniform(-2, 2, (80, 2))
y = X[:, 0] * np.exp(-np.sum(X**2, axis=1))
plate = RadialBasis(centers="data", kernel="thin_plate_spline")
surface = BasisRegressor(plate, noise_std=0).fit(X, y)
plot_fit(surface, X, ax=right).set_title("Thin-plate spline")
print(f"largest residual: {np.abs(surface.predict(X) - y).max():.0e}")
plt.show()
