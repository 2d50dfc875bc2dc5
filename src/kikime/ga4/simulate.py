"""Raw GA4 events whose sessions, views and sales are known."""

import gzip
import json
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet
from scipy import special

from kikime.core.errors import InputError, require_choice

_SOURCES = np.array(["(direct)", "google", "bing", "t.co", "news.example", "newsletter"])
_START, _PAGE_VIEW, _ENGAGEMENT, _PURCHASE = range(4)
_NAMES = ["session_start", "page_view", "user_engagement", "purchase"]


class Truth(NamedTuple):
    """A row for each session and each view with consent, and for each day's sales."""

    sessions: pd.DataFrame
    views: pd.DataFrame
    sales: pd.DataFrame


def simulate(
    folder: str | PathLike[str],
    *,
    seed: int = 0,
    sessions: int = 20_000,
    days: int = 42,
    pages: int = 60,
    timezone: str = "Asia/Tokyo",
    schema: str = "current",
    kind: str = "parquet",
) -> Truth:
    """Write a file for each day into a new or empty `folder`, as "parquet", "json" or "json.gz".

    The `schema` is "current" or "2021". Sessions cross midnight, some have no consent, some purchases are sent twice,
    and the last day has an intraday table too.
    """
    require_choice("schema", schema, ["current", "2021"])
    require_choice("kind", kind, ["parquet", "json", "json.gz"])
    (target := Path(folder).expanduser()).mkdir(parents=True, exist_ok=True)
    if any(target.iterdir()):
        raise InputError(f"The folder {str(folder)!r} is not empty.")
    rng = np.random.default_rng(seed)
    visits = _visits(rng, sessions, days, pages, timezone)
    events = _events(visits, rng, pages, timezone)
    for date, rows in events.groupby("date"):
        _write(_nested(rows, schema), target / f"events_{date:%Y%m%d}.{kind}")
    _write(_nested(rows.iloc[: len(rows) // 2], schema), target / f"events_intraday_{date:%Y%m%d}.{kind}")

    seen, bought = events[events["consent"] & (events["kind"] == _PAGE_VIEW)], events[events["kind"] == _PURCHASE]
    views = {"user": _users(seen).to_pandas(), "item": _paths(seen["page"]).to_pandas()}
    views["time"] = pd.to_datetime(seen["time"].to_numpy(), unit="us", utc=True)
    orders = bought.drop_duplicates("visit").groupby("date")["revenue"].agg(sales="sum", orders="size")
    known = visits[visits["consent"]]
    known = known.assign(page=_paths(known["page"]).to_numpy(False), referrer=_SOURCES[known["source"]])
    return Truth(
        known[["page", "referrer", "desktop", "returning", "date", "bounced"]].reset_index(drop=True),
        pd.DataFrame(views),
        orders.reindex(np.unique(events["date"]), fill_value=0).rename_axis("date").reset_index(),
    )


def _dates(time: Any, timezone: str) -> pd.DatetimeIndex:
    return pd.to_datetime(np.asarray(time), unit="us", utc=True).tz_convert(timezone).tz_localize(None).normalize()


def _popular(rng: np.random.Generator, levels: int, count: int) -> np.ndarray:
    share = 1 / np.arange(1, levels + 1)
    return rng.choice(levels, count, p=share / share.sum())


def _visits(rng: np.random.Generator, count: int, days: int, pages: int, timezone: str) -> pd.DataFrame:
    first = int(pd.Timestamp("2026-03-01", tz=timezone).timestamp())
    seconds = first + np.sort(rng.integers(0, days * 86_400 - 3600, count))
    visits = pd.DataFrame({"user": rng.integers(0, count // 2 + 1, count), "id": seconds}).drop_duplicates()
    count, visits["number"] = len(visits), visits.groupby("user").cumcount() + 1
    page, source, desktop = _popular(rng, pages, count), _popular(rng, len(_SOURCES), count), rng.random(count) < 0.6
    logit = 0.3 + rng.normal(0, 0.5, pages)[page] + rng.normal(0, 0.3, len(_SOURCES))[source] - 0.4 * desktop
    return visits.reset_index(drop=True).assign(
        page=page,
        source=source,
        desktop=desktop,
        returning=lambda rows: rows["number"] > 1,
        bounced=rng.random(count) < special.expit(logit),
        consent=rng.random(count) < 0.95,
        date=_dates(visits["id"] * 10**6, timezone),
        revenue=np.round(rng.gamma(3, 20, count), 2) * (rng.random(count) < 0.1),
    )


def _events(visits: pd.DataFrame, rng: np.random.Generator, pages: int, timezone: str) -> pd.DataFrame:
    """A start and a view; if engaged, more views and engagement in turn; and perhaps a purchase, once or twice."""
    engaged = ~visits["bounced"].to_numpy()
    browsing = 2 + engaged * rng.integers(1, 14, len(visits))
    length = browsing + engaged * (visits["revenue"].to_numpy() > 0) * rng.integers(1, 3, len(visits))
    events = visits.loc[visits.index.repeat(length)].rename_axis("visit").reset_index()
    step = np.arange(len(events)) - np.repeat(length.cumsum() - length, length)
    kind = np.select(
        [step == 0, step >= np.repeat(browsing, length), step % 2 == 1], [_START, _PURCHASE, _PAGE_VIEW], _ENGAGEMENT
    )
    time = events["id"] * 10**6 + step * 120_000_001
    page = np.where(step > 2, (events["page"] + step // 2 * (1 + events["visit"] % 3)) % pages, events["page"])
    return events.assign(step=step, kind=kind, time=time, date=_dates(time, timezone), page=page)


def _text(*parts: Any) -> pa.Array:
    return pc.binary_join_element_wise(
        *(pa.array(np.asarray(each)).cast(pa.string()) if np.ndim(each) else each for each in parts), ""
    )


def _users(events: pd.DataFrame) -> pa.Array:
    return _text(events["user"], ".17")


def _paths(page: pd.Series) -> pa.Array:
    return _text("/post/", page + 1)


def _where(chosen: Any, values: Any) -> pa.Array:
    return pc.if_else(np.asarray(chosen), values if isinstance(values, pa.Array | str) else np.asarray(values), None)


def _nested(rows: pd.DataFrame, schema: str) -> pa.Table:
    step, is_order, everywhere = rows["step"].to_numpy(), rows["kind"] == _PURCHASE, np.ones(len(rows), bool)
    source, engaged = pa.array(_SOURCES).take(rows["source"].to_numpy()), (step > 1).astype(int)
    is_paid = ((rows["source"] == 1) & (rows["visit"] % 4 == 0) & (step < 2)).to_numpy()
    tail = np.where(
        is_paid, np.char.add("?gclid=", rows["visit"].to_numpy().astype(str)), np.where(step % 5 == 1, "/", "")
    )
    collected = _where((step == 1) & ~is_paid & (rows["source"] > 0), source)
    texts = {
        "page_location": _text("https://shop.example/post/", rows["page"] + 1, tail),
        "page_title": _text("Post ", rows["page"] + 1),
        "session_engaged": _where((step > 0) & (step % 2 == 1), _text(engaged)),
        "source": _where(everywhere & (schema == "2021"), collected),
        "currency": _where(is_order, "USD"),
    }
    numbers = {
        "ga_session_id": _where(rows["consent"], rows["id"]),
        "ga_session_number": _where(rows["consent"], rows["number"]),
        "session_engaged": _where((step > 0) & (step % 2 == 0), engaged),
        "entrances": _where(step == 1, everywhere.astype(int)),
        "engagement_time_msec": _where(step > 1, 1000 * step),
    }
    revenue = _where(is_order, rows["revenue"])
    table = {
        "event_date": _text(np.full(len(rows), f"{rows['date'].iloc[0]:%Y%m%d}")),
        "event_timestamp": rows["time"].to_numpy(),
        "event_name": pa.array(_NAMES).take(rows["kind"].to_numpy()),
        "event_params": _parameters(texts, numbers),
        "user_pseudo_id": _where(rows["consent"], _users(rows)),
        "device": _struct(category=pa.array(np.where(rows["desktop"], "desktop", "mobile"))),
        "traffic_source": _struct(source=pa.array(_SOURCES).take(rows["user"].to_numpy() % len(_SOURCES))),
        "ecommerce": _struct(transaction_id=_where(is_order, _text("T", rows["visit"])), purchase_revenue=revenue),
    }
    if schema == "current":
        table["collected_traffic_source"] = _struct(manual_source=collected, gclid=_where(is_paid, "x"))
        table["session_traffic_source_last_click"] = _struct(manual_campaign=_struct(source=source))
    return pa.table(table)


def _struct(**fields: pa.Array) -> pa.Array:
    return pa.StructArray.from_arrays(list(fields.values()), list(fields))


def _parameters(texts: dict[str, pa.Array], numbers: dict[str, pa.Array]) -> pa.Array:
    """Each event's list of the parameters that it has."""
    keys, count = [*texts, *numbers], len(numbers["entrances"])
    filled = np.column_stack([each.is_valid().to_numpy(False) for each in [*texts.values(), *numbers.values()]])
    event, key = np.nonzero(filled)
    value = _struct(
        string_value=pa.concat_arrays([*texts.values(), pa.nulls(count * len(numbers), pa.string())]).take(
            key * count + event
        ),
        int_value=pa.concat_arrays([pa.nulls(count * len(texts), pa.int64()), *numbers.values()]).take(
            key * count + event
        ),
        **dict.fromkeys(["float_value", "double_value"], pa.nulls(len(key), pa.float64())),
    )
    starts = np.append(0, filled.sum(axis=1).cumsum()).astype(np.int32)
    return pa.ListArray.from_arrays(starts, _struct(key=pa.array(keys).take(key), value=value))


def _write(table: pa.Table, path: Path) -> None:
    if path.suffix == ".parquet":
        pyarrow.parquet.write_table(table, path, row_group_size=100_000)
    else:
        text = "".join(json.dumps(_as_bigquery_writes(row)) + "\n" for row in table.to_pylist()).encode()
        path.write_bytes(gzip.compress(text, 1) if path.suffix == ".gz" else text)


def _as_bigquery_writes(value: Any) -> Any:
    """Its JSON has integers as text, and leaves nulls out."""
    if isinstance(value, dict):
        return {key: _as_bigquery_writes(item) for key, item in value.items() if item is not None}
    return (
        list(map(_as_bigquery_writes, value))
        if isinstance(value, list)
        else str(value)
        if isinstance(value, int)
        else value
    )
