"""A reading log as distinct pairs of reader and article, with what is known about the articles."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from kikime import ga4
from kikime.core.errors import InputError, Option, require_at_most
from kikime.core.frozen import Frozen
from kikime.core.reading import Data, Read, values
from kikime.core.reading.files import TEXT
from kikime.core.reading.tables import Table, for_side_table, read_table
from kikime.core.reading.times import one_time, times
from kikime.core.text import count
from kikime.recommender.data.ids import holds_numbers, ids, positions, split_tags

MOST_READERS, MOST_ARTICLES = 5_000_000, 1_000_000
MOST_VIEWS = 5  # A pair's views are capped here, as in the article.
DAILY_READS = 20  # A reader's articles in one day count as at most this many in the trend.
TITLE = ("title", "headline", "name", "タイトル")
PUBLISHED = (
    "published",
    "published at",
    "publication time",
    "publication date",
    "publish date",
    "time",
    "date",
    "公開日",
    "公開日時",
)
TIME = (
    *("time", "timestamp", "datetime", "event_timestamp", "event time", "click_timestamp", "viewed at", "created at"),
    *("ts", "dateHourMinute", "dateHour", "日時", "閲覧日時", "date", "event date", "日付"),
)
TAGS = ("tags", "tag", "genres", "categories", "category", "topic", "タグ", "カテゴリ")
_DAY = np.timedelta64(86_400_000_000, "us")


@dataclass(frozen=True)
class Log(Frozen):
    """Pairs are sorted by reader and article, and dated by their first view, in days since 1970 (UTC).

    `users` has an `id` column. `items` has `id`, `title`, `tags` and `published` (NaN if unknown), and includes
    articles that nobody has read. `end` is the time of the last view; it and `day` are None in a log with no times.
    """

    user: np.ndarray
    item: np.ndarray
    views: np.ndarray
    day: np.ndarray | None
    end: float | None
    users: pd.DataFrame
    items: pd.DataFrame
    integer_ids: tuple[bool, ...]

    def keeping(self, kept: np.ndarray, end: float | None = None) -> "Log":
        """Some of the pairs, with all the ids."""
        day = None if self.day is None else self.day[kept]
        return replace(self, user=self.user[kept], item=self.item[kept], views=self.views[kept], day=day, end=end)

    def matrix(self) -> csr_array:
        """Readers by articles, with a 1 for each pair."""
        starts = np.searchsorted(self.user, np.arange(len(self.users) + 1, dtype=self.user.dtype)).astype(np.int32)
        return csr_array(
            (np.ones(len(self.item), np.float32), self.item, starts), shape=(len(self.users), len(self.items))
        )

    def tag_matrix(self) -> csr_array:
        """Articles by tags. An article's tags share a weight of 1."""
        labels = values.labels_of(self.items["tags"])
        starts, codes, tags = split_tags(labels)
        weights = np.repeat(1 / np.diff(starts).clip(1), np.diff(starts)).astype(np.float32)
        return csr_array((weights, codes, starts), shape=(len(labels.levels), len(tags)))[labels.codes]


def in_days(stamps: np.ndarray) -> np.ndarray:
    """Times as days since 1970."""
    return (stamps - np.datetime64(0, "us")) / _DAY


def given_day(given: object, option: str) -> float:
    """A time that was given as an option, in days since 1970."""
    return float(in_days(one_time(given, option).utc())[0])


def as_time(day: float) -> str:
    """The inverse of `in_days`, to the minute."""
    return str(np.datetime64(round(day * 1440), "m")).replace("T", " ")


