"""What else moves sales: control series, public holidays and events."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from kikime.ad_effect.data.rows import Rows
from kikime.ad_effect.data.timeline import Timeline
from kikime.core.errors import InputError, Option, as_list, require_at_most
from kikime.core.reading import values
from kikime.core.reading.calendars import public_holidays

MOST_CONTROLS, MOST_EVENTS = 500, 100
_SUMMARY_ROWS = ("lift", "lift_percent", "gross_lift", "drift", "holiday", "sd_observation", "sd_level", "ar1")


def read_controls(
    rows: Rows, names: list[Any], sales: str, observed: np.ndarray, holidays: bool
) -> dict[str, np.ndarray]:
    """Each control as numbers, NaN where unknown. Text is a category, with a column for all but its commonest level."""
    require_at_most(len(names), MOST_CONTROLS, "controls", "Keep the main ones.")
    controls: dict[str, np.ndarray] = {}
    for column in dict.fromkeys(map(rows.table.column, names)):
        if column == sales:
            raise InputError(f"Column {column!r} cannot be both the sales and a control.")
        if column in _SUMMARY_ROWS and (holidays or column != "holiday"):
            raise InputError(f"A control cannot be called {column!r}, which is a row of the summary. Rename it.")
        per_row = _as_numbers(rows, column, observed)
        found = {name: _in_periods(rows, column, each, observed) for name, each in per_row.items()}
        if not (varying := {name: each for name, each in found.items() if np.ptp(each[observed]) > 0}):
            rows.notes.append(f"Left out the control {column!r}, which is constant.")
        controls |= varying
        require_at_most(len(controls), MOST_CONTROLS, "controls and levels of text controls", "Keep the main ones.")
    return controls


def _as_numbers(rows: Rows, column: str, observed: np.ndarray) -> dict[str, np.ndarray]:
    table = rows.table
    if values.looks_numeric(table, column) or values.looks_boolean(table, column):
        return {column: values.numbers(table, column)}
    codes, levels = values.labels(table, column).sorted()
    mend = "If it holds numbers, mend the cells that are not."
    require_at_most(
        len(levels), min(MOST_CONTROLS, max(12, len(table) // 2)), f"values in the text control {column!r}", mend
    )
    reference = np.bincount(codes).argmax()
    rows.notes.append(f"The control {column!r} is a category, whose levels are set against {levels[reference]!r}.")
    # Blanks that end the column are rows of a plan, and no level.
    is_future = rows.position > rows.position[levels.to_numpy()[codes] != ""].max(initial=-1)
    is_future &= ~observed[rows.position]
    return {
        f"{column}[{level}]": np.where(is_future, np.nan, codes == code)
        for code, level in enumerate(levels)
        if code != reference
    }


def _in_periods(rows: Rows, column: str, per_row: np.ndarray, observed: np.ndarray) -> np.ndarray:
    control = rows.once_or_total(column, per_row)
    missing = np.isnan(control) & observed
    rows.table.refuse(column, missing[rows.position], "a control needs a value wherever there are sales. Fill it in.")
    return control


def read_calendar(timeline: Timeline, country: str | None, events: Any) -> dict[str, np.ndarray]:
    """The part of each period that each event, and the public holidays, cover."""
    named = events if isinstance(events, Mapping) else {str(event): event for event in as_list(events)}
    require_at_most(len(named), MOST_EVENTS, "events", "Give related ones as dates of one event.")
    calendar = {f"event[{name}]": timeline.cover(dates, "events") for name, dates in named.items()}
    if country:
        if not timeline.dated:
            raise InputError("holidays needs dates. Name the date column with ", Option("date"), ".")
        calendar["holiday"] = timeline.share(public_holidays(timeline.days, country))
    return calendar
