"""A log with its reads linked by reader and by article, so that anything can be counted as of any moment."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from kikime.core.compiled import kernel
from kikime.recommender.data.articles import words
from kikime.recommender.data.log import Log

VISIT = 30 / 1440  # The longest pause inside a visit, in days.
DAILY_READS = 20  # A reader's articles in one day count as at most this many, so that a crawler cannot swamp a count.
_STEPS, _MOST_READS, NEIGHBOURS = 3, 600, 64
NEXT, NEAR, NEXT_OF_LATE = range(3)  # The kinds of neighbour.
PRIOR_READS = (20.0, 60.0, 10.0)  # For each kind: shared out among all articles, before any are counted.
_HALVINGS = 20  # A read that has faded by this many half-lives is forgotten.


class Links(NamedTuple):
    """Arrays by read. `previous` and `following` are the same reader's, or -1. Article a has `reads[starts[a]:...]`."""

    item: np.ndarray
    day: np.ndarray
    previous: np.ndarray
    following: np.ndarray
    weight: np.ndarray
    starts: np.ndarray
    reads: np.ndarray


class Histories(NamedTuple):
    """Visitor v has read `items[starts[v]:starts[v + 1]]`, newest first, the last of them at `last_day[v]`."""

    starts: np.ndarray
    items: np.ndarray
    last_day: np.ndarray

    def matrix(self, articles: int) -> csr_array:
        """Visitors by articles."""
        return csr_array(
            (np.ones(len(self.items), np.float32), self.items, self.starts), (len(self.last_day), articles)
        )

    def of(self, own: np.ndarray) -> "Histories":
        """Those of the visitors that a mask picks."""
        if own.all():
            return self
        lengths = np.diff(self.starts)
        return Histories(np.append(0, lengths[own].cumsum()), self.items[np.repeat(own, lengths)], self.last_day[own])

    @property
    def last(self) -> np.ndarray:
        """Each visitor's last article, or -1."""
        return np.where(np.diff(self.starts) > 0, np.append(self.items, -1)[self.starts[:-1]], -1)


class Index:
    """It takes one pass to build, and holds no count. `latest` is each reader's last read, and ends in a -1."""

    def __init__(self, log: Log) -> None:
        self.log, items = log, log.items
        day = np.arange(len(log.user), dtype=float) if log.day is None else log.day
        self.links, self.latest, self.first_read, first_real = _link(
            log.user, log.item.copy(), day.copy(), len(log.users), len(items)
        )
        published = items["published"].to_numpy()
        # A crawler that digs up an old article must not make it look new.
        self.born = np.fmin(published, first_real)
        is_undated = np.isnan(published) & np.isinf(self.first_read)
        self.out = np.where(is_undated, -np.inf, np.fmin(published, self.first_read))

    @cached_property
    def words(self) -> csr_array:
        """Articles by the words of their titles and tags."""
        return words(self.log.items)

    def histories(self, last_reads: np.ndarray) -> Histories:
        """What visitors had read, from the position of each one's last read, or -1."""
        starts, items = _chains(self.links, last_reads.astype(np.int64))
        return Histories(starts, items, np.where(last_reads >= 0, self.links.day[last_reads], -np.inf))


@kernel
def _link(
    user: np.ndarray, item: np.ndarray, day: np.ndarray, users: int, items: int
) -> tuple[Links, np.ndarray, np.ndarray, np.ndarray]:
    size = len(user)
    previous, following = np.full(size, -1, np.int32), np.full(size, -1, np.int32)
    latest = np.full(users + 1, -1, np.int32)
    that_day, starts = np.ones(size, np.float32), np.zeros(items + 1, np.int64)
    for i in range(size):
        starts[item[i] + 1] += 1
        if user[i] >= 0:
            before = latest[user[i]]
            previous[i], latest[user[i]] = before, i
            if before >= 0:
                following[before] = i
                that_day[i] += that_day[before] * (np.floor(day[before]) == np.floor(day[i]))
    for article in range(items):
        starts[article + 1] += starts[article]
    ends, reads, weight = starts[1:].copy(), np.empty(size, np.int32), np.empty(size, np.float32)
    first, first_real = np.full(items, np.inf), np.full(items, np.inf)
    for i in range(size - 1, -1, -1):
        if following[i] >= 0 and np.floor(day[following[i]]) == np.floor(day[i]):
            that_day[i] = that_day[following[i]]
        ends[item[i]] -= 1
        reads[ends[item[i]]], weight[i], first[item[i]] = i, min(1.0, DAILY_READS / that_day[i]), day[i]
        if weight[i] > 0.5:
            first_real[item[i]] = day[i]
    return Links(item, day, previous, following, weight, starts, reads), latest, first, first_real


