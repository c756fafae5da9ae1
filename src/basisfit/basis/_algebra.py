"""``a + b`` and ``a * b``."""

from collections import Counter
from copy import copy, deepcopy
from typing import Any, ClassVar, Self

from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.utils.validation import check_is_fitted

from basisfit._design import Design
from basisfit._inputs.batch import Batch
from basisfit._inputs.parameters import check_size
from basisfit._inputs.selection import Selection
from basisfit.basis._base import Basis
from basisfit.basis._centers import MAX_CENTERS
from basisfit.basis._joined import Joined, Product, Sum
from basisfit.basis._term import Term


def fit_basis(basis: Any, batch: Batch) -> Basis:
    """Return a fitted copy of a basis or of any transformer. A frozen basis stays as it was."""
    if not is_frozen(basis):
        return (clone(basis) if isinstance(basis, Basis) else Term(basis))._fit_batch(batch)
    frozen, table = basis.estimator, batch.table
    check_is_fitted(frozen)
    frozen._check_columns(table.names, table.n_columns, table[:1].native(range(table.n_columns)))
    return deepcopy(frozen)


def is_frozen(basis: Any) -> bool:
    return isinstance(basis, FrozenEstimator) and isinstance(basis.estimator, Basis)


def label(basis: Any) -> str:
    """Return a part's name, or failing that its class's, as ``make_pipeline`` would."""
    basis = basis.estimator if isinstance(basis, FrozenEstimator) else basis
    return (isinstance(basis, Basis) and basis.name) or type(basis).__name__.lower()


def _renamed(part: Any, name: str) -> Any:
    if is_frozen(part):
        return FrozenEstimator(_renamed(part.estimator, name))
    return copy(part).set_params(name=name) if isinstance(part, Basis) else Term(part, name=name)


class _Composite(Basis):
    _design: ClassVar[type[Joined]]

    def __init__(self, parts: list[Any], *, name: str | None = None) -> None:
        self.parts = parts
        self.name = name

    @classmethod
    def of(cls, *operands: Any) -> Self:
        parts = []
        for operand in operands:
            if not hasattr(operand, "transform"):
                raise TypeError(f"A basis combines with bases and transformers; got {operand!r}.")
            parts += operand.parts if type(operand) is cls and operand.name is None else [operand]
        # Copies, so that setting one part's parameters reaches neither its twin nor the operand.
        return cls([clone(part) for part in parts])

    @property
    def named_parts(self) -> dict[str, Any]:
        """The parts, by the names that key their parameters. Repeats are numbered from 1."""
        parts = self.parts if isinstance(self.parts, list | tuple) else []
        labels, seen, named = list(map(label, parts)), Counter[str](), {}
        for name, part in zip(labels, parts, strict=True):
            seen[name] += 1
            named[f"{name}-{seen[name]}" if labels.count(name) > 1 else name] = part
        return named

    @property
    def named_parts_(self) -> dict[str, Basis]:
        """The fitted parts."""
        return dict(zip(self._fitted.labels, self._fitted_parts, strict=True))

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        params = super().get_params(deep=False)
        for name, part in self.named_parts.items() if deep else ():
            nested = part.get_params() if hasattr(part, "get_params") else {}
            params |= {name: part} | {f"{name}__{key}": value for key, value in nested.items()}
        return params

    def set_params(self, **params: Any) -> Self:
        self.parts = params.pop("parts", self.parts)
        named = self.named_parts
        if replaced := named.keys() & params.keys():
            for name in replaced:
                keys = [key for key in params if key.startswith(f"{name}__")]
                nested = {key.removeprefix(f"{name}__"): params.pop(key) for key in keys}
                named[name] = clone(params.pop(name))
                named[name].set_params(**nested)  # Not every FrozenEstimator returns itself.
            self.parts = list(named.values())
            # A new part answers to the old one's name, and no other part is renumbered.
            if list(self.named_parts) != list(named):
                self.parts = [p if label(p) == n else _renamed(p, n) for n, p in named.items()]
        return super().set_params(**params)

    def build(self, selection: Selection, batch: Batch) -> Design:
        named = self.named_parts
        if not named:
            raise ValueError(f"parts must be a list of bases; got {self.parts!r}.")
        if len(named) < len(self.parts):
            raise ValueError(f"The parts need distinct names, but share some of {list(named)}.")
        for name in named:
            if not isinstance(name, str) or "__" in name or name in ("parts", "name"):
                raise ValueError(
                    "A part's name must be text without '__', and not 'parts' or 'name'; "
                    f"got {name!r}."
                )
        self._fitted_parts = [fit_basis(part, batch) for part in named.values()]
        return self._join()

    def _fit_batch(self, batch: Batch, selection: Selection | None = None) -> Self:
        return super()._fit_batch(batch, Selection((), ()))  # Only the parts look at columns.

    def _join(self) -> Joined:
        design = self._design.of(
            [part.design_ for part in self._fitted_parts], list(self.named_parts)
        )
        check_size(
            "The basis functions", design.n_basis, 10 * MAX_CENTERS, "Make the parts smaller."
        )
        return design

    def _uses_y(self) -> bool:
        return any(not isinstance(p, Basis) or p._uses_y() for p in self.named_parts.values())

    def _add_tails(self, penalty: str, has_intercept: bool) -> None:
        for part in self._fitted_parts:
            part._add_tails(penalty, has_intercept and self._design is Sum)
        self.design_ = self._join()

    def _placed_on(self) -> list[Selection]:
        pairs = zip(self.parts, self._fitted_parts, strict=True)
        return [s for given, part in pairs if not is_frozen(given) for s in part._placed_on()]


class SumBasis(_Composite):
    """``a + b``: the parts' columns side by side. In a regressor, each part has its own penalty.

    Parameters
    ----------
    parts : list of bases or transformers
    name : str, default=None
        A named sum stays one part, with one penalty, inside another sum. Others are flattened.

    Examples
    --------
    >>> from basisfit.basis import PeriodicBasis, PolynomialBasis
    >>> basis = PolynomialBasis(1, name="trend") + PeriodicBasis(12, name="season")
    >>> basis.set_params(season__n_harmonics=1).fit([[0], [1]]).get_feature_names_out()
    array(['trend__x0', 'season__x0_sin1', 'season__x0_cos1'], dtype=object)
    """

    _design = Sum


class ProductBasis(_Composite):
    """``a * b``: each column of one part times each of the other, row by row.

    Its penalty is the Kronecker product of the parts' penalties.

    Parameters
    ----------
    parts : list of bases or transformers
    name : str, default=None
        The key of this product's parameters in a sum.

    Examples
    --------
    >>> from basisfit.basis import CategoricalBasis, PolynomialBasis
    >>> slopes = CategoricalBasis(0) * PolynomialBasis(1, columns=1)
    >>> slopes.fit_transform([["a", 2], ["b", 3]])
    array([[2., 0.],
           [0., 3.]])
    """

    _design = Product
