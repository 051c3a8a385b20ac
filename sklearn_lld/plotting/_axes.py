"""Axes, bands and legends for all displays."""

from weakref import WeakSet

import matplotlib.pyplot as plt
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.lines import Line2D
from numpy.typing import ArrayLike

# Artists labelled with a user's text, so that a later legend still shows it literally.
_named: WeakSet[Artist] = WeakSet()


def get_axes(ax: Axes | None) -> Axes:
    """Return `ax`, or the axes of a new figure."""
    return plt.subplots(layout="constrained")[1] if ax is None else ax


def add_band(
    ax: Axes, line: Line2D, x: ArrayLike, lower: ArrayLike, upper: ArrayLike
) -> PolyCollection:
    """Shade an interval in the colour of its line."""
    return ax.fill_between(x, lower, upper, color=line.get_color(), alpha=0.2, lw=0)


def add_to_legend(ax: Axes, artist: Artist, name: object) -> None:
    """Show `artist` in the legend under `name`, taken literally; None adds nothing.

    Left to itself, Matplotlib reads ``$...$`` as mathematics and hides a label that
    starts with an underscore.
    """
    if name is None:
        return
    artist.set_label(str(name))
    _named.add(artist)
    named = [child for child in ax.get_children() if child in _named]
    others = [item for item in ax.get_legend_handles_labels()[0] if item not in named]
    handles = others + named
    legend = ax.legend(handles, ["name"] * len(handles))
    for handle, text in zip(handles, legend.get_texts(), strict=True):
        text.set_text(handle.get_label())
        if handle in named:
            text.set(parse_math=False, usetex=False)
