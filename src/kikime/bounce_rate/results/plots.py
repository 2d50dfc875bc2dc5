"""The bounce-rate figures."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter
from scipy import ndimage

from kikime.core import plotting
from kikime.core.plotting import ACCENT, DATA, ESTIMATE, TRUTH, chart, label, legend_below, traces
from kikime.core.text import amount, in_words

__all__ = [
    "calibration",
    "change",
    "coefficients",
    "movers",
    "over_time",
    "points",
    "ranking",
    "rates",
    "roc",
    "traces",
]

_MOST_DRIVERS = 25


@chart
def ranking(figure: Figure, worst: pd.DataFrame, event: str, harmful: bool) -> None:
    """The top of a ranking."""
    axes = figure.subplots()
    figure.set_size_inches(8, 1.1 + 0.26 * max(len(worst), 3))
    plotting.interval_rows(axes, worst.index, worst["excess"], worst["lower"], worst["upper"])
    harm = f"{'Extra' if harmful else 'Missing'} {label(event)}"
    axes.set(
        title="Where there is most to gain" if (worst["lower"] > 0).any() else "None is clearly worse than typical",
        xlabel=f"{harm} against a typical {label(worst.index.name)}, with 95% interval",
    )


@chart
def rates(figure: Figure, table: pd.DataFrame, overall: float) -> None:
    """Raw against shrunken rates."""
    axes = figure.subplots()
    figure.set_size_inches(8, 4.2)
    size = 6 + 250 * np.sqrt(table["sessions"] / table["sessions"].max())
    axes.axline((overall,) * 2, slope=1, color=DATA, linewidth=0.8, label="No shrinkage")
    axes.scatter(
        table["raw_rate"],
        table["rate"],
        s=size,
        color=ESTIMATE,
        alpha=0.4,
        linewidth=0,
        label=f"One {label(table.index.name)} (larger: more traffic)",
    )
    axes.set(
        title="Raw rates with little traffic are pulled towards the rest", xlabel="Raw rate", ylabel="Shrunken rate"
    )
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    legend_below(figure)


def _drivers(effects: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """The strongest drivers, and labels that say what step each is measured over."""
    effects = effects.loc[(effects["points"] * effects["usual_step"]).abs().nlargest(_MOST_DRIVERS).index]
    return effects, [
        label(name, 28) + f" (+{amount(step)})" * (step != 1) for name, step in effects["usual_step"].items()
    ]


@chart
def coefficients(
    figure: Figure, draws: pd.DataFrame, effects: pd.DataFrame, sds: list[str], truth: Mapping[str, float]
) -> None:
    """Violins of the coefficients and the groups' sds."""
    effects, labels = _drivers(effects)
    steps = effects["usual_step"].to_dict() | dict.fromkeys(sds, 1) or {"intercept": 1}
    axes = figure.subplots()
    figure.set_size_inches(8, 1.3 + 0.36 * len(steps))
    for row, (name, step) in enumerate(steps.items()):
        counts, edges = np.histogram(draws[name] * step, 60)
        density = ndimage.gaussian_filter1d(counts.astype(float), 2, mode="constant")
        half = 0.4 * density / density.max()
        axes.fill_between((edges[:-1] + edges[1:]) / 2, row - half, row + half, color=ESTIMATE, alpha=0.45, linewidth=0)
    axes.set_ylim(len(steps) - 0.5, -0.5)
    if known := {row: truth[name] * steps[name] for row, name in enumerate(steps) if name in truth}:
        axes.plot(list(known.values()), list(known), "D", color=TRUTH, markeredgecolor="white", label="Truth")
        legend_below(figure)
    axes.axvline(0, color="black", linewidth=0.6)
    axes.set_yticks(range(len(steps)), [*labels, *(label(in_words(name)) for name in list(steps)[len(labels) :])])
    axes.set(title="What the data says about each parameter", xlabel="Log-odds")


