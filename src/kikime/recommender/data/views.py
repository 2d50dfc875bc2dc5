"""From a table of views to a log, or to more of one."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from kikime import ga4
from kikime.core.errors import InputError, Option, require_at_most
from kikime.core.reading import Data, Read, values
from kikime.core.reading.tables import Table, read_table
from kikime.core.reading.times import times
from kikime.core.text import count
from kikime.recommender.data import articles
from kikime.recommender.data.ids import article_ids, holds_numbers, positions, reader_ids
from kikime.recommender.data.log import NOBODY, Log, as_time, first_views, in_days

MOST_READERS, MOST_ARTICLES = 5_000_000, 1_000_000
TIME = (
    *("time", "timestamp", "datetime", "event_timestamp", "event time", "click_timestamp", "viewed at", "created at"),
    *("ts", "dateHourMinute", "dateHour", "日時", "閲覧日時", "date", "event date", "日付"),
)
VIEWS = ("views", "page views", "screenPageViews", "view count", "表示回数")
_MOST_STRAYS = 0.03


class Reading(NamedTuple):
    """A log, notes on how it was counted, and whether it is simulated."""

    log: Log
    notes: list[str]
    simulated: bool


def real_views(table: Table, notes: list[str]) -> tuple[Table, np.ndarray | None]:
    """The rows that are views, and how many each stands for if a column says so."""
    if not (column := table.find(*VIEWS)):
        return table, None
    views = values.filled_numbers(table, column, "every row needs its number of views.", whole=True)
    table.refuse(column, views < 0, "a count must be 0, 1, 2 and so on.")
    if not views.any():
        raise InputError(f"Column {column!r} is 0 in every row, so nothing was read.")
    notes += [f"Left out {count(int((views == 0).sum()), 'row')} with no views."] * (not views.all())
    return table.take(views > 0), views[views > 0]


def read_log(data: Data, read: Read, *, user: str, item: str, time: str | None, items: Data | None) -> Reading:
    """Read views, or GA4's raw events."""
    if ga4.is_export(data, [user, item]):
        data, user, item, time = ga4.views(data), "user", "item", time and "time"
    table = read_table(data, read, expected=[user, item, time], likely=[*TIME, *VIEWS])
    notes, time = list(table.notes), (table.find(*TIME) or time) if time == "time" else time
    if time == "time" and not table.find(time):
        mend = "Name it with ", Option("time"), ", or rank on taste alone with ", Option("time", None), "."
        raise InputError(f"There is no column 'time' in {table.source}. ", *mend)
    columns = table.column(user), table.column(item), *([table.column(time)] if time else [])
    if columns[0] == columns[1]:
        raise InputError(f"Column {columns[0]!r} cannot hold both the readers and the articles.")
    table, views = real_views(table, notes)
    day = in_days(times(table, columns[2]).utc()) if time else None
    if day is not None and not (in_time := day <= (end := traffic_end(day))).all():
        strays = count(int((~in_time).sum()), "stray view")
        notes.append(f"The traffic ends at {as_time(end)}. Left out {strays} after that, up to {as_time(day.max())}.")
        table, day, views = table.take(in_time), day[in_time], None if views is None else views[in_time]
    readers, read_articles = reader_ids(table, columns[0]), article_ids(table, columns[1])
    require_at_most(len(readers.levels), MOST_READERS, "readers", "Use a shorter span of dates.")
    integer_ids, simulated = (
        tuple(holds_numbers(table.cells[each]) for each in columns[:2]),
        table.find("true_affinity"),
    )
    del table
    first, views = first_views(readers.codes, read_articles.codes, day, views)
    order = slice(None) if day is None else np.argsort(day[first], kind="stable")
    first, views = first[order], views[order]
    notes.append(
        f"The {count(len(readers.codes), 'view')} make {count(len(first), 'pair')} of reader and article; each counts "
        "once."
    )
    if nameless := np.count_nonzero(readers.codes == NOBODY):
        notes.append(f"{count(int(nameless), 'view')} with no reader count in the trend, and never in anyone's taste.")
    log = Log(
        user=readers.codes[first],
        item=read_articles.codes[first],
        views=views,
        day=None if day is None else day[first],
        end=None if day is None else float(day.max()),
        users=readers.levels.to_frame("id"),
        items=articles.described(articles.undescribed(read_articles.levels), items, read, item, notes),
        integer_ids=integer_ids,
        columns=(user, item, *columns[2:]),
    )
    require_at_most(len(log.items), MOST_ARTICLES, "articles", "Leave out the oldest.")
    return Reading(log, notes, simulated is not None)


