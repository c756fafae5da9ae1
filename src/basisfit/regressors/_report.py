"""What ``summary()`` returns."""

from dataclasses import dataclass
from html import escape
from typing import Any

import numpy as np

MAX_LISTED = 30


@dataclass
class TermRow:
    name: str
    columns: list[str]
    size: int
    alpha: Any
    effective_dof: Any


@dataclass(repr=False)
class Report:
    """A fitted model in a few tables. It prints as text, and shows as HTML in a notebook.

    Attributes
    ----------
    model : str
    n_observations : int
        Training rows, with exact copies counted once.
    terms : list
        Each has a ``name``, ``columns``, ``size``, ``alpha`` and ``effective_dof``.
    noise_std, effective_dof, log_evidence : float or ndarray of shape (n_outputs,)
    relevance : dict of str to float
        Where scales were learned: each feature's spread over its scale, with the greatest at 1.
    """

    model: str
    n_observations: int
    terms: list[TermRow]
    noise_std: Any
    effective_dof: Any
    log_evidence: Any
    relevance: dict[str, float]

    def _tables(self) -> list[list[list[str]]]:
        overview = [
            [self.model, ""],
            ["observations", f"{self.n_observations:,}"],
            ["noise std", _number(self.noise_std)],
            ["effective dof", _number(self.effective_dof)],
            ["log evidence", _number(self.log_evidence)],
        ]
        terms = [["term", "columns", "size", "alpha", "effective dof"]] + [
            [t.name, _listed(t.columns), str(t.size), _number(t.alpha), _number(t.effective_dof)]
            for t in self.terms
        ]
        ranked = sorted(self.relevance.items(), key=lambda item: -item[1])[:MAX_LISTED]
        relevance = [["feature", "relevance"]] + [[name, f"{value:.3f}"] for name, value in ranked]
        return [overview, terms] + [relevance] * bool(ranked)

    def __repr__(self) -> str:
        def text(table: list[list[str]]) -> str:
            widths = [max(map(len, column)) for column in zip(*table, strict=True)]
            return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in table)

        return "\n\n".join(map(text, self._tables()))

    def _repr_html_(self) -> str:
        def row(cells: list[str], tag: str) -> str:
            return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"

        tables = (
            row(head, "th") + "".join(row(r, "td") for r in body) for head, *body in self._tables()
        )
        # The classes keep a notebook from typesetting the text between two dollar signs.
        return "".join(f'<table class="tex2jax_ignore mathjax_ignore">{t}</table>' for t in tables)


def _number(value: Any) -> str:
    return _listed([f"{v:.4g}" for v in np.atleast_1d(value)])


def _listed(items: list[str]) -> str:
    return ", ".join(items if len(items) <= 4 else [*items[:3], f"… ({len(items)})"])
