"""Curves, bands, surfaces and panels in matplotlib."""

from typing import Any

import numpy as np

from basisfit._arrays import Array
from basisfit._inputs.parameters import import_extra
from basisfit.plot._view import Axis

MAX_DOTS = 5000
MAX_LEGEND = 12


def draw(
    ax: Any, axes: list[Axis], values: Array, band: Any, name: str, dots: Array | None = None
) -> None:
    """Draw values, and a band's lower and upper bounds, that were computed on the axes' grid."""
    x, by = axes[0], axes[1] if len(axes) == 2 else None
    curves = values.reshape(-1, len(x.steps))
    shown = np.random.default_rng(0).permutation(len(x.data))[:MAX_DOTS]
    if by is not None and not by.levels:
        surface = ax.contourf(x.positions, by.positions, curves, levels=20)
        ax.figure.colorbar(surface, ax=ax).set_label(name, parse_math=False)
        if dots is not None:
            style = {"cmap": surface.cmap, "norm": surface.norm, "edgecolors": "0.2"}
            places = x.place(x.data[shown]), by.place(by.data[shown])
            ax.scatter(*places, c=dots[shown], s=12, linewidths=0.4, **style)
        x.mark(ax.xaxis)
        by.mark(ax.yaxis)
        return
    lines, bands = [], None if band is None else np.reshape(band, (2, *curves.shape))
    for i, curve in enumerate(curves):
        # Points of different groups step aside, so that their bars do not hide each other.
        at = x.steps + 0.5 * ((i + 0.5) / len(curves) - 0.5) if x.levels else x.positions
        lines += ax.plot(at, curve, "o" if x.levels else "-", zorder=3)
        color = lines[-1].get_color()
        if bands is not None and x.levels:
            ax.vlines(at, *bands[:, i], color=color)
        elif bands is not None:
            ax.fill_between(at, *bands[:, i], color=color, alpha=0.2, linewidth=0)
        if dots is not None:
            own = shown if by is None else shown[by.data[shown] == i]
            shade, size = "0.2" if by is None else color, np.clip(1000 / len(shown), 6, 36)
            ax.scatter(x.place(x.data[own]), dots[own], size, color=shade, alpha=0.6, linewidths=0)
    if by is not None and len(lines) <= MAX_LEGEND:
        add_legend(ax, lines, by.levels, by.name)
    x.mark(ax.xaxis)
    ax.set_ylabel(name, parse_math=False)


def add_legend(ax: Any, handles: list[Any], labels: list[str], title: str | None = None) -> None:
    # Labels are set afterwards, as matplotlib would drop those that start with an underscore.
    legend = ax.legend(handles, [" "] * len(handles), title=title)
    legend.get_title().set_parse_math(False)
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set(text=label, parse_math=False)


def one_panel(ax: Any) -> Any:
    return make_panels(ax, 1, size=(6.0, 4.0))[0]


def make_panels(ax: Any, count: int, size: tuple[float, float] = (4.2, 3.2)) -> Array:
    pyplot = import_extra("matplotlib.pyplot", "plot")
    if ax is None:
        n_columns = min(count, 2 if count == 4 else 3)
        n_rows = -(-count // n_columns)
        figsize = size[0] * n_columns, size[1] * n_rows
        figure = pyplot.figure(figsize=figsize, layout="constrained")
        ax = [figure.add_subplot(n_rows, n_columns, i + 1) for i in range(count)]
    panels = np.ravel(np.array(ax, dtype=object))
    if len(panels) != count or not all(isinstance(panel, pyplot.Axes) for panel in panels):
        raise ValueError(f"ax must be {count} matplotlib Axes, or None; got {ax!r}.")
    return panels
