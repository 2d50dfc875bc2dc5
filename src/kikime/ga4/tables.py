"""The entry points. Each takes a file, a folder, a glob, a list of files, a DataFrame or an Ibis table of events.

What was read and what was left out is in the result's `attrs["notes"]`.
"""

from functools import partial
from typing import Any
from zoneinfo import available_timezones

import pandas as pd

from kikime.core.errors import InputError, require_choice
from kikime.core.reading import values
from kikime.core.reading.addresses import plain_addresses
from kikime.core.text import count

TABLES = ("sessions", "views", "sales")


def _run(table: str, events: Any, timezone: str | None, needs: tuple[str, ...]) -> tuple[pd.DataFrame, list[str]]:
    from kikime.ga4 import engine, steps  # Ibis is slow to import.

    _require_zone(timezone)
    found, notes = engine.run(partial(getattr(steps, table), timezone=timezone), events, needs)
    if "day" in found:
        days = pd.to_datetime(found.pop("day"), unit="D")
        found["date"] = pd.to_datetime(found["date"], format="ISO8601").fillna(days) if "date" in found else days
    return found, notes


def _require_zone(timezone: str | None) -> None:
    if timezone is not None:
        require_choice("timezone", timezone, sorted(available_timezones()))


def _tidy_pages(pages: pd.Series) -> pd.Categorical:
    found = values.labels_of(pages)
    return pd.Categorical.from_codes(*found.renamed(plain_addresses(found.levels)).sorted())


def _noted(table: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    table = table.reset_index(drop=True)
    table = table.astype(dict.fromkeys(table.select_dtypes("category"), "str"))
    table.attrs["notes"] = notes
    return table


def sessions(events: Any, timezone: str | None = None) -> pd.DataFrame:
    """Sessions and bounces by landing page, referrer, device, kind of visitor and date.

    Dates are the property's own. With a `timezone` they are that zone's, and there is a column `daytime`.
    """
    found, notes = _run("sessions", events, timezone, ("ga_session_id", "session_engaged", "page_location"))
    is_known = found.pop("identified")
    left_out, found = int(found["events"][~is_known].sum()), found[is_known]
    if found.empty:
        raise InputError("No event has both a user_pseudo_id and a ga_session_id, so there are no sessions to count.")
    if not found.pop("later_events").any():
        raise InputError(
            "These are session_start events alone. GA4 marks a session as engaged on its later events, so nearly all "
            "would look like bounces. Export every event."
        )
    notes.append(f"{count(int(found.pop('events').sum()), 'event')} make {count(found['sessions'].sum(), 'session')}.")
    notes += [f"Left out {count(left_out, 'event')} with no user or session, as when consent is denied."] * (
        left_out > 0
    )
    keys = ["page", "referrer", "device", "visitor", "date", *["daytime"] * bool(timezone)]
    found = found.assign(page=_tidy_pages(found["page"])).groupby(keys, observed=True, as_index=False).sum()
    return _noted(found.rename(columns={"visitor": "new / returning"}).astype({"bounces": int}), notes)


def views(events: Any) -> pd.DataFrame:
    """A row for each page view: `user`, `item` (the page) and `time`, in UTC."""
    found, notes = _run("views", events, None, ("page_location",))
    left_out, found = int(found["user"].isna().sum()), found.dropna(subset="user")
    if found.empty:
        raise InputError("There is no page_view event with a user_pseudo_id and a page_location.")
    notes.append(f"The events hold {count(len(found), 'page view')}.")
    notes += [f"Left out {count(left_out, 'view')} with no user, as when consent is denied."] * (left_out > 0)
    found = found.assign(item=_tidy_pages(found["item"]), time=pd.to_datetime(found["time"], unit="us", utc=True))
    return _noted(found[["user", "item", "time"]].sort_values(["time", "item"]), notes)


def sales(events: Any, timezone: str | None = None) -> pd.DataFrame:
    """`date`, `sales` and `orders`, for every day with events. Each order counts once, with or without consent."""
    found, notes = _run("sales", events, timezone, ("purchase_revenue|value",))
    orders, repeats = int(found["orders"].sum()), int(found["events"].sum() - found["orders"].sum())
    if not orders:
        raise InputError("There is no purchase event, so there are no sales.")
    notes.append(f"The events hold {count(orders, 'order')}.")
    notes += [f"Left out {count(repeats, 'purchase event')} that repeat a transaction."] * (repeats > 0)
    if unpriced := int(found["unpriced"].sum()):
        notes.append(f"Counted as no sales: {count(unpriced, 'order')} with no revenue.")
    if len(currencies := sorted(found["currency"].dropna().unique())) > 1:
        if (found["dollars"].isna() & found["sales"].notna()).any():
            raise InputError(f"Orders are in {', '.join(currencies)}, and some have no purchase_revenue_in_usd.")
        found["sales"] = found["dollars"]
        notes.append(f"Orders are in {', '.join(currencies)}, so sales are in US dollars, at GA4's rates.")
    return _noted(found.groupby("date", as_index=False)[["sales", "orders"]].sum().astype({"orders": int}), notes)


def sql(table: str = "sessions", events: str = "project.dataset.events_*", timezone: str | None = None) -> str:
    """The BigQuery query for "sessions", "views" or "sales". Its result, saved as CSV, is a file for that study."""
    import ibis  # Slow to import.

    from kikime.ga4 import steps

    require_choice("table", table, TABLES)
    _require_zone(timezone)
    *place, name = events.strip("`").split(".")
    where = dict(zip(["database", "catalog"], place[::-1], strict=False))
    found = getattr(steps, table)(steps.flatten(ibis.table(steps.SCHEMA, name=name, **where)), timezone)
    return str(ibis.to_sql(steps.for_download(table, found), dialect="bigquery"))
