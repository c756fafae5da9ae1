"""Every basis is a scikit-learn transformer, by scikit-learn's own checks."""

import pytest
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks
from sklearn_checks import parametrize_with_checks

from basisfit.basis import (
    CategoricalBasis,
    GaussianBasis,
    PeriodicBasis,
    PolynomialBasis,
    ProjectionBasis,
    RadialBasis,
    SigmoidBasis,
    Term,
)

BASES = [
    PolynomialBasis(),
    RadialBasis(),
    GaussianBasis(),
    SigmoidBasis(),
    ProjectionBasis(),
    PeriodicBasis(3.0),
    CategoricalBasis(),
    Term(StandardScaler()),
    PolynomialBasis(1) + PeriodicBasis(3.0),
    PolynomialBasis(1) * RadialBasis(3),
]


@parametrize_with_checks(BASES)
def test_default_checks(estimator, check):
    check(estimator)


# Some of these fit on a frame and transform an array on purpose.
@pytest.mark.filterwarnings("ignore:X (does not have valid|has) feature names")
@pytest.mark.parametrize("basis", BASES, ids=lambda basis: type(basis).__name__)
@pytest.mark.parametrize(
    "check",
    [
        "check_set_output_transform",
        "check_set_output_transform_pandas",
        "check_set_output_transform_polars",
        "check_global_output_transform_pandas",
        "check_transformer_get_feature_names_out",
        "check_transformer_get_feature_names_out_pandas",
        "check_get_feature_names_out_error",
        "check_dataframe_column_names_consistency",
    ],
)
def test_checks_outside_the_default_suite(basis, check):
    getattr(estimator_checks, check)(type(basis).__name__, basis)
