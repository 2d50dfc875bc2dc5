"""Learn each feature's weight from the log's last reads, each at its own moment."""

from dataclasses import dataclass

import numpy as np

from kikime.core.compiled import one_blas_thread
from kikime.core.frozen import Frozen
from kikime.recommender.ranking import taste
from kikime.recommender.ranking.features import Feature, Visitors, features, half_lives_for
from kikime.recommender.ranking.index import NEXT, Index
from kikime.recommender.ranking.replay import Replay, window_edges
from kikime.recommender.ranking.top import distinct_unread

_RANK_ALONE = 128
_READS, _LIKELIEST, _NEAREST, _SAMPLED = 6_000, 80, 24, 48


@dataclass(frozen=True)
class Ranker(Frozen):
    """`weights` and their `sds` go by the features' names, and are empty for a log with no times.

    `readers` holds factors for the log's readers, with taste's weight in them, if they do not follow from `taste`.
    """

    taste: taste.Taste
    half_lives: tuple[str, ...]
    weights: dict[str, float]
    sds: dict[str, float]
    settled: bool
    readers: np.ndarray | None = None


def train(index: Index, seed: int) -> Ranker:
    """Each replayed read is met by factors that had not seen it, so that taste gets the weight it earns."""
    log, rng = index.log, np.random.default_rng(seed)
    with one_blas_thread():
        if log.day is None or log.end is None:
            reads, first = log.matrix(), taste.start(len(index.out), min(_RANK_ALONE, len(index.out)), rng)
            factors = taste.sweep(reads, index.words, first, times=12)
            return Ranker(taste.fitted(factors, reads, index.words, unit=False), (), {}, {}, True)
        half_lives = half_lives_for(log.day)
        used = [each for each in features(half_lives) if index.words.nnz or "text" not in each.name]
        replay = Replay(index, half_lives, rng)
        choices = [
            _choices(visitors, log.item[reads], used, rng)
            for visitors, reads in replay.reads(window_edges(log.day, log.end), _READS)
        ]
        weights, sds, settled = learn(choices, np.array([each.prior for each in used], float))
        named = [dict(zip([each.name for each in used], found.tolist(), strict=True)) for found in (weights, sds)]
        return Ranker(replay.taste_at(len(log.day), more_sweeps=1), half_lives, named[0], named[1], settled)


def _choices(
    visitors: Visitors, chosen: np.ndarray, used: list[Feature], rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Features (read, candidate, feature), with what was read first; and the log of how many each candidate stands for.

    The others are the likeliest articles, those read after the visitor's last, and a sample of the rest.
    """
    moment = visitors.moment
    own = {each.name: each.of_article(moment) for each in used if each.of_article}
    available = np.flatnonzero(moment.available)
    prior = sum(each.prior * own[each.name][available] for each in used if each.of_article and each.prior)
    ranked = (
        available[np.argpartition(-np.asarray(prior), min(_LIKELIEST, len(available) - 1))]
        if len(available)
        else available
    )
    # The rest are sampled in proportion to their prior chance, softened.
    rest, chance = ranked[_LIKELIEST:], np.exp(np.asarray(prior)[np.searchsorted(available, ranked[_LIKELIEST:])] / 2)
    drawn = (
        rng.choice(len(rest), (len(chosen), _SAMPLED), p=chance / chance.sum())
        if len(rest) > _SAMPLED
        else np.tile(np.arange(len(rest)), (len(chosen), 1))
    )
    rows, near, _ = visitors.neighbours
    nearest = np.vstack([near[:, NEXT, :_NEAREST], np.full((1, _NEAREST), -1)])[rows[:, 0]]
    sure = np.hstack([chosen[:, None], np.tile(ranked[:_LIKELIEST], (len(chosen), 1)), nearest])
    candidates = distinct_unread(
        np.hstack([sure, rest[drawn]]).astype(np.int32), visitors.histories, moment.available, sure.shape[1]
    )
    offset = np.where(candidates < 0, np.float32(-1e9), np.float32(0))
    if len(rest) > _SAMPLED:
        offset[:, sure.shape[1] :] -= np.log(_SAMPLED * chance / chance.sum())[drawn]
    terms = np.empty((*candidates.shape, len(used)), np.float32)
    for at, each in enumerate(used):
        values = each.of_pair(visitors, candidates) if each.of_pair else own[each.name][candidates]
        terms[..., at] = values * np.array(each.kinds, np.float32)[visitors.kind, None]
    could_be_listed = candidates[:, 0] >= 0
    return (terms - terms[:, :1])[could_be_listed], offset[could_be_listed]


def learn(choices: list[tuple[np.ndarray, np.ndarray]], prior: np.ndarray) -> tuple[np.ndarray, np.ndarray, bool]:
    """A softmax regression with a normal prior of sd 1: the weights, their sds, and whether it settled.

    Features are relative to the first candidate's, which was chosen. Each evaluation is a pass over all the choices,
    and the sds need the Hessian anyway. So this takes Newton steps, and stops at a tenth of a posterior sd from the
    mode, a rule that SciPy's optimisers do not offer.
    """

    def objective(weights: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        loss, gradient, hessian = np.sum((weights - prior) ** 2) / 2, weights - prior, np.eye(len(weights))
        for terms, offset in choices:
            flat = terms.reshape(-1, len(weights))
            score = offset + (flat @ weights.astype(np.float32)).reshape(offset.shape)
            top = score.max(axis=1, keepdims=True)
            share = np.exp((score - top).clip(-40))
            total = share.sum(axis=1, keepdims=True)
            share /= total
            expected, weighted = (share[:, None] @ terms)[:, 0], flat * np.sqrt(share).reshape(-1, 1)
            loss += np.sum(top + np.log(total), dtype=float)
            gradient += expected.sum(axis=0)
            hessian += weighted.T @ weighted - expected.T @ expected
        return float(loss), gradient, hessian

    weights, (loss, gradient, hessian), step_size = prior, objective(prior), 1.0
    for _ in range(40):
        step = np.linalg.solve(hessian, gradient)
        if settled := step @ gradient < 0.02:
            break
        trial = objective(weights - step_size * step)
        if trial[0] < loss:
            weights, (loss, gradient, hessian), step_size = weights - step_size * step, trial, 1.0
        else:
            step_size /= 3
    return weights, np.sqrt(np.diag(np.linalg.inv(hessian))), bool(settled)
