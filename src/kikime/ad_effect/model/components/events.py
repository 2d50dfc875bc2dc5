"""The calendar's own effects: events, public holidays, the lengths of months, and peaks on fixed dates."""

import numpy as np

from kikime.ad_effect.data.series import Series
from kikime.ad_effect.data.timeline import Timeline
from kikime.ad_effect.model.components.base import Regression, Yardstick


def events(series: Series, growth: np.ndarray, yardstick: Yardstick) -> list[Regression]:
    """A constant effect for each event, and one for all holidays, which is multiplied by `growth`."""
    return [
        yardstick.single(name, on * growth if name == "holiday" else on, reported=True)
        for name, on in series.calendar.items()
        if np.ptp(on[yardstick.observed]) > 0
    ]


def month_lengths(series: Series, level: np.ndarray, yardstick: Yardstick) -> list[Regression]:
    """A month that is 3% longer sells 3% more, if its coefficient is 1. It is learned, as subscriptions have 0.

    `level` is what a whole further period would add to sales.
    """
    days = series.timeline.ends - series.timeline.starts
    if series.is_rate or series.timeline.unit not in ("month", "quarter"):
        return []
    extra = days / days[yardstick.observed].mean() - 1
    return [Regression("the lengths of the months", (extra * level)[:, None], np.ones(1))]


def same_dates(series: Series, yardstick: Yardstick) -> list[Regression]:
    """Smooth waves cannot follow a peak with sharp edges. So compare a campaign's dates with those of other years."""
    found = []
    for name in series.flighted:
        exposure = series.exposure[name]
        dates = _same_dates_each_year(series.timeline, exposure > 0)
        without_campaign = dates[yardstick.observed & (exposure == 0)].sum()
        if dates.mean() < 0.5 and without_campaign >= 0.4 * (exposure > 0).sum():
            found.append(yardstick.single(f"the dates of {name} in every year", dates, reported=False))
    return found


def _same_dates_each_year(timeline: Timeline, on: np.ndarray) -> np.ndarray:
    """The part of each period that falls on calendar dates on which `on` is true in some year."""
    days = timeline.days.astype("datetime64[D]")
    months = days.astype("datetime64[M]")
    calendar_date = months.astype(int) % 12 * 31 + (days - months).astype(int)
    period = np.searchsorted(timeline.starts, timeline.days, side="right") - 1
    return timeline.share(np.isin(calendar_date, calendar_date[on[period]]))
