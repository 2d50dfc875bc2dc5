"""The figures of a media mix, of forecasts, and of a planned test."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from kikime.core import plotting
from kikime.core.plotting import ACCENT, DATA, ESTIMATE, SERIES, chart, label, legend_below

_MOST_CURVES = 12


@chart
def returns(figure: Figure, table: pd.DataFrame) -> None:
    """Each channel's return so far, and on its next unit of spend."""
    table = table.sort_values("return", ascending=False)
    figure.set_size_inches(8, 1.4 + 0.32 * len(table))
    panels = {"return": "Sales for each 1 spent", "marginal": "Sales for the next 1"}
    for axes, (column, title) in zip(figure.subplots(1, 2, sharex=True, sharey=True), panels.items(), strict=True):
        plotting.interval_rows(axes, table.index, table[column], table[f"{column}_lower"], table[f"{column}_upper"])
        axes.set(title=title, xlabel="Mean and 95% interval")
        # One small channel with a vast interval must not flatten the rest.
        axes.set_xlim(right=1.05 * min(table["return_upper"].max(), 5 * table["return"].max()) or 1)
        axes.set_xlim(left=-0.03 * axes.get_xlim()[1])


@chart
def response(figure: Figure, curves: Mapping[str, pd.DataFrame], unit: str) -> None:
    """Each channel's added sales against its spend; of many, the largest."""
    names = sorted(curves, key=lambda name: -curves[name]["spend"].max())[:_MOST_CURVES]
    columns = 1 if len(names) == 1 else 2 if len(names) <= 4 else 3
    rows = -(-len(names) // columns)
    figure.set_size_inches(8, 1.3 + 2 * rows)
    for position, name in enumerate(names, start=1):
        axes, table = figure.add_subplot(rows, columns, position), curves[name]
        plotting.band(
            axes, table["spend"], table["mean"].mask(table["beyond_seen"]), table["lower"], table["upper"], "Estimate"
        )
        axes.plot(table["spend"], table["mean"], ":", color=ESTIMATE, label="Beyond the spend seen")
        axes.plot(*table.loc[table["today"], ["spend", "mean"]].to_numpy().T, "o", color=ACCENT, label="Today")
        axes.set_title(label(name))
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_locator(MaxNLocator(9 // columns))
            plotting.thousands(axis)
        if position > len(names) - columns:
            axes.set_xlabel(f"Spend in a mean {unit}")
    figure.supylabel(f"Added in a mean {unit}", fontsize=11.5)
    legend_below(figure)


@chart
def split(figure: Figure, parts: pd.DataFrame, sales: pd.Series) -> None:
    """Sales as the baseline, which is the first of `parts`, with each channel and campaign on top."""
    figure.set_size_inches(8, 4.2)
    axes, added = figure.subplots(), plotting.largest_columns(parts.iloc[:, 1:], len(SERIES))
    names = ["Baseline", *(label(name, 28) for name in added)]
    axes.stackplot(
        parts.index, parts.iloc[:, 0], *added.to_numpy().T, labels=names, colors=["#d9d9d9", *SERIES], linewidth=0
    )
    axes.plot(sales.index, sales, color="black", linewidth=0.6, label="Actual")
    axes.set(title="Where sales came from", ylabel=label(sales.name), xlim=parts.index[[0, -1]])
    plotting.thousands(axes.yaxis)
    legend_below(figure)


@chart
def forecast(figure: Figure, history: pd.DataFrame, table: pd.DataFrame, title: str) -> None:
    """Recent sales, and the forecast. Closed days are left out."""
    axes, table = figure.subplots(), table[table["upper"] != table["lower"]]
    axes.plot(history["date"], history["sales"], ".-", color=DATA, linewidth=0.7, markersize=3, label="Actual")
    plotting.band(axes, table.iloc[:, 0], table["mean"], table["lower"], table["upper"], "Forecast")
    axes.set_title(title)
    plotting.thousands(axes.yaxis)
    legend_below(figure)


@chart
def allocation(figure: Figure, split: pd.DataFrame) -> None:
    """Each channel's present and planned spend."""
    split = split.sort_values("planned", ascending=False)
    figure.set_size_inches(8, 1.5 + 0.4 * len(split))
    axes, rows = figure.subplots(), np.arange(len(split))
    axes.barh(rows - 0.19, split["current"], 0.38, color="#bdbdbd", label="Present split")
    axes.barh(rows + 0.19, split["planned"], 0.38, color=ESTIMATE, label="Planned")
    axes.set_yticks(rows, plotting.labels(split.index))
    axes.set(title="Where the budget should go", xlabel="Spend", ylim=(len(rows) - 0.4, -0.6))
    axes.grid(axis="y", visible=False)
    plotting.thousands(axes.xaxis)
    legend_below(figure)


@chart
def planned_test(figure: Figure, table: pd.DataFrame, unit: str) -> None:
    """The smallest lift that each test could show."""
    figure.set_size_inches(8, 1.3 + 0.36 * len(table))
    axes, rows = figure.subplots(), np.arange(len(table))
    is_best = table["treated"] == table["treated"].iloc[0]
    bars = axes.barh(rows, table["percent"], 0.7, color=np.where(is_best, ESTIMATE, "#bdbdbd"))
    axes.bar_label(bars, [f"{each:.1f}%" for each in table["percent"]], padding=3)
    names = [
        f"{plotting.first_of(row.treated)}: " * bool(row.treated) + f"{row.length} {unit}s"
        for row in table.itertuples()
    ]
    axes.set_yticks(rows, names)
    axes.set(
        title="The smallest lift that would show", xlabel="Per cent of sales in the test", ylim=(len(rows) - 0.4, -0.6)
    )
    axes.margins(x=0.12)
    axes.grid(axis="y", visible=False)
