"""The fitted ranker: lists for any readers, at any time."""

import json
from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from kikime.core.checks import Check, check
from kikime.core.compiled import one_blas_thread
from kikime.core.errors import InputError, Option, as_list, chosen, require_at_most, require_whole
from kikime.core.reading import Data, Read
from kikime.core.result import Study
from kikime.core.text import count, listed
from kikime.recommender.data.ids import as_articles, as_given, asked_for, positions
from kikime.recommender.data.log import Log, as_time, given_day
from kikime.recommender.data.views import extended
from kikime.recommender.ranking.index import VISIT, Histories, Index
from kikime.recommender.ranking.lists import REASONS, Lister, Lists
from kikime.recommender.ranking.ranker import Ranker, train
from kikime.recommender.results.backtest import OURS, Backtest
from kikime.recommender.results.replays import after_cutoffs, as_they_came

if TYPE_CHECKING:  # Matplotlib is slow to import, and a fit does not need it.
    from matplotlib.figure import Figure

MOST_LISTED = 100_000_000
_BATCH = 20_000  # Visitors.
_BASES = pd.Series(["fallback", "personal"]).array


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Shelf(Study):
    """What to show each reader. The headline and `diagnostics()` rest on a backtest, which runs when first needed."""

    log: Log
    ranker: Ranker

    def recommend(
        self,
        users: Any = None,
        at: Any = None,
        n: int = 10,
        exclude: Any = (),
        *,
        history: Any = None,
        in_visit: bool = True,
    ) -> pd.DataFrame:
        """Up to `n` unread articles for one reader, several, or all: user, item, rank, score, basis and why.

        `history` stands for one visitor, by what they have read, oldest first; they are on its last page now, unless
        `in_visit` is false. `at` defaults to the end of the log; for an earlier time the ranker is refitted on the log
        up to then. `basis` is "personal", or "fallback" for a visitor of whom nothing is known.
        """
        require_whole("n", n, 1, 1_000_000)
        lister = self._as_of(at)
        if history is not None:
            if users is not None:
                raise InputError("Give users or a history, and not both.")
            read = np.array([*dict.fromkeys(each for each in self._places(history)[::-1] if each >= 0)], np.int32)
            now = lister.moment.at if lister.moment else 0.0
            histories = Histories(np.array([0, len(read)]), read, np.array([now if in_visit else now - 2 * VISIT]))
            return self._table(
                "user",
                np.array([None]),
                [(histories, lister.lists(histories, n, self._left_out(exclude)))],
            )
        log, stored = self.log, lister.ranker.readers
        asked = log.users["id"] if users is None else asked_for(users).drop_duplicates()
        known = np.arange(len(asked)) if users is None else positions(log.users, asked)
        require_at_most(
            len(asked) * min(n, len(self._ids)), MOST_LISTED, "rows to list", "Ask for fewer readers at a time."
        )
        found, left_out = [], self._left_out(exclude)
        for part in np.array_split(known, 1 + len(known) * n // (10 * _BATCH)):
            histories = lister.index.histories(lister.index.latest[part])
            tastes = (
                None
                if stored is None
                else stored[part] * (part >= 0)[:, None] / np.float32(lister.ranker.weights.get("taste", 1))
            )
            found += [(histories, lister.lists(histories, n, left_out, tastes))] if len(part) else []
        return self._table("user", as_given(asked, log.integer_ids[0]).array, found)

    def related(self, items: Any = None, n: int = 10, exclude: Any = ()) -> pd.DataFrame:
        """For the box under each article, or under some: item, related, rank, score and why."""
        require_whole("n", n, 1, 1_000)
        lister, found = self._now, []
        places = np.flatnonzero(np.isfinite(lister.bias[0])) if items is None else np.array(self._places(items), int)
        if (places < 0).any():
            raise InputError(f"There is no article {as_list(items)[places.argmin()]!r} in the log or the items table.")
        for part in np.array_split(places, 1 + len(places) // _BATCH) if len(places) else ():
            histories = Histories(
                np.arange(len(part) + 1), part.astype(np.int32), np.full(len(part), self.log.end or 0.0)
            )
            found.append((histories, lister.lists(histories, n, self._left_out(exclude))))
        return (
            self._table("of", self._ids[places], found)
            .drop(columns="basis")
            .rename(columns={"item": "related", "of": "item"})
        )

    def update(self, views: Data | None, items: Data | None = None, *, read: Read = None) -> "Shelf":
        """A result that knows these views and articles too. It keeps the weights, so refit now and then."""
        log, notes, _ = extended(self.log, views, items, read)
        index = Index(log)
        touched = np.flatnonzero(np.diff(index.links.starts)[: len(self._ids)] > np.diff(self._now.index.links.starts))
        with one_blas_thread():
            ranker = replace(
                self.ranker, taste=self.ranker.taste.with_new(index, touched, unit=log.day is not None), readers=None
            )
        fitted = tuple(note for note in self.notes if not note.startswith("Last update:"))
        updated = replace(self, log=log, ranker=ranker, notes=(*fitted, " ".join(["Last update:", *notes])))
        return updated.indexed(index)

    def indexed(self, index: Index) -> "Shelf":
        """Itself, spared from indexing its log again."""
        vars(self)["_now"] = Lister.at(index, self.ranker, self.log.end)
        return self

    @cached_property
    def _now(self) -> Lister:
        return Lister.at(Index(self.log), self.ranker, self.log.end)

    @cached_property
    def _ids(self) -> Any:
        """The articles' ids, in the type that they came in."""
        return as_given(self.log.items["id"], self.log.integer_ids[1]).array

    @cached_property
    def _place_of(self) -> dict[str, int]:
        return dict(zip(self.log.items["id"].tolist(), range(len(self._ids)), strict=True))

    @cached_property
    def _names(self) -> list[str]:
        """What `why` calls each article, and then no article."""
        return [
            *(
                f" {title or name}"
                for title, name in zip(self.log.items["title"].tolist(), self._place_of, strict=True)
            ),
            "",
        ]

    def _places(self, articles: Any) -> list[int]:
        """Each article's position, or -1."""
        places = [self._place_of.get(str(each), -1) for each in as_list(articles)]
        if -1 in places or isinstance(articles, pd.DataFrame):
            asked = asked_for(articles)
            return [
                self._place_of.get(each, self._place_of.get(plain, -1))
                for each, plain in zip(asked, as_articles(asked), strict=True)
            ]
        return places

    def _left_out(self, exclude: Any) -> np.ndarray:
        return np.array([each for each in self._places(exclude) if each >= 0], int)

    def _table(self, whose: str, ids: Any, found: list[tuple[Histories, Lists]]) -> pd.DataFrame:
        if not found:
            return pd.DataFrame(columns=[whose, "item", "rank", "score", "basis", "why"])
        best, scores, reason, about = (
            np.concatenate(each) for each in zip(*(lists for _, lists in found), strict=True)
        )
        is_known = np.concatenate([np.diff(histories.starts) > 0 for histories, _ in found])
        row, place = np.nonzero(best >= 0)
        why, distinct = pd.factorize(about[row, place].astype(np.int64) * len(REASONS) + reason[row, place])
        wording = [REASONS[each % len(REASONS)] + self._names[each // len(REASONS)] for each in distinct.tolist()]
        table = {whose: ids.take(row), "item": self._ids.take(best[row, place]), "rank": place + 1}
        table |= {"score": scores[row, place].astype(float), "basis": _BASES.take(is_known[row].astype(int))}
        return pd.DataFrame(table | {"why": pd.array(wording, _BASES.dtype).take(why)}, copy=False)

    def _as_of(self, at: Any) -> Lister:
        if at is None:
            return self._now
        if self.log.day is None or self.log.end is None:
            raise InputError("at needs a log with times, and this one was fitted with ", Option("time", None), ".")
        if (day := given_day(at, "at")) < self.log.day[0]:
            raise InputError(f"at is {as_time(day)}, before the log starts at {as_time(self.log.day[0])}.")
        if (lister := self._at.get(day)) is None:
            index = self._now.index if day >= self.log.end else Index(self.log.until(day))
            lister = Lister.at(index, self.ranker if day >= self.log.end else train(index, self.seed), day)
            self._at.clear()
            self._at[day] = lister
        return lister

    @cached_property
    def _at(self) -> dict[float, Lister]:
        return {}

    def with_titles(self, lists: pd.DataFrame) -> pd.DataFrame:
        """Lists with each article's title beside its id, if the items table gave titles."""
        titles = self.log.items["title"]
        if (titles == "").all():
            return lists
        return lists.assign(title=titles.reindex(positions(self.log.items, asked_for(lists["item"]))).array)

    def backtest(self, cutoffs: Any = None, days: float | None = None) -> Backtest:
        """Replay the log's last reads as they came, against trending, read-next counts and popularity.

        With `cutoffs`, a number or a list of dates, or with `days`: score one list for each reader over the days after
        each cut-off, against NMF and the ratings model too. A log with no times has a random fifth held out.
        """
        if cutoffs is None and days is None:
            if isinstance(found := self._usual_backtest, str):
                raise InputError(found)
            return found
        return after_cutoffs(self.log, cutoffs=cutoffs, days=days, seed=self.seed)

    @cached_property
    def _usual_backtest(self) -> Backtest | str:
        try:
            if self.log.day is None:
                return after_cutoffs(self.log, cutoffs=None, days=None, seed=self.seed)
            return as_they_came(self._now.index, self.seed)
        except InputError as error:
            return str(error)

    def _every_check(self) -> tuple[Check, ...]:
        if isinstance(found := self._usual_backtest, str):
            return *self.checks, check("backtest", np.nan, ok=False, advice=f"The lists are untested. {found}")
        return self.checks + found.checks

    def summary(self) -> pd.DataFrame:
        """Each feature's learned weight with its 95% interval. With no times, taste is the only one."""
        if not len(self.ranker.weights):
            return pd.DataFrame({"mean": 1.0, "sd": 0.0, "lower": 1.0, "upper": 1.0}, index=["taste"])
        table = pd.DataFrame({"mean": dict(self.ranker.weights), "sd": dict(self.ranker.sds)})
        table = table.assign(lower=table["mean"] - 1.96 * table["sd"], upper=table["mean"] + 1.96 * table["sd"])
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

    def related_json(self, n: int = 10, exclude: Any = ()) -> str:
        """`related()` for a static site: under each article's id, the id and the title of each related one."""
        table, titles, boxes = self.related(None, n, exclude), self.log.items["title"].tolist(), defaultdict(list)
        for item, other in zip(table["item"].astype(str).tolist(), table["related"].astype(str).tolist(), strict=True):
            boxes[item].append({"item": other, "title": titles[self._place_of[other]]})
        return json.dumps(boxes, ensure_ascii=False).replace("<", "\\u003c")  # Safe inside a <script> too.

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

    def _advice(self) -> str:
        found = self._usual_backtest
        if isinstance(found, str):
            return "Collect more reads before you rely on these lists."
        if found.checks[0].verdict != "pass":
            return f"Keep to the simple method ({found.rival}) for now, and run this again when the log has grown."
        return (
            f"Try these lists on the site against that method; only a live test shows whether they add reads. They "
            f"draw on {found.scores.loc[OURS, 'coverage']:.0%} of the articles."
        )
