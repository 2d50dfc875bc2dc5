"""The recommender's figures."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from kikime.core import plotting
from kikime.core.plotting import ACCENT, DATA, ESTIMATE, chart, label, legend_below


@chart
def backtest(figure: Figure, scores: pd.DataFrame) -> None:
    """Recall and NDCG of each method."""
    figure.set_size_inches(8, 2.7)
    colours = [ESTIMATE] + [DATA] * (len(scores) - 1)
    titles = {"recall": "Next reads found in the list", "ndcg": "How near the top (NDCG)"}
    for axes, (name, title) in zip(figure.subplots(1, 2, sharey=True), titles.items(), strict=True):
        plotting.interval_rows(
            axes, scores.index, scores[name], scores[f"{name}_lower"], scores[f"{name}_upper"], colours
        )
        axes.set_title(title)
    figure.axes[0].xaxis.set_major_formatter(lambda share, _: f"{100 * share:g}%")
    figure.axes[0].locator_params(axis="x", nbins=5)
    figure.supxlabel("Higher is better; lines are 95% intervals", fontsize=10)


@chart
def weights(figure: Figure, table: pd.DataFrame) -> None:
    """The learned weight of each term."""
    axes = figure.subplots()
    figure.set_size_inches(8, 1.2 + 0.28 * len(table))
    plotting.interval_rows(axes, table.index, table["mean"], table["lower"], table["upper"])
    axes.set(title="What predicts the next read", xlabel="Weight, with 95% interval")


@chart
def ageing(figure: Figure, days_since_first: pd.Series) -> None:
    """The share of reads by the time since an article's first."""
    axes = figure.subplots()
    age = np.quantile(days_since_first, shares := np.linspace(0, 1, 201))
    axes.plot(age.clip(1 / 24), shares, color=ESTIMATE)
    axes.set(
        title="How soon articles are read",
        xlabel="Days since an article's first read",
        ylabel="Share of reads by then",
        xscale="log",
    )
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    plotting.thousands(axes.xaxis)


@chart
def fit(figure: Figure, rows: pd.DataFrame, target: str, which: str) -> None:
    """Predicted against actual: boxes for a target with few values, and dots otherwise."""
    axes, name = figure.subplots(), label(target)
    if rows["actual"].nunique() <= 12:
        actual, predicted = zip(*rows.groupby("actual")["predicted"], strict=True)
        width, blue = 0.5 * np.diff(actual).min(initial=1), {"color": ESTIMATE}
        axes.boxplot(predicted, positions=actual, widths=width, showfliers=False, boxprops=blue, medianprops=blue)
    else:
        axes.scatter(rows["actual"], rows["predicted"], s=8, color=ESTIMATE, alpha=0.3, linewidth=0)
    axes.axline((rows["actual"].mean(),) * 2, slope=1, color=ACCENT, linewidth=1, label="Perfect prediction")
    axes.set(title=f"Predicted against actual, on {which}", xlabel=f"Actual {name}", ylabel=f"Predicted {name}")
    legend_below(figure)
