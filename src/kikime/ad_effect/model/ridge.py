"""What the filter leaves: a ridge regression of whitened sales y on whitened columns X, with prior sds D.

A `factor` is the upper Cholesky factor R of [[DX'XD + I, DX'y], [y'XD, y'y + 1]]. It gives the likelihood with the
coefficients integrated out, and draws of them. `without` and `with_block` change k of its K columns in K * K * k steps,
where factoring it afresh takes K ** 3; with dozens of campaigns that is most of the time.
"""

import numpy as np

from kikime.core.compiled import kernel

_CHUNK = 264  # Rows that stay in the processor's cache.


@kernel
def gram_matrix(columns: np.ndarray) -> np.ndarray:
    """columns.T @ columns, in tiles of two by two. On a few dozen columns it takes a third of the time of BLAS."""
    rows, width = columns.shape
    even = width + width % 2
    gram, flipped = np.zeros((even, even)), np.zeros((even, min(rows, _CHUNK)))
    for start in range(0, rows, _CHUNK):
        chunk = columns[start : start + _CHUNK]
        for i in range(width):
            for row in range(len(chunk)):
                flipped[i, row] = chunk[row, i]
        for i in range(0, even, 2):
            for j in range(0, i + 1, 2):
                a = b = c = d = 0.0
                for row in range(len(chunk)):
                    a += flipped[i, row] * flipped[j, row]
                    b += flipped[i, row] * flipped[j + 1, row]
                    c += flipped[i + 1, row] * flipped[j, row]
                    d += flipped[i + 1, row] * flipped[j + 1, row]
                gram[i, j] += a
                gram[i, j + 1] += b
                gram[i + 1, j] += c
                gram[i + 1, j + 1] += d
    whole = np.empty((width, width))
    for i in range(width):
        for j in range(i + 1):
            whole[i, j] = whole[j, i] = gram[i, j]
    return whole


@kernel
def _cholesky(matrix: np.ndarray) -> np.ndarray:
    """The upper factor, or NaN at absurd scales, which a sampler can reject."""
    try:
        return np.ascontiguousarray(np.linalg.cholesky(matrix).T)
    except Exception:
        return np.full(matrix.shape, np.nan)


@kernel
def factorise(gram: np.ndarray, sd: np.ndarray, order: np.ndarray) -> np.ndarray:
    """The factor for the entries of `gram` and `sd` in this `order`. The last is y's, whose sd is 1."""
    matrix = np.empty((len(order), len(order)))
    for i, a in enumerate(order):
        for j, b in enumerate(order):
            matrix[i, j] = gram[a, b] * sd[a] * sd[b]
        matrix[i, i] += 1
    return _cholesky(matrix)


@kernel
def log_likelihood(factor: np.ndarray) -> float:
    """Up to a constant, and to the filter's own determinant."""
    total = -(factor[-1, -1] ** 2) / 2
    for i in range(len(factor) - 1):
        total -= np.log(factor[i, i])
    return total if np.isfinite(total) else -np.inf


@kernel
def draw_coefficients(factor: np.ndarray, normal: np.ndarray) -> np.ndarray:
    """A draw of the coefficients over their prior sds. With `normal` all zero, it is their mean."""
    size = len(factor) - 1
    drawn = np.zeros(size)
    for i in range(size - 1, -1, -1):
        row, later, total = factor[i, i + 1 : size], drawn[i + 1 :], factor[i, size] + normal[i]
        for j in range(len(row)):
            total -= row[j] * later[j]
        drawn[i] = total / factor[i, i]
    return drawn


@kernel
def _add_scaled(out: np.ndarray, scale: float, values: np.ndarray) -> None:
    for j in range(len(out)):
        out[j] += scale * values[j]


@kernel
def without(factor: np.ndarray, first: int, width: int) -> np.ndarray:
    """The factor less `width` columns from `first`. Householder reflections fold their rows into the later ones."""
    size, end = len(factor) - width, first + width
    reduced, spare, mixed = np.empty((size, size)), factor[first:end, end:].copy(), np.empty(size)
    for i in range(size):
        source, row = factor[i if i < first else i + width], reduced[i]
        for j in range(size):
            row[j] = source[j if j < first else j + width]
    for i in range(first, size):
        at, row = i - first, reduced[i, i + 1 :]
        below = 0.0
        for a in range(width):
            below += spare[a, at] ** 2
        norm = np.sqrt(reduced[i, i] ** 2 + below)
        lead, reduced[i, i] = reduced[i, i] + norm, norm
        projection = mixed[: len(row)]
        for j in range(len(row)):
            projection[j] = lead * row[j]
        for a in range(width):
            _add_scaled(projection, spare[a, at], spare[a, at + 1 :])
        for a in range(width):
            _add_scaled(spare[a, at + 1 :], -spare[a, at] / (norm * lead), projection)
        for j in range(len(row)):
            row[j] = projection[j] / norm - row[j]
    return reduced


@kernel
def with_block(factor: np.ndarray, rows: np.ndarray, sd: np.ndarray, order: np.ndarray, first: int) -> np.ndarray:
    """The factor with more columns, just before y.

    `rows` are their rows of the Gram matrix, in which they start at `first`. `order` is that of the present factor.
    """
    size, width = len(factor) - 1, len(rows)
    cross, corner = np.empty((width, size + 1)), np.empty((width + 1, width + 1))
    for a in range(width):
        for j in range(size + 1):
            cross[a, j] = rows[a, order[j]] * sd[order[j]] * sd[first + a]
    for i in range(size):
        for a in range(width):
            cross[a, i] /= factor[i, i]
            _add_scaled(cross[a, i + 1 :], -cross[a, i], factor[i, i + 1 :])
    for a in range(width):
        for b in range(a + 1):
            total = rows[a, first + b] * sd[first + a] * sd[first + b] + (a == b)
            for j in range(size):
                total -= cross[a, j] * cross[b, j]
            corner[a, b] = corner[b, a] = total
        corner[a, width] = corner[width, a] = cross[a, size]
    corner[width, width] = factor[size, size] ** 2
    corner, extended = _cholesky(corner), np.zeros((size + width + 1, size + width + 1))
    for i in range(size):
        _add_scaled(extended[i, i:size], 1.0, factor[i, i:size])
        for a in range(width):
            extended[i, size + a] = cross[a, i]
        extended[i, size + width] = factor[i, size]
    for a in range(width + 1):
        _add_scaled(extended[size + a, size:], 1.0, corner[a])
    return extended
