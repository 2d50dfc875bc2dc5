"""A factorization machine's arithmetic, in Numba: its prediction, and the Gibbs update of one level.

    prediction = sum of x_i w_i + sum over pairs of x_i x_j <v_i, v_j> + sum over triples of x_i x_j x_k <u_i, u_j, u_k>

Each level (a reader, an article, a day) has one row of parameters: v, then u, then w. The prediction is linear in any
one row, so given the others that row is a Bayesian linear regression, and is drawn whole.
"""

from typing import NamedTuple

import numpy as np

from kikime.core.compiled import in_threads, kernel
from kikime.recommender.ratings.simd import TILE, add_scaled, dot, gram_tile, weighted_sum, zero_table

BATCH = 16  # The most levels that are drawn together.
_LEVEL_WORK = 12  # Solving for a level takes as long as this many of its rows.


class Sparse(NamedTuple):
    """Compressed rows: entry i holds `columns[starts[i]:starts[i + 1]]`, with those `value`s."""

    starts: np.ndarray
    columns: np.ndarray
    value: np.ndarray


class Ranks(NamedTuple):
    """How many pair factors and triple factors a row of parameters has. Its bias comes right after them."""

    pairs: int
    triples: int


def predict(rows: Sparse, draws: np.ndarray, ranks: Ranks) -> np.ndarray:
    """Each row's prediction under each draw of the parameters, shaped (draw, row)."""
    out = np.empty((len(draws), len(rows.starts) - 1), np.float32)
    in_threads(lambda first, last: _predict(rows, draws[first:last], ranks, out[first:last]), len(draws))
    return out


@kernel
def _predict(rows: Sparse, draws: np.ndarray, ranks: Ranks, out: np.ndarray) -> None:
    starts, level, value = rows
    pairs, bias = ranks.pairs, ranks.pairs + ranks.triples
    for d in range(len(draws)):
        singles, doubles = np.empty(bias, np.float32), np.empty(bias, np.float32)
        for row in range(len(starts) - 1):
            singles[:], doubles[:], total = 0, 0, np.float32(0)
            for at in range(starts[row], starts[row + 1]):
                i, x = level[at], value[at]
                total += x * draws[d, i, bias]
                for k in range(pairs):
                    total += x * draws[d, i, k] * singles[k]
                    singles[k] += x * draws[d, i, k]
                for k in range(pairs, bias):
                    total += x * draws[d, i, k] * doubles[k]
                    doubles[k] += x * draws[d, i, k] * singles[k]
                    singles[k] += x * draws[d, i, k]
            out[d, row] = total


def draw_field(
    uses: Sparse,
    other_features: Sparse,
    batches: np.ndarray,
    parameters: np.ndarray,
    ranks: Ranks,
    prior: np.ndarray,
    normals: np.ndarray,
    residual: np.ndarray,
    *,
    apart: bool = True,
) -> None:
    """Draw the levels between each two edges of `batches` together; on several threads if no row uses two levels."""
    work = uses.starts[batches] - uses.starts[batches[0]] + _LEVEL_WORK * (batches - batches[0])

    def draw(*share: int) -> None:
        first, last = np.searchsorted(work, share)
        if first < last:
            _draw_batches(uses, other_features, batches[first : last + 1], parameters, ranks, prior, normals, residual)

    if apart:
        in_threads(draw, work[-1])
    else:
        draw(0, work[-1])


