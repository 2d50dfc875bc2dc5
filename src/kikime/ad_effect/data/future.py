"""The periods after the last known sales: what the file and the options say of them, and a user's plan for them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from kikime.ad_effect.data.dates import dated
from kikime.ad_effect.data.rows import Rows
from kikime.ad_effect.data.series import Series
from kikime.ad_effect.data.timeline import Timeline, local_days
from kikime.core.errors import InputError, require_at_most
from kikime.core.frozen import Frozen
from kikime.core.reading import values
from kikime.core.reading.tables import read_table
from kikime.core.text import count

QUARTER, YEAR = 13, 52  # Weeks.


def reach(timeline: Timeline) -> int:
    """How many periods ahead a forecast may go."""
    return max(timeline.periods_in(2 * YEAR), 12)


@dataclass(frozen=True)
class Future(Frozen):
    """Arrays start after the last known sales; controls are NaN where unknown. The file plans the first `planned`."""

    exposure: dict[str, np.ndarray]
    controls: dict[str, np.ndarray]
    calendar: dict[str, np.ndarray]
    planned: int

    def starting_at(self, period: int, series: Series) -> "Future":
        """With the last periods of a `series` put in front, because their sales were left out."""

        def joined(past: Mapping[str, np.ndarray], later: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
            return {name: np.append(past[name][period : series.known], each) for name, each in later.items()}

        return Future(
            joined(series.exposure, self.exposure),
            joined(series.controls, self.controls),
            joined(series.calendar, self.calendar),
            self.planned and self.planned + series.known - period,
        )


class Planned(NamedTuple):
    """A series that runs on to the end of a plan, which starts at `first`. Future controls are NaN where unknown."""

    series: Series
    first: int


def with_plan(series: Series, future: Future, plan: Any) -> Planned:
    """Until a plan starts, spend is as the file plans it; failing that, each channel repeats its last quarter."""
    known, ahead = series.known, reach(series.timeline)
    timeline, quarter = series.timeline.extended(known + ahead), min(series.timeline.periods_in(QUARTER), known)
    exposure = {name: each[:ahead].copy() for name, each in future.exposure.items()}
    controls = {name: each[:ahead].copy() for name, each in future.controls.items()}
    for name in series.channels:
        exposure[name][future.planned :] = np.resize(series.exposure[name][known - quarter : known], ahead)[
            future.planned :
        ]
    first, last = 0, min(future.planned, ahead) or quarter
    if plan is not None:
        rows = _plan_rows(plan, timeline, known, quarter, [*exposure, *controls])
        first, last = int(rows.position.min()) - known, int(rows.position.max()) + 1 - known
        for name, each in _plan_columns(rows, series).items():
            (exposure if name in exposure else controls)[name][first:last] = each[known + first : known + last]

    def joined(past: Mapping[str, np.ndarray], later: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        return {name: np.append(each[:known], later[name][:last]) for name, each in past.items()}

    unknown = np.full(last, np.nan)
    whole = replace(
        series,
        timeline=timeline.head(known + last),
        sales=np.append(series.sales[:known], unknown),
        trading=np.append(series.trading[:known], _opening_days(series, future)[:last]),
        exposure=joined(series.exposure, exposure),
        controls=joined(series.controls, controls),
        calendar=joined(series.calendar, future.calendar),
        regions=joined(series.regions, dict.fromkeys(series.regions, unknown)),
        experiments=tuple(replace(each, cover=np.pad(each.cover[:known], (0, last))) for each in series.experiments),
        truth={},
    )
    return Planned(whole, known + first)


def _plan_rows(plan: Any, timeline: Timeline, known: int, quarter: int, used: list[str]) -> Rows:
    """A mapping gives each channel's spend in every period of a quarter, or a list of them."""
    if isinstance(plan, Mapping | pd.Series):
        lengths = {len(each) for each in dict(plan).values() if np.ndim(each)} or {quarter}
        if len(lengths) > 1:
            raise InputError("The lists in a plan must be equally long.")
        plan = pd.DataFrame(dict(plan), index=range(lengths.pop()))
    (table, date), unit = dated(read_table(plan), "date" if timeline.dated else None, used), timeline.unit
    if date is None:
        require_at_most(len(table), len(timeline) - known, "periods in the plan", "Shorten it.")
        return Rows(table, timeline, known + np.arange(len(table)), [])
    position = np.searchsorted(timeline.ends, local_days(table, date, None, []), side="right")
    table.refuse(
        date, position < known, f"a plan starts after the last known sales, at {timeline.name(known)} or later."
    )
    table.refuse(date, position >= len(timeline), f"a forecast reaches as far as {timeline.name(-1)}.")
    rows = Rows(table, timeline, position, [])
    if (absent := ~rows.has_row[position.min() : position.max()]).any():
        raise InputError(
            f"The plan has no row for {count(int(absent.sum()), unit)}, the first being "
            f"{timeline.name(int(position.min() + absent.argmax()))}. Give it a row for each {unit}, as the sales have."
        )
    return rows


def _plan_columns(rows: Rows, series: Series) -> dict[str, np.ndarray]:
    """Every channel needs a column. Campaigns and controls may have one."""
    table, found = rows.table, {}
    for name in [*series.exposure, *series.controls]:
        base, _, level = name.removesuffix("]").partition("[")
        if column := table.column(name) if name in series.channels else table.find(name):
            per_row = values.numbers(table, column)
            if name in series.exposure:
                table.refuse(column, per_row < 0, "planned spend cannot be negative.")
                per_row = np.nan_to_num(per_row)
        elif level and (column := table.find(base)):
            text = values.labels(table, column)
            per_row = text.where(text.levels == level).astype(float)
        else:
            continue
        found[name] = rows.total(per_row) if name in series.channels else rows.once_or_total(column, per_row)
    return found


def _opening_days(series: Series, future: Future) -> np.ndarray:
    """The shop stays closed on the weekdays, and the holidays, on which it mostly was."""
    known = series.known
    trading, closed = np.ones(reach(series.timeline)), series.trading[:known] == 0
    if series.timeline.unit == "day":
        for day in range(min(7, known)):
            trading[6 - day :: 7] = closed[known - 1 - day :: -7][:8].mean() < 0.7
        holiday = series.calendar.get("holiday", np.zeros(known))[:known] > 0
        if holiday.any() and closed[holiday].mean() > 0.7:
            trading[future.calendar["holiday"][: len(trading)] > 0] = 0
    return trading
