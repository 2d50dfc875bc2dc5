"""The units above the session, such as days, at which rates may stray together."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from kikime.bounce_rate.data import names
from kikime.bounce_rate.data.cells import is_constant_within
from kikime.core.reading import values
from kikime.core.reading.tables import Table

_MOST_DATES = 1_100


def needed_units(
    table: Table, days: np.ndarray | None, groups: Mapping[str, values.Labels], covariates: Mapping[str, np.ndarray]
) -> dict[str, np.ndarray]:
    """Each row's "date", if a covariate varies by date alone; and its "period", if one varies by page and period alone.

    Such a covariate's evidence is as many days, or pages' periods, as there are, however many sessions those hold.
    """
    found, page = {}, next((each.codes for each in groups.values()), None)
    varying = {name: each for name, each in covariates.items() if page is None or not is_constant_within(each, page)}
    periods = [
        values.labels(table, column).codes for column in filter(None, [table.find(*names.PERIOD, *names.DATE_RANGE)])
    ]
    if days is not None and len(dates := np.unique(days[:: 1 + len(days) // 100_000])) > 1:
        number = np.where(np.isnat(days), -1, (days - dates[0]).astype(np.int64) + 10**6)
        date = pd.factorize(number, sort=True)[0]
        if by_date := [name for name, each in varying.items() if is_constant_within(each, date)]:
            found["date"] = date if date.max() < _MOST_DATES else date // (1 + date.max() // _MOST_DATES)
        varying, periods = {name: each for name, each in varying.items() if name not in by_date}, [date, *periods]
    elif periods and any(is_constant_within(each, periods[0]) for each in varying.values()):
        found["date"] = periods[0]
    # With no column of time, a covariate that all pages share, such as `after`, may mark the period.
    for name, each in varying.items() if page is not None else ():
        if name in names.COVARIATES or page is None:
            continue
        others = [
            pd.factorize(other)[0] for key, other in varying.items() if key != name and key not in names.COVARIATES
        ]
        for period in periods or [other for other in others if other.max() < 24]:
            if not is_constant_within(each, period) and is_constant_within(each, _pairs(page, period)):
                is_daily = days is not None and bool(periods) and period is periods[0] and period.max() > 24
                return found | {"period": _coarse(period, page, each, np.asarray(days)) if is_daily else period}
    return found


def _pairs(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return pd.factorize(first.astype(np.int64) << 32 | second)[0]


def _coarse(date: np.ndarray, page: np.ndarray, covariate: np.ndarray, days: np.ndarray) -> np.ndarray:
    """Before and after, if the covariate changed on one date. Otherwise months, or weeks in a short file."""
    order = np.lexsort((date, page))
    changes = np.flatnonzero((np.diff(page[order]) == 0) & (np.diff(covariate[order].astype(float)) != 0))
    if len(changes) and date[order][changes].max() < (first := date[order][changes + 1].min()):
        return (date >= first).astype(int)
    return pd.factorize(days.astype("datetime64[M]" if date.max() > 70 else "datetime64[W]").astype(np.int64))[0]


def over_time(days: np.ndarray | None, trials: np.ndarray, events: np.ndarray) -> pd.DataFrame:
    """The sessions, the events and the rate on each date; no rows if there are not two dates."""
    if days is None or len(dates := pd.factorize(days, sort=True)[1]) < 2:
        return pd.DataFrame({"date": []})
    place = np.searchsorted(dates, days)  # Unknown dates come last.
    sessions, total = (np.bincount(place, each)[: len(dates)] for each in (trials, events))
    return pd.DataFrame({"date": dates, "sessions": sessions, "events": total, "rate": total / sessions})
