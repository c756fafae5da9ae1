"""Polynomials."""

from typing import Any

from basisfit._design import Design
from basisfit._inputs.batch import Batch
from basisfit._inputs.parameters import check_choice, check_flag, check_number
from basisfit._inputs.rows import extent
from basisfit._inputs.selection import Selection
from basisfit.basis._base import Basis
from basisfit.basis._monomials import RECURRENCES, Monomials


class PolynomialBasis(Basis):
    """Monomials of total degree 1 to ``degree``, in the order of ``PolynomialFeatures``.

    Raw powers lose digits, so a regressor fits and predicts with Legendre polynomials of the
    same span, and converts ``coef_`` back to these columns.

    Parameters
    ----------
    degree : int, default=3
        At most 200,000 columns may result.
    interactions : bool, default=True
        If False, leave out products of different features.
    family : {"power", "legendre", "chebyshev"}, default="power"
        The last two replace ``xᵏ`` with ``Pₖ(u)`` or ``Tₖ(u)``, where u maps the training range
        to [−1, 1]. Their columns are zero for a feature that is constant.
    include_bias : bool, default=False
        Put the constant 1 first.
    columns : str, int or a list of them, default=None
        The columns of X to use, by name or position. None is all.
    name : str, default=None
        The key of this part's parameters in a sum or a product.

    Examples
    --------
    >>> from basisfit.basis import PolynomialBasis
    >>> PolynomialBasis(2).fit_transform([[2, 3]])
    array([[2., 3., 4., 6., 9.]])
    """

    def __init__(
        self,
        degree: int = 3,
        *,
        interactions: bool = True,
        family: str = "power",
        include_bias: bool = False,
        columns: Any = None,
        name: str | None = None,
    ) -> None:
        self.degree = degree
        self.interactions = interactions
        self.family = family
        self.include_bias = include_bias
        self.columns = columns
        self.name = name

    def build(self, selection: Selection, batch: Batch) -> Design:
        check_flag("interactions", self.interactions)
        check_flag("include_bias", self.include_bias)
        check_number("degree", self.degree, 0 if self.include_bias else 1, whole=True)
        check_choice("family", self.family, RECURRENCES)
        bounds = extent(selection, batch.table)
        shape = int(self.degree), bool(self.interactions), self.family
        return Monomials(selection, *shape, *bounds, bool(self.include_bias))
