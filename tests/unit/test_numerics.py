"""Each hand-written numerical routine, against a plain version."""

import time

import numpy as np
import pytest
from arviz_stats.base import array_stats
from hypothesis import given
from hypothesis import strategies as st
from scipy import differentiate, optimize, signal, special, stats

from kikime.ad_effect.model import design, oddities
from kikime.bounce_rate.data.cells import distinct_rows
from kikime.bounce_rate.inference import scales
from kikime.bounce_rate.inference.draws import latin_hypercube
from kikime.bounce_rate.results.comparison import area, roc
from kikime.core import compiled, posterior
from kikime.core.compiled import kernel
from kikime.recommender.ranking import ranker
from kikime.recommender.ratings import simd


def test_the_latin_hypercube_has_scipys_strata_in_independent_orders():
    ours = latin_hypercube((400, 3), np.random.default_rng(0))
    plain = special.ndtri(stats.qmc.LatinHypercube(3, scramble=False, seed=0).random(400))
    np.testing.assert_allclose(np.sort(ours, axis=0), np.sort(plain, axis=0))
    assert np.abs(np.corrcoef(ours.T) - np.eye(3)).max() < 4 / np.sqrt(400)


def test_newton_steps_find_scipys_mode_and_hessian():
    def density(x):
        return 30 * x[0] + 12 * x[1] - 20 * np.exp(x[0]) - 9 * np.exp(x[1]) - 4 * (x[0] - x[1]) ** 2

    found = scales.Laplace(np.array([-2.0, 1.0]), np.eye(2))
    for _ in range(12):
        found = scales.newton_step(density, found.mode)
    mode = optimize.minimize(lambda x: -density(x), [0, 0]).x
    np.testing.assert_allclose(found.mode, mode, atol=1e-3)
    np.testing.assert_allclose(found.cov, np.linalg.inv(-differentiate.hessian(density, mode).ddf), rtol=1e-2)


def test_the_softmax_regression_matches_scipy():
    rng, size = np.random.default_rng(0), 8
    features, centre = rng.normal(size=(200, 30, size)).astype(np.float32), rng.normal(0, 0.3, size)
    picked = (features @ rng.normal(0, 0.5, size) + rng.gumbel(size=(200, 30))).argmax(axis=1)
    chosen = features[np.arange(200), picked].sum(axis=0)

    def loss(weights):
        prior = np.sum((weights - centre) ** 2) / 2
        return special.logsumexp(features @ weights, axis=1).sum() - chosen @ weights + prior

    relative = features - features[np.arange(200), picked][:, None]
    weights, sds, settled = ranker.learn([(relative, np.zeros((200, 30), np.float32))], centre)
    mode = optimize.minimize(loss, np.zeros(size)).x
    hessian = optimize.approx_fprime(mode, lambda at: optimize.approx_fprime(at, loss, 1e-4), 1e-4)
    assert settled
    assert (np.abs(weights - mode) < 0.15 * sds).all()
    np.testing.assert_allclose(sds, np.sqrt(np.diag(np.linalg.inv(hessian))), rtol=0.02)


@pytest.mark.parametrize("width", [16, 48])
def test_vector_instructions_match_numpy(width):
    @kernel
    def run(table, out, gram):
        simd.add_scaled(out, 1, np.float32(0.5), table, 2)
        simd.weighted_sum(out, 0, np.float32(2), table[8], table, np.arange(9, 0, -1).astype(np.uint32), 2, 5)
        simd.gram_tile(gram, 1, table, 3, 2, 7)
        return simd.dot(table, 0, table, 4)

    table = np.random.default_rng(0).standard_normal((9, width), np.float32)
    out, gram = np.ones((2, width), np.float32), np.zeros((width, width), np.float32)
    assert run(table, out, gram) == pytest.approx(table[0] @ table[4], rel=1e-5)
    np.testing.assert_allclose(out, [2 * table[8, 2:5] @ table[[7, 6, 5]], 1 + table[2] / 2], atol=1e-5)
    np.testing.assert_allclose(gram[1 : 1 + simd.TILE], table[2:7, 3 : 3 + simd.TILE].T @ table[2:7], atol=1e-5)


def test_distinct_rows_match_numpy():
    rows = np.random.default_rng(0).integers(-2, 3, (500, 3))
    number, example = distinct_rows([rows[:, 0], rows[:, 1] / 2, rows[:, 2]], len(rows))
    distinct, inverse = np.unique(rows, axis=0, return_inverse=True)
    np.testing.assert_array_equal(number, inverse.ravel())
    np.testing.assert_array_equal(rows[example], distinct)


def test_the_auc_is_the_mann_whitney_statistic():
    rng = np.random.default_rng(0)
    rate, events, others = rng.integers(10, size=40) / 10, rng.poisson(3, 40), rng.poisson(2, 40)
    wins = stats.mannwhitneyu(np.repeat(rate, events), np.repeat(rate, others)).statistic
    assert area(roc(rate, events, others)) == pytest.approx(wins / events.sum() / others.sum())


@pytest.mark.parametrize("length", [10, 101, 1000])
def test_rhat_and_ess_match_arviz(length):
    noise = np.random.default_rng(length).normal(size=(4, length))
    walks = [signal.lfilter([1], [1, -rho], noise) for rho in (-0.5, 0, 0.6, 0.99)]
    draws = np.array([*walks, noise.round(), noise + np.arange(4)[:, None], noise * np.arange(1, 5)[:, None]])
    np.testing.assert_allclose(posterior.rhat(draws), array_stats.rhat(draws))
    np.testing.assert_allclose(posterior.bulk_ess(draws), array_stats.ess(draws, method="bulk"))
    expected = array_stats.ess(draws, method="tail", prob=(0.05, 0.95))
    np.testing.assert_allclose(posterior.tail_ess(draws), expected)


@given(st.integers(8, 200), st.integers(2, 300))
def test_smoothing_and_the_test_of_spread_match_scipy(length, window):
    values = np.random.default_rng(length).gamma(2, size=length)
    expected = signal.savgol_filter(values, (min(window, length) - 1) | 1, 1) if window > 2 else values
    np.testing.assert_allclose(design._smooth(values, window), expected, atol=1e-9)
    assert oddities.levene(values)[0] == pytest.approx(stats.f_oneway(*np.array_split(values, 4)).pvalue)


@pytest.mark.parametrize("threads", [1, 2, 5])
def test_work_that_is_shared_keeps_its_order_may_nest_and_stops_at_an_error(monkeypatch, threads):
    monkeypatch.setattr(compiled, "_THREADS", threads)
    assert compiled.mapped(lambda n: compiled.mapped(abs, range(-n, 0)), range(9)) == [
        [*range(n, 0, -1)] for n in range(9)
    ]
    begun = []

    def failing(at):
        begun.append(at)
        time.sleep(0.01 / at)

    with pytest.raises(ZeroDivisionError):
        compiled.mapped(failing, range(10_000))
    assert len(begun) < 5_000