@chart
def points(figure: Figure, effects: pd.DataFrame, rate: str) -> None:
    """Each driver in percentage points."""
    effects, labels = _drivers(effects)
    axes, scaled = figure.subplots(), effects.mul(effects["usual_step"], axis=0)
    figure.set_size_inches(8, 1.1 + 0.3 * max(len(effects), 2))
    plotting.interval_rows(axes, labels, scaled["points"], scaled["points_lower"], scaled["points_upper"])
    axes.set(title=f"How each driver moves the {label(rate)}", xlabel="Percentage points, with 95% interval")


@chart
def roc(figure: Figure, curves: Mapping[str, np.ndarray], auc: pd.Series) -> None:
    """ROC curves on held-out sessions."""
    axes = figure.subplots()
    figure.set_size_inches(8, 4.2)
    axes.plot([0, 1], [0, 1], color=DATA, linewidth=0.8, label="Chance")
    for (name, curve), colour in zip(curves.items(), (ESTIMATE, ACCENT), strict=True):
        axes.plot(*curve, color=colour, label=f"{name.capitalize()}: AUC {auc[name]:.3f}")
    axes.set(title="ROC on held-out sessions", xlabel="False positive rate", ylabel="True positive rate", aspect=1)
    legend_below(figure)


@chart
def calibration(figure: Figure, tables: Mapping[str, pd.DataFrame], overall: float) -> None:
    """Predicted against observed rates on held-out sessions."""
    axes = figure.subplots()
    axes.axline((overall,) * 2, slope=1, color=DATA, linewidth=0.8, label="Perfect")
    for (name, table), colour in zip(tables.items(), (ESTIMATE, ACCENT), strict=True):
        axes.plot(table["predicted"], table["observed"], "o-", color=colour, label=name.capitalize())
    axes.set(title="Calibration on held-out sessions, in tenths", xlabel="Predicted rate", ylabel="Observed rate")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    legend_below(figure)


@chart
def over_time(figure: Figure, daily: pd.DataFrame, rate: str) -> None:
    """The rate on each date, or in each week of a long file, with the band that chance alone would give it."""
    table = daily.set_index("date")[["sessions", "events"]]
    table = table.resample("7D").sum().query("sessions > 0") if len(table) > 200 else table
    axes, share = figure.subplots(), (table["events"] + 2) / (table["sessions"] + 4)
    half = 1.96 * np.sqrt(share * (1 - share) / (table["sessions"] + 4))
    raw = table["events"] / table["sessions"]
    plotting.band(axes, table.index, raw, (share - half).clip(0), (share + half).clip(upper=1), "Observed")
    axes.set_title(f"The {label(rate)} over time")
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    legend_below(figure)


@chart
def change(figure: Figure, summary: pd.DataFrame, rate: str) -> None:
    """The changed pages' effect, if there is one, and the site's move in its two parts."""
    first = (
        {"change": "The change's effect", "site": "The whole site"}
        if "site" in summary.index
        else {"change": "The whole site"}
    )
    names = first | {"mix": "from the traffic's mix", "behaviour": "from behaviour"}
    axes, rows = figure.subplots(), summary.loc[list(names)]
    figure.set_size_inches(8, 1.3 + 0.35 * len(rows))
    plotting.interval_rows(
        axes, names.values(), rows["mean"], rows["lower"], rows["upper"], [ESTIMATE, *[DATA] * (len(rows) - 1)]
    )
    axes.set(title=f"How the {label(rate)} moved", xlabel="Percentage points, with 95% interval")


@chart
def movers(figure: Figure, pages: pd.DataFrame, rate: str) -> None:
    """The pages that moved most, with the changed ones in another colour."""
    axes = figure.subplots()
    figure.set_size_inches(8, 1.1 + 0.26 * max(len(pages), 3))
    colours = np.where(pages["changed"], ACCENT, ESTIMATE)
    plotting.interval_rows(axes, pages.index, pages["change"], pages["lower"], pages["upper"], colours)
    title = "The pages that moved most" + " (changed ones in orange)" * bool(pages["changed"].any())
    axes.set(title=title, xlabel=f"Points of {label(rate)}, with 95% interval")
