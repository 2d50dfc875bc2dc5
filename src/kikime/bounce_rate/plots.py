"""The bounce-rate figures."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from kikime.bounce_rate.traffic import WORST
from kikime.core import plotting
from kikime.core.plotting import ACCENT, DATA, ESTIMATE, TRUTH, label, legend_below
from kikime.core.text import amount

if TYPE_CHECKING:
    from kikime.bounce_rate.result import BounceRate

_MOST_DRIVERS = 25


def ranking(figure: Figure, result: "BounceRate", group: str | None) -> None:
    """The ten worst levels."""
    worst, axes = result.ranking(group).head(WORST), figure.subplots()
    figure.set_size_inches(8, 1.1 + 0.26 * max(len(worst), 3))
    plotting.interval_rows(axes, worst.index, worst["excess"], worst["lower"], worst["upper"])
    harm = f"{'Extra' if result.event.harmful else 'Missing'} {label(result.event.name)}"
    axes.set(
        title="Where there is most to gain",
        xlabel=f"{harm} against a typical {label(worst.index.name)}, with 95% interval",
    )


def rates(figure: Figure, result: "BounceRate", group: str | None) -> None:
    """Raw against shrunken rates."""
    table, axes = result.rates(group), figure.subplots()
    figure.set_size_inches(8, 4.2)
    size = 6 + 250 * np.sqrt(table["sessions"] / table["sessions"].max())
    axes.axline((result.observed_rate,) * 2, slope=1, color=DATA, linewidth=0.8, label="No shrinkage")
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


def _drivers(result: "BounceRate") -> tuple[pd.DataFrame, list[str]]:
    """The strongest drivers, and labels that say what step each is measured over."""
    effects = result.effects()
    effects = effects.loc[(effects["points"] * effects["usual_step"]).abs().nlargest(_MOST_DRIVERS).index]
    return effects, [
        label(name, 28) + f" (+{amount(step)})" * (step != 1) for name, step in effects["usual_step"].items()
    ]


def coefficients(figure: Figure, result: "BounceRate", _: str | None) -> None:
    """Violins of the coefficients and the groups' sds."""
    effects, labels = _drivers(result)
    steps = effects["usual_step"].to_dict() | {f"sd[{group}]": 1 for group in result.cells.codes} or {"intercept": 1}
    axes = figure.subplots()
    figure.set_size_inches(8, 1.3 + 0.36 * len(steps))
    samples = pd.DataFrame({row: result.samples[name] * step for row, (name, step) in enumerate(steps.items())})
    sns.violinplot(
        samples, orient="h", ax=axes, color=ESTIMATE, alpha=0.45, inner=None, linewidth=0, density_norm="width"
    )
    if known := {row: result.truth[name] * steps[name] for row, name in enumerate(steps) if name in result.truth}:
        axes.plot(list(known.values()), list(known), "D", color=TRUTH, markeredgecolor="white", label="Truth")
        legend_below(figure)
    axes.axvline(0, color="black", linewidth=0.6)
    axes.set_yticks(range(len(steps)), [*labels, *map(label, list(steps)[len(labels) :])])
    axes.set(title="What the data says about each parameter", xlabel="Log-odds")


def points(figure: Figure, result: "BounceRate", _: str | None) -> None:
    """Each driver in percentage points."""
    effects, labels = _drivers(result)
    axes, scaled = figure.subplots(), effects.mul(effects["usual_step"], axis=0)
    figure.set_size_inches(8, 1.1 + 0.3 * max(len(effects), 2))
    plotting.interval_rows(axes, labels, scaled["points"], scaled["points_lower"], scaled["points_upper"])
    axes.set(
        title=f"How each driver moves the {label(result.event.rate)}", xlabel="Percentage points, with 95% interval"
    )


def roc(figure: Figure, result: "BounceRate", _: str | None) -> None:
    """ROC curves on held-out sessions."""
    axes = figure.subplots()
    figure.set_size_inches(8, 4.2)
    axes.plot([0, 1], [0, 1], color=DATA, linewidth=0.8, label="Chance")
    for (name, scored), colour in zip(result.held_out.items(), (ESTIMATE, ACCENT), strict=True):
        axes.plot(*scored.roc, color=colour, label=f"{name.capitalize()}: AUC {scored.figures['auc']:.3f}")
    axes.set(title="ROC on held-out sessions", xlabel="False positive rate", ylabel="True positive rate", aspect=1)
    legend_below(figure)


def calibration(figure: Figure, result: "BounceRate", _: str | None) -> None:
    """Predicted against observed rates on held-out sessions."""
    axes = figure.subplots()
    axes.axline((result.observed_rate,) * 2, slope=1, color=DATA, linewidth=0.8, label="Perfect")
    for (name, scored), colour in zip(result.held_out.items(), (ESTIMATE, ACCENT), strict=True):
        axes.plot(
            scored.calibration["predicted"], scored.calibration["observed"], "o-", color=colour, label=name.capitalize()
        )
    axes.set(title="Calibration on held-out sessions, in tenths", xlabel="Predicted rate", ylabel="Observed rate")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    legend_below(figure)


def trace(figure: Figure, result: "BounceRate", _: str | None) -> None:
    """The chains of the sds and of the first coefficients."""
    plotting.traces(figure, dict(list(result.samples.items())[::-1][:10]))


KINDS: dict[str, Callable[..., None]] = {
    plot.__name__: plot for plot in (ranking, rates, coefficients, points, roc, calibration, trace)
}
