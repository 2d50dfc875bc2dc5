"""The ad-effect figures."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from kikime.core import plotting
from kikime.core.plotting import ACCENT, DATA, ESTIMATE, SERIES, TRUTH, chart, label, legend_below

_ALL = slice(None)
_MOST_PANELS = 8


class Periods(NamedTuple):
    """The table of periods, with `true_level` and `true_effect` if they are known, and the words for its axes."""

    table: pd.DataFrame
    sales_name: str
    unit: str
    is_rate: bool
    shaded: list[str]
    channels: tuple[str, ...]

    @property
    def exposure(self) -> dict[str, np.ndarray]:
        """Each campaign's exposure, by its name."""
        return {name[9:-1]: self.table[name].to_numpy() for name in self.table if name.startswith("exposure[")}


def _near_campaigns(periods: Periods) -> slice:
    on = np.flatnonzero(np.any(list(periods.exposure.values()), axis=0))
    margin = max(7, (on[-1] - on[0]) // 2)
    return slice(max(0, on[0] - margin), on[-1] + margin + 1)


def _open(periods: Periods, part: slice) -> tuple[np.ndarray, pd.DataFrame]:
    """The x values and the rows to draw. Closed days would turn every line into a comb."""
    rows = periods.table.iloc[part]
    rows = rows[~rows["closed"]] if "closed" in rows else rows
    return rows.iloc[:, 0].to_numpy(), rows


def _panel(axes: Axes, periods: Periods, title: str, part: slice, only: str | None = None) -> None:
    """Title the axes, and shade the campaigns, or `only` one of them."""
    x = periods.table.iloc[part, 0].to_numpy()
    edges = np.append(x, x[-1] + (x[-1] - x[-2])).astype("datetime64[h]" if x.dtype.kind == "M" else float)
    edges = edges - (edges[1] - edges[0]) / 2
    exposures = {name: exposure for name, exposure in periods.exposure.items() if only in (None, name)}
    exposures = {name: exposure for name, exposure in exposures.items() if name in periods.shaded}
    if len(exposures) > len(SERIES):
        exposures = {"Any campaign": np.any(list(exposures.values()), axis=0)}
    for position, (name, exposure) in enumerate(exposures.items()):
        flights = np.flatnonzero(np.diff(exposure[part] > 0, prepend=False, append=False)).reshape(-1, 2)
        for start, end in flights if not exposure.all() else ():
            colour = SERIES[position % len(SERIES)]
            shown = "On" if only and len(periods.exposure) > 1 else f"{label(name, 24)} on"
            axes.axvspan(edges[start], edges[end], color=colour, alpha=0.16, linewidth=0, label=shown)
    axes.set(title=title, xlim=edges[[0, -1]])
    plotting.thousands(axes.yaxis)


def _curve(axes: Axes, periods: Periods, part: slice, column: str, name: str) -> None:
    x, rows = _open(periods, part)
    plotting.band(axes, x, rows[column], rows[f"{column}_lower"], rows[f"{column}_upper"], name)
    if "true_effect" in rows:
        level, effect = periods.table[["true_level", "true_effect"]].to_numpy().T
        known = {"baseline": level, "fitted": level + effect, "lift": effect, "cumulative": np.nancumsum(effect)}
        if column in known:
            axes.plot(x, known[column][rows.index], color=TRUTH, linewidth=1.5, linestyle="--", label="Truth")


def _sales(axes: Axes, periods: Periods, part: slice) -> None:
    x, rows = _open(periods, part)
    sales, aside = rows["sales"].to_numpy(), rows["set_aside"].to_numpy()
    style: dict[str, Any] = {"marker": ".", "markersize": 3} if len(x) < 200 or np.isnan(sales).any() else {}
    axes.plot(x, sales, color=DATA, linewidth=0.7, label="Actual", **style)
    if aside.any():
        axes.plot(x[aside], sales[aside], "x", color=ACCENT, label="Set aside")
    axes.set_ylabel(label(periods.sales_name))


def _against_sales(axes: Axes, periods: Periods, title: str, column: str, part: slice = _ALL) -> None:
    _panel(axes, periods, title, part)
    _sales(axes, periods, part)
    _curve(axes, periods, part, column, "Estimate")


def _lift(axes: Axes, periods: Periods, title: str, column: str, part: slice = _ALL, only: str | None = None) -> None:
    _panel(axes, periods, title, part, only)
    axes.axhline(0, color="black", linewidth=0.6)
    _curve(axes, periods, part, column, "Estimate")
    axes.set_ylabel("Added")


@chart
def overview(figure: Figure, periods: Periods) -> None:
    """Sales against the baseline, and the gap between them added up."""
    figure.set_size_inches(8, 4.4)
    top, bottom = figure.subplots(2, sharex=True)
    part = _near_campaigns(periods)
    _against_sales(top, periods, "Actual sales, and the estimate with no campaign", "baseline", part)
    if periods.is_rate:
        _lift(bottom, periods, f"Change in each {periods.unit}", "lift", part)
    else:
        _lift(bottom, periods, "Added so far", "cumulative", part)
    legend_below(figure)


@chart
def regions(figure: Figure, periods: Periods) -> None:
    """The treated regions against what the others lead one to expect, before the test and in it."""
    figure.set_size_inches(8, 4.4)
    top, bottom = figure.subplots(2, sharex=True)
    _against_sales(top, periods, "The treated regions, and what the others predict", "baseline")
    _panel(bottom, periods, "The gap between them", _ALL)
    x, rows = _open(periods, _ALL)
    bottom.axhline(0, color="black", linewidth=0.6)
    bottom.plot(x, rows["sales"] - rows["baseline"], color=DATA, linewidth=0.9)
    legend_below(figure)


@chart
def data(figure: Figure, periods: Periods) -> None:
    """Sales, with the campaigns shaded, and the channels' spend below."""
    axes, *below = figure.subplots(1 + bool(periods.channels), sharex=True, squeeze=False).ravel()
    _panel(axes, periods, "Sales and campaigns" if periods.shaded else "Sales", _ALL)
    _sales(axes, periods, _ALL)
    for axes in below:
        figure.set_size_inches(8, 5)
        spend = pd.DataFrame({name: periods.exposure[name] for name in periods.channels})
        spend = plotting.largest_columns(spend, len(SERIES))
        names = [label(name, 28) for name in spend]
        axes.stackplot(
            periods.table.iloc[:, 0], *spend.to_numpy().T, labels=names, colors=SERIES, step="mid", linewidth=0
        )
        axes.set_title(f"Spend in each {periods.unit}")
        plotting.thousands(axes.yaxis)
    legend_below(figure)


@chart
def level(figure: Figure, periods: Periods) -> None:
    """The level with its cycles and controls: sales without the campaigns."""
    _against_sales(figure.subplots(), periods, "The level: sales with no campaign", "baseline")
    legend_below(figure)


@chart
def fit(figure: Figure, periods: Periods) -> None:
    """Level plus effect, against the data."""
    _against_sales(figure.subplots(), periods, "Level plus effect, against actual sales", "fitted")
    legend_below(figure)


@chart
def effect(figure: Figure, periods: Periods) -> None:
    """What all campaigns added in each period."""
    _lift(figure.subplots(), periods, f"Added in each {periods.unit}", "lift")
    legend_below(figure)


@chart
def zoom(figure: Figure, periods: Periods) -> None:
    """Each campaign's effect, close up; of many, the largest."""
    names = list(periods.exposure)
    if len(names) > _MOST_PANELS:
        names = sorted(names, key=lambda name: -abs(periods.table[f"lift[{name}]"].sum()))[:_MOST_PANELS]
    figure.set_size_inches(8, 1.6 + 2 * len(names))
    for axes, name in zip(figure.subplots(len(names), sharex=True, squeeze=False).ravel(), names, strict=True):
        title = f"Added by {label(name)} in each {periods.unit}"
        _lift(axes, periods, title, f"lift[{name}]" if len(names) > 1 else "lift", _near_campaigns(periods), name)
        if name in periods.channels:
            x, rows = _open(periods, _near_campaigns(periods))
            behind, spend = axes.twinx(), rows[f"exposure[{name}]"]
            behind.fill_between(x, spend, step="mid", color=SERIES[0], alpha=0.35, linewidth=0, label="Spend (right)")
            behind.set(ylim=(0, 2.5 * spend.max()), yticks=[0, float(f"{spend.max():.2g}")])
            behind.grid(visible=False)
            plotting.thousands(behind.yaxis)
            axes.set_ylim(bottom=0)
    legend_below(figure)


@chart
def cumulative(figure: Figure, periods: Periods) -> None:
    """The lift, added up."""
    _lift(figure.subplots(), periods, "Added so far", "cumulative", _near_campaigns(periods))
    legend_below(figure)


def trace(draws: pd.DataFrame) -> Figure:
    """The chains of the lift, of the baseline's scales, and of the first campaigns' own."""
    own = draws.filter(regex=r"^(sd_effect|burst_time|carryover)\[").iloc[:, :3]
    return plotting.traces(draws.filter(["lift", "sd_observation", "sd_level"]).join(own))


@chart
def placebo(figure: Figure, trials: pd.DataFrame, real: tuple[float, ...]) -> None:
    """Pretend campaigns' lifts beside the real one's."""
    axes = figure.subplots()
    figure.set_size_inches(8, 1.5 + 0.27 * len(trials))
    where = (
        "In " + trials["regions"].map(plotting.first_of) if "regions" in trials else "Pretend, from " + trials["start"]
    )
    names = [*where, "The real campaign"]
    mean, lower, upper = np.vstack([trials[["mean", "lower", "upper"]], real]).T
    plotting.interval_rows(axes, names, mean, lower, upper, [DATA] * len(trials) + [ESTIMATE])
    axes.set(title="Pretend campaigns should straddle zero", xlabel="Lift, with its 95% interval")


OVER_TIME = {
    "overview": overview,
    "regions": regions,
    "data": data,
    "level": level,
    "effect": effect,
    "zoom": zoom,
    "fit": fit,
    "cumulative": cumulative,
}
