"""Each step from events to counts, once, as an Ibis expression. DuckDB, Spark and BigQuery all run these."""

from functools import partial
from typing import Any

import ibis
import numpy as np
import pandas as pd

from kikime.core.errors import InputError
from kikime.core.reading.addresses import TRACKING

type Events = ibis.Table

DIRECT, NOT_SET = "(direct)", "(not set)"
_VALUE = "struct<string_value: string, int_value: int64, float_value: float64, double_value: float64>"
_TYPES = {"string": "string", "int": "int64", "float": "float64", "double": "float64"}
_SOURCE = "struct<source: string>"
# The part of the current schema that is used. That of 2021 lacks the last two.
SCHEMA = {
    "event_date": "string",
    "event_timestamp": "int64",
    "event_name": "string",
    "event_params": f"array<struct<key: string, value: {_VALUE}>>",
    "user_pseudo_id": "string",
    "device": "struct<category: string>",
    "ecommerce": "struct<transaction_id: string, purchase_revenue: float64, purchase_revenue_in_usd: float64>",
    "collected_traffic_source": "struct<manual_source: string, gclid: string>",
    "session_traffic_source_last_click": f"struct<manual_campaign: {_SOURCE}, cross_channel_campaign: {_SOURCE}>",
}


def _field(raw: Any, path: str, kind: str = "string") -> Any:
    """A nested field; or its flattened column, named by the whole path or its end; or null."""
    parts, found = path.split("."), raw
    for part in parts:
        names = found.columns if found is raw else getattr(found.type(), "names", ())
        if part not in names:
            flat = next((name for name in ("_".join(parts), parts[-1]) if name in raw.columns and len(parts) < 3), None)
            return raw[flat].cast(kind) if flat else ibis.null(kind)
        found = found[part]
    return found.cast(kind) if not found.type().is_struct() else ibis.null(kind)


def _parameter(raw: Any, strict: bool, key: str, *kinds: str) -> Any:
    """The first of its `kinds` of value that is filled, as text if there are several."""
    kind = {("int",): "int64", ("double", "int", "float"): "float64"}.get(kinds, "string")
    if "event_params" not in raw.columns:
        return _field(raw, key, kind)
    found = raw.event_params.filter(lambda each: each["key"] == key)
    value = ibis.coalesce(*(found[0]["value"][f"{each}_value"].cast(_TYPES[each]).cast(kind) for each in kinds))
    return (found.length() > 0).ifelse(value, ibis.null(kind)) if strict else value


def _known(text: Any) -> Any:
    return text.isin(["", NOT_SET, DIRECT, "(none)"]).ifelse(ibis.null("string"), text)


def flatten(raw: Any, *, strict: bool = False) -> Events:
    """One plain row for each event. An engine works out only the columns that a later step uses.

    A `strict` engine, as Spark is, fails on an empty list's first element. Guarding against that costs a second search.
    """
    parameter = partial(_parameter, raw, strict)
    if missing := [name for name in ("event_name", "event_timestamp", "user_pseudo_id") if name not in raw.columns]:
        raise InputError(f"These events have no column {missing[0]!r}. Export BigQuery's table whole.")
    address = parameter("page_location", "string")
    is_paid = ibis.coalesce(_field(raw, "collected_traffic_source.gclid"), parameter("gclid", "string")).notnull()
    is_paid |= address.contains("gclid=").fill_null(False)
    last_click = (
        _field(raw, f"session_traffic_source_last_click.{each}_campaign.source") for each in ("manual", "cross_channel")
    )
    return raw.select(
        name=raw.event_name,
        time=raw.event_timestamp,
        date=_field(raw, "event_date"),
        user=raw.user_pseudo_id.cast("string").nullif(""),
        session=parameter("ga_session_id", "int"),
        number=parameter("ga_session_number", "int"),
        # It is text on some events and a number on others.
        engaged=parameter("session_engaged", "string", "int").fill_null("0") == "1",
        entrance=parameter("entrances", "int").fill_null(0) == 1,
        address=address,
        # Never `traffic_source`, which is the user's first ever.
        source=ibis.coalesce(
            *map(_known, last_click),
            is_paid.ifelse("google", ibis.null("string")),
            _known(_field(raw, "collected_traffic_source.manual_source")),
            _known(parameter("source", "string")),
        ),
        device=_field(raw, "device.category"),
        order=ibis.coalesce(
            _known(_field(raw, "ecommerce.transaction_id")), _known(parameter("transaction_id", "string", "int"))
        ),
        revenue=ibis.coalesce(
            _field(raw, "ecommerce.purchase_revenue", "float64"), parameter("value", "double", "int", "float")
        ),
        dollars=_field(raw, "ecommerce.purchase_revenue_in_usd", "float64"),
        currency=parameter("currency", "string"),
    )


def _page(address: Any) -> Any:
    """The path and the query, less tracking parameters, which would give every paid visit a page of its own."""
    rest = address.re_replace("^https?://[^/?#]*|#.*", "")
    query = ("&" + rest.re_replace("^[^?]*[?]?", "")).re_replace(f"&(?:{TRACKING})=[^&]*", "").substr(1)
    return rest.re_replace("[?].*", "").nullif("").fill_null("/") + (query == "").ifelse("", "?" + query)


