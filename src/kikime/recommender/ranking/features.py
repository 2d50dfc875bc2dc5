"""Every feature that scores an article for a visitor: its name, its prior weight, and how to work it out."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from kikime.core.compiled import in_threads, kernel
from kikime.recommender.ranking.index import (
    NEAR,
    NEIGHBOURS,
    NEXT,
    NEXT_OF_LATE,
    PRIOR_READS,
    VISIT,
    Histories,
    Index,
    add_reads,
    neighbours,
)
from kikime.recommender.ranking.taste import Taste

HALF_LIVES = {"2 minutes": 2 / 1440, "10 minutes": 10 / 1440, "hour": 1 / 24, "6 hours": 0.25, "day": 1.0, "week": 7.0}
HALF_LIVES |= {"month": 30.0, "half a year": 182.0, "3 years": 1096.0}
KINDS = ("new visitor", "returning", "inside a visit")
EVERYONE, KNOWN, RETURNING, IN_A_VISIT = (1, 1, 1), (0, 1, 1), (0, 1, 0), (0, 0, 1)
_FLOOR = 0.05  # Added before each log: reads, or days of age.
_RECENT = 10  # The reads of a visitor that count as recent.
_A_TASK = 24  # Fewer articles than this are not worth handing to another thread.


def half_lives_for(day: np.ndarray) -> tuple[str, ...]:
    """Five, from the shortest in which the log has five reads, at the pace of its later half."""
    pace = len(day) / 2 / max(day[-1] - day[len(day) // 2], 1e-3)
    first = int(np.searchsorted(list(HALF_LIVES.values()), 5 / pace))
    return tuple(HALF_LIVES)[min(first, len(HALF_LIVES) - 5) :][:5]


class Moment:
    """What is known at one time. Given an `earlier` one, it counts only the reads since."""

    def __init__(
        self, index: Index, taste: Taste, half_lives: tuple[str, ...], at: float, earlier: "Moment | None" = None
    ) -> None:
        self.index, self.taste, self.half_lives, self.at = index, taste, half_lives, at
        self.count, self._lengths = index.log.count_until(at), np.array([*map(HALF_LIVES.get, half_lives), np.inf])
        self._middle = self._lengths[len(half_lives) // 2]
        self.counts = np.zeros((len(index.out), len(self._lengths) + 2))
        if earlier:
            fading = np.append(self._lengths, [self._middle, np.inf])
            self.counts = earlier.counts * np.exp2((earlier.at - at) / fading)
        add_reads(index.links, earlier.count if earlier else 0, self.count, at, self._lengths, self.counts)

    @cached_property
    def available(self) -> np.ndarray:
        """Articles that have been read or published, and unread ones with no publication time."""
        return self.index.out <= self.at

    @cached_property
    def log_age(self) -> np.ndarray:
        """An article of unknown age is as old as the log."""
        born = self.index.born
        return np.log(self.at - np.where(born <= self.at, born, min(self.index.links.day[0], self.at)) + _FLOOR)

    @cached_property
    def log_reads(self) -> np.ndarray:
        """Shaped (half-life, then ever, then inside visits; article)."""
        return np.log(self.counts[:, :-1].T + _FLOOR)

    @cached_property
    def share(self) -> np.ndarray:
        """Each article's share of the recent reads."""
        recent = self.counts[:, len(self.half_lives) - 2] + 1
        return recent / max(recent[self.available].sum(), 1)

    def neighbours(self, articles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """As `index.neighbours` gives them, faded at the longest half-life and at the middle one."""
        fading = self._lengths[-2], self._middle
        shape, share, articles = (len(articles), len(PRIOR_READS), NEIGHBOURS), self.share, articles.astype(np.int32)
        found, lifts = np.full(shape, -1, np.int32), np.zeros(shape, np.float32)

        def fill(first: int, last: int) -> None:
            own = slice(first * _A_TASK, last * _A_TASK)
            neighbours(self.index.links, articles[own], self.count, self.at, fading, share, found[own], lifts[own])

        in_threads(fill, -(-len(articles) // _A_TASK))
        return found, lifts


class Visitors:
    """Some visitors at a moment. `kind` is each one's place in `KINDS`, given the time `now` at which they ask."""

    def __init__(
        self, moment: Moment, histories: Histories, now: np.ndarray | float, tastes: np.ndarray | None = None
    ) -> None:
        self.moment, self.histories, self.last = moment, histories, histories.last
        self.kind = (self.last >= 0) * (1 + (now - histories.last_day <= VISIT))
        self.tastes = moment.taste.of(histories, unit=True) if tastes is None else tastes

    @cached_property
    def recent(self) -> np.ndarray:
        """Each one's last few articles, newest first, ending in -1."""
        starts, items, _ = self.histories
        places = starts[:-1, None] + np.arange(_RECENT)
        return np.append(items, np.int32(-1))[np.where(places < starts[1:, None], places, -1)]

    @cached_property
    def neighbours(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The rows of their recent articles in two arrays, as `Moment.neighbours` gives them."""
        articles, rows = np.unique(self.recent, return_inverse=True)
        lacks = int(articles[0] < 0)
        return rows.reshape(self.recent.shape) - lacks, *self.moment.neighbours(articles[lacks:])


class Feature(NamedTuple):
    """It has `of_article` (article,), or else `of_pair` (visitor, candidate). It applies to some `kinds` of visitor.

    `why` words a row of a list for which it did most.
    """

    name: str
    prior: float
    kinds: tuple[int, ...]
    of_article: Callable[[Moment], np.ndarray] | None = None
    of_pair: Callable[[Visitors, np.ndarray], np.ndarray] | None = None
    why: str = ""


def features(half_lives: tuple[str, ...]) -> Iterator[Feature]:
    """Where a log is too short to say, the priors put newer and busier articles first, and those to one's taste."""

    def reads(at: int) -> Callable[[Moment], np.ndarray]:
        return lambda moment: moment.log_reads[at]

    def age(moment: Moment) -> np.ndarray:
        return moment.log_age

    for at, name in enumerate(half_lives):
        yield Feature(f"log reads, half-life {name}", 0.1, EVERYONE, reads(at))
    yield Feature("log reads, ever", 0.4, EVERYONE, reads(-2))
    yield Feature("log age", -0.5, EVERYONE, age)
    yield Feature("not yet read", 0, EVERYONE, lambda moment: moment.counts[:, -1] == 0)
    yield Feature("read once or twice", -0.5, EVERYONE, lambda moment: np.abs(moment.counts[:, -1] - 1.5) < 1)
    yield Feature("taste", 3, KNOWN, of_pair=_taste, why="close to")
    yield Feature("text like recent reads", 1, KNOWN, of_pair=_text(_RECENT), why="close to")
    yield Feature("read with recent reads", 0.3, KNOWN, of_pair=_lift(NEAR, _RECENT), why="read with")
    yield Feature("returning: new since last read", 0, RETURNING, of_pair=_is_new)
    for label, kinds in {"returning": RETURNING, "in a visit": IN_A_VISIT}.items():
        yield Feature(f"{label}: log reads, {half_lives[0]}", 0, kinds, reads(0))
        yield Feature(f"{label}: log reads, {half_lives[2]}", 0, kinds, reads(2))
        yield Feature(f"{label}: log reads, ever", 0, kinds, reads(-2))
        yield Feature(f"{label}: log reads in visits", 0, kinds, reads(-1))
        yield Feature(f"{label}: log age", 0, kinds, age)
    yield Feature("in a visit: read next", 0.5, IN_A_VISIT, of_pair=_lift(NEXT, 1), why="read next after")
    yield Feature("in a visit: read with this one", 0.3, IN_A_VISIT, of_pair=_lift(NEAR, 1), why="read with")
    for name, of_pair in {
        "log times next": _times(NEXT),
        "next of late": _of_late,
        "log times next of late": _times(NEXT_OF_LATE),
    }.items():
        yield Feature(f"in a visit: {name}", 0, IN_A_VISIT, of_pair=of_pair, why="read next after")
    yield Feature("in a visit: log times read with it", 0, IN_A_VISIT, of_pair=_times(NEAR), why="read with")
    yield Feature("in a visit: text like this one", 1, IN_A_VISIT, of_pair=_text(1), why="close to")
    yield Feature("in a visit: gap in age", 0, IN_A_VISIT, of_pair=_age_gap)


def _taste(visitors: Visitors, candidates: np.ndarray) -> np.ndarray:
    return dots(visitors.tastes, visitors.moment.taste.articles, candidates)


def _is_new(visitors: Visitors, candidates: np.ndarray) -> np.ndarray:
    return visitors.moment.index.out[candidates] > visitors.histories.last_day[:, None]


def _age_gap(visitors: Visitors, candidates: np.ndarray) -> np.ndarray:
    return np.abs(visitors.moment.log_age[candidates] - visitors.moment.log_age[visitors.last, None])


def _lift(kind: int, depth: int) -> Callable[[Visitors, np.ndarray], np.ndarray]:
    def of_pair(visitors: Visitors, candidates: np.ndarray) -> np.ndarray:
        return _mean_lift(*visitors.neighbours, kind, depth, candidates, len(visitors.moment.available))

    return of_pair


def _times(kind: int) -> Callable[[Visitors, np.ndarray], np.ndarray]:
    def of_pair(visitors: Visitors, candidates: np.ndarray) -> np.ndarray:
        by_chance = PRIOR_READS[kind] * visitors.moment.share[candidates]
        return np.log1p(by_chance * np.expm1(_lift(kind, 1)(visitors, candidates)))

    return of_pair


def _of_late(visitors: Visitors, candidates: np.ndarray) -> np.ndarray:
    """As the lift of what was read next of late, but over each article's share of the latest reads."""
    moment = visitors.moment
    latest = moment.counts[:, 1] + _FLOOR
    over = moment.share[candidates] * latest[moment.available].sum() / latest[candidates]
    return np.log1p(over * np.expm1(_lift(NEXT_OF_LATE, 1)(visitors, candidates)))


def _text(depth: int) -> Callable[[Visitors, np.ndarray], np.ndarray]:
    def of_pair(visitors: Visitors, candidates: np.ndarray) -> np.ndarray:
        words = visitors.moment.index.words
        if not words.nnz:
            return np.zeros(candidates.shape, np.float32)
        return _mean_cosine(
            words.indptr, words.indices, words.data, words.shape[1], visitors.recent[:, :depth].copy(), candidates
        )

    return of_pair


@kernel
def dots(visitors: np.ndarray, articles: np.ndarray, candidates: np.ndarray) -> np.ndarray:
    """Each visitor's product with each of their own candidates, without the copy that indexing would make."""
    found = np.empty(candidates.shape, np.float32)
    for v in range(len(candidates)):
        for c in range(candidates.shape[1]):
            total, article = np.float32(0), articles[candidates[v, c]]
            for k in range(len(article)):
                total += visitors[v, k] * article[k]
            found[v, c] = total
    return found


@kernel
def _mean_lift(
    rows: np.ndarray, found: np.ndarray, lifts: np.ndarray, kind: int, depth: int, candidates: np.ndarray, articles: int
) -> np.ndarray:
    result, totals = np.zeros(candidates.shape, np.float32), np.zeros(articles + 1, np.float32)
    for v in range(len(rows)):
        count = 0
        while count < depth and rows[v, count] >= 0:
            for j in range(found.shape[2]):
                totals[found[rows[v, count], kind, j]] += lifts[rows[v, count], kind, j]
            count += 1
        for c in range(candidates.shape[1]):
            result[v, c] = totals[candidates[v, c]] / max(count, 1)
        for row in rows[v, :count]:
            for j in range(found.shape[2]):
                totals[found[row, kind, j]] = 0
    return result


@kernel
def _mean_cosine(
    starts: np.ndarray, word: np.ndarray, value: np.ndarray, words: int, recent: np.ndarray, candidates: np.ndarray
) -> np.ndarray:
    result, totals = np.zeros(candidates.shape, np.float32), np.zeros(words, np.float32)
    for v in range(len(recent)):
        own = recent[v][recent[v] >= 0]
        for article in own:
            for at in range(starts[article], starts[article + 1]):
                totals[word[at]] += value[at] / np.sqrt(len(own))
        for c in range(candidates.shape[1]):
            for at in range(starts[max(candidates[v, c], 0)], starts[candidates[v, c] + 1]):
                result[v, c] += totals[word[at]] * value[at]
        for article in own:
            for at in range(starts[article], starts[article + 1]):
                totals[word[at]] = 0
    return result