def traffic_end(day: np.ndarray) -> float:
    """When a log's traffic ends. A few views may be stamped far later, by a wrong clock or a mistyped year.

    They start at the likeliest change in pace among the last views. They are strays if no earlier stretch of that
    length, such as a night or a weekend, was nearly as quiet.
    """
    day = np.sort(day)
    fewest = len(day) - int(_MOST_STRAYS * len(day))
    while len(day) > max(fewest, 100):
        since, cuts = max(fewest - len(day) // 10, 0), np.arange(fewest, len(day))
        before, after = cuts - since, len(day) - cuts
        busy, quiet = day[cuts - 1] - day[since] + 1e-5, day[-1] - day[cuts - 1] + 1e-5
        best = np.argmax(
            (before * np.log(before / busy) + after * np.log(after / quiet))
            - 1e18 * (after / quiet > before / busy / 10)
        )
        body, length = day[: cuts[best]], quiet[best]
        starts = body[len(body) // 100 :: 1 + len(body) // 2000]
        starts = starts[starts + length <= body[-1]]
        quietest = np.min(np.searchsorted(body, starts + length) - np.searchsorted(body, starts), initial=len(body))
        if after[best] / length > before[best] / busy[best] / 10 or quietest < 3 * after[best] + 20:
            break
        day = body
    return float(day[-1])


def extended(log: Log, views: Data | None, items: Data | None, read: Read) -> Reading:
    """A log with further views and articles. Pairs that it has already stay as they are."""
    notes: list[str] = []
    user, item, *time = log.columns
    if views is not None:
        more, notes, _ = read_log(views, read, user=user, item=item, time=next(iter(time), None), items=None)
        log = _joined(log, more)
    log = replace(log, items=articles.described(log.items, items, read, item, notes))
    require_at_most(len(log.users), MOST_READERS, "readers", "Fit again on a shorter span of dates.")
    require_at_most(len(log.items), MOST_ARTICLES, "articles", "Fit again without the oldest.")
    return Reading(log, notes, False)


def _joined(log: Log, more: Log) -> Log:
    def merged(known: pd.DataFrame, other: pd.DataFrame) -> tuple[pd.DataFrame, np.ndarray]:
        places = positions(known, other["id"])
        is_new = places < 0
        places[is_new] = len(known) + np.arange(is_new.sum())
        return pd.concat([known, other[is_new]], ignore_index=True), np.append(places, NOBODY).astype(np.int32)

    (users, user_places), (items, item_places) = merged(log.users, more.users), merged(log.items, more.items)
    user, item, is_active = user_places[more.user], item_places[more.item], np.zeros(len(users) + 1, bool)
    is_active[user_places[:-1]] = True
    theirs = np.flatnonzero(is_active[log.user])
    is_new = ~np.isin(user.astype(np.int64) << 32 | item, log.user[theirs].astype(np.int64) << 32 | log.item[theirs])
    if log.day is None or more.day is None or log.end is None or more.end is None:
        day, end = None, None
    else:
        # A view with no reader cannot be known again, so one from before the end is taken as counted.
        is_new &= (user > NOBODY) | (more.day > log.end)
        is_new &= more.day < max(np.median(more.day), log.end) + 180  # Too few for `traffic_end` to tell.
        day, end = (
            np.append(log.day, more.day[is_new]),
            max(log.end, more.day[is_new].max(initial=0), min(more.end, np.median(more.day))),
        )
    arrays: dict[str, Any] = {
        name: np.append(getattr(log, name), new[is_new])
        for name, new in {"user": user, "item": item, "views": more.views}.items()
    }
    joined = replace(log, day=day, end=end, users=users, items=items, **arrays)
    return (
        joined
        if day is None or (np.diff(day[len(log.user) - 1 :]) >= 0).all()
        else joined.keeping(np.argsort(day, kind="stable"))
    )
