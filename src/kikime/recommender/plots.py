"""The recommender's figures."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from kikime.core import plotting
from kikime.core.errors import InputError
from kikime.core.plotting import ACCENT, DATA, ESTIMATE, label, legend_below

if TYPE_CHECKING:
    from kikime.recommender.backtest import Backtest
    from kikime.recommender.ratings import Ratings
    from kikime.recommender.shelf import Shelf


def backtest(figure: Figure, result: "Backtest") -> None:
    """Recall and NDCG of each method."""
    scores = result.scores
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


def weights(figure: Figure, shelf: "Shelf") -> None:
    """The learned weight of each term."""
    table, axes = shelf.summary(), figure.subplots()
    figure.set_size_inches(8, 1.2 + 0.28 * len(table))
    plotting.interval_rows(axes, table.index, table["mean"], table["lower"], table["upper"])
    axes.set(title="What predicts the next read", xlabel="Weight, with 95% interval")


def ageing(figure: Figure, shelf: "Shelf") -> None:
    """The share of reads by the time since an article's first."""
    if shelf.log.day is None:
        raise InputError("This plot needs a log with times.")
    day, axes = pd.Series(shelf.log.day), figure.subplots()
    age = np.quantile(day - day.groupby(shelf.log.item).transform("min"), shares := np.linspace(0, 1, 201))
    axes.plot(age.clip(1 / 24), shares, color=ESTIMATE)
    axes.set(
        title="How soon articles are read",
        xlabel="Days since an article's first read",
        ylabel="Share of reads by then",
        xscale="log",
    )
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    plotting.thousands(axes.xaxis)


def fit(figure: Figure, ratings: "Ratings", rows: pd.DataFrame, which: str) -> None:
    """Predicted against actual: boxes for a target with few values, and dots otherwise."""
    axes, name = figure.subplots(), label(ratings.target.name)
    if rows["actual"].nunique() <= 12:
        actual, predicted = zip(*rows.groupby("actual")["predicted"], strict=True)
        width, blue = 0.5 * np.diff(actual).min(initial=1), {"color": ESTIMATE}
        axes.boxplot(predicted, positions=actual, widths=width, showfliers=False, boxprops=blue, medianprops=blue)
    else:
        axes.scatter(rows["actual"], rows["predicted"], s=8, color=ESTIMATE, alpha=0.3, linewidth=0)
    axes.axline((rows["actual"].mean(),) * 2, slope=1, color=ACCENT, linewidth=1, label="Perfect prediction")
    axes.set(title=f"Predicted against actual, on {which}", xlabel=f"Actual {name}", ylabel=f"Predicted {name}")
    legend_below(figure)


KINDS: dict[str, Callable[..., None]] = {
    "backtest": lambda figure, shelf: backtest(figure, shelf.backtest()),
    "weights": weights,
    "ageing": ageing,
}
