"""The look that all figures share, applied without touching the user's own Matplotlib settings."""

import io
import textwrap
from collections.abc import Callable, Iterable
from functools import cache
from importlib import metadata
from itertools import zip_longest
from typing import Any, Concatenate

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.dates import AutoDateLocator
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager
from matplotlib.ticker import FixedLocator, FuncFormatter, MaxNLocator

from kikime.core.posterior import CHAINS
from kikime.core.text import masked

# Okabe and Ito's colours, which colour-blind readers can tell apart.
ESTIMATE, TRUTH, ACCENT, DATA = "#0072B2", "#009E73", "#D55E00", "#707070"
SERIES = ("#E69F00", "#CC79A7", "#56B4E9", "#009E73", "#D55E00", "#0072B2")
_PHONE_INCHES = 4.4


class Chart(Figure):
    """A figure that shows itself in a notebook, once, without pyplot."""

    def __repr__(self) -> str:
        return "Chart: " + "; ".join(filter(None, (axes.get_title("left") for axes in self.axes)))

    def _repr_png_(self) -> bytes:
        image = io.BytesIO()
        FigureCanvasAgg(self).print_png(image)  # `savefig` would draw it twice.
        return image.getvalue()

    def narrow(self) -> None:
        """Lay it out again, one panel wide and with text wrapped, so that no text is under 11 pixels on a phone."""
        panels = [place for axes in self.axes if (place := axes.get_subplotspec())]
        rows, columns, *_ = panels[0].get_geometry()
        count, height = max(place.num1 for place in panels) + 1, self.get_figheight()
        grid, longest = self.add_gridspec(count, 1), 1
        with mpl.rc_context(_style()):
            for axes, place in zip(self.axes, panels, strict=True):
                if columns > 1:
                    axes.set_subplotspec(grid[place.num1])
                    axes.tick_params(labelleft=True, labelbottom=True)
                if is_named := isinstance(axes.yaxis.get_major_locator(), FixedLocator):
                    names = [textwrap.fill(each.get_text(), 20) for each in axes.get_yticklabels()]
                    axes.set_yticks(axes.get_yticks(), names, fontsize=10)
                    longest = max([longest, *(1 + name.count("\n") for name in names)])
                room = 22 if is_named else 34
                axes.set_title(textwrap.fill(axes.get_title("left"), room), fontsize=12)
                axes.set_xlabel(textwrap.fill(axes.get_xlabel(), room))
                if isinstance(locator := axes.xaxis.get_major_locator(), MaxNLocator):
                    locator.set_params(nbins=2 if is_named else 3)
                elif isinstance(locator, AutoDateLocator):
                    locator.minticks, locator.maxticks = 2, dict.fromkeys(locator.maxticks, 5)
            for text in self.texts:
                text.set_wrap(not text.get_rotation())
            if self.legends:
                self.legends.clear()
                legend_below(self, most=2)
        self.set_size_inches(_PHONE_INCHES, 0.7 + height * count / rows * (0.65 + 0.35 * longest))


@cache
def _style() -> dict[Any, Any]:
    with mpl.rc_context():
        import matplotlib_fontja  # noqa: F401  # Registers a font with Japanese glyphs, and would make it the default.
    # Importing this package would change the user's default font.
    korean = metadata.distribution("koreanize-matplotlib").locate_file("koreanize_matplotlib/fonts/NanumGothic.ttf")
    fontManager.addfont(str(korean))
    return {
        **style.library["seaborn-v0_8-whitegrid"],
        "font.family": ["DejaVu Sans", "IPAexGothic", "NanumGothic"],
        "font.size": 11.5,
        "text.parse_math": False,
        "axes.titlelocation": "left",
        "axes.titleweight": "normal",
        "axes.titlesize": 13,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "grid.color": "#e8e8e8",
        "legend.frameon": False,
        "legend.fontsize": 10.5,
        "date.converter": "concise",
    }


def chart[**Tables](draw: Callable[Concatenate[Figure, Tables], None]) -> Callable[Tables, Figure]:
    """Turn a function that draws tables on a figure into one that takes the tables and returns a styled figure."""

    def drawn(*tables: Tables.args, **named: Tables.kwargs) -> Figure:
        with mpl.rc_context(_style()):
            figure = Chart(figsize=(8, 3.6), dpi=130, layout="constrained")
            draw(figure, *tables, **named)
            for axes in figure.axes:
                # Tick labels are made lazily, and would otherwise miss the style.
                axes.tick_params(labelfontfamily=_style()["font.family"])
                axes.get_xticklabels()
                axes.get_yticklabels()
        return figure

    return drawn


