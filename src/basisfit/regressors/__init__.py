"""The regressors, which choose a basis and fit its weights."""
