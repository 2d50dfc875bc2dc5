"""Fit taste and freshness together, by replaying the log's last days."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy.sparse import csr_array

from kikime.core.compiled import one_blas_thread
from kikime.core.frozen import Frozen
from kikime.recommender.data.log import Log
from kikime.recommender.ranking import taste
from kikime.recommender.ranking.freshness import PRIOR_WEIGHTS, Choices, Trend, learn

_RANK_ALONE, _RANK_WITH_TIME = 128, 48
_RECENT_PAIRS, _BUSY_WEEK, _MOST_WINDOWS = 4_000, 100_000, 28
_CHOOSERS, _CANDIDATES = 2_000, 400


@dataclass(frozen=True)
class Ranker(Frozen):
    """A reader's score for an article is the dot product of their factors, plus the article's freshness.

    `weights` and their `sds` follow `freshness.TERMS`, and are empty for a log with no times.
    """

    readers: np.ndarray
    articles: np.ndarray
    weights: np.ndarray
    sds: np.ndarray
    settled: bool

    def bias(self, log: Log, at: float | None) -> np.ndarray:
        """What each article scores for a reader of unknown taste; minus infinity if it is not out yet."""
        if at is None:
            # Far too small to outweigh taste: popularity only breaks ties, and serves unknown readers.
            return 1e-4 * np.log1p(np.bincount(log.item, minlength=len(log.items)))
        trend = Trend(log)
        return np.where(trend.available(at), trend.terms(at) @ self.weights[:-1], -np.inf)


def train(log: Log, seed: int) -> Ranker:
    """Each replayed day is predicted from factors that had not seen it, so that taste gets the weight it earns."""
    rng, tags = np.random.default_rng(seed), log.tag_matrix()
    with one_blas_thread():
        if log.day is None or log.end is None:
            first = taste.start(len(log.items), min(_RANK_ALONE, len(log.items)), rng)
            return Ranker(*taste.sweep(log.matrix(), tags, first, times=12), np.zeros(0), np.zeros(0), True)
        articles = taste.start(len(log.items), min(_RANK_WITH_TIME, len(log.items)), rng)
        trend, windows, sweeps = Trend(log), [], 6
        edges = _window_edges(log.day, log.end)
        for start, end in pairwise(edges):
            past = log.keeping(log.day <= start).matrix()
            readers, articles = taste.sweep(past, tags, articles, times=sweeps)
            following, sweeps = log.keeping((log.day > start) & (log.day <= end)).matrix(), 1
            if found := _choices(past, following, trend, start, readers, articles, _CHOOSERS // len(edges), rng):
                windows.append(found)
        weights, sds, settled = learn(windows)
        # Patterns that the earlier part of the log was too short to hold have died out, and need a nudge to regrow.
        articles += 0.01 * taste.start(len(articles), articles.shape[1], rng)
        readers, articles = taste.sweep(log.matrix(), tags, articles, times=sweeps + 1)
    return Ranker(
        np.float32(weights[-1]) * taste.normalised(readers), taste.normalised(articles), weights, sds, settled
    )


def _window_edges(day: np.ndarray, end: float) -> np.ndarray:
    """Days back from the end: enough to hold a few thousand reads, and never more than the log's last 40%."""
    # A week shows every weekday, but each window costs a sweep, and a very busy site says as much in three days.
    fewest = 3 if np.count_nonzero(day > end - 7) > _BUSY_WEEK else 7
    recent, most = np.quantile(day, [max(0.6, 1 - _RECENT_PAIRS / len(day)), 0.6])
    span = min(max(np.ceil(end - recent), fewest), end - most)
    return np.linspace(end - span, end, 1 + int(np.clip(span, fewest, _MOST_WINDOWS))) if span > 0 else np.zeros(0)


def _choices(
    past: csr_array,
    following: csr_array,
    trend: Trend,
    at: float,
    readers: np.ndarray,
    articles: np.ndarray,
    most_readers: int,
    rng: np.random.Generator,
) -> Choices | None:
    """A sample of the readers who came back, over the likeliest articles and a weighted sample of the others."""
    available, terms = trend.available(at), trend.terms(at)
    picks = csr_array(following.multiply(available.astype(np.float32)))
    picks.eliminate_zeros()
    active = np.flatnonzero(np.diff(picks.indptr) * (np.diff(past.indptr) > 0))
    if not len(active):
        return None
    active = rng.permutation(active)[:most_readers]
    picks, own = picks[active], taste.normalised(readers[active])
    ranked = np.flatnonzero(available)[np.argsort(-terms[available] @ PRIOR_WEIGHTS[:-1])]
    # What was chosen is a candidate, or the likelihood would have no maximum. Past a few thousand it is thinned.
    certain = np.union1d(ranked[:_CANDIDATES], picks.indices[:: max(1, picks.nnz // (4 * _CANDIDATES))])
    others = np.setdiff1d(ranked, certain)
    sampled = rng.permutation(others)[:_CANDIDATES]
    candidates = np.append(certain, sampled)
    log_weight = np.log(np.append(np.ones(len(certain)), np.full(len(sampled), len(others) / max(len(sampled), 1))))
    offset = np.where(past[active][:, candidates].toarray() > 0, -1e9, log_weight).astype(np.float32)
    share = csr_array(picks / picks.sum(axis=1)[:, None])
    chosen = np.append((share @ terms).sum(axis=0), np.vdot(share @ taste.normalised(articles), own))
    return Choices(terms[candidates], own @ taste.normalised(articles[candidates]).T, offset, chosen)
