"""From a table to one checked series: sales, each campaign's exposure, and what else to adjust for."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from kikime.ad_effect.data.timeline import Timeline, date_column, lay_out
from kikime.core.errors import InputError, Option, as_list, require_at_most, require_choice
from kikime.core.frozen import Frozen
from kikime.core.reading import Data, Read, values
from kikime.core.reading.calendars import public_holidays
from kikime.core.reading.tables import Table, read_table
from kikime.core.text import count

MOST_CAMPAIGNS = 12
MOST_REGRESSORS = 100
LEAST_PERIODS = 12


@dataclass(frozen=True)
class Series(Frozen):
    """Arrays with one entry for each period. Sales are NaN in a gap; `truth` is filled only for simulated data."""

    timeline: Timeline
    sales_name: str
    sales: np.ndarray
    exposure: dict[str, np.ndarray]
    controls: dict[str, np.ndarray]
    calendar: dict[str, np.ndarray]
    truth: dict[str, np.ndarray]


@dataclass(frozen=True)
class _Rows:
    """A table and the period that each of its rows falls in."""

    table: Table
    timeline: Timeline
    position: np.ndarray
    notes: list[str]

    def total(self, per_row: np.ndarray) -> np.ndarray:
        """The sum in each period: unknown where it has no row, or where any of its rows is empty."""
        rows = np.bincount(self.position, minlength=len(self.timeline))
        return np.where(rows > 0, np.bincount(self.position, per_row, len(self.timeline)), np.nan)

    def once_or_total(self, column: str, per_row: np.ndarray) -> np.ndarray:
        """A flag, or a day's figure that is repeated on each of the day's orders, counts once. The rest add up."""
        grouped = pd.Series(per_row).groupby(self.position)
        if grouped.ngroups == len(per_row):
            return self.total(per_row)
        once = np.isin(per_row, [0, 1]).all() or (grouped.nunique() <= 1).all()
        self.notes.append(f"{column!r} is {'counted once' if once else 'summed'} in each {self.timeline.unit}.")
        return grouped.max().reindex(range(len(self.timeline))).to_numpy(copy=True) if once else self.total(per_row)


def prepare(
    data: Data,
    *,
    date: str | None,
    sales: str,
    campaigns: Any,
    controls: Any,
    holidays: str | None,
    events: Any,
    log: bool,
    aggregate: str | None,
    read: Read,
) -> tuple[Series, list[str], dict[str, float]]:
    """The series, a note on everything that was filled in or left out, and the true parameters of simulated data."""
    campaigns, controls = campaigns if isinstance(campaigns, Mapping) else as_list(campaigns), as_list(controls)
    table = read_table(data, read, expected=[date, sales, *campaigns, *controls])
    require_choice("aggregate", aggregate, [None, "sum"])
    sales, date = table.column(sales), date_column(table, date)
    timeline, position, notes = lay_out(table, date)
    rows = _Rows(table, timeline, position, notes)
    if date and aggregate is None:
        mend = f"this {timeline.unit} is given twice. Remove one row, or add them up with "
        table.refuse(date, pd.Series(position).duplicated().to_numpy(), mend, Option("aggregate", "sum"), ".")

    sold = _sales(rows, sales, log)
    named = _named_campaigns(table, campaigns)
    exposure = {name: _exposure(rows, name, given, sales, sold) for name, given in named.items()}
    adjusters = {column: _control(rows, column, sales, sold) for column in map(table.column, as_list(controls))}
    calendar = _calendar(timeline, holidays, events, notes)
    require_at_most(len(adjusters) + len(calendar), MOST_REGRESSORS, "controls and events", "Keep the main ones.")
    known = [name for name in ("true_level", "true_effect") if table.find(name)]
    truth = {name[5:]: rows.total(values.numbers(table, table.column(name))) for name in known if len(known) == 2}
    return (
        Series(timeline, sales, sold, exposure, adjusters, calendar, truth),
        [*table.notes, *notes],
        table.cells.attrs.get("truth", {}),
    )


def _sales(rows: _Rows, column: str, log: bool) -> np.ndarray:
    per_row = values.numbers(rows.table, column)
    sold, unit = rows.total(per_row), rows.timeline.unit
    seen = sold[~np.isnan(sold)]
    if len(seen) < LEAST_PERIODS:
        raise InputError(f"Column {column!r} is complete for {count(len(seen), unit)}; {LEAST_PERIODS} are needed.")
    if np.ptp(seen) == 0:
        raise InputError(
            f"Column {column!r} is constant ({seen[0]:g}), so there is no change for a campaign to explain."
        )
    if log:
        mend = "logs need sales above zero. Use ", Option("log", False), ", or empty the cell if the shop was shut."
        rows.table.refuse(column, sold[rows.position] <= 0, *mend)
    with_rows = len(np.unique(rows.position))
    if with_rows < len(per_row):
        rows.notes.append(f"Summed {count(len(per_row), 'row')} into {count(with_rows, unit)}.")
    if len(seen) < len(sold):
        rows.notes.append(
            f"Sales are missing for {count(len(sold) - len(seen), unit)} ({len(sold) - with_rows:,} with no row; "
            f"{count(int(np.isnan(per_row).sum()), 'empty cell')}). These are treated as unknown, not as zero."
        )
    return sold


def _named_campaigns(table: Table, campaigns: Any) -> dict[str, Any]:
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
    if not named:
        raise InputError(
            "Name a campaign: a column of 0/1 or spend, or dates such as {'tv': '2026-03-01..2026-03-31'}."
        )
    require_at_most(len(named), MOST_CAMPAIGNS, "campaigns", "Give related ones as flights of one campaign.")
    return named


def _exposure(rows: _Rows, name: str, given: Any, sales: str, sold: np.ndarray) -> np.ndarray:
    timeline = rows.timeline
    if isinstance(given, str) and (rows.table.find(given) or not any(map(str.isdigit, given))):
        exposure = _exposure_column(rows, rows.table.column(given), sales)
    else:
        exposure = timeline.cover(given, f"Campaign {name!r}")
    seen = np.flatnonzero(~np.isnan(sold))
    if not exposure[seen].any():
        raise InputError(
            f"Campaign {name!r} is never on in a {timeline.unit} with sales; these run from "
            f"{timeline.name(seen[0])} to {timeline.name(seen[-1])}."
        )
    if np.ptp(exposure[seen]) == 0:
        raise InputError(f"Campaign {name!r} is always on, so nothing shows sales without it. Add earlier sales.")
    # Rows that plan a campaign beyond the last known sales are no evidence of lift.
    exposure[: seen[0]] = exposure[seen[-1] + 1 :] = 0
    return exposure


def _exposure_column(rows: _Rows, column: str, sales: str) -> np.ndarray:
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


def _control(rows: _Rows, column: str, sales: str, sold: np.ndarray) -> np.ndarray:
    if column == sales:
        raise InputError(f"Column {column!r} cannot be both the sales and a control.")
    per_row = values.numbers(rows.table, column)
    control = rows.once_or_total(column, per_row)
    missing = np.isnan(control) & ~np.isnan(sold)
    rows.table.refuse(column, missing[rows.position], "a control needs a value wherever there are sales. Fill it in.")
    return pd.Series(control).interpolate(limit_direction="both").to_numpy()


def _calendar(timeline: Timeline, country: str | None, events: Any, notes: list[str]) -> dict[str, np.ndarray]:
    named = events if isinstance(events, Mapping) else {str(event): event for event in as_list(events)}
    calendar = {f"event[{name}]": timeline.cover(dates, "events") for name, dates in named.items()}
    if country:
        if not timeline.dated:
            raise InputError("holidays needs dates. Name the date column with ", Option("date"), ".")
        calendar["holiday"] = timeline.share(public_holidays(timeline.days, country))
    notes.extend(f"Left out {name}: it is on no date of the data." for name, on in calendar.items() if not on.any())
    return {name: on for name, on in calendar.items() if on.any()}
