"""Blocked Gibbs sampling for a Bayesian factorization machine, with priors as in Freudenthaler et al. (2011)."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy import special
from scipy.sparse import csr_array

from kikime.recommender.data.fields import SPARE
from kikime.recommender.ratings import machine
from kikime.recommender.ratings.machine import Ranks, Sparse
from kikime.recommender.ratings.simd import padded, zero_table

CHAINS = 2
KEPT_VALUES = 32_000_000
_MONITORED_ROWS = 2_000
_BATCH_ROWS = 512  # About as many slopes as stay in the processor's cache.


@dataclass(frozen=True)
class Sample:
    """Kept draws, and predictions for some `monitored` rows at every sweep after warm-up, as (chain, sweep, row)."""

    parameters: np.ndarray
    intercept: np.ndarray
    noise_sd: np.ndarray
    monitored: np.ndarray
    monitored_predictions: np.ndarray
    monitored_noise_sd: np.ndarray
    layers: tuple[np.ndarray, ...] = ()


def sample(
    design: csr_array,
    field_edges: np.ndarray,
    target: np.ndarray,
    *,
    binary: bool,
    ranks: Ranks,
    sweeps: int,
    seed: int,
) -> Sample:
    """Share the sweeps between two chains. `target` is standardised, or 0/1 if `binary`."""
    rng, size = np.random.default_rng(seed), ranks.pairs + ranks.triples + 1
    rows, (uses, other_features) = as_sparse(design), by_level(design)
    fields = [_batches(uses, first, last) for first, last in pairwise(field_edges)]
    length = max(sweeps // CHAINS, 2)
    warm_up = length // 5
    most = max(KEPT_VALUES // (design.shape[1] * size * CHAINS), 5)
    keep = set(np.linspace(length - 1, warm_up, min(most, length - warm_up)).astype(int))
    monitored = np.sort(rng.choice(len(target), min(len(target), _MONITORED_ROWS), replace=False))

    kept = np.empty((CHAINS * len(keep), design.shape[1], size), np.float32)
    scalars: list[tuple[float, float]] = []
    seen = np.empty((CHAINS, length, len(monitored) + 1))
    for chain in range(CHAINS):
        parameters = zero_table(design.shape[1], padded(size + 1))
        parameters[:, : size - 1] = 0.1 * rng.standard_normal((len(parameters), size - 1))
        intercept, noise_sd, latent = 0.0, 1.0, target.astype(np.float32)
        residual = latent - machine.predict(rows, np.ascontiguousarray(parameters[None, :, :size]), ranks)[0]
        for sweep in range(length):
            if binary:
                fitted = latent - residual
                residual = _probit_residual(fitted, target, rng)
                latent = fitted + residual
            else:
                noise_sd = np.sqrt((1 + float(residual @ residual)) / rng.chisquare(1 + len(target)))
            move = residual.mean() + noise_sd * rng.standard_normal() / np.sqrt(len(target))
            intercept, residual = intercept + move, residual - np.float32(move)
            normals = np.float32(noise_sd) * rng.standard_normal((len(parameters), size), np.float32)
            for edges, apart in fields:
                prior = _prior(parameters[edges[0] : edges[-1] - SPARE], size, noise_sd, rng)
                machine.draw_field(
                    uses, other_features, edges, parameters, ranks, prior, normals, residual, apart=apart
                )
                parameters[edges[-1] - SPARE, :size] = prior[0]
            seen[chain, sweep] = np.append(latent[monitored] - residual[monitored], noise_sd)
            if sweep in keep:
                kept[len(scalars)] = parameters[:, :size]
                scalars.append((intercept, noise_sd))
    intercepts, noise_sds = np.array(scalars).T
    return Sample(kept, intercepts, noise_sds, monitored, seen[:, warm_up:, :-1], seen[:, warm_up:, -1:])


def expected(latent: np.ndarray, binary: bool) -> np.ndarray:
    """The inverse link: a click's probability by the probit, and any other target as it is."""
    return special.ndtr(latent) if binary else latent


def as_sparse(matrix: csr_array) -> Sparse:
    """Unsigned indices spare Numba a check for negative ones."""
    return Sparse(matrix.indptr.astype(np.int64), matrix.indices.astype(np.uint32), matrix.data.astype(np.float32))


def by_level(design: csr_array) -> tuple[Sparse, Sparse]:
    """Each level's rows, and each such use's other levels. The copy lets a sweep read memory in order."""
    uses = design.T.tocsr()
    other_features = design[uses.indices]
    own = np.repeat(
        np.repeat(np.arange(uses.shape[0], dtype=np.int32), np.diff(uses.indptr)), np.diff(other_features.indptr)
    )
    other_features.data[other_features.indices == own] = 0
    other_features.eliminate_zeros()
    return as_sparse(uses), as_sparse(other_features)


def _batches(uses: Sparse, first: int, last: int) -> tuple[np.ndarray, bool]:
    """The edges of a field's batches, and whether its levels are apart; two that share a row must be drawn in turn."""
    if np.bincount(uses.columns[uses.starts[first] : uses.starts[last]]).max(initial=0) > 1:
        return np.arange(first, last + 1), False
    is_edge = np.diff(uses.starts[first:last] // _BATCH_ROWS, prepend=-1) > 0
    is_edge[:: machine.BATCH] = True
    return np.append(first + np.flatnonzero(is_edge), last), True


def _prior(parameters: np.ndarray, size: int, noise_sd: float, rng: np.random.Generator) -> np.ndarray:
    """Draw each column's mean and precision from its normal-gamma posterior: this is the learned regularisation."""
    sums, squares = machine.moments(parameters, size)
    mean = sums / (len(parameters) + 1)
    precision = rng.chisquare(1 + len(parameters), size) / (1 + squares - sums * mean)
    mean += rng.standard_normal(size) / np.sqrt((len(parameters) + 1) * precision)
    return np.array([mean, precision * noise_sd**2], np.float32)


def _probit_residual(fitted: np.ndarray, clicked: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Albert and Chib's (1993) latent normal, above zero for a click and below it otherwise, less `fitted`."""
    side = 2 * clicked - 1
    tail = special.ndtr(side * fitted) * (1 - rng.random(len(fitted)))
    return (-side * special.ndtri(tail.clip(1e-300, 1 - 1e-16))).astype(np.float32)
