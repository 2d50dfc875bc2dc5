"""From a table to one checked series: sales, each campaign's exposure, and what else to adjust for."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from kikime import ga4
from kikime.ad_effect.data import closures
from kikime.ad_effect.data.adjusters import read_calendar, read_controls
from kikime.ad_effect.data.campaigns import choose_channels, exposures, read_experiments
from kikime.ad_effect.data.dates import dated, one_line_an_order
from kikime.ad_effect.data.future import Future, reach
from kikime.ad_effect.data.regions import Regions, likely_region, read_regions
from kikime.ad_effect.data.rows import Rows
from kikime.ad_effect.data.series import LEAST_PERIODS, Series, filled
from kikime.ad_effect.data.timeline import lay_out, name_words
from kikime.core.errors import InputError, Option, as_list, require_choice
from kikime.core.reading import Data, Read, values
from kikime.core.reading.tables import Table, read_table
from kikime.core.text import count

_RATE_NAME = re.compile(r"\b(rate|ratio|share|percent|pct|cvr|ctr|avg|average|aov|cpa|cpc|roas)\b|[%％率]|平均|単価")
_AMOUNT_NAME = re.compile(r"sales|revenue|turnover|profit|amount|売上|収益|金額")


class Prepared(NamedTuple):
    """`notes` say what was filled in or left out, and `caveats` what the headline must. `truth` is for simulations."""

    series: Series
    future: Future
    notes: list[str]
    caveats: list[str]
    truth: dict[str, float]


def prepare(
    data: Data,
    *,
    date: str | None,
    sales: str,
    campaigns: Any = None,
    channels: Any = (),
    experiments: Any = (),
    region: str | None,
    treated: Any,
    controls: Any,
    holidays: str | None,
    events: Any,
    log: bool,
    aggregate: str | None,
    rate: bool | None,
    timezone: str | None,
    until: Any,
    read: Read,
) -> Prepared:
    """Lay the rows on a timeline, settle what each empty period means, and find the campaigns and the adjusters."""
    require_choice("aggregate", aggregate, [None, "sum"])
    require_choice("rate", rate, [None, True, False])
    campaigns, controls = campaigns if isinstance(campaigns, Mapping) else as_list(campaigns), as_list(controls)
    if ga4.is_export(data, [sales]):
        data, timezone = ga4.sales(data, timezone), None
    table = read_table(data, read, expected=[date, sales, region, *campaigns, *controls])
    named = campaigns.values() if isinstance(campaigns, Mapping) else campaigns
    sales, (table, date) = table.column(sales), dated(table, date, [sales, region, *named, *controls])
    table = one_line_an_order(table, sales, date) if aggregate == "sum" else table
    every_row = Rows(table, *lay_out(table, date, timezone))
    timeline, per_row = every_row.timeline, values.numbers(table, sales)
    is_rate = _is_rate(table, sales, per_row) if rate is None else bool(rate)
    are_orders = aggregate == "sum" and not is_rate
    if region is None:
        if as_list(treated):
            raise InputError("treated needs the column of regions. Name it with ", Option("region"), ".")
        _refuse_repeats(every_row, date, sales, are_orders, is_rate)
        rows, totals, regions = every_row, every_row.total(per_row), Regions({}, (), np.ones(len(table), bool))
    else:
        regions = read_regions(every_row, table.column(region), treated, per_row, are_orders=are_orders)
        rows = every_row.take(regions.is_treated)
        totals = (np.mean if is_rate else np.sum)([regions.sales[name] for name in regions.treated], axis=0)

    last_day, periods = None if until is None else timeline.last_day(until), len(timeline)
    covered = timeline.share(timeline.days <= (timeline.ends[-1] if last_day is None else last_day))
    longer = timeline.extended(periods + reach(timeline))
    exposure, columns = exposures(rows, campaigns, sales, longer.up_to(last_day))
    calendar = read_calendar(longer, holidays, events)
    sold, closed, notes, caveats = closures.settle(
        timeline,
        np.where(covered > 0, totals, np.nan),
        no_orders=~every_row.has_row & (covered > 0) & are_orders,
        holiday=calendar.get("holiday", np.zeros(periods))[:periods] == 1,
        exposure={name: each[:periods] for name, each in exposure.items()},
    )
    observed = ~np.isnan(sold) & ~closed
    _check_sales(rows, sales, sold, observed, log)
    known = int(np.flatnonzero(observed)[-1]) + 1
    has_plan = any((exposure[name][:periods] * np.isnan(sold))[known:].any() for name in columns)
    planned = (periods - known) * has_plan
    rows.notes.extend([*notes, *_on_sales(rows, sales, sold[: periods - planned], covered, is_rate)])
    rows.notes.extend(_on_spend(every_row, regions, columns, planned))
    rows.notes.extend(
        f"Left out {name}: it is on no date of the data." for name, on in calendar.items() if not on[:periods].any()
    )
    calendar = {name: on for name, on in calendar.items() if on[:periods].any()}
    adjusters = read_controls(rows, controls, sales, observed, "holiday" in calendar)

    truths = [name for name in ("true_level", "true_effect") if table.find(name)]
    series = Series(
        timeline=timeline,
        sales_name=sales,
        sales=sold,
        trading=~closed * (np.ones(periods) if is_rate else np.where(covered > 0, covered, 1)),
        is_rate=is_rate,
        exposure={name: each[:periods] for name, each in exposure.items()},
        controls={name: filled(each) for name, each in adjusters.items()},
        calendar={name: on[:periods] for name, on in calendar.items()},
        truth={
            name[5:]: rows.total(values.numbers(rows.table, table.column(name))) for name in truths if len(truths) == 2
        },
        channels=choose_channels({name: exposure[name][:known] for name in columns}, channels),
        regions=regions.sales,
        treated=regions.treated,
    ).within_sales()
    series = replace(series, experiments=read_experiments(series, experiments, log))
    future = Future(
        exposure={name: each[known:] for name, each in exposure.items()},
        controls={name: np.append(each[known:], np.full(reach(timeline), np.nan)) for name, each in adjusters.items()},
        calendar={name: on[known:] for name, on in calendar.items()},
        planned=planned,
    )
    return Prepared(series, future, [*table.notes, *rows.notes], caveats, table.cells.attrs.get("truth", {}))


def _is_rate(table: Table, column: str, figures: np.ndarray) -> bool:
    """By its name, by per cent signs, or by being fractions under a name that is not an amount's."""
    name, seen = name_words(column), figures[~np.isnan(figures)]
    if _RATE_NAME.search(name) or values.has_percent_signs(table, column):
        return True
    return not _AMOUNT_NAME.search(name) and bool(((seen >= 0) & (seen < 1)).all())


