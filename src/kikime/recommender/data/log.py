"""A reading log as distinct pairs of reader and article, with what is known about the articles."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.sparse import coo_array, csr_array

from kikime.core.frozen import Frozen
from kikime.core.reading.times import one_time

MOST_VIEWS = 5  # A pair's views are capped here, as in the article.
NOBODY = -1  # The reader of a view that has none.
_DAY = np.timedelta64(86_400_000_000, "us")


@dataclass(frozen=True)
class Log(Frozen):
    """Pairs are dated by their first view, in days since 1970 (UTC), and are in that order.

    `users` has an `id` column. `items` has `id`, `title`, `tags` and `published` (NaN if unknown), and includes
    articles that nobody has read. `end` is the time of the last view; it and `day` are None in a log with no times.
    `columns` are the names that the reader, the article and the time had.
    """

    user: np.ndarray
    item: np.ndarray
    views: np.ndarray
    day: np.ndarray | None
    end: float | None
    users: pd.DataFrame
    items: pd.DataFrame
    integer_ids: tuple[bool, ...]
    columns: tuple[str, ...]

    def keeping(self, kept: np.ndarray | slice) -> "Log":
        """Some of the pairs, with all the ids."""
        day = None if self.day is None else self.day[kept]
        return replace(self, user=self.user[kept], item=self.item[kept], views=self.views[kept], day=day)

    def count_until(self, at: float) -> int:
        """How many pairs there were by then."""
        return int(np.searchsorted(np.asarray(self.day), at, side="right"))

    def until(self, at: float) -> "Log":
        """The log as it was then. An undated article that was first read later was not out yet."""
        count, items = self.count_until(at), self.items
        is_later = np.isin(np.arange(len(items)), np.setdiff1d(self.item[count:], self.item[:count]))
        items["published"] = items["published"].mask(is_later & items["published"].isna(), np.inf)
        return replace(self.keeping(slice(count)), end=at, items=items)

    def matrix(self) -> csr_array:
        """Readers by articles, with a 1 for each pair that has a reader."""
        known = slice(None) if self.user.min(initial=0) > NOBODY else self.user > NOBODY
        user, item = self.user[known], self.item[known]
        pairs = coo_array((np.ones(len(user), np.float32), (user, item)), shape=(len(self.users), len(self.items)))
        pairs.has_canonical_format = True  # They are distinct, which spares a sort.
        return pairs.tocsr()


def in_days(stamps: np.ndarray) -> np.ndarray:
    """Times as days since 1970."""
    return (stamps - np.datetime64(0, "us")) / _DAY


def given_day(given: object, option: str) -> float:
    """A time that was given as an option, in days since 1970."""
    return float(in_days(one_time(given, option).utc())[0])


def as_time(day: float) -> str:
    """The inverse of `in_days`, to the minute."""
    return str(np.datetime64(round(day * 1440), "m")).replace("T", " ")


def first_views(
    user: np.ndarray, item: np.ndarray, day: np.ndarray | None, views: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """For each distinct pair, in sorted order: the row of its first view, and its capped number of views.

    Each view that has no reader is a pair of its own.
    """
    key = user.astype(np.int64) << 32 | item
    key[user == NOBODY] = -2 - np.arange(np.count_nonzero(user == NOBODY))
    order = np.argsort(key)
    starts = np.flatnonzero(np.diff(key[order], prepend=-1))
    del key
    rows = np.diff(starts, append=len(order))
    total = rows if views is None else np.add.reduceat(views[order].astype(float), starts)
    if day is not None:
        ordered = day[order]
        order[ordered != np.repeat(np.minimum.reduceat(ordered, starts), rows)] = len(order)
    return np.minimum.reduceat(order, starts), np.clip(total, 1, MOST_VIEWS).astype(np.int8)
