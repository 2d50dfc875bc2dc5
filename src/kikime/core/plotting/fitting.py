"""A layout that measures its text, so that none is cut off or overlaps, whatever the names and the script."""

import textwrap
from itertools import pairwise
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.text import Text
from matplotlib.ticker import FixedLocator, MaxNLocator

_GAP = 0.08  # Inches.


class FittedLayout(ConstrainedLayoutEngine):
    """Matplotlib's own layout makes room across titles and labels, but lets them run on along their length."""

    def execute(self, fig: Figure) -> Any:
        for _ in range(3):
            found = super().execute(fig)
            if not sum(_fit(axes, fig) for axes in fig.axes):
                break
        return found


def _fit(axes: Axes, figure: Figure) -> int:
    """Wrap a panel's texts and thin its ticks. Returns how many changed."""
    box, gap = axes.bbox, _GAP * figure.dpi
    beside = [other.bbox for other in figure.axes if other.bbox.y0 < box.y1 and other.bbox.y1 > box.y0]
    right = min((other.x0 for other in beside if other.x0 > box.x1), default=figure.bbox.x1) - gap
    left = max((other.x1 for other in beside if other.x1 < box.x0), default=0) + gap
    rooms = {
        vars(axes)["_left_title"]: right - box.x0,
        axes.xaxis.label: box.width + min(box.x0 - left, right - box.x1),
        axes.yaxis.label: box.height + 4 * gap,
    }
    return sum(wrap(text, room) for text, room in rooms.items()) + _thin_ticks(axes, gap)


def wrap(text: Text, room: float) -> bool:
    """Break a text into lines that fit this many pixels. Returns whether it had to."""

    def length() -> float:
        box = text.get_window_extent()
        return box.height if text.get_rotation() else box.width

    words = text.get_text()
    if not words or length() <= room:
        return False
    letters = max(map(len, words.splitlines()))
    while letters > 4 and (over := length() / room) > 1:
        letters = max(min(letters - 1, int(1.1 * letters / over)), 4)
        text.set_text(textwrap.fill(words, letters))
    return text.get_text() != words


def _thin_ticks(axes: Axes, gap: float) -> bool:
    if not isinstance(locator := axes.xaxis.get_major_locator(), MaxNLocator):
        return False
    (low, high), has_changed = sorted(axes.get_xlim()), False
    for most in (5, 4, 3, 2, 1):
        shown = [each for each in axes.get_xticklabels() if low <= each.get_position()[0] <= high]
        if all(one.x1 + gap < two.x0 for one, two in pairwise(each.get_window_extent() for each in shown)):
            break
        locator.set_params(nbins=most)
        has_changed = True
    return has_changed


def has_names(axes: Axes) -> bool:
    """Whether a panel's rows are named."""
    return isinstance(axes.yaxis.get_major_locator(), FixedLocator) and axes.yaxis_inverted()


def place_legend(figure: Figure, handles: list[Any], names: list[str]) -> None:
    """Below the panels, in as few rows as fit."""
    for rows in range(1, len(names) + 1):
        figure.legends.clear()
        legend = figure.legend(handles, names, loc="outside lower center", ncols=-(-len(names) // rows))
        if legend.get_window_extent().width < figure.bbox.width - 2 * _GAP * figure.dpi:
            break
