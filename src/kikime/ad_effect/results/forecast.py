"""Sales under a plan, and how such a forecast did on periods that were held out."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from kikime.ad_effect.data.future import QUARTER, Future, with_plan
from kikime.ad_effect.data.series import LEAST_PERIODS, Series
from kikime.ad_effect.inference.prediction import predict
from kikime.ad_effect.model.design import Spec
from kikime.core.checks import check
from kikime.core.errors import InputError, require_choice, require_whole
from kikime.core.posterior import interval
from kikime.core.result import Result
from kikime.core.text import amount, count

if TYPE_CHECKING:  # Matplotlib is slow to import, and a fit does not need it.
    from matplotlib.figure import Figure

_LEAST_HELD = 0.55  # Neighbouring periods err together, so one stretch of sound intervals can hold far fewer than 95%.


def forecast(series: Series, spec: Spec, future: Future, plan: Any, seed: int) -> pd.DataFrame:
    """A row for each period of the plan, with the spend that it has."""
    whole, first = with_plan(series, future, plan)
    table = _table(whole, predict(whole, spec, seed)).iloc[first - series.known :].reset_index(drop=True)
    return table.assign(**{f"exposure[{name}]": each[first:] for name, each in whole.exposure.items()})


def _table(series: Series, draws: np.ndarray) -> pd.DataFrame:
    timeline, (lower, upper) = series.timeline, interval(draws)
    when = {"date" if timeline.dated else "period": timeline.labels[series.known :]}
    return pd.DataFrame(when | {"mean": draws.mean(axis=0), "lower": lower, "upper": upper})


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Holdout(Result):
    """A forecast of the last periods from the earlier sales. `naive` is the mean of as many periods before them."""

    periods: pd.DataFrame
    history: pd.DataFrame
    unit: str

    def _answer(self) -> str:
        table = self.periods
        own, naive = (amount((table[each] - table["sales"]).abs().mean()) for each in ("mean", "naive"))
        return (
            f"With their sales hidden, and spend and controls known, the last {count(len(table), self.unit)} were "
            f"forecast to within {own} on average; the mean of those before misses by {naive}. The 95% intervals held "
            f"{table['sales'].between(table['lower'], table['upper']).sum()} of them."
        )

    def summary(self) -> pd.DataFrame:
        """Each period's forecast, its 95% interval, and its real sales."""
        return self.periods

    def plot(self, kind: str = "holdout") -> "Figure":
        """The forecast against the real sales."""
        from kikime.ad_effect.results import mix_plots  # Slow to import.

        require_choice("kind", kind, ["holdout"])
        return mix_plots.forecast(self.history, self.periods, "A forecast of the last periods, which were held out")


def hold_out(series: Series, spec: Spec, lifts: Mapping[str, np.ndarray], periods: int | None, seed: int) -> Holdout:
    """A campaign that ran only in the held-out periods cannot be learned, so its fitted lift, of `lifts`, is added."""
    known, unit = series.known, series.timeline.unit
    periods = min(series.timeline.periods_in(QUARTER), known // 5) if periods is None else periods
    require_whole("periods", periods, 1, known // 2)
    cut, whole = int(np.flatnonzero(series.observed[: known - periods]).max(initial=0)) + 1, series.head(known)
    earlier = whole.observed & (np.arange(known) < cut)
    learned = (
        {name: each for name, each in whole.exposure.items() if np.ptp(each[earlier]) > 0} if earlier.any() else {}
    )
    if earlier.sum() < LEAST_PERIODS or not learned or np.ptp(whole.sales[earlier]) == 0:
        raise InputError(f"There is too little to learn from before the last {count(periods, unit)}.")
    hidden = replace(
        whole,
        sales=np.where(np.arange(known) < cut, whole.sales, np.nan),
        exposure=learned,
        channels=tuple(name for name in whole.channels if name in learned),
        experiments=tuple(
            replace(each, cover=each.cover[:known])
            for each in series.experiments
            if each.channel in learned and not each.cover[cut:].any()
        ),
    )
    draws = predict(hidden, spec, seed) + sum(lifts[name][cut:known] for name in whole.exposure if name not in learned)
    table = _table(hidden, draws).assign(sales=whole.sales[cut:], naive=whole.sales[earlier][-periods:].mean())
    table = table[whole.observed[cut:]].reset_index(drop=True)
    held = table["sales"].between(table["lower"], table["upper"])
    advice = (
        f"A forecast of the last {count(len(table), unit)} held only {held.sum()} of them in its intervals. Something "
        "that the model does not know of moved sales then; add it as a control or an event."
    )
    checks = (check("forecast", held.mean(), ok=held.mean() >= _LEAST_HELD or len(held) < 4, advice=advice),)
    return Holdout(periods=table, history=history(whole, periods), unit=unit, checks=checks, notes=())


def history(series: Series, ahead: int) -> pd.DataFrame:
    """The last known sales, to draw before a forecast of this many periods."""
    shown = series.observed & (np.arange(len(series.sales)) >= series.known - max(4 * ahead, 24))
    return pd.DataFrame({"date": series.timeline.labels[shown], "sales": series.sales[shown]})