def first_views(user: np.ndarray, item: np.ndarray, day: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """For each distinct pair, in sorted order: the row of its first view, and its capped number of views."""
    key = user.astype(np.int64) << 32 | item
    order = np.argsort(key)
    starts = np.flatnonzero(np.diff(key[order], prepend=-1))
    views = np.diff(starts, append=len(key))
    if day is not None:
        ordered = day[order]
        order = np.where(ordered == np.repeat(np.minimum.reduceat(ordered, starts), views), order, len(key))
    return np.minimum.reduceat(order, starts), np.minimum(views, MOST_VIEWS).astype(np.int8)


def read_log(
    data: Data, read: Read, *, user: str, item: str, time: str | None, items: Data | None
) -> tuple[Log, list[str], bool]:
    """The log, notes on how it was counted, and whether it is simulated."""
    data = ga4.views(data) if ga4.is_export(data, [user, item]) else data
    table = read_table(data, read, expected=[user, item, time], likely=TIME)
    time = (table.find(*TIME) or time) if time == "time" else time
    catalogue = None if items is None else read_table(items, for_side_table(read), [item, *TITLE, *PUBLISHED, *TAGS])
    if time is not None and table.find(time) is None and time == "time":
        raise InputError(
            f"There is no column 'time' in {table.source}. Name it with ",
            Option("time"),
            ", or rank on taste alone with ",
            Option("time", None),
            ".",
        )
    columns = table.column(user), table.column(item)
    if columns[0] == columns[1]:
        raise InputError(f"Column {columns[0]!r} cannot hold both the readers and the articles.")
    readers, articles = (ids(table, column) for column in columns)
    require_at_most(len(readers.levels), MOST_READERS, "readers", "Use a shorter span of dates.")
    day = None if time is None else _days(table, table.column(time))
    first, views = first_views(readers.codes, articles.codes, day)
    notes = [
        *table.notes,
        f"The {count(len(table), 'view')} make {count(len(first), 'pair')} of reader and article; each counts once.",
    ]
    if day is not None:
        notes.append(
            f"In the trend, a reader counts for at most {DAILY_READS} articles a day, so a crawler cannot swamp it."
        )
    described = _items(articles.levels, catalogue, item, notes)
    require_at_most(len(described), MOST_ARTICLES, "articles", "Leave out the oldest.")
    log = Log(
        user=readers.codes[first],
        item=articles.codes[first],
        views=views,
        day=None if day is None else day[first],
        end=None if day is None else float(day.max()),
        users=readers.levels.to_frame("id"),
        items=described,
        integer_ids=tuple(holds_numbers(table.cells[column]) for column in columns),
    )
    return log, notes, table.find("true_affinity") is not None


def _days(table: Table, column: str) -> np.ndarray:
    """Freshness is measured back from the last view, so one mistyped year there would make everything stale."""
    day = in_days(times(table, column).utc())
    if len(day) >= 100:
        bulk = np.partition(day, -4)[-4]
        gap = max(180, (bulk - day.min()) / 2)
        table.refuse(column, day > bulk + gap, "that is long after the rest of the log. Is the year mistyped?")
    return day


def _items(read: pd.Series, catalogue: Table | None, item: str, notes: list[str]) -> pd.DataFrame:
    if catalogue is None:
        return pd.DataFrame({"id": read, "title": "", "tags": "", "published": np.nan})
    key = catalogue.find(item, "item", "id") or catalogue.column(item)
    listed = ids(catalogue, key)
    catalogue.refuse(key, pd.Series(listed.codes).duplicated().to_numpy(), "the items table has this article twice.")
    described = pd.DataFrame(
        {"id": listed.levels.take(listed.codes).array, "title": "", "tags": "", "published": np.nan}
    )
    found = {
        role: catalogue.find(*names) for role, names in {"title": TITLE, "tags": TAGS, "published": PUBLISHED}.items()
    }
    for role, column in found.items():
        if column and role != "published":
            codes, levels = values.labels(catalogue, column)
            described[role] = (
                (levels.str.replace("[,;、]", "|", regex=True) if role == "tags" else levels).take(codes).array
            )
        elif (
            column
            and (dated := (text := values.folded(catalogue, column)).where(~text.levels.isin(values.MISSING))).any()
        ):
            described.loc[dated, role] = in_days(times(catalogue.take(dated), column).utc())
    unread = described["id"][positions(read.to_frame("id"), described["id"]) < 0]
    if len(unread) == len(described):
        raise InputError(
            f"The items table matches no article: it has {unread.iloc[0]!r}, and the log has {read.iloc[0]!r}."
        )
    used = ", ".join(f"{role} from {column!r}" for role, column in found.items() if column) or "no known column"
    notes += [
        *catalogue.notes,
        f"The items table gives {used}, and {count(len(unread), 'article')} that nobody has read.",
    ]
    every = pd.DataFrame({"id": pd.concat([read, unread.sort_values()], ignore_index=True).astype(TEXT)})
    return every.merge(described, how="left", on="id").fillna({"title": "", "tags": ""})
