"""Ratings, and one list for each reader."""

from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from contenders import Job, cpu


def kikime_ratings(folder: Path, side: bool, sweeps: int) -> Job:
    from kikime import recommender

    rows = pd.read_parquet(folder / "data")
    train, test = rows[~rows.test], rows[rows.test]
    options = {"rating": "rating", **({"time": "time", "context": "genres"} if side else {})}
    recommender.fit_ratings(train.head(500), sweeps=4, **options).predict(train.head(5))

    def job() -> dict[str, Any]:
        model = recommender.fit_ratings(train, sweeps=sweeps, **options)
        assert model.notes[-1].endswith(f"from {sweeps} sweeps.")
        return {"stopped": cpu(), "estimates": model.predict(test).tolist()}

    return job


def myfm_ratings(folder: Path, side: bool, sweeps: int, relations: bool) -> Job:
    import myfm
    from scipy import sparse

    rows = pd.read_parquet(folder / "data")
    columns = [rows.user, rows.item, *([rows.time // 86_400] if side else [])]
    blocks = [sparse.csr_matrix((np.ones(len(rows)), (np.arange(len(rows)), pd.factorize(c)[0]))) for c in columns]
    if side:
        genres = rows.genres.str.get_dummies("|").to_numpy()
        blocks.append(sparse.csr_matrix(genres / genres.sum(axis=1, keepdims=True)))
    # As a relation, what belongs to an article is stored once for it, and not in each of its rows.
    of_item = [blocks.pop(1), *([blocks.pop()] if side else [])] if relations else []
    item, test = pd.factorize(rows.item)[0], rows.test.to_numpy()
    design, groups = sparse.hstack(blocks).tocsr(), [block.shape[1] for block in blocks + of_item]

    def part(own: np.ndarray) -> dict[str, Any]:
        firsts = np.unique(item, return_index=True)[1]
        related = [myfm.RelationBlock(item[own], sparse.hstack(of_item).tocsr()[firsts])] if relations else []
        return {"X": design[own], "X_rel": related}

    train, target = part(~test), rows.rating[~test].to_numpy()

    def job() -> dict[str, Any]:
        model = myfm.MyFMRegressor(rank=10).fit(**train, y=target, n_iter=sweeps, group_shapes=groups)
        return {"stopped": cpu(), "estimates": model.predict(**part(test)).tolist()}

    return job


def kikime_lists(folder: Path, time: str | None) -> Job:
    from kikime import recommender

    rows = pd.read_parquet(folder / "data")
    train = rows[~rows.test]
    recommender.fit(train.sample(5000, random_state=0), time=time).recommend()

    def job() -> dict[str, Any]:
        lists = recommender.fit(train, time=time).recommend()
        return {"stopped": cpu(), "estimates": lists[["user", "item", "rank"]].to_numpy().tolist()}

    return job


def implicit_lists(folder: Path, **tuned: float) -> Job:
    from implicit.cpu.als import AlternatingLeastSquares
    from scipy import sparse

    pairs = pd.read_parquet(folder / "data").query("not test").drop_duplicates(["user", "item"])
    (user, users), (item, items) = pd.factorize(pairs.user), pd.factorize(pairs.item)
    reads = sparse.csr_matrix((np.ones(len(pairs), np.float32), (user, item)))
    model = AlternatingLeastSquares(**tuned, num_threads=1, random_state=0)

    def job() -> dict[str, Any]:
        model.fit(reads, show_progress=False)
        best, stopped = model.recommend(np.arange(len(users)), reads, N=10)[0], cpu()
        lists = [np.repeat(users, 10), items[best.ravel()], np.tile(np.arange(1, 11), len(users))]
        return {"stopped": stopped, "estimates": np.column_stack(lists).tolist()}

    return job


def naive_ratings(folder: Path) -> Job:
    """Each article's mean rating."""
    rows = pd.read_parquet(folder / "data")
    train, test = rows[~rows.test], rows[rows.test]
    return lambda: {
        "estimates": test.item.map(train.groupby("item").rating.mean()).fillna(train.rating.mean()).tolist()
    }


def naive_lists(folder: Path) -> Job:
    """The most read articles that a reader has not read."""
    train = pd.read_parquet(folder / "data").query("not test")

    def job() -> dict[str, Any]:
        popular, lists = train.item.value_counts().index.tolist(), []
        for user, read in train.groupby("user").item.agg(set).items():
            unread = islice((item for item in popular if item not in read), 10)
            lists += [[user, item, rank] for rank, item in enumerate(unread, start=1)]
        return {"estimates": lists}

    return job
