"""The entry points."""

from collections.abc import Iterable
from functools import partial
from typing import Any

from kikime.bounce_rate.data.derived import Clock
from kikime.bounce_rate.data.periods import prepare_change
from kikime.bounce_rate.data.prepare import prepare
from kikime.bounce_rate.inference.criticism import criticise
from kikime.bounce_rate.inference.posterior import fit_fast, sample
from kikime.bounce_rate.inference.structure import with_deviations
from kikime.bounce_rate.results.change import Change, measure_change
from kikime.bounce_rate.results.drivers import BounceRate
from kikime.core.compiled import one_blas_thread
from kikime.core.errors import naming_options
from kikime.core.reading import Data, Read
from kikime.core.stan.methods import by_method, require_sampling

type Names = str | Iterable[str] | None


@naming_options
def fit(
    data: Data,
    *,
    outcome: str | None = None,
    trials: str | None = None,
    groups: Names = None,
    covariates: Names = None,
    categorical: Names = None,
    outcome_kind: str | None = None,
    pages: Data | None = None,
    time: str | None = None,
    timezone: str | None = None,
    holidays: str | None = None,
    method: str = "auto",
    draws: int | None = None,
    seed: int = 0,
    read: Read = None,
) -> BounceRate:
    """Estimate what drives a bounce, or any other event. Columns given as None are found by name.

    Args:
        data: A file or a DataFrame, with a row for each session or with counts; or raw GA4 events.
        outcome: The column that holds the event: yes or no, a count, or a rate.
        trials: The column of sessions or impressions, where rows hold counts.
        groups: Up to four columns with many levels, and an interaction such as "page:referrer". By default the page
            and the referrer, and their interaction if the data shows one.
        covariates: Numeric, yes/no or categorical columns, or the derived "holiday", "daytime", "desktop" and
            "returning".
        categorical: Covariates to take as categories although they hold numbers.
        outcome_kind: "bounces", "bounce_rate", "successes" or "success_rate", if the outcome's name does not say.
        pages: A table with a row for each page, whose columns become covariates.
        time: The column to derive holiday and daytime from.
        timezone: The site's zone, such as "Asia/Tokyo", for UTC and Unix times.
        holidays: A country code, such as "JP", whose public holidays count as holidays beside weekends.
        method: "stan", "fast", or "auto" for the fast method, and then Stan if that fails its checks.
        draws: How many posterior draws to start with.
        seed: The same seed gives the same numbers.
        read: `encoding`, `sheet`, `decimal` or `date_format`, for a file that is ambiguous.
    """
    require_sampling(method, draws, seed)
    with one_blas_thread():
        prepared = prepare(
            data,
            outcome=outcome,
            trials=trials,
            outcome_kind=outcome_kind,
            groups=groups,
            covariates=covariates,
            categorical=categorical,
            pages=pages,
            clock=Clock(time, timezone, holidays),
            read=read,
        )
        prepared, fitted, additive = with_deviations(prepared, may_pair=groups is None)
        run = partial(sample, fitted, draws=draws, seed=seed)
        posterior, method, how = by_method(method, run, small_enough=fitted.suits_stan)
        criticism = criticise(prepared, fitted.cells, fitted.residuals, posterior.draws)
    return BounceRate(
        event=prepared.counts.event,
        cells=fitted.cells,
        recipe=prepared.recipe,
        groups=prepared.group_columns,
        posterior=posterior.draws,
        daily=prepared.over_time,
        method=method,
        seed=seed,
        checks=(*posterior.checks, *prepared.checks, *additive, *criticism),
        notes=(
            *prepared.notes,
            *[f"The covariates are {', '.join(fitted.cells.columns)}."] * bool(fitted.cells.columns),
            how,
        ),
        simulated=prepared.truth is not None,
        truth=prepared.truth or {},
    )


@naming_options
def change(
    data: Data,
    after: Any = None,
    on: Any = None,
    changed: Any = None,
    *,
    outcome: str | None = None,
    trials: str | None = None,
    groups: Names = None,
    outcome_kind: str | None = None,
    time: str | None = None,
    timezone: str | None = None,
    method: str = "auto",
    draws: int | None = None,
    seed: int = 0,
    read: Read = None,
) -> Change:
    """Did a change work? Compare the changed pages' move with the others', or else explain the whole site's.

    Args:
        data: The export from before; or one that has both periods, as two date ranges or by date.
        after: The export from after; or, of two date ranges, the later one's name.
        on: The date of the change, for a dated file. It is the first day of after.
        changed: Pages, patterns such as "/blog/*", or a file that lists them.
        groups: The column of pages, and perhaps that of referrers. By default they are found by name.

    The others are as for `fit`.
    """
    require_sampling(method, draws, seed)
    with one_blas_thread():
        options = {"outcome": outcome, "trials": trials, "outcome_kind": outcome_kind}
        prepared, periods = prepare_change(data, after, on, changed, groups, options, Clock(time, timezone, None), read)
        fitted = fit_fast(prepared.cells)
        run = partial(sample, fitted, draws=draws, seed=seed)
        posterior, method, how = by_method(method, run, small_enough=fitted.suits_stan)
        samples, pages = measure_change(fitted.cells, posterior.draws, harmful=prepared.counts.event.harmful)
    return Change(
        event=prepared.counts.event,
        posterior=samples,
        by_page=pages,
        daily=prepared.over_time,
        periods=periods,
        method=method,
        seed=seed,
        checks=(*posterior.checks, *prepared.checks),
        notes=(*prepared.notes, how),
        simulated=prepared.truth is not None,
        truth=prepared.truth or {},
    )
