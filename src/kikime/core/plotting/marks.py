"""The marks that the studies' figures have in common."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter

from kikime.core.plotting.figures import ESTIMATE, SERIES, chart
from kikime.core.plotting.fitting import place_legend
from kikime.core.plotting.names import label, labels
from kikime.core.posterior import CHAINS
from kikime.core.text import in_words


def largest_columns(table: pd.DataFrame, most: int) -> pd.DataFrame:
    """At most this many columns, the largest first. The rest are added up as the last."""
    table = table[table.abs().sum().sort_values(ascending=False).index]
    if table.shape[1] <= most:
        return table
    return table.iloc[:, : most - 1].assign(
        **{f"{table.shape[1] - most + 1} others": table.iloc[:, most - 1 :].sum(axis=1)}
    )


def legend_below(figure: Figure) -> None:
    """One legend for all panels, where it covers no data."""
    entries: dict[str, Any] = {}
    for axes in figure.axes:
        handles, names = axes.get_legend_handles_labels()
        entries |= dict(zip(names, handles, strict=True))
    place_legend(figure, list(entries.values()), list(entries))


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
        axes.set_title(label(in_words(str(name)), 60), fontsize=10)
        thousands(axes.yaxis)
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
