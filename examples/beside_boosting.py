"""
RBFRegressor beside boosting
============================

Both models run with their defaults on a smooth function of five features, with five more that
are irrelevant. Trees approach it in steps. ``RBFRegressor`` is smooth, has error bars, and its
learned scales tell which features matter.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import make_friedman1
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.metrics import root_mean_squared_error
from sklearn.model_selection import train_test_split

from basisfit import RBFRegressor
from basisfit.plot import plot_fit

X, y = make_friedman1(1000, noise=1.0, random_state=0)
X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.5, random_state=0)

rbf = RBFRegressor().fit(X_train, y_train)
trees = HistGradientBoostingRegressor(random_state=0).fit(X_train, y_train)
for model in rbf, trees:
    error = root_mean_squared_error(y_test, model.predict(X_test))
    print(f"{type(model).__name__}: held-out RMSE {error:.2f} (the noise is 1)")

_, (left, right) = plt.subplots(1, 2, figsize=(10, 3.8), layout="constrained")
plot_fit(rbf, X_train, columns=2, kind="mean", ax=left)
rows = np.tile(np.median(X_train, axis=0), (300, 1))
rows[:, 2] = np.linspace(0, 1, 300)
left.plot(rows[:, 2], trees.predict(rows))
left.legend(left.lines, ["RBFRegressor", "boosting"], title="other features at their medians")

relevance = rbf.summary().relevance
right.bar(list(relevance), list(relevance.values()))
right.set_ylabel("relevance")
plt.show()
