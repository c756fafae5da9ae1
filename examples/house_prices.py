"""
Prices that rise and level off
==============================

A straight line cannot follow these simulated house prices, and it takes its own misfit for noise.
The same linear fit on a few smooth steps can.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from basisfit import BasisRegressor
from basisfit.basis import SigmoidBasis
from basisfit.plot import plot_fit

rng = np.random.default_rng(0)
X = pd.DataFrame({"floor area (m²)": rng.uniform(30, 300, 120)})
area = X["floor area (m²)"]
price = 600 - 850 * np.exp(-area / 55) + rng.normal(0, 25, len(X))
price.name = "price (thousands)"

models = {"A line": BasisRegressor(), "Sigmoid basis": BasisRegressor(SigmoidBasis())}
_, axes = plt.subplots(1, 2, figsize=(8, 3), sharey=True, layout="constrained")
for ax, (title, model) in zip(axes, models.items(), strict=True):
    plot_fit(model.fit(X, price), X, price, ax=ax)
    ax.set_title(f"{title}: noise {model.noise_std_:.0f}")
plt.show()
