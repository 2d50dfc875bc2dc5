"""Lists for visitors: candidates by trend, by taste and by what is read near their last read, and then scores."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from kikime.recommender.ranking.features import KINDS, Moment, Visitors, dots, features
from kikime.recommender.ranking.index import NEAR, NEXT, VISIT, Histories, Index
from kikime.recommender.ranking.ranker import Ranker
from kikime.recommender.ranking.top import distinct_unread, top_articles

REASONS = ("trending", "new", "popular", "close to", "read with", "read next after")
_TELLING = 0.4  # In log-odds. A personal feature that does less is no reason.
_SPARE = 24


class Lists(NamedTuple):
    """Each is (visitor, place). A short list ends in -1. `reason` indexes `REASONS`, `about` an article or -1."""

    items: np.ndarray
    scores: np.ndarray
    reason: np.ndarray
    about: np.ndarray


class Lister:
    """A ranker at one moment, with all that visitors share worked out once. A log with no times has no moment."""

    def __init__(self, index: Index, ranker: Ranker, moment: Moment | None) -> None:
        self.index, self.ranker, self.moment = index, ranker, moment
        self._used = [each for each in features(ranker.half_lives) if each.name in ranker.weights] if moment else []

    @classmethod
    def at(cls, index: Index, ranker: Ranker, day: float | None) -> "Lister":
        """As of this time."""
        return cls(index, ranker, None if day is None else Moment(index, ranker.taste, ranker.half_lives, day))

    @cached_property
    def bias(self) -> np.ndarray:
        """Each article's own score for each kind of visitor; minus infinity if it is not out yet."""
        if self.moment is None:
            # Far too small to outweigh taste: popularity only breaks ties, and serves unknown readers.
            return np.tile(1e-4 * np.log1p(np.diff(self.index.links.starts)), (len(KINDS), 1))
        own = [each for each in self._used if each.of_article]
        weights = np.array([self.ranker.weights[each.name] * np.array(each.kinds) for each in own])
        scores = weights.T @ np.array([each.of_article(self.moment) for each in own if each.of_article])
        return np.where(self.moment.available, scores, -np.inf)

    def lists(self, histories: Histories, n: int, left_out: np.ndarray, tastes: np.ndarray | None = None) -> Lists:
        """For visitors who ask at this moment. `tastes` stand in for those that follow from their histories."""
        n = min(n, len(self.index.out))
        if self.moment:
            # A visit brings five times the candidates, so the others are listed apart.
            now, places, parts = self.moment.at, [], []
            is_visiting = now - histories.last_day <= VISIT
            for own in (is_visiting, ~is_visiting):
                if own.any():
                    visitors = Visitors(self.moment, histories.of(own), now, None if tastes is None else tastes[own])
                    parts.append(self.for_visitors(visitors, n, left_out))
                    places.append(np.flatnonzero(own))
            order = np.argsort(np.concatenate(places))
            return Lists(*(np.concatenate(each)[order] for each in zip(*parts, strict=True)))
        taste, bias = self.ranker.taste, self.bias[0].copy()
        bias[left_out] = -np.inf
        best, scores = top_articles(
            taste.of(histories, unit=False) if tastes is None else tastes, taste.articles, bias, histories, n
        )
        about = _nearest_read(taste.articles, histories, best)
        return Lists(best, scores, np.where(about < 0, REASONS.index("popular"), REASONS.index("close to")), about)

    def for_visitors(self, visitors: Visitors, n: int, left_out: np.ndarray) -> Lists:
        """Their `n` best."""
        moment, weights, bias = visitors.moment, self.ranker.weights, self.bias
        if len(left_out):
            bias = bias.copy()
            bias[:, left_out] = -np.inf
        candidates = self._candidates(visitors, bias, n)
        scores, parts = (
            bias[visitors.kind[:, None], candidates],
            np.zeros((len(REASONS), *candidates.shape), np.float32),
        )
        for each in self._used:
            if each.of_pair and (applies := np.array(each.kinds, np.float32)[visitors.kind, None]).any():
                part = weights[each.name] * applies * each.of_pair(visitors, candidates)
                scores += part
                parts[REASONS.index(each.why) if each.why else 0] += part
        scores[candidates < 0] = -np.inf
        rows, order = np.arange(len(scores))[:, None], np.argsort(-scores, axis=1, kind="stable")[:, :n]
        best, parts = candidates[rows, order], parts[:, rows, order]
        parts[0], parts[REASONS.index("close to")] = _TELLING, parts[REASONS.index("close to")] / 2
        reason = parts.argmax(axis=0)
        reason[(reason == 0) & (moment.counts[best, -1] == 0)] = REASONS.index("new")
        about = np.where(
            reason >= REASONS.index("close to"), _nearest_read(moment.taste.articles, visitors.histories, best), -1
        )
        is_after_last = (reason == REASONS.index("read next after")) | (
            (reason == REASONS.index("read with")) & (visitors.kind == 2)[:, None]
        )
        return Lists(best, scores[rows, order], reason, np.where(is_after_last, visitors.last[:, None], about))

    def _candidates(self, visitors: Visitors, bias: np.ndarray, n: int) -> np.ndarray:
        histories = visitors.histories
        tastes, articles = np.float32(self.ranker.weights["taste"]) * visitors.tastes, visitors.moment.taste.articles
        best = np.empty((len(tastes), min(n + _SPARE, len(articles))), np.int32)
        for kind in np.unique(visitors.kind):
            own = visitors.kind == kind
            best[own] = top_articles(tastes[own], articles, bias[kind], histories.of(own), best.shape[1])[0]
        if (visitors.kind == 2).any():
            rows, near, _ = visitors.neighbours
            beside = near[rows[:, :1], [NEXT, NEAR]].reshape(len(rows), -1)
            best = np.hstack([best, np.where(visitors.kind[:, None] == 2, beside, -1)])
        return distinct_unread(best, histories, np.isfinite(bias[0]), best.shape[1])


def _nearest_read(articles: np.ndarray, histories: Histories, listed: np.ndarray) -> np.ndarray:
    """For each listed article, the most alike of the visitor's last few reads; -1 if they have none."""
    starts, items, _ = histories
    nearest, highest = np.full(listed.shape, -1), np.full(listed.shape, -np.inf)
    for back in range(min(5, np.diff(starts).max())):
        own = np.flatnonzero(starts[:-1] + back < starts[1:])
        read = items[starts[own] + back]
        alike = dots(articles[read], articles, listed[own]) / (np.linalg.norm(articles[read], axis=1)[:, None] + 1e-12)
        nearest[own], highest[own] = (
            np.where(alike > highest[own], read[:, None], nearest[own]),
            np.maximum(alike, highest[own]),
        )
    return nearest
