"""The factorization machine's kernels, against brute force."""

from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from recommender_scenarios import ratings
from scipy.sparse import csr_array

from kikime import recommender
from kikime.core import compiled
from kikime.recommender.ranking.index import Histories
from kikime.recommender.ranking.top import top_articles
from kikime.recommender.ratings import machine
from kikime.recommender.ratings.gibbs import as_sparse, by_level
from kikime.recommender.ratings.simd import padded


def brute_force(x, parameters, ranks):
    v, u, w = np.split(parameters.astype(float), [ranks.pairs, sum(ranks)], axis=1)
    on = np.flatnonzero(x)
    pairs = sum(x[i] * x[j] * v[i] @ v[j] for i, j in combinations(on, 2))
    triples = sum(x[i] * x[j] * x[k] * (u[i] * u[j]) @ u[k] for i, j, k in combinations(on, 3))
    return x @ w[:, 0] + pairs + triples


@pytest.mark.parametrize(
    "ranks", [machine.Ranks(*sizes) for sizes in [(0, 0), (10, 0), (14, 0), (15, 0), (10, 10), (40, 0)]]
)
def test_predictions_and_one_gibbs_update_match_brute_force(ranks):
    rng, size = np.random.default_rng(0), sum(ranks) + 1
    x = rng.normal(size=(30, 6)) * (rng.random((30, 6)) < 0.7)
    parameters = np.zeros((6, padded(size + 1)), np.float32)
    parameters[:, :size] = rng.normal(0, 0.5, (6, size))
    rows, (uses, other_features) = as_sparse(csr_array(x)), by_level(csr_array(x))

    def predicted(level_2):
        changed = parameters[:, :size].astype(float)
        changed[2] = level_2
        return np.array([brute_force(row, changed, ranks) for row in x])

    before, y = predicted(parameters[2, :size]), rng.normal(size=30)
    np.testing.assert_allclose(machine.predict(rows, parameters[None, :, :size].copy(), ranks)[0], before, atol=1e-4)

    prior = np.array([rng.normal(size=size), rng.uniform(1, 3, size)], np.float32)
    normals, base = rng.standard_normal((6, size), np.float32), predicted(np.zeros(size))
    slopes = np.column_stack([predicted(unit) - base for unit in np.eye(size)])
    precision = slopes.T @ slopes + np.diag(prior[1])
    expected = np.linalg.solve(precision, slopes.T @ (y - base) + prior[0] * prior[1])
    expected += np.linalg.solve(np.linalg.cholesky(precision).T, normals[2])
    residual = (y - before).astype(np.float32)
    machine.draw_field(uses, other_features, np.array([2, 3]), parameters, ranks, prior, normals, residual)
    np.testing.assert_allclose(parameters[2, :size], expected, atol=1e-3)
    np.testing.assert_allclose(residual, y - predicted(expected), atol=1e-3)


def test_a_batch_of_levels_gives_what_they_give_one_by_one():
    rng, ranks = np.random.default_rng(0), machine.Ranks(10, 0)
    x = np.hstack([np.eye(12)[rng.integers(11, size=90)], rng.normal(size=(90, 3))])
    start, normals = (
        np.pad(rng.standard_normal((15, 11), np.float32), [(0, 0), (0, 5)]),
        rng.random((15, 11), np.float32),
    )
    found = []
    for batches in (np.arange(13), np.array([0, 5, 12])):
        parameters, residual = start.copy(), np.linspace(-1, 1, 90, dtype=np.float32)
        machine.draw_field(
            *by_level(csr_array(x)), batches, parameters, ranks, np.ones((2, 11), np.float32), normals, residual
        )
        found.append(np.append(parameters, residual))
    np.testing.assert_allclose(*found, atol=1e-5)
    assert (parameters[:12, :11] != start[:12, :11]).all()


def test_the_same_numbers_on_any_number_of_threads(monkeypatch):
    frame = ratings(0, rows=3000)
    frame["tags"] = np.array(["a|b", "b", "c|a"])[frame.item % 3]
    draws = []
    for count in (1, 3):
        monkeypatch.setattr(compiled, "_THREADS", count)
        draws.append(recommender.fit_ratings(frame, rating="rating", context="tags", sweeps=20).parameters)
    np.testing.assert_array_equal(*draws)


@given(st.integers(1, 600), st.integers(1, 700), st.integers(1, 12), st.floats(0, 5))
def test_pruned_lists_match_a_full_sort(readers, articles, n, spread):
    rng = np.random.default_rng(readers)
    tastes, factors = (rng.standard_normal((size, 3), np.float32) for size in (readers, articles))
    bias = np.where(rng.random(articles) < 0.1, -np.inf, rng.normal(0, spread, articles))
    read = rng.random((readers, articles)) < 0.3
    scores = np.pad(np.where(read, -np.inf, tastes @ factors.T + bias), [(0, 0), (0, n)], constant_values=-np.inf)
    seen = csr_array(read.astype(np.float32))
    histories = Histories(seen.indptr.astype(np.int64), seen.indices.astype(np.int32), np.zeros(readers))
    best, found = top_articles(tastes, factors, bias, histories, n)
    np.testing.assert_allclose(found, -np.sort(-scores)[:, :n], atol=1e-4)
    np.testing.assert_allclose(np.take_along_axis(scores, best, axis=1), found, atol=1e-4)
