"""
Networks, and projection units
==============================

``RBFNetworkRegressor`` moves its units to where they are needed. Three radial units suffice for
three peaks. For a ridge that runs obliquely through the features, projection units learn the
direction.
"""

import matplotlib.pyplot as plt
import numpy as np

from basisfit import RBFNetworkRegressor
from basisfit.plot import plot_fit

rng = np.random.default_rng(0)
_, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")

X = rng.uniform(0, 10, (300, 1))
centers, scales, heights = [2, 5, 7.5], [0.3, 1, 0.5], [3, 1.5, 2]
y = np.exp(-(((X - centers) / scales) ** 2) / 2) @ heights + rng.normal(0, 0.1, len(X))
peaks = RBFNetworkRegressor(3, scale_type="unit").fit(X, y)
print("centers:", peaks.centers_.ravel().round(2), "scales:", peaks.scale_.ravel().round(2))
plot_fit(peaks, X, y, ax=left).set_title("Three radial units")

X = rng.uniform(-2, 2, (500, 2))
y = np.sin(2 * X[:, 0] + X[:, 1]) + rng.normal(0, 0.1, len(X))
ridges = RBFNetworkRegressor(8, units="projection").fit(X, y)
plot_fit(ridges, X, ax=right).set_title("Eight projection units")
plt.show()
