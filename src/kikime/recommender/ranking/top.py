"""Each reader's best unread articles, in bounded memory."""

import numpy as np

from kikime.core.compiled import kernel, one_blas_thread
from kikime.recommender.ranking.index import Histories, insert_ranked

_FEW = 64
_READERS, _ARTICLES = 512, 256  # A block of scores stays in the processor's cache.


def top_articles(
    readers: np.ndarray, articles: np.ndarray, bias: np.ndarray, read: Histories, n: int
) -> tuple[np.ndarray, np.ndarray]:
    """The `n` highest of readers @ articles.T + bias in each row, and their scores. A short list ends in -1.

    Articles are taken in blocks, the most promising first. A reader skips any block that cannot beat their list.
    `bias` is each article's own score, or minus infinity for one that may not be listed.
    """
    best, scores = np.full((len(readers), n), -1, np.int32), np.full((len(readers), n), -np.inf, np.float32)
    if len(readers) <= _FEW:  # Then it does not pay to sort the articles.
        _insert(
            readers @ articles.T,
            bias.astype(np.float32),
            0,
            np.arange(len(readers)),
            read.starts,
            read.items,
            False,
            best,
            scores,
        )
        return best, scores
    length, reach = (np.sqrt(np.einsum("ij,ij->i", factors, factors)) for factors in (articles, readers))
    order, count = np.flatnonzero(np.isfinite(bias)), len(bias)
    order = order[np.argsort(-(bias + length * reach.mean())[order], kind="stable")]
    articles, length, bias = articles[order], length[order], bias[order].astype(np.float32)
    seen = read.matrix(count)[:, order].sorted_indices()
    starts, items = seen.indptr.astype(np.int64), seen.indices.astype(np.int32)
    blocks = [slice(start, start + _ARTICLES) for start in range(0, len(order), _ARTICLES)]
    ceilings = [(length[block].max(), bias[block].max()) for block in blocks]
    with one_blas_thread():
        for first in range(0, len(readers), _READERS):
            rows = slice(first, first + _READERS)
            for block, (longest, highest) in zip(blocks, ceilings, strict=True):
                contenders = first + np.flatnonzero(reach[rows] * longest + highest > scores[rows, -1])
                if len(contenders):
                    products = readers[contenders] @ articles[block].T
                    _insert(products, bias[block], block.start, contenders, starts, items, True, best, scores)
    return np.append(order, -1)[best], scores


@kernel
def _insert(
    products: np.ndarray,
    bias: np.ndarray,
    offset: int,
    rows: np.ndarray,
    read_starts: np.ndarray,
    read: np.ndarray,
    is_sorted: bool,
    best: np.ndarray,
    scores: np.ndarray,
) -> None:
    """Insert each unread article that beats the end of a reader's sorted list."""
    for at, row in enumerate(rows):
        bar, better = scores[row, -1], 0
        for j in range(len(bias)):
            better += products[at, j] + bias[j] > bar
        if better == 0:
            continue
        own = read[read_starts[row] : read_starts[row + 1]]
        for article in (
            own[np.searchsorted(own, offset) : np.searchsorted(own, offset + len(bias))] if is_sorted else own
        ):
            products[at, article - offset] = -np.inf
        for j in range(len(bias)):
            score = products[at, j] + bias[j]
            if score > bar:
                insert_ranked(best[row], scores[row], scores.shape[1] - 1, offset + j, score)
                bar = scores[row, -1]


@kernel
def distinct_unread(candidates: np.ndarray, read: Histories, allowed: np.ndarray, sure: int) -> np.ndarray:
    """With -1 for each candidate that is read, is not `allowed`, or repeats one of the first `sure` in its row."""
    seen_by = np.full(len(allowed), -1)
    for v in range(len(candidates)):
        for article in read.items[read.starts[v] : read.starts[v + 1]]:
            seen_by[article] = v
        for c, article in enumerate(candidates[v]):
            if article < 0 or seen_by[article] == v or not allowed[article]:
                candidates[v, c] = -1
            elif c < sure:
                seen_by[article] = v
    return candidates
