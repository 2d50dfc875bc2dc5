"""The two entry points."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from kikime.core.checks import check, try_harder_once
from kikime.core.compiled import one_blas_thread
from kikime.core.errors import InputError, Option, as_list, naming_options, require_choice, require_seed, require_whole
from kikime.core.reading import Data, Read
from kikime.recommender.data.fields import edges
from kikime.recommender.data.targets import read_observations
from kikime.recommender.data.views import read_log
from kikime.recommender.ranking.index import Index
from kikime.recommender.ranking.ranker import train
from kikime.recommender.ratings import criticism, gibbs, network
from kikime.recommender.ratings.machine import ranks_of
from kikime.recommender.results.ratings import Ratings
from kikime.recommender.results.shelf import Shelf

_RANKS = {"fm": 10, "network": 32}


@naming_options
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
        data: A file, a folder, a glob, a list of files or a DataFrame, with a row for each view; or GA4's raw events.
        user: The column of readers' ids.
        item: The column of articles' ids.
        time: The column of times. With None, articles are ranked on taste alone.
        items: A table of articles, with any of `title`, `published` and `tags`.
        seed: The same seed gives the same numbers.
        read: `encoding`, `sheet`, `decimal` or `date_format`, for a file that is ambiguous.
    """
    require_seed(seed)
    log, notes, simulated = read_log(data, read, user=user, item=item, time=time, items=items)
    ranker = train(index := Index(log), seed)
    advice = "The features' weights did not settle. Check the times, or set time to none to rank on taste alone."
    checks = (check("settled", ranker.settled, ok=ranker.settled, advice=advice, fatal=True),)
    shelf = Shelf(log=log, ranker=ranker, seed=seed, checks=checks, notes=tuple(notes), simulated=simulated, truth={})
    return shelf.indexed(index)


@naming_options
def fit_ratings(
    data: Data,
    *,
    user: str = "user",
    item: str = "item",
    rating: str | None = None,
    time: str | None = None,
    context: str | Iterable[str] = (),
    model: str = "fm",
    rank: int | None = None,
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
        model: "fm", or "network" for a neural factorization machine, which needs the `network` extra.
        rank: The length of each level's factors: 10 by default, and 32 for a network.
        order: 1 is linear, 2 adds pairs of fields, and 3 adds triples.
        sweeps: Gibbs sweeps, or a network's most epochs, shared between two chains.
        seed: The same seed gives the same numbers, on any number of threads.
        read: `encoding`, `sheet`, `decimal` or `date_format`, for a file that is ambiguous.
    """
    require_choice("model", model, _RANKS)
    require_whole("rank", factors := _RANKS[model] if rank is None else rank, 1, 128)
    require_whole("order", order, *((1, 3) if model == "fm" else (2, 2)))
    require_whole("sweeps", sweeps, 4, 100_000)
    require_seed(seed)
    rows = read_observations(data, read, user=user, item=item, rating=rating, time=time, context=as_list(context))
    design, target, observed = rows.design, rows.target, rows.observed
    if order == 3 and np.diff(design.indptr).max() < 3:
        raise InputError(
            Option("order", 3),
            " needs rows with three features, and these have two. Add ",
            Option("time"),
            " or ",
            Option("context"),
            ".",
        )
    scaled = (observed - target.centre) / target.scale

    def attempt(harder: bool) -> Ratings:
        length, common = sweeps * (5 if harder else 1), (design, edges(rows.fields), scaled)
        if model == "network":
            drawn = network.sample(*common, binary=target.binary, rank=factors, sweeps=length, seed=seed)
        else:
            drawn = gibbs.sample(
                *common, binary=target.binary, ranks=ranks_of(factors, order), sweeps=length, seed=seed
            )
        fitted = target.centre + target.scale * gibbs.expected(drawn.monitored_predictions, target.binary).mean(
            axis=(0, 1)
        )
        return Ratings(
            target=target,
            fields=rows.fields,
            rank=factors,
            order=order,
            rows=len(observed),
            parameters=drawn.parameters,
            intercept=drawn.intercept,
            noise_sd=drawn.noise_sd,
            examples=pd.DataFrame({"actual": observed[drawn.monitored], "predicted": fitted}),
            layers=drawn.layers,
            checks=(criticism.agreement(drawn), criticism.calibration(drawn, scaled, target.binary)),
            notes=(
                *rows.notes,
                f"Kept {len(drawn.intercept)} draws from {f'{length:,} sweeps' if model == 'fm' else 'late epochs'}.",
            ),
        )

    with one_blas_thread():
        return try_harder_once(attempt)
