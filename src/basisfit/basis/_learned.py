"""The basis that a regressor has learned."""

from basisfit._design import Design
from basisfit._inputs.batch import Batch
from basisfit._inputs.selection import Selection
from basisfit.basis._base import Basis


class LearnedBasis(Basis):
    """The layers of a fitted :class:`~basisfit.RBFRegressor`, side by side.

    Fitting it again leaves the functions as they are, so it can serve as the fixed basis of a
    :class:`~basisfit.BasisRegressor`.

    Parameters
    ----------
    design : Design
    name : str, default=None
    """

    def __init__(self, design: Design, *, name: str | None = None) -> None:
        self.design = design
        self.name = name

    def build(self, selection: Selection, batch: Batch) -> Design:
        if (needed := len(self.design.selection.columns)) != batch.table.n_columns:
            raise ValueError(
                f"X has {batch.table.n_columns} features, but this basis was learned on {needed}."
            )
        return self.design
