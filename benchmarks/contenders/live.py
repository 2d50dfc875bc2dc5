"""Rank each sampled first read at its own moment, with counts as of the last refresh.

The baselines are written out here, apart from kikime's own.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from contenders import Job

type Lists = Callable[[pd.DataFrame, pd.Timestamp, pd.DataFrame], Iterator[list[int]]]


def first_reads(views: pd.DataFrame, edges: pd.DatetimeIndex, sampled: int) -> pd.DataFrame:
    """With what each followed. Up to `sampled` of those between each two `edges` have their `refresh`."""
    reads = views.sort_values("time", kind="stable").drop_duplicates(["user", "item"]).reset_index(drop=True)
    by_user = reads.astype({"item": "Int64"}).groupby("user")
    reads = reads.assign(last=by_user.item.shift(), last_time=by_user.time.shift(), place=by_user.cumcount())
    refresh = pd.cut(reads.time, edges, labels=edges[:-1]).dropna().astype(edges.dtype)
    chosen = [each.sample(min(sampled, len(each)), random_state=0) for _, each in refresh.groupby(refresh)]
    return reads.assign(refresh=pd.concat(chosen), in_visit=reads.time - reads.last_time <= pd.Timedelta("30min"))


def _replay(folder: Path, lists: Lists) -> Job:
    """`lists` takes the reads so far, the time, and some coming reads with their `history`."""
    reads = pd.read_parquet(folder / "data")
    by_user, asked = reads.groupby("user").item.agg(list), reads.dropna(subset="refresh")
    asked = asked.assign(history=[by_user[read.user][: read.place] for read in asked.itertuples()])

    def job() -> dict[str, Any]:
        gains = []
        for at, coming in asked.groupby("refresh"):
            past = reads.iloc[: reads.time.searchsorted(at, side="right")]
            for read, ranked in zip(coming.itertuples(), lists(past, at, coming), strict=True):
                listed = [each for each in dict.fromkeys(ranked) if each not in read.history][:10]
                gains.append(1 / np.log2(2 + listed.index(read.item)) if read.item in listed else 0.0)
        return {"estimates": gains}

    return job


def kikime_live(folder: Path, refit: str) -> Job:
    from kikime import recommender

    recommender.fit(recommender.simulate(reads=2000)).recommend(history=[1])
    shelf, fitted_at, known = None, None, 0

    def lists(past: pd.DataFrame, at: pd.Timestamp, coming: pd.DataFrame) -> Iterator[list[int]]:
        nonlocal shelf, fitted_at, known
        views = past[["user", "item", "time"]]
        if shelf is None or at - fitted_at >= pd.Timedelta(refit):
            shelf, fitted_at = recommender.fit(views), at
        elif len(views) > known:
            shelf = shelf.update(views.iloc[known:])
        known = len(views)
        for read in coming.itertuples():
            is_known = not read.in_visit and read.last_time <= at
            asked = {"users": read.user} if is_known else {"history": read.history, "in_visit": read.in_visit}
            yield shelf.recommend(at=at, **asked).item.tolist()

    return _replay(folder, lists)


def counts(folder: Path, trend: str, read_next: str | None = None) -> Job:
    """What is trending at one half-life; and before it, inside a visit, what was read next, at another."""

    def lists(past: pd.DataFrame, at: pd.Timestamp, coming: pd.DataFrame) -> Iterator[list[int]]:
        def strongest(rows: pd.DataFrame, by: list[str], half_life: str) -> pd.Index:
            faded = np.exp2((rows.time - at) / pd.Timedelta(half_life))
            return faded.groupby([rows[name] for name in by]).sum().sort_values(ascending=False).index

        recent, following = past[past.time > at - pd.Timedelta("10D")], defaultdict(list)
        if read_next:
            steps = recent[recent.in_visit & recent["last"].isin(coming["last"])]
            for last, item in strongest(steps, ["last", "item"], read_next):
                following[last].append(item)
        trending = strongest(recent, ["item"], trend)[:150].tolist()
        return (following[read.last] + trending if read.in_visit else trending for read in coming.itertuples())

    return _replay(folder, lists)
