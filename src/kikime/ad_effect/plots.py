"""The ad-effect figures."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from kikime.core import plotting
from kikime.core.plotting import ACCENT, DATA, ESTIMATE, SERIES, TRUTH, label, legend_below

if TYPE_CHECKING:
    from kikime.ad_effect.placebo import Placebo
    from kikime.ad_effect.result import AdEffect

_ALL = slice(None)


def _near_campaigns(result: "AdEffect") -> slice:
    on = np.flatnonzero(np.any(list(result.series.exposure.values()), axis=0))
    margin = max(7, (on[-1] - on[0]) // 2)
    return slice(max(0, on[0] - margin), on[-1] + margin + 1)


def _panel(axes: Axes, result: "AdEffect", title: str, part: slice) -> np.ndarray:
    """Title the axes, shade the campaigns, and return the x values."""
    x = result.series.timeline.labels[part]
    edges = np.append(x, x[-1] + (x[-1] - x[-2])).astype("datetime64[h]" if result.series.timeline.dated else float)
    edges = edges - (edges[1] - edges[0]) / 2
    for position, (name, exposure) in enumerate(result.series.exposure.items()):
        flights = np.flatnonzero(np.diff(exposure[part] > 0, prepend=False, append=False)).reshape(-1, 2)
        for start, end in flights if not exposure.all() else ():
            colour = SERIES[position % len(SERIES)]
            shown = f"{label(name, 24)} on"
            axes.axvspan(edges[start], edges[end], color=colour, alpha=0.16, linewidth=0, label=shown)
    axes.set(title=title, xlim=edges[[0, -1]])
    plotting.thousands(axes.yaxis)
    return x


def _curve(axes: Axes, result: "AdEffect", x: np.ndarray, part: slice, column: str, name: str) -> None:
    rows = result.by_period.iloc[part]
    plotting.band(axes, x, rows[column], rows[f"{column}_lower"], rows[f"{column}_upper"], name)
    if truth := result.series.truth:
        level, effect = truth["level"], truth["effect"]
        known = {"baseline": level, "fitted": level + effect, "lift": effect, "cumulative": np.nancumsum(effect)}
        if column in known:
            axes.plot(x, known[column][part], color=TRUTH, linewidth=1.5, linestyle="--", label="Truth")


def _sales(axes: Axes, result: "AdEffect", x: np.ndarray, part: slice) -> None:
    sales, aside = result.series.sales[part], result.by_period["set_aside"].to_numpy()[part]
    style: dict[str, Any] = {"marker": ".", "markersize": 3} if len(x) < 200 or np.isnan(sales).any() else {}
    axes.plot(x, sales, color=DATA, linewidth=0.7, label="Actual", **style)
    if aside.any():
        axes.plot(x[aside], sales[aside], "x", color=ACCENT, label="Set aside")
    axes.set_ylabel(label(result.series.sales_name, 24))


def _against_sales(axes: Axes, result: "AdEffect", title: str, column: str, part: slice = _ALL) -> None:
    x = _panel(axes, result, title, part)
    _sales(axes, result, x, part)
    _curve(axes, result, x, part, column, "Estimate")


def _lift(axes: Axes, result: "AdEffect", title: str, column: str, part: slice = _ALL) -> None:
    x = _panel(axes, result, title, part)
    axes.axhline(0, color="black", linewidth=0.6)
    _curve(axes, result, x, part, column, "Estimate")
    axes.set_ylabel("Added")


def overview(figure: Figure, result: "AdEffect") -> None:
    """Sales against the baseline, and the gap between them added up."""
    figure.set_size_inches(8, 4.4)
    top, bottom = figure.subplots(2, sharex=True)
    part = _near_campaigns(result)
    _against_sales(top, result, "Actual sales, and the estimate with no campaign", "baseline", part)
    _lift(bottom, result, "Added so far", "cumulative", part)
    legend_below(figure)


def data(figure: Figure, result: "AdEffect") -> None:
    """Sales, with the campaigns shaded."""
    axes = figure.subplots()
    _sales(axes, result, _panel(axes, result, "Sales and campaigns", _ALL), _ALL)
    legend_below(figure)


def level(figure: Figure, result: "AdEffect") -> None:
    """The level with its cycles and controls: sales without the campaigns."""
    _against_sales(figure.subplots(), result, "The level: sales with no campaign", "baseline")
    legend_below(figure)


def fit(figure: Figure, result: "AdEffect") -> None:
    """Level plus effect, against the data."""
    _against_sales(figure.subplots(), result, "Level plus effect, against actual sales", "fitted")
    legend_below(figure)


def effect(figure: Figure, result: "AdEffect") -> None:
    """What all campaigns added in each period."""
    _lift(figure.subplots(), result, f"Added in each {result.series.timeline.unit}", "lift")
    legend_below(figure)


def zoom(figure: Figure, result: "AdEffect") -> None:
    """Each campaign's effect, close up."""
    names = list(result.series.exposure)
    figure.set_size_inches(8, 1.6 + 2 * len(names))
    for axes, name in zip(figure.subplots(len(names), sharex=True, squeeze=False).ravel(), names, strict=True):
        title = f"Added by {label(name)} in each {result.series.timeline.unit}"
        _lift(axes, result, title, f"lift[{name}]" if len(names) > 1 else "lift", _near_campaigns(result))
    legend_below(figure)


def cumulative(figure: Figure, result: "AdEffect") -> None:
    """The lift, added up."""
    _lift(figure.subplots(), result, "Added so far", "cumulative", _near_campaigns(result))
    legend_below(figure)


def trace(figure: Figure, result: "AdEffect") -> None:
    """The chains of the lift and of the scales."""
    shown = [name for name in result.samples if name == "lift" or name.startswith(("sd_", "burst_time[", "carryover["))]
    plotting.traces(figure, {name: result.samples[name] for name in shown[:12]})


def placebo(figure: Figure, result: "Placebo") -> None:
    """Pretend campaigns' lifts beside the real one's."""
    axes, trials = figure.subplots(), result.trials
    figure.set_size_inches(8, 1.5 + 0.27 * len(trials))
    names = [*(f"Pretend, from {start}" for start in trials["start"]), "The real campaign"]
    mean, lower, upper = np.vstack([trials[["mean", "lower", "upper"]], result.real]).T
    plotting.interval_rows(axes, names, mean, lower, upper, [DATA] * len(trials) + [ESTIMATE])
    axes.set(title="Pretend campaigns should straddle zero", xlabel="Lift, with its 95% interval")


KINDS: dict[str, Callable[..., None]] = {
    plot.__name__: plot for plot in (overview, data, level, effect, zoom, fit, cumulative, trace)
}
