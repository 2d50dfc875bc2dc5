"""The four session covariates that exports hold only indirectly: desktop, returning, holiday and daytime."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from kikime.bounce_rate.data import names
from kikime.bounce_rate.data.encoding import Covariate
from kikime.core.errors import InputError, Option
from kikime.core.frozen import Frozen
from kikime.core.reading import values
from kikime.core.reading.calendars import days_off
from kikime.core.reading.tables import Table
from kikime.core.reading.times import Times, times

DERIVED = ("holiday", "desktop", "daytime", "returning")
_UNKNOWN = ["", "(not set)", "(other)", "unknown"]
_TIME_OF_DAY = r"\d\d?:\d\d(:\d\d)? ?([ap]m)?"
_DESKTOP = ["desktop", "pc", "laptop", "computer", "デスクトップ", "パソコン"]
_NEW = ["new", "new visitor", "新規", "新規ユーザー"]
_RETURNING = ["returning", "established", "returning visitor", "returningcustomer", "既存", "リピーター"]


@dataclass(frozen=True)
class Clock(Frozen):
    """The user's options about time."""

    column: str | None
    timezone: str | None
    holidays: str | None


class NeedsTimezone(InputError):
    """The times are UTC, and nothing says where the site's visitors are."""


class When(NamedTuple):
    """Each row's local day (NaT if unknown) and hour, where the table has them. `needs_zone` names a column of UTC."""

    days: np.ndarray | None = None
    hour: np.ndarray | None = None
    needs_zone: str | None = None


def derive(table: Table, wanted: list[str], clock: Clock, when: When | None = None) -> dict[str, np.ndarray]:
    """Those of the wanted covariates that the table can supply, as 1, 0, or NaN where a row does not say."""
    found = {}
    if "desktop" in wanted and (column := table.find(*names.DEVICE)):
        device = values.folded(table, column)
        found["desktop"] = np.where(device.levels.isin(_UNKNOWN), np.nan, device.levels.isin(_DESKTOP))[device.codes]
    if "returning" in wanted and (column := table.find(*names.VISITOR)):
        visitor = values.folded(table, column)
        table.refuse(
            column,
            visitor.where(~visitor.levels.isin(_NEW + _RETURNING + _UNKNOWN)),
            "that is neither new nor returning.",
        )
        found["returning"] = np.where(visitor.levels.isin(_UNKNOWN), np.nan, visitor.levels.isin(_RETURNING))[
            visitor.codes
        ]
    elif "returning" in wanted and (column := table.find(*names.SESSION_NUMBER)):
        found["returning"] = np.sign(values.numbers(table, column, whole=True).clip(1) - 1)
    if "holiday" in wanted or "daytime" in wanted:
        found |= {
            name: flags for name, flags in _from_time(when or read_times(table, clock), clock).items() if name in wanted
        }
    return found


def on_timezone(table: Table, clock: Clock, covariates: Iterable[Covariate]) -> list[str]:
    """Refuse an unknown zone or country, and say if a zone was given and changed nothing."""
    Times(np.zeros(1, "datetime64[us]")).local(clock.timezone)
    days_off(np.zeros(1, "datetime64[D]"), clock.holidays)
    if clock.timezone is None or "notes" in table.cells.attrs:  # Raw events were counted in that zone.
        return []
    column = clock.column or table.find(*names.TIME)
    if not column or not any(each.name in ("holiday", "daytime") and not table.find(each.name) for each in covariates):
        return ["The timezone was not used, as nothing is derived from a time."]
    with suppress(InputError):  # The first row alone may be an unclear date, or a time of day. Neither has a zone.
        if times(table.take(np.flatnonzero(_is_known(table, column))[:1]), column).offset is not None:
            return []
    return [f"The timezone was not used: the times in {column!r} have no zone, and so are local already."]


def _from_time(when: When, clock: Clock) -> dict[str, np.ndarray]:
    if when.needs_zone:
        problem = f"Column {when.needs_zone!r} holds UTC or Unix times, and holiday and daytime need the local time. "
        raise NeedsTimezone(problem, "Give the site's zone, as in ", Option("timezone", "Asia/Tokyo"), ".")
    found = {}
    if when.days is not None:
        found["holiday"], known = np.full(len(when.days), np.nan, np.float32), ~np.isnat(when.days)
        found["holiday"][known] = days_off(when.days[known], clock.holidays)
    if when.hour is not None:
        found["daytime"] = np.where(np.isnan(when.hour), np.float32("nan"), (when.hour >= 12) & (when.hour < 18))
    return found


def read_times(table: Table, clock: Clock) -> When:
    """From a column of times, or from one of dates and one of hours."""
    column, hour_column = (
        table.column(clock.column) if clock.column else table.find(*names.TIME),
        table.find(*names.HOUR),
    )
    for name in filter(None, [column, table.find(*names.TIME)]):
        if re.fullmatch(_TIME_OF_DAY, str(table.cells[name].iloc[0]).lower()):
            column, hour_column = table.find(*names.DATE) if name == column else column, name
    hour = _hours(table, hour_column) if hour_column else None
    if not column or not (known := _is_known(table, column)).any():
        return When(hour=hour)
    stamps = times(table if known.all() else table.take(known), column)
    at_midnight = (stamps.clock == stamps.clock.astype("datetime64[D]")).all()
    first = table.cells[column].iloc[known.argmax()]
    is_dates = at_midnight and (
        hour is not None or isinstance(first, pd.Timestamp) or not re.search(r":|\d{9}", str(first))
    )
    local, days = (
        stamps.clock if is_dates else stamps.local(clock.timezone),
        np.full(len(table), "NaT", "datetime64[D]"),
    )
    days[known] = local
    if not is_dates:
        hour = np.full(len(table), np.nan, np.float32)
        hour[known] = (local - days[known]) / np.timedelta64(1, "h")
    return When(days, hour, column if stamps.is_utc and clock.timezone is None and not is_dates else None)


def _hours(table: Table, column: str) -> np.ndarray:
    """Whole hours from 15, "15:05" or "3:05 PM"."""
    text = values.folded(table, column)
    found = [re.fullmatch(r"(\d\d?)(?:[:.][\d:]+)? ?([ap]m)?", level) for level in text.levels]
    hours = np.array([np.nan if not m else int(m[1]) % 12 + 12 * (m[2] == "pm") if m[2] else int(m[1]) for m in found])
    table.refuse(column, ~(hours <= 24)[text.codes] & _is_known(table, column), "that is not an hour or a time of day.")
    return hours[text.codes]


def _is_known(table: Table, column: str) -> np.ndarray:
    """GA4 rolls rare rows up into "(other)", in every column."""
    if table.cells[column].dtype.kind in "iufM":
        return np.ones(len(table), bool)
    return ~table.cells[column].isin(["(not set)", "(other)"]).to_numpy()
