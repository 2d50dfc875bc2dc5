"""Weekly, yearly and other cycles, as Fourier terms."""

import numbers
from typing import Any

import numpy as np

from kikime.ad_effect.data.timeline import Timeline
from kikime.core.errors import InputError, Option, as_list, require_choice

YEAR = 365.25
_MOST_HARMONICS = 10
_PER_YEAR = {"month": 12, "quarter": 4}


def choose_cycles(timeline: Timeline, seasonality: Any) -> tuple[str, ...]:
    """Each is "weekly", "yearly", or a length in periods. "auto" takes those that the dates can support."""
    days = timeline.ends[-1] - timeline.starts[0]
    possible = {
        "weekly": timeline.unit == "day" and days >= 21,
        "yearly": timeline.dated and timeline.unit != "year" and days >= 728,
    }
    cycles = []
    for given in as_list(seasonality or None):
        if isinstance(given, numbers.Real) or str(given).replace(".", "", 1).isdecimal():
            if not 2 <= float(given) <= len(timeline) / 2:
                raise InputError(
                    Option("seasonality", given), " needs a length of at least 2 periods, and two full cycles."
                )
            cycles.append(f"{float(given):g}")
            continue
        require_choice("seasonality", given, ["auto", "none", *possible])
        if not possible.get(given, True):
            needs = "three weeks of daily data" if given == "weekly" else "two years of dated data"
            raise InputError(
                Option("seasonality", given), f" needs {needs}. Without dates, give the cycle's length, such as 12."
            )
        cycles += [name for name, can in possible.items() if can and given in ("auto", name)]
    return tuple(dict.fromkeys(cycles))


def cycle_terms(timeline: Timeline, cycle: str) -> np.ndarray:
    """Sines and cosines, one column each. A short cycle gets them all, which is one effect for each of its periods."""
    if cycle == "weekly":
        clock, length, periods = timeline.starts, 7.0, 7.0
    elif cycle == "yearly" and timeline.unit not in _PER_YEAR:
        clock, length, periods = timeline.starts, YEAR, YEAR / (timeline.ends[0] - timeline.starts[0])
    else:
        length = periods = float(_PER_YEAR[timeline.unit] if cycle == "yearly" else cycle)
        clock = np.arange(len(timeline))
    harmonics = np.arange(1, min(int(periods / 2), _MOST_HARMONICS) + 1)
    angle = 2 * np.pi * np.outer(clock % length / length, harmonics)
    return np.column_stack([np.cos(angle), np.sin(angle[:, 2 * harmonics < periods])])


def same_dates_each_year(timeline: Timeline, on: np.ndarray) -> np.ndarray:
    """The part of each period that falls on calendar dates on which `on` is true in some year."""
    days = timeline.days.astype("datetime64[D]")
    months = days.astype("datetime64[M]")
    calendar_date = months.astype(int) % 12 * 31 + (days - months).astype(int)
    period = np.searchsorted(timeline.starts, timeline.days, side="right") - 1
    return timeline.share(np.isin(calendar_date, calendar_date[on[period]]))
