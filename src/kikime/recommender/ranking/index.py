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
_PRIOR_READS = 20.0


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
            if halvings < 20:
                faded = weight[i] * np.exp2(-halvings)
                counts[item[i], h] += faded
                if h == (size - 1) // 2 and previous[i] >= 0 and day[i] - day[previous[i]] <= VISIT:
                    counts[item[i], size] += faded
        counts[item[i], size + 1] += 1


@kernel
def neighbours(
    links: Links, articles: np.ndarray, count: int, at: float, half_life: float, share: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """What was read next after each of these articles, and within three steps of it, in the first `count` reads.

    Returns the strongest neighbours (article, 2, neighbour), ending in -1, and the log of how much more often they
    were read there than their `share` of all reads implies. An article's latest reads stand for all of them.
    """
    item, day, previous, following, weight, starts, reads = links
    found, lifts = (
        np.full((len(articles), 2, NEIGHBOURS), -1, np.int32),
        np.zeros((len(articles), 2, NEIGHBOURS), np.float32),
    )
    totals, touched = np.zeros((2, len(share))), np.empty(2 * _STEPS * _MOST_READS, np.int32)
    for row, article in enumerate(articles):
        end = starts[article] + np.searchsorted(reads[starts[article] : starts[article + 1]], count)
        size = 0
        for read in reads[max(starts[article], end - _MOST_READS) : end]:
            faded = weight[read] * np.exp2(max((day[read] - at) / half_life, -60))
            for side in range(2):
                other = read
                for step in range(_STEPS):
                    other = following[other] if side else previous[other]
                    if not 0 <= other < count:
                        break
                    if totals[1, item[other]] == 0:
                        touched[size], size = item[other], size + 1
                    totals[1, item[other]] += faded
                    if side and step == 0 and day[other] - day[read] <= VISIT:
                        totals[0, item[other]] += faded
        for kind in range(2):
            own = np.array([totals[kind, other] for other in touched[:size]])
            least, kept = np.partition(own, size - NEIGHBOURS)[size - NEIGHBOURS] if size > NEIGHBOURS else 0.0, 0
            for is_tie in (False, True):
                for j in range(size):
                    if kept < NEIGHBOURS and own[j] > 0 and (own[j] == least if is_tie else own[j] > least):
                        found[row, kind, kept] = touched[j]
                        lifts[row, kind, kept] = np.log1p(own[j] / (_PRIOR_READS * (1 + 2 * kind) * share[touched[j]]))
                        kept += 1
            for other in touched[:size]:
                totals[kind, other] = 0
    return found, lifts