def _local_seconds(time: Any, timezone: str) -> Any:
    """Engines have no one way to change zones, so the zone's offsets since GA4 began are written out."""
    hours = pd.date_range("2019-01-01", "2038-01-01", freq="30min", tz="UTC")
    offsets = (hours.tz_convert(timezone).tz_localize(None) - hours.tz_localize(None)).total_seconds().astype(int)
    seconds, changes = time // 1_000_000, np.flatnonzero(np.diff(offsets))
    cases = [(seconds < int(hours[at + 1].timestamp()), int(offsets[at])) for at in changes]
    return seconds + (ibis.cases(*cases, else_=int(offsets[-1])) if cases else int(offsets[-1]))


def _when(rows: Any, timezone: str | None) -> dict[str, Any]:
    """With no zone, the property's own `event_date`; and for events that lack it, the day in UTC."""
    if timezone is None:
        return {"date": rows.date, "day": rows.date.isnull().ifelse(rows.time // 86_400_000_000, ibis.null("int64"))}
    return {"day": _local_seconds(rows.time, timezone) // 86_400}


def sessions(events: Events, timezone: str | None) -> Any:
    """Counts of sessions and bounces. Rows that are not `identified` count the `events` that belong to no session.

    Every step is a least or a greatest, so an event that is exported twice changes nothing.
    """
    is_landing = (events.entrance | (events.name == "page_view")) & events.address.notnull()
    each = events.group_by(["user", "session"]).aggregate(
        time=events.time.min(),
        date=events.date.min(),
        engaged=events.engaged.cast("int8").max(),
        address=events.address.argmin(events.time - events.entrance.cast("int64") * 10**15, where=is_landing),
        source=events.source.argmin(events.time, where=events.source.notnull()),
        device=events.device.min(),
        number=events.number.max(),
        events=events.count(),
        later_events=(events.name != "session_start").cast("int8").max(),
    )
    keys = {
        "identified": each.user.notnull() & each.session.notnull(),
        "page": each.address.isnull().ifelse(NOT_SET, _page(each.address)),
        "referrer": each.source.fill_null(DIRECT),
        "device": each.device.fill_null(NOT_SET),
        "visitor": ibis.cases((each.number > 1, "returning"), (each.number == 1, "new"), else_=NOT_SET),
        **_when(each, timezone),
    }
    if timezone:
        keys["daytime"] = (_local_seconds(each.time, timezone) // 3600 % 24).between(12, 17)
    return each.group_by(**keys).aggregate(
        sessions=each.count(),
        bounces=(1 - each.engaged).sum(),
        events=each.events.sum(),
        later_events=each.later_events.max(),
    )


def views(events: Events, timezone: str | None = None) -> Any:
    """Each page view once. `user` is null with no consent."""
    seen = events.filter(events.name == "page_view", events.address.notnull())
    return seen.select("user", "time", item=_page(seen.address)).distinct()


def sales(events: Events, timezone: str | None) -> Any:
    """Each day's orders by currency, with a row of none for every day that has events."""
    bought = events.filter(events.name == "purchase")
    key = ibis.coalesce(bought.order, bought.user.fill_null("") + " " + bought.time.cast("string"))
    orders = bought.group_by(key=key).aggregate(
        time=bought.time.min(),
        date=bought.date.min(),
        **{
            name: bought[name].argmin(bought.time, where=bought[name].notnull())
            for name in ("revenue", "dollars", "currency")
        },
        events=bought.count(),
    )
    # A quarter of an hour lies within one day in every zone.
    days = events.select("date", time=events.time // 900_000_000 * 900_000_000).distinct()
    blank = {name: ibis.null(orders[name].type()) for name in ("revenue", "dollars", "currency")}
    none = days.select("date", "time", **blank, events=ibis.literal(0, "int64"))
    both = orders.select("date", "time", *blank, events=orders.events.cast("int64")).union(none)
    is_order = both.events > 0
    return both.group_by(**_when(both, timezone), currency=both.currency).aggregate(
        sales=both.revenue.sum(),
        dollars=both.dollars.sum(),
        orders=is_order.cast("int64").sum(),
        unpriced=(is_order & both.revenue.isnull()).cast("int64").sum(),
        events=both.events.sum(),
    )


def for_download(table: str, found: Any) -> Any:
    """A step's result with a study's own columns, for someone who runs the query by hand."""
    if table == "views":
        return found.filter(found.user.notnull()).select("user", "item", "time")
    if "date" not in found.columns:
        found = found.mutate(date=(found.day * 86_400).as_timestamp("s").date())
    if table == "sales":
        totals = {"sales": found.sales.sum().fill_null(0), "sales_in_usd": found.dollars.sum().fill_null(0)}
        return found.group_by("date").aggregate(**totals, orders=found.orders.sum())
    return (
        found.filter(found.identified).drop("identified", "day", "events", "later_events").rename(user_type="visitor")
    )
