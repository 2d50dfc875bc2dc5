"""The look that all figures share, applied without touching the user's own Matplotlib settings."""

import io
from collections.abc import Callable
from functools import cache
from importlib import metadata
from typing import Any, Concatenate

import matplotlib as mpl
from matplotlib import style
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.dates import AutoDateLocator
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager

from kikime.core.plotting import fitting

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
        """Lay it out again, one panel wide, so that no text is under 11 pixels on a phone."""
        panels = [place for axes in self.axes if (place := axes.get_subplotspec())]
        rows, columns, *_ = panels[0].get_geometry()
        count, height, lines = max(place.num1 for place in panels) + 1, self.get_figheight(), 1
        grid = self.add_gridspec(count, 1)
        self.set_figwidth(_PHONE_INCHES)
        with mpl.rc_context(_style()):
            for axes, place in zip(self.axes, panels, strict=True):
                if columns > 1:
                    axes.set_subplotspec(grid[place.num1])
                    axes.tick_params(labelleft=True, labelbottom=True)
                if fitting.has_names(axes):
                    axes.tick_params(axis="y", labelsize=10)
                    for name in (names := axes.get_yticklabels()):
                        fitting.wrap(name, 0.38 * self.bbox.width)
                        lines = max(lines, 1 + name.get_text().count("\n"))
                    axes.set_yticks(axes.get_yticks(), [name.get_text() for name in names])
                if isinstance(locator := axes.xaxis.get_major_locator(), AutoDateLocator):
                    locator.minticks, locator.maxticks = 2, dict.fromkeys(locator.maxticks, 5)
            for text in self.texts:
                text.set_wrap(not text.get_rotation())
            for legend in self.legends[:1]:
                fitting.place_legend(self, legend.legend_handles, [each.get_text() for each in legend.texts])
        below = sum(legend.get_window_extent().height for legend in self.legends) / self.dpi
        self.set_figheight(0.5 + below + height * count / rows * (0.6 + 0.3 * lines))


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
            figure = Chart(figsize=(8, 3.6), dpi=130, layout=fitting.FittedLayout())
            FigureCanvasAgg(figure)  # To measure text with.
            draw(figure, *tables, **named)
            for axes in figure.axes:
                # Tick labels are made lazily, and would otherwise miss the style.
                axes.tick_params(labelfontfamily=_style()["font.family"])
                axes.get_xticklabels()
                axes.get_yticklabels()
        return figure

    return drawn
