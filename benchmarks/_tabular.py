"""The tabular sets, their splits and the peers that basisfit is compared with."""

import lightgbm
import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler


def load(path):
    table = np.loadtxt(path, delimiter=",", skiprows=1)
    return table[:, :-1], table[:, -1]


def splits(n):
    """Yield (train, test) rows: one split, or three where under 2,000 rows train."""
    n_train = int(0.8 * n)
    for seed in range(3 if n_train < 2000 else 1):
        order = np.random.default_rng(seed).permutation(n)
        yield order[:n_train], order[n_train:]


class EarlyStoppedLightGBM(RegressorMixin, BaseEstimator):
    """LightGBM with its number of trees chosen on the last 15% of the rows."""

    def fit(self, X, y):
        settings = {
            "learning_rate": 0.04,
            "subsample": 0.8,
            "subsample_freq": 1,
            "colsample_bytree": 0.8,
            "min_child_samples": 10,
            "random_state": 0,
            "verbose": -1,
        }
        cut = int(0.85 * len(y))
        search = lightgbm.LGBMRegressor(n_estimators=3000, **settings).fit(
            X[:cut],
            y[:cut],
            eval_X=X[cut:],
            eval_y=y[cut:],
            callbacks=[lightgbm.early_stopping(100, verbose=False)],
        )
        n_trees = max(1, int(1.1 * search.best_iteration_))
        self.model_ = lightgbm.LGBMRegressor(n_estimators=n_trees, **settings).fit(X, y)
        return self

    def predict(self, X):
        return self.model_.predict(X)


def boosting():
    return HistGradientBoostingRegressor(random_state=0)


def grid_search(n_features):
    search = GridSearchCV(
        make_pipeline(Nystroem(n_components=500, random_state=0), Ridge()),
        {
            "nystroem__gamma": np.array([0.1, 0.3, 1, 3]) / n_features,
            "ridge__alpha": [1e-5, 1e-3, 1e-1],
        },
        cv=5,
    )
    return TransformedTargetRegressor(
        make_pipeline(StandardScaler(), search), transformer=StandardScaler()
    )