@kernel
def _chains(links: Links, last_reads: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    starts, previous = np.zeros(len(last_reads) + 1, np.int64), links.previous
    for v, read in enumerate(last_reads):
        starts[v + 1] = starts[v]
        while read >= 0:
            starts[v + 1], read = starts[v + 1] + 1, previous[read]
    items = np.empty(starts[-1], np.int32)
    for v, read in enumerate(last_reads):
        for at in range(starts[v], starts[v + 1]):
            items[at], read = links.item[read], previous[read]
    return starts, items


@kernel
def add_reads(links: Links, first: int, last: int, at: float, half_lives: np.ndarray, counts: np.ndarray) -> None:
    """Add some reads to `counts` (article, half-life + 2), each faded to the time `at`.

    The last two columns are the reads inside a visit, at the middle half-life; and the plain number of reads.
    """
    item, day, previous, weight, size = links.item, links.day, links.previous, links.weight, len(half_lives)
    for i in range(first, last):
        for h in range(size):
            halvings = (at - day[i]) / half_lives[h]
            if halvings < _HALVINGS:
                faded = weight[i] * np.exp2(-halvings)
                counts[item[i], h] += faded
                if h == (size - 1) // 2 and previous[i] >= 0 and day[i] - day[previous[i]] <= VISIT:
                    counts[item[i], size] += faded
        counts[item[i], size + 1] += 1


@kernel
def neighbours(
    links: Links,
    articles: np.ndarray,
    count: int,
    at: float,
    half_lives: tuple[float, float],
    share: np.ndarray,
    found: np.ndarray,
    lifts: np.ndarray,
) -> None:
    """What was read next after each of these articles, and within three steps of it, in the first `count` reads.

    Both fade at the first of `half_lives`, and what was read next of late at the second. `found`, which starts
    as -1, gets them as (article, kind, neighbour), strongest first. `lifts`, which starts as 0, gets the log of how
    much more often they were read there than their `share` of all reads implies. An article's latest reads stand for
    all of them.
    """
    item, day, previous, following, weight, starts, reads = links
    totals = np.zeros((3, len(share)), np.float32)
    faded, near = np.empty(_MOST_READS, np.float32), np.empty((2 * _STEPS, _MOST_READS), np.int32)
    oldest = np.searchsorted(day, at - _HALVINGS * half_lives[0])
    for row, article in enumerate(articles):
        own = reads[starts[article] : starts[article + 1]]
        own = own[np.searchsorted(own, oldest) : np.searchsorted(own, count)][::-1][:_MOST_READS]
        # Each pass takes one step from all these reads, so that their waits for memory overlap.
        for j, read in enumerate(own):
            faded[j] = weight[read] * np.exp2((day[read] - at) / half_lives[0])
        for step in range(2 * _STEPS):
            link = previous if step % 2 else following
            for j in range(len(own)):
                read = own[j] if step < 2 else near[step - 2, j]
                near[step, j] = link[read] if read >= 0 and link[read] < count else -1
        for j, read in enumerate(own):
            if near[0, j] >= 0 and day[near[0, j]] - day[read] <= VISIT:
                totals[NEXT, item[near[0, j]]] += faded[j]
                totals[NEXT_OF_LATE, item[near[0, j]]] += weight[read] * np.exp2((day[read] - at) / half_lives[1])
        for step in range(2 * _STEPS):
            for j in range(len(own)):
                near[step, j] = item[near[step, j]] if near[step, j] >= 0 else -1
                totals[NEAR, near[step, j]] += faded[j] * (near[step, j] >= 0)
        for kind in range(3):
            _take_strongest(
                totals[kind],
                near[: 2 * _STEPS if kind == NEAR else 1, : len(own)].T,
                found[row, kind],
                lifts[row, kind],
            )
            for j, other in enumerate(found[row, kind]):
                if other >= 0:
                    lifts[row, kind, j] = np.log1p(lifts[row, kind, j] / (PRIOR_READS[kind] * share[other]))


@kernel
def _take_strongest(totals: np.ndarray, touched: np.ndarray, best: np.ndarray, values: np.ndarray) -> None:
    """Rank the `touched` articles by their `totals`, and put those back to zero."""
    size = 0
    for article in touched.flat:
        if article >= 0:
            if totals[article] > values[-1]:
                insert_ranked(best, values, min(size, len(best) - 1), article, totals[article])
                size += 1
            totals[article] = 0


@kernel
def insert_ranked(best: np.ndarray, values: np.ndarray, place: int, article: int, value: float) -> None:
    """Put an article in a list that falls in value, at or above `place`, whose holder drops out."""
    while place > 0 and values[place - 1] < value:
        values[place], best[place] = values[place - 1], best[place - 1]
        place -= 1
    values[place], best[place] = value, article
