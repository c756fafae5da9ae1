"""Training data, wherever it lies."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from basisfit._inputs.batch import Batch


@dataclass
class Data:
    """Rows in memory. A subclass holds them elsewhere, in parts."""

    sample: Batch
    """The rows on which a basis may be placed or learned."""

    @property
    def is_whole(self) -> bool:
        """Whether the sample holds every row."""
        return len(self) == len(self.sample)

    def __len__(self) -> int:
        return len(self.sample)

    def total(self, function: Callable[[Batch], Any]) -> Any:
        """Return the sum of a function over the parts of the data."""
        return function(self.sample)
