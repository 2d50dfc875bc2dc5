"""Go through a stretch of the log again, and meet each of a sample of its reads with only what was known before."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from kikime.recommender.ranking import taste
from kikime.recommender.ranking.features import Moment, Visitors
from kikime.recommender.ranking.index import Index

RANK = 48
_MOST_REFRESHES, _READS_A_REFRESH = 160, 25
_RECENT_PAIRS, _BUSY_WEEK, _MOST_WINDOWS = 4_000, 100_000, 28


def window_edges(day: np.ndarray, end: float) -> np.ndarray:
    """Days back from the end: enough to hold a few thousand reads, and never more than the log's last 40%."""
    # A week shows every weekday, but each window costs a sweep, and a very busy site says as much in three days.
    fewest = 3 if len(day) - np.searchsorted(day, end - 7) > _BUSY_WEEK else 7
    recent, most = (day[int(share * (len(day) - 1))] for share in (max(0.6, 1 - _RECENT_PAIRS / len(day)), 0.6))
    span = min(max(np.ceil(end - recent), fewest), end - most)
    return np.linspace(end - span, end, 1 + int(np.clip(span, fewest, _MOST_WINDOWS))) if span > 0 else np.zeros(0)


class Replay:
    """Taste is refitted at each of the `edges`, as by a nightly run, and the counts are refreshed far more often."""

    def __init__(self, index: Index, half_lives: tuple[str, ...], rng: np.random.Generator) -> None:
        self._index, self._half_lives, self._rng, self._sweeps = index, half_lives, rng, 6
        self._factors = taste.start(len(index.out), min(RANK, len(index.out)), rng)

    def taste_at(self, count: int, more_sweeps: int = 0) -> taste.Taste:
        """From the first `count` reads, starting from the last factors."""
        reads, words = self._index.log.keeping(slice(count)).matrix(), self._index.words
        # Patterns that the earlier part of the log was too short to hold have died out, and need a nudge to regrow.
        nudged = self._factors + 0.01 * more_sweeps * taste.start(len(self._factors), self._factors.shape[1], self._rng)
        self._factors, self._sweeps = taste.sweep(reads, words, nudged, self._sweeps + more_sweeps), 1
        return taste.fitted(self._factors, reads, words, unit=True)

    def reads(self, edges: np.ndarray, most: int) -> Iterator[tuple[Visitors, np.ndarray]]:
        """After each refresh: the visitors of some of the reads that followed, and those reads' positions."""
        index, log, moment = self._index, self._index.log, None
        if not len(edges):
            return
        every = np.arange(log.count_until(edges[0]), log.count_until(edges[-1]))
        sample = np.sort(self._rng.choice(every, min(most, len(every)), replace=False))
        days = index.links.day[sample]
        refreshes = max(min(_MOST_REFRESHES, len(sample) // _READS_A_REFRESH) // (len(edges) - 1), 1)
        for start, end in pairwise(edges):
            known = self.taste_at(log.count_until(start))
            for at, until in pairwise(np.linspace(start, end, refreshes + 1)):
                if len(reads := sample[(days > at) & (days <= until)]):
                    moment = Moment(index, known, self._half_lives, at, moment)
                    yield Visitors(moment, index.histories(index.links.previous[reads]), index.links.day[reads]), reads
