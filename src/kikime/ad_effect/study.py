"""The entry point."""

from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

import numpy as np

from kikime.ad_effect.data.prepare import prepare
from kikime.ad_effect.data.series import Series
from kikime.ad_effect.inference.ambiguity import ambiguities
from kikime.ad_effect.inference.criticism import criticise
from kikime.ad_effect.inference.effects import measure
from kikime.ad_effect.inference.posterior import infer, suits_stan
from kikime.ad_effect.model.components.campaign import SHAPES
from kikime.ad_effect.model.components.cycles import choose_cycles
from kikime.ad_effect.model.design import Model, Spec, build, looks_unfinished
from kikime.ad_effect.results.lift import AdEffect
from kikime.ad_effect.results.planning import PlannedTest, rehearse
from kikime.ad_effect.results.wording import peaks_caveat
from kikime.core.compiled import one_blas_thread
from kikime.core.errors import (
    InputError,
    as_list,
    naming_options,
    require_at_most,
    require_choice,
    require_seed,
    require_whole,
)
from kikime.core.reading import Data, Read
from kikime.core.stan.methods import by_method, require_sampling
from kikime.core.text import count, listed

_TEST_LENGTHS = {"day": [14, 28], "week": [4, 8]}


@naming_options
def fit(
    data: Data,
    *,
    date: str | None = "date",
    sales: str = "sales",
    campaigns: str | Iterable[str] | Mapping[str, Any] = "ad",
    channels: str | Iterable[str] = "auto",
    experiments: Any = (),
    region: str | None = None,
    treated: Any = None,
    controls: str | Iterable[str] = (),
    seasonality: Any = "auto",
    holidays: str | None = None,
    events: Any = (),
    shape: str = "flexible",
    carryover: bool = True,
    log: bool = False,
    aggregate: str | None = None,
    rate: bool | None = None,
    timezone: str | None = None,
    until: Any = None,
    method: str = "auto",
    draws: int | None = None,
    seed: int = 0,
    read: Read = None,
) -> AdEffect:
    """Estimate what campaigns added to sales.

    Args:
        data: A file or a DataFrame, with a row for each day, week or month.
        date: The column of dates. With None, rows are taken in order.
        sales: The column to explain.
        campaigns: Columns of 0/1 or spend, or dates by name, as in `{"tv": "2026-03-01..2026-03-31"}`.
        channels: Which campaigns have diminishing returns. "auto" takes the columns of spend that varies.
        experiments: Measured lifts, each like `{"channel": "tv", "dates": "2026-03", "lift": 52_000, "sd": 9_000}`.
        region: The column of regions, if there is a row for each region and date.
        treated: The regions that had the campaign. They are added up, and the others become controls.
        controls: Columns that move with sales and that the campaigns did not touch. Text is a category.
        seasonality: "auto", None, or any of "weekly", "yearly" and a cycle's length in periods.
        holidays: A country code, such as "JP", whose public holidays to adjust for.
        events: Dates or ranges to adjust for, such as a store-wide sale.
        shape: How the effect may move: "flexible", "random_walk" or "constant".
        carryover: Whether to estimate an after-effect and count it in the lift.
        log: Whether effects multiply sales rather than add to them.
        aggregate: "sum" adds up rows that share a date.
        rate: Whether the column is a rate or an average, whose lift is a mean change. By default its name says.
        timezone: The shop's zone, such as "Asia/Tokyo", for dates that are written as UTC times.
        until: The last day that the sales cover, if the last week or month is unfinished.
        method: "stan", "fast", or "auto" for the fast method, and then Stan if that fails its checks.
        draws: How many posterior draws to start with.
        seed: The same seed gives the same numbers.
        read: `encoding`, `sheet`, `decimal` or `date_format`, for a file that is ambiguous.
    """
    require_sampling(method, draws, seed)
    require_choice("shape", shape, SHAPES)
    require_choice("carryover", carryover, [True, False])
    require_choice("log", log, [True, False])
    if not as_list(campaigns):
        raise InputError(
            "Name a campaign: a column of 0/1 or spend, or dates such as {'tv': '2026-03-01..2026-03-31'}."
        )
    series, future, notes, caveats, parameters = prepare(
        data,
        date=date,
        sales=sales,
        campaigns=campaigns,
        channels=channels,
        experiments=experiments,
        region=region,
        treated=treated,
        controls=controls,
        holidays=holidays,
        events=events,
        log=log,
        aggregate=aggregate,
        rate=rate,
        timezone=timezone,
        until=until,
        read=read,
    )
    spec = Spec(shape, bool(carryover), bool(log), choose_cycles(series.timeline, seasonality))
    with one_blas_thread():
        if until is None and looks_unfinished(series, spec):
            shorter, caveat = series.without_unfinished()
            series, future = shorter, future.starting_at(shorter.known, series)
            caveats.append(caveat)
        model = build(series, spec)
        run = partial(infer, model, draws=draws, seed=seed)
        posterior, method, how = by_method(method, run, small_enough=suits_stan(model))
        measured = measure(series, model, posterior, log=spec.log, seed=seed)
        criticism = criticise(series, model, posterior) + ambiguities(series, model, posterior)
    return AdEffect(
        series=series,
        future=future,
        spec=spec,
        posterior=measured.draws,
        by_period=measured.periods,
        breakdown=measured.breakdown,
        caveats=(*peaks_caveat(measured.peaks, measured.draws["lift"], series), *caveats),
        judged_by_placebo=True,
        method=method,
        seed=seed,
        checks=posterior.checks + criticism,
        notes=(*notes, *_unusual(series, model), _adjusted_for(series, spec), how),
        simulated=bool(series.truth),
        truth=_truth(series, spec, parameters),
    )


