"""The loops over cells and levels that `gaussian` is built from, in Numba.

Each is one pass that makes no matrix of cells by levels, as products in `scipy.sparse` would at every step.
"""

import numpy as np

from kikime.bounce_rate.model.design import Block, Design
from kikime.core.compiled import kernel


@kernel
def dense_sums(design: Design, weight: np.ndarray, response: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray]:
    """Z'WZ (its lower triangle) and Z'response, where Z is the design of the dense block."""
    fixed, others = design
    gram, score = np.zeros((width, width)), np.zeros(width)
    for cell in range(len(weight)):
        for a in range(fixed.shape[1]):
            score[a] += response[cell] * fixed[cell, a]
            weighted = weight[cell] * fixed[cell, a]
            for b in range(a + 1):
                gram[a, b] += weighted * fixed[cell, b]
        for g in range(others.shape[1]):
            a = others[cell, g]
            score[a] += response[cell]
            for b in range(fixed.shape[1]):
                gram[a, b] += weight[cell] * fixed[cell, b]
            for h in range(g + 1):
                gram[a, others[cell, h]] += weight[cell]
    return gram, score


@kernel
def block_sums(block: Block, design: Design, weight: np.ndarray, width: int) -> np.ndarray:
    """Each level's weighted sum of its cells' rows of Z, at the columns that it touches."""
    starts, offsets, columns = block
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
def eliminate(block: Block, cross: np.ndarray, variance: np.ndarray, gram: np.ndarray) -> None:
    """Take each level's cross' variance cross from the lower triangle of `gram`: the Schur complement."""
    _, offsets, columns = block
    for level in range(len(variance)):
        for a in range(offsets[level], offsets[level + 1]):
            scaled, row = cross[a] * variance[level], np.uint32(columns[a])
            for b in range(offsets[level], a + 1):
                gram[row, np.uint32(columns[np.uint32(b)])] -= scaled * cross[np.uint32(b)]


@kernel
def absorb(
    nested: Block, nested_cross: np.ndarray, share: np.ndarray, main: Block, cross: np.ndarray, width: int
) -> None:
    """Take from each main level's cross-products the `share` that each of its nested levels absorbs."""
    nested_starts, nested_offsets, nested_columns = nested
    starts, offsets, columns = main
    row, child = np.zeros(width), 0
    for level in range(len(starts) - 1):
        while nested_starts[child] < starts[level + 1]:
            for at in range(nested_offsets[child], nested_offsets[child + 1]):
                row[nested_columns[at]] += share[child] * nested_cross[at]
            child += 1
        for at in range(offsets[level], offsets[level + 1]):
            cross[at] -= row[columns[at]]
            row[columns[at]] = 0.0


@kernel
def _slope_variance(columns: np.ndarray, cross: np.ndarray, variance: float, cov: np.ndarray, out: np.ndarray) -> float:
    """With slope = cross * variance, write cov @ slope to `out` at these columns, and return slope' cov slope."""
    total = 0.0
    for a in range(len(columns)):
        value, row = 0.0, np.uint32(columns[a])
        for b in range(len(columns)):
            value += cov[row, np.uint32(columns[b])] * cross[b]
        out[row] = value * variance
        total += value * variance**2 * cross[a]
    return total


@kernel
def logit_variances(
    design: Design,
    main: Block,
    main_terms: tuple[np.ndarray, np.ndarray],
    nested: Block,
    nested_terms: tuple[np.ndarray, np.ndarray],
    share: np.ndarray,
    cov: np.ndarray,
) -> np.ndarray:
    """The variance of each cell's logit. Each block's terms are its cross-products and its conditional variances.

    With independent errors e, and with remainder = 1 - share, a cell's logit less its mean is
    e_nested + remainder * e_main + (z - nested slope - remainder * main slope) @ dense.
    """
    fixed, others = design
    starts, offsets, columns = main
    nested_starts, nested_offsets, nested_columns = nested
    (cross, variance), (nested_cross, nested_variance) = main_terms, nested_terms
    result, via_main, via_nested, child = np.empty(len(fixed)), np.zeros(len(cov)), np.zeros(len(cov)), 0
    for level in range(len(starts) - 1):
        own = slice(offsets[level], offsets[level + 1])
        from_main = variance[level] + _slope_variance(columns[own], cross[own], variance[level], cov, via_main)
        while nested_starts[child] < starts[level + 1]:
            own, remainder = slice(nested_offsets[child], nested_offsets[child + 1]), 1 - share[child]
            common = nested_variance[child] + remainder**2 * from_main
            common += _slope_variance(nested_columns[own], nested_cross[own], nested_variance[child], cov, via_nested)
            for at in range(nested_offsets[child], nested_offsets[child + 1]):
                common += 2 * remainder * nested_variance[child] * nested_cross[at] * via_main[nested_columns[at]]
            for cell in range(nested_starts[child], nested_starts[child + 1]):
                total = common
                for a in range(fixed.shape[1]):
                    value = cov[a, a] * fixed[cell, a] / 2 - via_nested[a] - remainder * via_main[a]
                    for b in range(a):
                        value += cov[a, b] * fixed[cell, b]
                    total += 2 * value * fixed[cell, a]
                for g in range(others.shape[1]):
                    a = others[cell, g]
                    value = cov[a, a] / 2 - via_nested[a] - remainder * via_main[a]
                    for b in range(fixed.shape[1]):
                        value += cov[a, b] * fixed[cell, b]
                    for h in range(g):
                        value += cov[a, others[cell, h]]
                    total += 2 * value
                result[cell] = max(total, 1e-12)
            child += 1
    return result
