"""Taste: a factorization machine over all pairs of reader and article, read (1) or not (0).

Fitting the read pairs alone cannot rank, since it never sees what a reader passed over. With all pairs weighted alike,
every reader's block update shares one Gram matrix (Bayer et al. 2017), and a sweep costs no more than the read pairs.
"""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from kikime.core.compiled import kernel
from kikime.core.frozen import Frozen
from kikime.recommender.ranking.index import Histories, Index

_TELLING_READS, _FEW_READS, _MOST_READERS = 3, 30, 40


@dataclass(frozen=True)
class Taste(Frozen):
    """A visitor's factors are the sum of `shares` over what they have read, so any history has a taste.

    Both are (article, factor). An article with few reads and no text has short `articles`, as it is little known.
    """

    articles: np.ndarray
    shares: np.ndarray

    def of(self, histories: Histories, *, unit: bool) -> np.ndarray:
        """Visitors' factors, at `unit` length or as they are."""
        summed = _summed(histories.starts, histories.items, self.shares)
        return normalised(summed) if unit else summed

    def with_new(self, index: Index, touched: np.ndarray, *, unit: bool) -> "Taste":
        """Place the articles that are new, and turn little-known ones that were `touched` towards their readers."""
        known, reads, words = len(self.articles), np.diff(index.links.starts), index.words
        articles, shares = (np.pad(each, [(0, len(reads) - known), (0, 0)]) for each in (self.articles, self.shares))
        moved = np.union1d(
            touched[reads[touched] <= _FEW_READS],
            np.flatnonzero(~articles.any(axis=1) & (reads > 0) | (np.arange(len(reads)) >= known)),
        )
        ends = index.links.starts[moved + 1, None] - 1 - np.arange(_MOST_READERS)
        row, place = np.nonzero(ends >= index.links.starts[moved, None])
        readers = index.log.user[index.links.reads[ends[row, place]]]
        histories = index.histories(index.latest[readers])
        tastes = normalised(_summed(histories.starts, histories.items, shares))
        direction = _summed(
            np.searchsorted(row, np.arange(len(moved) + 1)), np.arange(len(row), dtype=np.int32), tastes
        )
        if words.nnz:
            direction += _TELLING_READS * normalised(words[moved] @ (words.T @ normalised(articles)))
        usual = [np.median(np.linalg.norm(each[:: 1 + known // 500], axis=1)) for each in (self.articles, self.shares)]
        articles[moved] = normalised(direction) * (_certainty(reads, words)[moved] if unit else usual[0])
        shares[moved] = normalised(direction) * usual[1]
        return Taste(articles, shares)


def fitted(articles: np.ndarray, reads: csr_array, words: csr_array, *, unit: bool) -> Taste:
    """The taste that the articles' factors imply. With `unit`, its products are about cosines."""
    counts = np.bincount(reads.indices, minlength=reads.shape[1])
    read = articles[counts > 0]
    shares = articles @ np.linalg.inv(read.T @ read + _penalty(reads, counts > 0) * np.eye(articles.shape[1])).astype(
        np.float32
    )
    # A much-read article gets a pattern of its own, which says nothing to those who have yet to read it. Dividing by
    # one less its leverage gives what the other articles alone predict, as in leave-one-out regression.
    # With times it is at most doubled, as such an article's factors are kept long after its hour has passed.
    leverage = (np.einsum("ij,ij->i", articles, shares) * (counts > 0)).clip(0, 0.5 if unit else 0.9)
    scaled = normalised(articles) * _certainty(counts, words) if unit else articles
    return Taste(scaled / (1 - leverage)[:, None], shares)


def _certainty(reads: np.ndarray, words: csr_array) -> np.ndarray:
    evidence = reads + 3 * _TELLING_READS * (np.diff(words.indptr) > 0)
    return np.sqrt(evidence / (evidence + _TELLING_READS)).astype(np.float32)[:, None]


@kernel
def _summed(starts: np.ndarray, items: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """As a sparse product would, which takes longer to set up than one visitor's whole list."""
    sums = np.zeros((len(starts) - 1, factors.shape[1]), np.float32)
    for v in range(len(sums)):
        for item in items[starts[v] : starts[v + 1]]:
            for k in range(factors.shape[1]):
                sums[v, k] += factors[item, k]
    return sums


def start(items: int, rank: int, rng: np.random.Generator) -> np.ndarray:
    """Small random factors for the articles."""
    return 0.1 * rng.standard_normal((items, rank), np.float32)


def sweep(reads: csr_array, tags: csr_array, articles: np.ndarray, times: int) -> np.ndarray:
    """Update all readers' factors and then all articles', a number of times. An article's prior mean is its words'."""
    tags = csr_array(tags / tags.sum(axis=1).clip(1e-12)[:, None], dtype=np.float32) if tags.nnz else tags
    is_read = np.bincount(reads.indices, minlength=reads.shape[1]) > 0
    penalty = _penalty(reads, is_read)
    ridge = penalty * np.eye(articles.shape[1])
    tag_uses = (is_read.astype(np.float32) @ tags)[:, None]
    articles = articles * is_read[:, None]
    for _ in range(times):
        # Readers' factors are `summed @ weights`. Leaving that product undone saves the dearest step of a sweep.
        summed, weights = reads @ articles, np.linalg.inv(articles.T @ articles + ridge)
        inverse = np.linalg.inv(weights @ (summed.T @ summed) @ weights + ridge)
        from_tags = tags @ (tags.T @ articles / (tag_uses + 1))
        articles = (reads.T @ summed) @ (weights @ inverse).astype(np.float32)
        if tags.nnz:
            articles += is_read[:, None] * (from_tags @ (penalty * inverse).astype(np.float32))
    return np.where(is_read[:, None], articles, from_tags)


def _penalty(reads: csr_array, is_read: np.ndarray) -> float:
    """The penalty drops each pattern whose singular value is below it, so it is set near the largest of noise."""
    pairs, readers, articles = reads.nnz, int(np.count_nonzero(np.diff(reads.indptr))), int(is_read.sum())
    density = pairs / max(readers * articles, 1)
    noise = (np.sqrt(pairs / max(readers, 1)) + np.sqrt(pairs / max(articles, 1))) * np.sqrt(1 - density)
    return max(0.8 * float(noise), 0.5)


def normalised(factors: np.ndarray) -> np.ndarray:
    """Factors at unit length, whose dot product is a cosine."""
    return factors / (np.sqrt(np.einsum("ij,ij->i", factors, factors))[:, None] + np.float32(1e-12))
