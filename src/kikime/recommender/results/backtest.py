"""Replay the log: fit on what came before a cut-off, and see whether the lists hold what readers read next."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from kikime.core.checks import check
from kikime.core.compiled import one_blas_thread
from kikime.core.errors import InputError, as_list, require_choice, require_whole
from kikime.core.result import Result
from kikime.core.text import count
from kikime.recommender.data.log import Log, as_time, given_day
from kikime.recommender.ranking.ranker import train
from kikime.recommender.ranking.top import top_articles
from kikime.recommender.results.baselines import baselines

if TYPE_CHECKING:  # Matplotlib is slow to import, and a fit does not need it.
    from matplotlib.figure import Figure

OURS = "kikime"
_LIST = 10
_MOST_READERS, _FEWEST_LISTS = 3_000, 20


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Backtest(Result):
    """`scores` has a row for each method. `design` says what was held out."""

    scores: pd.DataFrame
    lists: int
    design: str

    def summary(self) -> pd.DataFrame:
        """NDCG@10 and recall@10 with 95% intervals, the share of the catalogue listed, and kikime's lead in NDCG."""
        return self.scores

    @property
    def rival(self) -> str:
        """The best baseline."""
        return str(self.scores["ndcg"].drop(OURS).idxmax())

    def plot(self, kind: str = "backtest") -> "Figure":
        """Each method's recall and NDCG."""
        from kikime.recommender.results import plots  # Slow to import.

        require_choice("kind", kind, ["backtest"])
        return plots.backtest(self.scores)

    def _answer(self) -> str:
        ours, rival = self.scores.loc[OURS], self.scores.loc[self.rival]
        verdict = "" if rival["lead_lower"] > 0 else " That is no clear lead."
        if rival["lead"] < 0:
            verdict = f" On ranking quality (NDCG {rival['ndcg']:.3f} to {ours['ndcg']:.3f}), {self.rival} wins."
        return (
            f"In a replay of the log, lists of ten held {ours['recall']:.0%} of what readers went on to read (95% "
            f"interval {ours['recall_lower']:.0%} to {ours['recall_upper']:.0%}), against {rival['recall']:.0%} for "
            f"the best baseline, {self.rival}.{verdict}"
        )


def run_backtest(log: Log, *, cutoffs: Any, days: float | None, seed: int) -> Backtest:
    """Score readers who have a history. An article that nobody could list yet counts as a miss."""
    rng, rows, catalogue = np.random.default_rng(seed), [], np.zeros(len(log.items), bool)
    listed: dict[str, set[int]] = {}
    splits, design = _splits(log, cutoffs, days, rng)
    for past, held_out in splits:
        read = past.matrix()
        readers = np.flatnonzero(np.diff(held_out.indptr) * (np.diff(read.indptr) > 0))
        if not len(readers):
            continue
        readers, ranker = np.sort(rng.permutation(readers)[:_MOST_READERS]), train(past, seed)
        bias = ranker.bias(past, past.end)
        catalogue |= np.isfinite(bias)
        with one_blas_thread():
            methods = {OURS: (ranker.readers, ranker.articles, bias), **baselines(past, seed)}
        for name, (tastes, articles, own) in methods.items():
            own = np.where(np.isfinite(bias), own, -np.inf)
            best, _ = top_articles(tastes[readers], articles, own, read[readers], _LIST)
            listed.setdefault(name, set()).update(best[best >= 0].tolist())
            rows.append(pd.DataFrame({"method": name, "reader": readers, **accuracy(best, held_out[readers])}))
    found = {name: table.reset_index() for name, table in pd.concat(rows).groupby("method", sort=False)} if rows else {}
    if (lists := len(found.get(OURS, ()))) < _FEWEST_LISTS:
        raise InputError(
            f"A backtest needs {_FEWEST_LISTS} readers who came back after a cut-off, and this log has {lists}."
        )
    scores = pd.DataFrame(
        [
            _with_interval("ndcg", table["ndcg"], table["reader"])
            | _with_interval("recall", table["recall"], table["reader"])
            | {"coverage": len(listed[name]) / catalogue.sum()}
            | _with_interval("lead", found[OURS]["ndcg"] - table["ndcg"], table["reader"])
            for name, table in found.items()
        ],
        index=list(found),
    )
    rival = scores["ndcg"].drop(OURS).idxmax()
    advice = f"These lists do not clearly beat a simpler method, {rival}, on this log. Consider using that."
    checks = (check("backtest", scores["lead"][rival], ok=scores["lead_lower"][rival] > 0, advice=advice),)
    return Backtest(
        scores=scores, lists=lists, design=design, checks=checks, notes=(f"Scored {count(lists, 'list')}: {design}.",)
    )


def accuracy(best: np.ndarray, held_out: csr_array) -> dict[str, np.ndarray]:
    """Each list's NDCG with binary gains, and its recall."""
    rows, wanted = np.repeat(np.arange(len(best)), best.shape[1]), np.diff(held_out.indptr)
    hits = held_out[rows, best.ravel()].reshape(best.shape) * (best >= 0)
    discount = 1 / np.log2(np.arange(best.shape[1]) + 2)
    return {
        "ndcg": hits @ discount / discount.cumsum()[np.minimum(wanted, best.shape[1]) - 1],
        "recall": hits.sum(axis=1) / wanted,
    }


def _with_interval(name: str, values: pd.Series, reader: pd.Series) -> dict[str, float]:
    """A mean and its 95% interval, allowing for one reader's lists being alike."""
    mean = float(values.mean())
    half = 1.96 * np.sqrt(((values - mean).groupby(reader).sum() ** 2).sum()) / len(values)
    return {name: mean, f"{name}_lower": mean - half, f"{name}_upper": mean + half}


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
    splits = ((log.keeping(day < at, at), log.keeping((day >= at) & (day <= at + days)).matrix()) for at in starts)
    since = f", from {as_time(starts[0])} on" if len(starts) else ""
    return splits, f"the {24 * days:,.0f} hours after each of {count(len(starts), 'cut-off')}{since}"
