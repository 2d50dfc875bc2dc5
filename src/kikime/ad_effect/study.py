"""The entry point."""

from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

import numpy as np

from kikime.ad_effect.data.prepare import Series, prepare
from kikime.ad_effect.inference.criticism import criticise
from kikime.ad_effect.inference.posterior import infer
from kikime.ad_effect.model.cycles import choose_cycles
from kikime.ad_effect.model.design import SHAPES, Spec, build
from kikime.ad_effect.results.lift import AdEffect
from kikime.core.errors import require_choice
from kikime.core.reading import Data, Read
from kikime.core.stan.methods import by_method, require_sampling
from kikime.core.text import listed

_STAN_WORK = 4_000  # Stan takes up to a minute at this `Model.work`.


def fit(
    data: Data,
    *,
    date: str | None = "date",
    sales: str = "sales",
    campaigns: str | Iterable[str] | Mapping[str, Any] = "ad",
    controls: str | Iterable[str] = (),
    seasonality: Any = "auto",
    holidays: str | None = None,
    events: Any = (),
    shape: str = "flexible",
    carryover: bool = True,
    log: bool = False,
    aggregate: str | None = None,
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
        controls: Columns that move with sales and that the campaigns did not touch.
        seasonality: "auto", None, or any of "weekly", "yearly" and a cycle's length in periods.
        holidays: A country code, such as "JP", whose public holidays to adjust for.
        events: Dates or ranges to adjust for, such as a store-wide sale.
        shape: How the effect may move: "flexible", "random_walk" or "constant".
        carryover: Whether to estimate an after-effect and count it in the lift.
        log: Whether effects multiply sales rather than add to them.
        aggregate: "sum" adds up rows that share a date.
        method: "stan", "fast", or "auto" for Stan where it can run and the job is small.
        draws: How many posterior draws to start with.
        seed: The same seed gives the same numbers.
        read: `encoding`, `sheet`, `decimal` or `date_format`, for a file that is ambiguous.
    """
    require_sampling(method, draws, seed)
    require_choice("shape", shape, SHAPES)
    require_choice("carryover", carryover, [True, False])
    require_choice("log", log, [True, False])
    series, notes, parameters = prepare(
        data,
        date=date,
        sales=sales,
        campaigns=campaigns,
        controls=controls,
        holidays=holidays,
        events=events,
        log=log,
        aggregate=aggregate,
        read=read,
    )
    spec = Spec(shape, bool(carryover), bool(log), choose_cycles(series.timeline, seasonality))
    model = build(series, spec)
    run = partial(infer, series, spec, model, draws=draws, seed=seed)
    posterior, method, how = by_method(method, run, small_enough=model.work <= _STAN_WORK)
    return AdEffect(
        series=series,
        spec=spec,
        posterior=posterior.draws,
        by_period=posterior.periods,
        method=method,
        seed=seed,
        checks=posterior.checks + criticise(series, model, posterior),
        notes=(*notes, _adjusted_for(series, spec), how),
        simulated=bool(series.truth),
        truth=_truth(series, spec, parameters),
    )


def _adjusted_for(series: Series, spec: Spec) -> str:
    cycles = [f"a {cycle} cycle" if cycle.isalpha() else f"a cycle of {cycle} periods" for cycle in spec.cycles]
    return (
        f"Adjusted for {listed(['a wandering level', 'a steady drift', *cycles, *series.calendar, *series.controls])}."
    )


def _truth(series: Series, spec: Spec, scales: Mapping[str, float]) -> dict[str, float]:
    if not series.truth:
        return {}
    lift = float(np.nansum(series.truth["effect"]))
    each = {f"lift[{name}]": lift for name in series.exposure if len(series.exposure) == 1}
    return {"lift": lift, **each, **({} if spec.log else scales)}