def _refuse_repeats(rows: Rows, date: str | None, sales: str, are_orders: bool, is_rate: bool) -> None:
    if date is None or are_orders:
        return
    repeated, twice = pd.Series(rows.position).duplicated().to_numpy(), f"this {rows.timeline.unit} is given twice"
    if repeated.any() and (region := likely_region(rows)):
        mend = f"{twice}, as there is a row for each {region!r}. Give "
        treated = ", and the regions that had the campaign with ", Option("treated"), "."
        rows.table.refuse(date, repeated, mend, Option("region", region), *treated)
    if is_rate:
        mend = f"{twice}, and {sales!r} looks like a rate, which does not add up. Keep one row, or set "
        rows.table.refuse(date, repeated, mend, Option("rate", False), ".")
    rows.table.refuse(date, repeated, f"{twice}. Remove one row, or add them up with ", Option("aggregate", "sum"), ".")


def _check_sales(rows: Rows, column: str, sold: np.ndarray, observed: np.ndarray, log: bool) -> None:
    seen, unit = sold[observed], rows.timeline.unit
    if len(seen) < LEAST_PERIODS:
        raise InputError(f"Column {column!r} is complete for {count(len(seen), unit)}; {LEAST_PERIODS} are needed.")
    if np.ptp(seen) == 0:
        raise InputError(
            f"Column {column!r} is constant ({seen[0]:g}), so there is no change for a campaign to explain."
        )
    if log and (low := observed & (sold <= 0)).any():
        mend = "logs need sales above zero. Use ", Option("log", False), ", or empty the cell if the shop was shut."
        rows.table.refuse(column, low[rows.position], *mend)
        raise InputError(f"There is no order on {rows.timeline.some(low)}, and ", *mend[:2], ".")


def _on_sales(rows: Rows, column: str, sold: np.ndarray, covered: np.ndarray, is_rate: bool) -> list[str]:
    timeline, notes, missing = rows.timeline, [], np.isnan(sold) & (covered > 0)[: len(sold)]
    if rows.has_row.sum() < len(rows.table):
        notes.append(f"Summed {count(len(rows.table), 'row')} into {count(int(rows.has_row.sum()), timeline.unit)}.")
    if missing.any():
        absent = (missing & ~rows.has_row[: len(sold)]).sum()
        notes.append(
            f"Sales are missing for {count(int(missing.sum()), timeline.unit)} ({absent:,} with no row). These are "
            "treated as unknown, not as zero."
        )
    if (covered == 0).any():
        notes.append(f"Left out {count(int((covered == 0).sum()), timeline.unit)} after the last day of sales.")
    for at in np.flatnonzero((covered > 0) & (covered < 1)).tolist():
        notes.append(f"The sales cover {covered[at]:.0%} of the last {timeline.unit}, from {timeline.name(at)}.")
    if is_rate:
        notes.append(f"{column!r} is taken as a rate or an average, so its lift is the mean change, and not a sum.")
    return notes


def _on_spend(rows: Rows, regions: Regions, columns: Mapping[str, str], planned: int) -> list[str]:
    ahead = count(planned, rows.timeline.unit)
    notes = [f"The rows after the last sales have spend, and are taken as a plan for {ahead}."] * (planned > 0)
    for name, column in columns.items() if not regions.is_treated.all() else ():
        if (values.numbers(rows.table, column)[~regions.is_treated] > 0).any():
            notes.append(f"{name!r} is above zero in untreated regions too. They are taken to have had none of it.")
    return notes