@kernel
def _draw_batches(
    uses: Sparse,
    other_features: Sparse,
    batches: np.ndarray,
    parameters: np.ndarray,
    ranks: Ranks,
    prior: np.ndarray,
    normals: np.ndarray,
    residual: np.ndarray,
) -> None:
    """Draw each level's parameters and update the residuals.

    `uses` gives each level's rows, and `other_features` the other levels in the row of each use. `prior` holds the
    prior means, then the prior precisions over the noise's. `normals` are standard normals times the noise's sd.
    """
    starts, row, _ = uses
    size, width = ranks.pairs + ranks.triples + 1, parameters.shape[1]
    height, most = -(-size // TILE) * TILE, 0
    for at in range(len(batches) - 1):
        most = max(most, starts[batches[at + 1]] - starts[batches[at]])
    slopes = zero_table(most + 1, width)
    grams, change = zero_table(BATCH * height, width), zero_table(BATCH, width)
    for at in range(len(batches) - 1):
        first, last = batches[at], batches[at + 1]
        start = starts[first]
        _slopes(uses, other_features, start, starts[last], parameters, ranks, residual, slopes)
        for level in range(first, last):
            for a in range(0, size, TILE):
                gram_tile(
                    grams, (level - first) * height + a, slopes, a, starts[level] - start, starts[level + 1] - start
                )
        _draw_changes(grams, height, parameters[first:last], prior, normals[first:last], change)
        for level in range(first, last):
            add_scaled(parameters, level, np.float32(1), change, level - first)
            for use in range(starts[level], starts[level + 1]):
                residual[row[use]] -= dot(slopes, use - start, change, level - first)


@kernel
def _slopes(
    uses: Sparse,
    other_features: Sparse,
    first: int,
    last: int,
    parameters: np.ndarray,
    ranks: Ranks,
    residual: np.ndarray,
    slopes: np.ndarray,
) -> None:
    """For each of these uses, the slope of its row's prediction in its level's parameters; and then its residual."""
    (_, row, value), (starts, other, other_value) = uses, other_features
    pairs, bias = ranks.pairs, ranks.pairs + ranks.triples
    for use in range(first, last):
        n = use - first
        weighted_sum(slopes, n, value[use], other_value, parameters, other, starts[use], starts[use + 1])
        # Unsigned indices spare Numba a check for negative ones.
        slopes[n, np.uintp(bias)], slopes[n, np.uintp(bias + 1)] = value[np.uintp(use)], residual[row[np.uintp(use)]]
    if pairs < bias:
        singles = np.empty(bias, np.float32)
        for use in range(first, last):
            singles[pairs:], slopes[use - first, pairs:bias] = 0, 0
            for at in range(starts[use], starts[use + 1]):
                for k in range(pairs, bias):
                    term = other_value[at] * parameters[other[at], k]
                    slopes[use - first, k] += value[use] * term * singles[k]
                    singles[k] += term


@kernel
def _draw_changes(
    grams: np.ndarray, height: int, parameters: np.ndarray, prior: np.ndarray, normals: np.ndarray, change: np.ndarray
) -> None:
    """Solve each level's normal equations, which take `height` rows of `grams` and end in their right-hand side.

    Gaussian elimination, with the prior precision joining each pivot, gives the Cholesky factor up to the pivots'
    roots. So noise of that size, added before the back-substitution, turns the solution into a draw. Each step waits
    for the last, so the levels take turns, which keeps the processor busy.
    """
    levels, size = normals.shape
    inverse = np.empty((size, levels), np.float32)
    for a in range(size):
        for k in range(levels):
            grams[k * height + a, size] += prior[1, a] * (prior[0, a] - parameters[k, a])
    for a in range(size):
        for k in range(levels):
            inverse[a, k] = np.float32(1) / max(grams[k * height + a, a] + prior[1, a], prior[1, a])
        for b in range(a + 1, size):
            for k in range(levels):
                add_scaled(grams, k * height + b, -grams[k * height + a, b] * inverse[a, k], grams, k * height + a)
    change[:] = 0
    for a in range(size - 1, -1, -1):
        for k in range(levels):
            total = grams[k * height + a, size] - dot(grams, k * height + a, change, k)
            change[k, a] = total * inverse[a, k] + normals[k, a] * np.sqrt(inverse[a, k])


@kernel
def moments(parameters: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Each column's sum and sum of squares."""
    sums, squares = np.zeros(size), np.zeros(size)
    for level in range(len(parameters)):
        for k in range(size):
            sums[k] += parameters[level, k]
            squares[k] += parameters[level, k] ** 2
    return sums, squares


def ranks_of(rank: int, order: int) -> Ranks:
    """How a level's parameters are laid out."""
    return Ranks(rank * (order >= 2), rank * (order >= 3))
