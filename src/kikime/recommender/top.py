"""Each reader's best unread articles, in bounded memory."""

import numpy as np
from scipy.sparse import csr_array

from kikime.core.compiled import kernel, one_blas_thread

_READERS, _ARTICLES = 512, 256  # A block of scores stays in the processor's cache.


def top_articles(
    readers: np.ndarray, articles: np.ndarray, standing: np.ndarray, read: csr_array, n: int
) -> tuple[np.ndarray, np.ndarray]:
    """The `n` highest of readers @ articles.T + standing in each row, and their scores. A short list ends in -1.

    Articles are taken in blocks, the most promising first. A reader skips any block that cannot beat their list.
    """
    length, reach = (np.sqrt(np.einsum("ij,ij->i", factors, factors)) for factors in (articles, readers))
    order = np.flatnonzero(np.isfinite(standing))
    order = order[np.argsort(-(standing + length * reach.mean())[order], kind="stable")]
    articles, length, standing = articles[order], length[order], standing[order].astype(np.float32)
    read = read[:, order].sorted_indices()
    best, scores = np.full((len(readers), n), -1, np.int32), np.full((len(readers), n), -np.inf, np.float32)
    blocks = [slice(start, start + _ARTICLES) for start in range(0, len(order), _ARTICLES)]
    ceilings = [(length[block].max(), standing[block].max()) for block in blocks]
    with one_blas_thread():
        for first in range(0, len(readers), _READERS):
            rows = slice(first, first + _READERS)
            for block, (longest, highest) in zip(blocks, ceilings, strict=True):
                hopeful = first + np.flatnonzero(reach[rows] * longest + highest > scores[rows, -1])
                if len(hopeful):
                    products = readers[hopeful] @ articles[block].T
                    _admit(products, standing[block], block.start, hopeful, read.indptr, read.indices, best, scores)
    return np.append(order, -1)[best], scores


@kernel
def _admit(
    products: np.ndarray,
    standing: np.ndarray,
    offset: int,
    rows: np.ndarray,
    read_starts: np.ndarray,
    read: np.ndarray,
    best: np.ndarray,
    scores: np.ndarray,
) -> None:
    """Insert each unread article that beats the end of a reader's sorted list."""
    for at, row in enumerate(rows):
        bar, better = scores[row, -1], 0
        for j in range(len(standing)):
            better += products[at, j] + standing[j] > bar
        if better == 0:
            continue
        own = read[read_starts[row] : read_starts[row + 1]]
        for article in own[np.searchsorted(own, offset) : np.searchsorted(own, offset + len(standing))]:
            products[at, article - offset] = -np.inf
        for j in range(len(standing)):
            score = products[at, j] + standing[j]
            if score > bar:
                place = scores.shape[1] - 1
                while place > 0 and scores[row, place - 1] < score:
                    scores[row, place], best[row, place] = scores[row, place - 1], best[row, place - 1]
                    place -= 1
                scores[row, place], best[row, place] = score, offset + j
                bar = scores[row, -1]
