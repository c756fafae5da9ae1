"""Bases: transformers from X to a design matrix Φ."""

from basisfit._design import Design
from basisfit._penalty import Penalty
from basisfit.basis._algebra import ProductBasis, SumBasis
from basisfit.basis._base import Basis
from basisfit.basis._categorical import CategoricalBasis
from basisfit.basis._gaussian import GaussianBasis
from basisfit.basis._periodic import PeriodicBasis
from basisfit.basis._polynomial import PolynomialBasis
from basisfit.basis._projection import ProjectionBasis
from basisfit.basis._radial import RadialBasis
from basisfit.basis._sigmoid import SigmoidBasis
from basisfit.basis._term import Term

__all__ = [
    "Basis",
    "CategoricalBasis",
    "Design",
    "GaussianBasis",
    "Penalty",
    "PeriodicBasis",
    "PolynomialBasis",
    "ProductBasis",
    "ProjectionBasis",
    "RadialBasis",
    "SigmoidBasis",
    "SumBasis",
    "Term",
]
