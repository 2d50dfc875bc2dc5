"""A factorization machine's arithmetic, in Numba: its prediction, and the Gibbs update of one level.

    prediction = sum of x_i w_i + sum over pairs of x_i x_j <v_i, v_j> + sum over triples of x_i x_j x_k <u_i, u_j, u_k>

Each level (a reader, an article, a day) has one row of parameters: v, then u, then w. The prediction is linear in any
one row, so given the others that row is a Bayesian linear regression, and is drawn whole.
"""

from typing import NamedTuple

import numpy as np

from kikime.core.compiled import in_threads, kernel
from kikime.recommender.ratings.simd import TILE, add_scaled, dot, gram_tile, zero_table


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
    edges: np.ndarray,
    parameters: np.ndarray,
    ranks: Ranks,
    prior: np.ndarray,
    normals: np.ndarray,
    residual: np.ndarray,
) -> None:
    """Draw runs of levels, which `edges` part, on several threads. No row may use two runs."""

    def draw(first: int, last: int) -> None:
        _draw_levels(uses, other_features, edges[first], edges[last], parameters, ranks, prior, normals, residual)

    in_threads(draw, len(edges) - 1)


@kernel
def _draw_levels(
    uses: Sparse,
    other_features: Sparse,
    first: int,
    last: int,
    parameters: np.ndarray,
    ranks: Ranks,
    prior: np.ndarray,
    normals: np.ndarray,
    residual: np.ndarray,
) -> None:
    """Draw each level's parameters and update the residuals.

    `uses` gives each level's rows, and `other_features` the other levels in the row of each use. `prior` holds the
    prior means, then the prior precisions over the noise's.
    `normals` are standard normals times the noise's sd. The column after the bias carries the right-hand side.
    """
    other_starts, other, other_value = other_features
    use_starts, use_row, use_value = uses
    pairs, bias, width = ranks.pairs, ranks.pairs + ranks.triples, parameters.shape[1]
    size = bias + 1
    most = np.max(use_starts[first + 1 : last + 1] - use_starts[first:last])
    slopes, gram, change = zero_table(most + 1, width), zero_table(size + TILE, width), zero_table(1, width)
    right_side = zero_table(1, width)
    right_side[0, size] = 1
    singles, inverse = np.empty(width, np.float32), np.empty(size, np.float32)
    for level in range(first, last):
        start, count = use_starts[level], use_starts[level + 1] - use_starts[level]

        # The slope of each of the level's rows in its parameters.
        slopes[:count].fill(0)
        for n in range(count):
            for at in range(other_starts[start + n], other_starts[start + n + 1]):
                add_scaled(slopes, n, use_value[start + n] * other_value[at], parameters, other[at])
        for n in range(count):
            slopes[n, bias], slopes[n, size] = use_value[start + n], residual[use_row[start + n]]
        if pairs < bias:
            for n in range(count):
                singles[pairs:bias], slopes[n, pairs:bias] = 0, 0
                for at in range(other_starts[start + n], other_starts[start + n + 1]):
                    for k in range(pairs, bias):
                        term = other_value[at] * parameters[other[at], k]
                        slopes[n, k] += use_value[start + n] * term * singles[k]
                        singles[k] += term

        # The normal equations for the change in the parameters.
        for a in range(0, size, TILE):
            gram_tile(gram, a, slopes, count)
        for a in range(size):
            add_scaled(gram, a, prior[1, a] * (prior[0, a] - parameters[level, a]), right_side, 0)

        # Gaussian elimination, with the prior precision joining each pivot. It gives the Cholesky factor up to the
        # pivots' roots, so noise of that size, added before the back-substitution, turns the solution into a draw.
        for a in range(size):
            inverse[a] = np.float32(1) / max(gram[a, a] + prior[1, a], prior[1, a])
            for b in range(a + 1, size):
                add_scaled(gram, b, -gram[a, b] * inverse[a], gram, a)
        for a in range(size - 1, -1, -1):
            total = gram[a, size] + normals[level, a] / np.sqrt(inverse[a])
            for b in range(size - 1, a, -1):
                total -= gram[a, b] * change[0, b]
            change[0, a] = total * inverse[a]

        add_scaled(parameters, level, np.float32(1), change, 0)
        for n in range(count):
            residual[use_row[start + n]] -= dot(slopes, n, change, 0)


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
