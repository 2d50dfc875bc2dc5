"""Rank each first read at its own moment, through `update` and `recommend`, beside trending and read-next counts.

Usage: python benchmarks/live_replay.py LOG START END REFRESH [reads for each refresh] [refit]
as in `views.csv 2017-10-02T14:36 2017-10-03T02:36 10min 70`. Times are UTC. With `refit`, such as 1D, it also refits.
"""

import sys
from collections import defaultdict
from itertools import pairwise

import numpy as np
import pandas as pd

from kikime import recommender

HALF_LIVES = ["10min", "1h", "6h", "1D"]
VISIT = pd.Timedelta("30min")


def first_reads(path: str) -> pd.DataFrame:
    views = pd.read_csv(path)
    views["time"] = pd.to_datetime(views.time, unit="ms" if views.time.median() > 1e11 else "s")
    reads = views.sort_values("time", kind="stable").drop_duplicates(["user", "item"]).reset_index(drop=True)
    earlier = reads.groupby("user")[["item", "time"]].shift()
    last = reads.item.astype(object).groupby(reads.user).shift()
    return reads.assign(last=last, in_visit=reads.time - earlier.time <= VISIT, place=reads.groupby("user").cumcount())


def _gain(ranked: list[int], history: list[int], item: int) -> float:
    listed = [each for each in dict.fromkeys(ranked) if each not in history][:10]
    return 1 / np.log2(2 + listed.index(item)) if item in listed else 0.0


def replay(reads: pd.DataFrame, edges: pd.DatetimeIndex, sampled: int, refit: pd.Timedelta) -> pd.DataFrame:
    """NDCG@10 for each sampled read. The baselines are written out here, apart from kikime's own."""
    columns, by_user, rows, fitted_at = ["user", "item", "time"], reads.groupby("user").item.agg(list), [], None
    known_until = edges[0]
    for start, end in pairwise(edges):
        past, coming = reads[reads.time <= start], reads[(reads.time > start) & (reads.time <= end)]
        if coming.empty:
            continue
        if fitted_at is None or start - fitted_at >= refit:
            shelf, fitted_at = recommender.fit(past[columns]), start
        elif len(new := past[past.time > known_until]):
            shelf = shelf.update(new[columns])
        known_until, recent = start, past[past.time > start - pd.Timedelta("10D")]
        faded = {name: np.exp2((recent.time - start) / pd.Timedelta(name)) for name in HALF_LIVES}
        trending = {name: each.groupby(recent.item).sum().nlargest(150).index.tolist() for name, each in faded.items()}
        sample, following = coming.sample(min(sampled, len(coming)), random_state=0), defaultdict(list)
        is_step = recent.in_visit & recent["last"].isin(sample["last"])
        for last, item in (
            faded["6h"][is_step].groupby([recent["last"], recent.item]).sum().sort_values(ascending=False).index
        ):
            following[last].append(item)
        for read in sample.itertuples():
            history = by_user[read.user][: read.place]
            is_known = (
                read.place > 0
                and not read.in_visit
                and reads.time[reads.user == read.user].iloc[read.place - 1] <= start
            )
            asked = {"users": read.user} if is_known else {"history": history, "in_visit": read.in_visit}
            found = {"kikime": shelf.recommend(at=start, **asked).item.tolist()} | {
                f"trending, {name}": each for name, each in trending.items()
            }
            found["read next"] = (
                following[read.last] * read.in_visit + trending["10min" if sampled < len(coming) else "1h"]
            )
            rows.append(
                {"in_visit": read.in_visit} | {name: _gain(each, history, read.item) for name, each in found.items()}
            )
    return pd.DataFrame(rows)


if __name__ == "__main__":
    path, start, end, refresh, *more = sys.argv[1:]
    sampled, refit = int(more[0]) if more else 10**6, pd.Timedelta(more[1] if more[1:] else "9999D")
    found = replay(first_reads(path), pd.date_range(start, end, freq=refresh), sampled, refit)
    table = pd.DataFrame({"all reads": found.mean(), "inside a visit": found[found.in_visit].mean()}).drop("in_visit")
    print(f"{len(found):,} reads", table.round(3).T.to_string(), sep="\n")
