"""Each campaign's exposure in each period, from a column or from dates; and what experiments say of it."""

import numbers
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from kikime.ad_effect.data.rows import Rows
from kikime.ad_effect.data.series import Experiment, Series
from kikime.ad_effect.data.timeline import Timeline
from kikime.core.errors import InputError, as_list, require_at_most, require_choice
from kikime.core.reading import values
from kikime.core.reading.layout import name_key
from kikime.core.reading.tables import Table
from kikime.core.text import count

MOST_CAMPAIGNS, MOST_CHANNELS, MOST_EXPERIMENTS = 50, 30, 100
_EXPERIMENT_KEYS = ("channel", "dates", "lift", "sd")


class Exposures(NamedTuple):
    """Each campaign's exposure, and the column of those that have one."""

    exposure: dict[str, np.ndarray]
    columns: dict[str, str]


def exposures(rows: Rows, campaigns: Any, sales: str, timeline: Timeline) -> Exposures:
    """`timeline` runs on past the rows, where a column is zero. Dates cover a period pro rata."""
    found, columns = {}, {}
    for name, given in _named(rows.table, campaigns).items():
        if isinstance(given, str) and (rows.table.find(given) or not any(map(str.isdigit, given))):
            columns[name] = rows.table.column(given)
            found[name] = np.pad(_from_column(rows, columns[name], sales), (0, len(timeline) - len(rows.timeline)))
        else:
            found[name] = timeline.cover(given, f"Campaign {name!r}")
    return Exposures(found, columns)


def choose_channels(spend: Mapping[str, np.ndarray], given: Any) -> tuple[str, ...]:
    """By default, the columns that vary while they are on. Flags that are 1, or a fraction for a part week, do not."""
    if given == "auto" or given == ["auto"]:
        on = {name: each[each > 0] for name, each in spend.items() if each.any()}
        is_flag = {name: each.max() <= 1 and np.median(each) == 1 for name, each in on.items()}
        found = [name for name, each in on.items() if np.ptp(each) > 1e-6 * each.max() and not is_flag[name]]
    else:
        found = [_one_of("A channel", name, spend) for name in as_list(given) if name != "none"]
    require_at_most(len(found), MOST_CHANNELS, "channels", "Add related ones together.")
    return tuple(name for name in spend if name in found)


def _one_of(what: str, given: Any, names: Mapping[str, Any]) -> str:
    name = given if given in list(names) else next((each for each in names if name_key(each) == name_key(given)), given)
    require_choice(what, name, names)
    return name


def read_experiments(series: Series, given: Any, log: bool) -> tuple[Experiment, ...]:
    """Each is a mapping with a channel, dates, the lift that was measured on them, and its sd."""
    given = given.to_dict("records") if isinstance(given, pd.DataFrame) else given
    listed = [given] if isinstance(given, Mapping) else as_list(given)
    require_at_most(len(listed), MOST_EXPERIMENTS, "experiments", "Keep the largest.")
    found = []
    for each in listed:
        if not isinstance(each, Mapping) or set(each) != set(_EXPERIMENT_KEYS):
            raise InputError(f"An experiment needs a channel, dates, a lift and an sd, and no more; not {each!r}.")
        name, lift, sd = _one_of("An experiment's channel", each["channel"], series.exposure), each["lift"], each["sd"]
        what = f"The experiment on {name!r} ({each['dates']})"
        if not all(isinstance(x, numbers.Real) and np.isfinite(float(x)) for x in (lift, sd)) or sd <= 0:
            raise InputError(f"{what} needs a number as its lift, and a number above zero as its sd.")
        cover = series.timeline.extended(len(series.sales) + 1).cover(each["dates"], what)
        is_open = str(each["dates"]).strip().endswith("..")
        if not cover.any() or (cover[series.known :].any() and not is_open):
            raise InputError(
                f"{what} must lie within the sales, which end at {series.timeline.name(series.known - 1)}."
            )
        cover = cover[:-1] * series.counted
        if not cover @ series.exposure[name]:
            raise InputError(
                f"{what} has dates on which it spent nothing. If the test was a pause, the fit sees it already."
            )
        if log and not series.is_rate and lift >= np.nansum(cover * series.sales):
            raise InputError(f"{what} has a lift of {lift:,g}, which is more than all the sales on its dates.")
        found.append(Experiment(name, cover, float(lift), float(sd)))
    return tuple(found)


def _named(table: Table, campaigns: Any) -> dict[str, Any]:
    """Each campaign's name, and its column or its dates. "tv=2026-03-01..2026-03-31" gives both."""
    if isinstance(campaigns, Mapping):
        named = {str(name): given for name, given in campaigns.items()}
    else:
        named = {}
        for given in map(str, as_list(campaigns)):
            name, equals, dates = given.partition("=")
            if table.find(given) or not (equals or ".." in given):
                named[table.column(given)] = table.column(given)
            elif equals and table.find(dates):
                named[name] = dates
            else:
                named.setdefault(name if equals else "campaign", []).append(dates if equals else given)
    require_at_most(len(named), MOST_CAMPAIGNS, "campaigns", "Give related ones as flights of one campaign.")
    return named


def _from_column(rows: Rows, column: str, sales: str) -> np.ndarray:
    if column == sales:
        raise InputError(f"Column {column!r} cannot be both the sales and a campaign.")
    per_row = np.nan_to_num(values.numbers(rows.table, column))
    rows.table.refuse(column, per_row < 0, "a campaign's spend cannot be negative.")
    exposure = pd.Series(rows.once_or_total(column, per_row))
    inside_a_flight = exposure.isna() & (exposure.ffill() > 0) & (exposure.bfill() > 0)
    if inside_a_flight.any():
        missing = count(int(inside_a_flight.sum()), rows.timeline.unit)
        rows.notes.append(f"{column!r} is taken to have run on {missing} with no row, as it did on both sides.")
    return np.where(inside_a_flight, exposure.interpolate(), exposure.fillna(0))
