"""The two entry points."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from scipy import special

from kikime.core import values
from kikime.core.checks import check, try_harder_once
from kikime.core.compiled import one_blas_thread
from kikime.core.errors import InputError, as_list, require_at_most, require_seed, require_whole
from kikime.core.tables import Data, Read, Table, for_side_table, read_table
from kikime.core.text import count
from kikime.core.times import times
from kikime.recommender import criticism, fields, gibbs
from kikime.recommender.ids import ids
from kikime.recommender.log import MOST_VIEWS, PUBLISHED, TAGS, TITLE, first_views, in_days, read_log
from kikime.recommender.ranker import train
from kikime.recommender.ratings import Ratings, Target, shape_of
from kikime.recommender.shelf import Shelf


def fit(
    data: Data,
    *,
    user: str = "user",
    item: str = "item",
    time: str | None = "time",
    items: Data | None = None,
    seed: int = 0,
    read: Read = None,
) -> Shelf:
    """Learn what to show each reader from a log of who read what and when.

    Args:
        data: A file or a DataFrame, with a row for each view.
        user: The column of readers' ids.
        item: The column of articles' ids.
        time: The column of times. With None, articles are ranked on taste alone.
        items: A table of articles, with any of `title`, `published` and `tags`.
        seed: The same seed gives the same numbers.
        read: `encoding`, `sheet`, `decimal` or `date_format`, for a file that is ambiguous.
    """
    require_seed(seed)
    table = read_table(data, read, expected=[user, item, time])
    catalogue = (
        None if items is None else read_table(items, for_side_table(read), expected=[item, *TITLE, *PUBLISHED, *TAGS])
    )
    log, notes = read_log(table, catalogue, user=user, item=item, time=time)
    ranker = train(log, seed)
    advice = "The freshness weights did not settle. Check the times, or rank on taste alone with time=None."
    checks = (check("settled", ranker.settled, ok=ranker.settled, advice=advice, fatal=True),)
    simulated = table.find("true_affinity") is not None
    return Shelf(log=log, ranker=ranker, seed=seed, checks=checks, notes=tuple(notes), simulated=simulated, truth={})


def fit_ratings(
    data: Data,
    *,
    user: str = "user",
    item: str = "item",
    rating: str | None = None,
    time: str | None = None,
    context: str | Iterable[str] = (),
    rank: int = 10,
    order: int = 2,
    sweeps: int = 200,
    seed: int = 0,
    read: Read = None,
) -> Ratings:
    """Predict a rating, a click or a number of views with a Bayesian factorization machine.

    Args:
        data: A file or a DataFrame, with a row for each rating or view.
        user: The column of readers' ids.
        item: The column of articles' ids.
        rating: The column to predict; 0/1 gives click probabilities. With None, each pair's views, capped at 5.
        time: A column of times, whose day becomes a field. A pair of several views takes its first one's.
        context: Further columns: categories, numbers, or tags such as "Action|Comedy".
        rank: The length of each level's factors.
        order: 1 is linear, 2 adds pairs of fields, and 3 adds triples.
        sweeps: Gibbs sweeps, shared between two chains.
        seed: The same seed gives the same numbers, on any number of threads.
        read: `encoding`, `sheet`, `decimal` or `date_format`, for a file that is ambiguous.
    """
    require_whole("rank", rank, 1, 128)
    require_whole("order", order, 1, 3)
    require_whole("sweeps", sweeps, 4, 100_000)
    require_seed(seed)
    context = as_list(context)
    require_at_most(len(context), 50, "context columns", "Keep the main ones.")

    table = read_table(data, read, expected=[user, item, rating, time, *context])
    kinds = [(table.column(user), "id"), (table.column(item), "id"), *([(table.column(time), "day")] if time else [])]
    kinds += [(column, fields.context_kind(table, column)) for column in map(table.column, context)]
    if (repeated := pd.Index([*(column for column, _ in kinds), rating and table.column(rating)])).has_duplicates:
        raise InputError(f"Column {repeated[repeated.duplicated()][0]!r} is given twice. Each column has one role.")
    table, observed, notes = _observations(table, user, item, rating, time)
    target = _target(observed, table.column(rating) if rating else "views")
    described = tuple(fields.describe(table, column, kind) for column, kind in kinds)
    design, _ = fields.encode(table, described)
    if order == 3 and np.diff(design.indptr).max() < 3:
        raise InputError("order=3 needs rows with three features, and these have two. Add time= or context=.")
    scaled = (observed - target.centre) / target.scale

    def attempt(harder: bool) -> Ratings:
        length, shape = sweeps * (5 if harder else 1), shape_of(rank, order)
        drawn = gibbs.sample(
            design, fields.edges(described), scaled, binary=target.binary, shape=shape, sweeps=length, seed=seed
        )
        link = special.ndtr if target.binary else np.asarray
        fitted = target.centre + target.scale * link(drawn.watched_predictions).mean(axis=(0, 1))
        return Ratings(
            target=target,
            fields=described,
            rank=rank,
            order=order,
            rows=len(table),
            parameters=drawn.parameters,
            intercept=drawn.intercept,
            noise_sd=drawn.noise_sd,
            examples=pd.DataFrame({"actual": observed[drawn.watched], "predicted": fitted}),
            checks=(criticism.agreement(drawn), criticism.calibration(drawn, scaled, target.binary)),
            notes=(*notes, f"Kept {len(drawn.intercept)} draws from {length:,} sweeps."),
        )

    with one_blas_thread():
        return try_harder_once(attempt)


def _observations(
    table: Table, user: str, item: str, rating: str | None, time: str | None
) -> tuple[Table, np.ndarray, list[str]]:
    """The rows to fit and their targets: every row's rating, or each pair's first row and its views."""
    if rating is not None:
        mend = "every row needs a target. Fill it in or delete the row."
        return table, values.filled_numbers(table, table.column(rating), mend), [*table.notes]
    day = in_days(times(table, table.column(time)).utc()) if time else None
    first, views = first_views(ids(table, table.column(user)).codes, ids(table, table.column(item)).codes, day)
    note = (
        f"The target is the views of each of {count(len(first), 'pair')} of reader and article, capped at {MOST_VIEWS}."
    )
    return table.take(first), views.astype(float), [*table.notes, note]


def _target(observed: np.ndarray, name: str) -> Target:
    if set(pd.unique(observed)) == {0, 1}:
        return Target(name, True, 0.0, 1.0, 0.0, 1.0)
    return Target(name, False, observed.mean(), observed.std() or 1.0, observed.min(), observed.max())
