"""Comparisons for the notebook, with sentences computed from them."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import pandas as pd

from kikime.ad_effect.results.allocation import Allocation
from kikime.ad_effect.results.lift import AdEffect
from kikime.ad_effect.results.payback import Cost, spend, verdict
from kikime.ad_effect.study import fit
from kikime.core.errors import InputError
from kikime.core.text import amount, count, listed

_MOST_PARTS = 30


def decision(
    lift: AdEffect, cost: Cost | None, margin: float | None, budget: float | None, periods: int | None
) -> tuple[str, pd.DataFrame | None, Allocation | None]:
    """What to do, and the payback and the split of the budget behind it, where there are any."""
    if cost is not None and margin is None:
        raise InputError("A cost needs a margin: the share of sales that you keep, such as 0.3.")
    table = allocation = None
    if margin is not None and (cost is not None or spend(lift.series)):
        table = lift.payback(cost, margin)
    with suppress(*[InputError] * (budget is None and periods is None)):  # Unasked, it is left out if there is no mix.
        allocation = lift.allocate(budget, periods)
    sentences = [allocation.with_warnings] if allocation else []
    if table is not None and margin is not None:
        sentences.append(verdict(table, margin, lift.still_running))
    return " ".join(sentences) or lift.decision, table, allocation


def returns(lift: AdEffect) -> pd.DataFrame:
    """The returns, with each interval in one cell."""
    table = lift.returns()
    shown = table[["spend"]].assign(**{"share of sales": table["share"].map("{:.1%}".format)})
    for column, finer in {"lift": 1, "return": 10, "marginal": 10}.items():
        rows = table[[column, f"{column}_lower", f"{column}_upper"]].to_numpy()
        shown[column] = ["{} ({} to {})".format(*(amount(each, finer * row[2]) for each in row)) for row in rows]
    return shown


def forecast(lift: AdEffect, plan: Any) -> tuple[str, pd.DataFrame]:
    """A sentence on a forecast, and its table."""
    table, series = lift.forecast(plan), lift.series
    is_given = plan is not None or bool(lift.future and lift.future.planned)
    whose = "Under the plan" if is_given else "If the last quarter's spend is repeated"
    first, unit = str(table.iloc[0, 0]).split()[0], series.timeline.unit
    sentence = f"{whose}, {series.sales_name} in the {count(len(table), unit)} from {first} should average "
    sentence += f"{amount(table['mean'].mean())} a {unit}."
    if series.controls or series.untreated:
        sentence += " Controls with no planned value are guessed from their past, and the band allows for that."
    return sentence, table


def parts(lift: AdEffect) -> tuple[str | None, pd.DataFrame | None]:
    """The finest breakdown that fits on a page, if there is more than one flight."""
    flighted = lift.series.flighted
    if lift.campaigns("flight")["campaign"].isin(flighted).sum() == len(flighted):
        return None, None
    for by in ("flight", "month", "quarter", "year") if lift.series.timeline.dated else ("flight",):
        if len(table := lift.campaigns(by).loc[lambda rows: rows["campaign"].isin(flighted)]) <= _MOST_PARTS:
            return f"By {by}:", table.astype({"start": str, "end": str}).set_index("campaign").rename_axis(None)
    return "The exported tables have the lift by flight, month, quarter and year.", None


def as_the_article(example: pd.DataFrame, days_late: int = 0) -> AdEffect:
    """The article's model (a random-walk effect and nothing else), with the campaign marked this many days late."""
    marked = example.assign(ad=example["ad"].shift(days_late, fill_value=0))
    return fit(marked, shape="random_walk", carryover=False, seasonality=None, method="fast")


def side_by_side(fits: Mapping[str, AdEffect]) -> tuple[str, pd.DataFrame]:
    """Each fit's lift against the truth."""
    table = pd.DataFrame({name: lift.beside_truth().loc["lift"] for name, lift in fits.items()}).T
    holds = (table["lower"] <= table["truth"]) & (table["truth"] <= table["upper"])
    shares = [f"{share:.0%} ({name})" for name, share in (table["mean"] / table["truth"]).items()]
    sentence = (
        f"Of the true lift of {amount(table['truth'].iloc[0])}, the estimates are {listed(shares)}. The truth lies "
        f"inside {holds.sum()} of the {count(len(table), 'interval')}."
    )
    return sentence, table.assign(holds_truth=holds.map({True: "yes", False: "no"}))
