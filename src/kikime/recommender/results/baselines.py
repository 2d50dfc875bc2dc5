"""What the ranker has to beat. Each gives readers' factors, articles' factors and a bias for `top_articles`."""

import numpy as np
from scipy.sparse import csr_array

from kikime.recommender.data.fields import SPARE
from kikime.recommender.data.log import NOBODY, Log
from kikime.recommender.ranking.features import Moment
from kikime.recommender.ratings import gibbs
from kikime.recommender.ratings.machine import Ranks

type Scorer = tuple[np.ndarray, np.ndarray, np.ndarray]

_RANK = 10


def baselines(log: Log, moment: Moment | None, seed: int) -> dict[str, Scorer]:
    """Popularity, trending at each half-life (if there are times), NMF, and the article's model of views."""
    no_taste = np.zeros((len(log.users), 1), np.float32), np.zeros((len(log.items), 1), np.float32)
    found = {"popularity": (*no_taste, np.bincount(log.item, minlength=len(log.items)).astype(float))}
    if moment:
        found |= {f"trending {name}": (*no_taste, moment.counts[:, at]) for at, name in enumerate(moment.half_lives)}
    log = log.keeping(log.user > NOBODY)
    return found | {"NMF": _nmf(log.matrix(), seed), "ratings model": _ratings(log, seed)}


def _nmf(reads: csr_array, seed: int) -> Scorer:
    """Lee and Seung's multiplicative updates."""
    rng = np.random.default_rng(seed)
    readers, articles = (rng.random((size, 2 * _RANK), np.float32) for size in reads.shape)
    for _ in range(40):
        # The floor keeps factors from sinking to subnormal numbers, which are very slow.
        readers = np.maximum(readers * (reads @ articles) / (readers @ (articles.T @ articles)), 1e-9)
        articles = np.maximum(articles * (reads.T @ readers) / (articles @ (readers.T @ readers)), 1e-9)
    return readers, articles, np.zeros(len(articles))


def _ratings(log: Log, seed: int) -> Scorer:
    """Predicted views, averaged over a few draws by laying their factors side by side."""
    edges = np.cumsum([0, len(log.users) + SPARE, len(log.items) + SPARE])
    levels = np.column_stack([log.user, edges[1] + log.item]).ravel()
    entries = np.ones(len(levels), np.float32), levels, np.arange(0, len(levels) + 1, 2)
    target = (log.views - log.views.mean()) / (log.views.std() or 1)
    design = csr_array(entries, shape=(len(target), edges[-1]))
    draws = gibbs.sample(design, edges, target, binary=False, ranks=Ranks(_RANK, 0), sweeps=40, seed=seed).parameters
    draws = draws[:: max(1, len(draws) // 8)]
    factors, articles = np.hstack(list(draws[..., :-1])), slice(edges[1], edges[1] + len(log.items))
    return factors[: len(log.users)] / len(draws), factors[articles], draws[:, articles, -1].mean(axis=0)
