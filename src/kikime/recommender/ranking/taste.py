"""Taste: a factorization machine over all pairs of reader and article, read (1) or not (0).

Fitting the read pairs alone cannot rank, since it never sees what a reader passed over. With all pairs weighted alike,
every reader's block update shares one Gram matrix (Bayer et al. 2017), and a sweep costs no more than the read pairs.
"""

import numpy as np
from scipy.sparse import csr_array


def start(items: int, rank: int, rng: np.random.Generator) -> np.ndarray:
    """Small random factors for the articles."""
    return 0.1 * rng.standard_normal((items, rank), np.float32)


def sweep(reads: csr_array, tags: csr_array, articles: np.ndarray, times: int) -> tuple[np.ndarray, np.ndarray]:
    """Update all readers' factors and then all articles', a number of times. An article's prior mean is its tags'."""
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
    return summed @ weights.astype(np.float32), np.where(is_read[:, None], articles, from_tags)


def _penalty(reads: csr_array, is_read: np.ndarray) -> float:
    """The penalty drops each pattern whose singular value is below it, so it is set near the largest of noise."""
    pairs, readers, articles = reads.nnz, int(np.count_nonzero(np.diff(reads.indptr))), int(is_read.sum())
    density = pairs / max(readers * articles, 1)
    noise = (np.sqrt(pairs / max(readers, 1)) + np.sqrt(pairs / max(articles, 1))) * np.sqrt(1 - density)
    return max(0.8 * float(noise), 0.5)


def normalised(factors: np.ndarray) -> np.ndarray:
    """Factors at unit length, whose dot product is a cosine. A new article's are short, yet point the right way."""
    return factors / (np.sqrt(np.einsum("ij,ij->i", factors, factors))[:, None] + np.float32(1e-12))
