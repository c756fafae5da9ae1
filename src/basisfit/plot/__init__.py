"""Pictures of bases and fitted models. They need matplotlib, from the ``plot`` extra."""

from basisfit.plot._plots import plot_basis, plot_fit, plot_path, plot_terms

__all__ = ["plot_basis", "plot_fit", "plot_path", "plot_terms"]
