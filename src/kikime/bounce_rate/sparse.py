"""The loops over cells and levels that `gaussian` is built from, in Numba."""

import numpy as np

from kikime.bounce_rate.model import Design, Layer
from kikime.core.compiled import kernel


@kernel
def rest_sums(design: Design, weight: np.ndarray, pull: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray]:
    """Z'WZ (its lower triangle) and Z'pull, where Z is the design of the rest."""
    fixed, others = design
    gram, score = np.zeros((width, width)), np.zeros(width)
    for cell in range(len(weight)):
        for a in range(fixed.shape[1]):
            score[a] += pull[cell] * fixed[cell, a]
            weighted = weight[cell] * fixed[cell, a]
            for b in range(a + 1):
                gram[a, b] += weighted * fixed[cell, b]
        for g in range(others.shape[1]):
            a = others[cell, g]
            score[a] += pull[cell]
            for b in range(fixed.shape[1]):
                gram[a, b] += weight[cell] * fixed[cell, b]
            for h in range(g + 1):
                gram[a, others[cell, h]] += weight[cell]
    return gram, score


@kernel
def layer_sums(layer: Layer, design: Design, weight: np.ndarray, width: int) -> np.ndarray:
    """Each level's weighted sum of its cells' rows of Z, at the columns that it touches."""
    starts, offsets, columns = layer
    fixed, others = design
    sums, row = np.empty(len(columns)), np.zeros(width)
    if len(columns):
        for level in range(len(starts) - 1):
            for cell in range(starts[level], starts[level + 1]):
                for a in range(fixed.shape[1]):
                    row[a] += weight[cell] * fixed[cell, a]
                for g in range(others.shape[1]):
                    row[others[cell, g]] += weight[cell]
            for at in range(offsets[level], offsets[level + 1]):
                sums[at], row[columns[at]] = row[columns[at]], 0.0
    return sums


@kernel
def eliminate(layer: Layer, links: np.ndarray, variance: np.ndarray, gram: np.ndarray) -> None:
    """Take each level's link' variance link from the lower triangle of `gram`, leaving the Schur complement."""
    _, offsets, columns = layer
    for level in range(len(variance)):
        for a in range(offsets[level], offsets[level + 1]):
            scaled, row = links[a] * variance[level], np.uint32(columns[a])
            for b in range(offsets[level], a + 1):
                gram[row, np.uint32(columns[np.uint32(b)])] -= scaled * links[np.uint32(b)]


@kernel
def fold_in(
    inner: Layer, inner_links: np.ndarray, share: np.ndarray, outer: Layer, links: np.ndarray, width: int
) -> None:
    """Take from each outer level's links the `share` that each of its inner levels absorbs."""
    inner_starts, inner_offsets, inner_columns = inner
    starts, offsets, columns = outer
    row, nested = np.zeros(width), 0
    for level in range(len(starts) - 1):
        while inner_starts[nested] < starts[level + 1]:
            for at in range(inner_offsets[nested], inner_offsets[nested + 1]):
                row[inner_columns[at]] += share[nested] * inner_links[at]
            nested += 1
        for at in range(offsets[level], offsets[level + 1]):
            links[at] -= row[columns[at]]
            row[columns[at]] = 0.0


@kernel
def _through(columns: np.ndarray, links: np.ndarray, variance: float, cov: np.ndarray, out: np.ndarray) -> float:
    """With slope = links * variance, write cov @ slope to `out` at these columns, and return slope' cov slope."""
    total = 0.0
    for a in range(len(columns)):
        value, row = 0.0, np.uint32(columns[a])
        for b in range(len(columns)):
            value += cov[row, np.uint32(columns[b])] * links[b]
        out[row] = value * variance
        total += value * variance**2 * links[a]
    return total


@kernel
def logit_variances(
    design: Design,
    outer: Layer,
    outer_terms: tuple[np.ndarray, np.ndarray],
    inner: Layer,
    inner_terms: tuple[np.ndarray, np.ndarray],
    share: np.ndarray,
    cov: np.ndarray,
) -> np.ndarray:
    """The variance of each cell's logit. Each layer's terms are its links and its conditional variances.

    With independent errors e, and with left = 1 - share, a cell's logit less its mean is
    e_inner + left * e_outer + (z - inner slope - left * outer slope) @ rest.
    """
    fixed, others = design
    starts, offsets, columns = outer
    inner_starts, inner_offsets, inner_columns = inner
    (links, variance), (inner_links, inner_variance) = outer_terms, inner_terms
    result, via_outer, via_inner, nested = np.empty(len(fixed)), np.zeros(len(cov)), np.zeros(len(cov)), 0
    for level in range(len(starts) - 1):
        own = slice(offsets[level], offsets[level + 1])
        from_outer = variance[level] + _through(columns[own], links[own], variance[level], cov, via_outer)
        while inner_starts[nested] < starts[level + 1]:
            own, left = slice(inner_offsets[nested], inner_offsets[nested + 1]), 1 - share[nested]
            common = inner_variance[nested] + left**2 * from_outer
            common += _through(inner_columns[own], inner_links[own], inner_variance[nested], cov, via_inner)
            for at in range(inner_offsets[nested], inner_offsets[nested + 1]):
                common += 2 * left * inner_variance[nested] * inner_links[at] * via_outer[inner_columns[at]]
            for cell in range(inner_starts[nested], inner_starts[nested + 1]):
                total = common
                for a in range(fixed.shape[1]):
                    value = cov[a, a] * fixed[cell, a] / 2 - via_inner[a] - left * via_outer[a]
                    for b in range(a):
                        value += cov[a, b] * fixed[cell, b]
                    total += 2 * value * fixed[cell, a]
                for g in range(others.shape[1]):
                    a = others[cell, g]
                    value = cov[a, a] / 2 - via_inner[a] - left * via_outer[a]
                    for b in range(fixed.shape[1]):
                        value += cov[a, b] * fixed[cell, b]
                    for h in range(g):
                        value += cov[a, others[cell, h]]
                    total += 2 * value
                result[cell] = max(total, 1e-12)
            nested += 1
    return result