@naming_options
def plan_test(
    data: Data,
    *,
    region: str | None = None,
    treated: Any = None,
    lengths: int | Iterable[int] | None = None,
    date: str | None = "date",
    sales: str = "sales",
    controls: str | Iterable[str] = (),
    seasonality: Any = "auto",
    holidays: str | None = None,
    events: Any = (),
    log: bool = False,
    aggregate: str | None = None,
    rate: bool | None = None,
    timezone: str | None = None,
    until: Any = None,
    seed: int = 0,
    read: Read = None,
) -> PlannedTest:
    """Find the smallest lift that a test could show, from sales in which no campaign ran.

    Args:
        data: A file or a DataFrame, with a row for each period, or for each region and period.
        region: The column of regions, if there is one.
        treated: The regions that you mean to treat. By default it looks for the best ones.
        lengths: The tests' lengths in periods. By default 14 and 28 days, 4 and 8 weeks, or 2 and 4 longer periods.

    The others are as for `fit`.
    """
    require_seed(seed)
    require_choice("log", log, [True, False])
    series, _, notes, _, _ = prepare(
        data,
        date=date,
        sales=sales,
        region=region,
        treated=treated,
        controls=controls,
        holidays=holidays,
        events=events,
        log=log,
        aggregate=aggregate,
        rate=rate,
        timezone=timezone,
        until=until,
        read=read,
    )
    timeline = series.timeline
    lengths = as_list(lengths) or _TEST_LENGTHS.get(timeline.unit, [2, 4])
    require_at_most(len(lengths), 6, "lengths", "Keep the likely ones.")
    for length in lengths:
        require_whole("A length", length, 1, len(timeline))
    spec = Spec("flexible", True, bool(log), choose_cycles(timeline, seasonality))
    with one_blas_thread():
        if until is None and looks_unfinished(series, spec):
            series, caveat = series.without_unfinished()
            notes.append(caveat)
        options, best, check = rehearse(series, spec, sorted(set(lengths)), seed)
    where = f", in {count(len(series.regions), 'region')}" * bool(series.regions)
    return PlannedTest(
        options=options,
        treated=best,
        sales_name=series.sales_name,
        unit=timeline.unit,
        extent=f"{timeline.extent}{where}.",
        seed=seed,
        checks=(check,),
        notes=tuple(notes),
        simulated=bool(series.truth),
        truth={},
    )


def _unusual(series: Series, model: Model) -> list[str]:
    fates = [(model.set_aside, "Set aside"), (model.peaks, "Counted as lift in full")]
    unit = f"unusual {series.timeline.unit}"
    return [f"{fate}: {count(int(odd.sum()), unit)} ({series.timeline.some(odd)})." for odd, fate in fates if odd.any()]


def _adjusted_for(series: Series, spec: Spec) -> str:
    cycles = [f"a {cycle} cycle" if cycle.isalpha() else f"a cycle of {cycle} periods" for cycle in spec.cycles]
    controls = [*series.controls] if len(series.controls) <= 12 else [count(len(series.controls), "control")]
    controls += [count(len(series.untreated), "untreated region")] * bool(series.untreated)
    return f"Adjusted for {listed(['a wandering level', 'a steady drift', *cycles, *series.calendar, *controls])}."


def _truth(series: Series, spec: Spec, scales: Mapping[str, float]) -> dict[str, float]:
    if not series.truth or series.is_rate:
        return {}
    lift = float(np.nansum(series.truth["effect"]))
    each = {f"lift[{name}]": lift for name in series.exposure if len(series.exposure) == 1}
    return {"lift": lift, **each, **({} if spec.log else scales)}