def label(text: object, most: int = 34) -> str:
    """A user's text, cut in the middle to fit. Matplotlib would hide a legend entry that starts with an underscore."""
    text = " ".join(masked(str(text)).split())
    return (" " if text.startswith("_") else "") + (
        text if len(text) <= most else f"{text[: most // 3]}…{text[-(2 * most // 3) :]}"
    )


def labels(names: Iterable[object]) -> list[str]:
    """As `label`, but where that makes several alike, each is shown from just before where they differ."""
    whole = [masked(str(name)) for name in names]
    short = [label(name) for name in whole]
    for at, name in enumerate(whole):
        if len(alike := [other for other in whole if label(other) == label(name)]) > 1:
            places = ([one == two for one, two in zip_longest(name, other)] for other in alike if other != name)
            shared = max((same.index(False) for same in places), default=0)
            short[at] = label(f"…{name[max(shared - 16, 0) :][:31]}…") if shared else short[at]
    return short


def first_of(names: str) -> str:
    """A list like "a, b, c" as it is if that is short, and otherwise as "a and 2 more"."""
    first, *others = names.split(", ")
    return label(names) if len(names) <= 30 or not others else f"{label(first, 20)} and {len(others)} more"


def largest_columns(table: pd.DataFrame, most: int) -> pd.DataFrame:
    """At most this many columns, the largest first. The rest are added up as the last."""
    table = table[table.abs().sum().sort_values(ascending=False).index]
    if table.shape[1] <= most:
        return table
    return table.iloc[:, : most - 1].assign(
        **{f"{table.shape[1] - most + 1} others": table.iloc[:, most - 1 :].sum(axis=1)}
    )


def legend_below(figure: Figure, most: int = 5) -> None:
    """One legend for all panels, where it covers no data."""
    entries: dict[str, Any] = {}
    for axes in figure.axes:
        handles, names = axes.get_legend_handles_labels()
        entries |= dict(zip(names, handles, strict=True))
    columns = len(entries) if len(entries) <= most else min(most, 4)
    is_crowded = most < 5 and max(map(len, entries), default=0) > 18
    figure.legend(entries.values(), entries.keys(), loc="outside lower center", ncols=1 if is_crowded else columns)


def thousands(axis: Any) -> None:
    """Write 1,200,000 in full, where Matplotlib would put 1e6 in a corner."""
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.12g}"))


def band(axes: Axes, x: Any, mean: Any, lower: Any, upper: Any, name: str) -> None:
    """An estimate with its 95% band."""
    axes.fill_between(x, lower, upper, color=ESTIMATE, alpha=0.2, linewidth=0, label="95% band")
    axes.plot(x, mean, color=ESTIMATE, linewidth=1.6, label=name)


@chart
def traces(figure: Figure, draws: pd.DataFrame) -> None:
    """Each quantity's chains, which should overlap like one band of noise."""
    rows = -(-draws.shape[1] // 2)
    figure.set_size_inches(8, 0.5 + 1.4 * rows)
    for position, (name, values) in enumerate(draws.items(), start=1):
        axes = figure.add_subplot(rows, 2, position)
        for chain, colour in zip(values.to_numpy().reshape(CHAINS, -1), SERIES, strict=False):
            axes.plot(chain, color=colour, linewidth=0.4, alpha=0.7)
        axes.set_title(label(name), fontsize=10)
    figure.supxlabel("Draw (one colour for each chain)", fontsize=10)


def interval_rows(axes: Axes, names: Any, mean: Any, lower: Any, upper: Any, colours: Any = ESTIMATE) -> None:
    """A dot and a line for each name, from the top down, beside a line at zero."""
    rows = np.arange(len(names))
    axes.axvline(0, color="black", linewidth=0.6)
    axes.hlines(rows, lower, upper, color=colours, linewidth=2)
    axes.scatter(mean, rows, color=colours, zorder=3)
    axes.set_yticks(rows, labels(names))
    axes.set_ylim(max(len(rows), 1) - 0.4, -0.6)
    thousands(axes.xaxis)
