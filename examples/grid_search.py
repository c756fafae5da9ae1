"""
Tuning centers and scales
=========================

A basis is an ordinary scikit-learn parameter, so ``GridSearchCV`` can tune it. The task is to
fill in the four middle pixels of a handwritten digit from the other sixty. The four outputs share
one basis, and each fit chooses their penalties by itself.

This script needs no extras.
"""

import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import GridSearchCV, train_test_split

from basisfit import BasisRegressor
from basisfit.basis import RadialBasis

pixels, middle = load_digits().data, [27, 28, 35, 36]
X, y = np.delete(pixels, middle, axis=1), pixels[:, middle]
X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)

# All pixels are in one unit, so one length serves them all.
grid = {"basis__n_centers": [50, 200, 500], "basis__scale": [15, 30, 60]}
search = GridSearchCV(BasisRegressor(RadialBasis()), grid, cv=3).fit(X_train, y_train)

print("centers  scale  cross-validated R2")
results = search.cv_results_
for params, score in zip(results["params"], results["mean_test_score"], strict=True):
    print(f"{params['basis__n_centers']:7}  {params['basis__scale']:5}  {score:18.3f}")

line = BasisRegressor().fit(X_train, y_train)
lower, upper = search.best_estimator_.predict_interval(X_test, level=0.9)
print(f"\nbest: {search.best_params_}")
print(f"held-out R2, linear model: {line.score(X_test, y_test):.3f}")
print(f"held-out R2, radial basis: {search.score(X_test, y_test):.3f}")
print(
    f"held-out pixels inside the 90% interval: {np.mean((lower < y_test) & (y_test < upper)):.0%}"
)
