"""Test the lists on reads that they had not seen: as those came, after a cut-off, or held out at random."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from kikime.core.compiled import one_blas_thread
from kikime.core.errors import InputError, as_list, require_whole
from kikime.core.text import count
from kikime.recommender.data.log import NOBODY, Log, as_time, given_day
from kikime.recommender.ranking.features import KINDS, Moment, Visitors
from kikime.recommender.ranking.index import NEXT, NEXT_OF_LATE, Index
from kikime.recommender.ranking.lists import Lister
from kikime.recommender.ranking.ranker import train
from kikime.recommender.ranking.replay import Replay, window_edges
from kikime.recommender.ranking.top import distinct_unread, top_articles
from kikime.recommender.results.backtest import OURS, Backtest, accuracy, judged
from kikime.recommender.results.baselines import baselines

_LIST, _MOST_LISTS = 10, 3_000
_NONE = np.zeros(0, int)


def as_they_came(index: Index, seed: int) -> Backtest:
    """Learn on all but the log's last stretch. Then list for each of a sample of its reads, whoever the visitor was."""
    log, rng, day = index.log, np.random.default_rng(seed), index.links.day
    edges = window_edges(day, day[-1])
    edges = edges[len(edges) // 2 :]
    if len(edges) < 2 or log.count_until(edges[0]) < 2:
        raise InputError("A backtest needs reads at different times.")
    earlier = Index(log.until(edges[0]))
    ranker, rows, listed = train(earlier, seed), [], defaultdict(set)
    best, kind = _best_fading(
        earlier, Lister.at(earlier, ranker, edges[0]).moment, edges[0] - (edges[-1] - edges[0]), rng
    )
    with one_blas_thread():
        for visitors, reads in Replay(index, ranker.half_lives, rng).reads(edges, _MOST_LISTS):
            moment = visitors.moment
            found = {OURS: Lister(index, ranker, moment).for_visitors(visitors, _LIST, _NONE).items}
            found |= {name: _by_count(visitors, at) for name, at in {"trending": best, "popularity": -1}.items()}
            found["read next"] = _read_next(visitors, found["trending"], kind)
            reader = np.where(log.user[reads] == NOBODY, -1 - reads, log.user[reads])
            for name, lists in found.items():
                listed[name].update(lists[lists >= 0].tolist())
                scores = accuracy(lists == log.item[reads, None], np.ones(len(reads), int))
                rows.append(
                    {
                        "method": np.full(len(reads), name),
                        "reader": reader,
                        "visitor": np.take(KINDS, visitors.kind),
                        **scores,
                    }
                )
    design = f"the reads from {as_time(edges[0])} on, each at its own moment; trending has the half-life that did "
    design += f"best before then ({ranker.half_lives[best]})"
    return judged(
        rows, {name: len(each) / np.isfinite(index.first_read).sum() for name, each in listed.items()}, design
    )


def _by_count(visitors: Visitors, column: int) -> np.ndarray:
    moment, nothing = visitors.moment, np.zeros((len(visitors.kind), 1), np.float32)
    bias = np.where(moment.available, moment.counts[:, column], -np.inf)
    return top_articles(nothing, np.zeros((len(bias), 1), np.float32), bias, visitors.histories, _LIST)[0]


def _read_next(visitors: Visitors, trending: np.ndarray, kind: int) -> np.ndarray:
    """Inside a visit, what followed the last article most often; and after that, what is trending."""
    if not (visitors.kind == 2).any():
        return trending
    rows, near, _ = visitors.neighbours
    following = near[rows[:, 0], kind]
    joined = np.hstack([np.where(visitors.kind[:, None] == 2, following, -1), trending]).astype(np.int32)
    joined = distinct_unread(joined, visitors.histories, visitors.moment.available, joined.shape[1])
    return np.take_along_axis(joined, np.argsort(joined < 0, axis=1, kind="stable")[:, :_LIST], axis=1)


def _best_fading(index: Index, end: Moment | None, since: float, rng: np.random.Generator) -> tuple[int, int]:
    """The half-life of trending, and the kind of read-next count, whose lists did best on the reads just before."""
    assert end is not None
    log, kinds, moment = index.log, (NEXT, NEXT_OF_LATE), None
    reads, gains = np.arange(log.count_until(since), end.count), np.zeros(len(end.half_lives) + len(kinds))
    for block in np.array_split(reads, max(min(80, len(reads) // 25), 1)):
        if len(block):
            moment = Moment(index, end.taste, end.half_lives, index.links.day[block[0]] - 1e-9, moment)
            block = rng.permutation(block)[:25]
            visitors = Visitors(moment, index.histories(index.links.previous[block]), index.links.day[block])
            lists = [_by_count(visitors, at) for at in range(len(end.half_lives))]
            lists += [_read_next(visitors, lists[1], kind) for kind in kinds]
            gains += [accuracy(each == log.item[block, None], np.ones(len(block), int))["ndcg"].sum() for each in lists]
    return int(gains[: -len(kinds)].argmax()), kinds[gains[-len(kinds) :].argmax()]


def after_cutoffs(log: Log, *, cutoffs: Any, days: float | None, seed: int) -> Backtest:
    """Score one list for each reader who has a history. An article that nobody could list yet counts as a miss."""
    rng, rows, listed, catalogue = np.random.default_rng(seed), [], defaultdict(set), np.zeros(len(log.items), bool)
    splits, design = _splits(log, cutoffs, days, rng)
    for past, held_out in splits:
        index = Index(past)
        readers = np.flatnonzero(np.diff(held_out.indptr) * (index.latest[:-1] >= 0))
        if not len(readers):
            continue
        readers, lister = (
            np.sort(rng.permutation(readers)[:_MOST_LISTS]),
            Lister.at(index, train(index, seed), past.end),
        )
        histories, available, wanted = (
            index.histories(index.latest[readers]),
            np.isfinite(lister.bias[0]),
            held_out[readers],
        )
        catalogue |= available
        with one_blas_thread():
            found = {OURS: lister.lists(histories, _LIST, _NONE).items}
            for name, (tastes, articles, bias) in baselines(past, lister.moment, seed).items():
                found[name] = top_articles(
                    tastes[readers], articles, np.where(available, bias, -np.inf), histories, _LIST
                )[0]
        for name, best in found.items():
            listed[name].update(best[best >= 0].tolist())
            hits = wanted[np.repeat(np.arange(len(best)), best.shape[1]), best.ravel()].reshape(best.shape) * (
                best >= 0
            )
            rows.append(
                {"method": np.full(len(best), name), "reader": readers, **accuracy(hits, np.diff(wanted.indptr))}
            )
    # Trending is given whichever half-life did best.
    trends = {
        name: sum(each["ndcg"].sum() for each in rows if each["method"][0] == name)
        for name in listed
        if name.startswith("trending")
    }
    names = {name: name for name in listed if name not in trends} | (
        {max(trends, key=trends.__getitem__): "trending"} if trends else {}
    )
    rows = [
        each | {"method": np.full(len(each["reader"]), names[each["method"][0]])}
        for each in rows
        if each["method"][0] in names
    ]
    return judged(rows, {new: len(listed[old]) / catalogue.sum() for old, new in names.items()}, design)


def _splits(
    log: Log, cutoffs: Any, days: float | None, rng: np.random.Generator
) -> tuple[Iterator[tuple[Log, csr_array]], str]:
    day = log.day
    if day is None or log.end is None:
        if cutoffs is not None:
            raise InputError("Cut-offs need a log with times.")
        out = rng.random(len(log.user)) < 0.2
        return iter([(log.keeping(~out), log.keeping(out).matrix())]), "a random fifth of the pairs was held out"
    if days is not None and not (isinstance(days, int | float) and days > 0):
        raise InputError(f"days must be a number above zero, not {days!r}.")
    if cutoffs is None or isinstance(cutoffs, int):
        # One day of a large log is evidence enough, and each cut-off is a refit.
        number = int(np.clip(500_000 // len(day), 1, 8)) if cutoffs is None else cutoffs
        require_whole("cutoffs", number, 1, 100)
        span = log.end - np.quantile(day, 0.6)
        busy_enough = np.ceil(span * 150 / (0.4 * len(day)))
        days = days or min(max(1.0, busy_enough), span / number)
        starts = log.end - days - np.arange(number) * (span / number // days * days if days else 0)
    else:
        starts, days = np.array([given_day(each, "cutoffs") for each in as_list(cutoffs)]), days or 1.0
    starts = np.unique(starts[starts > day.min()])
    splits = ((log.until(at), log.keeping((day > at) & (day <= at + days)).matrix()) for at in starts)
    since = f", from {as_time(starts[0])} on" if len(starts) else ""
    return splits, f"the {24 * days:,.0f} hours after each of {count(len(starts), 'cut-off')}{since}"
