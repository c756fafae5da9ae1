"""scikit-learn's estimator checks, as a mark that works on every supported version."""

import pytest
from sklearn.utils import estimator_checks


def parametrize_with_checks(estimators):
    mark = estimator_checks.parametrize_with_checks(estimators)
    # scikit-learn 1.6 gives the cases as a generator, of which pytest warns.
    return pytest.mark.parametrize(mark.args[0], list(mark.args[1]), **mark.kwargs)
