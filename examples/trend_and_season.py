"""
A trend plus a season
=====================

Simulated daily sales are the sum of a slow trend, a yearly cycle and an effect of the weather.
Each term reads its own column and gets its own penalty.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from basisfit import BasisRegressor
from basisfit.basis import CategoricalBasis, PeriodicBasis, RadialBasis
from basisfit.plot import plot_fit, plot_terms

rng = np.random.default_rng(0)
X = pd.DataFrame({"day": pd.date_range("2019-01-01", "2023-12-31", freq="2D")})
X["weather"] = rng.choice(["cloud", "rain", "sun"], len(X))
years = (X["day"] - X["day"][0]).dt.days / 365.25
season = -6 * np.cos(2 * np.pi * years) + 3 * np.sin(4 * np.pi * years)
lift = X["weather"].map({"cloud": 0, "rain": -2, "sun": 3})
sales = (50 + 25 * np.tanh(years / 2) + season + lift + rng.normal(0, 3, len(X))).rename("sales")

basis = (
    RadialBasis(8, kernel="cubic", columns="day", name="trend")
    + PeriodicBasis(pd.Timedelta(days=365.25), columns="day", name="season")
    + CategoricalBasis("weather", name="weather")
)
model = BasisRegressor(basis).fit(X, sales)
print(model.summary())

figure = plt.figure(figsize=(10, 6), layout="constrained")
axes = figure.subplot_mosaic([["fit"] * 3, model.term_names_])
plot_fit(model, X, sales, level=None, ax=axes["fit"])
plot_terms(model, X, ax=[axes[name] for name in model.term_names_])
plt.show()
