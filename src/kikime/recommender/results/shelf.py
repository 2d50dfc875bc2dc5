"""The fitted ranker: lists for any readers, at any time."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from kikime.core.checks import Check, check
from kikime.core.errors import InputError, Option, chosen, require_at_most, require_whole
from kikime.core.result import Study
from kikime.core.text import count, listed
from kikime.recommender.data.ids import as_given, asked_for, positions
from kikime.recommender.data.log import Log, as_time, given_day
from kikime.recommender.ranking.freshness import TERMS
from kikime.recommender.ranking.ranker import Ranker, train
from kikime.recommender.ranking.top import top_articles
from kikime.recommender.results.backtest import OURS, Backtest, run_backtest

if TYPE_CHECKING:  # Matplotlib is slow to import, and a fit does not need it.
    from matplotlib.figure import Figure

MOST_LISTED = 100_000_000


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Shelf(Study):
    """What to show each reader. The headline and `diagnostics()` rest on a backtest, which runs when first needed."""

    log: Log
    ranker: Ranker

    def recommend(self, users: Any = None, at: Any = None, n: int = 10, exclude: Any = ()) -> pd.DataFrame:
        """Up to `n` unread articles for one reader, several, or all: user, item, rank, score and basis.

        `at` defaults to the end of the log. For an earlier time the ranker is refitted on the log up to then.
        `basis` is "personal", or "fallback" for a reader with no history, who gets what is generally best.
        """
        require_whole("n", n, 1, 1_000_000)
        log, ranker, day = self._as_of(at)
        asked = log.users["id"] if users is None else asked_for(users).drop_duplicates()
        known, n = positions(log.users, asked), min(n, len(log.items))
        require_at_most(len(asked) * n, MOST_LISTED, "rows to list", "Ask for fewer readers at a time.")
        bias, left_out = ranker.bias(log, day), positions(log.items, asked_for(exclude))
        bias[left_out[left_out >= 0]] = -np.inf

        read = csr_array(log.matrix()[known].multiply((known >= 0).astype(np.float32)[:, None]))
        read.eliminate_zeros()
        is_personal = np.diff(read.indptr) > 0
        best, scores = top_articles(ranker.readers[known] * is_personal[:, None], ranker.articles, bias, read, n)
        reader, place = np.nonzero(best >= 0)
        return pd.DataFrame(
            {
                "user": as_given(asked, log.integer_ids[0]).take(reader).array,
                "item": as_given(log.items["id"], log.integer_ids[1]).take(best[reader, place]).array,
                "rank": place + 1,
                "score": scores[reader, place].astype(float),
                "basis": pd.Series(["fallback", "personal"]).take(is_personal[reader].astype(int)).array,
            }
        )

    def _as_of(self, at: Any) -> tuple[Log, Ranker, float | None]:
        if at is None:
            return self.log, self.ranker, self.log.end
        if self.log.day is None or self.log.end is None:
            raise InputError("at needs a log with times, and this one was fitted with ", Option("time", None), ".")
        day = given_day(at, "at")
        if day >= self.log.end:
            return self.log, self.ranker, day
        if day < self.log.day.min():
            raise InputError(f"at is {as_time(day)}, before the log starts at {as_time(self.log.day.min())}.")
        if day not in self._earlier:
            past = self.log.keeping(self.log.day <= day, day)
            self._earlier.clear()
            self._earlier[day] = past, train(past, self.seed)
        return *self._earlier[day], day

    @cached_property
    def _earlier(self) -> dict[float, tuple[Log, Ranker]]:
        return {}

    def with_titles(self, lists: pd.DataFrame) -> pd.DataFrame:
        """Lists with each article's title beside its id, if the items table gave titles."""
        titles = self.log.items["title"]
        if (titles == "").all():
            return lists
        return lists.assign(title=titles.reindex(positions(self.log.items, asked_for(lists["item"]))).array)

    def backtest(self, cutoffs: Any = None, days: float | None = None) -> Backtest:
        """Compare with popularity, trending, NMF and the ratings model over the `days` after each cut-off.

        `cutoffs` is a number of them or a list of dates. By default there are up to eight, in the log's last 40%.
        """
        if cutoffs is None and days is None and isinstance(self._usual_backtest, Backtest):
            return self._usual_backtest
        return run_backtest(self.log, cutoffs=cutoffs, days=days, seed=self.seed)

    @cached_property
    def _usual_backtest(self) -> Backtest | str:
        try:
            return run_backtest(self.log, cutoffs=None, days=None, seed=self.seed)
        except InputError as error:
            return str(error)

    def _every_check(self) -> tuple[Check, ...]:
        if isinstance(found := self._usual_backtest, str):
            return *self.checks, check("backtest", np.nan, ok=False, advice=f"The lists are untested. {found}")
        return self.checks + found.checks

    def summary(self) -> pd.DataFrame:
        """Each term's learned weight with its 95% interval. With no times, taste is the only term."""
        if not len(self.ranker.weights):
            return pd.DataFrame({"mean": 1.0, "sd": 0.0, "lower": 1.0, "upper": 1.0}, index=["taste"])
        mean, sd = self.ranker.weights, self.ranker.sds
        table = pd.DataFrame(
            {"mean": mean, "sd": sd, "lower": mean - 1.96 * sd, "upper": mean + 1.96 * sd}, index=TERMS
        )
        return table.drop("not yet read") if self.log.items["published"].isna().all() else table

    def plot(self, kind: str | None = None) -> "Figure":
        """One of "backtest", "weights", or "ageing" (how soon after its first read an article is read)."""
        from kikime.recommender.results import plots  # Slow to import.

        figures = {
            "backtest": lambda: self.backtest().plot(),
            "weights": lambda: plots.weights(self.summary()),
            "ageing": lambda: plots.ageing(self._age_at_each_read()),
        }
        return chosen("kind", kind or ("weights" if isinstance(self._usual_backtest, str) else "backtest"), figures)()

    def _age_at_each_read(self) -> pd.Series:
        if self.log.day is None:
            raise InputError("This plot needs a log with times.")
        day = pd.Series(self.log.day)
        return day - day.groupby(self.log.item).transform("min")

    def _tables(self) -> dict[str, pd.DataFrame]:
        found = self._usual_backtest
        return {} if isinstance(found, str) else {"backtest": found.summary().rename_axis("method")}

    @property
    def question(self) -> str:
        return "Which article should each reader see next?"

    @property
    def scope(self) -> str:
        log = self.log
        span = (
            ""
            if log.day is None or log.end is None
            else f", from {as_time(log.day.min())[:10]} to {as_time(log.end)[:10]}"
        )
        sizes = [count(len(log.users), "reader"), count(len(log.items), "article"), count(len(log.user), "first read")]
        return f"{listed(sizes)}{span}."

    def _answer(self) -> str:
        found = self._usual_backtest
        return (
            "The lists are ready, but the log is too small to test them." if isinstance(found, str) else found.headline
        )

    @property
    def decision(self) -> str:
        found = self._usual_backtest
        if isinstance(found, str):
            return "Collect more reads before you rely on these lists."
        if found.checks[0].verdict != "pass":
            return f"Keep to {found.rival} for now, and run this again when the log has grown."
        return (
            f"Try these lists on the site against {found.rival}; only a live test shows whether they add reads. They "
            f"draw on {found.scores.loc[OURS, 'coverage']:.0%} of the articles."
        )
