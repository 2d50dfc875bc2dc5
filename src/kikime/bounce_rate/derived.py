"""The four session covariates that exports hold only indirectly: desktop, returning, holiday and daytime."""

import re
from dataclasses import dataclass

import numpy as np

from kikime.bounce_rate import names
from kikime.core import values
from kikime.core.calendars import public_holidays
from kikime.core.errors import InputError
from kikime.core.saving import saved
from kikime.core.tables import Table
from kikime.core.times import times

DERIVED = ("holiday", "desktop", "daytime", "returning")
_UNKNOWN = ["", "(not set)", "(other)", "unknown"]
_TIME_OF_DAY = r"\d\d?:\d\d(:\d\d)?"
_DESKTOP = ["desktop", "pc", "laptop", "computer", "デスクトップ", "パソコン"]
_NEW = ["new", "new visitor", "新規", "新規ユーザー"]
_RETURNING = ["returning", "established", "returning visitor", "returningcustomer", "既存", "リピーター"]


@saved
@dataclass(frozen=True)
class Clock:
    """The user's options about time."""

    column: str | None
    timezone: str | None
    holidays: str | None


class NeedsTimezone(InputError):
    """The times are UTC, and nothing says where the site's visitors are."""


def derive(table: Table, wanted: list[str], clock: Clock) -> dict[str, np.ndarray]:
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
        found |= {name: flags for name, flags in _from_time(table, clock).items() if name in wanted}
    return found


def _from_time(table: Table, clock: Clock) -> dict[str, np.ndarray]:
    found, hour = {}, None
    if hour_column := table.find(*names.HOUR):
        known = _is_known(table, hour_column)
        hour = np.full(len(table), np.nan)
        hour[known] = values.numbers(table.take(known), hour_column)
        table.refuse(hour_column, (hour < 0) | (hour > 24), "an hour lies between 0 and 23.")
    column = table.column(clock.column) if clock.column else table.find(*names.TIME)
    if column and (of_day := _time_of_day(table, column)) is not None:
        hour, column = of_day, table.find(*names.DATE)
    if column and (known := _is_known(table, column)).any():
        stamps = times(table if known.all() else table.take(known), column)
        if stamps.is_utc and clock.timezone is None:
            raise NeedsTimezone(
                f"Column {column!r} holds UTC or Unix times, and holiday and daytime need the local time. "
                "Give the site's zone, as in timezone='Asia/Tokyo'."
            )
        local = stamps.local(clock.timezone)
        days = local.astype("datetime64[D]")
        found["holiday"] = np.full(len(table), np.nan)
        found["holiday"][known] = ~np.is_busday(days) | (
            public_holidays(days, clock.holidays) if clock.holidays else False
        )
        if hour is None or (local != days).any():
            hour = np.full(len(table), np.nan)
            hour[known] = (local - days) / np.timedelta64(1, "h")
    if hour is not None:
        found["daytime"] = np.where(np.isnan(hour), np.nan, (hour >= 12) & (hour < 18))
    return found


def _time_of_day(table: Table, column: str) -> np.ndarray | None:
    """The hours of a column that holds "14:05" and no date."""
    if not re.fullmatch(_TIME_OF_DAY, str(table.cells[column].iloc[0])):
        return None
    text = values.labels(table, column)
    table.refuse(column, text.where(~text.levels.str.fullmatch(_TIME_OF_DAY)), "that is not a time such as 14:05.")
    return np.array([float(level.partition(":")[0]) for level in text.levels])[text.codes]


def _is_known(table: Table, column: str) -> np.ndarray:
    """GA4 rolls rare rows up into "(other)", in every column."""
    if table.cells[column].dtype.kind in "iufM":
        return np.ones(len(table), bool)
    return ~table.cells[column].isin(["(not set)", "(other)"]).to_numpy()
